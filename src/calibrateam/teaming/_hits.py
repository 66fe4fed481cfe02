"""How likely a person is to be right, given the true class, the item's difficulty and who they are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator
from scipy import sparse
from scipy.special import expit

from .._base.arrays import Floats, Ints
from .._base.stored import Stored, Vector, Weights, require
from .._base.votes import Votes
from ..stats._fitting import fit_logistic, fit_many
from ..stats._softmax import pick
from ._effects import LARGEST_EFFECT, EffectTable, bounded, known_to, likely_sd
from ._view import Prior, log_odds

_COMMON_MEAN = np.array([1.0, 0, 0, 0, 0, 0])
_COMMON_SD = np.array([2.0, 0.3, 0.3, 0.3, 1.0, 0.2])
_FAMILY_SDS = np.array([0.4, 0.05, 0.5, 0.25])
"""First guesses at the spread of the class levels, class slopes, skills and specialities."""


class HitModel(Stored):
    """logit P(vote = k | truth = k), for every class k of an item.

    With l the model's recalibrated log odds of k, it is the sum of `common` times (1, l, max(l, 0), the
    logged log odds of k, the item's entropy, its top log odds), the class's `level` and `slope` times l, the
    reviewer's `skill`, their `speciality` in k, and the item's ease.
    """

    common: Weights
    level: Weights
    slope: Weights
    skill: Weights
    speciality: EffectTable
    n_votes: Vector
    """By reviewer. One without votes is treated like one without a name."""
    anyone: Weights
    """The shift and scale that turn the sum without a reviewer into the average over reviewers."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.common) == 6 and len(self.anyone) == 2, "has the wrong number of weights")
        require(len(self.level) == len(self.slope), "needs a level and a slope for each class")
        require(len(self.skill) == len(self.n_votes), "needs a count for each reviewer")
        require(self.speciality.shape == (len(self.skill), len(self.level)), "speciality has the wrong shape")
        return self

    def log_odds(self, view: Prior, reviewer: Ints | None = None) -> Floats:
        """(items, classes), for the named reviewers or for anyone."""
        base, by_odds, by_lead, by_raw, by_entropy, by_sureness = self.common.tolist()
        odds = log_odds(view.probs, view.precision)
        by_item = by_entropy * view.entropy + by_sureness * odds.max(axis=1) + view.ease
        total: Floats = odds * view.cast(by_odds + self.slope)
        odds.clip(0, np.inf, out=odds)
        odds *= by_lead
        total += odds
        odds = log_odds(view.raw, view.precision)
        odds *= by_raw
        total += odds
        total += view.cast(base + self.level)
        total += view.cast(by_item)[:, None]
        if reviewer is None or not len(self.skill):
            shift, scale = view.cast(self.anyone)
            total *= scale
            total += shift
        else:
            reviewer = known_to(len(self.skill), reviewer)
            shift, scale = view.cast(self.by_reviewer.take(reviewer, axis=1))[:, :, None]
            total *= scale
            total += shift
            total += view.cast(self.speciality.rows(reviewer))
        return total.clip(-LARGEST_EFFECT, LARGEST_EFFECT, out=total)

    def skill_of(self, reviewer: Ints) -> Floats:
        """Each reviewer's skill; 0 for one who is unknown."""
        return self._skills.take(known_to(len(self.skill), reviewer))

    @cached_property
    def _skills(self) -> Floats:
        return np.append(self.skill, 0)

    @cached_property
    def by_reviewer(self) -> Floats:
        """The shift and the scale of each reviewer, and last of anyone."""
        own = [self._skills, np.ones(len(self._skills))]
        return np.where(np.append(self.n_votes, 0) > 0, own, self.anyone[:, None])


@dataclass(frozen=True)
class _Design:
    """The logistic regression behind a HitModel: a row for each vote, and its columns in five families."""

    matrix: sparse.csr_array
    hit: Floats
    weights: Floats
    sizes: list[int]
    pairs: Ints

    @classmethod
    def of(cls, view: Prior, y: Ints, votes: Votes, weights: Floats, n_reviewers: int) -> Self:
        k, n, truth = view.n_classes, len(votes), y[votes.item]
        odds, raw_odds = (log_odds(pick(probs, y))[votes.item] for probs in (view.probs, view.raw))
        common = np.column_stack(
            [np.ones(n), odds, np.maximum(odds, 0), raw_odds, view.entropy[votes.item], view.sureness[votes.item]]
        )
        every, named = np.arange(n), np.flatnonzero(votes.reviewer >= 0)
        pairs, pair = np.unique(votes.reviewer[named] * k + truth[named], return_inverse=True)
        families = [
            sparse.csr_array(common),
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

    def fit(self, rows: Ints, sds: Floats, start: Floats | None = None) -> Floats:
        mean = np.concatenate([_COMMON_MEAN, np.zeros(sum(self.sizes[1:]))])
        matrix, hit, weights = self.matrix[rows], self.hit[rows], self.weights[rows]
        transposed = matrix.T

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            odds = matrix @ point
            loss = weights @ (np.log1p(np.exp(-np.abs(odds))) + np.maximum(odds, 0) - hit * odds)
            return float(loss), transposed @ (weights * (expit(odds) - hit))

        start = mean if start is None else start
        sd = np.concatenate([_COMMON_SD, np.repeat(sds, self.sizes[1:])])
        return fit_many(loss_and_gradient, start, self.information(start) * len(rows) / max(len(self.hit), 1), mean, sd)


def fit_hits(
    view: Prior, y: Ints, votes: Votes, weights: Floats, n_reviewers: int, subsets: list[Ints]
) -> list[HitModel]:
    """Fit a model on each subset of the votes. How hard to shrink is learned once, from all of them."""
    design = _Design.of(view, y, votes, weights, n_reviewers)
    point = design.fit(np.arange(len(votes)), _FAMILY_SDS)
    information = design.information(point)
    scores = (weights * (design.hit - expit(design.matrix @ point))) @ design.matrix + information * point
    families = zip(design.split(scores)[1:], design.split(information)[1:], _FAMILY_SDS, strict=True)
    sds = np.array([likely_sd(*family) for family in families])

    models = []
    for rows in subsets:
        fitted = design.fit(rows, sds, point)
        common, level, slope, skill, speciality = design.split(fitted)
        reviewer = votes.reviewer[rows]
        anyone = np.array([0.0, 1.0])
        if n_reviewers and len(rows):
            impersonal = (design.matrix @ np.where(np.arange(len(fitted)) < sum(design.sizes[:3]), fitted, 0))[rows]
            ones = np.ones(len(rows))
            anyone = fit_logistic(
                [ones, impersonal], design.hit[rows].astype(np.int64), weights[rows], anyone, [0.5, 0.1]
            )
        n_votes = np.bincount(reviewer[reviewer >= 0], minlength=n_reviewers)
        speciality = speciality * (n_votes > 0)[design.pairs // view.n_classes]
        models.append(
            HitModel(
                common=common,
                level=level,
                slope=slope,
                skill=bounded(skill) * (n_votes > 0),
                speciality=EffectTable.of((n_reviewers, view.n_classes), design.pairs, speciality),
                n_votes=n_votes.astype(np.float64),
                anyone=anyone,
            )
        )
    return models
