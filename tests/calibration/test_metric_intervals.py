import numpy as np
import pytest
from scipy import stats

from calibrateam.calibration._ece import ece_interval, smooth_ece_interval
from calibrateam.calibration._ranking import Ranking
from calibrateam.metrics import ece, smooth_ece
from calibrateam.stats._bins import assign_bins
from calibrateam.stats._cluster_intervals import bootstrap, mean_interval


def test_the_mean_gets_students_interval_and_the_bootstrap_agrees():
    values = np.random.default_rng(0).normal(size=60)
    exact = tuple(stats.ttest_1samp(values, 0).confidence_interval())
    values, weights, item = np.repeat(values, 3), np.ones(180), np.arange(180) // 3
    direct = mean_interval(values, weights, item)
    drawn = bootstrap(lambda drawn: np.average(values, weights=drawn), weights, item, draws=2000)
    assert (direct.low, direct.high) == pytest.approx(exact)
    assert (drawn.low, drawn.high) == pytest.approx(exact, abs=0.025)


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
