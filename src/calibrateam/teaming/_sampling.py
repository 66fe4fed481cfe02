"""How a log's items came to have a review and a truth."""

from dataclasses import dataclass, fields

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.votes import Votes
from ..stats._bins import assign_bins
from ._kinds import Stratum, outside, rates_by_kind, traits_of
from ._learning import Observations

FEWEST_TRUTHS = 50
"""Where most items lack a truth, fewer than this cannot correct an estimate: they would only add noise to it."""


@dataclass(frozen=True)
class Design:
    """For each item, what a trial needs besides its scores, votes and truth."""

    stake: Floats
    clusters: Ints
    """The independent units, for intervals."""
    n_abstentions: Ints
    review_prob: Floats
    """0 where nothing is known of how a review would have gone. Times `truth_prob`, it is the chance of both."""
    truth_prob: Floats
    """0 where the truth can only be inferred."""
    reached: Bools
    """False for the kinds of item that nobody ever reviewed, which a policy does not send for review."""

    together: Bools
    """True throughout where only reviewed items have a truth. `truth_prob` then holds the chance of both."""

    def __getitem__(self, items: Ints | Bools) -> "Design":
        return Design(*(getattr(self, field.name)[items] for field in fields(self)))

    @classmethod
    def joined(cls, parts: "list[Design]") -> "Design":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def find_circumstances(
    observations: Observations,
    stake: Floats,
    clusters: Ints,
    n_abstentions: Ints,
    review_prob: Floats | None,
    truth_prob: Floats | None,
) -> tuple[Design, tuple[Stratum, ...]]:
    """Take the chances that were logged and estimate the others. Also return the kinds that nobody reviewed.

    An estimated chance assumes that the choice looked only at what is in the log: for a review the scores,
    stake and features; for a truth also whether anybody voted, and whether they agreed with the model.
    """
    n, votes = len(observations), observations.votes
    reviewed, known = votes.counts(n) + n_abstentions > 0, observations.y != MISSING
    traits, unreached = traits_of(observations.raw, stake, observations.features), tuple[Stratum, ...]()
    possible = reviewed if review_prob is None else review_prob > 0
    if possible.any() and not possible.all():
        rates = rates_by_kind(traits, observations.categorical, possible, clusters)
        review_prob, unreached = rates.chance if review_prob is None else review_prob, rates.never
    elif review_prob is None:
        review_prob = possible.astype(np.float64)

    logged = truth_prob is not None
    if known.sum() < min(FEWEST_TRUTHS, n / 2) or (known.all() and truth_prob is None):
        truth_prob = known.astype(np.float64)
    elif truth_prob is None:
        dissent = votes.mean(votes.label != observations.raw.argmax(axis=1)[votes.item], n)
        seen = np.column_stack([traits, reviewed, dissent])
        truth_prob = rates_by_kind(seen, [*observations.categorical, False, False], known, clusters).chance

    together = known.sum() >= FEWEST_TRUTHS and reviewed[known].all() and (review_prob[known] < 1).any()
    if together:
        truth_prob = _chance_of_both(review_prob, truth_prob, reviewed, known, logged)
        review_prob = np.ceil(review_prob)
    reached = outside(unreached, traits)
    return Design(stake, clusters, n_abstentions, review_prob, truth_prob, reached, np.full(n, together)), unreached


def _chance_of_both(review_prob: Floats, truth_prob: Floats, reviewed: Bools, known: Bools, logged: bool) -> Floats:
    """A logged chance of a truth may or may not include that of the review. The reading that adds up is taken."""
    given_review = truth_prob if logged else np.where(reviewed, truth_prob, truth_prob[reviewed].mean())
    readings = [review_prob * given_review, *([truth_prob * (review_prob > 0)] if logged else [])]
    return min(readings, key=lambda chance: abs(np.log((1 / chance[known]).sum() / (review_prob > 0).sum())))


def second_votes_follow_dissent(raw: Floats, votes: Votes, clusters: Ints) -> bool:
    """Whether, among items of like confidence, those with more votes also have a greater share against the model.

    An item's votes are then no fair sample of a first vote: the ones that followed were sought for a reason.
    """
    counts = votes.counts(len(raw))
    rows = np.flatnonzero(counts)
    if len(np.unique(counts[rows])) < 2:
        return False
    dissent = votes.mean(votes.label != raw.argmax(axis=1)[votes.item], len(raw))[rows]
    band = assign_bins(raw.max(axis=1)[rows], np.ones(len(rows)), 20)
    sizes = np.maximum(np.bincount(band), 1)
    more, against = (each - (np.bincount(band, each) / sizes)[band] for each in (np.log(counts[rows]), dissent))
    sums = np.bincount(clusters[rows], more * against)
    return bool(
        sums.sum() > 4 * np.linalg.norm(sums) and sums.sum() > 0.1 * np.linalg.norm(more) * np.linalg.norm(against)
    )
