"""Reading a sheet of an Excel workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ..._base.errors import InputError, listing, quote
from .._cells import as_text, clean
from .._table import Notes, Origin, Rows, Table
from . import _limits
from ._grid import HEAD_ROWS, find_header, from_grid, note_titles

if TYPE_CHECKING:
    from fastexcel import ExcelSheet

_TAG = r"<(?:\w+:)?"
_ROW = re.compile(_TAG.encode() + rb"row[\s>/]")
_SHARED = re.compile(_TAG.encode() + rb"si[\s>/]")
_CLAIMED = re.compile(rb"""uniqueCount\s*=\s*["']0*\d{9}""")
_AS_CSV = "Save the sheet as CSV."


def read_workbook(path: Path, wanted: str | None, origin: Origin, notes: Notes) -> Iterator[Table]:
    """The one piece of the sheet that is `wanted`, or else of the only one with a table."""
    import fastexcel

    name = origin.name
    try:
        _inspect(path, name, notes)
        book = fastexcel.read_excel(path.read_bytes())
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"In {name}: there is no such sheet. The sheets are {listing(book.sheet_names)}.")
        grids = {}
        for title in book.sheet_names if wanted is None else [wanted]:
            sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            if sheet.width and (wanted or sheet.visible == "visible"):
                grids[title] = _frame(sheet)
        title = _only_table(grids, path, name)
        numbers = _frame(book.load_sheet(title, header_row=None, skip_rows=0, dtypes="float"))
    except InputError:
        raise
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        problem = f"the workbook is damaged or locked ({quote(error, 100)})"
        raise InputError(f"Cannot read {name}: {problem}. Save it again without a password, or as CSV.") from None
    if len(book.sheet_names) > 1:
        notes.add(f"Of the sheets {listing(book.sheet_names)}, only {quote(title)} was read.")

    grid = pl.DataFrame([_exact(text, values, notes) for text, values in zip(grids[title], numbers, strict=True)])
    filled = grid.select(pl.any_horizontal(as_text(column).is_not_null() for column in grid)).to_series().arg_true()
    head = [[clean(cell) for cell in row] for row in grid[filled[:HEAD_ROWS]].rows()]
    if not head:
        raise InputError(f"In {name}: the sheet is empty. Give a row of column names, and the data below it.")
    index = find_header(head)
    note_titles(head[:index], notes)
    first = filled[index] + 1
    yield from_grid(grid[first:], Rows.of(origin, np.arange(first, len(grid)) + 1), head[index], notes)


def _frame(sheet: "ExcelSheet") -> pl.DataFrame:
    return pl.DataFrame(sheet) if sheet.width else pl.DataFrame()


def _only_table(grids: dict[str, pl.DataFrame], path: Path, name: str) -> str:
    tables = [title for title, grid in grids.items() if sum(column.count() > 1 for column in grid) > 1] or list(grids)
    if not tables:
        raise InputError(f"In {name}: the workbook is empty. Give a row of column names, and the data below it.")
    if len(tables) > 1:
        example = quote(f"{path.name}#{tables[0]}", 200)
        raise InputError(f"In {name}: the sheets {listing(tables)} each hold a table. Name one, as in {example}.")
    return tables[0]


def _exact(text: pl.Series, values: pl.Series, notes: Notes) -> pl.Series:
    """fastexcel rounds a number to nine decimals when it gives it as text, so those cells are written anew."""
    shown = text.cast(pl.Float64, strict=False)
    if (values.abs().is_between(1e15, 1e30) & text.str.contains("^[0-9]{15}0+$")).any():
        notes.add("Excel keeps 15 digits of a number, and some cells have more. If they are ids, store them as text.")
    return as_text(values).zip_with((shown != values).fill_null(False), text).alias(text.name)


def _inspect(path: Path, name: str, notes: Notes) -> None:
    """Refuse a workbook that would not fit in memory, before the parser, which cannot be stopped, sees it."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if not any(member.filename.lower() == "xl/workbook.xml" for member in members):
            raise InputError(f"Cannot read {name}: it is an archive, but no .xlsx workbook. Unpack it, or save as CSV.")
        size = sum(member.file_size for member in members)
        _limits.check_expansion(size, path.stat().st_size, name, _AS_CSV)
        if size > _limits.MAX_WHOLE_BYTES:
            limit = _limits.MAX_WHOLE_BYTES // _limits.MB
            raise InputError(f"In {name}: a workbook may unpack to {limit:,} MB at most. {_AS_CSV}")
        lengths, uses = np.zeros(1, np.int64), [np.zeros(0, np.int64)]
        for member in members:
            # This stops at the size that the archive states, and fails its checksum if that was untrue.
            with archive.open(member) as file:
                xml = file.read(member.file_size + 1)
            if member.filename.lower().endswith("sharedstrings.xml"):
                if _CLAIMED.search(xml):
                    raise ValueError("it claims more text than a workbook can hold")
                lengths = np.diff([*(found.start() for found in _SHARED.finditer(xml)), len(xml), len(xml)])
            elif b"sheetData" in xml:
                uses.append(_inspect_sheet(xml, name, notes))
    if lengths.take(np.concatenate(uses), mode="clip").sum() > _limits.MAX_WHOLE_BYTES:
        raise InputError(f"In {name}: long texts are repeated more often than memory allows. Delete their column.")


def _inspect_sheet(xml: bytes, name: str, notes: Notes) -> np.typing.NDArray[np.int64]:
    """Check the area that a sheet's cells span, and return the shared text that each uses."""
    starts = [found.start() for found in _ROW.finditer(xml)]
    height, width, uses = len(starts), 0, [np.zeros(0, np.int64)]
    bounds = [0, *starts[1:], len(xml)]
    for first in range(0, len(bounds) - 1, 5000):
        cuts = bounds[first : first + 5001]
        rows = pl.Series([xml[start:stop].decode(errors="replace") for start, stop in pairwise(cuts)])
        # Only a cell with a value counts: an empty one may carry a format far below the data.
        found = rows.str.extract_all(rf"{_TAG}c(?:\s[^>]*[^/>]|\s)?>(?:\s*{_TAG}v>[0-9]+<)?")
        cells = pl.Series([cell for row in found.to_list() for cell in row], dtype=pl.String)
        references = cells.str.extract(r"""\sr\s*=\s*["']([^"']*)""")
        numbers = references.str.extract("([0-9]+)")
        if references.null_count():
            numbers = numbers.append(rows.str.extract(r"""^[^>]*\sr\s*=\s*["']([0-9]+)"""))
            width = max(width, int(rows.str.count_matches(rf"{_TAG}c[\s>/]").to_numpy().max()))
        height = max(height, int(numbers.cast(pl.Float64).fill_null(0).clip(0, 1e15).to_numpy().max(initial=0)))
        width = max([width, *map(_column_number, references.str.extract("([A-Za-z]{1,9})").drop_nulls().unique())])
        shared = cells.filter(cells.str.contains(r"""\st\s*=\s*["']s["']""")).str.extract(">([0-9]{1,9})<$")
        uses.append(shared.drop_nulls().cast(pl.Int64).to_numpy())
        if cells.str.contains(r"""\st\s*=\s*["']e["']""").any():
            notes.add("Cells that show an error, such as #DIV/0! or #N/A, were read as empty.")
        if rows.str.contains(rf"</(?:\w+:)?f>\s*(?:{_TAG}v\s*/>|{_TAG}v></(?:\w+:)?v>)?\s*</(?:\w+:)?c>").any():
            notes.add("Formulas without a stored result were read as empty. Saving the file in Excel stores them.")
    if height * width > _limits.MAX_SHEET_CELLS:
        raise InputError(
            f"In {name}: a sheet spans {height:,} rows and {width:,} columns, more than {_limits.MAX_SHEET_CELLS:,} "
            f"cells. Delete stray cells far from the table. {_AS_CSV}"
        )
    return np.concatenate(uses)


def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))
