"""How much of each class there is: power-tuned prediction-powered inference from scores, votes and a few truths.

For one class, y says whether an item has it, and x holds the item's predictions of y. An item with a truth has the
weight w, the odds against its getting one. All that is kept of a batch is sums of their products, so batches add.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from .._base.arrays import MISSING, Floats, Ints
from ..data import ReviewLog
from ..stats._intervals import LEVEL, critical_value
from ._outcomes import add_rows

FEWEST_FOR_PREVALENCE = 5
"""With fewer truths, an interval that owes nothing to calibration is hardly narrower than 0 to 1."""

_PRIOR_ITEMS = 10.0
"""The tuning leans towards plain prediction-powered inference by as much as this many truths."""
_SCORE = 1
"""The score's place among the predictions."""
_UNSEEN_EVENTS = float(-np.log((1 - LEVEL) / 2))
"""The most events that a sample can be expected to hold and yet show none: the rule of three, two-sided."""


@dataclass(frozen=True)
class TruthSampling:
    """How items came to have a truth. By default, each with the chance in `truth_prob`, or else all alike."""

    only_reviewed: bool = False
    """Whether no other item has one. Votes then predict nothing: no truth shows how the items without are."""
    after_review: bool = False
    """Whether a truth took a review first, so that the two chances multiply."""
    rate: float = 1
    """The share of reviewed items with a truth, which stands in where no `truth_prob` given a review is logged."""
    review_rate: float = 1
    """The share of items with a review."""

    def chances(self, log: ReviewLog) -> Floats | None:
        """None where they are equal and unknown. Of an item without a truth, it only matters whether it is 0.

        A review without a logged chance was certain, or else impossible.
        """
        if not self.after_review:
            return log.truth_prob
        review_prob = log.reviewed if log.review_prob is None else log.review_prob
        return np.asarray(review_prob * self._given_review(log))

    def unreviewed_share(self, log: ReviewLog) -> Floats:
        """Where only reviewed items have a truth: of the items that one stands for, the share without a review.

        With the chance c, it stands for 1 / c - 1 others. With the chance t once reviewed, 1 / t - 1 of those were too.
        """
        chance, given_review = self.chances(log), self._given_review(log)
        chance = np.full(len(log), self.rate * self.review_rate) if chance is None else chance
        return np.asarray(1 - (1 - given_review) * chance / np.maximum((1 - chance) * given_review, 1e-12)).clip(0, 1)

    def _given_review(self, log: ReviewLog) -> Floats:
        logged = log.truth_prob if self.after_review else None
        return np.where(log.reviewed, self.rate if logged is None else logged, self.rate)


@dataclass(frozen=True)
class PrevalenceSums:
    """Sums over items, as (groups, classes, ...). Of a symmetric matrix x x', only the upper triangle is kept."""

    products: Floats
    """x x' over the items that had some chance of a truth."""
    out_of_reach: Floats
    """The expected y over those that had none."""
    labelled: Floats
    """(x, y) over the items with a truth."""
    weighted: Floats
    squared: Floats
    """w x x' and w^2 x x', each for y = 0 and for y = 1."""
    sketch: Floats
    """w (x, y) in buckets of clusters with random signs, as in `OutcomeSums`. Without clusters there are no buckets."""


@dataclass(frozen=True)
class PrevalenceTally:
    """Sums up batches of items for `power_tuned`."""

    n_classes: int
    has_votes: bool
    clustered: bool
    sampling: TruthSampling

    @property
    def _uses_votes(self) -> bool:
        return self.has_votes and not self.sampling.only_reviewed

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        d, n_buckets = 5 if self._uses_votes else 2, self.clustered * int(np.clip(2048 // self.n_classes, 16, 256))
        pairs = d * (d + 1) // 2
        return [(pairs,), (), (d + 1,), (2, pairs), (2, pairs), (n_buckets, d + 1)]

    @property
    def width(self) -> int:
        """How many numbers are kept of a group."""
        return self.n_classes * sum(int(np.prod(shape)) for shape in self._shapes)

    def _split(self, packed: Floats) -> list[Floats]:
        return np.split(packed, np.cumsum([self.n_classes * int(np.prod(s)) for s in self._shapes])[:-1], axis=1)

    def unpacked(self, packed: Floats) -> PrevalenceSums:
        """Views of a matrix with a row for each group."""
        parts = zip(self._split(packed), self._shapes, strict=True)
        return PrevalenceSums(*(part.reshape(len(packed), self.n_classes, *shape) for part, shape in parts))

    def predictions(self, log: ReviewLog, rows: slice, probs: Floats) -> Floats:
        """x, as (items, classes, predictions): 1 and the score; and, on items with votes, those again and their share.

        So items with votes and items without each get a tuning of their own.
        """
        score = log.probs[rows] if self.sampling.only_reviewed else probs
        columns = [np.ones_like(score), score]
        if self._uses_votes:
            votes, share = log.votes.on(rows), np.zeros(score.shape)
            np.add.at(share, (votes.item, votes.label), votes.shares())
            voted = share.any(axis=1, keepdims=True)
            columns += [voted * each for each in (*columns, share)]
        return np.stack(columns, axis=-1)

    def add(
        self,
        packed: Floats,
        groupings: list[Ints],
        x: Floats,
        probs: Floats,
        truth: Ints,
        chance: Floats | None,
        cluster_draws: Floats | None,
    ) -> None:
        """Add some items to their group's row in each grouping."""
        products, out_of_reach, labelled, weighted, squared, _ = self._split(packed)
        known, (first, second) = truth != MISSING, np.triu_indices(x.shape[-1])
        in_reach = np.ones(len(x), bool) if chance is None else chance > 0
        w = np.ones(known.sum()) if chance is None else 1 / chance[known] - 1
        xx, y = x[..., first] * x[..., second], (truth[known, None] == np.arange(self.n_classes))[..., None] * 1.0
        xy, xx_by_y = np.concatenate([x[known], y], axis=-1), np.concatenate([xx[known] * (1 - y), xx[known] * y], -1)
        w = w[:, None, None]
        terms = [(products, in_reach, xx[in_reach]), (out_of_reach, ~in_reach, probs[~in_reach])]
        terms += [(labelled, known, xy), (weighted, known, w * xx_by_y), (squared, known, w**2 * xx_by_y)]
        sketch = self.unpacked(packed).sketch
        for groups in groupings:
            for totals, items, values in terms:
                if items.any():
                    add_rows(totals, groups[items], values.reshape(len(values), -1))
            if cluster_draws is not None:
                bucket, side = np.divmod((cluster_draws[known] * 2 * sketch.shape[2]).astype(np.int64), 2)
                np.add.at(sketch.swapaxes(1, 2), (groups[known], bucket), (2 * side - 1)[:, None, None] * w * xy)


def _symmetric(triangles: Floats) -> Floats:
    d = int(np.sqrt(2 * triangles.shape[-1]))
    first, second = np.triu_indices(d)
    place = np.empty((d, d), np.int64)
    place[first, second] = place[second, first] = np.arange(len(first))
    return triangles[..., place]


def _dot(one: Floats, other: Floats) -> Floats:
    return np.asarray((one * other).sum(axis=-1))


def _quadratic(matrix: Floats, vector: Floats) -> Floats:
    """v' M v."""
    return np.asarray(np.maximum(np.einsum("...i,...ij,...j->...", vector, matrix, vector), 0))


def _solve(matrix: Floats, vector: Floats) -> Floats:
    return np.asarray(np.linalg.solve(matrix, vector[..., None])[..., 0])


@dataclass(frozen=True)
class ClassCounts:
    """How many items of each group have each class, (groups, classes), and how far the real number may lie from it."""

    value: Floats
    variance: Floats
    degrees_of_freedom: Floats
    skew: Floats
    """From 1 where all the variance comes from items of the class, to -1 where it all comes from the others."""
    step: Floats
    """By how many items one more surprise among the truths would move the value."""
    fewest: Floats
    most: Floats
    """What is certain, among the items that could have had a truth."""
    residual_variance: Floats
    """What the tuned prediction leaves of one item's variance, times the design effect of the clusters."""

    def interval(self) -> tuple[Floats, Floats]:
        """Wilson's interval in form, so that it leans to the side on which surprises are rare and large.

            value + skew z^2 step / 2 -+ sqrt(t^2 variance + (z^2 step / 2)^2)

        Each end reaches at least as far as the surprises that the sample may have missed altogether.
        """
        t, lean = stdtrit(self.degrees_of_freedom, 0.5 + LEVEL / 2), critical_value(np.inf) ** 2 * self.step / 2
        half_width, unseen = np.sqrt(t**2 * self.variance + lean**2), _UNSEEN_EVENTS * self.step
        low = self.value - np.maximum(half_width - self.skew * lean, unseen)
        high = self.value + np.maximum(half_width + self.skew * lean, unseen)
        return np.maximum(low, self.fewest), np.minimum(high, self.most)


def power_tuned(sums: PrevalenceSums, cluster_size: Floats) -> ClassCounts:
    """PPI++ (Angelopoulos, Duchi and Zrnic 2023, arXiv:2311.01453), for the items at hand and several predictions.

    An item with a truth counts as it is. The m others count as predicted, plus the rectifier. With weights that are
    scaled to add up to m, and the residual r = y - lambda' x:

        lambda    = argmin of sum of w r^2, with a small penalty on its distance from plain PPI
        rectifier = sum of w r
        total     = sum over labelled of y + lambda' (sum over unlabelled of x) + rectifier
        variance  = sum of (w^2 + w) r^2, times allowances for the tuning and for clusters

    With one prediction f and equal chances, the total over the N items is the paper's estimate with its tuning
    Cov(y, f) / ((1 + n / m) Var(f)), as `ppi_py.ppi_mean_ci` has it. There it is held between 0 and 1. Here it is
    not, so scores that are too timid still help.

    Args:
        sums: The groups. One without weights gets figures that mean nothing.
        cluster_size: (groups, 1): that of a typical cluster among the items with a truth.
    """
    everyone, n_found = _symmetric(sums.products), sums.labelled[..., -1]
    unlabelled = everyone[..., 0] - sums.labelled[..., :-1]
    m, weights = unlabelled[..., 0].round(), sums.weighted[..., 0].sum(axis=-1)
    scale = (np.maximum(m, 1) / np.where(weights > 0, weights, np.inf))[..., None, None]
    by_y, squared_by_y = _symmetric(scale * sums.weighted), _symmetric(scale**2 * sums.squared)
    gram, squared_gram = by_y.sum(axis=2), squared_by_y.sum(axis=2)
    typical_weight = np.maximum(squared_gram[..., 0, 0] / np.maximum(m, 1), 1e-12)

    penalty, plain = _penalty(everyone, typical_weight), np.eye(gram.shape[-1])[_SCORE]
    tuning = _solve(gram + penalty, by_y[:, :, 1, 0] + penalty @ plain)
    rectifier = by_y[:, :, 1, 0, 0] - _dot(tuning, gram[..., 0])
    total = n_found + _dot(tuning, unlabelled) + rectifier

    # The residual is -lambda' x where y is 0, and (e - lambda)' x where it is 1, for the e that picks x's leading 1.
    residual = np.stack([-tuning, np.eye(gram.shape[-1])[0] - tuning], axis=2)
    outcomes, sampling = _quadratic(by_y, residual), _quadratic(squared_by_y, residual)
    of_others, of_class = np.moveaxis(outcomes + sampling, -1, 0)

    # Tuning uses up truths, and weighs them anew where they are unlike the other items. What no weights can match,
    # such as items with votes where no truth has any, is as uncertain as the penalty says.
    n_effective = m / typical_weight
    n_tuned = np.trace(np.linalg.solve(gram + penalty, gram), axis1=-2, axis2=-1)
    n_left, multipliers = np.maximum(n_effective - n_tuned, 1), _solve(gram + penalty, unlabelled)
    reweighting = np.maximum(_quadratic(squared_gram, multipliers) / np.maximum(m * typical_weight, 1e-300), 1)
    mean_square = outcomes.sum(axis=-1) / np.maximum(m, 1)
    unmatched = mean_square * typical_weight * _quadratic(penalty, multipliers)
    effect, n_clusters = _cluster_effect(scale * sums.sketch, tuning, sampling.sum(-1), typical_weight, cluster_size)
    allowance = effect * np.maximum(n_effective / n_left, 1)
    return ClassCounts(
        value=np.clip(total, n_found, n_found + m),
        variance=allowance * (reweighting * sampling.sum(axis=-1) + outcomes.sum(axis=-1) + unmatched),
        degrees_of_freedom=np.clip(n_left / cluster_size, 1, n_clusters),
        skew=(of_class - of_others) / (of_class + of_others + 1e-6),
        step=effect / np.log1p(1 / typical_weight),
        fewest=n_found,
        most=n_found + m,
        residual_variance=allowance * mean_square,
    )


def _penalty(everyone: Floats, typical_weight: Floats) -> Floats:
    """That of a few imagined truths, on items that vary as all do (Zellner's g-prior). The intercept is left free."""
    second_moments = everyone / np.maximum(everyone[..., :1, :1], 1)
    covariance = second_moments - second_moments[..., :1] * second_moments[..., :1, :]
    # The second term only keeps the equations solvable where a prediction never varies.
    tiny = 1e-9 * np.maximum(everyone[..., :1, :1], 1) * np.eye(everyone.shape[-1])
    return np.asarray(_PRIOR_ITEMS * typical_weight[..., None, None] * covariance + tiny)


def _cluster_effect(
    sketch: Floats, tuning: Floats, squares: Floats, typical_weight: Floats, cluster_size: Floats
) -> tuple[Floats, float]:
    """The design effect, and the most degrees of freedom that the sketch can give it.

    It is the sum of the clusters' squared residuals over that of the items', `squares`. One imagined surprise that
    takes a whole cluster is added to both, so where none was seen, each cluster counts as one item.
    """
    if not (n_buckets := sketch.shape[2]):
        return np.ones_like(squares), np.inf
    together = np.square(sketch[..., -1] - _dot(sketch[..., :-1], tuning[:, :, None])).sum(axis=-1)
    imagined = typical_weight**2
    return np.maximum((together + cluster_size * imagined) / (squares + imagined), 1), n_buckets


def truths_for_width(width: float, n_items: Floats, residual_variance: Floats) -> Floats:
    """How many truths in all, drawn at random, make an interval for a share this wide.

    With n of N, each has the weight w = N / n - 1, and the variance of a count is N w residual_variance. This solves
    `ClassCounts.interval` for the largest w whose half width is at most N width / 2.
    """
    z, reach = critical_value(np.inf), n_items * width / 2
    spread = n_items * residual_variance
    by_variance = 2 * (np.hypot(spread, reach) - spread) / z**2
    by_unseen = 1 / np.expm1(np.minimum(_UNSEEN_EVENTS / reach, 700))
    return np.asarray(np.ceil((n_items / (1 + np.minimum(by_variance, by_unseen))).round(6)))
