"""How each strategy fared, at any budget, on items that its team had not seen."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._base.arrays import Floats
from ..policy._budget import Queue
from ..policy._strategies import ASKS_ALWAYS, ASKS_SOMETIMES, STRATEGIES, Strategy
from ..stats._intervals import Bounds, Interval, IntervalOrBounds, Sample, stake_noise
from ..teaming._sampling import Design
from ._tallies import Arm, HeldOut, Prices, Tally, arms_of

_NEGLIGIBLE = 0.002
"""Bounds that a share of items this small opens are folded into the interval."""


class Trials:
    """The results of several batches, in their order. A budget is spent within each batch, as `apply` does."""

    def __init__(self, batches: Sequence[HeldOut], prices: Prices) -> None:
        parts, lessons = zip(*(arms_of(batch, prices) for batch in batches), strict=True)
        self.log_loss_gain = np.concatenate(lessons)
        """For each item, how much one vote lowers the log loss; 0 where it lacks a vote or a truth."""
        shared: dict[int, Tally] = {}

        def joined(tallies: list[Tally]) -> Tally:
            if id(tallies[0]) not in shared:
                shared[id(tallies[0])] = Tally.joined(tallies)
            return shared[id(tallies[0])]

        self.arms = {
            strategy: Arm(
                np.concatenate([part[strategy].priority for part in parts]),
                joined([part[strategy].unaided for part in parts]),
                joined([part[strategy].reviewed for part in parts]),
            )
            for strategy in STRATEGIES
        }
        self.prices, self.design = prices, Design.joined([batch.design for batch in batches])
        self.batch = np.repeat(np.arange(len(batches)), list(map(len, batches)))
        self.sample = Sample(self.design.clusters)
        self.queues = {strategy: Queue(self.arms[strategy].priority, self.batch) for strategy in ASKS_SOMETIMES}
        self._lowest, self._highest = (float(self.design.stake.mean()) * cost for cost in prices.costs.extremes())
        self._stake_noise = stake_noise(self.design.stake) * float(np.ptp(prices.costs.extremes()))
        self._unavoidable = sum(batch.least_cost(prices.costs) for batch in batches) / len(self.batch)
        self._blind = np.flatnonzero(self.design.review_prob == 0)
        self._assumed = np.flatnonzero(self.design.truth_prob == 0)

    def spending(self, strategy: Strategy, share: float | Floats) -> Tally:
        """The result where exactly that share of items is reviewed, in order of priority."""
        arm = self.arms[strategy]
        return arm.unaided.mixed(arm.reviewed, self.queues[strategy].asked(share))

    def asked(self, strategy: Strategy, budget: float, threshold_limit: float | Floats) -> Floats:
        """The chance that each item is reviewed under a budget, where a strategy stops once reviews no longer pay.

        Thresholding cannot tell that point from its priorities, so it is given as a share of items.
        """
        if strategy not in ASKS_SOMETIMES:
            return np.full(len(self.batch), float(strategy in ASKS_ALWAYS))
        if strategy == "threshold":
            return self.queues[strategy].asked(np.minimum(budget, threshold_limit))
        return self.queues[strategy].asked(budget) * (self.arms[strategy].priority > self.prices.review)

    def deployed(self, strategy: Strategy, budget: float, threshold_limit: float | Floats) -> Tally:
        arm = self.arms[strategy]
        if strategy not in ASKS_SOMETIMES:
            return arm.reviewed if strategy in ASKS_ALWAYS else arm.unaided
        return arm.unaided.mixed(arm.reviewed, self.asked(strategy, budget, threshold_limit))

    def cautious_costs(self, strategy: Strategy, asked: Floats) -> Floats:
        """Each item's cost, taking a review whose outcome is unknown to go as badly as it can."""
        return self.arms[strategy].unaided.cost + asked * self.extra_costs[strategy]

    @cached_property
    def extra_costs(self) -> dict[Strategy, Floats]:
        """What reviewing each item adds to its cautious cost."""
        return {name: self._at_worst(arm.reviewed).cost - arm.unaided.cost for name, arm in self.arms.items()}

    def error(self, tally: Tally, twin: Tally | None = None) -> IntervalOrBounds:
        """A `twin` is the same strategy under other folds. Its difference shows the noise that fitting adds."""
        refitting = 0 if twin is None else np.linalg.norm(tally.wrong - twin.wrong)
        unseen = float(np.hypot(self._unseen(tally.reviewed, tally.wrong), refitting))
        ends = [self.sample.mean(each.wrong, 0, 1, unseen).clipped(0, 1) for each in self._ends(tally)]
        return self._spanning(ends[0], ends[-1], tally.reviewed)

    def cost(self, tally: Tally, twin: Tally | None = None) -> IntervalOrBounds:
        reviews = self.prices.review * float(tally.reviewed.mean())
        lowest, highest = self._lowest + reviews, self._highest + reviews
        refitting = 0 if twin is None else np.linalg.norm(tally.cost - twin.cost)
        unseen = math.hypot(
            self._unseen(tally.reviewed, tally.wrong) * (highest - lowest), refitting, self._stake_noise
        )
        means = (self.sample.mean(each.cost, lowest, highest, unseen) for each in self._ends(tally))
        ends = [mean.clipped(lowest, highest) for mean in means]
        return self._spanning(ends[0], ends[-1], tally.reviewed)

    def gain(self, tally: Tally, over: Tally) -> IntervalOrBounds:
        """How much less the one costs than the other, in pairs on the same items."""
        either = np.maximum(tally.reviewed, over.reviewed)
        alike = np.array_equal(tally.cost, over.cost) and np.array_equal(tally.reviewed, over.reviewed)
        if tally is over or (alike and not either[self._blind].any()):
            return Interval(estimate=0, low=0, high=0)
        size, ours, theirs = self._highest - self._lowest, self._ends(tally), self._ends(over)
        unseen = math.hypot(self._unseen(either, np.abs(tally.wrong - over.wrong)) * size, self._stake_noise)
        low = self.sample.difference(theirs[0].cost - ours[-1].cost, size, unseen)
        high = self.sample.difference(theirs[-1].cost - ours[0].cost, size, unseen) if len(self._blind) else low
        return self._spanning(low, high, either)

    def avoidable(self, tally: Tally) -> float:
        """How much more the answers cost than the best possible ones would."""
        return float(tally.cost.mean()) - self._unavoidable

    def _at_worst(self, tally: Tally) -> Tally:
        if not len(self._blind):
            return tally
        unknown, (least, most) = tally.reviewed * (self.design.review_prob == 0), self.prices.costs.extremes()
        return Tally(tally.reviewed, tally.wrong + unknown, tally.cost + unknown * self.design.stake * (most - least))

    def _ends(self, tally: Tally) -> list[Tally]:
        """The tally at its best and, where that differs, at its worst."""
        return [tally, self._at_worst(tally)] if tally.reviewed[self._blind].any() else [tally]

    def _spanning(self, best: Interval, worst: Interval, reviewed: Floats) -> IntervalOrBounds:
        if reviewed[self._blind].sum() > _NEGLIGIBLE * len(reviewed):
            return Bounds(low=best.low, high=worst.high)
        return Interval(estimate=(best.estimate + worst.estimate) / 2, low=best.low, high=worst.high)

    def _unseen(self, reviewed: Floats, wrong: Floats) -> float:
        """The noise, in mistakes, that the sample cannot show: of one heavily weighted item, and of inferred truths."""
        inferred = wrong[self._assumed].clip(0, 1)
        if self._weights is None:
            return float(np.sqrt(inferred @ (1 - inferred)))
        weight = self._weights[0] + reviewed * (self._weights[1] - self._weights[0])
        return float(np.sqrt(inferred @ (1 - inferred) + (weight @ weight / weight.sum() - 1) ** 2))

    @cached_property
    def _weights(self) -> tuple[Floats, Floats] | None:
        """How many items each would stand for, without and with a review. None where that is 1 throughout."""
        truth, review = (1 / np.where(p > 0, p, 1) for p in (self.design.truth_prob, self.design.review_prob))
        return None if (truth * review == 1).all() else (truth, truth * review)
