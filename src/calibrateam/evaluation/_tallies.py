"""What a strategy's answers come to on each held-out item. Each vote is one trial of a one-reviewer team.

Where a truth or a review is missing, the item gets the team's own expectation, and the items that have one
correct it in inverse proportion to their chance of having it. The mean is then right if either the chances or
the expectations are (the doubly robust estimate of Robins, Rotnitzky and Zhao).
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from .._base.arrays import MISSING, Floats, Ints
from .._base.votes import Votes
from ..calibration._scores import log_losses
from ..policy._budget import settle
from ..policy._strategies import ASKS_SOMETIMES, STRATEGIES, VOTE_STANDS, Strategy, priority, unaided_action, unit_gain
from ..stats._softmax import blocks, pick
from ..teaming._costs import Costs
from ..teaming._sampling import Design
from ..teaming._team import Team
from ..teaming._view import Prior


@dataclass(frozen=True)
class Prices:
    """What answers cost, before any stake, and what one review costs."""

    costs: Costs
    review: float


@dataclass(frozen=True)
class Tally:
    """For each item: whether it was reviewed, whether the answer was wrong, and the cost of both.

    Each is an average over the item's votes, so that every item weighs the same however often it was reviewed.
    A review of a kind that nobody ever reviewed counts as right here; `Trials` gives the other bound.
    """

    reviewed: Floats
    wrong: Floats
    cost: Floats

    def mixed(self, other: "Tally", share: Floats) -> "Tally":
        """This tally, with a share of each item taken from the other."""
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return Tally(*(own + share * (theirs - own) for own, theirs in pairs))

    def __getitem__(self, rows: Ints) -> "Tally":
        return Tally(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: "list[Tally]") -> "Tally":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class Arm:
    """One strategy's priority for each item, and the result with and without a review."""

    priority: Floats
    unaided: Tally
    reviewed: Tally


@dataclass(frozen=True)
class HeldOut:
    """Held-out items, and the team that decides them."""

    team: Team
    view: Prior
    y: Ints
    votes: Votes
    design: Design

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def posterior(self) -> Floats:
        """What the team believes after all of an item's votes."""
        parts = (self.team.after_votes(self.view[at], self.votes.on(at)) for at in blocks(*self.view.probs.shape))
        return np.concatenate(list(parts))

    def least_cost(self, costs: Costs) -> float:
        """The expected total cost of answers that are always right."""
        return 0 if costs.matrix is None else float(self.design.stake @ (self.view.probs @ costs.matrix.min(axis=1)))

    def merged(self, costs: Costs) -> tuple[Ints, Floats]:
        """After merging each vote, alone, with its item's scores: the answer, and the fall in the log loss."""
        actions, gains = np.empty(len(self.votes), np.int64), np.empty(len(self.votes))
        for rows in blocks(len(actions), costs.n_classes):
            some = self.votes[rows]
            view, truth = self.view[some.item], self.y[some.item]
            after = self.team.after_vote(view, some)
            actions[rows] = costs.best(after)
            gains[rows] = (log_losses(truth, view.probs) - log_losses(truth, after)) * (truth != MISSING)
        return actions, gains

    def real_losses(self, costs: Costs, item: Ints, action: Ints) -> Floats:
        """(2, answers): whether each answer is wrong, and its cost at a stake of 1. Meaningless without a truth."""
        return np.array([costs.wrong(self.y[item], action), costs.of(self.y[item], action)])

    def losses(self, costs: Costs, item: Ints, action: Ints) -> Floats:
        """The same, with missing truths made up for."""
        truth, chance, real = self.y[item], self.design.truth_prob[item], self.real_losses(costs, item, action)
        if (chance == 1).all() and (truth != MISSING).all():
            return real
        # The expectation must not depend on whether the item was drawn, as it would through a vote drawn with it.
        expected, beliefs = np.empty(real.shape), self.view.probs if self.design.together.any() else self.posterior
        for rows in blocks(len(item), costs.n_classes):
            belief = beliefs[item[rows]]
            expected[:, rows] = 1 - costs.confidence(belief, action[rows]), pick(costs.expected(belief), action[rows])
        return np.asarray(expected + _inverse(chance) * (truth != MISSING) * (real - expected))


def _inverse(chance: Floats) -> Floats:
    return np.divide(1, chance, out=np.zeros(len(chance)), where=chance > 0)


def arms_of(batch: HeldOut, prices: Prices) -> tuple[dict[Strategy, Arm], Floats]:
    """Try every strategy on a batch. Also return what a vote takes off each item's log loss."""
    team, view, votes, design, costs, n = batch.team, batch.view, batch.votes, batch.design, prices.costs, len(batch)
    n_reviews = votes.counts(n) + design.n_abstentions
    gains = {strategy: unit_gain(strategy, team, view, costs) for strategy in ("delegate", "consult")}

    def tally(losses: Floats, reviewed: int) -> Tally:
        return Tally(np.full(n, float(reviewed)), losses[0], design.stake * losses[1] + reviewed * prices.review)

    together = bool(design.together.any())
    score = batch.real_losses if together else batch.losses

    def after_review(action: Ints, if_abstained: Ints, expected: Floats) -> Tally:
        sums = np.array([np.bincount(votes.item, each, n) for each in score(costs, votes.item, action)])
        if design.n_abstentions.any():
            sums = sums + design.n_abstentions * score(costs, np.arange(n), if_abstained)
        seen = sums / np.maximum(n_reviews, 1)
        weight = _inverse(design.review_prob) * (n_reviews > 0)
        if together:
            weight *= _inverse(design.truth_prob) * (batch.y != MISSING)
        losses = np.where(weight == 1, seen, expected + weight * (seen - expected))
        return tally(np.where(design.review_prob > 0, losses, np.array([[0], [costs.extremes()[0]]])), 1)

    own, as_logged = (unaided_action(strategy, view, costs) for strategy in ("model", "threshold"))
    model, logged = (batch.losses(costs, np.arange(n), action) for action in (own, as_logged))
    forecast = np.array([1 - costs.confidence(view.probs, own), costs.expected(view.probs).min(axis=1)])
    human = np.array([1 - team.rho(view), forecast[1] - gains["delegate"]])
    # A vote changes few answers, so the model's own result is the best guess at the merged one.
    consulted = (forecast if together else model) - np.array([[costs.matrix is None], [1]]) * gains["consult"]
    actions, log_loss_gains = batch.merged(costs)
    merged, standing = after_review(actions, own, consulted), after_review(costs.answer[votes.label], own, human)
    handed = after_review(costs.answer[votes.label], as_logged, human) if design.n_abstentions.any() else standing

    def ranks(strategy: Strategy) -> Floats:
        if strategy in gains:
            return settle(gains[strategy] * design.stake) * design.reached
        return priority(strategy, team, view, costs, design.stake) if strategy in ASKS_SOMETIMES else np.zeros(n)

    alone = tally(model, 0)
    arms = {s: Arm(ranks(s), alone, standing if s in VOTE_STANDS else merged) for s in STRATEGIES}
    arms["threshold"] = Arm(arms["threshold"].priority, tally(logged, 0), handed)
    return arms, votes.mean(log_loss_gains, n) * _inverse(design.truth_prob)
