"""Reading a sample of whole items from a log that is too long to be used whole."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..._base.arrays import Bools, Floats
from ..._base.errors import quote
from ..._base.progress import steps
from .._layout import Layout, find_column
from .._table import Rows, Table
from ..formats._stacking import stacked
from ._ballots import VoteColumns
from ._log import Wanted

Batches: TypeAlias = Callable[[], Iterator[Table]]
"""Starts a pass over the log."""
_Keys: TypeAlias = NDArray[np.uint64]

MOST_ROWS = 1_250_000
_MOST_CELLS = 50_000_000
_ALWAYS_WHOLE = 50_000
_FEWEST_CLUSTERS = 100


def most_rows(n_columns: int) -> int:
    """The longest log that is used whole."""
    return min(MOST_ROWS, max(_ALWAYS_WHOLE, _MOST_CELLS // max(n_columns, 1)))


def whole_or_sample(batches: Batches, wanted: Wanted) -> Table:
    """The whole log or, if it is too long, the items whose keys are least. A key depends on nothing but the id."""
    held: list[Table] = []
    count = 0
    for batch in batches():
        held.append(batch)
        if (count := count + len(batch)) > most_rows(len(batch.columns)):
            held.clear()
            return _sample(batches, wanted.layout(batch), wanted.cluster)
    return replace(stacked(held), notes=held[-1].notes)


@dataclass(frozen=True)
class _Rare:
    """What few items have, a truth or a review, where each item's chance of having it was logged."""

    what: str
    columns: list[str]
    counts: list[str]
    chance: str

    def marks(self, batch: Table) -> Bools:
        filled = [batch.text(column).is_not_null().to_numpy() for column in self.columns]
        return np.asarray(np.any([*filled, *(batch.numbers(column) > 0 for column in self.counts)], axis=0))

    @classmethod
    def candidates(cls, layout: Layout) -> Iterator["_Rare"]:
        if (truth := layout.one("truth")) and (chance := layout.one("truth_prob")):
            yield cls("a truth", [truth], [], chance)
        votes = VoteColumns.find(layout)
        if (votes.labels or votes.counts) and (chance := layout.one("review_prob")):
            yield cls("a review", [column for column, _ in votes.labels], list(votes.counts.values()), chance)


def _sample(batches: Batches, layout: Layout, cluster: str | None) -> Table:
    most, cluster = most_rows(len(layout.table.columns)), cluster and find_column(layout.table, cluster)
    unit = f"cluster ({quote(cluster)})"
    # A few huge clusters cannot be sampled. Each then keeps a share of its items.
    is_filled = cluster and not any(batch.text(cluster).null_count() for batch in batches())
    keys = _keys(batches, cluster) if cluster and is_filled else None
    if keys is None or len(np.unique(keys[keys < _bar(keys, most)])) < _FEWEST_CLUSTERS:
        item, unit = layout.one("item"), "item"
        keys = _keys(batches, item) if item else _keys_by_content(batches)
    bar = _bar(keys, most)
    rare, marked = _rare_items(batches, layout, keys, most) if unit == "item" else (None, keys[:0])

    pieces, start, progress = [], 0, steps("Sampling", range(-(-len(keys) // most)))
    for batch in batches():
        own, start = keys[start : start + len(batch)], start + len(batch)
        if start > len(keys):
            break
        if (start - len(batch)) // most < start // most:
            next(progress, None)
        kept = own < bar
        if rare is not None:
            has = marked[marked.searchsorted(own).clip(max=len(marked) - 1)] == own
            rate, chances = _favoured(float(bar) / 2.0**64, batch.numbers(rare.chance), has)
            kept, batch = own / 2.0**64 < rate, batch.with_columns({rare.chance: pl.Series(chances)}, rare.chance)
        pieces.append(batch.take(np.flatnonzero(kept)))
    if start != len(keys):
        raise batch.error("the rows changed while they were being read. Run again on a copy.")
    sample = _stacked(pieces)
    if not len(sample):
        raise batch.error(f"one item has over {most:,} rows. Give different items different ids.", layout.one("item"))
    note = (
        f"The log has {len(keys):,} rows, so a random sample of {len(sample):,} was used, drawn by {unit}. "
        "All counts and intervals are those of the sample."
    )
    if rare is not None:
        note += f" Items with {rare.what} were favoured, and their chances in {quote(rare.chance)} changed to match."
    return replace(sample, notes=(note, *batch.notes))


def _stacked(pieces: list[Table]) -> Table:
    """Where tables were joined, each column still knows the rows of its own file."""
    alike = {rows: column for column, rows in pieces[0].column_rows.items()}
    whole = {rows: Rows.stacked([piece.column_rows[column] for piece in pieces]) for rows, column in alike.items()}
    return replace(stacked(pieces), column_rows={column: whole[rows] for column, rows in pieces[0].column_rows.items()})


def _bar(keys: _Keys, most: int) -> np.uint64:
    return np.uint64(np.partition(keys, most)[most])


def _keys(batches: Batches, column: str) -> _Keys:
    """For each row, a number that is the same for an id in any order, format or release."""
    keys = bytearray()
    for batch in batches():
        ids = batch.text(column)
        if ids.null_count():
            row = int(ids.is_null().arg_true()[0])
            raise batch.error("the item id is empty. Fill it in, or drop the row.", column, row)
        keys += b"".join(hashlib.blake2b(b"sample" + id_, digest_size=8).digest() for id_ in ids.cast(pl.Binary))
    return np.frombuffer(keys, "<u8")


def _keys_by_content(batches: Batches) -> _Keys:
    """Rows without ids are told apart by their cells. Equal rows are numbered, so that each is drawn by itself."""
    keys = np.concatenate([each.frame[sorted(each.columns)].hash_rows(0).to_numpy() for each in batches()])
    part = (keys >> np.uint64(60)).astype(np.uint8)
    for number in range(16):
        rows = np.flatnonzero(part == number)
        rows = rows[np.argsort(keys[rows])]
        ordered = keys[rows]
        copy = np.arange(len(rows)) - ordered.searchsorted(ordered)
        keys[rows] = pl.DataFrame({"cells": ordered, "copy": copy}).hash_rows(0).to_numpy()
    return keys


def _rare_items(batches: Batches, layout: Layout, keys: _Keys, most: int) -> tuple[_Rare | None, _Keys]:
    """The first thing that few enough items have, and those items' sorted keys."""
    for rare in _Rare.candidates(layout):
        marks = []
        for batch in batches():
            if not (((chances := batch.numbers(rare.chance)) >= 0) & (chances <= 1)).all():
                break
            marks.append(rare.marks(batch))
        else:
            if len(marked := np.concatenate(marks)) == len(keys) and 0 < marked.sum() <= min(most, len(keys) // 4):
                return rare, np.unique(keys[marked])
    return None, keys[:0]


def _favoured(rate: float, chances: Floats, has: Bools) -> tuple[Floats, Floats]:
    """The rate at which to keep each item, and its chance of having the rare thing once it is in the sample.

    Items that have it are kept more often and the others less, so that before anybody knew which it would be, every
    item's chance of being kept was `rate`. The sample thus stays a fair one, in which up to half the items have it.
    """
    having = np.clip(rate / np.maximum(2 * chances, rate), rate, 1)
    lacking = (rate - chances * having) / np.maximum(1 - chances, 1e-12)
    return np.where(has, having, np.where(chances >= 0.5, rate, lacking)), np.minimum(chances * having / rate, 1)
