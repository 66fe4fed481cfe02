"""Sources, which can be asked about an item, and the belief that their answers lead to."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._base.arrays import Floats, Ints
from .._base.votes import Votes
from ..stats._softmax import blocks
from ..teaming._costs import Costs
from ..teaming._prior import Prior
from ..teaming._team import Team, posterior
from ..teaming._value import (
    delegation_gain,
    fast_delegation_gain,
    fast_value_of_another_vote,
    fast_value_of_information,
    value_of_information,
)

_MOST_DENSE_CLASSES = 50
"""With more, a table of every truth against every vote is slower than the kernels, even for one item."""


@dataclass(frozen=True)
class Belief:
    """The class probabilities of some items, given the answers so far."""

    prior: Prior
    probs: Floats
    votes: Votes | None = None
    """None before anybody has voted. Otherwise every item has at least one vote."""

    @classmethod
    def before_votes(cls, prior: Prior) -> "Belief":
        return cls(prior, prior.probs)


@dataclass(frozen=True)
class Person:
    """Whoever reviews an item, as a fitted team models them. It works by the plain formulas, which suit one item."""

    team: Team

    def belief(self, prior: Prior, votes: Votes) -> Belief:
        return Belief(prior, posterior(self.team, prior, votes), votes)

    def value_of_information(self, belief: Belief, costs: Costs, reviewer: Ints | None) -> Floats:
        """What asking is expected to save if the vote is combined with the belief. An abstention saves nothing."""
        if belief.votes is None:
            return self.team.answer_rate * self._first_value(belief.prior, costs, reviewer)
        return self.team.answer_rate * fast_value_of_another_vote(
            self.team, belief.prior, costs, belief.votes, reviewer
        )

    def delegation_gain(self, belief: Belief, costs: Costs, reviewer: Ints | None) -> Floats:
        """What asking is expected to save if the vote stands."""
        return self.team.answer_rate * self._delegation_gain(belief.prior, costs, reviewer)

    def _first_value(self, prior: Prior, costs: Costs, reviewer: Ints | None) -> Floats:
        return value_of_information(self.team, prior, costs, reviewer)

    def _delegation_gain(self, prior: Prior, costs: Costs, reviewer: Ints | None) -> Floats:
        return delegation_gain(self.team, prior, costs, reviewer)


class FastPerson(Person):
    """The same by the kernels, a block at a time, which suits many items."""

    def belief(self, prior: Prior, votes: Votes) -> Belief:
        return Belief(prior, self.team.after_votes(prior, votes), votes)

    def _first_value(self, prior: Prior, costs: Costs, reviewer: Ints | None) -> Floats:
        return self._in_blocks(fast_value_of_information, prior, costs, reviewer)

    def _delegation_gain(self, prior: Prior, costs: Costs, reviewer: Ints | None) -> Floats:
        return self._in_blocks(fast_delegation_gain, prior, costs, reviewer)

    def _in_blocks(
        self,
        gain: Callable[[Team, Prior, Costs, Ints | None], Floats],
        prior: Prior,
        costs: Costs,
        reviewer: Ints | None,
    ) -> Floats:
        parts = list(blocks(len(prior), prior.n_classes))
        if len(parts) == 1:
            return gain(self.team, prior, costs, reviewer)
        gains = np.empty(len(prior))
        for rows in parts:
            gains[rows] = gain(self.team, prior[rows], costs, None if reviewer is None else reviewer[rows])
        return gains


def person_for_one_item(team: Team) -> Person:
    return Person(team) if team.n_classes <= _MOST_DENSE_CLASSES else FastPerson(team)
