"""Telling a file's format by its content, and reading it piece by piece."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import polars as pl

from ..._base.errors import InputError, quote
from .._cells import nested
from .._table import Notes, Origin, Table
from . import _limits
from ._delimited import read_delimited
from ._json import read_json, read_json_lines
from ._parquet import read_parquet
from ._sources import File
from ._text import text_blocks, unpacked
from ._workbooks import read_workbook

_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*[\[{\]])')
_FIRST_LINE = re.compile(r"\s*+([^\r\n]*+)\s*+(.?)", re.DOTALL)
_FOREIGN = {
    rb"\xd0\xcf\x11\xe0": "an old Excel file, or one with a password. Save it as .xlsx without one, or as CSV",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed, but not with gzip. Unpack it first",
    rb"\x1f\x8b|PK\x03\x04|PAR1[\x00-\x1f]|.{257}ustar": "an archive inside gzip. Unpack it first",
    rb"%PDF-": "a PDF. Export the table as CSV",
    rb"SQLite format 3|ARROW1|\x93NUMPY|\x80[\x02-\x05]": "in a binary format other than Parquet. Save it as Parquet",
    rb"\s*<(?i:!doctype|html|\?xml|table)": "a web page or XML, perhaps from a failed download. Export it as CSV",
    rb'\s*+(?:(?:```|#|//)[^\n]*+\s++)++(?:\{\s*"|\[\s*\{)': "JSON below a comment or a code fence. Delete those lines",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run git lfs pull",
}


@contextmanager
def as_input_errors(name: str) -> Iterator[None]:
    """Report what the system or a parser refuses as a fault of the input."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or quote(error, 200)}. Check the file.") from None
    except RecursionError:
        raise InputError(f"Cannot read {name}: its values are nested too deeply. Flatten them.") from None
    except BaseException as error:
        # A panic in Rust is no Exception, and each library has its own class for it.
        if not isinstance(error, pl.exceptions.PolarsError) and type(error).__name__ != "PanicException":
            raise
        raise _limits.damaged(name, error) from None


def read_pieces(file: File, origin: Origin, notes: Notes, *, whole: bool) -> tuple[str, Iterator[Table]]:
    """The format, and at least one piece. Only in JSON Lines can the pieces differ in their columns."""
    with file.path.open("rb") as stream:
        magic = stream.read(5)
    if re.match(rb"PAR1[\x00-\x1f]", magic) or (magic and file.path.suffix.lower() == ".parquet" and b"\0" in magic):
        return "parquet", read_parquet(file.path, origin, notes, whole=whole)
    if magic.startswith(b"PK\x03\x04"):
        return "grid", read_workbook(file.path, file.sheet, origin, notes)
    with unpacked(file.path, file.name) as stream:
        _refuse_foreign(stream.read(512), file.name)
    blocks = text_blocks(file.path, file.name, notes)
    start = next(blocks, "")
    _refuse_foreign(start[: _limits.MB].encode(), file.name)
    blocks = chain([start], blocks)
    suffixes = {suffix.lower() for suffix in file.path.suffixes[-2:]}
    named_json = suffixes & {".json", ".jsonl", ".ndjson"} and start.lstrip().startswith(("{", "["))
    if not (_JSON_START.match(start) or named_json):
        return "grid", read_delimited(blocks, origin, notes)
    if _is_json_lines(start, bool(suffixes & {".jsonl", ".ndjson"})):
        return "lines", read_json_lines(blocks, origin, notes)
    return "json", read_json(blocks, origin, notes)


def _refuse_foreign(start: bytes, name: str) -> None:
    for pattern, problem in _FOREIGN.items():
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"Cannot read {name}: it is {problem}.")


def _is_json_lines(start: str, named_so: bool) -> bool:
    found = _FIRST_LINE.match(start)
    assert found is not None
    line, more = found[1].strip(), bool(found[2])
    if more:
        return nested(line) is not None or (named_so and line.endswith("}"))
    # One line alone may be a whole document. If it is a list of {label, score}, the name decides.
    return named_so and (line.startswith("{") or bool(re.match(r'\[\s*\{\s*"(?:label|score)"', line)))


def with_partition(piece: Table, file: File) -> Table:
    """With a column for each folder such as site=north, unless the file has that column itself."""
    added = [
        pl.repeat(value, len(piece), dtype=pl.String, eager=True).alias(key)
        for key, value in file.partition.items()
        if key not in piece.columns
    ]
    return replace(piece, frame=piece.frame.hstack(added)) if added else piece
