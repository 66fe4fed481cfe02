"""Reading the batch results of Amazon Mechanical Turk."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from ..._base.errors import quote
from .._cells import as_cell, nested
from .._layout import own_id
from .._table import Notes, Table
from ..formats import _limits
from ._forms import AND, holds_ticks, label_of

_PACKED = "Answer.taskAnswers"
_LONE = "buttons"
_EMPTY = "{}"
"""What stands for a field that the worker left empty."""
_HOUSEKEEPING = re.compile(
    r"HITTypeId|Title|Description|Keywords|Reward|MaxAssignments|Requester(Annotation|Feedback)|Expiration"
    r"|(AssignmentDuration|AutoApprovalDelay|Lifetime)InSeconds|NumberOfSimilarHITs|AssignmentStatus"
    r"|(Creation|AutoApproval|Approval|Rejection)Time|(Lifetime|Last30Days|Last7Days)ApprovalRate|Approve|Reject"
)


def is_mturk(table: Table) -> bool:
    return {"HITId", "WorkerId"} <= set(table.columns) and any(c.startswith("Answer.") for c in table.columns)


def from_mturk(table: Table, notes: Notes) -> Table:
    """One row for each assignment that was not rejected, and one column for each question."""
    rejected = np.zeros(len(table), bool)
    if "AssignmentStatus" in table.columns:
        rejected |= table.text("AssignmentStatus").str.to_lowercase().eq_missing("rejected").to_numpy()
    if "Reject" in table.columns:
        rejected |= table.text("Reject").is_not_null().to_numpy()
    notes.count("Rejected assignments left out", table.rows, np.flatnonzero(rejected))
    table = table.take(np.flatnonzero(~rejected)).without([*filter(_HOUSEKEEPING.fullmatch, table.columns)])
    for column in _answers(table):
        table = table.with_columns({column: table.text(column).replace(_EMPTY, None)}, column)
    if _PACKED in table.columns:
        table = _unpacked(table)
    table, gathered = _with_options_gathered(table)

    # Beside one classifier or one set of buttons, other fields are remarks.
    answers = [*gathered, *(column for column in _answers(table) if column.endswith(".label"))] or _answers(table)
    key = own_id(column.removeprefix("Input.") for column in table.columns if column.startswith("Input."))
    roles = {f"Input.{key}" if key else "HITId": "item", "WorkerId": "reviewer"}
    roles |= {answers[0]: "human"} if len(answers) == 1 else {}
    names = {column: role for column, role in roles.items() if role not in table.columns}
    read = ", ".join(f"{quote(column)} as {role}" for column, role in names.items())
    notes.add(f"Read as Mechanical Turk results: {read}, and each Input.NAME as NAME.")
    for column in table.columns:
        short = column.removeprefix("Input.").strip()
        if column not in names and short and short not in {*table.columns, *names.values(), "human"}:
            names[column] = short
    return table.renamed(names)


def _answers(table: Table) -> list[str]:
    return [column for column in table.columns if column.startswith("Answer.")]


def _unpacked(table: Table) -> Table:
    """Crowd HTML elements may put a form's answers in one cell, as JSON. Each then gets a column of its own."""
    forms = []
    for row, cell in enumerate(table.text(_PACKED)):
        form = nested(cell) if cell else {}
        form = form[0] if isinstance(form, list) and len(form) == 1 else form
        if not isinstance(form, dict):
            problem = f"{quote(cell)} is not the JSON of one form. Put the vote in a column named human."
            raise table.error(problem, _PACKED, row)
        forms.append(dict(_fields(form)))
    names = {name: None for form in forms for name in form}
    _limits.check_columns(len(names), table.name)
    columns = {f"Answer.{name}": pl.Series([form.get(name) for form in forms], dtype=pl.String) for name in names}
    return table.with_columns(columns, _PACKED).without([_PACKED]) if columns else table


def _fields(form: Mapping[str, Any]) -> Iterator[tuple[str, str | None]]:
    for name, field in form.items():
        if isinstance(field, dict) and field and all(isinstance(ticked, bool) for ticked in field.values()):
            yield from ((f"{name}.{option}", as_cell(ticked)) for option, ticked in field.items())
        else:
            value = field.get("label", field.get("labels")) if isinstance(field, dict) else field
            is_classifier = isinstance(field, dict) and "label" in field
            yield name + ".label" * is_classifier, label_of(value if isinstance(value, list) else [value])


def _with_options_gathered(table: Table) -> tuple[Table, list[str]]:
    """With one column for each question that has a true-or-false column for each option; and the new columns.

    Buttons that share a name give Answer.NAME.OPTION. Those that each have their own give Answer.OPTION.on, or
    Answer.NAME.OPTION with one option for each name, and are taken as one question.
    """
    questions: dict[str, dict[str, str]] = {}
    for column in _answers(table):
        name, _, option = column.removeprefix("Answer.").partition(".")
        if option and option != "label" and holds_ticks(table, column):
            questions.setdefault(name, {})[name if option == "on" else option] = column
    lone = {option: column for own in questions.values() if len(own) == 1 for option, column in own.items()}
    questions = {name: own for name, own in questions.items() if len(own) > 1} | (
        {_LONE: lone} if len(lone) > 1 else {}
    )
    for name, own in questions.items():
        ticked = [pl.when(table.text(column).str.to_lowercase() == "true").then(pl.lit(x)) for x, column in own.items()]
        chosen = pl.select(pl.concat_str(ticked, separator=AND, ignore_nulls=True).replace("", None)).to_series()
        table = table.with_columns({f"Answer.{name}": chosen}, f"Answer.{name}")
    return table, [f"Answer.{name}" for name in questions]
