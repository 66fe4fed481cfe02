"""Reading the model's scores, in whichever form the table has them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Floats, sum_tolerance
from ..._base.errors import listing, quote
from ...stats._softmax import blocks, softmax
from .._labels import Names, found_among, in_natural_order, spelling
from .._layout import Layout, find_column
from .._table import Table
from ._score_forms import Labels, Prefix, Scores, check_count, read_probabilities
from ._top_scores import read_top_only

LOGGED = "logged_"
_PREFIXES: tuple[Prefix, ...] = ("p_", "logit_")


def own_stem(layout: Layout) -> str:
    """What the model's score columns begin with. In the output of `apply`, the plain ones are the team's."""
    return LOGGED if layout.family(LOGGED + "p_") or layout.one(LOGGED + "prediction") else ""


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
        classes = classes or _yes_and_no(labels())
        return _by_class(table, {_positive(table, score, classes): score}, "p_", labels, classes, notes)
    prediction, confidence = layout.one(stem + "prediction"), layout.one(stem + "confidence")
    if prediction and (column := confidence or layout.one(stem + "confidence_percent")):
        return read_top_only(table, prediction, column, 1 if confidence else 100, labels, classes, notes)
    whose = f"the scores of the model {quote(stem[:-1])}" if stem else "the model's scores"
    raise table.error(
        f"{whose} are missing. Give a column {stem}p_<class> or {stem}logit_<class> for each class, one column "
        f"{stem}score for two classes, or the columns {stem}prediction and {stem}confidence. If they have other "
        f"names, say so, as in --columns {stem}p_=prob_ or --columns {stem}score=risk. "
        f"The columns are {listing(table.columns, 30)}."
    )


def _refuse_top_score(layout: Layout, score: str) -> None:
    """A classifier's top answer often comes as "label" and "score", and that score is not the one of class 1."""
    table = layout.table
    label = find_column(table, "prediction") or find_column(table, "label")
    is_pair = label and label not in layout.used and score == find_column(table, "score")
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


def _yes_and_no(labels: list[str]) -> tuple[str, ...]:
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
