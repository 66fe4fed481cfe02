"""The pictures of a cascade: error against spend, and how the items flow."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base.money import Money
from ..._base.words import share
from ...evaluation.cascade._validation import CascadeFindings, Flow, FrontierPoint
from ...policy.cascade._cascade import PERSON
from .._charts import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY, as_percent, banded, label, whiskers
from .._document import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = (SKY, GREEN, PURPLE, INK)
_MARKERS = "s^Dv<>PXph"
_DONE = "#b9c1ca"
_LEAST_SHOWN = 0.001
_LEAST_NAMED = 0.02
_GAP, _BAR = 0.05, 0.07


def _colours(found: CascadeFindings) -> dict[str | None, str]:
    """The same in both pictures."""
    models = [use.name for use in found.sources if use.times and use.name != PERSON]
    return {None: _DONE, PERSON: RED} | {name: _COLOURS[at % len(_COLOURS)] for at, name in enumerate(models)}


def by_spend(frontier: Sequence[FrontierPoint]) -> list[FrontierPoint]:
    return sorted(frontier, key=lambda point: point.spend)


def error_chart(found: CascadeFindings, money: Money, wrong: str) -> Chart:
    """The axis of spending is logarithmic, and what is free stands at its left end."""
    paid = [row.spend.estimate for row in (found.recommended, *found.alone) if row.spend.estimate > 0] or [1.0]
    has_free = any(row.spend.estimate <= 0 for row in (found.recommended, *found.alone))
    least, colours = min(paid) / (8 if has_free else 1.3), _colours(found)

    # A poor source would leave no room for the differences that matter, so it is drawn at the top edge.
    used = [row for row in found.alone if row.source in colours]
    highest = 1.35 * max(min(row.error.high, 4 * found.best_alone.error.high) for row in [*used, found.best_alone])
    highest = max(highest, 1.35 * found.recommended.error.high, 0.01)

    def draw(axes: "Axes") -> None:
        own, chain = (
            [point for point in by_spend(curve) if has_free or point.spend >= least]
            for curve in (found.frontier, found.chain_frontier)
        )
        banded(axes, [max(p.spend, least) for p in own], [p.error for p in own], "cascade, at other spends", BLUE)
        if chain:
            spends, errors = [max(p.spend, least) for p in chain], [p.error.estimate for p in chain]
            axes.plot(spends, errors, color=ORANGE, linestyle="--", label="threshold chain")
        for at, row in enumerate(sorted(found.alone, key=lambda row: row.spend.estimate)):
            name, marker = f"{label(row.source or '')} alone", _MARKERS[at % len(_MARKERS)]
            colour = colours.get(row.source, GREY)
            spend, style = [max(row.spend.estimate, least)], dict[str, Any](marker=marker, markersize=6)
            if row.error.estimate <= highest:
                whiskers(axes, spend, [row.error], name, colour, **style)
            else:
                name = f"{name} ({share(row.error.estimate)}, off the top)"
                axes.plot(
                    spend,
                    [highest],
                    linestyle="none",
                    color=colour,
                    label=name,
                    fillstyle="none",
                    clip_on=False,
                    **style,
                )
        planned = found.recommended
        style = {"marker": "*", "markersize": 15, "markeredgecolor": "white", "zorder": 5}
        whiskers(axes, [max(planned.spend.estimate, least)], [planned.error], "this cascade", BLUE, **style)
        axes.axhline(found.best_alone.error.estimate, color=GREY, linewidth=1, linestyle=":")
        axes.set(xscale="log", xlabel=f"Spend {money.unit}", ylabel=wrong, ylim=(0, highest))
        low, high = axes.get_xlim()
        steps = (1, 2, 5) if high / low < 300 else (1,)
        ticks = [m * 10.0**e for e in range(int(np.log10(low)) - 1, int(np.log10(high)) + 1) for m in steps]
        ticks = [tick for tick in ticks if (2 * least if has_free else low) <= tick <= high]
        names = [f"{money.sign}{tick * money.per:,.6g}" for tick in ticks]
        axes.set_xticks([least] * has_free + ticks, ["free"] * has_free + names)
        axes.minorticks_off()
        as_percent(axes.yaxis)

    caption = (
        "Lower and further left is better. A source alone answers as logged, and the dotted line is the best one. A "
        "threshold chain stops at the first source that is sure enough, and takes its answer. Bars and the band are "
        "95% intervals."
    )
    return Chart(f"{wrong} against spend", caption, draw, height=3.8)


def flow_chart(found: CascadeFindings) -> Chart:
    """A Sankey diagram, with a column for each call."""
    flows, colours = [flow for flow in found.flow if flow.share >= _LEAST_SHOWN], _colours(found)
    order = [*(use.name for use in sorted(found.sources, key=lambda use: use.price)), None]
    n_steps = max((flow.step for flow in flows), default=0) + 1
    nodes: dict[tuple[int, str | None], tuple[float, float]] = {}
    for step in range(n_steps):
        top = 0.0
        for name in order:
            if size := sum(flow.share for flow in flows if (flow.step, flow.to) == (step, name)):
                nodes[step, name], top = (top, size), top + size + _GAP

    def ribbon(axes: "Axes", flow: Flow, start: float, end: float) -> None:
        t = np.linspace(0, 1, 30)
        upper = start + (end - start) * t**2 * (3 - 2 * t)
        x = flow.step - 1 + _BAR + t * (1 - _BAR)
        axes.fill_between(x, upper, upper + flow.share, color=colours[flow.to], alpha=0.3, linewidth=0)

    def draw(axes: "Axes") -> None:
        leaving, arriving = ({key: top for key, (top, _) in nodes.items()} for _ in range(2))
        for flow in sorted(flows, key=lambda flow: (order.index(flow.source), order.index(flow.to))):
            if (start := (flow.step - 1, flow.source)) in nodes:
                ribbon(axes, flow, leaving[start], arriving[flow.step, flow.to])
                leaving[start] += flow.share
                arriving[flow.step, flow.to] += flow.share
        named: set[str | None] = set()
        for (step, name), (top, size) in nodes.items():
            legend = "" if name in named else "answered" if name is None else f"ask {label(name)}"
            axes.bar(step, size, _BAR, top, align="edge", color=colours[name], label=legend)
            named.add(name)
            if size >= _LEAST_NAMED or name is not None:
                axes.text(step + 1.4 * _BAR, top + size / 2, share(min(size, 1)), va="center", fontsize=9)
        axes.set_xticks(np.arange(n_steps) + _BAR / 2, ["Start", *map(str, range(1, n_steps))])
        axes.set(xlim=(-0.1, n_steps - 0.45), xlabel="Answers bought so far", yticks=[])
        axes.set_ylim(max((top + size for top, size in nodes.values()), default=1) + 0.02, -0.03)
        axes.grid(visible=False)
        axes.spines["left"].set_visible(False)

    caption = (
        "The share of all items that go to each source next, or get their answer, under the saved cascade on this log. "
        "An answer merges all that was bought."
    )
    return Chart("How the items flow", caption, draw)
