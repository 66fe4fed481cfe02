"""The door of the metrics and estimators: labels, probabilities, weights, clusters, groups and features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, starmap
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from .._base.arrays import (
    Floats,
    Ints,
    as_array,
    as_codes,
    as_floats,
    as_labels,
    as_matrix,
    as_probabilities,
    as_weights,
    gaps,
    sum_tolerance,
)
from .._base.errors import InputError
from ..data import Feature, Items, Table, learn_features, read_features, read_table
from ..stats._folds import rank_rows
from ..stats._softmax import pick

_CELLS_IN_CACHE = 100_000
_CELLS_READ_AT_ONCE = 250_000
_FEW_CLASSES = 32

GroupsLike: TypeAlias = ArrayLike | Callable[[Floats], ArrayLike]
"""One column, a table whose columns are intersected, or a function from `y_prob` to either."""


def as_event(y_true: ArrayLike, y_prob: ArrayLike) -> tuple[Floats, Floats]:
    """Check labels and probabilities; return (outcome, score) of the event that is being forecast.

    For a vector the event is `y_true == 1`. For a matrix it is that the top class is right.
    """
    outcomes, scores = zip(*event_blocks(y_true, y_prob), strict=True)
    return (outcomes[0], scores[0]) if len(scores) == 1 else (np.concatenate(outcomes), np.concatenate(scores))


def event_blocks(y_true: ArrayLike, y_prob: ArrayLike) -> Iterator[tuple[Floats, Floats]]:
    """`as_event` a block at a time. A matrix is checked and read in one pass, while each block is in the cache."""
    done = 0
    if _is_float_matrix(y_prob):
        probs = np.asarray(y_prob)
        labels = as_labels(y_true, len(probs), probs.shape[1], "y_true", copy=False)
        for rows in _spans(probs, _CELLS_READ_AT_ONCE):
            block = probs[rows]
            with np.errstate(all="ignore"):
                if not (block.min() >= 0 and _near_one(block @ np.ones(block.shape[1], block.dtype), block.shape[1])):
                    break
            credit, confidence = _top_label(labels[rows], block)
            if confidence.max() > 1:
                break
            yield credit, confidence
            done = rows.stop
        else:
            return
    # Whatever is not plainly valid gets the full check, which names the fault or forgives a rounding.
    probs = as_probabilities(y_prob, "y_prob")
    labels = as_labels(y_true, len(probs), 2 if probs.ndim == 1 else probs.shape[1], "y_true")[done:]
    yield (labels.astype(np.float64), probs) if probs.ndim == 1 else top_label(labels, probs[done:])


def as_classes(y_true: ArrayLike, y_prob: ArrayLike) -> tuple[Ints, Floats]:
    """Check labels and probabilities; return (labels, (n, classes) probabilities).

    Rows are not rescaled to sum to exactly 1, which would break the ties among rounded probabilities.
    """
    probs = as_probabilities(y_prob, "y_prob")
    if probs.ndim == 1:
        # Rounding makes 1 - 0.07 tie with 0.93.
        probs = np.column_stack([np.where(probs < 0.5, np.round(1 - probs, 15), 1 - probs), probs])
    return as_labels(y_true, len(probs), probs.shape[1], "y_true"), probs


def as_shares(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Check weights and make the largest 1, so that their squares neither overflow nor vanish."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_weights(sample_weight, n_rows)
    return weights / float(weights.max())


def top_label(labels: Ints, probs: Floats) -> tuple[Floats, Floats]:
    """Return (credit, confidence). If m classes tie for the top and one of them is true, credit is 1/m."""
    credit, confidence = np.empty(len(probs)), np.empty(len(probs))
    for rows in _spans(probs, _CELLS_READ_AT_ONCE):
        credit[rows], confidence[rows] = _top_label(labels[rows], probs[rows])
    return credit, confidence


def _top_label(labels: Ints, block: NDArray[Any]) -> tuple[Floats, Floats]:
    n_classes = block.shape[1]
    top = _row_maxima(block)
    own = block.take(np.arange(0, block.size, n_classes) + labels) if block.flags.c_contiguous else pick(block, labels)
    right = own == top
    credit = right.astype(np.float64)
    # Only a top that is at most half of its row's sum can be shared.
    unsure = np.flatnonzero(right & (top <= 0.5 + sum_tolerance(n_classes)))
    rivals = block.take(unsure, axis=0) if block.flags.c_contiguous else block[unsure]
    on_top = rivals == top.take(unsure)[:, None]
    if np.count_nonzero(on_top) > len(unsure):
        credit[unsure] /= on_top.sum(axis=1)
    return credit, top.astype(np.float64, copy=False)


def _row_maxima(block: NDArray[Any]) -> NDArray[Any]:
    """`block.max(axis=1)`, which NumPy is slow at where rows are short."""
    if block.shape[1] > _FEW_CLASSES or not block.flags.c_contiguous:
        return np.asarray(block.max(axis=1))
    while block.shape[1] % 2 == 0:
        block = np.maximum(block.ravel()[::2], block.ravel()[1::2]).reshape(len(block), -1)
    return np.asarray(reduce(np.maximum, block.T))


def _is_float_matrix(values: ArrayLike) -> bool:
    return (
        isinstance(values, np.ndarray)
        and values.dtype in (np.float32, np.float64)
        and values.ndim == 2
        and values.shape[0] > 0
        and values.shape[1] > 1
    )


def _spans(probs: NDArray[Any], cells: int) -> Iterator[slice]:
    """Even blocks of rows. None is left with a lone row, which NumPy would add up in another order."""
    n_rows, n_classes = probs.shape
    n_blocks = max(1, n_rows // max(16, cells // n_classes))
    return starmap(slice, pairwise(n_rows * at // n_blocks for at in range(n_blocks + 1)))


def _near_one(sums: NDArray[Any], n_classes: int) -> bool:
    tolerance = 0.99 * sum_tolerance(n_classes)
    return bool(sums.min() >= 1 - tolerance and sums.max() <= 1 + tolerance)


def as_columns(values: ArrayLike, name: str = "probs", n_classes: int | None = None) -> Floats:
    """`as_matrix` for the estimators: column-major, quicker, and the same to the last bit for any layout."""
    if _is_float_matrix(values) and n_classes in (None, np.shape(values)[1]):
        columns, plainly_valid = _normalised(np.asarray(values, np.float64))
        if plainly_valid:
            return columns
    probs = as_probabilities(values, name)
    if probs.ndim == 1 or n_classes not in (None, probs.shape[1]):
        return np.asfortranarray(as_matrix(probs, name, n_classes))
    return _normalised(probs)[0]


def _normalised(probs: Floats) -> tuple[Floats, bool]:
    columns, all_valid = np.empty(probs.shape[::-1]), True
    for rows in _spans(probs, _CELLS_IN_CACHE):
        # NumPy reduces short rows slowly, so each block is turned on its side while it is in the cache.
        block = np.ascontiguousarray(probs[rows].T)
        with np.errstate(all="ignore"):
            sums = block.sum(axis=0)
            all_valid = all_valid and bool(block.min() >= 0 and block.max() <= 1) and _near_one(sums, len(block))
            np.divide(block, sums, out=columns[:, rows])
    return columns.T, all_valid


def as_clusters(clusters: ArrayLike | None, n_rows: int) -> Ints:
    """Number the clusters from 0. None makes every row its own."""
    if clusters is None:
        return np.arange(n_rows)
    names, codes = as_codes(clusters, n_rows, "clusters")
    if names[-1] is None:
        row = (codes == len(names) - 1).argmax()
        raise InputError(f"clusters[{row}] is empty. Give a row that stands alone an id of its own.")
    return codes


def as_seeded_clusters(clusters: ArrayLike | None, *content: NDArray[Any]) -> Ints:
    """Number the clusters so that a seeded draw over them ignores the order of rows.

    None makes every row its own, numbered by content. Equal rows still get different numbers: as one
    cluster they would be split by their label.
    """
    n_rows = len(content[0])
    if clusters is not None:
        return as_clusters(clusters, n_rows)
    codes = np.empty(n_rows, np.int64)
    codes[np.argsort(rank_rows(*content), kind="stable")] = np.arange(n_rows)
    return codes


def as_groups(groups: GroupsLike, y_prob: ArrayLike, n_rows: int) -> tuple[list[str | None], Ints]:
    """Return (names, code per row). Gaps form a group, named None; "a & b" names an intersection."""
    if callable(groups):
        groups = groups(as_floats(y_prob, "y_prob"))
    table = as_array(groups, "groups")
    if table.ndim != 2:
        return as_codes(table, n_rows, "groups")
    if len(table) != n_rows or table.shape[1] == 0:
        raise InputError(f"groups has shape {table.shape}. Give {n_rows} rows and a column for each feature.")
    names, codes = zip(*(as_codes(column, n_rows, "groups") for column in table.T), strict=True)
    if len(names) == 1:
        return names[0], codes[0]
    cells, inverse = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    shown = [["(missing)" if name is None else name for name in column] for column in names]
    joined: list[str | None] = [" & ".join(map(list.__getitem__, shown, cell)) for cell in cells.tolist()]
    return joined, inverse.ravel()


@dataclass(frozen=True)
class FeatureReader:
    """Turns features into (rows, features) numbers, with an index for a category and NaN for a gap or a new level.

    They are read as the columns of a log are.
    """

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
