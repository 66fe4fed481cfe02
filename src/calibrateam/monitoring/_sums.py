"""Sums over items, from which every estimate follows. Those of two batches simply add."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from .._base.arrays import MISSING, Floats, Ints
from ..teaming._costs import Costs
from ._outlook import RIGHT, Outlook, add_rows, n_outcomes, n_spreads, products

_BUCKETS = 512


@dataclass(frozen=True)
class Arrivals:
    """Some new items, with one entry each."""

    outlook: Outlook
    stake: Floats
    truth: Ints
    """MISSING where it has not arrived."""
    odds: Floats
    """For an item with a truth: in proportion to how many without one it stands for. Otherwise 0."""
    draws: Floats | None
    """A number in [0, 1) that the items of a cluster share. None where there are no clusters."""


@dataclass(frozen=True)
class Sums:
    """A row for each group. A residual is an item's outcomes, given its truth, less their means."""

    items: Floats
    truths: Floats
    odds: Floats
    odds_squared: Floats
    stake: Floats
    known_right: Floats
    odds_right: Floats
    """The expected right answers among the items with a truth: plain, and weighted by the odds."""
    means: Floats
    spread: Floats
    residuals: Floats
    odds_residuals: Floats
    seen_spread: Floats
    """The products of residuals, weighted by the squared odds."""
    due_spread: Floats
    """What the probabilities expect of `seen_spread`."""
    open_spread: Floats
    """What is left of the spread where the truth is known, because a vote is still to come."""
    sketch: Floats
    odds_sketch: Floats
    """Clusters fall into buckets with random signs, so that squared buckets add up to about the squared clusters
    (Alon, Matias and Szegedy 1996)."""

    @classmethod
    def zeros(cls, n_groups: int, width: int, spread_width: int, *, clustered: bool = False) -> Self:
        widths = [1] * 7 + [width, spread_width, width, width] + [spread_width] * 3 + [_BUCKETS * clustered] * 2
        return cls(*(np.zeros((n_groups, each)) for each in widths))

    @classmethod
    def for_classes(cls, n_groups: int, n_classes: int, *, clustered: bool) -> Self:
        return cls.zeros(n_groups, n_outcomes(n_classes), n_spreads(n_classes), clustered=clustered)

    def arrays(self) -> list[Floats]:
        return [getattr(self, field.name) for field in fields(self)]

    def refilled(self, packed: Floats) -> "Sums":
        """Sums of this shape, but for the number of groups, whose arrays lie side by side in a matrix."""
        return Sums(*np.split(packed, np.cumsum([each.shape[1] for each in self.arrays()])[:-1], axis=1))

    def add(self, new: Arrivals, costs: Costs, groupings: list[Ints]) -> None:
        """Add the items to their group in each grouping."""
        means, spread = new.outlook.moments(costs, new.stake)
        of_all = [(self.items, np.ones((len(means), 1))), (self.stake, new.stake[:, None])]
        of_all += [(self.means, means), (self.spread, spread)]
        of_known = []
        if (known := new.truth != MISSING).any():
            after, left = new.outlook[known].given(new.truth[known]).moments(costs, new.stake[known])
            odds, residuals = new.odds[known, None], after - means[known]
            of_known = [
                (self.truths, np.ones_like(odds)),
                (self.odds, odds),
                (self.odds_squared, odds**2),
                (self.known_right, means[known, RIGHT, None]),
                (self.odds_right, odds * means[known, RIGHT, None]),
                (self.residuals, residuals),
                (self.odds_residuals, odds * residuals),
                (self.seen_spread, products(odds * residuals)),
                (self.due_spread, odds**2 * (spread[known] - left)),
                (self.open_spread, left),
            ]
        for groups in groupings:
            for codes, terms in ((groups, of_all), (groups[known], of_known)):
                for totals, values in terms:
                    add_rows(totals, codes, values)
            if new.draws is not None:
                bucket, side = np.divmod((new.draws * 2 * _BUCKETS).astype(np.int64), 2)
                np.add.at(self.sketch, (groups, bucket), 2.0 * side - 1)
                np.add.at(self.odds_sketch, (groups, bucket), (2 * side - 1) * new.odds)

    def add_confusion(self, new: Arrivals) -> None:
        """Add the items to the cells of a confusion matrix, with a row for each action. Counts are left alone."""
        ones = np.ones(len(new.stake))
        new.outlook.add_to(self.means, ones)
        _add_variance(new.outlook, self.spread, ones)
        if (known := new.truth != MISSING).any():
            before, ones, odds = new.outlook[known], ones[known], new.odds[known]
            after = before.given(new.truth[known])
            residuals = Outlook(before.item, before.action, after.mass - before.mass)
            residuals.add_to(self.residuals, ones)
            residuals.add_to(self.odds_residuals, odds)
            residuals.add_to(self.seen_spread, odds**2, 2)
            _add_variance(before, self.due_spread, odds**2)
            _add_variance(after, self.due_spread, -(odds**2))
            _add_variance(after, self.open_spread, ones)

    def cluster_sizes(self) -> tuple[Floats, Floats]:
        """The size of a typical item's cluster within each group: among all items, and among those with a truth."""
        all_, known = (np.square(each).sum(axis=1, keepdims=True) for each in (self.sketch, self.odds_sketch))
        return np.maximum(all_ / self.items, 1), np.maximum(known / np.maximum(self.odds_squared, 1e-300), 1)


def _add_variance(outlook: Outlook, totals: Floats, weights: Floats) -> None:
    add_rows(totals, outlook.action, outlook.mass * (1 - outlook.mass) * weights[outlook.item, None])
