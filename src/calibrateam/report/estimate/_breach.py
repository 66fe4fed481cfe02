"""What is said when an estimate lies beyond a limit that the user set."""

from typing import NamedTuple

from ..._base.errors import quote
from ..._base.words import amount, counted, percent

_BY_CLASS = ("precision", "recall", "f1")
RATE_METRICS = ("accuracy", "error", *_BY_CLASS, "review_share")
_NAMES = {"error": "the share of wrong answers", "review_share": "the share reviewed"}


class Breach(NamedTuple):
    side: str
    metric: str
    limit: float
    n_beyond: int
    n_chunks: int
    worst_chunk: str
    worst: float

    def in_words(self, positive_class: str | None, period: str | None) -> str:
        what, show = _NAMES.get(self.metric, self.metric), percent if self.metric in RATE_METRICS else amount
        if self.metric in _BY_CLASS:
            what += " (mean over classes)" if positive_class is None else f" of {quote(positive_class)}"
        where = f", at {show(self.worst)}"
        if self.n_chunks > 1:
            where = f" in {self.n_beyond:,} of {counted(self.n_chunks, period or 'chunk')}"
            where += f", and reaches {show(self.worst)} ({self.worst_chunk})"
        return f"Failed: {what} is {self.side} {show(self.limit)}{where}."
