import numpy as np
import pytest

from calibrateam.stats._intervals import ClusterSample


def test_the_standard_error_is_the_jackknife_over_clusters():
    rng = np.random.default_rng(0)
    clusters, values = rng.integers(12, size=90), rng.random(90)
    shifts = np.array([values[clusters != c].mean() for c in range(12)]) - values.mean()
    assert ClusterSample(clusters).standard_error(values) == pytest.approx(np.sqrt(11 / 12 * shifts @ shifts))


@pytest.mark.parametrize(("n", "rate"), [(20, 0.05), (100, 0.01), (100, 0.3), (1000, 0.002)])
def test_intervals_cover_a_rate_exactly_computed(n, rate):
    from scipy.stats import binom

    intervals = [ClusterSample(np.arange(n)).mean((np.arange(n) < k) * 1.0, 0, 1) for k in range(min(n, 60) + 1)]
    assert sum(binom.pmf(k, n, rate) for k, each in enumerate(intervals) if each.low <= rate <= each.high) > 0.94


def test_copies_within_a_cluster_add_no_certainty():
    values = np.random.default_rng(0).random(50)
    once, sixfold = ClusterSample(np.arange(50)), ClusterSample(np.repeat(np.arange(50), 6))
    assert sixfold.standard_error(np.repeat(values, 6)) == pytest.approx(once.standard_error(values))


def test_a_weighted_mean_is_that_of_its_copies_with_the_interval_of_its_rows():
    rng = np.random.default_rng(0)
    values, weights, sample = (rng.random(400) < 0.3) * 1.0, rng.integers(1, 6, 400), ClusterSample(np.arange(400))
    found, copies = sample.weighted_mean(values, weights * 1.0, 0, 1), values.repeat(weights)
    assert found.estimate == pytest.approx(copies.mean())
    error = ClusterSample(np.arange(400).repeat(weights)).standard_error(copies)
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.03)
    assert sample.weighted_mean(values, np.full(400, 4.0), 0, 1).low == pytest.approx(sample.mean(values, 0, 1).low)
