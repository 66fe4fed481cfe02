"""Do the probabilities mean what they say: overall, by class, in groups and in slices?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._base.arrays import Floats, Ints
from ..._base.errors import quote
from ..._base.progress import steps
from ...calibration._ece import (
    BINS,
    binned_ece_interval,
    ece_of,
    mean_ece_interval,
    reliability_of,
    smooth_ece_interval,
)
from ...calibration._information import group_information
from ...calibration._ranking import auroc_interval
from ...calibration._significance import EventRows, GroupCalibration
from ...calibration._slices import search_slices
from ...data import Feature
from ...diagnostics._groupings import Grouping
from ...stats._bins import Binning, assign_bins, rows_by_code, totals
from ...stats._cluster_intervals import rate_interval
from ...stats._intervals import LEVEL, Interval
from ...stats._significance import holm
from ._forecasts import Forecasts
from ._summary import Calibration, Diagram, Generalized, Group, GroupingResult, Tested, Trust

MOST_CLASSES = 20
"""With more classes, only so many are listed or averaged over."""
_MOST_ROWS = 100_000
_MOST_INFORMATION_CELLS = 200_000
WIDEST_GAP = 0.08
"""Where the gap could be larger, finding none says little."""
_NEGLIGIBLE_GAP = 0.002


@dataclass(frozen=True)
class _Test:
    result: GroupCalibration
    size: float
    """The calibration error, less what noise adds to it."""
    extras: dict[str, Any]
    chosen_from: float = 1
    """How many tests this one was picked from."""


def calibration_of(
    forecasts: Forecasts,
    classes: Sequence[str],
    answers: Sequence[str],
    groupings: Sequence[Grouping],
    features: tuple[Sequence[Feature], Floats] | None,
    seed: int,
) -> Calibration:
    """All the tests share one chance of a false alarm, of which a search for slices takes half."""
    sample, n_families = forecasts.sampled(_MOST_ROWS, seed), 1 if features is None else 2
    by_group = [_test_groups(forecasts, grouping) for grouping in steps("Testing the groups", groupings)]
    whole = _test_group(forecasts, np.arange(len(forecasts)), None, None, "all items")
    by_class = _test_answers(sample, answers) if sample.distribution is None else _test_classes(sample, classes)
    tests = [whole, *by_class, *(test for part in by_group for test in part)]
    adjusted = iter(holm(np.array([test.result.p_value * test.chosen_from * n_families for test in tests])).tolist())

    overall = Group(**_fields(whole, next(adjusted)))
    class_rows = [Tested(**_fields(test, next(adjusted))) for test in by_class]
    results = [
        GroupingResult(by=grouping.name, groups=[Group(**_fields(t, next(adjusted))) for t in part], generalized=gain)
        for grouping, part, gain in zip(groupings, by_group, _generalized(forecasts, groupings, seed), strict=True)
    ]
    slices = None if features is None else _slices(forecasts, *features, seed)
    others = [*class_rows, *(group for result in results for group in result.groups), *(slices or ())]
    by_confidence = forecasts.right, forecasts.confidence, forecasts.weights, forecasts.clusters
    return Calibration(
        status=_status(overall, others),
        overall=overall,
        by_mass=_diagram(forecasts, int(np.clip(overall.n_clusters // 30, 3, BINS)), "mass"),
        by_width=_diagram(forecasts, 10, "width"),
        marginal=_marginal(forecasts),
        confidence=overall.ece if forecasts.event == "answer" else binned_ece_interval(*by_confidence),
        classwise=overall.ece if forecasts.event == "class" else _classwise(sample),
        smooth=smooth_ece_interval(sample.outcome, sample.score, sample.weights, sample.clusters),
        n_sampled=sample.n_items,
        by_class=class_rows,
        groupings=results,
        slices=slices,
    )


def _status(overall: Group, others: Sequence[Tested]) -> Trust:
    if overall.matters:
        return "miscalibrated"
    if any(row.matters for row in others):
        return "partly"
    if any(row.significant for row in (overall, *others)):
        return "nearly"
    return "calibrated" if is_precise(overall) else "unclear"


def _rarity(predicted: float, observed: float) -> float:
    """The frequency of the event or its opposite, whichever is rarer, by the higher of two accounts."""
    return max(min(each, 1 - each) for each in (predicted, observed))


def is_precise(overall: Group) -> bool:
    """Finding no fault says little where the average gap could be large, or as large as a rare event's frequency."""
    widest = np.clip(_rarity(overall.predicted, overall.observed), _NEGLIGIBLE_GAP, WIDEST_GAP)
    return overall.ece is not None and bool(overall.ece.high <= widest)


def _fields(test: _Test, p_adjusted: float) -> dict[str, Any]:
    """A gap matters from 2 points or, for something rare, from a fifth of its frequency."""
    row, significant = test.result, p_adjusted <= 1 - LEVEL
    tolerance = min(0.02, _rarity(row.predicted, row.observed) / 5)
    one_way = abs(row.gap) > 0.7 * test.size
    return {
        "name": f"{row.by} {quote(row.group)}" if row.by in ("class", "answer") else row.group,
        "by": row.by,
        "group": row.group,
        "n_items": row.count,
        "n_clusters": row.n_clusters,
        "share": row.share,
        "predicted": row.predicted,
        "observed": row.observed,
        "gap": Interval(estimate=row.gap, low=row.low, high=row.high),
        "pattern": ("too low" if row.gap > 0 else "too high") if one_way else row.pattern,
        "p_value": row.p_value,
        "p_adjusted": p_adjusted,
        "significant": significant,
        "matters": significant and test.size >= tolerance,
        **test.extras,
    }


def _test(
    outcome: Floats, score: Floats, of: Forecasts, share: float, grouping: str | None, group: str | None
) -> _Test:
    result = EventRows(outcome, score, of.weights, of.clusters).measure(np.arange(len(of)), grouping, group, LEVEL)
    size = ece_of(outcome - score, of.weights, assign_bins(score, of.weights, BINS), debias=of.clusters)
    return _Test(replace(result, count=of.n_items, share=share), max(size, abs(result.gap)), {})


def _test_group(forecasts: Forecasts, rows: Ints, grouping: str | None, group: str | None, name: str) -> _Test:
    some = replace(forecasts, distribution=None)[rows]
    outcome, score, weights, clusters = forecasts.outcome[rows], forecasts.score[rows], some.weights, some.clusters
    extras = {
        "name": name,
        "ece": binned_ece_interval(outcome, score, weights, clusters),
        "error": rate_interval(1 - some.right, weights, clusters),
        "auroc": auroc_interval([(outcome, score)], weights, clusters) if forecasts.event == "class" else None,
        "error_auroc": auroc_interval([(some.right, some.confidence)], weights, clusters),
    }
    return replace(_test(outcome, score, some, weights.sum() / forecasts.weights.sum(), grouping, group), extras=extras)


def _test_groups(forecasts: Forecasts, grouping: Grouping) -> list[_Test]:
    return [
        _test_group(forecasts, rows, grouping.name, grouping.labels[code], grouping.condition(code))
        for code, rows in enumerate(rows_by_code(grouping.codes[forecasts.item]))
        if len(rows)
    ]


def _most_suspect(gaps: Floats, variances: Floats) -> Ints:
    return np.sort(np.argsort(-(gaps**2 / (variances + 1e-12)).round(6), kind="stable")[:MOST_CLASSES])


def _test_classes(sample: Forecasts, classes: Sequence[str]) -> list[_Test]:
    """With two classes, the overall test is the classes' own."""
    truth, probs = sample.labelled()
    if len(classes) == 2:
        return []
    weights = sample.weights / sample.weights.mean()
    expected = weights @ probs
    shown = _most_suspect(totals(truth, weights, len(classes)) - expected, expected + 1)
    tests = (_test((truth == k) * 1.0, probs[:, k], sample, 1, "class", classes[k]) for k in shown)
    return [replace(test, chosen_from=len(classes) / len(shown)) for test in tests]


def _test_answers(sample: Forecasts, answers: Sequence[str]) -> list[_Test]:
    given, codes = np.unique(sample.answer, return_inverse=True)
    weights, members, tests = sample.weights / sample.weights.mean(), rows_by_code(codes), []
    variances = totals(codes, weights * sample.score * (1 - sample.score)) + 1
    for code in (shown := _most_suspect(totals(codes, weights * (sample.outcome - sample.score)), variances)):
        some = sample[members[code]]
        test = _test(
            some.outcome, some.score, some, weights[members[code]].sum() / len(weights), "answer", answers[given[code]]
        )
        tests.append(replace(test, chosen_from=len(given) / len(shown)))
    return tests


def commonest(mass: Floats) -> Ints:
    return np.argsort(-mass.round(6), kind="stable")[:MOST_CLASSES]


def _marginal(forecasts: Forecasts) -> Interval | None:
    """Half the sum over classes of the gap between the mean probability and the frequency."""
    if (probs := forecasts.distribution) is None:
        return None
    k, one_cell = probs.shape[1], np.zeros(len(forecasts), np.int64)
    classes = [1] if k == 2 else range(k)
    events = (((forecasts.truth == j) - probs[:, j], one_cell) for j in classes)
    mean = mean_ece_interval(events, len(classes), 1, forecasts.weights, forecasts.clusters)
    return None if mean is None else Interval(**{name: min(value * k / 2, 1) for name, value in mean})


def _classwise(sample: Forecasts) -> Interval | None:
    if (probs := sample.distribution) is None:
        return None
    # Classes picked for how often they turned out true would seem too low by chance.
    shown = commonest(sample.weights @ probs)
    events = (((sample.truth == k) - probs[:, k], assign_bins(probs[:, k], sample.weights, BINS)) for k in shown)
    return mean_ece_interval(events, len(shown), BINS, sample.weights, sample.clusters)


def _diagram(forecasts: Forecasts, bins: int, binning: Binning) -> Diagram:
    found = reliability_of(forecasts.outcome, forecasts.score, forecasts.weights, forecasts.clusters, bins, binning)
    bands = zip(found.observed, found.low, found.high, strict=True)
    observed = [Interval(estimate=middle, low=low, high=high) for middle, low, high in bands]
    return Diagram(predicted=found.predicted.tolist(), observed=observed, counts=found.count.tolist())


def _generalized(forecasts: Forecasts, groupings: Sequence[Grouping], seed: int) -> list[Generalized | None]:
    if not groupings:
        return []
    sample = forecasts.sampled(_MOST_INFORMATION_CELLS // forecasts.labelled(MOST_CLASSES)[1].shape[1], seed)
    found = {
        index: group_information(*sample.labelled(MOST_CLASSES), codes, sample.weights, sample.clusters)
        for index, grouping in enumerate(steps("Weighing the groups", groupings))
        if np.ptp(codes := grouping.codes[sample.item]) > 0 and sample.clusters.max() >= 20
    }
    adjusted = holm(np.array([each.p_value for each in found.values()])).tolist()
    results = {
        index: Generalized(
            gain=Interval(estimate=each.gain, low=each.low, high=each.high),
            baseline_loss=each.baseline_loss,
            p_adjusted=p,
            significant=p <= 1 - LEVEL,
            n_items=sample.n_items,
        )
        for (index, each), p in zip(found.items(), adjusted, strict=True)
    }
    return [results.get(index) for index in range(len(groupings))]


def _slices(forecasts: Forecasts, features: Sequence[Feature], values: Floats, seed: int) -> list[Tested]:
    whole = (forecasts.outcome % 1 == 0).all()
    labels, probs = (forecasts.outcome.astype(np.int64), forecasts.score) if whole else forecasts.labelled()
    search = search_slices(
        labels,
        probs,
        values[forecasts.item],
        names=[feature.name for feature in features],
        levels=[feature.levels for feature in features],
        sample_weight=forecasts.weights,
        clusters=forecasts.clusters,
        seed=seed,
    )
    rows = [found.held_out for found in search.confirmed if 2 * found.held_out.p_adjusted <= 1 - LEVEL]
    # A slice whose errors cancel has no one size, and is taken to matter.
    sizes = [abs(row.gap) if row.pattern in ("too low", "too high") else 1 for row in rows]
    return [Tested(**_fields(_Test(row, size, {}), 2 * row.p_adjusted)) for row, size in zip(rows, sizes, strict=True)]
