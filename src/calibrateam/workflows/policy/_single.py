"""Deciding one item at a time, for services."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._base.errors import InputError
from ...data import Row, RowReader, UnusualError, Vocabulary, Wanted, has_scores, table_of
from ...policy._budget import Cutoff, draws_from_ids
from ...policy._format import PolicyFile
from ...policy._strategies import GAIN_RANKED, VOTE_STANDS, unaided_action
from ...teaming._kinds import outside, traits_of
from ...teaming._lone import Lone
from ._decide import read_for, wanted_by
from ._routing import Terms, decisions, is_drawn
from ._run_warnings import remark_on

_MOST_READERS = 256


class Decider:
    """Gives one row of `apply`, without its tables.

    The first item with a set of keys is read as a table, which checks the keys; so is any item with an unusual
    value. Threads share only the readers, which never change once made.
    """

    def __init__(self, policy: PolicyFile) -> None:
        self._policy, self._lone = policy, Lone(policy.team, policy.costs)
        self._fields = [f"p_{name}" for name in policy.classes]
        self._readers: dict[tuple[str, ...], RowReader] = {}

    def decide(self, item: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(item, Mapping):
            raise InputError(f"Give the item as a dict of its values by column, not as {type(item).__name__}.")
        try:
            row = (self._readers.get(tuple(item)) or self._new_reader(item)).read(item)
        except (UnusualError, OverflowError, ValueError):
            row = None
        return (row and self._decided(row)) or self._as_table(item)

    def _new_reader(self, item: Mapping[str, Any]) -> RowReader:
        policy, table = self._policy, table_of(item)
        wanted = wanted_by(policy, Wanted())
        if table.columns != list(item) or not has_scores(wanted.layout(table)):
            raise UnusualError
        reader = RowReader(table, wanted, Vocabulary(policy.classes, policy.reviewers, policy.features))
        remark_on(policy, read_for(policy, table, Wanted(), deciding=True))
        if len(self._readers) >= _MOST_READERS:
            self._readers.clear()
        self._readers[tuple(item)] = reader
        return reader

    def _as_table(self, item: Mapping[str, Any]) -> dict[str, Any]:
        log = read_for(self._policy, table := table_of(item), Wanted(), deciding=True)
        if len(log) != 1:
            raise table.error(f"the values describe {len(log)} items, not one. Use apply, which says why.")
        decided = decisions(self._policy, log, Terms()).row(0, named=True)
        return decided | {"item": item.get(log.items.column, decided["item"])} if log.items.column else decided

    def _decided(self, row: Row) -> dict[str, Any] | None:
        policy = self._policy
        team, costs, strategy = policy.team, policy.costs, policy.strategy
        view, gain, status = team.view(row.probs, row.features, row.other_probs), 0.0, "reviewed"
        if row.vote is None:
            probs, action = view.probs, unaided_action(strategy, view, costs)
        else:
            probs = self._lone.after_vote(view, row.vote)
            action = costs.answer[row.vote.label] if strategy in VOTE_STANDS else costs.best(probs)
        if not row.reviewed:
            unknown = policy.unreached and strategy in GAIN_RANKED
            if not unknown or outside(policy.unreached, traits_of(row.probs, np.array([row.stake]), row.features))[0]:
                gain = self._lone.priority(strategy, view, row.stake) + 0.0
            if row.id == 0 and is_drawn(policy, gain):
                return None  # That may be no id but a row number, which the table reader can tell.
            asked = _passes(policy.worthwhile, gain, row.name) and _passes(policy.ladder[-1], gain, row.name)
            status = "ask" if asked else "auto"
        return {
            "item": row.id,
            "action": status,
            "label": policy.actions[action.item()],
            "confidence": costs.confidence(probs, action).item(),
            **dict(zip(self._fields, probs[0].tolist(), strict=True)),
            "priority": gain,
        }


def _passes(cutoff: Cutoff, gain: float, name: str) -> bool:
    if gain != cutoff.priority or not cutoff.tie_share:
        return gain > cutoff.priority
    return bool(draws_from_ids([name])[0] < cutoff.tie_share)
