"""Running a cascade over the user's own functions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from .._base.arrays import MISSING, Bools, Ints
from .._base.errors import InputError, listing
from .._base.remarks import warn
from ..data import CascadeLog, LogLike, Returned, on_items, read_returned
from ..policy.cascade._cascade import PERSON, Source
from ..policy.cascade._deciding import answers_of, calls_in, forms_of, spend_on
from ..policy.cascade._exploring import lots_of
from ..policy.cascade._file import CascadeFile
from ..report.cascade._run import failed_batch, stray_answers
from ._cascade import CascadeOptions, decided_table, read_items

Functions: TypeAlias = Mapping[str, Callable[[pl.DataFrame], Any]]


def run_cascade(
    policy: CascadeFile,
    items: LogLike,
    functions: Functions,
    options: CascadeOptions,
    columns: Mapping[str, str] | None,
) -> pl.DataFrame:
    """The cheapest source that is due goes first, and people last, so that a dear one's items gather into one batch."""
    _check(policy, functions)
    log, sources = read_items(policy, items, options, columns), policy.cascade.sources
    lucky = lots_of(log) < options.explore if options.explore else np.zeros(len(log), bool)
    callable_ = [s for s, source in enumerate(sources) if source.name in functions]
    order = sorted(callable_, key=lambda s: (sources[s].name == PERSON, sources[s].price))
    while True:
        due = options.step(policy, log).source == np.arange(len(sources))[:, None]
        left_over = lucky & (calls_in(log, sources) == 0)
        ready = [s for s in order if due[s].any() and not (due[s] <= lucky).all()] or order
        if (s := next((s for s in ready if (due[s] | left_over[s]).any()), None)) is None:
            break
        log = _with_answers(policy, log, sources[s], functions, np.flatnonzero(due[s] | left_over[s]))
    spend = pl.Series("spend", spend_on(log, sources, calls_in(log, sources)))
    tried = _tried(policy, log, functions, lucky, options.explore or 0)
    return decided_table(policy, log, options, [spend, *_vote_columns(policy, log), *tried])


def _check(policy: CascadeFile, functions: Functions) -> None:
    models = list(forms_of(policy))
    if not isinstance(functions, Mapping) or not all(isinstance(n, str) and callable(f) for n, f in functions.items()):
        raise InputError(f"sources must map each model's name to a function. The models are {listing(models)}.")
    if lacking := [name for name in models if name not in functions]:
        raise InputError(
            f"The cascade asks {listing(lacking)}, but sources has a function only for "
            f"{listing(functions) or 'nothing'}. Add one under each of those names."
        )


def _called(policy: CascadeFile, log: CascadeLog, name: str, functions: Functions, rows: Ints) -> Returned:
    items = log.log.items
    try:
        returned = functions[name](items.table.frame[items.first_row[rows]])
        returned = list(returned) if isinstance(returned, Iterator) else returned
    except Exception as error:
        returned = [None] * len(rows)
        warn([failed_batch(name, len(rows), error)])
    form = "rating" if name == PERSON else forms_of(policy).get(name)
    read = read_returned(returned, name, form, len(rows), policy.classes, policy.abstentions)
    warn([stray_answers(name, read.strays, policy.classes)] if read.strays else [])
    return replace(read, model=replace(read.model, answers=replace(read.model.answers, item=rows)))


def _with_answers(policy: CascadeFile, log: CascadeLog, source: Source, functions: Functions, rows: Ints) -> CascadeLog:
    read = _called(policy, log, source.name, functions, rows)
    if column := source.price_column:
        prices = log.prices[column].copy()
        prices[rows] = np.where(np.isnan(read.cost), prices[rows], read.cost)
        log = replace(log, prices=log.prices | {column: prices})
    answers = answers_of(log, source.name).joined(read.model.answers)
    return log.with_reviews(answers) if source.name == PERSON else log.with_answers(source.name, answers)


def _tried(policy: CascadeFile, log: CascadeLog, functions: Functions, lucky: Bools, explore: float) -> list[pl.Series]:
    """The answers, on the explored items, of the models that the cascade does not use."""
    columns = []
    for name in (name for name in functions if name not in (*log.models, PERSON) and lucky.any()):
        model = _called(policy, log, name, functions, np.flatnonzero(lucky)).model
        columns += [
            *model.as_columns(name, policy.classes, len(log)),
            pl.Series(f"{name}_prob", np.full(len(log), explore)),
        ]
    return columns


def _vote_columns(policy: CascadeFile, log: CascadeLog) -> list[pl.Series]:
    """One column for each opinion, where there is any. A failure is written as the policy's first abstention."""
    reviews, words = log.reviews, pl.Series([*policy.classes, *policy.abstentions[:1], None], dtype=pl.String)
    said = words.gather(np.where(reviews.label == MISSING, len(policy.classes), reviews.label))
    if (turn := reviews.turn).any():
        each = ((n, np.flatnonzero(turn == n)) for n in range(turn.max() + 1))
        return [on_items(said.gather(at), reviews.item[at], len(log)).alias(f"{PERSON}_{n + 1}") for n, at in each]
    stated = pl.Series(f"{PERSON}_confidence", reviews.strength, nan_to_null=True)
    return [on_items(each, reviews.item, len(log)) for each in (said.alias(PERSON), stated) if each.count()]
