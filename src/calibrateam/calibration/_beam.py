"""A beam search for the conditions under which residuals depart most from zero."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .._base.arrays import Floats, Ints
from ._conditions import PRICE, Column, Condition, meet, surcharge
from ._significance import LOGIT_REACH
from ._tails import dispersion, null_logits

_BEAM = 12
_LEAST_MERIT = 9.0
_SLOPE_PRICE = 4.0
"""A slope counts only beyond this squared z-score, so that its noise does not blur a slice with a plain gap."""


def row_statistics(outcome: Floats, score: Floats, weights: Floats, clusters: Ints) -> Floats:
    """Per row: 1, the residual and its variance, and their products with the logit that a slope needs."""
    weights = weights / weights.mean()
    logits = null_logits(score).clip(-LOGIT_REACH, LOGIT_REACH)
    residual = weights * (outcome - score)
    variance = weights**2 * score * (1 - score) * dispersion(weights, outcome - score, clusters)
    return np.array(
        [np.ones(len(score)), residual, variance, residual * logits, variance * logits, variance * logits**2]
    )


def _departures(sums: Floats) -> tuple[Floats, Floats]:
    """(shift, slope) of the logit, and the information in each, shrunk by about one observation."""
    _, residual, variance, tilt, first, second = sums
    centre = first / (variance + 1e-12)
    information = np.array([variance + 0.25, np.maximum(second - centre * first, 0) + 4])
    return np.array([residual, tilt - centre * residual]) / information, information


@dataclass(frozen=True)
class BeamSearch:
    """Finds slices one after another, each among the rows that the earlier ones left."""

    features: Floats
    columns: list[Column]
    statistics: Floats
    min_rows: int

    def run(self, max_slices: int, max_conditions: int) -> list[tuple[Condition, ...]]:
        found: list[tuple[Condition, ...]] = []
        rows = np.arange(len(self.features))
        while len(found) < max_slices and len(rows) and (conditions := self._best(rows, max_conditions)):
            found.append(conditions)
            rows = rows[~meet(conditions, self.features)[rows]]
        return found

    def _best(self, rows: Ints, max_conditions: int) -> tuple[Condition, ...]:
        overall = _departures(self.statistics[:, rows].sum(axis=1, keepdims=True))[0]

        def merit(sums: Floats) -> Floats:
            departures, information = _departures(sums)
            shift, slope = information * (departures**2 - overall**2)
            excess = shift + np.maximum(slope - _SLOPE_PRICE, 0)
            # Rounding keeps the order of a sum from choosing between two names for the same rows.
            return np.where(sums[0] >= self.min_rows, excess.round(6), -np.inf)

        best: tuple[float, tuple[Condition, ...]] = _LEAST_MERIT, ()
        beam: list[tuple[float, tuple[Condition, ...]]] = [(0.0, ())]
        for _ in range(max_conditions):
            children: dict[tuple[Condition, ...], float] = {}
            for _, parent in beam:
                for value, child in self._refine(parent, rows, merit):
                    children[child] = max(value, children.get(child, -np.inf))
            beam = sorted(((value, child) for child, value in children.items()), key=lambda pair: -pair[0])[:_BEAM]
            best = max([best, *beam], key=lambda pair: pair[0])
        # A bound that was chosen first was chosen without the other conditions, so each gets a second turn.
        for feature in [condition.feature for condition in best[1]]:
            others = tuple(condition for condition in best[1] if condition.feature != feature)
            best = max([best, *self._refine(others, rows, merit)], key=lambda pair: pair[0])
        return best[1]

    def _refine(
        self, parent: tuple[Condition, ...], rows: Ints, merit: Callable[[Floats], Floats]
    ) -> Iterator[tuple[float, tuple[Condition, ...]]]:
        """The best ways to add a condition on a feature that the parent does not use."""
        if parent:
            rows = rows[meet(parent, self.features)[rows]]
        statistics = self.statistics.take(rows, axis=1)
        cost = sum(PRICE + surcharge(condition) for condition in parent)
        for index, column in enumerate(self.columns):
            if all(condition.feature != index for condition in parent):
                for value, condition in column.best(rows, statistics, merit):
                    yield value - cost, tuple(sorted((*parent, condition), key=lambda each: each.feature))
