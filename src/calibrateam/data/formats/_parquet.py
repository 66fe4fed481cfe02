"""Reading Parquet. pyarrow decodes it, since polars believes the sizes in a corrupt file and aborts the process."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from ..._base.errors import InputError
from .._cells import as_cell, nested
from .._table import Notes, Origin, Rows, Table
from . import _limits
from ._grid import with_headers

_PIECE_CELLS = 3_000_000
_OPTIONS = {
    "pre_buffer": False,
    "buffer_size": _limits.MB // 16,
    "coerce_int96_timestamp_unit": "us",
    "page_checksum_verification": True,
    "arrow_extensions_enabled": False,
}


def read_parquet(path: Path, origin: Origin, notes: Notes, *, whole: bool) -> Iterator[Table]:
    """One piece or more."""
    import pyarrow as pa

    start = 0
    try:
        for frame in _frames(path, origin, whole):
            rows = Rows.of(origin, start + 1 + np.arange(len(frame)))
            yield with_headers(Table(frame, origin.name, read_at=rows), frame.columns, notes)
            start += len(frame)
    except pa.ArrowMemoryError:
        problem = "it is damaged, or too large for the memory. Export it again, or free some memory."
        raise InputError(f"Cannot read {origin.name}: {problem}") from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise _limits.damaged(origin.name, error) from None


def _frames(path: Path, origin: Origin, whole: bool) -> Iterator[pl.DataFrame]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    name = origin.name
    with pa.OSFile(os.fsencode(path)) as source:
        try:
            file = pq.ParquetFile(source, **_OPTIONS)
        except pa.ArrowNotImplementedError as error:
            if "more than 64 bits" not in str(error):
                raise
            yield from _with_int128(path, name, whole)
            return
        count, start = file.metadata.num_rows, 0
        if count != sum(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)):
            raise _limits.damaged(name, "its counts of rows disagree")  # pyarrow would make room for them all.
        step = _rows_a_piece(count, len(file.schema_arrow), path, name)
        metadata = file.metadata.metadata or {}
        indexes = _range_indexes(metadata.get(b"pandas", b""), count)
        origin.class_names = _class_names(metadata.get(b"huggingface", b""))
        for piece in [file.read()] if whole or count <= step else file.iter_batches(step):
            piece.validate(full=True)
            frame = pl.DataFrame(pl.from_arrow(piece, rechunk=False))
            for column, (first, stride) in indexes.items():
                if column not in frame.columns:
                    frame.insert_column(0, pl.Series(column, first + stride * (start + np.arange(len(frame)))))
            yield frame
            start += len(frame)
        if start != count:
            raise _limits.damaged(name, f"it holds {start:,} of its {count:,} rows")


def _with_int128(path: Path, name: str, whole: bool) -> Iterator[pl.DataFrame]:
    """polars saves long ids as integers of 128 bits, which nothing else can read."""
    scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    count: int = scan.select(pl.len()).collect().item()
    step = _rows_a_piece(count, len(scan.collect_schema()), path, name)
    for part in [scan] if whole or not count else (scan.slice(start, step) for start in range(0, count, step)):
        yield part.collect()


def _rows_a_piece(count: int, width: int, path: Path, name: str) -> int:
    _limits.check_columns(width, name)
    _limits.check_density(count * max(width, 1), 10 * path.stat().st_size, name)
    return _PIECE_CELLS // max(width, 1)


def _class_names(from_datasets: bytes) -> dict[str, list[str | None]]:
    """Hugging Face's datasets saves a ClassLabel as numbers, and its names in the file's metadata."""
    try:
        features = nested(from_datasets.decode(errors="replace"))["info"]["features"].items()
        labels = {column: kind for column, kind in features if isinstance(kind, dict) and "names" in kind}
        return {column: list(map(as_cell, kind["names"])) for column, kind in labels.items()}
    except (AttributeError, KeyError, TypeError):
        return {}


def _range_indexes(from_pandas: bytes, count: int) -> dict[str, tuple[int, int]]:
    """pandas saves a named index of evenly spaced ids only as its start and step, in the file's metadata."""
    described = nested(from_pandas.decode(errors="replace"))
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
