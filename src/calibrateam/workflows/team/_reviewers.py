"""The table of reviewers."""

import numpy as np

from ..._base.arrays import MISSING, Floats
from ..._base.stored import Stored
from ...data import ReviewLog
from ...evaluation._tallies import HeldOut
from ...stats._intervals import Interval
from ...teaming._skills import confusions, skills
from ...teaming._team import opinion_shares
from ...teaming._view import log_odds

_MOST_CONFUSIONS = 3


class Confusion(Stored):
    """How often one reviewer says `vote` where the truth is `truth`."""

    truth: str
    vote: str
    rate: Interval
    usual_rate: float
    n_votes: int


class Reviewer(Stored):
    reviewer: str
    n_votes: int
    """Those that could be judged."""
    observed_accuracy: float
    accuracy: Interval
    """Shrunken, and on the mix of items that all reviewers got."""
    confusions: list[Confusion]
    """Those that this reviewer makes most in excess of the others."""


def reviewers_of(log: ReviewLog, batches: list[HeldOut]) -> list[Reviewer]:
    """The named reviewers, best first. Empty where there are not two to compare."""
    names, k = log.vocabulary.reviewers, len(log.classes)
    if len(names) < 2:
        return []
    *codes, hit, odds, weights = np.hstack([_judged(batch) for batch in batches])
    who, truth, vote = (each.astype(np.int64) for each in codes)
    counts = np.bincount(who, minlength=len(names))
    if np.count_nonzero(counts) < 2:
        return []
    weights = weights * weights.sum() / max(weights @ weights, weights.sum())
    accuracy, mix_ups = skills(who, hit, odds, weights, len(names)), confusions(who, truth, vote, weights, k)
    observed = np.bincount(who, weights * hit) / np.maximum(np.bincount(who, weights), 1e-300)

    own: dict[int, list[Confusion]] = {}
    excess = mix_ups.count - mix_ups.usual * mix_ups.out_of
    for at in np.argsort(-excess, kind="stable")[: int((excess >= 1).sum())]:
        if len(listed := own.setdefault(int(mix_ups.reviewer[at]), [])) < _MOST_CONFUSIONS:
            listed.append(
                Confusion(
                    truth=log.classes[mix_ups.truth[at]],
                    vote=log.classes[mix_ups.vote[at]],
                    rate=_interval(mix_ups.rate[at]),
                    usual_rate=mix_ups.usual[at],
                    n_votes=round(mix_ups.out_of[at]),
                )
            )
    return [
        Reviewer(
            reviewer=names[code],
            n_votes=int(counts[code]),
            observed_accuracy=observed[code],
            accuracy=_interval(accuracy[code]),
            confusions=own.get(int(code), []),
        )
        for code in np.argsort(-accuracy[:, 1], kind="stable")
        if counts[code]
    ]


def _interval(ends: Floats) -> Interval:
    return Interval(estimate=ends[1], low=ends[0], high=ends[2])


def _judged(batch: HeldOut) -> Floats:
    """A column for each named vote whose truth is known, or can only be inferred."""
    votes, chance = batch.votes, batch.design.truth_prob[batch.votes.item]
    truth, inferred = batch.y[votes.item], chance == 0
    hit, used = (votes.label == truth) * 1.0, (votes.reviewer != MISSING) & (inferred | (truth != MISSING))
    if inferred.any():
        hit = np.where(inferred, batch.posterior[votes.item, votes.label], hit)
        truth = np.where(inferred, batch.posterior.argmax(axis=1)[votes.item], truth)
    odds, weights = (
        log_odds(batch.team.rho(batch.view))[votes.item],
        opinion_shares(votes) / np.where(inferred, 1, chance),
    )
    return np.array([votes.reviewer, truth, votes.label, hit, odds, weights])[:, used]
