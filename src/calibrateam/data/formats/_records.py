"""Splitting a block of delimited text into records and cells.

polars parses what is provably well formed. Anything else goes cell by cell, where a fault can be named.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from ..._base.arrays import Ints
from . import _bits
from ._limits import FREE_CELLS, MAX_COLUMNS

_LINE = re.compile(rb"([^\r\n]*+)(?:\r\n?|\n|\Z)")
_QUOTED = re.compile(rb' *+"((?:[^"]++|"")*+)("?)')
_LF, _CR = b"\n\r"


class BrokenQuoteError(Exception):
    """A quoted cell does not end where a cell can end."""


@dataclass(frozen=True)
class Split:
    """The complete records at the start of a block."""

    frame: pl.DataFrame
    lines: Ints
    """How many lines lie above each record in the block, and last how many all of them take."""
    size: int
    """How many bytes they take."""


@cache
def _patterns(separator: bytes) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    end = rb"(%b|\r\n?|\n|\Z)" % re.escape(separator)
    return re.compile(rb"([^%b\r\n]*+)%b" % (re.escape(separator), end)), re.compile(rb" *+" + end)


def records(block: bytes, separator: bytes, *, final: bool) -> Iterator[tuple[list[bytes], int, int]]:
    """Each record's cells, the lines that it takes, and where it ends. One that the block cuts off is left."""
    position = 0
    while position < len(block):
        line = _LINE.match(block, position)
        assert line is not None
        if b'"' not in line[1]:
            position = line.end()
            yield line[1].split(separator, MAX_COLUMNS), 1, position
        elif found := _quoted_record(block, position, separator, final):
            yield found[0], len(block[position : found[1]].splitlines()) if found[1] > line.end() else 1, found[1]
            position = found[1]
        else:
            return


def _quoted_record(block: bytes, position: int, separator: bytes, final: bool) -> tuple[list[bytes], int] | None:
    bare_cell, cell_end = _patterns(separator)
    cells: list[bytes] = []
    while len(cells) <= MAX_COLUMNS:
        quoted = _QUOTED.match(block, position)
        if quoted and not quoted[2] and not final:
            return None
        if quoted and quoted[2] and (end := cell_end.match(block, quoted.end())):
            cells.append(quoted[1].replace(b'""', b'"'))
            position, mark = end.end(), end[1]
        else:
            bare = bare_cell.match(block, position)
            assert bare is not None
            # A quotation within one cell is just text, and tab-separated files often have no quoting at all.
            if quoted and separator != b"\t" and not (quoted[2] and quoted.end() <= bare.end(1)):
                raise BrokenQuoteError
            cells.append(bare[1])
            position, mark = bare.end(), bare[2]
        if mark != separator:
            break
    return cells, position


def split_regular(block: bytes, separator: bytes, width: int) -> Split | None:
    """Parse a block that ends in a line end, if its quoting follows RFC 4180 and each row is full or blank."""
    feeds, returns, quotes, separators = _bits.find(block, b'\n\r"' + separator)
    breaks = _bits.line_ends(feeds, returns)
    ends = _bits.places(breaks)
    lines = np.arange(len(ends) + 1)
    if quotes.any():
        inside, beside = _bits.within(quotes), feeds | returns | quotes | separators
        if (_bits.after(~beside) & quotes & inside).any() or (_bits.before(~beside) & quotes & ~inside).any():
            return None
        separators &= ~inside
        if (breaks & inside).any():
            closed = np.searchsorted(ends, _bits.places(breaks & ~inside))
            ends, lines = ends[closed], np.append(0, closed + 1)
    if not len(ends) or len(ends) * width > len(block) + FREE_CELLS:
        return None
    array, size, lengths = np.frombuffer(block, np.uint8), int(ends[-1]) + 1, np.diff(ends, prepend=-1)
    blank = np.count_nonzero((lengths == 1) | ((lengths == 2) & (array[ends - 1] == _CR)))
    # polars refuses a row with too many cells, so the right total leaves none with too few.
    left_over = np.count_nonzero(_bits.places(separators[size // 64 :]) >= size % 64)
    if _bits.count(separators) - left_over != (len(ends) - blank) * (width - 1):
        return None
    body = array[:size]
    if (array[ends] == _CR).any():
        body = body.copy()
        body[ends] = _LF
    # With a header of our own, polars cannot take the first bytes for a mark of compression or encoding.
    header = separator.join(b"c%d" % place for place in range(width)) + b"\n"
    try:
        frame = pl.read_csv(b"".join([header, body.data]), separator=separator.decode(), infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    return Split(frame, lines, size) if frame.shape == (len(ends), width) else None
