"""The rectifier that a labelled reference gives, once it is reweighted to resemble the new items.

Let X say which cells each item of the reference is in, d be its sampling weight, r its out-of-sample residual, and t
count the new items in each cell. The weights nearest to d that fill the cells as the new items do, up to a ridge, are
those of survey sampling's regression estimator (Deville and Särndal 1992):

    multipliers = (X' diag(d) X + diag(ridge))^-1 t
    w           = d * (X multipliers)
    rectifier   = sum of w r
    variance    = sum of (w r)^2 + (sum of ridge * multipliers^2) * mean of r^2

They need nothing of the new items but counts. The estimate is doubly robust: it is right if the probabilities or the
weights are. The ridge stands for a prior on each cell's bias, so whatever the weights cannot match widens the interval,
through the second term of the variance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg, sparse

from .._base.arrays import Floats, Ints
from ..stats._bins import totals
from ..stats._cluster_intervals import effective_count
from ..stats._intervals import critical_value
from ..teaming._costs import Costs
from ._inference import Rectifier, design_effect
from ._outcomes import (
    COST,
    FIRST_CLASS,
    RIGHT,
    AnswerForecast,
    add_rows,
    by_class,
    cost_range,
    n_covariances,
    n_outcomes,
    products,
)

_WEIGHTS_AT_ONCE = 1 << 21
_PRIOR_MISTAKES = 5.0


@dataclass(frozen=True)
class ReferenceItems:
    """A block of the reference: what was forecast for its items, out of sample, and what came about."""

    forecast: AnswerForecast
    truth: Ints
    action: Ints
    stake: Floats
    weights: Floats
    cells: Ints
    """(items, columns)."""
    clusters: Ints
    earlier: tuple[Floats, Ints] | None = None
    """Where an earlier block has these items too: their weights there, or 0 for another outcome; and their cells."""

    @property
    def outcome(self) -> AnswerForecast:
        return AnswerForecast.known(self.truth, self.action, self.forecast.n_classes)

    def residuals(self, costs: Costs, stake: Floats) -> Floats:
        return self.outcome.means(costs, stake) - self.forecast.means(costs, stake)


def _membership(cells: Ints, n_cells: int, weights: Floats) -> sparse.csr_array:
    """diag(weights) X, where X is (items, cells) with a 1 in each of the cells that an item's row lists."""
    starts = np.arange(len(cells) + 1) * cells.shape[1]
    return sparse.csr_array((weights.repeat(cells.shape[1]), cells.ravel(), starts), shape=(len(cells), n_cells))


def _multipliers(cells: Ints, weights: Floats, ridge: Floats) -> Callable[[Floats], Floats]:
    """The function t -> (X' diag(weights) X + diag(ridge))^-1 t."""
    gram = _membership(cells, len(ridge), np.ones(len(cells))).T @ _membership(cells, len(ridge), weights)
    return partial(linalg.cho_solve, linalg.cho_factor(gram.toarray() + np.diag(ridge)))


class Reweighting:
    """A reference, ready to be reweighted for any group of new items. Costs are weighted to match stakes, not counts.

    Attributes:
        dispersion: By how much to scale each outcome's standard deviation, to match the reference's residuals.
        correlation: Of each outcome's residuals within a cluster. None where no cluster has two items.
    """

    def __init__(self, blocks: Sequence[ReferenceItems], costs: Costs, ridge: Floats) -> None:
        self._blocks, self._costs, self._ridge = blocks, costs, ridge
        cells = np.vstack([block.cells for block in blocks])
        weights, stake = (np.concatenate([getattr(block, name) for block in blocks]) for name in ("weights", "stake"))
        self._mean_stake = float(np.average(stake, weights=weights)) or 1.0
        self._by_count = _multipliers(cells, weights, ridge)
        self._by_stake = _multipliers(cells, weights * stake / self._mean_stake, ridge)
        squares = sum(block.weights @ products(block.residuals(costs, block.stake)) for block in blocks)
        self._mean_squares = np.asarray(squares / weights.sum())
        self.dispersion = _dispersion(blocks, costs)
        firsts = [block for block in blocks if block.earlier is None] or blocks
        self.correlation, cluster_size, n_clusters = _intracluster_correlation(firsts, costs)
        self._widening = np.full(len(self.dispersion), critical_value(n_clusters - 1) / critical_value(np.inf))
        if self.correlation is not None:
            self._widening *= np.sqrt(design_effect(self.correlation, cluster_size))

    def rectifier(self, counts: Floats, stakes: Floats) -> Rectifier:
        """For groups with so many items, and so much stake, in each cell."""
        k, n_groups = self._costs.n_classes, len(counts)
        by_count, by_stake = self._by_count(counts.T), self._by_stake(stakes.T / self._mean_stake)
        value, variance = np.zeros((n_groups, n_outcomes(k))), np.zeros((n_groups, n_covariances(k)))
        sizes, squared_sizes = np.zeros((n_groups, 2)), np.zeros((n_groups, 2))
        for block in self._blocks:
            residuals = block.residuals(self._costs, block.stake)
            squares, weigh = products(residuals), self._weigher(block)
            step = max(1, _WEIGHTS_AT_ONCE // len(residuals))
            for at in (slice(start, start + step) for start in range(0, n_groups, step)):
                (weights, squared), (cost_weights, cost_squared) = weigh(by_count[:, at]), weigh(by_stake[:, at])
                more, more_variance = weights @ residuals, squared @ squares
                more[:, COST], more_variance[:, COST] = (
                    cost_weights @ residuals[:, COST],
                    cost_squared @ squares[:, COST],
                )
                value[at] += more
                variance[at] += more_variance
                for column, each in enumerate((weights, cost_weights * block.stake)):
                    sizes[at, column] += np.abs(each).sum(axis=1)
                    squared_sizes[at, column] += np.square(each).sum(axis=1)
        unmatched = np.outer(self._ridge @ by_count**2, self._mean_squares)
        unmatched[:, COST] = self._ridge @ by_stake**2 * self._mean_squares[COST]
        variance = (variance + unmatched) * products(self._widening[None])
        typical = squared_sizes / np.maximum(sizes, 1e-300)
        return Rectifier(value, variance, typical, sizes[:, 0] / np.maximum(typical[:, 0], 1e-300))

    def confusion(self, counts: Floats) -> tuple[Floats, Floats]:
        """The rectifier of one group's (actions, classes) matrix, and its variance."""
        by_count = self._by_count(counts)
        value, variance = np.zeros((2, self._costs.n_actions, self._costs.n_classes))
        unmatched = self._ridge @ by_count**2 / sum(block.weights.sum() for block in self._blocks)
        for block in self._blocks:
            residuals, (weights, squared) = block.outcome.minus(block.forecast), self._weigher(block)(by_count)
            residuals.add_to(value, weights)
            residuals.add_to(variance, squared + unmatched * block.weights, 2)
        return value, variance * self._widening[-1] ** 2

    def _weigher(self, block: ReferenceItems) -> Callable[[Floats], tuple[Floats, Floats]]:
        """From multipliers to each item's weight w, and to what its squared residual counts for in the variance.

        That is w^2. An item that an earlier block has with the same residual and a weight v adds 2 w v, if positive.
        """
        own = _membership(block.cells, len(self._ridge), block.weights)
        earlier = None if block.earlier is None else _membership(block.earlier[1], len(self._ridge), block.earlier[0])

        def weigh(multipliers: Floats) -> tuple[Floats, Floats]:
            weights = (own @ multipliers).T
            shared = 0 if earlier is None else 2 * np.maximum(weights * (earlier @ multipliers).T, 0)
            return weights, weights**2 + shared

        return weigh


def _dispersion(blocks: Sequence[ReferenceItems], costs: Costs) -> Floats:
    """The root of observed over expected variance, with a few imaginary mistakes on both sides."""
    width = n_outcomes(costs.n_classes)
    observed, expected = np.full((2, width), _PRIOR_MISTAKES)
    observed[COST] = expected[COST] = _PRIOR_MISTAKES * cost_range(costs) ** 2
    for block in blocks:
        ones = np.ones(len(block.truth))
        means, covariances = block.forecast.moments(costs, ones)
        observed += block.weights @ (block.outcome.means(costs, ones) - means) ** 2
        expected += block.weights @ covariances[:, :width]
    scale = np.sqrt(observed / expected)
    hit, alarm, _ = by_class(scale[None])
    hit[:] = alarm
    return np.asarray(scale)


def _intracluster_correlation(blocks: Sequence[ReferenceItems], costs: Costs) -> tuple[Floats | None, float, float]:
    """The correlation within clusters, a typical item's cluster's size, and the effective number of clusters.

    The design effect is the sum of the clusters' squared residuals over that of the items'. Kish's formula for it is
    solved for the correlation, with the classes pooled.
    """
    weights = np.concatenate([block.weights for block in blocks])
    names, clusters = np.unique(np.concatenate([block.clusters for block in blocks]), return_inverse=True)
    mass = totals(clusters, weights)
    size = float(mass @ mass / (weights @ weights))
    if size < 1.01:
        return None, 1.0, effective_count(mass)
    sums, squares = np.zeros((len(names), FIRST_CLASS + costs.n_classes)), np.zeros(FIRST_CLASS + costs.n_classes)
    for block in blocks:
        residuals = block.residuals(costs, np.ones(len(block.truth))) * block.weights[:, None]
        hit, _, miss = by_class(residuals)
        residuals = np.hstack([residuals[:, :FIRST_CLASS], hit + miss])
        add_rows(sums, names.searchsorted(block.clusters), residuals)
        squares += np.square(residuals).sum(axis=0)
    together, alone = (np.add.reduceat(each, [RIGHT, COST, FIRST_CLASS]) for each in ((sums**2).sum(axis=0), squares))
    right, cost, classes = np.clip((together / np.maximum(alone, 1e-300) - 1) / (size - 1), 0, 1)
    return np.array([right, cost, *[max(right, classes)] * (3 * costs.n_classes)]), size, effective_count(mass)
