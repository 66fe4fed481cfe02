"""Taking a data frame as a table."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..._base.errors import InputError, quote
from .._cells import as_cell
from .._table import Notes, Table
from . import _limits
from ._grid import with_headers

if TYPE_CHECKING:
    import pandas as pd


def from_frame(source: object, what: str, notes: Notes) -> Table:
    """A polars frame is not copied. A pandas frame needs no pyarrow, and each named level of its index is a column."""
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        headers = source.columns
        columns = [from_objects(column.to_list()) if column.dtype == pl.Object else column for column in source]
    elif any(kind.__module__.startswith("pandas") and kind.__name__ == "DataFrame" for kind in type(source).__mro__):
        headers, columns = _from_pandas(source)
    else:
        hint = " To read several files as one, use a pattern such as 'logs/*.csv'." * isinstance(source, list | tuple)
        raise InputError(
            f"Give {what} as a path, or as a polars or pandas frame, not as {type(source).__name__}.{hint}"
        )
    _limits.check_columns(len(headers), what)
    frame = pl.DataFrame([column.alias(str(place)) for place, column in enumerate(columns)])
    return with_headers(Table(frame, what), headers, notes)


def _from_pandas(frame: "pd.DataFrame") -> tuple[list[str], list[pl.Series]]:
    levels = [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None
    ]
    headers, columns = [], []
    for name, values in [*levels, *frame.items()]:
        parts = name if isinstance(name, tuple) else (name,)
        headers.append("_".join(filter(None, map(as_cell, parts))))
        try:
            columns.append(_from_series(values))
        except (ValueError, RecursionError) as error:
            raise InputError(f"The cells of column {quote(name)} cannot be read ({quote(error)}).") from None
    return headers, columns


def _from_series(values: "pd.Series[Any]") -> pl.Series:
    if getattr(values.dtype, "tz", None) is not None:
        values = values.dt.tz_convert(None)
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iufbMm":
        wanted = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(dtype.kind, dtype.newbyteorder("="))
        is_odd_float = dtype.kind == "f" and dtype.itemsize not in (4, 8)
        return pl.Series(values.to_numpy().astype(np.float64 if is_odd_float else wanted, copy=False))
    if getattr(dtype, "storage", None) == "pyarrow":
        with suppress(pl.exceptions.PolarsError):
            return pl.Series(values)
    cells = values.to_numpy(dtype=object, copy=True)
    cells[values.isna().to_numpy()] = None
    return from_objects(cells.tolist())


def from_objects(cells: list[Any]) -> pl.Series:
    """Python values: as they are if all are of one simple type, else as text."""
    kinds = set(map(type, cells)) - {type(None)}
    for kind, dtype in ((str, pl.String), (int, pl.Int64), (float, pl.Float64), (bool, pl.Boolean)):
        if kinds == {kind}:
            with suppress(TypeError, OverflowError, UnicodeError):
                return pl.Series(cells, dtype=dtype)
    dumped = (cell.model_dump() if hasattr(cell, "model_dump") else cell for cell in cells)
    return pl.Series([as_cell(cell) for cell in dumped], dtype=pl.String)
