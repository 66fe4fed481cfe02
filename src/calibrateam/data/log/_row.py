"""Reading one item from plain Python values, without the cost of a table.

Only ordinary values are read here. Anything else, right or wrong, is left to the reader of tables.
"""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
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
from .._layout import need_column
from .._table import Table
from ..formats._frames import from_objects
from ._ballots import CONFIDENCE_WORDS, VoteColumns
from ._log import Vocabulary, Wanted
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

    def __init__(self, table: Table, wanted: Wanted, known: Vocabulary) -> None:
        layout = wanted.layout(table)
        self._item, self._votes = layout.one("item"), VoteColumns.find(layout)
        if len(self._votes.labels) > 1 or self._votes.counts or self._votes.assisted or self._votes.stated.beliefs:
            raise UnusualError
        stems = [own_stem(layout), *(f"{name}_" for name in wanted.models)]
        self._scores = [read_scores(layout, stem, list, known.classes, []) for stem in stems]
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
        given = 0 if self._item is None else item[self._item]
        name, stake = _text(given), 1.0 if self._stake is None else _number(item[self._stake])
        if name is None or not 0 <= stake <= 1e30:
            raise UnusualError
        probs, *others = [self._probs(item, scores) for scores in self._scores]
        features = [_feature(item[key], levels) for key, levels in self._features]
        matrix = np.array([features], np.float64) if features else None
        return Row(given, name, probs, tuple(others), matrix, stake, *self._vote(item))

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
