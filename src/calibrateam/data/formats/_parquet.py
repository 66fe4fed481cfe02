"""Reading Parquet."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from .._cells import as_cell, nested
from .._table import Notes, Origin, Rows, Table
from . import _limits
from ._grid import with_headers

_PIECE_CELLS = 3_000_000


def read_parquet(path: Path, origin: Origin, notes: Notes, *, whole: bool) -> Iterator[Table]:
    """One piece or more."""
    scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    width = len(scan.collect_schema())
    _limits.check_columns(width, origin.name)
    count: int = scan.select(pl.len()).collect().item()
    _limits.check_density(count * max(width, 1), 10 * path.stat().st_size, origin.name)
    indexes = _range_indexes(path, count)
    step = max(1, count if whole else _PIECE_CELLS // max(width, 1))
    for start in range(0, max(count, 1), step):
        frame = (scan if whole else scan.slice(start, step)).collect()
        for name, (first, stride) in indexes.items():
            if name not in frame.columns:
                frame.insert_column(0, pl.Series(name, first + stride * (start + np.arange(len(frame)))))
        rows = Rows.of(origin, start + 1 + np.arange(len(frame)))
        yield with_headers(Table(frame, origin.name, read_at=rows), frame.columns, notes)


def _range_indexes(path: Path, count: int) -> dict[str, tuple[int, int]]:
    """pandas saves a named index of evenly spaced ids only as its start and step, in the file's metadata."""
    with path.open("rb") as file:
        described = nested(pl.read_parquet_metadata(file).get("pandas"))
    try:
        return {
            as_cell(index["name"]) or "": (index["start"], index["step"])
            for index in described["index_columns"]
            if isinstance(index, dict)
            and index["name"] is not None
            and len(range(index["start"], index["stop"], index["step"])) == count
            and max(abs(index[key]) for key in ("start", "stop", "step")) < 2**62
        }
    except (KeyError, TypeError, ValueError, OverflowError):
        return {}
