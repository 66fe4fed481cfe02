"""Each item's outcomes, as random variables under its probabilities, and their sums over groups of items.

Every metric is a function of a few totals over items. An item adds a row of *outcomes* to them: whether its answer
is right, its cost, and for each class whether it is a hit, a false alarm or a miss. A row of *covariances* holds the
variance of each outcome, and then the three covariances within each class.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .._base.arrays import MISSING, Bools, Floats, Ints
from ..stats._softmax import pick, take
from ..teaming._costs import Costs

RIGHT, COST, FIRST_CLASS = range(3)

_BLOCK_CELLS = 1 << 16
_BUCKETS = 512


def n_outcomes(n_classes: int) -> int:
    return FIRST_CLASS + 3 * n_classes


def n_covariances(n_classes: int) -> int:
    return FIRST_CLASS + 6 * n_classes


def by_class(values: Floats, n_parts: int = 3) -> list[Floats]:
    """Views of the hits, false alarms and misses; of covariances, also those of the three pairs."""
    return np.split(values[:, FIRST_CLASS:], n_parts, axis=1)


def products(outcomes: Floats) -> Floats:
    """Outcomes multiplied with each other, laid out as a row of covariances."""
    n, width = outcomes.shape
    result = np.empty((n, 2 * width - FIRST_CLASS), order="F")
    np.square(outcomes, out=result[:, :width])
    hit, alarm, miss = by_class(outcomes)
    for pair, out in zip(((hit, alarm), (hit, miss), (alarm, miss)), by_class(result, 6)[3:], strict=True):
        np.multiply(*pair, out=out)
    return result


def cost_range(costs: Costs) -> float:
    """The most by which the truth can change one answer's cost."""
    return 1.0 if costs.matrix is None else float(np.ptp(costs.matrix, axis=0).max()) or 1e-9


def item_blocks(n_items: int, n_classes: int) -> Iterator[slice]:
    """Blocks of items whose outcomes fit in a few megabytes."""
    step = max(16, _BLOCK_CELLS // n_classes)
    return (slice(start, min(start + step, n_items)) for start in range(0, n_items, step))


class Surprise(NamedTuple):
    """What learning their truths does to some items' outcomes."""

    means: Floats
    residuals: Floats
    covariances: Floats
    """Those that the probabilities expect of the residuals."""
    left: Floats
    """The covariances that remain, because a vote is still to come."""


@dataclass(frozen=True)
class AnswerForecast:
    """The joint probability of the final answer and the true class, with a row for each answer that an item may get."""

    item: Ints
    """Rising from 0, with none left out."""
    action: Ints
    mass: Floats
    """(rows, classes). An item's rows add up to 1."""

    @classmethod
    def settled(cls, probs: Floats, action: Ints) -> Self:
        """Items whose answers are known."""
        return cls(np.arange(len(action)), action, probs)

    @classmethod
    def known(cls, truth: Ints, action: Ints, n_classes: int) -> Self:
        """Items whose true classes are known too."""
        return cls.settled((truth == np.arange(n_classes)[:, None]).T * 1.0, action)

    @classmethod
    def merged(cls, item: Ints, action: Ints, mass: Floats) -> Self:
        """From branches in any order, of which several may end in the same answer."""
        order = np.lexsort((action, item))
        item, action = item[order], action[order]
        starts = np.flatnonzero(np.diff(item, prepend=-1) | np.diff(action, prepend=-1))
        return cls(item[starts], action[starts], np.add.reduceat(take(mass, order), starts, axis=0))

    def __len__(self) -> int:
        return int(self.item[-1]) + 1 if len(self.item) else 0

    def __getitem__(self, items: Bools) -> "AnswerForecast":
        rows = np.flatnonzero(items[self.item])
        return AnswerForecast((np.cumsum(items) - 1)[self.item[rows]], self.action[rows], take(self.mass, rows))

    @property
    def n_classes(self) -> int:
        return int(self.mass.shape[1])

    @property
    def probs(self) -> Floats:
        """(items, classes): the chance of each true class, whatever the answer."""
        return self._by_item(self.mass)

    def given(self, truth: Ints) -> "AnswerForecast":
        """Once the true classes are known. Only an answer that waits for a vote stays uncertain."""
        truth = truth[self.item]
        chance = pick(self.mass, truth) + 1e-200 * self.mass.sum(axis=1)
        chance /= np.bincount(self.item, chance)[self.item]
        return AnswerForecast(
            self.item, self.action, AnswerForecast.known(truth, self.action, self.n_classes).mass * chance[:, None]
        )

    def means(self, costs: Costs, stake: Floats) -> Floats:
        """(items, outcomes)."""
        means = np.empty((len(self.item), n_outcomes(self.n_classes)), order="F")
        hit, alarm, miss = by_class(means)
        said, total = (costs.answer[:, None] == self.action).T, self.mass.sum(axis=1)
        np.multiply(self.mass, said, out=hit)
        np.subtract(said * total[:, None], hit, out=alarm)
        np.subtract(self.mass, hit, out=miss)
        means[:, RIGHT] = hit.sum(axis=1)
        means[:, COST] = (miss.sum(axis=1) if costs.matrix is None else self._expected_cost(costs.matrix)) * stake[
            self.item
        ]
        return self._by_item(means)

    def moments(self, costs: Costs, stake: Floats) -> tuple[Floats, Floats]:
        """Each item's mean outcomes, and their covariances E[xy] - E[x] E[y]. An indicator is its own square."""
        means = self.means(costs, stake)
        covariances = products(means)
        covariances *= -1
        covariances[:, : means.shape[1]] += means
        squares = 1 - means[:, RIGHT] if costs.matrix is None else self._by_item(self._expected_cost(costs.matrix**2))
        covariances[:, COST] = squares * stake**2 - means[:, COST] ** 2
        return means, covariances

    def surprise(self, truth: Ints, costs: Costs, stake: Floats) -> Surprise:
        means, covariances = self.moments(costs, stake)
        after, left = self.given(truth).moments(costs, stake)
        return Surprise(means, after - means, covariances - left, left)

    def add_to(self, confusion: Floats, weights: Floats, power: int = 1) -> None:
        """Add the items, weighted, to an (actions, classes) matrix."""
        add_rows(confusion, self.action, self.mass**power * weights[self.item, None])

    def add_variance_to(self, confusion: Floats, weights: Floats) -> None:
        """The same for the variance of each cell."""
        add_rows(confusion, self.action, self.mass * (1 - self.mass) * weights[self.item, None])

    def minus(self, other: "AnswerForecast") -> "AnswerForecast":
        """The difference from another forecast on the same items."""
        item, action = np.append(self.item, other.item), np.append(self.action, other.action)
        return AnswerForecast.merged(item, action, np.vstack([self.mass, -other.mass]))

    def _expected_cost(self, matrix: Floats) -> Floats:
        return np.asarray(np.einsum("nk,nk->n", self.mass, take(matrix.T, self.action)))

    def _by_item(self, values: Floats) -> Floats:
        if len(self) == len(self.item):
            return values
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.item, prepend=-1)), axis=0)


def add_rows(totals: Floats, codes: Ints, values: Floats) -> None:
    """Add each row of values to the row of the totals that its code names."""
    if len(codes) and codes.min() == codes.max():
        totals[codes[0]] += values.sum(axis=0)
    elif values.shape[1] < 64:
        for column in range(values.shape[1]):
            totals[:, column] += np.bincount(codes, values[:, column], len(totals))
    elif len(codes):
        present, place = np.unique(codes, return_inverse=True)
        totals[present] += sparse.csr_array((np.ones(len(codes)), (place, np.arange(len(codes))))) @ values


@dataclass(frozen=True)
class NewItems:
    """A block of new items, with one entry each."""

    forecast: AnswerForecast
    stake: Floats
    truth: Ints
    """MISSING where it has not arrived."""
    weights: Floats
    """For an item with a truth: in proportion to how many without one it stands for. Otherwise 0."""
    cluster_draws: Floats | None
    """A number in [0, 1) that the items of a cluster share. None where there are no clusters."""
    out_of_reach: Bools | None = None
    """Those that had no chance of a truth."""
    if_unreviewed: tuple[AnswerForecast, Floats] | None = None
    """Where only reviewed items have a truth: the answers before any review, and the share of each weight that stands
    for unreviewed items. A reviewed answer says nothing of those."""

    def stand_ins(self, known: Bools) -> list[tuple[AnswerForecast, Floats]]:
        """The answers by which the items with a truth stand for others, with their weights. Their own are first."""
        own, weights = self.forecast[known], self.weights[known]
        if self.if_unreviewed is None:
            return [(own, weights)]
        unaided, share = self.if_unreviewed
        return [(own, weights * (1 - share[known])), (unaided[known], weights * share[known])]


@dataclass(frozen=True)
class OutcomeSums:
    """Sums over items, with a row for each group. Those of two batches simply add.

    An item with a truth has a weight w, and a residual r: its outcomes given that truth, less their means.
    """

    items: Floats
    truths: Floats
    out_of_reach: Floats
    """The items that had no chance of a truth."""
    weights: Floats
    squared_weights: Floats
    stake: Floats
    labelled_right: Floats
    weighted_right: Floats
    """The expected right answers among the items with a truth: plain, and times w."""
    means: Floats
    covariances: Floats
    residuals: Floats
    weighted_residuals: Floats
    observed_squares: Floats
    """The products of w r with itself."""
    expected_squares: Floats
    """What the probabilities expect of `observed_squares`."""
    vote_covariances: Floats
    """What is left of the covariances where the truth is known, because a vote is still to come."""
    sketch: Floats
    weighted_sketch: Floats
    """Clusters fall into buckets with random signs, so that squared buckets add up to about the squared clusters
    (Alon, Matias and Szegedy 1996)."""

    @classmethod
    def zeros(cls, n_groups: int, n_means: int, n_squares: int, *, clustered: bool = False) -> Self:
        widths = [1] * 8 + [n_means, n_squares, n_means, n_means] + [n_squares] * 3 + [_BUCKETS * clustered] * 2
        return cls(*(np.zeros((n_groups, each)) for each in widths))

    @classmethod
    def for_classes(cls, n_groups: int, n_classes: int, *, clustered: bool) -> Self:
        return cls.zeros(n_groups, n_outcomes(n_classes), n_covariances(n_classes), clustered=clustered)

    def arrays(self) -> list[Floats]:
        return [getattr(self, field.name) for field in fields(self)]

    @property
    def represented(self) -> Floats:
        """The items without a truth that those with one stand for."""
        return self.items - self.truths - self.out_of_reach

    def add(self, new: NewItems, costs: Costs, groupings: list[Ints]) -> None:
        """Add the items to their group in each grouping."""
        means, covariances = new.forecast.moments(costs, new.stake)
        of_all = [(self.items, np.ones((len(means), 1))), (self.stake, new.stake[:, None])]
        of_all += [(self.means, means), (self.covariances, covariances)]
        of_all += (
            [] if new.out_of_reach is None else [(self.out_of_reach, new.out_of_reach[:, None].astype(np.float64))]
        )
        of_known = []
        if (known := new.truth != MISSING).any():
            weights, (answers, parts) = new.weights[known, None], zip(*new.stand_ins(known), strict=True)
            surprises = [each.surprise(new.truth[known], costs, new.stake[known]) for each in answers]
            expected, residuals, variances, _ = (
                np.sum([part[:, None] * each for part, each in zip(parts, term, strict=True)], axis=0)
                for term in zip(*surprises, strict=True)
            )
            of_known = [
                (self.truths, np.ones_like(weights)),
                (self.weights, weights),
                (self.squared_weights, weights**2),
                (self.labelled_right, means[known, RIGHT, None]),
                (self.weighted_right, expected[:, RIGHT, None]),
                (self.residuals, surprises[0].residuals),
                (self.weighted_residuals, residuals),
                (self.observed_squares, products(residuals)),
                (self.expected_squares, weights * variances),
                (self.vote_covariances, surprises[0].left),
            ]
        for groups in groupings:
            for codes, terms in ((groups, of_all), (groups[known], of_known)):
                for totals, values in terms:
                    add_rows(totals, codes, values)
            if new.cluster_draws is not None:
                bucket, side = np.divmod((new.cluster_draws * 2 * _BUCKETS).astype(np.int64), 2)
                np.add.at(self.sketch, (groups, bucket), 2.0 * side - 1)
                np.add.at(self.weighted_sketch, (groups, bucket), (2 * side - 1) * new.weights)

    def add_confusion(self, new: NewItems) -> None:
        """Add the items to the cells of a confusion matrix, with a row for each action. Counts are left alone."""
        ones = np.ones(len(new.stake))
        new.forecast.add_to(self.means, ones)
        new.forecast.add_variance_to(self.covariances, ones)
        if (known := new.truth != MISSING).any():
            for at, (before, part) in enumerate(new.stand_ins(known)):
                after, squares = before.given(new.truth[known]), part * new.weights[known]
                residuals = AnswerForecast(before.item, before.action, after.mass - before.mass)
                residuals.add_to(self.weighted_residuals, part)
                residuals.add_to(self.observed_squares, squares, 2)
                before.add_variance_to(self.expected_squares, squares)
                after.add_variance_to(self.expected_squares, -squares)
                if at == 0:
                    residuals.add_to(self.residuals, ones[known])
                    after.add_variance_to(self.vote_covariances, ones[known])

    def cluster_sizes(self) -> tuple[Floats, Floats]:
        """The size of a typical item's cluster within each group: among all items, and among those with a truth."""
        all_, known = (np.square(each).sum(axis=1, keepdims=True) for each in (self.sketch, self.weighted_sketch))
        return np.maximum(all_ / self.items, 1), np.maximum(known / np.maximum(self.squared_weights, 1e-300), 1)
