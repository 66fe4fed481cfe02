"""Reading what people said of their own certainty."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._base.arrays import MISSING, Floats, Ints, sum_tolerance
from ..._base.errors import listing, quote
from ...stats._softmax import pick
from .._labels import Names, means_unknown, spelling
from .._layout import Layout
from .._table import Table

CONFIDENCE_WORDS = {"very low": 0.1, "low": 0.3, "medium": 0.5, "moderate": 0.5, "high": 0.7, "very high": 0.9}


@dataclass(frozen=True)
class StatedColumns:
    """Where a table keeps a stated confidence, or a stated probability of each class."""

    confidence: str | None
    beliefs: dict[str, str]

    @classmethod
    def find(cls, layout: Layout) -> Self:
        beliefs = layout.family("human_p_")
        return cls(None if beliefs else layout.one("human_confidence"), beliefs)

    def __bool__(self) -> bool:
        return bool(self.confidence or self.beliefs)

    def read_beliefs(self, table: Table, classes: Names) -> Floats | None:
        """(rows, classes), NaN where nothing was stated. Of two classes, one may go without a column."""
        if not self.beliefs:
            return None
        k, columns = len(classes.names), list(self.beliefs.values())
        places = [classes.find(name) for name in self.beliefs]
        if None in places or len(set(places)) != len(places) or (len(places) < k and k > 2):
            raise table.error(
                f"the stated probabilities {listing(columns)} do not match the classes, which are "
                f"{listing(classes.names)}. Give one column human_p_<class> for each."
            )
        beliefs = np.full((len(table), k), np.nan)
        for place, column in zip(places, columns, strict=True):
            beliefs[:, place] = values = table.numbers(column)
            if (bad := (values < 0) | (values > 1)).any():
                problem = f"{values[bad][0]:g} is not a probability, which lies between 0 and 1. Correct the cell."
                raise table.error(problem, column, int(bad.argmax()))
        if len(places) == 1:
            beliefs[:, 1 - (places[0] or 0)] = 1 - beliefs[:, places[0]]
        bad = ~np.isnan(beliefs).all(axis=1) & ~(np.abs(beliefs.sum(axis=1) - 1) <= sum_tolerance(k))
        if bad.any():
            problem = f"the stated probabilities {listing(columns)} do not sum to 1. Correct them, or leave all empty."
            raise table.error(problem, row=int(bad.argmax()))
        return beliefs

    def read_confidence(self, table: Table, labels: Ints, beliefs: Floats | None) -> Floats | None:
        """Each row's confidence in its own label, NaN where nothing was stated."""
        if beliefs is not None:
            return np.round(pick(beliefs, labels), 12)
        if self.confidence is None:
            return None
        if table.holds_numbers(self.confidence):
            return np.clip(table.numbers(self.confidence), -1e30, 1e30)
        text = table.text(self.confidence)
        levels = {word: CONFIDENCE_WORDS.get(spelling(word)) for word in text.drop_nulls().unique(maintain_order=True)}
        for word in (word for word, level in levels.items() if level is None and not means_unknown(word)):
            words = listing(CONFIDENCE_WORDS)
            problem = f"{quote(word)} is no confidence. Give only numbers, or only the words {words}."
            raise table.error(problem, self.confidence, int((text == word).arg_true()[0]))
        return np.array([levels.get(word) for word in text], np.float64)


def favourites(beliefs: Floats) -> Ints:
    """The class that each row of stated probabilities favours; MISSING where there is none, or a tie."""
    alone = (beliefs == beliefs.max(axis=1, keepdims=True)).sum(axis=1) == 1
    return np.where(alone, np.nan_to_num(beliefs).argmax(axis=1), MISSING)
