"""Drawing a fixed number of items, each with a known chance that follows its worth."""

import math

import numpy as np

from .._base.arrays import Bools, Floats


def chances(worth: Floats, n: int) -> Floats:
    """Chances in proportion to a positive worth, capped at 1, that add up to n.

    >>> chances(np.array([1.0, 1.0, 2.0, 20.0]), 2)
    array([0.25, 0.25, 0.5 , 1.  ])
    """
    return np.minimum(worth * scale_for(worth, n), 1)


def scale_for(worth: Floats, total: float) -> float:
    """The s at which min(s * worth, 1) adds up to the total; infinite where that takes every item."""
    if total >= len(worth):
        return math.inf
    falling, n = np.sort(worth)[::-1], int(total) + 1
    # The scale if exactly the first j were certain. The right j is the first whose own item then needs no cap.
    scales = (total - np.arange(n)) / np.cumsum(falling[::-1])[::-1][:n]
    return float(scales[np.argmax(scales * falling[:n] <= 1)])


def draw(chance: Floats, seed: int, stratum: Bools | None = None) -> Bools:
    """Systematic sampling in a random order: the count is fixed, and every item gets exactly its chance.

    The count within a `stratum` is then fixed too, give or take one.
    """
    rng = np.random.default_rng(seed)
    order, start, drawn = rng.permutation(len(chance)), rng.uniform(1e-6, 1 - 1e-6), np.empty(len(chance), bool)
    if stratum is not None:
        order = order[np.argsort(stratum[order], kind="stable")]
    drawn[order] = np.diff(np.floor(start + np.cumsum(chance[order])), prepend=0) > 0
    return drawn


def subsample(items: Bools, most: int, seed: int) -> Bools:
    """A random few of the items, where there are more than `most`."""
    if items.sum() <= most:
        return items
    kept = np.zeros(len(items), bool)
    kept[np.random.default_rng(seed).choice(np.flatnonzero(items), most, replace=False)] = True
    return kept
