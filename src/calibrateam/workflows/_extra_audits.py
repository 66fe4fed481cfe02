"""Asking a store's auditors for the truths that would settle a comparison."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from .._base.errors import InputError
from .._base.files import PathLike
from ..policy._keeping import kept_columns, model_columns
from ._evaluate import evaluate
from ._stores import open_store, policies_in_use


def audit_disagreements(address: PathLike, n: int, keep: Sequence[str] = ()) -> pl.DataFrame:
    """Draw up to n of the items on which the live and the shadow policy disagree: `item`, and an empty `truth`.

    The chances follow Neyman's allocation: the standard deviation of an item's gain over its unknown truth. Items from
    before a policy's plan cannot prove it, and are not drawn.
    """
    with open_store(address) as store:
        from ..store._extra_audits import draw_extra_audits

        if "shadow" not in (policies := policies_in_use(address)):
            raise InputError(
                f"No policy runs in shadow in {store.name}, so there are no disagreements to audit. Put the "
                "challenger there first, with calibrateam store shadow."
            )
        [pair] = evaluate(address)._pairs
        log, deviation = pair.standard.log, np.sqrt(pair.moments[1]) * (1 if pair.later is None else pair.later)
        ids, rows = log.items.ids.cast(pl.String).alias("item"), np.flatnonzero(deviation)
        # Scores under their own names would make the list a table of items.
        live = policies["live"]
        taken = ["item", "truth", *model_columns(log.items.table.columns, live.columns, getattr(live, "models", ()))]
        listed = pl.DataFrame([ids, *kept_columns(log, keep, taken)]).with_columns(truth=None)
        drawn = draw_extra_audits(store, dict(zip(ids.gather(rows), deviation[rows].tolist(), strict=True)), n)
    return pl.DataFrame({"item": drawn}, {"item": pl.String}).join(listed, "item", maintain_order="left")
