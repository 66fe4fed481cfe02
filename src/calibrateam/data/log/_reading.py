"""From a path or a data frame to a Table, whole or in batches."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, Union

import polars as pl

from ..._base.errors import InputError
from .._table import Notes, Origin, Table
from ..formats import _limits
from ..formats._formats import as_input_errors, read_pieces, with_partition
from ..formats._frames import from_frame
from ..formats._grid import without_footer
from ..formats._sources import File, find_files, source_name
from ..formats._stacking import ColumnsDifferError, aligned, batched, stacked, with_all
from ..importers._tools import from_tools

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = Union[str, os.PathLike[str], pl.DataFrame, pl.LazyFrame, "pd.DataFrame", Table]

BATCH_ROWS = 100_000
_MOST_COMPARED = 8


def read_table(source: TableLike, what: str) -> Table:
    """Read a table. `what` names one that has no file name, such as "the log"."""
    notes, name = Notes(), _name(source, what)
    with as_input_errors(name):
        table = stacked(list(_pieces(source, what, notes, whole=True)))
    return replace(table, name=name, notes=notes.all())


def read_tables(source: TableLike, what: str) -> list[Table]:
    """The same or, where a pattern's files differ in their columns, a table for each file."""
    try:
        return [read_table(source, what)]
    except ColumnsDifferError:
        assert isinstance(source, str | os.PathLike)
    tables = []
    for file in find_files(source):
        table = stacked(list(_file_pieces(file, notes := Notes(), whole=True)))
        tables.append(replace(table, name=file.name, notes=notes.all()))
    return tables


def has_mixed_columns(source: str | os.PathLike[str]) -> bool:
    """Whether a path stands for files that differ in their columns, as far as a few of them show."""
    if os.path.lexists(source) or source == "-":
        return False
    with as_input_errors(source_name(source)):
        files = find_files(source)
        some = files[:: -(-len(files) // _MOST_COMPARED)] + files[-1:] if len(files) > 1 else []
        return len({frozenset(next(_file_pieces(file, Notes(), whole=False)).columns) for file in some}) > 1


def read_batches(source: TableLike, what: str, rows: int = BATCH_ROWS) -> Iterator[Table]:
    """The same cells as `read_table`, in at least one batch of at most `rows`. Call it again to read again.

    Delimited text, JSON Lines and Parquet take bounded memory. Each batch has the notes so far, so the last has all.
    """
    if rows < 1:
        raise InputError(f"A batch must have one row or more, not {rows}.")
    notes, name = Notes(), _name(source, what)
    with as_input_errors(name):
        for batch in batched(_pieces(source, what, notes, whole=False), rows):
            yield replace(batch, name=name, notes=notes.all())


def _name(source: TableLike, what: str) -> str:
    if isinstance(source, Table):
        return source.name
    return source_name(source) if isinstance(source, str | os.PathLike) else what


def _pieces(source: TableLike, what: str, notes: Notes, *, whole: bool) -> Iterator[Table]:
    if isinstance(source, Table):
        return from_tools(iter([source]), notes)
    if not isinstance(source, str | os.PathLike):
        return from_tools(iter([from_frame(source, what, notes)]), notes)
    files = find_files(source)
    if len(files) > 1:
        notes.add(f"{len(files):,} files were read as one table, from {files[0].name} to {files[-1].name}.")
    return aligned(piece for file in files for piece in _file_pieces(file, notes, whole))


def _file_pieces(file: File, notes: Notes, whole: bool) -> Iterator[Table]:
    origin = Origin(file.name, partial(_read_again, file))
    with as_input_errors(file.name):
        kind, pieces = read_pieces(file, origin, notes, whole=whole)
        if whole or kind == "json":
            held = list(pieces)
            origin.cells, pieces = [piece.frame for piece in held].copy, iter(held)
        if kind in ("json", "lines"):
            # Any line may bring a new key, and every batch must have every column.
            columns: dict[str, None] = {}
            count = 0
            for frame in origin.cells():
                columns, count = columns | dict.fromkeys(frame.columns), count + len(frame)
                _limits.check_columns(len(columns), file.name)
            _limits.check_density(count * len(columns), file.path.stat().st_size, file.name)
            if not columns:
                raise InputError(f"In {file.name}: there are no records. Give one JSON object for each row.")
            pieces = (with_all(piece, list(columns)) for piece in pieces)
        if kind == "grid":
            pieces = without_footer(pieces, notes)
        for piece in from_tools(pieces, notes):
            yield with_partition(piece, file)


def _read_again(file: File) -> Iterator[pl.DataFrame]:
    with as_input_errors(file.name):
        for piece in read_pieces(file, Origin(file.name), Notes(), whole=False)[1]:
            yield piece.frame
