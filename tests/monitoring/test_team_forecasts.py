from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import calibrateam as ct
from calibrateam.data.log import _batches
from calibrateam.monitoring import _forecasts


@pytest.fixture(scope="module")
def policies():
    log = ct.simulate(1200, seed=9)
    return {name: ct.plan(log, 0.3, strategy=name).policy for name in ("consult", "threshold")}


def row(result, metric="accuracy"):
    return result.summary.filter(metric=metric).row(0, named=True)


def unvoted(log):
    return log.drop("human", "reviewer", "truth", strict=False)


def deployed(policy, log):
    """The log with only the votes that the policy asks for, and the decisions that follow."""
    asked = policy.apply(unvoted(log))["action"] == "ask"
    seen = log.with_columns(pl.when(asked).then(pl.col("human")))
    return seen, policy.apply(seen)


@pytest.mark.parametrize("strategy", ["consult", "threshold"])
@pytest.mark.parametrize("reference", [None, ct.simulate(3000, seed=2)], ids=["alone", "reference"])
def test_the_estimate_foresees_what_the_reviewers_will_do(policies, strategy, reference):
    policy, log = policies[strategy], ct.simulate(6000, seed=1)
    _, final = deployed(policy, log)
    result = ct.estimate(unvoted(log), reference, policy=policy)
    real, found = (final["label"] == log["truth"]).mean(), row(result)
    assert found["estimate"] == pytest.approx(real, abs=0.015)
    assert reference is None or found["low"] <= real <= found["high"]
    assert found["n_to_ask"] == (final["action"] == "reviewed").sum()
    assert row(result, "review_share")["estimate"] == pytest.approx(found["n_to_ask"] / 6000)
    if_never_wrong = ((final["label"] == log["truth"]) | (final["action"] == "reviewed")).mean()
    assert found["high"] < if_never_wrong - 0.01


def test_votes_that_are_present_are_used_as_apply_uses_them(policies):
    seen, final = deployed(policies["consult"], ct.simulate(1000, seed=1))
    found = row(ct.estimate(seen, policy=policies["consult"]))
    assert found["label_free"] == pytest.approx(final["confidence"].mean())
    assert found["realised"] == pytest.approx((final["label"] == seen["truth"]).mean())
    assert (found["n_to_ask"], found["n_reviewed"]) == (0, seen["human"].count())


def test_nothing_is_realised_while_a_vote_is_to_come(policies):
    log = ct.simulate(3000, seed=1)
    found = row(ct.estimate(log.drop("human"), ct.simulate(2000, seed=2), policy=policies["consult"]))
    assert (found["basis"], found["realised"]) == ("corrected", None)
    assert found["low"] < (deployed(policies["consult"], log)[1]["label"] == log["truth"]).mean() < found["high"]


def test_the_reference_shows_that_reviewers_have_become_worse(policies):
    def careless(log):
        return log.with_columns(human=pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit("spam")).otherwise("human"))

    policy, log = policies["threshold"], careless(ct.simulate(4000, seed=1))
    real = (deployed(policy, log)[1]["label"] == log["truth"]).mean()
    found = row(ct.estimate(unvoted(log), careless(ct.simulate(3000, seed=2)), policy=policy))
    assert found["low"] <= real <= found["high"] < row(ct.estimate(unvoted(log), policy=policy))["low"]


def test_a_reference_without_votes_cannot_vouch_for_the_reviewers(policies):
    items, reference = unvoted(ct.simulate(1000, seed=1)), ct.simulate(1000, seed=2)
    full, bare = (ct.estimate(items, log, policy=policies["consult"]) for log in (reference, reference.drop("human")))
    assert (full.warnings, len(bare.warnings)) == ([], 1)
    assert row(bare)["high"] - row(bare)["low"] > row(full)["high"] - row(full)["low"]


def test_the_cost_has_the_reviews_in_it(tmp_path):
    ct.plan(ct.simulate(600), review_cost=0.05, strategy="consult").policy.save(tmp_path / "policy.json")
    result = ct.estimate(unvoted(ct.simulate(500, seed=1)), policy=tmp_path / "policy.json")
    cost, error, share = (row(result, name)["estimate"] for name in ("cost", "error", "review_share"))
    assert share > 0.05
    assert cost == pytest.approx(error + 0.05 * share)


def test_a_policy_without_a_model_of_people_says_so():
    policy, items = ct.plan(ct.simulate(600, votes=0), 0.2).policy, unvoted(ct.simulate(500, seed=1))
    result, decided = ct.estimate(items, policy=policy), policy.apply(items)
    assert row(result)["estimate"] == pytest.approx(
        np.where(decided["action"] == "ask", 1, decided["confidence"]).mean()
    )
    assert any("always right" in warning for warning in result.warnings)


def test_batches_and_row_order_change_nothing(policies, monkeypatch):
    items = ct.simulate(300, votes=2, seed=1).with_columns(pl.when(pl.col("item") < "post-100").then("human"))
    items, reference = items.with_columns(day=date(2024, 1, 1)), ct.simulate(300, votes=2, seed=2)
    whole = ct.estimate(items, reference, time="day", policy=policies["consult"]).to_dict()
    monkeypatch.setattr(_batches, "BATCH_ROWS", 83)
    shuffled = (each.sample(fraction=1, shuffle=True, seed=0) for each in (items, reference))
    assert ct.estimate(*shuffled, time="day", policy=policies["consult"]).to_dict() == whole


def test_tied_items_without_ids_are_asked_about_in_proportion():
    log = (
        ct.simulate(800)
        .select("human", "truth", prediction="human", confidence=0.8)
        .with_columns(pl.col("human").shift())
    )
    policy = ct.plan(log.with_columns(human="truth"), 0.3, strategy="threshold").policy
    result = ct.estimate(unvoted(log), log, policy=policy)
    assert row(result, "review_share")["estimate"] == pytest.approx(0.3)


def test_with_many_classes_the_unlikely_votes_are_sampled_fairly(monkeypatch):
    rng, k = np.random.default_rng(0), 30
    odds = rng.normal(0, 2.5, (1500, k))
    truth = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1)
    human = np.where(rng.random(1500) < 0.6, truth, rng.integers(k, size=1500))
    log = pl.DataFrame(softmax(odds, axis=1), [f"p_{c}" for c in range(k)]).with_columns(truth=truth, human=human)
    policy = ct.plan(log[:300], strategy="combine").policy
    sampled = row(ct.estimate(unvoted(log), policy=policy))
    monkeypatch.setattr(_forecasts, "_MOST_VOTES", k)
    assert sampled["estimate"] == pytest.approx(row(ct.estimate(unvoted(log), policy=policy))["estimate"], abs=0.002)


def test_a_guarantee_is_judged_by_the_users_costs_and_on_its_own_class():
    policy = ct.plan(ct.simulate(3000), min_recall={"scam": 0.9}).policy
    assert policy._file.costs.matrix is not None
    seen, final = deployed(policy, ct.simulate(1000, seed=1))
    result, recall = ct.estimate(seen, policy=policy), (final["label"] == "scam").filter(seen["truth"] == "scam").mean()
    assert "cost" not in result.summary["metric"]
    assert row(result, "recall")["realised"] == pytest.approx(recall)

    audit = ct.audit(seen, policy=policy).to_dict()
    [bound] = audit["guarantee"]
    assert (bound["observed"]["estimate"], bound["status"]) == (pytest.approx(recall), "kept")
    assert audit["discrimination"]["error"]["estimate"] == pytest.approx((final["label"] != seen["truth"]).mean())
    changed = seen.with_columns(pl.col("truth").replace("spam", "scam"))
    assert "the recall of 'scam' is broken" in ct.audit(changed, policy=policy).verdict


def test_a_policy_brings_its_features_cluster_and_budget():
    log = ct.simulate(400).with_columns(author=pl.int_range(pl.len()) // 4)
    policy = ct.plan(log, 0.2, features="kind", cluster="author", strategy="threshold").policy
    assert ct.audit(log.drop("human"), policy=policy).summary["n_clusters"].item() == 100
    assert "each cluster counts as one item" in " ".join(ct.estimate(log, policy=policy).to_dict()["notes"])
    items, reference = unvoted(ct.simulate(1000, seed=1)), ct.simulate(500, seed=2)
    hard = items.sort(pl.max_horizontal("^p_.*$"))[:500]
    result = ct.estimate(hard, reference, policy=policy)
    notes = " ".join(result.to_dict()["notes"])
    assert "confidence, answer and 'kind'" in notes
    assert "planned with the cluster 'author'" in notes
    reviews = (policy.apply(items)["action"] == "ask").sum() / len(hard)
    assert f"with {reviews:.0%} reviewed on a budget of 20%" in result.verdict
    assert "budget" not in " ".join(ct.estimate(items, chunk=100, policy=policy).warnings)


def test_bad_input(policies):
    policy, items = policies["consult"], ct.simulate(50, seed=1)
    with pytest.raises(ct.InputError, match="brings the costs"):
        ct.estimate(items, policy=policy, costs={})
    with pytest.raises(ct.InputError, match="output of apply"):
        ct.estimate(policy.apply(items))
    with pytest.raises(ct.InputError, match="free of labels"):
        ct.estimate(items, items, policy=policy, features="truth")


def test_abstentions_in_the_reference_leave_the_unaided_answer(policies):
    def shy(log):
        return log.with_columns(human=pl.when(pl.int_range(pl.len()) % 3 > 0).then(pl.lit("unsure")).otherwise("human"))

    policy, log = policies["consult"], shy(ct.simulate(6000, seed=1))
    seen = log.with_columns(
        pl.when(policy.apply(unvoted(log))["action"] == "ask", pl.col("human") != "unsure").then("human")
    )
    real = (policy.apply(seen)["label"] == log["truth"]).mean()
    found = row(ct.estimate(unvoted(log), shy(ct.simulate(3000, votes=2, seed=2)), policy=policy, abstentions="unsure"))
    assert found["low"] <= real <= found["high"] < row(ct.estimate(unvoted(log), policy=policy))["low"]


def reviewed_where(log, asked):
    return log.with_columns(pl.when(asked).then(pl.col("human", "reviewer")))


@pytest.mark.parametrize("budget", [0.05, 0.25])
def test_a_run_on_a_smaller_budget_counts_only_the_reviews_that_were_made(policies, budget):
    policy, log = policies["threshold"], ct.simulate(4000, seed=1)
    seen = reviewed_where(log, policy.apply(unvoted(log), budget=budget)["action"] == "ask")
    result = ct.estimate(seen.drop("truth"), ct.simulate(2000, seed=2), policy=policy)
    found, real = row(result), (policy.apply(seen)["label"] == log["truth"]).mean()
    assert (row(result, "review_share")["estimate"], found["n_to_ask"]) == (budget, 0)
    assert found["low"] <= real <= found["high"] < found["low"] + 0.06
    assert "what happened" in result.to_dict()["explanation"]
    assert not any("exceed the budget" in warning for warning in result.warnings)
    assert row(ct.estimate(seen, policy=policy))["realised"] == pytest.approx(real)


def test_reviews_that_another_rule_chose_are_not_added_to_and_are_pointed_out(policies):
    policy, log = policies["consult"], ct.simulate(2000, seed=1)
    theirs, own = pl.int_range(2000, eager=True) < 600, policy.apply(unvoted(log))["action"] == "ask"
    result = ct.estimate(reviewed_where(log, theirs).drop("truth"), policy=policy)
    assert row(result, "review_share")["estimate"] == 0.3
    [warning] = [each for each in result.warnings if "evaluate" in each]
    assert f"{(theirs & ~own).sum()} of the 600 reviewed" in warning
    assert f"about {(own & ~theirs).sum()} items" in warning
    assert not any("evaluate" in each for each in ct.estimate(reviewed_where(log, own), policy=policy).warnings)


def test_the_actions_of_apply_say_which_reviews_are_to_come(policies):
    policy, log = policies["consult"], ct.simulate(4000, seed=1)
    action = policy.apply(unvoted(log), budget=0.1)["action"]
    half = reviewed_where(log, (action == "ask") & (pl.int_range(4000, eager=True) < 2000)).drop("truth")
    result = ct.estimate(half.with_columns(action), ct.simulate(2000, seed=2), policy=policy)
    real = (policy.apply(reviewed_where(log, action == "ask"))["label"] == log["truth"]).mean()
    assert row(result)["n_to_ask"] == (action[2000:] == "ask").sum()
    assert row(result, "review_share")["estimate"] == 0.1
    assert row(result)["low"] <= real <= row(result)["high"]
    assert row(ct.estimate(half.with_columns(action=pl.lit("remove")), policy=policy))["n_to_ask"] == 0


def test_a_half_reviewed_queue_says_what_was_assumed_and_its_remedy_works(policies):
    policy, log = policies["consult"], ct.simulate(2000, seed=1)
    queue = policy.apply(unvoted(log))
    asked = queue["action"] == "ask"
    half = reviewed_where(log, asked & (pl.int_range(2000, eager=True) < 1000)).drop("truth")
    [warning] = [each for each in ct.estimate(half, policy=policy).warnings if "never made" in each]
    assert f"about {asked[1000:].sum()} more items" in warning
    votes = half.select("item", "human", "reviewer").drop_nulls()
    for tables in ([unvoted(log), votes, queue.select("item", "action")], half.with_columns(queue["action"])):
        result = ct.estimate(tables, policy=policy)
        assert row(result)["n_to_ask"] == asked[1000:].sum()
        assert not any("never made" in each for each in result.warnings)


def test_a_review_in_the_last_batch_shows_that_reviewing_has_begun(policies, monkeypatch):
    monkeypatch.setattr(_batches, "BATCH_ROWS", 83)
    items = reviewed_where(ct.simulate(300, seed=1), pl.int_range(300) == 299)
    assert row(ct.estimate(items, policy=policies["consult"]))["n_to_ask"] == 0
