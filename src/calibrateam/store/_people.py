"""Reviewers and auditors, and their keys. The store keeps only a digest of each key."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from sqlalchemy import delete, insert, select, update

from .._base.errors import quote
from ._database import NotFoundError, Store
from ._entries import as_name
from ._schema import operation, people, tasks


@dataclass(frozen=True)
class Person:
    name: str
    is_auditor: bool
    """An auditor gives truths as well as votes."""


def digest_of(key: str) -> str:
    return hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()


def issue_key(store: Store, name: str, *, is_auditor: bool = False) -> str:
    """A new key for a person, which ends any that they had. It cannot be looked up later."""
    name, key = as_name(name, "The name"), secrets.token_urlsafe(24)
    row = {"name": name, "is_auditor": is_auditor, "key_digest": digest_of(key), "added_at": time.time()}
    with store.writing() as (connection, _):
        connection.execute(delete(people).where(people.c.name == name))
        connection.execute(insert(people), row)
    return key


def revoke(store: Store, name: str) -> None:
    """End a person's access, and free the task that they hold. Their votes stay."""
    name = as_name(name, "The name")
    with store.writing() as (connection, _):
        if not connection.execute(update(people).where(people.c.name == name).values(key_digest=None)).rowcount:
            raise NotFoundError(f"Nobody called {quote(name)} has ever had a key. Check the name.")
        connection.execute(update(tasks).where(tasks.c.holder == name).values(holder=None, held_until=None))


def person_with(store: Store, digest: str) -> Person | None:
    with store.reading() as connection:
        row = connection.execute(select(people).where(people.c.key_digest == digest)).first()
    return None if row is None else Person(row.name, row.is_auditor)


def secret_of(store: Store) -> str:
    """What sessions are signed with. It is made with the store, so every worker and every restart has the same."""
    with store.reading() as connection:
        return str(connection.scalar(select(operation.c.secret)))
