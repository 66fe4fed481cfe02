"""The charts of an estimate."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._base.errors import quote
from ..monitoring._metrics import RATIOS
from ..stats._intervals import Interval
from ..workflows.estimate._summary import Chunk, EstimateSummary, Figure
from ._charts import BLUE, INK, ORANGE, as_percent, label, whiskers
from ._document import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NAMES = {
    "error": "Wrong answers",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "cost": "Cost per item",
    "review_share": "Reviewed",
}
"""The metrics that a report shows."""

_MOST_MARKS = 120


def title_of(summary: EstimateSummary, metric: str) -> str:
    """A metric's name, with the class that it is of."""
    if metric not in RATIOS:
        return NAMES[metric]
    if summary.positive_class is None:
        return f"{NAMES[metric]}, mean of {len(summary.classes):,} classes"
    return f"{NAMES[metric]} of {quote(summary.positive_class, 24)}"


def chunk_chart(summary: EstimateSummary, metric: str) -> Chart:
    chunks, unit = summary.chunks, summary.period or "chunk"

    def draw(axes: "Axes") -> None:
        small = len(chunks) > _MOST_MARKS
        _shade(axes, chunks)
        free = [(chunk.chunk, figure) for chunk in chunks if (figure := chunk.metrics[metric].unaided)]
        if free:
            _steps(axes, free, "Share reviewed" if metric == "review_share" else "Label-free estimate")
        for basis, name, marker in (("corrected", "Corrected by some truth", "D"), ("realised", "Realised", "o")):
            shown = [(c.chunk, best) for c in chunks if c.basis == basis and (best := c.metrics[metric].best)]
            if shown and metric != "review_share":
                at, figures = zip(*shown, strict=True)
                whiskers(axes, at, figures, name, INK, marker=marker, markersize=1.5 if small else 3.5)
        axes.set(xlim=(chunks[0].chunk - 0.5, chunks[-1].chunk + 0.5), ylabel=NAMES[metric])
        axes.grid(visible=False, axis="x")
        _ticks(axes, summary)
        if metric == "cost":
            axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        else:
            as_percent(axes.yaxis)

    caption = f"{title_of(summary, metric)} in each {unit}."
    caption += " The band is the 95% interval for the real figure." * (metric != "review_share")
    return Chart(f"{NAMES[metric]} by {unit}", caption, draw)


def _steps(axes: "Axes", figures: list[tuple[int, Interval]], name: str) -> None:
    """A level for each chunk, with a break where there are no items."""
    rows: list[tuple[float, ...]] = []
    for at, figure in figures:
        if rows and rows[-1][0] != at - 0.5:
            rows.append((np.nan,) * 4)
        rows += [(at + side, figure.estimate, figure.low, figure.high) for side in (-0.5, 0.5)]
    x, middle, low, high = np.array(rows).T
    axes.fill_between(x, low, high, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(x, middle, color=BLUE, linewidth=1.5, label=name)


def _shade(axes: "Axes", chunks: Sequence[Chunk]) -> None:
    if shifted := [(chunk.chunk - 0.5, 1.0) for chunk in chunks if chunk.shifted]:
        style = {"transform": axes.get_xaxis_transform(), "linewidth": 0, "label": "Unlike the reference"}
        axes.broken_barh(shifted, (0, 1), color=ORANGE, alpha=0.2, antialiased=False, **style)  # type: ignore[arg-type]


def _ticks(axes: "Axes", summary: EstimateSummary) -> None:
    from matplotlib.ticker import MaxNLocator

    chunks, wide = summary.chunks, axes.figure.bbox.width / axes.figure.dpi > 6
    if summary.chunk_rows is not None:
        axes.xaxis.set_major_locator(MaxNLocator(10 if wide else 5, integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlabel(f"Chunk of {summary.chunk_rows:,} rows")
        return
    most, ticks = (5 if wide else 2) + (summary.period in ("month", "quarter", "year")), [chunks[0]]
    for chunk in chunks:
        if chunk.chunk - ticks[-1].chunk > (chunks[-1].chunk - chunks[0].chunk) / (most + 0.5):
            ticks.append(chunk)
    texts = [chunk.name.removeprefix("week of ").replace(" ", "\n") for chunk in ticks]
    axes.set_xticks([chunk.chunk for chunk in ticks], texts)
    axes.set_xlabel("Week beginning" if summary.period == "week" else "")


def list_chart(title: str, rows: Sequence[tuple[str, Figure]]) -> Chart:
    """Rates one below the other: label-free and, where there is truth, with it."""

    def draw(axes: "Axes") -> None:
        informed = [(at, f.best) for at, (_, f) in enumerate(rows) if f.best and f.best != f.unaided]
        free = [(at, f.unaided) for at, (_, f) in enumerate(rows) if f.unaided]
        apart = 0.14 * bool(informed)
        for shown, name, colour, offset in (
            (free, "Label-free estimate", BLUE, -apart),
            (informed, "With the truth that has arrived", INK, apart),
        ):
            if shown:
                whiskers(axes, [at + offset for at, _ in shown], [f for _, f in shown], name, colour, sideways=True)
        axes.set_yticks(range(len(rows)), [label(name) for name, _ in rows])
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.grid(visible=False, axis="y")
        as_percent(axes.xaxis)
        axes.locator_params(axis="x", nbins=5)

    return Chart(title, "Each line is a 95% interval for the real figure.", draw, height=0.9 + 0.33 * len(rows))
