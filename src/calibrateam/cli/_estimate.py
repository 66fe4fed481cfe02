"""calibrateam estimate."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._base.errors import InputError, listing, quote
from ._dask import Dask, connected
from ._options import Abstain, AsJson, Cluster, Columns, Config, Costs, Seed, Stake, names, parse_share, renames, tables
from ._shell import check_folder, deliver, progress, say

if TYPE_CHECKING:
    from ..workflows._estimate_result import Estimate

_RATES = ("accuracy", "error", "precision", "recall", "f1", "review_share")
_METRICS = (*_RATES, "cost", "total_cost")


@dataclass(frozen=True)
class _Limit:
    side: str
    metric: str
    value: float

    @classmethod
    def parsed(cls, side: str, text: str) -> "_Limit":
        metric, _, number = text.rpartition("=")
        metric = metric.strip().lower() or ("accuracy" if side == "below" else "error")
        if metric not in _METRICS:
            raise InputError(f"--fail-{side} names {quote(metric)}, but the metrics are {listing(_METRICS)}.")
        try:
            value = parse_share(number.strip())
        except typer.BadParameter:
            value = math.nan
        if not math.isfinite(value) or (metric in _RATES and not 0 <= value <= 1):
            needed = "a share, as in 0.9 or 90%" if metric in _RATES else "a number"
            raise InputError(f"--fail-{side} is {quote(text)}, but a limit on {metric} must be {needed}.")
        return cls(side, metric, value)

    def breach(self, result: "Estimate") -> str | None:
        """Words on the chunks whose estimates lie beyond the limit, if any do."""
        rows = result.table.filter(metric=self.metric).drop_nulls("estimate").sort("estimate")
        if rows.is_empty():
            needs = {"review_share": "--policy", "cost": "--costs or --stake", "total_cost": "--costs or --stake"}
            has_metric = self.metric in result.summary["metric"]
            remedy = "--reference" if has_metric else needs[self.metric]
            raise InputError(f"--fail-{self.side} names {self.metric}, which has no estimate. It may need {remedy}.")
        below = self.side == "below"
        beyond = rows.filter(rows["estimate"] < self.value if below else rows["estimate"] > self.value)
        if beyond.is_empty():
            return None
        worst = beyond.row(0 if below else -1, named=True)
        where = f" in {len(beyond):,} of {len(rows):,} chunks" * (len(rows) > 1)
        return (
            f"Failed: {self.metric} is {self.side} {self.value:g}{where}: {worst['estimate']:.6g} for {worst['name']}."
        )


def estimate(
    items: Annotated[list[str], typer.Argument(metavar="ITEMS...", help="New items, with any votes and truth so far.")],
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="LOG", help="A log with true classes. Without it, scores are taken to be calibrated."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write estimate.json and report.html.")
    ] = None,
    chunk: Annotated[int | None, typer.Option(metavar="ROWS", help="Also estimate each run of so many rows.")] = None,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="Dates. Also estimate each period.")] = None,
    period: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="hour, day, week, month, quarter or year. By default, what suits."),
    ] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="COLUMNS", help="Also estimate each group of these.")] = None,
    features: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="Reweight the reference to match the items in these.")
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Judge the team that this policy.json runs, not the model alone."),
    ] = None,
    costs: Costs = None,
    stake: Stake = None,
    cluster: Cluster = None,
    fail_below: Annotated[
        list[str] | None,
        typer.Option(metavar="[METRIC=]X", help="Exit with 1 if a chunk's estimate is below X. By default, accuracy."),
    ] = None,
    fail_above: Annotated[
        list[str] | None,
        typer.Option(metavar="[METRIC=]X", help="Exit with 1 if a chunk's estimate is above X. By default, error."),
    ] = None,
    abstain: Abstain = None,
    column: Columns = None,
    seed: Seed = 0,
    dask: Dask = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Estimate accuracy and cost on items whose truth is not known yet."""
    from ..workflows import _estimate

    sides = (("below", fail_below), ("above", fail_above))
    limits = [_Limit.parsed(side, text) for side, texts in sides for text in texts or ()]
    check_folder(out)
    with connected(dask) as client, progress(quiet=as_json):
        result = _estimate.estimate(
            tables(items),
            tables(reference) if reference else None,
            chunk,
            time=time,
            period=period,
            by=names(by),
            features=names(features),
            policy=policy,
            costs=costs,
            stake=stake,
            cluster=cluster,
            abstain=names(abstain),
            columns=renames(column),
            seed=seed,
            client=client,
        )
    breaches = [*filter(None, (limit.breach(result) for limit in limits))]
    deliver(result, out, as_json)
    for breach in breaches:
        say(breach, aside=True)
    if breaches:
        raise typer.Exit(1)
