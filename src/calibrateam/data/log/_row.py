"""Reading one item from plain Python values, without the cost of a table.

Only ordinary values are read here. Anything else, right or wrong, is left to the reader of tables.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import isfinite, nan
from operator import add
from typing import Any

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Floats, sum_tolerance
from ..._base.errors import InputError, quote
from ..._base.forks import tables_work
from ..._base.votes import Votes
from ...stats._softmax import softmax
from .._cells import SPACE, as_text
from .._labels import Names
from .._layout import find_column, need_column
from .._table import Table
from ..formats._frames import from_objects
from ._answers import AnswerForm, Answers, ModelColumns, log_odds
from ._ballots import CONFIDENCE_WORDS, VoteColumns
from ._items import Items
from ._log import ReviewLog, Vocabulary, Wanted
from ._ratings import RatingScale, read_rated
from ._reading import read_table
from ._scores import Scores, levelled, own_stem, read_scores

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


class UnusualError(Exception):
    """A value needs the reader of tables."""


@dataclass(slots=True)
class Row:
    """One item, in arrays of one row."""

    id: Any
    name: str
    """The id as text."""
    probs: Floats
    other_probs: tuple[Floats, ...]
    features: Floats | None
    stake: float
    vote: Votes | None
    reviewed: bool


def table_of(item: Mapping[str, Any]) -> Table:
    """The item as a table of one row."""
    for key in item:
        if not isinstance(key, str):
            raise InputError(f"The item has the key {quote(key)}, which is not text. Use the names of the columns.")
    return read_table(pl.DataFrame({key: _series(key, value) for key, value in item.items()}), "the item")


def _series(key: str, value: Any) -> pl.Series:
    try:
        return from_objects([value.item() if isinstance(value, np.number | np.bool_) else value])
    except (ValueError, RecursionError) as error:
        raise InputError(f"In the item, the value of {quote(key)} cannot be read ({quote(error)}).") from None


class RowReader:
    """Reads items that have the same keys as a table which has been read without fault."""

    def __init__(self, table: Table, wanted: Wanted, known: Vocabulary, *, scored: bool = True) -> None:
        layout = wanted.layout(table)
        self._item, self._votes = layout.one("item"), VoteColumns.find(layout)
        if len(self._votes.labels) > 1 or self._votes.counts or self._votes.assisted or self._votes.stated.beliefs:
            raise UnusualError
        stems = [own_stem(layout), *(f"{name}_" for name in wanted.models)] * scored
        self._scales = [known.scales.get(name) for name in ("", *wanted.models)] * scored
        self._scores = [
            read_rated(layout, stem, list, known.classes, scale, [])[0]
            if scale
            else read_scores(layout, stem, list, known.classes, [])
            for stem, scale in zip(stems, self._scales, strict=True)
        ]
        self._classes, self._answers = Names(known.classes), Names([*known.classes, *wanted.abstentions])
        self._reviewers = Names(known.reviewers)
        self._stake = None if wanted.stake is None else need_column(table, wanted.stake, "is needed as the stake")
        self._features = [
            (
                need_column(table, each.name, "is needed as a feature"),
                None if each.levels is None else Names(each.levels),
            )
            for each in known.features
        ]

    def read(self, item: Mapping[str, Any]) -> Row:
        given, name, stake = self._id_and_stake(item)
        probs, *others = [
            self._probs(item, scores) if scale is None else self._rated(item, scores, scale)
            for scores, scale in zip(self._scores, self._scales, strict=True)
        ]
        features = [_feature(item[key], levels) for key, levels in self._features]
        matrix = np.array([features], np.float64) if features else None
        return Row(given, name, probs, tuple(others), matrix, stake, *self._vote(item))

    def log(self, items: Sequence[Mapping[str, Any]], like: ReviewLog) -> ReviewLog:
        """Some distinct items without votes, as `like` was read from a table with their keys."""
        rows, places = [self.read(item) for item in items], np.arange(len(items))
        if self._votes.labels:
            raise UnusualError
        ids = pl.Series("item", [row.name for row in rows], pl.String)
        return replace(
            like,
            items=Items(like.items.table, ids, places, places, like.items.column),
            probs=np.asfortranarray(np.concatenate([row.probs for row in rows])),
            other_probs=tuple(map(np.concatenate, zip(*(row.other_probs for row in rows), strict=True))),
            unscored=np.zeros(len(rows), bool),
            truth=np.full(len(rows), MISSING),
            clusters=places,
            stake=np.array([row.stake for row in rows]),
            features=np.concatenate([row.features for row in rows]) if self._features else None,
        )

    def _id_and_stake(self, item: Mapping[str, Any]) -> tuple[Any, str, float]:
        given = 0 if self._item is None else item[self._item]
        name, stake = _text(given), 1.0 if self._stake is None else _number(item[self._stake])
        if name is None or not 0 <= stake <= 1e30:
            raise UnusualError
        return given, name, stake

    def _rated(self, item: Mapping[str, Any], scores: Scores, scale: RatingScale) -> Floats:
        rating = 0 if scale.form == "label" else _confidence(item[scores.columns[-1]])
        top = 1 if scale.form == "class_rating" else _known(item[scores.columns[0]], self._classes)
        if top is None or not abs(rating) < 1e30:
            raise UnusualError
        score = scale.score(np.array([rating]))
        if scale.form == "class_rating":
            return np.array([1 - score, score]).T
        return levelled(np.array([top]), score, len(scores.classes))

    def _probs(self, item: Mapping[str, Any], scores: Scores) -> Floats:
        k, cells = len(scores.classes), [item[key] for key in scores.columns]
        if scores.kind == "prediction":
            top, stated = _known(cells[0], self._classes), _number(cells[1]) / scores.out_of
            if top is None or not 0 <= stated <= 1:
                raise UnusualError
            return levelled(np.array([top]), np.array([stated]), k)
        if not _NUMBERS.issuperset(map(type, cells)):
            raise UnusualError
        values = [0.0] * k
        for place, cell in zip(scores.places, cells, strict=True):
            values[place] = float(cell)
        if scores.kind == "logit_":
            if not (isfinite(sum(values)) and max(map(abs, values)) < 1e300):
                raise UnusualError
            return softmax(np.array([values]))
        if len(cells) == 1:
            values[1 - scores.places[0]] = 1 - values[scores.places[0]]
        total = reduce(add, values)
        if not (abs(total - 1) <= sum_tolerance(k) and min(values) >= 0 and max(values) <= 1):
            raise UnusualError
        return np.array([[value / total for value in values]])

    def _vote(self, item: Mapping[str, Any]) -> tuple[Votes | None, bool]:
        """The vote, if there is one, and whether anybody has looked at the item."""
        if not self._votes.labels:
            return None, False
        [(human, reviewer)], stated = self._votes.labels, self._votes.stated.confidence
        confidence = None if stated is None else np.array([_confidence(item[stated])])
        if (said := _text(item[human])) is None:
            return None, False
        label, who = self._answers.find(said), None if reviewer is None else _known(item[reviewer], self._reviewers)
        if label is None:
            raise UnusualError
        if label >= len(self._classes.names):
            return None, True
        codes = np.array([0, label, MISSING if who is None else who])
        return Votes(codes[:1], codes[1:2], codes[2:], confidence), True


@dataclass(slots=True)
class CascadeRow:
    """One item with the answers that it has so far."""

    id: Any
    models: dict[str, Answers]
    reviews: Answers
    prices: dict[str, float]
    stake: float


class CascadeRowReader(RowReader):
    """The same for the items of a cascade, whose models have the given forms."""

    def __init__(
        self,
        table: Table,
        wanted: Wanted,
        classes: tuple[str, ...],
        forms: Mapping[str, AnswerForm],
        prices: Sequence[str],
    ) -> None:
        super().__init__(table, wanted, Vocabulary(classes, (), ()), scored=False)
        layout, no_rows = wanted.layout(table), wanted.layout(table.take(slice(0, 0)))
        self._models = [(ModelColumns.find(layout, name), form) for name, form in forms.items()]
        for model, form in self._models:
            if model.form not in (form, None) or layout.one(f"{model.name}_output"):
                raise UnusualError
        self._by_class = {
            model.name: read_scores(no_rows, model.stem, list, classes, [])
            for model, _ in self._models
            if model.form == "probabilities"
        }
        self._prices = {name: find_column(table, name) for name in prices}

    def read_answers(self, item: Mapping[str, Any]) -> CascadeRow:
        (given, _, stake), (vote, reviewed) = self._id_and_stake(item), self._vote(item)
        prices = {name: nan if key is None else _number(item[key]) for name, key in self._prices.items()}
        if any(price < 0 or price > 1e30 for price in prices.values()):
            raise UnusualError
        stated = nan if vote is None or vote.confidence is None else vote.confidence.item()
        reviews = _at_most_one(reviewed, None if vote is None else vote.label.item(), stated)
        models = {model.name: self._answer(item, model, form) for model, form in self._models}
        return CascadeRow(given, models, reviews, prices, stake)

    def _answer(self, item: Mapping[str, Any], model: ModelColumns, form: AnswerForm) -> Answers:
        """A failure is ordinary only where a flag says so, and nothing else is filled in."""
        failed = model.failed and item[model.failed]
        if not (failed is None or type(failed) is bool):
            raise UnusualError
        cells = [item[key] for key in model.columns if key not in (model.failed, model.chance)]
        if all(cell is None for cell in cells):
            even = np.full((1, k := len(self._classes.names)), 1 / k) if form == "probabilities" else None
            return _at_most_one(bool(failed), None, nan, even)
        if failed:
            raise UnusualError
        if form == "probabilities":
            probs = self._probs(item, self._by_class[model.name])
            return _at_most_one(True, int(probs.argmax()), log_odds(probs.max(axis=1)).item(), probs)
        label = _known(item[model.prediction], self._classes) if model.prediction else 1
        stated = _bounded(item[key]) / model.out_of if (key := model.confidence or model.rating) else nan
        if label is None or (key and not abs(stated) < 1e30) or (model.confidence and not 0 < stated <= 1):
            raise UnusualError
        return _at_most_one(True, label, log_odds(np.array(stated)).item() if model.confidence else stated)


def _at_most_one(asked: bool, label: int | None, strength: float, probs: Floats | None = None) -> Answers:
    n, codes = int(asked), np.array([0, MISSING if label is None else label])
    return Answers(codes[:n], codes[1 : 1 + n], np.full(n, strength), None if probs is None else probs[:n])


def _text(value: Any) -> str | None:
    if isinstance(value, str) and value.isprintable():
        return unicodedata.normalize("NFC", value.strip(SPACE)) or None
    if value is None or (type(value) is float and value != value):
        return None
    if type(value) is int:
        return str(value)
    if not tables_work():
        raise UnusualError
    text: str | None = as_text(_series("", value))[0]
    return text


def _known(value: Any, names: Names) -> int | None:
    return None if (text := _text(value)) is None else names.find(text)


def _number(value: Any) -> float:
    if value is None:
        return nan
    if type(value) not in _NUMBERS and type(value) is not bool:
        raise UnusualError
    return float(value)


def _bounded(value: Any) -> float:
    number = _number(value)
    return 1e30 if number > 1e30 else -1e30 if number < -1e30 else number


def _confidence(value: Any) -> float:
    return CONFIDENCE_WORDS[value] if isinstance(value, str) and value in CONFIDENCE_WORDS else _bounded(value)


def _feature(value: Any, levels: Names | None) -> float | None:
    return _bounded(value) if levels is None else _known(value, levels)
