"""Writing data frames in the format that the file name asks for, whole or not at all, and with no live formula."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source

from ..._base.errors import InputError, quote
from ..._base.files import PathLike, replacing
from ..._base.text import visible
from .._cells import as_cell, as_text, is_plain

_FORMATS = {".csv": ",", ".tsv": "\t", ".jsonl": "lines", ".ndjson": "lines", ".parquet": "parquet"}
_SLICE_CELLS = 1_000_000


def check_output_path(path: PathLike) -> None:
    """Refuse a place to which no table can be written, before the work that makes the table."""
    if path == "-":
        return
    target, name = Path(path), quote(os.fspath(path), 200)
    if target.suffix.lower() not in _FORMATS or "\0" in str(target):
        raise InputError(
            f"Cannot tell which format to write to {name}. End the name in .csv, .tsv, .parquet or .jsonl, "
            "or give - for CSV on standard output."
        )
    if os.path.exists(target) and not os.path.isfile(target):  # noqa: PTH110, PTH113 (these never raise)
        raise InputError(f"Cannot write {name}: it is not a regular file. Choose another name.")
    folder = next(parent for parent in Path(os.path.realpath(target)).parents if os.path.exists(parent))  # noqa: PTH110
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {name}: {quote(folder, 200)} is not a folder that you can write to.")


class TableWriter:
    """Takes the batches of one table, which all have the columns of the first."""

    def __init__(self, file: IO[bytes], form: str) -> None:
        self._file, self._form = file, form
        self._empty: pl.DataFrame | None = None
        self._sizes: list[int] = []

    def write(self, frame: pl.DataFrame) -> None:
        is_first = self._empty is None
        if self._empty is None:
            self._empty = frame.clear()
        elif frame.columns != self._empty.columns:
            raise ValueError(f"A batch has the columns {frame.columns}, but the first had {self._empty.columns}.")
        if is_first and self._form in ",\t":
            self._put_text(pl.DataFrame([[name] for name in frame.columns], orient="col"))
        for part in frame.iter_slices(max(1, _SLICE_CELLS // max(frame.width, 1))):
            # Python does the writing, so that a full disk is an OSError whatever the format.
            buffer = io.BytesIO()
            if self._form == "parquet":
                self._empty = _widened(self._empty, part)
                part.write_ipc(buffer, compression="lz4")
                self._sizes.append(self._file.write(buffer.getbuffer()))
            elif self._form == "lines":
                part.write_ndjson(buffer)
                self._file.write(buffer.getbuffer())
            else:
                self._put_text(part)

    def _put_text(self, frame: pl.DataFrame) -> None:
        buffer = io.BytesIO()
        pl.DataFrame([_for_csv(column) for column in frame]).write_csv(
            buffer, include_header=False, separator=self._form
        )
        self._file.write(buffer.getbuffer())

    def _to_parquet(self, target: IO[bytes]) -> None:
        """polars can only pull batches into a Parquet file, so they were set aside until now."""
        schema = pl.Schema() if self._empty is None else self._empty.schema

        def parts(*_: object) -> Iterator[pl.DataFrame]:
            self._file.seek(0)
            for size in self._sizes:
                part = pl.read_ipc(io.BytesIO(self._file.read(size)))
                yield pl.DataFrame([_as_type(column, schema[column.name]) for column in part])

        with _as_os_errors():
            if self._sizes:
                register_io_source(parts, schema=schema).sink_parquet(target)
            else:
                pl.DataFrame(schema=schema).write_parquet(target)


def _widened(empty: pl.DataFrame, part: pl.DataFrame) -> pl.DataFrame:
    """Batches from different files may differ in a column's type, which then becomes text."""
    if empty.schema == part.schema:
        return empty
    types = {
        name: new if old == pl.Null else old if new in (old, pl.Null) else pl.String
        for (name, old), new in zip(empty.schema.items(), part.dtypes, strict=True)
    }
    return pl.DataFrame(schema=types)


def _as_type(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    return as_text(column) if column.dtype != dtype == pl.String else column.cast(dtype)


def _for_csv(column: pl.Series) -> pl.Series:
    if not is_plain(column.dtype):
        column = pl.Series(column.name, [as_cell(cell) for cell in column.to_list()], pl.String)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return guarded(column.cast(pl.String))
    return guarded(as_text(column)) if column.dtype == pl.Duration else column


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.ComputeError as error:
        raise OSError(str(error).partition("\n")[0]) from error


@contextmanager
def table_writer(path: PathLike) -> Iterator[TableWriter]:
    """Write a table batch by batch. Nothing appears at `path`, or on standard output for "-", unless all does."""
    check_output_path(path)
    if path == "-":
        with ExitStack() as stack:
            try:
                held = stack.enter_context(tempfile.TemporaryFile())
                yield TableWriter(held, ",")
                held.flush()
            except OSError as error:
                raise InputError(f"Cannot hold the output in a temporary file: {error.strerror or error}.") from error
            held.seek(0)
            _print(held)
        return
    form = _FORMATS[Path(path).suffix.lower()]
    with replacing(path) as file:
        if form != "parquet":
            yield TableWriter(file, form)
            return
        with tempfile.TemporaryFile(dir=Path(file.name).parent) as aside:
            writer = TableWriter(aside, form)
            yield writer
            writer._to_parquet(file)


def _print(held: IO[bytes]) -> None:
    """Send UTF-8 whatever the locale. A terminal must not be steered by a cell, and a notebook takes only text."""
    if sys.stdout is None:
        raise InputError("Cannot write to standard output: it is closed.")
    try:
        sys.stdout.flush()
        if sys.stdout.isatty():
            sys.stdout.writelines(visible(line.decode().removesuffix("\n")) + "\n" for line in held)
        elif hasattr(sys.stdout, "buffer"):
            shutil.copyfileobj(held, sys.stdout.buffer)
        else:
            sys.stdout.write(held.read().decode())
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write to standard output: {error.strerror or error}.") from error


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV, Parquet or JSON Lines, whole or not at all."""
    check_output_path(path)
    if Path(path).suffix.lower() == ".parquet":
        with replacing(path) as file, _as_os_errors():
            frame.write_parquet(file)
    else:
        with table_writer(path) as writer:
            writer.write(frame)


_SIGN = "[=+\\-@\uff1d\uff0b\uff0d\uff20]"
_AT_START = rf"""'*(?:[\t\r\n\x00]|[\s"]*{_SIGN})"""
_BREAK = r"[;\t\r\n]"
"""Where a spreadsheet that expects another separator starts a new cell."""
_AFTER_BREAK = rf"""'*[ "]*{_SIGN}"""
_NEGATIVE = r"^-(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def guarded(text: pl.Series) -> pl.Series:
    """With an apostrophe before whatever could start a formula, and one more before those that look guarded.

    >>> guarded(pl.Series(["=1+1", "-5", "'=1+1", "it's"])).to_list()
    ["'=1+1", '-5', "''=1+1", "it's"]
    """
    if not text.str.contains(f"^{_AT_START}|{_BREAK}").any():
        return text
    safe = text.str.replace_all(f"({_BREAK})({_AFTER_BREAK})", "${1}'${2}").str.replace(f"^({_AT_START})", "'${1}")
    return text.zip_with(text.str.contains(_NEGATIVE), safe)


def unguarded(text: pl.Series) -> pl.Series:
    """The text that `guarded` was given."""
    if not text.str.contains("'", literal=True).any():
        return text
    return text.str.replace(f"^'({_AT_START})", "${1}").str.replace_all(f"({_BREAK})'({_AFTER_BREAK})", "${1}${2}")
