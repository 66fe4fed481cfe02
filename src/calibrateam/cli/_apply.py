"""calibrateam apply."""

import json
from typing import Annotated

import typer

from .._base.errors import InputError
from .._base.remarks import collecting
from ._dask import Dask, connected
from ._options import AsJson, Columns, Config, Keep, MaxReviews, names, renames, share_option, tables
from ._shell import progress, say


def apply(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="The policy.json that plan wrote, or a store.")],
    items: Annotated[list[str], typer.Argument(metavar="ITEMS...", help="New items, with any votes they have so far.")],
    out: Annotated[
        str, typer.Option(metavar="FILE", help="A .csv, .parquet or .jsonl file; - is CSV on standard output.")
    ] = "-",
    budget: Annotated[
        float | None, share_option("Ask about at most this share of the batch. Without it, each item is decided alone.")
    ] = None,
    explore: Annotated[
        float | None,
        share_option("Review this share at random, inside the budget, and write what the next plan needs."),
    ] = None,
    audit: Annotated[
        float | None,
        share_option("Draw this share of items to get a truth for, where that best narrows the next plan's figures."),
    ] = None,
    keep: Keep = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Write only the items to ask about or to audit: ask, audit."),
    ] = None,
    max_reviews: MaxReviews = 1,
    roster: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A table of reviewer, capacity and cost: assign each review to someone."),
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(metavar="FILE|URL", help="Record the items, votes and truths in this store, as the service does."),
    ] = None,
    columns: Columns = None,
    dask: Dask = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Decide who handles each new item, and what the answer is."""
    from ..data import check_output_path
    from ..workflows._policy import Policy
    from ..workflows._streaming import check_apart

    check_output_path(out)
    if as_json and out == "-":
        raise InputError("--json prints a summary, so the decisions need a file. Add --out FILE.")
    check_apart(out, policy)
    loaded = Policy.load(policy)
    with connected(dask) as client, progress(quiet=as_json or out == "-"), collecting() as remarks:
        counts = loaded.apply_to_file(
            tables(items),
            out,
            budget,
            explore=explore,
            max_reviews=max_reviews,
            roster=roster,
            columns=renames(columns),
            client=client,
            audit=audit,
            keep=names(keep),
            only=names(only),
            store=store,
        )
    for warning in remarks.warnings:
        say(f"Caution: {warning}", aside=True)
    if as_json:
        print(json.dumps({**counts, "out": out, **vars(remarks)}))
    else:
        for text in remarks.notes:
            say(f"Note: {text}", aside=out == "-")
        by_source = ", ".join(f"{name[4:]} {n:,}" for name, n in counts.items() if name.startswith("ask_") and n)
        done = f"{counts['auto']:,} decided by {'models' if loaded.strategy == 'cascade' else 'the model'}, "
        done += f"{counts['ask']:,} to ask about{f' ({by_source})' * bool(by_source)}, {counts['reviewed']:,} reviewed"
        done += f"; {counts['audit']:,} to audit" if "audit" in counts else ""
        say(f"{counts['items']:,} items: {done}." + f" Wrote: {out}" * (out != "-"), aside=out == "-")
