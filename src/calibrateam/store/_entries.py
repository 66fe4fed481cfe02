"""What a client sends, checked at the door: rows in the log's columns, which hold items, votes and truths."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

import polars as pl

from .._base.errors import InputError, listing, quote
from ..data import BOOKKEEPING, Layout, Names, Table, as_cell, means_unknown
from ._policies import AnyPolicy

Kind: TypeAlias = Literal["items", "votes", "truths", "answers"]
"""What some rows are sent as. Rows of answers may each have a vote, a truth, both or neither."""
Record: TypeAlias = dict[str, Any]

LONGEST_NAME = 300
MOST_COLUMNS = 12_000
_MOST_LAYOUTS = 256
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Vote(NamedTuple):
    label: str
    reviewer: str
    """Empty where none is named."""
    fields: Record
    """What else the person said, such as how sure they were."""
    turn: int = 0
    """Of a vote without a name: how many such votes on its item came before it in the same request."""


class Entry(NamedTuple):
    """One row."""

    name: str
    """The item's id, as text."""
    is_numeric: bool = False
    fields: Record | None = None
    """The item's own columns, where it is sent as an item."""
    vote: Vote | None = None
    truth: str | None = None
    auditor: str = ""


def as_name(value: object, what: str) -> str:
    """An id or a person's name, as a table would read it."""
    if type(value) is int and abs(value) < 2**63:
        return str(value)
    text = unicodedata.normalize("NFC", value.strip()) if isinstance(value, str) else ""
    if not 0 < len(text) <= LONGEST_NAME or _UNPRINTABLE.search(text):
        raise InputError(
            f"{what} is {quote(value)}. Give a whole number, or text of up to {LONGEST_NAME} characters on one line."
        )
    return text


@dataclass(frozen=True)
class _Roles:
    """Which keys of a row play which role."""

    item: str | None
    human: str | None
    reviewer: str | None
    truth: str | None
    said: dict[str, str]
    """The other keys about the vote, each with its name in the log."""
    own: dict[str, str]
    """The same for the item's own."""
    chances: list[str]


@lru_cache(_MOST_LAYOUTS)
def _roles(keys: tuple[str, ...], renames: tuple[tuple[str, str], ...], named: tuple[str, ...]) -> _Roles:
    if len(keys) > MOST_COLUMNS or any(not key.strip() or len(key) > LONGEST_NAME for key in keys):
        raise InputError(f"Give at most {MOST_COLUMNS:,} keys, each of 1 to {LONGEST_NAME} characters.")
    # The log's own names always work, whatever the plan's log called those columns.
    wishes = {role: name for role, name in renames if role not in keys}
    table = Table(pl.DataFrame(schema=dict.fromkeys(keys, pl.Null)), "its keys")
    layout = Layout(table, wishes, named, wishes, [role.partition("_")[0] for role in wishes])
    item, human, reviewer, truth = map(layout.one, ("item", "human", "reviewer", "truth"))
    if wide := [*layout.family("human_", numbered=True).values(), *layout.family("votes_").values()]:
        raise InputError(f"There are votes in {listing(wide, 3)}. Give a row for each vote, with human and reviewer.")
    said = {key: f"human_p_{name}" for name, key in layout.family("human_p_").items()}
    said |= {key: role for role in ("human_confidence", "assisted") if (key := layout.one(role))}
    chances = [*filter(None, map(layout.one, ("review_prob", "truth_prob"))), *(k for k in keys if k in BOOKKEEPING)]
    version, taken = layout.one("model_version"), {item, human, reviewer, truth, *said}
    own = {key: "model_version" if key == version else key for key in keys if key not in taken}
    return _Roles(item, human, reviewer, truth, said, own, chances)


class EntryReader:
    """Reads rows with a policy's classes and renamings."""

    def __init__(self, policy: AnyPolicy) -> None:
        self._classes, self._answers = Names(policy.classes), Names([*policy.classes, *policy.abstentions])
        self._renames = tuple(policy.columns.items())
        self._named = tuple(
            filter(None, [*(f.name for f in getattr(policy, "features", ())), policy.stake, policy.cluster])
        )

    def read(self, rows: Sequence[Mapping[str, Any]], kind: Kind) -> list[Entry]:
        entries, unnamed = list[Entry](), Counter[str]()
        for number, row in enumerate(rows, 1):
            name = None
            try:
                roles = _roles(tuple(row), self._renames, self._named)
                if roles.item is None:
                    raise InputError('There is no id. Add one under the key "item".')
                name = as_name(given := row[roles.item], "The id")
                entry = self._entry(name, type(given) is int, row, roles, kind)
            except InputError as error:
                raise InputError(f"Record {number}{f', item {quote(name)}' if name else ''}: {error}") from None
            if entry.vote is not None and not entry.vote.reviewer:
                entry = entry._replace(vote=entry.vote._replace(turn=unnamed[name]))
                unnamed[name] += 1
            entries.append(entry)
        return entries

    def _entry(self, name: str, is_numeric: bool, row: Mapping[str, Any], roles: _Roles, kind: Kind) -> Entry:
        fields = vote = truth = None
        if kind == "items":
            if roles.chances:
                raise InputError(
                    f"The store writes {listing(roles.chances)} itself. Leave that out or rename it. To plan on an "
                    "earlier log with its own chances, give it to plan beside the store."
                )
            fields = {stored: row[key] for key, stored in roles.own.items()}
        if kind != "truths" and roles.human and (label := _label(row[roles.human], self._answers, "vote")):
            who = None if roles.reviewer is None else row[roles.reviewer]
            said = {stored: row[key] for key, stored in roles.said.items()}
            vote = Vote(label, "" if who in (None, "") else as_name(who, "The reviewer"), said)
        if kind != "votes" and roles.truth:
            truth = _label(row[roles.truth], self._classes, "truth")
        if (kind, vote) == ("votes", None) or (kind, truth) == ("truths", None):
            key = "human" if kind == "votes" else "truth"
            raise InputError(
                f'There is no {kind[:-1]}. Give one of {listing(self._classes.names)} under the key "{key}".'
            )
        auditor = row.get("auditor") if truth else None
        return Entry(name, is_numeric, fields, vote, truth, "" if auditor is None else as_name(auditor, "The auditor"))


def _label(value: object, names: Names, noun: str) -> str | None:
    text = unicodedata.normalize("NFC", (as_cell(value) or "").strip())
    if (found := names.find(text)) is not None:
        return names.names[found]
    if not text or means_unknown(text):
        return None
    raise InputError(f"The {noun} {quote(text)} is none of {listing(names.names)}. Correct it.")
