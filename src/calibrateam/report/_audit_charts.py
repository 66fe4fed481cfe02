"""The charts of an audit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._base.errors import quote
from .._base.words import counted, percent
from ..workflows.audit._summary import AuditSummary, Diagram, Discrimination, Roc, Tested
from ._charts import BLUE, GREY, INK, RED, as_percent, banded, label, whiskers
from ._document import Chart
from ._figures import draw_reliability

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _short(count: int) -> str:
    return str(count) if count < 1000 else f"{count / 1000:.1f}k" if count < 9950 else f"{count / 1000:,.0f}k"


def reliability_chart(audit: AuditSummary, diagram: Diagram, title: str, *, with_counts: bool) -> Chart:
    """With `with_counts`, each bin's count stands at its foot. Otherwise the caption gives their range."""
    lowest = 0 if audit.positive_class else int(10 * min(*diagram.predicted, *(o.low for o in diagram.observed))) / 10
    lowest, name = min(lowest, 0.9), label(audit.positive_class or "")

    def draw(axes: "Axes") -> None:
        draw_reliability(axes, diagram.predicted, diagram.observed, BLUE, lowest)
        if audit.positive_class:
            axes.set(xlabel=f"Predicted probability of '{name}'", ylabel="Share that it was")
        else:
            axes.set(xlabel="Confidence", ylabel="Share right")
        if with_counts:
            axes.set_ylim(bottom=lowest - 0.1 * (1 - lowest))
            for predicted, count in zip(diagram.predicted, diagram.counts, strict=True):
                centre = (min(int(10 * predicted + 1e-9), 9) + 0.5) / 10
                axes.text(centre, 0.015, _short(count), transform=axes.get_xaxis_transform(), ha="center", fontsize=7.5)

    fewest, most, unit = min(diagram.counts), max(diagram.counts), "trial" if audit.subject == "team" else "item"
    sizes = counted(most, unit) if fewest == most else f"{fewest:,} to {most:,} {unit}s"
    counts = (
        f"The figures at the foot count each bin's {unit}s."
        if with_counts
        else f"{counted(len(diagram.counts), 'bin')} of {sizes}." + " Tied scores share a bin." * (most > 1.2 * fewest)
    )
    return Chart(title, f"{counts} Whiskers are 95% intervals.", draw, height=3.6)


def gap_chart(title: str, rows: Sequence[Tested], n_left_out: int) -> Chart:
    def draw(axes: "Axes") -> None:
        axes.axvline(0, color=GREY, linewidth=1, linestyle="--")
        for name, colour, marker, wanted in (("Off", RED, "D", True), ("No fault that matters", INK, "o", False)):
            if at := [place for place, row in enumerate(rows) if row.matters == wanted]:
                whiskers(axes, at, [rows[place].gap for place in at], name, colour, sideways=True, marker=marker)
        axes.set_yticks(
            np.arange(len(rows)), [f"{label(row.group or '')} ({row.n_items:,})" for row in rows], fontsize=9
        )
        axes.set(xlabel="Observed less predicted, in points", ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="y", visible=False)
        axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:.6g}")

    more = f" {counted(n_left_out, 'more group is', 'more groups are')} in the JSON." * (n_left_out > 0)
    return Chart(title, f"Counts of items are in brackets.{more}", draw, height=max(1.7, 0.9 + 0.24 * len(rows)))


def roc_chart(audit: AuditSummary, roc: Roc) -> Chart:
    name = label(audit.positive_class or "")

    def draw(axes: "Axes") -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
        axes.plot(roc.false_positive_rate, roc.true_positive_rate, color=BLUE, linewidth=2)
        if audit.positive_class:
            axes.set(xlabel="Share of the others flagged", ylabel=f"Share of '{name}' flagged")
        else:
            axes.set(xlabel="Wrong answers accepted", ylabel="Right answers accepted")
        for axis in (axes.xaxis, axes.yaxis):
            as_percent(axis)

    what = f"as {quote(audit.positive_class)}" if audit.positive_class else "by confidence"
    verb = "Flagging items" if audit.positive_class else "Accepting answers"
    return Chart("ROC curve", f"{verb} {what}, at every cutoff. The diagonal is chance.", draw, height=3.6)


def risk_chart(found: Discrimination) -> Chart:
    def draw(axes: "Axes") -> None:
        axes.axhline(found.error.estimate, color=GREY, linewidth=1, linestyle="--")
        if len(found.risk) > 1:
            banded(axes, found.coverage, found.risk, "", BLUE, linewidth=2, marker="o", markersize=3)
        else:
            whiskers(axes, found.coverage, found.risk, "", BLUE)
        axes.set(
            xlabel="Share of items kept, most confident first",
            ylabel="Wrong among them",
            xlim=(0, 1.03),
            ylim=(0, None),
        )
        for axis in (axes.xaxis, axes.yaxis):
            as_percent(axis)

    caption = f"Items kept at random are {percent(found.error.estimate)} wrong (dashed). The band is a 95% interval."
    return Chart("Risk against coverage", caption, draw, height=3.6)
