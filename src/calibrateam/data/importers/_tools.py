"""Recognising the export of a labelling tool or a batch of requests, and giving it the columns of a log."""

from collections.abc import Iterator
from itertools import chain

import polars as pl

from .._table import Notes, Table
from ..formats._stacking import stacked
from ._argilla import from_argilla, is_argilla
from ._hugging_face import LONE_LABEL
from ._label_studio import from_flat_label_studio, from_label_studio, is_flat_label_studio, is_label_studio
from ._mturk import from_mturk, is_mturk
from ._operation import from_operation, is_operation


def from_tools(pieces: Iterator[Table], notes: Notes) -> Iterator[Table]:
    """The pieces of one file, which an ordinary table passes unchanged."""
    first = next(pieces)
    while not len(first) and (following := next(pieces, None)) is not None:
        first = following
    pieces = chain([first], pieces)
    if is_operation(first):
        yield from_operation(stacked(list(pieces)), notes)
    elif is_label_studio(first):
        yield from_label_studio(stacked(list(pieces)), notes)
    elif is_mturk(first):
        yield from_mturk(stacked(list(pieces)), notes)
    elif is_argilla(first):
        yield from_argilla(stacked(list(pieces)), notes)
    elif is_flat_label_studio(first):
        yield from (from_flat_label_studio(piece, notes) for piece in pieces)
    elif {"custom_id", "response"} <= set(first.columns) and {"id", "error"} & set(first.columns):
        yield from (_from_batch_output(piece, notes) for piece in pieces)
    elif set(first.columns) == {"label", "score"} and first.rows.origins[0].unit != "row" and _has_named_label(first):
        yield from _from_bare_labels(first, pieces, notes)
    else:
        yield from pieces


def _has_named_label(table: Table) -> bool:
    """A label such as 1 or true beside a score is more likely the truth beside the chance of a yes."""
    return not table.take(slice(1)).holds_numbers("label")


def _from_bare_labels(first: Table, pieces: Iterator[Table], notes: Notes) -> Iterator[Table]:
    """A classifier's top labels, saved as they came. What a lone label's score means is asked later."""
    if (first.text("label") == LONE_LABEL).all():
        for piece in pieces:
            output = pl.DataFrame({"label": piece.text("label"), "score": piece.numbers("score")}).to_struct()
            yield piece.with_columns({"score": output}, "score").without(["label"])
    else:
        notes.add("Read as Hugging Face output: 'label' is the prediction, and 'score' the confidence in it.")
        yield from (piece.renamed({"label": "prediction", "score": "confidence"}) for piece in pieces)


def _from_batch_output(table: Table, notes: Notes) -> Table:
    """The output of OpenAI's Batch API, whose `response` column holds the scores."""
    named = {} if "item" in table.columns else {"custom_id": "item"}
    notes.add("Read as the output of a batch of requests" + (": 'custom_id' is the item." if named else "."))
    # A request that got no response stays, so that its item is counted and reviewed.
    if table.frame["response"].dtype == pl.String:
        table = table.with_columns({"response": table.frame["response"].fill_null('{"error": {}}')}, "response")
    return table.without(["id", "error"]).renamed(named)
