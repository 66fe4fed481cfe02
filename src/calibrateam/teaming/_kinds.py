"""Sorting items into kinds that differ in how often something happened to them, such as a review."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from .._base.arrays import Bools, Floats, Ints
from .._base.stored import Stored

DOUBT, TOP_CLASS, STAKE, FIRST_FEATURE = range(4)
"""The columns of the traits."""

_MOST_LEVELS = 30
_MOST_KINDS = 32
_FEWEST_ITEMS = 10


def traits_of(raw: Floats, stake: Floats, features: Floats | None) -> Floats:
    """What a rule for choosing items could have looked at: 1 - confidence, the top class, the stake, the features."""
    return np.column_stack([1 - raw.max(axis=1), raw.argmax(axis=1), stake, *([] if features is None else [features])])


def _values(traits: Floats, column: int, level: int | None) -> Floats:
    """A trait or, for a level of it, 1 where an item has that level; rounded as the tree rounds it."""
    values = traits[:, column] if level is None else traits[:, column] == level
    return values.astype(np.float32).astype(np.float64)


class Limit(Stored):
    """One side of a cut through one trait."""

    column: int = Field(ge=0)
    level: int | None = Field(ge=0, le=10**6)
    cut: float
    above: bool
    gaps: bool
    """Whether items without a value lie on this side."""

    def holds(self, traits: Floats) -> Bools:
        values = _values(traits, self.column, self.level)
        return np.where(np.isnan(values), self.gaps, (values > self.cut) == self.above)


class Stratum(Stored):
    """The items that lie within all the limits."""

    limits: tuple[Limit, ...]

    def holds(self, traits: Floats) -> Bools:
        inside = np.ones(len(traits), bool)
        for limit in self.limits:
            inside &= limit.holds(traits)
        return inside


def outside(kinds: Sequence[Stratum], traits: Floats) -> Bools:
    """Whether each item is of none of the kinds."""
    return np.asarray(~np.any([np.zeros(len(traits), bool), *(kind.holds(traits) for kind in kinds)], axis=0))


@dataclass(frozen=True)
class Rates:
    chance: Floats
    """For each item, the share of its kind to which it happened."""
    never: tuple[Stratum, ...]


def rates_by_kind(traits: Floats, categorical: Sequence[bool], happened: Bools, clusters: Ints) -> Rates:
    """Grow a tree that splits only where the rate clearly changes, and take each leaf's rate.

    Escalation rules are steps, which a tree finds exactly, and weights from a leaf's own rate always add up to
    its size. A split must have a likelihood-ratio statistic that chance would rarely reach among so many cuts.
    """
    from sklearn.tree import DecisionTreeClassifier

    sources = list(_sources(traits, categorical))
    design = np.column_stack([_values(traits, column, level) for column, level in sources]).astype(np.float32)
    # The tree takes values within 1e-7 of each other for equal, and doubts are often smaller than that.
    design[:, DOUBT] *= 2.0**60
    needed = (12 + np.log(len(traits)) + 2 * np.log(len(sources))) * _dependence(happened, clusters)
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=_MOST_KINDS,
        min_samples_leaf=_FEWEST_ITEMS,
        min_impurity_decrease=needed / (2 * len(traits) * np.log(2)),
        random_state=0,
    ).fit(design, happened)
    leaf, nodes = tree.apply(design), tree.tree_
    rate = np.bincount(leaf, happened, nodes.node_count) / np.maximum(np.bincount(leaf, minlength=nodes.node_count), 1)

    def never(node: int, limits: tuple[Limit, ...]) -> Iterator[Stratum]:
        if nodes.children_left[node] < 0:
            yield from [Stratum(limits=limits)] if rate[node] == 0 else []
            return
        (column, level), gaps_left = sources[nodes.feature[node]], bool(nodes.missing_go_to_left[node])
        cut = min(float(nodes.threshold[node]), 1e60) / (2.0**60 if column == DOUBT else 1)
        for child, above in ((nodes.children_left[node], False), (nodes.children_right[node], True)):
            yield from never(
                child, (*limits, Limit(column=column, level=level, cut=cut, above=above, gaps=gaps_left != above))
            )

    return Rates(rate[leaf], tuple(never(0, ())))


def _sources(traits: Floats, categorical: Sequence[bool]) -> Iterator[tuple[int, int | None]]:
    for column, has_levels in enumerate([False, True, False, *categorical]):
        values = traits[:, column]
        if has_levels:
            counts = np.bincount(values[~np.isnan(values)].astype(np.int64))
            yield from ((column, int(level)) for level in np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        elif column == DOUBT or not (values == values[0]).all():
            yield column, None


def _dependence(happened: Bools, clusters: Ints) -> float:
    """How many items count as one, where whole clusters are chosen together."""
    residuals = happened - happened.mean()
    sums = np.bincount(clusters, residuals)
    return max(1.0, float(sums @ sums) / max(float(residuals @ residuals), 1e-12))
