"""Applying a cascade to a table of the answers so far, or to one item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from .._base.arrays import MISSING
from .._base.errors import InputError
from .._base.files import PathLike
from .._base.forks import require_tables, with_tables
from .._base.options import as_names, as_share
from .._base.remarks import note, warn
from ..data import CascadeLog, CascadeRowReader, LogLike, UnusualError, Wanted, find_column, load_table, table_of
from ..policy._decisions import RunOptions
from ..policy._keeping import kept_columns, without_roles
from ..policy.cascade._cascade import PERSON, CascadeStep
from ..policy.cascade._deciding import (
    cascade_decisions,
    forms_of,
    price_columns_of,
    read_for_cascade,
    step_within,
    table_of_step,
    wanted_by_cascade,
)
from ..policy.cascade._exploring import audit_columns, chance_columns, explored
from ..policy.cascade._file import CascadeFile
from ..report.cascade._run import guarantee_cautions, unasked_cautions
from ._streaming import Output, write_whole

_MOST_READERS = 256


def refuse_for_cascade(**options: object) -> None:
    """Refuse the options of `apply` that were given, and that a cascade does not have."""
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"A cascade takes no {given[0]}: its plan says whom to ask, and how often. Leave it out.")


@dataclass(frozen=True)
class CascadeOptions:
    """The options of one run of a cascade."""

    budget: float | None
    explore: float | None
    """Unless it is given, the audited items are the explored ones."""
    audit: float | None
    keep: Sequence[str]

    @classmethod
    def checked(
        cls, budget: float | None, explore: float | None, audit: float | None, keep: str | Sequence[str]
    ) -> Self:
        shares = {"budget": budget, "explore": explore, "audit": audit}
        budget, explore, audit = (None if value is None else as_share(value, name) for name, value in shares.items())
        explore = audit if explore is None else explore
        if budget is not None and explore is not None:
            raise InputError(
                "A cascade cannot explore or audit under a run's budget, which would hide each item's chance of being "
                "asked about. Leave out the budget; one that is given to plan holds on average."
            )
        if explore and audit and audit > explore:
            raise InputError(
                f"audit is {audit:g}, but the audited items are among the explored ones, which are {explore:g}. "
                "Explore as much, or not at all."
            )
        return cls(budget, explore, audit, as_names(keep, "keep"))

    def step(self, policy: CascadeFile, log: CascadeLog) -> CascadeStep:
        return (
            step_within(policy, log, self.budget) if self.explore is None else explored(policy, log, self.explore).step
        )


def read_items(
    policy: CascadeFile, items: LogLike, options: CascadeOptions, columns: Mapping[str, str] | None
) -> CascadeLog:
    require_tables()
    own = wanted_by_cascade(policy, Wanted(columns or {}))
    wanted = Wanted(columns or {}, others=without_roles(options.keep, own))
    table = load_table(items, "the items", wanted_by_cascade(policy, wanted))
    return read_for_cascade(policy, table, wanted, deciding=True)


def decided_table(
    policy: CascadeFile, log: CascadeLog, options: CascadeOptions, bought: Sequence[pl.Series] | None = None
) -> pl.DataFrame:
    """With chances or with something `bought`, it has the models' answers too, and all else that a plan reads."""
    if options.explore is None:
        decided = cascade_decisions(policy, log, options.budget)
        is_cut = options.budget is not None and not decided.equals(cascade_decisions(policy, log, None))
    else:
        found, is_cut = explored(policy, log, options.explore), False
        audits = [] if options.audit is None else audit_columns(log, options.audit)
        decided = table_of_step(policy, log, found.step).hstack([*chance_columns(policy, found.chances), *audits])
        warn(unasked_cautions(int(found.unasked.sum())))
    warn(guarantee_cautions(policy, is_cut=is_cut, explores=bool(options.explore)))
    added, table = list(bought or ()), log.log.items.table
    if bought is not None or options.explore is not None:
        added += [
            each for name, model in log.models.items() for each in model.as_columns(name, policy.classes, len(log))
        ]
        numbers = log.prices | ({policy.stake: log.log.stake} if policy.stake else {})
        added += [pl.Series(name, values, nan_to_null=True) for name, values in numbers.items()]
    decided = decided.hstack([each for each in added if each.name not in decided.columns])
    written = [find_column(table, each.name) for each in added]
    return decided.hstack(kept_columns(log.log, options.keep, decided.columns, written))


def apply_cascade(
    policy: CascadeFile, items: LogLike, options: CascadeOptions, columns: Mapping[str, str] | None
) -> pl.DataFrame:
    log = read_items(policy, items, options, columns)
    note(log.log.notes)
    return decided_table(policy, log, options)


def write_cascade(
    policy: CascadeFile,
    items: LogLike,
    options: CascadeOptions,
    columns: Mapping[str, str] | None,
    out: PathLike,
    only: str | Sequence[str],
) -> dict[str, int]:
    output = Output.checked(out, only, counted := RunOptions(audit=options.audit))
    decided = apply_cascade(policy, items, options, columns)
    by_source = {f"ask_{each.name}": int((decided["source"] == each.name).sum()) for each in policy.cascade.sources}
    return write_whole(decided, counted, output) | by_source


class CascadeDecider:
    """Gives one row of `apply`, by the same step, without its tables. It reads items as `Decider` does."""

    def __init__(self, policy: CascadeFile) -> None:
        self._policy, self._fields = policy, [f"p_{name}" for name in policy.classes]
        self._readers: dict[tuple[str, ...], CascadeRowReader] = {}

    def decide(self, item: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(item, Mapping):
            raise InputError(f"Give the item as a dict of its values by column, not as {type(item).__name__}.")
        policy, cascade, item = self._policy, self._policy.cascade, item or {"item": 0}
        try:
            row = (self._readers.get(tuple(item)) or self._new_reader(item)).read_answers(item)
        except (UnusualError, OverflowError, ValueError):
            return with_tables(_decided_as_table, policy, dict(item))
        answers = [row.reviews if each.name == PERSON else row.models[each.name] for each in cascade.sources]
        prices = np.array([row.prices.get(each.price_column or "", np.nan) for each in cascade.sources])[:, None]
        stepped = cascade.step(
            cascade.known(answers, prices, np.array([policy.mistake_cost * row.stake])), policy.costs
        )
        source = stepped.source.item()
        return {
            "item": row.id,
            "action": "ask" if source != MISSING else "reviewed" if len(row.reviews) else "auto",
            "label": policy.actions[stepped.action.item()],
            "confidence": policy.costs.confidence(stepped.probs, stepped.action).item(),
            **dict(zip(self._fields, stepped.probs[0].tolist(), strict=True)),
            "priority": stepped.priority.item(),
            "source": None if source == MISSING else cascade.sources[source].name,
        }

    def _new_reader(self, item: Mapping[str, Any]) -> CascadeRowReader:
        reader, notes = with_tables(_reader_of, self._policy, dict(item))
        note(notes)
        if len(self._readers) >= _MOST_READERS:
            self._readers.clear()
        self._readers[tuple(item)] = reader
        return reader


def _reader_of(policy: CascadeFile, item: Mapping[str, Any]) -> tuple[CascadeRowReader, Sequence[str]]:
    if (table := table_of(item)).columns != list(item):
        raise UnusualError
    wanted = wanted_by_cascade(policy, Wanted())
    reader = CascadeRowReader(table, wanted, policy.classes, forms_of(policy), price_columns_of(policy))
    return reader, read_for_cascade(policy, table, Wanted(), deciding=True).log.notes


def _decided_as_table(policy: CascadeFile, item: Mapping[str, Any]) -> dict[str, Any]:
    log = read_for_cascade(policy, table_of(item), Wanted(), deciding=True)
    decided, column = cascade_decisions(policy, log, None).row(0, named=True), log.log.items.column
    return decided | {"item": item.get(column, decided["item"])} if column else decided
