"""Stacking the parts of a log, such as a pilot and the weeks since, so that each keeps its own chances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ..._base.arrays import Bools, Floats, Ints
from ..._base.errors import listing
from ..._base.words import joined
from .._labels import Names, means_unknown
from .._layout import find_column
from .._table import Rows, Table
from ..formats._stacking import stacked, with_all
from ._answers import ModelColumns
from ._ballots import VoteColumns
from ._items import Items
from ._log import Wanted
from ._ratings import rated_columns
from ._scores import LOGGED, own_stem, read_scores

_MOST_NAMED = 4
_SURE_TO_SHOW = 5
"""A file in which so many audited items were to be expected, and none is, was not audited."""


def is_bare_output(table: Table, wanted: Wanted) -> bool:
    """Whether the table's only scores are the ones that `apply` wrote."""
    if not all(find_column(table, name) for name in ("action", "label", "confidence", "priority")):
        return False
    layout = wanted.layout(table)
    return not own_stem(layout) and all(f"p_{name}" == column for name, column in layout.family("p_").items())


def score_columns(table: Table, wanted: Wanted) -> frozenset[str]:
    """The columns from which the model's scores would be read."""
    layout = wanted.layout(table)
    stem = own_stem(layout)
    if wanted.by_source:
        return frozenset(column for name in wanted.models for column in ModelColumns.find(layout, name).columns)
    if wanted.rated and (rated := rated_columns(layout, stem)):
        return frozenset(rated.values())
    if family := layout.family(stem + "p_") or layout.family(stem + "logit_"):
        return frozenset(family.values())
    if score := layout.one(stem + "score"):
        return frozenset([score])
    pair = layout.one(stem + "prediction"), layout.one(stem + "confidence") or layout.one(stem + "confidence_percent")
    return frozenset(filter(None, pair) if all(pair) else ())


def one_below_another(tables: Sequence[Table]) -> Table:
    """With every column that any of them has. Each cell still knows its file and row."""
    if len(tables) == 1:
        return tables[0]
    columns = list(dict.fromkeys(column for table in tables for column in table.columns))
    sources = {column: tuple(table.rows_of(column) for table in tables) for column in columns}
    rows = {each: Rows.stacked(each) for each in set(sources.values())}
    return replace(
        stacked([replace(with_all(table, columns), read_at=table.rows) for table in tables]),
        name=_named(list(dict.fromkeys(table.name for table in tables))),
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
        column_rows={column: rows[each] for column, each in sources.items()},
        headers={column: header for table in tables[::-1] for column, header in table.headers.items()},
    )


def scored_alike(parts: list[Table], wanted: Wanted) -> list[Table]:
    """Where the parts give their scores in different columns, each gets those in which `apply` logs them."""
    if wanted.by_source:
        return parts
    for part in parts:
        if is_bare_output(part, wanted) and not all(is_bare_output(each, wanted) for each in parts):
            raise part.error(
                "this looks like the output of apply, whose p_ columns are the team's and not the model's. Give the "
                "original items instead, or run apply with --explore, which also writes the scores as logged."
            )
    if len({score_columns(part, wanted) for part in parts}) == 1:
        return parts
    _refuse_two_models(parts, wanted)
    rated = [rated_columns(layout, own_stem(layout)) for layout in map(wanted.layout, parts)]
    if wanted.rated and any(rated):
        if odd := [part for part, own in zip(parts, rated, strict=True) if own.keys() != rated[0].keys()]:
            raise odd[0].error(
                f"the model's answers have another form than in {parts[0].name}, so the two cannot be stacked. Give "
                "the same columns of predictions and ratings in all."
            )
        return [
            part.with_columns({LOGGED + role: part.frame[column] for role, column in own.items()}, min(own.values()))
            for part, own in zip(parts, rated, strict=True)
        ]
    classes = max((scored_classes(part, wanted) for part in parts), key=len)
    return [_with_logged_scores(part, wanted, classes) for part in parts]


def _refuse_two_models(parts: list[Table], wanted: Wanted) -> None:
    """Where one part has both the renamed scores and the usual ones, the usual ones are another model's."""
    usual = replace(wanted, columns={})
    for both in parts:
        if (own := score_columns(both, wanted)) and not own & (others := score_columns(both, usual)) and others:
            for part in (part for part in parts if score_columns(part, wanted) == others):
                raise part.error(
                    f"there are no columns {listing(sorted(own), 3)}, and its {listing(sorted(others), 3)} are another "
                    f"model's, as {both.name} has both. Leave this table out, or add the scores that it lacks."
                )


def scored_classes(table: Table, wanted: Wanted) -> list[str]:
    layout = wanted.layout(table)
    return list(layout.family(own_stem(layout) + "p_") or layout.family(own_stem(layout) + "logit_"))


def _with_logged_scores(part: Table, wanted: Wanted, classes: list[str]) -> Table:
    layout, notes = wanted.layout(part), list(part.notes)
    stem, source = own_stem(layout), min(score_columns(part, wanted))
    prediction = None if scored_classes(part, wanted) or layout.one("score") else layout.one(stem + "prediction")
    if len(classes) == 1 or bool(prediction) == bool(classes):
        raise part.error(
            "the scores have another form than in the other tables, so they cannot be stacked. Give a column "
            "p_<class> for each class in all of them, or prediction and confidence in all."
        )
    if prediction:
        share = layout.one(stem + "confidence")
        confidence = part.numbers(share) if share else part.numbers(layout.one("confidence_percent") or "") / 100
        columns = {"prediction": part.text(prediction), "confidence": pl.Series(confidence, nan_to_null=True)}
    else:
        scores = read_scores(layout, stem, list, classes, notes)
        columns = {f"p_{name}": pl.Series(scores.probs[:, k]) for k, name in enumerate(classes)}
    logged = part.with_columns({LOGGED + name: values for name, values in columns.items()}, source)
    return replace(logged, notes=tuple(notes), headers=part.headers)


# Each part's chances.


@dataclass(frozen=True)
class _Files:
    """The items of a stacked table, by the file that holds their scores."""

    items: Items
    file: Ints
    classes: Names

    def count(self, marked: Bools | Floats) -> Floats:
        """For each item, the total over its file."""
        return np.bincount(self.file, marked)[self.file].astype(np.float64)

    def named(self, marked: Bools) -> str:
        return _named([self.items.table.rows.origins[index].name for index in np.unique(self.file[marked])])

    def having(self, labels: Sequence[str], counts: Sequence[str] = ()) -> Bools:
        """The items with a label in any of some columns, or a count above 0."""
        table = self.items.table
        filled = [np.zeros(len(table), bool), *(table.numbers(column) > 0 for column in counts)]
        for text in map(table.text, labels):
            words = text.drop_nulls().unique()
            said = [word for word in words if not means_unknown(word) or self.classes.find(word) is not None]
            filled.append(text.is_in(said).fill_null(False).to_numpy())
        return np.bincount(self.items.of_row, np.any(filled, axis=0), len(self.items)) > 0

    def written(self, column: str, chances: Floats, notes: list[str]) -> Table:
        table = self.items.table
        filled = table.with_columns({column: pl.Series(chances[self.items.of_row], nan_to_null=True)}, column)
        return replace(filled, notes=(*table.notes, *notes))


def with_every_chance(table: Table, wanted: Wanted, classes: Sequence[str]) -> Table:
    """Fill in the chances that some parts logged and others did not, with a note of what that assumes."""
    layout = wanted.layout(table)
    for role, fill in (("review_prob", _review_chances), ("truth_prob", _truth_chances)):
        if (column := layout.one(role)) and np.isnan(table.numbers(column)).any():
            items = Items.of(table, layout.one("item"))
            table = fill(_Files(items, table.rows.which[items.first_row], Names(classes)), wanted, column)
    return table


def _review_chances(files: _Files, wanted: Wanted, column: str) -> Table:
    table, chances = files.items.table, files.items.numbers(column)
    lacking = files.count(~np.isnan(chances)) == 0
    if lacking.all() or not lacking.any():
        return table
    votes = VoteColumns.find(wanted.layout(table))
    reviewed = files.having([*votes.label_columns, *votes.stated.beliefs.values()], list(votes.counts.values()))
    if (unknown := lacking & (files.count(~reviewed) > 0.01 * files.count(np.ones(len(chances))))).any():
        note = (
            f"Some items of {files.named(unknown)} were not reviewed, and no review_prob says why. So the chances in "
            "the other files were set aside too, and all were estimated together."
        )
        return files.written(column, np.full(len(chances), np.nan), [note])
    note = f"The items of {files.named(lacking)} were all meant to be reviewed, so their review_prob was taken as 1."
    return files.written(column, np.where(lacking, 1, chances), [note])


def _truth_chances(files: _Files, wanted: Wanted, column: str) -> Table:
    """An audit lists only the items that it drew. The others had their file's one chance, or else its rate of draws."""
    table, chances, notes = files.items.table, files.items.numbers(column), []
    logged, known = ~np.isnan(chances), files.having([*filter(None, [wanted.layout(table).one("truth")])])
    if not logged.any() or ((chances < 0) | (chances > 1)).any():
        return table
    certain, n_logged = known & ~logged, files.count(logged)
    if certain.any():
        notes.append(
            f"{int(certain.sum()):,} truths, of items in {files.named(certain)}, have no truth_prob and were taken as "
            "certain. Each stands only for itself."
        )
    mean = files.count(np.nan_to_num(chances)) / np.maximum(n_logged, 1)
    is_constant = files.count(np.abs(chances - mean) > 1e-9 * mean) == 0
    rate = np.maximum(files.count(logged & known), 1) / np.maximum(files.count(~certain), 1)
    undrawn, audited = ~logged & ~known, n_logged > 0
    # A chance of 1 for all that are listed says that they were picked, and nothing of the others.
    is_constant &= mean < 1
    if (shared := undrawn & audited & is_constant).any():
        notes.append(
            f"The audited items of {files.named(shared)} have one truth_prob to a file, which was taken to hold for "
            "that file's other items too."
        )
    chances = np.where(certain, 1, np.where(logged, chances, np.where(is_constant, mean, rate)))

    if (unaudited := undrawn & ~audited).any():
        sampled = audited & ~certain
        usual = float(chances[sampled].mean())
        passed_over = unaudited & (files.count(unaudited) * usual >= _SURE_TO_SHOW)
        chances[unaudited] = usual
        if passed_over.any():
            pooled = sampled | unaudited
            chances[pooled] *= (part := 1 - passed_over.sum() / pooled.sum())
            notes.append(
                f"No item of {files.named(passed_over)} was audited. Those items were taken to be like the ones in "
                f"the audited files, whose truth_prob was multiplied by {part:.3g} so that they stand for both."
            )
    return files.written(column, chances, notes)


def stacking_note(parts: Sequence[Table], heads: Sequence[Table], wanted: Wanted) -> list[str]:
    """Which tables were stacked, and which of the columns that the user named some of them lack."""
    notes = [f"{_named([head.name for head in heads])} hold different items, and were stacked into one log."]
    for part, head in zip(parts, heads, strict=True):
        if lacking := [name for name in wanted.names() if not find_column(part, name)]:
            notes.append(f"{head.name} has no column {listing(lacking)}, so those cells count as empty.")
    return notes


def _named(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return joined(names if more < 2 else [*names[:_MOST_NAMED], f"{more:,} more"])
