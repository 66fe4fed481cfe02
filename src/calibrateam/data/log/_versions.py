"""A log that spans several versions of the model: when each item came, and which version is the current one."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Floats, Ints
from ..._base.errors import InputError, listing, quote
from ..._base.words import counted
from .._labels import in_natural_order
from .._layout import WHY_UNSCORED, find_column, need_column
from .._table import Table
from ..importers._operation import POLICY_NUMBER, RECEIVED_AT, is_recorded
from ._items import Items
from ._log import ReviewLog, Wanted, read_log
from ._unscored import NothingScoredError

_UNNAMED = ""
_FEW_ROWS = 20


def item_times(items: Items, name: str) -> Ints:
    """Each item's earliest time, in microseconds."""
    table, never = items.table, np.iinfo(np.int64).max
    column, earliest = need_column(table, name, "was named as the time"), np.full(len(items), never)
    np.minimum.at(earliest, items.of_row, table.times(column).cast(pl.Int64).fill_null(never).to_numpy())
    if (earliest == never).any():
        problem = "the time is empty. Fill it in; apply --keep carries such a column into its output."
        raise items.error(problem, column, int(earliest.argmax()))
    return earliest


def arrivals(items: Items) -> Floats:
    """When a store received each item, in microseconds; NaN for one that was in no store."""
    table, received = items.table, np.full(len(items), np.nan)
    if is_recorded(table) and len(rows := np.flatnonzero(table.text(POLICY_NUMBER).is_not_null())):
        received[items.of_row[rows]] = table.take(rows).times(RECEIVED_AT).cast(pl.Int64).cast(pl.Float64).to_numpy()
    return received


class _Versions(NamedTuple):
    of_row: pl.Series
    latest_first: list[str]
    why: str
    """How the latest was found."""


def _versions(table: Table, wanted: Wanted, column: str, time: str | None) -> _Versions | None:
    """None where there is one version, where the user chose one of an export's, or where nothing puts them in order.

    Without times, versions whose names differ only in their numbers go by those.
    """
    if WHY_UNSCORED in table.columns and wanted.columns.get("prediction", "").startswith("prediction."):
        return None
    version, time = table.text(column), time or find_column(table, RECEIVED_AT)
    names = version.drop_nulls().unique()
    if len(names) < 2 or (time is None and names.str.replace_all("[0-9]+", "0").n_unique() > 1):
        return None
    if (item := wanted.layout(table).one("item")) is not None:
        rows = pl.DataFrame({"item": table.text(item), "version": version})
        version = rows.select(pl.col("version").fill_null(pl.col("version").drop_nulls().max().over("item")))["version"]
    version = version.fill_null(_UNNAMED)
    if time is None:
        why = "taken to be so for its number (--time COLUMN would settle that)"
        return _Versions(version, list(reversed(in_natural_order(version.unique()))), why)
    order = _latest_first(table, version, need_column(table, time, "was named as the time"), column)
    return _Versions(version, order, f"the latest by {quote(time)}")


def current_rows(table: Table, wanted: Wanted, time: str | None) -> Table:
    """Those of the latest version, for a plan that has no use for the others."""
    if time is not None:
        need_column(table, time, "was named as the time")
    column = wanted.layout(table).one("model_version")
    if column is None or (found := _versions(table, wanted, column, time)) is None:
        return table
    current, *older = found.latest_first
    rows = np.flatnonzero(found.of_row == current)
    note = (
        f"The current version is {quote(current)}, {found.why}. The {counted(len(table) - len(rows), 'row')} of "
        f"{listing([name or 'no version' for name in older], 6)} were set aside."
    )
    return replace(table.take(rows), notes=(note, *table.notes))


def read_current(table: Table, wanted: Wanted, time: str | None) -> ReviewLog:
    """Read the items of the latest version of the model as the log, and those of the others as its `earlier` logs."""
    layout = wanted.layout(table)
    column, item = layout.one("model_version"), layout.one("item")
    if column in {find_column(table, name) for name in wanted.features}:
        column = None
    if column is None or (found := _versions(table, wanted, column, time)) is None:
        log = read_log(table, wanted)
        if time is not None:
            item_times(log.items, time)
        if column and len(names := log.model_versions) == 1 and table.text(column).null_count():
            note = f"Rows with an empty {quote(column)} were taken to be of the only version named, {quote(names[0])}."
            return replace(log, notes=(*log.notes, note))
        return log
    version, (current, *older), why = found
    try:
        log = read_log(latest := table.take(np.flatnonzero(version == current)), wanted)
    except InputError as error:
        if len(latest) >= _FEW_ROWS:
            raise
        raise InputError(
            f"{error} Only the {counted(len(latest), 'row')} of the latest version, {quote(current)}, had been read. "
            "To read all versions as one model, say --columns model_version=."
        ) from None
    if time is not None:
        item_times(log.items, time)

    # An item that several versions scored counts once, under the latest of them.
    age = version.replace_strict([current, *older], range(len(older) + 1), return_dtype=pl.Int64)
    if item is not None:
        ages = pl.DataFrame({"item": table.text(item), "age": age})
        age = ages.select(pl.when(pl.col("age") == pl.col("age").min().over("item")).then("age"))["age"]
    earlier, vocabulary = [], log.vocabulary
    for number in range(1, len(older) + 1):
        if len(own := np.flatnonzero(age.eq_missing(number))):
            with suppress(NothingScoredError):  # An export's tasks without a prediction have no version.
                earlier.append(old := read_log(table.take(own), wanted, vocabulary))
                vocabulary = old.vocabulary
    earlier = [replace(old, clusters=_clusters_beside(log, old, wanted.cluster)) for old in earlier]
    others = (age > 0).fill_null(False)
    n_others = table.text(item).filter(others).n_unique() if item else int(others.sum())
    n_votes = sum(int((old.truth[old.votes.item] != MISSING).sum()) for old in earlier) if len(log.votes) else 0
    note = (
        f"The current model is version {quote(current)}, {why}, with "
        f"{counted(len(log), 'item')}. All figures are of those alone. The scores of the "
        f"{counted(n_others, 'other item')}, of {listing([name or 'no version' for name in older], 6)}, "
        f"were set aside{f'; their {n_votes:,} votes with a truth still teach the reviewer model' * (n_votes > 0)}."
    )
    return replace(log, vocabulary=vocabulary, earlier=tuple(earlier), notes=(note, *log.notes))


def _latest_first(table: Table, version: pl.Series, time: str, column: str) -> list[str]:
    """By each version's last time and, of those that ran until the same time, by its first."""
    spans = (
        pl.DataFrame({"version": version, "time": table.times(time)})
        .group_by("version")
        .agg(last=pl.max("time"), first=pl.min("time"))
        .sort("last", "first", "version", descending=True, nulls_last=True)
    )
    if (undated := spans.filter(pl.col("last").is_null(), pl.col("version") != _UNNAMED)).height:
        raise table.error(f"no row of version {quote(undated['version'][0])} has a time. Fill them in.", time)
    if spans["version"][0] == _UNNAMED:
        raise table.error("the latest items have no version. Fill it in, since it says which model is current.", column)
    if spans.row(0)[1:] == spans.row(1)[1:]:
        raise table.error(
            f"the versions {listing(spans['version'].head(2))} ran over the same times, so neither is the later. Keep "
            "only the rows of the one that the policy is for.",
            column,
        )
    return spans["version"].to_list()


def _clusters_beside(log: ReviewLog, old: ReviewLog, cluster: str | None) -> Ints:
    """An earlier log's clusters, in the current one's codes where it has them too, and beyond those where not."""
    beyond = log.clusters.max() + 1 + old.clusters
    if cluster is None:
        return np.asarray(beyond)
    known, own = (each.items.levels(find_column(each.items.table, cluster) or cluster)[0] for each in (log, old))
    codes = {name: code for code, name in enumerate(known)}
    shared = np.array([codes.get(name, MISSING) for name in own])[old.clusters]
    return np.where(shared == MISSING, beyond, shared)
