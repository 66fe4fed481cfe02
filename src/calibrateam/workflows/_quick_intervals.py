"""Intervals for rates, gaps and rankings, at a cost that hardly grows with the number of rows."""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, logit

from .._base.arrays import Floats, Ints
from ..calibration._bins import assign_bins, totals
from ..calibration._intervals import ece_interval, effective_count, mean_interval
from ..calibration._reliability import reliability_of
from ..stats._intervals import Interval

BINS = 15
_MOST_PARTS = 20_000
_FEWEST_BLOCKS = 100


def rate(outcome: Floats, weights: Floats, clusters: Ints) -> Interval:
    """A frequency, with an interval that holds for one that is nearly 0 too."""
    only = reliability_of(outcome, np.zeros(len(outcome)), weights, clusters, 1, "width")
    return Interval(estimate=only.observed[0], low=only.low[0], high=only.high[0])


def mean_gap(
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


def ece(outcome: Floats, score: Floats, weights: Floats, clusters: Ints) -> Interval | None:
    return mean_gap([(outcome - score, assign_bins(score, weights, BINS))], 1, BINS, weights, clusters)


def auroc(events: Iterable[tuple[Floats, Floats]], weights: Floats, clusters: Ints) -> Interval | None:
    """The mean AUROC of the events, each given as outcomes and scores, that both happened and failed to.

    The variance is that of each row's influence (DeLong et al. 1988), summed by cluster, on the logit scale.
    """
    shares, areas, influence, rarity = weights / weights.sum(), [], np.zeros(len(weights)), 0.0
    for outcome, score in events:
        run = np.unique(score, return_inverse=True)[1]
        hits, misses = totals(run, shares * outcome), totals(run, shares * (1 - outcome))
        if hits.any() and misses.any():
            beats = ((np.cumsum(misses) - misses / 2) / misses.sum())[run]
            beaten = (1 - (np.cumsum(hits) - hits / 2) / hits.sum())[run]
            areas.append(area := float(shares @ (outcome * beats) / hits.sum()))
            influence += outcome * (beats - area) / hits.sum() + (1 - outcome) * (beaten - area) / misses.sum()
            # A sample too small to hold a badly ranked row shows no variance.
            if len(hits) > 1:
                fewest = min(effective_count(totals(clusters, shares * side)) for side in (outcome, 1 - outcome))
                rarity += fewest**-2
    if not areas or (spread := mean_interval(influence / len(areas), weights, clusters)) is None:
        return None
    area, half, unseen = min(max(float(np.mean(areas)), 0), 1), (spread.high - spread.low) / 2, rarity**0.5 / len(areas)
    inner = min(max(area, 1e-9), 1 - 1e-9)
    low, high = np.abs(expit(logit(inner) + np.array([-1, 1]) * half / (inner * (1 - inner))) - inner)
    return Interval(
        estimate=area,
        low=max(area - float(np.hypot(low, 1.5 * unseen * area)), 0),
        high=min(area + float(np.hypot(high, 1.5 * unseen * (1 - area))), 1),
    )
