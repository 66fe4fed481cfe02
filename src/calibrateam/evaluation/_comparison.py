"""Comparing the strategies in pairs, at any budget, on items that their team had not seen."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._base.arrays import Floats
from ..policy._budget import Queue, settle
from ..policy._strategies import BY_NAME, STRATEGIES, StrategyName
from ..stats._intervals import (
    ZERO,
    Bounds,
    ClusterSample,
    Interval,
    IntervalOrBounds,
    imputation_variance,
    observed_weight,
    refit_variance,
    stake_variance,
    truncation_variance,
)
from ..teaming._costs import Costs
from ..teaming._design import Design
from ._losses import Arm, Losses, Prices, arms_of, kept_weight
from ._replay import HeldOut

NEGLIGIBLE = 0.002
"""Bounds that a share of items this small opens are folded into the interval."""


class LossSample:
    """Items under a sampling design: the intervals for any losses on them, and for a difference in pairs."""

    def __init__(self, design: Design, prices: Prices, n_folds: int = 1) -> None:
        self.design, self.prices, self._n_folds = design, prices, n_folds
        self._cost_range = design.stake * float(np.ptp(prices.costs.extremes()))
        self._most_change = float(self._cost_range.max()) + prices.review
        self.sample = ClusterSample(self.design.clusters)
        self._lowest, self._highest = (float(self.design.stake.mean()) * cost for cost in prices.costs.extremes())
        self._stake_variance = stake_variance(self.design.stake) * float(np.ptp(prices.costs.extremes())) ** 2
        self._never_reviewed = np.flatnonzero(self.design.review_prob == 0)
        self._imputed = np.flatnonzero(self.design.truth_prob == 0)

    def error(self, losses: Losses, refitted: Losses | None = None) -> IntervalOrBounds:
        """The share of wrong answers. `refitted` is the same strategy under another split into folds."""
        weight, extra_variance = self._design_terms(losses)
        extra_variance += self._truncation_variance(losses.wrong, 1, losses.reviewed)
        extra_variance += 0 if refitted is None else refit_variance(losses.wrong, refitted.wrong, 1)
        ends = [self.sample.mean(each.wrong, 0, 1, extra_variance, weight).clipped(0, 1) for each in self._ends(losses)]
        return self._spanning(ends[0], ends[-1], losses.reviewed)

    def cost(self, losses: Losses, refitted: Losses | None = None) -> IntervalOrBounds:
        """The mean cost of an item, reviews included."""
        reviews = self.prices.review * float(losses.reviewed.mean())
        lowest, highest = self._lowest + reviews, self._highest + reviews
        weight, in_mistakes = self._design_terms(losses)
        extra_variance = in_mistakes * (highest - lowest) ** 2 + weight**2 * self._stake_variance
        extra_variance += self._truncation_variance(self._regret(losses), self._cost_range, losses.reviewed)
        extra_variance += 0 if refitted is None else refit_variance(losses.cost, refitted.cost, self._most_change)
        means = (self.sample.mean(each.cost, lowest, highest, extra_variance, weight) for each in self._ends(losses))
        ends = [mean.clipped(lowest, highest) for mean in means]
        return self._spanning(ends[0], ends[-1], losses.reviewed)

    def gain(self, losses: Losses, over: Losses) -> IntervalOrBounds:
        """How much less the one costs than the other, in pairs on the same items."""
        either, unknown = np.maximum(losses.reviewed, over.reviewed), self._never_reviewed
        alike = np.array_equal(losses.cost, over.cost) and np.array_equal(losses.reviewed, over.reviewed)
        if losses is over or (alike and not either[unknown].any()):
            return ZERO
        size, ours, theirs = self._highest - self._lowest, self._ends(losses), self._ends(over)
        weight, in_mistakes = self._design_terms(losses, over)
        truncated = self._truncation_variance(self._regret(losses) - self._regret(over), self._cost_range, either)
        terms = size, in_mistakes * size**2 + weight**2 * self._stake_variance + truncated, weight
        low = self.sample.difference(theirs[0].cost - ours[-1].cost, *terms)
        high = self.sample.difference(theirs[-1].cost - ours[0].cost, *terms) if len(unknown) else low
        return self._spanning(low, high, either)

    def _at_worst(self, losses: Losses) -> Losses:
        if not len(self._never_reviewed):
            return losses
        unknown, (least, most) = losses.reviewed * (self.design.review_prob == 0), self.prices.costs.extremes()
        return Losses(
            losses.reviewed, losses.wrong + unknown, losses.cost + unknown * self.design.stake * (most - least)
        )

    def _ends(self, losses: Losses) -> list[Losses]:
        """The losses at their best and, where that differs, at their worst."""
        return [losses, self._at_worst(losses)] if losses.reviewed[self._never_reviewed].any() else [losses]

    def _spanning(self, best: Interval, worst: Interval, reviewed: Floats) -> IntervalOrBounds:
        if reviewed[self._never_reviewed].sum() > NEGLIGIBLE * len(reviewed):
            return Bounds(low=best.low, high=worst.high)
        return Interval(estimate=(best.estimate + worst.estimate) / 2, low=best.low, high=worst.high)

    def _design_terms(self, losses: Losses, other: Losses | None = None) -> tuple[float, float]:
        """A pseudo-row's weight, and what inferred truths add, in squared mistakes."""
        imputed = self._imputed
        variance = imputation_variance(losses.wrong[imputed], None if other is None else other.wrong[imputed])
        if self._weights is None:
            return 1, variance
        unaided, if_reviewed, _ = self._weights
        reviewed = losses.reviewed if other is None else np.maximum(losses.reviewed, other.reviewed)
        # A mistake can lie anywhere, but a difference only where the answers differ.
        relevance = None if other is None else np.abs(losses.wrong - other.wrong).clip(max=1)
        return observed_weight(unaided + reviewed * (if_reviewed - unaided), relevance), variance

    def _truncation_variance(self, values: Floats, most: Floats | float, reviewed: Floats) -> float:
        """Beyond `most`, the size of a value is a sampling weight's and no forecast's."""
        if self._weights is None:
            return 0
        *_, kept = self._weights
        return truncation_variance(np.minimum(np.abs(values), most) * reviewed * (1 - kept))

    def _regret(self, losses: Losses) -> Floats:
        """What each item's answer costs above the least in the table."""
        return losses.cost - self.prices.review * losses.reviewed - self.design.stake * self.prices.costs.extremes()[0]

    @cached_property
    def _weights(self) -> tuple[Floats, Floats, Floats] | None:
        """How many items each would stand for, without and with a review, and `kept_weight`. None where all are 1."""
        truth, review = (1 / np.where(p > 0, p, 1) for p in (self.design.truth_prob, self.design.review_prob))
        kept = kept_weight(self.design, len(truth) // self._n_folds)
        return None if (truth * review == 1).all() else (truth, truth * review * kept, kept)


class Comparison(LossSample):
    """The losses on several folds, in their order. A budget is spent within each fold, as `apply` does in a batch."""

    def __init__(self, folds: Sequence[HeldOut], prices: Prices) -> None:
        parts = [arms_of(held, prices) for held in folds]
        shared: dict[int, Losses] = {}

        def joined(by_fold: list[Losses]) -> Losses:
            if id(by_fold[0]) not in shared:
                shared[id(by_fold[0])] = Losses.joined(by_fold)
            return shared[id(by_fold[0])]

        self.arms = {
            name: Arm(
                np.concatenate([part[name].priority for part in parts]),
                joined([part[name].unaided for part in parts]),
                joined([part[name].reviewed for part in parts]),
            )
            for name in STRATEGIES
        }
        del parts
        super().__init__(Design.joined([held.design for held in folds]), prices, len(folds))
        self.batch = np.repeat(np.arange(len(folds)), list(map(len, folds)))
        self.queues = {name: Queue(arm.priority, self.batch) for name, arm in self.arms.items()}
        doubt = np.concatenate([1 - held.prior.probs.max(axis=1) for held in folds])
        self.recalibrated_queue = Queue(settle(doubt), self.batch)
        self._unavoidable = sum(_least_cost(held, prices.costs) for held in folds) / len(self.batch)

    def spending(self, strategy: StrategyName, share: float | Floats) -> Losses:
        """The result where exactly that share of items is reviewed, in order of priority."""
        arm = self.arms[strategy]
        return arm.unaided.mixed(arm.reviewed, self.queues[strategy].asked(share))

    def asked(self, strategy: StrategyName, budget: float, threshold_limit: float | Floats) -> Floats:
        """The chance that each item is reviewed under a budget, where a strategy stops once reviews no longer pay."""
        return BY_NAME[strategy].chance_of_review(self.queues[strategy], budget, self.prices.review, threshold_limit)

    def deployed(self, strategy: StrategyName, budget: float, threshold_limit: float | Floats) -> Losses:
        arm, fixed_share = self.arms[strategy], BY_NAME[strategy].fixed_share
        if fixed_share is not None:
            return arm.reviewed if fixed_share else arm.unaided
        return arm.unaided.mixed(arm.reviewed, self.asked(strategy, budget, threshold_limit))

    def recalibrated_threshold(self, share: float | Floats) -> Losses:
        """Thresholding on the recalibrated scores, which is a yardstick and no strategy.

        Its answers, with and without a review, are those of delegating. Only its order of asking differs.
        """
        arm = self.arms["delegate"]
        return arm.unaided.mixed(arm.reviewed, self.recalibrated_queue.asked(share))

    def cautious_costs(self, strategy: StrategyName, asked: Floats) -> Floats:
        """Each item's cost, taking a review whose outcome is unknown to go as badly as it can."""
        return self.arms[strategy].unaided.cost + asked * self.extra_costs[strategy]

    @cached_property
    def extra_costs(self) -> dict[StrategyName, Floats]:
        """What reviewing each item adds to its cautious cost."""
        return {name: self._at_worst(arm.reviewed).cost - arm.unaided.cost for name, arm in self.arms.items()}

    def avoidable(self, losses: Losses) -> float:
        """How much more the answers cost than the best possible ones would."""
        return float(losses.cost.mean()) - self._unavoidable


def _least_cost(held: HeldOut, costs: Costs) -> float:
    """The expected total cost of the cheapest answers that there are."""
    return 0 if costs.matrix is None else float(held.design.stake @ (held.prior.probs @ costs.matrix.min(axis=1)))
