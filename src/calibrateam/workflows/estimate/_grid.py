"""The cells in which new items are compared with the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._base.arrays import MISSING, Floats, Ints
from ...data import MAX_LEVELS, Feature, ReviewLog, find_column, read_features
from ...monitoring._cells import Bins
from ._prospects import ASKED, Prospect

MAX_FEATURES = 500

_RIDGE = 10.0
"""A cell with so many items of the reference is trusted by half."""
_MOST_ANSWERS = 250
_FEATURE_CELLS = 1000


@dataclass(frozen=True)
class Grid:
    """Items are sorted in several ways at once, each with its own run of cells.

    The reference is reweighted by stage of review; within a stage by sureness and by answer; and by each of the
    `columns`. The last two runs, the logged confidence and top class, only serve to see a shift.
    """

    n_actions: int
    sureness: tuple[Bins, ...]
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
        sureness: Sequence[Floats],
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
            else Bins.of_numbers(values[known], most if len(np.unique(values)) <= most else min(most, _fine(known)))
            for at, (column, values) in enumerate(zip(columns, describe(log, columns), strict=True))
        ]
        bins.append(Bins.of_numbers(raw.max(axis=1).round(12), _fine(known), bounded=False))
        bins.append(Bins.of_levels(raw.argmax(axis=1) * 1.0, raw.shape[1], 30))
        by_stage = tuple(Bins.of_sureness(values, _fine(values)) for values in sureness)
        answers = Bins.of_levels(action.astype(np.float64), n_actions, _MOST_ANSWERS)
        return cls(n_actions, by_stage, answers, columns, len(features), tuple(bins))

    @cached_property
    def runs(self) -> list[slice]:
        n_stages = len(self.sureness)
        sizes = [n_stages, n_stages * self._per_stage, n_stages * self.answers.size, *(b.size for b in self.bins)]
        return [slice(int(end) - size, int(end)) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]

    @property
    def feature_runs(self) -> list[slice]:
        return self.runs[3 : 3 + self.n_features]

    @property
    def size(self) -> int:
        return int(self.runs[-1].stop)

    @cached_property
    def _per_stage(self) -> int:
        return max(bins.size for bins in self.sureness) * (2 if self.n_actions == 2 else 1)

    def ridge(self, by_stage: Floats) -> Floats:
        """For the cells that reweight. A stage that the reference has many items in is matched all but exactly."""
        ridge = np.full(self.runs[-3].stop, _RIDGE)
        ridge[self.runs[0]] = np.where(by_stage >= 2 * _RIDGE, 0.1, _RIDGE)
        for run in self.feature_runs:
            ridge[run] *= self.n_features
        return ridge

    def placed(self, log: ReviewLog) -> Ints:
        """(items, runs): the cells that do not depend on an item's answer."""
        values = [*describe(log, self.columns), log.probs.max(axis=1).round(12), log.probs.argmax(axis=1) * 1.0]
        parts = zip(self.runs[3:], self.bins, values, strict=True)
        return np.array([run.start + bins.cells(column) for run, bins, column in parts]).T

    def cells(self, prospect: Prospect, placed: Ints, *, asked: bool) -> Ints:
        """(items, runs): the cells of a block, supposing that its items are asked about or are not."""
        stage = np.full_like(prospect.stage, ASKED) if asked else prospect.stage
        sureness = np.empty_like(stage)
        for number, bins in enumerate(self.sureness):
            sureness[stage == number] = bins.cells(prospect.sureness[stage == number])
        if self.n_actions == 2:
            sureness = 2 * sureness + prospect.action
        sureness += self.runs[1].start + stage * self._per_stage
        answer = self.runs[2].start + stage * self.answers.size + self.answers.pooled[prospect.action]
        return np.column_stack([stage, sureness, answer, placed[prospect.rows]])


def _fine(items: Floats | Ints) -> int:
    return int(np.clip(len(items) // 60, 2, 10))


def describe(log: ReviewLog, columns: Sequence[Feature]) -> list[Floats]:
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
