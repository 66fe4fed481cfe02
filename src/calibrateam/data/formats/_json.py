"""Reading JSON and JSON Lines. Cells become text, and nested ones JSON text, so that no id loses a digit."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from ..._base.errors import InputError, quote
from .._cells import as_cell, nested
from .._layout import count_known
from .._table import Notes, Origin, Rows, Table
from . import _limits
from ._grid import with_headers
from ._text import check_line_lengths

BARE = "scores"
"""The column for records that are lists, as a classifier's output is."""

SHAPE = 'Give a list of objects, or one object a line, such as {"item": "a", "score": 0.9}.'

_STRING = r'"(?:[^"\\\n]|\\[^u\n]|\\u(?i:[^d]|d[0-7]|d[89ab]..\\ud[c-f]))*"'
"""Without half of a surrogate pair, which polars turns into another character."""
_MEMBER = rf" *{_STRING}: *(?:{_STRING}|[-+.0-9A-Za-z]+) *"
_FLAT_LINES = rf"\A(?:\{{{_MEMBER}(?:,{_MEMBER})*\}} *\n)+\z"
_BLANK = re.compile(r"\s*")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if json.dumps(found[key]) != json.dumps(value):
                raise ValueError(f"an object has two values for {quote(key)}")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def records_table(values: Sequence[Any], rows: Rows, size: int, notes: Notes) -> Table:
    """A row for each JSON value. `size` is that of their text."""
    blank = Table(pl.DataFrame(), rows.origins[0].name, read_at=rows)
    objects = []
    for row, value in enumerate(values):
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            value = {BARE: value}
        if not isinstance(value, dict):
            raise blank.error(f"{quote(json.dumps(value))} is not an object. {SHAPE}", row=row)
        objects.append(value)
    keys = list({key: None for value in objects for key in value})
    _limits.check_columns(len(keys), blank.name)
    _limits.check_density(len(keys) * len(objects), size // _limits.MAX_CELLS_PER_BYTE, blank.name)
    columns = [
        pl.Series(str(place), [as_cell(value.get(key)) for value in objects], pl.String)
        for place, key in enumerate(keys)
    ]
    table = with_headers(
        Table(pl.DataFrame(columns), blank.name, read_at=rows), [as_cell(k) or "" for k in keys], notes
    )
    if objects and not table.columns:
        raise blank.error(f"this object has no named values. {SHAPE}", row=0)
    return table


def _decode(text: str, position: int, name: str, first_line: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, position)
    except json.JSONDecodeError as error:
        raise _invalid(text, error.pos, name, first_line, error.msg.removesuffix(" at").lower()) from None
    except RecursionError:
        raise _invalid(text, position, name, first_line, "it is nested too deeply") from None
    except ValueError as error:
        raise _invalid(text, position, name, first_line, str(error)[:100]) from None


def _invalid(text: str, position: int, name: str, first_line: int, problem: str) -> InputError:
    line, column = first_line + text.count("\n", 0, position), position - text.rfind("\n", 0, position)
    remedy = "Correct it, or export the file again if it was cut off."
    return InputError(f"In {name}, line {line}, character {column}: this is not valid JSON ({problem}). {remedy}")


def read_json_lines(blocks: Iterable[str], origin: Origin, notes: Notes) -> Iterator[Table]:
    """Pieces that each have the keys found in them, from blocks of whole lines."""
    origin.unit, line = "line", 1
    keys: dict[str, type[pl.DataType]] = {}
    for block in blocks:
        check_line_lengths(block, origin.name, line)
        block = _with_line_feeds(block)
        block += "" if block.endswith("\n") else "\n"
        count = block.count("\n")
        if not keys and isinstance(first := nested(block[: block.find("\n")]), dict):
            # A column of fractions holds no ids, and parses faster as floats.
            is_fraction = {key: isinstance(value, float) and value % 1 > 0 for key, value in first.items()}
            keys = {as_cell(key) or "": pl.Float64 if is_fraction[key] else pl.String for key in first}
        frame = _flat(block, keys, count)
        if frame is None:
            piece = _line_by_line(block, line, origin, notes)
            keys |= {key: pl.String for key in piece.columns if key not in keys}
        else:
            rows = Rows.of(origin, line + np.arange(count))
            piece = with_headers(Table(frame, origin.name, read_at=rows), list(keys), notes)
        yield piece
        line += count


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _flat(block: str, keys: dict[str, type[pl.DataType]], count: int) -> pl.DataFrame | None:
    """Let polars parse lines that are each one object without nesting, unless it would drop a value.

    It does so in silence for a key that is new or comes twice.
    """
    if not keys or len(keys) * count > len(block) or not pl.Series([block]).str.contains(_FLAT_LINES).item():
        return None
    try:
        frame = pl.read_ndjson(block.encode(), schema=keys)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
    block = block.replace("\\\\", "").replace('\\"', "") if "\\" in block else block
    # Text inside a string can only add to this count, and so only send the block the careful way.
    dropped = block.count('":') - sum(column.count() for column in frame)
    if dropped:
        dropped -= block.count('":null') + block.count('": null')
    return None if dropped or frame.shape != (count, len(keys)) else frame


def _line_by_line(block: str, first_line: int, origin: Origin, notes: Notes) -> Table:
    values, lines = [], []
    for line, raw in enumerate(block.split("\n"), first_line):
        text = raw.removeprefix("\ufeff").rstrip()
        if text:
            value, end = _decode(text, len(text) - len(text.lstrip()), origin.name, line)
            if end < len(text):
                raise _invalid(text, end, origin.name, line, "more follows the line's first value")
            values.append(value)
            lines.append(line)
    return records_table(values, Rows.of(origin, np.array(lines, np.int64)), len(block), notes)


def read_json(blocks: Iterable[str], origin: Origin, notes: Notes) -> Iterator[Table]:
    """The one piece of a JSON document."""
    origin.unit, name = "record", origin.name
    held: list[str] = []
    for block in blocks:
        held.append(block)
        if sum(map(len, held)) > _limits.MAX_WHOLE_BYTES:
            limit = _limits.MAX_WHOLE_BYTES // _limits.MB
            raise InputError(f"In {name}: a JSON document may have {limit:,} MB at most. Save it as JSON Lines.")
    text, values = _with_line_feeds("".join(held)), []
    del held
    position = _skip(text, 0)
    while position < len(text):
        value, end = _decode(text, position, name, 1)
        values.append(value)
        position = _skip(text, end)
    if len(values) == 1:
        values = values[0] if isinstance(values[0], list) else records_in(values[0], name, notes)
    yield records_table(values, Rows.of(origin, np.arange(1, len(values) + 1)), len(text), notes)


def _skip(text: str, position: int) -> int:
    blank = _BLANK.match(text, position)
    return blank.end() if blank else position


def records_in(value: Any, name: str, notes: Notes) -> list[Any]:
    """The records in the layouts of pandas, in a list under some key, or else the object itself."""
    if not isinstance(value, dict) or not value:
        return [value]
    parts = list(value.values())
    if isinstance(names := value.get("columns"), list) and isinstance(rows := value.get("data"), list):
        if not all(isinstance(row, list) and len(row) == len(names) == len(set(map(str, names))) for row in rows):
            raise InputError(f'In {name}: each row of "data" must have one value for each distinct name in "columns".')
        return _indexed([dict(zip(map(str, names), row, strict=True)) for row in rows], value.get("index"))
    if len(parts) > 1 and all(isinstance(part, list) for part in parts) and len(set(map(len, parts))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if all(isinstance(part, dict) for part in parts):
        return _from_objects(value, name)
    lists = [key for key, part in value.items() if isinstance(part, list) and part and isinstance(part[0], dict)]
    is_record = {"item", "annotations", "choices", "custom_id"} & value.keys() or isinstance(value.get("data"), dict)
    if len(lists) == 1 and not is_record and value[lists[0]][0].keys() != {"label", "score"}:
        notes.add(f"The rows were read from the list {quote(lists[0])}, and the rest of the file was left out.")
        return list(value[lists[0]])
    return [value]


def _from_objects(outer: dict[str, dict[str, Any]], name: str) -> list[Any]:
    """The rows go by the keys that are all numbers, or else by those that are no names of columns."""
    parts = list(outer.values())
    inner = list({key: None for part in parts for key in part})
    by_row, by_column = all(map(str.isdigit, outer)), all(map(str.isdigit, inner))
    if by_row == by_column:
        by_row, by_column = count_known(inner) > 0, count_known(outer) > 0
    if by_row == by_column:
        raise InputError(f"In {name}: an object of objects could be read by rows or by columns. {SHAPE}")
    _limits.check_density(len(parts) * len(inner), sum(map(len, parts)), name)
    if by_row:
        return _indexed(parts, list(outer))
    return _indexed([{column: part.get(key) for column, part in outer.items()} for key in inner], inner)


def _indexed(records: list[dict[str, Any]], index: Any) -> list[Any]:
    """An index that does more than count the rows may hold the ids, so it becomes a column."""
    if not isinstance(index, list) or len(index) != len(records) or all(str(n) == str(x) for n, x in enumerate(index)):
        return records
    return [{"index": key} | record for key, record in zip(index, records, strict=True)]
