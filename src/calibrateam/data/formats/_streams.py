"""From a file's bytes to blocks of UTF-8: compression and encodings."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ..._base.errors import InputError
from .._table import Notes
from . import _limits
from ._bits import count_lines

BLOCK_BYTES = 8 * _limits.MB

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_WESTERN = re.compile(rb"[\x81\x83\x8d\x8f\x90\x9d]|[\x80-\x9f\xa1-\xff]{4}|\xc3[\xa1-\xba]")
"""Bytes that no Western text has: other alphabets come in long runs, and broken UTF-8 in telltale pairs."""


def unpacked(path: Path, name: str) -> Iterator[bytes]:
    """The bytes of a file, unpacked if it is gzip."""
    with path.open("rb") as file:
        if file.peek(2)[:2] != b"\x1f\x8b":
            yield from iter(lambda: file.read(BLOCK_BYTES), b"")
            return
        try:
            with gzip.GzipFile(fileobj=file) as packed:
                while block := packed.read(BLOCK_BYTES):
                    _limits.check_expansion(packed.tell(), file.tell(), name, "If it is real, unpack it first.")
                    yield block
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"Cannot read {name}: the gzip data is cut off or damaged ({error}).") from None


def widened(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Without a byte order mark, and with UTF-16 and UTF-32 turned into UTF-8."""
    first = next(blocks, b"")
    encoding = next((encoding for mark, encoding in _MARKS if first.startswith(mark)), None) or _unmarked(first)
    if encoding is None:
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from blocks
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for block in chain([first], blocks):
            yield decoder.decode(block).encode()
        decoder.decode(b"", final=True)
    except UnicodeError:
        problem = f"it starts as {encoding.upper()} but does not go on so. Save it again as UTF-8."
        raise InputError(f"Cannot read {name}: {problem}") from None


def _unmarked(start: bytes) -> str | None:
    """UTF-16 without a mark shows in Latin letters, of which every other byte is zero."""
    even, odd = start[:400:2], start[1:400:2]
    for zeros, letters, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if zeros.count(0) > len(zeros) / 2 and letters.count(0) < len(letters) / 10:
            return encoding
    return None


def whole_lines(blocks: Iterator[bytes], name: str, notes: Notes) -> Iterator[bytes]:
    """Blocks of valid UTF-8 that end where a line ends, but for the last."""
    rest, line = b"", 1
    for block in blocks:
        # A final CR may be half of a CRLF, so the line is left open.
        cut = block.rfind(b"\n") + 1
        cut = block.rfind(b"\r", cut, len(block) - 1) + 1 or cut
        first_end = re.search(rb"[\r\n]", block)
        if len(rest) + (first_end.start() if first_end else len(block)) > _limits.MAX_LINE_BYTES:
            raise _limits.line_too_long(name, line)
        if not cut:
            rest += block
            continue
        lines, rest = b"".join([rest, memoryview(block)[:cut]]), block[cut:]
        yield as_utf8(lines, name, line, notes)
        line += count_lines(lines)
    if rest:
        yield as_utf8(rest, name, line, notes)


def as_utf8(text: bytes, name: str, first_line: int, notes: Notes) -> bytes:
    """Each line is UTF-8 or else Windows-1252, so a file to which two programs have added is read rightly."""
    if _is_utf8(text):
        return text
    lines = text.splitlines(keepends=True)
    for index, line in enumerate(lines):
        if not _is_utf8(line):
            if _NOT_WESTERN.search(line):
                raise InputError(
                    f"In {name}, line {first_line + index}: the text is neither UTF-8 nor Windows-1252. "
                    'Save the file again as UTF-8 (in Excel, as "CSV UTF-8").'
                )
            lines[index] = line.decode("cp1252").encode()
    notes.add("Text that is not UTF-8 was read as Windows-1252. If letters look wrong, save the file as UTF-8.")
    return b"".join(lines)


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False
