"""Letting whoever is listening know how far long work has come."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

Listener: TypeAlias = Callable[[str, int, int], None]
"""Takes the stage's name, the steps done and the steps in all."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_T = TypeVar("_T")


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Report work that has no steps."""
    if listener := _listener.get():
        listener(name, 0, 1)
    yield


def steps(name: str, work: Sequence[_T]) -> Iterator[_T]:
    """Go through the work, reporting each step."""
    listener = _listener.get()
    for done, step in enumerate(work):
        if listener:
            listener(name, done, len(work))
        yield step
