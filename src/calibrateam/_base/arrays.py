"""Array types, and the checks that public array functions run at the door."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

MISSING = -1
"""The code of an absent class, vote or reviewer."""


def sum_tolerance(n_classes: int) -> float:
    """How far from 1 a row of probabilities may sum: what rounding to two decimals can do, at most 0.1."""
    return min(0.1, 0.005 * n_classes + 0.001)


def as_array(values: object, name: str) -> NDArray[Any]:
    """Convert to an array of whatever type the values have."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Give every row the same shape.") from None
    # Among text, NumPy turns a NaN into the word "nan".
    return np.asarray(values, object) if array.dtype.kind == "U" and (array == "nan").any() else array


def gaps(values: NDArray[Any]) -> Bools:
    """Where values are None, NaN or one of pandas' objects for missing. No text is a gap."""
    if values.dtype.kind != "O":
        return np.asarray(np.isnan(values)) if values.dtype.kind in "fMm" else np.zeros(values.shape, bool)
    absent = (not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT") for value in values.flat)
    return np.fromiter(absent, bool, values.size).reshape(values.shape)


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Convert to finite float64."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers, in rows of one length: {error}") from None
    finite = np.isfinite(array)
    if not finite.all():
        row = np.argwhere(np.atleast_1d(~finite))[0, 0]
        raise InputError(f"{name}[{row}] is NaN or infinite. Drop or repair that row.")
    return array


def as_probabilities(values: ArrayLike, name: str) -> Floats:
    """Check a non-empty vector of event probabilities or matrix of class probabilities; keep its shape."""
    array = as_floats(values, name)
    if array.ndim not in (1, 2) or len(array) == 0 or (array.ndim == 2 and array.shape[1] < 2):
        raise InputError(
            f"{name} has shape {array.shape}. Give (n,) probabilities of class 1, "
            "or (n, classes) with at least one row and two classes."
        )
    if array.min() < 0 or array.max() > 1 + 1e-6:
        row = np.argwhere((array < 0) | (array > 1 + 1e-6))[0, 0]
        raise InputError(f"{name}[{row}] is outside [0, 1]. If these are logits, apply a softmax first.")
    if array.ndim == 2:
        sums = array.sum(axis=1)
        off = np.abs(sums - 1) > sum_tolerance(array.shape[1])
        if off.any():
            row = off.argmax()
            raise InputError(f"{name}[{row}] sums to {sums[row]:.4g}, not 1. Give one column for every class.")
    return np.minimum(array, 1.0)


def as_matrix(values: ArrayLike, name: str = "probs", n_classes: int | None = None) -> Floats:
    """Check probabilities and return them as (n, classes) rows that sum to 1. A vector is P(class 1)."""
    array = as_probabilities(values, name)
    matrix = np.column_stack([1 - array, array]) if array.ndim == 1 else array / array.sum(1, keepdims=True)
    if n_classes is not None and matrix.shape[1] != n_classes:
        raise InputError(f"{name} has {matrix.shape[1]} classes, but the fit saw {n_classes}.")
    return matrix


def check_length(array: NDArray[Any], n_rows: int, name: str) -> None:
    """Require one value per row."""
    if array.shape != (n_rows,):
        raise InputError(f"{name} has shape {array.shape}. Give one value for each of the {n_rows} rows.")


def as_labels(
    values: ArrayLike, n_rows: int, n_classes: int, name: str, *, missing: bool = False, copy: bool = True
) -> Ints:
    """Check class indices, 0 to n_classes - 1. With `missing`, -1 stands for no label."""
    raw = as_array(values, name)
    check_length(raw, n_rows, name)
    remedy = f"Give each class as the index of its probability column, 0 to {n_classes - 1}."
    if raw.dtype.kind in "US":
        raise InputError(f"{name} holds text. {remedy}")
    numbers = raw if raw.dtype.kind in "iub" else as_floats(raw, name)
    labels, lowest = numbers.astype(np.int64, copy=copy), MISSING if missing else 0
    plainly_valid = raw.dtype.kind in "ib" and labels.min(initial=0) >= lowest and labels.max(initial=0) < n_classes
    if not plainly_valid and (bad := (labels != numbers) | (labels < lowest) | (labels >= n_classes)).any():
        raise InputError(f"{name}[{bad.argmax()}] is {raw[bad.argmax()]}, which is no class. {remedy}")
    return labels


def as_weights(values: ArrayLike | None, n_rows: int, name: str = "sample_weight") -> Floats:
    """Check non-negative weights that are not all zero. None weighs every row 1."""
    if values is None:
        return np.ones(n_rows)
    weights = as_floats(values, name)
    check_length(weights, n_rows, name)
    if weights.min() < 0 or weights.max() == 0:
        raise InputError(f"{name} must be zero or more in every row, and above zero in at least one.")
    return weights


def as_codes(values: ArrayLike, n_rows: int, name: str) -> tuple[list[str | None], Ints]:
    """Number the distinct values of a grouping: (names, code per row), in an order that ignores row order.

    Names are text. None and NaN form one group, named None, which comes last.
    """
    raw = as_array(values, name)
    check_length(raw, n_rows, name)
    absent = gaps(raw)
    if raw.dtype.kind == "O":
        raw = raw.astype(str)
    distinct, inverse = np.unique(raw[~absent], return_inverse=True)
    codes = np.full(n_rows, len(distinct), np.int64)
    codes[~absent] = inverse
    names: list[str | None] = [str(value) for value in distinct]
    return [*names, None] if absent.any() else names, codes
