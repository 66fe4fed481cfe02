"""Gathering what an operator wants to know. Nothing here reads all the items."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Row, case, func, select, update

from .._base.arrays import MISSING
from .._base.errors import InputError, listing, quote
from .._base.options import as_level
from ..data import Names, as_cell
from ..monitoring._operation import (
    Audits,
    Backlog,
    PolicyChange,
    PolicyStatus,
    ReviewerStatus,
    Status,
    audit_status,
    weighted_share,
)
from ._database import Store
from ._items import AUDIT, REVIEW
from ._policies import AnyPolicy, Policies
from ._schema import changes, handouts, items, operation, people, policies, tasks, truths, votes


@dataclass(frozen=True)
class Bounds:
    """What the alarms watch, on top of the live policy's guarantee."""

    max_error: float | None = None
    min_recall: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def watched_in(cls, store: Store) -> "Bounds":
        """Those that its service was last started with."""
        with store.reading() as connection:
            return cls(**from_json(connection.scalar(select(operation.c.bounds)) or "{}"))

    def record_in(self, store: Store) -> None:
        with store.writing() as (connection, _):
            connection.execute(update(operation).values(bounds=to_json(self).decode()))

    def with_guarantee_of(self, policy: AnyPolicy) -> "Bounds":
        for bound in (self.max_error, *self.min_recall.values()):
            if bound is not None:
                as_level(bound, "A bound")
        classes, floors = Names(policy.classes), {}
        for name, floor in self.min_recall.items():
            if (found := classes.find(name)) is None:
                raise InputError(f"--min-recall names {quote(name)}, but the classes are {listing(policy.classes)}.")
            floors[policy.classes[found]] = floor
        if policy.guarantee is None:
            return Bounds(self.max_error, floors)
        promise = policy.guarantee.promise
        return Bounds(self.max_error or promise.max_error, promise.min_recall | floors)


def status_of(store: Store, known: Policies, bounds: Bounds) -> Status:
    with store.reading() as connection:
        state = connection.execute(select(operation)).one()
        live, every = known.get(connection, state.live), known.every(connection)
        bounds, audits = bounds.with_guarantee_of(live), _audits(connection, state.live, live)
        tallies = connection.execute(select(*(c for c in policies.c if c.name != "json")).order_by(policies.c.id))
        changed = connection.execute(select(changes).order_by(changes.c.id))
        latest = connection.scalar(select(items.c.fields).where(items.c.number == state.n_items))
        return Status(
            n_items=state.n_items,
            live=state.live,
            shadow=state.shadow,
            model_version=as_cell(from_json(latest or "{}").get("model_version")),
            planned_version=live.planned_on and live.planned_on.model_version,
            policies=[_policy(row, every[row.id]) for row in tallies],
            changes=[PolicyChange(kind=row.kind, policy=row.policy, at=row.at) for row in changed],
            reviews=_backlog(connection, REVIEW),
            audits=_backlog(connection, AUDIT),
            audited=audit_status(audits, live.classes, live.stated_costs, bounds.max_error, bounds.min_recall),
            reviewers=_reviewers(connection, live),
        )


def _policy(row: Row[Any], policy: AnyPolicy) -> PolicyStatus:
    return PolicyStatus(
        number=row.id,
        strategy=policy.strategy,
        is_certified=policy.guarantee is not None,
        max_spend=getattr(policy, "max_spend", None),
        estimated_error=max(row.expected_mistakes / row.n_answered, 0) if row.n_answered else None,
        **{name: getattr(row, name) for name in row._fields if name in PolicyStatus.model_fields},
    )


def _backlog(connection: Connection, kind: str) -> Backlog:
    now = time.time()
    held = func.count(case((tasks.c.held_until > now, 1)))
    n_waiting, n_held, oldest = connection.execute(
        select(func.count(), held, func.min(tasks.c.created_at)).where(tasks.c.kind == kind)
    ).one()
    return Backlog(n_waiting=n_waiting, n_held=n_held, oldest_seconds=None if oldest is None else now - oldest)


def _audits(connection: Connection, number: int, policy: AnyPolicy) -> Audits:
    columns = items.c.action, items.c.label, items.c.truth_prob, items.c.truth_floor, truths.c.label.label("truth")
    drawn = select(*columns).select_from(items.outerjoin(truths)).where(items.c.policy == number, items.c.audit)
    rows = connection.execute(drawn.order_by(items.c.number)).all()
    actions, classes = ({name: code for code, name in enumerate(names)} for names in (policy.actions, policy.classes))
    return Audits(
        action=np.array([MISSING if row.action == "ask" else actions[row.label] for row in rows], np.int64),
        truth=np.array([classes.get(row.truth, MISSING) for row in rows], np.int64),
        chance=np.array([row.truth_prob for row in rows]),
        floor=np.array([row.truth_floor for row in rows]),
    )


def _reviewers(connection: Connection, policy: AnyPolicy) -> list[ReviewerStatus]:
    def count(who: Any, *conditions: Any) -> Counter[str]:
        rows = connection.execute(select(who, func.count()).where(*conditions).group_by(who))
        return Counter({row[0]: row[1] for row in rows})

    is_checked = (votes.c.number == truths.c.number), votes.c.label.in_(policy.classes)
    n_votes, n_truths = count(votes.c.reviewer), count(truths.c.auditor)
    n_checked, n_right = (
        count(votes.c.reviewer, *is_checked, *more) for more in ([], [votes.c.label == truths.c.label])
    )
    n_skips = count(handouts.c.person, handouts.c.is_skipped)
    known = {row.name: row for row in connection.execute(select(people))}
    return [
        ReviewerStatus(
            name=name,
            has_key=name in known and known[name].key_digest is not None,
            is_auditor=name in known and known[name].is_auditor,
            n_votes=n_votes[name],
            n_truths=n_truths[name],
            n_skips=n_skips[name],
            n_checked=n_checked[name],
            accuracy=weighted_share(np.arange(n_checked[name]) < n_right[name], np.ones(n_checked[name])),
        )
        for name in sorted({*known, *n_votes, *filter(None, n_truths)})
    ]
