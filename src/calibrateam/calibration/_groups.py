"""Grouping functions: columns, their intersections, or a callable."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Floats, Ints, as_array, as_codes, as_floats
from .._base.errors import InputError

Grouping: TypeAlias = ArrayLike | Callable[[Floats], ArrayLike]
"""One column, a table whose columns are intersected, or a function from `y_prob` to either."""


def as_groups(groups: Grouping, y_prob: ArrayLike, n_rows: int) -> tuple[list[str | None], Ints]:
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
