"""What the summaries of all plans share: their first fields, and their way of stating a cost or a gain."""

from abc import abstractmethod
from typing import Any, Literal, TypeAlias

from pydantic import Field

from ..._base.errors import quote
from ..._base.words import Format, amount, percent, points, share
from ...diagnostics._people import Assistance, ReviewerAccuracy
from ...evaluation._inputs import Counts, Measure, Request
from ...evaluation._recommendation import Performance
from ...evaluation._succession import Succession
from ...stats._intervals import IntervalOrBounds
from .._document import Document, Tile
from .._figures import in_full
from .._summary import VerbSummary

CostUnit: TypeAlias = Literal["error", "cost", "profit"]
"""How costs are shown. Where some are negative, reports speak of profit, which is the cost with its sign turned."""


class PlanSummary(VerbSummary):
    """What every plan.json begins with, whatever its kind.

    A workflow fills in the figures, and the `in_words` of its kind adds the sentences.
    """

    verdict: str = ""
    explanation: str = ""
    warnings: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    certified: bool | None = None
    """Null where no guarantee was asked for."""
    budget: float | None
    review_cost: float
    measure: Measure
    """What was minimised. Without costs, stakes or a review cost, the cost is the error rate."""
    recommended: Performance | None
    """Null where a guarantee cannot be given."""
    strategies: list[Performance]
    source: str
    counts: Counts
    classes: list[str]
    reviewers: list[ReviewerAccuracy] = Field(default_factory=list)
    assistance: Assistance | None = None
    incumbent: Succession | None = None
    """The live policy against this plan's, where one was given. The other fields describe the new policy."""

    @abstractmethod
    def document(self) -> Document:
        """The summary, laid out."""


def restated(request: Request) -> dict[str, Any]:
    """The fields of a summary that only restate the request."""
    terms = {"budget": request.budget, "review_cost": request.review_cost, "measure": request.measure}
    return terms | {
        "source": request.log.items.table.name,
        "counts": request.counts,
        "classes": list(request.log.classes),
    }


def cost_format(unit: CostUnit) -> Format:
    return percent if unit == "error" else amount


def gain_format(unit: CostUnit) -> Format:
    return points if unit == "error" else amount


def in_unit(cost: IntervalOrBounds, unit: CostUnit) -> IntervalOrBounds:
    """A cost as it is shown: with its sign turned, where that is as a profit."""
    if unit != "profit":
        return cost
    middle = None if cost.estimate is None else 0 - cost.estimate
    return cost.model_copy(update={"estimate": middle, "low": 0 - cost.high, "high": 0 - cost.low})


def level(cost: IntervalOrBounds, unit: CostUnit) -> str:
    if unit == "error":
        return in_full(cost, percent, " wrong answers")
    return f"a {unit} per item of {in_full(in_unit(cost, unit), amount)}"


def saving(gain: IntervalOrBounds, unit: CostUnit) -> str:
    return in_full(gain, gain_format(unit), " points" * (unit == "error"))


def review_tile(review_share: float, budget: float | None) -> Tile:
    return Tile(
        "Items reviewed", share(review_share), "no budget limit" if budget is None else f"budget {share(budget)}"
    )


def split_unit(request: Request) -> str:
    """What is never split across folds."""
    return "item" if request.wanted.cluster is None else quote(request.wanted.cluster)
