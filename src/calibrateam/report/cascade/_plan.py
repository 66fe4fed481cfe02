"""The plan of a cascade, in words and a table."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from ..._base.errors import quote
from ..._base.words import amount, counted, joined, percent, points, share
from ...evaluation._inputs import Counts
from ...evaluation._validation import OUTER_FOLDS
from ...evaluation.cascade._validation import CascadeFindings, CascadePerformance, CascadeRequest
from ...policy._guarantee import Promise
from ...policy.cascade._cascade import PERSON
from .._charts import as_percent, label
from .._document import Chart, Document, Grid, Section
from .._figures import cell, in_full
from .._summary import VerbSummary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CascadeSummary(VerbSummary, CascadeFindings):
    """The plan.json of a cascade."""

    kind: Literal["cascade"] = "cascade"
    verdict: str = ""
    explanation: str = ""
    warnings: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    certified: bool | None = None
    """Null where no guarantee was asked for."""
    guarantee: Promise | None = None
    budget: float | None
    max_spend: float | None
    mistake_cost: float
    agree_with: str | None
    source: str
    counts: Counts
    classes: list[str]

    def in_words(self, request: CascadeRequest) -> Self:
        words = {"verdict": _verdict(self), "explanation": _explanation(self)}
        notes = [*request.log.notes, *_notes(self, request)]
        return self.model_copy(update=words | {"warnings": list(_cautions(self, request)), "notes": notes})

    @property
    def rows(self) -> list[CascadePerformance]:
        return [self.recommended, *filter(None, [self.chain]), *self.alone]

    def document(self) -> Document:
        table = Grid(
            ["Way of deciding", "Error", "Spend per item", "Mistakes plus spending"],
            [
                [_name(row), cell(row.error, percent), amount(row.spend.estimate), cell(row.cost, amount)]
                for row in self.rows
            ],
            marked=[0],
        )
        chart = Chart("Error against spend", "The cascade at other prices, beside its baselines.", self._draw)
        return Document(
            title="Cascade",
            subtitle=f"{counted(self.counts.n_items, 'item')} from {self.source}",
            verdict=self.verdict,
            explanation=self.explanation,
            warnings=self.warnings,
            tiles=[],
            sections=[Section("Compared out of sample", [table, chart])],
            table=table,
            chart=chart,
            notes=self.notes,
            is_bad_news=self.certified is False,
        )

    def _draw(self, axes: "Axes") -> None:
        for name, curve in (("cascade", self.frontier), ("threshold chain", self.chain_frontier)):
            axes.plot([point.spend for point in curve], [point.error.estimate for point in curve], label=name)
        for row in self.alone:
            axes.plot(row.spend.estimate, row.error.estimate, "o", label=label(_name(row)))
        axes.set(xlabel="Spend per item", ylabel="Error")
        as_percent(axes.yaxis)


def _name(row: CascadePerformance) -> str:
    return {"cascade": "cascade", "chain": "threshold chain", "alone": f"{row.source} alone"}[row.kind]


def _verdict(summary: CascadeSummary) -> str:
    own, best = summary.recommended, summary.best_alone
    wrong = "are wrong" if summary.agree_with is None else f"differ from those of {quote(summary.agree_with)}"
    figures = f"{in_full(own.error, percent)} of its answers {wrong}, for {amount(own.spend.estimate)} an item."
    if summary.certified is False:
        return f"The guarantee cannot be given. In the safest cascade that was tried, {figures}"
    if summary.certified:
        return f"The guarantee is certified. In this cascade, {figures}"
    gap, rival = best.extra_error, f"the best single source, {quote(best.source)}"
    if gap.low > 0:
        standing = f"is more accurate than {rival}"
    elif gap.high < 0:
        standing = f"makes {points(-gap.estimate)} points more mistakes than {rival}"
    else:
        standing = f"is about as accurate as {rival}"
    price = f", for {share(own.spend.estimate / best.spend.estimate)} of its price" if best.spend.estimate else ""
    return f"The cascade {standing}{price}: {figures}"


def _explanation(summary: CascadeSummary) -> str:
    used = [f"{quote(use.name)} {amount(use.calls, 2)}" for use in summary.sources if use.times]
    calls = f"The calls for one item are, on average: {joined(used)}. " if used else ""
    return f"{calls}Every figure is from items that the cascade was not fitted on."


def _notes(summary: CascadeSummary, request: CascadeRequest) -> Iterator[str]:
    if dropped := [quote(use.name) for use in summary.sources if not use.times]:
        yield f"Left out, for adding too little at these prices: {joined(dropped)}."
    for use in summary.sources:
        if use.failed_share:
            yield f"{quote(use.name)} gave no answer {share(use.failed_share)} of the time, and is then passed over."
        if use.name == PERSON and use.times > 1:
            yield f"Up to {use.times} people are asked about one item."
    if (
        request.aim.price_weight
        and summary.mistake_cost == 1
        and request.costs.matrix is None
        and not request.wanted.stake
    ):
        yield "A mistake was taken to cost 1, in the unit of the prices. Give another cost with --mistake-cost."


def _cautions(summary: CascadeSummary, request: CascadeRequest) -> Iterator[str]:
    if not any(use.times for use in summary.sources):
        yield (
            "No source is worth its price on these terms, so every item gets the same answer. Check that the prices "
            "and the cost of a mistake are in one unit."
        )
    for each in request.coverage:
        what = "a truth" if each.name is None else f"an answer of {quote(each.name)}"
        column = {None: "truth_prob", PERSON: "review_prob"}.get(each.name, f"{each.name}_prob")
        if each.is_estimated:
            yield (
                f"Only {share(each.share)} of the items have {what}, and their chances of it had to be estimated. The "
                f"figures hold if the choice looked only at what is in the log. Give the chances in a column {column}."
            )
        if each.name is None and each.n_without_chance:
            yield f"{counted(each.n_without_chance, 'item')} had no chance of a truth, so their mistakes are inferred."
    if summary.n_unlogged >= 1:
        yield (
            f"For {counted(round(summary.n_unlogged), 'item')} the cascade asked for an answer that had no chance of "
            "being in the log. Those were scored as paid for and failed."
        )
    if unsteady := [quote(u.name) for u in summary.sources if u.times and u.folds_kept in range(-(-OUTER_FOLDS // 2))]:
        yield f"Most folds did without {joined(unsteady)}, so other sources may serve about as well."
