"""Checks of the labels themselves: classes that are swapped, reviewers who are mostly wrong, and a model that knew."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaincinv

from .._base.arrays import MISSING, Floats, Ints
from ..data import ReviewLog
from ..teaming._design import FEWEST_TRUTHS
from ._log_checks import Caution

_FALSE_ALARMS = 0.001
_NEARLY_NEVER = 0.2
_SURE = 0.8
"""Where there is no truth, an answer of the model's with this confidence stands in for one."""
_MOST_CLASSES = 2000


@dataclass(frozen=True)
class SwappedLabels(Caution):
    """One source mostly says the second class of each pair where another says the first, and the pairs form cycles."""

    source: Literal["votes", "scores", "truth", "votes or scores"]
    pairs: list[tuple[str, str]]


@dataclass(frozen=True)
class WrongReviewers(Caution):
    """Reviewers who do clearly worse than guessing, or are nearly always wrong; the worst first."""

    names: list[str]
    accuracies: list[float]
    n_votes: list[int]
    by_truth: bool
    """False where they could be compared only with the model's confident answers."""


@dataclass(frozen=True)
class ModelSawLabels(Caution):
    """The model departs from some labels far less often than its own scores expect."""

    labels: Literal["votes", "truths"]
    error: float
    expected_error: float


@dataclass(frozen=True)
class _Pairs:
    """Labels beside those that they are judged by."""

    given: Ints
    standard: Ints
    weights: Floats

    def upper_bounds(self, group: Ints, n_groups: int, hit: np.ndarray) -> tuple[Floats, Floats]:
        """Each group's rate of hits, and Clopper and Pearson's bound on it at Kish's effective count."""
        mass, squares, hits = (
            np.bincount(group, each, n_groups) for each in (self.weights, self.weights**2, self.weights * hit)
        )
        count, rate = mass**2 / np.maximum(squares, 1e-300), hits / np.maximum(mass, 1e-300)
        level = 1 - _FALSE_ALARMS / max(int(np.count_nonzero(mass)), 1)
        return rate, betaincinv(rate * count + 1, np.maximum((1 - rate) * count, 1e-9), level)

    def swaps(self, k: int) -> list[tuple[int, int]]:
        """The cycles of classes in which each is mostly taken for the next, if that is clear over the whole cycle."""
        table = np.bincount(self.standard * k + self.given, self.weights, k * k).reshape(k, k)
        usual = np.where(2 * table.max(axis=1) > table.sum(axis=1), table.argmax(axis=1), np.arange(k))
        reached, cycle = usual, np.arange(k)
        for _ in range(k):
            reached = usual[reached]
            cycle = np.minimum(cycle[usual], cycle)
        swapped = np.isin(np.arange(k), reached) & (usual != np.arange(k))
        _, otherwise = self.upper_bounds(cycle[self.standard], k, self.given != usual[self.standard])
        return [(int(each), int(usual[each])) for each in np.flatnonzero(swapped & (otherwise[cycle] < 0.4))]


def check_labels(log: ReviewLog) -> list[Caution]:
    votes, answer, known = log.votes, log.probs.argmax(axis=1), log.truth != MISSING
    weights = known / np.where(known, 1 if log.truth_prob is None else log.truth_prob, 1)
    sure = ~known & (log.probs.max(axis=1) >= _SURE)
    by_truth = _Pairs(votes.label, log.truth[votes.item].clip(0), weights[votes.item] * votes.shares())
    by_model = _Pairs(votes.label, answer[votes.item], sure[votes.item] * votes.shares())
    swapped = list(_swapped_labels(log, by_truth, by_model, _Pairs(answer, log.truth.clip(0), weights)))
    return swapped or [*_wrong_reviewers(log, by_truth, by_model), *_model_saw_labels(log)]


def _swapped_labels(log: ReviewLog, by_truth: _Pairs, by_model: _Pairs, model: _Pairs) -> Iterator[Caution]:
    if (k := len(log.classes)) > _MOST_CLASSES:
        return

    def named(pairs: list[tuple[int, int]]) -> list[tuple[str, str]]:
        return [(log.classes[one], log.classes[other]) for one, other in pairs]

    in_votes, in_scores = by_truth.swaps(k), model.swaps(k)
    if in_votes and in_votes == in_scores:
        yield SwappedLabels("truth", named(in_votes))
        return
    if in_votes:
        yield SwappedLabels("votes", named(in_votes))
    if in_scores:
        yield SwappedLabels("scores", named(in_scores))
    is_unjudged = not (in_votes or in_scores) and np.count_nonzero(by_truth.weights) < FEWEST_TRUTHS
    if is_unjudged and (between := by_model.swaps(k)):
        yield SwappedLabels("votes or scores", named(between))


def _wrong_reviewers(log: ReviewLog, by_truth: _Pairs, by_model: _Pairs) -> Iterator[Caution]:
    names, votes = log.vocabulary.reviewers, log.votes
    if len(names) < 2:
        return
    who, unjudged = np.where(votes.reviewer == MISSING, len(names), votes.reviewer), np.ones(len(names) + 1, bool)
    unjudged[-1] = False
    for pairs in (by_truth, by_model):
        right = pairs.given == pairs.standard
        accuracy, at_best = pairs.upper_bounds(who, len(unjudged), right)
        counts = np.bincount(who[pairs.weights > 0], minlength=len(unjudged))
        # Where everybody is seldom right, the task is hard or the model is wrong, and nobody stands out.
        is_possible = counts.any() and np.median(accuracy[counts > 0]) >= 0.5
        bar = max(1 / len(log.classes), _NEARLY_NEVER) if is_possible else (pairs is by_truth) / len(log.classes)
        if len(found := np.flatnonzero(unjudged & (at_best < bar))):
            found = found[np.argsort(accuracy[found], kind="stable")]
            listed = [names[code] for code in found]
            yield WrongReviewers(listed, accuracy[found].tolist(), counts[found].tolist(), pairs is by_truth)
        unjudged &= (counts < FEWEST_TRUTHS) & (at_best >= bar)


def _model_saw_labels(log: ReviewLog) -> Iterator[Caution]:
    """A model that was trained on labels repeats them, even where its scores are in doubt.

    People err too, so on new items the votes go against a model about as often as the truth does, or more. That
    tells training on the votes from mere underconfidence. Truths have no such witness, and the bar for them is higher.
    """
    votes, answer, doubt = log.votes, log.probs.argmax(axis=1), 1 - log.probs.max(axis=1)
    known, voted = log.truth != MISSING, votes.counts(len(log)) > 0
    if known.sum() < FEWEST_TRUTHS:
        return

    def at_most(count: float) -> float:
        return float(count + 3 * np.sqrt(count) + 3)

    wrong, expected = float((answer != log.truth)[known].sum()), float(doubt[known].sum())
    if at_most(wrong) < 0.1 * expected and wrong < 0.01 * known.sum():
        yield ModelSawLabels("truths", wrong / known.sum(), expected / known.sum())
    elif voted.any() and not log.ballots.only_assisted:
        against = float(votes.shares() @ (votes.label != answer[votes.item]))
        if at_most(against) < 0.5 * doubt[voted].sum() * min(1, (wrong - np.sqrt(wrong)) / max(expected, 1e-12)):
            yield ModelSawLabels("votes", against / voted.sum(), float(doubt[voted].mean()))
