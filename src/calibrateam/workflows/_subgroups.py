"""What the verbs that break a result down share: the option `volume`, and the table of rates by class and group."""

import polars as pl

from .._base.options import as_number
from ..evaluation._subgroups import Subgroups


def as_volume(volume: float | None) -> float | None:
    return None if volume is None else as_number(volume, "volume", 1, hint="It is the number of items a week.")


def groups_table(found: Subgroups | None) -> pl.DataFrame:
    rows = [
        (rate.policy, rate.by, rate.group, rate.label, rate.metric, *dict(rate.value).values(), rate.count)
        for rate in (found.rates if found else ())
    ]
    names = dict.fromkeys(("policy", "by", "group", "class", "metric"), pl.String)
    return pl.DataFrame(rows, names | dict.fromkeys(("estimate", "low", "high", "count"), pl.Float64), orient="row")
