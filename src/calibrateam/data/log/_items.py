"""Grouping the rows of a table into items, and reading their features the same way when planning and applying."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..._base.arrays import MISSING, Floats, Ints
from ..._base.errors import quote
from ..._base.stored import Stored
from ...stats._softmax import blocks, take
from .._labels import Names, encode
from .._layout import need_column
from .._table import Table


def is_rising(values: Ints) -> bool:
    return bool((values[1:] > values[:-1]).all())


@dataclass(frozen=True)
class Items:
    """Which item each row belongs to."""

    table: Table
    ids: pl.Series
    """As the table has them. Without an item column, row numbers from 0."""
    of_row: Ints
    first_row: Ints
    column: str | None

    @classmethod
    def of(cls, table: Table, column: str | None) -> Self:
        """Number the items in order of first appearance."""
        rows = np.arange(len(table))
        if column is None:
            return cls(table, pl.Series("item", rows), rows, rows, None)
        ids, hashes = table.frame[column].alias("item"), np.empty(len(table), np.uint64)
        for part in blocks(len(table), 1):
            text = replace(table, frame=table.frame[part]).text(column)
            if text.null_count():
                row = part.start + int(text.is_null().arg_true()[0])
                raise table.error("the item id is empty. Fill it in, or drop the row.", column, row)
            hashes[part] = text.hash().to_numpy()
        # Sorting hashes is much quicker than counting distinct texts. Should two collide, the texts decide below.
        hashes.sort()
        if (hashes[1:] != hashes[:-1]).all():
            return cls(table, ids, rows, rows, column)
        text = table.text(column)
        if (rounded := text.str.contains(r"^[1-9]\.[0-9]+[eE]\+[0-9]{2}$")).any():
            problem = "a spreadsheet has rounded the ids, so different items may share one. Keep them as text."
            raise table.error(problem, column, int(rounded.arg_true()[0]))
        leader = pl.DataFrame({"id": text, "row": rows}).select(pl.col("row").first().over("id"))
        first_row, of_row = np.unique(leader.to_series().to_numpy(), return_inverse=True)
        return cls(table, ids.gather(first_row), of_row, first_row, column)

    def __len__(self) -> int:
        return len(self.first_row)

    @cached_property
    def are_rows(self) -> bool:
        """Whether each row is an item, in the table's order. Nothing then needs gathering."""
        return len(self) == len(self.of_row) and is_rising(self.first_row)

    def names(self, items: Ints) -> pl.Series:
        """Some items' ids as text, which is the same in every file format."""
        return Table(self.ids.gather(items).to_frame(), self.table.name).text("item")

    def reordered(self, order: Ints) -> "Items":
        place = np.empty(len(order), np.int64)
        place[order] = np.arange(len(order))
        return Items(self.table, self.ids.gather(order), place[self.of_row], self.first_row[order], self.column)

    def scores(self, probs: Floats) -> Floats:
        """Each item's row of probabilities, on which all its rows must agree."""
        if len(self) == len(probs):
            return probs if self.are_rows else take(probs, self.first_row)
        leaders = self.first_row[self.of_row]
        agreed = take(probs, self.first_row)
        for k in range(probs.shape[1]):
            gaps = np.abs(probs[:, k] - probs[leaders, k])
            if gaps.max() > 1e-6:
                row = int((gaps > 1e-6).argmax())
                raise self._conflict("set of scores", None, row, leaders[row])
            if gaps.any():
                # Whichever row comes first, the same one of nearly equal values is kept.
                np.maximum.at(agreed[:, k], self.of_row, probs[:, k])
        return agreed

    def value(self, values: NDArray[Any], column: str) -> NDArray[Any]:
        """Each item's value of a column, given by row: floats with NaN, or codes with MISSING, for empty.

        Some of an item's rows may be empty; the others must agree.
        """
        if len(self) == len(values):
            return values if self.are_rows else values[self.first_row]
        filled = np.flatnonzero(~np.isnan(values) if values.dtype.kind == "f" else values != MISSING)
        items, first = np.unique(self.of_row[filled], return_index=True)
        source = self.first_row.copy()
        source[items] = filled[first]
        differs = values[filled] != values[source[self.of_row[filled]]]
        if differs.any():
            row = int(filled[differs.argmax()])
            raise self._conflict("value", column, row, source[self.of_row[row]])
        return values[source]

    def numbers(self, column: str) -> Floats:
        """Each item's number in a column, NaN where empty."""
        return self.value(self.table.numbers(column), column)

    def levels(self, column: str) -> tuple[list[str], Ints]:
        """A column's distinct texts, sorted, and each item's index among them, MISSING where empty."""
        text = self.table.text(column)
        names = text.drop_nulls().unique().sort().to_list()
        return names, self.value(encode(text, {name: code for code, name in enumerate(names)}), column)

    def error(self, problem: str, column: str, item: int) -> Exception:
        return self.table.error(problem, column, int(self.first_row[item]))

    def _conflict(self, what: str, column: str | None, row: int, other: int) -> Exception:
        return self.table.error(
            f"item {quote(self.ids[int(self.of_row[row])])} has one {what} here and another in "
            f"{self.table.where(int(other), column)}. Rows that share an id in column {quote(self.column)} are votes "
            "on one item and must agree on this. Correct one of them, or give different items different ids.",
            column,
            row,
        )


MAX_LEVELS = 250


class Feature(Stored):
    """A column that is read as a number or, where it has `levels`, as the index of one of them."""

    name: str
    levels: tuple[str, ...] | None = None


def learn_features(items: Items, names: Sequence[str], notes: list[str]) -> tuple[Feature, ...]:
    """Decide how to read each column: as numbers where all its cells are, else as its commonest levels."""
    features = []
    for name in dict.fromkeys(names):
        column = need_column(items.table, name, "was named as a feature")
        if items.table.holds_numbers(column):
            features.append(Feature(name=column))
            continue
        levels, codes = items.levels(column)
        counts = np.bincount(codes[codes >= 0], minlength=len(levels))
        kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
        rest = f", of which only the {MAX_LEVELS} commonest are told apart" if len(levels) > MAX_LEVELS else ""
        notes.append(f"Feature {quote(column)} holds text and was read as {len(levels):,} categories{rest}.")
        features.append(Feature(name=column, levels=tuple(levels[index] for index in kept)))
    return tuple(features)


def read_features(items: Items, features: Sequence[Feature]) -> Floats | None:
    """(items, features), with NaN for a gap or a level not seen before. None where there are no features."""
    columns = []
    for feature in features:
        column = need_column(items.table, feature.name, "is needed as a feature")
        if feature.levels is None:
            columns.append(np.clip(items.numbers(column), -1e30, 1e30))
        else:
            levels, codes = items.levels(column)
            known = Names(feature.levels)
            columns.append(np.array([*map(known.find, levels), None], np.float64)[codes])
    return np.column_stack(columns) if columns else None
