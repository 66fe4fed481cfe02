"""What the summaries of all results share."""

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
