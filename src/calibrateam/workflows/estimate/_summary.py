"""The figures of an estimate, as they appear in estimate.json."""

from typing import Literal, TypeAlias

from ..._base.stored import Stored
from ...policy._strategies import Strategy
from ...report._summary import VerbSummary
from ...stats._intervals import Interval

Basis: TypeAlias = Literal["label-free", "corrected", "realised"]
"""What an estimate rests on: the scores alone, those and some truth, or the truth of every item."""


class Figure(Stored):
    """One metric, with 95% intervals for its real value on the same items. None where it cannot be told."""

    estimate: float | None
    """The best that is known, on the slice's basis."""
    low: float | None
    high: float | None
    label_free: float | None
    """What the scores and the reference say, whatever truth the new items have."""
    label_free_low: float | None
    label_free_high: float | None
    realised: float | None

    @property
    def best(self) -> Interval | None:
        return _interval(self.estimate, self.low, self.high)

    @property
    def unaided(self) -> Interval | None:
        return _interval(self.label_free, self.label_free_low, self.label_free_high)


def _interval(estimate: float | None, low: float | None, high: float | None) -> Interval | None:
    return None if estimate is None or low is None or high is None else Interval(estimate=estimate, low=low, high=high)


class Slice(Stored):
    """Some of the new items."""

    name: str
    """Words such as "all items", "2024-03" or "language = fr"."""
    n_items: int
    n_effective: float
    """The items over their clusters' size, weighted by size. Without clusters, `n_items`."""
    n_truths: int
    n_reviewed: int
    n_to_ask: float
    basis: Basis
    contradicted: bool
    """Whether the truth that has arrived is at odds with the label-free figures."""
    metrics: dict[str, Figure]

    @property
    def spoken(self) -> str:
        """The name inside a sentence."""
        return self.name.replace("week of", "the week of") if isinstance(self, Chunk) else self.name


class Chunk(Slice):
    chunk: int
    """From 0. Chunks without items keep their numbers."""
    shifted: bool
    """Whether the scores differ from the reference's, or the features lie outside it."""


class Group(Slice):
    by: str
    group: str


class Confusion(Stored):
    """How many items of one true class got one answer."""

    truth: str
    answer: str
    count: Figure


class EstimateSummary(VerbSummary):
    kind: Literal["estimate"] = "estimate"
    source: str
    reference: str | None
    subject: Literal["model", "team"]
    strategy: Strategy | None
    """The policy's. None for the model alone."""
    positive_class: str | None
    """The class whose precision, recall and F1 are shown. None where they are means over the classes."""
    period: str | None
    chunk_rows: int | None
    overall: Slice
    chunks: list[Chunk]
    groups: list[Group]
    classes: list[str]
    actions: list[str]
    by_class: dict[str, dict[str, Figure]]
    """Each class's precision, recall and F1, over all items."""
    confusion: list[Confusion]
    """Every cell of a small matrix, and the commonest mistakes of a large one."""
