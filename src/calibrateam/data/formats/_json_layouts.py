"""Finding the rows in a JSON document that is one object."""

from typing import Any

from ..._base.errors import InputError, quote
from .._layout import count_known
from .._origins import Notes
from . import _limits

SHAPE = 'Give a list of objects, or one object a line, such as {"item": "a", "score": 0.9}.'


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
