"""The rates that a guarantee bounds, from a replay, by inverse-probability weights (Horvitz and Thompson 1952).

Every rate is a sum of losses over a sum of masses. An item whose truth or review was drawn with a logged chance weighs
the inverse of that chance. Where one is missing and no chance was logged, the answer counts as wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._base.arrays import Bools, Floats, Ints
from ..policy._strategies import BY_NAME, StrategyName
from ..teaming._costs import Costs
from ._losses import ExpectedLoss
from ._replay import HeldOut, Replay


@dataclass(frozen=True)
class RateLayout:
    """What is measured, in this order: wrong answers, each floor's misses, each floor's false alarms, and the cost."""

    costs: Costs
    floors: Sequence[int]
    """The classes that have a floor on their recall."""

    @property
    def bounded(self) -> slice:
        return slice(1 + len(self.floors))

    @property
    def alarms(self) -> slice:
        return slice(1 + len(self.floors), -1)


class Ratio(NamedTuple):
    """Each item's part in the numerator and in the denominator of each rate: (rates, items)."""

    loss: Floats
    mass: Floats


@dataclass(frozen=True)
class RatioArm:
    """One strategy's priority for each item, and its part in the rates without and with a review."""

    priority: Floats
    unaided: Ratio
    reviewed: Ratio

    def asking(self, asked: Bools) -> Ratio:
        return Ratio(*(np.where(asked, yes, no) for yes, no in zip(self.reviewed, self.unaided, strict=True)))


def weight_of(chance: Floats) -> Floats:
    """What an item weighs if it is observed. One that had no chance weighs 1, and is taken at its worst."""
    return 1 / np.where(chance > 0, chance, 1)


@dataclass(frozen=True)
class RateLoss:
    """Scores answers on held-out items by every rate of a layout."""

    layout: RateLayout
    held: HeldOut
    truth: Floats
    """(items, classes): as probabilities; all 0 where it is not known."""

    def of(self, item: Ints, action: Ints) -> Floats:
        layout, losses = self.layout, self._mass[:, item]
        called = action == layout.costs.answer[list(layout.floors), None]
        losses[0] -= self._right[item, action]
        losses[1 : layout.bounded.stop] *= ~called
        losses[layout.alarms] *= called
        losses[-1] = self._cost[item, action] * self.held.design.stake[item]
        return losses

    def if_right(self) -> Floats:
        losses = np.zeros(self._mass.shape)
        losses[-1] = self.held.design.stake * ExpectedLoss(self.layout.costs, self.truth).if_right()[1]
        return losses

    def arm(self, strategy: StrategyName, costs: Costs) -> RatioArm:
        """Replay a strategy that decides by `costs`. It is judged by the layout's own."""
        run, design = Replay(self.held, BY_NAME[strategy], costs), self.held.design
        unaided, observed = self._weighted(run.unaided_loss(self)), run.reviewed_loss(self)
        if self.held.assumes_right:
            weight = weight_of(design.truth_prob)
            mass = self._mass * weight
            mass[0, design.truth_prob == 0] = 1
            return RatioArm(run.priority, unaided, Ratio(observed * weight, mass))
        unknown = design.review_prob == 0
        reviewed = self._weighted(np.where(unknown, self._worst(self._mass), observed))
        weight = weight_of(design.review_prob) * (unknown | (self.held.n_reviews > 0))
        return RatioArm(run.priority, unaided, Ratio(reviewed.loss * weight, reviewed.mass * weight))

    @cached_property
    def _right(self) -> Floats:
        """(items, actions): whether each is the one that the truth calls for."""
        costs = self.layout.costs
        return np.asarray(self.truth @ (costs.answer[:, None] == np.arange(costs.n_actions)))

    @cached_property
    def _cost(self) -> Floats:
        costs = self.layout.costs
        return self._mass[0, :, None] - self._right if costs.matrix is None else self.truth @ costs.matrix

    @cached_property
    def _mass(self) -> Floats:
        known, floors = self.truth.sum(axis=1), list(self.layout.floors)
        others = known - self._right[:, self.layout.costs.answer[floors]].T
        return np.vstack([known, self.truth[:, floors].T, others, known])

    def _worst(self, mass: Floats) -> Floats:
        return np.vstack([mass[:-1], mass[-1] * self.held.design.stake * self.layout.costs.extremes()[1]])

    def _weighted(self, losses: Floats) -> Ratio:
        """By the chance of a truth."""
        weight, unknown = weight_of(self.held.design.truth_prob), self.held.design.truth_prob == 0
        if not unknown.any():
            return Ratio(losses * weight, self._mass * weight)
        at_most = np.ones(losses.shape)
        at_most[self.layout.alarms] = 0
        mass = np.where(unknown, at_most, self._mass * weight)
        return Ratio(np.where(unknown, self._worst(at_most), losses * weight), mass)
