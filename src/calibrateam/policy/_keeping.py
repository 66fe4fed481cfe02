"""Carrying the user's own columns into a list of items."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ..data import LOGGED, ReviewLog, Table, Wanted, find_column, need_column
from ..data._layout import PREFIXES, role_of

_ALWAYS_KEPT = "model_version"
_ON_A_CLASH = "kept_"
_OF_A_MODEL = ("score", "prediction", "confidence", "confidence_percent", "rating", "failed", "prob")


def without_roles(names: Sequence[str], wanted: Wanted) -> list[str]:
    """The kept columns that a reader must be told of. Naming one that may play a role would stop it from doing so."""
    starts = [*PREFIXES, LOGGED, *wanted.models, *filter(None, wanted.columns.values()), "human", "reviewer"]
    stems = tuple(start.casefold() for start in starts)
    return [name for name in names if not role_of(name) and not name.casefold().replace(" ", "_").startswith(stems)]


def read_columns(names: Sequence[str], wanted: Wanted) -> set[str]:
    """Those of some columns that hold scores or a model's answer, or that `wanted` names."""
    layout = replace(wanted, lenient=wanted.columns).layout(table := Table(pl.DataFrame(schema=names), "the item"))
    for stem in ("", LOGGED, *(f"{name}_" for name in wanted.models)):
        for prefix in ("p_", "logit_"):
            layout.family(stem + prefix)
        for role in _OF_A_MODEL:
            layout.one(stem + role)
    return {*layout.used, *filter(None, (find_column(table, name) for name in (*wanted.names(), _ALWAYS_KEPT)))}


def model_columns(names: Sequence[str], renames: Mapping[str, str], models: Sequence[str]) -> set[str]:
    """The same without features, stakes or the model's version: those whose presence shows that an item was scored."""
    return read_columns(names, Wanted(renames, models=models)) - {_ALWAYS_KEPT}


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
