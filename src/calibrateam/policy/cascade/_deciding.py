"""From a cascade's step to the table that `apply` returns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Floats, Ints
from ...data import AnswerForm, Answers, CascadeLog, Table, Wanted, read_cascade_log
from .._budget import ask_at_most, draws_from_ids, places
from ._cascade import PERSON, CascadeStep, Known, Source
from ._file import CascadeFile


def answers_of(log: CascadeLog, name: str) -> Answers:
    return log.reviews if name == PERSON else log.models[name].answers


def prices_of(log: CascadeLog, sources: Sequence[Source]) -> Floats:
    """(sources, items), NaN where an item has no price of its own."""
    prices = np.full((len(sources), len(log)), np.nan)
    for row, source in zip(prices, sources, strict=True):
        if source.price_column:
            row[:] = log.prices[source.price_column]
    return prices


def wanted_by_cascade(policy: CascadeFile, wanted: Wanted) -> Wanted:
    """What the policy's own log was read with, and the caller's wishes on top."""
    return replace(
        wanted,
        others=(*wanted.others, *price_columns_of(policy)),
        columns=policy.columns | dict(wanted.columns),
        stake=wanted.stake or policy.stake,
        models=list(forms_of(policy)),
        by_source=True,
        abstentions=tuple(dict.fromkeys([*policy.abstentions, *wanted.abstentions])),
        lenient=policy.columns.keys() - wanted.columns.keys(),
    )


def price_columns_of(policy: CascadeFile) -> list[str]:
    return [source.price_column for source in policy.cascade.sources if source.price_column]


def forms_of(policy: CascadeFile) -> dict[str, AnswerForm]:
    return {source.name: source.form for source in policy.cascade.sources if source.name != PERSON}


def read_for_cascade(policy: CascadeFile, table: Table, wanted: Wanted, *, deciding: bool) -> CascadeLog:
    """Read a table the way the policy's own log was read. For `deciding`, keep its order and leave its truth."""
    wanted, prices = wanted_by_cascade(policy, wanted), price_columns_of(policy)
    return read_cascade_log(table, wanted, prices, policy.classes, forms_of(policy), deciding=deciding)


def known_in(policy: CascadeFile, log: CascadeLog, shown: Ints | None = None) -> Known:
    """From all the answers, or from only the first. `shown` counts those, and is (sources, items)."""
    sources = policy.cascade.sources
    answers = [answers_of(log, source.name) for source in sources]
    if shown is not None:
        answers = [each.first(counts) for each, counts in zip(answers, shown, strict=True)]
    return policy.cascade.known(answers, prices_of(log, sources), policy.mistake_cost * log.log.stake)


def calls_in(log: CascadeLog, sources: Sequence[Source]) -> Ints:
    """(sources, items): how often each was asked."""
    calls = [np.bincount(answers_of(log, source.name).item, minlength=len(log)) for source in sources]
    return np.array(calls, np.int64).reshape(len(sources), len(log))


def spend_on(log: CascadeLog, sources: Sequence[Source], calls: Ints) -> Floats:
    """What so many calls cost, for each item."""
    prices, usual = prices_of(log, sources), np.array([source.price for source in sources])[:, None]
    return np.asarray((calls * np.where(np.isnan(prices), usual, prices)).sum(axis=0))


def own_path(policy: CascadeFile, log: CascadeLog) -> tuple[CascadeStep, Ints]:
    """The step that the cascade reaches if it sees only the answers which it asks for; and their counts by source.

    Votes whose order the log does not give are shown together.
    """
    logged = calls_in(log, policy.cascade.sources)
    shown = np.zeros_like(logged)
    while True:
        stepped = policy.cascade.step(known_in(policy, log, shown), policy.costs)
        more = (stepped.source == np.arange(len(logged))[:, None]) & (shown < logged)
        if not more.any():
            return stepped, shown
        shown = np.where(more & log.order_is_guessed, logged, shown + more)


def step_within(policy: CascadeFile, log: CascadeLog, budget: float | None) -> CascadeStep:
    """The step on every item. Those for which a budget has no place take their best step without people.

    The budget is the share of the items that people may see, those that they have seen included.
    """
    cascade, known = policy.cascade, known_in(policy, log)
    if budget is None:
        return cascade.step(known, policy.costs)
    stepped, reviewed = cascade.step(known, policy.costs), log.log.reviewed
    wanting = np.append(cascade.is_person, False)[stepped.source] & ~reviewed
    left = max(places(budget, len(log)) - int(reviewed.sum()), 0)
    asked = ask_at_most(stepped.priority, wanting, left, lambda rows: draws_from_ids(log.log.items.names(rows)))
    return stepped if asked.sum() == wanting.sum() else cascade.step(known, policy.costs, asked | ~wanting)


def cascade_decisions(policy: CascadeFile, log: CascadeLog, budget: float | None) -> pl.DataFrame:
    return table_of_step(policy, log, step_within(policy, log, budget))


def table_of_step(policy: CascadeFile, log: CascadeLog, stepped: CascadeStep) -> pl.DataFrame:
    names = [source.name for source in policy.cascade.sources]
    status = np.where(stepped.source != MISSING, 1, 2 * log.log.reviewed)
    return pl.DataFrame(
        {
            "item": log.log.items.ids,
            "action": pl.Series(["auto", "ask", "reviewed"]).gather(status),
            "label": pl.Series(policy.actions).gather(stepped.action),
            "confidence": policy.costs.confidence(stepped.probs, stepped.action),
            **{f"p_{name}": stepped.probs[:, k] for k, name in enumerate(policy.classes)},
            "priority": stepped.priority,
            "source": pl.Series([*names, None], dtype=pl.String).gather(stepped.source),
        }
    )
