"""Reading a store: as a log, as one item's decision, or as a feed of final answers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
from pydantic_core import from_json
from sqlalchemy import Row, select

from .._base.errors import InputError, quote
from ..data import (
    DRAWN,
    EXTRA_CHANCE,
    EXTRA_DRAWN,
    POLICY_NUMBER,
    RECEIVED_AT,
    WAITING_FOR,
    Rows,
    Table,
    records_table,
    stacked,
    with_all,
)
from ..policy.cascade._cascade import PERSON
from ..policy.cascade._file import CascadeFile
from ._database import NotFoundError, Store
from ._entries import Record
from ._extra_audits import ExtraAudit, extra_audits_so_far
from ._items import Item
from ._policies import Policies
from ._schema import items, truths, votes

_PIECE = 20_000
_TIMES = (RECEIVED_AT, "answered_at", "voted_at", "audited_at")


def decision_on(store: Store, policies: Policies, name: str) -> Record:
    with store.reading() as connection:
        if (row := connection.execute(select(items).where(items.c.item == name)).first()) is None:
            raise NotFoundError(f"There is no item {quote(name)}. Check its id.")
        return Item.of(row).decision(policies.get(connection, row.policy))


def answers_after(store: Store, policies: Policies, after: int, limit: int) -> tuple[list[Record], int]:
    """The decisions that became final after a place in the feed, and the place of the last of them."""
    later = select(items).where(items.c.answer_number > after).order_by(items.c.answer_number).limit(limit)
    with store.reading() as connection:
        rows = connection.execute(later).all()
        answers = [Item.of(row).decision(policies.get(connection, row.policy)) for row in rows]
    return answers, rows[-1].answer_number if rows else after


def read_store(store: Store) -> Table:
    """A row for each vote, or for each item without one, in order of arrival. The chances are as drawn."""
    pieces = list(_pieces(store))
    if not pieces:
        raise InputError(f"The store {store.name} has no items yet. Send some to the service, or use apply --store.")
    own = list(dict.fromkeys(column for piece, _ in pieces for column in piece.columns))
    ours = list(dict.fromkeys(column for _, piece in pieces for column in piece.columns if column not in own))
    frame = stacked([with_all(piece, own) for piece, _ in pieces]).frame
    frame = frame.hstack(stacked([with_all(piece, ours) for _, piece in pieces]).frame)
    times = (
        pl.col(name).cast(pl.Float64).mul(1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
        for name in _TIMES
        if name in ours
    )
    table = Table(frame.with_columns(times), store.name)
    [origin] = table.rows.origins
    return replace(table, read_at=Rows((replace(origin, ids=frame["item"]),), table.rows.spots))  # type: ignore[arg-type]


def _pieces(store: Store) -> Iterator[tuple[Table, Table]]:
    """The client's own columns, and those that the store adds."""
    joined = items.outerjoin(truths, truths.c.number == items.c.number)
    found = (truths.c.label.label("truth"), truths.c.auditor, truths.c.at.label("audited_at"))
    with store.reading() as connection:
        cascades = {n: p for n, p in Policies(store).every(connection).items() if isinstance(p, CascadeFile)}
        called = {n: [s.name for s in p.cascade.sources if s.name != PERSON] for n, p in cascades.items()}
        certain = {f"{name}_prob": 1.0 for names in called.values() for name in names}
        last, extra = 0, extra_audits_so_far(connection)
        while rows := connection.execute(
            select(items, *found)
            .select_from(joined)
            .where(items.c.number > last)
            .order_by(items.c.number)
            .limit(_PIECE)
        ).all():
            cast = defaultdict[int, list[Row[Any]]](list)
            among = votes.c.number.between(last + 1, last := rows[-1].number)
            for vote in connection.execute(
                select(votes).where(among).order_by(votes.c.at, votes.c.reviewer, votes.c.turn)
            ):
                cast[vote.number].append(vote)
            own, ours = [], []
            for row in rows:
                fields, recorded = {"item": row.item, **from_json(row.fields)}, _recorded(row)
                if RECEIVED_AT in fields:
                    fields[f"kept_{RECEIVED_AT}"] = fields.pop(RECEIVED_AT)
                if extra:
                    chance, is_drawn = extra.get(row.number, ExtraAudit(0.0, False))
                    recorded |= {EXTRA_CHANCE: chance, EXTRA_DRAWN: is_drawn}
                if certain:
                    recorded |= certain | _model_chances(row, called.get(row.policy, ()))
                for said in [*map(_said, cast.get(row.number, ()))] or [{}]:
                    own.append(fields)
                    ours.append(recorded | said)
            yield records_table(own, store.name), records_table(ours, store.name)


def _recorded(row: Row[Any]) -> Record:
    return {
        "human": None,
        "reviewer": None,
        "truth": row.truth,
        "review_prob": 1.0 if row.on_merit else row.random_chance,
        "truth_prob": row.truth_prob,
        DRAWN["human"]: bool(row.on_merit or row.lucky),
        DRAWN["truth"]: bool(row.audit),
        "action": row.action,
        WAITING_FOR: row.source,
        "team_answer": row.label,
        POLICY_NUMBER: row.policy,
        RECEIVED_AT: row.received_at,
        "answered_at": row.answered_at,
        "voted_at": None,
        "audited_at": row.audited_at,
        "auditor": row.auditor or None,
    }


def _said(vote: Row[Any]) -> Record:
    return {"human": vote.label, "reviewer": vote.reviewer or None, "voted_at": vote.at, **from_json(vote.fields)}


def _model_chances(row: Row[Any], models: Sequence[str]) -> Record:
    """The chance of each model that the policy had not called when it stopped."""
    called = models if row.models_on_merit is None else from_json(row.models_on_merit)
    return {f"{name}_prob": row.random_chance for name in models if name not in called}
