"""Fetching published files: pinned to a commit, checked by hash and cached."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .._base.errors import InputError, quote
from .._base.files import PathLike

DEFAULT_SOURCE = "https://raw.githubusercontent.com"
SOURCE_VARIABLE = "CALIBRATEAM_DATA"
CACHE_VARIABLE = "CALIBRATEAM_CACHE"
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class PinnedFile:
    """A published file. `path` is its place under a base address, a local folder and the cache alike."""

    path: str
    size: int
    sha256: str


class _Unavailable(Exception):
    """Why one download gave no usable file."""


def fetch(files: Sequence[PinnedFile], *, source: PathLike | None = None, cache: PathLike | None = None) -> list[Path]:
    """Return a checked local copy of each file, downloading those that the cache lacks or holds damaged.

    Args:
        source: A base address, or a local folder, which is read in place. By default CALIBRATEAM_DATA,
            or else the host where the files were published.
        cache: Where downloads are kept. By default CALIBRATEAM_CACHE, or else the user's cache folder.
    """
    base = resolve_source(source)
    if isinstance(base, Path):
        _require(files, base, f"The data folder {quote(base, 200)} lacks files or holds them damaged.")
        return [base / file.path for file in files]
    folder = resolve_cache(cache)
    for file in files:
        try:
            _download(file, base, folder)
        except _Unavailable as reason:
            _require(files, folder, f"Cannot download {quote(f'{base}/{file.path}', 400)}: {reason}.")
    return [folder / file.path for file in files]


def resolve_source(source: PathLike | None) -> str | Path:
    """The base address as text, or the local folder as a path."""
    text = os.fspath(source or os.environ.get(SOURCE_VARIABLE) or DEFAULT_SOURCE)
    if text.lower().startswith(("http://", "https://")):
        return text.rstrip("/")
    if "://" in text:
        raise InputError(
            f"The data source {quote(text, 200)} cannot be used. "
            f"Give an http or https address or the path of a folder, with --data or in {SOURCE_VARIABLE}."
        )
    return Path(text).expanduser().absolute()


def resolve_cache(cache: PathLike | None) -> Path:
    """The folder that keeps downloads."""
    import pooch

    folder = cache or os.environ.get(CACHE_VARIABLE) or pooch.os_cache("calibrateam")
    return Path(folder).expanduser().absolute()


def _download(file: PinnedFile, base: str, folder: Path) -> None:
    import pooch

    target = folder / file.path
    try:
        pooch.retrieve(
            f"{base}/{file.path}",
            known_hash=f"sha256:{file.sha256}",
            fname=target.name,
            path=target.parent,
            downloader=partial(_transfer, file.size),
        )
    except ValueError:
        raise _Unavailable("what arrived is corrupted (its SHA-256 is wrong) and was discarded") from None
    except OSError as error:
        raise InputError(
            f"Cannot use the cache folder {quote(folder, 200)}: {error.strerror or error}. "
            f"Check its permissions and the free space, or name another in {CACHE_VARIABLE}."
        ) from error


def _transfer(size: int, address: str, draft: str, _registry: object) -> None:
    """Download into pooch's draft file, and tell the ways of failing apart."""
    import pooch

    broke = False
    try:
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(address, draft, None)
    except ValueError:
        raise _Unavailable("that is not a valid address") from None
    except OSError as error:
        # Network errors are OSErrors too, but only the disk's carry a number.
        if isinstance(error.errno, int):
            raise
        response = getattr(error, "response", None)
        if response is not None:
            raise _Unavailable(f"the server answered with status {response.status_code}") from error
        broke = True
    received = Path(draft).stat().st_size
    if broke and received == 0:
        raise _Unavailable("no connection could be made or kept, so this computer may be offline")
    if received < size:
        raise _Unavailable(f"it was cut off after {received:,} of {size:,} bytes and was discarded")


def _require(files: Sequence[PinnedFile], folder: Path, cause: str) -> None:
    """Name every file that is still wanted, so that one trip to a connected computer is enough."""
    steps = [
        f"  {DEFAULT_SOURCE}/{file.path}\n    as {str(folder / file.path)!r} ({fault})"
        for file in files
        if (fault := _fault(file, folder / file.path))
    ]
    if steps:
        remedy = f"Name another base address or folder with --data or {SOURCE_VARIABLE}, or save by hand:"
        raise InputError("\n".join([cause, remedy, *steps]))


def _fault(file: PinnedFile, path: Path) -> str | None:
    try:
        size = path.stat().st_size
        if size != file.size:
            return f"now {size:,} bytes, not {file.size:,}"
        return None if hashlib.sha256(path.read_bytes()).hexdigest() == file.sha256 else "now corrupted"
    except FileNotFoundError:
        return f"missing, {file.size:,} bytes"
    except OSError as error:
        return f"now unreadable: {error.strerror}"
