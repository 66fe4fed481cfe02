"""Estimates and their intervals in sentences, table cells and tiles, and the charts that several reports share."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from .._base.words import Format
from ..stats._intervals import IntervalOrBounds
from ._charts import GREY, as_percent, whiskers
from ._document import Cell, Live, Tile

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_T = TypeVar("_T")


def span(figure: IntervalOrBounds, show: Format) -> str:
    return f"{show(figure.low)} to {show(figure.high)}"


def brief(figure: IntervalOrBounds, show: Format) -> str:
    """The estimate or, where there is none, its bounds."""
    return span(figure, show) if figure.estimate is None else show(figure.estimate)


def in_full(figure: IntervalOrBounds, show: Format, unit: str = "") -> str:
    """The estimate with its interval, as in "4.1% (3.2% to 5.1%)"."""
    if figure.estimate is None:
        return f"between {show(figure.low)} and {show(figure.high)}{unit}"
    return show(figure.estimate) + unit + ("" if figure.low == figure.high else f" ({span(figure, show)})")


def cell(figure: IntervalOrBounds | None, show: Format) -> Cell:
    """The estimate over its interval."""
    if figure is None:
        return Cell("n/a")
    detail = "bounds only" if figure.estimate is None else "" if figure.low == figure.high else span(figure, show)
    return Cell(brief(figure, show), detail)


def tile(name: str, figure: IntervalOrBounds | None, show: Format) -> Tile:
    shown = cell(figure, show)
    return Tile(name, shown.text, shown.detail)


def live(steps: Iterable[_T], text: Callable[[_T], str]) -> Live:
    return Live([text(step) for step in steps])


def live_cell(versions: Sequence[str | Cell]) -> Cell:
    cells = [version if isinstance(version, Cell) else Cell(version) for version in versions]
    return Cell(Live([str(each.text) for each in cells]), Live([str(each.detail) for each in cells]))


def draw_reliability(
    axes: "Axes",
    predicted: Sequence[float],
    observed: Sequence[IntervalOrBounds],
    colour: str,
    lowest: float = 0,
    name: str = "",
) -> None:
    """Observed frequency against stated probability, with the diagonal on which calibrated scores lie."""
    axes.plot([lowest, 1], [lowest, 1], color=GREY, linewidth=1, linestyle="--")
    whiskers(axes, predicted, observed, name, colour, linestyle="-", linewidth=1, markersize=4)
    margin = 0.03 * (1 - lowest)
    axes.set(xlim=(lowest - margin, 1 + margin), ylim=(lowest - margin, 1 + margin))
    for axis in (axes.xaxis, axes.yaxis):
        as_percent(axis)
        axis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]
