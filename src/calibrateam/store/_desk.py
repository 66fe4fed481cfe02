"""Running policies on a store: taking in items, votes and truths, and keeping each item's decision up to date."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from sqlalchemy import Connection, Row, bindparam, select, update

from .._base.arrays import MISSING
from .._base.errors import InputError, quote
from ..data import WHY_UNSCORED, Wanted, as_cell
from ..policy._keeping import read_columns
from ..policy._pacing import Credit, Lots, Pace, Pacer
from ..policy._running import Advance, History, Rival, Run, RunReader, advance
from ..policy.cascade._cascade import PERSON
from ..policy.cascade._file import CascadeFile
from ._database import ConflictError, NotFoundError, Store
from ._entries import Entry, EntryReader, Kind, Record
from ._items import Item, load_items, save_items
from ._policies import AnyPolicy, Policies
from ._schema import TALLIES, operation, policies, studio_tasks

Requests: TypeAlias = Iterable[tuple[Kind, Sequence[Mapping[str, Any]]]]

_NO_LOTS = (False, False, 0.0, False, 0.0, 0.0)
_ADD_TO_TALLIES = (
    update(policies)
    .where(policies.c.id == bindparam("policy"))
    .values({name: policies.c[name] + bindparam(f"more_{name}") for name in TALLIES})
)
_UPDATE_OPERATION = update(operation)
_DELETE_IN_STUDIO = update(studio_tasks).where(studio_tasks.c.number == bindparam("of")).values(is_open=True)


class Desk:
    """An operation at work. Any number of desks, in any processes, may share a store."""

    def __init__(self, store: Store, pace: Pace | None = None) -> None:
        self.store, self.pace, self.policies = store, pace or Pace(), Policies(store)
        self._runners: dict[int, tuple[RunReader, Pacer]] = {}

    def runner(self, connection: Connection, number: int) -> tuple[RunReader, Pacer]:
        """What this process remembers of running a policy. It is used only inside a turn, by one thread at a time."""
        if number not in self._runners:
            policy = self.policies.get(connection, number)
            self._runners[number] = RunReader(policy, self.pace.max_reviews), Pacer(policy, self.pace)
        return self._runners[number]

    @contextmanager
    def turn(self) -> Iterator["Turn"]:
        """One transaction: all that is taken in it is kept, or none."""
        with self.store.writing() as (connection, state):
            yield (turn := Turn(self, connection, state))
            turn.finish()

    def take(self, requests: Requests) -> list[Record]:
        """Take some requests' rows together, and give the present decision on each row's item."""
        with self.turn() as turn:
            return turn.take_requests(requests)

    def take_under(self, policy: AnyPolicy, requests: Requests) -> tuple[list[Record], bool]:
        """Make a policy live and take some requests, or do neither. Also whether it replaced another.

        A desk on which this failed must not be used again, since it may remember a policy that was never stored.
        """
        with self.store.writing() as (connection, state):
            replaced = self.policies.promote_within(connection, state, policy)
            turn = Turn(self, connection, connection.execute(select(operation)).one())
            decisions = turn.take_requests(requests)
            turn.finish()
        return decisions, replaced

    def erase(self, names: Sequence[str]) -> None:
        """Delete all of some items' own columns but those that a policy reads. Nobody is asked about them any more."""
        with self.turn() as turn:
            turn.erase(names)
        self.store.flush()


class Turn:
    """The work of one transaction."""

    def __init__(self, desk: Desk, connection: Connection, state: Row[Any]) -> None:
        self._desk, self.connection, self._state = desk, connection, state
        self.live = self.policy(state.live)
        self.now, self._credit = time.time(), Credit(state.credit)
        self._n_items, self._n_answers = state.n_items, state.n_answers
        self._tallies: defaultdict[int, dict[str, float]] = defaultdict(lambda: dict.fromkeys(TALLIES, 0.0))

    def policy(self, number: int | None) -> AnyPolicy:
        return self._desk.policies.get(self.connection, number)

    def take_requests(self, requests: Requests) -> list[Record]:
        reader = EntryReader(self.live)
        return self.take([entry for kind, rows in requests for entry in reader.read(rows, kind)])

    def take(self, entries: Sequence[Entry]) -> list[Record]:
        items = load_items(self.connection, [entry.name for entry in entries])
        for entry in entries:
            if (item := items.get(entry.name)) is None:
                item = items[entry.name] = self._new_item(entry)
            elif entry.fields is not None:
                self._add_fields(item, entry.fields)
            if entry.vote is not None:
                item.add_vote(entry.vote)
            if entry.truth is not None:
                item.add_truth(entry.truth, entry.auditor)
        self._settle(list(items.values()))
        decisions = {name: item.decision(self.policy(item.policy)) for name, item in items.items()}
        return [decisions[entry.name] for entry in entries]

    def erase(self, names: Sequence[str]) -> None:
        items = load_items(self.connection, names)
        if unknown := [name for name in names if name not in items]:
            raise NotFoundError(f"There is no item {quote(unknown[0])}, so nothing was deleted. Check its id.")
        for item in items.values():
            item.fields, item.is_erased, item.is_stale = self._impersonal(item.fields), True, True
            self.connection.execute(_DELETE_IN_STUDIO, {"of": item.number})
        self._settle(list(items.values()))

    def finish(self) -> None:
        counts = {"n_items": self._n_items, "n_answers": self._n_answers, "credit": self._credit.reviews}
        if self._tallies:
            self.connection.execute(_UPDATE_OPERATION, counts)
        for number, tally in self._tallies.items():
            more = {f"more_{name}": tally[name] for name in TALLIES}
            self.connection.execute(_ADD_TO_TALLIES, {"policy": number, **more})

    def _new_item(self, entry: Entry) -> Item:
        if entry.fields is None:
            raise NotFoundError(f"There is no item {quote(entry.name)}. Send the item first, or check its id.")
        self._n_items += 1
        return Item(self._n_items, entry.name, entry.is_numeric, entry.fields, self._state.live, self.now)

    def _add_fields(self, item: Item, fields: Record) -> None:
        """An item may be sent again unchanged. In a cascade it may also gain the answers that it lacked."""
        grows = isinstance(self.policy(item.policy), CascadeFile)
        for key, value in (self._impersonal(fields) if item.is_erased else fields).items():
            held = item.fields.get(key)
            if value is None or value == held or as_cell(value) == as_cell(held):
                continue
            if held is not None or not grows:
                raise ConflictError(
                    f"Item {quote(item.name)} is stored with another {quote(key)}, and a stored item never changes. "
                    "Send it as it was, or give the new one an id of its own."
                )
            item.fields[key], item.is_stale = value, True

    def _impersonal(self, fields: Record) -> Record:
        """The columns that the log or any policy gives a meaning to."""
        content = set(fields) - {"time", WHY_UNSCORED}
        for policy in self._desk.policies.every(self.connection).values():
            if isinstance(policy, CascadeFile):
                models = [*(source.name for source in policy.cascade.sources), *policy.dropped]
                named = [source.price_column for source in policy.cascade.sources]
            else:
                models, named = list(policy.models), [feature.name for feature in policy.features]
            wanted = Wanted(
                policy.columns, models=models, others=[*filter(None, [*named, policy.stake, policy.cluster])]
            )
            content -= read_columns(list(content), wanted)
        return {key: value for key, value in fields.items() if key not in content}

    def _settle(self, items: Sequence[Item]) -> None:
        """Decide again those on which something is new. Items are read together only where they have the same keys."""
        groups = defaultdict[tuple[object, ...], list[Item]](list)
        for item in items:
            if item.is_stale:
                groups[item.policy, item.is_new, *item.keys()].append(item)
        for group in groups.values():
            self._decide(group)
        save_items(self.connection, items, self.now)

    def _decide(self, items: list[Item]) -> None:
        number, records = items[0].policy, [record for item in items for record in item.records()]
        reader, pacer = self._desk.runner(self.connection, number)
        run, history, rival = reader.read(records), _history_of(items), None
        if items[0].is_new:
            rival = self._in_shadow(run, records)
            if not isinstance(run.policy, CascadeFile) and set(run.log.items.table.columns) - set(records[0]):
                _keep_scores(items, run)
        advanced = advance(run, history, pacer, self._credit, rival)
        tally = self._tallies[number]
        tally["n_items"] += len(items) * items[0].is_new
        tally["reviews_allowed"] += pacer.budget * int(
            (advanced.is_drawn & ~history.is_drawn & ~run.log.reviewed).sum()
        )
        tally["n_reviews"] += int((advanced.stand.wants_person & ~history.is_waiting).sum())
        self._update(items, run, history.lots, advanced, tally)

    def _update(self, items: list[Item], run: Run, lots: Lots, advanced: Advance, tally: dict[str, float]) -> None:
        stand, actions, sources = advanced.stand, run.policy.actions, [*run.models, PERSON, None]
        source = np.where(stand.wants_person, len(run.models), stand.next_model)
        confidence = run.policy.costs.confidence(stand.probs, stand.action)
        columns = (source, stand.action, confidence, stand.probs, stand.priority, stand.rank, run.spend, run.called.T)
        drawn = zip(*(column.tolist() for column in lots), strict=True)
        for item, own_lots, is_drawn, stops, whom, action, sure, probs, priority, rank, spend, called in zip(
            items, drawn, advanced.is_drawn, advanced.stops, *(column.tolist() for column in columns), strict=True
        ):
            was = item.action, item.label
            tally["spend"] += spend - item.spend
            if item.answer_number is not None:
                tally["n_answered"] -= 1
                tally["expected_mistakes"] -= 1 - item.confidence
            item.source, item.label, item.confidence, item.probs = sources[whom], actions[action], sure, probs
            item.priority, item.rank, item.spend, item.lots = priority, rank, spend, own_lots if is_drawn else None
            item.action = "ask" if whom != MISSING else "reviewed" if item.votes else "auto"
            if stops and item.models_on_merit is None:
                item.models_on_merit = [name for name, was_called in zip(run.models, called, strict=True) if was_called]
            if item.action == "ask":
                item.answer_number = item.answered_at = None
                continue
            tally["n_answered"] += 1
            tally["expected_mistakes"] += 1 - sure
            if was != (item.action, item.label):
                self._n_answers += 1
                item.answer_number, item.answered_at = self._n_answers, self.now

    def _in_shadow(self, run: Run, records: Sequence[Record]) -> Rival | None:
        """Let the policy in shadow decide the same new items. Nothing that it does or cannot do reaches the client."""
        if self._state.shadow is None:
            return None
        tally, everyone = self._tallies[self._state.shadow], np.ones(len(run.log), bool)
        try:
            shadow = self._desk.runner(self.connection, self._state.shadow)[0].read(records)
        except InputError:
            tally["n_shadow_refused"] += len(run.log)
            return None
        stand = shadow.stand(everyone)
        labels = np.array(shadow.policy.actions)[stand.action], np.array(run.policy.actions)[run.stand(everyone).action]
        rival = Rival(labels[0] != labels[1], shadow.asks_as_planned(stand))
        tally["n_shadowed"] += len(run.log)
        tally["n_shadow_differs"] += int(rival.differs.sum())
        tally["n_shadow_asks"] += int(rival.asks.sum())
        return rival


def _history_of(items: Sequence[Item]) -> History:
    lots = Lots(*map(np.array, zip(*(item.lots or _NO_LOTS for item in items), strict=True)))
    flags = [
        (
            item.lots is not None,
            item.source == PERSON and not item.new_votes,
            item.models_on_merit is not None,
            item.is_erased,
            item.truth is not None,
        )
        for item in items
    ]
    is_drawn, *others = np.array(flags).T
    return History([item.name for item in items], is_drawn, lots, *others)


def _keep_scores(items: Sequence[Item], run: Run) -> None:
    """Scores that were read from a model's reply get columns of their own, which outlast the reply's deletion."""
    classes = run.log.classes
    for item, probs, is_unscored in zip(items, run.log.probs.tolist(), run.log.unscored, strict=True):
        scores: Record = {f"p_{name}": chance for name, chance in zip(classes, probs, strict=True)}
        if run.log.form == "top":
            scores = {"prediction": classes[int(np.argmax(probs))], "confidence": max(probs)}
        item.fields |= dict.fromkeys(scores) | {WHY_UNSCORED: "its reply could not be read."} if is_unscored else scores
