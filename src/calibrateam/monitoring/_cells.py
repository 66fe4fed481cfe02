"""Sorting items into the cells in which they are compared with a reference, and telling when they differ from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special

from .._base.arrays import Bools, Floats, Ints
from ..stats._bins import between, mass_edges

FALSE_ALARMS = 0.005
"""The chance, over all chunks together, that a test warns about items that are like the reference."""

_NOTABLE_SHIFT = 0.05
_NOTABLE_OUTSIDE = 0.02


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
    def of_sureness(cls, sureness: Floats, most: int) -> Self:
        """Bins that are finer where the mistakes are expected, which for a good model is among few items."""
        if len(np.unique(sureness)) <= most:
            return cls.of_numbers(sureness, most, bounded=False)
        doubt = 1 - sureness
        edges = mass_edges(sureness, np.asarray(doubt + doubt.mean(), np.float64), most)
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


def design(cells: Ints, n_cells: int) -> sparse.csr_array:
    """(items, cells), with a 1 in each of the cells that an item's row lists."""
    starts = np.arange(len(cells) + 1) * cells.shape[1]
    return sparse.csr_array((np.ones(cells.size), cells.ravel(), starts), shape=(len(cells), n_cells))


def differs(counts: Floats, sizes: Floats, usual: Floats, usual_size: float, level: float, *, ordered: bool) -> Bools:
    """Whether each group is spread over some cells both clearly and notably otherwise than the reference.

    Args:
        counts: (groups, cells).
        sizes: How many independent items each group is worth.
        usual, usual_size: The same for the reference.
        level: The chance of a false alarm in one group.
        ordered: Whether the cells rise, so that a move in one direction can be tested for too.
    """
    shares, before = counts / counts.sum(axis=1, keepdims=True), usual / usual.sum()
    gap, noise = shares - before, 1 / sizes + 1 / usual_size
    pooled = (shares * sizes[:, None] + before * usual_size) / (sizes[:, None] + usual_size)
    # Cells that expect few items count for less, because chi-squared's tail is too thin for them.
    statistic = (gap**2 / np.maximum(pooled, 10 * noise[:, None])).sum(axis=1) / noise
    clear = special.chdtrc(np.maximum((pooled > 0).sum(axis=1) - 1, 1), statistic) < level / (1 + ordered)
    if ordered:
        rank = np.cumsum(pooled, axis=1) - pooled / 2 - 0.5
        variance = (pooled * rank**2).sum(axis=1) * noise + noise**2
        clear |= special.chdtrc(1, (gap * rank).sum(axis=1) ** 2 / variance) < level / 2
    return np.asarray(clear & (np.abs(gap).sum(axis=1) / 2 >= _NOTABLE_SHIFT))


def outside(counts: Floats, sizes: Floats, usual: Floats, usual_size: float, rare: float, level: float) -> Floats:
    """Each group's share of items beyond the reference in one column; 0 where it is small, or chance explains it.

    `rare` is the share of the reference that is alone in its level, and so the chance of a new one (Good 1953).
    """
    strange = (usual == 0) | (np.arange(len(usual)) == len(usual) - 1)
    share = counts[:, strange].sum(axis=1) / counts.sum(axis=1)
    # Given how many strange items there are in all, each is the group's with a chance that the sizes fix.
    theirs, ours = 2 + usual_size * (rare + usual[-1] / usual.sum()), share * sizes
    chance = special.betainc(np.maximum(ours, 1e-9), theirs + 1, sizes / (sizes + usual_size))
    return np.where((chance < level) & (share >= _NOTABLE_OUTSIDE), share, 0)
