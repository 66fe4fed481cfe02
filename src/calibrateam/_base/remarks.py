"""Remarks about a run whose result is a plain table, and so has no place for them."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from inspect import currentframe

from .errors import RunWarning


@dataclass
class Remarks:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


_remarks: ContextVar[Remarks | None] = ContextVar("remarks", default=None)


@contextmanager
def collecting() -> Iterator[Remarks]:
    """Gather each remark once, in place of Python's warnings."""
    token = _remarks.set(remarks := Remarks())
    try:
        yield remarks
    finally:
        _remarks.reset(token)


def note(texts: Iterable[str]) -> None:
    """Say how something was read, to whoever is collecting."""
    if remarks := _remarks.get():
        remarks.notes = list(dict.fromkeys([*remarks.notes, *texts]))


def warn(texts: Iterable[str]) -> None:
    if remarks := _remarks.get():
        remarks.warnings = list(dict.fromkeys([*remarks.warnings, *texts]))
        return
    for text in texts:
        warnings.warn(text, RunWarning, stacklevel=_depth())


def _depth() -> int:
    """How many calls lie between here and the user's code."""
    depth, frame = 0, currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("calibrateam."):
        depth, frame = depth + 1, frame.f_back
    return depth
