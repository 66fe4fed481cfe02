"""How a command ends when it cannot finish: with a message and status 2. Status 1 says that a bound was not met."""

import os
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from .._base.errors import InputError
from .._base.files import STOP_SIGNALS
from ._shell import complain

_MORE_MEMORY = "Free some memory or raise the limit, or give fewer rows or classes."
_LACK_OF_MEMORY = re.compile(
    r"allocate memory|bad_alloc|failed to map segment|can't start new thread|(?:spawn|create) .*thread", re.IGNORECASE
)
"""How the system, the loader and native libraries report it without a MemoryError."""
_GRACE = 10
"""Seconds that a child has to clean up after a signal. One that is stuck in native code never would."""


@contextmanager
def reporting_failures() -> Iterator[None]:
    """End with a message where the input is bad, the memory is exhausted or the output cannot be written."""
    try:
        try:
            yield
        finally:
            if sys.stdout is not None:
                sys.stdout.flush()
    except SystemExit as stop:
        # typer and rich each answer a closed pipe with status 1.
        if not isinstance(stop.__context__, BrokenPipeError):
            raise
        _fail("Cannot write to standard output: the pipe was closed.")
    except InputError as error:
        _fail(str(error))
    except BaseException as error:
        if isinstance(error, MemoryError) or _LACK_OF_MEMORY.search(str(error)):
            _fail(f"The memory is exhausted. {_MORE_MEMORY}")
        if not isinstance(error, OSError):
            raise
        # Errors in files that were named have become InputError where they arose.
        what = "write the output" if error.filename is None else f"use {error.filename}"
        _fail(f"Cannot {what}: {error.strerror or error}. Check the free space and the permissions.")


def _fail(message: str) -> NoReturn:
    with suppress(OSError):
        complain(message)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and end with status 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(2)


def supervised(work: Callable[[], None]) -> NoReturn:
    """Do the work in a child process, and speak for it if it dies.

    No Python code runs where memory is refused to polars, which aborts, or to OpenBLAS, which exits with 1, or where
    the system kills a process for taking too much. Nothing numeric is loaded yet, so the fork is safe and quick.
    """
    if not hasattr(os, "fork"):
        sys.exit(_status_of(work))
    (status_out, status_in), (life_out, life_in) = os.pipe(), os.pipe()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    with reporting_failures():
        child = os.fork()
    if not child:
        os.close(life_in)
        _die_when_closed(life_out)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.write(status_in, bytes([status := _status_of(work)]))
        sys.exit(status)

    code = _waited_for(child, mask)
    os.close(status_in)
    if stated := os.read(status_out, 1):
        sys.exit(stated[0])
    how = signal.strsignal(-code) if code < 0 else f"status {code}"
    _fail(f"The work was ended from outside Python ({how}), most likely for lack of memory. {_MORE_MEMORY}")


def _waited_for(child: int, mask: Iterable[int]) -> int:
    """The child's exit code. A signal to stop is passed on, and ends this process too once the child has gone."""
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if not received:
            signal.alarm(_GRACE)
        received.append(number)
        with suppress(ProcessLookupError):
            # Ctrl+C has reached the child too, and a service takes a second SIGINT as an order to drop its requests.
            os.kill(child, signal.SIGKILL if number == signal.SIGALRM else signal.SIGTERM)

    for number in (*STOP_SIGNALS, signal.SIGALRM):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if received:
        signal.signal(received[0], signal.SIG_DFL)
        signal.raise_signal(received[0])
    return code


def _status_of(work: Callable[[], None]) -> int:
    try:
        work()
    except SystemExit as stop:
        return int(stop.code or 0)
    except BaseException:
        with suppress(OSError):
            traceback.print_exc()
            complain("calibrateam failed in a way that it did not foresee. Please report the lines above.")
        return 2
    return 0


def _die_when_closed(pipe: int) -> None:
    """A parent that is killed outright cannot pass it on, but its end of a pipe closes, which brings SIGIO."""
    import fcntl

    # On Linux the signal itself ends a process, even one in native code.
    signal.signal(signal.SIGIO, signal.SIG_DFL if sys.platform == "linux" else lambda *_: os._exit(2))
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
