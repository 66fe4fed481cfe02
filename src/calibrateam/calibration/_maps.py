"""Fitted recalibrations as plain data: each turns (rows, classes) probabilities into better ones.

A saved policy applies these, so this module needs only NumPy and pydantic. `_recalibration` and `_multicalibration`
fit them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from .._base.arrays import Bools, Floats, Ints
from .._base.stored import LARGEST_IN_SINGLE, Matrix, Stored, Vector, Weights, require
from ..stats._bins import totals
from ..stats._forest import Forest
from ..stats._softmax import Precision, sigmoid, softmax, times

_LOWEST_FLOOR = 1e-37
"""Single precision still holds this in full."""

_EPSILON = 1e-7
_LOGIT_LIMIT = 30.0
_TOP_CLASSES = 16
_ROWS_AT_ONCE = 20_000

Floor: TypeAlias = Annotated[float, Field(ge=_LOWEST_FLOOR, lt=1)]


def zero_floor(probs: Floats) -> float:
    """What a logged probability of 0 stands for: half the smallest one that the model does report.

    For scores rounded to two decimals that is 0.005, which keeps a zero from dominating a fit.
    """
    smallest = float(probs.min())
    if smallest > 0:
        return max(min(smallest / 2, 1e-15), _LOWEST_FLOOR)
    return min(max(float(probs.min(where=probs > 0, initial=1)) / 2, _LOWEST_FLOOR), 0.005)


def floored_log(probs: Floats, floor: float, precision: Precision = np.float64) -> Floats:
    """Column-major log probabilities."""
    logs: Floats = probs.astype(precision, order="F")
    return np.log(logs.clip(floor, np.inf, out=logs), out=logs)


def standardised(logs: NDArray[Any]) -> NDArray[Any]:
    """Each row's log probabilities z as (z - mean z) / sqrt(var z + 1): their pattern without their scale."""
    centred: NDArray[Any] = logs - logs.mean(axis=1, keepdims=True)
    centred /= np.sqrt(np.einsum("nk,nk->n", centred, centred) / logs.shape[1] + 1)[:, None]
    return centred


class Unchanged(Stored):
    """The scores as they are."""

    kind: Literal["unchanged"] = "unchanged"

    def fits(self, n_classes: int) -> bool:
        return True

    def transform(self, probs: Floats, precision: Precision = np.float64) -> Floats:
        return np.asfortranarray(probs)


class Scaling(Stored):
    """softmax(scale * log p + bias + standardised(log p) @ mixing): temperature, Platt, beta, vector, matrix."""

    kind: Literal["scaling"] = "scaling"
    floor: Floor
    scale: Weights
    bias: Weights
    mixing: Matrix | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.mixing is None or (np.abs(self.mixing) <= LARGEST_IN_SINGLE).all(), "a weight is out of range")
        return self

    @classmethod
    def average(cls, scalings: "Sequence[Scaling]", shares: Floats) -> "Scaling":
        """The scaling whose scores are the weighted mean of those of some that have the same floor."""
        pairs = list(zip(shares, scalings, strict=True))
        mixings = [share * each.mixing for share, each in pairs if each.mixing is not None]
        return cls(
            floor=scalings[0].floor,
            scale=shares @ [each.scale for each in scalings],
            bias=shares @ [each.bias for each in scalings],
            mixing=np.sum(mixings, axis=0) if mixings else None,
        )

    def fits(self, n_classes: int) -> bool:
        square = self.mixing is None or self.mixing.shape == (n_classes, n_classes)
        return square and len(self.scale) == len(self.bias) == n_classes

    def transform(self, probs: Floats, precision: Precision = np.float64) -> Floats:
        return softmax(self.scores(floored_log(probs, self.floor, precision)))

    def scores(self, logs: Floats) -> Floats:
        """What goes into the softmax, in the precision of the logs."""
        scores: Floats = logs * self.scale.astype(logs.dtype, copy=False)
        scores += self.bias.astype(logs.dtype, copy=False)
        if self.mixing is not None:
            scores += times(standardised(logs.astype(np.float64, copy=False)), self.mixing).astype(
                logs.dtype, copy=False
            )
        return scores


class Isotonic(Stored):
    """A rising, piecewise linear curve: of class 1 where there are two, else of every class, renormalised."""

    kind: Literal["isotonic"] = "isotonic"
    knots: Vector
    values: Vector

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.knots) == len(self.values) > 0, "needs one value for each knot")
        require((np.diff(self.knots) >= 1e-200).all(), "knots must rise")
        require(((self.values >= 1e-200) & (self.values < 1)).all(), "values must lie between 0 and 1")
        return self

    def fits(self, n_classes: int) -> bool:
        return True

    def transform(self, probs: Floats, precision: Precision = np.float64) -> Floats:
        if probs.shape[1] == 2:
            event = np.interp(probs[:, 1], self.knots, self.values)
            return np.array([1 - event, event]).T
        curved: Floats = np.interp(probs.T, self.knots, self.values).T
        # A trace of the original keeps the order of classes that share a flat step.
        curved *= 1 + 1e-9 * probs
        curved /= curved.sum(axis=1, keepdims=True)
        return curved


Recalibration: TypeAlias = Annotated[Unchanged | Scaling | Isotonic, Field(discriminator="kind")]


@dataclass(frozen=True)
class ClassEvents:
    """The probabilities as yes-or-no forecasts, one for each (row, class), so that classes share evidence.

    Two classes need only one. Of many classes a row keeps its leading few, ties together, and the others
    form one more event, whose class is `n_classes`.
    """

    probs: Floats
    rows: Ints
    classes: Ints
    logits: Floats

    @classmethod
    def of(cls, probs: Floats) -> Self:
        n_rows, n_classes = probs.shape
        if n_classes == 2:
            rows, classes, score = np.arange(n_rows), np.ones(n_rows, np.int64), probs[:, 1]
        else:
            kept = _is_top_class(probs)
            rows, classes = np.nonzero(np.column_stack([kept, ~kept.all(axis=1)]))
            score = np.column_stack([probs, probs.sum(axis=1, where=~kept)])[rows, classes]
        score = score.clip(_EPSILON, 1 - _EPSILON)
        return cls(probs, rows, classes, np.log(score / (1 - score)))

    def inputs(self, features: Floats) -> Floats:
        """What the trees see: the features, the logit and the class."""
        # Rounding keeps the last bit of a logarithm, which varies among machines, from choosing a branch.
        return np.column_stack([features[self.rows], self.logits.round(9), self.classes])

    def outcomes(self, labels: Ints) -> Floats:
        own = _is_top_class(self.probs)[np.arange(len(labels)), labels]
        return np.asarray(np.where(own, labels, self.probs.shape[1])[self.rows] == self.classes, np.float64)

    def probabilities(self, logits: Floats) -> Floats:
        """Turn new logits of the events back into rows that sum to 1."""
        logits = logits.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT)
        n_rows, n_classes = self.probs.shape
        if n_classes == 2:
            return sigmoid(np.column_stack([-logits, logits]))
        table = np.zeros((n_rows, n_classes + 1))
        table[self.rows, self.classes] = sigmoid(logits)
        table /= totals(self.rows, table[self.rows, self.classes], n_rows)[:, None]
        if n_classes <= _TOP_CLASSES:
            return table[:, :-1]
        others = np.where(_is_top_class(self.probs), 0, self.probs + 1e-12)
        return np.asarray(table[:, :-1] + table[:, -1:] * others / others.sum(axis=1, keepdims=True))


def _is_top_class(probs: Floats) -> Bools:
    if probs.shape[1] <= _TOP_CLASSES:
        return np.ones(probs.shape, bool)
    return np.asarray(probs > np.partition(probs, -_TOP_CLASSES, axis=1)[:, [-_TOP_CLASSES]])


class MulticalibrationMap(Stored):
    """A class gets the logit slope * logit + shift + forest(features, logit, class); rows then sum to 1."""

    kind: Literal["multicalibration"] = "multicalibration"
    n_classes: int = Field(ge=2)
    slope: float = Field(ge=0, le=100)
    shift: float = Field(ge=-100, le=100)
    forest: Forest

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.forest.n_features >= 2, "the forest must take the logit and the class")
        return self

    @property
    def n_features(self) -> int:
        return self.forest.n_features - 2

    @property
    def is_identity(self) -> bool:
        """Whether the fit found nothing to repair."""
        return self.slope == 1 and self.shift == 0 and self.forest.n_trees == 0

    def transform(self, probs: Floats, features: Floats) -> Floats:
        """Map (n, classes) probabilities, given (n, features) with NaN for gaps and unseen levels."""
        if self.is_identity:
            return probs
        result = np.empty(probs.shape)
        for start in range(0, len(probs), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            events = ClassEvents.of(probs[rows])
            correction = self.forest.predict(events.inputs(features[rows]))
            result[rows] = events.probabilities(self.slope * events.logits + self.shift + correction)
        return result
