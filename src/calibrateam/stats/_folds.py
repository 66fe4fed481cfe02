"""Cross-validation folds that keep a cluster whole."""

import numpy as np

from .._base.arrays import Ints


def assign_folds(clusters: Ints, n_folds: int, seed: int) -> Ints:
    """Deal the clusters at random into folds of about equal size; return each row's fold.

    The result depends on the clusters' codes and sizes, not on the order of rows. With fewer clusters
    than folds, the last folds stay empty.
    """
    _, inverse, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    largest_first = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    lap, place = np.divmod(np.arange(len(sizes)), n_folds)
    folds = np.empty(len(sizes), np.int64)
    folds[largest_first] = np.where(lap % 2 == 0, place, n_folds - 1 - place)
    return folds[inverse]


def rank_rows(*columns: np.ndarray) -> Ints:
    """Number rows by their content, so that equal rows share a number whatever the row order.

    Each argument is a vector or a matrix with one row per row.
    """
    table = np.column_stack([np.asarray(column, np.float64) for column in columns]) + 0.0
    as_bytes = np.ascontiguousarray(table, ">f8").view(np.dtype((np.void, 8 * table.shape[1])))
    return np.unique(as_bytes.ravel(), return_inverse=True)[1].astype(np.int64)
