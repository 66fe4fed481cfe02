"""Votes on items with a truth, beside what a team that had not seen them made of each. Diagnostics start here."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.votes import Votes
from ..calibration._scores import log_losses
from ..evaluation._replay import HeldOut, Replay
from ..policy._strategies import BY_NAME
from ..stats._folds import assign_folds
from ..stats._intervals import ClusterSample, Interval
from ..stats._sampling import subsample
from ..stats._significance import is_clear_gain
from ..stats._softmax import pick
from ..teaming._costs import Costs

FOLDS = 5
_MOST_CELLS = 1_000_000
_FEWEST_KEPT = 3_000


@dataclass(frozen=True)
class VoteTrials:
    """One row a vote. Each is one trial of a team with one reviewer, and the votes on an item share its weight."""

    item: Ints
    y: Ints
    vote: Ints
    weights: Floats
    clusters: Ints
    probs: Floats
    """(votes, classes): the model's probabilities, recalibrated."""
    rho: Floats
    """The rejector's chance that a person is right."""
    answer: Ints
    """The top class after the vote is merged."""
    confidence: Floats
    """That class's probability."""
    loss: Floats
    """The log loss after the vote is merged."""
    stated: Floats
    """How sure the person said they were, or NaN."""
    support: Floats
    """The share of other people's votes on the item that name the team's answer, or NaN."""

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def n_items(self) -> int:
        return int(np.count_nonzero(np.bincount(self.item)))

    @cached_property
    def model_answer(self) -> Ints:
        return np.asarray(self.probs.argmax(axis=1))

    @cached_property
    def model_confidence(self) -> Floats:
        return pick(self.probs, self.model_answer)

    @cached_property
    def _sample(self) -> ClusterSample:
        return ClusterSample(self.clusters)

    def folds(self, seed: int) -> Ints:
        return assign_folds(self.clusters, FOLDS, seed)

    def mean(self, values: Floats | Bools) -> float:
        return float(np.average(values, weights=self.weights))

    def effect(self, values: Floats, size: float = 1) -> Interval:
        """The mean of paired differences, of which a typical non-zero one is `size`."""
        return self._sample.weighted_difference(values, self.weights, size)

    def is_clear(self, gains: Floats, errors: float) -> bool:
        """Whether the mean gain is so many standard errors above 0."""
        return is_clear_gain(gains, self.weights, self.clusters, errors)


@dataclass(frozen=True)
class Effect:
    """A loss or a gap, as a share of the items."""

    size: Interval
    clear: bool
    """Whether it is beyond chance, allowing for the number of tests."""

    def reaches(self, least: float) -> bool:
        return self.clear and self.size.estimate >= least


@dataclass(frozen=True)
class TeamFinding:
    """The answer to one question about a team, measured out of sample."""

    effect: Interval
    matters: bool
    """Whether a fault was found that is beyond chance and large enough to act on."""
    n_items: int
    n_votes: int


def at_least_zero(figure: Interval) -> Interval:
    """For a quantity that cannot be negative. An estimate that is raised to 0 keeps its room above."""
    lift = max(-figure.estimate, 0.0)
    return Interval(estimate=figure.estimate + lift, low=max(figure.low, 0.0), high=figure.high + lift)


def few_each(votes: Votes, most: int, seed: int) -> Bools:
    """A random few of each item's votes, and at least one, so that about `most` remain in all."""
    if len(votes) <= most:
        return np.ones(len(votes), bool)
    order = np.argsort(votes.item + np.random.default_rng(seed).random(len(votes)) / 2, kind="stable")
    place = np.empty(len(votes), np.int64)
    place[order] = np.arange(len(votes)) - votes.item.searchsorted(votes.item)
    kept_by_limit = np.cumsum(np.bincount(place))
    return np.asarray(place < max(1, int(kept_by_limit.searchsorted(most, "right"))))


def _usable(batch: HeldOut) -> Bools:
    """The items that have both a vote and a truth."""
    return np.asarray((batch.y != MISSING) & (batch.votes.counts(len(batch)) > 0))


def trials_of(batches: Sequence[HeldOut], items: Ints, most: int, seed: int) -> VoteTrials:
    """Try up to about `most` of the batches' votes, of which some must have a truth. `items` names their items."""
    most = min(most, max(_FEWEST_KEPT, _MOST_CELLS // batches[0].prior.n_classes))
    starts = np.cumsum([len(batch) for batch in batches])[:-1]
    chosen = subsample(np.concatenate([_usable(batch) for batch in batches]), most, seed)
    parts = [
        _replayed(batch, names, kept, int(most * kept.sum() / chosen.sum()), seed)
        for batch, names, kept in zip(batches, np.split(items, starts), np.split(chosen, starts), strict=True)
        if kept.any()
    ]
    joined = {field.name: np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(VoteTrials)}
    joined["clusters"] = np.unique(joined["clusters"], return_inverse=True)[1]
    joined["probs"] = np.asfortranarray(joined["probs"])
    return VoteTrials(**joined)


def _replayed(batch: HeldOut, names: Ints, kept: Bools, most: int, seed: int) -> VoteTrials:
    """Replay a team that asks about every item and counts every mistake alike. Abstentions say nothing of merging."""
    all_votes, n_classes = batch.votes[kept[batch.votes.item]], batch.prior.n_classes
    votes = all_votes[few_each(all_votes, most, seed)]
    design = replace(batch.design, n_abstentions=np.zeros(len(batch), np.int64))
    run = Replay(replace(batch, votes=votes, design=design), BY_NAME["combine"], Costs(n_classes=n_classes))
    final = run.outcomes(np.ones(len(batch), bool), design.review_prob)
    prior, y = batch.prior[final.item], batch.y[final.item]
    return VoteTrials(
        item=names[final.item],
        y=y,
        vote=votes.label,
        weights=final.weight,
        clusters=design.clusters[final.item],
        probs=prior.probs,
        rho=batch.team.rho(prior),
        answer=final.action,
        confidence=pick(final.probs, final.action),
        loss=log_losses(y, final.probs),
        stated=np.full(len(y), np.nan) if votes.confidence is None else votes.confidence,
        support=_support(votes, final.action, all_votes, n_classes),
    )


def _support(votes: Votes, answer: Ints, everyone: Votes, n_classes: int) -> Floats:
    """A person's own repeated votes are no second opinion, so they are left out with the vote itself."""

    def count(keys: Ints, wanted: Ints) -> Ints:
        keys = np.sort(keys)
        return keys.searchsorted(wanted, "right") - keys.searchsorted(wanted)

    width, named = int(everyone.reviewer.max()) + 2, votes.reviewer >= 0
    pairs, own = (each.item * width + each.reviewer + 1 for each in (everyone, votes))
    n_others = count(everyone.item, votes.item) - np.where(named, count(pairs, own), 1)
    agreeing = count(everyone.item * n_classes + everyone.label, votes.item * n_classes + answer)
    agreeing -= np.where(
        named, count(pairs * n_classes + everyone.label, own * n_classes + answer), votes.label == answer
    )
    return np.where(n_others > 0, agreeing / np.maximum(n_others, 1), np.nan)
