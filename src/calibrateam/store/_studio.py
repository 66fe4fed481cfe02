"""Which reviews are in Label Studio, and taking their annotations as votes.

A review is claimed here before it is sent, and its task carries a mark. The task's id is learnt only by finding that
mark again, so it does not matter whether the reply to the sending ever arrived.
"""

import hmac
import re
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, delete, exists, insert, or_, select, update

from .._base.errors import InputError
from ..policy.cascade._cascade import PERSON
from ._database import Store
from ._desk import Desk
from ._entries import Entry, EntryReader
from ._items import REVIEW
from ._people import secret_of
from ._queue import Task
from ._schema import items, studio, studio_tasks, tasks, votes

_MARK = re.compile("([0-9]{1,18})-[0-9a-f]{16}")
_sent = studio_tasks.c
_IS_ASKED = exists().where(tasks.c.number == _sent.number, tasks.c.kind == REVIEW)


class Annotation(NamedTuple):
    id: int
    reviewer: str
    label: str


class Found(NamedTuple):
    """A task as Label Studio has it."""

    task: int
    mark: str
    annotations: Sequence[Annotation]


class Standing(NamedTuple):
    """What the store makes of such a task."""

    number: int
    wants_vote: bool
    must_go: bool
    """Whether its item was erased, or has another task."""


class Ledger:
    """Any number of them, in any processes, may share a store."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._secret = desk, secret_of(desk.store).encode()
        self._store: Store = desk.store

    def signed(self, purpose: str) -> str:
        """A secret for one purpose, which says nothing of the store's own."""
        return hmac.new(self._secret, f"Label Studio: {purpose}".encode(), "sha256").hexdigest()

    def mark(self, number: int, item: str) -> str:
        """It hides the item's id, and fits no item of another store."""
        return f"{number}-{self.signed(f'item {item}')[:16]}"

    def connect(self, project: str) -> None:
        """With another project than before, tasks are looked for afresh, and sent again if they are not there."""
        with self._store.writing() as (connection, _):
            if connection.scalar(select(studio.c.project)) != project:
                connection.execute(delete(studio))
                connection.execute(insert(studio), {"project": project, "active_at": 0, "read_until": None})
                connection.execute(delete(studio_tasks).where(~_sent.is_open))
                connection.execute(update(studio_tasks).values(task=None, counted="[]"))
            _touch(connection)

    def take_turn(self, interval: float) -> bool:
        """Whether no worker has dealt with Label Studio for so long. It only saves work: rounds may overlap."""
        with self._store.writing() as (connection, _):
            idle = studio.c.active_at <= time.time() - interval
            return bool(connection.execute(update(studio).where(idle).values(active_at=time.time())).rowcount)

    def read_until(self) -> str | None:
        with self._store.reading() as connection:
            until: str | None = connection.scalar(select(studio.c.read_until))
        return until

    def note_read(self, until: str) -> None:
        with self._store.writing() as (connection, _):
            connection.execute(update(studio).values(read_until=until))

    def claim(self, limit: int) -> list[Task]:
        """The most urgent reviews that are neither in Label Studio nor held by somebody on our own page."""
        with self._store.writing() as (connection, _):
            now = _touch(connection)
            connection.execute(
                update(studio_tasks)
                .where(_sent.number.in_(select(tasks.c.number).where(tasks.c.kind == REVIEW)))
                .where(~_sent.is_open, _sent.task.is_not(None))
                .values(is_open=True, checked_at=0)
            )
            rows = connection.execute(
                select(items.c.number, items.c.item, items.c.fields, items.c.policy)
                .join_from(tasks, items)
                .where(tasks.c.kind == REVIEW, or_(tasks.c.held_until.is_(None), tasks.c.held_until < now))
                .where(~exists().where(_sent.number == tasks.c.number))
                .order_by(tasks.c.priority.desc())
                .limit(limit)
            ).all()
            if rows:
                own = tasks.c.number.in_([row.number for row in rows]) & (tasks.c.kind == REVIEW)
                connection.execute(update(tasks).where(own).values(holder=None, held_until=None))
                claims = [{"number": row.number, "is_open": True, "checked_at": now, "counted": "[]"} for row in rows]
                connection.execute(insert(studio_tasks), claims)
        return [Task(row.number, REVIEW, row.item, from_json(row.fields), row.policy) for row in rows]

    def refused(self, number: int) -> None:
        """Leave a review to our own page, until its claim is given up."""
        with self._store.writing() as (connection, _):
            connection.execute(
                update(studio_tasks).where(_sent.number == number, _sent.task.is_(None)).values(is_open=False)
            )

    def give_up_claims(self, before: float) -> None:
        """Those whose tasks have not appeared, so that they are sent again."""
        with self._store.writing() as (connection, _):
            connection.execute(delete(studio_tasks).where(_sent.task.is_(None), _sent.checked_at < before))

    def to_check(self, before: float, limit: int) -> dict[int, int]:
        """Open tasks by their items' numbers: those that nobody need answer any more, then the longest unseen."""
        with self._store.reading() as connection:
            rows = connection.execute(
                select(_sent.number, _sent.task)
                .where(_sent.is_open, _sent.task.is_not(None), or_(~_IS_ASKED, _sent.checked_at < before))
                .order_by(_IS_ASKED, _sent.checked_at)
                .limit(limit)
            )
            return {row.number: row.task for row in rows}

    def take(self, found: Sequence[Found]) -> tuple[dict[int, Standing], list[str]]:
        """Count each annotation once, and only a person's first on an item.

        Returns the standing of each task that is this store's, and what is wrong with any annotation.
        """
        numbers, entries, faults = dict[int, int](), list[Entry](), list[str]()
        with self._desk.turn() as turn:
            connection, voted = turn.connection, set[tuple[int, str]]()
            for task, mark, annotations in found:
                number = int(parts[1]) if (parts := _MARK.fullmatch(mark)) else 0
                item = connection.execute(select(items.c.item, items.c.policy).where(items.c.number == number)).first()
                if item is None or mark != self.mark(number, item.item):
                    continue
                numbers[task], counted = number, _adopt(connection, number, task)
                voters = connection.scalars(select(votes.c.reviewer).where(votes.c.number == number))
                voted |= {(number, name) for name in voters}
                reader = EntryReader(turn.policy(item.policy))
                for each in annotations:
                    if each.id in counted or (number, each.reviewer) in voted:
                        continue
                    vote = {"item": item.item, "human": each.label, "reviewer": each.reviewer}
                    try:
                        entries += reader.read([vote], "votes")
                        voted.add((number, each.reviewer))
                        counted.append(each.id)
                        read = update(studio_tasks).where(_sent.number == number)
                        connection.execute(read.values(counted=to_json(counted).decode()))
                    except InputError as error:
                        faults.append(f"Annotation {each.id} of task {task} is no vote. {error}")
            turn.take(entries)
            stood = select(items.c.number, items.c.source, items.c.is_erased, _sent.task).join_from(items, studio_tasks)
            now = {row.number: row for row in connection.execute(stood.where(items.c.number.in_(numbers.values())))}
        standings = {}
        for task, number in numbers.items():
            must_go = (row := now.get(number)) is None or row.is_erased or row.task != task
            standings[task] = Standing(number, not must_go and now[number].source == PERSON, must_go)
        return standings, faults

    def record(self, opened: Collection[int], closed: Collection[int], gone: Collection[int]) -> None:
        """What has become of some tasks in Label Studio, by their ids."""
        is_erased = exists().where(items.c.number == _sent.number, items.c.is_erased)
        with self._store.writing() as (connection, _):
            seen = update(studio_tasks).values(checked_at=time.time())
            connection.execute(seen.where(_sent.task.in_(opened)).values(is_open=True))
            connection.execute(seen.where(_sent.task.in_(closed), ~is_erased).values(is_open=False))
            connection.execute(delete(studio_tasks).where(_sent.task.in_(gone)))


def _touch(connection: Connection) -> float:
    connection.execute(update(studio).values(active_at=(now := time.time())))
    return now


def _adopt(connection: Connection, number: int, task: int) -> list[int]:
    """Make this the item's task, unless it has another. Returns the annotations that are votes already."""
    own = _sent.number == number
    row = connection.execute(select(studio_tasks).where(own)).first()
    if row is not None and row.task is not None:
        return list(from_json(row.counted))
    # A Label Studio that was restored from a backup gives out ids again.
    connection.execute(delete(studio_tasks).where(own | (_sent.task == task)))
    adopted = {"number": number, "task": task, "is_open": True, "checked_at": 0, "counted": "[]"}
    connection.execute(insert(studio_tasks), adopted)
    return []
