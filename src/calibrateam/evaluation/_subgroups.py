"""Whom a policy fails: its rates for each class and each group, and the gaps between groups.

An item of a class is found if it gets the answer that the class calls for. Where several classes call for one answer,
that answer's precision and false-positive rate are the same for all of them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from .._base.arrays import MISSING, Floats, Ints
from .._base.stored import Stored
from ..data import ReviewLog, Wanted
from ..policy._positive import positive_class
from ..stats._bins import rows_by_code, totals
from ..stats._group_rates import GroupRates, Partition, gap_change
from ..stats._intervals import LEVEL, ZERO, Bounds, Interval, IntervalOrBounds
from ..teaming._costs import Costs
from ._answers import Answers, Truths
from ._comparison import NEGLIGIBLE
from ._groupings import Grouping

Metric: TypeAlias = Literal[
    "error", "review_share", "precision", "recall", "false_negative_rate", "false_positive_rate"
]  # fmt: skip
Change: TypeAlias = Literal["widens", "narrows", "reverses", "same", "unclear"]

MOST_CLASSES_BY_GROUP = 20
"""Groups get the rates of no more classes than this, the commonest."""
_MOST_CELLS = 400
_FAR_WORSE = 0.1
"""A class is badly served only if it is missed more often than the average item by this much."""


class Rate(Stored):
    """One metric of one policy, over all items or in one group."""

    policy: str
    by: str | None
    group: str | None
    label: str | None
    """The class; null for `error` and `review_share`."""
    metric: Metric
    value: IntervalOrBounds
    count: float
    """How many items it is a share of. It is an estimate where the log is partial, or an item has several votes."""


class ConfusionCell(Stored):
    truth: str
    answer: str
    count: float
    is_right: bool


class WeakClass(Stored):
    """A class that a policy misses far more often than it does the average item."""

    policy: str
    label: str


class Gap(Stored):
    """The two groups of a column that differ most surely in one metric. Its intervals hold for all gaps at once."""

    policy: str
    by: str
    label: str | None
    metric: Metric
    higher: str
    lower: str
    gap: IntervalOrBounds
    """The rate in the group `higher` less that in `lower`."""
    baseline_gap: IntervalOrBounds | None
    """The baseline's, between the same groups; null for the baseline itself."""
    change: Interval | None
    """The first of those less the second, in pairs on the same items."""
    finding: Change | None

    @property
    def is_proven(self) -> bool:
        return self.gap.low > 0


class Subgroups(Stored):
    """Overall and by group, in one result."""

    baseline: str
    """The policy whose gaps the others' are compared with."""
    positive: str | None
    """Of two classes, the one that false positives and false negatives refer to."""
    answers: dict[str, str]
    """The answer that each class calls for."""
    rates: list[Rate]
    confusion: dict[str, list[ConfusionCell]]
    """By policy: the largest cells that are not empty, 400 at most."""
    weak_classes: list[WeakClass]
    """The worst first."""
    gaps: list[Gap]
    n_comparisons: int
    """How many gaps the intervals allow for: one for each policy, metric and pair of groups."""

    @cached_property
    def _index(self) -> dict[tuple[str | None, ...], Rate]:
        return {(rate.policy, rate.metric, rate.label, rate.by, rate.group): rate for rate in self.rates}

    def rate(
        self, policy: str, metric: Metric, label: str | None = None, by: str | None = None, group: str | None = None
    ) -> Rate | None:
        """None where no item counts towards it."""
        return self._index.get((policy, metric, label, by, group))


@dataclass(frozen=True)
class Breakdown:
    """The classes and groups to give rates for."""

    classes: Sequence[str]
    actions: Sequence[str]
    costs: Costs
    positive: int | None
    by: Sequence[Grouping]
    """Their codes are for all the items of the log."""

    @classmethod
    def of(
        cls, log: ReviewLog, wanted: Wanted, actions: Sequence[str], costs: Costs, by: Sequence[Grouping]
    ) -> "Breakdown":
        """Of two classes, the positive one is the one that the log marks so, or else the rarer."""
        positive = positive_class(log.classes, wanted.layout(log.items.table), None)
        if positive is None and len(log.classes) == 2:
            known = log.truth[log.truth != MISSING]
            positive = int((known if len(known) else log.probs[:, 1]).mean() <= 0.5)
        return cls(log.classes, actions, costs, positive, by)


class _Fraction(NamedTuple):
    """Each item's part in the numerator and the denominator of a rate."""

    events: Floats
    cases: Floats
    weight: Floats | None = None
    at_worst: tuple[Floats, Floats] | None = None


class _Scorer:
    """Scores one policy's answers, a class at a time."""

    def __init__(self, answers: Answers, truths: Truths, costs: Costs) -> None:
        self._answers, self._truths, self._costs = answers, truths, costs
        self._rows = rows_by_code(answers.action, costs.n_actions)
        self._weight = answers.stands_for if (answers.stands_for != 1).any() else None
        self._unknown = answers.unknown if answers.unknown.any() else None

    def _mass(self, classes: Sequence[int]) -> Floats:
        return np.asarray(sum(self._truths.probs[:, k].astype(np.float64) for k in classes))

    def _given(self, action: int, classes: Sequence[int]) -> Floats:
        """For each item: that it is of one of the classes, all of which call for the action, and gets it."""
        answers, rows = self._answers, self._rows[action]
        item, label = answers.item[rows], answers.label[rows]
        belongs = sum(np.where(label == MISSING, self._truths.probs[item, k], label == k) for k in classes)
        return totals(item, answers.weight[rows] * belongs, len(self._truths))

    def _calling_for(self, action: int) -> list[int]:
        return [int(k) for k in np.flatnonzero(self._costs.answer == action)]

    def overall(self) -> dict[Metric, _Fraction]:
        answers, everything = self._answers, np.ones(len(self._truths))
        wrong = answers.wrong
        if wrong is None:
            right = sum(self._given(action, self._calling_for(action)) for action in np.unique(self._costs.answer))
            wrong = 1 - answers.right - right
        at_worst = None if self._unknown is None else (wrong + self._unknown, everything)
        return {
            "error": _Fraction(wrong, everything, self._weight, at_worst),
            "review_share": _Fraction(answers.asked, everything),
        }

    def of_class(self, k: int) -> dict[Metric, _Fraction]:
        """Recall is found / mass, precision deserved / called, and the false-positive rate the rest over 1 - due."""
        answers, action = self._answers, int(self._costs.answer[k])
        alike, rows = self._calling_for(action), self._rows[action]
        mass = self._mass([k])
        found = self._given(action, [k]) + answers.right * mass
        due = mass if len(alike) == 1 else self._mass(alike)
        deserved = found if len(alike) == 1 else self._given(action, alike) + answers.right * due
        called = totals(answers.item[rows], answers.weight[rows], len(mass)) + answers.right * due
        at_best: dict[Metric, tuple[Floats, Floats]] = {
            "recall": (found, mass),
            "precision": (deserved, called),
            "false_positive_rate": (called - deserved, 1 - due),
        }
        if (unknown := self._unknown) is None:
            return {metric: _Fraction(*parts, self._weight) for metric, parts in at_best.items()}
        lost, false = unknown * due, unknown * (1 - due)
        at_worst: dict[Metric, tuple[Floats, Floats]] = {
            "recall": (found - unknown * mass, mass),
            "precision": (deserved - lost, called - lost + false),
            "false_positive_rate": (called - deserved + false, 1 - due),
        }
        return {metric: _Fraction(*parts, self._weight, at_worst[metric]) for metric, parts in at_best.items()}

    def confusion(self) -> Floats:
        """(classes, actions): the number of items."""
        answers, costs, probs = self._answers, self._costs, self._truths.probs
        own, counts = answers.label == MISSING, np.zeros((costs.n_classes, costs.n_actions))
        shape = (costs.n_actions, len(probs))
        given = sparse.csr_array((answers.weight[own], (answers.action[own], answers.item[own])), shape)
        for k, action in enumerate(costs.answer):
            counts[k] = given @ (mass := self._mass([k]))
            counts[k, action] += answers.right @ mass
        np.add.at(counts, (answers.label[~own], answers.action[~own]), answers.weight[~own])
        return counts


def subgroups_of(
    policies: Mapping[str, Answers],
    truths: Truths,
    breakdown: Breakdown,
    items: Ints,
    *,
    baseline: str,
    judged: Sequence[str],
) -> Subgroups:
    """Every policy's rates, and the gaps and badly served classes of those that are `judged`.

    `items` gives the row of the log behind each item. The gaps' intervals hold all at once, by Bonferroni's rule, so
    the clearest of them may be picked out.
    """
    classes, costs = breakdown.classes, breakdown.costs
    scorers = {name: _Scorer(answers, truths, costs) for name, answers in policies.items()}
    whole = Partition(np.zeros(len(truths), np.int64), 1, truths.clusters)
    partitions = [Partition(each.codes[items], len(each.labels), truths.clusters) for each in breakdown.by]
    by_group = set(np.argsort(-truths.probs.sum(axis=0), kind="stable")[:MOST_CLASSES_BY_GROUP].tolist())
    compared = by_group if breakdown.positive is None else {breakdown.positive}
    n_pairs = sum(each.n_groups * (each.n_groups - 1) // 2 for each in partitions)
    n_comparisons = n_pairs * (2 + 2 * len(compared)) * len(judged)

    rates: list[Rate] = []
    gaps: list[Gap] = []
    most_found: dict[tuple[str, str], float] = {}
    for k, metric, fractions in _fractions(scorers, len(classes)):
        label = None if k is None else classes[k]
        for name, fraction in fractions.items():
            overall = GroupRates(whole, *fraction)
            rates += _rates(overall, name, None, label, metric)
            if metric == "recall" and label is not None and name in judged and overall.defined[0]:
                most_found[name, label] = float(overall.ends(1 - (1 - LEVEL) / len(classes))[1][0])
        for grouping, partition in zip(breakdown.by, partitions, strict=True) if k is None or k in by_group else ():
            found = {name: GroupRates(partition, *fraction) for name, fraction in fractions.items()}
            rates += [rate for name, each in found.items() for rate in _rates(each, name, grouping, label, metric)]
            if metric != "precision" and (k is None or k in compared) and n_comparisons:
                level = 1 - (1 - LEVEL) / n_comparisons
                gaps += filter(None, (_gap(found, name, baseline, grouping, label, metric, level) for name in judged))

    return Subgroups(
        baseline=baseline,
        positive=None if breakdown.positive is None else classes[breakdown.positive],
        answers={name: breakdown.actions[action] for name, action in zip(classes, costs.answer, strict=True)},
        rates=rates,
        confusion={name: _largest_cells(scorer.confusion(), breakdown) for name, scorer in scorers.items()},
        weak_classes=_weak_classes(rates, most_found),
        gaps=gaps,
        n_comparisons=n_comparisons,
    )


def _fractions(
    scorers: Mapping[str, _Scorer], n_classes: int
) -> Iterator[tuple[int | None, Metric, dict[str, _Fraction]]]:
    """Each metric for all policies together, a class at a time, so that memory holds only one class's."""
    for k in (None, *range(n_classes)):
        by_policy = {name: each.overall() if k is None else each.of_class(k) for name, each in scorers.items()}
        for metric in list(next(iter(by_policy.values()))):
            yield k, metric, {name: fractions.pop(metric) for name, fractions in by_policy.items()}


def _figure(estimate: float, low: float, high: float, unknown: float) -> IntervalOrBounds:
    if unknown > NEGLIGIBLE:
        return Bounds(low=low, high=high)
    return Interval(estimate=estimate, low=min(low, estimate), high=max(high, estimate))


def _rates(found: GroupRates, policy: str, by: Grouping | None, label: str | None, metric: Metric) -> Iterator[Rate]:
    """A recall comes with its complement, the false-negative rate."""
    lows, highs = found.ends(LEVEL)
    for g in np.flatnonzero(found.defined).tolist():
        estimate, low, high, unknown = found.estimate[g], lows[g], highs[g], found.most[g] - found.least[g]
        values = {metric: _figure(estimate, low, high, unknown)}
        if metric == "recall":
            values["false_negative_rate"] = _figure(1 - estimate, 1 - high, 1 - low, unknown)
        name, group = (None, None) if by is None else (by.name, by.labels[g])
        for each, value in values.items():
            yield Rate(policy=policy, by=name, group=group, label=label, metric=each, value=value, count=found.count[g])


def _gap(
    found: Mapping[str, GroupRates],
    policy: str,
    baseline: str,
    by: Grouping,
    label: str | None,
    metric: Metric,
    level: float,
) -> Gap | None:
    """The pair whose gap has the highest lower end. Where only the baseline has a proven gap, its pair is taken."""
    ours, theirs = found[policy], found[baseline]
    if ours.defined.sum() < 2:
        return None
    # The group with the lower recall has the higher false-negative rate.
    sign, compares = -1 if metric == "recall" else 1, policy != baseline and metric != "review_share"
    our_lows, their_lows = (each.gap_lows(level).T if sign < 0 else each.gap_lows(level) for each in (ours, theirs))
    lows = their_lows if compares and our_lows.max() <= 0 < their_lows.max() else our_lows
    estimates = sign * (theirs if lows is their_lows else ours).estimate
    eligible = np.outer(ours.defined, ours.defined) & (estimates[:, None] >= estimates) & ~np.eye(len(lows), dtype=bool)
    g, h = divmod(int(np.where(eligible, lows, -np.inf).argmax()), len(lows))

    def between(rates: GroupRates, ends: Floats) -> IntervalOrBounds:
        unknown = (rates.most - rates.least)[[g, h]].max()
        return _figure(sign * (rates.estimate[g] - rates.estimate[h]), ends[g, h], -ends[h, g], unknown)

    change, finding = None, None
    if compares:
        estimate, low, high = gap_change(ours, theirs, *((h, g) if sign < 0 else (g, h)), level)
        same = not estimate and np.array_equal(ours.influence, theirs.influence)
        change = ZERO if same else Interval(estimate=estimate, low=low, high=high)
        finding = _finding(change, float(sign * (ours.estimate[g] - ours.estimate[h])))
    return Gap(
        policy=policy,
        by=by.name,
        label=label,
        metric="false_negative_rate" if metric == "recall" else metric,
        higher=by.labels[g],
        lower=by.labels[h],
        gap=between(ours, our_lows),
        baseline_gap=between(theirs, their_lows) if compares else None,
        change=change,
        finding=finding,
    )


def _finding(change: Interval, ours: float) -> Change:
    if change.low <= 0 <= change.high:
        return "same" if change == ZERO else "unclear"
    theirs = ours - change.estimate
    if ours * theirs < 0 and 0.5 < abs(ours / theirs) < 2:
        return "reverses"
    return "widens" if abs(ours) > abs(theirs) else "narrows"


def _weak_classes(rates: Sequence[Rate], most_found: Mapping[tuple[str, str], float]) -> list[WeakClass]:
    """Those that are surely missed more often than the average item, and by far: twice as often, or half the time.

    `most_found` is the upper end of each policy's recall of each class, at a level that allows for all the classes.
    """
    overall = [rate for rate in rates if rate.by is None]
    error = {rate.policy: rate.value for rate in overall if rate.metric == "error"}
    weak = []
    for rate in overall:
        if rate.metric == "false_negative_rate" and rate.label is not None and (rate.policy, rate.label) in most_found:
            missed, usual = rate.value.estimate or rate.value.low, error[rate.policy].estimate or error[rate.policy].low
            is_far = missed >= max(usual + _FAR_WORSE, min(2 * usual, 0.5))
            if is_far and 1 - most_found[rate.policy, rate.label] > usual:
                weak.append((-missed, rate.policy, rate.label))
    return [WeakClass(policy=policy, label=label) for _, policy, label in sorted(weak)]


def _largest_cells(counts: Floats, breakdown: Breakdown) -> list[ConfusionCell]:
    """Right answers come last where not all cells are kept. An estimate below 0 counts as an empty cell."""
    truth, action = np.nonzero(counts > 1e-9)
    is_right = breakdown.costs.answer[truth] == action
    kept = np.sort(np.lexsort((-counts[truth, action], is_right))[:_MOST_CELLS])
    return [
        ConfusionCell(truth=breakdown.classes[k], answer=breakdown.actions[a], count=counts[k, a], is_right=bool(right))
        for k, a, right in zip(truth[kept], action[kept], is_right[kept], strict=True)
    ]
