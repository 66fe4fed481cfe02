"""Checks on the arrays that the public combiners and the rejector take."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import MISSING, Floats, Ints, as_array, as_codes, as_labels, gaps
from .._base.errors import InputError
from .._base.votes import Votes
from ..calibration._inputs import as_columns, as_seeded_clusters
from ..data import MAX_CLASSES, Names
from ..stats._folds import rank_rows
from ._design import Observations


def as_triples(probs: ArrayLike, human: ArrayLike, y: ArrayLike) -> tuple[Floats, Ints, Ints]:
    """Checked probabilities, votes (MISSING where there is none) and true classes."""
    matrix, votes = as_pairs(probs, human)
    if matrix.shape[1] > MAX_CLASSES:
        raise InputError(f"probs has {matrix.shape[1]:,} classes; the most is {MAX_CLASSES:,}. Merge the rare ones.")
    if (votes == MISSING).all():
        raise InputError("human holds no vote, so there is nothing to learn from. Add rows that a person labelled.")
    return matrix, votes, as_labels(y, len(matrix), matrix.shape[1], "y")


def as_pairs(probs: ArrayLike, human: ArrayLike, n_classes: int | None = None) -> tuple[Floats, Ints]:
    """Checked probabilities and votes. None and NaN, like -1, mean that nobody voted."""
    matrix, votes = as_columns(probs, n_classes=n_classes), as_array(human, "human")
    if votes.dtype.kind in "fO":
        votes = np.where(gaps(votes), MISSING, votes)
    return matrix, as_labels(votes, len(matrix), matrix.shape[1], "human", missing=True)


def as_reviewers(reviewer: ArrayLike | None, n_rows: int, known: Sequence[str] | None = None) -> tuple[list[str], Ints]:
    """The reviewers' names and each row's index among them; MISSING for one who is unnamed or not `known`."""
    if reviewer is None:
        return list(known or ()), np.full(n_rows, MISSING)
    names, codes = as_codes(reviewer, n_rows, "reviewer")
    everyone = Names([name for name in names if name is not None] if known is None else known)
    found = (None if name is None else everyone.find(name) for name in names)
    return list(everyone.names), np.array([MISSING if index is None else index for index in found])[codes]


def as_observations(
    triples: tuple[Floats, Ints, Ints],
    reviewers: tuple[list[str], Ints],
    clusters: ArrayLike | None,
    features: Floats | None = None,
    categorical: tuple[bool, ...] = (),
) -> Observations:
    """Rows as observations, in an order that depends on their content alone.

    Rows of one cluster that agree on the scores, truth and features are votes on one item.
    """
    (probs, human, y), (names, reviewer) = triples, reviewers
    content = rank_rows(probs, y, *([] if features is None else [features]))
    group = as_seeded_clusters(clusters, content, reviewer, human)
    _, first, item = np.unique(group * len(y) + content, return_index=True, return_inverse=True)
    votes = Votes(item, human, reviewer)[np.lexsort((human, reviewer, item))]
    by_item = None if features is None else features[first]
    return Observations(
        probs[first], y[first], votes[votes.label != MISSING], len(names), group[first], by_item, categorical
    )
