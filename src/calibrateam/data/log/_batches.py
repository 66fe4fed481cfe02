"""Passing over a table of any length in batches that hold whole items."""

import io
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..._base.arrays import Bools, Ints
from ..._base.errors import InputError
from .._layout import WHY_UNSCORED
from .._table import Rows, Table
from ..formats._stacking import stacked
from ._ballots import VoteColumns
from ._joining import LogLike, is_pipe, load_table
from ._log import Wanted
from ._reading import BATCH_ROWS, read_batches
from ._scores import has_scores

Hashes: TypeAlias = NDArray[np.uint64]

_BATCH_CELLS = 3_000_000
_HELD_BYTES = 1 << 25
_WHAT = "the items"
_HEAD_OF_AN_EXPORT = 1000


class BatchReader:
    """The new items. A file is read afresh on each pass, unless it is a single batch."""

    def __init__(self, source: LogLike, wanted: Wanted) -> None:
        self._path = source if isinstance(source, str | os.PathLike) and not _is_named_pipe(source) else None
        self._whole = load_table(source, _WHAT, wanted) if self._path is None else None
        self.rows = 1
        self.head = next(self._read())
        self.rows = BATCH_ROWS
        self.make_room(len(self.head.columns))
        if WHY_UNSCORED in self.head.columns or not has_scores(
            replace(wanted, lenient=wanted.columns).layout(self.head)
        ):
            # One row of an export or of a model's replies may well have no scores.
            self.head = next(self._read()).take(slice(_HEAD_OF_AN_EXPORT))

    def make_room(self, width: int) -> None:
        """Keep batches short enough for so many values a row."""
        self.rows = max(1, min(self.rows, _BATCH_CELLS // max(width, 1)))

    def __iter__(self) -> Iterator[Table]:
        count = 0
        for batch in self._read():
            count += 1
            yield batch
        if count == 1:
            self._whole = batch

    def _read(self) -> Iterator[Table]:
        if self._whole is None:
            return read_batches(self._path or "", _WHAT, self.rows)
        whole, rows = self._whole, self.rows
        return (whole.take(slice(start, start + rows)) for start in range(0, max(len(whole), 1), rows))


def _is_named_pipe(path: str | os.PathLike[str]) -> bool:
    """Such a pipe gives its data once. The reader keeps a copy only of those that a shell makes."""
    return is_pipe(path) and not Path(path).is_relative_to("/dev")


def with_every_label(source: BatchReader, wanted: Wanted) -> Table:
    """The first batch, and a row for each label that only later ones have: enough to learn the classes from."""
    layout = wanted.layout(source.head)
    columns = [*filter(None, map(layout.one, ("prediction", "truth"))), *VoteColumns.find(layout).label_columns]
    seen: dict[str, set[str | None]] = {column: set() for column in columns}
    pieces: list[Table] = []
    for batch in source:
        rows = set() if pieces else set(range(min(len(batch), 1000)))
        for column, labels in seen.items():
            firsts = (text := batch.text(column)).arg_unique()
            new = {label: row for label, row in zip(text.gather(firsts), firsts, strict=True) if label not in labels}
            labels.update(new)
            rows.update(new.values())
        if rows or not pieces:
            pieces.append(batch.take(np.array(sorted(rows), np.int64)))
    return stacked(pieces)


@dataclass(frozen=True)
class Survey:
    """What a first pass finds."""

    n_rows: int
    n_batches: int
    item: str | None
    split: Hashes
    """The sorted hashes of the ids that several batches have."""
    n_split_rows: int
    """About how many rows those items have."""
    times: tuple[datetime, datetime] | None
    has_clock: bool
    notes: tuple[str, ...]


def survey(source: BatchReader, item: str | None, time: str | None) -> Survey:
    """This takes eight bytes an item, and is the only step whose memory grows with the table."""
    n_rows = n_batches = 0
    hashes: list[Hashes] = []
    ends: list[datetime] = []
    has_clock = False
    for batch in source:
        n_rows, n_batches = n_rows + len(batch), n_batches + 1
        if item is not None:
            hashes.append(_distinct(np.sort(hashed(batch.text(item)))))
        if time is not None and len(times := batch.times(time).drop_nulls()):
            ends += [times[int(at or 0)] for at in (times.arg_min(), times.arg_max())]
            has_clock |= bool((times != times.dt.truncate("1d")).any())
    split, n_repeats = _repeated(hashes)
    n_split_rows = (len(split) + n_repeats) * n_rows // max(sum(map(len, hashes)), 1)
    span = (min(ends), max(ends)) if ends else None
    return Survey(n_rows, n_batches, item, split, n_split_rows, span, has_clock, batch.notes)


def hashed(ids: pl.Series) -> Hashes:
    """Equal for equal ids, within one installation."""
    return np.asarray(ids.hash(0).to_numpy(), np.uint64)


def among(hashes: Hashes, known: Hashes) -> tuple[Bools, Ints]:
    """Whether each hash is one of some sorted ones, and which."""
    if not len(known):
        return np.zeros(len(hashes), bool), np.zeros(len(hashes), np.int64)
    place = known.searchsorted(hashes).clip(max=len(known) - 1)
    return known[place] == hashes, place


def _distinct(ordered: Hashes) -> Hashes:
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def _repeated(runs: list[Hashes]) -> tuple[Hashes, int]:
    """The values that several sorted runs share, and how often they recur. A part of the range is sorted at a time."""
    cuts = np.arange(1, 16, dtype=np.uint64) << np.uint64(60)
    found, count = [np.zeros(0, np.uint64)], 0
    for parts in zip(*(np.split(run, run.searchsorted(cuts)) for run in runs), strict=True):
        merged = np.sort(np.concatenate(parts))
        again = merged[1:][merged[1:] == merged[:-1]]
        found.append(_distinct(again))
        count += len(again)
    return np.concatenate(found), count


def whole_items(source: BatchReader, found: Survey) -> Iterator[tuple[Table, Ints]]:
    """Batches in which every item has all its rows, each with the rows' places in the whole table.

    The rows of an item that several batches share wait, in a temporary file if they are many, and come last.
    """
    try:
        with tempfile.SpooledTemporaryFile(_HELD_BYTES) as file:
            shelf, start = _Shelf(file, 1 + found.n_split_rows // source.rows), 0
            for batch in source:
                places, start = start + np.arange(len(batch)), start + len(batch)
                if found.item is not None and len(found.split):
                    hashes = hashed(batch.text(found.item))
                    waits = among(hashes, found.split)[0]
                    shelf.put(batch.take(np.flatnonzero(waits)), places[waits], hashes[waits])
                    batch, places = batch.take(np.flatnonzero(~waits)), places[~waits]
                if len(batch):
                    yield batch, places
            if start != found.n_rows:
                raise source.head.error("the rows changed while they were being read. Run again on a copy.")
            yield from shelf.emptied()
    except OSError as error:
        raise InputError(
            f"Cannot set aside the items whose rows lie apart: {error.strerror or error}. Free some space in the "
            "folder for temporary files, or sort the table by item."
        ) from error


class _Shelf:
    """Rows in a file, sorted by their items into so many heaps."""

    def __init__(self, file: IO[bytes], n_heaps: int) -> None:
        self._file = file
        self._heaps: list[list[tuple[Table, int, int, int]]] = [[] for _ in range(n_heaps)]

    def put(self, table: Table, places: Ints, hashes: Hashes) -> None:
        heap = (hashes % np.uint64(len(self._heaps))).astype(np.int64)
        order = np.argsort(heap, kind="stable")
        table, places = table.take(order), places[order]
        pattern = replace(table.take(np.zeros(0, np.int64)), frame=table.frame.clear())
        for number, start, count in zip(*np.unique(heap[order], return_index=True, return_counts=True), strict=True):
            rows, cells = slice(start, start + count), io.BytesIO()
            table.frame[rows].write_ipc(cells, compression="lz4")
            self._heaps[number].append((pattern, self._file.tell(), cells.tell(), int(count)))
            self._file.write(cells.getvalue() + np.vstack([places[rows], table.rows.spots[:, rows]]).tobytes())

    def emptied(self) -> Iterator[tuple[Table, Ints]]:
        for heap in filter(None, self._heaps):
            tables, places = [], []
            for pattern, at, size, count in heap:
                self._file.seek(at)
                frame = pl.read_ipc(self._file.read(size))
                numbers = np.frombuffer(self._file.read(32 * count), np.int64).reshape(4, count)
                origins = Rows(pattern.rows.origins, numbers[1:])
                tables.append(replace(pattern, frame=frame, read_at=origins, column_rows={}))
                places.append(numbers[0])
            yield stacked(tables), np.concatenate(places)
