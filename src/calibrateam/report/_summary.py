"""What the summaries of all results share."""

from collections import Counter
from collections.abc import Sequence

from .._base.errors import listing, quote
from .._base.stored import Stored


class Summary(Stored):
    """A result's numbers and sentences. Text, JSON, plots and HTML are all made from this."""

    kind: str
    verdict: str


class VerbSummary(Summary):
    """What the JSON of plan, audit and estimate begins with."""

    explanation: str
    """What the verdict rests on."""
    warnings: list[str]
    notes: list[str]


def lookalike_notes(column: str, labels: Sequence[str]) -> list[str]:
    """Groups are taken as they are spelled, though classes are not."""
    counts = Counter(label.strip().casefold() for label in labels)
    alike = [label for label in labels if counts[label.strip().casefold()] > 1]
    note = f"In {quote(column)}, {listing(alike, 6)} are separate groups, though some differ only in case or spaces."
    return [note] if alike else []
