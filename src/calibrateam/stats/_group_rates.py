"""A rate in each group of clustered rows, and the gaps between the groups.

A rate is a ratio of two sums over a group's rows, sum events / sum cases. Either may be a weighted estimate, so a
row's part may be fractional, above 1 or negative. A cluster may have rows in several groups.
"""

import math
from functools import cached_property

import numpy as np
from scipy import sparse, special

from .._base.arrays import Floats, Ints
from ._bins import cell_cluster_pairs, totals
from ._cluster_intervals import clopper_pearson

_TINY = 1e-9
_PRIOR_EVENTS = 10
"""Until about so many events show otherwise, they are taken to strike whole clusters."""


class Partition:
    """Rows in groups, which cut the clusters into parts. Clusters and groups are codes from 0."""

    def __init__(self, groups: Ints, n_groups: int, clusters: Ints) -> None:
        self.n_groups = n_groups
        part, group_of_part = cell_cluster_pairs(groups, clusters)
        self._part = None if len(group_of_part) == len(groups) else part
        self.group = groups if self._part is None else group_of_part
        """Of each part."""
        self.cluster = clusters if self._part is None else clusters[np.unique(part, return_index=True)[1]]
        """Of each part."""
        self.splits_clusters = len(np.unique(self.cluster)) < len(self.cluster)
        sizes = self.by_part(np.ones(len(groups)))
        self.part_size = _ratio(self.by_group(sizes**2), self.by_group(sizes)).clip(1)
        """In each group, the size of the part that the average row is in."""

    def by_part(self, of_rows: Floats) -> Floats:
        return of_rows if self._part is None else totals(self._part, of_rows)

    def by_group(self, of_parts: Floats) -> Floats:
        return of_parts.sum(keepdims=True) if self.n_groups == 1 else totals(self.group, of_parts, self.n_groups)

    def spread(self, of_groups: Floats) -> Floats:
        """A value for each group, as one for each part."""
        return of_groups if self.n_groups == 1 else of_groups[self.group]

    def total(self, of_rows: Floats) -> Floats:
        return self.by_group(self.by_part(of_rows))


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below > _TINY)


class GroupRates:
    """One rate in every group.

    `weight` is how many rows each would stand for if it showed an event; None where that is 1 throughout. `at_worst`
    gives other events and cases, where some outcomes are unknown and were taken at their best.
    """

    def __init__(
        self,
        partition: Partition,
        events: Floats,
        cases: Floats,
        weight: Floats | None = None,
        at_worst: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.partition, self._events, self._cases = partition, partition.by_part(events), partition.by_part(cases)
        self.count = partition.by_group(self._cases)
        self.defined = self.count > _TINY
        self._unclipped = _ratio(partition.by_group(self._events), self.count)
        best = self._unclipped.clip(0, 1)
        worst = best if at_worst is None else _ratio(*map(partition.total, at_worst)).clip(0, 1)
        self.least, self.most = np.minimum(best, worst), np.maximum(best, worst)
        self.estimate = (best + worst) / 2
        self._weight = np.ones(partition.n_groups)
        if weight is not None:
            exposed = cases.clip(0)
            self._weight = _ratio(partition.total(exposed * weight), partition.total(exposed)).clip(1)

    @cached_property
    def influence(self) -> Floats:
        """How far leaving out each part would move its group's rate r: (events - r cases) / (count - cases)."""
        spread = self.partition.spread
        return _ratio(self._events - spread(self._unclipped) * self._cases, spread(self.count) - self._cases)

    @cached_property
    def n_clusters(self) -> Floats:
        """The effective number in each group, after Kish."""
        return _ratio(self.count**2, self.partition.by_group(self._cases**2))

    @cached_property
    def _variance(self) -> Floats:
        """The jackknife's."""
        return self.partition.by_group(self.influence**2)

    @cached_property
    def _bernoulli(self) -> Floats:
        """n r (1 - r): the variance of the number of events, were the cases independent."""
        rate = self._unclipped.clip(0, 1)
        return np.asarray(self.count.clip(0) * rate * (1 - rate))

    @cached_property
    def event_weight(self) -> Floats:
        """What an event that the sample missed would have counted for, from one row's weight up to a whole part's.

        Between those it is the design effect of all groups together, since a group with few events cannot show whether
        they come in runs.
        """
        whole, prior = self._weight * self.partition.part_size, np.minimum(self.partition.part_size, _PRIOR_EVENTS)
        pooled = (self.count**2 @ self._variance + prior * whole) / (self._bernoulli.sum() + prior)
        return np.asarray(np.clip(pooled, self._weight, whole))

    def effective_size(self, level: float) -> Floats:
        """How many independent cases the rate is worth: its count n over the design effect (Korn and Graubard 1998).

            design effect = (n^2 variance + w^2) / (n r (1 - r) + w)

        Both sides get one missed event of weight w, since a sample with few events cannot show their variance. The
        size shrinks by (z / t)^2 for few clusters, is at most n and, without weights, at least the number of clusters.
        """
        n, weight = self.count.clip(0), self.event_weight
        design_effect = (n**2 * self._variance + weight**2) / (self._bernoulli + weight)
        upper = (1 + level) / 2
        few_clusters = (special.ndtri(upper) / special.stdtrit(np.maximum(self.n_clusters - 1, 0.1), upper)) ** 2
        size = np.maximum(n / design_effect * few_clusters, np.where(self._weight == 1, self.n_clusters, 0))
        return np.asarray(np.minimum(size, n).clip(_TINY))

    def ends(self, level: float) -> tuple[Floats, Floats]:
        """Each group's interval, by Clopper and Pearson at the effective size."""
        size = self.effective_size(level)
        return clopper_pearson(self.least, size, level)[0], clopper_pearson(self.most, size, level)[1]

    def gap_lows(self, level: float) -> Floats:
        """(groups, groups): the lower end for the row's rate less the column's. The upper is minus the transpose.

        It is built from the rates' own ends, and so keeps their skew (Newcombe 1998; Zou and Donner 2008):

            r_g - r_h - sqrt(below_g^2 + above_h^2 - 2 correlation below_g above_h)
        """
        low, high = self.ends(level)
        below, above = (self.least - low)[:, None], high - self.most
        reach = np.sqrt((below**2 + above**2 - 2 * self._correlation() * below * above).clip(0))
        return np.where(np.outer(self.defined, self.defined), self.least[:, None] - self.most - reach, -1)

    def _correlation(self) -> Floats | float:
        """That of two groups' rates, through the clusters that they share. A missed event is in neither's favour."""
        partition = self.partition
        if not partition.splits_clusters:
            return 0.0
        shape = (partition.cluster.max() + 1, partition.n_groups)
        influence = sparse.csc_array((self.influence, (partition.cluster, partition.group)), shape)
        error = np.sqrt(self._variance + _ratio(self.event_weight, self.count) ** 2)
        return np.asarray((influence.T @ influence).toarray() / np.outer(error, error).clip(1e-300))


def gap_change(ours: GroupRates, theirs: GroupRates, g: int, h: int, level: float) -> tuple[float, float, float]:
    """(estimate, low, high) of how much larger the gap between two groups is for us than for them, on the same rows.

    The variance is the jackknife's, of the four rates together. Each group adds one missed disagreement either way,
    as in Bonett and Price (2012).
    """
    partition, pair = ours.partition, [g, h]
    side = (partition.group == g) * 1.0 - (partition.group == h)
    shifts = totals(partition.cluster, side * (ours.influence - theirs.influence))
    missed = np.maximum(ours.event_weight, theirs.event_weight)[pair] / ours.count[pair]
    t = float(special.stdtrit(max(ours.n_clusters[pair].min() - 1, 0.1), (1 + level) / 2))
    half_width = t * math.sqrt(shifts @ shifts + 2 * missed @ missed)
    half_width += float(sum((each.most - each.least)[pair].sum() for each in (ours, theirs))) / 2
    change = float((ours.estimate - theirs.estimate)[pair] @ [1, -1])
    return change, max(change - half_width, -2), min(change + half_width, 2)
