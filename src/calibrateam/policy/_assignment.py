"""Giving items to reviewers, within their capacities, for the greatest total gain."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.errors import InputError
from ._budget import Draws, ask_at_most


@dataclass(frozen=True)
class _Pairs:
    """Possible assignments of an item to a person."""

    item: Ints
    person: Ints
    gain: Floats
    draw: Floats

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, which: Ints | Bools) -> "_Pairs":
        return _Pairs(self.item[which], self.person[which], self.gain[which], self.draw[which])


def assign_blocks(blocks: Iterable[tuple[Floats, Bools, Draws]], capacity: Ints, limit: int | None) -> Ints:
    """Each item's person, or MISSING, such that the total gain is the greatest possible.

    Items come as blocks of (gain, eligible, draws), which are read once; how they are cut changes nothing. Beside one
    block, memory grows as people x the number of assignments allowed.

    `gain` and `eligible` are (items, people). An item goes to one person at most, and only where it is eligible
    and the gain is above 0. Nobody gets more than their `capacity`, and all together no more than `limit`.
    Gains count to 12 digits of the largest. `draws` gives a distinct number to each item of its block, which settles
    ties in place of the order of rows. It is not asked about items that are out of the running already.

    >>> gain = np.array([[5.0, 4.0], [3.0, 1.0], [2.0, -1.0]])
    >>> assign_blocks([(gain, np.ones((3, 2), bool), np.array([0.3, 0.1, 0.2]).take)], np.array([1, 1]), None)
    array([ 1,  0, -1])
    """
    if (capacity < 0).any() or (limit or 0) < 0:
        raise InputError("A capacity or the limit on assignments is below 0. Give 0 for no items.")
    n_places = sum(capacity.tolist())
    n_places = n_places if limit is None else min(n_places, limit)
    pairs, n_items = _shortlist(blocks, capacity > 0, n_places)
    people = np.full(n_items, MISSING)
    if len(pairs):
        # The solver takes longer to import than a small run without a roster takes in all.
        from ._matching import best_matching

        pairs = pairs[np.lexsort((pairs.person, pairs.item, pairs.draw))]
        numbers = np.cumsum(np.diff(pairs.item, prepend=pairs.item[0]) != 0)
        chosen = best_matching(numbers, pairs.person, pairs.gain, capacity, n_places)
        people[pairs.item[chosen]] = pairs.person[chosen]
    return people


def _shortlist(blocks: Iterable[tuple[Floats, Bools, Draws]], working: Bools, n_places: int) -> tuple[_Pairs, int]:
    """Each person's best `n_places` items, and the number of items.

    Nothing is lost: if someone held a worse item, one of those would be free to take its place.
    """
    none = np.arange(0)
    held, n_items = [_Pairs(none, none, np.zeros(0), np.zeros(0))], 0
    least = np.where(working & (n_places > 0), 0, np.inf)
    for gain, eligible, draws in blocks:
        if not gain.shape == eligible.shape == (len(gain), len(working)):
            raise InputError("Give a gain and an eligibility for each item and person.")
        if len(bad := np.argwhere(eligible & ~np.isfinite(gain))):
            raise InputError(f"The gain of item {n_items + bad[0, 0]} is NaN or infinite. Check the costs and stakes.")
        item, person = np.nonzero(running := eligible & (gain > 0) & (gain >= least))
        draw, rows = np.empty(len(gain)), np.flatnonzero(running.any(axis=1))
        draw[rows] = draws(rows)
        held.append(_Pairs(item + n_items, person, gain[item, person], draw[item]))
        n_items += len(gain)
        if sum(map(len, held)) > 2 * n_places * len(working):
            held = [_best_of_each(held, n_places, least)]
    return _best_of_each(held, n_places, least), n_items


def _best_of_each(parts: list[_Pairs], n_places: int, least: Floats) -> _Pairs:
    """Keep each person's best pairs, and raise `least` to the gain that a newcomer must match."""
    pairs = _Pairs(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(pairs.person.astype(np.min_scalar_type(len(least))), kind="stable")
    counts = np.bincount(pairs.person)
    starts, kept = np.cumsum(counts) - counts, np.ones(len(pairs), bool)
    for person in np.flatnonzero(counts > n_places):
        rows = order[starts[person] : starts[person] + counts[person]]
        kept[rows] = ask_at_most(pairs.gain[rows], kept[rows], n_places, pairs.draw[rows].take)
        least[person] = pairs.gain[rows[kept[rows]]].min()
    return pairs[kept]
