"""Metrics as functions of totals, with intervals by the delta method."""

from dataclasses import dataclass

import numpy as np

from .._base.arrays import Bools, Floats
from ..stats._intervals import critical_value
from ._outlook import COST, RIGHT, by_class
from ._totals import Totals

RATIOS = {"precision": (1, 1, 0), "recall": (1, 0, 1), "f1": (2, 1, 1)}
"""Each is its hits over its hits, false alarms and misses, counted so many times."""

_PRESENT = 0.5


@dataclass(frozen=True)
class Figures:
    """Values with the variance of their distance from the real ones. NaN where a metric is not defined."""

    value: Floats
    variance: Floats
    is_rate: bool = True

    def interval(self, reach: float | None = None) -> tuple[Floats, Floats]:
        """Out to so many standard errors, and for a rate at least as far as Wilson's interval with this variance.

        Wilson's allows for the long tail of rare mistakes. Alone it never reaches 100%, which real rates often do.
        """
        reach, error = critical_value(np.inf) if reach is None else reach, np.sqrt(self.variance)
        low, high = self.value - reach * error, self.value + reach * error
        if not self.is_rate:
            return low, high
        margin = np.clip(error, 1e-15, 0.5)
        rate = np.clip(self.value, margin, 1 - margin)
        pull = reach**2 * self.variance / (rate * (1 - rate))
        centre = (self.value + pull / 2) / (1 + pull)
        half = np.sqrt(pull * self.value * (1 - self.value) + pull**2 / 4) / (1 + pull)
        return np.minimum(low, centre - half).clip(min=0), np.maximum(high, centre + half).clip(max=1)

    def differs(self, other: "Figures", reach: float) -> Bools:
        """Whether the interval for the difference of two independent estimates leaves out 0 (Newcombe 1998)."""
        (low, high), (other_low, other_high) = self.interval(reach), other.interval(reach)
        gap = self.value - other.value
        down, up = (
            np.hypot(self.value - low, other_high - other.value),
            np.hypot(high - self.value, other.value - other_low),
        )
        return np.asarray((gap > down + 1e-9) | (-gap > up + 1e-9))


def shares(totals: Totals, columns: int | slice = slice(None)) -> Figures:
    """Counts, as shares of the items."""
    spread = np.maximum(np.max([each[:, columns] for each in totals.spreads], axis=0), 0)
    shape = (-1, *[1] * (spread.ndim - 1))
    items, grain = totals.items.reshape(shape), totals.grain[:, 0].reshape(shape)
    return Figures(np.clip(totals.means[:, columns] / items, 0, 1), (spread + grain**2) / items**2)


def accuracy(totals: Totals) -> Figures:
    return shares(totals, RIGHT)


def cost(totals: Totals, swing: float, spent: Floats) -> Figures:
    """The mean cost, with what was `spent` on reviews. One mistake can change it by `swing` times the stake."""
    spread, items = np.maximum(np.max([each[:, COST] for each in totals.spreads], axis=0), 0), totals.items[:, 0]
    variance = (spread + (swing * totals.grain[:, 1]) ** 2) / items**2
    return Figures((totals.means[:, COST] + spent) / items, variance, is_rate=False)


def ratio(totals: Totals, name: str) -> tuple[Figures, Figures]:
    """A metric of each class, (groups, classes), and its plain mean over the classes that are present."""
    hit, alarm, miss = by_class(totals.means.round(9))
    said = np.maximum(hit + alarm, 0)
    hit = np.clip(hit, 0, said)
    a, b, c = RATIOS[name]
    whole = a * hit + b * (said - hit) + c * np.maximum(miss, 0)
    present = whole >= _PRESENT
    whole = np.where(present, whole, np.inf)
    value = a * hit / whole
    h, f, m = a * (1 - value) / whole, -b * value / whole, -c * value / whole
    imagined = totals.grain[:, :1] ** 2 * np.maximum(np.maximum(h**2, f**2), m**2)

    each, mean, count = np.zeros(value.shape), np.zeros(len(value)), np.maximum(present.sum(axis=1), 1)
    for spread in totals.spreads:
        hh, ff, mm, hf, hm, fm = by_class(spread, 6)
        of_said, of_missed = np.maximum(h * h * hh + f * f * ff + 2 * h * f * hf, 0), np.maximum(m * m * mm, 0)
        each = np.maximum(each, of_said + of_missed + 2 * m * (h * hm + f * fm))
        # One class's false alarm is another's miss. Taking the two as fully correlated needs no sum for each pair.
        mean = np.maximum(mean, (np.sqrt(of_said.sum(axis=1)) + np.sqrt(of_missed.sum(axis=1))) ** 2)
    return (
        Figures(np.where(present, value, np.nan), each + imagined),
        Figures(
            np.where(present.any(axis=1), value.sum(axis=1) / count, np.nan), (mean + imagined.max(axis=1)) / count**2
        ),
    )
