"""Working on independent blocks side by side. NumPy lets other threads run while it computes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import TypeVar

import polars as pl
from threadpoolctl import threadpool_limits

_T = TypeVar("_T")

_MOST_THREADS = 4
"""More would mostly wait for the interpreter."""
_FEWEST_EACH = 4
_TURN = Lock()


def for_each(parts: Sequence[_T], work: Callable[[_T], None]) -> None:
    """Do the work on every part, with no more threads than polars has, so that POLARS_MAX_THREADS limits both."""
    n_threads = min(pl.thread_pool_size(), _MOST_THREADS, len(parts) // _FEWEST_EACH)
    if n_threads < 2:
        for part in parts:
            work(part)
        return
    # The linear algebra's own threads would only compete with these. Its limit is global, so callers take turns.
    with _TURN, threadpool_limits(1, "blas"), ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(work, parts))
