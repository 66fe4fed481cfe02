"""Saved cascades at work on a log, each seeing only the answers that it asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._base.arrays import Floats, Ints
from ...data import CascadeLog
from ...policy.cascade._cascade import PERSON, Source
from ...policy.cascade._deciding import calls_in, known_in
from ...policy.cascade._file import CascadeFile
from ...policy.cascade._trials import Trials
from ._design import Coverage, in_guessed_order, trials_of
from ._replay import Paths, replay_cascade


def sources_of(policies: Sequence[CascadeFile]) -> list[Source]:
    """Every source that any of them asks, at the price of the first that does."""
    found: dict[str, Source] = {}
    for source in (source for policy in policies for source in policy.cascade.sources):
        first = found.setdefault(source.name, source)
        found[source.name] = first.model_copy(update={"times": max(first.times, source.times)})
    return sorted(found.values(), key=lambda source: (source.name == PERSON, source.name))


def belief_in_common(policies: Sequence[CascadeFile], log: CascadeLog) -> Floats:
    """(items, classes): the mean of their beliefs, given only the answers that were certain to be logged."""

    def belief(policy: CascadeFile) -> Floats:
        return policy.cascade.step(known_in(policy, log, _certain(log, policy.cascade.sources)), policy.costs).probs

    return np.asfortranarray(np.mean([belief(policy) for policy in policies], axis=0))


def _certain(log: CascadeLog, sources: Sequence[Source]) -> Ints:
    """(sources, items): the calls of a source that was asked about every item, or whose logged chance is 1."""
    calls = calls_in(log, sources)
    for row, source in zip(calls, sources, strict=True):
        chance = log.log.review_prob if source.name == PERSON else log.models[source.name].chance
        row *= row.all() | (chance == 1)
    return calls


def paths_of(policy: CascadeFile, trials: Trials, stake: Floats) -> Paths:
    """It decides by its own prices and by each item's `stake`, and is charged as the trials are."""
    own = {source.name: source for source in policy.cascade.sources}
    prices = trials.prices.copy()
    for row, shared in zip(prices, trials.sources, strict=True):
        if (source := own.get(shared.name)) and not (
            source.price_column and source.price_column == shared.price_column
        ):
            row[:] = source.price
    deciding = replace(trials, prices=prices, stake=policy.mistake_cost * stake[trials.item])
    return replace(replay_cascade(policy.cascade, policy.costs, deciding), trials=trials)


@dataclass(frozen=True)
class Gaps:
    """What a log lacks for judging cascades."""

    coverage: list[Coverage]
    n_unlogged: dict[str, float]
    """By policy: the items for which it asks for an answer that had no chance of being logged."""
    n_guessed: int
    """The items whose votes count in their order, which the log does not give."""

    @classmethod
    def of(cls, log: CascadeLog, coverage: list[Coverage], paths: dict[str, Paths]) -> Self:
        unlogged = {name: float(each.trials.share @ each.unlogged) for name, each in paths.items()}
        asks_people = any(each.name == PERSON for each in coverage)
        return cls(coverage, unlogged, asks_people * int(in_guessed_order(log).sum()))


def replayed_alone(policy: CascadeFile, log: CascadeLog, seed: int) -> tuple[Paths, Gaps]:
    trials, coverage = trials_of(log, policy.cascade.sources, seed)
    paths = paths_of(policy, trials, log.log.stake)
    return paths, Gaps.of(log, coverage, {"the cascade": paths})
