"""How the rules of a guarantee did on the certifying items, and what could be done where none was certified."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base.arrays import MISSING, Floats, Ints
from .._base.stored import Stored
from ..policy._guarantee import Promise
from ..policy._strategies import StrategyName
from ..stats._intervals import ZERO, ClusterSample, Interval
from ..teaming._design import FEWEST_TRUTHS
from ._candidates import Rule, without_lean
from ._certification import Attempt, Certification, chances_of
from ._labelling import rounded_up
from ._recommendation import Performance
from ._risk_tests import Units

_LOOSEST = 0.9
_HALVINGS = 9
_MISSED_LEVEL = 0.1


class RuleRates(Stored):
    """How one rule did on the certifying items. A rate is null where none of them counts towards it."""

    strategy: StrategyName
    miss_weights: dict[str, float]
    """For each class with a floor: how many times its usual cost a miss is taken to have."""
    review_share: float
    error: Interval | None
    recall: dict[str, Interval | None]
    false_alarms: dict[str, Interval | None]
    """The share of the other items that are answered as if they were of the class."""
    cost: Interval | None
    """With that of the reviews."""


class Shortfall(Stored):
    """What could be done instead, where nothing is certified."""

    budget_needed: float | None
    """The share of reviews at which the promise is certified, where only the budget stands in the way."""
    attainable: Promise | None
    """The nearest promise that this log does certify."""
    attainable_rule: RuleRates | None
    more_items: int | None
    """Roughly how many more, labelled like the log's, would give four chances in five; null if none might."""
    fewest_items: int | None
    """About how many the promise takes even without one mistake; null where the log has that many."""
    missed: list[str | None]
    """The bounds that even the safest rule probably broke: each a floor's class, or None for that on errors."""
    too_few_to_fit: bool
    """Whether the rules were fitted on so few truths that their failure says little of the model or the reviewers."""
    n_without_truth: int
    """Items that counted as mistakes because they have no truth, and no logged chance of one."""


class RuleScorer:
    """Figures for rules, from the certifying items."""

    def __init__(self, certification: Certification, names: list[str]) -> None:
        self._certifying, self._request, self._names = certification.certifying, certification.request, names
        stake = float(self._certifying.stake.mean())
        self._lowest, self._highest = (stake * cost for cost in self._request.costs.extremes())

    def rates(self, rule: Rule) -> RuleRates:
        (asked, ratio), units, n = self._certifying.tried(rule), self._certifying.units, len(self._names)
        error, *rates = (_rate(loss, mass, units) for loss, mass in zip(ratio.loss[:-1], ratio.mass, strict=False))
        reviews = self._request.review_cost * float(asked.mean())
        spent = ratio.loss[-1] + self._request.review_cost * asked * ratio.mass[-1]
        cost = _rate(spent, ratio.mass[-1], units, self._lowest + reviews, self._highest + reviews)
        return RuleRates(
            strategy=rule.strategy,
            miss_weights=dict(zip(self._names, rule.weights[1:], strict=True)),
            review_share=float(asked.mean()),
            error=_share(error),
            recall={name: _share(rate, flipped=True) for name, rate in zip(self._names, rates[:n], strict=True)},
            false_alarms={name: _share(rate) for name, rate in zip(self._names, rates[n:], strict=True)},
            cost=_share(error) if self._request.counts_mistakes else cost,
        )

    def performance(self, rule: Rule, shown: RuleRates) -> Performance:
        """The rule as a row of the summary, beside thresholding with as many reviews."""
        ours, theirs = (self._costs(each) for each in (rule, without_lean(rule)._replace(strategy="threshold")))
        gain = ClusterSample(self._certifying.units).difference(theirs - ours, self._highest - self._lowest)
        return Performance(
            strategy=rule.strategy,
            within_budget=True,
            review_share=shown.review_share,
            error=shown.error or ZERO,
            cost=shown.cost or ZERO,
            gain_over_threshold=ZERO if np.array_equal(ours, theirs) else gain,
        )

    def _costs(self, rule: Rule) -> Floats:
        asked, ratio = self._certifying.tried(rule)
        return np.asarray(ratio.loss[-1] + self._request.review_cost * asked)


def _rate(loss: Floats, mass: Floats, clusters: Ints, lowest: float = 0, highest: float = 1) -> Interval | None:
    if not (counted := mass > 0).any():
        return None
    return ClusterSample(clusters[counted]).weighted_mean(loss[counted] / mass[counted], mass[counted], lowest, highest)


def _share(rate: Interval | None, *, flipped: bool = False) -> Interval | None:
    if rate is None:
        return None
    ends = [1 - rate.estimate, 1 - rate.high, 1 - rate.low] if flipped else [rate.estimate, rate.low, rate.high]
    estimate, low, high = np.clip(ends, 0, 1)
    return Interval(estimate=estimate, low=low, high=high)


def share_of(loss: Floats, mass: Floats, clusters: Ints, *, flipped: bool = False) -> Interval | None:
    """The items' summed loss over their summed mass, or one less that; None where no item counts."""
    return _share(_rate(loss, mass, clusters), flipped=flipped)


class Shortage(NamedTuple):
    """As in a `Shortfall`."""

    more_items: int | None
    fewest_items: int | None
    missed: list[str | None]


def shortage_of(evidence: Sequence[Units], promise: Promise, n_items: int) -> Shortage:
    """From the safest rule's evidence on each bound."""
    growth, if_flawless, missed, chance = 1.0, 1.0, [], 1 - promise.confidence
    for name, units, bound in zip([None, *promise.min_recall], evidence, promise.bounds, strict=True):
        if bound < 1 and not units.shows_below(bound, chance):
            if units.shows_above(bound, _MISSED_LEVEL):
                missed.append(name)
            growth = max(growth, 1.1, units.units_needed(bound, chance) / len(units.mass))
            flawless = replace(units, loss=np.zeros(len(units.loss)))
            if units.mass.any():
                if_flawless = max(if_flawless, flawless.units_needed(bound, chance) / len(units.mass))
    return Shortage(
        more_items=round(rounded_up((growth - 1) * n_items)) if 1 < growth < math.inf else None,
        fewest_items=round(rounded_up(if_flawless * n_items)) if if_flawless > 1 else None,
        missed=missed,
    )


def shortfall_of(certification: Certification, failed: Attempt, rates_of: Callable[[Rule], RuleRates]) -> Shortfall:
    certifying, promise, log = certification.certifying, failed.promise, certification.request.log
    safest = failed.table.safest(certification.budget)
    evidence = [certifying.evidence(safest, rate) for rate in range(len(promise.bounds))]
    attainable = nearest_promise(promise, lambda looser: certification.attempt(looser).rule is not None)
    instead = attainable and certification.attempt(attainable).rule
    needed = min(map(certifying.share, failed.passed), default=0)
    return Shortfall(
        **shortage_of(evidence, promise, len(log))._asdict(),
        budget_needed=min(rounded_up(needed), 1) if needed else None,
        attainable=attainable,
        attainable_rule=rates_of(instead) if instead else None,
        too_few_to_fit=bool((log.truth[certification.fitting] != MISSING).sum() < FEWEST_TRUTHS),
        n_without_truth=int((chances_of(log)[0] == 0).sum()),
    )


def nearest_promise(promise: Promise, is_certified: Callable[[Promise], bool]) -> Promise | None:
    """Loosen all bounds alike until the promise is certified, then take back each that need not be loosened.

    Every step runs the whole procedure, so planning again with the result does certify it.
    """
    asked = promise.bounds

    def attempt(bounds: list[float]) -> Promise | None:
        floors = {name: round(1 - bound, 12) for name, bound in zip(promise.min_recall, bounds[1:], strict=True)}
        looser = promise.model_copy(update={"max_error": promise.max_error and bounds[0], "min_recall": floors})
        return looser if is_certified(looser) else None

    def loosened(log_factor: float) -> list[float]:
        return [max(bound, min(rounded_up(bound * math.exp(log_factor)), _LOOSEST)) for bound in asked]

    low, high = 0.0, math.log(_LOOSEST / min(asked))
    if high <= 0 or not (best := attempt(loosened(high))):
        return None
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if found := attempt(loosened(middle)):
            best, high = found, middle
        else:
            low = middle
    for rate in range(len(asked)):
        bounds = best.bounds
        if bounds[rate] != asked[rate]:
            best = attempt([*bounds[:rate], asked[rate], *bounds[rate + 1 :]]) or best
    return best
