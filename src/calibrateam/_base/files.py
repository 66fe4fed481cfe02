"""Writing files whole or not at all."""

import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from .errors import InputError, quote

PathLike: TypeAlias = str | os.PathLike[str]


STOP_SIGNALS = [getattr(signal, name) for name in ("SIGHUP", "SIGINT", "SIGTERM") if hasattr(signal, name)]


@contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """Turn a signal that would end the process on the spot into SystemExit, so that `finally` blocks run.

    A signal that the program handles or ignores is left to it. Only the main thread can do this.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in STOP_SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # A second one would cut the cleaning short.
            sys.exit(128 + number)

    try:
        for number in taken:
            signal.signal(number, stop)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:  # Native code may have turned the exit into an error of its own.
            sys.exit(128 + received[0])


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once the block has ended and the data is on disk."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {quote(path, 200)}: it is not a regular file. Choose another name.")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(6)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with cleaning_up_on_signals():
            try:
                with draft.open("xb") as file:
                    yield file
                    _flush(file)
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {quote(path, 200)}: {error.strerror or error}. "
            "Check the folder, its permissions and the free space."
        ) from error


def _flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write several files. None is replaced until all of them are on disk."""
    with ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(replacing(path))
            file.write(content.encode() if isinstance(content, str) else content)
            _flush(file)
