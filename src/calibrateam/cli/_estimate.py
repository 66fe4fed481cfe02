"""calibrateam estimate."""

from pathlib import Path
from typing import Annotated

import typer

from ._dask import Dask, connected
from ._options import (
    Abstentions,
    AsJson,
    Cluster,
    Columns,
    Config,
    Costs,
    Seed,
    Stake,
    names,
    renames,
    share_option,
    tables,
)
from ._shell import check_folder, deliver, progress, say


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
    positive_class: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class whose precision, recall and F1 are given.")
    ] = None,
    width: Annotated[
        float | None, share_option("Say how many truths give a class's share an interval this wide. By default, 2%.")
    ] = None,
    policy: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Judge the team, with the reviews that were made, not the model alone."),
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
    abstentions: Abstentions = None,
    columns: Columns = None,
    seed: Seed = 0,
    dask: Dask = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Estimate accuracy, cost and each class's share on items whose truth is not known yet."""
    from ..workflows import _estimate
    from ._estimate_limits import Limit

    sides = (("below", fail_below), ("above", fail_above))
    limits = [Limit.parsed(side, text) for side, texts in sides for text in texts or ()]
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
            positive_class=positive_class,
            width=_estimate.WIDTH if width is None else width,
            policy=policy,
            costs=costs,
            stake=stake,
            cluster=cluster,
            abstentions=names(abstentions),
            columns=renames(columns),
            seed=seed,
            client=client,
        )
    breaches = [*filter(None, (limit.breach(result) for limit in limits))]
    deliver(_estimate.with_warnings(result, breaches), out, as_json)
    for breach in breaches:
        say(breach, aside=True)
    if breaches:
        raise typer.Exit(1)
