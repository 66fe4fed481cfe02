"""A stored item with its votes and truth, and moving it between the tables and memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from .._base.errors import quote
from ..policy._pacing import Lots
from ..policy.cascade._cascade import PERSON
from ..policy.cascade._file import CascadeFile
from ._database import ConflictError, in_chunks
from ._entries import Record, Vote
from ._policies import AnyPolicy
from ._schema import extra_audits, items, tasks, truths, votes

REVIEW, AUDIT = "review", "audit"
_NOT_DRAWN = (None,) * len(Lots._fields)


@dataclass(slots=True)
class Item:
    """The columns of `items`, and what is new in this transaction."""

    number: int
    name: str
    is_numeric: bool
    fields: Record
    policy: int
    received_at: float
    is_erased: bool = False
    action: str = ""
    source: str | None = None
    label: str = ""
    confidence: float = 0
    probs: list[float] = field(default_factory=list)
    priority: float = 0
    spend: float = 0
    answer_number: int | None = None
    answered_at: float | None = None
    lots: tuple[Any, ...] | None = None
    """One item's part of `Lots`."""
    models_on_merit: list[str] | None = None
    votes: tuple[Vote, ...] = ()
    truth: str | None = None
    has_extra_audit: bool = False

    is_new: bool = True
    is_stale: bool = True
    """Whether it must be decided again."""
    rank: float = 0
    stored_tasks: frozenset[str] = frozenset()
    new_votes: tuple[Vote, ...] = ()
    new_auditor: str | None = None

    @classmethod
    def of(cls, row: Row[Any]) -> "Item":
        """Without its votes and truth."""
        lots = None if row.on_merit is None else tuple(getattr(row, name) for name in Lots._fields)
        return cls(
            *(row.number, row.item, row.is_numeric, from_json(row.fields), row.policy, row.received_at, row.is_erased),
            *(row.action, row.source, row.label, row.confidence, from_json(row.probs), row.priority, row.spend),
            *(row.answer_number, row.answered_at, lots, row.models_on_merit and from_json(row.models_on_merit)),
            is_new=False,
            is_stale=False,
        )

    def row(self) -> Record:
        return {
            "number": self.number,
            "item": self.name,
            "is_numeric": self.is_numeric,
            "fields": to_json(self.fields).decode(),
            "is_erased": self.is_erased,
            "policy": self.policy,
            "received_at": self.received_at,
            "action": self.action,
            "source": self.source,
            "label": self.label,
            "confidence": self.confidence,
            "probs": to_json(self.probs).decode(),
            "priority": self.priority,
            "spend": self.spend,
            "answer_number": self.answer_number,
            "answered_at": self.answered_at,
            "models_on_merit": None if self.models_on_merit is None else to_json(self.models_on_merit).decode(),
            **dict(zip(Lots._fields, self.lots or _NOT_DRAWN, strict=True)),
        }

    def add_vote(self, vote: Vote) -> None:
        earlier = next((each for each in self.votes if (each.reviewer, each.turn) == (vote.reviewer, vote.turn)), None)
        if earlier is None:
            self.votes, self.new_votes, self.is_stale = (*self.votes, vote), (*self.new_votes, vote), True
        elif earlier.label != vote.label or _stated(earlier) != _stated(vote):
            who = f"by {quote(vote.reviewer)}" if vote.reviewer else "without a reviewer's name"
            raise ConflictError(
                f"Item {quote(self.name)} already has another vote {who}, for {quote(earlier.label)}, and a vote never "
                'changes. If this is another person\'s, name them under the key "reviewer".'
            )

    def add_truth(self, label: str, auditor: str) -> None:
        if self.truth is None:
            self.truth, self.new_auditor = label, auditor
        elif self.truth != label:
            raise ConflictError(
                f"Item {quote(self.name)} already has the truth {quote(self.truth)}, and a truth never changes. To "
                "plan with another, export the log and correct it there."
            )

    def keys(self) -> tuple[str | None, ...]:
        """What decides the columns of its `records`."""
        if not self.votes:
            return tuple(self.fields)
        said = {key for vote in self.votes for key in (*vote.fields, "reviewer" if vote.reviewer else "human")}
        return (*self.fields, None, *sorted(said))

    def records(self) -> Iterator[Record]:
        """Its rows in a log, without the truth."""
        own = {"item": self.name, **self.fields}
        if not self.votes:
            yield own
        for vote in self.votes:
            yield own | {"human": vote.label} | ({"reviewer": vote.reviewer} if vote.reviewer else {}) | vote.fields

    def decision(self, policy: AnyPolicy) -> Record:
        """Its row in the table that `apply` returns. The chances are empty while a cascade still calls models."""
        on_merit, _, random_chance, audit, truth_prob, _ = self.lots or _NOT_DRAWN
        decided: Record = {
            "item": int(self.name) if self.is_numeric else self.name,
            "action": self.action,
            "label": self.label,
            "confidence": self.confidence,
            **{f"p_{name}": chance for name, chance in zip(policy.classes, self.probs, strict=True)},
            "priority": self.priority,
        }
        if isinstance(policy, CascadeFile):
            decided["source"] = self.source
        decided["review_prob"] = 1.0 if on_merit else random_chance
        decided["audit"], decided["truth_prob"] = bool(audit), truth_prob
        return decided

    @property
    def is_audited(self) -> bool:
        """Whether it was drawn for a truth, on arrival or later."""
        return self.has_extra_audit or (self.lots is not None and bool(Lots(*self.lots).audit))

    def tasks(self) -> frozenset[str]:
        """What people are still to do."""
        needs_truth = self.is_audited and self.truth is None and not self.is_erased
        return frozenset([REVIEW] * (self.source == PERSON) + [AUDIT] * needs_truth)


def _stated(vote: Vote) -> Record:
    return {key: value for key, value in vote.fields.items() if value is not None}


_NAMED = select(items).where(items.c.item.in_(bindparam("names", expanding=True)))
_VOTES = select(votes).where(votes.c.number.in_(bindparam("numbers", expanding=True))).order_by(votes.c.at)
_TRUTHS = select(truths).where(truths.c.number.in_(bindparam("numbers", expanding=True)))
_EXTRA = select(extra_audits.c.number).where(
    extra_audits.c.is_drawn, extra_audits.c.number.in_(bindparam("numbers", expanding=True))
)
_UPDATE = update(items).where(items.c.number == bindparam("of"))
_CLOSE = delete(tasks).where(tasks.c.number == bindparam("of"), tasks.c.kind == bindparam("as"))
_INSERT = {table.name: insert(table) for table in (items, votes, truths, tasks)}


def load_items(connection: Connection, names: Sequence[str]) -> dict[str, Item]:
    found: dict[str, Item] = {}
    for chunk in in_chunks(names):
        by_number = {row.number: Item.of(row) for row in connection.execute(_NAMED, {"names": chunk})}
        if by_number:
            numbers = {"numbers": list(by_number)}
            for row in connection.execute(_VOTES, numbers):
                by_number[row.number].votes += (Vote(row.label, row.reviewer, from_json(row.fields), row.turn),)
            for row in connection.execute(_TRUTHS, numbers):
                by_number[row.number].truth = row.label
            for number in connection.scalars(_EXTRA, numbers):
                by_number[number].has_extra_audit = True
        for item in by_number.values():
            found[item.name], item.stored_tasks = item, item.tasks()
    return found


def save_items(connection: Connection, changed: Sequence[Item], now: float) -> None:
    """Write what is new. A vote closes its item's review, even where the policy then asks for another."""
    new: dict[str, list[Record]] = {name: [] for name in _INSERT}
    updated, closed = [], []
    for item in changed:
        number = item.number
        if item.is_new:
            new["items"].append(item.row())
        elif item.is_stale:
            row = item.row()
            updated.append({key: row[key] for key in row if key not in ("number", "item", "policy")} | {"of": number})
        for vote in item.new_votes:
            new["votes"].append(vote._asdict() | {"number": number, "fields": to_json(vote.fields).decode(), "at": now})
        if item.new_auditor is not None:
            new["truths"].append({"number": number, "label": item.truth, "auditor": item.new_auditor, "at": now})
        if (wanted := item.tasks()) or item.stored_tasks:
            kept = (item.stored_tasks & wanted) - ({REVIEW} if item.new_votes else set())
            closed += [{"of": number, "as": kind} for kind in item.stored_tasks - kept]
            # Audits go by arrival, so that those which wait are no harder or easier than the rest.
            order = {REVIEW: item.rank, AUDIT: -number}
            new["tasks"] += [
                {"number": number, "kind": k, "priority": order[k], "created_at": now} for k in wanted - kept
            ]
    for statement, rows in ((_UPDATE, updated), (_CLOSE, closed), *((_INSERT[name], new[name]) for name in new)):
        if rows:
            connection.execute(statement, rows)
