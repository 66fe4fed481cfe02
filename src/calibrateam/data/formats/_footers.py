"""Leaving out what stands below a table: a row of totals, and remarks."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from ..._base.arrays import Floats
from ..._base.errors import listing
from .._cells import clean
from .._numbers import readings
from .._origins import Notes
from .._table import Table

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
        cells = (readings(frame[column]) for column in columns)
        either = pl.coalesce("point", "comma").sum(), pl.coalesce("comma", "point").sum()
        return np.array([part.select(*either).row(0) for part in cells], np.float64)

    stated, everything, count = sums(row.frame), np.zeros((len(columns), 2)), 0
    for frame in row.rows.origins[0].cells():
        everything, count = everything + sums(frame), count + len(frame)
    with np.errstate(all="ignore"):
        matches = (np.isclose(everything - stated, stated, rtol=2e-3, atol=0) & (stated != 0)).any(axis=1)
    return bool(count > 2 and matches.any() and matches.mean() >= 0.5)
