"""A fitted team, and its combiner: the class probabilities after any number of votes.

`posterior` is the combiner as its formula has it. `Team.after_votes` and the methods that it calls are its kernels.
"""

from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from .._base.arrays import MISSING, Floats, Ints
from .._base.stored import Stored, Vector, require
from .._base.votes import Votes
from ..calibration._maps import Floor
from ..data import MAX_CLASSES
from ..stats._forest import Forest
from ..stats._softmax import Precision, blocks, cells, softmax
from ._prior import Inputs, Prior, Scorer, log_odds
from ._reviewers import (
    AccuracyModel,
    ConfusionModel,
    ReviewerMix,
    StatedConfidenceModel,
    bounded,
    confusion_matrix,
    identity,
    vote_log_likelihood,
)

LARGEST_WEIGHT = 5.0


class CombinerWeights(NamedTuple):
    """a, a0, b, c and d in `posterior`."""

    recalibrated: float
    logged: float
    likelihood: float
    vote: float
    skill: float


BAYES_RULE = CombinerWeights(recalibrated=1.0, logged=0.0, likelihood=1.0, vote=0.0, skill=0.0)


class Team(Stored):
    """The model's recalibration, the reviewer model, and the weights that combine the two.

    The aliases of fields are their keys in a saved policy.
    """

    n_classes: int = Field(ge=2, le=MAX_CLASSES)
    floor: Floor
    scorer: Scorer
    feature_effect: Forest | None = Field(default=None, alias="ease")
    """What the features, with the model's confidence as a last column, add to the log odds of a right vote."""
    accuracy: AccuracyModel = Field(alias="hits")
    confusion: ConfusionModel = Field(alias="misses")
    weights: Vector
    """In the order of `CombinerWeights`."""
    stated_confidence: StatedConfidenceModel | None = Field(default=None, alias="candour")
    answer_rate: float = Field(default=1, ge=0, le=1)
    """The share of reviews that end in a vote, and not in an abstention."""
    vote_correlation: float = Field(ge=0, le=1, alias="overlap")
    """Between two people's votes on one item; see `discount`."""
    accuracy_calibration: Vector = Field(alias="rho_scaling")
    """The shift and scale, in log odds, that calibrate the chance that a person is right."""
    reviewer_mix: ReviewerMix | None = None
    """None where the average reviewer serves to value a review."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        k, accuracy, confusion = self.n_classes, self.accuracy, self.confusion
        require(self.scorer.fits(k), "the recalibration has the wrong number of classes")
        require(len(accuracy.class_effect) == len(confusion.class_effect) == k, "has the wrong number of classes")
        require(confusion.reviewer_effect.n_rows == len(accuracy.skill), "has the wrong number of reviewers")
        require(len(self.weights) == 5 and len(self.accuracy_calibration) == 2, "has the wrong number of weights")
        mixed = self.reviewer_mix
        require(mixed is None or mixed.reviewers.max() < len(accuracy.skill), "has the wrong number of reviewers")
        require((np.abs(self.weights) <= LARGEST_WEIGHT).all(), "a weight is out of range")
        return self

    @property
    def weight(self) -> CombinerWeights:
        return CombinerWeights._make(self.weights.tolist())

    def fits_features(self, n_features: int) -> bool:
        groups_fit = self.scorer.groups is None or self.scorer.groups.n_features == n_features
        return groups_fit and (self.feature_effect is None or self.feature_effect.n_features == n_features + 1)

    def prior(
        self,
        logged: Floats,
        features: Floats | None,
        others: tuple[Floats, ...] = (),
        precision: Precision = np.float64,
        *,
        keep_logs: bool = False,
    ) -> Prior:
        """Recalibrate the scores and read the features.

        `keep_logs` saves time on a block of items. The prior of a whole log has no room for the logarithms.
        """
        forest = self.feature_effect
        scaling = self.scorer.only_scaling if keep_logs and forest is None else None
        if scaling is not None and scaling.floor == self.floor:
            return Prior.scaled(logged, scaling, precision)
        logged = np.asfortranarray(logged)
        # In a tree, a rounding error could change the branch.
        meets_trees = forest is not None or self.scorer.groups is not None
        probs = self.scorer.transform(Inputs(logged, features, others), np.float64 if meets_trees else precision)
        if forest is None or features is None:
            return Prior(logged, probs, np.zeros(len(logged)), self.floor, precision)
        return Prior(logged, probs, bounded(forest.predict(with_confidence(features, probs))), self.floor, precision)

    def rho(self, prior: Prior, reviewer: Ints | None = None) -> Floats:
        """The calibrated chance that a person is right on each item: logit rho = shift + scale * logit sum_k p r."""
        shift, scale = self.accuracy_calibration.tolist()
        logit = shift + scale * log_odds(self.accuracy.overall(prior, reviewer))
        return np.asarray(np.exp(-np.logaddexp(0, -logit)))

    def discount(self, n_opinions: Floats) -> Floats:
        """What each of m opinions on one item counts for: 1 / (1 + vote_correlation (m - 1)), as in Kish (1965)."""
        return np.asarray(1 / (1 + self.vote_correlation * np.maximum(n_opinions - 1, 0)))

    def prior_scores(self, prior: Prior) -> Floats:
        """a log p[k] + a0 log f[k]: the model's part of each class's score."""
        weight = self.weight
        scores: Floats = weight.recalibrated * prior.log_probs
        scores += weight.logged * prior.log_logged
        return scores

    def vote_bonus(self, reviewer: Ints | None) -> Floats:
        """c + d skill: what a vote adds to the score of its own class, for each reviewer or for anyone."""
        weight = self.weight
        return (
            np.array([weight.vote])
            if reviewer is None
            else weight.vote + weight.skill * self.accuracy.skill_of(reviewer)
        )

    def vote_scores(self, prior: Prior, votes: Votes) -> Floats:
        """The kernel of `vote_evidence`."""
        reviewer = _named(votes)
        scores = vote_log_likelihood(self.accuracy, self.confusion, prior, votes.label, reviewer)
        scores *= self.weight.likelihood
        scores.ravel("F")[cells(votes.label)] += prior.cast(self.vote_bonus(reviewer))
        return scores if self.stated_confidence is None else self.stated_confidence.rescored(scores, votes)

    def pooled_scores(self, prior: Prior, votes: Votes) -> tuple[Floats, Floats]:
        """Each item's summed vote scores, and its number of opinions."""
        shares = opinion_shares(votes)
        total = np.zeros(prior.probs.shape, order="F")
        for rows in blocks(len(votes), self.n_classes):
            some = votes[rows]
            scores = self.vote_scores(prior[some.item], some) * shares[rows, None]
            items, starts = np.unique(some.item, return_index=True)
            total[items] += np.add.reduceat(scores, starts, axis=0)
        return prior.cast(total), np.bincount(votes.item, shares, len(prior)).astype(np.float64)

    def after_vote(self, prior: Prior, votes: Votes) -> Floats:
        """The kernel of `posterior`, for one vote on each row of the prior."""
        scores = self.vote_scores(prior, votes)
        scores += self.prior_scores(prior)
        return softmax(scores)

    def after_votes(self, prior: Prior, votes: Votes) -> Floats:
        """The kernel of `posterior`. An item without a vote keeps its prior."""
        counts = votes.counts(len(prior))
        if (counts == 1).all():
            return self.after_vote(prior, votes)
        if counts.max() <= 1:
            probs = prior.probs.copy(order="F")
            probs[votes.item] = self.after_vote(prior[votes.item], votes)
            return probs
        evidence, n_opinions = self.pooled_scores(prior, votes)
        evidence *= prior.cast(self.discount(n_opinions))[:, None]
        return np.where(counts[:, None] > 0, softmax(self.prior_scores(prior) + evidence), prior.probs)


def vote_evidence(team: Team, prior: Prior, votes: Votes) -> Floats:
    """e[k] = b log C[k, h] + (c + d skill) [k = h], for one vote h on each row of the prior.

    A vote that comes with a stated confidence is then rescored by `StatedConfidenceModel`.
    """
    reviewer = _named(votes)
    likelihood = confusion_matrix(team.accuracy, team.confusion, prior, reviewer)[np.arange(len(votes)), :, votes.label]
    is_vote = identity(team.n_classes)[votes.label]
    evidence: Floats = team.weight.likelihood * np.log(likelihood) + team.vote_bonus(reviewer)[:, None] * is_vote
    return evidence if team.stated_confidence is None else team.stated_confidence.rescored(evidence, votes)


def posterior(team: Team, prior: Prior, votes: Votes) -> Floats:
    """The combiner: the class probabilities of items that each have m >= 1 opinions.

        q = softmax(a log p + a0 log f + discount(m) * sum of the opinions' e)

    With the weights `BAYES_RULE` and one vote, q[k] is proportional to p[k] C[k, h], which is Eq. 1 of "Human-AI
    Teaming Through the Lens of Calibration". The weights are fitted together, so that evidence which the model and a
    person share is not counted twice.
    """
    if len(votes) == len(prior):
        return softmax(team.prior_scores(prior) + vote_evidence(team, prior, votes))
    shares, evidence = opinion_shares(votes), np.zeros(prior.probs.shape)
    np.add.at(evidence, votes.item, shares[:, None] * vote_evidence(team, prior[votes.item], votes))
    n_opinions = np.bincount(votes.item, shares).astype(np.float64)
    return softmax(team.prior_scores(prior) + team.discount(n_opinions)[:, None] * evidence)


def _named(votes: Votes) -> Ints | None:
    return votes.reviewer if votes.reviewer.max(initial=MISSING) >= 0 else None


def opinion_shares(votes: Votes) -> Floats:
    """Weights under which one person's votes on one item add up to 1. Unnamed votes weigh 1 each."""
    pairs = votes.item * (int(votes.reviewer.max(initial=0)) + 2) + votes.reviewer
    _, pair, repeats = np.unique(pairs, return_inverse=True, return_counts=True)
    return np.where(votes.reviewer >= 0, 1 / repeats[pair], 1.0)


def with_confidence(features: Floats, probs: Floats) -> Floats:
    return np.column_stack([features, log_odds(probs.max(axis=1))])
