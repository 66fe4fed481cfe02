"""The items of a store's log that a verb can use.

A stored item never changes, and the items of a long operation need not have the same columns. One that lacks what a
verb needs cannot be corrected as a file could, so it is left out with a note.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from ..._base.arrays import Bools
from ..._base.errors import listing
from ..._base.words import counted
from .._layout import WHY_UNSCORED, find_column
from .._table import Table
from ..importers._operation import is_recorded
from ._ballots import level_of
from ._log import Wanted
from ._parts import score_columns, scored_classes
from ._scores import own_stem, read_scores

_CONFIDENCE = "human_confidence"


def usable_items(table: Table, wanted: Wanted) -> Table:
    """Any other table passes unchanged."""
    if not is_recorded(table):
        return table
    table = _confidence_in_numbers(table)
    if not wanted.by_source:
        table = _in_one_form(table, wanted)
    for name in filter(None, (wanted.stake, wanted.cluster)):
        if column := find_column(table, name):
            table = _only(table, _filled(table, [column]), [column])
    for name in () if wanted.by_source else wanted.models:
        if columns := sorted(score_columns(table, replace(wanted, models=[name], by_source=True))):
            table = _only(table, _filled(table, columns), columns)
    return table


def _confidence_in_numbers(table: Table) -> Table:
    """One client may have sent words, and another the numbers that those stand for."""
    if _CONFIDENCE not in table.columns or table.holds_numbers(_CONFIDENCE):
        return table
    text = table.text(_CONFIDENCE)
    if text.cast(pl.Float64, strict=False).null_count() == len(text):
        return table
    levels = {word: str(level) for word in text.drop_nulls().unique() if (level := level_of(word)) is not None}
    return table.with_columns({_CONFIDENCE: text.replace(levels)}, _CONFIDENCE)


def _in_one_form(table: Table, wanted: Wanted) -> Table:
    """Probabilities, logits and one score all become probabilities. Of other forms, the latest item's is kept."""
    forms, rest = dict[tuple[str, ...], Bools](), table
    unread = _filled(table, [WHY_UNSCORED] * (WHY_UNSCORED in table.columns))
    left = ~unread
    while left.any() and (columns := tuple(sorted(score_columns(rest, wanted)))):
        if (rows := left & _filled(table, list(columns))).any():
            forms[columns] = rows
        left, rest = left & ~rows, rest.without(columns)
        if set(columns) & set(wanted.columns.values()) or {"p_", "logit_"} & set(wanted.columns):
            break  # Scores under other names are another model's.
    if not forms:
        return table
    latest = max(forms, key=lambda columns: np.flatnonzero(forms[columns])[-1])
    alone = {own: table.without({column for other in forms for column in other} - set(own)) for own in forms}
    whole = [own for own, part in alone.items() if scored_classes(part, wanted) or _is_one_score(own, part, wanted)]
    if latest not in whole or len(whole) == 1:
        return _only(alone[latest], forms[latest] | unread, list(latest))
    classes = max((scored_classes(alone[own], wanted) for own in whole), key=len)
    probs, notes = np.full((len(table), len(classes)), np.nan), list(table.notes)
    for own in whole:
        layout = wanted.layout(alone[own].take(np.flatnonzero(forms[own])))
        probs[forms[own]] = read_scores(layout, own_stem(layout), list, classes, notes).probs
    merged = {f"p_{name}": pl.Series(probs[:, k], nan_to_null=True) for k, name in enumerate(classes)}
    table = table.without({column for own in forms for column in own}).with_columns(merged, "item")
    table = replace(table, notes=tuple(notes), headers=alone[latest].headers)
    return _only(table, ~np.isnan(probs[:, 0]) | unread, list(merged))


def _is_one_score(columns: tuple[str, ...], table: Table, wanted: Wanted) -> bool:
    return columns == (wanted.layout(table).one("score"),)


def _filled(table: Table, columns: list[str]) -> Bools:
    cells = [table.frame[column].is_not_null().to_numpy() for column in columns]
    return np.asarray(np.any([np.zeros(len(table), bool), *cells], axis=0))


def _only(table: Table, kept: Bools, columns: list[str]) -> Table:
    if kept.all() or not kept.any():
        return table
    n_items = table.text("item").filter(pl.Series(~kept)).n_unique()
    note = f"Left out {counted(n_items, 'item')} of {table.name} that came without {listing(columns, 4)}."
    return replace(table.take(np.flatnonzero(kept)), notes=(*table.notes, note))
