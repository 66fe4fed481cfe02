"""Giving each review to the person on a roster from whom it is worth most."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ...data import Names, ReviewLog, Roster
from ...policy._assignment import assign_blocks
from ...policy._budget import places, settle
from ...policy._format import PolicyFile
from ...policy._strategies import GAIN_RANKED, unit_gain
from ...stats._softmax import blocks
from ...teaming._value import further_gain
from ._decide import answer, n_reviews, reached, view_of
from ._routing import Routes, Terms, draws_of, random_places, tabulate, with_random, worth_asking


def staffed_decisions(policy: PolicyFile, log: ReviewLog, terms: Terms, roster: Roster) -> pl.DataFrame:
    """The table that `apply` returns, with a column `reviewer`. The roster takes the place of the stored cutoff."""
    answers, n_places = answer(policy, log, terms.max_reviews), min(int(roster.capacity.sum()), len(log))
    n_places = n_places if terms.budget is None else min(n_places, places(terms.budget, len(log)))
    n_random = min(n_places, random_places(terms.explore or 0, len(log)))
    staff = _Staff(policy, log, roster)

    may_ask = (n_reviews(log) < terms.max_reviews) & (policy.strategy != "model")
    # These strategies do not weigh a first review against its cost: they say for themselves what to review.
    by_rule = ~answers.reviewed & (policy.strategy not in GAIN_RANKED)
    may_ask &= ~by_rule | worth_asking(policy, answers, draws_of(log))
    person = staff.assign(may_ask, by_rule, roster.capacity, n_places - n_random)
    routes: Routes = with_random(log, person != MISSING, answers.reviewed, n_random)
    if (extra := routes.asked & (person == MISSING)).any():
        left = roster.capacity - np.bincount(person[person != MISSING], minlength=len(roster.names))
        person = np.maximum(person, staff.assign(extra, extra, left, n_random))
    names = pl.Series("reviewer", [*roster.names, None], pl.String).gather(person)
    return tabulate(policy, log, answers, routes, terms).with_columns(names)


class _Staff:
    def __init__(self, policy: PolicyFile, log: ReviewLog, roster: Roster) -> None:
        self.policy, self.log, self.roster = policy, log, roster
        everyone = Names(log.vocabulary.reviewers)
        self.codes = np.array([MISSING if (code := everyone.find(name)) is None else code for name in roster.names])
        self._width = len(log.vocabulary.reviewers) + 1
        looks = (log.votes, log.ballots.abstentions, log.ballots.assisted)
        self._seen = np.concatenate(
            [(each.item * self._width + each.reviewer)[each.reviewer != MISSING] for each in looks]
        )

    def assign(self, candidates: Bools, regardless: Bools, capacity: Ints, limit: int) -> Ints:
        """Each item's place on the roster, or MISSING. Items marked `regardless` are assigned even at a loss."""
        items, person = np.flatnonzero(candidates), np.full(len(self.log), MISSING)
        least, most = self.policy.costs.extremes()
        premium = 2 * (float(self.log.stake.max(initial=0)) * (most - least) + float(self.roster.cost.max())) + 1e-9

        def offers() -> Iterator[tuple[Floats, Bools, Floats]]:
            for block in blocks(len(items), max(len(self.log.classes), len(self.codes))):
                rows = items[block]
                gains = self._gains(rows) - self.roster.cost + premium * regardless[rows, None]
                yield gains, self._fresh(rows), draws_of(self.log)(rows)

        person[items] = assign_blocks(offers(), capacity, limit)
        return person

    def _gains(self, rows: Ints) -> Floats:
        """(items, people). Everyone whom the policy has not seen is valued alike."""
        policy, log, view = self.policy, self.log, view_of(self.policy, self.log, rows)
        votes = log.votes.on(np.isin(np.arange(len(log)), rows))
        voted = votes.counts(len(rows)) > 0
        first, again, heard = view[np.flatnonzero(~voted)], view[np.flatnonzero(voted)], votes.on(voted)
        codes, column = np.unique(
            np.where(self.codes < len(policy.reviewers), self.codes, MISSING), return_inverse=True
        )
        gains = np.empty((len(rows), len(codes)))
        for place, code in enumerate(codes):
            gains[~voted, place] = unit_gain(
                policy.strategy, policy.team, first, policy.costs, np.full(len(first), code)
            )
            if len(again):
                value = further_gain(policy.team, again, policy.costs, heard, np.full(len(again), code))
                gains[voted, place] = value * policy.team.answer_rate
        return settle(gains * (log.stake[rows] * reached(policy, log, rows))[:, None])[:, column]

    def _fresh(self, rows: Ints) -> Bools:
        """(items, people): False where that person has seen that item already."""
        return np.asarray(~(np.isin(rows[:, None] * self._width + self.codes, self._seen) & (self.codes != MISSING)))
