"""How far scores are from calibrated: binned and smooth errors with their intervals, and reliability diagrams."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, optimize

from .._base.arrays import Floats, Ints, as_weights
from .._base.errors import InputError, quote
from .._base.options import as_level
from ..stats._bins import (
    Binning,
    assign_bins,
    assign_cells,
    between,
    cell_cluster_pairs,
    check_bins,
    even_bins,
    mass_edges,
    totals,
)
from ..stats._cluster_intervals import absolute_sum_interval, rates_by_cell
from ..stats._intervals import Interval
from ..stats._softmax import blocks
from ._inputs import GroupsLike, as_classes, as_clusters, as_event, as_groups, as_shares, event_blocks

BINS = 15
_MOST_PARTS = 20_000
_FEWEST_BLOCKS = 100

_GRID = 8192
_NARROWEST = 1e-3


def ece(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    bins: int = 15,
    groups: GroupsLike | None = None,
    binning: Binning = "mass",
    norm: Literal[1, 2] = 1,
    debias: bool = False,
    sample_weight: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
) -> float:
    """Expected calibration error: the sum over bins of mass * |frequency - mean score|.

    Noise alone makes it positive, the more so with many bins or groups (Naeini et al. 2015 define it;
    Kumar et al. 2019 remove the bias of its square).

    Args:
        y_true: (n,) class indices.
        y_prob: (n,) probabilities of class 1, or (n, classes), which means top-label confidence. If m
            classes tie for the top and one of them is true, the row counts as 1/m right.
        bins: The most bins. Tied scores share a bin.
        groups: A column, a table of columns to intersect, or a function of `y_prob` that returns either.
            Each group gets its own bins, and the groups are averaged by mass.
        binning: Bins of equal "mass" or equal "width".
        norm: 2 gives the root of the mean squared gap.
        debias: Multiply by the root of the share of the squared gaps that noise does not explain.
        sample_weight: (n,) weights.
        clusters: (n,) ids of rows that depend on each other. They matter only to `debias`.

    >>> y, p = [1, 1, 0, 0], [0.5, 0.5, 0.5, 0.5]
    >>> ece(y, p), ece(y, p, groups=["a", "a", "b", "b"])
    (0.0, 0.5)
    """
    check_bins(bins, binning)
    if norm not in (1, 2):
        raise InputError(f"norm is {quote(norm)}. Choose 1 or 2.")
    if sample_weight is None and groups is None and clusters is None and norm == 1 and not debias:
        return _plain_ece(y_true, y_prob, bins, binning)
    outcome, score = as_event(y_true, y_prob)
    weights = as_shares(sample_weight, len(score))
    codes = None if groups is None else as_groups(groups, y_prob, len(score))[1]
    units = as_clusters(clusters, len(score)) if debias or clusters is not None else None
    cells = assign_cells(score, weights, codes, bins, binning)
    return ece_of(outcome - score, weights, cells, norm, units if debias else None)


def _plain_ece(y_true: ArrayLike, y_prob: ArrayLike, bins: int, binning: Binning) -> float:
    """The commonest case, a block at a time, since fresh arrays of every row cost more than the arithmetic."""
    parts: Iterable[tuple[Floats, Floats]] = event_blocks(y_true, y_prob)
    if binning == "mass":
        parts = list(parts)
        scores = np.concatenate([score for _, score in parts])
        edges = mass_edges(scores, np.broadcast_to(1.0, scores.shape), bins)
    gaps, n_rows = np.zeros(bins), 0
    for outcome, score in parts:
        gaps += totals(between(edges, score) if binning == "mass" else even_bins(score, bins), outcome - score, bins)
        n_rows += len(score)
    return float(np.abs(gaps).sum() / n_rows)


def ece_of(residual: Floats, weights: Floats, cells: Ints, norm: int = 1, debias: Ints | None = None) -> float:
    """`ece` from each row's outcome less score, unchecked. To debias it, give the rows' clusters."""
    gaps = cell_gaps(residual, weights, cells)
    if norm == 1 and debias is None:
        return float(np.abs(gaps).sum())
    shares = weights / weights.sum()
    mass = totals(cells, shares)
    squared = float(gaps[mass > 0] ** 2 @ (1 / mass[mass > 0]))
    error = float(np.abs(gaps).sum()) if norm == 1 else squared**0.5
    if debias is None or squared == 0:
        return error
    # A product of two different clusters' residuals holds no noise on average.
    part, cell_of_part = cell_cluster_pairs(cells, debias)
    products = gaps**2 - totals(cell_of_part, totals(part, shares * residual) ** 2)
    pairs = mass**2 - totals(cell_of_part, totals(part, shares) ** 2)
    known = pairs > 1e-9 * mass**2
    unbiased = mass[known] @ (products[known] / pairs[known])
    return error * float(np.clip(unbiased / squared, 0, 1) ** 0.5)


def cell_gaps(residual: Floats, weights: Floats, cells: Ints) -> Floats:
    """Each cell's signed gap times its share of the weight."""
    return totals(cells, weights * residual) / float(weights.sum())


def calibration_error(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    groups: Literal["marginal", "confidence", "classwise"] | GroupsLike,
    *,
    bins: int = 15,
    binning: Binning = "mass",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Distance from calibration with respect to a grouping function (Def. 2.1 of the teaming paper).

    For "marginal" (one group) and for a grouping of your own, it is the total variation distance between
    a group's class frequencies and its mean prediction, averaged by mass:
    sum_g mass_g * sum_k |frequency_gk - mean p_gk| / 2. Scores are not binned; `ece(groups=)` does that.

    "confidence" is the ECE of the top class. "classwise" is the mean over classes of the ECE of each
    class's probability. Only these two use `bins` and `binning`.

    Args:
        y_true: (n,) class indices.
        y_prob: (n, classes) probabilities, or (n,) for class 1 of two.
        groups: One of those names, a column, a table of columns to intersect, or a function of
            `y_prob` that returns either.
        sample_weight: (n,) weights.

    >>> y, p = [1, 1, 0, 0], [0.75, 0.75, 0.25, 0.25]
    >>> calibration_error(y, p, "marginal"), calibration_error(y, p, lambda p: p > 0.5)
    (0.0, 0.25)
    """
    check_bins(bins, binning)
    labels, probs = as_classes(y_true, y_prob)
    weights = as_shares(sample_weight, len(labels))
    if not isinstance(groups, str):
        codes = as_groups(groups, y_prob, len(labels))[1]
    elif groups == "marginal":
        codes = np.zeros(len(labels), np.int64)
    elif groups == "confidence":
        return ece(labels, probs, bins=bins, binning=binning, sample_weight=weights)
    elif groups == "classwise":
        errors = [
            ece_of((labels == k) - score, weights, assign_cells(score, weights, None, bins, binning))
            for k, score in enumerate(probs.T)
        ]
        return float(np.mean(errors))
    else:
        raise InputError(
            f"groups is {quote(groups)}. Choose 'marginal', 'confidence' or 'classwise', or give each row's group."
        )
    return sum(ece_of((labels == k) - score, weights, codes) for k, score in enumerate(probs.T)) / 2


def ece_interval(
    outcome: Floats, score: Floats, weights: Floats, clusters: Ints, cells: Ints, level: float = 0.95
) -> Interval | None:
    """The ECE over the given cells, with an interval for its population value that can reach 0."""
    residual = outcome - score
    return absolute_sum_interval(lambda drawn: cell_gaps(residual, drawn, cells), weights, clusters, level)


def mean_ece_interval(
    events: Iterable[tuple[Floats, Ints]], n_events: int, n_bins: int, weights: Floats, clusters: Ints
) -> Interval | None:
    """The mean over events, each given as residuals and cells, of the ECE. Each has up to `n_bins` cells.

    Many clusters are first merged into fewer blocks, which are as independent and quicker to resample.
    """
    n_blocks = int(clusters.max()) + 1
    if len(weights) * n_events > _MOST_PARTS or n_blocks > _MOST_PARTS:
        n_blocks = min(n_blocks, max(_FEWEST_BLOCKS, _MOST_PARTS // (n_events * n_bins)))
    blocks, parts, first = clusters % n_blocks, [], 0
    for residual, cells in events:
        keys = cells * n_blocks + blocks
        mass = totals(keys, weights)
        used = np.flatnonzero(mass)
        parts.append((totals(keys, weights * residual)[used] / mass[used], mass[used], used + first * n_blocks))
        first += int(cells.max()) + 1
    residual, mass, keys = (np.concatenate(part) for part in zip(*parts, strict=True))
    return ece_interval(residual, np.zeros(len(keys)), mass, keys % n_blocks, keys // n_blocks)


def binned_ece_interval(outcome: Floats, score: Floats, weights: Floats, clusters: Ints) -> Interval | None:
    """`mean_ece_interval` for one event, in `BINS` bins of equal mass."""
    return mean_ece_interval([(outcome - score, assign_bins(score, weights, BINS))], 1, BINS, weights, clusters)


def smooth_ece(y_true: ArrayLike, y_prob: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Smooth ECE (Blasiok and Nakkiran 2024): the integral over t of |mean of K(t, score) * residual|.

    K is a Gaussian kernel reflected at 0 and 1. Its width is the one that equals the resulting error,
    and at least 0.001.

    Args:
        y_true: (n,) class indices.
        y_prob: (n,) probabilities of class 1, or (n, classes), which means top-label confidence.
        sample_weight: (n,) weights.

    >>> round(smooth_ece([1, 0, 0, 0], [0.75] * 4), 6)
    0.5
    """
    if sample_weight is None:
        sums, n_rows = np.zeros(_GRID), 0
        for outcome, score in event_blocks(y_true, y_prob):
            sums += _on_grid(outcome - score, score)
            n_rows += len(score)
        return _error_at_own_width(fft.dct(sums / n_rows))
    outcome, score = as_event(y_true, y_prob)
    return smooth_ece_of(outcome, score, as_shares(sample_weight, len(score)))


def smooth_ece_of(outcome: Floats, score: Floats, weights: Floats) -> float:
    """`smooth_ece` for an event, unchecked."""
    return _error_at_own_width(residual_spectrum(outcome, score, weights))


def _error_at_own_width(spectrum: Floats) -> float:
    def error(width: float) -> float:
        return float(np.abs(smoothed_gaps(spectrum, width)).sum())

    if error(_NARROWEST) <= _NARROWEST:
        return error(_NARROWEST)
    return error(optimize.brentq(lambda width: error(width) - width, _NARROWEST, 1.01, xtol=1e-9))


def residual_spectrum(outcome: Floats, score: Floats, weights: Floats) -> Floats:
    """Cosine transform of the residuals on a fine grid. The rows are read once, whatever the width."""
    sums = np.zeros(_GRID)
    for rows in blocks(len(score), 2):
        sums += _on_grid(weights[rows] * (outcome[rows] - score[rows]), score[rows])
    return np.asarray(fft.dct(sums / weights.sum()))


def _on_grid(residual: Floats, score: Floats) -> Floats:
    return totals((score * np.nextafter(_GRID, 0)).astype(np.int64), residual, _GRID)


def smoothed_gaps(spectrum: Floats, width: float) -> Floats:
    """The signed parts of the error at a kernel width. Cosines are the reflected kernel's eigenfunctions."""
    exponent = 0.5 * (np.pi * max(width, _NARROWEST) * np.arange(_GRID)) ** 2
    return np.asarray(fft.idct(spectrum * np.exp(-np.minimum(exponent, 100))))


def smooth_ece_interval(
    outcome: Floats, score: Floats, weights: Floats, clusters: Ints, level: float = 0.95
) -> Interval | None:
    """The smooth ECE, with an interval for the population's error at the same kernel width."""
    width = smooth_ece_of(outcome, score, weights)
    return absolute_sum_interval(
        lambda drawn: smoothed_gaps(residual_spectrum(outcome, score, drawn), width), weights, clusters, level
    )


@dataclass(frozen=True, eq=False)
class Reliability:
    """One entry for each bin that holds any weight, from the lowest scores to the highest.

    Attributes:
        predicted: Mean score.
        observed: Frequency of the event.
        low, high: Confidence interval for that frequency, each bin on its own.
        count: Rows with a weight above zero.
        weight: Their total weight.
    """

    predicted: Floats
    observed: Floats
    low: Floats
    high: Floats
    count: Ints
    weight: Floats


def reliability(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    bins: int = 15,
    binning: Binning = "mass",
    sample_weight: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    level: float = 0.95,
) -> Reliability:
    """Compare the mean score with the observed frequency, bin by bin.

    The bands are Clopper-Pearson intervals at the bin's effective sample size (Korn and Graubard 1998):
    o(1 - o) over the cluster-robust variance of the frequency o. Where the event always or never
    happened, each cluster counts once.

    Args:
        y_true: (n,) class indices.
        y_prob: (n,) probabilities of class 1, or (n, classes), which means top-label confidence.
        bins: The most bins. Tied scores share a bin, so there may be fewer.
        binning: Bins of equal "mass" or equal "width".
        sample_weight: (n,) weights. Only their ratios matter to the bands.
        clusters: (n,) ids. Rows that share one may depend on each other.
        level: Confidence level of the bands.

    >>> diagram = reliability([0, 0, 1, 1], [0.2, 0.2, 0.2, 0.9])
    >>> diagram.observed.round(2), diagram.count
    (array([0.33, 1.  ]), array([3, 1]))
    """
    check_bins(bins, binning)
    level = as_level(level)
    outcome, score = as_event(y_true, y_prob)
    weights = as_weights(sample_weight, len(score))
    return reliability_of(outcome, score, weights, as_clusters(clusters, len(score)), bins, binning, level)


def reliability_of(
    outcome: Floats,
    score: Floats,
    weights: Floats,
    clusters: Ints,
    bins: int = 15,
    binning: Binning = "mass",
    level: float = 0.95,
) -> Reliability:
    """`reliability` for an event, unchecked."""
    scale = weights.max()
    kept = weights > 0
    outcome, score, weights, clusters = outcome[kept], score[kept], weights[kept] / scale, clusters[kept]
    cells = np.unique(assign_bins(score, weights, bins, binning), return_inverse=True)[1]
    mass = totals(cells, weights)
    observed, low, high = rates_by_cell(outcome, weights, cells, clusters, level)
    return Reliability(
        predicted=totals(cells, weights * score) / mass,
        observed=observed,
        low=low,
        high=high,
        count=np.bincount(cells),
        weight=mass * scale,
    )
