"""Named columns as groups of items."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
import polars as pl

from .._base.arrays import MISSING, Floats, Ints
from .._base.words import Format, amount
from ..data import Feature, Items, ReviewLog, Wanted, need_column
from ..stats._bins import bands, rows_by_code

MOST_GROUPS = 200
MOST_CODES = 60
"""A column of up to so many different numbers is taken to hold codes, and not a quantity."""
MOST_INTERSECTIONS = 15
_BANDS = 5
_FEWEST_IN_INTERSECTION = 20
EMPTY, REST = "(empty)", "(all others)"


@dataclass(frozen=True)
class Grouping:
    name: str
    labels: Sequence[str]
    codes: Ints
    """One an item."""
    banded: bool = False
    parts: Sequence[str] = ()
    """For an intersection, its cells in words."""

    def condition(self, code: int) -> str:
        """Words such as "sex = female and site = back"."""
        return self.parts[code] if code < len(self.parts) else f"{self.name} = {self.labels[code]}"


def column_grouping(items: Items, column: str) -> Grouping:
    if items.table.holds_numbers(column) and items.table.frame[column].dtype != pl.Boolean:
        return number_grouping(column, items.numbers(column))
    labels, codes = items.levels(column)
    return _pooled(column, [*labels, EMPTY], np.where(codes == MISSING, len(labels), codes))


def groupings_by(log: ReviewLog, wanted: Wanted, names: Sequence[str]) -> tuple[Grouping, ...]:
    """The groups that error rates are compared across. `wanted` must have named their columns."""
    table = log.items.table
    columns, layout = (
        dict.fromkeys(need_column(table, name, "was given to --by") for name in names),
        wanted.layout(table),
    )
    for role in ("truth", "human", "assisted", "human_confidence", "reviewer"):
        if (column := layout.one(role)) in columns:
            why = "each class has its own rates already" if role == "truth" else "it comes from a review"
            raise table.error(
                f"this cannot sort items into groups: {why}. Give --by a column that describes the item, such as its "
                "language or region.",
                column,
            )
    return tuple(column_grouping(log.items, column) for column in columns)


def feature_grouping(feature: Feature, values: Floats, most_codes: int = MOST_CODES) -> Grouping:
    if feature.levels is None:
        return number_grouping(feature.name, values, most_codes)
    codes = np.nan_to_num(values, nan=len(feature.levels)).astype(np.int64)
    return _pooled(feature.name, [*feature.levels, "(empty or rare)"], codes)


def _number(value: float) -> str:
    return f"{value + 0.0:.15g}"


def number_grouping(name: str, values: Floats, most_codes: int = MOST_CODES, show: Format | None = None) -> Grouping:
    """Each value apart where there are few, else ranges of about equal counts."""
    banded = len(np.unique(values[~np.isnan(values)])) > most_codes
    codes = np.unique(bands(values, _BANDS if banded else most_codes), return_inverse=True)[1]
    show = show or (lambda value: amount(value) if banded and not value.is_integer() else _number(value))
    labels = []
    for rows in rows_by_code(codes):
        ends = float(values[rows].min()), float(values[rows].max())
        labels.append(EMPTY if np.isnan(ends[0]) else " to ".join(dict.fromkeys(map(show, ends))))
    if len(set(labels)) < len(labels) and show is not _number:
        return number_grouping(name, values, most_codes, _number)
    return Grouping(name, labels, codes, banded)


def _kept(codes: Ints, fewest: int) -> tuple[Ints, Ints]:
    """The codes of the largest groups, and each item's place among them, where the others come last."""
    counts = np.bincount(codes)
    largest = np.argsort(-counts, kind="stable")[:MOST_GROUPS]
    kept = np.sort(largest[counts[largest] >= fewest])
    place = np.full(len(counts), len(kept))
    place[kept] = np.arange(len(kept))
    return kept, place[codes]


def _pooled(name: str, labels: Sequence[str], codes: Ints) -> Grouping:
    kept, codes = _kept(codes, 1)
    return Grouping(name, [labels[code] for code in kept] + [REST] * int(codes.max() == len(kept)), codes)


def intersections(groupings: Sequence[Grouping]) -> Iterator[Grouping]:
    """Every pair and then all together, as far as they say anything new. Tiny cells are pooled."""
    varied = [grouping for grouping in groupings if len(grouping.labels) > 1]
    for parts in islice([*combinations(varied, 2), *[varied] * (len(varied) > 2)], MOST_INTERSECTIONS):
        cells = parts[0].codes
        for part in parts[1:]:
            _, first, cells = np.unique(cells * len(part.labels) + part.codes, return_index=True, return_inverse=True)
        kept, codes = _kept(cells, _FEWEST_IN_INTERSECTION)
        if len(kept) and len(first) > max(len(part.labels) for part in parts):
            labels = [" & ".join(part.labels[part.codes[first[cell]]] for part in parts) for cell in kept]
            words = [" and ".join(part.condition(part.codes[first[cell]]) for part in parts) for cell in kept]
            labels += [REST] * int(codes.max() == len(kept))
            yield Grouping(" & ".join(part.name for part in parts), labels, codes, parts=words)
