"""Reading CSV and its kin.

polars parses a block that follows RFC 4180 and whose rows are all full. It would pad a short row and let a stray
quotation mark swallow the rows below, so any other block goes through `csv`, where a fault can be named.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from ..._base.arrays import Ints
from ..._base.errors import InputError, quote
from .._cells import clean
from .._table import Notes, Origin, Rows, Table
from . import _limits
from ._grid import HEAD_ROWS, extent, find_header, from_grid, note_titles
from ._text import check_line_lengths, count_line_ends
from ._writing import unguarded

_SEPARATORS = "\t;,|"
_DECLARED = re.compile(r'"?sep=([\t,;|:^~ ])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_HEAD_SIZE = _limits.MB
_PADDED_QUOTE = re.compile(' +"')
_CONTROL = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f]")


class _BrokenQuoteError(Exception):
    """A quoted cell does not end where a cell can end."""


@dataclass(frozen=True)
class _Parsed:
    """The complete records at the start of a block."""

    frame: pl.DataFrame
    lines: Ints
    """How many lines lie above each record in the block, and last how many all of them take."""
    size: int
    """How many characters they take."""


@dataclass(frozen=True)
class _Head:
    """The top of a file, as one separator would have it."""

    separator: str
    titles: list[list[str]]
    header: list[str]
    rows: int
    lines: int
    size: int
    """The rows, lines and characters up to the end of the header."""
    fit: tuple[bool, float, int]


def read_delimited(blocks: Iterator[str], origin: Origin, notes: Notes) -> Iterator[Table]:
    """One piece or more, from blocks of whole lines."""
    start, final = "", False
    while len(start) < _HEAD_SIZE and not final:
        block = next(blocks, None)
        start, final = start + (block or ""), block is None
    check_line_lengths(start, origin.name, 1)
    declared = _DECLARED.match(start)
    start = start[declared.end() :] if declared else start
    heads = [_head(start, separator, final) for separator in ([declared[1]] if declared else _SEPARATORS)]
    head = max(filter(None, heads), key=lambda head: head.fit, default=None)
    if head is None or (None in heads and len(head.header) == 1):
        problem = "a quotation mark in the first row is never closed" if '"' in start else "the file is empty"
        raise InputError(f"In {origin.name}: {problem}. Give a row of column names, and the data below it.")
    if any(_CONTROL.search(cell) for cell in head.header):
        raise InputError(f"Cannot read {origin.name}: it is not text, nor a workbook or Parquet. Save it as CSV.")
    _limits.check_columns(len(head.header), origin.name)
    note_titles(head.titles, notes)
    origin.separator = head.separator
    body = _Body(head, origin, notes, row=head.rows + 1, line=head.lines + 1 + bool(declared))

    rest = ""
    for block in chain([start[head.size :]], blocks):
        if len(rest) > _limits.MAX_LINE:
            raise _limits.line_too_long(origin.name, body.line)
        piece, rest = body.read(rest + block, final=False)
        yield piece
    if rest:
        yield body.read(rest, final=True)[0]


def _head(start: str, separator: str, final: bool) -> _Head | None:
    rows: list[list[str]] = []
    ends, lines = [], 0
    with suppress(_BrokenQuoteError):
        for number, (cells, height, end) in enumerate(_records(start, separator, final=final), 1):
            lines += height
            if any(row := [clean(cell) for cell in cells]):
                rows.append(row)
                ends.append((number, lines, end))
            if len(rows) == HEAD_ROWS or end > _HEAD_SIZE:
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

    def read(self, block: str, *, final: bool) -> tuple[Table, str]:
        """The complete records in a block, and the text that is left."""
        check_line_lengths(block, self.origin.name, self.line)
        parsed = self._regular(block) or self._irregular(block, final)
        count = parsed.frame.height
        rows = Rows.of(self.origin, self.row + np.arange(count), self.line + parsed.lines[:-1])
        self.notes.count("Rows with a line break in a quoted cell", rows, np.flatnonzero(np.diff(parsed.lines) > 1))
        self.row, self.line = self.row + count, self.line + int(parsed.lines[-1])
        frame = pl.DataFrame([unguarded(column) for column in parsed.frame]) if "'" in block else parsed.frame
        return from_grid(frame, rows, self.headers, self.notes), block[parsed.size :]

    def _regular(self, block: str) -> _Parsed | None:
        parsed, width = _by_polars(block, self.head.separator, len(self.head.header)), len(self.headers)
        if parsed is None or any(column.null_count() < len(column) for column in parsed.frame[:, width:]):
            return None
        return _Parsed(parsed.frame[:, :width], parsed.lines, parsed.size)

    def _irregular(self, block: str, final: bool) -> _Parsed:
        width, size = len(self.headers), 0
        flat: list[str] = []
        lines, short = [0], []
        try:
            for cells, height, size in _records(block, self.head.separator, final=final):
                if len(cells) != width:
                    if self._is_short(cells, lines, cut_off=block[size - 1] not in "\r\n"):
                        short.append(len(lines) - 1)
                    cells = [] if cells == ["```"] else cells[:width]
                    cells += [""] * (width - len(cells))
                    _limits.check_density(len(flat), len(block) // _limits.MAX_CELLS_PER_BYTE, self.origin.name)
                flat += cells
                lines.append(lines[-1] + height)
        except _BrokenQuoteError:
            problem = 'a quoted cell is not closed. End it with a quotation mark, and write one inside it as "".'
            raise self._error(problem, lines) from None
        at = np.array(short, np.int64)
        rows = Rows.of(self.origin, self.row + at, self.line + np.array(lines)[at])
        self.notes.count("Rows with too few cells, whose last columns were read as empty", rows, np.arange(len(at)))
        text = pl.Series(flat, dtype=pl.String).replace("", None)
        frame = pl.DataFrame({f"c{place}": text.gather_every(width, place) for place in range(width)})
        return _Parsed(frame, np.array(lines), size)

    def _is_short(self, cells: list[str], lines: list[int], cut_off: bool) -> bool:
        """Check a row that has not as many cells as the header."""
        width = len(self.headers)
        if extra := next((cell for cell in cells[width:] if clean(cell)), None):
            raise self._error(
                f"the header has {width} columns, but this row goes on with {quote(extra)}. Put quotation "
                f"marks round a cell that holds {quote(self.origin.separator)}, or give the extra column a header.",
                lines,
            )
        _limits.check_columns(len(cells), self.origin.name)
        if len(cells) > width or cells == ["```"] or not any(clean(cell) for cell in cells):
            return False
        if cut_off and not self.has_short_rows:
            problem = f"the file ends after {len(cells)} of this row's {width} cells, as if it had been cut off."
            raise self._error(f"{problem} Export it again, or complete or delete the row.", lines)
        self.has_short_rows = True
        return True

    def _error(self, problem: str, lines: list[int]) -> InputError:
        rows = Rows.of(self.origin, np.array([self.row + len(lines) - 1]), np.array([self.line + lines[-1]]))
        return Table(pl.DataFrame(), self.origin.name, read_at=rows).error(problem, row=0)


def _by_polars(block: str, separator: str, width: int) -> _Parsed | None:
    """None unless the block's quoting follows RFC 4180, and each of its rows is full or blank."""
    text = block if block.endswith("\n") else block + "\n"
    n_lines = text.count("\n")
    if not block or n_lines * width > len(block) + _limits.FREE_CELLS:
        return None
    try:
        # polars refuses a row with too many cells, so the right total of separators leaves none with too few.
        if '"' in text or "\r" in text or text.count(separator) != n_lines * (width - 1):
            mark = f"\\x{ord(separator):02x}"
            quoted = r'"(?:[^"\r]|""|\r\n)*'
            cell = rf'(?:{quoted}"|[^"\r\n{mark}]*)'
            rows = rf"\A(?:(?:{cell}(?:{mark}{cell}){{{width - 1}}})?\r?\n)*"
            rest = pl.Series([text]).str.replace(rows, "")
            # All that may be left is a row that goes on in the next block.
            if not rest.str.contains(rf"\A(?:(?:{cell}{mark})*{quoted})?\z").item() or rest.item() == text:
                return None
            text, n_lines = text.removesuffix(rest.item()), n_lines - rest.item().count("\n")
        # With a header of our own, polars cannot take the first bytes for a mark of compression or encoding.
        header = separator.join(f"c{place}" for place in range(width))
        frame = pl.read_csv(f"{header}\n{text}".encode(), separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    lines = np.arange(len(frame) + 1)
    if len(frame) < n_lines:
        breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        lines[1:] += breaks.to_numpy().cumsum(dtype=np.int64)
    return _Parsed(frame, lines, len(text)) if lines[-1] == n_lines and frame.width == width else None


def _records(block: str, separator: str, *, final: bool) -> Iterator[tuple[list[str], int, int]]:
    """Each record's cells, the lines that it takes, and where it ends. One that the block cuts off is left."""
    text, start = io.StringIO(block, newline=""), 0
    reader = csv.reader(text, delimiter=separator, strict=True)
    while start < len(block):
        cells, first_line = None, reader.line_num
        with suppress(csv.Error):
            cells = next(reader)
        end, height = text.tell(), reader.line_num - first_line
        # Behind a space, csv takes an opening quotation mark for text, and would split the cell that it opens.
        if cells is None or (block.find(' "', start, end) >= 0 and any(map(_PADDED_QUOTE.match, cells))):
            if (found := _with_stray_quotes(block, start, separator, final)) is None:
                return
            cells, end = found
            height = count_line_ends(block[start:end].rstrip("\r\n")) + 1
            text.seek(end)
        yield cells, height, end
        start = end


def _with_stray_quotes(block: str, start: int, separator: str, final: bool) -> tuple[list[str], int] | None:
    """The cells and the end of a record that `csv` refuses, where no quotation mark leaves open where a cell ends.

    A quotation within one cell is just text, and tab-separated files often have no quoting at all.
    """
    mark, quoted = re.escape(separator), r' *+"((?:[^"]++|"")*+)'
    cells, opened, closed = [], re.compile(quoted), re.compile(quoted + '"')
    for cell in re.compile(rf'(?:{quoted}" *+|([^{mark}\r\n]*+))({mark}|\r\n?|\n|\Z)').finditer(block, start):
        if cell[2] and (quotation := opened.match(block, cell.start())) and not closed.match(cell[2]):
            if quotation.end() == len(block) and not final:
                return None
            if separator != "\t":
                raise _BrokenQuoteError
        cells.append(cell[2] or (cell[1] or "").replace('""', '"'))
        if cell[3] != separator:
            break
    return cells, cell.end()
