"""What a person's stated confidence is worth, as evidence."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from .._base.arrays import Floats, Ints
from .._base.stored import Stored, Vector, require
from .._base.votes import Votes
from ..stats._fitting import fit_softmax
from ._effects import LARGEST_EFFECT, bounded

_KNOTS = (0.02, 0.25, 0.5, 0.75, 0.98)
_LEAST_BELIEF = 0.01
_FEWEST = 20


class Candour(Stored):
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
            scores[rows] += self.belief_weight * _runners_up(votes.beliefs[rows], votes.label[rows])
        return scores


def _runners_up(beliefs: Floats, label: Ints) -> Floats:
    others = np.arange(beliefs.shape[1]) != label[:, None]
    logs = np.log(np.maximum(beliefs, _LEAST_BELIEF))
    return np.asarray((logs - logs.mean(axis=1, keepdims=True, where=others)) * others)


def fit_candour(prior: Floats, scores: Floats, votes: Votes, truth: Ints, weights: Floats) -> Candour | None:
    """Fit on held-out scores, with a row for each vote. None where too few votes state anything."""
    rows = np.zeros(0, np.int64) if votes.confidence is None else np.flatnonzero(~np.isnan(votes.confidence))
    if votes.confidence is None or len(rows) < _FEWEST:
        return None
    confidence, votes, truth, weights = votes.confidence[rows], votes[rows], truth[rows], weights[rows]
    knots = np.unique(np.quantile(confidence, _KNOTS, method="inverted_cdf").round(9))
    if len(knots) < 2:
        return None
    hats = np.array([np.interp(confidence, knots, corner) for corner in np.eye(len(knots))])
    named = (np.arange(prior.shape[1]) == votes.label[:, None]) * 1.0
    # The bonus is a straight line through the knots' ranks, plus bends that are held closer to 0.
    shapes = np.vstack([np.ones(len(knots)), np.linspace(-1, 1, len(knots)), np.eye(len(knots))])
    runners_up = 0 * named if votes.beliefs is None else _runners_up(votes.beliefs, votes.label)
    terms = [prior[rows], scores[rows], runners_up, *(named * shape[:, None] for shape in shapes @ hats)]
    mean, sd = [1, 1] + [0] * (len(terms) - 2), [1e-4, 0.2, 0.3, 0.5, 1.0] + [0.3] * len(knots)
    _, vote_weight, belief_weight, *sizes = fit_softmax([np.asfortranarray(t) for t in terms], truth, weights, mean, sd)
    right, wrong = (hats @ (weights * kind) + 0.5 for kind in (votes.label == truth, votes.label != truth))
    return Candour(
        knots=knots,
        bonus=bounded(np.array(sizes) @ shapes),
        vote_weight=float(np.clip(vote_weight, 0, 3)),
        belief_weight=float(np.clip(belief_weight, -3, 3)),
        if_right=right / right.sum(),
        if_wrong=wrong / wrong.sum(),
    )
