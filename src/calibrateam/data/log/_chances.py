"""Reading each item's chance of a review, and of a truth."""

import numpy as np

from ..._base.arrays import Bools, Floats, Ints
from ._ballots import Ballots
from ._items import Items


def read_review_chances(items: Items, column: str | None, ballots: Ballots) -> Floats | None:
    if column is None:
        return None
    return _chances(
        items, column, np.concatenate([ballots.votes.item, ballots.abstentions.item]), "was reviewed", np.nan
    )


def read_truth_chances(items: Items, column: str | None, known: Bools) -> Floats | None:
    """A list of items to label gives chances only for those drawn.

    A truth without a chance was there before the draw, so it counts as certain. The other items' chances weigh
    nothing, and only widen intervals, so the draw's overall rate stands in for them.
    """
    if column is None or (empty := np.isnan(items.numbers(column))).all():
        return None
    rate = max(int((known & ~empty).sum()), 1) / max(int((~known | ~empty).sum()), 1)
    return _chances(items, column, np.flatnonzero(known), "has a truth", np.where(known, 1, rate))


def _chances(items: Items, column: str, chosen: Ints, happened: str, if_empty: Floats | float) -> Floats:
    """Each item's chance of being chosen for something. Some were."""
    chances = np.where(np.isnan(logged := items.numbers(column)), if_empty, logged)
    if (bad := ~((chances >= 0) & (chances <= 1))).any():
        problem = "this must be a chance from 0 to 1, for every item. Correct the cell, or drop the column."
        raise items.error(problem, column, int(bad.argmax()))
    if (impossible := chosen[chances[chosen] < 1e-9]).size:
        raise items.error(f"the chance is 0, yet the item {happened}. Correct the cell.", column, int(impossible[0]))
    return chances
