"""What a tally of all the items shows: each group's figures, where they change, and the reasons to distrust them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy.special import ndtri

from .._base.arrays import Bools, Floats
from .._base.stored import Stored
from ..data import in_natural_order
from ..stats._intervals import Interval
from ..teaming._design import FEWEST_TRUTHS
from ._forecasts import ASKED
from ._inference import (
    RATIOS,
    EstimatedTotals,
    MetricValues,
    Rectifier,
    class_ratio,
    class_share,
    class_variance,
    design_effect,
    filled_in,
    label_free,
    mean_cost,
    prediction_powered,
    share_of_items,
    with_those_out_of_reach,
)
from ._outcomes import RIGHT, OutcomeSums, by_class, cost_range, n_outcomes, products
from ._prevalence import FEWEST_FOR_PREVALENCE, TruthSampling, power_tuned, truths_for_width
from ._reference import FittedReference
from ._shift import FALSE_ALARMS, Shift, ShiftTests, differs
from ._tally import (
    CONFIDENCE,
    DISPUTED,
    DISPUTED_TRUTHS,
    NO_TIME,
    PASSED_OVER,
    REVIEWED,
    REVIEWED_CONFIDENCE,
    REVIEWS,
    SAME_ID,
    SAME_ITEM,
    SPENT,
    SQUARED_CONFIDENCE,
    STOOD_FOR,
    TO_ASK,
    UNCHOSEN,
    UNREVIEWED_TRUTHS,
    WAITING,
    WEIGHTED_REVIEWED,
    WITH_REVIEW_PROB,
    GroupKey,
    GroupSums,
    Monitor,
    Tally,
)

Basis: TypeAlias = Literal["label-free", "corrected", "realised"]
"""What an estimate rests on: the scores alone, those and some truth, or the truth of every item."""

_CELLS_AT_ONCE = 3_000_000
_FEWEST_ALIKE = 100
_FEWEST_AT_A_STAGE = 20
_FEWEST_DEPARTURES = 10
_FALSE_NEWS = 0.02
_CLEAR_ERRORS = 4
_LEAST_SURPRISE = 0.01


class MetricEstimate(Stored):
    """One metric, with 95% intervals for its real value on the same items. None where it cannot be told."""

    estimate: float | None
    """The best that is known, on the items' basis."""
    low: float | None
    high: float | None
    label_free: float | None
    """What the scores and the reference say, whatever truth the new items have."""
    label_free_low: float | None
    label_free_high: float | None
    realised: float | None

    @classmethod
    def of(cls, values: Floats) -> Self:
        """From the fields in their order, with NaN for None."""
        return cls(**{name: None if x != x else x for name, x in zip(cls.model_fields, values.tolist(), strict=True)})

    @property
    def best(self) -> Interval | None:
        return _interval(self.estimate, self.low, self.high)

    @property
    def without_labels(self) -> Interval | None:
        return _interval(self.label_free, self.label_free_low, self.label_free_high)


def _interval(estimate: float | None, low: float | None, high: float | None) -> Interval | None:
    return None if estimate is None or low is None or high is None else Interval(estimate=estimate, low=low, high=high)


class SliceEstimate(Stored):
    """The figures of some of the new items."""

    n_items: int
    n_effective: float
    """The items over their clusters' size, weighted by size. Without clusters, `n_items`."""
    n_truths: int
    n_reviewed: int
    n_to_ask: float
    basis: Basis
    contradicted: bool
    """Whether the truth that has arrived is at odds with the label-free figures."""
    metrics: dict[str, MetricEstimate]

    @property
    def error(self) -> Interval:
        error = self.metrics["error"].best
        assert error is not None
        return error

    def is_over(self, budget: float | None) -> bool:
        """Whether the reviews exceed a budget by more than a tenth, and more than chance explains."""
        if budget is None:
            return False
        slack = max(0.1 * budget, 3.5 * math.sqrt(budget * (1 - budget) / self.n_items))
        return (self.n_reviewed + self.n_to_ask) / self.n_items > budget + slack


@dataclass(frozen=True)
class Contradiction:
    """A metric that the truth puts further from its label-free value than chance explains."""

    metric: str
    with_truth: float
    label_free: float


@dataclass(frozen=True)
class ErrorTrend:
    """Where the error is clearly different, as places among the chunks and groups. None where it is not."""

    change: tuple[int, int] | None
    """The first and the last dated chunk."""
    worst_chunk: int | None
    """One that is worse even than the worse end of that change."""
    worst_group: int | None


@dataclass(frozen=True)
class Departure:
    """How the reviews in a log differ from those that the policy's stored cutoff asks for."""

    n_unchosen: int
    """Reviewed items that it does not ask about, apart from those logged as drawn at random."""
    n_passed_over: int
    """Items that it asks about, and that neither have a review nor wait for one."""
    is_large: bool
    """Whether either is over a third of the reviews, which is more than exploring or a fixed budget accounts for."""
    is_unfinished: bool
    """Whether it is large only by those passed over, as where the budget was smaller or the queue is half reviewed."""

    @classmethod
    def of(cls, counts: Floats) -> Self:
        unchosen, passed_over = round(counts[UNCHOSEN]), round(counts[PASSED_OVER])
        most = max(float(counts[REVIEWED] + counts[TO_ASK]) / 3, _FEWEST_DEPARTURES)
        is_large = max(unchosen, passed_over) > most
        return cls(unchosen, passed_over, is_large, is_large and unchosen <= most and not counts[TO_ASK])


@dataclass(frozen=True)
class Prevalences:
    """Each class's share of some groups of items."""

    figures: Floats
    """(groups, classes, the fields of a MetricEstimate)."""
    basis: list[Basis]
    """A group's shares can be corrected by fewer truths than its other metrics."""
    width: float
    truths_needed: Floats
    """(groups, classes): how many in all, drawn at random, would give an interval of that width."""

    @classmethod
    def joined(cls, parts: "Sequence[Prevalences]") -> Self:
        figures, needed = (np.concatenate([getattr(p, name) for p in parts]) for name in ("figures", "truths_needed"))
        return cls(figures, [basis for part in parts for basis in part.basis], parts[0].width, needed)

    def contradicted(self) -> Bools:
        """(groups, classes): where the truths put a share further from the label-free one than chance explains.

        The two intervals must lie apart even when they are widened to allow for every group and class.
        """
        best, low, high, free, free_low, free_high = np.moveaxis(self.figures[..., :6], -1, 0)
        reach = np.where(best > free, best - low + free_high - free, high - best + free - free_low)
        widening = ndtri(FALSE_ALARMS / 2 / best.size) / ndtri(0.025)
        return np.asarray(np.abs(best - free) > np.maximum(widening * reach, _LEAST_SURPRISE))


@dataclass(frozen=True)
class EstimateFindings:
    overall: SliceEstimate
    chunks: dict[int, SliceEstimate]
    """By the chunk's number or starting time, in order."""
    groups: dict[tuple[str, str | None], SliceEstimate]
    """By column and value."""
    by_class: dict[str, dict[str, MetricEstimate]]
    prevalence: Prevalences
    """Of all items; then of each chunk, if there are several; then of each group."""
    sampling: TruthSampling
    """How the items came to have a truth, as far as the tally shows."""
    n_out_of_reach: int
    """Items that had no chance of a truth under the sampling that the tally assumed."""
    confusion: Floats | None
    """(classes, actions, the fields of a MetricEstimate), in items. None where there are too many cells."""
    trend: ErrorTrend
    shift: Shift
    departure: Departure
    contradiction: Contradiction | None
    """The first over all items."""
    uneven_truth: bool
    """Whether some chunks have much more truth than others, as when truth comes late."""
    unrepresentative_truth: bool
    """Whether the items with a truth, weighted, are clearly unlike the others in their confidence or their reviews."""
    uneven_columns: list[str]
    """Those in which some groups have much more truth than others, and no chances say so."""
    n_in_reference: int
    """Items that the reference holds too, if they are enough to matter."""
    few_reference_votes: bool
    """Whether many items are at a stage of review of which the reference has few."""
    versions: list[str]
    """Of the model, as the items name them."""
    rare_classes: bool
    """Whether a tenth of the classes have under ten items in a chunk, or in the reference."""


def conclude(monitor: Monitor, reference: FittedReference | None, tally: Tally, width: float) -> EstimateFindings:
    """`width` is the one that is wanted of an interval for a class's prevalence."""
    numbers = sorted(int(number or 0) for column, number in tally.groups if column is None)
    chunk_keys: list[GroupKey] = [(None, number) for number in numbers]
    group_keys = list(_group_keys(tally, monitor.chunking.by))
    sums = monitor.unpacked(np.asarray(sum(tally.groups[key] for key in chunk_keys))[None])

    def is_uneven(keys: Iterable[GroupKey], *, ordered: bool) -> bool:
        parts = [monitor.unpacked(tally.groups[key][None]).outcomes for key in keys]
        return _is_uneven(parts, sums.outcomes, ordered=ordered)

    uneven = is_uneven(chunk_keys, ordered=True)
    n_shift_tests = len(numbers) + (len(numbers) > 1)
    n_tests = n_shift_tests + len(group_keys)
    shares = np.asarray(sum(tally.prevalence.get(key, np.zeros(0)) for key in chunk_keys))[None]
    whole = _Estimation(monitor, reference, sums, shares, uneven, n_tests)

    def estimates(keys: Sequence[GroupKey], uneven: bool) -> Iterator[_Estimation]:
        step = max(1, _CELLS_AT_ONCE // (monitor.width + 2 * shares.size))
        for start in range(0, len(keys), step):
            packed = np.array([tally.groups[key] for key in keys[start : start + step]])
            of_classes = np.array([tally.prevalence.get(key, ()) for key in keys[start : start + step]])
            yield _Estimation(monitor, reference, monitor.unpacked(packed), of_classes, uneven, n_tests)

    chunks, groups, tests, shift, prevalences = [], [], [], Shift(), [whole.prevalences(width)]
    for some in estimates(chunk_keys, False) if len(numbers) > 1 else [whole]:
        chunks += some.slices()
        if some is not whole:
            prevalences.append(some.prevalences(width))
        if reference is not None:
            tests.append(some.shift_tests(reference, n_shift_tests))
    if reference is not None:
        shift = reference.cells.shift(whole.shift_tests(reference, n_shift_tests), ShiftTests.joined(tests))
    for some in estimates(group_keys, uneven):
        groups += some.slices()
        prevalences.append(some.prevalences(width))
    [overall], counts = whole.slices(), sums.counts[0]
    overlaps = counts[SAME_ITEM] >= max(0.99 * counts[SAME_ID], 0.05 * overall.n_items, 10)
    return EstimateFindings(
        overall=overall,
        chunks=dict(zip(numbers, chunks, strict=True)),
        groups=dict(zip(group_keys, groups, strict=True)),
        by_class=whole.by_class(prevalences[0]),
        prevalence=Prevalences.joined(prevalences),
        sampling=_sampling(overall, counts),
        n_out_of_reach=round(sums.outcomes.out_of_reach.item()),
        confusion=None if tally.confusion is None else whole.confusion(tally.confusion),
        trend=_trend(overall, chunks, groups, last_dated=len(numbers) - 1 - (numbers[-1] == NO_TIME)),
        shift=shift,
        departure=Departure.of(counts),
        contradiction=whole.contradiction(),
        uneven_truth=uneven,
        unrepresentative_truth=bool(whole.unrepresentative()[0]) or _truths_follow_disputes(overall, counts),
        uneven_columns=[
            name
            for name in monitor.chunking.by
            if not uneven and is_uneven((key for key in group_keys if key[0] == name), ordered=False)
        ],
        n_in_reference=round(counts[SAME_ITEM]) if overlaps else 0,
        few_reference_votes=reference is not None and _few_votes(reference, sums),
        versions=list(in_natural_order(tally.versions)),
        rare_classes=_has_rare_classes(sums.outcomes, len(chunks), reference),
    )


def _sampling(overall: SliceEstimate, counts: Floats) -> TruthSampling:
    """Where only reviewed items have a truth, either one draw gave both, or the truths were drawn from the reviews.

    Logged chances tell which, by whether their inverses add up nearer to all items or to the reviewed ones. Without
    them, the reviews count as a random sample unless they have chances of their own or are plainly no such sample.
    """
    if counts[UNREVIEWED_TRUTHS] or not overall.n_truths or overall.n_reviewed == overall.n_items:
        return TruthSampling()
    if counts[STOOD_FOR]:
        after_review = counts[STOOD_FOR] ** 2 < overall.n_items * overall.n_reviewed
    else:
        after_review = counts[WITH_REVIEW_PROB] > 0 or _reviews_follow_confidence(overall, counts)
    rates = overall.n_truths / overall.n_reviewed, overall.n_reviewed / overall.n_items
    return TruthSampling(True, bool(after_review), *rates)


def _reviews_follow_confidence(overall: SliceEstimate, counts: Floats) -> bool:
    """Whether the reviewed items' mean confidence is further from that of all items than a random sample's would be."""
    n, n_reviewed = overall.n_items, overall.n_reviewed
    mean = counts[CONFIDENCE] / n
    variance = max(counts[SQUARED_CONFIDENCE] / n - mean**2, 1e-12) * (1 / n_reviewed - 1 / n) * n / overall.n_effective
    return bool(abs(counts[REVIEWED_CONFIDENCE] / n_reviewed - mean) > _CLEAR_ERRORS * math.sqrt(variance))


def _truths_follow_disputes(overall: SliceEstimate, counts: Floats) -> bool:
    """Whether, with no chances to say so, reviewed items get a truth more or less often where a vote dissents."""
    n, n_truths = overall.n_reviewed, overall.n_truths - counts[UNREVIEWED_TRUTHS]
    if counts[STOOD_FOR] or overall.basis != "corrected" or not _FEWEST_AT_A_STAGE <= n_truths < n:
        return False
    share = counts[DISPUTED] / n
    variance = share * (1 - share) * (1 / n_truths - 1 / n) * overall.n_items / overall.n_effective
    return bool(abs(counts[DISPUTED_TRUTHS] / n_truths - share) > max(_CLEAR_ERRORS * math.sqrt(variance), 0.02))


def _group_keys(tally: Tally, columns: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    for name in columns:
        levels = in_natural_order(str(level) for column, level in tally.groups if column == name and level is not None)
        yield from ((name, level) for level in (*levels, None) if (name, level) in tally.groups)


def _is_uneven(parts: Sequence[OutcomeSums], whole: OutcomeSums, *, ordered: bool) -> bool:
    """Whether the items with a truth, weighted, lie in other chunks or groups than those that they would stand for."""
    weights = np.array([each.weights[0, 0] for each in parts])
    others = np.array([each.represented[0, 0] for each in parts])
    if len(parts) == 1 or not weights.any() or not others.any():
        return False
    size, labelled_size = (each[0] for each in whole.cluster_sizes())
    sizes = weights.sum() ** 2 / whole.squared_weights[0] / labelled_size
    return bool(differs(weights[None], sizes, others, others.sum() / size[0], FALSE_ALARMS, ordered=ordered)[0])


def _few_votes(reference: FittedReference, whole: GroupSums) -> bool:
    common = whole.cells[0, reference.cells.grid.runs[0]] >= 0.02 * whole.outcomes.items[0]
    return bool((common & (reference.by_stage < _FEWEST_AT_A_STAGE))[ASKED:].any())


def _has_rare_classes(whole: OutcomeSums, n_chunks: int, reference: FittedReference | None) -> bool:
    hits, _, misses = by_class(whole.means)
    count = float(np.quantile(hits + misses, 0.1))
    return count / n_chunks < 10 or (reference is not None and count / whole.items.item() * reference.n_truths < 10)


def _standard_error(each: SliceEstimate) -> float:
    """How far luck moves the error from one such set of items to the next (Agresti and Coull 1998).

    A label-free interval is mostly the reference's uncertainty, which all chunks share, so it is not counted.
    """
    error, n = each.error, each.n_effective + 4
    rate = (error.estimate * each.n_effective + 2) / n
    return max(math.sqrt(rate * (1 - rate) / n), (error.high - error.low) / 4 * (each.basis == "corrected"))


def _z_score(one: SliceEstimate, other: SliceEstimate) -> float:
    """By how many standard errors the one is wrong more often."""
    return (one.error.estimate - other.error.estimate) / math.hypot(_standard_error(one), _standard_error(other))


def _trend(
    overall: SliceEstimate, chunks: list[SliceEstimate], groups: list[SliceEstimate], last_dated: int
) -> ErrorTrend:
    def worst(among: list[SliceEstimate], above: SliceEstimate) -> int | None:
        least = -ndtri(_FALSE_NEWS / max(len(among), 1))
        clear = (at for at, each in enumerate(among) if _z_score(each, overall) > least)
        at = max(clear, key=lambda at: among[at].error.estimate, default=None)
        return at if at is not None and _z_score(among[at], above) > 2 else None

    rise = _z_score(chunks[last_dated], chunks[0])
    if abs(rise) <= -ndtri(_FALSE_NEWS / 2):
        return ErrorTrend(None, worst(chunks, overall), worst(groups, overall))
    return ErrorTrend((0, last_dated), worst(chunks, chunks[last_dated if rise > 0 else 0]), worst(groups, overall))


def _with_interval(metric: MetricValues) -> Floats:
    return np.stack([metric.value, *metric.interval()], axis=-1)


def _rounded(values: Floats) -> Floats:
    """Ten digits hide the order in which batches were added."""
    unit = 10.0 ** (9 - np.floor(np.log10(np.maximum(np.nan_to_num(np.abs(values)), 0.1))))
    return np.asarray(np.round(values * unit) / unit + 0.0)


def _basis(*, realised: bool, corrected: bool) -> Basis:
    return "realised" if realised else "corrected" if corrected else "label-free"


class _Estimation:
    """The estimates for some groups at once. Each array has an entry for each.

    With `uneven` truth, the groups span chunks of which some have much more than others. Tests for a contradiction
    are corrected for `n_tests` groups in all. `shares` has each group's row of the monitor's `PrevalenceTally`.
    """

    def __init__(
        self,
        monitor: Monitor,
        reference: FittedReference | None,
        sums: GroupSums,
        shares: Floats,
        uneven: bool,
        n_tests: int,
    ) -> None:
        self._shares = None if monitor.prevalence is None else monitor.prevalence.unpacked(shares)
        self._monitor, self._reference, self._sums, self._uneven = monitor, reference, sums, uneven
        outcomes, self._n_tests = sums.outcomes, n_tests
        self._items, self._truths = outcomes.items[:, 0], outcomes.truths[:, 0]
        # Too few truths would only add noise, and those that were sure to arrive say nothing of other items.
        telling = (outcomes.weights[:, 0] > 0) | (self._truths == self._items) | uneven
        self._is_corrected = telling & (self._truths >= np.minimum(FEWEST_TRUTHS, self._items / 2))
        self._is_realised = (self._truths == self._items) & (sums.counts[:, TO_ASK] == 0)

        self._rectifier, dispersion, correlation = Rectifier.zero(outcomes), np.ones(1), None
        if reference is not None:
            cells, reweighting = reference.cells.grid.weighted, reference.reweighting
            self._rectifier = reweighting.rectifier(sums.cells[:, cells], sums.stakes[:, cells])
            dispersion, correlation = reweighting.dispersion, reweighting.correlation
        # Where nothing shows how alike the items of a cluster are, each cluster counts as one item.
        correlation = np.ones(n_outcomes(len(monitor.classes))) if correlation is None else correlation
        sizes = outcomes.cluster_sizes()
        self._effects = [design_effect(correlation, size) for size in sizes]
        self._effective_items, self._labelled_cluster_size = self._items / sizes[0][:, 0], sizes[1][:, 0]

        root, labelled_root = map(np.sqrt, self._effects)
        self._free_totals = free = label_free(outcomes, self._rectifier, products(root * dispersion))
        self._free = self._without_guesses(self._metrics(free))
        if uneven:
            self._with_truth = self._without_guesses(self._metrics(filled_in(outcomes, free)))
        else:
            powered = prediction_powered(outcomes, products(root), products(labelled_root), self._rectifier.covariances)
            self._with_truth = self._metrics(with_those_out_of_reach(powered, outcomes, free))

    def _metrics(self, totals: EstimatedTotals) -> dict[str, MetricValues]:
        """Those of single classes are under the metric's name and "_by_class"."""
        monitor, counts, items, k = self._monitor, self._sums.counts, self._items, self._monitor.positive
        accuracy = share_of_items(totals, RIGHT)
        metrics = {"accuracy": accuracy, "error": replace(accuracy, value=1 - accuracy.value)}
        for name in RATIOS:
            each, mean = class_ratio(totals, name)
            metrics[name] = mean if k is None else MetricValues(each.value[:, k], each.variance[:, k])
            metrics[f"{name}_by_class"] = each
        if monitor.has_costs:
            spent = monitor.review_cost * (counts[:, REVIEWS] + counts[:, TO_ASK]) + counts[:, SPENT]
            cost, matrix = mean_cost(totals, cost_range(monitor.costs), spent), monitor.costs.matrix
            metrics["cost"] = cost = replace(cost, least=0) if matrix is None or matrix.min() >= 0 else cost
            metrics["total_cost"] = replace(cost, value=cost.value * items, variance=cost.variance * items**2)
        if monitor.cascade is not None:
            metrics["spend"] = MetricValues(counts[:, SPENT] / items, 0 * items)
            metrics["waiting_share"] = MetricValues(counts[:, WAITING] / items, 0 * items)
        if monitor.terms is not None:
            metrics["review_share"] = MetricValues((counts[:, REVIEWED] + counts[:, TO_ASK]) / items, 0 * items)
        return metrics

    def _without_guesses(self, metrics: dict[str, MetricValues]) -> dict[str, MetricValues]:
        """With NaN for the metrics that need the class of each mistake, where nothing says it."""
        unknown = ("recall", "f1") + ("cost", "total_cost") * (self._monitor.costs.matrix is not None)
        guessed = [] if self._monitor.knows_mistakes else [name for name in metrics if name.startswith(unknown)]
        return metrics | {name: replace(metrics[name], value=metrics[name].value * np.nan) for name in guessed}

    def _fields(self, free: MetricValues, with_truth: MetricValues, scale: float = 1) -> Floats:
        """Those of a MetricEstimate, along a new last axis."""
        shape = (-1, *[1] * free.value.ndim)
        is_corrected, is_realised = self._is_corrected.reshape(shape), self._is_realised.reshape(shape)
        unaided, aided = _with_interval(free), _with_interval(with_truth)
        aided = np.where(is_realised, aided[..., :1], aided)
        best, realised = np.where(is_corrected, aided, unaided), np.where(is_realised, aided[..., :1], np.nan)
        return _rounded(np.concatenate([best, unaided, realised], axis=-1) * scale)

    def slices(self) -> list[SliceEstimate]:
        names = [name for name in self._free if not name.endswith("_by_class")]
        metrics = {name: self._fields(self._free[name], self._with_truth[name]) for name in names}
        contradicted, counts = np.any([*self._contradicted.values()], axis=0), self._sums.counts
        return [
            SliceEstimate(
                n_items=round(self._items[row]),
                n_effective=round(float(self._effective_items[row]), 4),
                n_truths=round(self._truths[row]),
                n_reviewed=round(counts[row, REVIEWED]),
                n_to_ask=round(float(counts[row, TO_ASK]), 4),
                basis=_basis(realised=self._is_realised[row], corrected=self._is_corrected[row]),
                contradicted=bool(contradicted[row]),
                metrics={name: MetricEstimate.of(values[row]) for name, values in metrics.items()},
            )
            for row in range(len(self._items))
        ]

    def prevalences(self, width: float) -> Prevalences:
        """By `power_tuned` where the truths can stand for the other items. Elsewhere those count as label-free."""
        outcomes, items, realised = self._sums.outcomes, self._items[:, None], self._truths == self._items
        unknown = 1.0 if self._monitor.knows_mistakes else np.nan
        free = _with_interval(class_share(self._free_totals)) * unknown
        best = _with_interval(class_share(filled_in(outcomes, self._free_totals)))
        best = np.where(realised[:, None, None], best[..., :1], best * unknown)
        residual_variance = class_variance(outcomes.covariances) / items * unknown
        corrected = np.zeros(len(items), bool)
        if (shares := self._shares) is not None and not self._uneven:
            corrected = ~realised & (self._truths >= FEWEST_FOR_PREVALENCE) & shares.weighted[:, 0, :, 0].any(axis=1)
            counts = power_tuned(shares, self._labelled_cluster_size[:, None])
            low, high = counts.interval()
            # Items that had no chance of a truth count as expected, but may be anything.
            ends = [counts.value + shares.out_of_reach, low, high + items - shares.products[..., 0]]
            best = np.where(corrected[:, None, None], (np.stack(ends, axis=-1) / items[..., None]).round(8), best)
            residual_variance = np.where(corrected[:, None], counts.residual_variance, residual_variance)
        needed = truths_for_width(width, items, residual_variance)
        is_enough = (corrected | realised)[:, None] & (best[..., 2] - best[..., 1] <= width)
        return Prevalences(
            _rounded(np.concatenate([best, free, np.where(realised[:, None, None], best[..., :1], np.nan)], axis=-1)),
            [_basis(realised=all_, corrected=some) for all_, some in zip(realised, corrected, strict=True)],
            width,
            np.where(is_enough, np.fmin(needed, self._truths[:, None]), needed),
        )

    def by_class(self, prevalences: Prevalences) -> dict[str, dict[str, MetricEstimate]]:
        """For a single group."""
        ratios = {n: self._fields(self._free[f"{n}_by_class"], self._with_truth[f"{n}_by_class"])[0] for n in RATIOS}
        ratios["prevalence"] = prevalences.figures[0]
        return {
            name: {metric: MetricEstimate.of(values[k]) for metric, values in ratios.items()}
            for k, name in enumerate(self._monitor.classes)
        }

    def confusion(self, cells: OutcomeSums) -> Floats:
        """For a single group. Each cell of the matrix is estimated like any other outcome."""
        n_actions, k = cells.means.shape
        shared = ("items", "truths", "out_of_reach", "weights", "squared_weights", "stake")
        sums = OutcomeSums(*(each.reshape(1, -1) for each in cells.arrays()))
        sums = replace(sums, **{name: getattr(self._sums.outcomes, name) for name in shared})
        rectifier = Rectifier.zero(sums)
        if (reference := self._reference) is not None:
            value, variance = reference.reweighting.confusion(self._sums.cells[0, reference.cells.grid.weighted])
            rectifier = replace(self._rectifier, value=value.reshape(1, -1), covariances=variance.reshape(1, -1))
        effect, labelled_effect = (each[:, -1:] for each in self._effects)
        expected = label_free(sums, rectifier, effect)
        free = share_of_items(expected)
        powered = prediction_powered(sums, effect, labelled_effect, rectifier.covariances)
        with_truth = share_of_items(
            filled_in(sums, expected) if self._uneven else with_those_out_of_reach(powered, sums, expected)
        )
        if not self._monitor.knows_mistakes:
            right = (self._monitor.costs.answer == np.arange(n_actions)[:, None]).ravel()
            free = replace(free, value=np.where(right, free.value, np.nan))
            with_truth = replace(with_truth, value=np.where(right | (not self._uneven), with_truth.value, np.nan))
        return self._fields(free, with_truth, round(self._items[0])).reshape(n_actions, k, -1).transpose(1, 0, 2)

    @cached_property
    def _contradicted(self) -> dict[str, Bools]:
        names = ["accuracy", *["cost"] * self._monitor.has_costs]
        names += ["precision", "recall"] * (self._monitor.positive is not None)
        z = -ndtri(FALSE_ALARMS / 2 / len(names) / self._n_tests)
        return {name: (self._truths > 0) & self._with_truth[name].differs(self._free[name], z) for name in names}

    def contradiction(self) -> Contradiction | None:
        """For a single group."""
        for name, flags in self._contradicted.items():
            if flags[0]:
                return Contradiction(name, float(self._with_truth[name].value[0]), float(self._free[name].value[0]))
        return None

    def shift_tests(self, reference: FittedReference, n_tests: int) -> ShiftTests:
        """Overlap is poor where the reweighted reference is worth few items, and the group is big enough to tell."""
        needed = np.minimum(min(_FEWEST_ALIKE, reference.n_truths / 10), self._effective_items / 10)
        poor_overlap = self._rectifier.effective_size < needed
        return reference.cells.test(self._sums.cells, self._effective_items, poor_overlap, n_tests)

    def unrepresentative(self) -> Bools:
        """Whether the items with a truth, weighted, clearly differ from the others in expected accuracy or in reviews.

        Where some items had no chance of a truth, they are known to differ.
        """
        sums, counts, others = self._sums.outcomes, self._sums.counts, self._items - self._truths
        weights, accuracy = np.maximum(sums.weights[:, 0], 1e-300), sums.means[:, RIGHT] / self._items
        of_labelled = sums.weighted_right[:, 0] / weights
        of_others = (sums.means[:, RIGHT] - sums.labelled_right[:, 0]) / np.maximum(others, 1)
        between_items = np.maximum(accuracy * (1 - accuracy) - sums.covariances[:, RIGHT] / self._items, 0)
        scale = sums.squared_weights[:, 0] / weights / weights + 1 / np.maximum(others, 1)

        def is_clear(gap: Floats, variance: Floats) -> Bools:
            error = np.sqrt(variance * self._labelled_cluster_size * scale)
            return np.asarray(np.abs(gap) > np.maximum(_CLEAR_ERRORS * error, 0.02))

        differ = is_clear(of_labelled - of_others, between_items)
        if self._monitor.policy is not None:
            reviewed = counts[:, REVIEWED] / self._items
            n_without_truth = counts[:, REVIEWED] - self._truths + counts[:, UNREVIEWED_TRUTHS]
            gap = counts[:, WEIGHTED_REVIEWED] / weights - n_without_truth / np.maximum(others, 1)
            differ |= is_clear(gap, reviewed * (1 - reviewed))
        in_reach = (others > 0) & (sums.out_of_reach[:, 0] == 0)
        return np.asarray(self._is_corrected & in_reach & (not self._uneven) & differ)
