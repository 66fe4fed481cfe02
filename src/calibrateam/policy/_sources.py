"""Sources, which can be asked about an item, and the belief that their answers lead to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._base.arrays import MISSING, Floats, Ints
from .._base.votes import Votes
from ..stats._softmax import blocks
from ..teaming._costs import Costs
from ..teaming._one_item import OneItem
from ..teaming._prior import Prior
from ..teaming._team import Team
from ..teaming._value import fast_delegation_gain, fast_values_of_another_vote, fast_values_of_information

_ANYONE = np.array([MISSING])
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

    def value_of_information(self, belief: Belief, costs: Costs, reviewers: Ints | None) -> Floats:
        """What asking is expected to save if the vote is combined with the belief. An abstention saves nothing.

        With `reviewers`, the result has a row for each. Otherwise who will answer is not known yet, but will be when
        their vote is weighed. So where reviewers differ much, the value is the mean of theirs, which can be far more
        than that of one average reviewer.
        """
        team, mix = self.team, self.team.reviewer_mix
        if reviewers is None:
            values = self.value_of_information(belief, costs, _ANYONE if mix is None else mix.reviewers)
            return np.asarray(values[0] if mix is None else mix.shares @ values)
        if belief.votes is None:
            return self._expected(lambda prior: fast_values_of_information(team, prior, costs, reviewers), belief.prior)
        return team.answer_rate * fast_values_of_another_vote(team, belief.prior, costs, belief.votes, reviewers)

    def delegation_gain(self, belief: Belief, costs: Costs, reviewers: Ints | None) -> Floats:
        """What asking is expected to save if the vote stands. With `reviewers`, the result has a row for each."""

        def gain(reviewer: Ints | None) -> Floats:
            return self._expected(lambda prior: fast_delegation_gain(self.team, prior, costs, reviewer), belief.prior)

        return gain(None) if reviewers is None else np.array([gain(reviewer) for reviewer in reviewers[:, None]])

    def _expected(self, gain: Callable[[Prior], Floats], prior: Prior) -> Floats:
        parts = list(blocks(len(prior), prior.n_classes))
        gains = gain(prior) if len(parts) <= 1 else np.concatenate([gain(prior[rows]) for rows in parts], axis=-1)
        return self.team.answer_rate * gains


class PersonOnOneItem(Person):
    """The same for a single item with one vote at most, by the kernels that suit one."""

    def __init__(self, team: Team) -> None:
        super().__init__(team)
        self._kernels = OneItem(team)
        self._is_dense = team.n_classes <= _MOST_DENSE_CLASSES and not (team.stated_confidence or team.reviewer_mix)

    def belief(self, prior: Prior, votes: Votes) -> Belief:
        return Belief(prior, self._kernels.posterior(prior, votes), votes)

    def value_of_information(self, belief: Belief, costs: Costs, reviewers: Ints | None) -> Floats:
        if belief.votes is not None or reviewers is not None or not self._is_dense:
            return super().value_of_information(belief, costs, reviewers)
        return np.array([self.team.answer_rate * self._kernels.value_of_information(belief.prior, costs)])

    def delegation_gain(self, belief: Belief, costs: Costs, reviewers: Ints | None) -> Floats:
        if costs.matrix is not None or reviewers is not None:
            return super().delegation_gain(belief, costs, reviewers)
        return np.array([self.team.answer_rate * (self._kernels.rho(belief.prior) - max(belief.probs[0].tolist()))])
