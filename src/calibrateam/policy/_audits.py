"""Audits: drawing the items whose truth best narrows the next plan's figures, and getting them a vote.

The chances follow Neyman (1934): each is in proportion to the standard deviation of what the item's truth adds to the
figures. Those are the team's cost and, counted `_GAIN_WEIGHT` times, its paired gains over the model and thresholding.

Reviews are drawn first and truths second, by independent lots from the ids. So `review_prob` is an item's whole chance
of a review, and `truth_prob` its chance of a truth given whether it has one. Neither depends on what a vote says.
Given an `AuditedAllocation`, which is a few numbers, both are functions of the item alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._base.arrays import Bools, Floats
from ..data import ReviewLog
from ..stats._sampling import scale_for
from ..stats._softmax import blocks, pick
from ..teaming._costs import Costs
from ._budget import Allocation, AuditClaims, Claims, Passes, first_left_out, gathered, random_places, settle
from ._format import PolicyFile
from ._record import QUANTILES
from ._step import prior_of

_GAIN_WEIGHT = 9.0
"""A gain is a fraction of a cost, so it takes a narrower interval: here, a third as wide."""
_EVEN_SHARE = 0.3
"""Of each deviation, taken from the batch's mean. A mistake that looks certain is only found by chance."""
_LEAST_RELEVANCE = 0.05
"""Some later policy may ask about any item."""
_VOTES_PER_AUDIT = 0.4
_MOST_OF_BUDGET = 0.25


def votes_for_audits(audit: float, budget: float) -> float:
    """The share of items that are reviewed at random, so that audits beyond the policy's own choice have a vote."""
    return min(_VOTES_PER_AUDIT * audit, _MOST_OF_BUDGET * budget)


def regret_deviation(probs: Floats, costs: Costs) -> Floats:
    """The standard deviation, over the truth y, of cost[y, best answer] - min_a cost[y, a].

    Where every mistake costs 1 it is sqrt(confidence (1 - confidence)).
    """
    answer = costs.best(probs)
    if costs.matrix is None:
        mean = square = 1 - pick(probs, answer)
    else:
        regret = (costs.matrix.T - costs.matrix.min(axis=1))[answer]
        mean, square = (probs * regret).sum(axis=1), (probs * regret**2).sum(axis=1)
    return np.asarray(np.sqrt((square - mean**2).clip(0)))


def audit_claims(
    policy: PolicyFile, log: ReviewLog, priority: Floats, budget: float, review_prob: Floats, luck: Floats
) -> AuditClaims:
    """What the scores say of each item's audit. `priority` is that of a first review, so no vote is looked at."""
    deviation, overruled = np.empty(len(log)), np.empty(len(log), bool)
    for rows in blocks(*log.probs.shape):
        prior = prior_of(policy, log, rows)
        deviation[rows] = regret_deviation(prior.probs, policy.costs)
        overruled[rows] = policy.costs.best(prior.probs) != policy.costs.best(prior.logged)
    # No plan can use an item without scores.
    deviation = settle(deviation * log.stake * ~log.unscored)
    return AuditClaims(deviation, _relevance(policy, log, priority, budget), overruled, review_prob, luck)


def _relevance(policy: PolicyFile, log: ReviewLog, priority: Floats, budget: float) -> Floats:
    """1 where the policy or thresholding would ask. It falls away gently, as the next plan will draw other lines."""
    cutoff = max(policy.worthwhile.priority, policy.ladder[-1].priority)
    nearness = priority.clip(0, cutoff) / cutoff if cutoff > 0 else (priority > cutoff) * 1.0
    if policy.planned_on is not None:
        rank = np.interp(log.probs.max(axis=1), policy.planned_on.confidence_quantiles, QUANTILES)
        nearness = np.maximum(nearness, budget / np.maximum(rank, max(budget, 1e-9)))
    return np.maximum(nearness**4, _LEAST_RELEVANCE)


@dataclass(frozen=True, kw_only=True)
class AuditedAllocation(Allocation):
    """An allocation whose random reviews lean to the items that are worth auditing, with the audits themselves."""

    mean_deviation: float
    even_weight: float = 0
    """What exploring adds to every item's weight in the draw of reviews."""
    review_scale: float = 0
    truth_scale: float = 0

    def chance_by_luck(self, claims: Claims) -> Floats:
        return np.minimum(self.review_scale * self.review_weight(claims), 1)

    def lucky(self, claims: Claims) -> Bools:
        return np.asarray(_review_luck(claims) / self.review_weight(claims) < self.review_scale)

    def truth_chance(self, claims: Claims) -> Floats:
        return np.minimum(self.truth_scale * self.truth_weight(claims), 1)

    def audited(self, claims: Claims) -> Bools:
        return _audit(claims).luck / self.truth_weight(claims) < self.truth_scale

    def review_weight(self, claims: Claims) -> Floats:
        """The deviation of what a truth adds to the gains, if the item has a vote too."""
        return np.asarray(self.even_weight + self._deviation(claims) * np.sqrt(_GAIN_WEIGHT * _audit(claims).relevance))

    def truth_weight(self, claims: Claims) -> Floats:
        """deviation * sqrt(1 + gain weight * (overruled + reviewed * relevance / review_prob^2)).

        A review that had a small chance stands for many, so its truth is all the more worth having.
        """
        audit, on_merit = _audit(claims), self.on_merit(claims)
        reviewed = claims.reviewed | self.asked(claims, on_merit)
        review_prob = self.review_chance(claims, on_merit, audit.review_prob)
        relevance = np.where(on_merit & ~claims.reviewed, 1, audit.relevance)
        through_vote = np.where(reviewed, relevance / np.maximum(review_prob, 1e-9) ** 2, 0)
        return np.asarray(self._deviation(claims) * np.sqrt(1 + _GAIN_WEIGHT * (audit.overruled + through_vote)))

    def _deviation(self, claims: Claims) -> Floats:
        """With a mean of 1, and never below `_EVEN_SHARE`."""
        return _EVEN_SHARE + (1 - _EVEN_SHARE) * _audit(claims).deviation / (self.mean_deviation or 1)


def with_audits(
    passes: Passes, n_items: int, plain: Allocation, audit: float, evenly: float, *, exact: bool
) -> AuditedAllocation:
    """Draw as many random reviews as `plain` does, a share of them `evenly`, and then audit that share of the items.

    If `exact`, the counts are fixed, by priority sampling (Duffield, Lund and Thorup 2007): the scale is the first
    ratio of lot to weight that is left out, and the chances that follow from it give unbiased estimates. Otherwise
    the counts hold on average, and an item's lot has no bearing on any other's.
    """

    def scale(stage: str, lots: Callable[[Claims], Floats], size: float) -> float:
        values = passes(stage, lots)
        return first_left_out(values, round(size), n_items)[0] if exact else scale_for(gathered(values, n_items), size)

    def mean_and_count(stage: str, work: Callable[[Claims], Floats]) -> tuple[float, int]:
        values = gathered(passes(stage, work), n_items)
        return float(values.sum()) / max(len(values), 1), len(values)

    found = AuditedAllocation(plain.merit, mean_deviation=mean_and_count("Weighing audits", _deviations)[0])
    if plain.random_chance:
        mean_weight, n_rest = mean_and_count("Weighing reviews", partial(_for_reviews, found))
        found = replace(found, even_weight=mean_weight * evenly / max(1 - evenly, 1e-9))
        lots = partial(_for_reviews, found, as_keys=exact)
        found = replace(found, review_scale=scale("Drawing reviews", lots, plain.random_chance * n_rest))
    if not audit:
        return found
    size = random_places(audit, n_items) if exact else audit * n_items
    return replace(found, truth_scale=scale("Drawing audits", partial(_for_truths, found, as_keys=exact), size))


def _audit(claims: Claims) -> AuditClaims:
    assert claims.audit is not None
    return claims.audit


def _review_luck(claims: Claims) -> Floats:
    assert claims.luck is not None
    return claims.luck


def _deviations(claims: Claims) -> Floats:
    return _audit(claims).deviation


def _for_reviews(allocation: AuditedAllocation, claims: Claims, *, as_keys: bool = False) -> Floats:
    """The weights of the items that may get a random review or, `as_keys`, their lots over their weights."""
    weight = allocation.review_weight(claims)
    return np.asarray(_review_luck(claims) / weight if as_keys else weight)[
        ~allocation.on_merit(claims) & ~claims.reviewed
    ]


def _for_truths(allocation: AuditedAllocation, claims: Claims, *, as_keys: bool) -> Floats:
    weight = allocation.truth_weight(claims)
    return _audit(claims).luck / weight if as_keys else weight
