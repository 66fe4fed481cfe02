"""Scores that a model's own output holds in one nested column, spread into the columns of a log."""

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ..._base.arrays import Floats, Ints, sum_tolerance
from ..._base.errors import listing, quote
from .._cells import as_cell, nested
from .._labels import Names, in_natural_order
from .._table import Table
from ..formats import _limits
from ._llm import class_masses, holds_logprobs

_MAY_HOLD_SCORES = re.compile(r"""\s*[\[{].*["'](?:scores?|(?:top_)?logprobs?|finish_reason)["']""", re.DOTALL)
_OWN_SCORES = re.compile(r"(?:p|logit)[_ ].+", re.IGNORECASE)
_MULTI_LABEL = "as those of a model that allows several labels at once do. Score classes that exclude each other."


def expand_scores(table: Table, labels: Sequence[str]) -> Table:
    """Turn Hugging Face scores or top log-probabilities into p_<class>, or into prediction and confidence.

    `labels` are the classes as far as the truth, the votes or a policy tell them. Any other table is returned as it is.
    """
    if {"labels", "scores"} <= set(table.columns) and _is_list(table, "labels") and _is_list(table, "scores"):
        both = zip(table.frame["labels"].to_list(), table.frame["scores"].to_list(), strict=True)
        cells = [as_cell({"labels": _parsed(names), "scores": _parsed(scores)}) for names, scores in both]
        table = table.with_columns({"scores": pl.Series(cells, dtype=pl.String)}, "scores").without(["labels"])
    firsts = {values.name: _first(values) for values in table.frame if _may_hold_scores(values)}
    found = [column for column, cell in firsts.items() if holds_logprobs(cell) or _pairs(cell)]
    plain = [column for column in table.columns if column not in found]
    has_own = sum(bool(_OWN_SCORES.fullmatch(column)) for column in plain) > 1
    if has_own or {"prediction", "confidence"} <= set(plain):
        return table
    if not found:
        return table
    if len(found) > 1:
        raise table.error(f"the columns {listing(found)} each hold a model's scores. Keep only one of them.")
    [column] = found
    if holds_logprobs(firsts[column]):
        cells = [_parsed(cell) for cell in table.frame[column].to_list()]
        classes, masses, is_whole, notes = class_masses(table, column, cells, labels)
        made = _distribution(classes, masses) if is_whole else _top(classes, masses.argmax(axis=1), masses.max(axis=1))
    else:
        made, notes = _from_ranking(table, column, labels)
    # A lone score or prediction beside the output would compete with what was made from it.
    rivals = [name for name in plain if name in made or name.casefold() in ("score", "prediction", "confidence")]
    if rivals:
        notes.append(f"Left out in favour of column {quote(column)}: {listing(rivals)}.")
    table = table.with_columns(made, column).without({column, *rivals} - set(made))
    return replace(table, notes=(*table.notes, *notes))


def _first(values: pl.Series) -> Any:
    return _parsed(values.drop_nulls().head(1).to_list()[0]) if values.count() else None


def _is_list(table: Table, column: str) -> bool:
    return isinstance(_first(table.frame[column]), list)


def _may_hold_scores(values: pl.Series) -> bool:
    if values.dtype != pl.String or not values.count():
        return values.dtype.is_nested()
    return bool(_MAY_HOLD_SCORES.match(values[0] or values.drop_nulls()[0]))


def _parsed(cell: Any) -> Any:
    """A nested cell, JSON text, or the Python notation that pandas puts in a CSV file."""
    value = nested(cell)
    if value is not None or not isinstance(cell, str) or len(cell) > _limits.MB:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(re.sub(r"np\.float\d+\(|(?<=\})\s+(?=\{)", _as_literal, cell.strip()))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def _as_literal(numpy_notation: re.Match[str]) -> str:
    return "(" if numpy_notation[0].endswith("(") else ","


def _pairs(cell: Any) -> list[tuple[str, float]]:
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
            return np.repeat(np.arange(len(values)), counts), entries["label"], _floats(entries["score"])
    counts, parts = np.zeros(len(values), np.int64), []
    for start in range(0, len(values), 10_000):
        flat = []
        for row, cell in enumerate(values[start : start + 10_000].to_list(), start):
            if not (pairs := _pairs(_parsed(cell))):
                problem = "the cell is empty" if cell is None else f"{quote(cell)} is no list of labels with scores"
                raise table.error(f"{problem}. Give the classifier's output, or drop the row.", column, row)
            counts[row] = len(pairs)
            flat += pairs
        parts.append(pl.DataFrame({"label": [name for name, _ in flat], "score": [score for _, score in flat]}))
    entries = pl.concat(parts)
    return np.repeat(np.arange(len(values)), counts), entries["label"], _floats(entries["score"])


def _floats(values: pl.Series) -> Floats:
    return np.asarray(values.to_numpy(), np.float64)


def _from_ranking(table: Table, column: str, labels: Sequence[str]) -> tuple[dict[str, pl.Series], list[str]]:
    """Lists of labels with scores, in any order and of any length."""
    rows, names, scores = _long(table, column)
    seen, known = in_natural_order(names.unique()), Names(labels)
    codes = names.replace_strict({name: code for code, name in enumerate(seen)}, return_dtype=pl.Int64).to_numpy()
    # A model that was saved without the names of its classes calls them LABEL_0, LABEL_1, and so on.
    numbers = [name.removeprefix("LABEL_") for name in seen]
    is_numbered = all(name.startswith("LABEL_") and known.find(name) is None for name in seen) and bool(labels)
    classes = numbers if is_numbered and all(label.isdigit() for label in labels) else list(seen)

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
        return _distribution(classes, probs), [f"{read}, and its scores were aligned by label."]
    best = np.maximum.reduceat(scores, np.cumsum(counts) - counts)
    leaders = np.flatnonzero(scores == best[rows])
    top = codes[leaders[np.unique(rows[leaders], return_index=True)[1]]]
    if len(seen) == 1 and len(labels) == 2:
        problem = "the only label has a score below one half, so it is no top class."
        refuse(np.flatnonzero(best < 0.5), f"{problem} Put the score in a column p_<class>.")
    note = f"{read}. It does not score every class in every row, so only the top class and its score were used."
    return _top(classes, top, best), [f"{note} Run the classifier with top_k=None to use them all."]


def _distribution(classes: Sequence[str], probs: Floats) -> dict[str, pl.Series]:
    return {f"p_{name}": pl.Series(probs[:, index]) for index, name in enumerate(classes)}


def _top(classes: Sequence[str], top: Ints, confidence: Floats) -> dict[str, pl.Series]:
    return {"prediction": pl.Series(list(classes), dtype=pl.String).gather(top), "confidence": pl.Series(confidence)}
