"""Fitting the reviewer model by penalised likelihood, with effects that are shrunk by empirical Bayes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._base.arrays import Floats, Ints
from .._base.votes import Votes
from ..stats._fitting import fit_logistic, fit_many, fit_softmax
from ..stats._softmax import cells, pick, softmax_and_normaliser
from ._prior import Prior, log_odds
from ._reviewers import (
    AccuracyModel,
    ConfusionModel,
    EffectTable,
    ReviewerMix,
    StatedConfidenceModel,
    bounded,
    stated_runners_up,
)

_SMALL_TABLE = 10_000
_SDS = np.geomspace(0.02, 3, 30)
_COEFFICIENT_MEAN = np.array([1.0, 0, 0, 0, 0, 0])
_COEFFICIENT_SD = np.array([2.0, 0.3, 0.3, 0.3, 1.0, 0.2])
_FAMILY_SDS = np.array([0.4, 0.05, 0.5, 0.25])
"""First guesses at the spread of the class effects, class slopes, skills and interactions."""
_SLOPE_SD = _CLASS_SD = _REVIEWER_SD = 0.5
_KNOTS = (0.02, 0.25, 0.5, 0.75, 0.98)
_FEWEST_STATED = 20


def likely_sd(scores: Floats, information: Floats, guess: float) -> float:
    """The spread of a family of effects, by empirical Bayes, staying near `guess` where the data is thin.

    Each effect's likelihood is taken as Gaussian, with the given score and information at an effect of 0.
    """
    variance = _SDS[:, None] ** 2
    widening = 1 + variance * information
    evidence = (scores**2 * variance / widening - np.log(widening)).sum(axis=1) / 2
    return float(_SDS[np.argmax(evidence - np.log(_SDS / guess) ** 2 / 2)])


@dataclass(frozen=True)
class _AccuracyRegression:
    """The logistic regression behind an AccuracyModel: a row for each vote, and its columns in five families."""

    matrix: sparse.csr_array
    right: Floats
    weights: Floats
    sizes: list[int]
    pairs: Ints

    @classmethod
    def of(cls, prior: Prior, y: Ints, votes: Votes, weights: Floats, n_reviewers: int) -> Self:
        k, n, truth = prior.n_classes, len(votes), y[votes.item]
        odds, logged_odds = (log_odds(pick(probs, y))[votes.item] for probs in (prior.probs, prior.logged))
        top_odds = log_odds(prior.probs.max(axis=1))[votes.item]
        coefficients = np.column_stack(
            [np.ones(n), odds, np.maximum(odds, 0), logged_odds, prior.entropy[votes.item], top_odds]
        )
        every, named = np.arange(n), np.flatnonzero(votes.reviewer >= 0)
        pairs, pair = np.unique(votes.reviewer[named] * k + truth[named], return_inverse=True)
        families = [
            sparse.csr_array(coefficients),
            sparse.csr_array((np.ones(n), (every, truth)), shape=(n, k)),
            sparse.csr_array((odds, (every, truth)), shape=(n, k)),
            sparse.csr_array((np.ones(len(named)), (named, votes.reviewer[named])), shape=(n, n_reviewers)),
            sparse.csr_array((np.ones(len(named)), (named, pair)), shape=(n, len(pairs))),
        ]
        sizes = [family.shape[1] for family in families]
        return cls(sparse.hstack(families, format="csr"), (votes.label == truth) * 1.0, weights, sizes, pairs)

    def split(self, point: Floats) -> list[Floats]:
        return np.split(point, np.cumsum(self.sizes)[:-1])

    def information(self, point: Floats) -> Floats:
        chance = expit(self.matrix @ point)
        return np.asarray((self.weights * chance * (1 - chance)) @ self.matrix.power(2))

    @property
    def prior_mean(self) -> Floats:
        return np.concatenate([_COEFFICIENT_MEAN, np.zeros(sum(self.sizes[1:]))])

    @cached_property
    def _columns(self) -> tuple[Floats, sparse.csr_array]:
        """The first family, transposed, which is quicker to multiply when dense; and the others."""
        return np.ascontiguousarray(self.matrix[:, : self.sizes[0]].toarray().T), self.matrix[:, self.sizes[0] :]

    def fit(self, rows: Ints, sds: Floats, start: Floats, information: Floats) -> Floats:
        """`information` is that of all the votes, at the start."""
        dense, effects = self._columns[0].take(rows, axis=1), self._columns[1][rows]
        by_effect, right, weights = effects.T, self.right[rows], self.weights[rows]

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            odds = point[: len(dense)] @ dense + effects @ point[len(dense) :]
            lesser_odds = np.exp(-np.abs(odds))
            loss = weights @ (np.log1p(lesser_odds) + np.maximum(odds, 0) - right * odds)
            errors = weights * (np.maximum(lesser_odds, odds > 0) / (1 + lesser_odds) - right)
            return float(loss), np.concatenate([dense @ errors, by_effect @ errors])

        sd = np.concatenate([_COEFFICIENT_SD, np.repeat(sds, self.sizes[1:])])
        curvature = information * len(rows) / max(len(self.right), 1)
        return fit_many(loss_and_gradient, start, curvature, self.prior_mean, sd)


def fit_accuracy(
    prior: Prior, y: Ints, votes: Votes, weights: Floats, n_reviewers: int, subsets: list[Ints]
) -> list[AccuracyModel]:
    """Fit a model on each subset of the votes. How hard to shrink is learned once, from all of them."""
    regression = _AccuracyRegression.of(prior, y, votes, weights, n_reviewers)
    start = regression.prior_mean
    point = regression.fit(np.arange(len(votes)), _FAMILY_SDS, start, regression.information(start))
    information = regression.information(point)
    scores = (weights * (regression.right - expit(regression.matrix @ point))) @ regression.matrix + information * point
    families = zip(regression.split(scores)[1:], regression.split(information)[1:], _FAMILY_SDS, strict=True)
    sds = np.array([likely_sd(*family) for family in families])

    models = []
    for rows in subsets:
        fitted = regression.fit(rows, sds, point, information)
        coefficients, class_effect, class_slope, skill, interaction = regression.split(fitted)
        reviewer = votes.reviewer[rows]
        marginal = np.array([0.0, 1.0])
        if n_reviewers and len(rows):
            without_reviewer = (
                regression.matrix @ np.where(np.arange(len(fitted)) < sum(regression.sizes[:3]), fitted, 0)
            )[rows]
            ones = np.ones(len(rows))
            marginal = fit_logistic(
                [ones, without_reviewer], regression.right[rows].astype(np.int64), weights[rows], marginal, [0.5, 0.1]
            )
        n_votes = np.bincount(reviewer[reviewer >= 0], minlength=n_reviewers)
        interaction = interaction * (n_votes > 0)[regression.pairs // prior.n_classes]
        models.append(
            AccuracyModel(
                coefficients=coefficients,
                class_effect=class_effect,
                class_slope=class_slope,
                skill=bounded(skill) * (n_votes > 0),
                interaction=EffectTable.of((n_reviewers, prior.n_classes), regression.pairs, interaction),
                n_votes=n_votes.astype(np.float64),
                marginal=marginal,
            )
        )
    return models


def _cells_to_fit(shape: tuple[int, int], seen: Ints) -> Ints:
    """Every cell of a small table; of a large one, only the cells that were seen."""
    return np.arange(shape[0] * shape[1]) if shape[0] * shape[1] <= _SMALL_TABLE else np.unique(seen)


class _EffectColumns:
    """Adds rows of a table of effects to the scores, and gathers the gradient of its fitted cells."""

    def __init__(self, rows: Ints, shape: tuple[int, int], seen: Ints) -> None:
        self.shape, self.cells = shape, _cells_to_fit(shape, seen)
        # For each fitted cell, the places in the flattened scores that it is added to.
        per_row = sparse.csr_array((np.ones(len(self.cells)), (self.cells // shape[1], np.arange(len(self.cells)))),
                                   shape=(shape[0] + 1, len(self.cells)))  # fmt: skip
        placed = per_row[rows].tocsc()
        places = np.repeat(self.cells % shape[1] * len(rows), np.diff(placed.indptr)) + placed.indices
        self._by_cell = sparse.csr_array((placed.data, places, placed.indptr), (len(self.cells), shape[1] * len(rows)))
        self._by_place = self._by_cell.T

    def add(self, flat_scores: Floats, values: Floats) -> None:
        flat_scores += self._by_place @ values

    def gather(self, flat: Floats) -> Floats:
        return np.asarray(self._by_cell @ flat)


def fit_confusion(
    prior: Prior, y: Ints, votes: Votes, weights: Floats, n_reviewers: int, subsets: list[Ints]
) -> list[ConfusionModel]:
    """Fit a model on the wrong votes in each subset of the votes."""
    k = prior.n_classes
    # With two classes there is only one way to be wrong.
    wrong = np.flatnonzero(votes.label != y[votes.item]) if k > 2 else np.arange(0)
    subsets = [np.intersect1d(wrong, rows, assume_unique=True) for rows in subsets]
    return [_fit_confusion(prior, y, votes[rows], weights[rows], n_reviewers) for rows in subsets]


def _fit_confusion(all_items: Prior, y: Ints, votes: Votes, weights: Floats, n_reviewers: int) -> ConfusionModel:
    prior, truth, k, n = all_items[votes.item], y[votes.item], all_items.n_classes, len(votes)
    named = votes.reviewer >= 0
    mixed_up = np.concatenate([truth * k + votes.label, votes.label * k + truth])
    pairs = _EffectColumns(truth, (k, k), mixed_up)
    reviewers = _EffectColumns(votes.reviewer, (n_reviewers if n else 0, k), (votes.reviewer * k + votes.label)[named])
    mirror = pairs.cells.searchsorted(pairs.cells % k * k + pairs.cells // k)
    sizes = [2, k, len(mirror), len(reviewers.cells)]
    families = [slice(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes), strict=True)]
    predictors = [logs - pick(logs, votes.label)[:, None] for logs in (prior.log_probs, prior.log_logged)]
    true_cells, voted_cells = cells(truth), cells(votes.label)

    def mirrored(values: Floats) -> Floats:
        """People who take k for h also take h for k, so mirrored cells have a prior correlation of 0.6."""
        return np.asarray(0.95 * values + 0.32 * values[mirror])

    def errors_at(point: Floats) -> tuple[float, Floats]:
        slopes, class_effect, pair_effects, reviewer_effects = (point[family] for family in families)
        scores = np.asfortranarray(slopes[0] * predictors[0] + slopes[1] * predictors[1] + class_effect)
        pairs.add(scores.ravel("F"), mirrored(pair_effects))
        reviewers.add(scores.ravel("F"), reviewer_effects)
        scores.T.put(true_cells, -np.inf)
        probs, normaliser = softmax_and_normaliser(scores)
        return float(weights @ (normaliser - scores.T.take(voted_cells))), probs * weights[:, None]

    def gather(values: Floats, slope_terms: list[Floats]) -> Floats:
        flat = values.ravel("F")
        by_slope = [flat @ term.ravel("F") for term in slope_terms]
        return np.concatenate([by_slope, values.sum(axis=0), mirrored(pairs.gather(flat)), reviewers.gather(flat)])

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        loss, errors = errors_at(point)
        errors.T.put(voted_cells, errors.T.take(voted_cells) - weights)
        return loss, gather(errors, predictors)

    point = np.zeros(sum(sizes))
    if n:
        # One confusable class among k can be k times as likely as the rest, so the prior widens with log k.
        sd = np.repeat([_SLOPE_SD, _CLASS_SD, max(0.7, np.log(k) / 3), _REVIEWER_SD], sizes)
        curvature = gather(errors_at(point)[1], [0.1 * predictor**2 for predictor in predictors])
        point = fit_many(loss_and_gradient, point, curvature, point, sd)
    slopes, class_effect, pair_effects, reviewer_effects = (point[family] for family in families)
    return ConfusionModel(
        coefficients=slopes,
        class_effect=class_effect,
        pair_effect=EffectTable.of((k, k), pairs.cells, mirrored(pair_effects)),
        reviewer_effect=EffectTable.of((n_reviewers, k), reviewers.cells, reviewer_effects),
    )


def fit_stated_confidence(
    prior: Floats, scores: Floats, votes: Votes, truth: Ints, weights: Floats
) -> StatedConfidenceModel | None:
    """Fit on held-out scores, with a row for each vote. None where too few votes state anything."""
    rows = np.zeros(0, np.int64) if votes.confidence is None else np.flatnonzero(~np.isnan(votes.confidence))
    if votes.confidence is None or len(rows) < _FEWEST_STATED:
        return None
    confidence, votes, truth, weights = votes.confidence[rows], votes[rows], truth[rows], weights[rows]
    knots = np.unique(np.quantile(confidence, _KNOTS, method="inverted_cdf").round(9))
    if len(knots) < 2:
        return None
    hats = np.array([np.interp(confidence, knots, corner) for corner in np.eye(len(knots))])
    named = (np.arange(prior.shape[1]) == votes.label[:, None]) * 1.0
    # The bonus is a straight line through the knots' ranks, plus bends that are held closer to 0.
    shapes = np.vstack([np.ones(len(knots)), np.linspace(-1, 1, len(knots)), np.eye(len(knots))])
    runners_up = 0 * named if votes.beliefs is None else stated_runners_up(votes.beliefs, votes.label)
    terms = [prior[rows], scores[rows], runners_up, *(named * shape[:, None] for shape in shapes @ hats)]
    mean, sd = [1, 1] + [0] * (len(terms) - 2), [1e-4, 0.2, 0.3, 0.5, 1.0] + [0.3] * len(knots)
    _, vote_weight, belief_weight, *sizes = fit_softmax([np.asfortranarray(t) for t in terms], truth, weights, mean, sd)
    right, wrong = (hats @ (weights * kind) + 0.5 for kind in (votes.label == truth, votes.label != truth))
    return StatedConfidenceModel(
        knots=knots,
        bonus=bounded(np.array(sizes) @ shapes),
        vote_weight=float(np.clip(vote_weight, 0, 3)),
        belief_weight=float(np.clip(belief_weight, -3, 3)),
        if_right=right / right.sum(),
        if_wrong=wrong / wrong.sum(),
    )


def prior_reviewer_model(n_classes: int, n_reviewers: int) -> tuple[AccuracyModel, ConfusionModel]:
    """The reviewer model before any vote has been seen: every effect at the mean of its prior."""
    by_class, by_reviewer = np.zeros(n_classes), np.zeros(n_reviewers)
    pairs, reviewers = (EffectTable.of((n, n_classes), np.arange(0), np.zeros(0)) for n in (n_classes, n_reviewers))
    accuracy = AccuracyModel(
        coefficients=_COEFFICIENT_MEAN,
        class_effect=by_class,
        class_slope=by_class,
        skill=by_reviewer,
        interaction=reviewers,
        n_votes=by_reviewer,
        marginal=np.array([0.0, 1.0]),
    )
    confusion = ConfusionModel(
        coefficients=np.zeros(2), class_effect=by_class, pair_effect=pairs, reviewer_effect=reviewers
    )
    return accuracy, confusion


def representative_reviewers(skill: Floats, n_votes: Floats) -> ReviewerMix:
    """Up to three groups by k-means on skill, each under the reviewer who is nearest to its mean."""
    active = np.flatnonzero(n_votes)
    skill, n_votes = skill[active], n_votes[active]
    centres = np.linspace(skill.min(), skill.max(), 3)
    for _ in range(20):
        group = np.unique(np.abs(skill[:, None] - centres).argmin(axis=1), return_inverse=True)[1]
        centres = np.bincount(group, n_votes * skill) / np.bincount(group, n_votes)
    nearest = np.abs(skill[:, None] - centres).argmin(axis=0)
    return ReviewerMix(reviewers=active[nearest], shares=np.minimum(np.bincount(group, n_votes) / n_votes.sum(), 1))
