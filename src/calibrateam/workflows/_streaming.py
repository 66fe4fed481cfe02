"""Applying a policy to a table of any length, from file to file."""

import io
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Protocol, TypeVar

import numpy as np
import polars as pl

from .._base.arrays import Ints
from .._base.errors import InputError, quote
from .._base.files import PathLike
from .._base.options import as_names
from .._base.progress import steps
from ..data import (
    BatchReader,
    DaskReader,
    LogLike,
    Table,
    TableWriter,
    Wanted,
    check_shared,
    stacked,
    survey,
    table_writer,
    whole_items,
    write_table,
)
from ..policy._budget import Allocation, Claims
from ..policy._decisions import (
    CLAIM_COLUMNS,
    RunOptions,
    allocation_for,
    claims_in,
    count_actions,
    decisions,
    draft,
    finished,
)
from ..policy._format import PolicyFile
from ..policy._reading import SCORE_MARKS, count_scores, read_for, score_marks, wanted_by
from ..report._run import remark_on, remark_on_scores

if TYPE_CHECKING:
    from distributed import Client

_T = TypeVar("_T")
_PLACE = "\x1fplace"
"""A working column: each item's first row in the whole table."""


class Parts(Protocol):
    """Drafts, kept outside this process's memory."""

    def each(self, stage: str, work: Callable[[pl.DataFrame], _T], columns: Sequence[str] = ()) -> Iterator[_T]:
        """The work's result for every part, in input order. If `columns` are named, it needs no others."""


@dataclass(frozen=True)
class Output:
    """Where decisions are written, and which of them."""

    path: PathLike
    only: Sequence[str] = ()
    """Some of "ask" and "audit". With neither, every item is written."""

    @classmethod
    def checked(cls, path: PathLike, only: str | Sequence[str], options: RunOptions) -> "Output":
        output = cls(path, as_names(only, "only"))
        if unknown := [name for name in output.only if name not in ("ask", "audit")]:
            raise InputError(f"only is {quote(unknown[0])}, but must be ask, audit or both.")
        if "audit" in output.only and options.audit is None:
            raise InputError("--only audit lists the items to audit, but none are drawn. Add --audit SHARE.")
        return output

    def rows_of(self, decided: pl.DataFrame) -> pl.DataFrame:
        wanted = {"ask": pl.col("action") == "ask", "audit": pl.col("audit")}
        return decided.filter(pl.any_horizontal(wanted[name] for name in self.only)) if self.only else decided


def check_apart(out: PathLike, *inputs: object) -> None:
    """Refuse to write over a file that is named as an input."""
    for source in (one for each in inputs for one in (each if isinstance(each, list | tuple) else [each])):
        if (
            isinstance(source, str | os.PathLike)
            and all(map(os.path.isfile, (out, source)))
            and Path(source).samefile(out)
        ):
            raise InputError(f"--out {quote(os.fspath(out), 200)} would overwrite an input. Choose another name.")


def stream(
    policy: PolicyFile, items: LogLike, wanted: Wanted, options: RunOptions, output: Output, client: "Client | None"
) -> dict[str, int]:
    """Write the table that `decisions` gives, and count its actions."""
    items = items[0] if isinstance(items, list | tuple) and len(items) == 1 else items
    check_shared(client, items)
    out = output.path
    reading, work = wanted_by(policy, wanted), partial(_draft_of_batch, policy, wanted, options)
    source = BatchReader(items, reading)
    source.make_room(len(policy.classes))
    item = reading.layout(source.head).one("item")
    cluster = None if client is None or not len(source.head) else DaskReader(client, items, source)
    found = survey(source, item, None) if cluster is None else cluster.survey(item, None)
    if cluster is None and found.n_rows <= source.rows:
        remark_on(policy, log := read_for(policy, stacked(list(source)), wanted, deciding=True))
        return write_whole(decisions(policy, log, options), options, output)
    with table_writer(out) as writer:
        if cluster is not None:
            return _write(policy, cluster.parts(found, work, _in_order, _PLACE), options, output, writer)
        # The folder for temporary files may be held in memory, and the output's is known to have room.
        with tempfile.TemporaryFile(dir=None if out == "-" else Path(os.path.realpath(out)).parent) as file:
            spool = _Spool(file, source.rows)
            progress = steps("Deciding", range(found.n_batches + found.n_split_rows // source.rows + 1))
            for batch, rows in whole_items(source, found):
                next(progress, None)
                spool.put(work(batch, rows))
            return _write(policy, spool, options, output, writer)


def write_whole(decided: pl.DataFrame, options: RunOptions, output: Output) -> dict[str, int]:
    write_table(output.rows_of(decided), output.path)
    return count_actions([decided], options)


def _draft_of_batch(policy: PolicyFile, wanted: Wanted, options: RunOptions, table: Table, rows: Ints) -> pl.DataFrame:
    """Draft a batch of whole items. `rows` are its rows' places in the whole table."""
    log = read_for(policy, table, wanted, deciding=True)
    remark_on(policy, log, batch="first" if 0 in rows[:1] else "later")
    if log.items.column is None:
        log = replace(log, items=replace(log.items, ids=pl.Series("item", rows)))
    return draft(policy, log, options).with_columns(*score_marks(log), pl.Series(_PLACE, rows[log.items.first_row]))


def _in_order(drafts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Drafts as one, in input order. Without any rows it may have no columns."""
    tables = [Table(frame, "the items") for frame in drafts]
    frame = stacked(tables).frame if tables else pl.DataFrame()
    return frame if frame.is_empty() or frame[_PLACE].is_sorted() else frame.sort(_PLACE)


def _on_claims(work: Callable[[Claims], _T], drafted: pl.DataFrame) -> _T:
    return work(claims_in(drafted))


def _counts(policy: PolicyFile, drafted: pl.DataFrame) -> tuple[int, Ints]:
    return len(drafted), count_scores(policy, drafted)


def _finished(allocation: Allocation, drafted: pl.DataFrame) -> pl.DataFrame:
    return finished(allocation, drafted.drop(_PLACE, *SCORE_MARKS))


def _write(
    policy: PolicyFile, parts: Parts, options: RunOptions, output: Output, writer: TableWriter
) -> dict[str, int]:
    def passes(stage: str, work: Callable[[Claims], _T]) -> Iterator[_T]:
        return parts.each(stage, partial(_on_claims, work), (*CLAIM_COLUMNS, _PLACE))

    counted = list(parts.each("Counting", partial(_counts, policy), [*SCORE_MARKS, _PLACE]))
    if n_items := sum(n for n, _ in counted):
        remark_on_scores(policy, np.sum([scores for _, scores in counted], axis=0))
    allocation = allocation_for(policy, options, passes, n_items)

    def written() -> Iterator[pl.DataFrame]:
        for part in parts.each("Writing", partial(_finished, allocation)):
            writer.write(output.rows_of(part))
            yield part

    return count_actions(written(), options)


class _Spool:
    """Drafts in a file. They may come in any order, and are filed under the run of input rows where each item began."""

    def __init__(self, file: IO[bytes], rows: int) -> None:
        self._file, self._rows = file, rows
        self._runs: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._columns: list[str] = []

    def put(self, frame: pl.DataFrame) -> None:
        frame, self._columns = _in_order([frame]), frame.columns
        start = 0
        for count, run in (frame[_PLACE] // self._rows).rle().struct.unnest().iter_rows():
            cells = io.BytesIO()
            frame.slice(start, count).write_ipc(cells, compression="lz4")
            self._runs[run].append((self._file.tell(), self._file.write(cells.getbuffer())))
            start += count

    def each(self, stage: str, work: Callable[[pl.DataFrame], _T], columns: Sequence[str] = ()) -> Iterator[_T]:
        needed = [index for index, name in enumerate(self._columns) if name in columns] or None
        for run in steps(stage, sorted(self._runs)):
            yield work(_in_order(pl.read_ipc(self._read(*piece), columns=needed) for piece in self._runs[run]))

    def _read(self, at: int, size: int) -> bytes:
        self._file.seek(at)
        return self._file.read(size)
