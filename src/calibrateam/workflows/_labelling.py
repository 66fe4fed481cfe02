"""The lists of items to label that results hand out."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from .._base.arrays import MISSING, Floats, Ints
from .._base.errors import InputError
from .._base.options import as_names
from ..data import ReviewLog
from ..evaluation._succession import Pair, draw_disagreements
from ..policy._keeping import kept_columns


def label_list(log: ReviewLog, rows: Ints, chance: Floats, keep: str | Sequence[str]) -> pl.DataFrame:
    """Some items with their chances and their truths, those without one first."""
    if log.items.column is None:
        raise log.items.table.error("there is no item column, so a list could not name the items. Add one.")
    truth = pl.Series([*log.classes, None], dtype=pl.String).gather(log.truth[rows])
    listed = pl.DataFrame({"item": log.items.ids.gather(rows), "truth_prob": chance, "truth": truth})
    kept = kept_columns(log, as_names(keep, "keep"), listed.columns)
    return listed.hstack([column.gather(rows) for column in kept])[
        np.argsort(log.truth[rows] != MISSING, kind="stable")
    ]


def disagreements_to_label(pairs: Sequence[Pair], n: int, seed: int, keep: str | Sequence[str]) -> pl.DataFrame:
    if not pairs:
        raise InputError("A list of disagreements takes two policies. Give another.")
    return label_list(pairs[0].standard.log, *draw_disagreements(pairs, n, seed), keep)
