"""Turning named columns into a float matrix, the same way when planning and when applying."""

from collections.abc import Sequence

import numpy as np

from ..._base.arrays import Floats
from ..._base.errors import quote
from ..._base.stored import Stored
from .._labels import Names
from .._layout import need_column
from ._items import Items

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
