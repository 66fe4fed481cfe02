"""Recognising truths that were recorded because of what they are: only positives, only appeals, only disputes.

No weighting by the scores can make up for such a choice. Every test here needs two things at once. The items with a
truth, weighted by their logged chances, must differ from the log in something that all items show, which a random
sample does not however rare a class or miscalibrated the model. And their truths must be such as no choice by the
scores alone would give.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.special import logit

from .._base.arrays import MISSING, Bools, Floats
from ..data import ReviewLog
from ._log_checks import Caution

_CLEAR = 3.5
"""Standard errors."""
_FEWEST_EXPECTED = 10
_FEWEST_REVIEWS = 50
_RANK_SD = 12**-0.5
_BAND_EDGES = np.linspace(-7, 21, 561)
"""Of the log odds of the confidence. They are fixed, so that the tallies of batches add up."""


@dataclass(frozen=True)
class SelectedTruth(Caution):
    """The truths are no sample of the items."""

    n_truths: int


@dataclass(frozen=True)
class ClassLeftOut(SelectedTruth):
    """A class is all but absent from the truths, and the items that the model puts in it seldom have one."""

    name: str
    n_named: int
    answer_share: float


@dataclass(frozen=True)
class OnlyMistakes(SelectedTruth):
    """Wrong answers got a truth far more often than right ones, as with appeals."""

    error: float
    expected_error: float


@dataclass(frozen=True)
class OnlyDisagreements(SelectedTruth):
    """Items have a truth where a vote went against the model, and hardly anywhere else."""

    agreeing_share: float
    """Of the reviewed items."""


@dataclass(frozen=True)
class TruthSetAside(Caution):
    """A plan was made without these truths."""

    selection: SelectedTruth


@dataclass(frozen=True)
class TruthIgnored(Caution):
    """An estimate was not corrected by these truths."""

    selection: SelectedTruth


@dataclass(frozen=True)
class CellCounts:
    """For each cell of some partition of the items: how many it has, and how many of them have a truth."""

    items: Floats
    truths: Floats
    weights: Floats
    """The truths, each weighted by the inverse of its logged chance."""
    squared_weights: Floats

    @classmethod
    def of(cls, cell: np.ndarray, n_cells: int, among: Bools, weights: Floats) -> Self:
        values = (np.ones(len(weights)), weights > 0, weights, weights**2)
        return cls(*(np.bincount(cell, among * each, n_cells).astype(np.float64) for each in values))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    def surplus(self, values: Floats) -> float:
        """By how many standard errors the items with a truth have a greater mean of a value than all items."""
        if not self.weights.any():
            return 0
        deviation = values - np.average(values, weights=self.items)
        if_random = np.average(deviation**2, weights=self.items) * self.squared_weights.sum()
        variance = max(if_random, self.squared_weights @ deviation**2, 1e-12)
        return float(self.weights @ deviation / np.sqrt(variance))


@dataclass(frozen=True)
class TruthTally:
    """The counts that the tests need, over the items that had some chance of a truth. Tallies of batches add up."""

    by_answer: CellCounts
    by_confidence: CellCounts
    """Apart for the items without a vote, those on which every vote agrees with the model, and the others."""
    by_dispute: CellCounts
    """Of the reviewed items: those on which every vote agrees with the model, and the others."""
    faultless: CellCounts
    """In the cells of `by_confidence`, the items whose truth shows that neither the model nor a vote was wrong."""
    named: Floats
    """(3, classes): how often the truths name each class, how often the scores expect them to, and the votes do."""
    mistakes: Floats
    """Among the truths: the model's, those that its scores expect, and those that every vote shares."""

    @classmethod
    def of(cls, log: ReviewLog, among: Bools | None = None) -> Self:
        n, k, votes = len(log), len(log.classes), log.votes
        chance = np.ones(n) if log.truth_prob is None else log.truth_prob
        among = (chance > 0) & (True if among is None else among)
        known = among & (log.truth != MISSING)
        weights = known / np.where(known, chance, 1)
        answer, confidence = log.probs.argmax(axis=1), log.probs.max(axis=1)
        band, n_bands = _BAND_EDGES.searchsorted(logit(confidence.clip(0, 1))), len(_BAND_EDGES) + 1
        voted, disputed = votes.counts(n) > 0, votes.mean(votes.label != answer[votes.item], n) > 0
        cell, n_cells = (1 * voted + disputed) * n_bands + band, 3 * n_bands
        wrong = known & (answer != log.truth)
        named = [
            np.bincount(log.truth[known], minlength=k),
            known @ log.probs,
            np.bincount(votes.label, votes.shares() * among[votes.item], k),
        ]
        return cls(
            by_answer=CellCounts.of(answer, k, among, weights),
            by_confidence=CellCounts.of(cell, n_cells, among, weights),
            by_dispute=CellCounts.of(disputed, 2, among & voted, weights),
            faultless=CellCounts.of(cell, n_cells, known & ~wrong & ~disputed, weights),
            named=np.array(named, np.float64),
            mistakes=np.array([wrong.sum(), known @ (1 - confidence), (wrong & voted & ~disputed).sum()]),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    @property
    def n_truths(self) -> int:
        return round(float(self.by_answer.truths.sum()))

    def selection(self, classes: tuple[str, ...]) -> SelectedTruth | None:
        if not _FEWEST_EXPECTED <= self.n_truths < self.by_answer.items.sum():
            return None
        return self._class_left_out(classes) or self._only_disagreements() or self._only_mistakes()

    def _class_left_out(self, classes: tuple[str, ...]) -> ClassLeftOut | None:
        truths, expected, votes = self.named
        answer_share = self.by_answer.items / self.by_answer.items.sum()
        suspect = (self.n_truths * answer_share >= _FEWEST_EXPECTED) & (truths <= expected / 10)
        if votes.sum() >= _FEWEST_REVIEWS:
            suspect &= votes / votes.sum() >= np.minimum(answer_share, expected / self.n_truths) / 2
        for k in np.flatnonzero(suspect)[np.argsort(-answer_share[suspect], kind="stable")]:
            if self.by_answer.surplus((np.arange(len(classes)) == k) * 1.0) < -_CLEAR:
                return ClassLeftOut(self.n_truths, classes[k], round(truths[k]), float(answer_share[k]))
        return None

    def _only_disagreements(self) -> OnlyDisagreements | None:
        reviewed = self.by_dispute
        if reviewed.truths[1] < 0.9 * self.n_truths or reviewed.surplus(np.array([0.0, 1.0])) < _CLEAR:
            return None
        if self.mistakes[0] > 0.95 * self.n_truths:
            return None  # The disputes that the model won are missing too.
        agreeing_share = float(reviewed.items[0] / reviewed.items.sum())
        is_absent = reviewed.weights[0] < 0.05 * agreeing_share * reviewed.weights.sum()
        return OnlyDisagreements(self.n_truths, agreeing_share) if is_absent else None

    def _only_mistakes(self) -> OnlyMistakes | None:
        """Mistakes lie where the model is in doubt, so a choice of mistakes lowers the chosen items' confidence.

        A choice by the scores does that too, but to right and wrong answers alike. Here the right ones must be as
        confident as any, or else the answers on which model and reviewers agree must be wrong more often than not.
        Disputes lie in doubt as well, and may be checked more often, so items are ranked among those like them in that.
        """
        (wrong, expected, shared), n, counts = self.mistakes, self.n_truths, self.by_confidence.items.reshape(3, -1)
        rank = ((counts.cumsum(axis=1) - counts / 2) / np.maximum(counts.sum(axis=1, keepdims=True), 1)).ravel()
        in_doubt = self.by_confidence.surplus(rank) < -_CLEAR
        disputed = self.by_dispute.surplus(np.array([0.0, 1.0])) > _CLEAR
        least_error = (wrong - 2 * np.sqrt(wrong * (1 - wrong / n) + 1)) / n
        if least_error * (n - expected) < 2 * expected * (1 - least_error):
            return None
        right = self.faultless
        right_in_doubt = right.weights @ (rank - 0.5) < -_RANK_SD * np.sqrt(right.squared_weights.sum())
        n_agreed = self.by_dispute.truths[0]
        agreed_and_wrong = shared > n_agreed / 2 + np.sqrt(n_agreed) + 1
        if (in_doubt and not right_in_doubt) or ((in_doubt or disputed) and agreed_and_wrong):
            return OnlyMistakes(n, float(wrong / n), float(expected / n))
        return None


def without_misleading_truth(log: ReviewLog) -> tuple[ReviewLog, list[Caution]]:
    """The log to learn from. Settled disagreements stay, since the votes show why they were chosen."""
    if (found := selected_truth(log)) is None:
        return log, []
    selection, items = found
    if isinstance(selection, OnlyDisagreements):
        return log, [selection]
    return without_truth(log, items), [TruthSetAside(selection)]


def in_complete_files(log: ReviewLog) -> Bools:
    """The items of the files in which every item has its truth."""
    file = log.items.table.rows.which[log.items.first_row]
    return ~np.isin(file, np.unique(file[log.truth == MISSING]))


def selected_truth(log: ReviewLog) -> tuple[SelectedTruth, Bools] | None:
    """What is wrong with a log's truths, and the items of which that holds.

    A file in which every item has its truth, such as a pilot, would hide a choice in the others. So those come first.
    """
    if not (incomplete := ~in_complete_files(log)).any():
        return None
    for among in [incomplete, *[np.ones(len(log), bool)] * (not incomplete.all())]:
        if found := TruthTally.of(log, among).selection(log.classes):
            return found, among
    return None


def without_truth(log: ReviewLog, items: Bools) -> ReviewLog:
    """The log as if these items never had a truth."""
    return replace(log, truth=np.where(items, MISSING, log.truth), truth_prob=None)
