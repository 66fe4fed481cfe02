"""Saved policies, of which some are cascades, on one log and by one standard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._base.arrays import Floats
from .._base.errors import InputError, listing, quote
from ..data import CascadeLog, ModelColumns, Wanted, need_column, score_columns
from ..evaluation._losses import Prices
from ..evaluation._policies import Contender, Scored, Standard, saved
from ..evaluation.cascade._contenders import fitted_by, scored_beside_cascades, scored_cascade, standard_for
from ..evaluation.cascade._design import as_first_scored, trials_of
from ..evaluation.cascade._final_answers import Replayed
from ..evaluation.cascade._saved import Gaps, paths_of
from ..policy._format import PolicyFile
from ..policy._reading import read_for, wanted_by
from ..policy.cascade._cascade import PERSON, Source
from ..policy.cascade._deciding import spend_on
from ..policy.cascade._file import CascadeFile
from ..teaming._costs import Costs
from ._evidence import comparable_evidence


@dataclass(frozen=True)
class Terms:
    """What every policy is scored by."""

    wanted: Wanted
    sources: Sequence[Source]
    """With their prices. They include all that the cascades ask."""
    actions: tuple[str, ...]
    costs: Costs
    mistake_cost: float
    review_cost: float
    seed: int


@dataclass(frozen=True)
class Compared:
    standard: Standard
    results: list[Scored]
    gaps: Gaps
    cautions: list[str]
    notes: list[str]


def compared(
    answers: CascadeLog, policies: Mapping[str, PolicyFile | CascadeFile], terms: Terms, belief: Floats
) -> Compared:
    """`belief` stands in for a missing truth, and must rest only on answers that were certain to be logged."""
    log, cautions = comparable_evidence(as_first_scored(answers))
    answers = replace(answers, log=replace(answers.log, truth_prob=log.truth_prob))
    trials, coverage = trials_of(answers, terms.sources, terms.seed)
    plain = {
        name: _contender(name, each, answers, terms) for name, each in policies.items() if isinstance(each, PolicyFile)
    }
    priced, prices = replace(log, stake=terms.mistake_cost * log.stake), Prices(terms.costs, terms.review_cost)
    standard = standard_for(priced, terms.actions, prices, belief, trials, list(plain.values()))
    results, paths, notes = [], {}, list[str]()
    for name, policy in policies.items():
        if isinstance(policy, PolicyFile):
            price = _price_of_models(name, policy, answers, terms, notes)
            results.append(scored_beside_cascades(plain[name], standard, price))
            continue
        _check(name, policy, answers, terms)
        paths[name] = paths_of(policy, trials, _own_stake(policy, answers))
        part = Replayed(paths[name], belief[trials.item])
        results.append(scored_cascade(name, [part], fitted_by(policy, answers), standard))
    return Compared(standard, results, Gaps.of(answers, coverage, paths), cautions, notes)


def _check(name: str, policy: CascadeFile, answers: CascadeLog, terms: Terms) -> None:
    if (policy.classes, policy.actions) != (answers.log.classes, terms.actions):
        raise InputError(
            f"The cascade {quote(name)} answers {listing(policy.actions)} about the classes {listing(policy.classes)}, "
            f"but all are scored for the answers {listing(terms.actions)} about {listing(answers.log.classes)}. Give "
            "policies that were planned for the same classes and answers."
        )
    if policy.cascade.is_person.any() and not answers.log.reviewed.any():
        raise answers.log.items.table.error(
            f"there are no votes, but the cascade {quote(name)} asks people. Add their votes, in a column human."
        )


def _own_stake(policy: CascadeFile, answers: CascadeLog) -> Floats:
    items = answers.log.items
    if policy.stake is None:
        return np.ones(len(items))
    stake = items.numbers(column := need_column(items.table, policy.stake, "is needed as the stake"))
    if (bad := ~(stake >= 0)).any():
        raise items.error("a stake must be a number, zero or more. Correct the cell.", column, int(bad.argmax()))
    return stake


def _own_wishes(policy: PolicyFile, wanted: Wanted) -> Wanted:
    """The caller's renamings, but for those of models that only a cascade has."""
    unread = tuple(f"{name}_" for name in wanted.models if name not in policy.models)
    columns = {r: c for r, c in wanted.columns.items() if r not in wanted.lenient and not r.startswith(unread)}
    return Wanted(columns, abstentions=wanted.abstentions)


def _contender(name: str, policy: PolicyFile, answers: CascadeLog, terms: Terms) -> Contender:
    try:
        own = read_for(policy, answers.log.items.table, _own_wishes(policy, terms.wanted), deciding=False)
    except InputError as error:
        raise InputError(f"The policy {quote(name)} is no cascade, and needs scores on every item. {error}") from None
    return saved(name, policy, own, answers.log.items.of_row[own.items.first_row], None)


def _price_of_models(name: str, policy: PolicyFile, answers: CascadeLog, terms: Terms, notes: list[str]) -> Floats:
    """A plain policy knows no price for its models. Each costs what the source does whose columns it reads."""
    table = answers.log.items.table
    read, layout = (
        score_columns(table, wanted_by(policy, _own_wishes(policy, terms.wanted))),
        terms.wanted.layout(table),
    )
    models = (source for source in terms.sources if source.name != PERSON)
    own = [s for s in models if s.name in policy.models or read & set(ModelColumns.find(layout, s.name).columns)]
    notes.append(
        f"{quote(name)} was charged for {listing([each.name for each in own])}, whose columns it reads."
        if own
        else f"The model of {quote(name)} is no source of a cascade, so it has no price and was counted as free."
    )
    return spend_on(answers, own, np.ones((len(own), len(answers)), np.int64))
