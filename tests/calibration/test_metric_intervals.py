import numpy as np
import pytest

from calibrateam.calibration._ece import ece_interval, smooth_ece_interval
from calibrateam.calibration._ranking import Ranking, auroc_interval
from calibrateam.metrics import ece, smooth_ece
from calibrateam.stats._bins import assign_bins
from calibrateam.stats._cluster_intervals import bootstrap, mean_interval


@pytest.mark.parametrize("error", [0, 0.1])
def test_calibration_intervals_hold_the_true_error(error):
    rng = np.random.default_rng(0)
    score, weights, rows = rng.uniform(0, 0.9, 4000), np.ones(4000), np.arange(4000)
    y = (rng.random(4000) < score + error) * 1.0
    binned = ece_interval(y, score, weights, rows, assign_bins(score, weights, 15))
    smooth = smooth_ece_interval(y, score, weights, rows)
    assert (binned.estimate, smooth.estimate) == pytest.approx((ece(y, score), smooth_ece(y, score)))
    for interval in (binned, smooth):
        assert 0.6 * error <= interval.low <= error < interval.high < error + 0.05


def test_seeing_no_rare_event_is_no_proof_of_miscalibration():
    interval = ece_interval(np.zeros(100), np.full(100, 0.005), np.ones(100), np.arange(100), np.zeros(100, int))
    assert interval.low == 0


def test_there_is_no_interval_for_one_cluster_or_an_undefined_statistic():
    ones, rows, same = np.ones(5), np.arange(5), np.zeros(5, int)
    assert mean_interval(rows * 1.0, ones, same) is None
    assert ece_interval(ones, ones / 2, ones, same, same) is None
    assert bootstrap(Ranking(ones, rows / 5).auroc, ones, rows) is None


def test_a_gap_of_exactly_zero_still_has_room_above_it():
    outcome, rows = (np.arange(1000) < 250) * 1.0, np.arange(1000)
    interval = ece_interval(outcome, np.full(1000, 0.25), np.ones(1000), rows, 0 * rows)
    assert interval.high == pytest.approx(1.96 * np.sqrt(0.25 * 0.75 / 1000), rel=0.2)


def test_the_auroc_interval_is_delongs_on_a_large_sample():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.4
    score = (rng.normal(size=2000) + y).round(1)
    wins = (np.sign(score[y, None] - score[~y]) + 1) / 2
    error = np.sqrt(wins.mean(axis=1).var(ddof=1) / y.sum() + wins.mean(axis=0).var(ddof=1) / (~y).sum())
    found = auroc_interval([(y * 1.0, score)], np.ones(2000), np.arange(2000))
    assert found.estimate == pytest.approx(wins.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.01)
