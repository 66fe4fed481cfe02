import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

from calibrateam import InputError
from calibrateam.metrics import reliability
from calibrateam.stats._bins import assign_bins


def calibrated(n, seed=0):
    rng = np.random.default_rng(seed)
    score = rng.random(n)
    return (rng.random(n) < score).astype(int), score


@pytest.mark.parametrize(("binning", "strategy"), [("mass", "quantile"), ("width", "uniform")])
def test_points_agree_with_scikit_learn(binning, strategy):
    y, score = calibrated(1000)
    observed, predicted = calibration_curve(y, score, n_bins=10, strategy=strategy)
    diagram = reliability(y, score, bins=10, binning=binning)
    np.testing.assert_allclose([diagram.observed, diagram.predicted], [observed, predicted])


@pytest.mark.parametrize("hits", [0, 1, 7, 20])
@pytest.mark.parametrize("copies", [1, 5])
def test_bands_are_exact_binomial_and_copies_of_an_item_do_not_narrow_them(hits, copies):
    item = np.repeat(np.arange(20), copies)
    diagram = reliability(item < hits, np.full(len(item), 0.3), clusters=item, level=0.9)
    exact = binomtest(hits, 20).proportion_ci(0.9)
    np.testing.assert_allclose([diagram.low[0], diagram.high[0]], [exact.low, exact.high], atol=1e-9)


def test_bands_cover_under_uneven_weights_and_dependent_clusters():
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(40), 10)
    covered = 0
    for _ in range(300):
        y = rng.random(400) < rng.beta(1, 4, 40)[cluster]
        band = reliability(y, np.full(400, 0.2), clusters=cluster, sample_weight=rng.exponential(size=400))
        covered += band.low[0] <= 0.2 <= band.high[0]
    assert 0.92 <= covered / 300 < 1


def test_the_unit_of_the_weights_and_rows_without_weight_do_not_matter():
    y, score = calibrated(300)
    weights = np.random.default_rng(1).integers(0, 4, 300)
    kept = weights > 0
    one = reliability(y, score, sample_weight=weights * 1e200)
    other = reliability(y[kept], score[kept], sample_weight=weights[kept])
    np.testing.assert_allclose([one.low, one.high, one.count], [other.low, other.high, other.count])


@given(st.lists(st.tuples(st.integers(0, 10), st.integers(1, 4)), min_size=1), st.integers(1, 100))
def test_weighted_bins_are_the_bins_of_repeated_rows_and_keep_ties(rows, bins):
    tenths, weights = np.array(rows).T
    repeated = np.repeat(tenths / 10, weights)
    cells = assign_bins(repeated, np.ones(len(repeated)), bins)
    np.testing.assert_array_equal(np.repeat(assign_bins(tenths / 10, weights * 0.1, bins), weights), cells)
    assert len(set(zip(repeated, cells, strict=True))) == len(set(repeated))


def test_a_tie_for_the_top_class_shares_the_credit():
    diagram = reliability([0, 1, 2], [[0.4, 0.4, 0.2]] * 3)
    assert diagram.observed == pytest.approx([1 / 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 0}, "bins"),
        ({"bins": 2.5}, "bins"),
        ({"binning": "quantile"}, "'mass' or 'width'"),
        ({"level": 95}, "level"),
        ({"clusters": ["a", None]}, r"clusters\[1\] is empty"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        reliability([0, 1], [0.2, 0.7], **options)
