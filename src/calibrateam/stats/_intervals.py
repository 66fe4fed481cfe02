"""Means with intervals that respect clusters."""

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


@lru_cache
def critical_value(degrees_of_freedom: float) -> float:
    """How many standard errors a two-sided interval reaches, by Student's t."""
    return float(stdtrit(max(degrees_of_freedom, 1), 0.5 + LEVEL / 2))


def stake_noise(stake: Floats) -> float:
    """How far two mistakes on large stakes, which a sample may well lack, would move a sum. 0 for equal stakes."""
    return float(np.sqrt(2) * (stake @ stake / stake.sum() - stake.mean())) if stake.any() else 0.0


def _linearised(values: Floats, weights: Floats) -> Floats:
    """Values whose plain mean is the weighted mean and, to first order, varies as it does."""
    mean = np.average(values, weights=weights)
    return np.asarray(mean + (values - mean) * weights / weights.mean())


def _unevenness(weights: Floats) -> float:
    """How much more than an average row the weight of a missed event would be. 0 for equal weights."""
    return float(weights @ weights / weights.sum() / weights.mean() - 1)


class Sample:
    """Rows grouped into independent clusters, over which means are taken.

    The variance is the leave-one-cluster-out jackknife, which stays honest with few or unequal clusters.
    Mistakes are often so rare that a sample shows none, and its variance is then no guide. So a few
    imaginary rows are added at each extreme, as Agresti and Coull do for a rate and Bonett and Price
    for a paired difference.
    """

    def __init__(self, clusters: Ints) -> None:
        _, self._codes, self._sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        self.n_rows, self.n_clusters = len(clusters), len(self._sizes)
        self._others = np.maximum(self.n_rows - self._sizes, 1)
        effective_clusters = self.n_rows**2 / float(self._sizes @ self._sizes)
        self._reach = critical_value(effective_clusters - 1)

    def mean(self, values: Floats, lowest: float, highest: float, unseen: float = 0) -> Interval:
        """The mean of values that typically lie between the two extremes.

        Where rows were sampled and weighted, `unseen` is how far one more of them could move the sum.
        """
        estimate = float(values.mean())
        centre, error = self._padded(values, lowest, highest, 2, unseen)
        low = max(centre - self._reach * error, min(lowest, float(values.min())))
        high = min(centre + self._reach * error, max(highest, float(values.max())))
        return Interval(estimate=estimate, low=min(low, estimate), high=max(high, estimate))

    def difference(self, values: Floats, size: float, unseen: float = 0) -> Interval:
        """The mean of paired differences, of which a typical non-zero one is `size`."""
        estimate = float(values.mean())
        centre, error = self._padded(values, -size, size, 1, unseen)
        low, high = centre - self._reach * error, centre + self._reach * error
        return Interval(estimate=estimate, low=min(low, estimate), high=max(high, estimate))

    def weighted_mean(self, values: Floats, weights: Floats, lowest: float, highest: float) -> Interval:
        """The same as `mean`, where each row stands for as many as its weight."""
        return self.mean(_linearised(values, weights), lowest, highest, _unevenness(weights) * (highest - lowest))

    def weighted_difference(self, values: Floats, weights: Floats, size: float) -> Interval:
        """The same as `difference`, where each row stands for as many as its weight."""
        return self.difference(_linearised(values, weights), size, _unevenness(weights) * size)

    def standard_error(self, values: Floats) -> float:
        """The standard error of the mean, with nothing added."""
        residuals = values - values.mean()
        if self.n_clusters < self.n_rows:
            residuals = np.bincount(self._codes, residuals)
        shifts = residuals / self._others
        return float(np.sqrt(shifts @ shifts * (1 - 1 / self.n_clusters)))

    def _padded(self, values: Floats, lowest: float, highest: float, added: int, unseen: float) -> tuple[float, float]:
        mean, total = float(values.mean()), self.n_rows + 2 * added
        centre = (self.n_rows * mean + added * (lowest + highest)) / total
        squares = (self.n_rows * self.standard_error(values)) ** 2 + self.n_rows * (mean - centre) ** 2
        squares += added * ((lowest - centre) ** 2 + (highest - centre) ** 2) + unseen**2
        return centre, float(np.sqrt(squares)) / total
