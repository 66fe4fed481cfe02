"""A plan on a log without votes: its summary, its sentences and its layout."""

from typing import TYPE_CHECKING, ClassVar, Literal, Self

from ..._base.arrays import MISSING
from ..._base.errors import quote
from ..._base.words import amount, counted, joined, percent, share
from ...diagnostics._bottleneck import AblationStep, Bottleneck
from ...diagnostics._log_checks import Caution
from ...diagnostics._thresholds import ActionShare, ThresholdSweep
from ...evaluation._inputs import Request
from ...evaluation._recommendation import CostCurve, Performance
from ...evaluation._validation import OUTER_FOLDS
from ...evaluation._without_votes import Solo
from ...stats._intervals import Interval
from .._cautions import worded
from .._charts import BLUE, RED, as_percent, banded
from .._document import Block, Cell, Chart, Document, Grid, Paragraph, Section, Tile
from .._figures import cell, tile
from .._notes import features_note, pooling_note, recalibration_note, subtitle, terms_notes, truth_note
from ._summary import CostUnit, PlanSummary, gain_caption, gain_format, in_unit, level, review_tile, saving, split_unit
from ._thresholds import SweepLabels, probability, profit_charts, profit_view, roc_view

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RULES = {
    "model": "recalibrated",
    "human": "assumed right",
    "threshold": "scores as logged",
    "abstain": "where a review saves most",
}
_KNOWLEDGE = {
    "none": Cell("No model", "one answer for every item"),
    "logged": Cell("The scores as logged", "adds the model's discrimination"),
    "recalibrated": Cell("Recalibrated", "repairs calibration"),
    "enriched": Cell("With features and further models", "repairs groups, and adds discrimination"),
    "perfect": Cell("A perfect model", "the most that discrimination could add"),
}
_MOST_ACTIONS = 20
_MOST_LISTED = 4


class SummaryWithoutVotes(PlanSummary):
    N_LEADING: ClassVar[int] = 0

    kind: Literal["solo"] = "solo"
    recommended: Performance
    has_gains: bool
    """Whether some cost is negative."""
    assumed: bool
    """Whether the figures rest on the scores being calibrated, for want of truth."""
    recalibration: str
    watched_class: str | None
    """Of two classes, the one that it costs more to miss."""
    threshold: float | None
    """With two actions as well: the probability of that class above which `flagged_action` is taken."""
    flagged_action: str | None
    actions: list[ActionShare]
    bottleneck: Bottleneck
    rungs: list[AblationStep]
    """From no model to a perfect one."""
    sweeps: list[ThresholdSweep]
    """Along that probability or, without a `threshold`, along the expected gain from a review."""
    planned_step: int
    """Which of the sweeps' thresholds is the policy's."""
    curves: list[CostCurve]

    @property
    def unit(self) -> CostUnit:
        return "profit" if self.has_gains else self.measure

    @property
    def recalibration_gain(self) -> Interval | None:
        return next((step.saving for step in self.rungs if step.knowledge == "recalibrated"), None)

    def in_words(self, request: Request, solo: Solo, cautions: list[Caution]) -> Self:
        words = {"verdict": _verdict(self), "explanation": _explanation(self), "warnings": worded(cautions)}
        return self.model_copy(update=words | {"notes": _notes(request, solo, may_ask=bool(self.curves))})

    def document(self) -> Document:
        words = _labels(self)
        table = _strategies(self, words)
        return Document(
            title="How to decide from your model's scores",
            subtitle=subtitle(self.source, self.counts, len(self.classes)),
            verdict=self.verdict,
            explanation=self.explanation,
            warnings=self.warnings,
            tiles=_tiles(self, words),
            sections=[
                Section("Calibration: can the estimate be trusted?", [_promise(self), profit_view(self.sweeps, words)]),
                Section(
                    "Discrimination: how well can any threshold do?", [_ranking(self), roc_view(self.sweeps, words)]
                ),
                Section("What each repair is worth", [_ablation(self, words)]),
                Section("What reviews buy", [_review_chart(self, words), table] if self.curves else []),
                Section("The answers that the policy gives", _actions(self)),
            ],
            table=table,
            chart=profit_charts(self.sweeps, words)[-1],
            notes=self.notes,
        )


# The sentences.


def _verdict(plan: SummaryWithoutVotes) -> str:
    choice, rule = plan.recommended, _rule(plan)
    if choice.review_share > 0:
        which = "where that saves most" if choice.strategy == "abstain" else "on which the model is least confident"
        rule = f"Have a person decide the {share(choice.review_share)} of items {which}. On the rest, {rule}"
    ifs = ["the scores are calibrated"] * plan.assumed + ["the person is always right"] * (choice.review_share > 0)
    expect = f"If {joined(ifs)}, expect" if ifs else "Expect"
    return f"{rule[0].upper()}{rule[1:]}. {expect} {level(choice.cost, plan.unit)}."


def _keeps_scores(plan: SummaryWithoutVotes) -> bool:
    return plan.recalibration == "none" and plan.rungs[-2].knowledge != "enriched"


def _rule(plan: SummaryWithoutVotes) -> str:
    logged = plan.recommended.strategy == "threshold" or plan.rungs[-2].knowledge == "logged"
    kind = "logged" if logged or _keeps_scores(plan) else "pooled" if plan.assumed else "recalibrated"
    spans = sorted((use.span, quote(use.action)) for use in plan.actions if use.span)
    if len(spans) == 1:
        return f"always choose {spans[0][1]}, which no other answer beats under either class"
    if not 0 < len(spans) <= _MOST_LISTED:
        best = "most probable class" if plan.unit == "error" else "answer of least expected cost"
        return f"choose the {best}, by the {kind} probabilities"
    (start, _), top = spans[-1]
    lower = [f"{name} from {probability(low)} up to that" for (low, _), name in spans[-2:0:-1]]
    first = f"choose {top} where the {kind} probability of {quote(plan.watched_class)} is above {probability(start)}"
    return ", ".join([first, *lower, f"and otherwise {spans[0][1]}"])


def _explanation(plan: SummaryWithoutVotes) -> str:
    """Which is the bottleneck, and what repairing each is worth."""
    each = " per item" * (plan.unit != "error")
    worth = {step.knowledge: saving(step.saving, plan.unit) + each for step in plan.rungs if step.saving}
    rest = f"a model that told the classes apart perfectly would save a further {worth['perfect']}"
    if plan.bottleneck == "unknown":
        return f"Without true labels, nothing shows whether the scores mean what they say. If they do, {rest}."
    repair = plan.recalibration_gain
    parts = [f"Recalibrating is worth {worth['recalibrated']}"]
    if repair and repair.low == repair.high == 0:
        parts = ["Recalibrating changes no decision"]
    parts += [f"the features and any further models save another {worth['enriched']}"] if "enriched" in worth else []
    finding = {
        "calibration": "The limit is calibration: the scores do not mean what they say. Recalibrating repairs that.",
        "discrimination": "The limit is how well the model tells the classes apart, which only a better model or "
        "reviews can change.",
        "both": "Two things hold these decisions back: the scores do not mean what they say, and the model cannot "
        "always tell the classes apart.",
        "unclear": "There is not enough data to tell whether recalibrating or a better model would help more.",
    }[plan.bottleneck]
    text = "; ".join([*parts, rest])
    return f"{finding} {f'Before any review, r{text[1:]}' if plan.curves else text}."


def _notes(request: Request, solo: Solo, *, may_ask: bool) -> list[str]:
    scorer, known = solo.team.scorer, request.log.truth != MISSING
    notes = terms_notes(request)
    notes.append(
        "The log has no votes, so no team was compared. If a column holds them, name it with --columns human=NAME."
        + " With --budget or --review-cost, the policy would hand some items to a person." * (not may_ask)
    )
    if not solo.truth_prob.any():
        notes += ["The features were not used, since learning from them takes a truth."] * bool(request.wanted.features)
        return notes + ["The models were pooled with equal weights."] * bool(request.wanted.models)
    if not known.all():
        notes.append(truth_note(request.log, request.wanted))
    unit = split_unit(request)
    notes += [
        f"Every figure is out of sample: the log was split {OUTER_FOLDS} ways by {unit}, and each part was decided by "
        "a recalibration fitted on the others. Ranges are 95% intervals. They hold for future items like these, if "
        "the model itself was not trained on this log.",
        recalibration_note(solo.method),
    ]
    if request.wanted.features:
        notes.append(features_note(["repair the model's calibration within groups"] * (scorer.groups is not None)))
    if request.wanted.models:
        notes.append(pooling_note(request, scorer.pool))
    return notes


# The layout.


def _labels(plan: SummaryWithoutVotes) -> SweepLabels:
    if plan.threshold is None:
        score = "Chance of a wrong answer" if plan.unit == "error" else "Expected gain from a review"
        names = ("Sent to a person", "wrong answers", "right answers")
        return SweepLabels(
            plan.unit, score, *names, plan.planned_step, "as planned", is_probability=plan.unit == "error"
        )
    low, high = (f"{quote(name)} items" for name in sorted(plan.classes, key=lambda name: name == plan.watched_class))
    score, flagged = f"Probability of {quote(plan.watched_class)}", f"Given {quote(plan.flagged_action)}"
    return SweepLabels(plan.unit, score, flagged, high, low, plan.planned_step, "from the costs")


def _tiles(plan: SummaryWithoutVotes, words: SweepLabels) -> list[Tile]:
    choice, tiles = plan.recommended, []
    if plan.threshold is not None:
        tiles.append(Tile("Threshold", probability(plan.threshold), "from the costs alone"))
    if plan.curves:
        tiles.append(review_tile(choice.review_share, plan.budget))
    if plan.unit != "error":
        tiles.append(tile(words.quantity.capitalize(), in_unit(choice.cost, plan.unit), amount))
    if plan.unit != "profit":
        tiles.append(tile("Wrong answers", choice.error, percent))
    repair = plan.recalibration_gain
    name = "Wrong answers saved by recalibrating, in 100" if plan.unit == "error" else "Gain from recalibrating"
    return tiles + ([] if repair is None else [tile(name, repair, gain_format(plan.unit))])


def _promise(plan: SummaryWithoutVotes) -> Paragraph:
    if plan.threshold is None:
        rule = "Each item gets its best answer, unless its doubt is above the threshold: then a person, assumed to be "
        rule += "right, decides it."
        if not plan.recommended.review_share:
            rule = f"This plan sends nothing to a person; the slider shows what it would bring. {rule}"
    else:
        rule = f"Items above the threshold get {quote(plan.flagged_action)}"
        if asked := plan.recommended.review_share:
            rule += (
                f". These figures are before any review: the policy also has a person decide {share(asked)} of items."
            )
        else:
            rule += ", and none is reviewed."
    if plan.assumed:
        return Paragraph(f"{rule} With no truth there is only the estimate. It is right if the scores are calibrated.")
    return Paragraph(
        f"{rule} Where scores are calibrated, the estimate follows what really happens, so you can set the threshold "
        "and forecast results without labels. Where the lines part, the scores mislead."
    )


def _ranking(plan: SummaryWithoutVotes) -> Paragraph:
    what = "wrong answers above right ones" if plan.threshold is None else "one class above the other"
    return Paragraph(
        f"What a threshold can achieve depends only on how well the scores rank {what}. A recalibration that keeps "
        "their order moves the threshold along the curve, and leaves the curve where it is."
    )


def _basis(plan: SummaryWithoutVotes) -> str:
    how = "As the scores expect, unchecked" if plan.assumed else "Out of sample"
    return f"{how}, on {counted(plan.counts.n_items, 'item')}, with 95% intervals."


def _ablation(plan: SummaryWithoutVotes, words: SweepLabels) -> Grid:
    gain, unit = gain_format(plan.unit), ", in points" * (plan.unit == "error")

    def row(step: AblationStep) -> list[Cell]:
        cells = [
            _KNOWLEDGE[step.knowledge],
            words.cell(step.cost),
            cell(step.saving, gain) if step.saving else Cell(""),
        ]
        return cells + [cell(step.optimism, gain) if step.optimism else Cell("")] * (not plan.assumed)

    columns = ["Deciding by", words.quantity.capitalize(), f"Gain over the row above{unit}"]
    return Grid(
        columns + [f"Scores promise too much by{unit}"] * (not plan.assumed),
        [row(step) for step in plan.rungs],
        f"{_basis(plan)} No item is reviewed here. The last row is a ceiling: chance that no model can foresee "
        "puts part of it out of reach. Knowing the truth of one item in ten would gain a tenth of it.",
    )


def _strategies(plan: SummaryWithoutVotes, words: SweepLabels) -> Grid:
    def row(outcome: Performance) -> list[Cell]:
        chosen = outcome.strategy == plan.recommended.strategy
        rule = _RULES["threshold" if outcome.strategy == "model" and _keeps_scores(plan) else outcome.strategy]
        note = "recommended" if chosen else rule if outcome.within_budget else "over budget"
        gain = (
            Cell("") if outcome.strategy == "threshold" else cell(outcome.gain_over_threshold, gain_format(plan.unit))
        )
        return [Cell(outcome.strategy, note), Cell(share(outcome.review_share)), words.cell(outcome.cost), gain]

    columns = ["Strategy", "Reviewed", words.quantity.capitalize()]
    columns.append("Gain over thresholding, in points" if plan.unit == "error" else "Gain over thresholding")
    marked = [at for at, outcome in enumerate(plan.strategies) if outcome.strategy == plan.recommended.strategy]
    return Grid(
        columns,
        [row(outcome) for outcome in plan.strategies],
        f"{_basis(plan)} {gain_caption(plan.unit)}",
        marked=marked,
    )


def _review_chart(plan: SummaryWithoutVotes, words: SweepLabels) -> Chart:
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


def _actions(plan: SummaryWithoutVotes) -> list[Block]:
    uses = sorted(plan.actions, key=lambda use: -use.share)[:_MOST_ACTIONS]
    rows = [[use.action, share(use.share)] for use in uses]
    columns = ["Answer", "Share of items"]
    if len(plan.classes) == 2:
        columns.append(f"Where the probability of {quote(plan.watched_class)} is")
        for row, use in zip(rows, uses, strict=True):
            row.append(" to ".join(map(probability, use.span)) if use.span else "never")
    left_out = len(plan.actions) - len(uses)
    return [Grid(columns, rows, "Before any review." + f" {left_out:,} rarer answers are left out." * (left_out > 0))]
