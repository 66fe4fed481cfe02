"""Reading the batch results of Amazon Mechanical Turk."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from ..._base.errors import listing, quote
from .._cells import as_cell, nested
from .._layout import own_id
from .._table import Notes, Table

_PACKED = "Answer.taskAnswers"
_HOUSEKEEPING = re.compile(
    r"HITTypeId|Title|Description|Keywords|Reward|MaxAssignments|Requester(Annotation|Feedback)|Expiration"
    r"|(AssignmentDuration|AutoApprovalDelay|Lifetime)InSeconds|NumberOfSimilarHITs|Assignment(Id|Status)"
    r"|(Creation|AutoApproval|Approval|Rejection)Time|(Lifetime|Last30Days|Last7Days)ApprovalRate|Approve|Reject"
)


def is_mturk(table: Table) -> bool:
    return {"HITId", "WorkerId"} <= set(table.columns) and any(c.startswith("Answer.") for c in table.columns)


def from_mturk(first: Table, pieces: Iterable[Table], notes: Notes) -> Iterator[Table]:
    """One row for each assignment that was not rejected."""
    answers = [column for column in first.columns if column.startswith("Answer.")]
    labels = answers if len(answers) == 1 else [column for column in answers if column.endswith(".label")]
    key = own_id(column.removeprefix("Input.") for column in first.columns if column.startswith("Input."))
    item = f"Input.{key}" if key else "HITId"
    roles = {item: "item", "WorkerId": "reviewer"} | ({labels[0]: "human"} if len(labels) == 1 else {})
    names = {column: role for column, role in roles.items() if role not in first.columns}
    read = ", ".join(f"{quote(column)} as {role}" for column, role in names.items())
    notes.add(f"Read as Mechanical Turk results: {read}, and each Input.NAME as NAME.")
    if len(labels) != 1:
        notes.add(f"Each of {listing(answers)} could be the vote. Say which with --columns human=NAME.")
    for column in first.columns:
        short = column.removeprefix("Input.").strip()
        if column not in names and short and short not in {*first.columns, *names.values(), "human"}:
            names[column] = short

    for piece in pieces:
        rejected = np.zeros(len(piece), bool)
        if "AssignmentStatus" in piece.columns:
            rejected |= piece.text("AssignmentStatus").str.to_lowercase().eq_missing("rejected").to_numpy()
        if "Reject" in piece.columns:
            rejected |= piece.text("Reject").is_not_null().to_numpy()
        notes.count("Rejected assignments left out", piece.rows, np.flatnonzero(rejected))
        kept = piece.take(np.flatnonzero(~rejected))
        if _PACKED in names:
            kept = kept.with_columns({_PACKED: _unpacked(kept)}, _PACKED)
        yield kept.without([*filter(_HOUSEKEEPING.fullmatch, kept.columns)]).renamed(names)


def _unpacked(table: Table) -> pl.Series:
    """Crowd HTML elements put a form's answers in one cell, as JSON."""
    votes = []
    for row, cell in enumerate(table.text(_PACKED)):
        form = nested(cell)
        form = form[0] if isinstance(form, list) and len(form) == 1 else form
        chosen = _chosen(form) if isinstance(form, dict) else []
        if len(chosen) > 1 or (cell is not None and not isinstance(form, dict)):
            problem = f"{quote(cell)} is not one answer. Put the vote in a column named human."
            raise table.error(problem, _PACKED, row)
        votes.append(as_cell(chosen[0]) if chosen else None)
    return pl.Series(votes, dtype=pl.String)


def _chosen(form: dict[str, Any]) -> list[Any]:
    """The labels and ticked buttons in a form, or else its only field."""
    chosen = []
    for name, field in form.items():
        if isinstance(field, dict) and "label" in field:
            chosen.append(field["label"])
        elif isinstance(field, dict):
            chosen += [name if option == "on" else option for option, ticked in field.items() if ticked is True]
    return chosen or [field for field in form.values() if not isinstance(field, dict)]
