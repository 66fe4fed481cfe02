"""Estimates and their intervals, as they appear in sentences."""

from .._base.words import Format
from ..stats._intervals import IntervalOrBounds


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
