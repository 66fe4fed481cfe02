"""From the sums of some groups of items to their metrics, with intervals for the real values on those very items.

Each estimator of a group's totals adds a *rectifier* to what the probabilities expect. The label-free one takes it
from the reference, and the prediction-powered one from the truth that has arrived. Metrics are functions of the
totals, and get their variances by the delta method.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._base.arrays import Bools, Floats
from ..stats._cluster_intervals import wilson
from ..stats._intervals import critical_value
from ._outcomes import COST, OutcomeSums, by_class

RATIOS = {"precision": (1, 1, 0), "recall": (1, 0, 1), "f1": (2, 1, 1)}
"""Each is its hits over its hits, false alarms and misses, counted so many times."""

_PRESENT = 0.5


@dataclass(frozen=True)
class Rectifier:
    """What a reference says to add to each group's expected totals."""

    value: Floats
    covariances: Floats
    typical_weight: Floats
    """(groups, 2): how many items, and how much stake, a typical item of the reference stands for."""
    effective_size: Floats
    """How many equally weighted items the reweighted reference is worth."""

    @classmethod
    def zero(cls, sums: OutcomeSums) -> Self:
        """Without a reference, the probabilities are taken to be calibrated."""
        return cls(0 * sums.means, 0 * sums.covariances, np.zeros((len(sums.items), 2)), sums.items[:, 0])


@dataclass(frozen=True)
class EstimatedTotals:
    """What the groups' outcomes are thought to add up to, and how far the real sums may lie from that."""

    items: Floats
    """(groups, 1)."""
    value: Floats
    covariances: tuple[Floats, ...]
    """Rival estimates, of which the one that gives a metric the largest variance counts."""
    pseudo_weight: Floats
    """(groups, 2): the weight, in items and in stake, of an imagined mistake whose square is added to the variance.

    Mistakes are often so rare that none is seen, and their observed variance is then no guide.
    """

    def variance(self, columns: int | slice) -> Floats:
        return np.asarray(np.maximum(np.max([each[:, columns] for each in self.covariances], axis=0), 0))


def design_effect(correlation: Floats, cluster_size: Floats | float) -> Floats:
    """What clusters multiply a variance by: 1 + correlation (size - 1) (Kish 1965)."""
    return 1 + correlation * (cluster_size - 1)


def label_free(sums: OutcomeSums, rectifier: Rectifier, inflation: Floats) -> EstimatedTotals:
    """The expected outcomes, plus the reference's rectifier. No new item's truth enters.

        total    = sum of E[outcome] + rectifier
        variance = inflation * sum of Var[outcome] + Var[rectifier]

    Without a rectifier, this is NannyML's confidence-based performance estimation. The inflation allows for clusters,
    and for outcomes that vary more in the reference than their probabilities say.
    """
    total = sums.means + rectifier.value
    variance = inflation * sums.covariances + rectifier.covariances
    half_an_item = np.hstack([np.ones_like(sums.items), sums.stake / sums.items]) / 2
    return EstimatedTotals(sums.items, total, (variance,), np.hypot(rectifier.typical_weight, half_an_item))


def prediction_powered(
    sums: OutcomeSums, effect: Floats, labelled_effect: Floats, reference_variance: Floats
) -> EstimatedTotals:
    """Prediction-powered inference (Angelopoulos et al. 2023), for the items at hand and not a population.

    An item with a truth counts as it is. The m others that could have had one count as expected, plus the weighted
    mean residual:

        rectifier = sum of r + m * (sum of w r) / (sum of w)
        total     = sum of E[outcome] + rectifier

    With every truth, this is what really happened. The variance is worked out from the squared residuals as they were
    observed and as they were expected, since a few residuals can be small by luck.

    Args:
        sums: The groups.
        effect, labelled_effect: The design effect among all items, and among those with a truth.
        reference_variance: That of the reference's rectifier.
    """
    expansion = _expansion(sums)
    rectifier = sums.residuals + expansion * sums.weighted_residuals
    of_votes = _vote_variance(sums, effect, reference_variance)
    variances = tuple(
        _rectifier_variance(sums, squares, effect, labelled_effect) + of_votes
        for squares in (sums.observed_squares, sums.expected_squares)
    )
    weight = expansion * sums.squared_weights / np.maximum(sums.weights, 1e-300)
    pseudo_weight = np.hstack([weight, weight * sums.stake / sums.items]) / np.sqrt(2)
    return EstimatedTotals(sums.items, sums.means + rectifier, variances, pseudo_weight)


def _expansion(sums: OutcomeSums) -> Floats:
    """m / (sum of w), which scales the weights to add up to the items that they stand for."""
    return sums.represented / np.where(sums.weights > 0, sums.weights, np.inf)


def _rectifier_variance(sums: OutcomeSums, squares: Floats, effect: Floats, labelled_effect: Floats) -> Floats:
    """How far the rectifier may lie from the sum of all residuals, given `squares`, the sum of (w r)^2.

    sampling = (m / sum of w)^2 * squares,  from which items have a truth
    outcomes = m * squares / (sum of w^2),  from the residuals of the m that have none
    """
    sampling = _expansion(sums) ** 2 * squares
    outcomes = sums.represented * squares / np.where(sums.weights > 0, sums.squared_weights, np.inf)
    return labelled_effect * sampling + effect * outcomes


def _vote_variance(sums: OutcomeSums, effect: Floats, reference_variance: Floats) -> Floats:
    """What no truth settles: the variance of votes still to come, and their share of the reference's uncertainty."""
    waiting = np.abs(sums.vote_covariances).sum(axis=1, keepdims=True) > 1e-9
    share = np.clip(sums.vote_covariances[:, :1] / np.maximum(sums.covariances[:, :1], 1e-9), 0, 1)
    return np.asarray(waiting * (effect * sums.vote_covariances + share * reference_variance))


def with_those_out_of_reach(powered: EstimatedTotals, sums: OutcomeSums, free: EstimatedTotals) -> EstimatedTotals:
    """The items that had no chance of a truth get their share of the label-free correction, and of its variance."""
    share = sums.out_of_reach / sums.items
    return EstimatedTotals(
        sums.items,
        powered.value + share * (free.value - sums.means),
        tuple(each + share * free.covariances[0] for each in powered.covariances),
        np.hypot(powered.pseudo_weight, np.sqrt(share) * free.pseudo_weight),
    )


def filled_in(sums: OutcomeSums, free: EstimatedTotals) -> EstimatedTotals:
    """Where the items with a truth cannot stand for the others: they count as they are, the others as label-free."""
    unlabelled = 1 - sums.truths / sums.items
    total = sums.means + sums.residuals + unlabelled * (free.value - sums.means)
    variance = unlabelled * free.covariances[0] + sums.vote_covariances
    return EstimatedTotals(sums.items, total, (variance,), np.sqrt(unlabelled) * free.pseudo_weight)


@dataclass(frozen=True)
class MetricValues:
    """Values with the variance of their distance from the real ones. NaN where a metric is not defined."""

    value: Floats
    variance: Floats
    is_rate: bool = True
    least: float = -np.inf
    """What a value that is no rate cannot fall below."""

    def interval(self, z: float | None = None) -> tuple[Floats, Floats]:
        """Out to z standard errors, and for a rate at least as far as Wilson's interval with this variance.

        Wilson's allows for the long tail of rare mistakes. Alone it never reaches 100%, which real rates often do.
        """
        z, error = critical_value(np.inf) if z is None else z, np.sqrt(self.variance)
        low, high = self.value - z * error, self.value + z * error
        if not self.is_rate:
            return np.maximum(low, np.minimum(self.least, self.value)), high
        margin = np.clip(error, 1e-15, 0.5)
        rate = np.clip(self.value, margin, 1 - margin)
        wilson_low, wilson_high = wilson(self.value, self.variance / (rate * (1 - rate)), z)
        return np.minimum(low, wilson_low).clip(min=0), np.maximum(high, wilson_high).clip(max=1)

    def differs(self, other: "MetricValues", z: float) -> Bools:
        """Whether the interval for the difference of two independent estimates leaves out 0 (Newcombe 1998)."""
        (low, high), (other_low, other_high) = self.interval(z), other.interval(z)
        down = np.hypot(self.value - low, other_high - other.value)
        up = np.hypot(high - self.value, other.value - other_low)
        gap = self.value - other.value
        return np.asarray((gap > down + 1e-9) | (-gap > up + 1e-9))


def share_of_items(totals: EstimatedTotals, columns: int | slice = slice(None)) -> MetricValues:
    """Counts over the number of items. The count of right answers gives the accuracy."""
    variance = totals.variance(columns)
    shape = (-1, *[1] * (variance.ndim - 1))
    items, pseudo_weight = totals.items.reshape(shape), totals.pseudo_weight[:, 0].reshape(shape)
    return MetricValues(np.clip(totals.value[:, columns] / items, 0, 1), (variance + pseudo_weight**2) / items**2)


def class_variance(covariances: Floats) -> Floats:
    """That of the number of items in each class, which is its hits plus its misses."""
    hh, _, mm, _, hm, _ = by_class(covariances, 6)
    return np.asarray(np.maximum(hh + mm + 2 * hm, 0))


def class_share(totals: EstimatedTotals) -> MetricValues:
    """Each class's prevalence, (hits + misses) / items."""
    hits, _, misses = by_class(totals.value)
    variance = np.max([class_variance(each) for each in totals.covariances], axis=0) + totals.pseudo_weight[:, :1] ** 2
    return MetricValues(np.clip((hits + misses) / totals.items, 0, 1), variance / totals.items**2)


def mean_cost(totals: EstimatedTotals, cost_range: float, spent: Floats) -> MetricValues:
    """With what was `spent` on reviews. One mistake can change an item's cost by `cost_range` times its stake."""
    items, variance = totals.items[:, 0], totals.variance(COST) + (cost_range * totals.pseudo_weight[:, 1]) ** 2
    return MetricValues((totals.value[:, COST] + spent) / items, variance / items**2, is_rate=False)


def class_ratio(totals: EstimatedTotals, name: str) -> tuple[MetricValues, MetricValues]:
    """One of the RATIOS for each class, (groups, classes), and its plain mean over the classes that are present.

    value    = a hits / (a hits + b false alarms + c misses)
    variance = g' C g, for the value's gradient g = (h, f, m) and the covariances C of the three counts
    """
    hits, alarms, misses = by_class(totals.value.round(9))
    said = np.maximum(hits + alarms, 0)
    hits = np.clip(hits, 0, said)
    a, b, c = RATIOS[name]
    denominator = a * hits + b * (said - hits) + c * np.maximum(misses, 0)
    present = denominator >= _PRESENT
    denominator = np.where(present, denominator, np.inf)
    value = a * hits / denominator
    h, f, m = a * (1 - value) / denominator, -b * value / denominator, -c * value / denominator
    imagined = totals.pseudo_weight[:, :1] ** 2 * np.maximum(np.maximum(h**2, f**2), m**2)

    of_each, of_sum, count = np.zeros(value.shape), np.zeros(len(value)), np.maximum(present.sum(axis=1), 1)
    for covariances in totals.covariances:
        hh, ff, mm, hf, hm, fm = by_class(covariances, 6)
        of_said, of_missed = np.maximum(h * h * hh + f * f * ff + 2 * h * f * hf, 0), np.maximum(m * m * mm, 0)
        of_each = np.maximum(of_each, of_said + of_missed + 2 * m * (h * hm + f * fm))
        # One class's false alarm is another's miss. Taking the two as fully correlated needs no sum for each pair.
        of_sum = np.maximum(of_sum, (np.sqrt(of_said.sum(axis=1)) + np.sqrt(of_missed.sum(axis=1))) ** 2)
    mean = np.where(present.any(axis=1), value.sum(axis=1) / count, np.nan)
    return (
        MetricValues(np.where(present, value, np.nan), of_each + imagined),
        MetricValues(mean, (of_sum + imagined.max(axis=1)) / count**2),
    )
