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
from ._replay import replay_cascade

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


def _least(holds: Callable[[float], bool], lowest: float, highest: float) -> float:
    """About the least value from `lowest` up at which something holds, by halving on a logarithmic scale."""
    if holds(lowest):
        return lowest
    low, high = max(lowest, highest / _SPAN), max(lowest, highest)
    for _ in range(_HALVINGS):
        middle = float(np.sqrt(low * high))
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def fit_for(router: Router, aim: CascadeAim) -> Cascade:
    """The best cascade that keeps the limits on the trials that it is fitted on.

    A limit is a Lagrange multiplier: on all prices for the spend, and on an item's first review for the budget.
    """
    free, trials = Multipliers(aim.price_weight), router.trials
    if aim.max_spend == np.inf and aim.budget == 1:
        return router.fit(free)
    share, stakes = trials.share / trials.share.sum(), np.ptp(router.costs.extremes()) * trials.stake.max()
    cheapest = min([source.price for source in trials.sources if source.price > 0], default=1.0)

    @cache
    def used(times: State, multipliers: Multipliers) -> tuple[float, float]:
        paths = replay_cascade(router.fit(multipliers, times), router.costs, trials)
        return float(share @ paths.spend), float(share @ paths.reviewed)

    def is_within(times: State, multipliers: Multipliers) -> bool:
        spend, reviewed = used(times, multipliers)
        return spend <= aim.max_spend and reviewed <= aim.budget + 1e-9

    def within_budget(times: State, weight: float, lowest: float) -> float:
        return _least(lambda x: used(times, Multipliers(weight, x))[1] <= aim.budget + 1e-9, lowest, 2 * stakes)

    def within_spend(times: State, lowest: float, surcharge: float) -> float:
        return _least(
            lambda x: used(times, Multipliers(x, surcharge))[0] <= aim.max_spend, lowest, 2 * stakes / cheapest
        )

    @cache
    def within(times: State) -> Multipliers:
        weight, surcharge = free
        for _ in range(_ROUNDS):
            surcharge = within_budget(times, weight, surcharge)
            weight = within_spend(times, weight, surcharge)
            if is_within(times, Multipliers(weight, surcharge)):
                break
        return Multipliers(weight, surcharge)

    def total(times: State) -> float:
        multipliers = within(times)
        (spend, reviewed), priced = used(times, multipliers), float(share @ router.totals(times, multipliers))
        return priced - (multipliers.price_weight - aim.price_weight) * spend - multipliers.review_surcharge * reviewed

    # The sources that are best depend on the multipliers, and those on the sources.
    tried = [router.select(free)]
    while len(tried) <= _ROUNDS and (times := router.select(within(tried[-1]))) not in tried:
        tried.append(times)
    if aim.max_spend < np.inf:

        def is_affordable(weight: float) -> bool:
            multipliers = within(tried[0])._replace(price_weight=weight)
            return used(router.select(multipliers), multipliers)[0] <= aim.max_spend

        weights = [weight for weight in price_weights(trials, router.costs, 10) if weight > aim.price_weight]
        first = next((at for at, weight in enumerate(weights) if is_affordable(weight)), len(weights))
        tried += [
            router.select(within(tried[0])._replace(price_weight=w)) for w in weights[max(first - 1, 0) : first + 1]
        ]
    kept = [times for times in dict.fromkeys([*tried, (0,) * len(trials.sources)]) if is_within(times, within(times))]
    best = min(kept, key=total)
    return router.fit(within(best), best)
