"""Policies that use several votes, several reviewers or several models."""

import numpy as np
import polars as pl
import pytest
from logs import make_log, specialists, unreviewed
from scipy.special import softmax

import calibrateam as ct


@pytest.fixture(scope="module")
def staffed():
    return ct.plan(specialists(2500, 0))


@pytest.fixture(scope="module")
def crowd():
    return ct.plan(make_log(2000, votes=5), review_cost=0.01, strategy="consult").policy


def test_hundreds_of_votes_give_no_false_certainty(crowd):
    log = make_log(1500, votes=300, seed=1)
    decided, truth = crowd.apply(log), log["truth"][::300]
    assert decided["confidence"].mean() == pytest.approx((decided["label"] == truth).mean(), abs=0.02)
    assert (decided["label"] != truth).mean() < (crowd.apply(log[::300])["label"] != truth).mean()


def test_second_opinions_are_sought_only_while_they_pay(crowd):
    log = make_log(6000, votes=4, seed=2).with_columns(turn=pl.int_range(pl.len()).over("item"))
    results = {}
    for most in (1, 4):
        given = np.zeros(6000, int)
        while True:
            heard = log.with_columns(human=pl.when(pl.col("turn") < pl.Series(np.repeat(given, 4))).then("human"))
            decided = crowd.apply(heard, max_reviews=most)
            asks = (decided["action"] == "ask").to_numpy()
            assert (asks == (decided["priority"] > 0.01).to_numpy()).all()
            if not asks.any():
                break
            given += asks
        assert given.max() == most
        results[most] = (decided["label"] != log["truth"][::4]).mean() + 0.01 * given.mean()
    assert results[4] < results[1]
    assert given.mean() < 1


def test_no_second_opinion_where_the_first_stands():
    with pytest.raises(ct.InputError, match="first vote stands"):
        ct.plan(make_log(100), strategy="delegate").policy.apply(make_log(5), max_reviews=2)


def test_a_roster_beats_random_assignment_within_capacity(staffed):
    log = specialists(8000, 1)
    items, roster = unreviewed(log.head(8000)), pl.DataFrame({"reviewer": ["ex2", "ex0"], "capacity": [900, 1100]})
    plan = staffed.policy.apply(items, roster=roster)
    assert dict(plan["reviewer"].drop_nulls().value_counts().rows()) == {"ex0": 1100, "ex2": 900}
    assert (plan["reviewer"].is_not_null() == (plan["action"] == "ask")).all()

    def error(assigned):
        votes = assigned.select("item", "reviewer").join(
            log.select("item", "reviewer", "human"), on=["item", "reviewer"]
        )
        return (
            staffed.policy.apply(items.join(votes, on="item", how="left", maintain_order="left"))["label"]
            != log["truth"].head(8000)
        ).mean()

    shuffled = plan.filter(action="ask").with_columns(pl.col("reviewer").shuffle(seed=0))
    assert error(plan) < error(shuffled) - 0.003
    assert plan.equals(staffed.policy.apply(items.reverse(), roster=roster.reverse()).reverse())


def test_a_roster_minds_budget_price_and_who_has_voted(staffed):
    log = specialists(500, 2).head(500)
    roster = pl.DataFrame({"reviewer": ["ex0", "new", "dear"], "capacity": [500, 30, 500], "cost": [0, 0, 5]})
    first = staffed.policy.apply(unreviewed(log), 0.1, roster=roster, explore=0.02)
    assert first["reviewer"].count() == (first["action"] == "ask").sum() == 50
    assert "dear" not in first["reviewer"]
    assert staffed.policy.apply(log, roster=roster)["reviewer"].count() == 0
    assert staffed.policy.apply(log, roster=roster, max_reviews=2)["reviewer"].drop_nulls().to_list() == ["new"] * 30
    by_stranger = log.with_columns(reviewer=pl.lit("new"))
    assert set(staffed.policy.apply(by_stranger, roster=roster, max_reviews=2)["reviewer"].drop_nulls()) == {"ex0"}


def with_second_model(n, seed):
    log = make_log(n, seed=seed, sharpness=1)
    truth = log["truth"].str.slice(1).cast(int).to_numpy()
    logits = 1.5 * (1.5 * np.eye(3)[truth] + np.random.default_rng(seed + 50).standard_normal((n, 3)))
    best = softmax(np.log(log.select("^p_.*$").to_numpy()) + logits, axis=1)
    return log.with_columns(pl.Series(f"other_logit_c{k}", 3 * logits[:, k]) for k in range(3)), best


def test_several_models_are_pooled_as_bayes_would():
    future, best = with_second_model(5000, 1)
    policy = ct.plan(with_second_model(3000, 0)[0], models="other").policy
    assert np.abs(policy.apply(unreviewed(future)).select("^p_.*$").to_numpy() - best).mean() < 0.01
    with pytest.raises(ct.InputError, match="scores of the model 'other' are missing"):
        policy.apply(future.drop("^other.*$"))


def test_a_guarantee_needs_the_reviewers_that_it_was_certified_with():
    log = specialists(1500, 3)
    policy = ct.plan(log, max_error=0.2, strategy="consult").policy
    assert policy.apply(unreviewed(log)).height == policy.apply(log).height == 1500
    with pytest.raises(ct.InputError, match="votes that come with 'reviewer'"):
        policy.apply(log.drop("reviewer"))
