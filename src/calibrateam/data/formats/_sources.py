"""Which files a path stands for: one file or sheet, a pattern, a folder of partitions, or standard input."""

import glob
import os
import shutil
import stat
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from ..._base.errors import InputError, quote
from ..._base.files import PathLike
from .._labels import in_natural_order

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

_copies: dict[object, "File"] = {}
"""What has been read from streams that give their data only once. The copies go when the process ends."""


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    """For messages."""
    sheet: str | None = None
    partition: dict[str, str | None] = field(default_factory=dict)
    """The columns that folders such as site=north stand for."""
    copy_in: "tempfile.TemporaryDirectory[str] | None" = None


def source_name(source: PathLike) -> str:
    return "standard input" if source == "-" else quote(os.fspath(source), 200)


def find_files(source: PathLike) -> list[File]:
    """One file or more, in the order of their names, with part 2 before part 10."""
    name, text = source_name(source), os.fspath(source)
    if source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Give a file, or pipe one in.")
        return [_copied(sys.stdin.buffer, sys.stdin, name)]
    if not text or "\0" in text:
        raise InputError(f"{name} is not the name of a file.")
    text = text if os.path.lexists(text) else os.path.expanduser(text)  # noqa: PTH111 (the other one can raise)
    path = Path(text)
    if path.is_dir():
        return _partitions(path, name)
    if path.exists():
        return [_single(path, name)]
    for cut in (index for index, letter in enumerate(text) if letter == "#"):
        if text[:cut].lower().endswith((".xlsx", ".xlsm")) and Path(text[:cut]).is_file():
            return [File(Path(text[:cut]), name, sheet=text[cut + 1 :])]
    found = [match for match in glob.glob(text, recursive=True) if _is_data(Path(match))]  # noqa: PTH207
    if not found:
        hint = "Download it first." if "://" in text else "Check the name and the folder."
        raise InputError(f"Cannot read {name}: {'no file matches' if '*' in text else 'there is no such file'}. {hint}")
    fixed = next((place for place, part in enumerate(path.parts) if any(sign in part for sign in "*?[")), 0)
    return [_part(Path(match), fixed) for match in in_natural_order(set(found))]


def _is_data(path: Path) -> bool:
    """Spark's markers and Excel's lock files lie beside the data."""
    is_marker = path.name.startswith(("~$", "_SUCCESS", "_metadata", "_common_metadata", "_started", "_committed"))
    return path.is_file() and not is_marker


def _partitions(folder: Path, name: str) -> list[File]:
    if (folder / "_delta_log").exists():
        raise InputError(f"Cannot read {name}: a Delta table keeps deleted rows in its files. Export it to Parquet.")
    found = [
        str(path)
        for path in folder.rglob("*")
        if path.suffix.lower() in (".parquet", ".parq", ".pq")
        and path.is_file()
        and not any(part.startswith((".", "_")) and "=" not in part for part in path.relative_to(folder).parts)
    ]
    if not found:
        example = quote(folder / "*.csv", 200)
        raise InputError(f"Cannot read {name}: it is a folder without Parquet files. Name a file, or try {example}.")
    return [_part(Path(path), len(folder.parts)) for path in in_natural_order(found)]


def _part(path: Path, fixed: int) -> File:
    pairs = (part.split("=", 1) for part in path.parts[fixed:-1] if "=" in part[1:])
    partition = {_unquoted(key): None if value == _HIVE_NULL else _unquoted(value) for key, value in pairs}
    return File(path, source_name(path), partition=partition)


def _unquoted(part: str) -> str:
    return unquote(part.encode(errors="backslashreplace").decode())


def _single(path: Path, name: str) -> File:
    status = path.stat()
    if stat.S_ISREG(status.st_mode):
        return File(path, name)
    if not stat.S_ISFIFO(status.st_mode):
        raise InputError(f"Cannot read {name}: it is neither a file nor a pipe.")
    # A pipe with a name of its own brings new data each time; one that the shell made for us does not.
    key = (status.st_dev, status.st_ino) if path.is_relative_to("/dev") else None
    if key in _copies:
        return _copies[key]
    with path.open("rb") as pipe:
        return _copied(pipe, key, name)


def _copied(stream: IO[bytes], key: object, name: str) -> File:
    if key in _copies:
        return _copies[key]
    folder = tempfile.TemporaryDirectory(prefix="calibrateam-")
    file = File(Path(folder.name, "input"), name, copy_in=folder)
    with file.path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    if key is not None:
        _copies[key] = file
    return file
