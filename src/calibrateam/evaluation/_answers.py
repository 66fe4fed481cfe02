"""A policy's final answers as weighted rows, from which any rate of any class or group can be summed.

Missing reviews and truths are made up for as in `_losses`. What the team expects stands in for each, and what was
observed corrects it, by the inverse of its chance. Weights may therefore be negative, but an item's add up to 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import MISSING, Bools, Floats, Ints
from ..teaming._costs import Costs
from ._losses import ExpectedLoss, estimated_loss, inverse, kept_weight, review_weight
from ._replay import HeldOut, Replay


@dataclass(frozen=True)
class Truths:
    """What is known of some items' classes."""

    probs: Bools | Floats
    """(items, classes): each truth, or its doubly robust estimate."""
    clusters: Ints

    @classmethod
    def of(cls, folds: Sequence[HeldOut], costs: Costs) -> "Truths":
        def by_class(held: HeldOut) -> NDArray[np.generic]:
            loss = estimated_loss(held, costs)
            return loss.probs.T if isinstance(loss, ExpectedLoss) else held.y == np.arange(costs.n_classes)[:, None]

        probs = np.ascontiguousarray(np.concatenate([by_class(held) for held in folds], axis=1)).T
        clusters = np.concatenate([held.design.clusters for held in folds])
        return cls(probs, np.unique(clusters, return_inverse=True)[1])

    def __len__(self) -> int:
        return len(self.clusters)


@dataclass(frozen=True)
class Answers:
    """What a policy answers on some items. The first four fields have an entry a row, and the others one an item."""

    item: Ints
    action: Ints
    weight: Floats
    """The share of the item that gets the answer."""
    label: Ints
    """The class to score the row against; MISSING, as nearly always, for what `Truths` says of the item."""

    asked: Floats
    """The chance of a review."""
    right: Floats
    """The share, besides the rows, that is taken to get the right answer, whatever that is."""
    unknown: Floats
    """The part of `right` of which the log says nothing, so that it may as well be wrong."""
    stands_for: Floats
    """How many items a mistake on this one would count as, had it been observed."""
    wrong: Floats | None = None
    """Each item's estimated mistake, where a result states an error rate that the groups' must add up to."""

    @classmethod
    def joined(cls, parts: "Sequence[Answers]") -> "Answers":
        """The answers on several sets of items, one after another."""
        starts = np.cumsum([0, *(len(part.asked) for part in parts)])
        moved = [replace(part, item=part.item + start) for part, start in zip(parts, starts, strict=False)]
        names = [field.name for field in fields(cls) if getattr(parts[0], field.name) is not None]
        return cls(**{name: np.concatenate([getattr(part, name) for part in moved]) for name in names})

    def moved_to(self, places: Ints) -> "Answers":
        """The same answers, with each item at another place."""
        order = np.argsort(places)
        by_item = {name: getattr(self, name)[order] for name in ("asked", "right", "unknown", "stands_for")}
        return replace(self, item=places[self.item], **by_item)


def answers_of(run: Replay, asked: Floats | Bools, costs: Costs | None = None) -> Answers:
    """The answers of a replay that asks about each item with the given chance.

    A review's outcome is estimated as expected + weight * (observed - expected). The expected one mends some share of
    the unaided mistakes, and leaves the other answers as they were. `costs` say which answer is right, where that is
    not for the replay's own to say.
    """
    held, design, asked = run.held, run.held.design, np.asarray(asked, np.float64)
    everything, unlabelled = np.arange(len(held)), np.full(len(held), MISSING)
    truth_weight = inverse(design.truth_prob).clip(1)
    if held.assumes_right or not asked.any():
        nothing = np.zeros(len(held))
        return Answers(everything, run.unaided, 1 - asked, unlabelled, asked, asked, nothing, truth_weight)

    jointly, weight, unknown = bool(design.jointly_sampled.any()), review_weight(held), design.review_prob == 0
    mended = np.where(unknown, 1.0, _mended(run) if (asked * (weight - 1)).any() else 0.0)
    observed, label = asked * weight, held.y if jointly else unlabelled
    each_review = observed / np.maximum(held.n_reviews, 1)
    votes = held.votes[observed[held.votes.item] > 0]
    after_vote = replace(run, held=replace(held, votes=votes)).after_vote if len(votes) else votes.label
    expected, correction = 1 - asked * mended, each_review * design.n_abstentions - observed * (1 - mended)
    rows = [(votes.item, after_vote, each_review[votes.item], label[votes.item])]
    if jointly:
        # A vote was seen only together with its truth, so the correction is scored against that truth itself.
        rows += [
            (everything, run.unaided, expected, unlabelled),
            (everything, run.unaided, correction, label),
            (everything, (costs or run.costs).answer[held.y], -observed * mended, label),
        ]
    else:
        rows.append((everything, run.unaided, expected + correction, unlabelled))
    item, action, shares, labels = (np.concatenate(column) for column in zip(*rows, strict=True))
    kept = shares != 0
    return Answers(
        item=item[kept],
        action=action[kept],
        weight=shares[kept],
        label=labels[kept],
        asked=asked,
        right=(asked if jointly else asked - observed) * mended,
        unknown=asked * unknown,
        stands_for=truth_weight
        * (1 + asked * ((kept_weight(design, len(held)) * inverse(design.review_prob)).clip(1) - 1)),
    )


def _mended(run: Replay) -> Floats:
    """The share of each item's avoidable cost that the team expects a review to save."""
    forecast = ExpectedLoss(run.costs, run.held.prior.probs)
    return (run.gain * inverse(run.unaided_loss(forecast)[1] - forecast.if_right()[1])).clip(0, 1)
