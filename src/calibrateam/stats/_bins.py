"""Sums by group, and bins of scores that never split a tie."""

from typing import Literal, TypeAlias

import numpy as np

from .._base.arrays import Floats, Ints
from .._base.errors import InputError, quote
from .._base.options import as_whole

Binning: TypeAlias = Literal["mass", "width"]

MOST_BINS = 1_000_000
_FEW_EDGES = 64


def check_bins(bins: int, binning: str) -> None:
    """Require a number of bins and a known way to place them."""
    as_whole(bins, "bins", 1, MOST_BINS)
    if binning not in ("mass", "width"):
        raise InputError(f"binning is {quote(binning)}. Choose 'mass' or 'width'.")


def totals(codes: Ints, values: Floats, length: int = 0) -> Floats:
    """Sum the values that share a code."""
    return np.bincount(codes, values, length).astype(np.float64, copy=False)


def rows_by_code(codes: Ints, n_codes: int = 0) -> list[Ints]:
    """List the rows that hold each code."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=n_codes))[:-1])


def assign_bins(score: Floats, weights: Floats, bins: int, binning: Binning = "mass") -> Ints:
    """Return each row's bin, 0 to bins - 1. A bin holds its lower edge; some bins may be empty."""
    return between(mass_edges(score, weights, bins), score) if binning == "mass" else even_bins(score, bins)


def bands(values: Floats, most: int) -> Ints:
    """Ranges of about equal counts, or each value apart where there are few. Gaps come last."""
    filled, codes = ~np.isnan(values), np.full(len(values), most)
    if filled.any():
        distinct, rank = np.unique(values[filled], return_inverse=True)
        codes[filled] = rank if len(distinct) <= most else assign_bins(values[filled], np.ones(len(rank)), most)
    return codes


def even_bins(score: Floats, bins: int) -> Ints:
    """Each score's bin among so many of equal width over [0, 1]."""
    # The product is rounded, so it is nudged up, and a score that then lies under its bin's edge goes one down.
    nudged = score * (bins * (1 + 1e-12))
    guess = nudged.astype(np.int32)
    nudged -= guess
    if nudged.min(initial=1) < 2e-12 * bins:
        guess -= score < np.append(np.arange(bins) / bins, np.inf).take(guess)
    return guess.astype(np.int64)


def between(edges: Floats, score: Floats) -> Ints:
    """How many edges each score has reached."""
    if len(edges) > _FEW_EDGES:
        return np.searchsorted(edges, score, side="right")
    # Several times quicker than a binary search, whose branches cannot be predicted.
    passed = np.zeros(len(score), np.uint8)
    for edge in edges:
        passed += (score >= edge).view(np.uint8)
    return passed.astype(np.int64)


def mass_edges(score: Floats, weights: Floats, bins: int) -> Floats:
    """Inner edges of bins of equal weight. A run of ties goes to the bin that holds its middle."""
    # The nudge keeps rounding in the sums from moving a run whose middle is exactly on a cut.
    shares = np.arange(1, bins) / bins * (1 - 1e-11)
    if weights.min() == weights.max():
        ordered = np.sort(score)
        cuts = shares * len(score)
        straddling = ordered[cuts.astype(np.int64)]
        middles = (np.searchsorted(ordered, straddling) + np.searchsorted(ordered, straddling, "right")) / 2
    else:
        values, run = np.unique(score, return_inverse=True)
        mass = totals(run, weights)
        ends = np.cumsum(mass)
        cuts = shares * ends[-1]
        at = np.searchsorted(ends, cuts, side="right")
        straddling, middles = values[at], ends[at] - mass[at] / 2
    return np.unique(np.where(middles >= cuts, straddling, np.nextafter(straddling, np.inf)))


def assign_cells(score: Floats, weights: Floats, groups: Ints | None, bins: int, binning: Binning) -> Ints:
    """Bin the scores within each group; return a code per row that no two groups share."""
    if groups is None:
        return assign_bins(score, weights, bins, binning)
    cells = np.zeros(len(score), np.int64)
    first = 0
    for rows in rows_by_code(groups):
        if len(rows):
            used, inverse = np.unique(assign_bins(score[rows], weights[rows], bins, binning), return_inverse=True)
            cells[rows] = first + inverse
            first += len(used)
    return cells


def cell_cluster_pairs(cells: Ints, clusters: Ints) -> tuple[Ints, Ints]:
    """Number the parts into which cells cut clusters: (part of each row, cell of each part)."""
    n_clusters = clusters.max() + 1
    keys, part = np.unique(cells * n_clusters + clusters, return_inverse=True)
    return part, keys // n_clusters
