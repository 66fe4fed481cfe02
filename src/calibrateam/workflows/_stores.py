"""Stores at the door of every verb: as a log, as a policy, and as the record of `apply`.

The extra `serve` is imported only once a store is named.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from .._base.errors import InputError
from .._base.files import PathLike
from .._base.forks import require_tables
from .._base.options import as_names
from .._base.remarks import note
from .._base.words import joined
from ..data import (
    LOGGED,
    ROLES,
    LogLike,
    Table,
    Wanted,
    as_one_table,
    find_column,
    need_column,
    stacked,
    tables_in,
    with_all,
    write_table,
)
from ..policy._decisions import RunOptions, count_actions
from ..policy._format import PolicyFile, read_policy
from ..policy._keeping import model_columns, read_columns
from ..policy._pacing import Pace
from ..policy._reading import read_for, wanted_by
from ..policy.cascade._deciding import read_for_cascade, wanted_by_cascade
from ..policy.cascade._file import CascadeFile
from ..report._run import remark_on
from ..store._address import is_store, require_extra
from ._streaming import Output

if TYPE_CHECKING:
    from ..store._database import Store
    from ..store._entries import Kind

_DECISION = ("action", "label", "confidence", "priority")
_ALSO_WRITTEN = ("source", "review_prob", "audit", "truth_prob")


def open_store(address: PathLike, *, create: bool = False) -> "Store":
    require_extra()
    from ..store._database import Store

    return Store(address, create=create)


def export(store: PathLike) -> pl.DataFrame:
    """All that a store holds, as a log: a row for each vote, or for each item without one.

    Every verb reads this table as it would the store itself.

    Args:
        store: The store's file, or its PostgreSQL URL.
    """
    require_tables()
    return _table_of(store).frame


def _table_of(address: PathLike) -> Table:
    with open_store(address) as store:
        from ..store._log import read_store

        return read_store(store)


def opened(log: LogLike) -> LogLike:
    """The same log, with a table in the place of any store."""
    if isinstance(log, list | tuple):
        return [_table_of(each) if is_store(each) else each for each in log]
    return _table_of(log) if is_store(log) else log


def policies_in_use(log: object) -> dict[str, PolicyFile | CascadeFile]:
    """The live policy and any in shadow, of the store among a log's tables."""
    stores = [each for each in (log if isinstance(log, list | tuple) else [log]) if is_store(each)]
    if len(stores) != 1:
        raise InputError(
            "Say which policies to replay, with --policy FILE. Only a store brings its own. With no policy yet, "
            "plan --by compares groups."
        )
    with open_store(stores[0]) as store:
        from ..store._policies import Policies

        return Policies(store).in_use()


def policy_at(path: PathLike) -> PolicyFile | CascadeFile:
    """The policy in a file, or the live one of a store."""
    return policies_in_use(path)["live"] if is_store(path) else read_policy(path)


def refuse_for_store(**options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"A run that is recorded in a store takes no {given[0]}. Leave out one of the two.")


def apply_in_store(
    policy: PolicyFile | CascadeFile,
    items: LogLike,
    address: PathLike,
    pace: Pace,
    columns: Mapping[str, str] | None,
    keep: str | Sequence[str],
) -> pl.DataFrame:
    """Record tables of items, or of votes and truths on stored ones, in one transaction."""
    require_tables()
    pace.check(policy)
    own = Wanted(columns or {})
    wanted = wanted_by_cascade(policy, own) if isinstance(policy, CascadeFile) else wanted_by(policy, own)
    given = _requests_in(items, policy, wanted)
    if not any(map(len, given)):
        raise given[0].error("there are no rows. Give a table with a row for each item.")
    given = [table for table in given if len(table)]
    whole = stacked([with_all(table, list(dict.fromkeys(c for t in given for c in t.columns))) for table in given])
    # Each renaming must fit one of the tables.
    Wanted({role: name for role, name in own.columns.items() if role != "item"}, models=wanted.models).layout(whole)
    kept = [need_column(whole, name, "was named to be kept") for name in as_names(keep, "keep")]
    sent = [_as_sent(table, policy, wanted) for table in given]
    table, kind = sent[0]
    if kind == "items" and isinstance(policy, CascadeFile):
        note(read_for_cascade(policy, table, own, deciding=True).log.notes)
    elif kind == "items" and isinstance(policy, PolicyFile):
        remark_on(policy, replace(read_for(policy, table, own, deciding=True), notes=table.notes))
    with open_store(address, create=kind == "items") as store:
        from ..store._desk import Desk

        desk = Desk(store, pace)
        requests = [(kind, _rows_of(table, policy, wanted, own)) for table, kind in sent]
        try:
            decisions, replaced = desk.take_under(policy, requests) if kind == "items" else (desk.take(requests), False)
        except InputError as error:
            names = joined([table.name for table in given])
            raise type(error)(f"From {names}, nothing was recorded. {error}") from None
        note([f"This policy is now the live one of {store.name}."] * replaced)
    decided = pl.from_dicts(decisions, infer_schema_length=None, strict=False)
    decided = decided.hstack([whole.frame[name].alias("kept_" * (name in decided.columns) + name) for name in kept])
    return decided.filter(pl.col("item").is_first_distinct())


def write_recorded(decided: pl.DataFrame, address: PathLike, output: Output) -> dict[str, int]:
    """The items that are listed and counted as to audit are those whose audit waits, whenever it was drawn."""
    with open_store(address) as store:
        from ..store._queue import waiting_for_audit

        is_waiting = pl.col("item").cast(pl.String).is_in(waiting_for_audit(store))
    to_do = decided.with_columns(audit=is_waiting)
    write_table(decided.join(output.rows_of(to_do), "item", "semi", maintain_order="left"), output.path)
    return count_actions([to_do], RunOptions(audit=0))


def _requests_in(items: LogLike, policy: PolicyFile | CascadeFile, wanted: Wanted) -> list[Table]:
    """The items, joined with their own answers; then each table of answers on other items, which a join would lose."""
    tables = tables_in(items, "the items")
    if len(tables) < 2:
        return tables

    def ids(table: Table) -> set[str]:
        column = replace(wanted, lenient=wanted.columns).layout(table).one("item")
        return set(table.text(column)) if column else set()

    answers = [table for table in tables if _as_sent(table, policy, wanted)[1] == "answers"]
    new = {name for table in tables if table not in answers for name in ids(table)}
    apart = [table for table in answers if not new or ids(table) - new]
    together = [table for table in tables if table not in apart]
    return [as_one_table(together, wanted), *apart] if together else apart


def _as_sent(table: Table, policy: PolicyFile | CascadeFile, wanted: Wanted) -> "tuple[Table, Kind]":
    """A table that `apply` wrote comes back with answers. So does one that has votes or truths and nothing to score."""
    if is_output := all(name in table.columns for name in (*_DECISION, *_ALSO_WRITTEN[1:])):
        written = [*_DECISION, *_ALSO_WRITTEN, *(f"p_{name}" for name in policy.classes)]
        table = table.without([*written, *(name for name in table.columns if name.startswith(("kept_", LOGGED)))])
    layout = replace(wanted, lenient=wanted.columns).layout(table)
    scored = model_columns(table.columns, wanted.columns, wanted.models)
    has_replies = any(table.frame[name].dtype.is_nested() or name == "response" for name in table.columns)
    answers = (is_output or any(map(layout.one, ("human", "truth")))) and not scored and not has_replies
    return table, "answers" if answers else "items"


def _rows_of(table: Table, policy: PolicyFile | CascadeFile, wanted: Wanted, own: Wanted) -> list[dict[str, Any]]:
    """As a client would send them: numbers as numbers, however the file wrote them, and renamed as the user asked."""
    words = [wanted.cluster or policy.cluster, "model_version"]
    words += [feature.name for feature in getattr(policy, "features", ()) if feature.levels is not None]
    numeric = read_columns(table.columns, wanted) - {find_column(table, name) for name in words if name}
    layout = replace(own, lenient=own.columns).layout(table)
    for role in (*ROLES, *own.columns):
        (layout.family if role.endswith("_") else layout.one)(role)
    columns = {}
    for values in table.frame:
        name = layout.used.get(values.name, values.name)
        if values.name in numeric and not name.endswith("prediction") and table.holds_numbers(values.name):
            values = pl.Series(table.numbers(values.name), nan_to_null=True)
        elif not (values.dtype.is_nested() or values.dtype.is_integer() or values.dtype in (pl.String, pl.Boolean)):
            values = values.fill_nan(None) if values.dtype.is_float() and name != "item" else table.text(values.name)
        columns[name] = values
    return pl.DataFrame(columns).to_dicts()
