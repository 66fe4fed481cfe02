"""Matching the labels in a table to the classes."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import polars as pl

from .._base.arrays import MISSING, Ints
from .._base.errors import listing, quote
from ._cells import as_text
from ._table import Table

_NUMBER = re.compile(r"[+-]?\d{1,40}([.,]0{1,40}|\.\d{1,40})?")
_YES_NO = {"true": "1", "yes": "1", "false": "0", "no": "0"}
MAY_BE_EMPTY = ", or leave the cell empty if it is not known."
_NOT_KNOWN = {"na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"}


def spelling(label: str) -> str:
    """What is left of a label without its case, spacing and way of writing a number or a yes."""
    text = label.strip().casefold()
    if _NUMBER.fullmatch(text):
        number = format(Decimal(text.replace(",", ".")), "f")
        return number.rstrip("0").rstrip(".") if "." in number else number
    return _YES_NO.get(text) or re.sub(r"[\s_]+", " ", text)


def means_unknown(label: str) -> bool:
    """Whether this is one of the ways in which programs write an empty cell."""
    return label.casefold() in _NOT_KNOWN


def in_natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sort names as people would, with class 2 before class 10."""

    def key(name: str) -> tuple[list[str], str]:
        return [part.zfill(40) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())], name

    return tuple(sorted(names, key=key))


class Names:
    """Finds a label among known names: exactly, or else by a spelling that only one of them has."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self._exact = {name: index for index, name in enumerate(names)}
        self._loose: dict[str, int | None] = {}
        for name, index in self._exact.items():
            self._loose[spelling(name)] = None if spelling(name) in self._loose else index

    def find(self, label: str) -> int | None:
        return self._exact[label] if label in self._exact else self._loose.get(spelling(label))


def encode(text: pl.Series, codes: dict[str, int]) -> Ints:
    """Replace text by its code; MISSING where it is empty or has none."""
    if not codes:
        return np.full(len(text), MISSING, np.int64)
    places = text.cast(pl.Enum(list(codes)), strict=False).to_physical()
    if places.null_count():
        places = places.cast(pl.Int32).fill_null(MISSING)
    if list(codes.values()) == list(range(len(codes))):
        return places.to_numpy().astype(np.int64)
    return np.array([*codes.values(), MISSING], np.int64).take(places.to_numpy())


def found_among(text: pl.Series, known: Names) -> Ints:
    """Each cell's index among the names, in whatever spelling; MISSING where it is none of them."""
    return encode(text, {cell: k for cell in text.drop_nulls().unique() if (k := known.find(cell)) is not None})


def exactly(cells: pl.Series, known: Names) -> Ints | None:
    """Quickly, the indices of cells that are all empty or known names to the letter. Otherwise None."""
    if cells.dtype != pl.String:
        return None
    tidy = as_text(pl.Series(known.names, dtype=pl.String)).to_list()
    codes = encode(cells, {name: index for index, name in enumerate(known.names) if name == tidy[index]})
    return codes if np.count_nonzero(codes == MISSING) == cells.null_count() else None


def read_labels(
    table: Table, column: str, known: Names, notes: list[str], *, classes: Sequence[str] = (), hint: str = MAY_BE_EMPTY
) -> Ints:
    """A column of labels as indices, MISSING where empty. `classes` are the known names that a message lists."""
    if (indices := exactly(table.frame[column], known)) is not None:
        return indices
    text, codes = table.text(column), {}
    for label in text.drop_nulls().unique(maintain_order=True):
        index = known.find(label)
        if index is not None:
            codes[label] = index
        elif means_unknown(label):
            notes.append(f"In column {quote(column)}, {quote(label)} is no class and was read as empty.")
        else:
            raise table.error(
                f"{quote(label)} is not one of the classes, which are {listing(classes or known.names)}. "
                f"Correct the label{hint}",
                column,
                int((text == label).arg_true()[0]),
            )
    return encode(text, codes)


def labels_seen(table: Table, columns: Iterable[str], *, sure: bool = False) -> list[str]:
    """One spelling of each distinct label in some columns: the commonest in the first column that has it.

    Words such as "NA" are left out unless the columns are `sure` to hold only classes.
    """
    seen: dict[str, str] = {}
    for column in columns:
        tally = table.text(column).alias("label").drop_nulls().value_counts(name="n")
        for label in tally.sort("n", "label", descending=[True, False])["label"]:
            if sure or not means_unknown(label):
                seen.setdefault(spelling(label), label)
    return list(seen.values())
