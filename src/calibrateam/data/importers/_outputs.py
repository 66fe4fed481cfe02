"""Finding a model's own output in a nested column, and spreading it into the score columns of a log."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from ..._base.arrays import MISSING
from ..._base.errors import listing, quote
from .._cells import as_cell
from .._labels import Names, found_among
from .._layout import WHY_UNSCORED
from .._table import Table
from ._columns import distribution_columns, parsed, top_columns
from ._hugging_face import from_ranking, lone_scores, pairs_of
from ._llm import EMPTY, score_replies
from ._replies import FAILED, REFUSED, Reply, read_reply

_KEYS = "scores?|(top_)?logprobs?(_?[rR]esult)?|finish_?[rR]eason|block_?[rR]eason|refusal|status_code|error|type"
_MAY_BE_OUTPUT = rf"""(?s)^\s*[\[{{].*["']({_KEYS})["']"""
_PRINTED_OBJECT = r"(?s)^\w+\(.*logprobs?="
_OWN_SCORES = re.compile(r"(?:p|logit)[_ ].+", re.IGNORECASE)
_GLANCE = 200


def expand_scores(table: Table, labels: Sequence[str], question: str | None = None, *, is_new: bool = False) -> Table:
    """Turn Hugging Face scores or top log-probabilities into p_<class>, or into prediction and confidence.

    `labels` are the classes of a policy or, in a log that `is_new`, as far as the truth and the votes tell them. The
    `question` names a reply's field, one of several such columns, or both, as in "reply.toxic". Any other table is
    returned as it is.
    """
    if {"labels", "scores"} <= set(table.columns) and _is_list(table, "labels") and _is_list(table, "scores"):
        both = zip(table.frame["labels"].to_list(), table.frame["scores"].to_list(), strict=True)
        cells = [as_cell({"labels": parsed(names), "scores": parsed(scores)}) for names, scores in both]
        table = table.with_columns({"scores": pl.Series(cells, dtype=pl.String)}, "scores").without(["labels"])
    found = output_columns(table)
    plain = [column for column in table.columns if column not in found]
    has_own = sum(bool(_OWN_SCORES.fullmatch(column)) for column in plain) > 1
    if has_own or {"prediction", "confidence"} <= set(plain):
        return table
    if not found:
        return _refusing_printed_objects(table) if "prediction" not in plain else table
    if named := [column for column in found if f"{question}.".startswith(f"{column}.")]:
        found, question = named[:1], (question or "")[len(named[0]) + 1 :] or None
    if len(found) > 1:
        raise table.error(
            f"the columns {listing(found)} each hold a model's scores. Name the one to read, as in "
            f"--columns question={found[0]}."
        )
    [column] = found
    if any(map(pairs_of, _glance(table.frame[column]))):
        made, notes = from_ranking(table, column, labels, is_new=is_new)
    else:
        replies = [_reply(cell) for cell in table.frame[column].to_list()]
        scores = score_replies(table, column, replies, labels, question, is_new=is_new)
        classes, probs, notes = scores.classes, scores.probs, scores.notes
        made = (
            distribution_columns(classes, probs)
            if scores.is_whole
            else top_columns(classes, probs.argmax(axis=1), probs.max(axis=1))
        )
        if any(scores.why_unscored):
            made[WHY_UNSCORED] = pl.Series(scores.why_unscored, dtype=pl.String)
    # A lone score or prediction beside the output would compete with what was made from it.
    rivals = [name for name in plain if name in made or name.casefold() in ("score", "prediction", "confidence")]
    if rivals := [name for name in rivals if name != WHY_UNSCORED]:
        notes.append(f"Left out in favour of column {quote(column)}: {listing(rivals)}.")
    table = table.without([WHY_UNSCORED]).with_columns(made, column).without({column, *rivals} - set(made))
    return replace(table, notes=(*table.notes, *notes))


def _refusing_printed_objects(table: Table) -> Table:
    for values in table.frame.head(1).select(pl.col(pl.String)):
        if values.str.contains(_PRINTED_OBJECT).any():
            problem = "this is how Python prints a reply, which cannot be read back. Save its model_dump_json()."
            raise table.error(problem, values.name, 0)
    return table


def with_class_names(table: Table, columns: Iterable[str], classes: Sequence[str]) -> Table:
    """Numbered labels get the names that their file gives them, where the model goes by those and not by numbers.

    The model's labels are the `classes`, and those in a classifier's output.
    """
    for column in columns:
        if (names := table.class_names(column)) is None:
            continue
        cells = (cell for output in output_columns(table) for cell in _glance(table.frame[output]))
        known = Names(list({*classes, *(label for cell in cells for label, _ in pairs_of(cell))}))
        codes = table.text(column).replace("-1", None)
        by_name, by_code = ((found_among(each, known) != MISSING).sum() for each in (names, codes))
        table = table.with_columns({column: names if by_name > by_code else codes}, column)
        if by_name > by_code:
            note = f"The numbers in column {quote(column)} were read as the classes that the file names."
            table = replace(table, notes=(*table.notes, note))
    return table


def with_lone_scores(table: Table, columns: Iterable[str]) -> Table:
    """Columns that were named as the probability of a class may hold it as the output of a model with one label."""
    for column in columns:
        if any(map(pairs_of, _glance(table.frame[column].head(_GLANCE)))):
            table = table.with_columns({column: lone_scores(table, column)}, column)
    return table


def output_columns(table: Table) -> list[str]:
    """The columns that hold a model's output. One with only refusals and failures counts if there is no other."""
    scoring, failing = [], []
    for values in table.frame:
        for cell in _glance(values):
            if pairs_of(cell) or (reply := read_reply(cell)) not in (None, REFUSED, FAILED):
                scoring.append(values.name)
                break
            failing += [values.name] * (reply is not None)
    return scoring or failing[:1]


def _glance(values: pl.Series) -> Iterable[Any]:
    """The first cells that may hold output. Bad replies may come before the first good one."""
    if values.dtype == pl.String:
        values = values.filter(values.str.contains(_MAY_BE_OUTPUT))
    elif not values.dtype.is_nested():
        return ()
    return map(parsed, values.drop_nulls().head(_GLANCE).to_list())


def _is_list(table: Table, column: str) -> bool:
    return any(isinstance(parsed(cell), list) for cell in table.frame[column].drop_nulls().head(1).to_list())


def holds_replies(table: Table) -> bool:
    """Whether the scores are a language model's tokens, which name no classes of their own."""
    return any(not any(map(pairs_of, _glance(table.frame[column]))) for column in output_columns(table))


def _reply(cell: Any) -> Reply:
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return EMPTY
    return read_reply(parsed(cell)) or f"the cell holds {quote(cell)}, which is no reply. Give the API's reply."
