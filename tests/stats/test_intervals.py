import numpy as np
import pytest
from scipy import stats

from calibrateam.stats._intervals import ClusterSample, imputation_variance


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


def test_the_jackknife_is_that_of_leaving_each_cluster_out():
    rng = np.random.default_rng(0)
    values, clusters = rng.normal(size=60), rng.integers(7, size=60)
    shifts = np.array([values[clusters != left].mean() - values.mean() for left in range(7)])
    assert ClusterSample(clusters).standard_error(values) == pytest.approx(np.sqrt(6 / 7 * shifts @ shifts))


@pytest.mark.parametrize("n_wrong", [0, 3, 40])
def test_weighted_pseudo_rows_give_agresti_and_coull_on_the_rows_that_were_observed(n_wrong):
    # One item in twenty has a truth. The others are imputed at the observed rate, which adds no information.
    observed, rate = np.arange(200) < n_wrong, n_wrong / 200
    values = np.append(rate + 20 * (observed - rate), np.full(3800, rate))
    found, centre = ClusterSample(np.arange(4000)).mean(values, 0, 1, weight=20), (n_wrong + 2) / 204
    # With 40 mistakes the variance rests on 62 rows, which give 123 degrees of freedom. Few give the least, 20.
    t = stats.t.ppf(0.975, 123 if n_wrong == 40 else 20)
    assert found.high == pytest.approx(centre + t * np.sqrt(centre * (1 - centre) / 204), rel=0.002)


def test_inferred_truths_add_the_variance_of_a_coin_to_a_difference():
    wrong = np.array([0.45, 0.1, 0.3])
    assert imputation_variance(wrong) == pytest.approx(0.2475 + 0.09 + 0.21)
    assert imputation_variance(wrong, np.array([0.55, 0.9, 0.3])) == pytest.approx(4 * (0.2475 + 0.09))
