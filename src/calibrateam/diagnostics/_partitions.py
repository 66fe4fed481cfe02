"""What a vote adds, and whether the merged probabilities are calibrated on each member's partition.

Propositions 3.1 and 3.4 and Theorem 3.2 of "Human-AI Teaming Through the Lens of Calibration" say that they can be
on the model's, and as a rule are not on the human's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri

from .._base.arrays import Floats, Ints
from ..calibration._scores import log_losses
from ..stats._intervals import Interval
from ..teaming._view import log_odds
from ._judged import FOLDS, Judged, at_least_zero
from ._shifts import Columns, Learner, Shifts, bands, held_out

_MOST_ANSWERS = 30
_WIDER = 2**0.5
"""Folds that learn from each other can double the variance."""
_CONFIDENCE, _ANSWER, _AGREES, _CELL = range(4)


def shares_removed(before: Floats, after: Floats, weights: Floats) -> Floats:
    """Values whose mean is the share of a loss that was removed, and which vary as that ratio does."""
    whole = max(float(np.average(before, weights=weights)), 1e-9)
    left = float(np.average(after, weights=weights)) / whole
    return np.asarray(float(np.average(before - after, weights=weights)) / whole + (left * before - after) / whole)


def vote_worth(judged: Judged) -> Interval:
    """The share of the model's log loss that merging one vote removes."""
    values = shares_removed(log_losses(judged.y, judged.probs), judged.loss, judged.weights)
    figure = judged.effect(values, float(np.sqrt(judged.mean((values - judged.mean(values)) ** 2))))
    return figure.model_copy(update={"high": min(figure.high, 1.0)})


def common_answers(answer: Ints) -> Ints:
    """Codes that tell the commonest answers apart, and no others."""
    rank = np.argsort(np.argsort(-np.bincount(answer), kind="stable"), kind="stable")
    return np.asarray(np.minimum(rank, _MOST_ANSWERS)[answer])


@dataclass(frozen=True)
class Gap:
    """How far the team's confidence is from its accuracy, within the cells of a partition."""

    size: Interval
    clear: bool
    """Whether it is beyond chance, allowing for the number of partitions."""


class PartitionCheck:
    """Measures E |P(right | team's probabilities, cell) - confidence|, which is Def. 2.2's error for two classes.

    Each fold's residuals take the sign that the other folds predict for them. Noise therefore adds nothing, and the
    result is a floor that rises to the true error as the log grows.
    """

    def __init__(self, judged: Judged, seed: int) -> None:
        self._judged, self._folds = judged, judged.folds(seed)
        self._right, self._offset = (judged.answer == judged.y) * 1.0, log_odds(judged.confidence)
        agrees = (judged.vote == judged.answer) * 1
        self._own = bands(judged.confidence, 8), common_answers(judged.answer), agrees
        learners, cuts = self._learners(Columns.of(*self._own)), [(_CONFIDENCE,), (_ANSWER,), (_CONFIDENCE, _ANSWER)]
        self._shared = [learner.refine(cuts) for learner in learners]

    def on_model(self) -> Gap:
        """The model's cells are its answer and bands of its confidence."""
        judged = self._judged
        cells = 2 * bands(judged.model_confidence, 8) + (judged.model_answer == judged.answer)
        shifts = self._shifts(cells)[1]
        return self._gap(shifts, np.sign(shifts) * (self._right - judged.confidence), 1)

    def on_stand_ins(self, partitions: Sequence[Ints]) -> list[Gap]:
        """A gap is clear only where the cells tell more than the team's own probabilities do."""
        gaps = []
        for cells in partitions:
            shared, shifts = self._shifts(cells)
            beyond = np.sign(shifts - shared) * (self._right - expit(self._offset + shared))
            gaps.append(self._gap(shifts, beyond, len(partitions)))
        return gaps

    def _learners(self, columns: Columns) -> list[Learner]:
        rows = (np.flatnonzero(self._folds != fold) for fold in range(FOLDS))
        weights, clusters = self._judged.weights, self._judged.clusters
        return [Learner(self._right, self._offset, weights, clusters, columns, each) for each in rows]

    def _shifts(self, cells: Ints) -> tuple[Floats, Floats]:
        """Out-of-fold corrections to the log odds, without the cells and with them."""
        columns, cuts = Columns.of(*self._own, cells), [(_CELL,), *((_CELL, other) for other in range(_CELL))]
        learned: list[Shifts] = [
            learner.refine(cuts, shared) for learner, shared in zip(self._learners(columns), self._shared, strict=True)
        ]
        return held_out(self._shared, columns, self._folds), held_out(learned, columns, self._folds)

    def _gap(self, shifts: Floats, evidence: Floats, n_tests: int) -> Gap:
        judged, signed = self._judged, np.sign(shifts) * (self._right - self._judged.confidence)
        size = at_least_zero(judged.effect(judged.mean(signed) + _WIDER * (signed - judged.mean(signed))))
        return Gap(size, size.low > 0 and judged.is_clear(evidence, _WIDER * float(ndtri(1 - 0.05 / n_tests))))
