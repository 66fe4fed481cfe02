"""From sums to a group's totals: by the probabilities alone, or corrected by the truth that has arrived."""

from dataclasses import dataclass

import numpy as np

from .._base.arrays import Floats
from ._sums import Sums


@dataclass(frozen=True)
class Totals:
    """What the groups' outcomes are thought to add up to, and how far the real sums may lie from that."""

    items: Floats
    """(groups, 1)."""
    means: Floats
    spreads: tuple[Floats, ...]
    """Rival opinions, of which the largest counts."""
    grain: Floats
    """(groups, 2): by how many items, and how much stake, one more mistake among those seen would move the totals.

    Mistakes are often so rare that none is seen, and their variance is then no guide. So half of one is imagined.
    """


def label_free(sums: Sums, noise: Floats, bias: Floats, doubt: Floats, grain: Floats) -> Totals:
    """The expected outcomes, with their own noise and the calibrator's `doubt`. No new item's truth enters."""
    own = np.hstack([np.ones_like(sums.items), sums.stake / sums.items]) / 2
    return Totals(sums.items, sums.means + bias, (sums.spread * noise + doubt,), np.hypot(grain, own))


def corrected(sums: Sums, noise: Floats, known_noise: Floats, doubt: Floats) -> Totals:
    """Prediction-powered inference (Angelopoulos et al. 2023), for the items at hand and not a population.

    An item with a truth counts as it is. The others count as expected, plus the mean residual of those with a truth,
    weighted by the odds against having one. With every truth, this is what really happened.

    Args:
        sums: The groups.
        noise, known_noise: What dependence multiplies the spread by: among all items, and among those with a truth.
        doubt: The calibrator's spread, of which the votes that are still to come keep a part.
    """
    others = sums.items - sums.truths
    scale = others / np.where(sums.odds > 0, sums.odds, np.inf)
    means = sums.means + sums.residuals + scale * sums.odds_residuals
    sampling = scale**2 * known_noise + others / np.where(sums.odds > 0, sums.odds_squared, np.inf) * noise
    waiting = np.abs(sums.open_spread).sum(axis=1, keepdims=True) > 1e-9
    part = sums.open_spread[:, :1] / np.maximum(sums.spread[:, :1], 1e-9)
    left = waiting * (sums.open_spread * noise + doubt * np.clip(part, 0, 1))
    grain = scale * sums.odds_squared / np.maximum(sums.odds, 1e-300)
    return Totals(
        sums.items,
        means,
        (sums.seen_spread * sampling + left, sums.due_spread * sampling + left),
        np.hstack([grain, grain * sums.stake / sums.items]) / np.sqrt(2),
    )


def filled_in(sums: Sums, free: Totals) -> Totals:
    """Where the items with a truth cannot stand for the others: those count as they are, the others as expected."""
    others = 1 - sums.truths / sums.items
    means = sums.means + sums.residuals + others * (free.means - sums.means)
    return Totals(sums.items, means, (others * free.spreads[0] + sums.open_spread,), np.sqrt(others) * free.grain)
