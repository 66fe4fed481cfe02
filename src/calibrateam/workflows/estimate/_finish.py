"""The last step of an estimate: from the merged tally to the result."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._base.arrays import Bools, Floats
from ...data import in_natural_order
from ...diagnostics._groupings import EMPTY
from ...monitoring._metrics import RATIOS, Figures
from ._chunks import Key
from ._figures import Findings, is_uneven
from ._notes import notes_of
from ._reference import Reference
from ._result import Estimate
from ._shift import Signs
from ._summary import Chunk, Confusion, EstimateSummary, Figure, Group, Slice
from ._tally import REVIEWED, TO_ASK, Estimator, Tally
from ._verdict import explanation, verdict
from ._warnings import warnings_of

_CELLS_AT_ONCE = 3_000_000
_SMALL_MATRIX = 900
_MOST_MISTAKES = 100


def finish(
    estimator: Estimator, reference: Reference | None, tally: Tally, source: str, notes: Sequence[str] = ()
) -> Estimate:
    """Conclude from a tally of all the items. `source` names them, and `notes` say how they were read."""
    chunking, classes, n_rows = estimator.chunking, estimator.vocabulary.classes, tally.n_rows
    numbers = sorted(int(number or 0) for column, number in tally.groups if column is None)
    chunk_keys: list[Key] = [(None, number) for number in numbers]
    of_whole = estimator.unpacked(np.asarray(sum(tally.groups[key] for key in chunk_keys))[None])
    uneven = is_uneven([estimator.unpacked(tally.groups[key][None]).sums for key in chunk_keys], of_whole.sums)
    whole = Findings(estimator, reference, of_whole, uneven)
    group_keys = _group_keys(tally, chunking.by)
    n_tests = 1 + len(numbers) * (len(numbers) > 1) + len(group_keys)

    def found(keys: list[Key], uneven: bool = False) -> Iterator[Findings]:
        step = max(1, _CELLS_AT_ONCE // estimator.width)
        for start in range(0, len(keys), step):
            packed = np.array([tally.groups[key] for key in keys[start : start + step]])
            yield Findings(estimator, reference, estimator.unpacked(packed), uneven)

    rows, signs = [], []
    for findings in found(chunk_keys) if len(numbers) > 1 else [whole]:
        rows += _slices(findings, n_tests)
        signs.append(Signs.of(findings, len(numbers) + (len(numbers) > 1)))
    by_chunk, places = Signs.joined(signs), [chunking.position(number, numbers[0]) for number in numbers]
    last = max((place for place in places if place is not None), default=-1)
    chunks = [
        Chunk(
            name=chunking.name(number, n_rows),
            chunk=last + 1 if place is None else place,
            shifted=shifted,
            **row,
        )
        for number, place, shifted, row in zip(numbers, places, by_chunk.any.tolist(), rows, strict=True)
    ]
    rows = [row for findings in found(group_keys, uneven) for row in _slices(findings, n_tests)]
    groups = [
        Group(name=f"{by} = {level or EMPTY}", by=by, group=level or EMPTY, **row)
        for (by, level), row in zip(group_keys, rows, strict=True)
    ]
    overall = Slice(name="all items", **_slices(whole, n_tests)[0])
    ratios = {name: _columns(whole, *_pair(whole, f"{name}_by_class"))[0] for name in RATIOS}
    by_class = {name: {metric: _figure(ratios[metric][k]) for metric in RATIOS} for k, name in enumerate(classes)}
    cells = None
    if tally.confusion is not None:
        free, informed = whole.confusion(tally.confusion)
        cells = _columns(whole, free, informed, overall.n_items).transpose(1, 0, 2)
    positive, of_all = estimator.positive, Signs.of(whole, len(numbers) + (len(numbers) > 1))
    summary = EstimateSummary(
        verdict=verdict(estimator, overall, chunks, groups),
        explanation=explanation(estimator, reference, overall, by_class, uneven=uneven),
        warnings=warnings_of(whole, overall, chunks, groups, of_all, by_chunk, n_tests),
        source=source,
        reference=None if reference is None else reference.name,
        subject="model" if estimator.policy is None else "team",
        strategy=None if estimator.policy is None else estimator.policy.strategy,
        positive_class=None if positive is None else classes[positive],
        period=chunking.period,
        chunk_rows=chunking.rows,
        overall=overall,
        chunks=chunks,
        groups=groups,
        classes=list(classes),
        actions=list(estimator.actions),
        by_class=by_class,
        confusion=[] if cells is None else _listed(cells, estimator),
        notes=[
            *notes_of(whole, overall, chunks, groups, tally),
            *notes,
            *_reading_notes(reference, tally),
        ],
    )
    return Estimate(summary, cells)


def _reading_notes(reference: Reference | None, tally: Tally) -> list[str]:
    """What holds for both tables is said once."""
    own, other = tally.notes(), () if reference is None else reference.notes
    return [*own, *(f"In the reference: {note}" for note in other if note not in own)]


def _group_keys(tally: Tally, columns: Sequence[str]) -> list[Key]:
    keys: list[Key] = []
    for name in columns:
        levels = in_natural_order(str(level) for column, level in tally.groups if column == name and level is not None)
        keys += [key for key in ((name, level) for level in (*levels, None)) if key in tally.groups]
    return keys


def _pair(findings: Findings, name: str) -> tuple[Figures, Figures]:
    return findings.free[name], findings.informed[name]


def _columns(findings: Findings, free: Figures, informed: Figures, scale: float = 1) -> Floats:
    """The fields of a Figure, along a new last axis. NaN stands for None."""

    def by_group(flags: Bools) -> Bools:
        return flags.reshape(-1, *[1] * free.value.ndim)

    unaided, aided = (np.stack([each.value, *each.interval()], axis=-1) for each in (free, informed))
    aided = np.where(by_group(findings.is_realised), aided[..., :1], aided)
    best = np.where(by_group(findings.is_corrected), aided, unaided)
    realised = np.where(by_group(findings.is_realised), aided[..., :1], np.nan)
    return _rounded(np.concatenate([best, unaided, realised], axis=-1) * scale)


def _rounded(values: Floats) -> Floats:
    """To ten digits, which hides the order in which batches were added up."""
    unit = 10.0 ** (9 - np.floor(np.log10(np.maximum(np.nan_to_num(np.abs(values)), 0.1))))
    return np.asarray(np.round(values * unit) / unit + 0.0)


def _figure(values: Floats) -> Figure:
    return Figure(**{name: None if x != x else x for name, x in zip(Figure.model_fields, values.tolist(), strict=True)})


def _slices(findings: Findings, n_tests: int) -> list[dict[str, Any]]:
    metrics = {n: _columns(findings, *_pair(findings, n)) for n in findings.free if not n.endswith("_by_class")}
    contradicted, counts = np.any([*findings.contradicted(n_tests).values()], axis=0), findings.parts.counts
    return [
        {
            "n_items": round(findings.items[row]),
            "n_effective": round(float(findings.effective_items[row]), 4),
            "n_truths": round(findings.truths[row]),
            "n_reviewed": round(counts[row, REVIEWED]),
            "n_to_ask": round(float(counts[row, TO_ASK]), 4),
            "basis": "realised"
            if findings.is_realised[row]
            else "corrected"
            if findings.is_corrected[row]
            else "label-free",
            "contradicted": bool(contradicted[row]),
            "metrics": {name: _figure(values[row]) for name, values in metrics.items()},
        }
        for row in range(len(findings.items))
    ]


def _listed(cells: Floats, estimator: Estimator) -> list[Confusion]:
    classes, actions, counts = estimator.vocabulary.classes, estimator.actions, cells[..., 0]
    chosen = np.arange(counts.size)
    if counts.size > _SMALL_MATRIX:
        mistakes = np.nan_to_num(counts * (estimator.costs.answer[:, None] != np.arange(len(actions)))).ravel()
        chosen = np.argsort(-mistakes, kind="stable")[: min(_MOST_MISTAKES, np.count_nonzero(mistakes))]
    return [
        Confusion(truth=classes[k], answer=actions[a], count=_figure(cells[k, a]))
        for k, a in zip(*np.divmod(chosen, len(actions)), strict=True)
    ]
