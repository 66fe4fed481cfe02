"""A policy's step on every item of a log."""

from dataclasses import replace

import numpy as np

from .._base.arrays import Bools, Floats, Ints
from .._base.threads import for_each
from ..data import ReviewLog
from ..stats._softmax import Precision, blocks
from ..teaming._prior import Inputs, Prior
from ..teaming._strata import outside_strata, traits_of
from ..teaming._team import opinion_shares
from ._format import PolicyFile
from ._sources import Belief, Person
from ._strategies import BY_NAME, Step


def prior_of(
    policy: PolicyFile,
    log: ReviewLog,
    rows: slice | Ints,
    precision: Precision = np.float64,
    *,
    keep_logs: bool = False,
) -> Prior:
    inputs = Inputs(log.probs, log.features, log.other_probs)[rows]
    return policy.team.prior(inputs.logged, inputs.features, inputs.others, precision, keep_logs=keep_logs)


def reviewable(policy: PolicyFile, logged: Floats, stake: Floats, features: Floats | None) -> Bools | bool:
    """False in the strata where nobody in the plan's log reviewed, so that nothing is known of the reviewers."""
    return outside_strata(policy.unreviewed, traits_of(logged, stake, features)) if policy.unreviewed else True


def reviewable_rows(policy: PolicyFile, log: ReviewLog, rows: slice | Ints) -> Bools | bool:
    if not policy.unreviewed:
        return True
    inputs = Inputs(log.probs, log.features)[rows]
    return reviewable(policy, inputs.logged, log.stake[rows], inputs.features)


def n_reviews(log: ReviewLog) -> Floats:
    """How many people have looked at each item."""
    looks = (np.bincount(each.item, opinion_shares(each), len(log)) for each in (log.votes, log.ballots.abstentions))
    return np.round(np.asarray(sum(looks)))


def step(policy: PolicyFile, log: ReviewLog, max_reviews: int = 1) -> Step:
    """Each item's best answer so far, given the votes that it has, and the priority of its next review."""
    strategy, person, costs = BY_NAME[policy.strategy], Person(policy.team), policy.costs
    may_ask = ~log.reviewed if max_reviews == 1 else n_reviews(log) < max_reviews
    whole = Step(np.empty(log.probs.shape, order="F"), np.empty(len(log), np.int64), *np.zeros((2, len(log))))

    def put(rows: slice | Ints, part: Step) -> None:
        for column, values in zip(whole, part, strict=True):
            column[rows] = values

    def fill(block: slice) -> None:
        votes = log.votes.on(block)
        voted = votes.counts(block.stop - block.start) > 0
        if not voted.all():
            belief = Belief.before_votes(prior_of(policy, log, rows := _within(block, ~voted), keep_logs=True))
            put(rows, strategy.step(person, belief, costs, log.stake[rows], reviewable_rows(policy, log, rows)))
        if voted.any():
            # Priorities must equal stored cutoffs on any machine. A combined answer need not, so it can be quicker.
            prior = prior_of(policy, log, rows := _within(block, voted), np.float32, keep_logs=True)
            put(
                rows,
                strategy.step(person, person.belief(prior, votes if voted.all() else votes.on(voted)), costs, None),
            )
        if (again := voted & may_ask[block]).any():
            rows = _within(block, again)
            belief = Belief(prior_of(policy, log, rows), whole.probs[rows], votes.on(again))
            allowed = reviewable_rows(policy, log, rows)
            whole.priority[rows] = strategy.priority(person, belief, costs, log.stake[rows], allowed)

    for_each(list(blocks(*log.probs.shape)), fill)
    whole.priority[~may_ask] = 0
    return whole


def _within(block: slice, chosen: Bools) -> slice | Ints:
    return block if chosen.all() else block.start + np.flatnonzero(chosen)


def first_priority(policy: PolicyFile, log: ReviewLog) -> Floats:
    """Each item's priority before anybody has voted."""
    return step(policy, without_reviews(log)).priority


def without_reviews(log: ReviewLog) -> ReviewLog:
    """The log as it was before anybody looked at it."""
    ballots, nobody = log.ballots, slice(0, 0)
    return replace(log, ballots=replace(ballots, votes=ballots.votes[nobody], abstentions=ballots.abstentions[nobody]))
