"""A test of calibration, overall and in each group, with saddlepoint p-values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from .._base.arrays import Floats, Ints
from .._base.options import as_level
from ..stats._bins import rows_by_code, totals
from ..stats._cluster_intervals import effective_count, mean_interval
from ..stats._significance import holm
from ._inputs import GroupsLike, as_clusters, as_event, as_groups, as_shares

SLOPE_LOGIT_LIMIT = 7.0
"""A slope is tested on logits cut off here, so that the few most extreme scores do not carry it."""

_EPSILON = 1e-9


@dataclass(frozen=True)
class GroupCalibration:
    """The calibration of one set of rows.

    Attributes:
        by: The grouping's name. None for the row that covers everything.
        group: The group's name. None for that row, and for the group of gaps.
        count, n_clusters: Rows with a weight above zero, and the clusters that they come from.
        share: The group's part of all the weight.
        predicted, observed: Mean score and the event's frequency.
        gap, low, high: observed - predicted, and its interval, not adjusted for the number of groups.
        pattern: The strongest departure, which means little unless significant: "too high", "too low", "too extreme",
            "too timid" or "uneven". A group can be miscalibrated with a gap of 0.
        p_value, p_adjusted: Before and after the correction for the number of rows in the result.
        significant: Whether p_adjusted is at most 1 - level.
    """

    by: str | None
    group: str | None
    count: int
    n_clusters: int
    share: float
    predicted: float
    observed: float
    gap: float
    low: float
    high: float
    pattern: str
    p_value: float
    p_adjusted: float
    significant: bool


@dataclass(frozen=True)
class CalibrationTest:
    """If every group is calibrated, the chance that any row is significant is at most about 1 - level."""

    overall: GroupCalibration
    by_group: tuple[GroupCalibration, ...]
    level: float

    @property
    def significant(self) -> bool:
        """Whether miscalibration was found anywhere."""
        return any(row.significant for row in (self.overall, *self.by_group))


def calibration_test(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    groups: GroupsLike | Mapping[str, GroupsLike] | None = None,
    sample_weight: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    level: float = 0.95,
) -> CalibrationTest:
    """Test P(event | score, group) = score, overall and in each group.

    Each group's residuals are summed against five functions: a constant, the logit, and three waves over the
    scores' ranks. Each sum gets a saddlepoint p-value. Bonferroni's rule joins the functions, with shares of
    0.4, 0.3 and 0.1 a wave, and Holm's joins all rows of the result.

    Args:
        y_true: (n,) class indices.
        y_prob: (n,) probabilities of class 1, or (n, classes), which means top-label confidence.
        groups: A column, a table of columns to intersect, or a function of `y_prob` that returns either;
            or a dict of several named groupings, which share one correction.
        sample_weight: (n,) weights that do not depend on the outcome. Only their ratios matter.
        clusters: (n,) ids. Rows that share one, such as votes on an item, may depend on each other.
        level: Confidence level of the intervals, and 1 less the chance of a false alarm.

    >>> y = [1] * 45 + [0] * 5 + [1, 0] * 25
    >>> result = calibration_test(y, [0.5] * 100, groups=["a"] * 50 + ["b"] * 50)
    >>> [(row.group, round(row.gap, 2), row.significant) for row in result.by_group]
    [('a', 0.4, True), ('b', 0.0, False)]
    """
    level = as_level(level)
    outcome, score = as_event(y_true, y_prob)
    n_rows = len(score)
    named = groups if isinstance(groups, Mapping) else {} if groups is None else {"groups": groups}
    groupings = {str(name): as_groups(grouping, y_prob, n_rows) for name, grouping in named.items()}
    sample = EventRows(outcome, score, as_shares(sample_weight, n_rows), as_clusters(clusters, n_rows))
    return sample.test(groupings, level)


class EventRows:
    """An event's rows with their weights and cluster codes, any subset of which can be tested. Unchecked."""

    def __init__(self, outcome: Floats, score: Floats, weights: Floats, clusters: Ints) -> None:
        self.outcome, self.score, self.weights, self.clusters = outcome, score, weights, clusters
        self._total_weight = weights.sum()

    def test(self, groupings: Mapping[str, tuple[Sequence[str | None], Ints]], level: float) -> CalibrationTest:
        """`calibration_test`, for groupings given as (names, code per row)."""
        results = [self.measure(np.arange(len(self.score)), None, None, level)]
        for grouping, (names, codes) in groupings.items():
            for name, rows in zip(names, rows_by_code(codes, len(names)), strict=True):
                if self.weights[rows].any():
                    results.append(self.measure(rows, grouping, name, level))
        overall, *by_group = adjust(results, level)
        return CalibrationTest(overall, tuple(by_group), level)

    def measure(self, rows: Ints, grouping: str | None, group: str | None, level: float) -> GroupCalibration:
        """Test these rows, of which some must have weight, on their own."""
        rows = rows[self.weights[rows] > 0]
        outcome, score, mass = self.outcome[rows], self.score[rows], self.weights[rows].sum()
        shares = self.weights[rows] / mass
        distinct, clusters = np.unique(self.clusters[rows], return_inverse=True)
        predicted, observed = float(shares @ score), float(shares @ outcome)
        gap = observed - predicted
        half = _half_width(outcome - score, shares, clusters, level)
        p_value, pattern = _strongest_departure(outcome, score, shares, clusters)
        return GroupCalibration(
            by=grouping,
            group=group,
            count=len(rows),
            n_clusters=len(distinct),
            share=float(mass / self._total_weight),
            predicted=predicted,
            observed=observed,
            gap=gap,
            low=min(gap, max(gap - half, -predicted)),
            high=max(gap, min(gap + half, 1 - predicted)),
            pattern=pattern,
            p_value=p_value,
            p_adjusted=p_value,
            significant=p_value <= 1 - level,
        )


def adjust(results: Sequence[GroupCalibration], level: float, families: int = 1) -> list[GroupCalibration]:
    """Correct a family of tests for its size, and for the number of families that share the level."""
    adjusted = holm(np.array([families * result.p_value for result in results])).tolist()
    return [
        replace(result, p_adjusted=p, significant=p <= 1 - level) for result, p in zip(results, adjusted, strict=True)
    ]


def _half_width(residual: Floats, shares: Floats, clusters: Ints, level: float) -> float:
    """The cluster-robust half width, joined with Wilson's for an event that was never seen."""
    interval = mean_interval(residual, shares, clusters, level)
    if interval is None:
        return 1.0
    size = effective_count(shares) / np.average(design_effects(shares, residual, clusters), weights=shares**2)
    wilson_share = max(0.0, 1 - 4 * float(shares @ (residual - interval.estimate) ** 2))
    return float(np.hypot(interval.high - interval.estimate, wilson_share * special.ndtri((1 + level) / 2) ** 2 / size))


def _strongest_departure(outcome: Floats, score: Floats, shares: Floats, clusters: Ints) -> tuple[float, str]:
    logits = null_logits(score)
    functions = list(_test_functions(logits, shares))
    whole, tests = sum(function[0] for function in functions), []
    for part, function, if_positive, if_negative in functions:
        coefficients = shares * function
        pattern = if_positive if coefficients @ (outcome - score) > 0 else if_negative
        tests.append((two_sided_p(coefficients, outcome, logits, clusters, part / whole) * whole / part, pattern))
    p_value, pattern = min(tests, key=lambda test: test[0])
    return min(1.0, p_value), pattern


def _test_functions(logits: Floats, shares: Floats) -> Iterator[tuple[float, Floats, str, str]]:
    """Functions of the score, and so equal on ties, with their part of the level and what each sign means."""
    yield 0.4, np.ones(len(logits)), "too low", "too high"
    values, run = np.unique(logits.clip(-SLOPE_LOGIT_LIMIT, SLOPE_LOGIT_LIMIT), return_inverse=True)
    variance = totals(run, shares**2 * special.expit(logits) * special.expit(-logits))
    variance /= variance.sum()
    if len(values) > 1 and np.ptp(values) > 1e-6:
        yield 0.3, (values - variance @ values)[run], "too timid", "too extreme"
        # These are the leading components of the cumulative sum of residuals; the slope stands for the first.
        rank = np.cumsum(variance) - variance / 2
        for half_waves in range(2, min(5, len(values))):
            yield 0.1, np.cos(np.pi * half_waves * rank)[run], "uneven", "uneven"


def null_logits(score: Floats) -> Floats:
    """Logits of the scores, kept finite: one miss at a score of 0 or 1 is then very rare, not impossible."""
    return np.asarray(special.logit(score.clip(_EPSILON, 1 - _EPSILON)))


def design_effects(coefficients: Floats, residual: Floats, clusters: Ints) -> Floats:
    """The number of rows that each row moves together with, in the sum of coefficient * residual.

    It runs from 1, for independent rows, to the cluster's total coefficient over the row's, for copies. The
    place in between is the one that gives the sum its cluster-robust variance. Residuals are not centred,
    so a few clusters that agree cannot pass for many independent rows.
    """
    sizes, terms = np.abs(coefficients), coefficients * residual
    others = totals(clusters, sizes)[clusters] / np.maximum(sizes, 1e-12 * sizes.max()) - 1
    others = others.clip(min=0)
    if_copies = terms**2 @ others
    if if_copies == 0:
        return np.asarray(1 + others)
    shared = np.square(totals(clusters, terms)).sum() - terms @ terms
    return np.asarray(1 + np.clip(shared / if_copies, 0, 1) * others)


def two_sided_p(coefficients: Floats, outcome: Floats, logits: Floats, clusters: Ints, ceiling: float = 1.0) -> float:
    """P-value of sum(coefficient * (outcome - p)), from a saddlepoint approximation to its Bernoulli law.

    A row with design effect d counts as 1/d of a trial with d times the coefficient, which is exact for copies.
    The tail is Barndorff-Nielsen's r* with Daniels' (1987) continuity correction, capped by Chernoff's
    bound. Unlike a normal tail, it holds for a handful of rows and for scores near 0 or 1.
    A p-value that is plainly above `ceiling` is returned as 1, which saves most of the work.
    """
    score = special.expit(logits)
    coefficients = coefficients / np.abs(coefficients).max()
    design_effect = design_effects(coefficients, outcome - score, clusters)
    total = float(coefficients @ (outcome - score))
    coefficients, total = np.sign(total) * coefficients, abs(total)
    steps = coefficients * design_effect
    variance = float((coefficients * steps) @ (score * (1 - score)))
    if total <= 1e-3 * variance**0.5 or 2 * special.ndtr(-total / variance**0.5) > 1.25 * ceiling:
        return 1.0

    def slope(saddlepoint: float) -> float:
        return float(coefficients @ (special.expit(logits + saddlepoint * steps) - score)) - total

    # At the largest possible sum the root is at infinity, and any large value gives the exact tail.
    saddlepoint = limit = min(1.5 * total / variance, 1.0)
    while (short := slope(limit) < -1e-12 * total) and limit < 1e4:
        saddlepoint = limit = 4 * limit
    if not short and slope(limit) > 0:
        saddlepoint = optimize.brentq(slope, 0, limit, rtol=1e-7)
    tilted = logits + saddlepoint * steps
    cumulant = (np.logaddexp(0, tilted) - np.logaddexp(0, logits) - saddlepoint * steps * score) @ (1 / design_effect)
    exponent = max(saddlepoint * total - cumulant, 1e-300)
    tail = np.exp(-exponent)
    tilted_variances = coefficients * steps * special.expit(tilted) * special.expit(-tilted)
    if tilted_variances.sum() > 1e-9 * variance:
        lattice = np.abs(steps) @ tilted_variances / tilted_variances.sum()
        root, wald = (
            np.sqrt(2 * exponent),
            -np.expm1(-saddlepoint * lattice) / lattice * np.sqrt(tilted_variances.sum()),
        )
        tail = min(tail, special.ndtr(-root - np.log(wald / root) / root))
    return float(min(1.0, 2 * tail))
