"""The ways to team a model with a person. Each maps a belief to a step: an answer, and the priority of a review."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from .._base.arrays import Bools, Floats, Ints
from .._base.votes import Votes
from ..teaming._costs import Costs
from ..teaming._prior import Prior
from ..teaming._team import opinion_shares
from ..teaming._value import abstention_gain
from ._budget import Cutoff, Queue, settle
from ._sources import Belief, Person

StrategyName: TypeAlias = Literal["model", "human", "threshold", "delegate", "combine", "consult", "abstain"]


class Step(NamedTuple):
    """What a strategy makes of some items, before any budget."""

    probs: Floats
    action: Ints
    """The best answer so far, which `apply` writes as `label`."""
    confidence: Floats
    """The chance that it is right."""
    priority: Floats
    """What asking is expected to save, or for `Threshold` the doubt. It is 0 where no further review is allowed."""


@dataclass(frozen=True)
class Strategy(ABC):
    name: StrategyName
    fixed_share: float | None = None
    """0 for a strategy that never asks, and 1 for one that always does."""

    vote_stands: ClassVar[bool] = True
    """Whether a vote is the answer, and not evidence to combine."""
    assumes_right: ClassVar[bool] = False
    """Whether a person is taken to be always right."""

    @property
    def weighs_cost(self) -> bool:
        """Whether it asks only where the expected gain is above the cost of a review."""
        return self.fixed_share is None

    @property
    def never_asks(self) -> bool:
        return self.fixed_share == 0

    def within_budget(self, budget: float) -> bool:
        return (self.fixed_share or 0) <= budget

    def step(
        self, person: Person, belief: Belief, costs: Costs, stake: Floats | None, reviewable: Bools | bool = True
    ) -> Step:
        """`action` and `priority` together. Without a `stake`, no further review is weighed."""
        action = self.action(belief, costs)
        priority = np.zeros(len(action)) if stake is None else self.priority(person, belief, costs, stake, reviewable)
        return Step(belief.probs, action, costs.confidence(belief.probs, action), priority)

    def action(self, belief: Belief, costs: Costs) -> Ints:
        if belief.votes is None:
            return self.unaided_action(belief.prior, costs)
        return self.action_after(belief.votes, belief.probs, costs)

    def unaided_action(self, prior: Prior, costs: Costs) -> Ints:
        return costs.best(prior.probs)

    def action_after(self, votes: Votes, posterior: Floats, costs: Costs) -> Ints:
        return costs.answer[plurality(votes, posterior)] if self.vote_stands else costs.best(posterior)

    @abstractmethod
    def gain(self, person: Person, belief: Belief, costs: Costs, reviewers: Ints | None = None) -> Floats:
        """What a review by anyone is expected to save at a stake of 1, or a row of that for each of `reviewers`."""

    def priority(self, person: Person, belief: Belief, costs: Costs, stake: Floats, reviewable: Bools | bool) -> Floats:
        return self.ranked(self.gain(person, belief, costs), stake, reviewable)

    def ranked(self, gain: Floats, stake: Floats, reviewable: Bools | bool) -> Floats:
        """Gains as priorities. Where nothing is known of the reviewers, none is expected."""
        # Adding 0 turns a negative zero into a plain one.
        return settle(gain * stake if reviewable is True or not self.weighs_cost else gain * stake * reviewable) + 0.0

    def stopping_cutoff(self, priorities: Floats, review_cost: float, best_share: float) -> Cutoff:
        """Where reviews stop paying, whatever the budget, on items whose sorted priorities are like these."""
        if self.fixed_share is not None:
            return Cutoff.at_share(priorities, self.fixed_share)
        return Cutoff(priority=review_cost, tie_share=0)

    def chance_of_review(self, queue: Queue, budget: float, review_cost: float, best_share: float | Floats) -> Floats:
        """For each item of a queue, where a budget is spent only as far as `stopping_cutoff` allows."""
        if self.fixed_share is not None:
            return np.full(len(queue.priority), self.fixed_share)
        return queue.asked(budget) * (queue.priority > review_cost)


class Consult(Strategy):
    """Ask where the value of information is greatest, and combine the vote with the scores."""

    vote_stands = False

    def gain(self, person: Person, belief: Belief, costs: Costs, reviewers: Ints | None = None) -> Floats:
        return person.value_of_information(belief, costs, reviewers)


class Delegate(Strategy):
    """Hand over the items on which a person is expected to do better than the model."""

    def gain(self, person: Person, belief: Belief, costs: Costs, reviewers: Ints | None = None) -> Floats:
        return person.delegation_gain(belief, costs, reviewers)


class Abstain(Strategy):
    """Delegate to a person who is taken to be right, as a log without votes cannot tell how people do."""

    assumes_right = True

    def gain(self, person: Person, belief: Belief, costs: Costs, reviewers: Ints | None = None) -> Floats:
        return abstention_gain(belief.prior, costs)


class Threshold(Delegate):
    """Hand over the items on which the logged scores are least confident, and answer the others by those scores.

    Its priorities are not gains, so it stops at the share of reviews that did best in the log.
    """

    @property
    def weighs_cost(self) -> bool:
        return False

    def unaided_action(self, prior: Prior, costs: Costs) -> Ints:
        return costs.best(prior.logged)

    def priority(self, person: Person, belief: Belief, costs: Costs, stake: Floats, reviewable: Bools | bool) -> Floats:
        return settle(1 - belief.prior.logged.max(axis=1))

    def stopping_cutoff(self, priorities: Floats, review_cost: float, best_share: float) -> Cutoff:
        return Cutoff.at_share(priorities, best_share)

    def chance_of_review(self, queue: Queue, budget: float, review_cost: float, best_share: float | Floats) -> Floats:
        return queue.asked(np.minimum(budget, best_share))


BY_NAME: dict[StrategyName, Strategy] = {
    strategy.name: strategy
    for strategy in (
        Consult("model", fixed_share=0.0),
        Delegate("human", fixed_share=1.0),
        Threshold("threshold"),
        Delegate("delegate"),
        Consult("combine", fixed_share=1.0),
        Consult("consult"),
        Abstain("abstain"),
    )
}
STRATEGIES = tuple(name for name, strategy in BY_NAME.items() if not strategy.assumes_right)
"""Those that a log with votes can compare."""
ASKS_SOMETIMES = tuple(name for name in STRATEGIES if BY_NAME[name].fixed_share is None)
MEMBERS: tuple[StrategyName, ...] = ("model", "human")


def plurality(votes: Votes, posterior: Floats) -> Ints:
    """Each item's most voted class; among equals, the most probable. Every item has a vote."""
    if len(votes) == len(posterior):
        return votes.label
    tally = np.zeros(posterior.shape)
    np.add.at(tally, (votes.item, votes.label), opinion_shares(votes))
    return np.asarray(np.where(tally >= tally.max(axis=1, keepdims=True) - 1e-9, posterior, -1).argmax(axis=1))
