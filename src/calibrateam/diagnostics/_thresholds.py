"""Deciding by thresholds on a score: where the costs put them, and what comes of moving one.

A sweep sets the cost that the score promises beside the cost that comes, and traces the ROC curve.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from .._base.arrays import Bools, Floats, Ints
from .._base.stored import Stored
from ..calibration._ranking import Ranking
from ..evaluation._inputs import Request
from ..evaluation._replay import HeldOut, Replay
from ..evaluation._without_votes import AnswerScores, Solo
from ..policy._rules import break_even, cheapest_cut, cost_matrix
from ..policy._strategies import BY_NAME
from ..stats._cluster_intervals import bootstrap
from ..stats._intervals import Interval
from ..stats._sampling import subsample
from ..teaming._costs import Costs

_CURVE_POINTS = 120
_MOST_RESAMPLED = 30_000
_EXTREME = 0.02


class ActionShare(Stored):
    """One action, as the policy takes it before any review."""

    action: str
    share: float
    span: tuple[float, float] | None
    """With two classes: the probabilities of the watched class at which it is taken."""


def watched_class(costs: Costs) -> int:
    """Of two classes, the one that it costs more to miss; the second, where they are alike."""
    return int(costs.matrix is None or np.ptp(costs.matrix[1]) >= np.ptp(costs.matrix[0]))


def _watched_last(costs: Costs) -> Floats:
    return cost_matrix(costs)[:: 1 if watched_class(costs) else -1]


def decision_threshold(costs: Costs) -> float | None:
    """The watched class's probability at which the cheapest action changes, where the rule is one threshold."""
    if costs.n_classes > 2 or (cost_matrix(costs).argmin(axis=1) != costs.answer).any():
        return None
    return break_even(Costs(n_classes=2, matrix=_watched_last(costs), names_classes=False))


def action_shares(request: Request, actions: Ints) -> list[ActionShare]:
    costs = request.costs
    shares = np.bincount(actions, minlength=costs.n_actions) / len(actions)
    spans = _spans(costs) if costs.n_classes == 2 else {}
    return [ActionShare(action=name, share=shares[a], span=spans.get(a)) for a, name in enumerate(request.actions)]


def _spans(costs: Costs) -> dict[int, tuple[float, float]]:
    """Each action's expected cost is a line in the watched class's probability. The lowest line wins."""
    start, end = _watched_last(costs)
    slope, spans = end - start, {}
    for action in np.unique(np.column_stack([start, end]), axis=0, return_index=True)[1].tolist():
        rise, lead = slope - slope[action], start[action] - start
        crossing = lead / np.where(rise == 0, 1, rise)
        low, high = float(crossing[rise > 0].max(initial=0)), float(crossing[rise < 0].min(initial=1))
        if low < high and not (lead[rise == 0] > 0).any():
            spans[action] = (low, high)
    return spans


class OperatingPoints(Stored):
    """At each of some thresholds, what comes of flagging the items that score above it. Costs are means an item."""

    flagged: list[float]
    false_positive_rate: list[float]
    true_positive_rate: list[float]
    cost: list[float]


class ThresholdSweep(Stored):
    """One score, as a threshold moves along it."""

    name: str
    thresholds: list[float]
    estimated: list[float]
    """The cost that the score itself expects, which needs no truth."""
    realised: list[Interval] | None
    """None where no truth is known. The traces then hold what the score expects."""
    at_thresholds: OperatingPoints
    curve: OperatingPoints
    """From flagging nothing to flagging everything."""
    auroc: Interval | None
    best: Interval | None
    """The cost at the threshold that the labels of the other folds chose."""
    best_threshold: float | None
    """The threshold that all labels choose."""


@dataclass(frozen=True)
class ItemCosts:
    """What each item costs if it is left, and if it is flagged."""

    left: Floats
    flagged: Floats

    def at(self, flagged: Bools) -> Floats:
        return np.where(flagged, self.flagged, self.left)


def is_extreme(threshold: float) -> bool:
    """Whether a probability is too near 0 or 1 to be seen on a plain axis."""
    return not _EXTREME <= threshold <= 1 - _EXTREME


def threshold_sweeps(
    request: Request, solo: Solo, scores: AnswerScores, review_share: float
) -> tuple[list[ThresholdSweep], int]:
    """Sweep the logged and the recalibrated scores. Also return which of the thresholds is the policy's."""
    costs, stages = request.costs, {"logged": request.log.probs, "recalibrated": solo.probs}
    if scores.assumed.all():
        del stages["recalibrated" if solo.team.scorer.is_identity else "logged"]
    if (planned := decision_threshold(costs)) is not None:
        thresholds, k = _probability_thresholds(planned), watched_class(costs)
        sweeps = [class_sweep(name, probs, k, thresholds, scores, solo.folds) for name, probs in stages.items()]
    else:
        runs = {name: _abstaining(solo.held, probs, costs) for name, probs in stages.items()}
        gain = Replay(solo.held, BY_NAME["abstain"], costs).priority
        planned = float(np.quantile(gain, 1 - review_share))
        thresholds = _gain_thresholds(planned, gain)
        sweeps = [_gain_sweep(name, run, request.review_cost, thresholds, scores) for name, run in runs.items()]
    return sweeps, thresholds.index(planned)


def _probability_thresholds(planned: float) -> list[float]:
    """Thresholds to try, among them the planned one."""
    if is_extreme(planned):
        centre = float(logit(np.clip(planned, 1e-12, 1 - 1e-12)))
        others = expit(centre - np.sign(centre) * np.linspace(-4, abs(centre) + 4, 80))
    else:
        others = np.arange(101) / 100
    return sorted({planned, *(t for t in others.tolist() if abs(t - planned) > 0.02 * min(planned, 1 - planned))})


def _gain_thresholds(planned: float, gain: Floats) -> list[float]:
    top = max(float(np.quantile(gain, 0.995)), planned)
    steps = [*np.linspace(0, top, 51), *np.quantile(gain, np.linspace(0.05, 0.95, 37))]
    return sorted({planned, *(float(f"{step:.2g}") for step in steps)})


def class_sweep(
    name: str, probs: Floats, k: int, thresholds: list[float], scores: AnswerScores, folds: Ints
) -> ThresholdSweep:
    """With two classes: act as for class k above the threshold, and as for the other below it."""
    actions = [np.full(len(probs), action) for action in scores.costs.answer[[1 - k, k]]]
    expected, real = (ItemCosts(*(scores.taking(action, seen).cost for action in actions)) for seen in (probs, None))
    return _sweep(name, probs[:, k], thresholds, scores.belief[:, k], expected, real, scores, folds)


def _abstaining(held: HeldOut, probs: Floats, costs: Costs) -> Replay:
    return Replay(replace(held, prior=replace(held.prior, probs=probs)), BY_NAME["abstain"], costs)


def _gain_sweep(name: str, run: Replay, price: float, thresholds: list[float], scores: AnswerScores) -> ThresholdSweep:
    """Hand an item to a person where the expected gain from that is above the threshold."""
    expected, real = (
        ItemCosts(scores.taking(run.unaided, probs).cost, scores.asking(price, probs).cost)
        for probs in (run.held.prior.probs, None)
    )
    wrong = np.clip(1 - run.costs.confidence(scores.belief, run.unaided), 0, 1)
    return _sweep(name, run.priority, thresholds, wrong, expected, real, scores)


def _sweep(
    name: str,
    score: Floats,
    thresholds: list[float],
    event: Floats,
    expected: ItemCosts,
    real: ItemCosts,
    scores: AnswerScores,
    folds: Ints | None = None,
) -> ThresholdSweep:
    """Trace a score that should be high where the `event` holds. With `folds`, also find its best threshold."""
    order = np.argsort(-score, kind="stable")
    falling, n, checked = -score[order], len(score), not scores.assumed.all()

    def sums(values: Floats, counts: Ints) -> Floats:
        return np.asarray(np.append(0, np.cumsum(values[order]))[counts])

    def costs(choice: ItemCosts, counts: Ints) -> list[float]:
        return list((choice.left.sum() + sums(choice.flagged - choice.left, counts)) / n)

    def trace(counts: Ints) -> OperatingPoints:
        fpr, tpr = (sums(w, counts) / (w.sum() or 1) for w in (scores.weight * (1 - event), scores.weight * event))
        return OperatingPoints(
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
        best, best_threshold = scores.cost(real.at(flagged)), max(cheapest_cut(score, extra), 0)
    return ThresholdSweep(
        name=name,
        thresholds=thresholds,
        estimated=costs(expected, above),
        realised=[scores.cost(real.at(score > t)) for t in thresholds] if checked else None,
        at_thresholds=trace(above),
        curve=trace(corners),
        auroc=_auroc(score, event, scores),
        best=best,
        best_threshold=best_threshold,
    )


def _auroc(score: Floats, event: Floats, scores: AnswerScores) -> Interval | None:
    rows = subsample(scores.weight > 0, _MOST_RESAMPLED, 0)
    ranking, weights = Ranking(event[rows], score[rows]), scores.weight[rows]
    if np.isnan(ranking.auroc(weights)):
        return None
    return bootstrap(ranking.auroc, weights, np.unique(scores.clusters[rows], return_inverse=True)[1], draws=100)
