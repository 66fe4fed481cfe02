"""Sources, which can be asked about an item, and the belief that their answers lead to."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Ints
from .._base.votes import Votes
from ..stats._softmax import blocks
from ..teaming._costs import Costs
from ..teaming._one_item import OneItem
from ..teaming._prior import Prior
from ..teaming._team import Team
from ..teaming._value import (
    fast_delegation_gain,
    fast_value_of_another_vote,
    fast_value_of_information,
)

_MOST_DENSE_CLASSES = 50
"""With more, a table of every truth against every vote is slower than the kernels for many items, even for one."""


class Belief(NamedTuple):
    """The class probabilities of some items, given the answers so far."""

    prior: Prior
    probs: Floats
    votes: Votes | None = None
    """None before anybody has voted. Otherwise every item has at least one vote."""

    @classmethod
    def before_votes(cls, prior: Prior) -> "Belief":
        return cls(prior, prior.probs)


class Person:
    """Whoever reviews an item, as a fitted team models them."""

    def __init__(self, team: Team) -> None:
        self.team = team

    def belief(self, prior: Prior, votes: Votes) -> Belief:
        return Belief(prior, self.team.after_votes(prior, votes), votes)

    def value_of_information(self, belief: Belief, costs: Costs, reviewer: Ints | None) -> Floats:
        """What asking is expected to save if the vote is combined with the belief. An abstention saves nothing.

        Who will answer is not known yet, but will be when their vote is weighed. So where reviewers differ much, the
        value is the mean of theirs, which can be far more than that of one average reviewer.
        """
        if reviewer is None and (mix := self.team.reviewer_mix) is not None:
            return mix.mean(partial(self.value_of_information, belief, costs), len(belief.probs))
        if belief.votes is None:
            return self._expected(fast_value_of_information, belief.prior, costs, reviewer)
        return self.team.answer_rate * fast_value_of_another_vote(
            self.team, belief.prior, costs, belief.votes, reviewer
        )

    def delegation_gain(self, belief: Belief, costs: Costs, reviewer: Ints | None) -> Floats:
        """What asking is expected to save if the vote stands."""
        return self._expected(fast_delegation_gain, belief.prior, costs, reviewer)

    def _expected(
        self,
        gain: Callable[[Team, Prior, Costs, Ints | None], Floats],
        prior: Prior,
        costs: Costs,
        reviewer: Ints | None,
    ) -> Floats:
        parts = list(blocks(len(prior), prior.n_classes))
        if len(parts) == 1:
            return self.team.answer_rate * gain(self.team, prior, costs, reviewer)
        gains = np.empty(len(prior))
        for rows in parts:
            gains[rows] = gain(self.team, prior[rows], costs, None if reviewer is None else reviewer[rows])
        return self.team.answer_rate * gains


class PersonOnOneItem(Person):
    """The same for a single item with one vote at most, by the kernels that suit one."""

    def __init__(self, team: Team) -> None:
        super().__init__(team)
        self._kernels = OneItem(team)
        self._is_dense = team.n_classes <= _MOST_DENSE_CLASSES and not (team.stated_confidence or team.reviewer_mix)

    def belief(self, prior: Prior, votes: Votes) -> Belief:
        return Belief(prior, self._kernels.posterior(prior, votes), votes)

    def value_of_information(self, belief: Belief, costs: Costs, reviewer: Ints | None) -> Floats:
        if belief.votes is not None or reviewer is not None or not self._is_dense:
            return super().value_of_information(belief, costs, reviewer)
        return np.array([self.team.answer_rate * self._kernels.value_of_information(belief.prior, costs)])

    def delegation_gain(self, belief: Belief, costs: Costs, reviewer: Ints | None) -> Floats:
        if costs.matrix is not None or reviewer is not None:
            return super().delegation_gain(belief, costs, reviewer)
        return np.array([self.team.answer_rate * (self._kernels.rho(belief.prior) - max(belief.probs[0].tolist()))])
