import itertools

import numpy as np
import pytest
from scipy import stats

from calibrateam.monitoring._inference import (
    RATIOS,
    MetricValues,
    Rectifier,
    class_ratio,
    label_free,
    prediction_powered,
    share_of_items,
)
from calibrateam.monitoring._outcomes import RIGHT, AnswerForecast, NewItems, OutcomeSums, n_outcomes, products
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
    means, covariances = AnswerForecast.merged(item, action, mass).moments(costs, stake)
    np.testing.assert_allclose(means, first, atol=1e-12)
    np.testing.assert_allclose(covariances, second - products(first), atol=1e-12)


def summed(forecast, costs, truth=None, weights=None, draws=None):
    n, sums = len(forecast), OutcomeSums.for_classes(1, costs.n_classes, clustered=draws is not None)
    truth, weights = np.full(n, -1) if truth is None else truth, np.zeros(n) if weights is None else weights
    sums.add(NewItems(forecast, np.ones(n), truth, weights, draws), costs, [np.zeros(n, np.int64)])
    return sums


@pytest.mark.parametrize("name", RATIOS)
def test_the_variance_of_a_ratio_is_that_of_drawn_outcomes(name):
    rng, n, k = np.random.default_rng(1), 900, 3
    forecast = AnswerForecast.merged(*branching(rng, n, k, k))
    joint = np.zeros((n, k, k))
    joint[forecast.item, forecast.action] = forecast.mass
    cells = rng.multinomial(1, joint.reshape(n, -1), (2000, n)).sum(axis=1).reshape(-1, k, k)
    hits, said, real = np.einsum("dkk->dk", cells), cells.sum(axis=2), cells.sum(axis=1)
    drawn = hits / {"precision": said, "recall": real, "f1": (said + real) / 2}[name]
    sums = summed(forecast, Costs(n_classes=k))
    each, mean = class_ratio(label_free(sums, Rectifier.zero(sums), 1), name)
    np.testing.assert_allclose(each.value[0], drawn.mean(axis=0), atol=0.003)
    np.testing.assert_allclose(each.variance[0], drawn.var(axis=0), rtol=0.12)
    assert 0.9 < mean.variance[0] / drawn.mean(axis=1).var() < 2


def test_a_rate_gets_wilsons_long_tail_and_the_normal_short_one():
    low, high = MetricValues(np.array([0.9]), np.array([0.9 * 0.1 / 50])).interval()
    assert low[0] == pytest.approx(stats.binomtest(45, 50).proportion_ci(method="wilson").low)
    assert high[0] == pytest.approx(stats.norm.ppf(0.975, 0.9, (0.9 * 0.1 / 50) ** 0.5))


def test_the_correction_is_the_difference_estimator_of_survey_sampling():
    rng, n = np.random.default_rng(2), 1000
    probs, truth = np.tile([0.2, 0.8], (n, 1)), np.where(np.arange(n) < 200, rng.random(n) < 0.5, -1)
    sums = summed(AnswerForecast.settled(probs, np.ones(n, np.int64)), Costs(n_classes=2), truth, (truth >= 0) * 1.0)
    found, residuals = share_of_items(prediction_powered(sums, 1, 1, 0), RIGHT), truth[:200] - 0.8
    assert found.value[0] == pytest.approx(0.8 + residuals.mean())
    assert found.variance[0] == pytest.approx(np.mean(residuals**2) / 200 * (1 - 200 / n), rel=0.02)


@pytest.mark.parametrize("size", [1, 7, 50])
def test_the_sketch_finds_the_size_of_clusters(size):
    n, rng = 7000, np.random.default_rng(size)
    forecast = AnswerForecast.settled(np.full((n, 2), 0.5), np.zeros(n, np.int64))
    sums = summed(forecast, Costs(n_classes=2), draws=rng.random(n)[np.arange(n) // size])
    assert sums.cluster_sizes()[0][0, 0] == pytest.approx(size, rel=0.2)


def test_with_unequal_chances_the_rectifier_is_unbiased_and_its_variance_is_right():
    rng, n = np.random.default_rng(4), 1500
    stated = rng.uniform(0.5, 1, n)
    forecast = AnswerForecast.settled(np.column_stack([1 - stated, stated]), np.ones(n, np.int64))
    chance, errors, variances = 0.6 - stated / 2, [], []
    for _ in range(500):
        truth, known = (rng.random(n) < stated - 0.2) * 1, rng.random(n) < chance
        sums = summed(forecast, Costs(n_classes=2), np.where(known, truth, -1), known * (1 / chance - 1))
        found = share_of_items(prediction_powered(sums, 1, 1, 0), RIGHT)
        errors.append(found.value[0] - truth.mean())
        variances.append(found.variance[0])
    assert abs(np.mean(errors)) < 3 * np.std(errors) / 500**0.5
    assert np.mean(variances) == pytest.approx(np.var(errors), rel=0.25)
