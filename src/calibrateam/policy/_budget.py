"""Spending a review budget on the items of highest priority."""

import hashlib
import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
from pydantic import Field

from .._base.arrays import Bools, Floats, Ints
from .._base.stored import LARGEST, Stored

Draws: TypeAlias = Callable[[Ints], Floats]
"""Gives the items in some rows a number in [0, 1) each, which settles ties."""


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


class Queue:
    """Items in order of priority, each batch on its own, with ties sharing their place."""

    def __init__(self, priority: Floats, batches: Ints) -> None:
        self._ahead, self._tied = np.empty(len(priority)), np.empty(len(priority))
        for batch in np.unique(batches):
            rows = batches == batch
            _, level, counts = np.unique(-priority[rows], return_inverse=True, return_counts=True)
            self._ahead[rows] = (np.cumsum(counts) - counts)[level] / len(level)
            self._tied[rows] = counts[level] / len(level)

    def asked(self, share: float | Floats) -> Floats:
        """The chance that each item is reviewed when that share of its batch is."""
        return np.clip((share - self._ahead) / self._tied, 0, 1).round(9)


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
