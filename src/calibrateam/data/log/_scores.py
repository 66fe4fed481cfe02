"""Reading the model's scores, in whichever form the table has them."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Floats, Ints, sum_tolerance
from ..._base.errors import listing, quote
from ...stats._softmax import blocks, softmax
from .._cells import is_plain
from .._labels import Names, found_among, in_natural_order, labels_seen, read_labels, spelling
from .._layout import Layout, find_column
from .._table import Table

ScoreForm: TypeAlias = Literal["distribution", "top"]
"""A probability for every class, or only the top class and its confidence."""

Labels: TypeAlias = Callable[[], list[str]]
"""Lists the labels that the truth and the votes use, which few forms of scores need."""

Prefix: TypeAlias = Literal["p_", "logit_"]

MAX_CLASSES = 10_000
_OF_A_MODEL = re.compile(r"(.+?)_(?:prediction|rating|score|output|(?:p|logit)_.+)", re.IGNORECASE)
_PREDICTED = re.compile(r"(?:y_?)?pred(?:icted)?(?:[_ ]?(?:label|class))?|model[_ ]label", re.IGNORECASE)
_MANY_CELLS = 20_000_000
_FEWEST_ROWS_A_CLASS = 10


@dataclass(frozen=True)
class Scores:
    classes: tuple[str, ...]
    probs: Floats
    """(rows, classes), column-major."""
    form: ScoreForm
    columns: list[str]
    kind: Prefix | Literal["prediction"]
    """What the columns hold. A prediction is followed by its confidence."""
    places: tuple[int, ...] = ()
    """Otherwise, the class of each."""
    out_of: int = 1
    """The number that stands for a confidence of 100%."""


def check_count(table: Table, n_classes: int, column: str | None = None) -> None:
    if n_classes > MAX_CLASSES:
        raise table.error(
            f"there are {n_classes:,} classes. At most {MAX_CLASSES:,} can be used. Merge the rare ones, and check "
            "that no ids or free text are being read as labels.",
            column,
        )


def read_probabilities(table: Table, column: str) -> Floats:
    values = table.numbers(column)
    if len(values) and not (values.min() >= 0 and values.max() <= 1):
        bad = ~((values >= -1e-9) & (values <= 1 + 1e-6))
        if bad.any():
            row = int(bad.argmax())
            if np.isnan(values[row]):
                raise table.error("the probability is empty or NaN. Fill it in, or drop the row.", column, row)
            raise table.error(
                f"{values[row]:g} is not a probability, which lies between 0 and 1. Divide percentages by 100; "
                "name columns of logits or log probabilities logit_<class>.",
                column,
                row,
            )
        return np.clip(values, 0, 1)
    return values


LOGGED = "logged_"
_PREFIXES: tuple[Prefix, ...] = ("p_", "logit_")


def own_stem(layout: Layout) -> str:
    """What the model's score columns begin with. In the output of `apply`, the plain ones are the team's."""
    return (
        LOGGED
        if layout.family(LOGGED + "p_") or any(layout.one(LOGGED + each) for each in ("prediction", "rating"))
        else ""
    )


def has_scores(layout: Layout) -> bool:
    """Whether the table has scores in ordinary columns."""
    single = [column for role in ("score", "confidence", "confidence_percent") if (column := layout.one(role))]
    by_class = own_stem(layout) or layout.family("p_") or layout.family("logit_")
    return bool(by_class) or any(map(layout.table.holds_numbers, single))


def read_scores(layout: Layout, stem: str, labels: Labels, classes: Sequence[str] | None, notes: list[str]) -> Scores:
    """Read the scores whose columns begin with `stem`. With the labels' help they define the classes, unless given."""
    table = layout.table
    for prefix in _PREFIXES:
        if columns := layout.family(stem + prefix):
            if classes is None and len(columns) == 1:
                _refuse_third_label(layout, labels())
            return _by_class(table, columns, prefix, labels, classes, notes)
    if score := layout.one(stem + "score"):
        if classes is None:
            _refuse_top_score(layout, score)
            _refuse_third_label(layout, labels())
        classes = classes or yes_and_no(labels())
        return _by_class(table, {_positive(table, score, classes): score}, "p_", labels, classes, notes)
    prediction, confidence = layout.one(stem + "prediction"), layout.one(stem + "confidence")
    if prediction and (column := confidence or layout.one(stem + "confidence_percent")):
        return read_top_only(table, prediction, column, 1 if confidence else 100, labels, classes, notes)
    whose = f"the scores of the model {quote(stem[:-1])}" if stem else "the model's scores"
    raise table.error(
        f"{whose} are missing. Give a column {stem}p_<class> or {stem}logit_<class> for each class, one column "
        f"{stem}score for two classes, or the columns {stem}prediction and {stem}confidence. If they have other "
        f"names, say so, as in --columns {stem}p_=prob_ or --columns {stem}score=risk. "
        f"{_other_ways(layout, stem)}The columns are {listing(table.columns, 30)}."
    )


def named_models(table: Table) -> list[str]:
    """The names with which some columns of answers begin."""
    found = dict.fromkeys(match[1] for column in table.columns if (match := _OF_A_MODEL.fullmatch(column)))
    return [name for name in found if name.casefold() not in ("human", LOGGED[:-1])]


def _other_ways(layout: Layout, stem: str) -> str:
    if layout.one(stem + "prediction") or layout.one(stem + "rating"):
        return "Only plan, and its policy, can also read a bare prediction or a rating, such as a decile. "
    if not stem and any(f"{name}_prob" in layout.table.columns for name in named_models(layout.table)):
        return "If this is the log of a cascade, name that with --policy, or give plan --incumbent or --prices. "
    if not stem and len(names := named_models(layout.table)) > 1:
        return f"To plan a cascade of the models {listing(names)}, give each one's price with --prices NAME=PRICE. "
    return ""


def _refuse_top_score(layout: Layout, score: str) -> None:
    """A classifier's top answer often comes as "label" and "score", and that score is not the one of class 1."""
    table = layout.table
    named = (
        find_column(table, "prediction"),
        *filter(_PREDICTED.fullmatch, table.columns),
        find_column(table, "label"),
    )
    label = next(
        (name for name in named if name and name not in layout.used and is_plain(table.frame[name].dtype)), None
    )
    is_pair = label and score == find_column(table, "score")
    if not (label and is_pair and len(table) >= 20 and ((values := table.numbers(score)) >= 0.5).all()):
        return
    by_label = pl.DataFrame({"label": table.text(label), "score": values}).group_by("label")
    spans = by_label.agg(low=pl.min("score"), high=pl.max("score")).sort("low", "high")
    # A label that is a threshold on the score, as in a queue of high risks, leaves no overlap.
    if (spans["high"].head(-1) > spans["low"].tail(-1)).any():
        raise table.error(
            f"no score is below 0.5, so this may be the confidence in {quote(label)}. If so, say --columns "
            f"prediction={label} --columns confidence={score}; if it is the probability of one class, name that "
            f"with --columns p_CLASS={score}.",
            score,
        )


def _refuse_third_label(layout: Layout, labels: list[str]) -> None:
    """One score describes two classes. Where a further label is rare, it is the one at fault."""
    table, names = layout.table, Names(labels)
    for column in filter(None, map(layout.one, ("truth", "human"))) if len(labels) > 2 else ():
        codes = found_among(table.text(column), names)
        counts = np.bincount(codes[codes != MISSING], minlength=len(labels))
        *_, third, second, first = np.argsort(counts, kind="stable")
        if 0 < counts[third] < counts[second] / 2:
            raise table.error(
                f"one score can describe two classes, but {quote(labels[third])} is a third beside "
                f"{quote(labels[first])} and {quote(labels[second])}. Leave it empty if it means not known, declare it "
                "with --abstentions if it is a vote for neither, or give a column p_<class> for each class.",
                column,
                int((codes == third).argmax()),
            )


def yes_and_no(labels: list[str]) -> tuple[str, ...]:
    seen = {spelling(label): label for label in labels}
    if seen.keys() < {"0", "1"}:
        seen = {"0": "0", "1": "1"} | seen
    return in_natural_order(seen.values())


def _positive(table: Table, score: str, classes: Sequence[str]) -> str:
    """The class of which a lone score is the probability."""
    spellings = {spelling(name): name for name in classes}
    if len(classes) != 2:
        problem = f"one score can describe two classes, but the labels are {listing(classes)}."
        raise table.error(
            f"{problem} Correct the labels, declare a vote that is no answer with --abstentions, or give a column "
            "p_<class> for each class.",
            score,
        )
    for negative, positive in (("0", "1"), ("-1", "1"), ("negative", "positive")):
        if spellings.keys() == {negative, positive}:
            return spellings[positive]
    options = " or ".join(f"--columns {quote(f'p_{name}={score}', 200)}" for name in classes)
    raise table.error(f"it is not clear which class this is the probability of. Say so with {options}.", score)


def _by_class(
    table: Table,
    columns: dict[str, str],
    prefix: Prefix,
    labels: Labels,
    classes: Sequence[str] | None,
    notes: list[str],
) -> Scores:
    if classes is None:
        classes = list(columns)
        check_count(table, len(classes))
        if len(classes) == 1:
            classes += [x for x in labels() if spelling(x) != spelling(classes[0])]
            if len(classes) != 2:
                raise table.error(
                    f"this is the only score column, which fits two classes, but the labels name "
                    f"{listing(classes)}. Give a column {prefix}<class> for each class.",
                    columns[classes[0]],
                )
        classes = in_natural_order(classes)
    placed = _place(table, columns, prefix, Names(classes))
    read = _logits if prefix == "logit_" else read_probabilities
    values = {index: read(table, column) for index, column in placed.items()}
    if len(placed) == 1:
        [(index, column)] = placed.items()
        kind = "probability" if prefix == "p_" else "log odds"
        notes.append(f"Column {quote(column)} was read as the {kind} of class {quote(classes[index])}.")
        values[1 - index] = 1 - values[index] if prefix == "p_" else np.zeros(len(table))
    used, ordered = list(placed.values()), [values[index] for index in range(len(classes))]
    probs = _normalised(table, ordered, used, notes) if prefix == "p_" else _from_logits(table, ordered, used)
    return Scores(tuple(classes), probs, "distribution", used, prefix, tuple(placed))


def _place(table: Table, columns: dict[str, str], prefix: str, classes: Names) -> dict[int, str]:
    """Each class's column. Of two classes, one may go without."""
    placed: dict[int, str] = {}
    for name, column in columns.items():
        index = classes.find(name)
        if index is None or index in placed:
            raise table.error(
                f"the classes are {listing(classes.names)}, and this column adds another. "
                "Drop the column, or plan again on a log with the new classes.",
                column,
            )
        placed[index] = column
    absent = [prefix + name for index, name in enumerate(classes.names) if index not in placed]
    if absent and len(classes.names) > 2:
        raise table.error(f"every class needs a score. Add the columns {listing(absent)}.")
    return placed


def _logits(table: Table, column: str) -> Floats:
    values = table.numbers(column)
    if np.isnan(values).any():
        row = int(np.isnan(values).argmax())
        raise table.error("the logit is empty or NaN. Fill it in, or drop the row.", column, row)
    return np.clip(values, -1e300, 1e300)


def _from_logits(table: Table, by_class: list[Floats], columns: list[str]) -> Floats:
    logits = np.array(by_class).T
    impossible = logits.max(axis=1) <= -1e300
    if impossible.any():
        problem = f"all of {listing(columns)} are minus infinity. Correct or drop the row."
        raise table.error(problem, row=int(impossible.argmax()))
    return softmax(logits)


def _normalised(table: Table, by_class: list[Floats], columns: list[str], notes: list[str]) -> Floats:
    probs, n_rescaled, furthest = np.empty((len(by_class), len(table))), 0, 0.0
    for rows in blocks(len(table), 4):
        # Added from left to right, which `sum` does not do for a lone row.
        sums = by_class[0][rows].copy()
        for column in by_class[1:]:
            sums += column[rows]
        off = np.abs(sums - 1)
        if (far := off > sum_tolerance(len(by_class))).any():
            raise table.error(
                f"the probabilities in {listing(columns)} sum to {sums[far][0]:.4g}, not 1. Check that every class has "
                "a column, and that no other column starts with p_ (--columns p_NAME= leaves one out).",
                row=rows.start + int(far.argmax()),
            )
        n_rescaled, furthest = n_rescaled + int((off > 1e-4).sum()), max(furthest, off.max())
        for column, out in zip(by_class, probs, strict=True):
            np.divide(column[rows], sums, out=out[rows])
    if n_rescaled:
        notes.append(f"The probabilities of {n_rescaled:,} rows were rescaled to sum to 1, by {furthest:.2g} at most.")
    return probs.T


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
        check_size(table, len(predicted) + len(others), prediction)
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
    stated, k = read_confidences(table, confidence, out_of), len(classes)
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


def check_size(table: Table, n_classes: int, column: str | None) -> None:
    """Two short columns become a probability for each row and class, and the work holds several such matrices."""
    cells = len(table) * n_classes
    problem = f"there are {n_classes:,} different labels in {len(table):,} rows"
    remedy = "Merge the rare classes, and check that no ids or free text are being read as labels."
    if cells > _MANY_CELLS and len(table) < _FEWEST_ROWS_A_CLASS * n_classes:
        raise table.error(f"{problem}, too few rows to learn about so many. {remedy}", column)
    if hasattr(os, "sysconf") and 3 * 8 * cells > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise table.error(f"{problem}, more than this machine's memory can hold. {remedy} Or give fewer rows.", column)


def _is_of_one_class(top: Ints, stated: Floats) -> bool:
    """0.5 suits either reading, and 0 also stands for no answer."""
    telling = (stated != 0.5) & (stated > 0)
    top, is_low = top[telling], stated[telling] < 0.5
    return min(int(top.sum()), len(top) - int(top.sum())) >= 5 and len(np.unique(top ^ is_low)) == 1


def read_confidences(table: Table, column: str, out_of: int) -> Floats:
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
