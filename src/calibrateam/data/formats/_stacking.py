"""Putting pieces of a table one below the other, and cutting them into batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from ..._base.errors import InputError, listing
from .._cells import as_text, is_plain
from .._table import Rows, Table


class ColumnsDifferError(InputError):
    """The files of a pattern cannot be read as one stream. Read whole, they may still be the parts of a log."""


def with_all(piece: Table, columns: Sequence[str]) -> Table:
    """With exactly these columns; those that the piece lacks are empty."""
    if piece.columns == columns:
        return piece
    held = {values.name: values for values in piece.frame}
    empty = pl.repeat(None, len(piece), dtype=pl.String, eager=True)
    return replace(piece, frame=pl.DataFrame({column: held.get(column, empty) for column in columns}))


def aligned(pieces: Iterable[Table]) -> Iterator[Table]:
    """Pieces of several files, each with its columns in the order of the first."""
    first: Table | None = None
    for piece in pieces:
        if first is None:
            first = piece.take(slice(0))
        if odd := sorted(set(first.columns) ^ set(piece.columns)):
            problem = f"the columns differ from those of {first.name}, in {listing(odd)}."
            error = piece.error(f"{problem} Files that are read as one table must have the same columns.")
            raise ColumnsDifferError(*error.args)
        yield with_all(piece, first.columns)


def stacked(pieces: Sequence[Table]) -> Table:
    """Pieces with the same columns as one table."""
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    frames = [piece.frame for piece in pieces]
    if any(frame.schema != frames[0].schema for frame in frames):
        frame = pl.DataFrame([_one_column(pieces, column) for column in pieces[0].columns])
    else:
        frame = pl.concat(frames, rechunk=False)
    return replace(pieces[0], frame=frame, read_at=Rows.stacked([piece.rows for piece in pieces]))


def _one_column(pieces: Sequence[Table], column: str) -> pl.Series:
    """Where files differ in a column's type it becomes text, for a common type could round an id."""
    parts = [piece.frame[column] for piece in pieces]
    types = list({part.dtype: None for part in parts if part.count()}) or [parts[0].dtype]
    if len(types) == 1 or all(dtype.is_float() for dtype in types):
        dtype = types[0] if len(types) == 1 else pl.Float64
        return pl.concat(p.cast(dtype) if p.count() else pl.Series(column, [None] * len(p), dtype) for p in parts)
    if all(dtype.is_nested() for dtype in types):
        return pl.concat([part.to_frame() for part in parts], how="vertical_relaxed").to_series()
    for piece, part in zip(pieces, parts, strict=True):
        if not is_plain(part.dtype):
            raise piece.error("the cells are nested here, but plain in another file. Save all files alike.", column)
    return pl.concat(as_text(part.cast(pl.Float64) if part.dtype.is_float() else part) for part in parts)


def batched(pieces: Iterable[Table], rows: int) -> Iterator[Table]:
    """Batches of `rows`, and a shorter one where a file ends. There is always one, if only an empty one."""
    held: list[Table] = []
    count = 0
    for piece in pieces:
        if count and len(piece) and piece.name != held[-1].name:
            yield stacked(held)
            count = 0
        if len(piece) or not held:
            held = [*held, piece] if count else [piece]
            count += len(piece)
        if count > rows:
            table, last = stacked(held), (count - 1) // rows * rows
            for start in range(0, last, rows):
                yield table.take(slice(start, start + rows))
            held, count = [table.take(slice(last, None))], count - last
    yield stacked(held)
