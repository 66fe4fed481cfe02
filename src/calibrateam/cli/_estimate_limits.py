"""The options --fail-below and --fail-above."""

import math
from dataclasses import dataclass

import typer

from .._base.errors import InputError, listing, quote
from ..report.estimate._breach import RATE_METRICS, Breach
from ..workflows._estimate import Estimate
from ._options import parse_share

_METRICS = (*RATE_METRICS, "cost", "total_cost", "spend")


@dataclass(frozen=True)
class Limit:
    side: str
    metric: str
    value: float

    @classmethod
    def parsed(cls, side: str, text: str) -> "Limit":
        metric, _, number = text.rpartition("=")
        metric = metric.strip().lower() or ("accuracy" if side == "below" else "error")
        if metric not in _METRICS:
            raise InputError(f"--fail-{side} names {quote(metric)}, but the metrics are {listing(_METRICS)}.")
        try:
            value = parse_share(number.strip())
        except typer.BadParameter:
            value = math.nan
        if not math.isfinite(value) or (metric in RATE_METRICS and not 0 <= value <= 1):
            needed = "a share, as in 0.9 or 90%" if metric in RATE_METRICS else "a number"
            raise InputError(f"--fail-{side} is {quote(text)}, but a limit on {metric} must be {needed}.")
        return cls(side, metric, value)

    def breach(self, result: Estimate) -> str | None:
        """Words on the chunks whose estimates lie beyond the limit, if any do."""
        rows = result.table.filter(metric=self.metric).drop_nulls("estimate").sort("estimate")
        if rows.is_empty():
            needs = {
                "review_share": "--policy",
                "spend": "--policy with a cascade",
                "cost": "--costs or --stake",
                "total_cost": "--costs or --stake",
            }
            has_metric = self.metric in result.summary["metric"]
            remedy = "--reference" if has_metric else needs[self.metric]
            raise InputError(f"--fail-{self.side} names {self.metric}, which has no estimate. It may need {remedy}.")
        below = self.side == "below"
        beyond = rows.filter(rows["estimate"] < self.value if below else rows["estimate"] > self.value)
        if beyond.is_empty():
            return None
        worst, about = beyond.row(0 if below else -1, named=True), result._summary
        breach = Breach(self.side, self.metric, self.value, len(beyond), len(rows), worst["name"], worst["estimate"])
        return breach.in_words(about.positive_class, about.period)
