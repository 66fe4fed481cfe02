"""The reviewer model: C[k, h] = P(vote = h | truth = k), for each item and each reviewer.

It is a Dawid and Skene (1979) confusion matrix in two parts, both of which depend on the item: `AccuracyModel` says
whether a vote is right, and `ConfusionModel` which class a wrong vote names. `confusion_matrix` joins them as the
formula does. `FactoredConfusion` and `vote_log_likelihood` are its kernels, which need no (items, classes, classes)
array. The aliases of fields are their keys in a saved policy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from .._base.arrays import Floats, Ints
from .._base.stored import Indices, Stored, Vector, Weights, require
from .._base.votes import Votes
from ..stats._softmax import cells, times
from ._prior import Prior, log_odds

LARGEST_EFFECT = 50.0
"""In log odds. It keeps every exponential in range, whatever a policy file holds."""
_MOST_DENSE_CELLS = 1_000_000


class EffectTable(Stored):
    """A table of effects in log odds, zero outside the listed cells."""

    n_rows: int = Field(ge=0, le=10**8)
    n_columns: int = Field(ge=1, le=10**6)
    cells: Indices
    """row * n_columns + column, rising."""
    values: Vector

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.cells) == len(self.values), "needs one value for each cell")
        inside = (self.cells >= 0) & (self.cells < self.n_rows * self.n_columns)
        require(inside.all() and (np.diff(self.cells) > 0).all(), "cells must rise and lie inside the table")
        require((np.abs(self.values) <= LARGEST_EFFECT).all(), "an effect is out of range")
        return self

    @classmethod
    def of(cls, shape: tuple[int, int], cells: Ints, values: Floats) -> Self:
        return cls(n_rows=shape[0], n_columns=shape[1], cells=cells, values=bounded(values))

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_columns

    def rows(self, rows: Ints) -> Floats:
        """Some rows, column-major. Row -1 is all zeros."""
        if self.n_rows * self.n_columns <= _MOST_DENSE_CELLS:
            return self._transposed.take(rows, axis=1).T
        wanted = rows[:, None] * self.n_columns + np.arange(self.n_columns)
        at = self.cells.searchsorted(wanted)
        return np.asfortranarray(np.where(np.append(self.cells, 0)[at] == wanted, np.append(self.values, 0)[at], 0))

    @cached_property
    def _transposed(self) -> Floats:
        table = np.zeros((self.n_rows + 1, self.n_columns))
        table.put(self.cells, self.values)
        return table.T.copy()


def known_to(n_reviewers: int, reviewer: Ints) -> Ints:
    """Reviewers' codes, with -1 for those who came after the fit."""
    return np.where(reviewer < n_reviewers, reviewer, -1)


def bounded(effects: Floats) -> Floats:
    return np.clip(effects, -LARGEST_EFFECT, LARGEST_EFFECT)


class AccuracyModel(Stored):
    """The chance that a vote is right, given the true class, the item's difficulty and the reviewer."""

    coefficients: Weights = Field(alias="common")
    """Those of the six predictors in `logit`, in its order."""
    class_effect: Weights = Field(alias="level")
    class_slope: Weights = Field(alias="slope")
    skill: Weights
    """Each reviewer's effect."""
    interaction: EffectTable = Field(alias="speciality")
    """(reviewers, classes)."""
    n_votes: Vector
    """By reviewer. One without votes is treated like one without a name."""
    marginal: Weights = Field(alias="anyone")
    """The shift and scale that turn the log odds without a reviewer's effects into the average over reviewers."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.coefficients) == 6 and len(self.marginal) == 2, "has the wrong number of weights")
        require(len(self.class_effect) == len(self.class_slope), "needs a level and a slope for each class")
        require(len(self.skill) == len(self.n_votes), "needs a count for each reviewer")
        require(self.interaction.shape == (len(self.skill), len(self.class_effect)), "speciality has the wrong shape")
        return self

    def logit(self, prior: Prior, reviewer: Ints | None = None) -> Floats:
        """logit r[k], where r[k] = P(vote = k | truth = k), for each item and class k. With l[k] = logit p[k], it is

            intercept + class_effect[k] + (slope + class_slope[k]) l[k] + hinge max(l[k], 0) + logged_slope logit f[k]
            + entropy_slope entropy(p) + top_slope max(l) + feature_logit + skill[reviewer] + interaction[reviewer, k]

        For a reviewer who is not named or not known, the last two terms are left out, and the rest is shifted and
        scaled by `marginal`.
        """
        return self.add_reviewer(self.item_logit(prior), reviewer)

    def item_logit(self, prior: Prior) -> Floats:
        """The terms of `logit` that are the same for every reviewer."""
        intercept, slope, hinge, logged_slope, entropy_slope, top_slope = self.coefficients.tolist()
        cast, logit_p = prior.cast, log_odds(prior.probs, prior.precision)
        difficulty = entropy_slope * prior.entropy + top_slope * logit_p.max(axis=1) + prior.feature_logit
        logit: Floats = logit_p.clip(0, np.inf)
        logit *= hinge
        logit += np.multiply(cast(slope + self.class_slope), logit_p, out=logit_p)
        logit += np.multiply(logged_slope, log_odds(prior.logged, prior.precision, out=logit_p), out=logit_p)
        logit += cast(intercept + self.class_effect)
        logit += cast(difficulty)[:, None]
        return logit

    def add_reviewer(self, logit: Floats, reviewer: Ints | None) -> Floats:
        """Turn `item_logit` into `logit`, in place. A lone reviewer stands for those of all the items."""
        if reviewer is None or not len(self.skill):
            shift, scale = self.marginal.tolist()
            logit *= scale
            logit += shift
        else:
            reviewer = known_to(len(self.skill), reviewer)
            shift, scale = self.shift_and_scale.take(reviewer, axis=1).astype(logit.dtype, copy=False)[:, :, None]
            logit *= scale
            logit += shift + self.interaction.rows(reviewer).astype(logit.dtype, copy=False)
        logit.clip(-LARGEST_EFFECT, LARGEST_EFFECT, out=logit)
        return logit

    def overall(self, prior: Prior, reviewer: Ints | None = None) -> Floats:
        """P(the vote is right) = sum_k p[k] r[k], for each item."""
        return np.asarray(np.einsum("nk,nk->n", prior.probs, 1 / (1 + np.exp(-self.logit(prior, reviewer)))))

    def skill_of(self, reviewer: Ints) -> Floats:
        """Each reviewer's skill; 0 for one who is unknown."""
        return self._skills.take(known_to(len(self.skill), reviewer))

    @cached_property
    def _skills(self) -> Floats:
        return np.append(self.skill, 0)

    @cached_property
    def shift_and_scale(self) -> Floats:
        """Of each reviewer, and last of one who is unknown."""
        own = [self._skills, np.ones(len(self._skills))]
        return np.where(np.append(self.n_votes, 0) > 0, own, self.marginal[:, None])


class ConfusionModel(Stored):
    """Which class a wrong vote names: P(h | truth = k, wrong) is proportional to appeal[h] * pair_weight[k, h]."""

    coefficients: Weights = Field(alias="lure")
    """Those of log p and log f: what misleads the model misleads people."""
    class_effect: Weights = Field(alias="popularity")
    pair_effect: EffectTable = Field(alias="confusion")
    """(truth, vote)."""
    reviewer_effect: EffectTable = Field(alias="leaning")
    """(reviewer, vote)."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        k = len(self.class_effect)
        require(len(self.coefficients) == 2, "has the wrong number of weights")
        require(self.pair_effect.shape == (k, k) and self.reviewer_effect.n_columns == k, "a table has the wrong shape")
        return self

    def log_appeal(self, prior: Prior, reviewer: Ints | None = None) -> Floats:
        """log appeal[h] = slope log p[h] + logged_slope log f[h] + class_effect[h] + reviewer_effect[reviewer, h].

        Only differences within an item matter, so each item's largest is set to 0.
        """
        return self.add_reviewer(self.item_log_appeal(prior), reviewer)

    def item_log_appeal(self, prior: Prior) -> Floats:
        """The terms of `log_appeal` that are the same for every reviewer."""
        slope, logged_slope = self.coefficients.tolist()
        log_appeal: Floats = slope * prior.log_probs
        log_appeal += logged_slope * prior.log_logged
        log_appeal += prior.cast(self.class_effect)
        return log_appeal

    def add_reviewer(self, log_appeal: Floats, reviewer: Ints | None) -> Floats:
        """Turn `item_log_appeal` into `log_appeal`, in place. A lone reviewer stands for those of all the items."""
        if reviewer is not None and len(self.reviewer_effect.cells):
            leaning = self.reviewer_effect.rows(known_to(self.reviewer_effect.n_rows, reviewer))
            log_appeal += leaning.astype(log_appeal.dtype, copy=False)
        log_appeal -= log_appeal.max(axis=1, keepdims=True)
        log_appeal.clip(-LARGEST_EFFECT, 0, out=log_appeal)
        return log_appeal

    @cached_property
    def log_pair_weight(self) -> Floats:
        return self.pair_effect.rows(np.arange(len(self.class_effect)))

    @cached_property
    def pair_weight(self) -> Floats:
        """(truth, vote): exp(pair_effect), and 0 where the vote is right."""
        return np.asarray(np.exp(self.log_pair_weight) * (1 - np.eye(len(self.class_effect))))

    def pair_weight_to(self, power: float) -> tuple[Floats, Floats]:
        """`pair_weight` raised to a power, with each column divided by its largest; and the logs of those divisors.

        The latest is kept, as every block of items asks for the same.
        """
        raised = self._powers.get(power)
        if raised is None:
            logs = np.where(self.pair_weight > 0, np.clip(power * self.log_pair_weight, -300, 300), -np.inf)
            raised = np.exp(logs - logs.max(axis=0)), logs.max(axis=0)
            self._powers.clear()
            self._powers[power] = raised
        return raised

    @cached_property
    def _powers(self) -> dict[float, tuple[Floats, Floats]]:
        return {}


@cache
def identity(n_classes: int) -> Floats:
    """[k = h], as a (truth, vote) matrix that must not be written to."""
    return np.eye(n_classes)


def confusion_matrix(
    accuracy: AccuracyModel, confusion: ConfusionModel, prior: Prior, reviewer: Ints | None = None
) -> Floats:
    """(items, truth k, vote h): the reviewer model.

        C[k, h] = r[k]                                                  where h = k
                  (1 - r[k]) * w[k, h] / sum_{j != k} w[k, j]           elsewhere

    with r from `AccuracyModel.logit`, and w[k, h] = appeal[h] * pair_weight[k, h].
    """
    odds = np.exp(accuracy.logit(prior, reviewer))[:, :, None]
    right, wrong = odds / (1 + odds), 1 / (1 + odds)
    w = np.exp(confusion.log_appeal(prior, reviewer))[:, None, :] * confusion.pair_weight
    return np.asarray(right * identity(prior.n_classes) + wrong * w / w.sum(axis=2, keepdims=True))


@dataclass(frozen=True)
class FactoredConfusion:
    """`confusion_matrix` in factors: C[k, h] is right[k] where h = k, else wrong[k] * pair_weight[k, h] * appeal[h]."""

    right: Floats
    wrong: Floats
    appeal: Floats
    pair_weight: Floats

    @classmethod
    def of(cls, accuracy: AccuracyModel, confusion: ConfusionModel, prior: Prior, reviewer: Ints | None) -> Self:
        odds, appeal = np.exp(accuracy.logit(prior, reviewer)), np.exp(confusion.log_appeal(prior, reviewer))
        total, wrong = odds + 1, times(appeal, confusion.pair_weight.T)
        wrong *= total
        odds /= total
        return cls(odds, np.reciprocal(wrong, out=wrong), appeal, confusion.pair_weight)

    def vote_chances(self, probs: Floats) -> tuple[Floats, Floats]:
        """(items, votes): P(the vote is h, and right), and P(the vote is h, and wrong)."""
        wrong = times(probs * self.wrong, self.pair_weight)
        wrong *= self.appeal
        return probs * self.right, wrong


def vote_log_likelihood(
    accuracy: AccuracyModel, confusion: ConfusionModel, prior: Prior, vote: Ints, reviewer: Ints | None
) -> Floats:
    """log C[k, vote] for each row and class k: one column of `confusion_matrix`."""
    odds, appeal, voted = accuracy.logit(prior, reviewer), confusion.log_appeal(prior, reviewer), cells(vote)
    np.exp(odds, out=odds)
    odds_of_vote, log_appeal_of_vote = odds.T.take(voted), appeal.T.take(voted)
    odds += 1
    totals = times(np.exp(appeal, out=appeal).astype(np.float64, copy=False), confusion.pair_weight.T)
    totals *= odds
    limits = np.finfo(prior.precision)
    totals = prior.cast(totals.clip(limits.tiny, limits.max, out=totals))
    logs = prior.cast(confusion.log_pair_weight).take(vote, axis=1).T
    logs -= np.log(totals, out=totals)
    logs += log_appeal_of_vote[:, None]
    logs.T.put(voted, np.log(odds_of_vote / (1 + odds_of_vote)))
    return logs


_LEAST_BELIEF = 0.01


class ReviewerMix(Stored):
    """A few reviewers who stand for all, where they differ so much that who answers decides what a vote is worth."""

    reviewers: Indices
    shares: Vector
    """Of the votes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(0 < len(self.reviewers) == len(self.shares) <= 10, "needs a share for each of a few reviewers")
        require((self.reviewers >= 0).all() and ((self.shares > 0) & (self.shares <= 1)).all(), "is out of range")
        return self

    def mean(self, value_of: Callable[[Ints], Floats], n_items: int) -> Floats:
        """sum_r share[r] * value(r), given a function from each item's reviewer to its value."""
        values = [value_of(np.full(n_items, reviewer)) for reviewer in self.reviewers]
        return np.asarray(self.shares @ values)


class StatedConfidenceModel(Stored):
    """Rescores a vote that comes with a confidence c. No stated number is taken at its word.

    The vote's scores are multiplied by `vote_weight`; its own class gains the value at c of the line through
    (`knots`, `bonus`); and the others gain `belief_weight` times the log of their stated probability, centred.
    """

    knots: Vector
    bonus: Vector
    vote_weight: float = Field(ge=0, le=3)
    belief_weight: float = Field(ge=-3, le=3)
    if_right: Vector
    if_wrong: Vector
    """How the confidences of right and of wrong votes are spread over the knots."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        same = len(self.knots) == len(self.bonus) == len(self.if_right) == len(self.if_wrong)
        require(same and len(self.knots) > 0 and (np.diff(self.knots) >= 1e-12).all(), "needs rising knots with values")
        require((np.abs(self.bonus) <= LARGEST_EFFECT).all(), "a bonus is out of range")
        require(all(((x >= 0) & (x <= 1)).all() for x in (self.if_right, self.if_wrong)), "a share is out of range")
        return self

    def rescored(self, scores: Floats, votes: Votes) -> Floats:
        if votes.confidence is None:
            return scores
        rows = np.flatnonzero(~np.isnan(votes.confidence))
        scores[rows] *= self.vote_weight
        scores[rows, votes.label[rows]] += np.interp(votes.confidence[rows], self.knots, self.bonus)
        if votes.beliefs is not None and self.belief_weight:
            scores[rows] += self.belief_weight * stated_runners_up(votes.beliefs[rows], votes.label[rows])
        return scores


def stated_runners_up(beliefs: Floats, label: Ints) -> Floats:
    """The centred log of the probability stated for each class other than the vote's."""
    others = np.arange(beliefs.shape[1]) != label[:, None]
    logs = np.log(np.maximum(beliefs, _LEAST_BELIEF))
    return np.asarray((logs - logs.mean(axis=1, keepdims=True, where=others)) * others)
