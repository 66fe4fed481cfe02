"""The door for features that come as a data frame or a matrix. They are read as the columns of a log are."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from .._base.arrays import Floats, as_array, gaps
from .._base.errors import InputError
from ..data import Feature, Items, Table, learn_features, read_features, read_table


@dataclass(frozen=True)
class FeatureReader:
    """Turns features into (rows, features) numbers, with an index for a category and NaN for a gap or a new level."""

    features: tuple[Feature, ...]
    by_name: bool
    """Whether they were learned from a frame, whose columns may then come in any order."""

    @classmethod
    def learn(cls, values: ArrayLike, n_rows: int) -> tuple[Self, Floats]:
        """The reader and what it reads. Text, and a frame's categorical columns, are categories."""
        rows = Items.of(_as_table(values, n_rows), None)
        declared = _declared_categories(values)
        features = tuple(
            Feature(name=feature.name, levels=tuple(rows.levels(feature.name)[0]))
            if feature.levels is None and feature.name in declared
            else feature
            for feature in learn_features(rows, rows.table.columns, [])
        )
        return cls(features, hasattr(values, "columns")), np.asarray(read_features(rows, features))

    @property
    def categorical(self) -> tuple[bool, ...]:
        return tuple(feature.levels is not None for feature in self.features)

    def read(self, values: ArrayLike, n_rows: int | None = None) -> Floats:
        table = _as_table(values, n_rows)
        if not (self.by_name and hasattr(values, "columns")):
            if len(table.columns) != len(self.features):
                raise InputError(f"features has {len(table.columns)} columns, but the fit saw {len(self.features)}.")
            columns = zip(self.features, table.frame, strict=True)
            table = Table(pl.DataFrame({feature.name: column for feature, column in columns}), "features")
        return np.asarray(read_features(Items.of(table, None), self.features))


def _as_frame(values: Any) -> Any:
    """A named series as a frame, and a pandas frame without its index, which holds ids and not features."""
    if hasattr(values, "to_frame") and not hasattr(values, "columns"):
        values = values.to_frame(values.name or "x0")
    return values.reset_index(drop=True) if hasattr(values, "reset_index") else values


def _declared_categories(values: ArrayLike) -> set[str]:
    frame = _as_frame(values)
    if not hasattr(frame, "dtypes"):
        return set()
    kinds = zip(frame.columns, frame.dtypes, strict=True)
    return {str(name).strip() for name, kind in kinds if str(kind).lower().startswith(("categor", "enum"))}


def _as_table(values: ArrayLike, n_rows: int | None) -> Table:
    frame = _as_frame(values)
    if hasattr(frame, "columns"):
        table = read_table(frame, "features")
    else:
        matrix = as_array(values, "features")
        if matrix.ndim not in (1, 2) or matrix.size == 0:
            raise InputError(f"features has shape {matrix.shape}. Give a data frame or an (n, features) matrix.")
        columns = matrix.reshape(len(matrix), -1).T
        table = Table(pl.DataFrame({f"x{at}": _as_series(column) for at, column in enumerate(columns)}), "features")
    if n_rows not in (None, len(table)):
        raise InputError(f"features has {len(table)} rows. Give one for each of the {n_rows} rows of probabilities.")
    return table


def _as_series(column: NDArray[Any]) -> pl.Series:
    if column.dtype.kind in "biuf":
        return pl.Series(column.astype(np.float64))
    cells = zip(column, gaps(column), strict=True)
    return pl.Series([None if gap else str(value) for value, gap in cells], dtype=pl.String)
