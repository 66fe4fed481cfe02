"""How much of a plan's gain over thresholding is recalibration, in simulated worlds with known true scores."""

import numpy as np
import polars as pl
import pytest
from logs import as_production_leaves_it
from scipy.special import expit

import calibrateam as ct

BUDGET = 0.2


def world(shift, accuracy, n=4000):
    """The logged log odds are the true ones plus `shift`. A simulated reviewer's `accuracy` follows the true ones."""
    rng = np.random.default_rng(0)
    logit = 2 * rng.normal(size=n)
    truth = rng.random(n) < expit(logit)
    human = truth ^ (rng.random(n) > accuracy(logit))
    columns = {"p_0": expit(-logit - shift), "p_1": expit(logit + shift), "human": human * 1, "truth": truth * 1}
    return pl.DataFrame({"item": np.arange(n), **columns}), logit


def error_by_hand(log, logit):
    """That of thresholding these log odds, at the best share of reviews within the budget."""
    rank, truth = np.abs(logit).argsort().argsort() / len(log), log["truth"].to_numpy()
    answers = (np.where(rank < share, log["human"], logit > 0) for share in np.linspace(0, BUDGET, 21))
    return min((each != truth).mean() for each in answers)


@pytest.fixture(scope="module")
def biased():
    """The reviewer is equally good everywhere, so the best team is thresholding on calibrated scores."""
    log, logit = world(2.5, lambda _: 0.95)
    return log, error_by_hand(log, logit + 2.5), error_by_hand(log, logit)


def test_all_of_the_gain_is_recalibration_where_only_the_scores_are_off(biased):
    log, logged, calibrated = biased
    plan = ct.plan(log, BUDGET)
    found, gain = plan.to_dict()["recalibrated_threshold"], plan.to_dict()["recommended"]["gain_over_threshold"]
    alone, further = found["gain_over_threshold"], found["further_gain"]
    assert found["review_share"] == pytest.approx(BUDGET)
    assert found["error"]["estimate"] == pytest.approx(calibrated, abs=0.003)
    assert alone["estimate"] == pytest.approx(logged - calibrated, abs=0.003)
    assert alone["low"] > 0.03
    assert -0.01 < further["low"] <= 0 <= further["high"] < 0.01
    assert alone["estimate"] + further["estimate"] == pytest.approx(gain["estimate"])
    sentence = next(each for each in plan.to_dict()["explanation"].split(". ") if "on recalibrated scores" in each)
    assert f"{100 * alone['estimate']:.1f}" in sentence
    assert "recalibrated threshold" in str(plan)
    assert "thresholding the recalibrated scores reviews 20% of items" in plan._repr_html_()
    assert len(plan.summary) == 6


def test_none_of_the_gain_is_recalibration_where_the_scores_are_calibrated():
    log, logit = world(0, lambda logit: np.where(np.abs(logit) < 0.6, 0.68, 0.99))
    summary = ct.plan(log, BUDGET).to_dict()
    found = summary["recalibrated_threshold"]
    assert found["error"]["estimate"] == pytest.approx(error_by_hand(log, logit), abs=0.003)
    assert found["gain_over_threshold"]["estimate"] == pytest.approx(0, abs=0.003)
    assert found["further_gain"]["low"] > 0
    assert "None of the gain over thresholding" in summary["explanation"]


def test_a_partial_log_covers_the_same_figure(biased):
    log, logged, calibrated = biased
    summary = ct.plan(as_production_leaves_it(log, 0, audit=0.4), BUDGET).to_dict()
    alone = summary["recalibrated_threshold"]["gain_over_threshold"]
    assert 0 < alone["low"] < logged - calibrated < alone["high"]
    assert "thresholding on recalibrated scores" in summary["explanation"]


def test_a_review_is_charged_to_it_too(biased):
    found = ct.plan(biased[0].head(800), BUDGET, review_cost=0.05).to_dict()["recalibrated_threshold"]
    assert found["review_share"] > 0.1
    assert found["cost"]["estimate"] == pytest.approx(found["error"]["estimate"] + 0.05 * found["review_share"])


def test_nothing_is_said_without_truths_or_without_a_gain(biased):
    log = biased[0].head(600)
    assumed, same = ct.plan(log.drop("truth"), BUDGET), ct.plan(log, BUDGET, strategy="threshold")
    assert assumed.to_dict()["recalibrated_threshold"] is None
    assert "recalibrated threshold" not in str(assumed)
    assert all("thresholding on" not in plan.to_dict()["explanation"] for plan in (assumed, same))
