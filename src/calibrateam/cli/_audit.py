"""calibrateam audit."""

from pathlib import Path
from typing import Annotated

import typer

from ._options import Abstentions, AsJson, Cluster, Columns, Config, Seed, names, renames, tables
from ._shell import check_folder, deliver, progress


def audit(
    log: Annotated[
        list[str], typer.Argument(metavar="LOG...", help="Scores and truths. Several files are joined on the item.")
    ],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write audit.json and report.html.")] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Test each of their groups and intersections, as in language,region."),
    ] = None,
    features: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="Columns to search for badly calibrated slices.")
    ] = None,
    hidden: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="Columns that only the reviewer sees.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="A policy.json. Audit the deployed team, and not the model.")
    ] = None,
    cluster: Cluster = None,
    abstentions: Abstentions = None,
    columns: Columns = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Check whether the probabilities can be trusted, for whom, and for what."""
    from ..workflows import _audit

    check_folder(out)
    with progress(quiet=as_json):
        result = _audit.audit(
            tables(log),
            names(by),
            features=names(features),
            hidden=names(hidden),
            policy=policy,
            cluster=cluster,
            abstentions=names(abstentions),
            columns=renames(columns),
            seed=seed,
        )
    deliver(result, out, as_json)
