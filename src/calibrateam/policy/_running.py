"""The step of a running operation, for a policy of either kind: where some items stand, given all that is known."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.errors import InputError, quote
from ..data import ReviewLog, RowReader, Table, UnusualError, Wanted, records_table
from ._audits import audit_claims, regret_deviation
from ._budget import AuditClaims, Claims, draws_from_ids
from ._decisions import claims_of, planned_allocation
from ._format import PolicyFile
from ._pacing import SHADOW_RELEVANCE, Credit, Lots, Pacer
from ._reading import read_for, wanted_by
from ._step import n_reviews, step
from ._strategies import BY_NAME
from .cascade._cascade import PERSON
from .cascade._deciding import known_in, read_for_cascade
from .cascade._file import CascadeFile

_OWN_NAMES = ("item", "human", "reviewer", "human_confidence")
_FEW = 100


class Stand(NamedTuple):
    """A policy's step on some items, before any budget."""

    probs: Floats
    action: Ints
    priority: Floats
    rank: Floats
    """The priority, but above all others for an item that the model could not score."""
    next_model: Ints
    """A place in `models`, or MISSING."""
    wants_person: Bools


class Run(Protocol):
    """A policy and some items that it has read."""

    policy: PolicyFile | CascadeFile
    log: ReviewLog
    models: tuple[str, ...]
    """Those that the policy may call."""
    called: Bools
    """(models, items)."""
    has_people: bool
    spend: Floats
    """What each item's answers so far have cost."""

    def stand(self, may_ask_people: Bools) -> Stand: ...

    def audit_claims(self, stand: Stand, budget: float) -> AuditClaims: ...

    def asks_as_planned(self, stand: Stand) -> Bools:
        """Whether the policy would ask a person, by its own cutoffs."""


class _TeamRun:
    policy: PolicyFile | CascadeFile

    def __init__(self, policy: PolicyFile, log: ReviewLog, max_reviews: int) -> None:
        self.policy = self._policy = policy
        self.log = log
        self.models: tuple[str, ...] = ()
        self.called, self.has_people = np.zeros((0, len(log)), bool), True
        self.spend = policy.review_cost * n_reviews(log)
        self._step = step(policy, log, 1 if BY_NAME[policy.strategy].vote_stands else max_reviews)
        self._claims = claims_of(policy, log, self._step.priority)

    def stand(self, may_ask_people: Bools) -> Stand:
        stepped, no_model = self._step, np.full(len(self.log), MISSING)
        wants = self._claims.worthwhile & may_ask_people
        return Stand(stepped.probs, stepped.action, stepped.priority, self._claims.priority, no_model, wants)

    def audit_claims(self, stand: Stand, budget: float) -> AuditClaims:
        ones = np.ones(len(self.log))
        return audit_claims(self._policy, self.log, self._step.priority, budget, ones, ones)

    def asks_as_planned(self, stand: Stand) -> Bools:
        return planned_allocation(self._policy).on_merit(self._claims)


class _CascadeRun:
    policy: PolicyFile | CascadeFile

    def __init__(self, policy: CascadeFile, table: Table, wanted: Wanted) -> None:
        self.policy, self._cascade = policy, policy.cascade
        read, is_model = read_for_cascade(policy, table, wanted, deciding=True), ~policy.cascade.is_person
        self.log, self._known = read.log, known_in(policy, read)
        self.models = tuple(source.name for source in policy.cascade.sources if source.name != PERSON)
        self.called, self.has_people = self._known.n_asked[is_model] > 0, not is_model.all()
        self.spend: Floats = (self._known.prices * self._known.n_asked).sum(axis=0)
        self._model_of = np.append(np.where(is_model, np.cumsum(is_model) - 1, MISSING), MISSING)

    def stand(self, may_ask_people: Bools) -> Stand:
        stepped = self._cascade.step(self._known, self.policy.costs, may_ask_people)
        model = self._model_of[stepped.source]
        wants = (stepped.source != MISSING) & (model == MISSING)
        return Stand(stepped.probs, stepped.action, stepped.priority, stepped.priority, model, wants)

    def audit_claims(self, stand: Stand, budget: float) -> AuditClaims:
        ones, deviation = np.ones(len(self.log)), regret_deviation(stand.probs, self.policy.costs) * self.log.stake
        return AuditClaims(deviation, ones, ones == 0, ones, ones)

    def asks_as_planned(self, stand: Stand) -> Bools:
        return stand.wants_person


class RunReader:
    """Reads records with the same keys for one policy. Their ids and votes are under the log's own names.

    As in `decide`, a few ordinary records are read without a table, once one with their keys has passed as a table.
    """

    def __init__(self, policy: PolicyFile | CascadeFile, max_reviews: int) -> None:
        self._policy, self._max_reviews = policy, max_reviews
        self._quick: dict[tuple[str, ...], tuple[RowReader, ReviewLog]] = {}

    def read(self, records: Sequence[Mapping[str, Any]]) -> Run:
        policy, keys, is_few = self._policy, tuple(records[0]), len(records) <= _FEW
        if isinstance(policy, PolicyFile) and is_few and keys in self._quick:
            reader, like = self._quick[keys]
            with suppress(UnusualError, OverflowError, ValueError):
                return _TeamRun(policy, reader.log(records, like), self._max_reviews)
        # Messages name the item at fault or, where a key is at fault, the first that has it.
        table = records_table(records, "the request", [record["item"] for record in records])
        table = replace(table, name=f"item {quote(records[0]['item'])}")
        wanted = Wanted({role: role for role in _OWN_NAMES if role in table.columns})
        if isinstance(policy, CascadeFile):
            return _CascadeRun(policy, table, wanted)
        log = read_for(policy, table, wanted, deciding=True)
        if is_few and "human" not in keys and tuple(log.items.table.columns) == keys and len(self._quick) < _FEW:
            with suppress(UnusualError, InputError):
                self._quick[keys] = RowReader(table, wanted_by(policy, wanted), log.vocabulary), log
        return _TeamRun(policy, log, self._max_reviews)


@dataclass(frozen=True)
class History:
    """What the operation has done with some items so far."""

    names: list[str]
    is_drawn: Bools
    lots: Lots
    """Meaningless where nothing is drawn yet. `advance` fills those in."""
    is_waiting: Bools
    """Whether a person has been asked, and has not answered."""
    has_stopped: Bools
    """Whether the policy itself has no more to ask, so that only exploring goes on."""
    is_erased: Bools
    has_truth: Bools


class Advance(NamedTuple):
    stand: Stand
    """With the budget and exploring allowed for."""
    is_drawn: Bools
    stops: Bools
    """Whether the policy itself asks nothing more."""


class Rival(NamedTuple):
    """What a policy in shadow makes of the same items. Random reviews and audits lean to where it differs."""

    differs: Bools
    asks: Bools


def advance(run: Run, history: History, pacer: Pacer, credit: Credit, rival: Rival | None = None) -> Advance:
    """Take the policy's step within the budget. An item's lots are drawn when it needs a person, or nothing more."""
    lots, reviewed = history.lots, run.log.reviewed
    may_ask = ~history.is_erased & ~history.has_stopped & (lots.on_merit | ~history.is_drawn)
    stand = run.stand(may_ask)
    is_due = ~history.is_drawn & (stand.next_model == MISSING)
    if len(rows := np.flatnonzero(is_due)):
        drawn = pacer.draw(_claims(run, stand, history, rows, pacer.budget, rival), history.has_truth[rows], credit)
        for column, values in zip(lots, drawn, strict=True):
            column[rows] = values
    allowed = may_ask & (lots.on_merit | ~(is_due | history.is_drawn))
    if len(again := np.flatnonzero(stand.wants_person & reviewed & ~history.is_waiting)):
        allowed[again] = pacer.further(stand.priority[again], credit)
    if (stand.wants_person & ~allowed).any():
        stand = run.stand(allowed)
    is_drawn = history.is_drawn | is_due
    stops = history.has_stopped | ((stand.next_model == MISSING) & ~stand.wants_person)

    explores = stops & is_drawn & lots.lucky & ~history.is_erased
    uncalled = np.vstack([~run.called, np.ones(len(stops), bool)]).argmax(axis=0)
    next_model = np.where(explores & (uncalled < len(run.models)), uncalled, np.where(stops, MISSING, stand.next_model))
    at_random = explores & (next_model == MISSING) & ~reviewed & run.has_people
    asks = (stand.wants_person | at_random | history.is_waiting) & ~history.is_erased & (next_model == MISSING)
    return Advance(stand._replace(next_model=next_model, wants_person=asks), is_drawn, stops)


def _claims(run: Run, stand: Stand, history: History, rows: Ints, budget: float, rival: Rival | None) -> Claims:
    names, audit = np.array(history.names, object)[rows], run.audit_claims(stand, budget)
    if rival is not None:
        relevance = np.where(rival.asks, SHADOW_RELEVANCE, audit.relevance)
        audit = audit._replace(overruled=audit.overruled | rival.differs, relevance=relevance)
    audit = AuditClaims._make(each[rows] for each in audit)._replace(luck=draws_from_ids(names, "audit"))
    return Claims(
        stand.rank[rows],
        stand.wants_person[rows],
        run.log.reviewed[rows],
        lambda some: draws_from_ids(names[some]),
        draws_from_ids(names, "explore"),
        audit,
    )
