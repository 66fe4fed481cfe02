"""Votes as sparse matrices, which sum a posterior by reviewer and answer, and sum evidence back by item."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from .._base.arrays import Floats, Ints
from .._base.votes import Votes
from ._team import opinion_shares

_BLOCK_CELLS = 1 << 19
_STILL = 1e-10
"""An item is counted afresh once its posterior has moved this far from what was counted."""


def distinct(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """The distinct codes, rising, and each code's place among them, without sorting."""
    seen = np.zeros(size, bool)
    seen[codes] = True
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int64) - 1).take(codes)


def summing(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.coo_array:
    """A sparse matrix with the narrowest indices that will do, which multiplies faster."""
    narrow = np.int32 if max(*shape, len(values)) < 2**31 else np.int64
    return sparse.coo_array((values, (rows.astype(narrow), columns.astype(narrow))), shape=shape)


def shares_of(votes: Votes, n_items: int, n_reviewers: int) -> Floats:
    """`opinion_shares`, which sorts, so it is given only the items on which somebody voted twice."""
    shares = np.ones(len(votes))
    pairs = summing(shares, votes.reviewer + 1, votes.item, (n_reviewers + 1, n_items)).tocsr()
    named = slice(pairs.indptr[1], None)
    twice = np.zeros(n_items, bool)
    twice[pairs.indices[named][pairs.data[named] > 1]] = True
    if twice.any():
        some = twice[votes.item]
        shares[some] = opinion_shares(votes[some])
    return shares


class Block:
    """Some reviewers' votes, with a row for each answer that one of them ever gave.

    Attributes:
        votes: (rows, items).
        reviewers: Their codes, rising.
        owner, label: Each row's place in `reviewers`, and its answer.
        by_owner: (reviewers, rows).
        right, own: Where each row's answer is the truth, in a flat (rows, classes) or (reviewers, classes) table.
    """

    def __init__(self, votes: sparse.csr_array, reviewer: Ints, label: Ints, k: int, *, remembers: bool) -> None:
        self.votes, self.label, self._remembers = votes, label, remembers
        self.reviewers, self.owner = np.unique(reviewer, return_inverse=True)
        self.by_owner = sparse.csr_array((np.ones(len(label)), (self.owner, np.arange(len(label)))))
        self.right, self.own = np.arange(len(label)) * k + label, self.owner * k + label
        self._counted: tuple[Floats, Floats] | None = None

    def count(self, posterior: Floats) -> Floats:
        """(rows, classes): how often each answer was given under each truth.

        Most items settle within a few rounds of EM. A block that remembers adds only the changes of the others.
        """
        if self._counted is not None:
            counted, table = self._counted
            moved = np.flatnonzero(np.abs(posterior - counted).max(axis=1) > _STILL)
            if 3 * len(moved) < len(posterior):
                table += self._by_item[moved].T @ (posterior[moved] - counted[moved])
                counted[moved] = posterior[moved]
                return table
        table = np.asarray(self.votes @ posterior)
        self._counted = (posterior.copy("K"), table) if self._remembers else None
        return table

    @cached_property
    def _by_item(self) -> sparse.csr_array:
        return self.votes.T.tocsr()


def cut(votes: Votes, shares: Floats, n_items: int, n_reviewers: int, n_classes: int) -> Iterator[Block]:
    """Blocks of whole reviewers, whose (rows, classes) tables are each about as large as the posterior.

    Only a lone block remembers its table, since many together would hold reviewers x classes^2 numbers.
    """
    rows, row = distinct(votes.reviewer * n_classes + votes.label, n_reviewers * n_classes)
    matrix = summing(shares, row, votes.item, (len(rows), n_items)).tocsr()
    reviewer, label = np.divmod(rows, n_classes)
    starts = np.unique(reviewer.searchsorted(reviewer[:: max(n_items, _BLOCK_CELLS // n_classes)]))
    alone = len(starts) == 1
    for at in map(slice, starts, [*starts[1:], len(rows)]):
        yield Block(matrix if alone else matrix[at], reviewer[at], label[at], n_classes, remembers=alone)
