"""Scoring the rules of a guarantee on the certifying items, for its report."""

import numpy as np

from .._base.arrays import Floats, Ints
from ..stats._intervals import Interval, Sample
from ..workflows.guarantee._candidates import Rule, without_lean
from ..workflows.guarantee._certification import Certification
from ._comparison import Performance
from ._rule_rates import RuleRates


class RuleScorer:
    """Figures for rules, from the certifying items."""

    def __init__(self, certification: Certification, names: list[str]) -> None:
        self._examination, self._request, self._names = certification.examination, certification.request, names
        stake = float(self._examination.witnesses.stake.mean())
        self._lowest, self._highest = (stake * cost for cost in self._request.costs.extremes())

    def rates(self, rule: Rule) -> RuleRates:
        (asked, account), units, n = self._examination.tried(rule), self._examination.units, len(self._names)
        error, *rates = (_rate(loss, mass, units) for loss, mass in zip(account.loss[:-1], account.mass, strict=False))
        reviews = self._request.review_cost * float(asked.mean())
        spent = account.loss[-1] + self._request.review_cost * asked * account.mass[-1]
        cost = _rate(spent, account.mass[-1], units, self._lowest + reviews, self._highest + reviews)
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
        gain = Sample(self._examination.units).difference(theirs - ours, self._highest - self._lowest)
        nothing = Interval(estimate=0, low=0, high=0)
        return Performance(
            strategy=rule.strategy,
            within_budget=True,
            review_share=shown.review_share,
            error=shown.error or nothing,
            cost=shown.cost or nothing,
            gain_over_threshold=nothing if np.array_equal(ours, theirs) else gain,
        )

    def _costs(self, rule: Rule) -> Floats:
        asked, account = self._examination.tried(rule)
        return np.asarray(account.loss[-1] + self._request.review_cost * asked)


def _rate(loss: Floats, mass: Floats, clusters: Ints, lowest: float = 0, highest: float = 1) -> Interval | None:
    if not (counted := mass > 0).any():
        return None
    return Sample(clusters[counted]).weighted_mean(loss[counted] / mass[counted], mass[counted], lowest, highest)


def _share(rate: Interval | None, *, flipped: bool = False) -> Interval | None:
    if rate is None:
        return None
    ends = [1 - rate.estimate, 1 - rate.high, 1 - rate.low] if flipped else [rate.estimate, rate.low, rate.high]
    estimate, low, high = np.clip(ends, 0, 1)
    return Interval(estimate=estimate, low=low, high=high)
