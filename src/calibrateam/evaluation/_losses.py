"""Each held-out item's mistakes and cost under a strategy, estimated where the log lacks its truth or its review."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from .._base.arrays import MISSING, Floats, Ints
from ..policy._strategies import BY_NAME, StrategyName
from ..stats._softmax import blocks, pick
from ..teaming._costs import Costs
from ..teaming._design import Design
from ._replay import HeldOut, Loss, Replay


def doubly_robust(expected: Floats, observed: Floats, weight: Floats) -> Floats:
    """expected + weight * (observed - expected), with the weight 1 / chance where observed and 0 elsewhere.

    Its mean is right if either the chances or the expectations are (Robins, Rotnitzky and Zhao 1994).
    """
    return np.where(weight == 1, observed, expected + weight * (observed - expected))


def inverse(chance: Floats) -> Floats:
    """1 / chance, and 0 where there was no chance."""
    return np.divide(1, chance, out=np.zeros(len(chance)), where=chance > 0)


@dataclass(frozen=True)
class Prices:
    """What answers cost, before any stake, and what one review costs."""

    costs: Costs
    review: float


@dataclass(frozen=True)
class Losses:
    """For each item: whether it was reviewed, whether the answer was wrong, and the cost of both.

    Each is an average over the item's votes, so that every item weighs the same however often it was reviewed.
    A review in a stratum that nobody ever reviewed counts as right here; `Comparison` gives the other bound.
    """

    reviewed: Floats
    wrong: Floats
    cost: Floats

    @classmethod
    def priced(cls, measures: Floats, stake: Floats, review_cost: float | None = None) -> "Losses":
        """From a loss's two measures. With a review's cost, every item was reviewed."""
        wrong, cost = measures
        return cls(np.full(len(wrong), float(review_cost is not None)), wrong, stake * cost + (review_cost or 0))

    def mixed(self, other: "Losses", share: Floats) -> "Losses":
        """These losses, with a share of each item taken from the other."""
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return Losses(*(own + share * (theirs - own) for own, theirs in pairs))

    def __getitem__(self, rows: Ints) -> "Losses":
        return Losses(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: "list[Losses]") -> "Losses":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class Arm:
    """One strategy's priority for each item, and the losses without and with a review."""

    priority: Floats
    unaided: Losses
    reviewed: Losses


@dataclass(frozen=True)
class ObservedLoss:
    """Whether an answer is wrong, and its cost at a stake of 1. Both mean nothing without a truth."""

    costs: Costs
    y: Ints

    def of(self, item: Ints, action: Ints) -> Floats:
        return np.array([self.costs.wrong(self.y[item], action), self.costs.of(self.y[item], action)])

    def if_right(self) -> Floats:
        return self.of(np.arange(len(self.y)), self.costs.answer[self.y])


@dataclass(frozen=True)
class ExpectedLoss:
    """The same two measures, as some class probabilities expect them."""

    costs: Costs
    probs: Floats

    def of(self, item: Ints, action: Ints) -> Floats:
        expected = np.empty((2, len(item)))
        for rows in blocks(len(item), self.costs.n_classes):
            probs, some = self.probs[item[rows]], action[rows]
            expected[:, rows] = 1 - self.costs.confidence(probs, some), pick(self.costs.expected(probs), some)
        return expected

    def if_right(self) -> Floats:
        costs = self.costs
        return np.array([np.zeros(len(self.probs)), self.probs @ costs.of(np.arange(costs.n_classes), costs.answer)])


def pseudo_labels(probs: Floats, y: Ints, truth_prob: Floats) -> Floats:
    """(items, classes): the doubly robust estimate of each truth. A loss is linear in it, and so doubly robust too."""
    weight = inverse(truth_prob) * (y != MISSING)
    return doubly_robust(probs, (y[:, None] == np.arange(probs.shape[1])) * 1.0, weight[:, None])


def expected_truth(held: HeldOut) -> Floats:
    """(items, classes): what stands in for a missing truth.

    It must not depend on whether the item was drawn, as it would through a vote drawn with it.
    """
    return held.prior.probs if held.design.jointly_sampled.any() else held.posterior


def estimated_loss(held: HeldOut, costs: Costs, probs: Floats | None = None) -> Loss:
    """The loss of any answer on held-out items. Missing truths are made up for by `probs`, or by the team's own."""
    design = held.design
    if (design.truth_prob == 1).all() and (held.y != MISSING).all():
        return ObservedLoss(costs, held.y)
    probs = expected_truth(held) if probs is None else probs
    return ExpectedLoss(costs, pseudo_labels(probs, held.y, design.truth_prob))


def kept_weight(design: Design, n_items: int) -> Floats:
    """The share that is kept of each item's weight, 1 / (review_prob * truth_prob), once that is truncated.

    An item that was both explored and audited by chance can stand for hundreds, and one of them can swamp an estimate.
    So the product is held to 2 sqrt(n), as in Ionides (2008), but never to less than either factor. What is cut off
    rests on the team's own forecast, and vanishes as the log grows.
    """
    review, truth = design.review_prob, design.truth_prob
    kept = np.minimum(np.maximum(np.maximum(review, truth), 2 * math.sqrt(n_items) * review * truth), 1)
    return np.where((review * truth > 0) & ~design.jointly_sampled, kept, 1)


def review_weight(held: HeldOut, n_items: int | None = None) -> Floats:
    """How many items each item's reviews stand for; 0 where it has none that can be scored.

    `n_items` is the number that weights are truncated by, where that is not the number held out.
    """
    design, known = held.design, held.y != MISSING
    weight = inverse(design.review_prob) * (held.n_reviews > 0)
    if design.jointly_sampled.any():
        return np.asarray(weight * inverse(design.truth_prob) * known)
    # Reviews without a truth make up for what those with one lose, so that the votes still count in full.
    kept, truth_prob = kept_weight(design, n_items or len(held)), design.truth_prob
    return weight * np.where(known, kept, 1 + (1 - kept) * truth_prob * inverse(1 - truth_prob))


def after_review(run: Replay, loss: Loss, expected: Floats, prices: Prices, n_items: int | None = None) -> Losses:
    """The losses if every item were reviewed. `expected` is (measures, items), and stands in for missing reviews."""
    held, design, costs = run.held, run.held.design, prices.costs
    observed = run.reviewed_loss(ObservedLoss(costs, held.y) if design.jointly_sampled.any() else loss)
    estimate, at_best = (
        doubly_robust(expected, observed, review_weight(held, n_items)),
        np.array([[0], [costs.extremes()[0]]]),
    )
    return Losses.priced(np.where(design.review_prob > 0, estimate, at_best), design.stake, prices.review)


def arms_of(held: HeldOut, prices: Prices) -> dict[StrategyName, Arm]:
    """Replay every strategy, without and with a review of each item."""
    # What is cached about each vote goes with this copy.
    held, design, costs = replace(held), held.design, prices.costs
    consult, delegate, threshold = (Replay(held, BY_NAME[name], costs) for name in ("consult", "delegate", "threshold"))
    loss = estimated_loss(held, costs)
    unaided, forecast = consult.unaided_loss(loss), consult.unaided_loss(ExpectedLoss(costs, held.prior.probs))

    # What stands in for a review that the log lacks: the chance of a wrong answer, and the cost.
    _, forecast_cost = forecast
    if_delegated = np.array([1 - held.team.rho(held.prior), forecast_cost - delegate.gain])
    # A vote changes few answers, so the model's own result, less the gain, is the best guess at the combined one.
    wrong, cost = forecast if design.jointly_sampled.any() else unaided
    if_consulted = np.array([wrong - consult.gain if costs.matrix is None else wrong, cost - consult.gain])

    model, logged = (Losses.priced(each, design.stake) for each in (unaided, threshold.unaided_loss(loss)))
    combined = after_review(consult, loss, if_consulted, prices)
    delegated = thresholded = after_review(delegate, loss, if_delegated, prices)
    if design.n_abstentions.any():
        # After an abstention, thresholding falls back on the logged scores.
        thresholded = after_review(threshold, loss, if_delegated, prices)
    unranked = np.zeros(len(held))
    return {
        "model": Arm(unranked, model, combined),
        "human": Arm(unranked, model, delegated),
        "threshold": Arm(threshold.priority, logged, thresholded),
        "delegate": Arm(delegate.priority, model, delegated),
        "combine": Arm(unranked, model, combined),
        "consult": Arm(consult.priority, model, combined),
    }
