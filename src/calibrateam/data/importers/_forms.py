"""What labelling tools have in common: tasks with votes, truths and predictions for one question or several.

An importer gives each of several questions its own columns, such as `human.tone`. `choose_question` picks one later,
when the classes and the user's wishes are known.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from ..._base.arrays import MISSING
from ..._base.errors import listing, quote
from ..._base.words import counted
from .._cells import as_cell, is_plain
from .._labels import Names, found_among, labels_seen, spelling
from .._layout import QUESTION, WHY_UNSCORED, Layout, find_column, own_id, role_of
from .._table import Notes, Rows, Table
from ..formats import _limits
from ..formats._json import records_table
from ._outputs import output_columns

Choices: TypeAlias = list[Any]
"""All that was chosen for one question. A choice in a taxonomy is a list, from the root down."""

AND = " + "
"""Joins several choices for one question."""
_ROLES = ("human", "assisted", "truth", "prediction", "confidence")
_FLAT_HOUSEKEEPING = ("id", "annotation_id", "lead_time", "created_at", "updated_at", "agreement", "history")
_VOTE_IDS = ("annotation_id", "AssignmentId")


@dataclass(frozen=True)
class Vote:
    reviewer: str | None
    answers: dict[str, Choices]
    """By question."""
    is_assisted: bool = False
    id: Any = None


@dataclass
class Task:
    """One record of an export."""

    row: int
    id: Any
    uploaded: dict[str, Any]
    why_unscored: str
    """What to say if it has no prediction."""
    votes: list[Vote] = field(default_factory=list)
    truth: dict[str, Choices] = field(default_factory=dict)
    predictions: dict[tuple[str, str], tuple[Choices, Any]] = field(default_factory=dict)
    """By question and model: the choices, and the score."""
    dropped: list[str] = field(default_factory=list)
    """A heading for each thing that was left out."""


def label_of(choices: Choices) -> str | None:
    paths = (choice if isinstance(choice, list) else [choice] for choice in choices)
    return AND.join("/".join(as_cell(step) or "" for step in path) for path in paths) or None


def refuse_several(table: Table, column: str) -> None:
    votes = table.text(column)
    if len(several := votes.str.contains(AND, literal=True).arg_true()):
        problem = f"{listing(votes[several[0]].split(AND))} were all chosen, but an item has one class. Keep one."
        raise table.error(problem, column, several[0])


def tabulate(table: Table, tasks: Sequence[Task], notes: Notes, headers: Mapping[str, str], id_name: str) -> Table:
    """One row for each vote, or for each task that has none.

    `headers` says what the export calls the column of a role, with {} for the question. `id_name` is the column for
    the tool's own id, where an uploaded field is the item.
    """
    questions = {name for task in tasks for vote in task.votes for name in vote.answers}
    questions |= {name for task in tasks for name in (*task.truth, *(name for name, _ in task.predictions))}
    for task in tasks if len(questions) == 1 else ():
        given = [*task.truth.values(), *(choices for choices, _ in task.predictions.values())]
        for choices in (*given, *(choices for vote in task.votes for choices in vote.answers.values())):
            if len(choices) > 1:
                problem = f"{listing(choices)} were all chosen, but an item has one class. Keep one."
                raise table.error(problem, row=task.row)
    ends = {name: f".{name}" * (len(questions) > 1) for name in sorted(questions)}
    shared = _predictions(tasks, ends, notes)
    for cells, task in zip(shared, tasks, strict=True):
        cells |= {f"truth{ends[name]}": label_of(choices) for name, choices in task.truth.items()}
    unasked = {role + end: None for end in ends.values() or [""] for role in ("human", "assisted")}
    ours = {id_name, "reviewer", "annotation_id", *unasked, *(name for cells in shared for name in cells)}
    key, names = _uploaded_names(tasks, ours, notes)

    rows, of_task = [], []
    for cells, task in zip(shared, tasks, strict=True):
        cells |= {"item": task.uploaded.get(key), id_name: task.id} if key else {"item": task.id}
        cells |= {names[name]: value for name, value in task.uploaded.items() if name != key}
        for vote in task.votes or [Vote(None, {})]:
            role = "assisted" if vote.is_assisted else "human"
            answers = {role + ends[name]: label_of(choices) for name, choices in vote.answers.items()}
            rows.append(unasked | answers | {"reviewer": vote.reviewer, "annotation_id": vote.id} | cells)
            of_task.append(task.row)
    if len(ends) == 1:
        notes.add(f"The only question with answers is {listing(ends)}.")
    for what in sorted({what for task in tasks for what in task.dropped}):
        notes.count(what, table.rows, np.array([task.row for task in tasks for each in task.dropped if each == what]))

    origin = replace(table.rows.origins[0], _surveys={})
    spots = table.rows.take(np.array(of_task, np.int64)).spots
    log = records_table(rows, Rows((origin,), spots), _limits.MAX_WHOLE_BYTES * 10, notes)
    called = {role + end: header.format(name) for name, end in ends.items() for role, header in headers.items()}
    called |= {"item": key or id_name}
    origin.cells = [
        log.frame.rename({new: old for new, old in called.items() if old not in log.columns}, strict=False)
    ].copy
    return replace(log, headers={column: header for column, header in called.items() if column in log.columns})


def _predictions(tasks: Sequence[Task], ends: Mapping[str, str], notes: Notes) -> list[dict[str, Any]]:
    """Each task's cells for its predictions. Models that took turns share a column; rivals have only their own."""
    models = Counter(model for task in tasks for model in {model for _, model in task.predictions})
    are_rivals = any(len(task.predictions) > len({name for name, _ in task.predictions}) for task in tasks)
    scores = [score for task in tasks for _, score in task.predictions.values()]
    has_scores, cells, names = any(scores), [], listing(sorted(models))
    if scores and not has_scores:
        notes.add(
            "Every prediction's score is empty or 0.0, which is the default, so there are no confidences: only the "
            "predicted classes count, and figures on calibration mean nothing. Upload the model's scores."
        )
    for task in tasks:
        own: dict[str, Any] = {WHY_UNSCORED: task.why_unscored}
        for (name, model), (choices, score) in task.predictions.items():
            for end in [ends[name]] * (not are_rivals) + [f"{ends[name]}.{model}"] * (len(models) > 1):
                own |= {f"prediction{end}": label_of(choices), f"confidence{end}": (score or None) if has_scores else 0}
            if has_scores and not score:
                own[WHY_UNSCORED] = "its prediction's score is empty or 0. Upload the model's score."
            elif len(models) > 1:
                end = f"{ends[name]}.{model}"
                own[WHY_UNSCORED] = (
                    f"the export has predictions by {names}, and {quote(model)} was not chosen. To choose it, say "
                    f"--columns prediction=prediction{end},confidence=confidence{end}."
                )
            if len(models) > 1 and not are_rivals:
                own["model_version"] = model
        cells.append(own)
    if len(models) > 1:
        counts = ", ".join(f"{quote(model)} ({counted(count, 'task')})" for model, count in sorted(models.items())[:12])
        pooled = " Otherwise the column model_version tells them apart."
        notes.add(
            f"The predictions are by several models: {counts}. To use only one, say --columns "
            f"prediction=prediction.NAME,confidence=confidence.NAME.{pooled * (not are_rivals)}"
        )
    return cells


def _uploaded_names(tasks: Sequence[Task], ours: Collection[str], notes: Notes) -> tuple[str | None, dict[str, str]]:
    """The uploaded field that is the item, and each field's column, which must not take a role from the export."""
    uploaded = list({name: None for task in tasks for name in task.uploaded})
    predicted = {spelling(label_of(choices) or "") for task in tasks for choices, _ in task.predictions.values()}

    def competes(name: str) -> bool:
        if name[:2].casefold() == "p_":
            return not any(other[:2].casefold() == "p_" and spelling(other[2:]) in predicted for other in uploaded)
        return role_of(name) in ("score", "prediction", "confidence", "confidence_percent")

    key = own_id(uploaded)
    clashes = [name for name in uploaded if name != key and (name in ours or (predicted and competes(name)))]
    if clashes:
        notes.add(
            f"The export has its own columns in place of the uploaded {listing(clashes)}. To use an uploaded field "
            f"after all, name it as in --columns ROLE=data.{clashes[0]}."
        )
    return key, {name: f"data.{name}" if name in clashes else name for name in uploaded}


def vote_candidates(table: Table) -> dict[str, str]:
    """The columns that may hold the votes, by question, where a form has several or does not say which they are."""
    prefixes = ("Answer.", "human.") if WHY_UNSCORED in table.columns else ("Answer.",)
    found = {_question_in(column): column for column in table.columns if column.startswith(prefixes)}
    if {"annotation_id", "lead_time"} <= set(table.columns) and WHY_UNSCORED not in table.columns:
        # Label Studio's flat exports mix questions with uploaded fields, but only those are filled without a vote.
        unseen, origins = table.text("annotation_id").is_null(), table.rows_of("annotation_id").origins
        for column in table.columns:
            is_ours = role_of(column) or column in _FLAT_HOUSEKEEPING
            if not is_ours and table.rows_of(column).origins == origins and is_plain(table.frame[column].dtype):
                found |= {} if table.text(column).filter(unseen).count() else {column: column}
    # Mechanical Turk's columns for the single options of a question have been gathered into one already.
    options = [name for name, column in found.items() if column.startswith("Answer.") and "." in name]
    return {name: column for name, column in found.items() if name not in options or not holds_ticks(table, column)}


def _question_in(header: str) -> str:
    if header.endswith(".responses"):
        return header.removesuffix(".responses")
    question = header.partition(".")[2]
    return question.removesuffix(".label") if header.startswith("Answer.") else question


def holds_ticks(table: Table, column: str) -> bool:
    return table.text(column).drop_nulls().str.to_lowercase().is_in(["true", "false"]).all()


def choose_question(layout: Layout, columns: Mapping[str, str], classes: Sequence[str] | None) -> Table:
    """The table with one question's columns under the names of their roles, and each vote only once.

    `columns` are the user's renamings, and `classes` those of a policy.
    """
    table = _without_repeats(layout)
    candidates = vote_candidates(table)
    if (asked := columns.get(QUESTION)) and not output_columns(table):
        names = [*candidates, *filter(None, [_question_in(table.headers.get("human", ""))])]
        if names and asked not in names and "taskAnswers" not in names:
            raise table.error(f"there is no question {quote(asked)}. Name one of {listing(names, 30)}.")
    given = {column for role, column in columns.items() if column and role != QUESTION}
    claimed = {find_column(table, name) for name in given} | {c for c, old in table.headers.items() if old in given}
    name = asked if asked in candidates else _implied_question(candidates, claimed)
    has_votes = "human" in columns or layout.one("human") or layout.family("human_", numbered=True)
    if name is None and candidates and not has_votes and not layout.family("votes_"):
        name = _likely_question(layout, candidates, classes)
    elif name is None and "human" not in columns and table.headers.get("human", "").startswith("Answer."):
        # Mechanical Turk's only classifier or set of buttons may ask about something else than the classes.
        answered = _answered_with_classes(layout, {"": "human"} | candidates, classes)
        if len(answered) == 1 and answered[0]:
            name = answered[0]
        else:
            refuse_several(table, "human")
    if name is not None:
        own = {role: f"{role}.{name}" for role in _ROLES} | {"human": candidates[name]}
        for role, column in own.items():
            if column in table.columns and column not in claimed and role not in columns and role not in claimed:
                table = _in_role(table, column, role)
        note = f"The votes are the answers to {quote(name)}. To read another question, say --columns question=NAME."
        table = replace(table, notes=(*table.notes, note))
    if WHY_UNSCORED not in table.columns:
        return table
    # Every export has columns for both kinds of vote, so that files can be stacked.
    kinds = [column for column in table.columns if column.partition(".")[0] in ("human", "assisted")]
    empty = {column for column in kinds if not table.frame[column].count()} - claimed
    return table.without(empty if "assisted" in set(kinds) - empty else empty - {"human"})


def _in_role(table: Table, column: str, role: str) -> Table:
    """Where another table or an uploaded field plays the role, its scores stand, and its truth fills the gaps."""
    if role in ("prediction", "confidence") and role in table.columns:
        return table
    if role == "truth" and role in table.columns:
        table = table.with_columns({column: table.text(column).fill_null(table.text(role))}, column)
    refuse_several(table, column)
    return table.without([role]).renamed({column: role})


def _implied_question(candidates: Mapping[str, str], claimed: Collection[str | None]) -> str | None:
    """The question of a column that the user has given a role, first of all that of the votes."""
    for role in _ROLES:
        for name, votes in candidates.items():
            if votes in claimed or any(f"{column}.".startswith(f"{role}.{name}.") for column in claimed):
                return name
    return None


def _answers_to(table: Table, name: str, column: str) -> pl.Series:
    return pl.concat(table.text(c) for c in (column, f"assisted.{name}") if c in table.columns).drop_nulls()


def _answered_with_classes(layout: Layout, candidates: Mapping[str, str], classes: Sequence[str] | None) -> list[str]:
    """The questions whose answers are mostly classes of the policy or, without one, of the model or the truth."""
    table = layout.table
    predictions = [column for column in table.columns if column.startswith("prediction.")]
    labelled = [*filter(None, map(layout.one, ("truth", "prediction"))), *predictions]
    classes = classes or [*layout.family("p_"), *layout.family("logit_"), *labels_seen(table, labelled)]
    known = Names(classes or ["0", "1", "negative", "positive"] * bool(layout.one("score")))
    answers = {name: _answers_to(table, name, column) for name, column in candidates.items()}
    return [name for name, own in answers.items() if (found_among(own, known) != MISSING).sum() > len(own) / 2]


def _likely_question(layout: Layout, candidates: Mapping[str, str], classes: Sequence[str] | None) -> str | None:
    """The only question that is predicted, or else the only one that is answered with the classes."""
    table = layout.table
    predictions = {
        name: own
        for name in candidates
        if (own := [column for column in table.columns if f"{column}.".startswith(f"prediction.{name}.")])
    }
    answered = _answered_with_classes(layout, candidates, classes)
    asked = [name for name, column in candidates.items() if len(_answers_to(table, name, column))]
    if len(predictions) == 1:
        [(name, [column, *_])] = predictions.items()
        if name in asked or not answered:
            return name
        raise table.error(
            f"the predictions are for the question {quote(name)}, which nobody answered. If {quote(answered[0])} is "
            f"the same, say --columns question={answered[0]},prediction={column},confidence="
            f"{column.replace('prediction', 'confidence', 1)}."
        )
    if not predictions and len(answered) == 1:
        return answered[0]
    if not (likely := list(predictions) or answered or asked):
        return None
    raise table.error(
        f"the votes could be the answers to any of {listing(likely, 30)}. Say which, as in --columns "
        f"question={likely[0]}, or read none with --columns human=."
    )


def _without_repeats(layout: Layout) -> Table:
    """Exports that were made at different times overlap. Of a vote that they repeat, the last copy counts."""
    table = layout.table
    column = next((name for name in _VOTE_IDS if name in table.columns), None)
    if column is None or not {WHY_UNSCORED, "lead_time", "AssignmentId"} & set(table.columns):
        return table
    keys = [column, *filter(None, map(layout.one, ("item", "reviewer")))]
    votes = pl.DataFrame({key: table.text(key) for key in keys})
    is_kept = votes.select(pl.struct(pl.all()).is_last_distinct() | pl.col(column).is_null()).to_series().to_numpy()
    if not is_kept.all():
        note = f"Votes left out because a later row repeats their {quote(column)}: {(~is_kept).sum():,}."
        table = replace(table.take(np.flatnonzero(is_kept)), notes=(*table.notes, note))
    return table if "lead_time" in table.columns else table.without([column])
