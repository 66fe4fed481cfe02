"""A fitted team: what it believes before a vote, and after one or more."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import expit

from .._base.arrays import MISSING, Floats, Ints
from .._base.stored import Stored, Vector, require
from .._base.votes import Votes
from ..calibration._maps import Floor
from ..data import MAX_CLASSES
from ..stats._forest import Forest
from ..stats._softmax import Precision, blocks, cells, softmax, times
from ._candour import Candour
from ._hits import HitModel
from ._misses import MissModel
from ._scoring import Inputs, Scorer
from ._view import Prior, log_odds

LARGEST_WEIGHT = 5.0


class Team(Stored):
    """The model's recalibration, a model of the reviewers, and the weights that merge the two.

    After a vote h, class k scores

        a * log p_k + a0 * log f_k + b * log C[k, h] + c * [k = h] + d * skill(reviewer) * [k = h]

    where f is the logged and p the recalibrated probability, which carries each class's bias, and
    C[k, h] = P(vote = h | truth = k) for this item and reviewer, from `hits` and `misses`.
    """

    n_classes: int = Field(ge=2, le=MAX_CLASSES)
    floor: Floor
    scorer: Scorer
    ease: Forest | None = None
    """What the features, with the model's confidence as a last column, say about a person being right."""
    hits: HitModel
    misses: MissModel
    weights: Vector
    """a, a0, b, c, d."""
    candour: Candour | None = None
    answer_rate: float = Field(default=1, ge=0, le=1)
    """The share of reviews that end in a vote, and not in an abstention."""
    overlap: float = Field(ge=0, le=1)
    """m votes on one item count as m / (1 + overlap * (m - 1)) independent ones."""
    rho_scaling: Vector
    """The shift and scale, in log odds, that calibrate the chance that a person is right."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        k = self.n_classes
        require(self.scorer.fits(k), "the recalibration has the wrong number of classes")
        require(len(self.hits.level) == len(self.misses.popularity) == k, "has the wrong number of classes")
        require(self.misses.leaning.n_rows == len(self.hits.skill), "has the wrong number of reviewers")
        require(len(self.weights) == 5 and len(self.rho_scaling) == 2, "has the wrong number of weights")
        require((np.abs(self.weights) <= LARGEST_WEIGHT).all(), "a weight is out of range")
        return self

    def fits_features(self, n_features: int) -> bool:
        groups_fit = self.scorer.groups is None or self.scorer.groups.n_features == n_features
        return groups_fit and (self.ease is None or self.ease.n_features == n_features + 1)

    def view(
        self, raw: Floats, features: Floats | None, others: tuple[Floats, ...] = (), precision: Precision = np.float64
    ) -> Prior:
        """Recalibrate the scores and read the features."""
        scaling = self.scorer.only_scaling
        # A plan keeps views of whole logs, which have no room for the logarithms.
        if precision is np.float32 and scaling is not None and scaling.floor == self.floor and self.ease is None:
            return Prior.scaled(raw, scaling, precision)
        raw = np.asfortranarray(raw)
        # In a tree, a rounding error could change the branch.
        meets_trees = self.ease is not None or self.scorer.groups is not None
        probs = self.scorer.transform(Inputs(raw, features, others), np.float64 if meets_trees else precision)
        if self.ease is None or features is None:
            return Prior(raw, probs, np.zeros(len(raw)), self.floor, precision)
        return Prior(raw, probs, self.ease.predict(with_confidence(features, probs)), self.floor, precision)

    def rho(self, view: Prior, reviewer: Ints | None = None) -> Floats:
        """The calibrated probability that a person is right on each item."""
        chance = hit_chance(self.hits, view, reviewer)
        return np.asarray(expit(self.rho_scaling[0] + self.rho_scaling[1] * log_odds(chance)))

    def prior_scores(self, view: Prior) -> Floats:
        """The model's part of every class's score after a vote."""
        scores: Floats = self.weights.item(0) * view.logs
        scores += self.weights.item(1) * view.raw_logs
        return scores

    def vote_scores(self, view: Prior, votes: Votes) -> Floats:
        """One vote's part of every class's score, for one vote on each row of the view."""
        reviewer = votes.reviewer if votes.reviewer.max(initial=MISSING) >= 0 else None
        scores = log_likelihood(self.hits, self.misses, view, votes.label, reviewer)
        scores *= self.weights.item(2)
        scores.ravel("F")[cells(votes.label)] += view.cast(self.bonus(reviewer))
        return scores if self.candour is None else self.candour.rescored(scores, votes)

    def bonus(self, reviewer: Ints | None) -> Floats:
        """What a vote adds to the score of its own class, for each reviewer or for anyone."""
        if reviewer is None:
            return self.weights[3:4]
        return np.asarray(self.weights[3] + self.weights[4] * self.hits.skill_of(reviewer))

    def after_vote(self, view: Prior, votes: Votes) -> Floats:
        """Class probabilities after one vote on each row of the view."""
        scores = self.vote_scores(view, votes)
        scores += self.prior_scores(view)
        return softmax(scores)

    def after_votes(self, view: Prior, votes: Votes) -> Floats:
        """Class probabilities after any number of votes on each item, none included."""
        counts = votes.counts(len(view))
        if (counts == 1).all():
            return self.after_vote(view, votes)
        if counts.max() <= 1:
            probs = view.probs.copy(order="F")
            probs[votes.item] = self.after_vote(view[votes.item], votes)
            return probs
        evidence, n_opinions = self.pooled_scores(view, votes)
        evidence *= view.cast(self.discount(n_opinions))[:, None]
        return np.where(counts[:, None] > 0, softmax(self.prior_scores(view) + evidence), view.probs)

    def discount(self, n_opinions: Floats) -> Floats:
        """What each of so many opinions on one item counts for."""
        return np.asarray(1 / (1 + self.overlap * np.maximum(n_opinions - 1, 0)))

    def pooled_scores(self, view: Prior, votes: Votes) -> tuple[Floats, Floats]:
        """Each item's summed vote scores, and its number of opinions. One person's repeats are averaged."""
        shares = opinion_shares(votes)
        total = np.zeros(view.probs.shape, order="F")
        for rows in blocks(len(votes), self.n_classes):
            some = votes[rows]
            scores = self.vote_scores(view[some.item], some) * shares[rows, None]
            items, starts = np.unique(some.item, return_index=True)
            total[items] += np.add.reduceat(scores, starts, axis=0)
        return view.cast(total), np.bincount(votes.item, shares, len(view)).astype(np.float64)


def opinion_shares(votes: Votes) -> Floats:
    """Weights under which one person's votes on one item add up to 1. Unnamed votes weigh 1 each."""
    pairs = votes.item * (int(votes.reviewer.max(initial=0)) + 2) + votes.reviewer
    _, pair, repeats = np.unique(pairs, return_inverse=True, return_counts=True)
    return np.where(votes.reviewer >= 0, 1 / repeats[pair], 1.0)


def with_confidence(features: Floats, probs: Floats) -> Floats:
    return np.column_stack([features, log_odds(probs.max(axis=1))])


def hit_chance(hits: HitModel, view: Prior, reviewer: Ints | None = None) -> Floats:
    """The probability that a person is right, before its final calibration."""
    return np.asarray(np.einsum("nk,nk->n", view.probs, expit(hits.log_odds(view, reviewer))))


def log_likelihood(hits: HitModel, misses: MissModel, view: Prior, label: Ints, reviewer: Ints | None) -> Floats:
    """log P(vote = label | truth = k), for each row and class k."""
    odds, appeal, own = hits.log_odds(view, reviewer), misses.log_appeal(view, reviewer), cells(label)
    np.exp(odds, out=odds)
    right, lure = odds.T.take(own), appeal.T.take(own)
    odds += 1
    totals = times(np.exp(appeal, out=appeal).astype(np.float64, copy=False), misses.kernel.T)
    totals *= odds
    limits = np.finfo(view.precision)
    totals = view.cast(totals.clip(limits.tiny, limits.max, out=totals))
    logs = view.cast(misses.log_confusion).take(label, axis=1).T
    logs -= np.log(totals, out=totals)
    logs += lure[:, None]
    logs.ravel("F")[own] = np.log(right / (1 + right))
    return logs
