"""Handing reviews and audits to people. A task is leased, so it returns to the queue when its holder leaves."""

import time
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json
from sqlalchemy import ColumnElement, Connection, Row, and_, exists, insert, or_, select, update

from ._database import ConflictError, Store
from ._desk import Desk
from ._entries import EntryReader, Record
from ._items import AUDIT, REVIEW
from ._people import Person
from ._schema import handouts, items, studio, studio_tasks, tasks, truths, votes

USUAL_LEASE = 600
"""Seconds."""
_UNLINKED_AFTER = 600
"""Seconds for which no worker has tried to reach Label Studio. The reviews that went there are then ours again."""
_sent = studio_tasks.c


@dataclass(frozen=True)
class Task:
    number: int
    kind: str
    item: str
    fields: Record
    """All of the item's own columns. The scores among them must not be shown."""
    policy: int
    """The one that decides the item, and so reads the vote."""


def next_task(store: Store, person: Person, lease: float = USUAL_LEASE) -> Task | None:
    """The task that a person holds, or else the first that is free and that they have never seen.

    An auditor gets audits before reviews.
    """
    with store.writing() as (connection, _):
        now = time.time()
        row = connection.execute(select(tasks).where(tasks.c.holder == person.name).limit(1)).first()
        for kind in [AUDIT] * person.is_auditor + [REVIEW] if row is None else []:
            if (row := connection.execute(_free_for(person.name, kind, now)).first()) is not None:
                handout = {"number": row.number, "person": person.name, "kind": kind, "is_skipped": False, "at": now}
                connection.execute(insert(handouts), handout)
                break
        if row is None:
            return None
        connection.execute(update(tasks).where(_is(row)).values(holder=person.name, held_until=now + lease))
        return _task(connection, row.number, row.kind)


def waiting_for_audit(store: Store) -> list[str]:
    with store.reading() as connection:
        return list(connection.scalars(select(items.c.item).join_from(items, tasks).where(tasks.c.kind == AUDIT)))


def handed_task(store: Store, person: Person, number: int) -> Task:
    """One that a person was handed at any time."""
    with store.reading() as connection:
        return _task(connection, number, _handout(connection, person, number).kind)


def _task(connection: Connection, number: int, kind: str) -> Task:
    item = connection.execute(select(items).where(items.c.number == number)).one()
    return Task(number, kind, item.item, from_json(item.fields), item.policy)


def _free_for(name: str, kind: str, now: float) -> Any:
    seen = [(handouts, "person"), (votes, "reviewer"), (truths, "auditor")]
    unseen = (~exists().where(table.c.number == tasks.c.number, table.c[who] == name) for table, who in seen)
    is_free = or_(tasks.c.held_until.is_(None), tasks.c.held_until < now)
    if kind == REVIEW:
        is_sent = exists().where(_sent.number == tasks.c.number, _sent.is_open | _sent.task.is_not(None))
        is_free &= ~(exists().where(studio.c.active_at > now - _UNLINKED_AFTER) & is_sent)
    return select(tasks).where(tasks.c.kind == kind, is_free, *unseen).order_by(tasks.c.priority.desc()).limit(1)


def _is(task: Row[Any]) -> ColumnElement[bool]:
    return and_(tasks.c.number == task.number, tasks.c.kind == task.kind)


def _handout(connection: Connection, person: Person, number: int) -> Row[Any]:
    own = (handouts.c.number == number) & (handouts.c.person == person.name)
    handed = select(handouts, items.c.item, items.c.policy).join_from(handouts, items)
    row = connection.execute(handed.where(own)).first()
    if row is None:
        raise ConflictError("This item was never handed to you. Go on to the next one.")
    return row


def answer(desk: Desk, person: Person, number: int, label: str, said: Record | None = None) -> None:
    """Record a person's vote or truth on an item that they were handed. It is kept even if the lease has run out."""
    with desk.turn() as turn:
        handout = _handout(turn.connection, person, number)
        reader = EntryReader(turn.policy(handout.policy))
        if handout.kind == AUDIT:
            entries = reader.read([{"item": handout.item, "truth": label, "auditor": person.name}], "truths")
        else:
            vote = {"item": handout.item, "human": label, "reviewer": person.name}
            entries = reader.read([vote | (said or {})], "votes")
        turn.take(entries)


def skip(store: Store, person: Person, number: int) -> None:
    """Give an item back, for somebody else. One that they no longer hold is left as it is."""
    with store.writing() as (connection, _):
        handout = _handout(connection, person, number)
        held = _is(handout) & (tasks.c.holder == person.name)
        if connection.execute(update(tasks).where(held).values(holder=None, held_until=None)).rowcount:
            own = (handouts.c.number == number) & (handouts.c.person == person.name)
            connection.execute(update(handouts).where(own).values(is_skipped=True))
