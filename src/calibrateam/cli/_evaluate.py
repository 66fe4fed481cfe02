"""calibrateam evaluate."""

import os
from pathlib import Path
from typing import Annotated

import typer

from .._base.errors import InputError, quote
from ._options import (
    Abstentions,
    AsJson,
    Cluster,
    Columns,
    Config,
    Costs,
    ErrorsBy,
    Keep,
    Seed,
    Stake,
    Volume,
    names,
    renames,
    share_option,
    tables,
)
from ._shell import check_folder, deliver, list_path, progress


def evaluate(
    log: Annotated[
        list[str], typer.Argument(metavar="LOG...", help="The review log. Several files are joined on the item.")
    ],
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]FILE",
            help="A policy.json. Repeat it; the first is the one to beat. For a store, by default live and shadow.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write evaluate.json and report.html.")
    ] = None,
    budget: Annotated[
        float | None, share_option("Give each policy this share of items to review. By default each runs as planned.")
    ] = None,
    by: ErrorsBy = None,
    volume: Volume = None,
    scores: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE", help="Another model's scores on the same items, for the policy so named."),
    ] = None,
    review_cost: Annotated[
        float | None, typer.Option(metavar="COST", help="What one review costs. By default, as in the first policy.")
    ] = None,
    costs: Costs = None,
    stake: Stake = None,
    cluster: Cluster = None,
    items_to_label: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Also write items-to-label.csv: N disagreements that are worth a label."),
    ] = None,
    keep: Keep = None,
    abstentions: Abstentions = None,
    columns: Columns = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Replay saved policies on a log, and say whether one should replace the first.

    Given several, exits with 0 where another is proven better than the first, and with 1 where none is.
    """
    from ..workflows import _evaluate
    from ..workflows._evaluate_reading import names_of

    check_folder(out)
    listed = None if items_to_label is None else list_path(out)
    named = [_split(text) for text in policy or ()]
    unnamed = iter(names_of([file for name, file in named if not name]))
    with progress(quiet=as_json):
        result = _evaluate.evaluate(
            tables(log),
            _by_name("--policy", [(name or next(unnamed), file) for name, file in named]) or None,
            budget,
            by=names(by),
            volume=volume,
            scores=_by_name("--scores", [_split(text) for text in scores or ()]),
            review_cost=review_cost,
            costs=costs,
            stake=stake,
            cluster=cluster,
            abstentions=names(abstentions),
            columns=renames(columns),
            seed=seed,
        )
    if listed and items_to_label:
        from ..data import write_table

        write_table(result.items_to_label(items_to_label, keep=names(keep)), listed)
    deliver(result, out, as_json, filter(None, [listed]))
    if result.decision in ("keep", "undecided"):
        raise typer.Exit(1)


def _split(text: str) -> tuple[str, str]:
    """A name, which may be empty, and a file. A path such as week=3/policy.json is left whole where it exists."""
    name, sign, file = text.partition("=")
    return (name.strip(), file) if sign and not os.path.exists(text) else ("", text)  # noqa: PTH110


def _by_name(flag: str, pairs: list[tuple[str, str]]) -> dict[str, str]:
    files: dict[str, str] = {}
    for name, file in pairs:
        if not name or name in files:
            problem = f"the name {quote(name)} a second time" if name else f"no policy's name for {quote(file, 200)}"
            raise InputError(f"{flag} gives {problem}. Write NAME=FILE, once for each policy.")
        files[name] = file
    return files
