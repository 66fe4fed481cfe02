"""Numbers as they appear in messages, labels, sentences and tables."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

Format: TypeAlias = Callable[[float], str]


def amount(value: float, digits: int = 3) -> str:
    """A number with about so many significant digits, and never fewer than its whole part has."""
    if abs(value) < 1e-12:
        return "0"
    if not 1e-6 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def points(value: float) -> str:
    """A rate, or a difference of rates, in hundredths. It is never rounded to 0 or 100."""
    edge = min(abs(value), abs(1 - value)) * 100
    if edge < 1e-7:
        return str(round(100 * value))
    digits = 1 if edge >= (0.095 if value > 0.5 else 0.995) else max(2, -math.floor(math.log10(1.05 * edge)))
    return f"{100 * value:.{digits}f}"


def percent(value: float) -> str:
    return points(value) + "%"


def share(value: float) -> str:
    """A share of items, in whole percent unless it is nearly none or nearly all."""
    return f"{value:.0%}" if 0.095 <= value <= 0.99 or abs(100 * value - round(100 * value)) < 1e-6 else percent(value)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def joined(phrases: Sequence[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
