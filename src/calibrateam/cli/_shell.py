"""What commands print: results on standard output; progress and complaints on standard error."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from .._base.errors import InputError, quote
from .._base.progress import listening
from .._base.remarks import collecting
from .._base.text import visible

if TYPE_CHECKING:
    from ..workflows._result import Result

_PATIENCE = 10
"""Seconds of work after which progress is reported to a file or a pipe too."""


def say(text: str, *, aside: bool = False) -> None:
    print(visible(text), file=sys.stderr if aside else sys.stdout)


def show(result: object) -> None:
    console = Console(highlight=False)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = 100
    console.print(result)


def complain(message: str) -> None:
    say(f"Error: {message}", aside=True)


@contextmanager
def progress(*, quiet: bool = False) -> Iterator[None]:
    """Show how far the work has come: as a bar on a terminal, else as an occasional line."""
    console = Console(stderr=True)
    if quiet:
        yield
    elif console.is_terminal:
        from rich.progress import Progress

        with Progress(console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Reading", total=None)
            with listening(lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)):
                yield
    else:
        last = time.monotonic()

        def report(stage: str, done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last > _PATIENCE:
                last = time.monotonic()
                say(f"{stage}: step {done + 1} of {total}", aside=True)

        with listening(report):
            yield


def check_folder(folder: Path | None) -> None:
    """Refuse an output folder that cannot be one, before the work and not after it."""
    nearest = None if folder is None else next((p for p in (folder, *folder.parents) if os.path.exists(p)), None)  # noqa: PTH110
    if nearest is not None and not nearest.is_dir():
        raise InputError(
            f"Cannot write into {quote(folder, 200)}: {quote(nearest, 200)} is a file. Give --out a folder."
        )


def list_path(out: Path | None) -> Path:
    """Where the list to label goes. People fill it in by hand, so an earlier one is never replaced."""
    if out is None:
        raise InputError("--items-to-label writes a file. Add --out DIR.")
    if (path := out / "items-to-label.csv").exists():
        raise InputError(f"{quote(path, 200)} exists, and may hold labels. Move it, or choose another --out.")
    return path


def deliver(result: "Result[Any]", folder: Path | None, as_json: bool, also: Iterable[Path] = ()) -> None:
    """Save a result, and print it."""
    with collecting() as remarks:
        written = [*also, *([] if folder is None else result.save(folder))]
    for text in remarks.notes:
        say(f"Note: {text}", aside=True)
    if sys.stdout is None and (as_json or folder is None):
        raise InputError("Cannot write to standard output: it is closed.")
    if as_json:
        sys.stdout.write(result.to_json())
        return
    show(result)
    print()
    for path in written:
        say(f"{'Report' if path.suffix == '.html' else 'Wrote'}: {path}")
    if folder is None:
        say("Nothing was saved. Add --out DIR for the full report.")
