"""Finding the table in a grid of text: its header, and the titles, totals and remarks that are no part of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

import numpy as np
import polars as pl

from ..._base.arrays import Floats
from ..._base.errors import listing, quote
from .._cells import SPACE, as_text, clean, is_plain, number_readings
from .._layout import count_known
from .._table import Notes, Rows, Table

HEAD_ROWS = 100
"""The header is looked for among this many rows that are not empty."""

_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.\d+")
_NUMBER = re.compile(r"[+-]?[\d.,]*\d(?:[eE][+-]?\d+)?%?")


def extent(row: Sequence[str]) -> int:
    """How many cells a row has, up to its last filled one."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The index of the header among the first rows, which are clean and not empty.

    It is the first row, unless a later one has more names and suits the rows below it better. Either gives way to a
    row with several of the names that we know, if it has fewer.
    """
    extents = [extent(row) for row in rows]
    numbers = [[cell for cell in row if _NUMBER.fullmatch(cell)] for row in rows]
    best = 0
    for index, row in enumerate(rows[:-1]):
        # The blank corner above an index column counts as a name, and classes may be whole numbers.
        more = len({*row} - {""}) > len({*rows[best]} - {""}) + (not rows[best][0]) - (not row[0])
        named = all(number.isdigit() for number in numbers[index]) and len(numbers[index]) < sum(map(bool, row))
        if more and named:
            wider = median(extents[index + 1 :]) > extents[best]
            if wider or (not numbers[index] and median(map(len, numbers[index + 1 :])) > 0):
                best = index
    known = [count_known(row) * all(map(str.isdigit, figures)) for row, figures in zip(rows, numbers, strict=True)]
    return known.index(max(known)) if max(known) > max(count_known(rows[best]), 1) else best


def note_titles(rows: Sequence[Sequence[str]], notes: Notes) -> None:
    if rows:
        notes.add(f"Rows above the header were left out: {listing((' '.join(filter(None, row)) for row in rows), 3)}.")


def with_headers(table: Table, headers: Sequence[str], notes: Notes) -> Table:
    """Name the columns. Those without a name are left out, and so is an exact copy of another."""
    kept: dict[str, pl.Series] = {}
    for place, (header, values) in enumerate(zip(map(clean, headers), table.frame, strict=True)):
        if header == "*" or (header.startswith("^") and header.endswith("$")):
            notes.add(f"Column {quote(header)} is called {quote(f'({header})')}, as polars takes it for a pattern.")
            header = f"({header})"
        if _UNNAMED.fullmatch(header):
            if values.null_count() < len(values):
                notes.add(f"Column {place + 1} has no header and was left out. If it is more than an index, name it.")
        elif header not in kept:
            kept[header] = values.alias(header)
        elif is_plain(values.dtype) and is_plain(kept[header].dtype) and as_text(values).equals(as_text(kept[header])):
            notes.add(f"Column {quote(header)} is there twice with the same cells, and was read once.")
        else:
            raise table.error(f"two columns are named {quote(header)}, and they differ. Rename or delete one.")
    return replace(table, frame=pl.DataFrame(list(kept.values())))


def from_grid(grid: pl.DataFrame, rows: Rows, headers: Sequence[str], notes: Notes) -> Table:
    """The table in the text below a header: without empty rows, and without the header where it comes again."""
    table = with_headers(Table(grid, rows.origins[0].name, read_at=rows), headers, notes)
    if not table.columns:
        raise table.error("no column has a header. Put the names of the columns in the first row.")
    empty = _rows_like(table, [None] * len(table.columns))
    again = _rows_like(table, table.columns) if len(table.columns) > 1 else empty[:0]
    notes.count("Empty rows left out", rows, empty)
    notes.count("Rows that repeat the header, left out", rows, again)
    return table.take(np.delete(np.arange(len(table)), np.r_[empty, again])) if len(empty) or len(again) else table


def _rows_like(table: Table, cells: Sequence[str | None]) -> np.typing.NDArray[np.int64]:
    at = np.arange(len(table))
    for values, cell in zip(table.frame, cells, strict=True):
        values = values if len(at) == len(values) else values.gather(at)
        like = ~values.str.contains(f"[^{SPACE}]").fill_null(False) if cell is None else _is(values, cell)
        at = at[like.to_numpy()]
        if not len(at):
            break
    return at


def _is(values: pl.Series, cell: str) -> pl.Series:
    holds = values.str.contains(cell, literal=True).fill_null(False)
    return as_text(values).eq_missing(cell) if holds.any() else holds


TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum|summe|gesamt", re.IGNORECASE)

_MARKED = re.compile(r"#\s.*|\(\d+ rows?(?: affected)?\)", re.DOTALL)
_MOST_REMARKS = 20


def without_footer(pieces: Iterator[Table], notes: Notes) -> Iterator[Table]:
    """The pieces of one file, of which the last may lose some rows."""
    last = next(pieces)
    for piece in pieces:
        if len(piece):
            yield last
            last = piece
    yield _without_total(_without_remarks(last, notes), notes)


def _without_remarks(table: Table, notes: Notes) -> Table:
    """A remark is several words alone in the first column. The first is marked as one, or follows an empty row."""
    numbers, first = table.rows.spots[1], len(table)
    for row in range(len(table) - 1, max(len(table) - 1 - _MOST_REMARKS, 0), -1):
        remark, *others = map(clean, table.frame.row(row))
        if " " not in remark or not others or any(others):
            break
        if numbers[row] > numbers[row - 1] + 1 or _MARKED.fullmatch(remark):
            first = row
    if first == len(table):
        return table
    notes.add(f"Rows below the table were left out: {listing(table.frame[first:, 0], 3)}.")
    return table.take(slice(first))


def _without_total(table: Table, notes: Notes) -> Table:
    """A last row goes if it is labelled as a total and does add up a column."""
    if len(table) and any(TOTAL.fullmatch(clean(cell)) for cell in table.frame.row(-1)):
        at = np.array([len(table) - 1])
        if _adds_up(table.take(at)):
            notes.count("Rows of totals left out", table.rows, at)
            return table.take(slice(-1))
        if TOTAL.fullmatch(clean(table.frame[-1, 0])):
            notes.count("Rows that say they are totals, but add nothing up and were read as data", table.rows, at)
    return table


def _adds_up(row: Table) -> bool:
    filled = [column for column in row.columns if row.text(column)[0] is not None]
    columns = [column for column in filled if row.holds_numbers(column)]
    if not columns or len(filled) != len(columns) + 1:
        return False

    def sums(frame: pl.DataFrame) -> Floats:
        cells = (number_readings(frame[column]) for column in columns)
        either = pl.coalesce("point", "comma").sum(), pl.coalesce("comma", "point").sum()
        return np.array([part.select(*either).row(0) for part in cells], np.float64)

    stated, everything, count = sums(row.frame), np.zeros((len(columns), 2)), 0
    for frame in row.rows.origins[0].cells():
        everything, count = everything + sums(frame), count + len(frame)
    with np.errstate(all="ignore"):
        matches = (np.isclose(everything - stated, stated, rtol=2e-3, atol=0) & (stated != 0)).any(axis=1)
    return bool(count > 2 and matches.any() and matches.mean() >= 0.5)
