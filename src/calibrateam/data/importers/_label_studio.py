"""Reading the exports of a Label Studio classification project: JSON, JSON-MIN and CSV."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from ..._base.errors import listing, quote
from ..._base.words import counted
from .._cells import as_cell, clean
from .._labels import spelling
from .._layout import find_column, own_id, role_of
from .._table import Notes, Table
from ._columns import parsed
from ._forms import Choices, Task, Vote, label_of, tabulate

_LISTS = ("annotations", "completions", "predictions")
_FLAT = ("annotation_id", "lead_time", "annotator", "id")
_HEADERS = {"human": "human.{}"}
_OF_A_REGION = {"start", "end", "x", "y", "points", "ranges", "sequence", "rle"}

_NO_CHOICE = "Annotations without a choice left out"
_PER_REGION = "Choices left out because they are about one region, and not the whole task"
_COPIED = "Annotations left out as copies of a prediction or of another annotation, which nobody judged"
_LEFT_OUT_AFTER = {
    "skipped": "Cancelled annotations left out",
    "rejected": "Annotations left out because they were rejected in review",
    "fixed_and_accepted": "Annotations left out because a second person rewrote them in review",
}
_NO_PREDICTION = (
    "the task has no prediction. Upload predictions, or give the scores in a table of their own, with the columns "
    "item and p_<class>."
)
_ONLY_IDS = (
    "the export lists only the ids of its predictions. Export a snapshot with the predictions (through the API, "
    'serialization_options={"predictions": {"only_id": false}}), or give the scores in a table of their own.'
)


def is_label_studio(table: Table) -> bool:
    if "data" not in table.columns or not len(table) or not set(_LISTS) & set(table.columns):
        return False
    first = table.frame.row(0, named=True)
    return isinstance(parsed(first["data"]), dict) and all(
        isinstance(parsed(first.get(name)) or [], list) for name in _LISTS
    )


def from_label_studio(table: Table, notes: Notes) -> Table:
    """One row for each annotation that is a vote, or for each task that has none."""
    records, repeats = _latest_records(table)
    annotations = {
        row: _objects(record.get("annotations") or record.get("completions"), table, row)
        for row, record in records.items()
    }
    uploaded = list({name: None for record in records.values() for name in record["data"]})
    truth_field = min((name for name in uploaded if role_of(name) == "truth"), key=lambda x: x != "truth", default=None)
    # Label Studio marks imported annotations as ground truth unless told not to.
    marked = [
        sum(bool(each.get("ground_truth")) and _is_imported(each) for each in own) for own in annotations.values()
    ]
    imports_vote = truth_field is not None or max(marked) > 1
    tasks = [_task(table, row, record, annotations[row], imports_vote) for row, record in records.items()]
    if not any(task.votes or task.truth for task in tasks):
        _refuse_without_choices(table, tasks)

    key = own_id(uploaded)
    item = f"the data field {quote(key)}" if key else "the task's id"
    notes.add(f"Read as a Label Studio export of {len(tasks):,} tasks: {item} is the item, and each annotation a vote.")
    if not key and "id" in uploaded:
        notes.add("The data has a field 'id' too. If your other tables go by that one, say --columns item=id.")
    if repeats:
        notes.add(f"Tasks left out because the export repeats them: {repeats:,}. The latest copy of each was read.")
    if not key and (twins := len(tasks) - len({json.dumps(task.uploaded, default=str) for task in tasks})):
        notes.add(
            f"Tasks whose data repeats that of another: {twins:,}. They count as different items. If they are the "
            "same, name a field that tells items apart, with --columns item=NAME."
        )
    _note_votes(tasks, notes)
    _settle_truth(tasks, truth_field, sum(marked), imports_vote, notes)
    return tabulate(table, tasks, notes, _HEADERS, "task_id")


def _latest_records(table: Table) -> tuple[dict[int, dict[str, Any]], int]:
    """The records by row, and how many were left out for a later copy of the same task."""
    latest: dict[object, tuple[str, int, dict[str, Any]]] = {}
    for row, record in enumerate(table.frame.rows(named=True)):
        data = parsed(record["data"])
        record["data"] = data if isinstance(data, dict) else {}
        task = row if record.get("id") is None else (as_cell(record["id"]), as_cell(record.get("project")))
        copy = str(record.get("updated_at") or ""), row, record
        latest[task] = max(latest.get(task, copy), copy, key=lambda each: each[:2])
    return {row: record for _, row, record in latest.values()}, len(table) - len(latest)


def _task(
    table: Table, row: int, record: dict[str, Any], annotations: list[dict[str, Any]], imports_vote: bool
) -> Task:
    listed = parsed(record.get("predictions"))
    has_only_ids = (
        isinstance(listed, list) and bool(listed) and all(isinstance(each, int | float | str) for each in listed)
    )
    task = Task(row, record.get("id") or row + 1, record["data"], _ONLY_IDS if has_only_ids else _NO_PREDICTION)
    for annotation in annotations:
        _add_annotation(task, annotation, table, imports_vote)
    if has_only_ids:
        # An annotation keeps a copy of the prediction that its task had when it was submitted.
        kept = [each["prediction"] for each in annotations if isinstance(each.get("prediction"), dict)]
        predictions = list({as_cell(each.get("id")): each for each in kept}.values())
    else:
        predictions = _objects(record.get("predictions"), table, row)
    for prediction in sorted(predictions, key=lambda each: each["id"] if isinstance(each.get("id"), int) else 0):
        results: dict[str, list[tuple[Choices, Any]]] = {}
        for name, choices, result in _choices(task, prediction, table):
            results.setdefault(name, []).append((choices, result.get("score")))
        for name, own in results.items():
            if all(isinstance(score, int | float) and score for _, score in own):
                best = max(own, key=lambda result: result[1])
            else:
                best = [choice for choices, _ in own for choice in choices], prediction.get("score")
            key = name, str(prediction.get("model_version") or "unnamed")
            task.dropped += ["Predictions left out for a later one by the same model"] * (key in task.predictions)
            task.predictions[key] = best
    return task


def studio_votes(annotations: list[dict[str, Any]], question: str) -> list[tuple[Vote, str]]:
    """The votes on a question in a live task, with their labels. One that was starred as ground truth stays a vote."""
    task, table = Task(0, None, {}, ""), Table(pl.DataFrame({"task": [0]}), "a task of Label Studio")
    for annotation in annotations:
        if isinstance(results := annotation.get("result"), list) and all(isinstance(r, dict) for r in results):
            _add_annotation(task, annotation | {"ground_truth": False}, table, imports_vote=True)
    return [(vote, label) for vote in task.votes if (label := label_of(vote.answers.get(question, [])))]


def _add_annotation(task: Task, annotation: dict[str, Any], table: Table, imports_vote: bool) -> None:
    if heading := _LEFT_OUT_AFTER.get(_outcome(annotation)):
        task.dropped.append(heading)
        return
    answers: dict[str, Choices] = {}
    is_assisted, n_dropped = annotation.get("parent_prediction") is not None, len(task.dropped)
    for name, choices, result in _choices(task, annotation, table):
        answers[name] = [*answers.get(name, []), *choices]
        is_assisted |= result.get("origin") in ("prediction", "prediction-changed")
    if not answers:
        task.dropped += [_NO_CHOICE] * (len(task.dropped) == n_dropped)
    elif annotation.get("ground_truth") and not (imports_vote and _is_imported(annotation)):
        for name, choices in answers.items():
            if task.truth.setdefault(name, choices) != choices:
                problem = f"the ground truth is both {listing(task.truth[name])} and {listing(choices)}."
                raise table.error(f"{problem} Mark only one annotation as ground truth.", row=task.row)
    elif _is_copy(annotation):
        task.dropped.append(_COPIED)
    else:
        who = annotation.get("completed_by")
        who = who.get("email") or who.get("id") if isinstance(who, dict) else who
        task.votes.append(Vote(as_cell(who), answers, is_assisted, annotation.get("id")))


def _outcome(annotation: dict[str, Any]) -> str:
    """What became of an annotation, in the words of its `last_action`. Of several reviews, the latest counts."""
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return "skipped"
    reviews = parsed(annotation.get("reviews"))
    reviews = [each for each in reviews if isinstance(each, dict)] if isinstance(reviews, list) else []
    reviews.sort(key=lambda each: (str(each.get("created_at")), each["id"] if isinstance(each.get("id"), int) else 0))
    if reviews and reviews[-1].get("accepted") is False:
        return "rejected"
    is_fixed = bool(reviews) and reviews[-1].get("fixed_annotation_history") is not None
    action = "fixed_and_accepted" if is_fixed else str(annotation.get("last_action"))
    # A second person's correction is no vote of the first, but may be the truth.
    return "accepted" if action == "fixed_and_accepted" and annotation.get("ground_truth") else action


def _is_untimed(annotation: dict[str, Any]) -> bool:
    """The open-source edition leaves `last_action` empty, but times whatever a person does in its editor."""
    return annotation.get("last_action") is None and annotation.get("lead_time", 0) is None


def _is_imported(annotation: dict[str, Any]) -> bool:
    return (
        annotation.get("last_action") == "imported"
        or annotation.get("import_id") is not None
        or _is_untimed(annotation)
    )


def _is_copy(annotation: dict[str, Any]) -> bool:
    """Whether an action on many tasks at once made it."""
    has_parent = annotation.get("parent_prediction") is not None or annotation.get("parent_annotation") is not None
    is_bulk = has_parent and _is_untimed(annotation) and not annotation.get("updated_by")
    return is_bulk or annotation.get("last_action") in ("prediction", "propagated_annotation")


def _objects(cell: Any, table: Table, row: int) -> list[dict[str, Any]]:
    values = [] if cell is None else parsed(cell)
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        problem = f"{quote(cell)} is not the list of objects that Label Studio writes. Export again as JSON."
        raise table.error(problem, row=row)
    return values


def _chosen(value: Any) -> Choices:
    """What the value of a Choices or Taxonomy tag holds."""
    choices = (value.get("choices") or value.get("taxonomy")) if isinstance(value, dict) else None
    return choices if isinstance(choices, list) else []


def _choices(task: Task, annotation: dict[str, Any], table: Table) -> Iterator[tuple[str, Choices, dict[str, Any]]]:
    """The question and the choices of each result that classifies the whole task, and the result."""
    for result in _objects(annotation.get("result"), table, task.row):
        if choices := _chosen(result.get("value")):
            if result.get("item_index") is not None or any(
                result["value"].get(key) is not None for key in _OF_A_REGION
            ):
                task.dropped.append(_PER_REGION)
            else:
                yield clean(as_cell(result.get("from_name"))) or "choice", choices, result


def _refuse_without_choices(table: Table, tasks: list[Task]) -> None:
    for task in tasks:
        if _PER_REGION in task.dropped:
            problem = "the annotations' choices are about single regions (perRegion or perItem), not about whole tasks."
            raise table.error(f"{problem} Give a table with a row for each region instead.", row=task.row)
    if any(_NO_CHOICE in task.dropped for task in tasks) and not any(task.predictions for task in tasks):
        problem = "no annotation in this Label Studio export has a choice."
        raise table.error(f"{problem} Export a project that uses Choices or Taxonomy.")


def _note_votes(tasks: list[Task], notes: Notes) -> None:
    votes = [vote for task in tasks for vote in task.votes]
    if assisted := sum(vote.is_assisted for vote in votes):
        notes.add(
            f"{assisted:,} of {counted(len(votes), 'annotation')} began from a prediction, and count as assisted, not "
            "as independent votes."
            + " To use those in place of the others, say --columns human=."
            * (assisted < len(votes))
        )
    if any(task.why_unscored == _ONLY_IDS and task.predictions for task in tasks):
        notes.add("The export lists only the ids of predictions, so the copies that annotations keep were read.")


def _settle_truth(tasks: list[Task], field: str | None, n_imported: int, imports_vote: bool, notes: Notes) -> None:
    """Say where the truth came from. An uploaded truth fills the gaps between ground-truth annotations."""
    if n_imported:
        reason = f"the field {quote(field)} has the truth" if field else "some tasks have several"
        doubt = 'They were taken at their word. If they are votes, import them with "ground_truth": false.'
        notes.add(
            f"Label Studio marks imported annotations as ground truth by default, and {n_imported:,} seem imported. "
            + (f"They were read as votes, since {reason}." if imports_vote else doubt)
        )
    if not (marked := [task for task in tasks if task.truth]):
        return
    notes.add(f"Ground-truth annotations give the truth of {len(marked):,} tasks, and do not count as votes.")
    if field is None or len(questions := {name for task in marked for name in task.truth}) > 1:
        return
    [question], n_differing = questions, 0
    for task in tasks:
        if uploaded := as_cell(task.uploaded.get(field)):
            n_differing += spelling(label_of(task.truth.setdefault(question, [uploaded])) or "") != spelling(uploaded)
    notes.add(
        f"The field {quote(field)} gives the truth of the other tasks. Ground-truth annotations contradict and "
        f"overrule it in {counted(n_differing, 'task')}."
    )


def is_flat_label_studio(table: Table) -> bool:
    return all(find_column(table, name) for name in _FLAT)


def from_flat_label_studio(table: Table, notes: Notes) -> Table:
    """JSON-MIN and CSV have a row for each annotation already, and a column for each question."""
    table = table.renamed({column: name for name in _FLAT if (column := find_column(table, name))})
    key = own_id(table.columns)
    item = quote(key) if key else "'id', which is Label Studio's own number for the task,"
    notes.add(
        f"Read as a flat Label Studio export: {item} is the item. This form has no predictions, and does "
        "not show which annotations are ground truth, began from a prediction or are about one region. JSON does."
    )
    for values in table.frame:
        if values.dtype == pl.String:
            is_nested = values.str.contains(r"""^\[?\{["'](choices|taxonomy)["']""").any()
        else:
            is_nested = values.dtype.is_nested()
        if is_nested and any(labels := [_flat_label(cell) for cell in values.to_list()]):
            table = table.with_columns({values.name: pl.Series(labels, dtype=pl.String)}, values.name)
    return table if key else table.renamed({"id": "item"})


def _flat_label(cell: Any) -> str | None:
    value = parsed(cell)
    if not isinstance(value, list | dict):
        return as_cell(cell)
    return label_of([choice for part in ([value] if isinstance(value, dict) else value) for choice in _chosen(part)])
