"""The policies of a store: which is live, which runs in shadow, and changing them."""

import time
from typing import Any, Literal, TypeAlias

from sqlalchemy import Connection, Row, func, insert, select, update

from .._base.errors import listing
from ..policy._format import PolicyFile, parse_policy
from ..policy.cascade._file import CascadeFile
from ._database import ConflictError, NotFoundError, Store
from ._schema import TALLIES, changes, operation, policies

AnyPolicy: TypeAlias = PolicyFile | CascadeFile
Change: TypeAlias = Literal["promoted", "shadowed", "rolled back", "dropped from shadow"]


class Policies:
    """A policy never changes once it is stored, so each is parsed once."""

    def __init__(self, store: Store) -> None:
        self._store, self._parsed = store, dict[int, AnyPolicy]()

    def get(self, connection: Connection, number: int | None) -> AnyPolicy:
        if number is None:
            raise NotFoundError(f"The store {self._store.name} has no live policy. Give one to serve or to apply.")
        if number not in self._parsed:
            saved = connection.scalar(select(policies.c.json).where(policies.c.id == number))
            if saved is None:
                raise NotFoundError(f"The store {self._store.name} has no policy {number}. Its status lists them.")
            self._parsed[number] = parse_policy(saved, f"number {number} of {self._store.name}")
        return self._parsed[number]

    def every(self, connection: Connection) -> dict[int, AnyPolicy]:
        numbers = connection.scalars(select(policies.c.id).order_by(policies.c.id)).all()
        return {number: self.get(connection, number) for number in numbers}

    def in_use(self) -> dict[str, AnyPolicy]:
        """The live one and any in shadow, under those names."""
        with self._store.reading() as connection:
            state = connection.execute(select(operation)).one()
            shadow = {} if state.shadow is None else {"shadow": self.get(connection, state.shadow)}
            return {"live": self.get(connection, state.live), **shadow}

    def start_with(self, policy: AnyPolicy) -> bool:
        """Make a policy live if the store has never seen it, so that a restart undoes no promotion. Is it live?"""
        with self._store.writing() as (connection, state):
            if (number := self._number_of(connection, policy)) is None:
                self._promote(connection, state, self._added(connection, state, policy))
            return number in (None, state.live)

    def shadow(self, policy: AnyPolicy | None) -> None:
        """Run a policy beside the live one, or with None stop doing so."""
        with self._store.writing() as (connection, state):
            number = None if policy is None else self._added(connection, state, policy)
            if number is not None and number == state.live:
                raise ConflictError(
                    "This policy is the live one already. Give a new one to run in shadow, such as the challenger.json "
                    "that plan --incumbent writes."
                )
            if number != state.shadow:
                connection.execute(update(operation).values(shadow=number))
                _record(connection, "shadowed" if number else "dropped from shadow", number or state.shadow)

    def promote(self, policy: AnyPolicy | int | None = None) -> bool:
        """Make a policy live: a new one, a stored one by its number, or else the one in shadow. Did it replace one?"""
        with self._store.writing() as (connection, state):
            if policy is None and state.shadow is None:
                raise ConflictError("No policy runs in shadow, so there is none to promote. Put one there first.")
            chosen = state.shadow if policy is None else policy
            file = self.get(connection, chosen) if isinstance(chosen, int) else chosen
            return self.promote_within(connection, state, file)

    def promote_within(self, connection: Connection, state: Row[Any], policy: AnyPolicy) -> bool:
        """The same, as part of a transaction that may yet fail."""
        self._promote(connection, state, number := self._added(connection, state, policy))
        return state.live not in (None, number)

    def roll_back(self, expected: int | None = None) -> None:
        """Return to the policy that the live one replaced. With `expected`, only while that one is live."""
        with self._store.writing() as (connection, state):
            if expected not in (None, state.live):
                raise ConflictError(f"Policy {expected} is not the live one, which is {state.live}. Nothing changed.")
            earlier = connection.scalar(select(policies.c.replaced).where(policies.c.id == state.live))
            if earlier is None:
                raise ConflictError("The live policy replaced no other, so there is none to return to.")
            _make_live(connection, state, earlier, "rolled back")

    def _promote(self, connection: Connection, state: Row[Any], number: int) -> None:
        if number != state.live:
            connection.execute(update(policies).where(policies.c.id == number).values(replaced=state.live))
            _make_live(connection, state, number, "promoted")

    def _added(self, connection: Connection, state: Row[Any], policy: AnyPolicy) -> int:
        if state.live is not None and set(classes := self.get(connection, state.live).classes) != set(policy.classes):
            raise ConflictError(
                f"This policy knows the classes {listing(policy.classes)}, but the store {self._store.name} holds "
                f"items of {listing(classes)}. Use a new store for other classes."
            )
        if (number := self._number_of(connection, policy)) is None:
            number = 1 + (connection.scalar(select(func.max(policies.c.id))) or 0)
            row = {"id": number, "json": policy.to_json(), "added_at": time.time()}
            connection.execute(insert(policies), row | dict.fromkeys(TALLIES, 0))
        return number

    def _number_of(self, connection: Connection, policy: AnyPolicy) -> int | None:
        return next((number for number, stored in self.every(connection).items() if stored == policy), None)


def _make_live(connection: Connection, state: Row[Any], number: int, kind: Change) -> None:
    connection.execute(update(operation).values(live=number, shadow=None if state.shadow == number else state.shadow))
    _record(connection, kind, number)


def _record(connection: Connection, kind: Change, number: int) -> None:
    connection.execute(insert(changes), {"kind": kind, "policy": number, "at": time.time()})
