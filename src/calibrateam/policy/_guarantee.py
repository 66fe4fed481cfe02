"""What a policy promises, and the costs that make it lean towards keeping the promise."""

from collections.abc import Sequence
from typing import Annotated, TypeAlias

import numpy as np
from pydantic import Field

from .._base.stored import Stored
from ..teaming._costs import Costs
from ._rules import cost_matrix, regret_matrix

Rate: TypeAlias = Annotated[float, Field(gt=0, lt=1)]


class Promise(Stored):
    """Bounds on the whole team's answers, which all hold together with a chance of `confidence` or more."""

    max_error: Rate | None
    min_recall: dict[str, Rate]
    confidence: Rate

    @property
    def bounds(self) -> list[float]:
        """The most mistakes allowed: among all items, and then in each class with a floor. 1 is no bound."""
        return [self.max_error or 1, *(1 - floor for floor in self.min_recall.values())]


class Guarantee(Stored):
    """A promise that was certified for a policy as it was saved."""

    promise: Promise
    stated_costs: Costs
    """The costs as the user gave them. Those that the policy decides by may lean."""


def leaned(costs: Costs, classes: Sequence[int], weights: Sequence[float]) -> Costs:
    """Costs in which mistakes weigh more: all of them by the first weight, and those on each class by the others.

    The added terms are Lagrange multipliers of the bounds, so the Bayes action and the value of a review both follow.
    """
    if all(weight == 1 for weight in weights):
        return costs
    regret = regret_matrix(costs)
    usual = float(regret[regret > 0].mean())
    extra = np.full(costs.n_classes, (weights[0] - 1) * usual)
    for k, weight in zip(classes, weights[1:], strict=True):
        extra[k] += (weight - 1) * (regret[k].max() or usual)
    wrong = np.arange(costs.n_actions) != costs.answer[:, None]
    matrix = cost_matrix(costs) + extra[:, None] * wrong
    return Costs(n_classes=costs.n_classes, matrix=matrix, names_classes=costs.names_classes)
