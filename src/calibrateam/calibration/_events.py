"""The door of the metrics: labels and probabilities become an event, its score, weights and clusters."""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.arrays import Floats, Ints, as_codes, as_labels, as_matrix, as_probabilities, as_weights, sum_tolerance
from .._base.errors import InputError
from ..stats._folds import rank_rows
from ..stats._softmax import pick

_CELLS_IN_CACHE = 100_000
_CELLS_READ_AT_ONCE = 250_000
_FEW_CLASSES = 32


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
