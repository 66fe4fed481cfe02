"""The replay: running a policy over a log, and showing it only the answers that it asks for.

Whatever scores a policy starts here. Each vote is one trial of a team with one reviewer, and an item's trials share
its weight, so that every item counts the same however often it was reviewed. An abstention leaves the unaided answer.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.votes import Votes
from ..data import ReviewLog
from ..policy._format import PolicyFile
from ..policy._sources import Belief, Person
from ..policy._step import prior_of, reviewable_rows
from ..policy._strategies import BY_NAME, Strategy
from ..stats._softmax import blocks, take
from ..teaming._costs import Costs
from ..teaming._design import Design
from ..teaming._prior import Prior
from ..teaming._team import Team


@dataclass(frozen=True)
class HeldOut:
    """Items of a log, and a team that was fitted without them."""

    team: Team
    prior: Prior
    y: Ints
    votes: Votes
    design: Design
    assumes_right: bool = False
    """True where the log has no votes at all, so that a person is taken to be always right."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_reviews(self) -> Ints:
        return self.votes.counts(len(self)) + self.design.n_abstentions

    @cached_property
    def posterior(self) -> Floats:
        """(items, classes): what the team believes after all of an item's votes."""
        parts = (self.team.after_votes(self.prior[at], self.votes.on(at)) for at in blocks(*self.prior.probs.shape))
        return np.concatenate(list(parts))

    @cached_property
    def after_each_vote(self) -> Floats:
        """(votes, classes): what the team believes after each vote alone."""
        probs = np.empty((len(self.votes), self.prior.n_classes), order="F")
        for rows in blocks(*probs.shape):
            probs[rows] = self.team.after_vote(self.prior[self.votes.item[rows]], self.votes[rows])
        return probs


class Loss(Protocol):
    """Scores answers on some items, by one or more measures."""

    def of(self, item: Ints, action: Ints) -> Floats:
        """(measures, answers)."""

    def if_right(self) -> Floats:
        """(measures, items): the same for answers that are always right."""


@dataclass(frozen=True)
class Outcomes:
    """The final answers on the items that have a truth: a row for each unaided answer, and one for each vote used."""

    item: Ints
    probs: Floats
    action: Ints
    weight: Floats
    """How many items the row stands for: its share of its item, over the chance that it was observed."""


@dataclass(frozen=True)
class Replay:
    """A strategy's steps on held-out items: before a review, and after each that the log has."""

    held: HeldOut
    strategy: Strategy
    costs: Costs
    """Those that the strategy decides by."""

    @cached_property
    def gain(self) -> Floats:
        """What the team expects a review of each item to save, at a stake of 1."""
        return self.strategy.gain(Person(self.held.team), Belief.before_votes(self.held.prior), self.costs)

    @cached_property
    def priority(self) -> Floats:
        held, design = self.held, self.held.design
        if self.strategy.weighs_cost:
            return self.strategy.ranked(self.gain, design.stake, design.reviewable)
        belief = Belief.before_votes(held.prior)
        return self.strategy.priority(Person(held.team), belief, self.costs, design.stake, design.reviewable)

    @cached_property
    def unaided(self) -> Ints:
        """Each item's answer without a review."""
        return self.strategy.unaided_action(self.held.prior, self.costs)

    @cached_property
    def after_vote(self) -> Ints:
        """The answer after each vote alone."""
        return self.strategy.action_after(self.held.votes, self.held.after_each_vote, self.costs)

    def unaided_loss(self, loss: Loss) -> Floats:
        """(measures, items)."""
        return loss.of(np.arange(len(self.held)), self.unaided)

    def reviewed_loss(self, loss: Loss) -> Floats:
        """(measures, items): the mean over each item's reviews; 0 where it has none."""
        held, item = self.held, self.held.votes.item
        if held.assumes_right:
            return loss.if_right()
        sums = np.array([np.bincount(item, each, len(held)) for each in loss.of(item, self.after_vote)])
        if held.design.n_abstentions.any():
            sums = sums + held.design.n_abstentions * self.unaided_loss(loss)
        return np.asarray(sums / np.maximum(held.n_reviews, 1))

    def outcomes(self, asked: Bools, review_prob: Floats, thin: Callable[[Votes], Bools] | None = None) -> Outcomes:
        """What comes of asking about some items, each of which had a review in the log with the chance `review_prob`.

        `thin` may keep only a random few of each item's votes.
        """
        held, design, known = self.held, self.held.design, self.held.y != MISSING
        answered = held.votes.counts(len(held)) / np.maximum(held.n_reviews, 1)
        alone = np.flatnonzero(known & (~asked | (design.n_abstentions > 0)))
        votes = held.votes[(known & asked)[held.votes.item]]
        votes = votes if thin is None else votes[thin(votes)]
        used, item = replace(self, held=replace(held, votes=votes)), np.concatenate([alone, votes.item])
        shares = np.concatenate([np.where(asked, 1 - answered, 1)[alone], votes.shares() * answered[votes.item]])
        return Outcomes(
            item=item,
            probs=np.concatenate([take(held.prior.probs, alone).T, used.held.after_each_vote.T], axis=1).T,
            action=np.concatenate([self.unaided[alone], used.after_vote]),
            weight=shares / (design.truth_prob * np.where(asked, review_prob, 1))[item],
        )


def replay(policy: PolicyFile, log: ReviewLog, design: Design) -> Replay:
    """A saved policy's replay on a log. `asked_as_planned` says which of its priorities lead to a review."""
    everything = slice(0, len(log))
    design = replace(design, reviewable=np.broadcast_to(reviewable_rows(policy, log, everything), len(log)))
    held = HeldOut(policy.team, prior_of(policy, log, everything), log.truth, log.votes, design, not len(log.votes))
    return Replay(held, BY_NAME[policy.strategy], policy.costs)
