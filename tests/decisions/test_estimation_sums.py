import itertools

import numpy as np
import pytest
from scipy import stats

from calibrateam.monitoring import _metrics
from calibrateam.monitoring._cells import Bins, differs, outside
from calibrateam.monitoring._outlook import COST, RIGHT, Outlook, n_outcomes, products
from calibrateam.monitoring._reweighting import Evidence, Trial
from calibrateam.monitoring._sums import Arrivals, Sums
from calibrateam.monitoring._totals import corrected, label_free
from calibrateam.teaming._costs import Costs


def branching(rng, n, k, n_actions):
    """Items with three branches each, some of which end in the same answer."""
    item, action = np.tile(np.arange(n), 3), rng.integers(n_actions, size=3 * n)
    mass = rng.dirichlet(np.ones(3 * k), n).reshape(n, 3, k).transpose(1, 0, 2).reshape(-1, k)
    return item, action, mass


@pytest.mark.parametrize("names_classes", [None, True, False])
def test_moments_match_an_enumeration_of_every_outcome(names_classes):
    rng, n, k = np.random.default_rng(0), 5, 3
    matrix = None if names_classes is None else rng.normal(size=(k, 4))
    costs, stake = Costs(n_classes=k, matrix=matrix, names_classes=names_classes is not False), rng.random(n) + 0.5
    item, action, mass = branching(rng, n, k, costs.n_actions)
    first, second = np.zeros((n, n_outcomes(k))), 0
    for row, y in itertools.product(range(3 * n), range(k)):
        said, real = costs.answer == action[row], np.arange(k) == y
        price = (y != action[row]) if matrix is None else matrix[y, action[row]]
        outcome = np.r_[said[y], price * stake[item[row]], said & real, said & ~real, ~said & real]
        own = (np.arange(n) == item[row])[:, None] * mass[row, y]
        first, second = first + own * outcome, second + own * products(outcome[None] * 1.0)
    means, spread = Outlook.merged(item, action, mass).moments(costs, stake)
    np.testing.assert_allclose(means, first, atol=1e-12)
    np.testing.assert_allclose(spread, second - products(first), atol=1e-12)


def summed(outlook, costs, truth=None, odds=None, draws=None):
    n, sums = len(outlook), Sums.for_classes(1, costs.n_classes, clustered=draws is not None)
    truth, odds = np.full(n, -1) if truth is None else truth, np.zeros(n) if odds is None else odds
    sums.add(Arrivals(outlook, np.ones(n), truth, odds, draws), costs, [np.zeros(n, np.int64)])
    return sums


@pytest.mark.parametrize("name", _metrics.RATIOS)
def test_the_variance_of_a_ratio_is_that_of_drawn_outcomes(name):
    rng, n, k = np.random.default_rng(1), 900, 3
    outlook = Outlook.merged(*branching(rng, n, k, k))
    joint = np.zeros((n, k, k))
    joint[outlook.item, outlook.action] = outlook.mass
    cells = rng.multinomial(1, joint.reshape(n, -1), (2000, n)).sum(axis=1).reshape(-1, k, k)
    hits, said, real = np.einsum("dkk->dk", cells), cells.sum(axis=2), cells.sum(axis=1)
    drawn = hits / {"precision": said, "recall": real, "f1": (said + real) / 2}[name]
    each, mean = _metrics.ratio(label_free(summed(outlook, Costs(n_classes=k)), 1, 0, 0, np.zeros((1, 2))), name)
    np.testing.assert_allclose(each.value[0], drawn.mean(axis=0), atol=0.003)
    np.testing.assert_allclose(each.variance[0], drawn.var(axis=0), rtol=0.12)
    assert 0.9 < mean.variance[0] / drawn.mean(axis=1).var() < 2


def test_a_rate_gets_wilsons_long_tail_and_the_normal_short_one():
    low, high = _metrics.Figures(np.array([0.9]), np.array([0.9 * 0.1 / 50])).interval()
    assert low[0] == pytest.approx(stats.binomtest(45, 50).proportion_ci(method="wilson").low)
    assert high[0] == pytest.approx(stats.norm.ppf(0.975, 0.9, (0.9 * 0.1 / 50) ** 0.5))


def test_the_correction_is_the_difference_estimator_of_survey_sampling():
    rng, n = np.random.default_rng(2), 1000
    probs, truth = np.tile([0.2, 0.8], (n, 1)), np.where(np.arange(n) < 200, rng.random(n) < 0.5, -1)
    sums = summed(Outlook.settled(probs, np.ones(n, np.int64)), Costs(n_classes=2), truth, (truth >= 0) * 1.0)
    found, residuals = _metrics.accuracy(corrected(sums, 1, 1, 0)), truth[:200] - 0.8
    assert found.value[0] == pytest.approx(0.8 + residuals.mean())
    assert found.variance[0] == pytest.approx(np.mean(residuals**2) / 200 * (1 - 200 / n), rel=0.02)


@pytest.mark.parametrize("size", [1, 7, 50])
def test_the_sketch_finds_the_size_of_clusters(size):
    n, rng = 7000, np.random.default_rng(size)
    outlook = Outlook.settled(np.full((n, 2), 0.5), np.zeros(n, np.int64))
    sums = summed(outlook, Costs(n_classes=2), draws=rng.random(n)[np.arange(n) // size])
    assert sums.cluster_sizes()[0][0, 0] == pytest.approx(size, rel=0.2)


def test_reweighting_on_one_partition_is_post_stratification():
    rng, n = np.random.default_rng(3), 3000
    cell, stake = rng.choice(3, n, p=[0.7, 0.2, 0.1]), rng.random(n) + 0.5
    truth, ones = (rng.random(n) < np.array([0.9, 0.7, 0.4])[cell]) * 1, np.ones(n, np.int64)
    outlook = Outlook.settled(np.tile([0.2, 0.8], (n, 1)), ones)
    trial = Trial(outlook, truth, ones, stake, np.ones(n), cell[:, None], np.arange(n))
    evidence, counts, stakes = Evidence([trial], Costs(n_classes=2), np.full(3, 1e-9)), [10, 20, 70], [500, 0, 9]
    lesson = evidence.lesson(np.array([counts], float), np.array([stakes], float))
    residuals = [truth[cell == c] - 0.8 for c in range(3)]
    assert lesson.bias[0, RIGHT] == pytest.approx(np.dot(counts, [r.mean() for r in residuals]))
    variance = np.dot(np.square(counts), [np.mean(r**2) / len(r) for r in residuals])
    assert lesson.spread[0, RIGHT] == pytest.approx(variance, rel=0.01)
    by_stake = [np.average(-r, weights=stake[cell == c]) for c, r in enumerate(residuals)]
    assert lesson.bias[0, COST] == pytest.approx(np.dot(stakes, by_stake))
    assert evidence.confusion(np.array(counts, float))[0][1, 1] == pytest.approx(lesson.bias[0, RIGHT])


@pytest.mark.parametrize("n", [15, 200, 5000])
def test_the_shift_test_keeps_its_level_and_finds_a_shift(n):
    rng, shares = np.random.default_rng(n), np.array([0.01, 0.09, 0.2, 0.3, 0.4])

    def alarms(new):
        draws = ((rng.multinomial(n, new)[None], rng.multinomial(500, shares)) for _ in range(600))
        return np.mean([differs(a * 1.0, np.array([n * 1.0]), b * 1.0, 500, 0.02, ordered=True)[0] for a, b in draws])

    assert alarms(shares) < 0.03
    assert alarms(shares[::-1]) > 0.9


def test_a_tiny_shift_in_huge_samples_is_no_alarm():
    counts, usual = np.array([[51e6, 49e6]]), np.array([50e6, 50e6])
    assert not differs(counts, np.array([1e8]), usual, 1e8, 0.01, ordered=True)[0]


def test_values_beyond_the_reference_get_a_cell_of_their_own():
    bins = Bins.of_numbers(np.arange(100.0), 4)
    assert bins.cells(np.array([-1, 0, 30, 99, 100, np.nan])).tolist() == [5, 0, 1, 3, 5, 4]
    counts, usual = np.array([[20, 20, 20, 20, 0, 20], [25, 25, 25, 22, 0, 3.0]]), np.array([25, 25, 25, 25, 0, 0.0])
    assert outside(counts, np.array([100.0, 100]), usual, 100, 0, 0.01).tolist() == [0.2, 0]
