"""What may become of each item, and the means and variances that follow.

Every metric is a function of a few totals over items. An item adds a row of *outcomes* to them: whether its answer
is right, its cost, and for each class whether it is a hit, a false alarm or a miss. Their *spread* holds the
variance of each outcome, and then the three covariances within each class.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from .._base.arrays import Bools, Floats, Ints
from ..stats._softmax import pick, take
from ..teaming._costs import Costs

RIGHT, COST, FIRST_CLASS = range(3)

_BLOCK_CELLS = 1 << 16


def n_outcomes(n_classes: int) -> int:
    return FIRST_CLASS + 3 * n_classes


def n_spreads(n_classes: int) -> int:
    return FIRST_CLASS + 6 * n_classes


def by_class(values: Floats, n_parts: int = 3) -> list[Floats]:
    """Views of the hits, false alarms and misses; in a spread, also of their products in pairs."""
    return np.split(values[:, FIRST_CLASS:], n_parts, axis=1)


def products(outcomes: Floats) -> Floats:
    """Outcomes multiplied with each other, laid out as a spread."""
    n, width = outcomes.shape
    result = np.empty((n, 2 * width - FIRST_CLASS), order="F")
    np.square(outcomes, out=result[:, :width])
    hit, alarm, miss = by_class(outcomes)
    for pair, out in zip(((hit, alarm), (hit, miss), (alarm, miss)), by_class(result, 6)[3:], strict=True):
        np.multiply(*pair, out=out)
    return result


def spans(n_items: int, n_classes: int) -> Iterator[slice]:
    """Blocks of items whose outcomes fit in a few megabytes."""
    step = max(16, _BLOCK_CELLS // n_classes)
    return (slice(start, min(start + step, n_items)) for start in range(0, n_items, step))


@dataclass(frozen=True)
class Outlook:
    """The joint probability of the final answer and the true class, with a row for each answer that an item may get."""

    item: Ints
    """Rising from 0, with none left out."""
    action: Ints
    mass: Floats
    """(rows, classes). An item's rows add up to 1."""

    @classmethod
    def settled(cls, probs: Floats, action: Ints) -> Self:
        """Items whose answers are known."""
        return cls(np.arange(len(action)), action, probs)

    @classmethod
    def known(cls, truth: Ints, action: Ints, n_classes: int) -> Self:
        """Items whose true classes are known too."""
        return cls.settled((truth == np.arange(n_classes)[:, None]).T * 1.0, action)

    @classmethod
    def merged(cls, item: Ints, action: Ints, mass: Floats) -> Self:
        """From branches in any order, of which several may end in the same answer."""
        order = np.lexsort((action, item))
        item, action = item[order], action[order]
        starts = np.flatnonzero(np.diff(item, prepend=-1) | np.diff(action, prepend=-1))
        return cls(item[starts], action[starts], np.add.reduceat(take(mass, order), starts, axis=0))

    def __len__(self) -> int:
        return int(self.item[-1]) + 1 if len(self.item) else 0

    def __getitem__(self, items: Bools) -> "Outlook":
        rows = np.flatnonzero(items[self.item])
        return Outlook((np.cumsum(items) - 1)[self.item[rows]], self.action[rows], take(self.mass, rows))

    @property
    def n_classes(self) -> int:
        return int(self.mass.shape[1])

    def given(self, truth: Ints) -> "Outlook":
        """Once the true classes are known. Only an answer that waits for a vote stays uncertain."""
        truth = truth[self.item]
        chance = pick(self.mass, truth) + 1e-200 * self.mass.sum(axis=1)
        chance /= np.bincount(self.item, chance)[self.item]
        return Outlook(self.item, self.action, Outlook.known(truth, self.action, self.n_classes).mass * chance[:, None])

    def means(self, costs: Costs, stake: Floats) -> Floats:
        """(items, outcomes)."""
        means = np.empty((len(self.item), n_outcomes(self.n_classes)), order="F")
        hit, alarm, miss = by_class(means)
        said, total = (costs.answer[:, None] == self.action).T, self.mass.sum(axis=1)
        np.multiply(self.mass, said, out=hit)
        np.subtract(said * total[:, None], hit, out=alarm)
        np.subtract(self.mass, hit, out=miss)
        means[:, RIGHT] = hit.sum(axis=1)
        means[:, COST] = (miss.sum(axis=1) if costs.matrix is None else self._costing(costs.matrix)) * stake[self.item]
        return self._by_item(means)

    def moments(self, costs: Costs, stake: Floats) -> tuple[Floats, Floats]:
        """Each item's mean outcomes, and their spread."""
        means = self.means(costs, stake)
        spread = products(means)
        spread *= -1
        spread[:, : means.shape[1]] += means
        squares = 1 - means[:, RIGHT] if costs.matrix is None else self._by_item(self._costing(costs.matrix**2))
        spread[:, COST] = squares * stake**2 - means[:, COST] ** 2
        return means, spread

    def add_to(self, confusion: Floats, weights: Floats, power: int = 1) -> None:
        """Add the items, weighted, to an (actions, classes) matrix."""
        add_rows(confusion, self.action, self.mass**power * weights[self.item, None])

    def minus(self, other: "Outlook") -> "Outlook":
        """The difference from another outlook on the same items."""
        item, action = np.append(self.item, other.item), np.append(self.action, other.action)
        return Outlook.merged(item, action, np.vstack([self.mass, -other.mass]))

    def _costing(self, matrix: Floats) -> Floats:
        return np.asarray(np.einsum("nk,nk->n", self.mass, take(matrix.T, self.action)))

    def _by_item(self, values: Floats) -> Floats:
        if len(self) == len(self.item):
            return values
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.item, prepend=-1)), axis=0)


def add_rows(totals: Floats, codes: Ints, values: Floats) -> None:
    """Add each row of values to the row of the totals that its code names."""
    if len(codes) and codes.min() == codes.max():
        totals[codes[0]] += values.sum(axis=0)
    elif values.shape[1] < 64:
        for column in range(values.shape[1]):
            totals[:, column] += np.bincount(codes, values[:, column], len(totals))
    elif len(codes):
        present, place = np.unique(codes, return_inverse=True)
        totals[present] += sparse.csr_array((np.ones(len(codes)), (place, np.arange(len(codes))))) @ values
