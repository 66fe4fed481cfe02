"""Two views of a moving threshold: what a score promises against what comes, and what its ranking allows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._base.words import Format, amount, percent, share
from ...diagnostics._thresholds import ThresholdSweep, is_extreme
from ...stats._intervals import IntervalOrBounds
from .._charts import BLUE, GREEN, GREY, ORANGE, RED, as_percent, banded, label
from .._document import Block, Cell, Chart, Cursor, Explorer, Grid, Panels
from .._figures import cell, live_cell
from ._summary import CostUnit, cost_format, in_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_LINES = ((BLUE, "-"), (RED, "--"), (GREEN, "-."))


def probability(value: float) -> str:
    """A threshold, with enough digits to tell it from 0 and from 1."""
    edge = min(value, 1 - value)
    return f"{value:.{2 - int(np.floor(np.log10(edge)))}f}".rstrip("0") if edge > 1e-12 else f"{value:g}"


@dataclass(frozen=True)
class SweepLabels:
    """What a sweep's numbers stand for. The sweeps of one view share their thresholds."""

    unit: CostUnit
    score: str
    """What the threshold applies to, as in "Probability of default"."""
    flagged: str
    """What happens above the threshold, as in "Refused"."""
    events: str
    """The items that should be flagged, as in "Defaulters"."""
    others: str
    start: int
    """The threshold at which the slider starts."""
    start_note: str
    is_probability: bool = True

    @property
    def quantity(self) -> str:
        return {"error": "wrong answers", "cost": "cost per item", "profit": "profit per item"}[self.unit]

    @property
    def show(self) -> Format:
        return cost_format(self.unit)

    def shown(self, costs: Sequence[float]) -> list[float]:
        return [0 - cost if self.unit == "profit" else cost for cost in costs]

    def cell(self, cost: IntervalOrBounds | None) -> Cell:
        return cell(None if cost is None else in_unit(cost, self.unit), self.show)

    def threshold(self, value: float) -> str:
        return probability(value) if self.is_probability else amount(value)

    def value_axis(self, axes: "Axes") -> None:
        axes.set_ylabel(self.quantity.capitalize())
        if self.unit == "error":
            as_percent(axes.yaxis)


def _slider(sweeps: Sequence[ThresholdSweep], words: SweepLabels, blocks: Sequence[Block]) -> Explorer:
    steps = [words.threshold(value) for value in sweeps[0].thresholds]
    steps[words.start] += f" ({words.start_note})"
    return Explorer("Threshold", steps, words.start, blocks)


def _outcomes(sweep: ThresholdSweep, words: SweepLabels) -> list[Cell]:
    return [] if sweep.realised is None else [live_cell([words.cell(cost) for cost in sweep.realised])]


def _useful_range(values: Sequence[Sequence[float]], words: SweepLabels) -> tuple[float, float]:
    """Limits that show the good thresholds closely. A very bad one, such as lending to all, may fall outside."""
    sign = 1 if words.unit == "profit" else -1
    curves = sign * np.array(values, float)
    top, bottom = curves.max(), curves.min()
    near = min(curves[:, [0, -1]].max(axis=1).min(), curves[:, words.start].min())
    if reach := max(3 * (top - near), 2 * abs(top)):
        bottom = max(bottom, top - reach)
    margin = 0.07 * (top - bottom) or 1
    low, high = sorted((sign * (bottom - margin), sign * (top + margin)))
    return float(low), float(high)


def profit_charts(sweeps: Sequence[ThresholdSweep], words: SweepLabels) -> list[Chart]:
    """For each score, on one scale: estimated and realised against the threshold."""
    lines = [words.shown(costs) for each in sweeps for costs in (each.estimated, each.at_thresholds.cost)]
    limits = _useful_range(lines, words)

    def chart(sweep: ThresholdSweep) -> Chart:
        def draw(axes: "Axes") -> None:
            if sweep.realised is not None:
                realised = [in_unit(cost, words.unit) for cost in sweep.realised]
                banded(axes, sweep.thresholds, realised, "Realised", BLUE, linewidth=2)
            estimated = words.shown(sweep.estimated)
            axes.plot(sweep.thresholds, estimated, "--", color=ORANGE, linewidth=2, label="Estimated")
            axes.set(xlabel=label(words.score), ylim=limits)
            if words.is_probability and is_extreme(sweep.thresholds[words.start]):
                axes.set_xscale("logit")
                axes.xaxis.set_major_formatter(lambda value, _: probability(value))
                axes.xaxis.get_major_locator().set_params(nbins=4)  # type: ignore[call-arg]
                axes.minorticks_off()
            axes.locator_params(axis="y", nbins=6)
            words.value_axis(axes)
            if len(sweeps) == 3:
                axes.tick_params(labelsize=12)
                for text in (axes.xaxis.label, axes.yaxis.label):
                    text.set_fontsize(12)

        caption = "The estimate is what the scores promise at each threshold."
        caption += "" if sweep.realised is None else " The realised line is what happened, with its 95% band."
        return Chart(sweep.name.capitalize(), caption, draw, [Cursor(sweep.thresholds)])

    return [chart(sweep) for sweep in sweeps]


def profit_view(sweeps: Sequence[ThresholdSweep], words: SweepLabels) -> Explorer:
    """Estimated against realised profit, or cost, as the threshold moves."""
    rows = [
        [
            Cell(sweep.name.capitalize()),
            live_cell([share(value) for value in sweep.at_thresholds.flagged]),
            live_cell([words.show(value) for value in words.shown(sweep.estimated)]),
            *_outcomes(sweep, words),
        ]
        for sweep in sweeps
    ]
    columns = ["Scores", words.flagged, f"Estimated {words.quantity}", "Realised"][: len(rows[0])]
    charts = profit_charts(sweeps, words)
    return _slider(sweeps, words, [Panels(charts, 3 if len(charts) == 3 else 2), Grid(columns, rows)])


def roc_charts(sweeps: Sequence[ThresholdSweep], words: SweepLabels) -> list[Chart]:
    """The ROC curves, and what each point on them comes to."""
    checked, traces = sweeps[0].realised is not None, [sweep.at_thresholds for sweep in sweeps]
    ends = words.shown([sweeps[0].curve.cost[0], sweeps[0].curve.cost[-1]])
    limits = _useful_range([words.shown(trace.cost) for trace in traces], words)

    def lines(axes: "Axes", points: Sequence[tuple[Sequence[float], Sequence[float]]], chance: Sequence[float]) -> None:
        axes.plot([0, 1], chance, color=GREY, linewidth=1, linestyle=":", label="Chance")
        for sweep, (x, y), (colour, dashes) in zip(sweeps, points, _LINES, strict=False):
            axes.plot(x, y, color=colour, linestyle=dashes, linewidth=2, label=label(sweep.name.capitalize()))
        as_percent(axes.xaxis)

    def draw_roc(axes: "Axes") -> None:
        lines(axes, [(each.curve.false_positive_rate, each.curve.true_positive_rate) for each in sweeps], [0, 1])
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
        as_percent(axes.yaxis)

    def draw_worth(axes: "Axes") -> None:
        lines(axes, [(each.curve.flagged, words.shown(each.curve.cost)) for each in sweeps], ends)
        axes.set(xlabel=label(words.flagged), ylim=limits)
        words.value_axis(axes)

    return [
        Chart(
            "ROC curve" if checked else "ROC curve, if calibrated",
            f"Above the threshold: the share of {words.events} (upwards) against that of {words.others} (across).",
            draw_roc,
            [Cursor(trace.false_positive_rate, trace.true_positive_rate) for trace in traces],
        ),
        Chart(
            f"{'Realised' if checked else 'Estimated'} {words.quantity} at each threshold",
            "A circle marks the threshold. Where a line leaves the chart, its circle waits at the edge.",
            draw_worth,
            [Cursor(trace.flagged, np.clip(words.shown(trace.cost), *limits).tolist()) for trace in traces],
        ),
    ]


def roc_view(sweeps: Sequence[ThresholdSweep], words: SweepLabels) -> Explorer:
    """The ROC curves of up to three scores, with the best profit, or least cost, that each allows."""
    rows = [
        [
            Cell(sweep.name.capitalize()),
            live_cell([percent(value) for value in sweep.at_thresholds.true_positive_rate]),
            live_cell([percent(value) for value in sweep.at_thresholds.false_positive_rate]),
            *_outcomes(sweep, words),
        ]
        for sweep in sweeps
    ]
    columns = ["Scores", "True positive rate", "False positive rate", f"Realised {words.quantity}"][: len(rows[0])]
    return _slider(sweeps, words, [Panels(roc_charts(sweeps, words)), Grid(columns, rows), _ceilings(sweeps, words)])


def _ceilings(sweeps: Sequence[ThresholdSweep], words: SweepLabels) -> Grid:
    rows = [[Cell(sweep.name.capitalize()), cell(sweep.auroc, "{:.3f}".format)] for sweep in sweeps]
    caption = "AUROC is the area under the ROC curve: 0.5 is chance and 1 perfect."
    if any(sweep.best is None for sweep in sweeps):
        return Grid(["Scores", "AUROC"], rows, caption)
    for row, sweep in zip(rows, sweeps, strict=True):
        row += [words.cell(sweep.best), Cell(words.threshold(sweep.best_threshold or 0))]
    best = {"error": "Fewest", "cost": "Least", "profit": "Best"}[words.unit]
    return Grid(
        ["Scores", "AUROC", f"{best} {words.quantity} that it allows", "At threshold"],
        rows,
        f"{caption} The best threshold was found from the true labels, and scored on items that did not choose it.",
    )
