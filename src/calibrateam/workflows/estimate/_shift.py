"""How new items are unlike the reference: where, which way, and what that suggests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ..._base.arrays import Bools, Floats
from ..._base.errors import listing, quote
from ..._base.words import counted, percent, share
from ._figures import Findings
from ._grid import Grid
from ._summary import Chunk, Slice

_MOST_NAMED = 3


@dataclass(frozen=True)
class Signs:
    """How each of some chunks is unlike the reference."""

    confidence: Bools
    top_class: Bools
    strange: Floats
    """(chunks, features): the share of items outside it."""
    thin: Bools
    by_confidence: Floats
    by_top_class: Floats
    """(chunks, cells) each: the share of items."""

    @classmethod
    def of(cls, findings: Findings, n_tests: int) -> Self:
        grid, shares = findings.estimator.grid, findings.parts.cells / findings.items[:, None]
        by_confidence, by_top_class = (
            shares[:, run].copy() for run in ([slice(0)] * 2 if grid is None else grid.runs[-2:])
        )
        return cls(*findings.shifted(n_tests), findings.strange(n_tests), findings.thin, by_confidence, by_top_class)

    @classmethod
    def joined(cls, parts: "Sequence[Signs]") -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def any(self) -> Bools:
        return self.confidence | self.top_class | self.strange.any(axis=1) | self.thin


def which(slices: Sequence[Slice], flags: Sequence[bool] | Bools, noun: str) -> str:
    """Words such as "in 2 of 12 chunks (2024-01; 2024-02)"."""
    names = [each.name.removeprefix(f"{noun} of ") for each, flag in zip(slices, flags, strict=True) if flag]
    if not names or (len(slices) == 1 and noun != "group"):
        return "overall"
    more = f"; and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return f"in {len(names):,} of {counted(len(slices), noun)} ({'; '.join(names[:_MOST_NAMED])}{more})"


def shift_warnings(whole: Findings, chunks: Sequence[Chunk], of_all: Signs, by_chunk: Signs) -> Iterator[str]:
    estimator, grid, reference = whole.estimator, whole.estimator.grid, whole.reference
    if grid is None or reference is None:
        return
    unit, flags = estimator.chunking.unit, by_chunk.confidence | by_chunk.top_class
    if flags.any() or of_all.confidence.any() or of_all.top_class.any():
        signs = by_chunk if flags.any() else of_all
        confidences, top_classes = (reference.usual[run] / reference.usual[run].sum() for run in grid.runs[-2:])
        gaps = (signs.by_confidence - confidences).cumsum(axis=1), signs.by_top_class - top_classes
        sizes = np.abs(gaps[0]).max(axis=1) * signs.confidence + np.abs(gaps[1]).max(axis=1) * signs.top_class
        at = int(sizes.round(8).argmax())
        moves = [_confidence_move(grid, confidences.cumsum(), gaps[0][at])] if signs.confidence[at] else []
        if signs.top_class[at]:
            moves.append(_class_move(grid, estimator.vocabulary.classes, top_classes, gaps[1][at]))
        most = f", most of all in {chunks[at].spoken}" if flags.sum() > 1 else ""
        yield (
            f"Shift: the model's scores look different from the reference's {which(chunks, flags, unit)}{most}. "
            f"{' '.join(moves)} The estimate allows for this only if a score still means what it did, so label a "
            "random sample to check."
        )
    worst = np.vstack([of_all.strange, by_chunk.strange]).max(axis=0)
    if worst.any():
        names = [grid.columns[at].name for at in np.argsort(-worst, kind="stable") if worst[at]]
        yield (
            f"Shift: up to {share(worst.max())} of the items lie outside the reference "
            f"{which(chunks, by_chunk.strange.max(axis=1) > 0, unit)}, with values of {listing(names, 4)} that it "
            "does not have. No reweighting can make up for that. Add such items to the reference."
        )
    if of_all.thin.any() or by_chunk.thin.any():
        yield (
            f"Shift: few items of the reference resemble the new ones {which(chunks, by_chunk.thin, unit)}, so the "
            "estimate rests on little. Add such items to the reference."
        )


def _confidence_move(grid: Grid, usual: Floats, gaps: Floats) -> str:
    """The arguments are shares of items up to each cell: of the reference, and how many more there are now."""
    cell = int(np.abs(gaps).round(8).argmax())
    figures = (
        f"its confidence is under {percent(grid.bins[-2].edges[cell])} for {share(abs(usual[cell] + gaps[cell]))} of "
        f"items, against {share(usual[cell])} before"
    )
    if gaps[cell] > 0:
        return f"It is in doubt more often ({figures}), which suggests harder or unfamiliar items."
    return f"It is in doubt less often ({figures}): the items are easier, or else the estimate is too kind."


def _class_move(grid: Grid, classes: Sequence[str], usual: Floats, gaps: Floats) -> str:
    cell = int(gaps.round(8).argmax())
    members = np.flatnonzero(grid.bins[-1].pooled == cell)
    name = quote(classes[members[0]]) if len(members) == 1 else "one of the rarer classes"
    return (
        f"It says {name} more often (for {share(usual[cell] + gaps[cell])} of items, against {share(usual[cell])} "
        "before), which suggests another mix of items."
    )
