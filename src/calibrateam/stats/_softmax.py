"""Row-wise softmax arithmetic.

Matrices are (rows, classes). NumPy reduces over a short last axis several times faster when the matrix is
column-major, so callers on a hot path keep them that way and these functions preserve the layout.

Logarithms and exponentials are several times quicker in single precision, so scores may be held in that. Sums along
a row are always taken in double: their order can depend on the number of rows, and must not show in a result.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Ints

Precision: TypeAlias = type[np.float32] | type[np.float64]

_BLOCK_CELLS = 1 << 16
_LOWEST_SINGLE = -85.0
"""The exponential of less is subnormal in single precision, and slow."""


def _exponentials(gaps: NDArray[Any]) -> Floats:
    if gaps.dtype == np.float32:
        gaps.clip(_LOWEST_SINGLE, 0, out=gaps)
    return np.asarray(np.exp(gaps, out=gaps), np.float64)


def softmax(scores: NDArray[Any]) -> Floats:
    """Turn each row of scores into probabilities, in double precision."""
    probs = _exponentials(scores - scores.max(axis=1, keepdims=True))
    probs /= probs.sum(axis=1, keepdims=True)
    return probs


def softmax_and_normaliser(scores: NDArray[Any]) -> tuple[Floats, Floats]:
    """The softmax of each row, and the log of the sum of its exponentials."""
    top = scores.max(axis=1, keepdims=True)
    probs = _exponentials(scores - top)
    total = probs.sum(axis=1, keepdims=True)
    probs /= total
    return probs, (top + np.log(total))[:, 0]


def sigmoid(logits: Floats) -> Floats:
    """1 / (1 + exp(-x)). This is SciPy's `expit`, for code that a policy runs and that should not load SciPy."""
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))


def times(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, column-major."""
    return (matrix.T @ rows.T).T


def take(matrix: Floats, rows: Ints) -> Floats:
    """`matrix[rows]`, column-major."""
    return matrix.T.take(rows, axis=1).T


def cells(columns: Ints) -> Ints:
    """Where one entry of each row lies in a flattened column-major matrix, for `matrix.T.take` and `put`."""
    n_rows: int = columns.shape[-1]
    return columns.astype(np.int64, copy=False) * n_rows + np.arange(n_rows)


def pick(matrix: Floats, columns: Ints) -> Floats:
    """One entry of each row."""
    if matrix.flags.f_contiguous and len(columns) == len(matrix):
        return matrix.T.take(cells(columns))
    return matrix[np.arange(len(columns)), columns]


def first_largest(matrix: Floats) -> Ints:
    """`matrix.argmax(axis=1)`, which is slow where the rows are short and many."""
    n_rows, n_columns = matrix.shape
    if n_rows < 256 or n_columns > 255 or not matrix.flags.f_contiguous:
        return np.asarray(matrix.argmax(axis=1))
    is_top = matrix == matrix.max(axis=1, keepdims=True)
    from_the_end = (is_top.view(np.uint8) * np.arange(n_columns, 0, -1, dtype=np.uint8)).max(axis=1)
    return np.asarray(n_columns - from_the_end.astype(np.int64))


def blocks(n_rows: int, n_classes: int) -> Iterator[slice]:
    """Cut rows into blocks that fit the processor's cache, which also bounds working memory."""
    step = max(256, _BLOCK_CELLS // n_classes)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
