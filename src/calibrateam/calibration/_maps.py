"""Fitted recalibrations as plain data: each turns (rows, classes) probabilities into better ones."""

from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from .._base.arrays import Floats
from .._base.stored import LARGEST_IN_SINGLE, Matrix, Stored, Vector, Weights, require
from ..stats._softmax import Precision, softmax, times

_LOWEST_FLOOR = 1e-37
"""Single precision still holds this in full."""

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


def profile(logs: NDArray[Any]) -> NDArray[Any]:
    """Each row's log probabilities, centred and divided by their spread: the pattern without the sharpness."""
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
    """softmax(scale * log p + bias + profile(log p) @ mixing): temperature, Platt, beta, vector, matrix."""

    kind: Literal["scaling"] = "scaling"
    floor: Floor
    scale: Weights
    bias: Weights
    mixing: Matrix | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.mixing is None or (np.abs(self.mixing) <= LARGEST_IN_SINGLE).all(), "a weight is out of range")
        return self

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
            scores += times(profile(logs.astype(np.float64, copy=False)), self.mixing).astype(logs.dtype, copy=False)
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
