"""What each answer costs, and the answer that costs least."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from .._base.arrays import Floats, Ints
from .._base.stored import Matrix, Stored, require
from ..stats._softmax import first_largest, pick, times


class Costs(Stored):
    """The cost of each action under each true class.

    Without a matrix, the actions are the classes and every mistake costs 1.
    """

    n_classes: int = Field(ge=2)
    matrix: Matrix | None = None
    """(classes, actions)."""
    names_classes: bool = True
    """Whether the first actions are the classes themselves, in their order."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.matrix is not None or self.names_classes, "actions that are not classes need a matrix")
        require(self.matrix is None or len(self.matrix) == self.n_classes, "needs one row for each class")
        require(self.n_actions >= (self.n_classes if self.names_classes else 2), "has too few actions")
        return self

    @property
    def n_actions(self) -> int:
        return self.n_classes if self.matrix is None else int(self.matrix.shape[1])

    @cached_property
    def answer(self) -> Ints:
        """The action taken on someone who is believed when they name a class."""
        if self.names_classes or self.matrix is None:
            return np.arange(self.n_classes)
        return np.asarray(self.matrix.argmin(axis=1))

    def expected(self, probs: Floats) -> Floats:
        """The expected cost of every action, (rows, actions)."""
        return 1 - probs if self.matrix is None else times(probs, self.matrix)

    def best(self, probs: Floats) -> Ints:
        """The Bayes action: least expected cost, the first where several tie."""
        return first_largest(probs if self.matrix is None else -self.expected(probs))

    def of(self, truth: Ints, action: Ints) -> Floats:
        """What the actions really cost."""
        return (truth != action).astype(np.float64) if self.matrix is None else self.matrix[truth, action]

    def wrong(self, truth: Ints, action: Ints) -> Floats:
        """1 where the action is not the one that the true class calls for."""
        return np.asarray(self.answer[truth] != action, np.float64)

    def confidence(self, probs: Floats, action: Ints) -> Floats:
        """The probability that the action is the one that the true class calls for."""
        if self.names_classes and self.n_actions == self.n_classes:
            return pick(probs, action)
        return np.asarray((probs * (self.answer == action[:, None])).sum(axis=1))

    def extremes(self) -> tuple[float, float]:
        """The least and the most that one item can cost."""
        return (0.0, 1.0) if self.matrix is None else (float(self.matrix.min()), float(self.matrix.max()))
