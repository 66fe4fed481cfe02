"""Reading a bare label, or a rating on any rising scale, as scores that a plan can recalibrate.

The scores keep the ratings' order and claim nothing more. A rating of one of two classes becomes
sigmoid(logit(rank) + logit(base rate)), so that as many items lie above 0.5 as belong to the class.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import model_validator

from ..._base.arrays import MISSING, Floats
from ..._base.errors import listing, quote
from ..._base.stored import Stored, Vector, require
from ...stats._softmax import sigmoid
from .._labels import Names, found_among
from .._layout import Layout
from .._table import Table
from ._ballots import StatedColumns, VoteColumns
from ._scores import Labels, Scores, read_top_only, yes_and_no

_MOST_KNOTS = 201
_WORKING = "\x1fconfidence"


class RatingScale(Stored):
    """How a model's answers become scores, where it gives no probabilities."""

    form: Literal["label", "rating", "class_rating"]
    ratings: Vector
    scores: Vector
    """At those ratings, with straight lines between: of the class named, or else of the second class."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.ratings) == len(self.scores) > 0 and (np.diff(self.ratings) > 0).all(), "ratings must rise")
        require(((self.scores >= 0) & (self.scores <= 1)).all(), "a score is no probability")
        return self

    def score(self, ratings: Floats) -> Floats:
        return np.asarray(np.interp(ratings, self.ratings, self.scores))

    def roles(self) -> list[str]:
        return ["prediction"] * (self.form != "class_rating") + ["rating"] * (self.form != "label")


def rated_columns(layout: Layout, stem: str) -> dict[str, str]:
    """By role, those of a prediction and a rating; none where the model has real scores."""
    if layout.family(stem + "p_") or layout.family(stem + "logit_") or layout.one(stem + "score"):
        return {}
    if layout.one(stem + "prediction") and (layout.one(stem + "confidence") or layout.one(stem + "confidence_percent")):
        return {}
    return {role: column for role in ("prediction", "rating") if (column := layout.one(stem + role))}


def read_ratings(table: Table, column: str) -> Floats:
    """Numbers, or words from "very low" to "very high"; NaN where empty."""
    ratings = StatedColumns(column, {}).read_confidence(table, np.zeros(0, np.int64), None, "rating")
    assert ratings is not None
    if (endless := np.abs(ratings) >= 1e30).any():
        raise table.error("a rating must be a finite number. Correct the cell.", column, int(endless.argmax()))
    return ratings


def read_rated(
    layout: Layout,
    stem: str,
    labels: Labels,
    classes: Sequence[str] | None,
    scale: RatingScale | None,
    notes: list[str],
) -> tuple[Scores, RatingScale]:
    """By a policy's `scale`, or else by one that is learned here."""
    table, columns = layout.table, rated_columns(layout, stem)
    if scale is not None:
        columns = {role: layout.one(stem + role) or "" for role in scale.roles()}
        if not all(columns.values()):
            raise table.error(
                f"the policy was planned on {listing([stem + role for role in columns])}, and not on probabilities. "
                f"Give those, on the same scale. The columns are {listing(table.columns, 30)}."
            )
    prediction, rating = columns.get("prediction"), columns.get("rating")
    ratings = read_ratings(table, rating) if rating else np.zeros(len(table))
    if np.isnan(ratings).any():
        raise table.error("the rating is empty. Fill it in, or drop the row.", rating, int(np.isnan(ratings).argmax()))
    if scale is not None and rating and (outside := (ratings < scale.ratings[0]) | (ratings > scale.ratings[-1])).any():
        notes.append(
            f"In {outside.sum():,} rows, {quote(rating)} lies outside the plan's scale, from {scale.ratings[0]:g} to "
            f"{scale.ratings[-1]:g}, and was taken as its nearest end."
        )
    if prediction:
        if (empty := table.text(prediction).is_null()).any():
            raise table.error(
                "the prediction is empty. Fill it in, or drop the row.", prediction, int(empty.arg_true()[0])
            )
        scale = scale or _scale_of_confidence(ratings, prediction, rating, notes)
        stated = table.with_columns({_WORKING: pl.Series(scale.score(ratings))}, prediction)
        scores = read_top_only(stated, prediction, _WORKING, 1, labels, classes, notes)
        return replace(scores, columns=list(columns.values())), scale
    assert rating is not None
    if len(classes := classes or yes_and_no(labels())) != 2:
        problem = f"a rating alone can describe two classes, but the labels are {listing(classes) or 'all empty'}."
        raise table.error(f"{problem} Add the class that it rates, in a column {stem}prediction.", rating)
    scale = scale or _scale_of_class(layout, ratings, rating, classes, notes)
    second = scale.score(ratings)
    return Scores(tuple(classes), np.array([1 - second, second]).T, "distribution", [rating], "p_"), scale


def _ranks(ratings: Floats) -> tuple[Floats, Floats]:
    """Some of the ratings, rising, and the share of all that lie below each, with ties counting half."""
    ordered = np.sort(ratings) if len(ratings) else np.zeros(1)
    if len(knots := np.unique(ordered)) > _MOST_KNOTS:
        knots = np.unique(np.quantile(ordered, np.linspace(0, 1, _MOST_KNOTS), method="nearest"))
    return knots, (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(ordered))


def _scale_of_confidence(ratings: Floats, prediction: str, rating: str | None, notes: list[str]) -> RatingScale:
    knots, ranks = _ranks(ratings)
    notes.append(
        f"Column {quote(rating)} was read as how sure the model is of {quote(prediction)}. Only its order counts."
        if rating
        else f"Column {quote(prediction)} was read as a bare label, so all items of one class look alike. A confidence "
        "or a rating beside it would tell which to review; name one with --columns confidence=NAME or rating=NAME."
    )
    return RatingScale(form="rating" if rating else "label", ratings=knots, scores=(1 + ranks) / 2)


def _scale_of_class(
    layout: Layout, ratings: Floats, rating: str, classes: Sequence[str], notes: list[str]
) -> RatingScale:
    """The truth, or else the votes, say which class the rating rises with, and how common that is."""
    table, (knots, ranks) = layout.table, _ranks(ratings)
    columns = [*filter(None, [layout.one("truth")]), *VoteColumns.find(layout).label_columns]
    said = (found_among(table.text(column), Names(classes)) for column in columns)
    if (y := next((each for each in said if (each == 0).any() and (each == 1).any()), None)) is None:
        raise table.error(
            "a rating is no probability, and only labels of both classes can show what it means. Add truths or votes.",
            rating,
        )
    rank = np.interp(ratings, knots, ranks)
    rises, base_rate = np.sort(rank[y == 1]).mean() >= np.sort(rank[y == 0]).mean(), y[y != MISSING].mean()
    ranks = ranks if rises else 1 - ranks
    notes.append(
        f"Column {quote(rating)} was read as a rating that rises with the class {quote(classes[int(rises)])}. Only its "
        "order counts. As logged, the model is taken to name that class as often as the labels do."
    )
    log_odds = np.log(ranks / (1 - ranks)) + np.log(base_rate / (1 - base_rate))
    return RatingScale(form="class_rating", ratings=knots, scores=sigmoid(log_odds))
