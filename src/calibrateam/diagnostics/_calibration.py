"""Do the probabilities mean what they say: overall, by class, in groups and in slices?"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Literal, TypeAlias, TypeVar

import numpy as np
from scipy.special import ndtri

from .._base.arrays import Floats, Ints
from .._base.errors import quote
from .._base.progress import steps
from .._base.stored import Stored
from ..calibration._ece import BINS, binned_ece_interval, ece_of, mean_ece_interval, reliability_of, smooth_ece_interval
from ..calibration._information import group_information
from ..calibration._ranking import auroc_interval
from ..calibration._significance import EventRows, GroupCalibration
from ..calibration._slices import search_slices
from ..data import Feature
from ..evaluation._groupings import Grouping
from ..stats._bins import Binning, assign_bins, rows_by_code, totals
from ..stats._cluster_intervals import rate_interval
from ..stats._intervals import LEVEL, Interval
from ..stats._significance import holm
from ._forecasts import Forecasts

MOST_CLASSES = 20
"""With more classes, only so many are listed or averaged over."""
ONE_WAY = ("too high", "too low")
"""The patterns whose size is the gap."""
_MOST_ROWS = 100_000
_MOST_INFORMATION_CELLS = 200_000
_WIDEST_GAP = 0.08
"""Where the gap could be larger, finding none says little."""
_NEGLIGIBLE_GAP = 0.002


CalibrationStatus: TypeAlias = Literal["calibrated", "nearly", "partly", "miscalibrated", "unclear"]


class GapTest(Stored):
    """A test of calibration on some items. Its interval is not corrected for the number of tests; `p_adjusted` is."""

    name: str
    """A label such as "all items", "sex = female" or "class 'spam'"."""
    by: str | None
    group: str | None
    n_items: int
    n_clusters: int
    share: float
    predicted: float
    observed: float
    gap: Interval
    """observed - predicted."""
    pattern: str
    p_value: float
    p_adjusted: float
    significant: bool
    matters: bool
    """Significant, and large enough to act on."""

    @property
    def is_class(self) -> bool:
        """Whether one class's probability was tested, on all items. A user's column may be called "class" too."""
        return self.by == "class" and not isinstance(self, GroupTest)

    @property
    def least_gap(self) -> float:
        """The smallest size that the interval allows the gap. It is negative where the interval holds 0."""
        return max(self.gap.low, -self.gap.high)

    @property
    def greatest_gap(self) -> float:
        return max(self.gap.high, -self.gap.low)

    @property
    def is_inconclusive(self) -> bool:
        """Whether a large gap could hide behind a test that found none."""
        return not self.significant and self.greatest_gap > _WIDEST_GAP


class GroupTest(GapTest):
    ece: Interval | None
    error: Interval
    auroc: Interval | None
    """Of the classes, where there are two."""
    error_auroc: Interval | None

    @property
    def is_precise(self) -> bool:
        """Finding no fault says little where the ECE could be large, or as large as a rare event's frequency."""
        widest = np.clip(_rarity(self.predicted, self.observed), _NEGLIGIBLE_GAP, _WIDEST_GAP)
        return self.ece is not None and bool(self.ece.high <= widest)


class GeneralizedCalibration(Stored):
    """Generalized calibration: the log loss, in nats, that knowing the group removes from recalibrated scores."""

    gain: Interval
    baseline_loss: float
    p_adjusted: float
    significant: bool
    n_items: int


class GroupingTests(Stored):
    by: str
    groups: list[GroupTest]
    generalized: GeneralizedCalibration | None


class ReliabilityBins(Stored):
    predicted: list[float]
    observed: list[Interval]
    counts: list[int]


class CalibrationFindings(Stored):
    status: CalibrationStatus
    overall: GroupTest
    by_mass: ReliabilityBins
    by_width: ReliabilityBins
    marginal: Interval | None
    confidence: Interval | None
    classwise: Interval | None
    smooth: Interval | None
    n_sampled: int
    """The items behind `smooth` and `by_class` and, with more than two classes, `classwise`."""
    by_class: list[GapTest]
    """Each class's probability against the rest or, where only the top one is logged, each answer's confidence."""
    groupings: list[GroupingTests]
    slices: list[GapTest] | None
    """Confirmed on items that the search did not see, which alone the figures describe. None without features."""

    @property
    def groups(self) -> list[GroupTest]:
        return [group for grouping in self.groupings for group in grouping.groups]

    @property
    def most_often_wrong(self) -> GroupTest | None:
        """Of the groups whose error is clearly above that of the whole, by Bonferroni's rule, the highest."""
        groups, usual = self.groups, self.overall.error.estimate
        stretch = ndtri(1 - 0.025 / max(len(groups), 1)) / ndtri(0.975)
        clear = [g for g in groups if g.error.estimate - usual > stretch * (g.error.estimate - g.error.low)]
        return max(clear, key=lambda group: group.error.estimate, default=None)


_T = TypeVar("_T", bound=GapTest)


def calibration_of(
    forecasts: Forecasts,
    classes: Sequence[str],
    answers: Sequence[str],
    groupings: Sequence[Grouping],
    features: tuple[Sequence[Feature], Floats] | None,
    seed: int,
) -> CalibrationFindings:
    """All the tests share one chance of a false alarm, by Holm's rule. A search for slices takes half of it."""
    sample, n_families = forecasts.sampled(_MOST_ROWS, seed), 1 if features is None else 2
    by_group = [_test_groups(forecasts, grouping) for grouping in steps("Testing the groups", groupings)]
    overall = _test_group(forecasts, np.arange(len(forecasts)), "all items", None, None)
    by_class = _test_answers(sample, answers) if sample.distribution is None else _test_classes(sample, classes)
    slices = None if features is None else _test_slices(forecasts, *features, seed)

    p_values = [n_families * test.p_adjusted for test in chain([overall], by_class, *by_group)]
    adjusted = iter(holm(np.array(p_values)).tolist())
    overall = _adjusted(overall, next(adjusted))
    by_class = [_adjusted(test, next(adjusted)) for test in by_class]
    by_group = [[_adjusted(test, next(adjusted)) for test in tests] for tests in by_group]

    by_confidence = forecasts.right, forecasts.confidence, forecasts.weights, forecasts.clusters
    return CalibrationFindings(
        status=_status(overall, [*by_class, *chain(*by_group), *(slices or ())]),
        overall=overall,
        by_mass=_diagram(forecasts, int(np.clip(overall.n_clusters // 30, 3, BINS)), "mass"),
        by_width=_diagram(forecasts, 10, "width"),
        marginal=_marginal(forecasts),
        confidence=overall.ece if forecasts.event == "answer" else binned_ece_interval(*by_confidence),
        classwise=overall.ece if forecasts.event == "class" else _classwise(sample),
        smooth=smooth_ece_interval(sample.outcome, sample.score, sample.weights, sample.clusters),
        n_sampled=sample.n_items,
        by_class=by_class,
        groupings=[
            GroupingTests(by=grouping.name, groups=tests, generalized=gain)
            for grouping, tests, gain in zip(groupings, by_group, _generalized(forecasts, groupings, seed), strict=True)
        ],
        slices=slices,
    )


def _status(overall: GroupTest, others: Sequence[GapTest]) -> CalibrationStatus:
    if overall.matters:
        return "miscalibrated"
    if any(row.matters for row in others):
        return "partly"
    if any(row.significant for row in (overall, *others)):
        return "nearly"
    return "calibrated" if overall.is_precise else "unclear"


# Tests. Each is first made as if it were the only one, and then adjusted for the others.


def _rarity(predicted: float, observed: float) -> float:
    """The frequency of the event or its opposite, whichever is rarer, by the higher of two accounts."""
    return max(min(each, 1 - each) for each in (predicted, observed))


def _unadjusted(row: GroupCalibration, name: str, size: float) -> GapTest:
    """`size` is the calibration error. It matters from 2 points or, for something rare, a fifth of its frequency."""
    significant, one_way = row.p_value <= 1 - LEVEL, abs(row.gap) > 0.7 * size
    return GapTest(
        name=name,
        by=row.by,
        group=row.group,
        n_items=row.count,
        n_clusters=row.n_clusters,
        share=row.share,
        predicted=row.predicted,
        observed=row.observed,
        gap=Interval(estimate=row.gap, low=row.low, high=row.high),
        pattern=("too low" if row.gap > 0 else "too high") if one_way else row.pattern,
        p_value=row.p_value,
        p_adjusted=row.p_value,
        significant=significant,
        matters=significant and size >= min(0.02, _rarity(row.predicted, row.observed) / 5),
    )


def _adjusted(test: _T, p_adjusted: float) -> _T:
    significant = bool(p_adjusted <= 1 - LEVEL)
    return test.model_copy(
        update={"p_adjusted": p_adjusted, "significant": significant, "matters": significant and test.matters}
    )


def _test(
    outcome: Floats, score: Floats, of: Forecasts, share: float, name: str, by: str | None, group: str | None
) -> GapTest:
    row = EventRows(outcome, score, of.weights, of.clusters).measure(np.arange(len(of)), by, group, LEVEL)
    debiased_ece = ece_of(outcome - score, of.weights, assign_bins(score, of.weights, BINS), debias=of.clusters)
    return _unadjusted(replace(row, count=of.n_items, share=share), name, max(debiased_ece, abs(row.gap)))


def _test_group(forecasts: Forecasts, rows: Ints, name: str, by: str | None, group: str | None) -> GroupTest:
    some = replace(forecasts, distribution=None)[rows]
    outcome, score, weights, clusters = forecasts.outcome[rows], forecasts.score[rows], some.weights, some.clusters
    return GroupTest(
        **dict(_test(outcome, score, some, weights.sum() / forecasts.weights.sum(), name, by, group)),
        ece=binned_ece_interval(outcome, score, weights, clusters),
        error=rate_interval(1 - some.right, weights, clusters),
        auroc=auroc_interval([(outcome, score)], weights, clusters) if forecasts.event == "class" else None,
        error_auroc=auroc_interval([(some.right, some.confidence)], weights, clusters),
    )


def _test_groups(forecasts: Forecasts, grouping: Grouping) -> list[GroupTest]:
    return [
        _test_group(forecasts, rows, grouping.condition(code), grouping.name, grouping.labels[code])
        for code, rows in enumerate(rows_by_code(grouping.codes[forecasts.item]))
        if len(rows)
    ]


def _most_suspect(gaps: Floats, variances: Floats) -> Ints:
    return np.sort(np.argsort(-(gaps**2 / (variances + 1e-12)).round(6), kind="stable")[:MOST_CLASSES])


def _picked_from(n_candidates: int, tests: Sequence[GapTest]) -> list[GapTest]:
    """Bonferroni's rule for having tested only the most suspect."""
    return [_adjusted(test, test.p_value * (n_candidates / len(tests))) for test in tests]


def _test_classes(sample: Forecasts, classes: Sequence[str]) -> list[GapTest]:
    """With two classes, the overall test is the classes' own."""
    if len(classes) == 2:
        return []
    (truth, probs), weights = sample.labelled(), sample.weights / sample.weights.mean()
    expected = weights @ probs
    tests = [
        _test((truth == k) * 1.0, probs[:, k], sample, 1, f"class {quote(classes[k])}", "class", classes[k])
        for k in _most_suspect(totals(truth, weights, len(classes)) - expected, expected + 1)
    ]
    return _picked_from(len(classes), tests)


def _test_answers(sample: Forecasts, answers: Sequence[str]) -> list[GapTest]:
    given, codes = np.unique(sample.answer, return_inverse=True)
    weights, members, tests = sample.weights / sample.weights.mean(), rows_by_code(codes), []
    variances = totals(codes, weights * sample.score * (1 - sample.score)) + 1
    for code in _most_suspect(totals(codes, weights * (sample.outcome - sample.score)), variances):
        some, share, answer = sample[members[code]], weights[members[code]].sum() / len(weights), answers[given[code]]
        tests.append(_test(some.outcome, some.score, some, share, f"answer {quote(answer)}", "answer", answer))
    return _picked_from(len(given), tests)


def _test_slices(forecasts: Forecasts, features: Sequence[Feature], values: Floats, seed: int) -> list[GapTest]:
    """These come adjusted, by the search's own correction and for being one of two families."""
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
    tests = []
    for row in (found.held_out for found in search.confirmed):
        # A slice whose errors cancel has no one size, and is taken to matter.
        size = abs(row.gap) if row.pattern in ONE_WAY else 1
        tests.append(_adjusted(_unadjusted(row, row.group or "", size), 2 * row.p_adjusted))
    return [test for test in tests if test.significant]


# The other kinds of calibration error, and the diagrams.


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


def _diagram(forecasts: Forecasts, bins: int, binning: Binning) -> ReliabilityBins:
    found = reliability_of(forecasts.outcome, forecasts.score, forecasts.weights, forecasts.clusters, bins, binning)
    bands = zip(found.observed, found.low, found.high, strict=True)
    observed = [Interval(estimate=middle, low=low, high=high) for middle, low, high in bands]
    return ReliabilityBins(predicted=found.predicted.tolist(), observed=observed, counts=found.count.tolist())


def _generalized(forecasts: Forecasts, groupings: Sequence[Grouping], seed: int) -> list[GeneralizedCalibration | None]:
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
        index: GeneralizedCalibration(
            gain=Interval(estimate=each.gain, low=each.low, high=each.high),
            baseline_loss=each.baseline_loss,
            p_adjusted=p,
            significant=p <= 1 - LEVEL,
            n_items=sample.n_items,
        )
        for (index, each), p in zip(found.items(), adjusted, strict=True)
    }
    return [results.get(index) for index in range(len(groupings))]
