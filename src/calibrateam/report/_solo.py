"""The layout of the report on a log without votes."""

from typing import TYPE_CHECKING

from .._base.errors import quote
from .._base.words import Format, amount, counted, percent, points, share
from ..workflows.plan._summary import Outcome
from ..workflows.solo._summary import Rung, SoloSummary
from ..workflows.solo._words import in_unit, probability
from ._charts import BLUE, RED, as_percent, banded
from ._document import Block, Cell, Chart, Document, Grid, Paragraph, Section, Tile
from ._figures import cell, tile
from ._team import subtitle
from ._threshold_views import Wording, profit_charts, profit_view, roc_view

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RULES = {
    "model": "recalibrated",
    "human": "assumed right",
    "threshold": "scores as logged",
    "abstain": "where a review saves most",
}
_RUNGS = {
    "none": Cell("No model", "one answer for every item"),
    "logged": Cell("The scores as logged", "adds the model's discrimination"),
    "recalibrated": Cell("Recalibrated", "repairs calibration"),
    "enriched": Cell("With features and further models", "repairs groups, and adds discrimination"),
    "perfect": Cell("A perfect model", "the most that discrimination could add"),
}
_MOST_ACTIONS = 20


def document(plan: SoloSummary) -> Document:
    words = _wording(plan)
    table = _strategies(plan, words)
    return Document(
        title="How to decide from your model's scores",
        subtitle=subtitle(plan.source, plan.counts, len(plan.classes)),
        verdict=plan.verdict,
        explanation=plan.explanation,
        warnings=plan.warnings,
        tiles=_tiles(plan, words),
        sections=[
            Section("Calibration: can the estimate be trusted?", [_promise(plan), profit_view(plan.sweeps, words)]),
            Section("Discrimination: how well can any threshold do?", [_ranking(plan), roc_view(plan.sweeps, words)]),
            Section("What each repair is worth", [_rungs(plan, words)]),
            Section("What reviews buy", [_review_chart(plan, words), table] if plan.curves else []),
            Section("The answers that the policy gives", _actions(plan)),
        ],
        table=table,
        chart=profit_charts(plan.sweeps, words)[-1],
        notes=plan.notes,
    )


def _wording(plan: SoloSummary) -> Wording:
    if plan.threshold is None:
        score = "Chance of a wrong answer" if plan.unit == "error" else "Expected gain from a review"
        names = ("Sent to a person", "wrong answers", "right answers")
        return Wording(plan.unit, score, *names, plan.planned_step, "as planned", is_probability=plan.unit == "error")
    low, high = (f"{quote(name)} items" for name in sorted(plan.classes, key=lambda name: name == plan.watched_class))
    score, flagged = f"Probability of {quote(plan.watched_class)}", f"Given {quote(plan.flagged_action)}"
    return Wording(plan.unit, score, flagged, high, low, plan.planned_step, "from the costs")


def _gain_format(plan: SoloSummary) -> Format:
    return points if plan.unit == "error" else amount


def _tiles(plan: SoloSummary, words: Wording) -> list[Tile]:
    choice, tiles = plan.recommended, []
    if plan.threshold is not None:
        tiles.append(Tile("Threshold", probability(plan.threshold), "from the costs alone"))
    if plan.curves:
        budget = "no budget limit" if plan.budget is None else f"budget {share(plan.budget)}"
        tiles.append(Tile("Items reviewed", share(choice.review_share), budget))
    if plan.unit != "error":
        tiles.append(tile(words.quantity.capitalize(), in_unit(choice.cost, plan.unit), amount))
    if plan.unit != "profit":
        tiles.append(tile("Wrong answers", choice.error, percent))
    repair = next((rung.saving for rung in plan.rungs if rung.knowledge == "recalibrated"), None)
    name = "Points from recalibrating" if plan.unit == "error" else "Gain from recalibrating"
    return tiles + ([] if repair is None else [tile(name, repair, _gain_format(plan))])


def _promise(plan: SoloSummary) -> Paragraph:
    if plan.threshold is None:
        rule = "Each item gets its best answer, unless its doubt is above the threshold: then a person, assumed to be "
        rule += "right, decides it."
    else:
        rule = f"Items above the threshold get {quote(plan.flagged_action)}, and none is reviewed."
    if plan.assumed:
        return Paragraph(f"{rule} With no truth there is only the estimate. It is right if the scores are calibrated.")
    return Paragraph(
        f"{rule} Where scores are calibrated, the estimate follows what really happens, so you can set the threshold "
        "and forecast results without labels. Where the lines part, the scores mislead."
    )


def _ranking(plan: SoloSummary) -> Paragraph:
    what = "wrong answers above right ones" if plan.threshold is None else "one class above the other"
    return Paragraph(
        f"What a threshold can achieve depends only on how well the scores rank {what}. A recalibration that keeps "
        "their order moves the threshold along the curve, and leaves the curve where it is."
    )


def _basis(plan: SoloSummary) -> str:
    how = "As the scores expect, unchecked" if plan.assumed else "Out of sample"
    return f"{how}, on {counted(plan.counts.n_items, 'item')}, with 95% intervals."


def _rungs(plan: SoloSummary, words: Wording) -> Grid:
    gain, unit = _gain_format(plan), ", in points" * (plan.unit == "error")

    def row(rung: Rung) -> list[Cell]:
        cells = [_RUNGS[rung.knowledge], words.cell(rung.cost), cell(rung.saving, gain) if rung.saving else Cell("")]
        return cells + [cell(rung.optimism, gain) if rung.optimism else Cell("")] * (not plan.assumed)

    columns = ["Deciding by", words.quantity.capitalize(), f"Gain over the row above{unit}"]
    return Grid(
        columns + [f"Its estimate is too hopeful by{unit}"] * (not plan.assumed),
        [row(rung) for rung in plan.rungs],
        f"{_basis(plan)} No item is reviewed here. The last row is a ceiling: chance that no model can foresee "
        "puts part of it out of reach. Knowing the truth of one item in ten would gain a tenth of it.",
    )


def _strategies(plan: SoloSummary, words: Wording) -> Grid:
    def row(outcome: Outcome) -> list[Cell]:
        chosen = outcome.strategy == plan.recommended.strategy
        note = "recommended" if chosen else _RULES[outcome.strategy] if outcome.within_budget else "over budget"
        gain = Cell("") if outcome.strategy == "threshold" else cell(outcome.gain_over_threshold, _gain_format(plan))
        return [Cell(outcome.strategy, note), Cell(share(outcome.review_share)), words.cell(outcome.cost), gain]

    columns = ["Strategy", "Reviewed", words.quantity.capitalize()]
    columns.append("Gain over thresholding, in points" if plan.unit == "error" else "Gain over thresholding")
    marked = [at for at, outcome in enumerate(plan.strategies) if outcome.strategy == plan.recommended.strategy]
    return Grid(columns, [row(outcome) for outcome in plan.strategies], _basis(plan), marked=marked)


def _review_chart(plan: SoloSummary, words: Wording) -> Chart:
    styles = {"threshold": ("Least confident first", RED, "--"), "abstain": ("Greatest expected gain first", BLUE, "-")}

    def draw(axes: "Axes") -> None:
        for curve in plan.curves:
            name, colour, dashes = styles[curve.strategy]
            figures = [in_unit(cost, plan.unit) for cost in curve.cost]
            banded(axes, curve.shares, figures, name, colour, linestyle=dashes, linewidth=2)
        axes.set_xlabel("Share of items reviewed")
        as_percent(axes.xaxis)
        words.value_axis(axes)

    caption = "The person is assumed to be right. Each line reviews that share, whether or not it pays."
    return Chart(f"{words.quantity.capitalize()} against share reviewed", caption, draw)


def _actions(plan: SoloSummary) -> list[Block]:
    uses = sorted(plan.actions, key=lambda use: -use.share)[:_MOST_ACTIONS]
    rows = [[use.action, share(use.share)] for use in uses]
    columns = ["Answer", "Share of items"]
    if len(plan.classes) == 2:
        columns.append(f"Where the probability of {quote(plan.watched_class)} is")
        for row, use in zip(rows, uses, strict=True):
            row.append(" to ".join(map(probability, use.span)) if use.span else "never")
    left_out = len(plan.actions) - len(uses)
    return [Grid(columns, rows, "Before any review." + f" {left_out:,} rarer answers are left out." * (left_out > 0))]
