"""Intervals for means over clustered, weighted rows.

Every interval is `padded_centre` +- t sqrt(variance) / (rows + pseudo-rows). The variance, of the sum over the rows, is

    jackknife_variance + pseudo_row_variance + extra_variance

`extra_variance` is for noise that the sample cannot show, and is a sum of whichever apply of `weight_variance`,
`stake_variance`, `truncation_variance`, `imputation_variance` and `refit_variance`.
"""

import math
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from scipy.special import stdtrit

from .._base.arrays import Floats, Ints
from .._base.stored import Stored

LEVEL = 0.95


class Interval(Stored):
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float

    def __neg__(self) -> "Interval":
        return Interval(estimate=-self.estimate, low=-self.high, high=-self.low)

    def clipped(self, lowest: float, highest: float) -> "Interval":
        """Held to what is possible, which weighted corrections can carry a mean beyond."""
        return Interval(**{name: min(max(value, lowest), highest) for name, value in self})


class Bounds(Stored):
    """Stands for an estimate that the data cannot give: the range that holds, at 95%, whatever was not seen."""

    estimate: None = None
    low: float
    high: float

    def __neg__(self) -> "Bounds":
        return Bounds(low=-self.high, high=-self.low)


IntervalOrBounds: TypeAlias = Interval | Bounds
ZERO = Interval(estimate=0, low=0, high=0)


@lru_cache
def critical_value(degrees_of_freedom: float) -> float:
    """How many standard errors a two-sided interval reaches, by Student's t."""
    return float(stdtrit(max(degrees_of_freedom, 1), 0.5 + LEVEL / 2))


def jackknife_variance(residual_sums: Floats, sizes: Ints) -> float:
    """The leave-one-cluster-out jackknife variance of a sum over n rows (MacKinnon, Nielsen and Webb 2023).

        n^2 (G - 1) / G * sum_g (R_g / (n - n_g))^2

    Cluster g of G has n_g rows, whose differences from the mean add up to R_g. Leaving it out moves the mean by
    R_g / (n - n_g).
    """
    n, n_clusters = int(sizes.sum()), len(sizes)
    shifts = residual_sums / np.maximum(n - sizes, 1)
    return n**2 * (1 - 1 / n_clusters) * float(shifts @ shifts)


def padded_centre(mean: float, n: int, lowest: float, highest: float, added: int, weight: float = 1) -> float:
    """The mean with `added` pseudo-rows at each extreme, each of which stands for `weight` rows.

    (n mean + added weight (lowest + highest)) / (n + 2 added weight)
    """
    return (n * mean + added * weight * (lowest + highest)) / (n + 2 * added * weight)


def pseudo_row_variance(mean: float, n: int, lowest: float, highest: float, added: int, weight: float = 1) -> float:
    """What the pseudo-rows add to the sum of squares about the `padded_centre` c.

        weight n (mean - c)^2 + added weight^2 ((lowest - c)^2 + (highest - c)^2)

    Mistakes are often so rare that a sample shows none, and its own variance is then no guide. Agresti and Coull
    (1998) add two rows at each extreme for a rate, and Bonett and Price (2012) one for a paired difference. Where only
    some rows were observed, a pseudo-row weighs as much as an observed one.
    """
    centre = padded_centre(mean, n, lowest, highest, added, weight)
    return weight * n * (mean - centre) ** 2 + added * weight**2 * ((lowest - centre) ** 2 + (highest - centre) ** 2)


def observed_weight(weights: Floats, relevance: Floats | None = None) -> float:
    """sum u / sum (u / w): the mean weight of the rows that get observed, among those of relevance u."""
    relevance = relevance if relevance is not None and relevance.any() else np.ones(len(weights))
    return float(relevance.sum() / (relevance / weights).sum())


def satterthwaite_degrees(residuals: Floats) -> int:
    """2 (sum r^2)^2 / sum r^4: the degrees of freedom of a variance that a few weighted rows make up (1946).

    They are taken as 20 at least, since with fewer the pseudo-rows do the work.
    """
    squares = (residuals / (np.abs(residuals).max() or 1)) ** 2
    return max(round(2 * float(squares.sum() ** 2 / max(squares @ squares, 1))), 20)


def truncation_variance(uncorrected_loss: Floats) -> float:
    """(sum of the losses that truncated weights leave uncorrected / 3)^2: an allowance for their being a third out."""
    return float(uncorrected_loss.sum() / 3) ** 2


def weight_variance(weights: Floats) -> float:
    """(sum w^2 / sum w - 1)^2: that of one mistake which the sample missed, beyond what a pseudo-row of weight 1 adds.

    A missed mistake falls on a row in proportion to the items that the row stands for, so its expected weight is
    sum w^2 / sum w. It is 0 where every weight is 1.
    """
    return float(weights @ weights / weights.sum() - 1) ** 2


def stake_variance(stake: Floats) -> float:
    """2 (sum s^2 / sum s - mean s)^2: the same for two mistakes on large stakes. It is 0 where stakes are equal."""
    return 2 * float(stake @ stake / stake.sum() - stake.mean()) ** 2 if stake.any() else 0.0


def imputation_variance(chance_wrong: Floats, other_chance_wrong: Floats | None = None) -> float:
    """That of the mistakes on items whose truth is only inferred, each wrong with the chance e: sum e (1 - e).

    For the difference from other answers, it is the sum of P(just one is right) - (e - e')^2 over the items where they
    differ. That chance is 2 - e - e' for two different answers, and is never above e + e'.
    """
    e = chance_wrong.clip(0, 1)
    if other_chance_wrong is None:
        return float(e @ (1 - e))
    other = other_chance_wrong.clip(0, 1)
    return float((np.minimum(e + other, 2 - e - other) - (e - other) ** 2) @ (np.abs(e - other) > 1e-12))


def refit_variance(losses: Floats, under_other_folds: Floats, most: float = math.inf) -> float:
    """sum (loss - loss')^2: the noise of fitting, from the same items' losses under a second split into folds.

    That is twice the variance of one fit, as both the estimate and the policy that is deployed have such noise. No
    item's change counts for more than `most`, since a sampling weight on it is no noise of fitting.
    """
    change = (losses - under_other_folds).clip(-most, most)
    return float(change @ change)


def _linearised(values: Floats, weights: Floats) -> Floats:
    """Values whose plain mean is the weighted mean and, to first order, varies as it does."""
    mean = np.average(values, weights=weights)
    return np.asarray(mean + (values - mean) * weights / weights.mean())


class ClusterSample:
    """Rows grouped into independent clusters, over which means are taken.

    Student's t has one degree of freedom fewer than the effective number of clusters, n^2 / sum n_g^2.
    """

    def __init__(self, clusters: Ints) -> None:
        _, self._codes, self._sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        self.n_rows, self.n_clusters = len(clusters), len(self._sizes)
        self._t = critical_value(self.n_rows**2 / float(self._sizes @ self._sizes) - 1)

    def mean(
        self, values: Floats, lowest: float, highest: float, extra_variance: float = 0, weight: float = 1
    ) -> Interval:
        """The mean of values that typically lie between the two extremes. `weight` is that of a pseudo-row."""
        estimate, low, high = self._interval(values, lowest, highest, 2, extra_variance, weight)
        low, high = max(low, min(lowest, float(values.min()))), min(high, max(highest, float(values.max())))
        return Interval(estimate=estimate, low=min(low, estimate), high=max(high, estimate))

    def difference(self, values: Floats, size: float, extra_variance: float = 0, weight: float = 1) -> Interval:
        """The mean of paired differences, of which a typical non-zero one is `size`."""
        estimate, low, high = self._interval(values, -size, size, 1, extra_variance, weight)
        return Interval(estimate=estimate, low=min(low, estimate), high=max(high, estimate))

    def weighted_mean(self, values: Floats, weights: Floats, lowest: float, highest: float) -> Interval:
        """The same as `mean`, where each row stands for as many as its weight."""
        extra_variance = weight_variance(weights / weights.mean()) * (highest - lowest) ** 2
        return self.mean(_linearised(values, weights), lowest, highest, extra_variance)

    def weighted_difference(self, values: Floats, weights: Floats, size: float) -> Interval:
        """The same as `difference`, where each row stands for as many as its weight."""
        return self.difference(_linearised(values, weights), size, weight_variance(weights / weights.mean()) * size**2)

    def standard_error(self, values: Floats) -> float:
        """The jackknife's standard error of the mean, with nothing added."""
        return math.sqrt(self._jackknife(values)) / self.n_rows

    def _jackknife(self, values: Floats) -> float:
        residuals = values - values.mean()
        sums = np.bincount(self._codes, residuals) if self.n_clusters < self.n_rows else residuals
        return jackknife_variance(np.asarray(sums), self._sizes)

    def _interval(
        self, values: Floats, lowest: float, highest: float, added: int, extra_variance: float, weight: float
    ) -> tuple[float, float, float]:
        mean, n = float(values.mean()), self.n_rows
        padding = lowest, highest, added, weight
        variance = self._jackknife(values) + pseudo_row_variance(mean, n, *padding) + extra_variance
        t = self._t if weight == 1 else max(self._t, critical_value(satterthwaite_degrees(values - mean)))
        centre, half_width = padded_centre(mean, n, *padding), t * math.sqrt(variance) / (n + 2 * added * weight)
        return mean, centre - half_width, centre + half_width
