"""calibrateam plan."""

from pathlib import Path
from typing import Annotated

import typer

from .._base.errors import InputError, quote
from .._base.money import read_money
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
    floors,
    names,
    renames,
    share_option,
    tables,
)
from ._shell import check_folder, deliver, list_path, progress, say


def _money(text: str | float) -> str:
    if read_money(str(text)) is None:
        raise typer.BadParameter(f"{quote(text)} is not a cost. Write a number, such as 0.1.")
    return str(text)


def plan(
    log: Annotated[
        list[str],
        typer.Argument(metavar="LOG...", help="The review log. Several files are stacked, or joined on the item."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write policy.json, plan.json and report.html.")
    ] = None,
    budget: Annotated[
        float | None, share_option("The largest share of items that may be reviewed, as 0.2 or 20%.")
    ] = None,
    review_cost: Annotated[
        str,
        typer.Option(parser=_money, metavar="COST", help="What one review costs. Without --costs, a mistake costs 1."),
    ] = "0.0",
    costs: Costs = None,
    stake: Stake = None,
    cluster: Cluster = None,
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Columns that may tell who does better, as in language,length."),
    ] = None,
    strategy: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Deploy this one: model, human, threshold, delegate, combine or consult; without votes, abstain.",
        ),
    ] = None,
    max_error: Annotated[
        float | None, share_option("Guarantee at most this share of wrong answers, with the least reviewing.")
    ] = None,
    min_recall: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=SHARE", help="Guarantee this recall, as in melanoma=95%. Repeat for more classes."),
    ] = None,
    confidence: Annotated[float, share_option("The chance with which a guarantee holds; by default 95%.")] = 0.95,
    models: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Further models, each with scores in columns like NAME_p_<class>."),
    ] = None,
    incumbent: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The live policy or its store: plan as it was, and keep it unless beaten."),
    ] = None,
    prices: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=PRICE",
            help="Plan a cascade of these models. A price is for a call, as in 0.002, 2usd/1k or a column's name.",
        ),
    ] = None,
    mistake_cost: Annotated[
        str | None, typer.Option(metavar="COST", help="What a wrong answer costs, in the unit of --prices.")
    ] = None,
    max_spend: Annotated[
        str | None, typer.Option(metavar="PRICE", help="The most that a cascade may spend per item, on average.")
    ] = None,
    agree_with: Annotated[
        str | None, typer.Option(metavar="NAME", help="A model of --prices whose answers stand for the truth.")
    ] = None,
    items_to_label: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Also write items-to-label.csv: the N items whose truth is most worth having."
        ),
    ] = None,
    keep: Keep = None,
    by: ErrorsBy = None,
    volume: Volume = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="A column of dates, to find changes and the latest model_version."),
    ] = None,
    abstentions: Abstentions = None,
    columns: Columns = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Find the best way to team the model and its reviewers, and write a policy.

    Without votes, decide from the scores and costs alone. Exits with 1 where a guarantee cannot be given.
    """
    from ..workflows.plan import _plan

    check_folder(out)
    listed = None if items_to_label is None else list_path(out)
    with progress(quiet=as_json):
        result = _plan.plan(
            tables(log),
            budget,
            review_cost=review_cost,
            costs=costs,
            stake=stake,
            cluster=cluster,
            features=names(features),
            strategy=strategy,
            max_error=max_error,
            min_recall=floors(min_recall),
            confidence=confidence,
            models=names(models),
            abstentions=names(abstentions),
            time=time,
            columns=renames(columns),
            seed=seed,
            incumbent=incumbent,
            by=names(by),
            volume=volume,
            prices=_prices(prices),
            mistake_cost=mistake_cost,
            max_spend=max_spend,
            agree_with=agree_with,
        )
    if listed and items_to_label:
        from ..data import write_table

        write_table(result.items_to_label(items_to_label, keep=names(keep)), listed)
    deliver(result, out, as_json, filter(None, [listed]))
    if result.certified is False:
        if out is not None and (out / "policy.json").exists():
            say(f"Caution: {out / 'policy.json'} is from an earlier run, and is not certified for this.", aside=True)
        raise typer.Exit(1)


def _prices(pairs: list[str] | None) -> dict[str, float | str] | None:
    """A name alone has its prices in the column <name>_cost."""
    prices: dict[str, float | str] = {}
    for pair in names(pairs):
        name, sign, price = (part.strip() for part in pair.partition("="))
        if (sign and not price) or name in prices:
            problem = "names its model a second time" if name in prices else "has no price"
            raise InputError(f"--prices {quote(pair)} {problem}. Write NAME=PRICE once a model, as in small=0.001.")
        prices[name] = price or f"{name}_cost"
    return prices or None
