"""Temperature sweeps as claims, charts and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import JsonValue

from .._base.words import joined
from ..report._charts import BLUE, GREEN, GREY, INK, as_percent
from ..report._document import Cell, Chart, Grid, Panels
from ._reproduction import Claim
from ._sweep import (
    METRICS,
    SMOOTHING,
    TEMPERATURES,
    Optimum,
    SplitRun,
    SweepMetric,
    SweepScores,
    equation_1,
    joint,
    model_alone,
    sweep,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SMOOTHED = (
    f"We add {SMOOTHING:g} to each count of C. The paper's raw counts give an unseen confusion probability 0, and so "
    "an infinite log loss; it does not say what it did about that."
)
GRID = (
    f"The paper does not give its temperatures. Ours are {len(TEMPERATURES)}, from {TEMPERATURES[0]:g} to "
    f'{TEMPERATURES[-1]:.1f} in equal ratios, so ranks such as "fifth-best calibrated" cannot be compared.'
)
BEATEN = (
    "The best-calibrated model counts as beaten if another temperature gains on it by more than the 95% interval "
    "over runs, and as not beaten if it leads every other by that much. Anything else, or a single run, leaves the "
    "question open."
)
READING = (
    "The ECE is of the top class, in 15 bins of equal mass. In a log loss, a probability of 0 costs 36 nats. Runs "
    "draw new splits and votes from the same items, so their intervals leave out the luck of the data set itself."
)
_ZOOM = 0.25
"""Charts end at this model ECE, unless an optimum lies beyond it."""


@dataclass(frozen=True)
class SweepLine:
    sweep: SweepScores
    colour: str
    ringed: bool = True
    """Whether its optima are of interest."""


def three_teams(runs: Sequence[SplitRun]) -> dict[str, SweepLine]:
    """Eq. 1, the model alone and, at every fourth temperature since it costs far more, the joint combiner."""
    paper, alone = sweep("Eq. 1", runs, [equation_1(), model_alone])
    (ours,) = sweep("Joint combiner", runs, [joint], TEMPERATURES[::4])
    return {
        "Eq. 1": SweepLine(paper, BLUE),
        "Joint combiner": SweepLine(ours, GREEN, ringed=False),
        "Model alone": SweepLine(alone, GREY, ringed=False),
    }


def joint_sentence(lines: Mapping[str, SweepLine]) -> str:
    losses = lines["Joint combiner"].sweep.curve().log_loss
    return (
        f"The joint combiner's log loss is {min(losses):.3f} to {max(losses):.3f} at the temperatures tried, against "
        f"{lines['Eq. 1'].sweep.optima()['log_loss'].value:.3f} for Eq. 1 at its best."
    )


def _show(metric: SweepMetric, value: float) -> str:
    return f"{value:.2%}" if metric == "accuracy" else f"{value:.4f}"


def _gain(metric: SweepMetric, optimum: Optimum) -> str:
    """What the optimum gains on the best-calibrated model."""
    if not optimum.better_calibrated:
        return "it is the best" if optimum.beaten is False else "it is the best on average"
    scale, digits, unit = (100, 2, " points") if metric == "accuracy" else (1, 4, "")
    margin = "" if optimum.margin is None else f" ± {scale * optimum.margin:.{digits}f}"
    return f"by {round(scale * optimum.gain, digits) + 0:.{digits}f}{margin}{unit}"


def beaten_claim(who: str, metric: SweepMetric, optimum: Optimum, said: bool, published: str, where: str) -> Claim:
    """The paper's statement on whether another temperature gives a better team than the best-calibrated one."""
    answer = {True: "yes, ", False: "no, ", None: "not clearly, "}[optimum.beaten]
    return Claim(
        quantity=f"{who} {METRICS[metric]}: the best-calibrated model is beaten",
        published=published,
        where=where,
        ours=answer + _gain(metric, optimum),
        agrees=None if optimum.beaten is None else optimum.beaten == said,
    )


def beaten_on(optima: Mapping[SweepMetric, Optimum]) -> str:
    """As in "on ECE and log loss"."""
    return "on " + (joined([METRICS[metric] for metric, best in optima.items() if best.beaten]) or "no measure")


def numbers(found: SweepScores) -> dict[str, JsonValue]:
    return {**found.curve().model_dump(), "optima": optima_numbers(found)}


def optima_numbers(found: SweepScores) -> dict[str, JsonValue]:
    return {metric: best.model_dump() for metric, best in found.optima().items()}


def optima_table(heading: str, sweeps: Mapping[str, SweepScores], caption: str = "") -> Grid:
    """Where each sweep's optima lie."""
    rows: list[list[str | Cell]] = [
        [
            name,
            *(
                Cell(f"{best.model_ece:.3f}", f"T = {best.temperature:.2f}: {_show(metric, best.value)}")
                for metric, best in found.optima().items()
            ),
        ]
        for name, found in sweeps.items()
    ]
    return Grid([heading, *(f"Model ECE at best {name}" for name in METRICS.values())], rows, caption)


def panels(lines: Mapping[str, SweepLine], published: Mapping[SweepMetric, float] | None = None) -> Panels:
    """The team's three scores against the model's ECE, as the paper plots them."""
    optima = [best.model_ece for line in lines.values() if line.ringed for best in line.sweep.optima().values()]
    widest = max(max(line.sweep.curve().model_ece) for line in lines.values())
    reach = min(max(_ZOOM, *(1.1 * each for each in optima)), 1.05 * widest)
    caption = "One point a temperature. Hollow: overconfident. Ringed: the best."
    return Panels(
        [
            Chart(f"Team {name}", caption, partial(_draw, lines, metric, reach, (published or {}).get(metric)))
            for metric, name in METRICS.items()
        ],
        across=3,
    )


def _draw(
    lines: Mapping[str, SweepLine], metric: SweepMetric, reach: float, published: float | None, axes: "Axes"
) -> None:
    shown = []
    for name, line in lines.items():
        curve = line.sweep.curve()
        x, y = np.array(curve.model_ece), np.array(getattr(curve, metric))
        sharper = slice(int(x.argmin()))
        axes.plot(x, y, "o-", color=line.colour, markersize=3.5, linewidth=1.2, label=name)
        axes.plot(x[sharper], y[sharper], "o", color=line.colour, markersize=3.5, markerfacecolor="white")
        if line.ringed:
            best = line.sweep.optima()[metric]
            axes.plot(best.model_ece, best.value, "o", color=line.colour, markersize=11, fillstyle="none", mew=1.6)
        shown += y[x <= reach].tolist()
    if published is not None:
        axes.axvline(published, color=INK, linestyle=":", linewidth=1.3, label="Paper's optimum")
    low, high = min(shown), max(shown)
    if metric == "accuracy":
        as_percent(axes.yaxis)
        margin = 0.07 * (high - low) + 1e-4
        axes.set_ylim(low - margin, high + margin)
    else:
        # The worst temperatures are so bad that on an even scale every optimum would look alike.
        axes.set(yscale="log", ylim=(0.9 * low + 1e-6, 1.1 * high + 2e-6))
        axes.yaxis.get_major_locator().set_params(subs=(1, 2, 3, 5, 7))  # type: ignore[call-arg]
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    axes.set(xlim=(0, reach + 1e-6), xlabel="Model's own ECE", ylabel=METRICS[metric][0].upper() + METRICS[metric][1:])
