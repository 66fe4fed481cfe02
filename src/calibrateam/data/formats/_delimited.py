"""Reading CSV and its kin."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from ..._base.errors import InputError, quote
from .._cells import clean
from .._table import Notes, Origin, Rows, Table
from . import _limits
from ._grid import HEAD_ROWS, extent, find_header, from_grid, note_titles
from ._records import BrokenQuoteError, Split, records, split_regular
from ._writing import unguarded

_SEPARATORS = (b"\t", b";", b",", b"|")
_DECLARED = re.compile(rb'"?sep=([\t,;|:^~ ])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_HEAD_BYTES = _limits.MB
_CONTROL = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f]")


@dataclass(frozen=True)
class _Head:
    """The top of a file, as one separator would have it."""

    separator: bytes
    titles: list[list[str]]
    header: list[str]
    rows: int
    lines: int
    size: int
    """The rows, lines and bytes up to the end of the header."""
    fit: tuple[bool, float, int]


def read_delimited(blocks: Iterator[bytes], origin: Origin, notes: Notes) -> Iterator[Table]:
    """One piece or more, from blocks of whole lines."""
    start, final = b"", False
    while len(start) < _HEAD_BYTES and not final:
        block = next(blocks, None)
        start, final = start + (block or b""), block is None
    declared = _DECLARED.match(start)
    start = start[declared.end() :] if declared else start
    heads = [_head(start, separator, final) for separator in ([declared[1]] if declared else _SEPARATORS)]
    head = max(filter(None, heads), key=lambda head: head.fit, default=None)
    if head is None or (None in heads and len(head.header) == 1):
        problem = "a quotation mark in the first row is never closed" if b'"' in start else "the file is empty"
        raise InputError(f"In {origin.name}: {problem}. Give a row of column names, and the data below it.")
    if any(_CONTROL.search(cell) for cell in head.header):
        raise InputError(f"Cannot read {origin.name}: it is not text, nor a workbook or Parquet. Save it as CSV.")
    _limits.check_columns(len(head.header), origin.name)
    note_titles(head.titles, notes)
    origin.separator = head.separator.decode()
    body = _Body(head, origin, notes, row=head.rows + 1, line=head.lines + 1 + bool(declared))

    rest = b""
    for block in chain([start[head.size :]], blocks):
        if rest and len(rest) > _limits.MAX_LINE_BYTES:
            raise _limits.line_too_long(origin.name, body.line)
        piece, rest = body.read(rest + block, final=False)
        yield piece
    if rest:
        yield body.read(rest, final=True)[0]


def _head(start: bytes, separator: bytes, final: bool) -> _Head | None:
    rows: list[list[str]] = []
    ends, lines = [], 0
    with suppress(BrokenQuoteError):
        for number, (cells, height, end) in enumerate(records(start, separator, final=final), 1):
            lines += height
            if any(row := [clean(cell.decode()) for cell in cells]):
                rows.append(row)
                ends.append((number, lines, end))
            if len(rows) == HEAD_ROWS or end > _HEAD_BYTES:
                break
    if not rows:
        return None
    index = find_header(rows)
    width = extent(rows[index])
    fitting = sum(extent(row) <= width and (len(row) > 1 or width == 1) for row in rows[index:])
    return _Head(separator, rows[:index], rows[index], *ends[index], (width > 1, fitting / len(rows), width))


@dataclass
class _Body:
    """Reads on below the header, and keeps count."""

    head: _Head
    origin: Origin
    notes: Notes
    row: int
    line: int
    has_short_rows: bool = False

    def __post_init__(self) -> None:
        self.headers = unguarded(pl.Series(self.head.header[: extent(self.head.header)])).to_list()

    def read(self, block: bytes, *, final: bool) -> tuple[Table, bytes]:
        """The complete records in a block, and the bytes that are left."""
        split = self._regular(block) or self._irregular(block, final)
        count = split.frame.height
        rows = Rows.of(self.origin, self.row + np.arange(count), self.line + split.lines[:-1])
        self.notes.count("Rows with a line break in a quoted cell", rows, np.flatnonzero(np.diff(split.lines) > 1))
        self.row, self.line = self.row + count, self.line + int(split.lines[-1])
        frame = pl.DataFrame([unguarded(column) for column in split.frame]) if b"'" in block else split.frame
        return from_grid(frame, rows, self.headers, self.notes), block[split.size :]

    def _regular(self, block: bytes) -> Split | None:
        if not block.endswith((b"\n", b"\r")):
            return None
        split, width = split_regular(block, self.head.separator, len(self.head.header)), len(self.headers)
        if split is None or any(column.null_count() < len(column) for column in split.frame[:, width:]):
            return None
        return Split(split.frame[:, :width], split.lines, split.size)

    def _irregular(self, block: bytes, final: bool) -> Split:
        width, size = len(self.headers), 0
        flat: list[bytes] = []
        lines, short = [0], []
        try:
            for cells, height, size in records(block, self.head.separator, final=final):
                if len(cells) != width:
                    if self._is_short(cells, lines, cut_off=block[size - 1] not in b"\r\n"):
                        short.append(len(lines) - 1)
                    cells = [] if cells == [b"```"] else cells[:width]
                    cells += [b""] * (width - len(cells))
                    _limits.check_density(len(flat), len(block) // _limits.MAX_CELLS_PER_BYTE, self.origin.name)
                flat += cells
                lines.append(lines[-1] + height)
        except BrokenQuoteError:
            problem = 'a quoted cell is not closed. End it with a quotation mark, and write one inside it as "".'
            raise self._error(problem, lines) from None
        at = np.array(short, np.int64)
        rows = Rows.of(self.origin, self.row + at, self.line + np.array(lines)[at])
        self.notes.count("Rows with too few cells, whose last columns were read as empty", rows, np.arange(len(at)))
        text = pl.Series(flat, dtype=pl.Binary).cast(pl.String).replace("", None)
        frame = pl.DataFrame({f"c{place}": text.gather_every(width, place) for place in range(width)})
        return Split(frame, np.array(lines), size)

    def _is_short(self, cells: list[bytes], lines: list[int], cut_off: bool) -> bool:
        """Check a row that has not as many cells as the header."""
        width = len(self.headers)
        if extra := next((cell for cell in cells[width:] if clean(cell.decode())), None):
            raise self._error(
                f"the header has {width} columns, but this row goes on with {quote(extra.decode())}. Put quotation "
                f"marks round a cell that holds {quote(self.origin.separator)}, or give the extra column a header.",
                lines,
            )
        _limits.check_columns(len(cells), self.origin.name)
        if len(cells) > width or cells == [b"```"] or not any(clean(cell.decode()) for cell in cells):
            return False
        if cut_off and not self.has_short_rows:
            problem = f"the file ends after {len(cells)} of this row's {width} cells, as if it had been cut off."
            raise self._error(f"{problem} Export it again, or complete or delete the row.", lines)
        self.has_short_rows = True
        return True

    def _error(self, problem: str, lines: list[int]) -> InputError:
        rows = Rows.of(self.origin, np.array([self.row + len(lines) - 1]), np.array([self.line + lines[-1]]))
        return Table(pl.DataFrame(), self.origin.name, read_at=rows).error(problem, row=0)
