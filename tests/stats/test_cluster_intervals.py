import numpy as np
import pytest
from scipy import stats

from calibrateam.stats._cluster_intervals import bootstrap, mean_interval, rate_interval, wilson


def test_the_mean_gets_students_interval_and_the_bootstrap_agrees():
    values = np.random.default_rng(0).normal(size=60)
    exact = tuple(stats.ttest_1samp(values, 0).confidence_interval())
    values, weights, item = np.repeat(values, 3), np.ones(180), np.arange(180) // 3
    direct = mean_interval(values, weights, item)
    drawn = bootstrap(lambda drawn: np.average(values, weights=drawn), weights, item, draws=2000)
    assert (direct.low, direct.high) == pytest.approx(exact)
    assert (drawn.low, drawn.high) == pytest.approx(exact, abs=0.025)


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("hits", [0, 1, 17, 50])
def test_a_rate_gets_the_exact_binomial_interval_of_its_clusters(hits, copies):
    item = np.arange(50).repeat(copies)
    found = rate_interval((item < hits) * 1.0, np.full(len(item), 3.0), item)
    assert (found.estimate, found.low, found.high) == pytest.approx(
        (hits / 50, *stats.binomtest(hits, 50).proportion_ci())
    )


def test_rows_without_weight_do_not_count_towards_a_rate():
    rows = np.arange(30)
    found = rate_interval((rows >= 15) * 1.0, (rows < 20) * 1.0, rows)
    assert (found.low, found.high) == pytest.approx(tuple(stats.binomtest(5, 20).proportion_ci()))


@pytest.mark.parametrize("hits", [0, 1, 17, 50])
def test_wilsons_interval_is_scipys(hits):
    expected = stats.binomtest(hits, 50).proportion_ci(method="wilson")
    assert wilson(hits / 50, 1 / 50, stats.norm.ppf(0.975)) == pytest.approx(tuple(expected))
