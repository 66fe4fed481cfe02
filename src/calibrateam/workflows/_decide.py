"""Deciding one item at a time, for services."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.errors import InputError
from .._base.forks import with_tables
from .._base.remarks import Remarks, collecting, note, warn
from ..data import Row, RowReader, UnusualError, Vocabulary, Wanted, has_scores, table_of
from ..policy._budget import draws_from_ids
from ..policy._decisions import RunOptions, chance_as_planned, decisions
from ..policy._format import PolicyFile
from ..policy._reading import read_for, wanted_by
from ..policy._sources import Belief, PersonOnOneItem
from ..policy._step import reviewable
from ..policy._strategies import BY_NAME
from ..report._run import remark_on

_MOST_READERS = 256


class Decider:
    """Gives one row of `apply`, by the same step and the same cutoffs, without its tables.

    The first item with a set of keys is read as a table, which checks the keys; so is any item with an unusual
    value. Threads share only the readers, which never change once made.
    """

    def __init__(self, policy: PolicyFile) -> None:
        self._policy, self._person = policy, PersonOnOneItem(policy.team)
        self._fields = [f"p_{name}" for name in policy.classes]
        self._readers: dict[tuple[object, ...], RowReader] = {}
        self._version = policy.planned_on and policy.planned_on.model_version

    def decide(self, item: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(item, Mapping):
            raise InputError(f"Give the item as a dict of its values by column, not as {type(item).__name__}.")
        # The first item of another version of the model is checked again, and so brings a warning.
        kind = (*item, str(item.get("model_version")) == self._version)
        try:
            row = (self._readers.get(kind) or self._new_reader(kind, item)).read(item)
        except (UnusualError, OverflowError, ValueError):
            row = None
        return (row and self._decided(row)) or with_tables(_decided_as_table, self._policy, dict(item))

    def _new_reader(self, kind: tuple[object, ...], item: Mapping[str, Any]) -> RowReader:
        reader, remarks = with_tables(_reader_of, self._policy, dict(item))
        note(remarks.notes)
        warn(remarks.warnings)
        if len(self._readers) >= _MOST_READERS:
            self._readers.clear()
        self._readers[kind] = reader
        return reader

    def _decided(self, row: Row) -> dict[str, Any] | None:
        policy, person = self._policy, self._person
        prior = policy.team.prior(row.probs, row.features, row.other_probs)
        belief = Belief.before_votes(prior) if row.vote is None else person.belief(prior, row.vote)
        stake = None if row.reviewed else np.array([row.stake])
        allowed = stake is None or reviewable(policy, row.probs, stake, row.features)
        stepped, status = BY_NAME[policy.strategy].step(person, belief, policy.costs, stake, allowed), "reviewed"
        if not row.reviewed:
            chance = chance_as_planned(policy, stepped.priority.item()).item()
            if 0 < chance < 1 and row.id == 0:
                return None  # That may be no id but a row number, which the table reader can tell.
            status = "ask" if chance == 1 or (chance and draws_from_ids([row.name])[0] < chance) else "auto"
        return {
            "item": row.id,
            "action": status,
            "label": policy.actions[stepped.action.item()],
            "confidence": stepped.confidence.item(),
            **dict(zip(self._fields, stepped.probs[0].tolist(), strict=True)),
            "priority": stepped.priority.item(),
        }


def _reader_of(policy: PolicyFile, item: Mapping[str, Any]) -> tuple[RowReader, Remarks]:
    table, wanted = table_of(item), wanted_by(policy, Wanted())
    if table.columns != list(item) or not (policy.scales or has_scores(wanted.layout(table))):
        raise UnusualError
    reader = RowReader(table, wanted, Vocabulary(policy.classes, policy.reviewers, policy.features, policy.scales))
    with collecting() as remarks:
        remark_on(policy, read_for(policy, table, Wanted(), deciding=True))
    return reader, remarks


def _decided_as_table(policy: PolicyFile, item: Mapping[str, Any]) -> dict[str, Any]:
    log = read_for(policy, table := table_of(item), Wanted(), deciding=True)
    if len(log) != 1:
        raise table.error(f"the values describe {len(log)} items, not one. Use apply, which says why.")
    decided = decisions(policy, log, RunOptions()).row(0, named=True)
    return decided | {"item": item.get(log.items.column, decided["item"])} if log.items.column else decided
