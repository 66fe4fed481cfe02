"""The chances that a plan gives a partial log's items, against those by which they were drawn."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import calibrateam as ct


def drawn_from_the_reviews(n=6000):
    """An overconfident model's log, whole and with truths on half of the reviewed items."""
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2.5, n)
    truth = rng.random(n) < expit(odds / 2)
    review_prob = np.where(np.abs(odds) < 0.7, 1, 0.2)
    whole = pl.DataFrame({"score": expit(odds), "truth": truth * 1, "human": (truth ^ (rng.random(n) < 0.15)) * 1})
    reviewed = pl.Series(rng.random(n) < review_prob)
    known = reviewed & pl.Series(rng.random(n) < 0.5)
    return whole, whole.with_columns(
        pl.when(reviewed).then("human"), pl.when(known).then("truth"), review_prob=review_prob
    )


def model_error(plan):
    return next(row["error"] for row in plan.to_dict()["strategies"] if row["strategy"] == "model")


def test_a_truth_prob_of_0_on_unreviewed_items_is_their_chance_without_a_review():
    _, log = drawn_from_the_reviews()
    stated, zeroed = (
        ct.plan(log.with_columns(truth_prob=each), 0.2) for each in (0.5, 0.5 * log["human"].is_not_null())
    )
    assert model_error(zeroed) == pytest.approx(model_error(stated))
    assert zeroed.warnings == stated.warnings == []


@pytest.mark.parametrize("has_truth_prob", [False, True])
def test_a_few_appeals_against_unreviewed_answers_count_only_for_themselves(has_truth_prob):
    whole, log = drawn_from_the_reviews()
    wrong = (whole["score"] > 0.5) != whole["truth"]
    appeals = (candidates := wrong & log["human"].is_null()) & (candidates.cum_sum() <= 3)
    log = log.with_columns(truth_prob=pl.when(log["truth"].is_not_null() & has_truth_prob).then(0.5))
    error = model_error(ct.plan(log.with_columns(truth=pl.when(appeals).then(whole["truth"]).otherwise("truth")), 0.2))
    assert error["low"] < wrong.mean() < error["high"] < error["low"] + 0.08


@pytest.mark.parametrize("column", ["truth", "human"])
def test_a_group_that_is_seldom_labelled_or_reviewed_still_gets_its_own_error(column):
    rng, n = np.random.default_rng(1), 5000
    odds, neglected = rng.normal(0, 2.5, n), rng.random(n) < 0.5
    truth = rng.random(n) < expit(odds * np.where(neglected, 0.2, 1))
    vote = truth ^ (rng.random(n) < np.where(neglected, 0.9, 0.1))
    whole = pl.DataFrame({"score": expit(odds), "truth": truth * 1, "human": vote * 1, "neglected": neglected * 1})
    log = whole.with_columns(pl.when(pl.Series(rng.random(n) < np.where(neglected, 0.05, 0.5))).then(column))
    plan = ct.plan(log, 0.3, by="neglected", strategy="delegate")
    real, found = (ct.evaluate(each, {"team": plan.policy}, 0.3, by="neglected") for each in (whole, log))
    real, *estimates = (
        each.groups.filter(policy="team", group="1", metric="error").row(0, named=True) for each in (real, found, plan)
    )
    assert all(each["low"] < real["estimate"] < each["high"] for each in estimates)
