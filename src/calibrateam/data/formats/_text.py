"""From a file's bytes, which may be packed with gzip, to blocks of lines."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..._base.errors import InputError
from ..._base.remarks import collecting, note
from .._table import Notes
from . import _limits

BLOCK_SIZE = 8 * _limits.MB

_REST_OF_LINE = re.compile(rb"[^\r\n]*")
_NOT_WESTERN = re.compile(rb"[\x81\x83\x8d\x8f\x90\x9d]|[\x80-\x9f\xa1-\xff]{4}|\xc3[\xa1-\xba]")
"""Nearly any bytes are valid Windows-1252. These are more likely another alphabet, or broken UTF-8."""


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """The codec's error handler. It takes one line, so a file to which two programs have added is read rightly."""
    assert isinstance(error, UnicodeDecodeError)
    rest = _REST_OF_LINE.match(error.object, error.start)
    if error.encoding != "utf-8" or rest is None or _NOT_WESTERN.search(rest[0]):
        raise error
    note(["Text that is not UTF-8 was read as Windows-1252. If letters look wrong, save the file as UTF-8."])
    return rest[0].decode("cp1252"), rest.end()


codecs.register_error("calibrateam", _as_windows_1252)


@contextmanager
def unpacked(path: Path, name: str) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"Cannot read {name}: the gzip data is cut off or damaged ({error}).") from None


def text_blocks(path: Path, name: str, notes: Notes) -> Iterator[str]:
    """Each block ends where a line or the file does, unless `check_line_lengths` would refuse it."""
    with (
        unpacked(path, name) as stream,
        io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), errors="calibrateam", newline="") as text,
    ):
        while True:
            with collecting() as remarks:
                try:
                    block = text.read(BLOCK_SIZE) + text.readline(_limits.MAX_LINE + 1)
                except UnicodeDecodeError as error:
                    raise _undecodable(error, stream, name) from None
            if not block:
                return
            _limits.check_expansion(stream.tell(), path.stat().st_size, name, "If it is real, unpack it first.")
            for remark in remarks.notes:
                notes.add(remark)
            yield block


def _undecodable(error: UnicodeDecodeError, stream: io.BufferedIOBase, name: str) -> InputError:
    remedy = 'Save the file again as UTF-8 (in Excel, as "CSV UTF-8").'
    if error.encoding != "utf-8":
        return InputError(
            f"Cannot read {name}: it starts as {error.encoding[:6].upper()} but does not go on so. {remedy}"
        )
    offset = stream.tell() - len(error.object) + error.start
    stream.seek(0)
    line = next((number for number, _ in enumerate(stream, 1) if stream.tell() > offset), 1)
    return InputError(f"In {name}, line {line}: the text is neither UTF-8 nor Windows-1252. {remedy}")


def count_line_ends(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def check_line_lengths(block: str, name: str, first_line: int) -> None:
    """Only a block's last line can be longer than BLOCK_SIZE."""
    if len(block) > _limits.MAX_LINE:
        start = max(block.rfind(end, 0, -2) for end in "\r\n") + 1
        if len(block) - start > _limits.MAX_LINE:
            raise _limits.line_too_long(name, first_line + count_line_ends(block[:start]))
