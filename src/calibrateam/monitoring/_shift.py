"""The cells in which new items are compared with a reference, and the tests that tell when they differ from it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from .._base.arrays import MISSING, Bools, Floats, Ints
from ..data import MAX_LEVELS, Feature, ReviewLog, find_column, read_features
from ..stats._bins import between, mass_edges
from ._forecasts import ASKED, ItemForecasts

FALSE_ALARMS = 0.005
"""The chance, over all chunks together, that a test warns about items that are like the reference."""
MAX_FEATURES = 500

_NOTABLE_SHIFT = 0.05
_NOTABLE_OUTSIDE = 0.02
_RIDGE = 10.0
"""A cell with so many items of the reference is trusted by half."""
_MOST_ANSWERS = 250
_FEATURE_CELLS = 1000


@dataclass(frozen=True)
class Bins:
    """The cells of one column: its bins, then one for gaps, and last one for values beyond the reference's range."""

    edges: Floats
    lowest: float
    highest: float
    pooled: Ints
    """Each bin's cell."""

    @classmethod
    def of_numbers(cls, values: Floats, most: int, *, bounded: bool = True) -> Self:
        """Bins of about equal size. Without being `bounded`, the outer ones reach to infinity."""
        values = values[np.isfinite(values)]
        distinct = np.unique(values)
        if len(distinct) <= most:
            edges = distinct[:-1] + np.diff(distinct) / 2
        else:
            edges = mass_edges(values, np.ones(len(values)), most)
        ends = (values.min(initial=np.inf), values.max(initial=-np.inf)) if bounded else (-np.inf, np.inf)
        return cls(np.asarray(edges, np.float64), float(ends[0]), float(ends[1]), np.arange(len(edges) + 1))

    @classmethod
    def of_confidence(cls, confidence: Floats, most: int) -> Self:
        """Bins that are finer where the mistakes are expected, which for a good model is among few items."""
        if len(np.unique(confidence)) <= most:
            return cls.of_numbers(confidence, most, bounded=False)
        error = 1 - confidence
        edges = mass_edges(confidence, np.asarray(error + error.mean(), np.float64), most)
        return cls(edges, -np.inf, np.inf, np.arange(len(edges) + 1))

    @classmethod
    def of_levels(cls, codes: Floats, n_levels: int, most: int) -> Self:
        """A cell for each of the commonest levels, and one for the others. Infinity stands for an unknown level."""
        counts = np.bincount(codes[np.isfinite(codes)].astype(np.int64), minlength=max(n_levels, 1))
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        return cls(np.arange(0.5, n_levels - 1, dtype=np.float64), 0, n_levels - 1, np.minimum(rank, most))

    @property
    def size(self) -> int:
        return int(self.pooled.max()) + 3

    def cells(self, values: Floats) -> Ints:
        cells = self.pooled[between(self.edges, values)]
        cells[(values < self.lowest) | (values > self.highest)] = self.size - 1
        cells[np.isnan(values)] = self.size - 2
        return cells


@dataclass(frozen=True)
class CellGrid:
    """Items are sorted in several ways at once, each with its own run of cells.

    The reference is reweighted by stage of review; within a stage by confidence and by answer; and by each of
    the `columns`. The last two runs, the model's logged confidence and top class, only serve to see a shift.
    """

    n_actions: int
    confidence: tuple[Bins, ...]
    """For each stage."""
    answers: Bins
    columns: tuple[Feature, ...]
    """The features, and then the groups."""
    n_features: int
    bins: tuple[Bins, ...]
    """For each of the columns, the confidence and the top class."""

    @classmethod
    def learn(
        cls,
        log: ReviewLog,
        known: Ints,
        confidence: Sequence[Floats],
        action: Ints,
        n_actions: int,
        features: Sequence[Feature],
        groups: Sequence[Feature],
    ) -> Self:
        """Cut the items with a `known` truth into cells that are fine, but not too thin."""
        columns, raw = (*features, *groups), log.probs[known]
        most = int(np.clip(_FEATURE_CELLS // max(len(features), 1), 2, 30))
        bins = [
            Bins.of_levels(values[known], len(column.levels), most if at < len(features) else MAX_LEVELS)
            if column.levels is not None
            else Bins.of_numbers(values[known], most if len(np.unique(values)) <= most else min(most, _n_bins(known)))
            for at, (column, values) in enumerate(zip(columns, feature_values(log, columns), strict=True))
        ]
        bins.append(Bins.of_numbers(raw.max(axis=1).round(12), _n_bins(known), bounded=False))
        bins.append(Bins.of_levels(raw.argmax(axis=1) * 1.0, raw.shape[1], 30))
        by_stage = tuple(Bins.of_confidence(values, _n_bins(values)) for values in confidence)
        answers = Bins.of_levels(action.astype(np.float64), n_actions, _MOST_ANSWERS)
        return cls(n_actions, by_stage, answers, columns, len(features), tuple(bins))

    @cached_property
    def runs(self) -> list[slice]:
        n_stages = len(self.confidence)
        sizes = [n_stages, n_stages * self._per_stage, n_stages * self.answers.size, *(b.size for b in self.bins)]
        return [slice(int(end) - size, int(end)) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]

    @property
    def feature_runs(self) -> list[slice]:
        return self.runs[3 : 3 + self.n_features]

    @property
    def weighted(self) -> slice:
        """The cells that reweight."""
        return slice(self.runs[-3].stop)

    @property
    def size(self) -> int:
        return int(self.runs[-1].stop)

    @cached_property
    def _per_stage(self) -> int:
        return max(bins.size for bins in self.confidence) * (2 if self.n_actions == 2 else 1)

    def ridge(self, by_stage: Floats) -> Floats:
        """For the cells that reweight. A stage that the reference has many items in is matched all but exactly."""
        ridge = np.full(self.weighted.stop, _RIDGE)
        ridge[self.runs[0]] = np.where(by_stage >= 2 * _RIDGE, 0.1, _RIDGE)
        for run in self.feature_runs:
            ridge[run] *= self.n_features
        return ridge

    def placed(self, log: ReviewLog) -> Ints:
        """(items, runs): the cells that do not depend on an item's answer."""
        values = [*feature_values(log, self.columns), log.probs.max(axis=1).round(12), log.probs.argmax(axis=1) * 1.0]
        parts = zip(self.runs[3:], self.bins, values, strict=True)
        return np.array([run.start + bins.cells(column) for run, bins, column in parts]).T

    def cells(self, block: ItemForecasts, placed: Ints, *, asked: bool) -> Ints:
        """(items, runs): the cells of a block, supposing that its items are asked about or are not."""
        stage = np.full_like(block.stage, ASKED) if asked else block.stage
        confidence = np.empty_like(stage)
        for number, bins in enumerate(self.confidence):
            confidence[stage == number] = bins.cells(block.confidence[stage == number])
        if self.n_actions == 2:
            confidence = 2 * confidence + block.action
        confidence += self.runs[1].start + stage * self._per_stage
        answer = self.runs[2].start + stage * self.answers.size + self.answers.pooled[block.action]
        return np.column_stack([stage, confidence, answer, placed[block.rows]])


def _n_bins(items: Floats | Ints) -> int:
    return int(np.clip(len(items) // 60, 2, 10))


def feature_values(log: ReviewLog, columns: Sequence[Feature]) -> list[Floats]:
    """Each column as a feature is read, but with infinity for a level that is not known."""
    described, own = [], log.vocabulary.features
    for column in columns:
        if log.features is not None and column in own:
            values = log.features[:, own.index(column)]
        else:
            values = np.asarray(read_features(log.items, [column]), np.float64)[:, 0]
        if column.levels is not None and np.isnan(values).any():
            filled = log.items.levels(find_column(log.items.table, column.name) or column.name)[1] != MISSING
            values = np.where(np.isnan(values) & filled, np.inf, values)
        described.append(values)
    return described


def differs(counts: Floats, sizes: Floats, before: Floats, before_size: float, level: float, *, ordered: bool) -> Bools:
    """Whether each group is spread over some cells both clearly and notably otherwise than the reference.

    It is clear by Pearson's two-sample chi-squared test or, for ordered cells, by Wilcoxon's rank-sum test. It is
    notable by the total variation distance.

    Args:
        counts: (groups, cells).
        sizes: How many independent items each group is worth.
        before, before_size: The same for the reference.
        level: The chance of a false alarm in one group.
        ordered: Whether the cells rise, so that a move in one direction can be tested for too.
    """
    shares, before = counts / counts.sum(axis=1, keepdims=True), before / before.sum()
    gap, scale = shares - before, 1 / sizes + 1 / before_size
    pooled = (shares * sizes[:, None] + before * before_size) / (sizes[:, None] + before_size)
    # Cells that expect few items count for less, because chi-squared's tail is too thin for them.
    statistic = (gap**2 / np.maximum(pooled, 10 * scale[:, None])).sum(axis=1) / scale
    clear = special.chdtrc(np.maximum((pooled > 0).sum(axis=1) - 1, 1), statistic) < level / (1 + ordered)
    if ordered:
        midrank = np.cumsum(pooled, axis=1) - pooled / 2 - 0.5
        variance = (pooled * midrank**2).sum(axis=1) * scale + scale**2
        clear |= special.chdtrc(1, (gap * midrank).sum(axis=1) ** 2 / variance) < level / 2
    return np.asarray(clear & (np.abs(gap).sum(axis=1) / 2 >= _NOTABLE_SHIFT))


def share_outside(
    counts: Floats, sizes: Floats, before: Floats, before_size: float, singletons: float, level: float
) -> Floats:
    """Each group's share of items beyond the reference in one column; 0 where it is small, or chance explains it.

    `singletons` is the share of the reference that is alone in its level, and so the chance of a new one (Good 1953).
    """
    is_outside = (before == 0) | (np.arange(len(before)) == len(before) - 1)
    share = counts[:, is_outside].sum(axis=1) / counts.sum(axis=1)
    # A binomial test: given how many such items there are in all, each is the group's with a chance that the sizes fix.
    theirs, ours = 2 + before_size * (singletons + before[-1] / before.sum()), share * sizes
    p_value = special.betainc(np.maximum(ours, 1e-9), theirs + 1, sizes / (sizes + before_size))
    return np.where((p_value < level) & (share >= _NOTABLE_OUTSIDE), share, 0)


@dataclass(frozen=True)
class ShiftTests:
    """How each of some groups is unlike the reference."""

    confidence: Bools
    top_class: Bools
    outside: Floats
    """(groups, features): the share of items beyond it."""
    poor_overlap: Bools
    by_confidence: Floats
    by_top_class: Floats
    """(groups, cells) each: the share of items."""

    @classmethod
    def joined(cls, parts: "Sequence[ShiftTests]") -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class ConfidenceShift:
    """The share of items whose confidence is under a threshold, where that has moved most."""

    threshold: float
    share: float
    before: float


@dataclass(frozen=True)
class ClassShift:
    """The share of items with the top class that has gained most."""

    top_class: int | None
    """None for the rarer classes together."""
    share: float
    before: float


@dataclass(frozen=True)
class ScoreShift:
    """Scores unlike the reference's: in the flagged `chunks` or, if none is flagged, only over all items."""

    chunks: Bools
    largest: int
    """The chunk that the details are of."""
    confidence: ConfidenceShift | None
    top_class: ClassShift | None


@dataclass(frozen=True)
class Extrapolation:
    """Items with values of some features that the reference lacks, the worst feature first."""

    chunks: Bools
    features: list[str]
    largest_share: float


@dataclass(frozen=True)
class Shift:
    """How the new items are unlike the reference. None for each way in which they are not."""

    scores: ScoreShift | None = None
    extrapolation: Extrapolation | None = None
    poor_overlap: Bools | None = None
    """The chunks that only a corner of the reference resembles."""

    def touches(self, chunk: int) -> bool:
        flags = [each.chunks for each in (self.scores, self.extrapolation) if each is not None]
        return any(each[chunk] for each in (*flags, self.poor_overlap) if each is not None)


@dataclass(frozen=True)
class ReferenceCells:
    """How the reference fills the cells of a grid."""

    grid: CellGrid
    counts: Floats
    effective_size: float
    """How many independent items those are worth."""
    singletons: list[float]
    """For each feature, the share of items that are alone in their level."""

    @classmethod
    def of(cls, grid: CellGrid, log: ReviewLog, placed: Ints, items: Bools) -> Self:
        sizes, features = np.bincount(log.clusters[items]).astype(np.float64), grid.columns[: grid.n_features]
        singletons = [
            float((np.unique(values[items], return_counts=True)[1] == 1).sum() / items.sum()) * (f.levels is not None)
            for f, values in zip(features, feature_values(log, features), strict=True)
        ]
        counts = np.bincount(placed[items].ravel(), minlength=grid.size).astype(np.float64)
        return cls(grid, counts, float(sizes.sum() ** 2 / (sizes @ sizes)), singletons)

    def test(self, counts: Floats, sizes: Floats, poor_overlap: Bools, n_tests: int) -> ShiftTests:
        """For groups with these counts in each cell, worth so many independent items. Bonferroni sets the levels."""
        grid, level = self.grid, FALSE_ALARMS / n_tests
        confidence, top_class = (
            differs(counts[:, run], sizes, self.counts[run], self.effective_size, level / 2, ordered=ordered)
            for run, ordered in zip(grid.runs[-2:], (True, False), strict=True)
        )
        outside = np.zeros((len(counts), grid.n_features))
        for at, (run, singletons) in enumerate(zip(grid.feature_runs, self.singletons, strict=True)):
            outside[:, at] = share_outside(
                counts[:, run], sizes, self.counts[run], self.effective_size, singletons, level / grid.n_features
            )
        shares = (counts[:, run] / counts[:, run].sum(axis=1, keepdims=True) for run in grid.runs[-2:])
        return ShiftTests(confidence, top_class, outside, poor_overlap, *shares)

    def shift(self, overall: ShiftTests, by_chunk: ShiftTests) -> Shift:
        worst = np.vstack([overall.outside, by_chunk.outside]).max(axis=0)
        features = [self.grid.columns[at].name for at in np.argsort(-worst, kind="stable") if worst[at]]
        return Shift(
            self._score_shift(overall, by_chunk),
            Extrapolation(np.asarray(by_chunk.outside.any(axis=1)), features, float(worst.max())) if features else None,
            by_chunk.poor_overlap if overall.poor_overlap.any() or by_chunk.poor_overlap.any() else None,
        )

    def _score_shift(self, overall: ShiftTests, by_chunk: ShiftTests) -> ScoreShift | None:
        chunks = by_chunk.confidence | by_chunk.top_class
        tests = by_chunk if chunks.any() else overall
        if not (tests.confidence | tests.top_class).any():
            return None
        confidences, classes = (self.counts[run] / self.counts[run].sum() for run in self.grid.runs[-2:])
        more_below, more_said = (tests.by_confidence - confidences).cumsum(axis=1), tests.by_top_class - classes
        sizes = np.abs(more_below).max(axis=1) * tests.confidence + np.abs(more_said).max(axis=1) * tests.top_class
        at, confidence, top_class = int(sizes.round(8).argmax()), None, None
        if tests.confidence[at]:
            cell = int(np.abs(more_below[at]).round(8).argmax())
            before = confidences.cumsum()[cell]
            confidence = ConfidenceShift(self.grid.bins[-2].edges[cell], abs(before + more_below[at, cell]), before)
        if tests.top_class[at]:
            cell = int(more_said[at].round(8).argmax())
            members, before = np.flatnonzero(self.grid.bins[-1].pooled == cell), classes[cell]
            top_class = ClassShift(int(members[0]) if len(members) == 1 else None, before + more_said[at, cell], before)
        return ScoreShift(chunks, at, confidence, top_class)
