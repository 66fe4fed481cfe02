import json
import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from logs import hide, make_log, unreviewed
from polars.testing import assert_frame_equal

import calibrateam as ct
from calibrateam.policy import _step


@pytest.fixture(scope="module")
def policy():
    return ct.plan(ct.simulate(1500, votes=2), 0.2, features="kind").policy


@pytest.fixture(scope="module")
def batch():
    return ct.simulate(1000, seed=1).sample(fraction=1, shuffle=True, seed=0)


def test_many_blocks_side_by_side_give_what_one_gives(policy, batch, monkeypatch):
    items = hide(batch, "human", np.arange(1000) % 3 == 0)
    expected = policy.apply(items, max_reviews=2)
    monkeypatch.setattr(pl, "thread_pool_size", lambda: 4)
    monkeypatch.setattr(_step, "blocks", lambda n, _: (slice(at, min(at + 37, n)) for at in range(0, n, 37)))
    assert_frame_equal(policy.apply(items, max_reviews=2), expected, rel_tol=1e-12, abs_tol=1e-14)


def test_the_table_has_a_row_for_each_item_in_input_order(policy, batch):
    decided = policy.apply(hide(batch, "human", np.arange(1000) % 2 == 0))
    assert decided.columns == ["item", "action", "label", "confidence", *(f"p_{c}" for c in policy.classes), "priority"]
    assert decided["item"].equals(batch["item"])
    assert set(decided["action"][::2]) == {"auto", "ask"}
    assert set(decided["action"][1::2]) == {"reviewed"}
    probs = decided.select("^p_.*$").to_numpy()
    np.testing.assert_allclose(probs.sum(axis=1), 1)
    np.testing.assert_allclose(probs.max(axis=1), decided["confidence"])
    assert decided["label"].to_list() == [policy.classes[k] for k in probs.argmax(axis=1)]


@pytest.mark.parametrize("budget", [0, 0.0009, 0.05, 0.137])
def test_a_budget_is_spent_exactly_on_the_highest_priorities(policy, batch, budget):
    decided = policy.apply(unreviewed(batch), budget)
    asked = decided["action"] == "ask"
    assert asked.sum() == int(1000 * budget)
    assert not asked.any() or decided.filter(asked)["priority"].min() >= decided.filter(~asked)["priority"].max()


def test_without_a_budget_each_item_is_decided_alone(policy, batch):
    items = unreviewed(batch).head(40)
    assert_frame_equal(pl.concat([policy.apply(items[row]) for row in range(40)]), policy.apply(items))


def test_truth_is_never_used(policy, batch):
    assert_frame_equal(policy.apply(batch.with_columns(truth=pl.lit("nonsense"))), policy.apply(batch.drop("truth")))


@pytest.mark.parametrize("strategy", ["model", "human", "threshold", "delegate", "combine", "consult"])
def test_a_vote_that_is_present_is_always_used(strategy):
    policy = ct.plan(make_log(400), strategy=strategy).policy
    items = pl.DataFrame({"p_c0": [0.36] * 3, "p_c1": [0.33] * 3, "p_c2": [0.31] * 3, "human": ["c0", "c1", "c2"]})
    assert policy.apply(items)["label"].equals(items["human"])


def test_columns_in_another_order_new_reviewers_and_new_levels(policy, batch):
    assert_frame_equal(policy.apply(batch.select(batch.columns[::-1])), policy.apply(batch))
    strangers = policy.apply(batch.with_columns(reviewer=pl.lit("new"), kind=pl.lit("video")))
    assert_frame_equal(strangers, policy.apply(batch.drop("reviewer").with_columns(kind=pl.lit(None, pl.String))))
    assert (strangers["label"] != batch["truth"]).mean() < 0.1


def test_an_empty_batch(policy, batch):
    assert policy.apply(batch.clear(), 0.2).schema == policy.apply(batch).schema


def test_a_reloaded_policy_decides_identically(policy, batch, tmp_path):
    policy.save(tmp_path / "policy.json")
    for again in (ct.Policy.load(tmp_path / "policy.json"), pickle.loads(pickle.dumps(policy))):
        assert again == policy
        for items in (batch, unreviewed(batch)):
            assert_frame_equal(again.apply(items), policy.apply(items), check_exact=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda items: items.drop("kind"), "no column 'kind', which is needed as a feature"),
        (lambda items: items.drop("p_scam"), "Add the columns 'p_scam'"),
        (lambda items: items.with_columns(p_other=0.0), "column 'p_other'.*adds another"),
        (lambda items: items.with_columns(human=pl.lit("ham")), "row 1: 'ham' is not one of the classes"),
    ],
)
def test_items_that_do_not_fit_the_policy(policy, batch, change, message):
    with pytest.raises(ct.InputError, match=message):
        policy.apply(change(batch))


def test_its_own_output_is_not_taken_for_the_models_scores(policy, batch):
    decided = policy.apply(unreviewed(batch)).with_columns(batch["kind"], batch["human"], batch["truth"])
    for verb in (policy.apply, ct.plan):
        with pytest.raises(ct.InputError, match="looks like the output of apply"):
            verb(decided)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "not complete JSON"),
        (lambda text: "", "not complete JSON"),
        (lambda text: "[" * 100_000, "not complete JSON"),
        (lambda text: text.replace('"spam"', '"\\ud800"'), "not valid Unicode"),
        (lambda text: '{"kind": "plan"}', "not a calibrateam policy"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version '3'.*Upgrade"),
        (lambda text: text.replace('"consult"', '"guess"'), "damaged at 'strategy'"),
        (lambda text: text.replace('"abuse", ', "", 1), "number of classes"),
        (lambda text: text.replace('"review_cost": 0.0', '"review_cost": NaN'), "review_cost"),
    ],
)
def test_a_damaged_or_newer_policy(policy, tmp_path, damage, message):
    (tmp_path / "policy.json").write_text(damage(policy.to_json()))
    with pytest.raises(ct.InputError, match=message):
        ct.Policy.load(tmp_path / "policy.json")


def test_a_missing_policy(tmp_path):
    with pytest.raises(ct.InputError, match=r"Cannot read the policy .*No such file"):
        ct.Policy.load(tmp_path / "none.json")


def places_in(node, path=()):
    children = node.items() if isinstance(node, dict) else list(enumerate(node))[-2:] if isinstance(node, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places_in(child, (*path, key))


def test_a_vast_effect_of_features_still_gives_probabilities(policy, batch, tmp_path):
    fields = json.loads(policy.to_json())
    fields["team"]["ease"]["value"] = [1e99] * len(fields["team"]["ease"]["value"])
    (tmp_path / "policy.json").write_text(json.dumps(fields))
    decided = ct.Policy.load(tmp_path / "policy.json").apply(batch.head(20))
    np.testing.assert_allclose(decided.select("^p_.*$").to_numpy().sum(axis=1), 1)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_altered_policy_decides_or_is_refused(policy, batch, tmp_path, data):
    fields = node = json.loads(policy.to_json())
    *path, last = data.draw(st.sampled_from(list(places_in(fields))))
    for key in path:
        node = node[key]
    odd = [None, True, "", "x", [], {}, [[]], 0, -1, 1, 3, 10**6, 10**30, 1e-300, 1e99, -1e99, 1e308, 0.5, "drop"]
    node[last] = data.draw(st.sampled_from(odd))
    if node[last] == "drop":
        del node[last]
    (tmp_path / "policy.json").write_text(json.dumps(fields))
    try:
        decided = ct.Policy.load(tmp_path / "policy.json").apply(hide(batch.head(20), "human", np.arange(20) < 10))
    except ct.InputError:
        return
    assert np.isfinite(decided.select("^p_.*$", "priority", "confidence").to_numpy()).all()
