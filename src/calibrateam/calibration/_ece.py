"""Binned calibration errors."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Floats, Ints
from .._base.errors import InputError, quote
from ._bins import Binning, assign_cells, between, cell_cluster_pairs, check_bins, even_bins, mass_edges, totals
from ._events import as_classes, as_clusters, as_event, as_shares, event_blocks
from ._groups import Grouping, as_groups


def ece(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    bins: int = 15,
    groups: Grouping | None = None,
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
    groups: Literal["marginal", "confidence", "classwise"] | Grouping,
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
