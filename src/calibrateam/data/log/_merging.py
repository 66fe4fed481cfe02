"""Putting tables side by side."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ..._base.arrays import MISSING, Ints
from ..._base.errors import quote
from .._labels import Names, means_unknown, spelling
from .._table import Table


def side_by_side(parts: Sequence[tuple[Table, Ints]], classes: Sequence[str] = ()) -> Table:
    """Each table gathered at its rows, where MISSING gives empty cells.

    A column that several have becomes one, on which they must agree wherever both are filled. A word such as NA counts
    as empty there, unless it is one of the `classes`.
    """
    tables, known = [table.take(rows) for table, rows in parts], Names(classes)
    holders: dict[str, Table] = {}
    rows = tables[0].rows
    for table in tables:
        if (absent := rows.which == MISSING).any():
            rows = rows.overlaid(table.rows, absent)
        for column in table.columns:
            holders[column] = _filled(holders[column], table, column, known) if column in holders else table
    return Table(
        pl.DataFrame([holder.frame[column] for column, holder in holders.items()]),
        " and ".join(dict.fromkeys(table.name for table in tables)),
        tuple(note if t.name in note else f"In {t.name}: {note}" for t in tables for note in t.notes),
        rows,
        {column: holder.rows_of(column) for column, holder in holders.items()},
        {column: holder.headers.get(column, column) for column, holder in holders.items()},
    )


def _filled(table: Table, other: Table, column: str, classes: Names) -> Table:
    mine, theirs = table.text(column), other.text(column)
    pairs = pl.DataFrame({"mine": mine, "theirs": theirs}).with_row_index().filter(pl.col("mine") != pl.col("theirs"))

    def is_gap(word: str) -> bool:
        return means_unknown(word) and classes.find(word) is None

    blanks = set()
    for row, one, another in pairs.unique(["mine", "theirs"], keep="first", maintain_order=True).iter_rows():
        if is_gap(one):
            blanks.add(one)
        elif not is_gap(another) and spelling(one) != spelling(another):
            raise table.error(
                f"this is {quote(one)}, but {other.where(row, column)} has {quote(another)}. Correct one of them, or "
                "rename the column in one file. To stack files of votes, give a pattern such as 'votes-*.csv'.",
                column,
                row,
            )
    gaps = (mine.is_null() | mine.is_in(list(blanks)) if blanks else mine.is_null()) & theirs.is_not_null()
    if table.frame[column].dtype == other.frame[column].dtype:
        mine, theirs = table.frame[column], other.frame[column]
    rows = table.rows_of(column).overlaid(other.rows_of(column), gaps.to_numpy())
    return replace(table, frame=theirs.zip_with(gaps, mine).to_frame(), column_rows={column: rows})
