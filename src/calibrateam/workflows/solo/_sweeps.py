"""Moving a threshold along a score: the cost that the score promises, the cost that comes, and the ROC curve."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..._base.arrays import Bools, Floats, Ints
from ..._base.stored import Stored
from ...calibration._ranking import Ranking
from ...policy._rules import cheapest_cut
from ...stats._cluster_intervals import bootstrap
from ...stats._intervals import Interval
from ...teaming._teaching import thinned
from ._ledger import Ledger

_CURVE_POINTS = 120
_MOST_RESAMPLED = 30_000
_EXTREME = 0.02


class Trace(Stored):
    """At each of some thresholds, what comes of flagging the items that score above it. Costs are means an item."""

    flagged: list[float]
    false_positive_rate: list[float]
    true_positive_rate: list[float]
    cost: list[float]


class Sweep(Stored):
    """One score, as a threshold moves along it."""

    name: str
    thresholds: list[float]
    estimated: list[float]
    """The cost that the score itself expects, which needs no truth."""
    realised: list[Interval] | None
    """None where no truth is known. The traces then hold what the score expects."""
    at_thresholds: Trace
    curve: Trace
    """From flagging nothing to flagging everything."""
    auroc: Interval | None
    best: Interval | None
    """The cost at the threshold that the labels of the other folds chose."""
    best_threshold: float | None
    """The threshold that all labels choose."""


@dataclass(frozen=True)
class Choice:
    """What each item costs if it is left, and if it is flagged."""

    left: Floats
    flagged: Floats

    def at(self, flagged: Bools) -> Floats:
        return np.where(flagged, self.flagged, self.left)


def is_extreme(threshold: float) -> bool:
    """Whether a probability is too near 0 or 1 to be seen on a plain axis."""
    return not _EXTREME <= threshold <= 1 - _EXTREME


def probability_thresholds(planned: float) -> list[float]:
    """Thresholds to try, among them the planned one."""
    if is_extreme(planned):
        centre = float(logit(np.clip(planned, 1e-12, 1 - 1e-12)))
        others = expit(centre - np.sign(centre) * np.linspace(-4, abs(centre) + 4, 80))
    else:
        others = np.arange(101) / 100
    return sorted({planned, *(t for t in others.tolist() if abs(t - planned) > 0.02 * min(planned, 1 - planned))})


def sweep(
    name: str,
    score: Floats,
    thresholds: list[float],
    event: Floats,
    expected: Choice,
    real: Choice,
    ledger: Ledger,
    folds: Ints | None = None,
) -> Sweep:
    """Trace a score that should be high where the `event` holds. With `folds`, also find its best threshold."""
    order = np.argsort(-score, kind="stable")
    falling, n, checked = -score[order], len(score), not ledger.assumed.all()

    def sums(values: Floats, counts: Ints) -> Floats:
        return np.asarray(np.append(0, np.cumsum(values[order]))[counts])

    def costs(choice: Choice, counts: Ints) -> list[float]:
        return list((choice.left.sum() + sums(choice.flagged - choice.left, counts)) / n)

    def trace(counts: Ints) -> Trace:
        fpr, tpr = (sums(w, counts) / (w.sum() or 1) for w in (ledger.weight * (1 - event), ledger.weight * event))
        return Trace(
            flagged=list(counts / n),
            false_positive_rate=list(fpr),
            true_positive_rate=list(tpr),
            cost=costs(real, counts),
        )

    above = falling.searchsorted(-np.array(thresholds))
    # Rare events are told apart at the ends, so the curve has most of its points there.
    ranks = (n - 1) * expit(np.linspace(-1, 1, _CURVE_POINTS) * np.log(n))
    ranks = np.append(ranks, np.linspace(0, n - 1, _CURVE_POINTS)).astype(np.int64)
    corners = np.unique([0, *above, *falling.searchsorted(falling[ranks], "right")])

    best = best_threshold = None
    if folds is not None and checked:
        extra, flagged = real.flagged - real.left, np.zeros(n, bool)
        for fold in np.unique(folds):
            flagged[folds == fold] = score[folds == fold] > cheapest_cut(score[folds != fold], extra[folds != fold])
        best, best_threshold = ledger.cost(real.at(flagged)), max(cheapest_cut(score, extra), 0)
    return Sweep(
        name=name,
        thresholds=thresholds,
        estimated=costs(expected, above),
        realised=[ledger.cost(real.at(score > t)) for t in thresholds] if checked else None,
        at_thresholds=trace(above),
        curve=trace(corners),
        auroc=_auroc(score, event, ledger),
        best=best,
        best_threshold=best_threshold,
    )


def class_sweep(name: str, probs: Floats, k: int, thresholds: list[float], ledger: Ledger, folds: Ints) -> Sweep:
    """With two classes: act as for class k above the threshold, and as for the other below it."""
    actions = [np.full(len(probs), action) for action in ledger.costs.answer[[1 - k, k]]]
    expected, real = (Choice(*(ledger.taking(action, seen).cost for action in actions)) for seen in (probs, None))
    return sweep(name, probs[:, k], thresholds, ledger.belief[:, k], expected, real, ledger, folds)


def _auroc(score: Floats, event: Floats, ledger: Ledger) -> Interval | None:
    rows = thinned(ledger.weight > 0, _MOST_RESAMPLED, 0)
    ranking, weights = Ranking(event[rows], score[rows]), ledger.weight[rows]
    if np.isnan(ranking.auroc(weights)):
        return None
    return bootstrap(ranking.auroc, weights, np.unique(ledger.clusters[rows], return_inverse=True)[1], draws=100)
