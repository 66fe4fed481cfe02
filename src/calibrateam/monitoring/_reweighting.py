"""What a labelled reference says about the probabilities on new items, once it is reweighted to resemble them.

The weights are the ones nearest to equal under which the reference fills each cell as the new items do, up to a
ridge. Being linear in the cells, they need nothing of the new items but counts. The weighted residuals of the
reference then correct the estimate, which is doubly robust: it is right if the probabilities or the weights are.
Their variance is the calibrator's uncertainty. The ridge stands for a prior on each cell's bias, so whatever the
weights cannot match widens the interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from .._base.arrays import Floats, Ints
from ..stats._bins import totals
from ..stats._cluster_intervals import effective_count
from ..stats._intervals import critical_value
from ..teaming._costs import Costs
from ._cells import design
from ._outlook import COST, FIRST_CLASS, RIGHT, Outlook, add_rows, by_class, n_outcomes, n_spreads, products

_WEIGHTS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Trial:
    """Some items of the reference: what was expected of them, out of sample, and what came about."""

    outlook: Outlook
    truth: Ints
    action: Ints
    stake: Floats
    weights: Floats
    cells: Ints
    """(items, columns)."""
    clusters: Ints
    twins: tuple[Floats, Ints] | None = None
    """Where an earlier trial has these items too: their weights there, or 0 for another outcome; and their cells."""

    @property
    def outcome(self) -> Outlook:
        return Outlook.known(self.truth, self.action, self.outlook.n_classes)

    def residuals(self, costs: Costs, stake: Floats) -> Floats:
        return self.outcome.means(costs, stake) - self.outlook.means(costs, stake)


@dataclass(frozen=True)
class Lesson:
    """For each group of new items: what to add to its totals, and how uncertain that is."""

    bias: Floats
    spread: Floats
    grain: Floats
    """(groups, 2): how many items, and how much stake, a typical item of the reference stands for."""
    size: Floats
    """How many equally weighted items the reweighted reference is worth."""


class Evidence:
    """A reference, ready to be reweighted for any group of new items.

    Attributes:
        noise: By how much to scale each outcome's standard deviation, to match the reference's residuals.
        correlation: Of each outcome's residuals within a cluster. None where no cluster has two items.
        cluster_size: That of a typical item's cluster.
    """

    def __init__(self, trials: Sequence[Trial], costs: Costs, ridge: Floats) -> None:
        self._trials, self._costs, self._ridge = trials, costs, ridge
        matrix = design(np.vstack([trial.cells for trial in trials]), len(ridge))
        weights, stake = (np.concatenate([getattr(trial, name) for trial in trials]) for name in ("weights", "stake"))
        self._unit = float(np.average(stake, weights=weights)) or 1.0
        self._factors = [
            linalg.cho_factor((matrix.T @ matrix.multiply(mass[:, None])).toarray() + np.diag(ridge))
            for mass in (weights, weights * stake / self._unit)
        ]
        seen = sum(trial.weights @ products(trial.residuals(costs, trial.stake)) for trial in trials)
        self._typical = np.asarray(seen / weights.sum())
        self.noise = _noise(trials, costs)
        firsts = [trial for trial in trials if trial.twins is None] or trials
        self.correlation, self.cluster_size, n_clusters = _dependence(firsts, costs)
        self._stretch = np.full(len(self.noise), critical_value(n_clusters - 1) / critical_value(np.inf))
        if self.correlation is not None:
            self._stretch *= np.sqrt(1 + self.correlation * (self.cluster_size - 1))

    def lesson(self, counts: Floats, stakes: Floats) -> Lesson:
        """For groups with so many items, and so much stake, in each cell."""
        k, n_groups = self._costs.n_classes, len(counts)
        by_count = linalg.cho_solve(self._factors[0], counts.T)
        by_stake = linalg.cho_solve(self._factors[1], stakes.T / self._unit)
        bias, spread = np.zeros((n_groups, n_outcomes(k))), np.zeros((n_groups, n_spreads(k)))
        sums, squares = np.zeros((n_groups, 2)), np.zeros((n_groups, 2))
        for trial in self._trials:
            residuals = trial.residuals(self._costs, trial.stake)
            seen, matrix = products(residuals), self._weighing(trial.weights, trial.cells)
            twins = None if trial.twins is None else self._weighing(*trial.twins)
            step = max(1, _WEIGHTS_AT_ONCE // len(residuals))
            for at in (slice(start, start + step) for start in range(0, n_groups, step)):
                plain, staked = (matrix @ by_count[:, at]).T, (matrix @ by_stake[:, at]).T
                power, staked_power = _power(plain, twins, by_count[:, at]), _power(staked, twins, by_stake[:, at])
                more_bias, more_spread = plain @ residuals, power @ seen
                more_bias[:, COST], more_spread[:, COST] = staked @ residuals[:, COST], staked_power @ seen[:, COST]
                bias[at] += more_bias
                spread[at] += more_spread
                for column, weights in enumerate((plain, staked * trial.stake)):
                    sums[at, column] += np.abs(weights).sum(axis=1)
                    squares[at, column] += np.square(weights).sum(axis=1)
        unmatched = np.outer(self._ridge @ by_count**2, self._typical)
        unmatched[:, COST] = self._ridge @ by_stake**2 * self._typical[COST]
        spread = (spread + unmatched) * products(self._stretch[None])
        grain = squares / np.maximum(sums, 1e-300)
        return Lesson(bias, spread, grain, sums[:, 0] / np.maximum(grain[:, 0], 1e-300))

    def confusion(self, counts: Floats) -> tuple[Floats, Floats]:
        """What to add to one group's (actions, classes) matrix, and its variance."""
        by_count = linalg.cho_solve(self._factors[0], counts)
        bias, variance = np.zeros((2, self._costs.n_actions, self._costs.n_classes))
        unmatched = self._ridge @ by_count**2 / sum(trial.weights.sum() for trial in self._trials)
        for trial in self._trials:
            residuals, weights = trial.outcome.minus(trial.outlook), trial.weights * by_count[trial.cells].sum(axis=1)
            residuals.add_to(bias, weights)
            power = _power(weights, None if trial.twins is None else self._weighing(*trial.twins), by_count)
            residuals.add_to(variance, power + unmatched * trial.weights, 2)
        return bias, variance * self._stretch[-1] ** 2

    def _weighing(self, weights: Floats, cells: Ints) -> sparse.csr_array:
        return design(cells, len(self._ridge)).multiply(weights[:, None]).tocsr()


def _power(weights: Floats, twins: sparse.csr_array | None, by_cell: Floats) -> Floats:
    """What each item's squared residual counts for in the variance."""
    return weights**2 if twins is None else weights**2 + 2 * np.maximum(weights * (twins @ by_cell).T, 0)


def _noise(trials: Sequence[Trial], costs: Costs) -> Floats:
    """The root of seen over expected variance, with a few imaginary mistakes on both sides."""
    width = n_outcomes(costs.n_classes)
    seen, due = np.full((2, width), 5.0)
    seen[COST] = due[COST] = 5 * swing(costs) ** 2
    for trial in trials:
        ones = np.ones(len(trial.truth))
        means, spread = trial.outlook.moments(costs, ones)
        seen += trial.weights @ (trial.outcome.means(costs, ones) - means) ** 2
        due += trial.weights @ spread[:, :width]
    scale = np.sqrt(seen / due)
    hit, alarm, _ = by_class(scale[None])
    hit[:] = alarm
    return np.asarray(scale)


def swing(costs: Costs) -> float:
    """The most by which the truth can change one answer's cost."""
    return 1.0 if costs.matrix is None else float(np.ptp(costs.matrix, axis=0).max()) or 1e-9


def _dependence(trials: Sequence[Trial], costs: Costs) -> tuple[Floats | None, float, float]:
    """The correlation within clusters, a typical item's cluster's size, and the effective number of clusters."""
    weights = np.concatenate([trial.weights for trial in trials])
    names, clusters = np.unique(np.concatenate([trial.clusters for trial in trials]), return_inverse=True)
    mass = totals(clusters, weights)
    size = float(mass @ mass / (weights @ weights))
    if size < 1.01:
        return None, 1.0, effective_count(mass)
    sums, squares = np.zeros((len(names), FIRST_CLASS + costs.n_classes)), np.zeros(FIRST_CLASS + costs.n_classes)
    for trial in trials:
        residuals = trial.residuals(costs, np.ones(len(trial.truth))) * trial.weights[:, None]
        hit, _, miss = by_class(residuals)
        residuals = np.hstack([residuals[:, :FIRST_CLASS], hit + miss])
        add_rows(sums, names.searchsorted(trial.clusters), residuals)
        squares += np.square(residuals).sum(axis=0)
    together, alone = (np.add.reduceat(each, [RIGHT, COST, FIRST_CLASS]) for each in ((sums**2).sum(axis=0), squares))
    right, cost, classes = np.clip((together / np.maximum(alone, 1e-300) - 1) / (size - 1), 0, 1)
    return np.array([right, cost, *[max(right, classes)] * (3 * costs.n_classes)]), size, effective_count(mass)
