"""Boosted trees, stored as plain data and evaluated by NumPy. `_boosting` fits them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from .._base.arrays import Floats, Ints
from .._base.stored import LARGEST, Indices, Stored, Vector, require

MAX_LEAVES = 32
"""A tree's leaves are the bits of one 32-bit word."""

_ALL_LEAVES = np.uint32(2**MAX_LEAVES - 1)
_TREES_AT_ONCE = 64
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class _LeafTable:
    """For one feature and a run of trees: the leaves that each value leaves open."""

    feature: int
    categorical: bool
    keys: Floats
    open_leaves: NDArray[np.uint32]

    def __call__(self, column: Floats) -> NDArray[np.uint32]:
        # The keys end in infinity, and NaN sorts after it: the last row is for gaps and unseen levels.
        row = self.keys.searchsorted(column)
        if self.categorical:
            row[self.keys.take(row, mode="clip") != column] = len(self.keys)
        return self.open_leaves.take(row, axis=0)


class Forest(Stored):
    """A sum of decision trees.

    Each tree's leaves are numbered from left to right. A split that sends a row to the right closes the
    leaves of its left branch, and the row ends in the first leaf still open (QuickScorer, Lucchese et al.
    2015). There are no links to follow, so no file can describe a loop.

    Attributes:
        n_features: Columns of the feature matrix.
        n_leaves: Leaves of each tree. A tree has one split fewer.
        value: The leaves' outputs, tree after tree.
        feature: Each split's column, tree after tree.
        threshold: A numeric split sends values up to this one left.
        gap_left: 1 if a numeric split sends NaN left, else 0.
        left_start, left_stop: The range of leaves in each split's left branch.
        level_split, level: Pairs of a categorical split and a level that it sends left. All else goes right.
    """

    n_features: int = Field(ge=0)
    n_leaves: Indices
    value: Vector
    feature: Indices
    threshold: Vector
    gap_left: Indices
    left_start: Indices
    left_stop: Indices
    level_split: Indices
    level: Indices

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(_within(self.n_leaves, 1, MAX_LEAVES + 1), f"a tree must have 1 to {MAX_LEAVES} leaves")
        require(len(self.value) == self.n_leaves.sum(), "value must have one entry a leaf")
        n_splits = len(self.value) - self.n_trees
        for name in ("feature", "threshold", "gap_left", "left_start", "left_stop"):
            require(len(getattr(self, name)) == n_splits, f"{name} must have one entry a split")
        require(_within(self.feature, 0, self.n_features), "a split uses a feature that does not exist")
        require(_within(self.gap_left, 0, 2), "gap_left must hold 0 or 1")
        require(
            _within(self.left_start, 0, self.left_stop)
            and _within(self.left_stop, 1, np.repeat(self.n_leaves, self.n_leaves - 1)),
            "a left branch must hold some of its tree's leaves, and never the last",
        )
        require(len(self.level_split) == len(self.level), "level and level_split must have one length")
        require(_within(self.level_split, 0, n_splits), "a level belongs to a split that does not exist")
        require(_within(self.level, 0, 2**31), "a level is out of range")
        return self

    @classmethod
    def empty(cls, n_features: int) -> Self:
        """A forest of no trees, which predicts 0."""
        return cls.model_validate({name: [] for name in cls.model_fields} | {"n_features": n_features})

    @property
    def n_trees(self) -> int:
        return len(self.n_leaves)

    def predict(self, features: Floats) -> Floats:
        """Sum the trees' outputs for (n, n_features) features: NaN for a gap, a level as its index."""
        columns = bounded(features).T
        total = np.zeros(len(features))
        for first_leaves, lookups in self._runs:
            for start in range(0, len(features), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                still_open = np.full((len(total[rows]), len(first_leaves)), _ALL_LEAVES)
                for lookup in lookups:
                    still_open &= lookup(columns[lookup.feature, rows])
                closed_before = np.bitwise_count(~still_open & (still_open - np.uint32(1)))
                total[rows] += self.value.take(first_leaves + closed_before).sum(axis=1)
        return total

    @cached_property
    def _runs(self) -> list[tuple[Ints, list[_LeafTable]]]:
        """Tables for a few trees at a time, which keeps their size linear in the size of the forest."""
        tree = np.repeat(np.arange(self.n_trees), self.n_leaves - 1)
        first_leaves = np.cumsum(self.n_leaves) - self.n_leaves
        categorical = np.isin(np.arange(len(tree)), self.level_split)
        runs = []
        for first in range(0, self.n_trees, _TREES_AT_ONCE):
            leaves = first_leaves[first : first + _TREES_AT_ONCE]
            in_run = np.arange(*tree.searchsorted([first, first + len(leaves)]))
            kinds = 2 * self.feature[in_run] + categorical[in_run]
            alike = [in_run[kinds == kind] for kind in np.unique(kinds)]
            lookups = [self._lookup(at, categorical[at[0]], tree[at] - first, len(leaves)) for at in alike]
            runs.append((leaves, lookups))
        return runs

    def _lookup(self, splits: Ints, categorical: bool, trees: Ints, n_trees: int) -> _LeafTable:
        listed = np.flatnonzero(np.isin(self.level_split, splits)) if categorical else splits[:0]
        keys = np.append(np.unique(self.level[listed] if categorical else self.threshold[splits]), np.inf)
        open_leaves = np.full((len(keys) + 1, n_trees), _ALL_LEAVES)
        for split, tree in zip(splits, trees, strict=True):
            if categorical:
                left = np.append(np.isin(keys, self.level[listed[self.level_split[listed] == split]]), False)
            else:
                left = np.append(keys <= self.threshold[split], self.gap_left[split] == 1)
            branch = 2 ** int(self.left_stop[split]) - 2 ** int(self.left_start[split])
            open_leaves[~left, tree] &= ~np.uint32(branch)
        return _LeafTable(int(self.feature[splits[0]]), categorical, keys, open_leaves)


def _within(values: Ints, start: int, stop: int | Ints) -> bool:
    return bool(((values >= start) & (values < stop)).all())


def bounded(features: Floats) -> Floats:
    """Keep values below the stored threshold that stands for LightGBM's infinity."""
    return np.asarray(features, np.float64).clip(-LARGEST / 10, LARGEST / 10)
