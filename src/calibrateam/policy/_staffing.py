"""Giving each review to the person on a roster from whom it is worth most."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from .._base.arrays import MISSING, Bools, Floats, Ints
from ..data import Names, ReviewLog, Roster
from ..stats._softmax import blocks
from ._assignment import assign_blocks
from ._budget import ALWAYS, Draws, exploring, places, random_places
from ._decisions import RunOptions, auditing, claims_in_run, draws_of, one_part, tabulate, with_actions
from ._format import PolicyFile
from ._sources import Belief, Person
from ._step import n_reviews, prior_of, reviewable_rows, step
from ._strategies import BY_NAME


def staffed_decisions(policy: PolicyFile, log: ReviewLog, options: RunOptions, roster: Roster) -> pl.DataFrame:
    """The table that `apply` returns, with a column `reviewer`. The roster takes the place of the stored cutoff."""
    strategy, stepped = BY_NAME[policy.strategy], step(policy, log, options.max_reviews)
    claims = claims_in_run(policy, log, stepped.priority, options)
    n_places = min(int(roster.capacity.sum()), places(1 if options.budget is None else options.budget, len(log)))
    n_random = min(n_places, random_places(options.random_share(policy), len(log)))
    # Some strategies do not weigh a first review against its cost: they say for themselves what to review.
    by_rule = ~claims.reviewed & (log.unscored | (not strategy.weighs_cost))
    may_ask = (n_reviews(log) < options.max_reviews) & np.where(by_rule, claims.worthwhile, not strategy.never_asks)
    staff = _Staff(policy, log, roster)
    person = staff.assign(may_ask, by_rule, roster.capacity, n_places - n_random)

    claims = replace(claims, worthwhile=person != MISSING)
    allocation = exploring(one_part(claims), len(log), ALWAYS, n_random)
    allocation = auditing(policy, options, one_part(claims), len(log), allocation, exact=True)
    if (extra := allocation.asked(claims, claims.worthwhile) & (person == MISSING)).any():
        left = roster.capacity - np.bincount(person[person != MISSING], minlength=len(roster.names))
        person = np.maximum(person, staff.assign(extra, extra, left, n_random))
    names = pl.Series("reviewer", [*roster.names, None], pl.String).gather(person)
    return with_actions(tabulate(policy, log, stepped, options, also=["reviewer"]), claims, allocation).with_columns(
        names
    )


class _Staff:
    """Values a block of rising rows at a time, at a cost that does not grow with the rest of the log."""

    def __init__(self, policy: PolicyFile, log: ReviewLog, roster: Roster) -> None:
        self.policy, self.log, self.roster = policy, log, roster
        everyone = Names(log.vocabulary.reviewers)
        self.codes = np.array([MISSING if (code := everyone.find(name)) is None else code for name in roster.names])
        self._width = len(log.vocabulary.reviewers) + 1
        looks = (log.votes, log.ballots.abstentions, log.ballots.assisted)
        seen = [(each.item * self._width + each.reviewer)[each.reviewer != MISSING] for each in looks]
        self._seen = np.sort(np.concatenate(seen))

    def assign(self, candidates: Bools, regardless: Bools, capacity: Ints, limit: int) -> Ints:
        """Each item's place on the roster, or MISSING. Items marked `regardless` are assigned even at a loss."""
        items, person = np.flatnonzero(candidates), np.full(len(self.log), MISSING)
        least, most = self.policy.costs.extremes()
        premium = 2 * (float(self.log.stake.max(initial=0)) * (most - least) + float(self.roster.cost.max())) + 1e-9

        def offers() -> Iterator[tuple[Floats, Bools, Draws]]:
            for block in blocks(len(items), max(len(self.log.classes), len(self.codes))):
                rows = items[block]
                gains = self._gains(rows) - self.roster.cost + premium * regardless[rows, None]
                yield gains, self._fresh(rows), partial(self._draws, rows)

        person[items] = assign_blocks(offers(), capacity, limit)
        return person

    def _draws(self, rows: Ints, some: Ints) -> Floats:
        return draws_of(self.log)(rows[some])

    def _gains(self, rows: Ints) -> Floats:
        """(items, people). Everyone whom the policy has not seen is valued alike."""
        policy, log, prior = self.policy, self.log, prior_of(self.policy, self.log, rows)
        strategy, person = BY_NAME[policy.strategy], Person(policy.team)
        span = slice(rows[0], rows[-1] + 1)
        votes = log.votes.on(span).on(np.bincount(rows - span.start) > 0)
        voted = votes.counts(len(rows)) > 0
        beliefs = [(~voted, Belief.before_votes(prior[np.flatnonzero(~voted)]))]
        if voted.any():
            beliefs.append((voted, person.belief(prior[np.flatnonzero(voted)], votes.on(voted))))
        codes, column = np.unique(
            np.where(self.codes < len(policy.reviewers), self.codes, MISSING), return_inverse=True
        )
        gains = np.empty((len(codes), len(rows)))
        for some, belief in beliefs:
            gains[:, some] = strategy.gain(person, belief, policy.costs, codes)
        return strategy.ranked(gains, log.stake[rows], reviewable_rows(policy, log, rows))[column].T

    def _fresh(self, rows: Ints) -> Bools:
        """(items, people): False where that person has seen that item already."""
        seen = self._seen[slice(*self._seen.searchsorted([rows[0] * self._width, (rows[-1] + 1) * self._width]))]
        return np.asarray(~(np.isin(rows[:, None] * self._width + self.codes, seen) & (self.codes != MISSING)))
