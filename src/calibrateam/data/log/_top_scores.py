"""Reading scores that are only the top class and a confidence in it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Floats, Ints
from ..._base.errors import listing, quote
from .._labels import Names, in_natural_order, labels_seen, read_labels, spelling
from .._table import Table
from ._score_forms import Labels, ScoreForm, Scores, check_count, read_probabilities

_NO_ANSWER = "Where the model gave no usable answer, put any class with the confidence 0, or drop the row."


def read_top_only(
    table: Table,
    prediction: str,
    confidence: str,
    out_of: int,
    labels: Labels,
    classes: Sequence[str] | None,
    notes: list[str],
) -> Scores:
    """Encode the top class and its confidence as a row of probabilities, level over the other classes.

    The level part is no claim: where the rest of the probability lies is learned from the log.
    """
    is_new = classes is None
    if classes is None:
        predicted = labels_seen(table, [prediction], sure=True)
        known = {spelling(label) for label in predicted}
        others = [label for label in labels() if spelling(label) not in known]
        check_count(table, len(predicted) + len(others), prediction)
        classes = in_natural_order(predicted + others)
        if len(predicted) > 1 and len(others) > 1 and len(others) == len(labels()):
            problem = f"the predictions are {listing(predicted)}, but the truth and the votes are {listing(others)}."
            raise table.error(f"{problem} Give each class one name.", prediction)
        if others:
            notes.append(
                f"The model never predicts {listing(others)}; check that these are classes, not typos or votes that "
                "--abstentions should declare."
            )
        if len(classes) < 2:
            raise table.error(f"the only label is {listing(classes)}. A log needs two classes or more.", prediction)
    if not table.holds_numbers(confidence):
        words = table.text(confidence).drop_nulls().unique().sort()
        if not words.str.contains(r"\d").any():
            raise table.error(
                f"the confidences are words: {listing(words)}. Replace them by numbers in the same order, such as 0.6, "
                "0.8 and 0.95. Only their order matters much, since plan recalibrates them.",
                confidence,
            )
    top = read_labels(table, prediction, Names(classes), notes, hint=f". {_NO_ANSWER}")
    stated, k = _confidences(table, confidence, out_of), len(classes)
    if (top == MISSING).any():
        raise table.error(f"the prediction is empty. Fill it in. {_NO_ANSWER}", prediction, int(top.argmin()))
    if k == 2 and is_new and _is_of_one_class(top, stated):
        problem = "this is below 0.5 just where one class is predicted, so it must be the other's probability."
        name = classes[top[stated.argmax()]]
        raise table.error(f"{problem} Say so with --columns {quote(f'p_{name}={confidence}', 200)}.", confidence)
    if k > 2:
        notes.append(
            "The log has only the model's top class and confidence, so nothing says which class it ranks second."
        )
    form: ScoreForm = "top" if k > 2 else "distribution"
    return Scores(tuple(classes), levelled(top, stated, k), form, [prediction, confidence], "prediction", (), out_of)


def _is_of_one_class(top: Ints, stated: Floats) -> bool:
    """0.5 suits either reading, and 0 also stands for no answer."""
    telling = (stated != 0.5) & (stated > 0)
    top, is_low = top[telling], stated[telling] < 0.5
    return min(int(top.sum()), len(top) - int(top.sum())) >= 5 and len(np.unique(top ^ is_low)) == 1


def _confidences(table: Table, column: str, out_of: int) -> Floats:
    values = table.numbers(column)
    if np.isnan(values).any():
        problem = "the confidence is empty. Put 0 if the model gave none, or drop the row."
        raise table.error(problem, column, int(np.isnan(values).argmax()))
    if out_of == 1 and not ((values > 1 + 1e-6) & (values <= 100)).any():
        return read_probabilities(table, column)
    if out_of == 100 and table.frame[column].dtype == pl.String:
        values = np.where(table.text(column).str.ends_with("%").fill_null(False), 100 * values, values)
    if (bad := ~((values >= 0) & (values <= out_of))).any():
        remedy = f"If these are percentages, say --columns {quote(f'confidence_percent={column}', 200)}."
        problem = f"this is not a confidence from 0 to {out_of}. {remedy if out_of == 1 else 'Correct the cell.'}"
        raise table.error(problem, column, int(bad.argmax()))
    return values / out_of


def levelled(top: Ints, stated: Floats, k: int) -> Floats:
    """Rows of k probabilities, with the stated one for the top class and equal ones for the rest."""
    # A confidence below 1 / classes must still leave the prediction on top, and keep its rank.
    held = np.maximum(stated, 1 / k + 1e-3 * (stated + 1e-3))
    probs: Floats = ((1 - held) / (k - 1))[None].repeat(k, axis=0).T
    probs[np.arange(len(top)), top] = held
    return probs
