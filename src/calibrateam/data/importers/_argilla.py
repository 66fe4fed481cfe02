"""Reading the records of an Argilla data set, nested or flattened."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from ..._base.errors import quote
from .._cells import as_cell, is_plain
from .._layout import own_id
from .._table import Notes, Table
from ._columns import parsed
from ._forms import Choices, Task, Vote, tabulate

_NESTED = ("fields", "metadata", "responses", "suggestions")
_FLATTENED = re.compile(r"(.+)\.(?:responses(?:\.users|\.status)?|suggestion(?:\.score|\.agent)?)", re.DOTALL)
_OF_VERSION_1 = "-suggestion-metadata"
_HOUSEKEEPING = {"id", "status", "_server_id", "vectors", "inserted_at", "updated_at"}
_HEADERS = {"human": "{}.responses", "prediction": "{}.suggestion", "confidence": "{}.suggestion.score"}
_NO_SUGGESTION = (
    "the record has no suggestion. Log suggestions with their scores, or give the scores in a table of their own, "
    "with the columns item and p_<class>."
)


def is_argilla(table: Table) -> bool:
    columns = set(table.columns)
    is_flat = any(column.endswith((".responses", ".suggestion", _OF_VERSION_1)) for column in columns)
    return len(table) > 0 and (is_flat or {"fields", "responses", "suggestions"} <= columns)


def from_argilla(table: Table, notes: Notes) -> Table:
    """One row for each person who submitted a response to a record, or for each record that has none."""
    for column in (column for column in table.columns if column.endswith(".suggestion")):
        table = _with_named_suggestions(table, column, notes)
    tasks = [_task(table, row, record) for row, record in enumerate(table.frame.rows(named=True))]
    key = own_id({name: None for task in tasks for name in task.uploaded})
    notes.add(f"Read as {len(tasks):,} Argilla records: {quote(key or 'id')} is the item, and each response a vote.")
    if shown := sorted({name for task in tasks if task.votes for name, _ in task.predictions}):
        notes.add(
            "Argilla shows people the suggestions. Unless those were logged after the responses, the votes are not "
            f"independent of the model: say so with --columns assisted={shown[0]}.responses."
        )
    return tabulate(table, tasks, notes, _HEADERS, "id")


def _with_named_suggestions(table: Table, column: str, notes: Notes) -> Table:
    """`to_datasets` and `to_hub` number the suggested labels as they first come. Only Parquet keeps the names."""
    if (names := table.class_names(column)) is not None:
        return table.with_columns({column: names}, column)
    seen = table.text(column).unique(maintain_order=True).to_list() if is_plain(table.frame[column].dtype) else []
    if len(seen) < 2 or seen != [str(code) for code in range(len(seen))]:
        return table
    answers = table.frame.get_column(column.removesuffix("suggestion") + "responses", default=pl.Series([]))
    cause = "to_datasets and to_hub replace the suggested labels by 0, 1 and so on, in the order in which they come."
    remedy = "Save that data set as Parquet, which keeps the labels, or export the records with to_json."
    pairs = zip(table.text(column), answers.to_list(), strict=False)
    agree = [as_cell(value) == suggested for suggested, cell in pairs for value in _listed(cell)]
    if sum(agree) < len(agree) / 2:
        raise table.error(f"these do not seem to be the labels of the responses. {cause} {remedy}", column)
    notes.add(f"{quote(column)} was taken to hold the labels themselves. Check that, because {cause}")
    return table


def _task(table: Table, row: int, record: dict[str, Any]) -> Task:
    record = _as_in_version_2(record)
    parts = {name: part for name in _NESTED if isinstance(part := parsed(record.get(name)), dict)}
    uploaded = {name: cell for name, cell in record.items() if name not in {*_HOUSEKEEPING, *parts}}
    uploaded = {name: cell for name, cell in uploaded.items() if not _FLATTENED.fullmatch(name)}
    uploaded |= parts.get("fields", {}) | parts.get("metadata", {})
    task = Task(row, row + 1 if record.get("id") is None else record["id"], uploaded, _NO_SUGGESTION)
    responses, suggestions = parts.get("responses", {}), parts.get("suggestions", {})
    for name in {match[1]: None for column in record if (match := _FLATTENED.fullmatch(column))}:
        responses[name] = list(_flattened_responses(table, row, record, f"{name}.responses"))
        value = record.get(f"{name}.suggestion")
        suggestions[name] = {"value": value} | {
            key: record.get(f"{name}.suggestion.{key}") for key in ("score", "agent")
        }

    votes: dict[object, Vote] = {}
    for name, given in responses.items():
        if not isinstance(given or [], list) or not all(isinstance(each, dict) for each in given or []):
            raise table.error(f"{quote(given)} is not Argilla's list of responses. Export the records again.", row=row)
        for place, response in enumerate(given or []):
            if response.get("status") in ("draft", "discarded"):
                task.dropped.append("Drafts and discarded responses left out")
            elif choices := _choices(response.get("value")):
                who = as_cell(response.get("user_id"))
                key = who if who and name not in votes.get(who, Vote(who, {})).answers else place
                votes.setdefault(key, Vote(who, {})).answers[name] = choices
    task.votes = list(votes.values())
    for name, suggestion in suggestions.items():
        if isinstance(suggestion, dict) and (choices := _choices(suggestion.get("value"))):
            scores = _listed(suggestion.get("score"))
            score = scores[0] if len(scores) == 1 else None
            task.predictions[name, str(suggestion.get("agent") or "unnamed")] = choices, score
    return task


def _as_in_version_2(record: dict[str, Any]) -> dict[str, Any]:
    """Argilla 1 has the columns NAME, NAME-suggestion and NAME-suggestion-metadata for each question."""
    questions = [column.removesuffix(_OF_VERSION_1) for column in record if column.endswith(_OF_VERSION_1)]
    if not questions:
        return record
    responses, suggestions = {}, {}
    for name in questions:
        responses[name], about = parsed(record.pop(name, None)), parsed(record.pop(name + _OF_VERSION_1))
        suggestions[name] = (about if isinstance(about, dict) else {}) | {
            "value": record.pop(f"{name}-suggestion", None)
        }
    return record | {"id": record.pop("external_id", None), "responses": responses, "suggestions": suggestions}


def _flattened_responses(table: Table, row: int, record: dict[str, Any], column: str) -> Iterator[dict[str, Any]]:
    values, users, statuses = (_listed(record.get(column + end)) for end in ("", ".users", ".status"))
    if any(each and len(each) != len(values) for each in (users, statuses)):
        raise table.error("the responses, users and statuses differ in number. Export the records again.", column, row)
    for place, value in enumerate(values):
        yield {"value": value, "user_id": users[place] if users else None, "status": statuses and statuses[place]}


def _listed(cell: Any) -> list[Any]:
    """A list, also from its text. NumPy, by way of pandas, writes one without commas."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        value = parsed(re.sub(r"(?<=['\d])\s+(?=['\d])", ", ", cell) if "," not in cell else cell)
        cell = value if isinstance(value, list) else cell
    return cell if isinstance(cell, list) else [] if cell is None or cell == "" else [cell]


def _choices(value: Any) -> Choices:
    """A label, a rating or a text, or several labels. Spans and rankings are no classes."""
    return [choice for choice in _listed(value) if not isinstance(choice, dict | list)]
