"""Working in a forked process, such as a server's worker.

Polars computes on a pool of threads, which a fork does not copy. Once a process has used the pool, any work on a
table in a fork of it waits for ever.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from threading import Lock, Thread
from typing import IO, Any, TypeVar, cast

import polars as pl

from .errors import InputError

_T = TypeVar("_T")
_PATIENCE = 5
"""The seconds to wait for a sum of two numbers, after which the pool is taken to be gone."""


class _Process:
    """What is known of this process."""

    def __init__(self) -> None:
        self.is_fork = False
        self.has_pool: bool | None = None
        """None until a table is first needed."""
        self.lock = Lock()
        self.helper: subprocess.Popen[bytes] | None = None

    def forked(self) -> None:
        self.is_fork, self.lock, self.helper = True, Lock(), None
        self.has_pool = None if self.has_pool is None else False


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.forked)


def tables_work() -> bool:
    """Whether polars can compute in this process."""
    if _process.has_pool is None:
        # The parent may have used polars without us.
        _process.has_pool = not _process.is_fork or _pool_answers()
    return _process.has_pool


def _pool_answers() -> bool:
    probe = Thread(target=lambda: pl.LazyFrame({"a": [1, 2]}).select(pl.col("a").sum(), b=1).collect(), daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return not probe.is_alive()


def require_tables() -> None:
    if not tables_work():
        raise InputError(
            "This process was forked from one that had already worked on tables, so polars would wait for ever here. "
            'Start the workers with "spawn" or "forkserver", or fork them before the first table is used. '
            "Policy.decide works as it is."
        )


def with_tables(work: Callable[..., _T], *arguments: Any) -> _T:
    """Call a function that needs polars: here if that can be done, and else in a fresh process that is kept."""
    if tables_work():
        return work(*arguments)
    request = pickle.dumps((work, arguments))
    with _process.lock:
        # A helper is put back only after a whole exchange, so an interrupted one cannot answer the next request.
        helper, _process.helper = _process.helper, None
        if helper is None or helper.poll() is not None:
            program = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import _serve; _serve()"
            helper = subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        requests, replies = cast("tuple[IO[bytes], IO[bytes]]", (helper.stdin, helper.stdout))
        pickle.dump(request, requests)
        requests.flush()
        result: _T
        result, error = pickle.load(replies)
        _process.helper = helper
    if error is not None:
        raise error
    return result


def _serve() -> None:
    """Answer requests until the process that sends them has ended."""
    reply: tuple[object, Exception | None]
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            work, arguments = pickle.loads(request)
            reply = work(*arguments), None
        except Exception as error:
            reply = None, error
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()
