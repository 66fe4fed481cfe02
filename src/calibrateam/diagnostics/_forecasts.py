"""What an audit judges: the probabilities of a model, or of a deployed team, on the items that have a truth."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from ..calibration._inputs import top_label
from ..data import ReviewLog
from ..evaluation._replay import Outcomes, replay
from ..policy._decisions import asked_as_planned
from ..policy._format import PolicyFile
from ..policy._step import without_reviews
from ..stats._softmax import take
from ..teaming._costs import Costs
from ..teaming._design import Design
from ._trials import few_each

_MOST_TRIALS = 1_000_000


@dataclass(frozen=True)
class Forecasts:
    """One row an item or, where a team asked a person, one a vote."""

    item: Ints
    truth: Ints
    distribution: Floats | None
    """(rows, classes). None where the log has only the top class and its confidence."""
    answer: Ints
    right: Floats
    """A fraction where classes tie for the top."""
    confidence: Floats
    weights: Floats
    clusters: Ints
    """Codes from 0."""

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, rows: Ints) -> "Forecasts":
        parts = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "distribution"}
        parts = {name: values[rows] for name, values in parts.items()}
        parts["clusters"] = np.unique(parts["clusters"], return_inverse=True)[1]
        return Forecasts(distribution=None if self.distribution is None else take(self.distribution, rows), **parts)

    @cached_property
    def n_items(self) -> int:
        return int(np.count_nonzero(np.bincount(self.item)))

    @property
    def event(self) -> Literal["class", "answer"]:
        """What the audited probability is of: the second of two classes, or that the answer is right."""
        return "class" if self.distribution is not None and self.distribution.shape[1] == 2 else "answer"

    @cached_property
    def outcome(self) -> Floats:
        return self.truth.astype(np.float64) if self.event == "class" else self.right

    @cached_property
    def score(self) -> Floats:
        return self.confidence if self.distribution is None or self.event == "answer" else self.distribution[:, 1]

    def swapped(self) -> "Forecasts":
        """With the two classes in the other order."""
        assert self.distribution is not None
        return replace(self, truth=1 - self.truth, distribution=np.asfortranarray(self.distribution[:, ::-1]))

    def labelled(self, most_classes: float = np.inf) -> tuple[Ints, Floats]:
        """Labels and probabilities: of the classes or, failing that, of the answer being wrong or right."""
        if self.distribution is not None and self.distribution.shape[1] <= most_classes:
            return self.truth, self.distribution
        labels = np.where(self.right % 1 == 0, self.right, self.answer == self.truth).astype(np.int64)
        return labels, np.array([1 - self.confidence, self.confidence]).T

    def drawn(self, share: float | Floats, seed: int) -> Ints:
        """The rows of a random share of the clusters. Where the share varies by row, it is each row's chance."""
        ranks = np.random.default_rng(seed).permutation(self.clusters.max() + 1)
        return np.flatnonzero((ranks[self.clusters] + 0.5) / len(ranks) < np.maximum(share, 20 / len(ranks)))

    def sampled(self, most: int, seed: int) -> "Forecasts":
        """About so many rows, in whole clusters."""
        return self if len(self) <= most else self[self.drawn(most / len(self), seed)]

    def sampled_keeping_mistakes(self, most: int, seed: int) -> "Forecasts":
        """About so many rows, of which up to half are wrong answers, weighted to stand for all."""
        if len(self) <= most:
            return self
        wrong = self.right < 1
        chance = np.minimum(1, most / 2 / np.maximum(np.where(wrong, wrong.sum(), (~wrong).sum()), 1))
        chance = np.maximum(chance, 20 / (self.clusters.max() + 1)).clip(max=1)
        return replace(self, weights=self.weights / chance)[self.drawn(chance, seed)]


def model_forecasts(log: ReviewLog, design: Design) -> Forecasts:
    items = np.flatnonzero(log.truth != MISSING)
    probs, truth = log.probs if len(items) == len(log) else take(log.probs, items), log.truth[items]
    right, confidence = top_label(truth, probs)
    if log.form == "top":
        # The reader lifts a confidence below 1 / classes to keep its class on top. The stated one is audited.
        stated = ((confidence - 1 / len(log.classes)) * 1e3 - 1e-3).round(9)
        confidence = np.minimum(confidence, stated).clip(min=0)
    return _forecasts(log, items, probs, probs.argmax(axis=1), right, confidence, 1 / design.truth_prob[items])


def _forecasts(
    log: ReviewLog, items: Ints, probs: Floats, answers: Ints, right: Floats, confidence: Floats, weights: Floats
) -> Forecasts:
    clusters = np.unique(log.clusters[items], return_inverse=True)[1]
    distribution = None if log.form == "top" else probs
    # Rounding makes 1 - 0.07 tie with 0.93.
    return Forecasts(items, log.truth[items], distribution, answers, right, confidence.round(15), weights, clusters)


def _review_chance(log: ReviewLog, design: Design, waits: Bools) -> Floats:
    """Among the items that a policy asks about. Chances that are estimated from the whole log blur at its cutoff."""
    chance, seen = design.review_prob, log.reviewed[waits]
    if log.review_prob is not None or design.jointly_sampled.any() or not seen.any():
        return chance
    if seen.all():
        return np.ones(len(log))
    return np.asarray(chance * (1 / chance[waits][seen]).sum() / np.count_nonzero(chance[waits]))


def policy_forecasts(policy: PolicyFile, log: ReviewLog, design: Design, seed: int) -> tuple[Forecasts, Bools]:
    """The final answers of a policy's replay, and the items that it sends for review."""
    run, costs = replay(policy, log, design), policy.costs
    asked = asked_as_planned(policy, without_reviews(log), run.priority)
    waits = asked & (len(log.votes) > 0)
    final = run.outcomes(waits, _review_chance(log, design, waits), lambda votes: few_each(votes, _MOST_TRIALS, seed))
    if not len(final.item):
        raise log.items.table.error(
            "the policy sends every item that has a truth for review, and none of them has a vote. Add the votes, or "
            "leave out --policy to audit the model."
        )
    return final_forecasts(log, final, costs), asked


def final_forecasts(log: ReviewLog, final: Outcomes, costs: Costs) -> Forecasts:
    right = 1 - costs.wrong(log.truth[final.item], final.action)
    confidence = costs.confidence(final.probs, final.action).clip(max=1)
    return _forecasts(log, final.item, final.probs, final.action, right, confidence, final.weight)
