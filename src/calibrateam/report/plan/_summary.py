"""What the summaries of all plans share: their first fields, and their way of stating a cost or a gain."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self, TypeAlias

from pydantic import Field

from ..._base.errors import quote
from ..._base.words import Format, amount, percent, points, share
from ...diagnostics._people import Assistance, ReviewerAccuracy
from ...evaluation._inputs import Counts, Measure, Request
from ...evaluation._recommendation import Performance
from ...evaluation._subgroups import Subgroups
from ...evaluation._succession import Succession
from ...evaluation._workload import Week
from ...stats._intervals import IntervalOrBounds
from .._document import Document, Section, Tile, in_paragraphs
from .._figures import in_full
from .._subgroups import SubgroupReport
from .._summary import VerbSummary
from .._workload import week_blocks, week_sentence

CostUnit: TypeAlias = Literal["error", "cost", "profit"]
"""How costs are shown. Where some are negative, reports speak of profit, which is the cost with its sign turned."""

_PROTECTING = "To protect a class, raise the cost of missing it with --costs, or set a floor with --min-recall."


class PlanSummary(VerbSummary):
    """What every plan.json begins with, whatever its kind.

    A workflow fills in the figures, and the `in_words` of its kind adds the sentences.
    """

    N_LEADING: ClassVar[int] = 1
    """How many of its own sections come before those on classes and groups."""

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
    subgroups: Subgroups | None = None
    """Rates by class and group, for the policies "team", "model" and "threshold"."""
    week: Week | None = None
    """Null where no volume was given."""

    @abstractmethod
    def document(self) -> Document:
        """The summary, laid out, but for what `full_document` adds."""

    def with_subgroups(self, subgroups: Subgroups, week: Week | None) -> Self:
        """Add those findings, and their sentences, to a summary that is in words already."""
        report, verdict, weekly = self._subgroup_report(subgroups), self.verdict, ""
        if self.certified is not False:
            verdict = f"{verdict} {report.weak_class_sentence()}".strip()
            weekly = week_sentence(week, "team") if week else ""
        words = {"verdict": verdict, "explanation": in_paragraphs(self.explanation, weekly, report.gap_summary())}
        return self.model_copy(update=words | {"subgroups": subgroups, "week": week})

    def full_document(self) -> Document:
        document = self.document()
        if self.subgroups is None:
            return document
        report = self._subgroup_report(self.subgroups)
        titles = {policy: name.capitalize() for policy, name in report.names.items()}
        sections = [Section("In a week", week_blocks(self.week, titles)), *document.sections]
        sections[1 + self.N_LEADING : 1 + self.N_LEADING] = report.sections(_PROTECTING)
        return replace(document, sections=sections, after_table=report.in_terminal())

    def _subgroup_report(self, found: Subgroups) -> SubgroupReport:
        """A rival that answers just as the policy does is left out."""
        reviewed = found.rate("team", "review_share")
        asks = bool(reviewed and reviewed.value.estimate)
        rivals = {"model": "the model alone", "threshold": "thresholding" if asks else "the scores as logged"}
        ours = "this policy" if self.incumbent is None else "the new policy"
        names = {"team": "the most cautious rule" if self.certified is False else ours}
        names |= {policy: name for policy, name in rivals.items() if found.confusion[policy] != found.confusion["team"]}
        caveat = "Here thresholding reviews as many items as the policy." * (asks and "threshold" in names)
        caveat += " All are from the items kept aside for the test." * (self.certified is not None)
        return SubgroupReport(found, names, "team", caveat.strip())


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


def gain_caption(unit: CostUnit) -> str:
    """What a column of gains holds."""
    what = "the wrong answers avoided in 100 items" if unit == "error" else "what is saved on the average item"
    return f"A gain is {what}; below 0, it is a loss."


def review_tile(review_share: float, budget: float | None) -> Tile:
    return Tile(
        "Items reviewed", share(review_share), "no budget limit" if budget is None else f"budget {share(budget)}"
    )


def split_unit(request: Request) -> str:
    """What is never split across folds."""
    return "item" if request.wanted.cluster is None else quote(request.wanted.cluster)
