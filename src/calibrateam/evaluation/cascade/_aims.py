"""What a cascade is planned for, and the multipliers under which it keeps its limits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..._base.arrays import Floats
from ...policy.cascade._cascade import Cascade, State
from ...policy.cascade._routing import Multipliers, Router
from ...policy.cascade._trials import Trials
from ...teaming._costs import Costs

_HALVINGS = 11
_SPAN = 1e6
_ROUNDS = 4


@dataclass(frozen=True)
class CascadeAim:
    """The least cost of mistakes plus `price_weight` times the spend, within the limits."""

    price_weight: float
    max_spend: float = np.inf
    """The mean over the items."""
    budget: float = 1
    """The share of the items that may go to people."""


def usual_mistake(trials: Trials, costs: Costs) -> float:
    return float(np.ptp(costs.extremes()) * np.average(trials.stake, weights=trials.share)) or 1.0


def price_weights(trials: Trials, costs: Costs, n: int) -> Floats:
    """Rising weights, from one at which the dearest source is nearly free to one at which few are worth asking."""
    prices = [source.price for source in trials.sources if source.price > 0] or [1.0]
    return usual_mistake(trials, costs) * np.geomspace(0.002 / max(prices), max(1 / max(prices), 0.05 / min(prices)), n)


def _least(holds: Callable[[float], bool], lowest: float, highest: float, n_halvings: int) -> float:
    """About the least value from `lowest` up at which something holds, by halving on a logarithmic scale."""
    if holds(lowest):
        return lowest
    low, high = max(lowest, highest / _SPAN), max(lowest, highest)
    for _ in range(n_halvings):
        middle = float(np.sqrt(low * high))
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


class Tuner:
    """Finds the multipliers under which cascades keep their limits, on the trials that they are fitted on.

    A limit is a Lagrange multiplier: on all prices for the spend, and on an item's first review for the budget.
    """

    def __init__(self, router: Router, n_halvings: int = _HALVINGS) -> None:
        self.router, self._n_halvings, trials = router, n_halvings, router.trials
        self._dearest_mistake = float(np.ptp(router.costs.extremes()) * trials.stake.max())
        self._cheapest = min([source.price for source in trials.sources if source.price > 0], default=1.0)
        self.used = cache(self._used)

    def keeps(self, times: State, multipliers: Multipliers, aim: CascadeAim) -> bool:
        spend, reviewed = self.used(times, multipliers)
        return spend <= aim.max_spend * (1 + 1e-9) and reviewed <= aim.budget + 1e-9

    def within_budget(self, times: State, start: Multipliers, budget: float) -> Multipliers:
        def holds(surcharge: float) -> bool:
            return budget == 1 or self.keeps(
                times, Multipliers(start.price_weight, surcharge), CascadeAim(0, budget=budget)
            )

        return Multipliers(
            start.price_weight, _least(holds, start.review_surcharge, 2 * self._dearest_mistake, self._n_halvings)
        )

    def within_spend(self, times: State, start: Multipliers, max_spend: float) -> Multipliers:
        def holds(weight: float) -> bool:
            return self.keeps(times, Multipliers(weight, start.review_surcharge), CascadeAim(0, max_spend, np.inf))

        highest = 2 * self._dearest_mistake / self._cheapest
        return Multipliers(_least(holds, start.price_weight, highest, self._n_halvings), start.review_surcharge)

    def within(self, times: State, aim: CascadeAim) -> Multipliers:
        multipliers = Multipliers(aim.price_weight)
        for _ in range(_ROUNDS):
            multipliers = self.within_spend(times, self.within_budget(times, multipliers, aim.budget), aim.max_spend)
            if self.keeps(times, multipliers, aim):
                break
        return multipliers

    def without_idle(self, times: State, multipliers: Multipliers, aim: CascadeAim) -> State:
        """Drop each source that the limits leave no work for."""
        share = self.router.trials.share
        total = cache(lambda each: float(share @ self.router.outcome(each, multipliers).total(multipliers)))
        for s in np.flatnonzero(times):
            fewer = (*times[:s], 0, *times[s + 1 :])
            if total(fewer) <= total(times) + 1e-9 * abs(total(times)) and self.keeps(fewer, multipliers, aim):
                times = fewer
        return times

    def _used(self, times: State, multipliers: Multipliers) -> tuple[float, float]:
        """The mean spend, and the share of the items that people see."""
        (_, spend, reviewed), share = self.router.outcome(times, multipliers), self.router.trials.share
        return float(share @ spend / share.sum()), min(float(share @ reviewed / share.sum()), 1)


def fit_for(router: Router, aim: CascadeAim) -> Cascade:
    """The best cascade that keeps the limits on the trials that it is fitted on."""
    free, trials, tuner = Multipliers(aim.price_weight), router.trials, Tuner(router)
    if aim.max_spend == np.inf and aim.budget == 1:
        return router.fit(free)
    share, within = trials.share / trials.share.sum(), cache(lambda times: tuner.within(times, aim))

    def total(times: State) -> float:
        return float(share @ router.outcome(times, within(times)).total(free))

    # The sources that are best depend on the multipliers, and those on the sources.
    tried = [router.select(free)]
    while len(tried) <= _ROUNDS and (times := router.select(within(tried[-1]))) not in tried:
        tried.append(times)
    if aim.max_spend < np.inf:

        def is_affordable(weight: float) -> bool:
            multipliers = within(tried[0])._replace(price_weight=weight)
            return tuner.used(router.select(multipliers), multipliers)[0] <= aim.max_spend

        weights = [weight for weight in price_weights(trials, router.costs, 10) if weight > aim.price_weight]
        first = next((at for at, weight in enumerate(weights) if is_affordable(weight)), len(weights))
        tried += [
            router.select(within(tried[0])._replace(price_weight=w)) for w in weights[max(first - 1, 0) : first + 1]
        ]
    options = dict.fromkeys([*tried, (0,) * len(trials.sources)])
    best = min((times for times in options if tuner.keeps(times, within(times), aim)), key=total)
    return router.fit(within(best), tuner.without_idle(best, within(best), aim))
