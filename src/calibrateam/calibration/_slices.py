"""The worst-calibrated slices: a beam search over conditions on the features, confirmed on clusters it did not see."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import InitVar, dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .._base.arrays import Bools, Floats, Ints
from .._base.options import as_level, as_whole
from ..stats._bins import totals
from ..stats._cluster_intervals import effective_count
from ..stats._folds import assign_folds
from ._inputs import FeatureReader, as_event, as_seeded_clusters, as_shares
from ._significance import SLOPE_LOGIT_LIMIT, EventRows, GroupCalibration, adjust, design_effects, null_logits

_PENALTY = 8.0
"""What each further condition or bound must add to a slice's squared z-score. A further level costs half."""

_CUTS = 40
_MOST_LEVELS = 4

_BEAM_WIDTH = 12
_LEAST_QUALITY = 9.0
_SLOPE_PENALTY = 4.0
"""A slope counts only beyond this squared z-score, so that its noise does not blur a slice with a plain gap."""

_MOST_ROWS = 200_000


@dataclass(frozen=True)
class SliceCondition:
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


_Conditions: TypeAlias = tuple[SliceCondition, ...]


def _meet(conditions: Sequence[SliceCondition], features: Floats) -> Bools:
    """Which rows meet all the conditions."""
    return np.asarray(np.logical_and.reduce([condition.holds(features) for condition in conditions]))


def _extra_penalty(condition: SliceCondition) -> float:
    """The penalty for a condition's second bound or further levels."""
    two_sided = condition.above is not None and condition.up_to is not None
    return _PENALTY * two_sided + _PENALTY / 2 * len(condition.levels[1:])


class _BinnedFeature:
    """A feature cut into a few cells, the last of which holds its gaps."""

    def __init__(self, index: int, values: Floats, name: str, levels: Sequence[str] | None) -> None:
        self._index, self._name, self._levels = index, name, levels
        gaps = np.isnan(values)
        self._cuts = _round_cuts(values[~gaps]) if levels is None else []
        self._n_cells = len(self._cuts) + 1 if levels is None else len(levels)
        cells = np.searchsorted(self._cuts, values) if levels is None else values
        self._cells = np.where(gaps, self._n_cells, cells).astype(np.int64)
        self._starts, self._stops = np.triu_indices(len(self._cuts) + 2, 1)

    def best(
        self, rows: Ints, statistics: Floats, quality: Callable[[Floats], Floats]
    ) -> list[tuple[float, SliceCondition]]:
        """The best condition of each form, with its quality less its extra penalty.

        `statistics` is (k, len(rows)); the second sums the residuals and the third their variance.
        `quality` scores (k, candidates) sums of them.
        """
        cells = self._cells[rows]
        sums = np.array([totals(cells, statistic, self._n_cells + 1) for statistic in statistics])
        found = [
            (float(quality(sums[:, -1:])[0]), SliceCondition(self._index, f"{self._name} is missing", missing=True))
        ]
        if self._n_cells:
            found += (self._ranges if self._levels is None else self._sets)(sums[:, :-1], quality)
        return [(value, condition) for value, condition in found if np.isfinite(value)]

    def _ranges(self, sums: Floats, quality: Callable[[Floats], Floats]) -> list[tuple[float, SliceCondition]]:
        running = np.cumsum(np.pad(sums, ((0, 0), (1, 0))), axis=1)
        has_low, has_high = self._starts > 0, self._stops < self._n_cells
        qualities = quality(running[:, self._stops] - running[:, self._starts]) - _PENALTY * (has_low & has_high)
        found = []
        for form in (~has_low, has_low & ~has_high, has_low & has_high):
            if form.any():
                at = np.flatnonzero(form)[qualities[form].argmax()]
                above = self._cuts[self._starts[at] - 1] if has_low[at] else None
                up_to = self._cuts[self._stops[at] - 1] if has_high[at] else None
                found.append(
                    (float(qualities[at]), SliceCondition(self._index, self._words(above, up_to), above, up_to))
                )
        return found

    def _words(self, above: float | None, up_to: float | None) -> str:
        if up_to is None:
            return f"{self._name} is present" if above is None else f"{self._name} > {_number(above)}"
        return f"{'' if above is None else _number(above) + ' < '}{self._name} <= {_number(up_to)}"

    def _sets(self, sums: Floats, quality: Callable[[Floats], Floats]) -> list[tuple[float, SliceCondition]]:
        assert self._levels is not None
        singles = quality(sums)
        sets = [np.array([level]) for level in np.argsort(-singles, kind="stable")[:3]]
        by_gap = np.argsort(sums[1] / (sums[2] + 1), kind="stable")
        by_gap = by_gap[sums[0, by_gap] > 0]
        for size in range(2, min(_MOST_LEVELS, len(by_gap) - 1) + 1):
            sets += [np.sort(by_gap[:size]), np.sort(by_gap[-size:])]
        qualities = quality(np.column_stack([sums[:, chosen].sum(axis=1) for chosen in sets]))
        qualities -= _PENALTY / 2 * np.array([len(chosen) - 1 for chosen in sets])
        found = []
        for at in np.argsort(-qualities, kind="stable")[:3]:
            names = [str(self._levels[level]) for level in sets[at]]
            text = f"{self._name} = {names[0]}" if len(names) == 1 else f"{self._name} in {{{', '.join(names)}}}"
            found.append((float(qualities[at]), SliceCondition(self._index, text, levels=tuple(sets[at].tolist()))))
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


def _row_statistics(outcome: Floats, score: Floats, weights: Floats, clusters: Ints) -> Floats:
    """Per row: 1, the residual and its variance, and their products with the logit that a slope needs."""
    weights = weights / weights.mean()
    logits = null_logits(score).clip(-SLOPE_LOGIT_LIMIT, SLOPE_LOGIT_LIMIT)
    residual = weights * (outcome - score)
    variance = weights**2 * score * (1 - score) * design_effects(weights, outcome - score, clusters)
    return np.array(
        [np.ones(len(score)), residual, variance, residual * logits, variance * logits, variance * logits**2]
    )


def _departures(sums: Floats) -> tuple[Floats, Floats]:
    """(shift, slope) of the logit, and the information in each, shrunk by about one observation."""
    _, residual, variance, by_logit, first, second = sums
    centre = first / (variance + 1e-12)
    information = np.array([variance + 0.25, np.maximum(second - centre * first, 0) + 4])
    return np.array([residual, by_logit - centre * residual]) / information, information


@dataclass(frozen=True)
class _BeamSearch:
    """Finds slices one after another, each among the rows that the earlier ones left."""

    features: Floats
    columns: list[_BinnedFeature]
    statistics: Floats
    min_rows: int

    def run(self, max_slices: int, max_conditions: int) -> list[tuple[SliceCondition, ...]]:
        found: list[tuple[SliceCondition, ...]] = []
        rows = np.arange(len(self.features))
        while len(found) < max_slices and len(rows) and (conditions := self._best(rows, max_conditions)):
            found.append(conditions)
            rows = rows[~_meet(conditions, self.features)[rows]]
        return found

    def _best(self, rows: Ints, max_conditions: int) -> tuple[SliceCondition, ...]:
        overall = _departures(self.statistics[:, rows].sum(axis=1, keepdims=True))[0]

        def quality(sums: Floats) -> Floats:
            departures, information = _departures(sums)
            shift, slope = information * (departures**2 - overall**2)
            excess = shift + np.maximum(slope - _SLOPE_PENALTY, 0)
            # Rounding keeps the order of a sum from choosing between two names for the same rows.
            return np.where(sums[0] >= self.min_rows, excess.round(6), -np.inf)

        best: tuple[float, tuple[SliceCondition, ...]] = _LEAST_QUALITY, ()
        beam: list[tuple[float, tuple[SliceCondition, ...]]] = [(0.0, ())]
        for _ in range(max_conditions):
            children: dict[tuple[SliceCondition, ...], float] = {}
            for _, parent in beam:
                for value, child in self._refine(parent, rows, quality):
                    children[child] = max(value, children.get(child, -np.inf))
            beam = sorted(((value, child) for child, value in children.items()), key=lambda pair: -pair[0])[
                :_BEAM_WIDTH
            ]
            best = max([best, *beam], key=lambda pair: pair[0])
        # A bound that was chosen first was chosen without the other conditions, so each gets a second turn.
        for feature in [condition.feature for condition in best[1]]:
            others = tuple(condition for condition in best[1] if condition.feature != feature)
            best = max([best, *self._refine(others, rows, quality)], key=lambda pair: pair[0])
        return best[1]

    def _refine(
        self, parent: tuple[SliceCondition, ...], rows: Ints, quality: Callable[[Floats], Floats]
    ) -> Iterator[tuple[float, tuple[SliceCondition, ...]]]:
        """The best ways to add a condition on a feature that the parent does not use."""
        if parent:
            rows = rows[_meet(parent, self.features)[rows]]
        statistics = self.statistics.take(rows, axis=1)
        cost = sum(_PENALTY + _extra_penalty(condition) for condition in parent)
        for index, column in enumerate(self.columns):
            if all(condition.feature != index for condition in parent):
                for value, condition in column.best(rows, statistics, quality):
                    yield value - cost, tuple(sorted((*parent, condition), key=lambda each: each.feature))


class _TestedSlice(NamedTuple):
    conditions: _Conditions
    result: GroupCalibration


@dataclass(frozen=True)
class Slice:
    """The rows that meet a few conditions on the features.

    Attributes:
        description: The conditions in words. It holds the features' names and levels as they are, unescaped.
        held_out: The slice's calibration on the clusters that the search did not see.
    """

    description: str
    held_out: GroupCalibration
    _conditions: InitVar[_Conditions]
    _read: InitVar[Callable[[ArrayLike], Floats]]

    def __post_init__(self, _conditions: _Conditions, _read: Callable[[ArrayLike], Floats]) -> None:
        # Kept out of the fields, so that `dataclasses.asdict` gives plain data.
        vars(self)["_rule"] = _conditions, _read

    def holds(self, features: ArrayLike) -> Bools:
        """Which rows are in the slice, given features like those that were searched."""
        conditions, read = vars(self)["_rule"]
        return _meet(conditions, read(features))


@dataclass(frozen=True)
class SliceSearch:
    """What a search found.

    Attributes:
        confirmed: The slices that stayed significant on held-out clusters, in the order they were found.
        unconfirmed: The candidates that did not. They are no evidence of anything.
    """

    confirmed: tuple[Slice, ...]
    unconfirmed: tuple[Slice, ...]


def search_slices(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    matrix: Floats,
    *,
    names: Sequence[str],
    levels: Sequence[Sequence[str] | None],
    read: Callable[[ArrayLike], Floats] = np.asarray,
    max_slices: int = 5,
    max_conditions: int = 3,
    min_rows: int = 30,
    sample_weight: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> SliceSearch:
    """`metrics.worst_slices` on features that `read` has turned into numbers, with NaN for a gap.

    `levels` holds each feature's categories, in the order of their codes, or None if it is numeric.
    """
    outcome, score = as_event(y_true, y_prob)
    weights = as_shares(sample_weight, len(score))
    units = as_seeded_clusters(clusters, outcome, score, weights, np.nan_to_num(matrix, nan=np.inf))

    rows = np.flatnonzero(weights > 0)
    rows = rows[np.lexsort((outcome[rows], score[rows], weights[rows], units[rows]))]
    # A very large log lends the search a smaller part, which leaves more to confirm with.
    n_folds = max(5, 3 * len(rows) // _MOST_ROWS)
    folds = assign_folds(units[rows], n_folds, seed)
    ranked: list[tuple[int, _TestedSlice]] = []
    for searching in (folds < 3, folds >= n_folds - 3):
        seen, held = rows[searching], rows[~searching]
        if len(seen) and len(held):
            columns = [_BinnedFeature(at, matrix[seen, at], name, levels[at]) for at, name in enumerate(names)]
            statistics = _row_statistics(outcome[seen], score[seen], weights[seen], units[seen])
            candidates = _BeamSearch(matrix[seen], columns, statistics, min_rows).run(max_slices, max_conditions)
            sample = EventRows(outcome[held], score[held], weights[held], units[held])
            ranked += enumerate(_confirm(candidates, matrix[held], sample, level))
    ranked.sort(key=lambda pair: (not pair[1].result.significant, pair[0], pair[1].result.p_value))
    kept = _distinct([each for _, each in ranked], matrix[rows])[:max_slices]
    slices = [Slice(str(result.group), result, conditions, read) for conditions, result in kept]
    return SliceSearch(
        confirmed=tuple(each for each in slices if each.held_out.significant),
        unconfirmed=tuple(each for each in slices if not each.held_out.significant),
    )


def _confirm(candidates: list[_Conditions], features: Floats, sample: EventRows, level: float) -> list[_TestedSlice]:
    results, left = {}, np.ones(len(features), bool)
    for conditions in candidates:
        inside = _meet(conditions, features)
        if inside.any():
            words = " and ".join(condition.text for condition in conditions)
            result = sample.measure(np.flatnonzero(inside), "slice", words, level)
            # Where the scores are miscalibrated everywhere, any slice at all would pass that test alone.
            p_value = max(result.p_value, _contrast_p(sample, inside & left, ~inside & left))
            results[conditions] = replace(result, p_value=p_value)
        left &= ~inside
    return list(map(_TestedSlice, results, adjust(list(results.values()), level, families=2)))


def _contrast_p(sample: EventRows, inside: Bools, outside: Bools) -> float:
    """P-value for a gap or a slope that goes further, in its own direction, inside than outside."""
    if not (inside.any() and outside.any()):
        return 1.0
    (own, own_errors), (other, other_errors) = (_gap_and_slope(sample, rows) for rows in (inside, outside))
    errors = np.array([np.linalg.norm(totals(sample.clusters, each)) for each in own_errors - other_errors])
    z_scores = np.sign(own) * (own - other) / np.maximum(errors, 1e-9)
    count = min(effective_count(totals(sample.clusters, sample.weights * rows)) for rows in (inside, outside))
    # A slope rests on the rows with extreme logits, so its variance has about a third of the degrees of freedom.
    tails = special.stdtr(np.maximum([count - 2, count / 3], 1), -z_scores * np.sqrt(max(1 - 2 / count, 0)))
    return min(1.0, 2 * float(tails.min()))


def _gap_and_slope(sample: EventRows, rows: Bools) -> tuple[Floats, Floats]:
    """The least-squares line of some rows' residuals on their logits, and each row's part in its errors."""
    shares = sample.weights * rows / (sample.weights @ rows)
    logits = null_logits(sample.score).clip(-SLOPE_LOGIT_LIMIT, SLOPE_LOGIT_LIMIT)
    logits -= shares @ logits
    coefficients = shares * np.array([np.ones(len(logits)), logits / (shares @ logits**2 + 1e-3)])
    residual = sample.outcome - sample.score
    line = coefficients @ residual
    return line, coefficients * (residual - line[0] - line[1] * logits)


def _distinct(slices: list[_TestedSlice], features: Floats) -> list[_TestedSlice]:
    """Drop each slice that overlaps an earlier one in at least half of the smaller."""
    kept: list[tuple[_TestedSlice, Bools]] = []
    for found in slices:
        inside = _meet(found.conditions, features)
        if all(2 * (inside & other).sum() < min(inside.sum(), other.sum()) for _, other in kept):
            kept.append((found, inside))
    return [found for found, _ in kept]


def worst_slices(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    features: ArrayLike,
    *,
    max_slices: int = 5,
    max_conditions: int = 3,
    min_rows: int = 30,
    sample_weight: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> SliceSearch:
    """Find slices of the features in which the scores are worse calibrated than they are overall.

    A beam search on 60% of the clusters maximises the squared z-scores of a slice's gap and logit slope,
    less what the overall miscalibration would give them. The rows of each slice are set aside before the
    next is sought. On the other clusters a candidate must then both fail `calibration_test` and be further
    off than the rows outside it; its p-value is the larger of the two, with Holm's correction. This is done
    for two splits that hold out different clusters, each at half the level, so scores that are calibrated,
    or equally wrong everywhere, yield a confirmed slice with a chance of at most about 1 - level.

    Args:
        y_true: (n,) class indices.
        y_prob: (n,) probabilities of class 1, or (n, classes), which means top-label confidence.
        features: A data frame, or an (n, features) matrix whose columns are called x0, x1, ... Text columns are
            categories, and gaps are allowed.
        max_slices, max_conditions: The most candidates, and the most features in each.
        min_rows: The fewest searched rows in a candidate.
        sample_weight: (n,) weights. Only their ratios matter.
        clusters: (n,) ids. Rows that share one stay on one side.
        level: Confidence level of the intervals, and 1 less the chance of a false alarm.
        seed: Decides the split. Trying several and keeping the best voids the guarantee.

    >>> site = list("ABCD") * 100
    >>> y = [1, 1, 0, 1, 0, 1, 1, 0] * 50
    >>> search = worst_slices(y, [0.5] * 400, site)
    >>> [(found.description, round(found.held_out.gap, 2)) for found in search.confirmed]
    [('x0 = B', 0.5)]
    """
    reader, matrix = FeatureReader.learn(features, len(as_event(y_true, y_prob)[1]))
    return search_slices(
        y_true,
        y_prob,
        matrix,
        names=[feature.name for feature in reader.features],
        levels=[feature.levels for feature in reader.features],
        read=reader.read,
        max_slices=as_whole(max_slices, "max_slices", 1),
        max_conditions=as_whole(max_conditions, "max_conditions", 1, 100),
        min_rows=as_whole(min_rows, "min_rows", 1),
        sample_weight=sample_weight,
        clusters=clusters,
        level=as_level(level),
        seed=as_whole(seed, "seed"),
    )
