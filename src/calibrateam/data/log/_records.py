"""From JSON objects, one for each row, to a Table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from .._table import Origin, Rows, Table
from ..formats._frames import from_objects


def records_table(records: Sequence[Mapping[str, Any]], name: str, ids: Sequence[str] | None = None) -> Table:
    """With every key that any record has. Messages name a row by its item's id, where `ids` are given."""
    columns = dict.fromkeys(key for keys in dict.fromkeys(map(tuple, records)) for key in keys)
    frame = pl.DataFrame({key: _column([record.get(key) for record in records]) for key in columns})
    origin = Origin(name, [frame].copy, ids=ids)
    return Table(frame, name, read_at=Rows.of(origin, np.arange(1, len(records) + 1)))


def _column(cells: list[Any]) -> pl.Series:
    """JSON writes the number 1.0 as 1, so whole numbers among others are no sign of another type."""
    if set(map(type, cells)) - {type(None)} == {int, float} and all(abs(cell or 0) < 2**53 for cell in cells):
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    return from_objects(cells)
