"""Which repair of the probabilities is chosen on some items, and what it is worth on the others."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from .._base.arrays import Floats, Ints
from .._base.stored import Stored
from ..calibration._ece import binned_ece_interval
from ..calibration._inputs import top_label
from ..calibration._scores import log_losses
from ..evaluation._groupings import Grouping
from ..stats._bins import totals
from ..stats._cluster_intervals import mean_interval, rate_interval
from ..stats._folds import assign_folds
from ..stats._intervals import Interval
from ..stats._softmax import take
from ..teaming._fitting import INNER_FOLDS, fit_scorer
from ..teaming._prior import Inputs
from ._forecasts import Forecasts
from ._merging import shares_removed

_FEWEST_UNITS = 60
_MOST_CELLS, _MOST_CELLS_WITH_TREES, _MOST_SCORED_CELLS = 800_000, 120_000, 1_000_000
_ALWAYS_KEPT = 4_000


Stage: TypeAlias = Literal["logged", "recalibrated", "multicalibrated"]


class RepairStage(Stored):
    stage: Stage
    log_loss: Interval | None
    ece: Interval | None
    worst_group_gap: Interval | None
    error: Interval | None


class Repair(Stored):
    """Chosen and fitted on some items, and scored on the others."""

    recalibration: str
    """The method, or "none"."""
    multicalibration: bool
    gain: Interval | None
    """The share of the log loss that it removes. None where nothing was chosen."""
    worst_group: str | None
    """The group that was furthest off on the fitted items."""
    stages: list[RepairStage]
    n_fitted: int
    n_scored: int

    @property
    def helps(self) -> bool:
        return self.gain is not None and self.gain.low > 0


def repair_of(
    forecasts: Forecasts,
    units: Ints,
    features: Floats | None,
    categorical: tuple[bool, ...],
    groupings: Sequence[Grouping],
    seed: int,
) -> Repair | None:
    """`units`, which are never split, and `features` have a row an item. None where there are too few units."""
    units = np.unique(units[forecasts.item], return_inverse=True)[1]
    if units.max() + 1 < _FEWEST_UNITS:
        return None
    labels, probs = forecasts.labelled()
    fitted, scored = _parts(units, probs.shape[1], features is not None, seed)

    def inputs(rows: Ints) -> Inputs:
        return Inputs(take(probs, rows), None if features is None else features[forecasts.item[rows]])

    weights = forecasts.weights[fitted] * forecasts.weights[fitted].sum() / np.square(forecasts.weights[fitted]).sum()
    folds = assign_folds(units[fitted], INNER_FOLDS, seed)
    fit = fit_scorer(inputs(fitted), categorical, labels[fitted], weights, folds, units[fitted], seed)
    held = inputs(scored)
    stages: dict[Stage, Floats] = {"logged": held.logged}
    if fit.method != "none":
        stages["recalibrated"] = fit.scorer.transform(Inputs(held.logged))
    if fit.scorer.groups is not None:
        stages["multicalibrated"] = fit.scorer.transform(held)

    test, worst = forecasts[scored], _worst_group(forecasts, fitted, groupings)
    inside = np.flatnonzero(worst[0].codes[test.item] == worst[1]) if worst else np.arange(0)
    losses = [log_losses(labels[scored], each) for each in stages.values()]
    return Repair(
        recalibration=fit.method,
        multicalibration=fit.scorer.groups is not None,
        gain=_share_removed(losses[0], losses[-1], test) if len(stages) > 1 else None,
        worst_group=worst[0].condition(worst[1]) if worst and len(inside) > 1 else None,
        stages=[_stage(name, test, labels[scored], each, inside) for name, each in stages.items()],
        n_fitted=len(np.unique(forecasts.item[fitted])),
        n_scored=test.n_items,
    )


def _share_removed(before: Floats, after: Floats, test: Forecasts) -> Interval | None:
    figure = mean_interval(shares_removed(before, after, test.weights), test.weights, test.clusters)
    return None if figure is None else figure.model_copy(update={"high": min(figure.high, 1.0)})


def _parts(units: Ints, n_classes: int, with_trees: bool, seed: int) -> tuple[Ints, Ints]:
    """Two thirds of the units to fit on and the rest to score on, or fewer where that would be slow."""
    most_fitted = max(_ALWAYS_KEPT, (_MOST_CELLS_WITH_TREES if with_trees else _MOST_CELLS) // n_classes)
    most_scored = max(_ALWAYS_KEPT, _MOST_SCORED_CELLS // n_classes)
    n_units = int(units.max()) + 1
    place = np.random.default_rng(seed + 1).permutation(n_units)[units]
    n_fitted = int(min(2 * n_units / 3, max(_FEWEST_UNITS, n_units * most_fitted / len(units))))
    n_scored = int(max(_FEWEST_UNITS, n_units * most_scored / len(units)))
    return np.flatnonzero(place < n_fitted), np.flatnonzero((place >= n_fitted) & (place < n_fitted + n_scored))


def _worst_group(forecasts: Forecasts, rows: Ints, groupings: Sequence[Grouping]) -> tuple[Grouping, int] | None:
    """The group whose gap is largest once two standard errors are taken off it."""
    residual, weights, candidates = (forecasts.outcome - forecasts.score)[rows], forecasts.weights[rows], []
    for grouping in groupings:
        codes = grouping.codes[forecasts.item[rows]]
        noise = np.sqrt(totals(codes, (weights * residual) ** 2) + weights.mean() ** 2)
        least = (np.abs(totals(codes, weights * residual)) - 2 * noise) / np.maximum(totals(codes, weights), 1e-12)
        candidates.append((round(float(least.max()), 9), grouping, int(least.argmax())))
    return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else None


def _stage(stage: Stage, test: Forecasts, labels: Ints, probs: Floats, inside: Ints) -> RepairStage:
    right, confidence = top_label(labels, probs)
    outcome, score = (labels.astype(np.float64), probs[:, 1]) if probs.shape[1] == 2 else (right, confidence)
    weights, clusters = test.weights, test.clusters
    in_group = mean_interval((outcome - score)[inside], weights[inside], clusters[inside]) if len(inside) > 1 else None
    return RepairStage(
        stage=stage,
        log_loss=mean_interval(log_losses(labels, probs), weights, clusters),
        ece=binned_ece_interval(outcome, score, weights, clusters),
        worst_group_gap=in_group,
        error=None if test.distribution is None else rate_interval(1 - right, weights, clusters),
    )
