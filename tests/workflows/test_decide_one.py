import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import hide, make_log, unreviewed

import calibrateam as ct

P = pl.col("^p_.*$")


def named(log, seed):
    """Later logs have reviewers whom the first never saw."""
    who = np.random.default_rng(seed).integers(6 + 2 * seed, size=len(log))
    return log.with_columns(reviewer=pl.Series([f"person {n}" for n in who]))


def ten(n, seed):
    return named(make_log(n, k=10, seed=seed), seed)


def top_only(n, seed):
    log = make_log(n, k=8, seed=seed)
    probs = log.select(P).to_numpy()
    top = pl.Series([f"c{k}" for k in probs.argmax(axis=1)])
    return log.select("item", "human", "truth", prediction=top, confidence=(probs.max(axis=1) * 4).round() / 4)


def logits(n, seed):
    log = make_log(n, seed=seed)
    return log.with_columns(P.log() + 3).rename(lambda name: name.replace("p_", "logit_"))


def one_score(n, seed):
    log = make_log(n, k=2, names=["0", "1"], seed=seed)
    return log.select(pl.col("human", "truth").cast(int), item=pl.int_range(n), score=pl.col("p_1").round(1))


def renamed(n, seed):
    log = make_log(n, seed=seed).rename({"item": "id", "human": "said"})
    return log.rename(lambda name: name.replace("p_", "prob_"))


def featured(n, seed):
    rng = np.random.default_rng(seed)
    log = ct.simulate(3 * n, seed=seed).with_columns(size=rng.normal(size=3 * n), amount=rng.integers(50, size=3 * n))
    return hide(hide(log, "size", rng.random(3 * n) < 0.1), "kind", rng.random(3 * n) < 0.05)


def two_models(n, seed):
    log, rng = make_log(n, seed=seed), np.random.default_rng(seed)
    return log.with_columns(**{f"b_logit_c{k}": (log["truth"] == f"c{k}") + rng.normal(size=n) for k in range(3)})


def stating(n, seed):
    log = make_log(n, seed=seed)
    sure = (log["human"] == log["truth"]).to_numpy() + np.random.default_rng(seed).normal(size=n)
    return hide(log.with_columns(human_confidence=sure), "human_confidence", np.arange(n) % 7 == 0)


def in_words(n, seed):
    sure = pl.col("human_confidence")
    word = pl.when(sure > 1).then(pl.lit("high")).when(sure <= 1).then(pl.lit("low"))
    return stating(n, seed).with_columns(human_confidence=word)


def abstaining(n, seed):
    said = pl.when(pl.int_range(n) % 5 == 0).then(pl.lit("unsure")).otherwise("human")
    return make_log(n, seed=seed).with_columns(human=said)


def escalated(n, seed):
    log = make_log(3 * n, seed=seed)
    return hide(log, "human", log.select(P).max_horizontal() > 0.9)


def wide(n, seed):
    return make_log(n, seed=seed).rename({"human": "human_1"}).with_columns(human_2=pl.col("human_1").shift())


def matrix(actions):
    rng = np.random.default_rng(0)
    return {f"c{k}": {a: rng.uniform(1, 3) * (a != f"c{k}") for a in actions} for k in range(10)}


CLASSES = [f"c{k}" for k in range(10)]
CASES = {
    "ten classes": (ten, {}),
    "sixty classes": (lambda n, seed: make_log(n, k=60, model=3, human=3, seed=seed), {}),
    "cost matrix": (ten, {"costs": matrix(CLASSES), "review_cost": 0.05}),
    "actions that are no classes": (ten, {"costs": matrix(["keep", "drop", "hold"])}),
    "tied top classes": (top_only, {}),
    "logits": (logits, {}),
    "one tied score": (one_score, {}),
    "renamed": (renamed, {"columns": {"item": "id", "human": "said", "p_": "prob_"}}),
    "features and stake": (featured, {"features": ["kind", "size"], "stake": "amount"}),
    "two models": (two_models, {"models": "b"}),
    "stated confidence": (stating, {}),
    "confidence in words": (in_words, {}),
    "abstentions": (abstaining, {"abstentions": "unsure"}),
    "unreached kinds": (escalated, {}),
    "wide votes": (wide, {}),
    "no ids": (lambda n, seed: make_log(n, seed=seed).drop("item"), {}),
}


@cache
def planned(case):
    make, options = CASES[case]
    return ct.plan(make(300, 0), 0.3, strategy="consult", **options).policy


def items_for(case, n=60):
    """Half of them have no vote."""
    items = CASES[case][0](n, 1).head(n)
    for column in {"human", "said", "human_1", "human_2"} & set(items.columns):
        items = hide(items, column, np.arange(n) % 2 == 0)
    return items


def assert_same(decided, expected):
    assert list(decided) == list(expected)
    assert list(map(type, decided.values())) == list(map(type, expected.values()))
    # `apply` merges votes in single precision.
    tolerance = 1e-4 if expected["action"] == "reviewed" else 4e-9
    for key, value in expected.items():
        same = math.isclose(decided[key], value, rel_tol=tolerance, abs_tol=1e-13) if type(value) is float else False
        assert same or decided[key] == value, (key, decided, expected)


@pytest.mark.parametrize("case", CASES)
def test_decide_gives_the_row_of_apply(case, monkeypatch):
    if case != "wide votes":
        monkeypatch.delattr("calibrateam.workflows._decide._decided_as_table")
    items = items_for(case, 2 if case == "wide votes" else 60)
    for strategy in ["consult", "model", "human", "threshold", "delegate", "combine", "abstain"]:
        policy = ct.Policy(planned(case)._file.model_copy(update={"strategy": strategy}))
        for item, expected in zip(items.to_dicts(), policy.apply(items).to_dicts(), strict=True):
            assert_same(policy.decide(item), expected | ({"item": 0} if case == "no ids" else {}))


@pytest.mark.parametrize("case", ["ten classes", "sixty classes", "features and stake", "stated confidence"])
def test_single_precision_moves_no_probability_by_a_hundred_thousandth(case):
    policy, items = planned(case), CASES[case][0](300, 1)
    double = pl.DataFrame([policy.decide(item) for item in items.to_dicts()]).select(P).to_numpy()
    single = policy.apply(items).select(P).to_numpy()
    assert 0 < np.abs(single - double).max() < 1e-5
    assert np.abs(single.sum(axis=1) - 1).max() < 1e-14


@pytest.mark.parametrize("case", ["ten classes", "sixty classes", "two models"])
def test_single_precision_does_not_depend_on_the_rest_of_the_batch(case):
    policy, items = planned(case), items_for(case, 300)
    twice = items.filter(pl.col("human").is_not_null()).head(1).with_columns(item=pl.lit("twice"))
    whole = policy.apply(pl.concat([items, twice, twice])).head(300).select(P).to_numpy()
    for rows in ([1], [7, 9, 11], np.arange(300)[::-1]):
        np.testing.assert_allclose(policy.apply(items[rows]).select(P).to_numpy(), whole[rows], rtol=1e-12)


def test_the_cases_reach_what_they_are_named_for():
    featured_team = planned("features and stake")._file.team
    assert featured_team.feature_effect or featured_team.scorer.groups
    assert planned("stated confidence")._file.team.stated_confidence
    assert planned("confidence in words")._file.team.stated_confidence
    assert planned("unreached kinds")._file.unreviewed
    assert planned("abstentions")._file.team.answer_rate < 1


@pytest.mark.parametrize("strategy", ["threshold", "delegate", "consult"])
@pytest.mark.parametrize(("make", "budget"), [(top_only, 0.1), (one_score, 0.1)])
def test_ties_at_the_cutoff_fall_as_in_apply(make, budget, strategy):
    policy, items = ct.plan(make(400, 0), budget, strategy=strategy).policy, unreviewed(make(400, 1))
    expected = policy.apply(items)
    assert expected.group_by("priority").agg(pl.col("action").n_unique())["action"].max() == 2
    assert [policy.decide(item)["action"] for item in items.to_dicts()] == expected["action"].to_list()


@pytest.mark.parametrize("options", [{"budget": 0.2}, {}])
def test_a_policy_from_a_log_without_votes(options):
    policy, items = (
        ct.plan(make_log(300).drop("human"), **options).policy,
        hide(make_log(40), "human", np.arange(40) % 2 == 0),
    )
    for item, expected in zip(items.to_dicts(), policy.apply(items).to_dicts(), strict=True):
        assert_same(policy.decide(item), expected)


ODD = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.integers(-2, 2**40),
    st.text(" \t\xa0.,%015e-", max_size=4),
    st.sampled_from(
        ["spam", " Spam ", "SCAM\n", "NA", "image", "Image", "simulated-03", "Simulated-03", "e\u0301", "25%"]
    ),
)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.data())
def test_any_value_is_read_or_refused_as_in_a_table(data):
    policy = planned("features and stake")
    item = data.draw(st.sampled_from(featured(4, 1).to_dicts()))
    item |= data.draw(st.dictionaries(st.sampled_from(list(item)), ODD, max_size=2))
    try:
        expected = policy.apply(pl.DataFrame([item])).row(0, named=True)
    except ct.InputError:
        with pytest.raises(ct.InputError):
            policy.decide(item)
    else:
        assert_same(policy.decide(item), expected)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([0, 1e-300, 1e-20, 1e-7, 0.01, 1]), min_size=10, max_size=10).filter(any),
    st.integers(0, 19),
)
def test_extreme_and_level_scores(weights, vote):
    item = {f"p_c{k}": weight / sum(weights) for k, weight in enumerate(weights)}
    item["human"] = CLASSES[vote] if vote < 10 else None
    policy = planned("ten classes")
    assert_same(policy.decide(item), policy.apply(pl.DataFrame([item])).row(0, named=True))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("p_spam", value) for value in (None, float("nan"), -0.1, 2, "high", [0.5], 10**400, object())],
        *[("human", value) for value in ("ham", ["spam"], 3)],
        *[("amount", value) for value in (None, -1, float("inf"), "much")],
        ("size", "large"),
        ("item", None),
        ("item", " "),
    ],
)
def test_a_bad_value_is_refused_by_its_key(key, value):
    policy, item = planned("features and stake"), featured(1, 1).row(0, named=True)
    policy.decide(item)
    for each in (policy, ct.Policy(policy._file)):
        with pytest.raises(ct.InputError, match=key):
            each.decide(item | {key: value})


def test_bad_keys_are_refused():
    policy, item = planned("features and stake"), featured(1, 1).row(0, named=True)
    for key in ("p_spam", "kind", "amount"):
        with pytest.raises(ct.InputError, match=key):
            policy.decide({name: value for name, value in item.items() if name != key})
    for bad, message in [(item | {"p_ham": 0}, "p_ham"), (item | {3: 1}, "key"), ([item], "dict"), ({}, "the item")]:
        with pytest.raises(ct.InputError, match=message):
            policy.decide(bad)


def test_numpy_values_and_the_output_of_a_pipeline():
    policy, plain = planned("logits"), {"item": "a", "p_c0": 0.5, "p_c1": 0.25, "p_c2": 0.25}
    expected = policy.decide(plain)
    assert_same(policy.decide(plain | {"p_c0": np.float32(0.5), "p_c1": np.float16(0.25)}), expected)
    output = [{"label": f"c{k}", "score": plain[f"p_c{k}"]} for k in (2, 0, 1)]
    assert_same(policy.decide({"item": "a", "output": output}), expected)


def test_many_threads_on_a_fresh_policy(monkeypatch, tmp_path):
    monkeypatch.setattr("calibrateam.workflows._decide._MOST_READERS", 2)
    planned("features and stake").save(tmp_path / "policy.json")
    items = [item | {f"note {n // 100}": n} for n, item in enumerate(items_for("features and stake", 300).to_dicts())]
    expected = list(map(planned("features and stake").decide, items))
    policy, interval = ct.Policy.load(tmp_path / "policy.json"), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(16) as pool:
            assert list(pool.map(policy.decide, items * 2)) == expected * 2
    finally:
        sys.setswitchinterval(interval)
    assert pickle.loads(pickle.dumps(policy)).decide(items[0]) == expected[0]
