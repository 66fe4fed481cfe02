"""Recognising the export of a labelling tool or a batch of requests, and giving it the columns of a log."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from .._cells import nested
from .._table import Notes, Table
from ..formats._stacking import stacked
from ._label_studio import from_label_studio, is_label_studio
from ._mturk import from_mturk, is_mturk


def from_tools(pieces: Iterator[Table], notes: Notes) -> Iterator[Table]:
    """The pieces of one file, which an ordinary table passes unchanged."""
    first = next(pieces)
    while not len(first) and (following := next(pieces, None)) is not None:
        first = following
    pieces = chain([first], pieces)
    if is_label_studio(first):
        yield from_label_studio(stacked(list(pieces)), notes)
    elif is_mturk(first):
        yield from from_mturk(first, pieces, notes)
    elif {"custom_id", "response"} <= set(first.columns) and {"id", "error"} & set(first.columns):
        yield from (_from_batch_output(piece, notes) for piece in pieces)
    elif set(first.columns) == {"label", "score"} and first.rows.origins[0].unit != "row" and _has_named_label(first):
        notes.add("Read as Hugging Face output: 'label' is the prediction, and 'score' the confidence in it.")
        yield from (piece.renamed({"label": "prediction", "score": "confidence"}) for piece in pieces)
    else:
        yield from pieces


def _has_named_label(table: Table) -> bool:
    """A label such as 1 or true beside a score is more likely the truth beside the chance of a yes."""
    return not table.take(slice(1)).holds_numbers("label")


def _from_batch_output(table: Table, notes: Notes) -> Table:
    """The output of OpenAI's Batch API, whose `response` column holds the scores."""
    named = {} if "item" in table.columns else {"custom_id": "item"}
    notes.add("Read as the output of a batch of requests" + (": 'custom_id' is the item." if named else "."))
    failed = np.array([_failed(cell) for cell in table.frame["response"].to_list()], bool)
    notes.count("Failed requests left out", table.rows, np.flatnonzero(failed))
    return table.take(np.flatnonzero(~failed)).without(["id", "error"]).renamed(named)


def _failed(cell: object) -> bool:
    response = nested(cell)
    return cell is None or (isinstance(response, dict) and response.get("status_code") not in (None, 200))
