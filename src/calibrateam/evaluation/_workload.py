"""Rates as the reviews, mistakes and cost of a week, and the reviews that thresholding needs to do as well."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from .._base.arrays import Floats
from .._base.stored import Stored
from ..stats._intervals import IntervalOrBounds
from ._inputs import Measure
from ._recommendation import CostCurve, Performance


class Workload(Stored):
    """What one policy comes to in a week. The intervals are for an average week, and not for any one."""

    policy: str
    reviews: float
    mistakes: IntervalOrBounds | None
    cost: IntervalOrBounds | None
    """With that of the reviews; null where only mistakes are counted."""


class ReviewsToMatch(Stored):
    """The reviews a week with which thresholding's answers are as good as a policy's. Null where none is enough."""

    estimate: float | None
    low: float | None
    high: float | None


class Week(Stored):
    items: float
    policies: list[Workload]
    thresholding_needs: ReviewsToMatch | None = None


class _Rates(Protocol):
    @property
    def review_share(self) -> float: ...
    @property
    def error(self) -> IntervalOrBounds | None: ...
    @property
    def cost(self) -> IntervalOrBounds | None: ...


def week_of(volume: float | None, policies: Mapping[str, _Rates], measure: Measure) -> Week | None:
    if volume is None:
        return None

    def weekly(rate: IntervalOrBounds | None) -> IntervalOrBounds | None:
        return rate and rate.model_copy(update={name: volume * value for name, value in rate if value is not None})

    loads = [
        Workload(
            policy=name,
            reviews=volume * each.review_share,
            mistakes=weekly(each.error),
            cost=weekly(each.cost) if measure == "cost" else None,
        )
        for name, each in policies.items()
    ]
    return Week(items=volume, policies=loads)


def reviews_to_match(
    volume: float, ours: Performance, curves: list[CostCurve], review_cost: float
) -> ReviewsToMatch | None:
    """Where thresholding's curve first comes down to our cost, both without the price of the reviews.

    The ends are where it does so with our cost moved by half the width of the paired gain over thresholding.
    """
    curve, gain = next((each for each in curves if each.strategy == "threshold"), None), ours.gain_over_threshold
    if curve is None or ours.cost.estimate is None or gain.estimate is None or gain.low == gain.high:
        return None
    shares = np.array(curve.shares)
    costs = np.array([cost.estimate for cost in curve.cost], np.float64) - review_cost * shares
    target, margin = ours.cost.estimate - review_cost * ours.review_share, (gain.high - gain.low) / 2
    reached = [_first_share(shares, costs, target + shift) for shift in (0, margin, -margin)]
    if reached[0] is None and np.isnan(costs).any():
        return None
    estimate, low, high = (None if share is None else volume * share for share in reached)
    return ReviewsToMatch(estimate=estimate, low=low, high=high)


def _first_share(shares: Floats, costs: Floats, target: float) -> float | None:
    if not (reaches := costs <= target).any():
        return None
    at = int(reaches.argmax())
    if at == 0 or np.isnan(costs[at - 1]):
        return float(shares[at])
    return float(np.interp(target, costs[[at, at - 1]], shares[[at, at - 1]]))
