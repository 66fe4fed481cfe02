"""The one exception that bad input raises, the one warning, and helpers for its messages."""

from collections.abc import Iterable


class InputError(ValueError):
    """A table, array, option or policy cannot be used. The message names the cause and the remedy."""

    __module__ = "calibrateam"


class RunWarning(UserWarning):
    """A policy ran, but not as it was planned: its guarantee is void, say, or votes seem to have been passed over."""

    __module__ = "calibrateam"


def quote(value: object, limit: int = 60) -> str:
    """Show a user's value in a message: quoted, short, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")


def listing(values: Iterable[object], limit: int = 12) -> str:
    """Show the first few of a user's values in a message."""
    everything = list(values)
    shown = ", ".join(quote(value) for value in everything[:limit])
    return shown if len(everything) <= limit else f"{shown} and {len(everything) - limit:,} more"
