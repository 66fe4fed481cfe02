"""The charts of a plan."""

from typing import TYPE_CHECKING

import numpy as np

from .._base.words import counted
from ..workflows.plan._summary import Breakdown, Reliability, TeamSummary
from ._charts import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, as_percent, banded, label, whiskers
from ._document import Chart, Cursor
from ._figures import draw_reliability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STAGES = {"logged": "The model, as logged", "recalibrated": "The model, recalibrated", "team": "The team, after a vote"}

_LINES = {"threshold": (RED, "--"), "delegate": (GREEN, "-."), "consult": (BLUE, "-")}
_POINTS = {"model": (INK, "s"), "human": (ORANGE, "D"), "combine": (PURPLE, "o")}


def curve_chart(plan: TeamSummary) -> Chart:
    what = "Wrong answers" if plan.measure == "error" else "Cost per item"

    def draw(axes: "Axes") -> None:
        for curve in plan.curves:
            colour, dashes = _LINES[curve.strategy]
            banded(axes, curve.shares, curve.cost, curve.strategy.capitalize(), colour, linestyle=dashes, linewidth=2)
        for row in plan.recommended.strategies:
            if row.strategy in _POINTS:
                colour, marker = _POINTS[row.strategy]
                name = {"model": "Model alone", "human": "Reviewers alone"}.get(row.strategy, "Combine")
                whiskers(axes, [row.review_share], [row.cost], name, colour, marker=marker, markersize=7)
        axes.set(xlabel="Share of items reviewed", ylabel=what, xlim=(-0.02, 1.02))
        as_percent(axes.xaxis)
        known = [cost.high for curve in plan.curves for cost in curve.cost if cost.estimate is not None]
        floor = min(0, min(cost.low for curve in plan.curves for cost in curve.cost))
        if max(known) > floor:
            # Bounds can reach far above everything that is known, and would flatten it.
            axes.set_ylim(floor, min(axes.get_ylim()[1], floor + 1.6 * (max(known) - floor)))
        if plan.measure == "error":
            as_percent(axes.yaxis)

    bounded = any(cost.estimate is None for curve in plan.curves for cost in curve.cost)
    return Chart(
        f"{what} against share reviewed",
        "Lower is better. Each line reviews that share of items, in its own order, whether or not it pays. Bands are "
        "95% intervals; strategies are compared on the same items, so they can differ clearly where bands overlap."
        + " Where a line ends, only bounds are known."
        * bounded,
        draw,
        [Cursor([choice.budget for choice in plan.by_budget])],
        height=3.7,
    )


def strength_chart(breakdown: Breakdown) -> Chart:
    groups = breakdown.groups

    def draw(axes: "Axes") -> None:
        at = np.arange(len(groups))
        whiskers(axes, (at - 0.16).tolist(), [g.model_error for g in groups], "Model", INK, sideways=True, marker="s")
        whiskers(axes, (at + 0.16).tolist(), [g.human_error for g in groups], "Reviewers", ORANGE, sideways=True)
        for place, group in enumerate(groups):
            if group.stronger != "unclear":
                colour = INK if group.stronger == "model" else ORANGE
                axes.plot(
                    1.03, place, "*", color=colour, markersize=11, transform=axes.get_yaxis_transform(), clip_on=False
                )
        axes.set_yticks(at, [f"{label(group.group)} ({group.n_reviewed:,})" for group in groups], fontsize=9)
        axes.set(xlabel="Wrong answers", xlim=(0, None), ylim=(len(groups) - 0.5, -0.5))
        axes.grid(axis="y", visible=False)
        axes.locator_params(axis="x", nbins=4)
        as_percent(axes.xaxis)

    more = f" {counted(breakdown.n_left_out, 'smaller group is', 'smaller groups are')} left out."
    caption = "Counts of reviewed items are in brackets." + more * (breakdown.n_left_out > 0)
    return Chart(f"By {breakdown.by}", caption, draw, height=max(2.4, 0.8 + 0.27 * len(groups)))


def reliability_chart(stage: Reliability, lowest: float) -> Chart:
    def draw(axes: "Axes") -> None:
        draw_reliability(axes, stage.confidence, stage.accuracy, GREY if stage.stage == "logged" else BLUE, lowest)
        axes.set_xlabel("Stated confidence", fontsize=12)
        axes.set_ylabel("Share right", fontsize=12)
        axes.tick_params(labelsize=12)

    unit = "vote" if stage.stage == "team" else "item"
    caption = f"{counted(sum(stage.counts), unit)} in {counted(len(stage.counts), 'bin')}, with 95% intervals."
    return Chart(STAGES[stage.stage], caption, draw, height=3.7)
