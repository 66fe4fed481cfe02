"""Discrimination: how well scores order the rows, whatever their values."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from .._base.arrays import Floats, Ints
from .._base.errors import InputError
from ..stats._bins import totals
from ..stats._cluster_intervals import effective_count, mean_interval
from ..stats._intervals import Interval
from ._inputs import as_classes, as_shares, top_label


@dataclass(frozen=True, eq=False)
class RocCurve:
    """The rates when every score at or above `threshold` is called positive. It starts at (0, 0)."""

    false_positive_rate: Floats
    true_positive_rate: Floats
    threshold: Floats


@dataclass(frozen=True, eq=False)
class RiskCoverage:
    """The share of rows whose confidence is at or above `threshold`, and the error rate among them."""

    coverage: Floats
    risk: Floats
    threshold: Floats


class Ranking:
    """An event's rows, sorted once by falling score so that each new set of weights is cheap. Unchecked.

    Outcomes may be fractional. For the risk measures, the outcome is that the prediction is right.
    """

    def __init__(self, outcome: Floats, score: Floats) -> None:
        negated, self._run = np.unique(-score, return_inverse=True)
        self._outcome, self._threshold = outcome, 0.0 - negated

    def _tally(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Running shares of hits and of misses, and the threshold, at the end of each run of ties."""
        hits, misses = (
            totals(self._run, weights * self._outcome),
            totals(self._run, weights * (1 - self._outcome)),
        )
        kept = hits + misses > 0
        hits, misses = np.cumsum(hits[kept]), np.cumsum(misses[kept])
        total = hits[-1] + misses[-1]
        return hits / total, misses / total, self._threshold[kept]

    def roc(self, weights: Floats) -> RocCurve | None:
        """None unless the event both happened and failed to happen."""
        hits, misses, threshold = self._tally(weights)
        if hits[-1] == 0 or misses[-1] == 0:
            return None
        return RocCurve(np.append(0, misses / misses[-1]), np.append(0, hits / hits[-1]), np.append(np.inf, threshold))

    def auroc(self, weights: Floats) -> float:
        """NaN where there is no ROC curve."""
        curve = self.roc(weights)
        return np.nan if curve is None else float(np.trapezoid(curve.true_positive_rate, curve.false_positive_rate))

    def risk_coverage(self, weights: Floats) -> RiskCoverage:
        hits, misses, threshold = self._tally(weights)
        return RiskCoverage(hits + misses, misses / (hits + misses), threshold)

    def aurc(self, weights: Floats) -> float:
        curve = self.risk_coverage(weights)
        return float(np.diff(curve.coverage, prepend=0) @ curve.risk)

    def augrc(self, weights: Floats) -> float:
        hits, misses, _ = self._tally(weights)
        return float(np.trapezoid(np.append(0, misses), np.append(0, hits + misses)))


def _by_confidence(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None) -> tuple[Ranking, Floats]:
    labels, probs = as_classes(y_true, y_prob)
    return Ranking(*top_label(labels, probs)), as_shares(sample_weight, len(labels))


_ONE_CLASS = "y_true holds only one class with any weight, so there is nothing to rank. Add rows of another."


def roc_curve(y_true: ArrayLike, y_prob: ArrayLike, *, sample_weight: ArrayLike | None = None) -> RocCurve:
    """ROC curve of class 1 against class 0, with one point for each distinct score.

    Args:
        y_true: (n,) zeros and ones.
        y_prob: (n,) probabilities of class 1, or (n, 2).
        sample_weight: (n,) weights.

    >>> roc_curve([0, 1, 1], [0.3, 0.3, 0.9]).true_positive_rate
    array([0. , 0.5, 1. ])
    """
    labels, probs = as_classes(y_true, y_prob)
    if probs.shape[1] > 2:
        raise InputError("A ROC curve needs two classes. For class k, give y_true == k and y_prob[:, k].")
    curve = Ranking(labels.astype(np.float64), probs[:, 1]).roc(as_shares(sample_weight, len(labels)))
    if curve is None:
        raise InputError(_ONE_CLASS)
    return curve


def auroc(y_true: ArrayLike, y_prob: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The chance that a row of class 1 scores above a row of class 0; a tie counts half.

    With more than two classes: the plain mean, over the classes that occur, of each against the rest.
    For how well confidence finds the mistakes, see `error_auroc`.

    Args:
        y_true: (n,) class indices, of at least two classes.
        y_prob: (n, classes) probabilities, or (n,) for class 1 of two.
        sample_weight: (n,) weights.

    >>> auroc([0, 1, 1], [0.3, 0.3, 0.9])
    0.75
    """
    labels, probs = as_classes(y_true, y_prob)
    weights = as_shares(sample_weight, len(labels))
    present = np.unique(labels[weights > 0])
    if len(present) < 2:
        raise InputError(_ONE_CLASS)
    classes = present[1:] if probs.shape[1] == 2 else present
    return float(np.mean([Ranking((labels == k) * 1.0, probs[:, k]).auroc(weights) for k in classes]))


def error_auroc(y_true: ArrayLike, y_prob: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The chance that a right prediction is more confident than a wrong one; a tie counts half.

    The prediction is the top class and the confidence its probability (Hendrycks and Gimpel 2017).

    Args:
        y_true: (n,) class indices. Some predictions must be right and some wrong.
        y_prob: (n, classes) probabilities, or (n,) for class 1 of two.
        sample_weight: (n,) weights.

    >>> error_auroc([0, 0, 1], [0.1, 0.6, 0.9])
    1.0
    """
    ranking, weights = _by_confidence(y_true, y_prob, sample_weight)
    area = ranking.auroc(weights)
    if np.isnan(area):
        raise InputError(
            "The predictions are all right or all wrong, so there are no errors to tell apart. "
            "Use aurc, which is defined here."
        )
    return area


def risk_coverage(y_true: ArrayLike, y_prob: ArrayLike, *, sample_weight: ArrayLike | None = None) -> RiskCoverage:
    """Error rate of the top class among the most confident rows, for each distinct confidence.

    Args:
        y_true: (n,) class indices.
        y_prob: (n, classes) probabilities, or (n,) for class 1 of two, whose confidence is max(p, 1 - p).
        sample_weight: (n,) weights.

    >>> curve = risk_coverage([1, 0], [0.9, 0.6])
    >>> curve.coverage, curve.risk
    (array([0.5, 1. ]), array([0. , 0.5]))
    """
    ranking, weights = _by_confidence(y_true, y_prob, sample_weight)
    return ranking.risk_coverage(weights)


def aurc(y_true: ArrayLike, y_prob: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Area under the risk-coverage curve (Geifman et al. 2019). Lower is better.

    It is the mean, over rows, of the error rate among the rows at least as confident. A constant
    confidence gives the error rate.

    Args:
        y_true: (n,) class indices.
        y_prob: (n, classes) probabilities, or (n,) for class 1 of two, whose confidence is max(p, 1 - p).
        sample_weight: (n,) weights.

    >>> aurc([1, 0], [0.9, 0.6])
    0.25
    """
    ranking, weights = _by_confidence(y_true, y_prob, sample_weight)
    return ranking.aurc(weights)


def augrc(y_true: ArrayLike, y_prob: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Area under the share of all rows that are accepted and wrong, against coverage (Traub et al. 2024).

    With error rate e it equals (1 - error_auroc) * e * (1 - e) + e^2 / 2. Lower is better.

    Args:
        y_true: (n,) class indices.
        y_prob: (n, classes) probabilities, or (n,) for class 1 of two, whose confidence is max(p, 1 - p).
        sample_weight: (n,) weights.

    >>> augrc([1, 0], [0.9, 0.6])
    0.125
    """
    ranking, weights = _by_confidence(y_true, y_prob, sample_weight)
    return ranking.augrc(weights)


def auroc_interval(events: Iterable[tuple[Floats, Floats]], weights: Floats, clusters: Ints) -> Interval | None:
    """The mean AUROC of the events, each given as outcomes and scores, that both happened and failed to.

    The variance is that of each row's influence, which is its placement value less the area (DeLong et al. 1988),
    summed by cluster, on the logit scale. A sample too small to hold a badly ranked row shows no variance, so each
    end also allows for one and a half such rows of the rarer outcome.
    """
    shares, areas, influence, squared_row_effects = weights / weights.sum(), [], np.zeros(len(weights)), 0.0
    for outcome, score in events:
        run = np.unique(score, return_inverse=True)[1]
        hits, misses = totals(run, shares * outcome), totals(run, shares * (1 - outcome))
        if hits.any() and misses.any():
            misses_below = ((np.cumsum(misses) - misses / 2) / misses.sum())[run]
            hits_above = (1 - (np.cumsum(hits) - hits / 2) / hits.sum())[run]
            area = float(shares @ (outcome * misses_below) / hits.sum())
            areas.append(area)
            influence += (
                outcome * (misses_below - area) / hits.sum() + (1 - outcome) * (hits_above - area) / misses.sum()
            )
            if len(hits) > 1:
                n_rarer = min(effective_count(totals(clusters, shares * side)) for side in (outcome, 1 - outcome))
                squared_row_effects += n_rarer**-2
    if not areas or (linear := mean_interval(influence / len(areas), weights, clusters)) is None:
        return None
    area, half_width = min(max(float(np.mean(areas)), 0), 1), (linear.high - linear.low) / 2
    inner = min(max(area, 1e-9), 1 - 1e-9)
    below, above = np.abs(expit(logit(inner) + np.array([-1, 1]) * half_width / (inner * (1 - inner))) - inner)
    allowance = 1.5 * squared_row_effects**0.5 / len(areas)
    return Interval(
        estimate=area,
        low=max(area - float(np.hypot(below, allowance * area)), 0),
        high=min(area + float(np.hypot(above, allowance * (1 - area))), 1),
    )
