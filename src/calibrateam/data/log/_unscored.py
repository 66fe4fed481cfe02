"""Items that an export holds without scores: a refused reply, a failed request, a task without a prediction."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..._base.arrays import Bools
from ..._base.errors import InputError, listing
from ..._base.words import counted
from .._layout import WHY_UNSCORED, Layout
from .._table import Table

_MOST_REASONS = 6


class NothingScoredError(InputError):
    """No row has scores. Of a table that is read in batches, the other batches may still have some."""


def set_aside_unscored(
    layout: Layout, classes: Sequence[str] | None, notes: list[str], *, keep: bool
) -> tuple[Table, Bools]:
    """The table without its rows that lack scores or, to `keep` them, with stand-ins; and which rows those are.

    Only a table in which an importer says why may lack scores. In any other, an empty score stays an error.
    """
    table = layout.table
    if WHY_UNSCORED not in table.columns:
        return table, np.zeros(len(table), bool)
    reasons, stand_ins = table.text(WHY_UNSCORED), _stand_ins(layout, classes or ())
    table = _shared_within_items(table, list(stand_ins), layout.one("item"))
    unscored = reasons.is_not_null().to_numpy()
    if stand_ins:
        # An export cannot speak for the gaps of a table that was joined to it.
        origins = set(table.rows_of(WHY_UNSCORED).origins)
        own = [column for column in stand_ins if origins & set(table.rows_of(column).origins)]
        unscored = unscored & np.any([_gaps(table, column, stand_ins[column]) for column in own], axis=0)
    if unscored.all() and len(table) and not (stand_ins and classes and keep):
        reason = reasons.mode().sort()[0]
        problem = f"no item has scores. This one has none because {reason}"
        columns = f" The columns are {listing(table.without([WHY_UNSCORED]).columns, 30)}." * (not stand_ins)
        error = table.error(problem + columns, row=reasons.index_of(reason))
        raise NothingScoredError(*error.args) if stand_ins else error
    if not unscored.any() or not stand_ins:
        return table.without([WHY_UNSCORED]), np.zeros(len(table), bool)
    notes += _counted_by_reason(
        table, reasons, unscored, layout.one("item"), "go to review" if keep else "were left out"
    )
    table = table.without([WHY_UNSCORED])
    if not keep:
        return table.take(np.flatnonzero(~unscored)), np.zeros(np.count_nonzero(~unscored), bool)
    for column, stand_in in stand_ins.items():
        cells = table.frame[column]
        filler = pl.repeat(stand_in, len(table), eager=True).cast(cells.dtype)
        table = table.with_columns({column: filler.zip_with(pl.Series(unscored), cells)}, column)
    return table, unscored


def _gaps(table: Table, column: str, stand_in: float | str) -> Bools:
    if isinstance(stand_in, float) and table.holds_numbers(column):
        return np.isnan(table.numbers(column))
    return table.text(column).is_null().to_numpy()


def _stand_ins(layout: Layout, classes: Sequence[str]) -> dict[str, float | str]:
    """A value that favours no class for each score column."""
    for prefix, even in (("p_", 1 / max(len(classes), 2)), ("logit_", 0.0)):
        if columns := layout.family(prefix):
            return dict.fromkeys(columns.values(), even)
    if score := layout.one("score"):
        return {score: 0.5}
    prediction, confidence = layout.one("prediction"), layout.one("confidence") or layout.one("confidence_percent")
    return {prediction: classes[0] if classes else "", confidence: 0.0} if prediction and confidence else {}


def _shared_within_items(table: Table, columns: list[str], item: str | None) -> Table:
    """A request that failed and was sent again gives its item two rows, of which one has the scores."""
    for column in columns if item else ():
        known = pl.col(column).drop_nulls().first().over(item)
        table = table.with_columns({column: table.frame.select(pl.col(column).fill_null(known)).to_series()}, column)
    return table


def _counted_by_reason(table: Table, reasons: pl.Series, unscored: Bools, item: str | None, fate: str) -> list[str]:
    rows = pl.DataFrame({"reason": reasons, "item": table.text(item) if item else np.arange(len(table))})
    firsts = rows.with_row_index().filter(pl.Series(unscored)).unique("item", keep="first", maintain_order=True)
    notes = [f"Items without scores {fate}: {len(firsts):,}."]
    groups = sorted(firsts.partition_by("reason"), key=lambda group: (-len(group), group["reason"][0]))
    for group in groups[:_MOST_REASONS]:
        named = f" ({listing(group['item'], 5)})" if item else ""
        place = table.where(group["index"][0], WHY_UNSCORED)
        notes.append(
            f"No scores for {counted(len(group), 'item')}{named}, first in {place}, because {group['reason'][0]}"
        )
    if rest := sum(map(len, groups[_MOST_REASONS:])):
        notes.append(f"No scores for {counted(rest, 'more item')}, for other reasons.")
    return notes
