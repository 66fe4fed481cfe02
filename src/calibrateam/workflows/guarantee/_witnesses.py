"""The mistakes that a rule makes on items that its team has not seen, with and without a review.

Every figure is a rate: a sum of losses over a sum of masses. An item whose truth or review was drawn with a logged
chance weighs the inverse of that chance. Where one is missing and no chance was logged, the answer counts as wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._base.arrays import Bools, Floats, Ints
from ..._base.votes import Votes
from ...policy._strategies import GAIN_RANKED, VOTE_STANDS, Strategy, priority, unaided_action
from ...stats._softmax import blocks
from ...teaming._costs import Costs
from ...teaming._team import Team
from ...teaming._view import Prior


@dataclass(frozen=True)
class Gauges:
    """What is measured, in this order: wrong answers, each floor's misses, each floor's false alarms, and the cost."""

    costs: Costs
    floors: Sequence[int]

    @property
    def bounded(self) -> slice:
        return slice(1 + len(self.floors))

    @property
    def alarms(self) -> slice:
        return slice(1 + len(self.floors), -1)


@dataclass(frozen=True)
class Account:
    """(gauges, items) each."""

    loss: Floats
    mass: Floats


@dataclass(frozen=True)
class Arms:
    priority: Floats
    unaided: Account
    reviewed: Account

    def asking(self, asked: Bools) -> Account:
        yes, no = self.reviewed, self.unaided
        return Account(np.where(asked, yes.loss, no.loss), np.where(asked, yes.mass, no.mass))


def weight_of(chance: Floats) -> Floats:
    """What an item weighs if it is observed. One that had no chance weighs 1, and is taken at its worst."""
    return 1 / np.where(chance > 0, chance, 1)


def ranks(strategy: Strategy, team: Team, view: Prior, costs: Costs, stake: Floats, reached: Bools) -> Floats:
    """The priorities that a saved policy gives."""
    return priority(strategy, team, view, costs, stake) * (reached if strategy in GAIN_RANKED else 1)


@dataclass(frozen=True)
class Witnesses:
    """Held-out items, and the team that decides them. Each vote is one trial of a team with one reviewer."""

    gauges: Gauges
    team: Team
    view: Prior
    stake: Floats
    reached: Bools
    belief: Floats
    """(items, classes): the truth, as probabilities; all 0 where it is not known."""
    truth_chance: Floats
    votes: Votes | None
    """None where the person is assumed to be right."""
    n_abstentions: Ints
    review_chance: Floats

    def __len__(self) -> int:
        return len(self.stake)

    @cached_property
    def _right(self) -> Floats:
        """(items, actions): whether each is the one that the truth calls for."""
        costs = self.gauges.costs
        return np.asarray(self.belief @ (costs.answer[:, None] == np.arange(costs.n_actions)))

    @cached_property
    def _cost(self) -> Floats:
        costs = self.gauges.costs
        return self._mass[0, :, None] - self._right if costs.matrix is None else self.belief @ costs.matrix

    @cached_property
    def _mass(self) -> Floats:
        known, floors = self.belief.sum(axis=1), list(self.gauges.floors)
        others = known - self._right[:, self.gauges.costs.answer[floors]].T
        return np.vstack([known, self.belief[:, floors].T, others, known])

    @cached_property
    def _after_vote(self) -> Floats:
        assert self.votes is not None
        after = np.empty((len(self.votes), self.view.n_classes), order="F")
        for rows in blocks(*after.shape):
            after[rows] = self.team.after_vote(self.view[self.votes.item[rows]], self.votes[rows])
        return after

    def _losses(self, item: Ints, action: Ints) -> Floats:
        gauges, losses = self.gauges, self._mass[:, item]
        called = action == gauges.costs.answer[list(gauges.floors), None]
        losses[0] -= self._right[item, action]
        losses[1 : gauges.bounded.stop] *= ~called
        losses[gauges.alarms] *= called
        losses[-1] = self._cost[item, action] * self.stake[item]
        return losses

    def _worst(self, mass: Floats) -> Floats:
        return np.vstack([mass[:-1], mass[-1] * self.stake * self.gauges.costs.extremes()[1]])

    def _weighed(self, losses: Floats) -> Account:
        weight, blind = weight_of(self.truth_chance), self.truth_chance == 0
        if not blind.any():
            return Account(losses * weight, self._mass * weight)
        unknown = np.ones(losses.shape)
        unknown[self.gauges.alarms] = 0
        mass = np.where(blind, unknown, self._mass * weight)
        return Account(np.where(blind, self._worst(unknown), losses * weight), mass)

    def _flawless(self) -> Account:
        """What answers come to that are always right."""
        costs, losses = self.gauges.costs, np.zeros(self._mass.shape)
        losses[-1] = self.stake * (self.belief @ costs.of(np.arange(costs.n_classes), costs.answer))
        weight = weight_of(self.truth_chance)
        mass = self._mass * weight
        mass[0, self.truth_chance == 0] = 1
        return Account(losses * weight, mass)

    def arms(self, strategy: Strategy, costs: Costs) -> Arms:
        """Try a strategy that decides by `costs`. It is judged by the gauges' own."""
        n, votes = len(self), self.votes
        order = ranks(strategy, self.team, self.view, costs, self.stake, self.reached)
        alone = self._losses(np.arange(n), unaided_action(strategy, self.view, costs))
        if votes is None:
            return Arms(order, self._weighed(alone), self._flawless())
        action = costs.answer[votes.label] if strategy in VOTE_STANDS else costs.best(self._after_vote)
        sums = np.array([np.bincount(votes.item, each, n) for each in self._losses(votes.item, action)])
        n_reviews, blind = votes.counts(n) + self.n_abstentions, self.review_chance == 0
        seen = (sums + self.n_abstentions * alone) / np.maximum(n_reviews, 1)
        after = self._weighed(np.where(blind, self._worst(self._mass), seen))
        weight = weight_of(self.review_chance) * (blind | (n_reviews > 0))
        return Arms(order, self._weighed(alone), Account(after.loss * weight, after.mass * weight))
