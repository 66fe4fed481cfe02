"""Readable conditions on one feature, and the best of them for given row statistics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._base.arrays import Bools, Floats, Ints
from ._bins import totals

PRICE = 8.0
"""What each further condition or bound must add to a slice's squared z-score. A further level costs half."""

_CUTS = 40
_MOST_LEVELS = 4


@dataclass(frozen=True)
class Condition:
    """above < feature <= up_to, or feature is one of some levels, or feature is missing.

    Attributes:
        feature: The column's index.
        text: The condition in words. It holds the user's names and levels as they are, unescaped.
        above, up_to: Bounds of a numeric feature; None leaves that side open.
        levels: Indices of a categorical feature's levels.
        missing: Whether the condition is that the feature is NaN.
    """

    feature: int
    text: str
    above: float | None = None
    up_to: float | None = None
    levels: tuple[int, ...] = ()
    missing: bool = False

    def holds(self, features: Floats) -> Bools:
        """Which rows of an (n, features) matrix meet the condition."""
        column = features[:, self.feature]
        if self.missing:
            return np.asarray(np.isnan(column))
        if self.levels:
            return np.isin(column, self.levels)
        low = -np.inf if self.above is None else self.above
        return np.asarray((column > low) & (column <= (np.inf if self.up_to is None else self.up_to)))


def meet(conditions: Sequence[Condition], features: Floats) -> Bools:
    """Which rows meet all the conditions."""
    return np.asarray(np.logical_and.reduce([condition.holds(features) for condition in conditions]))


def surcharge(condition: Condition) -> float:
    """The price of a condition's second bound or further levels."""
    two_sided = condition.above is not None and condition.up_to is not None
    return PRICE * two_sided + PRICE / 2 * len(condition.levels[1:])


class Column:
    """A feature cut into a few cells, the last of which holds its gaps."""

    def __init__(self, index: int, values: Floats, name: str, levels: Sequence[str] | None) -> None:
        self._index, self._name, self._levels = index, name, levels
        gaps = np.isnan(values)
        self._cuts = _round_cuts(values[~gaps]) if levels is None else []
        self._n_cells = len(self._cuts) + 1 if levels is None else len(levels)
        cells = np.searchsorted(self._cuts, values) if levels is None else values
        self._cells = np.where(gaps, self._n_cells, cells).astype(np.int64)
        self._starts, self._stops = np.triu_indices(len(self._cuts) + 2, 1)

    def best(self, rows: Ints, statistics: Floats, merit: Callable[[Floats], Floats]) -> list[tuple[float, Condition]]:
        """The best condition of each form, with its merit less its surcharge.

        `statistics` is (k, len(rows)); the second sums the residuals and the third their variance.
        `merit` scores (k, candidates) sums of them.
        """
        cells = self._cells[rows]
        sums = np.array([totals(cells, statistic, self._n_cells + 1) for statistic in statistics])
        found = [(float(merit(sums[:, -1:])[0]), Condition(self._index, f"{self._name} is missing", missing=True))]
        if self._n_cells:
            found += (self._ranges if self._levels is None else self._sets)(sums[:, :-1], merit)
        return [(value, condition) for value, condition in found if np.isfinite(value)]

    def _ranges(self, sums: Floats, merit: Callable[[Floats], Floats]) -> list[tuple[float, Condition]]:
        running = np.cumsum(np.pad(sums, ((0, 0), (1, 0))), axis=1)
        has_low, has_high = self._starts > 0, self._stops < self._n_cells
        merits = merit(running[:, self._stops] - running[:, self._starts]) - PRICE * (has_low & has_high)
        found = []
        for form in (~has_low, has_low & ~has_high, has_low & has_high):
            if form.any():
                at = np.flatnonzero(form)[merits[form].argmax()]
                above = self._cuts[self._starts[at] - 1] if has_low[at] else None
                up_to = self._cuts[self._stops[at] - 1] if has_high[at] else None
                found.append((float(merits[at]), Condition(self._index, self._words(above, up_to), above, up_to)))
        return found

    def _words(self, above: float | None, up_to: float | None) -> str:
        if up_to is None:
            return f"{self._name} is present" if above is None else f"{self._name} > {_number(above)}"
        return f"{'' if above is None else _number(above) + ' < '}{self._name} <= {_number(up_to)}"

    def _sets(self, sums: Floats, merit: Callable[[Floats], Floats]) -> list[tuple[float, Condition]]:
        assert self._levels is not None
        singles = merit(sums)
        sets = [np.array([level]) for level in np.argsort(-singles, kind="stable")[:3]]
        by_gap = np.argsort(sums[1] / (sums[2] + 1), kind="stable")
        by_gap = by_gap[sums[0, by_gap] > 0]
        for size in range(2, min(_MOST_LEVELS, len(by_gap) - 1) + 1):
            sets += [np.sort(by_gap[:size]), np.sort(by_gap[-size:])]
        merits = merit(np.column_stack([sums[:, chosen].sum(axis=1) for chosen in sets]))
        merits -= PRICE / 2 * np.array([len(chosen) - 1 for chosen in sets])
        found = []
        for at in np.argsort(-merits, kind="stable")[:3]:
            names = [str(self._levels[level]) for level in sets[at]]
            text = f"{self._name} = {names[0]}" if len(names) == 1 else f"{self._name} in {{{', '.join(names)}}}"
            found.append((float(merits[at]), Condition(self._index, text, levels=tuple(sets[at].tolist()))))
        return found


def _number(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def _round_cuts(values: Floats) -> list[float]:
    """Cuts near evenly spaced quantiles, each with as few digits as keep it near."""
    ordered = np.sort(values)
    if len(ordered) == 0:
        return []
    distinct = np.unique(ordered)
    if len(distinct) <= _CUTS:
        lows, following = distinct[:-1], distinct[1:]
    else:
        places = np.arange(1, _CUTS) / _CUTS
        lows, highs = (ordered[((places + side / _CUTS) * len(ordered)).astype(np.int64)] for side in (-0.2, 0.2))
        following = distinct[np.minimum(distinct.searchsorted(highs, "right"), len(distinct) - 1)]
    spans = zip(lows, following, strict=True)
    return sorted({_shortest(float(low), float(high)) for low, high in spans if low < high})


def _shortest(low: float, high: float) -> float:
    """A number with few significant digits from `low` up to, but not including, `high`."""
    roundings = (float(f"{value:.{digits}g}") for digits in range(1, 18) for value in (low, low / 2 + high / 2))
    return next(rounded for rounded in roundings if low <= rounded < high)
