"""Applying a policy to a table of any length, from file to file."""

import io
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar

import polars as pl

from ..._base.errors import InputError, quote
from ..._base.files import PathLike
from ..._base.progress import steps
from ...data import (
    BatchReader,
    DaskReader,
    LogLike,
    TableWriter,
    Wanted,
    check_shared,
    stacked,
    survey,
    table_writer,
    whole_items,
    write_table,
)
from ...policy._format import PolicyFile
from ._decide import read_for, wanted_by
from ._queueing import PLACE, Parts, draft, find_bars, finished, in_order
from ._routing import Terms, count_actions, decisions
from ._run_warnings import remark_on

if TYPE_CHECKING:
    from distributed import Client

_T = TypeVar("_T")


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
    policy: PolicyFile, items: LogLike, wanted: Wanted, terms: Terms, out: PathLike, client: "Client | None"
) -> dict[str, int]:
    """Write the table that `decisions` gives, and count its actions."""
    items = items[0] if isinstance(items, list | tuple) and len(items) == 1 else items
    check_shared(client, items)
    reading, work = wanted_by(policy, wanted), partial(draft, policy, wanted, terms)
    source = BatchReader(items, reading)
    source.make_room(len(policy.classes))
    item = reading.layout(source.head).one("item")
    cluster = None if client is None or not len(source.head) else DaskReader(client, items, source)
    found = survey(source, item, None) if cluster is None else cluster.survey(item, None)
    if cluster is None and found.n_rows <= source.rows:
        remark_on(policy, log := read_for(policy, stacked(list(source)), wanted, deciding=True))
        return write_whole(decisions(policy, log, terms), out)
    with table_writer(out) as writer:
        if cluster is not None:
            return _write(cluster.parts(found, work, in_order, PLACE), terms, writer)
        # The folder for temporary files may be held in memory, and the output's is known to have room.
        with tempfile.TemporaryFile(dir=None if out == "-" else Path(os.path.realpath(out)).parent) as file:
            spool = _Spool(file, source.rows)
            progress = steps("Deciding", range(found.n_batches + found.n_split_rows // source.rows + 1))
            for batch, rows in whole_items(source, found):
                next(progress, None)
                spool.put(work(batch, rows))
            return _write(spool, terms, writer)


def write_whole(decided: pl.DataFrame, out: PathLike) -> dict[str, int]:
    write_table(decided, out)
    return count_actions([decided])


def _write(parts: Parts, terms: Terms, writer: TableWriter) -> dict[str, int]:
    def written() -> Iterator[pl.DataFrame]:
        for part in parts.each("Writing", partial(finished, find_bars(parts, terms))):
            writer.write(part)
            yield part

    return count_actions(written())


class _Spool:
    """Drafts in a file. They may come in any order, and are filed under the run of input rows where each item began."""

    def __init__(self, file: IO[bytes], rows: int) -> None:
        self._file, self._rows = file, rows
        self._runs: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._columns: list[str] = []

    def put(self, frame: pl.DataFrame) -> None:
        frame, self._columns = in_order([frame]), frame.columns
        start = 0
        for count, run in (frame[PLACE] // self._rows).rle().struct.unnest().iter_rows():
            cells = io.BytesIO()
            frame.slice(start, count).write_ipc(cells, compression="lz4")
            self._runs[run].append((self._file.tell(), self._file.write(cells.getbuffer())))
            start += count

    def each(self, stage: str, work: Callable[[pl.DataFrame], _T], columns: Sequence[str] = ()) -> Iterator[_T]:
        needed = [index for index, name in enumerate(self._columns) if name in columns] or None
        for run in steps(stage, sorted(self._runs)):
            yield work(in_order(pl.read_ipc(self._read(*piece), columns=needed) for piece in self._runs[run]))

    def _read(self, at: int, size: int) -> bytes:
        self._file.seek(at)
        return self._file.read(size)
