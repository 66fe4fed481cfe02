"""The layout of the report on a guarantee."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from .._base.errors import quote
from .._base.words import amount, counted, percent, share
from ..stats._intervals import Interval
from ..workflows.guarantee._summary import GuaranteeSummary, Showing
from ..workflows.guarantee._words import exactly
from ..workflows.plan._summary import TeamSummary
from . import _team
from ._charts import BLUE, INK, RED, as_percent, banded, label, whiskers
from ._document import Block, Cell, Chart, Document, Grid, Panels, Paragraph, Section, Tile
from ._figures import cell, tile

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CHARTED = 4


def document(plan: GuaranteeSummary) -> Document:
    table, charts = _table(plan), _charts(plan)
    return Document(
        title="A guarantee for your team" if plan.certified else "This guarantee cannot be given",
        subtitle=_team.subtitle(plan.source, plan.counts, len(plan.classes)),
        verdict=plan.verdict,
        explanation=plan.explanation,
        warnings=plan.warnings,
        tiles=_tiles(plan),
        sections=[
            Section("The evidence", [table]),
            Section("What more or fewer reviews would do", _trade_off(plan, charts)),
            *(_team.members(plan.comparison) if isinstance(plan.comparison, TeamSummary) else []),
        ],
        table=table,
        chart=charts[0],
        notes=plan.notes,
        is_bad_news=not plan.certified,
    )


def _tiles(plan: GuaranteeSummary) -> list[Tile]:
    confidence = f"{exactly(plan.guarantee.confidence)} confidence"
    if not plan.certified:
        return [Tile("Guarantee", "None", f"at {confidence}"), Tile("Policy", "Not saved")]
    budget = "no budget limit" if plan.budget is None else f"budget {share(plan.budget)}"
    tiles = [Tile("Items reviewed", share(plan.rule.review_share), budget)]
    if plan.guarantee.max_error is not None:
        tiles.append(Tile("Wrong answers", f"≤ {exactly(plan.guarantee.max_error)}", confidence))
    floors = list(plan.guarantee.min_recall.items())[:_MOST_CHARTED]
    tiles += [Tile(f"Recall of {quote(name)}", f"≥ {exactly(floor)}", confidence) for name, floor in floors]
    if len(floors) == 1:
        tiles.append(tile("False alarms", plan.rule.false_alarms[floors[0][0]], percent))
    return tiles + [tile("Wrong answers", plan.rule.error, percent)] * (plan.guarantee.max_error is None)


def _table(plan: GuaranteeSummary) -> Grid:
    alone = "Model alone" + ", at your costs" * (plan.measure == "cost")
    rules = {"The policy" if plan.certified else "Most cautious rule": plan.rule}
    if plan.shortfall and plan.shortfall.attainable_rule:
        rules["The weaker guarantee"] = plan.shortfall.attainable_rule
    rules |= ({"Without favouring": plan.without_favouring} if plan.without_favouring else {}) | {
        alone: plan.model_alone
    }
    shown, promise = rules.values(), plan.guarantee
    limit = "" if promise.max_error is None else f"≤ {exactly(promise.max_error)}"
    budget = "" if plan.budget is None else f"≤ {share(plan.budget)}"
    rows: list[list[str | Cell]] = [
        ["Items reviewed", budget, *(share(each.review_share) for each in shown)],
        ["Wrong answers", limit, *(cell(each.error, percent) for each in shown)],
    ]
    for name, floor in promise.min_recall.items():
        rows += [
            [f"Recall of {quote(name)}", f"≥ {exactly(floor)}", *(cell(each.recall[name], percent) for each in shown)],
            [f"False alarms for {quote(name)}", "", *(cell(each.false_alarms[name], percent) for each in shown)],
        ]
    if plan.measure == "cost":
        rows.append(["Cost per item", "", *(cell(each.cost, amount) for each in shown)])
    caption = f"On {counted(plan.n_certifying, 'item')} kept aside for the test, with two-sided 95% intervals."
    caption += " A guarantee is one-sided, so an interval may cross its bound." * plan.certified
    caption += " False alarms are a share of the other items." * bool(promise.min_recall)
    return Grid(["", "Asked for", *rules], rows, caption)


def _chart(
    plan: GuaranteeSummary, title: str, rate_of: Callable[[Showing], Interval | None], bound: float | None
) -> Chart:
    points = [(each.review_share, rate) for each in plan.by_share if (rate := rate_of(each))]

    def draw(axes: "Axes") -> None:
        if len(points) > 1:
            banded(axes, [x for x, _ in points], [rate for _, rate in points], "Other rules", BLUE, linewidth=2)
        if own := rate_of(plan.rule):
            name = "The policy" if plan.certified else "Most cautious rule"
            whiskers(axes, [plan.rule.review_share], [own], name, INK, markersize=7)
        if bound is not None:
            axes.axhline(bound, color=RED, linestyle="--", linewidth=1.5, label="Bound")
        axes.set(xlabel="Share of items reviewed", ylabel=label(title), xlim=(-0.02, 1.02))
        as_percent(axes.xaxis)
        as_percent(axes.yaxis)

    return Chart(title, "On the certifying items, with 95% intervals.", draw)


def _charts(plan: GuaranteeSummary) -> list[Chart]:
    def of_class(name: str, floor: float) -> list[Chart]:
        return [
            _chart(plan, f"Recall of {quote(name)}", lambda rule: rule.recall[name], floor),
            _chart(plan, f"False alarms for {quote(name)}", lambda rule: rule.false_alarms[name], None),
        ]

    floors = list(plan.guarantee.min_recall.items())[:_MOST_CHARTED]
    errors = [_chart(plan, "Wrong answers", lambda rule: rule.error, plan.guarantee.max_error)]
    return errors * (plan.guarantee.max_error is not None) + [chart for floor in floors for chart in of_class(*floor)]


def _trade_off(plan: GuaranteeSummary, charts: list[Chart]) -> list[Block]:
    # The rules that are as cautious as a floor that failed give its class to nearly everything.
    if len(plan.by_share) < 2 or (plan.guarantee.min_recall and not plan.certified):
        return []
    intro = "The line shows other shares of reviews. None of them is certified."
    if plan.guarantee.min_recall:
        intro += (
            " Each favours the class as far as it must to be as safe as the marked rule, and pays in false alarms. "
            "To certify another, plan again with a budget, a bound on errors or a cost of review."
        )
    return [Paragraph(intro), Panels(charts) if len(charts) > 1 else charts[0]]
