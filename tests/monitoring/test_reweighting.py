import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

from calibrateam.monitoring._outcomes import COST, RIGHT, AnswerForecast
from calibrateam.monitoring._reweighting import ReferenceItems, Reweighting
from calibrateam.teaming._costs import Costs


def test_reweighting_on_one_partition_is_post_stratification():
    rng, n = np.random.default_rng(3), 3000
    cell, stake = rng.choice(3, n, p=[0.7, 0.2, 0.1]), rng.random(n) + 0.5
    truth, ones = (rng.random(n) < np.array([0.9, 0.7, 0.4])[cell]) * 1, np.ones(n, np.int64)
    forecast = AnswerForecast.settled(np.tile([0.2, 0.8], (n, 1)), ones)
    block = ReferenceItems(forecast, truth, ones, stake, np.ones(n), cell[:, None], np.arange(n))
    reweighting, counts, stakes = Reweighting([block], Costs(n_classes=2), np.full(3, 1e-9)), [10, 20, 70], [500, 0, 9]
    rectifier = reweighting.rectifier(np.array([counts], float), np.array([stakes], float))
    residuals = [truth[cell == c] - 0.8 for c in range(3)]
    assert rectifier.value[0, RIGHT] == pytest.approx(np.dot(counts, [r.mean() for r in residuals]))
    variance = np.dot(np.square(counts), [np.mean(r**2) / len(r) for r in residuals])
    assert rectifier.covariances[0, RIGHT] == pytest.approx(variance, rel=0.01)
    by_stake = [np.average(-r, weights=stake[cell == c]) for c, r in enumerate(residuals)]
    assert rectifier.value[0, COST] == pytest.approx(np.dot(stakes, by_stake))
    assert reweighting.confusion(np.array(counts, float))[0][1, 1] == pytest.approx(rectifier.value[0, RIGHT])


def test_blocks_and_overlapping_cells_give_the_ridge_regression_estimator():
    rng, n, ridge = np.random.default_rng(5), 400, np.array([3.0, 3, 3, 10, 10, 10])
    cells, base = np.column_stack([rng.integers(3, size=n), 3 + rng.integers(2, size=n)]), rng.uniform(0.5, 2, n)
    stated, truth, ones = rng.uniform(0.5, 1, n), rng.integers(2, size=n), np.ones(n, np.int64)
    forecasts = np.column_stack([1 - stated, stated])
    blocks = [
        ReferenceItems(
            AnswerForecast.settled(forecasts[at], ones[at]),
            truth[at],
            ones[at],
            ones[at] * 1.0,
            base[at],
            cells[at],
            at,
        )
        for at in np.split(np.arange(n), [150])
    ]
    counts = np.array([[10.0, 30, 60, 70, 25, 5]])
    rectifier = Reweighting(blocks, Costs(n_classes=2), ridge).rectifier(counts, counts)

    x, residuals = np.eye(6)[cells].sum(axis=1), truth - stated
    fitted = Ridge(1, fit_intercept=False).fit(x / ridge**0.5, residuals, base).predict(counts / ridge**0.5)
    assert rectifier.value[0, RIGHT] == pytest.approx(fitted[0])
    multipliers = np.linalg.solve(x.T * base @ x + np.diag(ridge), counts[0])
    sampling = np.sum((base * (x @ multipliers) * residuals) ** 2)
    unmatched = ridge @ multipliers**2 * np.average(residuals**2, weights=base)
    students = stats.t.ppf(0.975, base.sum() ** 2 / (base @ base) - 1) / stats.norm.ppf(0.975)
    assert rectifier.covariances[0, RIGHT] == pytest.approx((sampling + unmatched) * students**2)
