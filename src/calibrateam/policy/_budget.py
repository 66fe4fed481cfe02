"""The budget: a layer over priorities that says which items are reviewed.

A `Cutoff` decides each item alone. An `Allocation` is a cutoff with random reviews on top; `allocate` finds the one
that spends a budget exactly, in a few passes, so the items may come in parts. A `Queue` gives the same choice as
chances, averaged over the lots that settle ties, for many budgets at once.
"""

import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from pydantic import Field

from .._base.arrays import Bools, Floats, Ints
from .._base.stored import LARGEST, Stored

Draws: TypeAlias = Callable[[Ints], Floats]
"""Gives the items in some rows a number in [0, 1) each, which settles ties."""
_T = TypeVar("_T")


def draws_from_ids(ids: Iterable[object], purpose: str = "") -> Floats:
    """A number in [0, 1) for each id: as good as random, yet the same in any batch, order or release."""
    digests = b"".join(hashlib.blake2b(f"{purpose}{name}".encode(), digest_size=8).digest() for name in ids)
    return np.asarray((np.frombuffer(digests, ">u8") >> np.uint64(11)) / 2.0**53)


def settle(priority: Floats) -> Floats:
    """Round to 30 bits, so that equal items tie even where matrix arithmetic differs in its last digits."""
    mantissa, exponent = np.frexp(priority)
    return np.asarray(np.ldexp(np.round(mantissa * 2.0**30), exponent - 30))


def places(budget: float, n_items: int) -> int:
    """How many of the items a budget pays for."""
    return math.floor(budget * n_items + 1e-9)


def random_places(explore: float, n_items: int) -> int:
    """How many reviews go to exploring. It is at least one, so that no item's chance is 0."""
    return max(round(explore * n_items), int(explore > 0))


class Cutoff(Stored):
    """Decides one item alone: ask above `priority`, and for `tie_share` of the items exactly at it."""

    priority: float
    tie_share: float = Field(ge=0, le=1)

    @classmethod
    def at_share(cls, priority: Floats, share: float) -> "Cutoff":
        """The cutoff that asks about that share of items like these, whose priorities are sorted upwards."""
        if share in (0, 1):
            return cls(priority=-LARGEST if share else LARGEST, tie_share=0)
        wanted = share * len(priority)
        rank = min(places(share, len(priority)), len(priority) - 1)
        level = float(priority[-1 - rank])
        first, after = (int(priority.searchsorted(level, side)) for side in ("left", "right"))
        tie_share = np.clip((wanted - len(priority) + after) / (after - first), 0, 1) if after - first > 1 else 0
        return cls(priority=level, tie_share=float(tie_share))

    def asks(self, priority: Floats, draws: Draws) -> Bools:
        asked = priority > self.priority
        if self.tie_share:
            tied = np.flatnonzero(priority == self.priority)
            asked[tied] = draws(tied) < self.tie_share
        return asked

    def chance(self, priority: Floats | float) -> Floats | float:
        """That of being asked, before any lot is drawn."""
        return (priority > self.priority) + (priority == self.priority) * self.tie_share


ALWAYS = Cutoff(priority=-LARGEST, tie_share=0)


class Queue:
    """Items in order of priority, each batch on its own, with ties sharing their place."""

    def __init__(self, priority: Floats, batches: Ints) -> None:
        self.priority, self._batches = priority, batches

    @cached_property
    def _places(self) -> Floats:
        """The share of each item's batch that is ahead of it, and the share that ties with it."""
        places = np.empty((2, len(self.priority)))
        for batch in np.unique(self._batches):
            rows = self._batches == batch
            _, level, counts = np.unique(-self.priority[rows], return_inverse=True, return_counts=True)
            places[:, rows] = (np.cumsum(counts) - counts)[level] / len(level), counts[level] / len(level)
        return places

    def asked(self, share: float | Floats) -> Floats:
        """The chance that each item is reviewed when that share of its batch is."""
        ahead, tied = self._places
        return np.asarray(np.clip((share - ahead) / tied, 0, 1).round(9))


def order_of_review(priority: Floats, draws: Floats) -> Ints:
    """The items in the order in which a growing budget reaches them."""
    return np.lexsort((draws, -priority))


def ask_at_most(priority: Floats, eligible: Bools, n_places: int, draws: Draws) -> Bools:
    """The eligible items of highest priority, `n_places` of them at most."""
    if eligible.sum() <= n_places:
        return eligible
    level = -np.partition(-priority[eligible], n_places)[n_places]
    asked: Bools = eligible & (priority > level)
    if left := n_places - int(asked.sum()):
        tied = np.flatnonzero(eligible & (priority == level))
        asked[tied[np.argsort(draws(tied), kind="stable")[:left]]] = True
    return asked


class AuditClaims(NamedTuple):
    """Some items' claims on the audits."""

    deviation: Floats
    """The standard deviation of the cost of the model's answer."""
    relevance: Floats
    """From 0 to 1: how likely a policy that is compared is to ask about the item."""
    overruled: Bools
    """Whether recalibration changes the answer, which then differs from thresholding's."""
    review_prob: Floats
    """The chance of the review that an item came with."""
    luck: Floats


@dataclass(frozen=True)
class Claims:
    """Some items' claims on the budget."""

    priority: Floats
    worthwhile: Bools
    """Whether a review would pay, whatever the budget."""
    reviewed: Bools
    draws: Draws
    luck: Floats | None = None
    """A second number in [0, 1) for each item, which picks those to explore."""
    audit: AuditClaims | None = None


class Passes(Protocol):
    """Goes through all the items' claims, a part at a time."""

    def __call__(self, stage: str, work: Callable[[Claims], _T], /) -> Iterable[_T]: ...


@dataclass(frozen=True)
class Allocation:
    """What an item must pass to be reviewed: on merit, or else by luck."""

    merit: Cutoff
    luck: float = 0
    random_chance: float = 0
    """The chance of a review for an item that is not chosen on merit."""

    def on_merit(self, claims: Claims) -> Bools:
        return claims.worthwhile & self.merit.asks(claims.priority, claims.draws)

    def asked(self, claims: Claims, on_merit: Bools) -> Bools:
        return on_merit if claims.luck is None else on_merit | (~claims.reviewed & self.lucky(claims))

    def lucky(self, claims: Claims) -> Bools:
        assert claims.luck is not None
        return claims.luck < self.luck

    def chance_by_luck(self, claims: Claims) -> Floats | float:
        return self.random_chance

    def review_chance(self, claims: Claims, on_merit: Bools, came_with: Floats) -> Floats:
        """Each item's chance of a first review. One that has had it keeps the chance that it came with."""
        return np.where(claims.reviewed, came_with, np.where(on_merit, 1, self.chance_by_luck(claims)))


def allocate(passes: Passes, n_items: int, budget: float, explore: float) -> Allocation:
    """Spend a budget on the worthwhile items of highest priority, but for the places that go to exploring."""
    n_places = places(budget, n_items)
    n_random = min(n_places, random_places(explore, n_items))
    ranks = passes("Ranking", lambda claims: -claims.priority[claims.worthwhile])
    level, n_above, _ = first_left_out(ranks, n_places - n_random, n_items)
    merit = Cutoff(priority=max(-level, -LARGEST), tie_share=0)
    if math.isfinite(level) and (left := n_places - n_random - n_above):
        lots = passes("Settling ties", partial(_tied_draws, -level))
        merit = Cutoff(priority=-level, tie_share=first_left_out(lots, left, n_items)[0])
    return exploring(passes, n_items, merit, n_random)


def exploring(passes: Passes, n_items: int, merit: Cutoff, n_random: int) -> Allocation:
    """Add so many random reviews, among the items that are neither chosen on merit nor reviewed already."""
    if not n_random:
        return Allocation(merit)
    lots = passes("Drawing at random", partial(_luck_of_rest, Allocation(merit)))
    luck, n_lucky, n_rest = first_left_out(lots, n_random, n_items)
    return Allocation(merit, luck, n_lucky / max(n_rest, 1))


def _tied_draws(level: float, claims: Claims) -> Floats:
    return claims.draws(np.flatnonzero(claims.worthwhile & (claims.priority == level)))


def _luck_of_rest(allocation: Allocation, claims: Claims) -> Floats:
    assert claims.luck is not None
    return claims.luck[~allocation.on_merit(claims) & ~claims.reviewed]


def gathered(parts: Iterable[Floats], most: int) -> Floats:
    """The parts as one array, with no second copy of them."""
    values, count = np.empty(most), 0
    for part in parts:
        values[count : count + len(part)] = part
        count += len(part)
    return values[:count]


def first_left_out(parts: Iterable[Floats], n: int, most: int) -> tuple[float, int, int]:
    """The value that follows the n least, or infinity; how many are below it; and how many there are."""
    count = len(values := gathered(parts, most))
    if count <= n:
        return math.inf, count, count
    values.partition(n)
    return float(values[n]), int((values[:n] < values[n]).sum()), count
