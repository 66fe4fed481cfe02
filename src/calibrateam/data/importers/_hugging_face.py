"""The labels and scores that a Hugging Face classification pipeline returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ..._base.arrays import Floats, Ints, sum_tolerance
from ..._base.errors import quote
from ..._base.words import counted
from .._cells import as_cell, floats_of
from .._labels import Names, in_natural_order, spelling
from .._table import Table
from ._columns import distribution_columns, parsed, top_columns

LONE_LABEL = "LABEL_0"
"""A model with one output calls it this, although its sigmoid is the probability of class 1."""
_MULTI_LABEL = "as with a model that allows several labels at once. Score classes that exclude each other."


def pairs_of(cell: Any) -> list[tuple[str, float]]:
    """The labels and scores in one item's output; none if it is something else."""
    if isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], list):
        cell = cell[0]
    if isinstance(cell, dict) and isinstance(names := cell.get("labels"), list):
        scores = cell.get("scores")
        is_aligned = isinstance(scores, list) and len(scores) == len(names)
        cell = [{"label": a, "score": b} for a, b in zip(names, cell["scores"], strict=True)] if is_aligned else None
    try:
        entries = [cell] if isinstance(cell, dict) else cell
        pairs = [(as_cell(entry["label"]), float(entry["score"])) for entry in entries if len(entry) == 2]
        named = [(label, score) for label, score in pairs if label]
        return named if len(named) == len(entries) else []
    except (KeyError, IndexError, TypeError, ValueError, OverflowError, RecursionError):
        return []


def _long(table: Table, column: str) -> tuple[Ints, pl.Series, Floats]:
    """The row, label and score of every entry."""
    values = table.frame[column]
    inner = values.dtype.inner if isinstance(values.dtype, pl.List) else None
    types = inner.to_schema() if isinstance(inner, pl.Struct) else {}
    if types.keys() == {"label", "score"} and types["label"] == pl.String and types["score"].is_float():
        counts = values.list.len().fill_null(0).to_numpy().astype(np.int64)
        entries = values.filter(pl.Series(counts > 0)).explode().struct.unnest()
        if counts.all() and not entries["label"].null_count():
            return np.repeat(np.arange(len(values)), counts), entries["label"], floats_of(entries["score"])
    counts, parts = np.zeros(len(values), np.int64), []
    for start in range(0, len(values), 10_000):
        flat = []
        for row, cell in enumerate(values[start : start + 10_000].to_list(), start):
            if not (pairs := pairs_of(parsed(cell))):
                problem = "the cell is empty" if cell is None else f"{quote(cell)} is no list of labels with scores"
                raise table.error(f"{problem}. Give the classifier's output, or drop the row.", column, row)
            counts[row] = len(pairs)
            flat += pairs
        parts.append(pl.DataFrame({"label": [name for name, _ in flat], "score": [score for _, score in flat]}))
    entries = pl.concat(parts)
    return np.repeat(np.arange(len(values)), counts), entries["label"], floats_of(entries["score"])


def from_ranking(
    table: Table, column: str, labels: Sequence[str], *, is_new: bool
) -> tuple[dict[str, pl.Series], list[str]]:
    """Lists of labels with scores, in any order and of any length."""
    rows, names, scores = _long(table, column)
    seen, known = in_natural_order(names.unique()), Names(labels)
    codes = names.replace_strict({name: code for code, name in enumerate(seen)}, return_dtype=pl.Int64).to_numpy()
    # A model that was saved without the names of its classes calls them LABEL_0, LABEL_1, and so on.
    numbers = [name.removeprefix("LABEL_") for name in seen]
    is_numbered = all(name.startswith("LABEL_") and known.find(name) is None for name in seen) and bool(labels)
    classes = numbers if is_numbered and any(spelling(label).isdigit() for label in labels) else list(seen)

    def refuse(bad: Any, problem: str) -> None:
        if len(bad):
            raise table.error(problem, column, int(bad.min()))

    outside = ~((scores >= 0) & (scores <= 1 + 1e-6))
    refuse(rows[outside], "a score is not between 0 and 1. Run the classifier with function_to_apply='softmax'.")
    keys = np.sort(rows * len(seen) + codes)
    refuse(keys[1:][np.diff(keys) == 0] // len(seen), "a label is there twice. Give each class one score.")
    counts, sums = np.bincount(rows), np.bincount(rows, scores)
    slack = sum_tolerance(int(counts.max()))
    refuse(np.flatnonzero(sums > 1 + slack), f"the scores sum to more than 1, {_MULTI_LABEL}")

    read, mine = f"Column {quote(column)} was read as Hugging Face output", Names(classes)
    unlisted = [label for label in labels if mine.find(label) is None]
    is_whole = len(seen) > 1 and (counts == len(seen)).all()
    if is_whole and labels and not unlisted:
        refuse(np.flatnonzero(sums < 1 - slack), f"the scores of all the classes sum to less than 1, {_MULTI_LABEL}")
    if is_whole and (sums >= 1 - (1e-5 if unlisted else slack)).all():
        probs = np.empty((len(table), len(seen)), order="F")
        probs[rows, codes] = scores
        return distribution_columns(classes, probs), [f"{read}, and its scores were aligned by label."]
    best = np.maximum.reduceat(scores, np.cumsum(counts) - counts)
    leaders = np.flatnonzero(scores == best[rows])
    top = codes[leaders[np.unique(rows[leaders], return_index=True)[1]]]
    if len(seen) == 1 and len(labels) <= 2:
        is_low = best < 0.5
        if seen == (LONE_LABEL,) or len(unlisted) == 2:
            # A policy that was not told otherwise was planned on top classes, and a few of those may all be alike.
            refuse(np.flatnonzero(is_low | is_new), _ask_for_class(seen[0], column, labels))
        elif is_low.any():
            return distribution_columns(classes, best[:, None]), [f"{read} with one score."]
    note = f"{read}. It does not score every class in every row, so only the top class and its score were used."
    notes = [f"{note} Run the classifier with top_k=None to use them all."]
    if n_low := int((best < 1 / max(len(seen) + len(unlisted), 2)).sum()):
        notes.append(f"In {counted(n_low, 'row')} the scores cannot sum to 1, {_MULTI_LABEL}")
    return top_columns(classes, top, best), notes


def _ask_for_class(label: str, column: str, classes: Sequence[str]) -> str:
    names = in_natural_order(classes)[::-1] if len(classes) == 2 else ["1"]
    options = " or ".join(f"--columns {quote(f'p_{name}={column}', 200)}" for name in names)
    return (
        f"every row has only the label {quote(label)}, as from a model with one sigmoid output, so its score need "
        f"not be that of a top class. Say which class it is the probability of, with {options}."
    )


def lone_scores(table: Table, column: str) -> pl.Series:
    """The one score in each row, from a model with one output."""
    rows, names, scores = _long(table, column)
    if len(odd := rows[(names != names[0]).to_numpy() | (np.bincount(rows)[rows] > 1)]):
        problem = "the output has several labels, so it is not the score of one class. Leave it out of --columns."
        raise table.error(problem, column, int(odd[0]))
    return pl.Series(scores)
