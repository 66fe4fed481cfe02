"""Running a cascade: on a table of the answers so far, on one item, or over the user's own callables."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from .._base.errors import InputError
from .._base.forks import require_tables, with_tables
from .._base.options import as_names, as_share
from .._base.remarks import note
from ..data import LogLike, Wanted, load_table, table_of
from ..policy._keeping import kept_columns
from ..policy.cascade._deciding import cascade_decisions, read_for_cascade, wanted_by_cascade
from ..policy.cascade._file import CascadeFile


def refuse_for_cascade(**options: object) -> None:
    """Refuse the options of `apply` that were given, and that a cascade does not have."""
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"A cascade takes no {given[0]}: its plan says whom to ask, and how often. Leave it out.")


def apply_cascade(
    policy: CascadeFile,
    items: LogLike,
    budget: float | None,
    columns: Mapping[str, str] | None,
    keep: str | Sequence[str],
) -> pl.DataFrame:
    require_tables()
    limit, kept = None if budget is None else as_share(budget, "budget"), as_names(keep, "keep")
    wanted = Wanted(columns or {})
    table = load_table(items, "the items", wanted_by_cascade(policy, wanted))
    log = read_for_cascade(policy, table, wanted, deciding=True)
    note(log.log.notes)
    decided = cascade_decisions(policy, log, limit)
    return decided.hstack(kept_columns(log.log, kept, decided.columns))


class CascadeDecider:
    def __init__(self, policy: CascadeFile) -> None:
        self._policy = policy

    def decide(self, item: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(item, Mapping):
            raise InputError(f"Give the item as a dict of its values by column, not as {type(item).__name__}.")
        return with_tables(_decided_as_table, self._policy, dict(item))


def _decided_as_table(policy: CascadeFile, item: Mapping[str, Any]) -> dict[str, Any]:
    log = read_for_cascade(policy, table_of(item or {"item": 0}), Wanted(), deciding=True)
    decided, column = cascade_decisions(policy, log, None).row(0, named=True), log.log.items.column
    return decided | {"item": item.get(column, decided["item"])} if column else decided
