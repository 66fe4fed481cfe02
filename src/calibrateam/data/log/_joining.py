"""From what a user gives as a log, which may be scores, votes and truth in separate tables, to one Table."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Ints
from ..._base.errors import InputError, listing, quote
from ..._base.words import counted, joined
from .._labels import Names, labels_seen, means_unknown, spelling
from .._layout import PREFIXES, ROLES, WHY_UNSCORED, find_column
from .._table import Table
from ..formats._stacking import ColumnsDifferError
from ..importers._forms import vote_candidates
from ..importers._outputs import output_columns
from ._ballots import VoteColumns
from ._items import Items
from ._log import Wanted
from ._parts import one_below_another, score_columns, scored_alike, stacking_note, with_every_chance
from ._reading import BATCH_ROWS, TableLike, read_batches, read_tables
from ._recorded import usable_items
from ._scores import LOGGED, has_scores, own_stem
from ._thinning import most_rows, whole_or_sample

LogLike: TypeAlias = TableLike | Sequence[TableLike]

_LEFT_OUT = "Left out"
_ABOUT_A_VOTE = ("human", "reviewer", "human_confidence", "assisted")


def load_table(source: LogLike, what: str, wanted: Wanted, *, sample: bool = False) -> Table:
    """Read one table, or stack and join several. With `sample`, a long one gives only some items, and a note."""
    if sample:
        alone = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
        return usable_items(_sampled(alone, what, wanted), wanted)
    return as_one_table(tables_in(source, what), wanted)


def tables_in(source: LogLike, what: str) -> list[Table]:
    sources = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError(f"The list of tables for {what} is empty. Give a path or a data frame.")
    names = [what] if len(sources) == 1 else [f"table {n} of {what}" for n in range(1, len(sources) + 1)]
    return [table for each, name in zip(sources, names, strict=True) for table in read_tables(each, name)]


def as_one_table(tables: list[Table], wanted: Wanted) -> Table:
    if len(tables) == 1:
        return usable_items(tables[0], wanted)
    lenient = replace(wanted, lenient=wanted.columns.keys())
    return combine_tables([usable_items(table, lenient) for table in tables], wanted)


def _sampled(source: LogLike, what: str, wanted: Wanted) -> Table:
    if isinstance(source, str | os.PathLike) and not is_pipe(source):
        with suppress(ColumnsDifferError):
            return whole_or_sample(partial(read_batches, source, what, BATCH_ROWS), wanted)
    whole = load_table(source, what, wanted)

    def batches() -> Iterator[Table]:
        return (whole.take(slice(start, start + BATCH_ROWS)) for start in range(0, len(whole), BATCH_ROWS))

    return whole if len(whole) <= most_rows(len(whole.columns)) else whole_or_sample(batches, wanted)


def is_pipe(path: str | os.PathLike[str]) -> bool:
    try:
        return Path(path).is_fifo()
    except OSError:
        return False


def combine_tables(tables: list[Table], wanted: Wanted) -> Table:
    """Tables that score different items are the parts of the log. The others are joined to the parts of their items."""
    wanted = replace(wanted, lenient=wanted.columns.keys())
    key = wanted.columns.get("item") or "item"
    own_names = names if len(names := key.split(",")) == len(tables) else [None] * len(tables)
    tables = [_keyed(table, wanted, key, name) for table, name in zip(tables, own_names, strict=True)]
    if "item" not in wanted.columns:
        _refuse_two_ids(tables)
    tables = _beside_originals(tables, wanted, key)
    first = max(tables, key=lambda table: (bool(_scored_classes(table, wanted)), has_scores(wanted.layout(table))))
    tables = _named_alike([first, *(table for table in tables if table is not first)], wanted)
    heads, others = _scoring_different_items(tables, wanted, key)
    heads = _stacked_by_columns(scored_alike(heads, wanted), key) if len(heads) > 1 else heads
    others, layout = _stacked_by_columns(others, key), wanted.layout(first)
    classes = _scored_classes(first, wanted) or labels_seen(first, filter(None, [layout.one("prediction")]), sure=True)
    if len(heads) == 1:
        whole = _joined([*heads, *others], wanted, key, classes) if others else heads[0]
        return with_every_chance(whole, wanted, classes)

    notes: list[str] = []
    every, ids = one_below_another(heads), [head.text(key).unique(maintain_order=True) for head in heads]
    part_of = np.append(np.repeat(np.arange(len(heads)), [len(each) for each in ids]), MISSING)
    owners = [part_of[matched(table, key, pl.concat(ids), every, notes)] for table in others]
    notes = [note for note in notes if note.startswith(_LEFT_OUT)]
    parts = []
    for index, head in enumerate(heads):
        own = [table.take(np.flatnonzero(owner == index)) for table, owner in zip(others, owners, strict=True)]
        own = [table for table in own if len(table)]
        parts.append(_joined([head, *own], wanted, key, classes) if own else head)
    whole = one_below_another(parts)
    name = joined(list(dict.fromkeys(table.name for table in (*heads, *others))))
    notes = [*stacking_note(parts, heads, wanted), *notes, *whole.notes]
    return with_every_chance(replace(whole, name=name, notes=tuple(notes)), wanted, classes)


def _refuse_two_ids(tables: list[Table]) -> None:
    """Label Studio numbers its tasks, so those numbers match many of the ids that were uploaded, and wrongly."""
    for export in tables:
        if export.headers.get("item") != "task_id" or not {WHY_UNSCORED, "id"} <= set(export.columns):
            continue
        numbers, uploaded = export.text("item"), export.text("id")
        for other in (table for table in tables if table.headers.get("item") != "task_id"):
            by_number, by_upload = (other.text("item").is_in(ids.implode()).sum() for ids in (numbers, uploaded))
            if by_upload >= max(by_number, 1) and not numbers.equals(uploaded):
                name = other.headers.get("item", "item")
                ways = [",".join("id" if t is export else t.headers.get("item", "item") for t in tables)]
                ways.append(",".join(table.headers.get("item", "item") for table in tables))
                raise other.error(
                    f"{quote(name)} could go by the uploaded field 'id' of {export.name}, or by Label Studio's own "
                    f"task ids. Say --columns item={ways[0]} for the first, or item={ways[1]} for the second."
                )


def _beside_originals(tables: list[Table], wanted: Wanted, key: str) -> list[Table]:
    """Where an output of `apply` comes with its original items, those give the scores and it gives the chances."""
    logs_scores = [bool(own_stem(wanted.layout(table))) for table in tables]
    originals = [t for t, logs in zip(tables, logs_scores, strict=True) if not logs and score_columns(t, wanted)]
    if not originals or not any(logs_scores):
        return tables
    ids, kept = pl.concat([table.text(key) for table in originals]).implode(), []
    for table, logs in zip(tables, logs_scores, strict=True):
        if not logs or not (again := table.text(key).is_in(ids).fill_null(False).to_numpy()).any():
            kept.append(table)
            continue
        scores = {*score_columns(table, wanted), "confidence", *(c for c in table.columns if c.startswith("p_"))}
        note = f"The scores in {table.name} were passed over for those of the original items."
        chances = table.take(np.flatnonzero(again)).without(
            {*scores, *filter(None, [find_column(table, "model_version")])}
        )
        kept += [
            replace(chances, notes=(*table.notes, note)),
            *[table.take(np.flatnonzero(~again))] * (not again.all()),
        ]
    return kept


def _scoring_different_items(tables: list[Table], wanted: Wanted, key: str) -> tuple[list[Table], list[Table]]:
    """The first table and those with scores of items that no earlier one has; and the rest."""
    heads, others = tables[:1], list[Table]()
    for table in tables[1:]:
        is_scored = score_columns(table, wanted) and score_columns(tables[0], wanted)
        has_output = set(table.columns) == set(tables[0].columns) and output_columns(table)
        (heads if (is_scored or has_output) and _are_apart(table, heads, key) else others).append(table)
    return heads, others


def _are_apart(table: Table, others: list[Table], key: str) -> bool:
    ids = _without_point(pl.concat([other.text(key) for other in others]))
    return not _without_point(table.text(key)).is_in(ids.implode()).any()


def _stacked_by_columns(tables: list[Table], key: str) -> list[Table]:
    """Tables with the same columns and different items become one, as the files of a pattern do."""
    groups: list[list[Table]] = []
    for table in tables:
        alike = (group for group in groups if set(group[0].columns) == set(table.columns))
        if (group := next((group for group in alike if _are_apart(table, group, key)), None)) is None:
            groups.append(group := [])
        group.append(table)
    return [one_below_another(group) for group in groups]


def _joined(tables: list[Table], wanted: Wanted, key: str, classes: list[str]) -> Table:
    """The first table says which items there are. One table may have several rows for an item."""
    notes: list[str] = []
    tables = _with_latest_chances(tables, wanted, key, notes)
    first = tables[0]
    groups = [Items.of(table, key) for table in tables]
    several = [items for items in groups if len(items) < len(items.table)]
    if len(several) > 1:
        raise InputError(
            f"Both {several[0].table.name} and {several[1].table.name} have several rows for one item, so their rows "
            "cannot be paired. Only the table of votes may repeat an item. To stack files, give a pattern such as "
            "'votes-*.csv', in quotes."
        )

    ids = groups[0].names(np.arange(len(groups[0])))
    owners = [groups[0].of_row, *(matched(table, key, ids, first, notes) for table in tables[1:])]
    lead = next((index for index, items in enumerate(groups) if several and items is several[0]), 0)
    kept = np.flatnonzero(owners[lead] != MISSING)
    absent = np.setdiff1d(np.arange(len(ids)), owners[lead])
    item, lead_rows = (
        np.concatenate([owners[lead][kept], absent]),
        np.concatenate([kept, np.full(len(absent), MISSING)]),
    )
    order = np.argsort(item, kind="stable") if lead else np.arange(len(item))

    parts: list[tuple[Table, Ints]] = []
    for index, (table, owner) in enumerate(zip(tables, owners, strict=True)):
        row_of_item = np.full(len(ids) + 1, MISSING)
        row_of_item[owner] = np.arange(len(owner))
        if several and index != lead:
            table = _without_votes(table, tables[lead], wanted, notes)
        # Exports each have their own created_at or index, which need not agree unless somebody asks for them.
        again = {column for part, _ in parts for column in part.columns} & set(table.columns)
        table = table.without({key, *again - _needed(table, wanted)} if index else ())
        parts.append((table, (lead_rows if index == lead else row_of_item[item])[order]))
    for table in tables[1:] if has_scores(wanted.layout(first)) else ():
        _check_used(table.without([key]), wanted)
    whole = side_by_side(parts, classes)
    keys = dict.fromkeys(table.headers.get(key, key) for table in tables)
    return replace(whole, notes=(f"The tables were joined on {listing(keys)}.", *notes, *whole.notes))


def _keyed(table: Table, wanted: Wanted, key: str, own_name: str | None) -> Table:
    """With its id column called `key`. Where the user named one for each table, it is `own_name`."""
    column = (own_name and find_column(table, own_name.strip())) or wanted.layout(table).one("item")
    if column is None:
        raise table.error(
            "there is no item column to join the tables on. Add one, or name it with --columns item=NAME; where the "
            f"tables differ, give each name, as in item=id,post_id. The columns are {listing(table.columns, 30)}."
        )
    return table if column == key else table.renamed({column: key})


def _with_latest_chances(tables: list[Table], wanted: Wanted, key: str, notes: list[str]) -> list[Table]:
    """A later list of labels that repeats every earlier truth, with higher chances, gives those of both draws."""
    *earlier, last = tables
    chance, truth = (wanted.layout(last).one(role) for role in ("truth_prob", "truth"))
    if chance is None or truth is None:
        return tables
    listed = last.text(key)
    labelled = (table.text(key).filter(table.text(truth).is_not_null()) for table in earlier if truth in table.columns)
    if not all(ids.is_in(listed.implode()).all() for ids in labelled):
        return tables

    def chances(table: Table) -> pl.DataFrame:
        return pl.DataFrame({"item": table.text(key), "chance": table.numbers(chance)}).drop_nans()

    pairs = (chances(table).join(chances(last), "item") for table in earlier if chance in table.columns)
    if not any((pair["chance_right"] > pair["chance"]).any() for pair in pairs):
        return tables
    notes.append(f"{last.name} repeats every earlier truth, so its {quote(chance)} replaces the earlier chances.")
    return [*(table.without([chance]) for table in earlier), last]


def _scored_classes(table: Table, wanted: Wanted) -> list[str]:
    layout = wanted.layout(table)
    return list(layout.family("p_") or layout.family("logit_"))


def _named_alike(tables: list[Table], wanted: Wanted) -> list[Table]:
    """With one header for each role, so that a column gold in one table fills the gaps of truth in another."""
    headers: dict[str, str] = {}
    alike = []
    for table in tables:
        layout = wanted.layout(table)
        own = {role: column for role in ROLES if role not in wanted.columns and (column := layout.one(role))}
        names = {column: headers.setdefault(role, column) for role, column in own.items()}
        alike.append(table.renamed({old: new for old, new in names.items() if new not in table.columns}))
    return alike


def _needed(table: Table, wanted: Wanted) -> set[str | None]:
    """The columns that have a role, or were named in an option."""
    layout, stems = wanted.layout(table), tuple(stem.casefold() for stem in (LOGGED[:-1], *wanted.models))
    return {
        *map(layout.one, ROLES),
        *(column for prefix in PREFIXES for column in layout.family(prefix).values()),
        *(find_column(table, name) for name in (*wanted.names(), *wanted.columns.values(), "label") if name),
        *(column for column in table.columns if column.casefold().startswith(stems)),
    }


def _check_used(table: Table, wanted: Wanted) -> None:
    """A table that was given for nothing has a column under a name that was not recognised."""
    layout, models = wanted.layout(table), tuple(f"{name}_".casefold() for name in wanted.models)
    VoteColumns.find(layout)
    used = [
        *map(layout.one, ("truth", "prediction", "review_prob", "truth_prob")),
        *layout.used,
        *vote_candidates(table),
    ]
    used += [find_column(table, name) for name in (*wanted.names(), *wanted.columns.values(), "label") if name]
    if table.columns and not any(used) and not any(name.casefold().startswith(models) for name in table.columns):
        raise table.error(
            f"none of its columns would be used: {listing(table.columns)}. Say which holds the votes or the truth, "
            "with --columns human=NAME or --columns truth=NAME, or leave the table out."
        )


def matched(table: Table, key: str, ids: pl.Series, first: Table, notes: list[str]) -> Ints:
    """The item of each row, or MISSING. An id such as 12.0 matches 12 where it matches nothing else."""
    own, codes = table.text(key), pl.int_range(len(ids), eager=True)
    found = own.replace_strict(ids, codes, default=None)
    if found.null_count() and (plain := _without_point(ids)).n_unique() == len(ids):
        found = found.fill_null(_without_point(own).replace_strict(plain, codes, default=None))
    lost = own.filter(found.is_null())
    if len(lost) == len(own) > 0:
        raise table.error(
            f"no id matches one in {first.name}. Here they look like {listing(own.head(3))}, and there like "
            f"{listing(ids.head(3))}. Write them the same way, or name other id columns, as in --columns "
            "item=id,post_id. To stack files, give a pattern such as 'log-*.csv'.",
            key,
        )
    if len(lost):
        notes.append(
            f"{_LEFT_OUT} {counted(len(lost), 'row')} of {table.name} whose item is not in {first.name}, such as "
            f"{listing(lost.unique().sort().head(3))}."
        )
    if unmatched := len(ids) - found.drop_nulls().n_unique():
        notes.append(f"{table.name} has no row for {counted(unmatched, 'item')} of {first.name}.")
    return np.asarray(found.fill_null(MISSING), np.int64)


def _without_point(ids: pl.Series) -> pl.Series:
    return ids.str.replace(r"^(\d+)\.0+$", "${1}")


def _without_votes(table: Table, votes: Table, wanted: Wanted, notes: list[str]) -> Table:
    """A table with a row for each item gives up its own votes to the one with a row for each vote."""
    layout = wanted.layout(table)
    wide = layout.family("human_", numbered=True)
    if not wanted.layout(votes).one("human") or not (layout.one("human") or wide):
        return table
    dropped = [*filter(None, map(layout.one, _ABOUT_A_VOTE)), *wide.values()]
    notes.append(f"The votes were taken from {votes.name}, so {listing(dropped)} in {table.name} was left out.")
    return table.without(dropped)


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
