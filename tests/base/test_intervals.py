import numpy as np
import pytest

from calibrateam._base.text import visible
from calibrateam._base.words import amount, percent, share
from calibrateam.stats._folds import assign_folds
from calibrateam.stats._intervals import Sample


def test_the_standard_error_is_the_jackknife_over_clusters():
    rng = np.random.default_rng(0)
    clusters, values = rng.integers(12, size=90), rng.random(90)
    shifts = np.array([values[clusters != c].mean() for c in range(12)]) - values.mean()
    assert Sample(clusters).standard_error(values) == pytest.approx(np.sqrt(11 / 12 * shifts @ shifts))


@pytest.mark.parametrize(("n", "rate"), [(20, 0.05), (100, 0.01), (100, 0.3), (1000, 0.002)])
def test_intervals_cover_a_rate_exactly_computed(n, rate):
    from scipy.stats import binom

    intervals = [Sample(np.arange(n)).mean((np.arange(n) < k) * 1.0, 0, 1) for k in range(min(n, 60) + 1)]
    assert sum(binom.pmf(k, n, rate) for k, each in enumerate(intervals) if each.low <= rate <= each.high) > 0.94


def test_copies_within_a_cluster_add_no_certainty():
    values = np.random.default_rng(0).random(50)
    once, sixfold = Sample(np.arange(50)), Sample(np.repeat(np.arange(50), 6))
    assert sixfold.standard_error(np.repeat(values, 6)) == pytest.approx(once.standard_error(values))


def test_folds_keep_clusters_whole_and_ignore_row_order():
    rng = np.random.default_rng(0)
    clusters, order = rng.integers(60, size=500), rng.permutation(500)
    folds = assign_folds(clusters, 5, seed=3)
    assert all(len(set(folds[clusters == c])) == 1 for c in range(60))
    assert (assign_folds(clusters[order], 5, seed=3) == folds[order]).all()
    assert np.ptp(np.bincount(folds)) < 15


def test_numbers_are_never_rounded_to_all_or_nothing():
    assert [percent(x) for x in (0, 0.00004, 0.0042, 0.123, 0.99996, 1)] == [
        "0%",
        "0.004%",
        "0.42%",
        "12.3%",
        "99.996%",
        "100%",
    ]
    assert [share(x) for x in (0.2, 0.004, 0.998)] == ["20%", "0.40%", "99.8%"]
    assert [amount(x) for x in (12345.6, -0.01234, 0)] == ["12,346", "-0.0123", "0"]


def test_a_weighted_mean_is_that_of_its_copies_with_the_interval_of_its_rows():
    rng = np.random.default_rng(0)
    values, weights, sample = (rng.random(400) < 0.3) * 1.0, rng.integers(1, 6, 400), Sample(np.arange(400))
    found, copies = sample.weighted_mean(values, weights * 1.0, 0, 1), values.repeat(weights)
    assert found.estimate == pytest.approx(copies.mean())
    error = Sample(np.arange(400).repeat(weights)).standard_error(copies)
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.03)
    assert sample.weighted_mean(values, np.full(400, 4.0), 0, 1).low == pytest.approx(sample.mean(values, 0, 1).low)


def test_text_cannot_steer_a_terminal():
    assert visible("a\x1b[2Jb\n\u202ec é 猫") == "a\\x1b[2Jb\\n\\u202ec é 猫"
