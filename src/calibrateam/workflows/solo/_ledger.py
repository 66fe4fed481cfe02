"""What decisions on held-out items come to, where any person who is asked is taken to be right."""

from functools import cached_property

import numpy as np

from ..._base.arrays import MISSING, Floats, Ints
from ...evaluation._tallies import Tally
from ...stats._intervals import Interval, Sample, stake_noise
from ...stats._softmax import pick
from ...teaming._costs import Costs


class Ledger:
    """Scores actions by the truth.

    An item without a truth counts as `probs` expects, and the items with one correct that in inverse proportion to
    `truth_prob`, their chance of having one. Where that chance is 0, the expectation stands uncorrected.
    """

    def __init__(self, costs: Costs, probs: Floats, y: Ints, truth_prob: Floats, stake: Floats, clusters: Ints) -> None:
        self.costs, self.stake, self.clusters, self.sample = costs, stake, clusters, Sample(clusters)
        self.assumed = truth_prob == 0
        inverse = 1 / np.where(self.assumed, 1, truth_prob)
        known = (y != MISSING) & ~self.assumed
        self.weight = inverse * (known | self.assumed)
        """How many items each stands for, in a figure that is taken from `belief` alone."""
        self.belief = np.where(known[:, None], y[:, None] == np.arange(costs.n_classes), probs)
        self._credit = probs + self.weight[:, None] * (self.belief - probs)
        self._lowest, self._highest = (float(stake.mean()) * cost for cost in costs.extremes())
        self._stake_noise = stake_noise(stake) * float(np.ptp(costs.extremes()))
        self._unseen = float(inverse @ inverse / inverse.sum() - 1)

    @cached_property
    def action_costs(self) -> Floats:
        """(items, actions), with the stake."""
        return self.costs.expected(self._credit) * self.stake[:, None]

    def taking(self, action: Ints, probs: Floats | None = None) -> Tally:
        """What the actions came to or, given probabilities, what those expect of them."""
        cost = self.action_costs if probs is None else self.costs.expected(probs) * self.stake[:, None]
        wrong = 1 - self.costs.confidence(self._credit if probs is None else probs, action)
        return Tally(np.zeros(len(action)), wrong, pick(cost, action))

    def asking(self, price: float, probs: Floats | None = None) -> Tally:
        """The same for answers that are always right, and cost a price each."""
        costs, n = self.costs, len(self.stake)
        right = (
            np.zeros(costs.n_classes) if costs.matrix is None else costs.of(np.arange(costs.n_classes), costs.answer)
        )
        return Tally(np.ones(n), np.zeros(n), self.stake * ((self._credit if probs is None else probs) @ right) + price)

    def foresight(self) -> Floats:
        """Each item's cost under its cheapest action."""
        least = 0 if self.costs.matrix is None else self._credit @ self.costs.matrix.min(axis=1)
        return self.stake * least

    def error(self, wrong: Floats) -> Interval:
        return self.sample.mean(wrong, 0, 1, self._unseen).clipped(0, 1)

    def cost(self, cost: Floats, possible: Floats | None = None) -> Interval:
        """The mean cost. `possible` lists what an item can cost at a stake of 1, where that is not every cost."""
        lowest, highest = self._lowest, self._highest
        if not cost.any() and self.costs.matrix is not None and not self.costs.matrix.any(axis=0).all():
            # Every item got an action that costs nothing whatever the truth, such as refusing a loan.
            return Interval(estimate=0, low=0, high=0)
        if possible is not None:
            lowest, highest = (float(self.stake.mean() * end) for end in (possible.min(), possible.max()))
        return self.sample.mean(
            cost, lowest, highest, float(np.hypot(self._unseen * (highest - lowest), self._stake_noise))
        )

    def saving(self, cost: Floats, over: Floats) -> Interval:
        """How much less the one costs than the other, in pairs on the same items."""
        if np.array_equal(cost, over):
            return Interval(estimate=0, low=0, high=0)
        size = self._highest - self._lowest
        return self.sample.difference(over - cost, size, float(np.hypot(self._unseen * size, self._stake_noise)))
