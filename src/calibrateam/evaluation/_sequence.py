"""Putting candidate rules in the order in which to test them: from the safest to the most sparing.

Tests in an order that was fixed beforehand, which stop at the first failure, wrongly pass any rule with no more than
the chance of one test (Learn then Test: Angelopoulos et al. 2021). The order decides only how far they get, so it may
rest on rough forecasts, and risk need not fall along it.
"""

from dataclasses import dataclass

import numpy as np

from .._base.arrays import Bools, Floats, Ints

_LEVELS = 300
_NEARLY_LEAST = 0.15
"""The last reviews, which bring no more than this share of what reviews can save, are not worth asking for.

A forecast from a few cases of a rare class cannot tell so small a saving from none.
"""


def margins(risk: Floats, bound: Floats, n_units: Floats) -> Floats:
    """By how many standard errors rates lie under their bounds, on the scale where those do not vary with the rate."""
    angles = np.arcsin(np.sqrt(bound)) - np.arcsin(np.sqrt(np.clip(risk, 0, 1)))
    return np.where(bound < 1, 2 * np.sqrt(n_units) * angles, np.inf)


@dataclass(frozen=True)
class Aim:
    """Which of the rules that seem to meet the bounds is best."""

    most_reviews: float
    review_cost: float
    allowance: float
    """Where reviews have no price, the fewest are wanted that keep the cost of the answers under this."""


@dataclass(frozen=True)
class RiskForecasts:
    """One entry for each candidate."""

    share: Floats
    cost: Floats
    """Of the answers, without that of the reviews."""
    margin: Floats
    """On the bound that it is closest to breaking."""

    def best(self, level: float, aim: Aim) -> int:
        """The best candidate with that margin or more; beyond the budget only where there is none within it."""
        safe = np.flatnonzero(self.margin >= level)
        within = safe[self.share[safe] <= aim.most_reviews]
        if not len(within):
            return self._most_sparing(safe)
        cost = self.cost[within]
        if aim.review_cost:
            return int(within[np.argmin(cost + aim.review_cost * self.share[within])])
        nearly_least = cost.min() + _NEARLY_LEAST * (self.cost[self._most_sparing(within)] - cost.min())
        return self._most_sparing(within[cost <= max(aim.allowance, nearly_least)])

    def _most_sparing(self, some: Ints) -> int:
        fewest = some[self.share[some] == self.share[some].min()]
        return int(fewest[np.argmin(self.cost[fewest])])

    def safest(self, among: Bools) -> int:
        some = np.flatnonzero(among)
        return self._most_sparing(some[self.margin[some] == self.margin[some].max()])

    def sequence(self, aim: Aim) -> list[int]:
        """The best candidate at each margin, from the widest down. The steps are finest where the tests will end."""
        top, bottom = (float(np.arcsinh(end / 4)) for end in (self.margin.max(), self.margin.min()))
        levels = np.clip(4 * np.sinh(np.linspace(top, bottom, _LEVELS)), self.margin.min(), self.margin.max())
        return list(dict.fromkeys(self.best(level, aim) for level in [*levels, self.margin.min()]))
