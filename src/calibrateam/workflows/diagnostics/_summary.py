"""The team diagnostics, as they appear in JSON."""

from typing import Literal, TypeAlias

from pydantic import Field

from ..._base.stored import Stored
from ...stats._intervals import Interval

Topic: TypeAlias = Literal["vote_worth", "model_partition", "human_partition", "double_counting", "rejector", "hidden"]


class StandIn(Stored):
    """Something logged that shows a part of what the person saw."""

    name: str
    kind: Literal["column", "stated_confidence", "other_votes"]
    gap: Interval
    matters: bool


class TemperatureSweep(Stored):
    """Log loss by the temperature of the recalibrated model: alone, and multiplied by the confusion matrix."""

    temperatures: list[float]
    model: list[Interval]
    team: list[Interval]
    model_best: float
    team_best: float
    cost: Interval
    """What the product loses at the model's best temperature, against its own."""


class Reversal(Stored):
    """Items in one cell on which the member that the rule passes over is the better one."""

    cell: str
    stronger: Literal["model", "human"]
    n_items: int
    n_votes: int
    model_error: Interval
    human_error: Interval
    regret: Interval
    """The mistakes that following the better one would avoid, as a share of all items."""


class BoundaryItem(Stored):
    item: str
    goes_to: Literal["model", "human"]
    """Who is taken to be better while the hidden columns are not seen."""
    model_confidence: float
    human_accuracy: float
    expected_gain: float
    """The mistakes that seeing them is expected to avoid on this item."""


class Boundary(Stored):
    """The items on which collecting the hidden columns would pay, best first."""

    n_items: int
    share: float
    gain: Interval
    """What collecting them for just these items avoids, out of sample, as a share of all items."""
    items: list[BoundaryItem]
    """Fewer than `n_items` where those are very many."""


class Diagnosis(Stored):
    """One question about a team, answered out of sample."""

    topic: Topic
    question: str
    answer: str
    """A few words."""
    matters: bool
    """Whether a fault was found that is beyond chance and large enough to act on."""
    measure: str
    effect: Interval
    """A share: of the log loss for `vote_worth`, and of the items for the others."""
    n_items: int
    n_votes: int
    finding: str
    advice: str
    effect_by_confidence: Interval | None = None
    """The same loss where the model is scored by its confidence, as the paper's Eqs. 5 and 7 do."""
    stand_ins: list[StandIn] = Field(default_factory=list)
    shared_mistakes: Interval | None = None
    """The share of items on which both give the same wrong answer, less what independence implies."""
    sweep: TemperatureSweep | None = None
    reversals: list[Reversal] = Field(default_factory=list)
    boundary: Boundary | None = None
