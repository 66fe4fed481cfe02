"""Reading the JSON export of a Label Studio classification project."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._base.errors import listing, quote
from .._cells import as_cell, nested
from .._layout import own_id
from .._table import Notes, Rows, Table
from ..formats import _limits
from ..formats._json import records_table

_LISTS = ("annotations", "completions", "predictions")
_SKIPPED = "Cancelled annotations left out"
_NO_CHOICE = "Annotations without a choice left out"
_SUPERSEDED = "Predictions left out for a later one by the same model"


@dataclass
class _Task:
    """What one task holds, each by the name of the question, which Label Studio calls from_name."""

    votes: list[tuple[str | None, dict[str, list[Any]]]] = field(default_factory=list)
    truth: dict[str, list[Any]] = field(default_factory=dict)
    predictions: dict[tuple[str, str], tuple[list[Any], Any]] = field(default_factory=dict)
    """By question and model version: the choices, and the score."""
    dropped: list[str] = field(default_factory=list)


def is_label_studio(table: Table) -> bool:
    if "data" not in table.columns or not len(table) or not set(_LISTS) & set(table.columns):
        return False
    first = table.frame.row(0, named=True)
    return isinstance(nested(first["data"]), dict) and all(
        isinstance(nested(first.get(name)) or [], list) for name in _LISTS
    )


def from_label_studio(table: Table, notes: Notes) -> Table:
    """One row for each annotation that is a vote, or for each task that has none."""
    records = table.frame.rows(named=True)
    tasks = [_task(table, row, record) for row, record in enumerate(records)]
    questions = {name for task in tasks for _, answers in task.votes for name in answers}
    questions |= {name for task in tasks for name in (*task.truth, *(name for name, _ in task.predictions))}
    versions = {version for task in tasks for _, version in task.predictions}
    if not questions and any(task.dropped.count(_NO_CHOICE) for task in tasks):
        raise table.error("no annotation in this Label Studio export has a choice. Export a project that uses Choices.")

    def suffix(question: str, version: str | None = None) -> str:
        return f".{question}" * (len(questions) > 1) + f".{version}" * (version is not None and len(versions) > 1)

    def label(choices: list[Any], row: int) -> str | None:
        if len(choices) > 1 and len(questions) == 1:
            raise table.error(f"{listing(choices)} were all chosen, but an item has one class. Keep one.", row=row)
        paths = (choice if isinstance(choice, list) else [choice] for choice in choices)
        return " + ".join("/".join(map(str, path)) for path in paths) or None

    rows, of_task = [], []
    for row, (task, record) in enumerate(zip(tasks, records, strict=True)):
        shared: dict[str, Any] = {f"truth{suffix(name)}": label(truth, row) for name, truth in task.truth.items()}
        for (name, version), (choices, score) in task.predictions.items():
            end = suffix(name, version)
            shared |= {f"prediction{end}": label(choices, row), f"confidence{end}": score}
        for reviewer, answers in task.votes or [(None, {})]:
            votes = {f"human{suffix(name)}": label(choices, row) for name, choices in answers.items()}
            rows.append({"task_id": record.get("id") or row + 1, "human": None, "reviewer": reviewer} | votes | shared)
            of_task.append(row)

    ours = {name for row in rows for name in row} - ({"human"} if len(questions) > 1 else set())
    fields = [nested(record["data"]) for record in records]
    fields = [data if isinstance(data, dict) else {} for data in fields]
    uploaded = {name: None for data in fields for name in data}
    key = own_id(uploaded)
    for cells, row in zip(rows, of_task, strict=True):
        if "human" not in ours:
            del cells["human"]
        data = dict(fields[row])
        cells["item"] = data.pop(key, None) if key else cells.pop("task_id")
        cells.update({f"data.{name}" if name in ours else name: value for name, value in data.items()})

    item = f"the data field {quote(key)}" if key else "the task's id"
    notes.add(f"Read as a Label Studio export of {len(tasks):,} tasks: {item} is the item, and each annotation a vote.")
    if not key and "id" in uploaded:
        notes.add("The data has a field 'id' too. If your other tables go by that one, say --columns item=id.")
    if truths := sum(bool(task.truth) for task in tasks):
        notes.add(f"Ground-truth annotations give the truth of {truths:,} tasks, and do not count as votes.")
    if choices := sorted(name for name in ours if "." in name):
        notes.add(
            f"There are several questions or models. Choose with --columns ROLE=NAME among {listing(choices, 30)}."
        )
    for what in (_SKIPPED, _NO_CHOICE, _SUPERSEDED):
        counts = [task.dropped.count(what) for task in tasks]
        notes.count(what, table.rows, np.repeat(np.arange(len(tasks)), counts))
    origin = replace(table.rows.origins[0], _surveys={})
    spots = table.rows.take(np.array(of_task, np.int64)).spots
    log = records_table(rows, Rows((origin,), spots), _limits.MAX_WHOLE_BYTES * 10, notes)
    origin.cells = [log.frame].copy
    return log


def _task(table: Table, row: int, record: dict[str, Any]) -> _Task:
    task = _Task()
    for annotation in _objects(record.get("annotations") or record.get("completions"), table, row):
        answers = {name: choices for name, choices, _ in _choices(annotation, table, row)}
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            task.dropped.append(_SKIPPED)
        elif not answers:
            task.dropped.append(_NO_CHOICE)
        elif annotation.get("ground_truth"):
            for name, choices in answers.items():
                if task.truth.setdefault(name, choices) != choices:
                    problem = f"the ground truth is both {listing(task.truth[name])} and {listing(choices)}."
                    raise table.error(f"{problem} Mark only one annotation as ground truth.", row=row)
        else:
            who = annotation.get("completed_by")
            task.votes.append((as_cell(who.get("email") or who.get("id") if isinstance(who, dict) else who), answers))
    predictions = _objects(record.get("predictions"), table, row, ids_only=True)
    for prediction in sorted(predictions, key=lambda p: p["id"] if isinstance(p.get("id"), int) else 0):
        for name, choices, score in _choices(prediction, table, row):
            key = name, str(prediction.get("model_version") or "unnamed")
            task.dropped += [_SUPERSEDED] * (key in task.predictions)
            task.predictions[key] = choices, prediction.get("score") if score is None else score
    return task


def _objects(cell: Any, table: Table, row: int, *, ids_only: bool = False) -> list[dict[str, Any]]:
    values = [] if cell is None else nested(cell)
    if ids_only and isinstance(values, list) and all(isinstance(value, int) for value in values):
        return []  # Some exports list the ids of predictions, and not the predictions.
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        problem = f"{quote(cell)} is not the list of objects that Label Studio writes. Export again as JSON."
        raise table.error(problem, row=row)
    return values


def _choices(annotation: dict[str, Any], table: Table, row: int) -> Iterator[tuple[str, list[Any], Any]]:
    """The question, the choices and the score of each result that classifies the whole task."""
    found: dict[str, tuple[list[Any], Any]] = {}
    for result in _objects(annotation.get("result"), table, row):
        value = result.get("value")
        if isinstance(value, dict) and isinstance(choices := value.get("choices"), list) and choices:
            name = str(result.get("from_name") or "choice")
            found[name] = [*found.get(name, ([],))[0], *choices], result.get("score")
    return ((name, choices, score) for name, (choices, score) in found.items())
