"""The budget layer for items that keep arriving: whom to review and audit now, and with what chance.

A running operation cannot rank a whole batch, so it ranks each item among the recent ones. It also keeps a credit, to
which every item adds the budget and from which every review takes 1. The credit steers the share that is asked about,
and stops reviews on merit before it is overdrawn by more than `ALLOWANCE`.

A chance depends only on the item's scores and on other items, so weighting by its inverse is unbiased.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base.arrays import Bools, Floats
from .._base.options import as_share, as_whole
from ._audits import AuditedAllocation, votes_for_audits, with_audits
from ._budget import ALWAYS, Allocation, AuditClaims, Claims, Cutoff, order_of_review
from ._decisions import budget_in_force, check_room_to_explore, one_part
from ._format import RUNGS, PolicyFile
from .cascade._file import CascadeFile

ALLOWANCE = 10
"""The reviews by which an operation may run ahead of its budget, and the most that it can save up."""
USUAL_AUDIT = 0.02
_USUAL_EXPLORE = 0.02
_STEERING = 25
"""A credit of so many reviews would double the share that is asked about."""
_EVEN_AUDITS = 0.25
"""Of the audits, drawn evenly. That bounds every weight, which a confidence sequence needs."""
SHADOW_RELEVANCE = 25.0
"""Of an item that a policy in shadow asks about, where 1 is otherwise the most. Only its vote can compare the two."""
_EVEN_BESIDE_A_SHADOW = 0.3
_FEWEST_RECENT = 100
_GOLDEN_RATIO = 0.618034
"""Its multiples stand in for lots, spread evenly over [0, 1)."""


@dataclass(frozen=True)
class Pace:
    """How an operation runs its policies. None stands for the usual."""

    budget: float | None = None
    explore: float | None = None
    audit: float | None = None
    max_reviews: int = 1

    def check(self, policy: PolicyFile | CascadeFile) -> None:
        as_whole(self.max_reviews, "max_reviews", 1)
        for name in ("budget", "explore", "audit"):
            if (value := getattr(self, name)) is not None:
                as_share(value, name)
        if policy.guarantee is None:
            check_room_to_explore(self.explore, self.limit(policy))

    def limit(self, policy: PolicyFile | CascadeFile) -> float:
        """The share of items that people may see."""
        return budget_in_force(self.budget, policy.budget)

    def even_share(self, policy: PolicyFile | CascadeFile) -> float:
        """Of the items, explored evenly. Under a guarantee they come on top of the budget, and otherwise out of it."""
        room = 1 if policy.guarantee else self.limit(policy)
        return min(_USUAL_EXPLORE, room / 10) if self.explore is None else min(self.explore, room)

    def random_share(self, policy: PolicyFile | CascadeFile) -> float:
        """The same, with the reviews that give audited items a vote."""
        even = self.even_share(policy)
        if policy.guarantee or isinstance(policy, CascadeFile):
            return even
        return even + votes_for_audits(self.audit_share, self.limit(policy) - even)

    @property
    def audit_share(self) -> float:
        return USUAL_AUDIT if self.audit is None else self.audit

    @property
    def audit_floor(self) -> float:
        """The least chance of an audit. It reaches 1 as their share does."""
        return self.audit_share * max(_EVEN_AUDITS, self.audit_share)


class Lots(NamedTuple):
    """What was drawn for some items. It is drawn once, and never changes."""

    on_merit: Bools
    lucky: Bools
    """Whether the item is explored: put to people and, in a cascade, to every model."""
    random_chance: Floats
    """That of being lucky."""
    audit: Bools
    truth_prob: Floats
    truth_floor: Floats
    """The least chance of an audit that any item could have had."""


@dataclass
class Credit:
    """The reviews that the budget has paid for and that were not asked for; negative where it is overdrawn."""

    reviews: float


class Pacer:
    """Paces one policy. It remembers the recent items, and starts from the policy's own cutoffs."""

    def __init__(self, policy: PolicyFile | CascadeFile, pace: Pace) -> None:
        self._policy, self._pace = policy, pace
        self.budget, self._at_random = pace.limit(policy), pace.random_share(policy)
        self._is_paced = policy.guarantee is None and self.budget < 1
        self._memory = int(np.clip(100 / max(self.budget, 1e-9), 500, 5000))
        self._recent: list[Floats] = []
        self._n_fitted = self._n_since = 0
        self._n_last = 0
        """How many items came together last. A large batch settles the credit by itself."""
        self._ranked = np.zeros(0)
        self._random = AuditedAllocation(ALWAYS, mean_deviation=1)

    def draw(self, claims: Claims, has_truth: Bools, credit: Credit) -> Lots:
        """Draw for some new items, and charge their reviews. A vote or a truth that an item came with was certain."""
        assert claims.luck is not None
        assert claims.audit is not None
        self._remember(claims, credit)
        fresh = ~claims.reviewed
        random_chance = self._random.chance_by_luck(claims)
        lucky, earned = claims.luck < random_chance, self.budget * int(fresh.sum())
        on_merit = fresh & claims.worthwhile & self._cutoff(credit).asks(claims.priority, claims.draws)
        if self._is_paced:
            n_places = math.floor(credit.reviews + max(earned, ALLOWANCE) + 1e-9) - int((lucky & fresh).sum())
            on_merit = _within(claims, on_merit, lucky, n_places)
            credit.reviews = min(credit.reviews + earned - int((on_merit | lucky & fresh).sum()), ALLOWANCE)
        settled = replace(claims, worthwhile=on_merit)
        if isinstance(self._policy, CascadeFile):
            # Its replay knows one lot, or two independent ones. With one, an explored item has a truth too.
            floor, leaning, luck = self._pace.audit_share, np.zeros(len(fresh)), claims.luck
        else:
            floor, leaning, luck = self._pace.audit_floor, self._random.truth_chance(settled), claims.audit.luck
        truth_prob = np.where(has_truth, 1, np.minimum(floor + leaning, 1))
        audit = luck < truth_prob
        return Lots(on_merit | claims.reviewed, lucky, random_chance, audit, truth_prob, np.full(len(audit), floor))

    def further(self, priority: Floats, credit: Credit) -> Bools:
        """Which of some reviewed items get the further opinion that they are worth. They compete with first reviews."""
        granted = np.ones(len(priority), bool)
        if self._is_paced:
            rank = np.argsort(np.argsort(-priority, kind="stable"))
            granted = (priority > self._cutoff(credit).priority) & (rank + 1 <= credit.reviews + ALLOWANCE)
            credit.reviews -= int(granted.sum())
        return granted

    def _cutoff(self, credit: Credit) -> Cutoff:
        """The one that would spend budget * (1 + credit / steering) of the recent items, with the random reviews."""
        policy = self._policy
        if not self._is_paced:
            return policy.ladder[-1] if policy.guarantee and isinstance(policy, PolicyFile) else ALWAYS
        share = self.budget * (1 + credit.reviews / max(_STEERING, self.budget * self._n_last))
        share = float(np.clip((share - self._at_random) / (1 - self._at_random), 0, 1))
        if len(self._ranked) >= _FEWEST_RECENT:
            return Cutoff.at_share(self._ranked, share)
        if isinstance(policy, CascadeFile) or policy.budget == 0:
            return ALWAYS
        return policy.ladder[min(int(RUNGS * share / (policy.budget or 1)), RUNGS)]

    def _remember(self, claims: Claims, credit: Credit) -> None:
        """Fit the cutoffs and the scales of the chances again, once a tenth of the recent items are new."""
        assert claims.audit is not None
        rows = np.array([claims.priority, claims.worthwhile, *claims.audit[:3]])[:, ~claims.reviewed]
        self._recent.append(rows)
        self._n_last, self._n_since = rows.shape[1], self._n_since + rows.shape[1]
        if 10 * self._n_since < self._n_fitted:
            return
        self._recent = [np.hstack(self._recent)[:, -max(self._memory, self._n_last) :]]
        priority, worthwhile, deviation, relevance, overruled = self._recent[0]
        self._n_fitted, self._n_since = (n := len(priority)), 0
        self._ranked, evenly = np.sort(priority), np.arange(n, dtype=np.float64) * _GOLDEN_RATIO % 1
        audit = AuditClaims(deviation, relevance, overruled > 0, np.ones(n), evenly)
        recent = Claims(priority, worthwhile > 0, np.zeros(n, bool), lambda rows: evenly[rows], evenly[::-1], audit)
        # Scales that were fitted to no item would give the next one no chance.
        if not Allocation(merit := self._cutoff(credit)).on_merit(recent).all():
            plain, share = (
                Allocation(merit, random_chance=self._at_random),
                self._pace.audit_share - self._pace.audit_floor,
            )
            even = self._pace.even_share(self._policy) / (self._at_random or 1)
            even = min(even, _EVEN_BESIDE_A_SHADOW) if relevance.max() > 1 else even
            self._random = replace(with_audits(one_part(recent), n, plain, share, even, exact=False), merit=ALWAYS)
        elif not self._random.review_scale:
            self._random = replace(self._random, review_scale=self._at_random, truth_scale=self._pace.audit_share / 4)


def _within(claims: Claims, on_merit: Bools, lucky: Bools, n_places: int) -> Bools:
    """Those ahead of the first item that gets no place, where the lucky ones have places of their own.

    Whether an item is among them does not depend on its own luck, as in priority sampling (Duffield et al. 2007).
    """
    if (on_merit & ~lucky).sum() <= n_places:
        return on_merit
    rows = np.flatnonzero(on_merit)
    rows = rows[order_of_review(claims.priority[rows], claims.draws(rows))]
    needs_place = ~lucky[rows]
    within = np.zeros(len(on_merit), bool)
    within[rows] = np.cumsum(needs_place) - needs_place < n_places + ~needs_place
    return within
