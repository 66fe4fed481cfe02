"""The table of rates by class and group that the results of several verbs give."""

import polars as pl

from ..evaluation._subgroups import Subgroups


def groups_table(found: Subgroups | None) -> pl.DataFrame:
    rows = [
        (rate.policy, rate.by, rate.group, rate.label, rate.metric, *dict(rate.value).values(), rate.count)
        for rate in (found.rates if found else ())
    ]
    names = dict.fromkeys(("policy", "by", "group", "class", "metric"), pl.String)
    return pl.DataFrame(rows, names | dict.fromkeys(("estimate", "low", "high", "count"), pl.Float64), orient="row")
