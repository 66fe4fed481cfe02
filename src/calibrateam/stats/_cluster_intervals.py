"""Intervals for weighted rows that come in clusters: of a mean, of a rate, and of any statistic by the bootstrap.

Clusters are codes from 0. A function returns None where there is no interval to give: all the weight is
in one cluster, or the statistic is undefined.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._base.arrays import Floats, Ints
from ._bins import cell_cluster_pairs, totals
from ._intervals import Interval

DRAWS = 200


def effective_count(weights: Floats) -> float:
    """Kish's number of equal weights that are worth as much as these: (sum w)^2 / sum w^2."""
    return float(1 / np.square(weights / weights.sum()).sum())


def _t_multiplier(weights: Floats, clusters: Ints, level: float) -> float:
    """Standard errors in half an interval: t_(G - 1) * sqrt(G / (G - 1)), for G effective clusters."""
    count = effective_count(totals(clusters, weights))
    if count < 1 + 1e-9:
        return np.nan
    count = max(count, 2)
    return float(special.stdtrit(count - 1, (1 + level) / 2) * np.sqrt(count / (count - 1)))


def _if_finite(estimate: float, low: float, high: float) -> Interval | None:
    return Interval(estimate=estimate, low=low, high=high) if np.isfinite([low, high]).all() else None


def mean_interval(values: Floats, weights: Floats, clusters: Ints, level: float = 0.95) -> Interval | None:
    """A weighted mean, such as a loss or a paired difference of losses, with its sandwich interval.

    The variance is sum over clusters of (sum over their rows of share * (value - mean))^2.
    """
    shares = weights / weights.sum()
    mean = float(shares @ values)
    standard_error = float(np.linalg.norm(totals(clusters, shares * (values - mean))))
    half_width = _t_multiplier(weights, clusters, level) * standard_error
    return _if_finite(mean, mean - half_width, mean + half_width)


def clopper_pearson(rate: Floats, size: Floats, level: float) -> tuple[Floats, Floats]:
    """The ends Beta(x, n - x + 1) at alpha / 2 and Beta(x + 1, n - x) at 1 - alpha / 2, for x = rate * n events."""
    hits, misses, tail = rate * size, (1 - rate) * size, (1 - level) / 2
    return (
        np.where(hits > 0, special.betaincinv(hits, misses + 1, tail), 0.0),
        np.where(misses > 0, special.betaincinv(hits + 1, misses, 1 - tail), 1.0),
    )


def wilson(rate: Floats, inverse_size: Floats, z: float) -> tuple[Floats, Floats]:
    """The ends (r + z^2 / 2n -+ z sqrt(r (1 - r) / n + z^2 / 4n^2)) / (1 + z^2 / n) of Wilson's score interval.

    It takes 1 / n, which is 0 for a rate that is known exactly.
    """
    centre = rate + z**2 * inverse_size / 2
    half_width = z * np.sqrt(rate * (1 - rate) * inverse_size + (z * inverse_size / 2) ** 2)
    return (centre - half_width) / (1 + z**2 * inverse_size), (centre + half_width) / (1 + z**2 * inverse_size)


def rates_by_cell(
    outcome: Floats, weights: Floats, cells: Ints, clusters: Ints, level: float
) -> tuple[Floats, Floats, Floats]:
    """Each cell's (rate, low, high), by Clopper and Pearson at its effective sample size (Korn and Graubard 1998).

    That size is r (1 - r) over the cluster-robust variance of the rate r, and at most the effective number of
    rows. Where the event always or never happened, each cluster counts once. Every cell must have weight.
    """
    mass = totals(cells, weights)
    shares, rate = weights / mass[cells], totals(cells, weights * outcome) / mass
    part, cell_of_part = cell_cluster_pairs(cells, clusters)
    n_rows = 1 / totals(cells, shares**2)
    n_clusters = 1 / totals(cell_of_part, totals(part, shares) ** 2)
    variance = totals(cell_of_part, totals(part, shares * (outcome - rate[cells])) ** 2)
    bernoulli = rate * (1 - rate)
    size = np.where(bernoulli > 0, np.minimum(bernoulli / np.maximum(variance, 1e-300), n_rows), n_clusters)
    # More than one observation a cluster rests on the estimated variance, which few clusters make unsure.
    upper = (1 + level) / 2
    df_adjustment = (special.ndtri(upper) / special.stdtrit(np.maximum(n_clusters - 1, 0.1), upper)) ** 2
    return rate, *clopper_pearson(rate, np.minimum(size, np.maximum(n_clusters, size * df_adjustment)), level)


def rate_interval(outcome: Floats, weights: Floats, clusters: Ints, level: float = 0.95) -> Interval:
    """A frequency, with an interval that holds for one that is nearly 0 too: `rates_by_cell` for one cell."""
    kept = weights > 0
    cells = np.zeros(kept.sum(), np.int64)
    rate, low, high = rates_by_cell(outcome[kept], weights[kept] / weights.max(), cells, clusters[kept], level)
    return Interval(estimate=rate[0], low=low[0], high=high[0])


def replicates(statistic: Callable[[Floats], float | Floats], weights: Floats, clusters: Ints, draws: int) -> Floats:
    """Recompute a statistic of the weights with each cluster's multiplied by an exponential draw.

    This is Rubin's Bayesian bootstrap. No row ever drops out, so a rare class stays present.
    """
    rng = np.random.default_rng(0)
    n_clusters = clusters.max() + 1
    return np.array([statistic(weights * rng.standard_exponential(n_clusters)[clusters]) for _ in range(draws)])


def _small_sample_factor(weights: Floats, clusters: Ints, level: float) -> float:
    """How much wider Student's interval is than the normal one, which the bootstrap imitates."""
    return _t_multiplier(weights, clusters, level) / float(special.ndtri((1 + level) / 2))


def bootstrap(
    statistic: Callable[[Floats], float],
    weights: Floats,
    clusters: Ints,
    level: float = 0.95,
    *,
    fitted: bool = False,
    draws: int = DRAWS,
) -> Interval | None:
    """Percentile interval of a statistic of the weights, widened for few clusters.

    Say `fitted` for a non-negative gain that is fitted on its own rows, as the parts of a score split
    are. Noise raises it, and raises its replicates again. They show only part of the bias, so the lower
    end allows for twice what they show.
    """
    value = statistic(weights)
    sample = replicates(statistic, weights, clusters, draws)
    low, median, high = np.quantile(sample, [(1 - level) / 2, 0.5, (1 + level) / 2])
    factor = _small_sample_factor(weights, clusters, level)
    below, above = factor * (median - low), factor * (high - median)
    if fitted:
        bias = max(median - value, 0)
        return _if_finite(value, np.maximum(value - 2 * bias - above, 0), value + above)
    return _if_finite(value, np.minimum(median - below, value), np.maximum(median + above, value))


def absolute_sum_interval(
    parts_of: Callable[[Floats], Floats], weights: Floats, clusters: Ints, level: float
) -> Interval | None:
    """Bootstrap interval for the sum of |parts|, which lies in [0, 1], where each part is a weighted mean.

    Noise e adds |g + e| - |g| to a part g. That is sign(g) * e if g is far from 0, and at most |e|
    otherwise, so the lower end allows |e| to every part whose sign is in doubt (Fang and Santos 2019).
    """
    parts = parts_of(weights)
    value = float(np.abs(parts).sum())
    noise = (replicates(parts_of, weights, clusters, DRAWS) - parts) * _small_sample_factor(weights, clusters, level)
    clear = np.abs(parts) > 3.5 * noise.std(axis=0)
    signed = np.where(parts < 0, -noise, noise)
    excess = np.quantile(np.where(clear, signed, np.abs(noise)).sum(axis=1), (1 + level) / 2)
    shortfall = -np.quantile(signed.sum(axis=1), (1 - level) / 2)
    # Resampling cannot show an event too rare to be in the sample, so the rule of three is added.
    zero_count_bound = -np.log((1 - level) / 2) / effective_count(weights)
    low, high = value - np.hypot(excess, zero_count_bound), value + np.hypot(shortfall, zero_count_bound)
    return _if_finite(value, *np.clip([low, high], 0, 1))
