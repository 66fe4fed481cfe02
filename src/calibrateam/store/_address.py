"""Telling a store's path or URL from that of a table."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import TypeGuard
from weakref import WeakKeyDictionary

from .._base.errors import InputError
from .._base.files import PathLike

URL = re.compile(r"(postgres|postgresql|sqlite)(\+\w+)?://")
SQLITE_HEADER = b"SQLite format 3\0"
OPEN_FILES = WeakKeyDictionary[object, os.stat_result]()
"""Those of this process's open stores. Nothing but SQLite may open one: closing a file ends all of a process's locks
on it, and another process would then delete the write-ahead file while this one still writes to it."""


def is_store(source: object) -> TypeGuard[PathLike]:
    if not isinstance(source, str | os.PathLike):
        return False
    if URL.match(os.fspath(source)):
        return True
    try:
        if not Path(source).is_file():
            return False
        if any(os.path.samestat(Path(source).stat(), held) for held in OPEN_FILES.copy().values()):
            return True
        with Path(source).open("rb") as file:
            return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
    except (OSError, ValueError):
        return False  # The reader of tables says what is wrong.


def require_extra() -> None:
    if not all(map(find_spec, ("sqlalchemy", "alembic", "fastapi"))):
        raise InputError(
            'A store needs the extra serve. In the folder of calibrateam, install it with pip install ".[serve]".'
        )
