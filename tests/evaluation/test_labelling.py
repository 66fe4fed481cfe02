"""The list of items to label."""

import numpy as np
import polars as pl
import pytest
from logs import make_log

import calibrateam as ct
from calibrateam.evaluation._labelling import audits_to_prove
from calibrateam.stats._intervals import ClusterSample, Interval


def test_chances_follow_the_deviation_of_the_loss_beside_an_even_share():
    """Without votes or truths the confidence is the logged one, so Neyman's allocation can be done by hand."""
    log = make_log(500).drop("human", "truth").with_columns(amount=np.random.default_rng(0).uniform(1, 3, 500))
    listed = ct.plan(log, stake="amount").items_to_label(40)
    confidence = pl.max_horizontal("^p_.*$")
    deviation = pl.col("amount") * (confidence * (1 - confidence)).sqrt()
    by_hand = listed.join(log.select("item", chance=40 * (0.4 / 500 + 0.6 * deviation / deviation.sum())), on="item")
    assert len(by_hand) == 40
    assert by_hand["truth_prob"].to_list() == pytest.approx(by_hand["chance"].to_list(), rel=1e-4)


def test_a_list_needs_ids():
    with pytest.raises(ct.InputError, match="no item column"):
        ct.plan(make_log(50).drop("item", "human", "truth")).items_to_label(5)


@pytest.mark.parametrize(("helps", "hurts", "chance"), [(0.03, 0.015, 1), (0.05, 0.02, 0.1), (0.02, 0.002, 0.2)])
def test_the_audits_that_are_asked_for_prove_a_gain_about_four_times_in_five(helps, hurts, chance):
    rng = np.random.default_rng(0)

    def gain_on(saved):
        sample = ClusterSample(np.arange(len(saved)))
        return sample.difference(saved, 1 / chance), sample.standard_error(saved)

    # A first log whose 200 audits came out just as expected.
    n, wins, losses = round(200 / chance), round(200 * helps), round(200 * hurts)
    first = np.repeat([1, -1, 0], [wins, losses, n - wins - losses]) / chance
    n_later = round((200 + audits_to_prove(*gain_on(first), 200)) / chance)
    shares = np.array([wins, losses, n - wins - losses]) / n
    later = (np.repeat([1, -1, 0], rng.multinomial(n_later, shares)) / chance for _ in range(300))
    assert 0.7 < np.mean([gain_on(saved)[0].low > 0 for saved in later]) < 0.95


def test_no_number_of_audits_is_given_for_a_proven_gain_or_a_loss():
    assert audits_to_prove(Interval(estimate=0.02, low=0.01, high=0.03), 0.005, 100) is None
    assert audits_to_prove(Interval(estimate=-0.01, low=-0.03, high=0.01), 0.01, 100) is None
