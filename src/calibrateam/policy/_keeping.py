"""Carrying the user's own columns into a list of items."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from ..data import LOGGED, ReviewLog, Wanted, find_column, need_column
from ..data._layout import PREFIXES, role_of

_ALWAYS_KEPT = "model_version"
_ON_A_CLASH = "kept_"


def without_roles(names: Sequence[str], wanted: Wanted) -> list[str]:
    """The kept columns that a reader must be told of. Naming one that may play a role would stop it from doing so."""
    starts = [*PREFIXES, LOGGED, *wanted.models, *filter(None, wanted.columns.values()), "human", "reviewer"]
    stems = tuple(start.casefold() for start in starts)
    return [name for name in names if not role_of(name) and not name.casefold().replace(" ", "_").startswith(stems)]


def kept_columns(
    log: ReviewLog, names: Sequence[str], taken: Collection[str], written: Collection[str | None] = ()
) -> list[pl.Series]:
    """The named columns and any `model_version`, with a cell for each item, under names that are not `taken`.

    Those that are `written` already, as the ids always are, are left out.
    """
    items, table = log.items, log.items.table
    named = [need_column(table, name, "was named to be kept") for name in names]
    columns = dict.fromkeys([*named, *filter(None, [find_column(table, _ALWAYS_KEPT)])])
    # Headers that differ only in case would be ambiguous when the list is read back.
    kept, used = [], {name.casefold() for name in taken}
    for column in (column for column in columns if column not in (items.column, *written)):
        cells, rows = table.frame[column], items.first_row.copy()
        if len(items) < len(table) and not cells.dtype.is_nested():
            if column in named:
                items.levels(column)  # This refuses an item whose rows disagree.
            filled = np.flatnonzero(table.text(column).is_not_null().to_numpy())[::-1]
            rows[items.of_row[filled]] = filled
        name = column
        while name.casefold() in used or (name != column and name in columns):
            name = _ON_A_CLASH + name
        used.add(name.casefold())
        kept.append(cells.gather(rows).alias(name))
    return kept
