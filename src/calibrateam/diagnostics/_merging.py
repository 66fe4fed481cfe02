"""Does merging a vote with the model's probabilities help, and can the result be trusted?

Theorems and equations are those of "Human-AI Teaming Through the Lens of Calibration". Merged probabilities can be
calibrated on the model's partition, and as a rule are not on the human's (Props. 3.1 and 3.4, Thm 3.2). Eq. 1
multiplies the model's probabilities by the human's confusion matrix. That is right if the two are independent given
the truth (Thm 3.3), and overconfident if not (Prop. 3.5).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit, ndtri

from .._base.arrays import Floats, Ints
from .._base.stored import Stored
from ..calibration._maps import floored_log, zero_floor
from ..calibration._scores import log_losses
from ..data import ScoreForm
from ..evaluation._groupings import Grouping
from ..stats._bins import bands, cell_cluster_pairs, totals
from ..stats._intervals import Interval
from ..stats._softmax import blocks, pick
from ..teaming._prior import log_odds
from ._cell_effects import CellEffectLearner, CellEffects, Factors, out_of_fold
from ._trials import FOLDS, Effect, TeamFinding, VoteTrials, at_least_zero

TEMPERATURES = 2 ** (np.array([-12, -8, -6, -4, -2, -1, 0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20]) / 8)
_NEGLIGIBLE = 0.02
"""As a share of the model's log loss, or of the disagreement between model and person."""
_FEWEST_STATED = 50
_MOST_ANSWERS = 30
_WIDER = 2**0.5
"""Folds that learn from each other can double the variance."""
_CONFIDENCE, _ANSWER, _AGREES, _CELL = range(4)


StandInKind: TypeAlias = Literal["column", "stated_confidence", "other_votes"]


# What a vote adds.


@dataclass(frozen=True)
class VoteWorth(TeamFinding):
    """The effect is the share of the model's log loss that merging one vote removes."""

    model_error: float
    team_error: float

    @property
    def status(self) -> Literal["harms", "negligible", "helps", "unclear"]:
        if self.matters:
            return "harms" if self.effect.high < -_NEGLIGIBLE else "negligible"
        return "helps" if self.effect.low > 0 else "unclear"


def vote_worth(trials: VoteTrials) -> VoteWorth:
    values = shares_removed(log_losses(trials.y, trials.probs), trials.loss, trials.weights)
    effect = trials.effect(values, float(np.sqrt(trials.mean((values - trials.mean(values)) ** 2))))
    effect = effect.model_copy(update={"high": min(effect.high, 1.0)})
    model_error, team_error = (trials.mean(answer != trials.y) for answer in (trials.model_answer, trials.answer))
    return VoteWorth(effect, effect.high < _NEGLIGIBLE, trials.n_items, len(trials), model_error, team_error)


def shares_removed(before: Floats, after: Floats, weights: Floats) -> Floats:
    """Values whose mean is the share of a loss that was removed, and which vary as that ratio does."""
    whole = max(float(np.average(before, weights=weights)), 1e-9)
    left = float(np.average(after, weights=weights)) / whole
    return np.asarray(float(np.average(before - after, weights=weights)) / whole + (left * before - after) / whole)


# Calibration on each member's partition.


@dataclass(frozen=True)
class ModelPartitionGap(TeamFinding):
    """The effect is the team's calibration error among items that the model scores alike."""


@dataclass(frozen=True)
class StandInGap:
    """The same among items alike in something logged that shows a part of what the person saw."""

    kind: StandInKind
    column: str | None
    gap: Interval
    matters: bool


@dataclass(frozen=True)
class HumanPartitionGap(TeamFinding):
    """The effect is that of the worst stand-in."""

    stand_ins: list[StandInGap]
    worst: StandInGap
    worst_is_used: bool
    """Whether the team already takes that column as a feature."""


def partition_gaps(trials: VoteTrials, columns: Sequence[Grouping], used: set[str], seed: int) -> list[TeamFinding]:
    """On the model's partition and, where anything can stand in for it, on the person's."""
    check, counts = PartitionCheck(trials, seed), (trials.n_items, len(trials))
    least, gap = min(0.01, 0.1 * trials.mean(trials.answer != trials.y)), check.on_model()
    on_model = ModelPartitionGap(gap.size, gap.reaches(least), *counts)
    if not (partitions := _stand_in_partitions(trials, columns)):
        return [on_model]
    gaps = check.on_stand_ins([cells for _, _, cells in partitions])
    stand_ins = [
        StandInGap(kind, column, gap.size, gap.reaches(least))
        for (kind, column, _), gap in zip(partitions, gaps, strict=True)
    ]
    worst = max(stand_ins, key=lambda each: (each.matters, each.gap.estimate))
    return [on_model, HumanPartitionGap(worst.gap, worst.matters, *counts, stand_ins, worst, worst.column in used)]


def _stand_in_partitions(trials: VoteTrials, columns: Sequence[Grouping]) -> list[tuple[StandInKind, str | None, Ints]]:
    found: list[tuple[StandInKind, str | None, Ints]] = []
    if (~np.isnan(trials.support)).sum() >= _FEWEST_STATED:
        # Interaction at fixed shares, since most votes agree and equal counts would lump all dissent together.
        cells = np.where(np.isnan(trials.support), 5, np.digitize(trials.support, [0.25, 0.5, 0.75, 1]))
        found.append(("other_votes", None, cells))
    if (~np.isnan(trials.stated)).sum() >= _FEWEST_STATED:
        found.append(("stated_confidence", None, bands(trials.stated, 5)))
    found += [("column", column.name, column.codes[trials.item]) for column in columns]
    return [each for each in found if np.ptp(each[2]) > 0]


def common_answers(answer: Ints) -> Ints:
    """Codes that tell the commonest answers apart, and no others."""
    rank = np.argsort(np.argsort(-np.bincount(answer), kind="stable"), kind="stable")
    return np.asarray(np.minimum(rank, _MOST_ANSWERS)[answer])


class PartitionCheck:
    """Measures E |P(right | team's probabilities, cell) - confidence|, which is Def. 2.2's error for two classes.

    Each fold's residuals take the sign that the other folds predict for them. Noise therefore adds nothing, and the
    result is a floor that rises to the true error as the log grows.
    """

    def __init__(self, trials: VoteTrials, seed: int) -> None:
        self._trials, self._folds = trials, trials.folds(seed)
        self._right, self._offset = (trials.answer == trials.y) * 1.0, log_odds(trials.confidence)
        agrees = (trials.vote == trials.answer) * 1
        self._own = bands(trials.confidence, 8), common_answers(trials.answer), agrees
        learners, terms = self._learners(Factors.of(*self._own)), [(_CONFIDENCE,), (_ANSWER,), (_CONFIDENCE, _ANSWER)]
        self._shared = [learner.refine(terms) for learner in learners]

    def on_model(self) -> Effect:
        """The model's cells are its answer and bands of its confidence."""
        trials = self._trials
        cells = 2 * bands(trials.model_confidence, 8) + (trials.model_answer == trials.answer)
        shifts = self._shifts(cells)[1]
        return self._gap(shifts, np.sign(shifts) * (self._right - trials.confidence), 1)

    def on_stand_ins(self, partitions: Sequence[Ints]) -> list[Effect]:
        """A gap is clear only where the cells tell more than the team's own probabilities do."""
        gaps = []
        for cells in partitions:
            shared, shifts = self._shifts(cells)
            beyond = np.sign(shifts - shared) * (self._right - expit(self._offset + shared))
            gaps.append(self._gap(shifts, beyond, len(partitions)))
        return gaps

    def _learners(self, factors: Factors) -> list[CellEffectLearner]:
        rows = (np.flatnonzero(self._folds != fold) for fold in range(FOLDS))
        weights, clusters = self._trials.weights, self._trials.clusters
        return [CellEffectLearner(self._right, self._offset, weights, clusters, factors, each) for each in rows]

    def _shifts(self, cells: Ints) -> tuple[Floats, Floats]:
        """Out-of-fold corrections to the log odds, without the cells and with them."""
        factors, terms = Factors.of(*self._own, cells), [(_CELL,), *((_CELL, other) for other in range(_CELL))]
        learned: list[CellEffects] = [
            learner.refine(terms, shared) for learner, shared in zip(self._learners(factors), self._shared, strict=True)
        ]
        return out_of_fold(self._shared, factors, self._folds), out_of_fold(learned, factors, self._folds)

    def _gap(self, shifts: Floats, evidence: Floats, n_tests: int) -> Effect:
        trials, signed = self._trials, np.sign(shifts) * (self._right - self._trials.confidence)
        size = at_least_zero(trials.effect(trials.mean(signed) + _WIDER * (signed - trials.mean(signed))))
        return Effect(size, size.low > 0 and trials.is_clear(evidence, _WIDER * float(ndtri(1 - 0.05 / n_tests))))


# Evidence that is counted twice.


@dataclass(frozen=True)
class Agreement:
    """The mean probability that the model gives to the class that the person voted for."""

    observed: float
    excess: Interval
    """Over what it would be if the two were independent given the truth."""

    @property
    def if_independent(self) -> float:
        return self.observed - self.excess.estimate


def agreement(trials: VoteTrials) -> Agreement:
    """The excess is E sum_k cov([vote = k], f_k | truth), which is 0 under independence.

    Class means are taken from these same rows, which shrinks a class's covariance by the sum of its clusters'
    squared shares, and the apparent noise too. Both are undone, so that many small classes do no harm.
    """
    truth = np.unique(trials.y, return_inverse=True)[1]
    rows, shares = np.arange(len(trials)), trials.weights / totals(truth, trials.weights)[truth]
    to_mean = sparse.csr_array((shares, (truth, rows)))
    votes = sparse.csr_array((np.ones(len(rows)), (rows, trials.vote)), shape=trials.probs.shape)
    mean_probs, confusion, products = to_mean @ trials.probs, (to_mean @ votes).toarray(), np.empty(len(rows))
    for at in blocks(*trials.probs.shape):
        centred = trials.probs[at] - mean_probs[truth[at]]
        products[at] = pick(centred, trials.vote[at]) - np.einsum("nk,nk->n", centred, confusion[truth[at]])

    part, class_of_part = cell_cluster_pairs(truth, trials.clusters)
    kept = (1 - totals(class_of_part, totals(part, shares) ** 2))[truth]
    undo = np.where(kept > 1e-6, 1 / np.maximum(kept, 1e-6), 0)
    products *= undo
    mean = trials.mean(products)
    widened = (products - mean) * np.sqrt(np.maximum(undo, 1))
    excess = trials.effect(mean + widened - trials.mean(widened), 0.5)
    return Agreement(trials.mean(pick(trials.probs, trials.vote)), excess)


def answer_agreement(trials: VoteTrials, *, only_wrong: bool = False) -> Agreement:
    """How often the vote is the model's answer or, with `only_wrong`, is that and a mistake."""
    answers = np.arange(trials.probs.shape[1]) == trials.model_answer[:, None]
    if only_wrong:
        answers &= (trials.model_answer != trials.y)[:, None]
    return agreement(replace(trials, probs=answers.astype(np.float64)))


class LossByTemperature(Stored):
    """Log loss by the temperature of the recalibrated model: alone, and multiplied by the confusion matrix."""

    temperatures: list[float]
    model: list[Interval]
    team: list[Interval]
    model_best: float
    team_best: float
    cost: Interval
    """What the product loses at the model's best temperature against its own, with both chosen on other folds."""


def temperature_sweep(trials: VoteTrials, seed: int) -> LossByTemperature:
    folds, floor = trials.folds(seed), zero_floor(trials.probs)
    losses = np.empty((2, len(TEMPERATURES), len(trials)))
    for fold in range(FOLDS):
        confusion, held = _SmoothedConfusion(trials, np.flatnonzero(folds != fold)), np.flatnonzero(folds == fold)
        for block in blocks(len(held), trials.probs.shape[1]):
            rows = held[block]
            losses[:, :, rows] = _losses(
                floored_log(trials.probs[rows], floor), confusion.of(trials.vote[rows]), trials.y[rows]
            )
    cost = np.zeros(len(trials))
    for fold in range(FOLDS):
        for_model, for_team = _best(losses, trials.weights * (folds != fold))
        cost[folds == fold] = (losses[1, for_model] - losses[1, for_team])[folds == fold]
    model, team = ([trials.effect(row, 0) for row in member] for member in losses)
    model_best, team_best = TEMPERATURES[_best(losses, trials.weights)].tolist()
    return LossByTemperature(
        temperatures=TEMPERATURES.tolist(),
        model=model,
        team=team,
        model_best=model_best,
        team_best=team_best,
        cost=trials.effect(cost, 0),
    )


def _best(losses: Floats, weights: Floats) -> Ints:
    """Where the temperature makes no difference, it is 1."""
    return np.asarray((losses @ weights / weights.sum() + 1e-9 * np.abs(np.log(TEMPERATURES))).argmin(axis=1))


def _losses(logs: Floats, likelihood: Floats, y: Ints) -> Floats:
    logs -= logs.max(axis=1, keepdims=True)
    own, evidence = pick(logs, y), np.log(pick(likelihood, y))
    losses = np.empty((2, len(TEMPERATURES), len(y)))
    for index, temperature in enumerate(TEMPERATURES):
        mass = np.exp(logs / temperature)
        losses[0, index] = np.log(mass.sum(axis=1)) - own / temperature
        losses[1, index] = np.log(np.einsum("nk,nk->n", mass, likelihood)) - own / temperature - evidence
    return losses


class _SmoothedConfusion:
    """P(vote | truth), where each class has as many prior votes as there are classes, at the overall accuracy."""

    def __init__(self, trials: VoteTrials, rows: Ints) -> None:
        k, vote, y, weights = trials.probs.shape[1], trials.vote[rows], trials.y[rows], trials.weights[rows]
        weights = weights * weights.sum() / (weights @ weights)
        self._counts = sparse.csr_array((weights, (vote, y)), shape=(k, k))
        self._sizes = totals(y, weights, k) + k
        accuracy = (weights @ (vote == y) + 1) / (weights.sum() + 2)
        self._right, self._wrong = k * accuracy, k * (1 - accuracy) / (k - 1)

    def of(self, vote: Ints) -> Floats:
        """(votes, classes)."""
        counts = self._counts[vote].toarray() + self._wrong
        counts[np.arange(len(vote)), vote] += self._right - self._wrong
        return np.asfortranarray(counts / self._sizes)


@dataclass(frozen=True)
class DoubleCounting(TeamFinding):
    """The effect is the excess of `agreement`."""

    agreement: Agreement
    of_answers: bool
    """Only the model's top class was logged, so `agreement` is with that alone."""
    shared_mistakes: Agreement
    sweep: LossByTemperature | None


def double_counting(trials: VoteTrials, form: ScoreForm, sweep: LossByTemperature | None = None) -> DoubleCounting:
    found = answer_agreement(trials) if form == "top" else agreement(trials)
    matters = found.excess.low > 0 and found.excess.estimate >= _NEGLIGIBLE * (1 - found.if_independent)
    shared = answer_agreement(trials, only_wrong=True)
    return DoubleCounting(found.excess, matters, trials.n_items, len(trials), found, form == "top", shared, sweep)
