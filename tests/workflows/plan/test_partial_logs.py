"""Logs in which only some items were reviewed, or have a truth. The full log gives the right answer."""

import numpy as np
import polars as pl
import pytest
from logs import deploy, hide, make_log, unreviewed

import calibrateam as ct

N = 5000


def figures(plan, strategy):
    return plan.summary.row(by_predicate=pl.col("strategy") == strategy, named=True)


def covers(plan, full, strategy):
    return (
        figures(plan, strategy)["error_low"] < figures(full, strategy)["error"] < figures(plan, strategy)["error_high"]
    )


def said(plan):
    return " ".join(plan.to_dict()["warnings"] + plan.to_dict()["notes"])


@pytest.fixture(scope="module")
def log():
    return make_log(N, shared=0.7)


@pytest.fixture(scope="module")
def full(log):
    return ct.plan(log, 0.2)


@pytest.fixture(scope="module")
def doubtful(log):
    confidence = log.select(pl.max_horizontal("^p_.*$")).to_series().to_numpy()
    return confidence < np.quantile(confidence, 0.25)


@pytest.fixture(scope="module")
def draws():
    return np.random.default_rng(0).random(N)


def test_a_full_log_hears_of_none_of_this(full):
    assert not full.to_dict()["warnings"]
    assert "_prob" not in said(full)


@pytest.mark.parametrize("logged", [True, False])
def test_escalated_reviews_are_corrected_for(log, full, doubtful, draws, logged):
    chance = np.where(doubtful, 1, 0.15)
    partial = hide(log, "human", draws > chance)
    plan = ct.plan(partial.with_columns(review_prob=chance) if logged else partial, 0.2)
    assert (partial["human"] != partial["truth"]).mean() > figures(plan, "human")["error_high"]
    assert all(covers(plan, full, strategy) for strategy in plan.summary["strategy"])
    assert ("That assumes" in said(plan)) != logged


@pytest.mark.parametrize("logged", [True, False])
def test_kinds_that_nobody_reviewed_get_bounds_and_no_reviews(log, full, doubtful, logged):
    partial = hide(log, "human", ~doubtful)
    plan = ct.plan(partial.with_columns(review_prob=doubtful * 1.0) if logged else partial, 0.6)
    human, seen = figures(plan, "human"), (partial["human"] != partial["truth"]).sum() / N
    assert human["error"] is None
    assert (human["error_low"], human["error_high"]) == pytest.approx((seen, seen + 0.75), abs=0.015)
    assert figures(plan, "consult")["error"] is not None
    assert "Nobody ever reviewed 75% of the items (those where the model's confidence is above" in said(plan)
    asked = (plan.policy.apply(unreviewed(log))["action"] == "ask").to_numpy()
    assert asked[doubtful].mean() > 0.8
    assert not asked[~doubtful].any()
    assert "bounds only" in plan.to_html()


def test_a_level_that_nobody_reviewed_is_named():
    log = ct.simulate(1500)
    plan = ct.plan(hide(log, "human", log["kind"] == "link"), features="kind")
    assert "those where 'kind' is 'link'" in said(plan)
    decided = plan.policy.apply(unreviewed(log))
    assert set(decided.filter(log["kind"] == "link")["action"]) == {"auto"}


@pytest.mark.parametrize("logged", [True, False])
def test_truth_that_was_sought_where_they_disagreed_is_corrected_for(log, full, draws, logged):
    top = pl.Series([f"c{k}" for k in log.select("^p_.*$").to_numpy().argmax(axis=1)])
    chance = np.where(top != log["human"], 0.9, 0.15)
    partial = hide(log, "truth", draws > chance)
    plan = ct.plan(partial.with_columns(truth_prob=chance) if logged else partial, 0.2)
    assert (partial["human"] != partial["truth"]).mean() > 1.5 * figures(plan, "human")["error_high"]
    assert all(covers(plan, full, strategy) for strategy in plan.summary["strategy"])
    future = make_log(30_000, shared=0.7, seed=1)
    assert deploy(plan.policy, future)["wrong"].mean() < 1.04 * deploy(full.policy, future)["wrong"].mean()


def test_an_abstention_costs_a_review_and_leaves_the_models_answer(log, draws):
    skipped = log.with_columns(human=pl.when(pl.Series(draws < 0.3)).then(pl.lit("skip")).otherwise("human"))
    plan = ct.plan(skipped, abstentions="skip", strategy="human")
    result = deploy(plan.policy, skipped)
    assert set(result["action"]) == {"reviewed"}
    assert figures(plan, "human")["error"] == pytest.approx(result["wrong"].mean(), abs=0.003)


@pytest.mark.parametrize("budget", [0.2, None])
def test_exploring_stays_inside_the_budget_and_logs_its_chances(full, budget):
    items = unreviewed(make_log(20_000, shared=0.7, seed=2))
    decided = full.policy.apply(items, budget, explore=0.05)
    asked, chance = (decided["action"] == "ask").to_numpy(), decided["review_prob"].to_numpy()
    assert asked.sum() == 4000 if budget else asked.mean() == pytest.approx(0.2, abs=0.012)
    assert asked[chance == 1].all()
    assert asked[chance < 1].mean() == pytest.approx(chance.min(), abs=1e-12 if budget else 0.005)
    assert decided.equals(full.policy.apply(items.reverse(), budget, explore=0.05).reverse())


def test_the_output_of_exploring_plus_votes_is_the_next_log(tmp_path):
    policy, later = ct.plan(ct.simulate(1000), 0.3, features="kind").policy, ct.simulate(3000, seed=5)
    decided = policy.apply(unreviewed(later), 0.3, explore=0.1)
    log = hide(decided.with_columns(later["human"], later["truth"]), "human", decided["action"] != "ask")
    log.write_csv(tmp_path / "log.csv")
    plan = ct.plan(tmp_path / "log.csv", 0.3, features="kind")
    assert "the chances in the column review_prob" in said(plan)
    by_hand = hide(later.drop("reviewer"), "human", decided["action"] != "ask").with_columns(decided["review_prob"])
    assert plan.summary["error"].to_list() == pytest.approx(
        ct.plan(by_hand, 0.3, features="kind").summary["error"].to_list(), abs=2e-3
    )
    assert policy.apply(log)["label"].equals(policy.apply(by_hand)["label"])


def test_exploring_more_than_the_budget(full, log):
    with pytest.raises(ct.InputError, match="come out of the budget"):
        full.policy.apply(log, explore=0.3)


@pytest.mark.parametrize("n_labels", [0, 10, 200])
def test_a_team_is_learned_from_little_or_no_truth(n_labels):
    log, future = make_log(1500, k=4, votes=3, shared=0), make_log(20_000, k=4, shared=0, seed=1)
    plan = ct.plan(hide(log, "truth", np.arange(4500) >= 3 * n_labels))
    ours, best = ((each.policy.apply(future)["label"] != future["truth"]).mean() for each in (plan, ct.plan(log)))
    assert ours < 1.15 * best
    assert (plan.to_dict()["recommended"]["finding"] == "assumed") == (n_labels < 50)
    assert ("Every figure rests on assumptions" in said(plan)) == (n_labels < 50)


def test_truth_only_for_reviewed_items_is_said_to_rest_on_assumptions(log, doubtful):
    plan = ct.plan(hide(hide(log, "truth", ~doubtful), "human", ~doubtful))
    assert "make up 75% of the log, none has a truth" in said(plan)


def test_the_list_to_label_favours_doubt_and_makes_the_next_plan_sound(log, full, doubtful):
    unlabelled = hide(log, "truth", np.arange(N) >= 20)
    listed = ct.plan(unlabelled, 0.2).items_to_label(600)
    assert listed.columns == ["item", "truth_prob", "truth"]
    assert listed["item"].n_unique() == 600
    assert not listed["item"].is_in(log["item"].head(20).implode()).any()
    assert (1 / listed["truth_prob"]).sum() == pytest.approx(N, rel=0.1)
    assert listed["item"].is_in(log["item"].filter(doubtful).implode()).mean() > 0.3
    plan = ct.plan([unlabelled, listed.drop("truth").join(log.select("item", "truth"), on="item")], 0.2)
    assert not plan.to_dict()["warnings"]
    assert all(covers(plan, full, strategy) for strategy in plan.summary["strategy"])
    assert full.items_to_label(5).is_empty()


@pytest.mark.parametrize("logged", ["both", "given the review", "neither"])
def test_one_draw_that_gave_both_vote_and_truth_is_weighted_once(log, full, doubtful, draws, logged):
    chance = np.where(doubtful, 0.6, 0.25)
    partial = hide(hide(log, "truth", draws > chance), "human", draws > chance)
    if logged != "neither":
        partial = partial.with_columns(review_prob=chance, truth_prob=chance if logged == "both" else np.ones(N))
    plan = ct.plan(partial, 0.2)
    assert not plan.to_dict()["warnings"]
    assert all(covers(plan, full, strategy) for strategy in plan.summary["strategy"])
    assert figures(plan, "human")["error_high"] - figures(plan, "human")["error_low"] < 0.06
    if logged == "both":
        with pytest.raises(ct.InputError, match="drawn separately"):
            ct.plan(partial, max_error=0.2)
