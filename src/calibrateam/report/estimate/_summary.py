"""An estimate as it appears in estimate.json."""

from datetime import datetime, timedelta
from typing import Literal

import numpy as np

from ..._base.arrays import Floats
from ..._base.stored import Stored
from ...evaluation._groupings import EMPTY
from ...monitoring._findings import EstimateFindings, MetricEstimate, SliceEstimate
from ...monitoring._tally import NO_TIME, Chunking, Monitor
from ...policy._strategies import StrategyName
from .._summary import VerbSummary
from ._prevalence import PrevalenceSummary

_EPOCH = datetime(1970, 1, 1)
_SMALL_MATRIX = 900
_MOST_MISTAKES = 100


class _Name(Stored):
    name: str
    """Words such as "all items", "2024-03" or "language = fr"."""


class NamedEstimate(SliceEstimate, _Name):
    pass


class ChunkEstimate(NamedEstimate):
    chunk: int
    """From 0. Chunks without items keep their numbers."""
    shifted: bool
    """Whether the scores differ from the reference's, or the features lie outside it."""

    @property
    def spoken(self) -> str:
        """The name inside a sentence."""
        return self.name.replace("week of", "the week of")


class GroupEstimate(NamedEstimate):
    by: str
    group: str


class ConfusionCell(Stored):
    """How many items of one true class got one answer."""

    truth: str
    answer: str
    count: MetricEstimate


class EstimateSummary(VerbSummary):
    kind: Literal["estimate"] = "estimate"
    source: str
    reference: str | None
    subject: Literal["model", "team", "cascade"]
    strategy: StrategyName | Literal["cascade"] | None
    """The policy's. None for the model alone."""
    positive_class: str | None
    """The class whose precision, recall and F1 are shown. None where they are means over the classes."""
    period: str | None
    chunk_rows: int | None
    overall: NamedEstimate
    chunks: list[ChunkEstimate]
    groups: list[GroupEstimate]
    classes: list[str]
    actions: list[str]
    by_class: dict[str, dict[str, MetricEstimate]]
    """Each class's precision, recall, F1 and prevalence, over all items."""
    prevalence: PrevalenceSummary
    confusion: list[ConfusionCell]
    """Every cell of a small matrix, and the commonest mistakes of a large one."""


def named_chunks(found: EstimateFindings, chunking: Chunking, n_rows: int) -> list[ChunkEstimate]:
    positions = chunking.positions(list(found.chunks))
    return [
        ChunkEstimate(
            name=_chunk_name(chunking, number, n_rows),
            chunk=positions[at],
            shifted=found.shift.touches(at),
            **dict(each),
        )
        for at, (number, each) in enumerate(found.chunks.items())
    ]


def _chunk_name(chunking: Chunking, number: int, n_rows: int) -> str:
    if chunking.time is None:
        size = chunking.rows or n_rows
        return f"rows {number * size + 1:,} to {min((number + 1) * size, n_rows):,}"
    if number == NO_TIME:
        return "no date"
    start = _EPOCH + timedelta(microseconds=number)
    day = start.date().isoformat()
    names = {"hour": f"{day} {start.hour:02}:00", "week": f"week of {day}", "month": day[:7], "year": day[:4]}
    return (names | {"quarter": f"{day[:4]}-Q{(start.month + 2) // 3}"}).get(chunking.period or "", day)


def named_groups(found: EstimateFindings) -> list[GroupEstimate]:
    return [
        GroupEstimate(name=f"{by} = {level or EMPTY}", by=by, group=level or EMPTY, **dict(each))
        for (by, level), each in found.groups.items()
    ]


def listed_cells(cells: Floats, monitor: Monitor) -> list[ConfusionCell]:
    classes, actions, counts = monitor.classes, monitor.actions, cells[..., 0]
    chosen = np.arange(counts.size)
    if counts.size > _SMALL_MATRIX:
        mistakes = np.nan_to_num(counts * (monitor.costs.answer[:, None] != np.arange(len(actions)))).ravel()
        chosen = np.argsort(-mistakes, kind="stable")[: min(_MOST_MISTAKES, np.count_nonzero(mistakes))]
    return [
        ConfusionCell(truth=classes[k], answer=actions[a], count=MetricEstimate.of(cells[k, a]))
        for k, a in zip(*np.divmod(chosen, len(actions)), strict=True)
    ]
