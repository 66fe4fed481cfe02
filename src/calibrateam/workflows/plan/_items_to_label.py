"""The items whose truth is most worth having next."""

import numpy as np
import polars as pl

from ..._base.arrays import MISSING
from ...data import ReviewLog
from ...policy._format import PolicyFile
from ...stats._sampling import chances, draw
from ..policy._decide import answer

_EVEN_SHARE = 0.4
"""Of the labels, spread evenly. A mistake that the model and the people share looks certain, and only these find it."""


def items_to_label(policy: PolicyFile, log: ReviewLog, n: int, seed: int) -> pl.DataFrame:
    """Draw unlabelled items with chances that follow their stake times the spread of the team's loss (Neyman)."""
    if log.items.column is None:
        raise log.items.table.error("there is no item column, so a list could not name the items. Add one.")
    rows = np.flatnonzero(log.truth == MISSING)
    sure = answer(policy, log).probs.max(axis=1)[rows]
    worth = log.stake[rows] * np.sqrt(sure * (1 - sure).clip(0)) + 1e-300
    chance = chances(_EVEN_SHARE + (1 - _EVEN_SHARE) * worth * len(rows) / worth.sum(), n)
    drawn = draw(chance, seed)
    listed = pl.DataFrame({"item": log.items.ids.gather(rows[drawn]), "truth_prob": chance[drawn]})
    return listed.with_columns(truth=pl.lit(None, pl.String))
