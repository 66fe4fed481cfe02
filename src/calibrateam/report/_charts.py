"""Drawing a Chart, as a matplotlib figure or as SVG to put inside a page."""

import io
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np

from .._base.text import shortened, visible
from ..stats._intervals import IntervalOrBounds
from ._document import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
INK, GREY = "#1d2733", "#75808c"

WIDE, NARROW = 8.6, 4.1
"""Widths in inches. A page holds a wide chart in both, so that its text can be read on a phone."""

_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.use_mathtext": False,
    "axes.titlelocation": "left",
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "calibrateam",
}
_POINTS_PER_INCH = 72
_DRAWING = threading.RLock()


def label(text: str) -> str:
    """A user's text, fit for a tick or a legend."""
    return shortened(visible(text))


def as_percent(axis: "Axis") -> None:
    axis.set_major_formatter(lambda value, _: f"{100 * value:.6g}%")


def banded(
    axes: "Axes", x: Sequence[float], figures: Sequence[IntervalOrBounds], name: str, colour: str, **style: Any
) -> None:
    """A line with its band. Where there are only bounds, there is only the band."""
    middle = [np.nan if figure.estimate is None else figure.estimate for figure in figures]
    axes.fill_between(x, [f.low for f in figures], [f.high for f in figures], color=colour, alpha=0.14, linewidth=0)
    axes.plot(x, middle, color=colour, label=name, **style)


def whiskers(
    axes: "Axes", at: Sequence[float], figures: Sequence[IntervalOrBounds], name: str, colour: str, **style: Any
) -> None:
    """Points with their intervals, upright unless `sideways=True`."""
    middle = [np.nan if figure.estimate is None else figure.estimate for figure in figures]
    low, high = [figure.low for figure in figures], [figure.high for figure in figures]
    sideways = style.pop("sideways", False)
    (axes.hlines if sideways else axes.vlines)(at, low, high, color=colour, linewidth=1.3, clip_on=True)
    style = {"marker": "o", "markersize": 5, "linestyle": "none", **style}
    axes.plot(*((middle, at) if sideways else (at, middle)), color=colour, label=name, **style)


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the house style. Matplotlib's settings are global, so one thread draws at a time."""
    import matplotlib.style

    with _DRAWING, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def figure_of(chart: Chart, width: float = WIDE, *, titled: bool = True) -> "Figure":
    from matplotlib.figure import Figure

    with styled():
        figure = Figure(figsize=(width, chart.height), layout="constrained")
        axes = figure.add_subplot()
        chart.draw(axes)
        if titled:
            axes.set_title(visible(chart.title), fontweight="bold")
        if handles := axes.get_legend_handles_labels()[0]:
            longest = max(len(str(handle.get_label())) for handle in handles)
            n_columns = max(1, min(len(handles), int(width / (0.6 + 0.075 * longest))))
            figure.set_figheight(chart.height + 0.23 * -(-len(handles) // n_columns))
            figure.legend(loc="outside lower center", ncols=n_columns, columnspacing=1.2)
        # Ticks are made when they are first drawn, and must be made under this style.
        if titled:
            figure.draw_without_rendering()
    return figure


@dataclass(frozen=True)
class Drawing:
    svg: str
    moves: list[list[tuple[float, float]]]
    """For each cursor and step: how far it lies from where it was drawn."""


def drawing_of(chart: Chart, width: float, name: str, start: int) -> Drawing:
    """The chart as SVG whose ids all begin with `name`, with its cursors at step `start`."""
    figure, moves, text = figure_of(chart, width, titled=False), [], io.StringIO()
    with styled():
        if (engine := figure.get_layout_engine()) is not None:
            engine.execute(figure)
        figure.set_layout_engine(None)
        axes = figure.axes[0]
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        for number, cursor in enumerate(chart.cursors):
            style: dict[str, Any] = {"color": INK, "gid": f"cursor{number}", "clip_on": False, "zorder": 5}
            if cursor.y is None:
                axes.axvline(cursor.x[start], linewidth=1.2, linestyle=":", **style)
            else:
                axes.plot(cursor.x[start], cursor.y[start], "o", markersize=9, fillstyle="none", mew=1.6, **style)
            y = [axes.get_ylim()[0]] * len(cursor.x) if cursor.y is None else cursor.y
            at = axes.transData.transform(np.column_stack([cursor.x, y])) * _POINTS_PER_INCH / figure.dpi
            moves.append([(x, -y) for x, y in np.nan_to_num(at - at[start]).round(2).tolist()])
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Drawing(_inline(text.getvalue(), name), moves)


def _inline(svg: str, name: str) -> str:
    """Make a standalone SVG file fit to share a page with others."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        attributes = {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
        if "id" in attributes:
            attributes["id"] = f"{name}-{attributes['id']}"
        for key in attributes.keys() & {"href", "clip-path", "style"}:
            attributes[key] = re.sub(r"(^|url\()#", rf"\1#{name}-", attributes[key])
        element.attrib = attributes
    for parent in root.iter("defs"):
        for style in parent.findall("style"):
            parent.remove(style)
    root.attrib = {"viewBox": root.attrib["viewBox"], "aria-hidden": "true"}
    return re.sub(r">\s+<", "><", ElementTree.tostring(root, encoding="unicode"))
