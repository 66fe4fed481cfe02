"""Cluster-bootstrap intervals around the unchecked metrics.

Clusters are codes from 0. A function returns None where there is no interval to give: all the weight is
in one cluster, or the statistic is undefined.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._base.arrays import Floats, Ints
from ..stats._intervals import Interval
from ._bins import totals
from ._ece import cell_gaps
from ._smooth import residual_spectrum, smooth_ece_of, smoothed_gaps

DRAWS = 200


def effective_count(weights: Floats) -> float:
    """Kish's number of equal weights that are worth as much as these."""
    return float(1 / np.square(weights / weights.sum()).sum())


def _reach(weights: Floats, clusters: Ints, level: float) -> float:
    """Standard errors in half an interval: Student's t for the effective number of clusters."""
    count = effective_count(totals(clusters, weights))
    if count < 1 + 1e-9:
        return np.nan
    count = max(count, 2)
    return float(special.stdtrit(count - 1, (1 + level) / 2) * np.sqrt(count / (count - 1)))


def _interval(estimate: float, low: float, high: float) -> Interval | None:
    return Interval(estimate=estimate, low=low, high=high) if np.isfinite([low, high]).all() else None


def mean_interval(values: Floats, weights: Floats, clusters: Ints, level: float = 0.95) -> Interval | None:
    """A weighted mean, such as a loss or a paired difference of losses. It needs no resampling."""
    shares = weights / weights.sum()
    mean = float(shares @ values)
    error = float(np.linalg.norm(totals(clusters, shares * (values - mean))))
    half = _reach(weights, clusters, level) * error
    return _interval(mean, mean - half, mean + half)


def replicates(statistic: Callable[[Floats], float | Floats], weights: Floats, clusters: Ints, draws: int) -> Floats:
    """Recompute a statistic of the weights with each cluster's multiplied by an exponential draw.

    This is Rubin's Bayesian bootstrap. No row ever drops out, so a rare class stays present.
    """
    rng = np.random.default_rng(0)
    n_clusters = clusters.max() + 1
    return np.array([statistic(weights * rng.standard_exponential(n_clusters)[clusters]) for _ in range(draws)])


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
    low, middle, high = np.quantile(sample, [(1 - level) / 2, 0.5, (1 + level) / 2])
    stretch = _stretch(weights, clusters, level)
    below, above = stretch * (middle - low), stretch * (high - middle)
    if fitted:
        bias = max(middle - value, 0)
        return _interval(value, np.maximum(value - 2 * bias - above, 0), value + above)
    return _interval(value, np.minimum(middle - below, value), np.maximum(middle + above, value))


def _stretch(weights: Floats, clusters: Ints, level: float) -> float:
    return _reach(weights, clusters, level) / float(special.ndtri((1 + level) / 2))


def ece_interval(
    outcome: Floats, score: Floats, weights: Floats, clusters: Ints, cells: Ints, level: float = 0.95
) -> Interval | None:
    """The ECE over the given cells, with an interval for its population value that can reach 0."""
    residual = outcome - score
    return _absolute_sum(lambda drawn: cell_gaps(residual, drawn, cells), weights, clusters, level)


def smooth_ece_interval(
    outcome: Floats, score: Floats, weights: Floats, clusters: Ints, level: float = 0.95
) -> Interval | None:
    """The smooth ECE, with an interval for the population's error at the same kernel width."""
    width = smooth_ece_of(outcome, score, weights)
    return _absolute_sum(
        lambda drawn: smoothed_gaps(residual_spectrum(outcome, score, drawn), width), weights, clusters, level
    )


def _absolute_sum(
    parts_of: Callable[[Floats], Floats], weights: Floats, clusters: Ints, level: float
) -> Interval | None:
    """Interval for the sum of |parts|, where each part is a weighted mean.

    Noise e adds |g + e| - |g| to a part g. That is sign(g) * e if g is far from 0, and at most |e|
    otherwise, so the lower end allows |e| to every part whose sign is in doubt (Fang and Santos 2019).
    """
    parts = parts_of(weights)
    value = float(np.abs(parts).sum())
    noise = (replicates(parts_of, weights, clusters, DRAWS) - parts) * _stretch(weights, clusters, level)
    clear = np.abs(parts) > 3.5 * noise.std(axis=0)
    signed = np.where(parts < 0, -noise, noise)
    excess = np.quantile(np.where(clear, signed, np.abs(noise)).sum(axis=1), (1 + level) / 2)
    shortfall = -np.quantile(signed.sum(axis=1), (1 - level) / 2)
    # Resampling cannot show an event too rare to be in the sample.
    unseen = -np.log((1 - level) / 2) / effective_count(weights)
    low, high = np.clip([value - np.hypot(excess, unseen), value + np.hypot(shortfall, unseen)], 0, 1)
    return _interval(value, low, high)
