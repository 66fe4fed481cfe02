"""Do the probabilities tell the classes apart, and right answers from wrong ones?"""

from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from .._base.arrays import Floats
from .._base.stored import Stored
from ..calibration._ranking import Ranking, auroc_interval
from ..calibration._scores import RankedClasses, ScoreSplit, log_losses
from ..stats._bins import totals
from ..stats._cluster_intervals import bootstrap, mean_interval, rate_interval
from ..stats._intervals import Interval
from ._calibration import MOST_CLASSES, GroupTest, commonest
from ._forecasts import Forecasts

LEAST_CONFIDENT = 0.2
"""The share of items whose review `mistakes_caught` supposes."""
_MOST_RANKED = 40_000
_MOST_SPLIT_CELLS = 200_000
_DRAWS = 100


DiscriminationStatus: TypeAlias = Literal["useless", "backwards", "unproven", "weak", "fair", "strong", "undefined"]


class BrierDecomposition(Stored):
    """The Brier score is miscalibration - discrimination + uncertainty."""

    of: Literal["classes", "answer"]
    brier: Interval
    miscalibration: Interval
    discrimination: Interval
    uncertainty: Interval
    n_items: int


class RocPoints(Stored):
    false_positive_rate: list[float]
    true_positive_rate: list[float]


class DiscriminationFindings(Stored):
    status: DiscriminationStatus
    error: Interval
    baseline_error: Interval
    """That of always answering with the commonest class."""
    auroc: Interval | None
    """Of the classes: with more than two, the mean of each against the rest."""
    error_auroc: Interval | None
    mistakes_caught: Interval | None
    """The share of wrong answers that lie among the least confident fifth."""
    aurc: Interval | None
    augrc: Interval | None
    n_sampled: int
    """The items behind `aurc`, `augrc` and the risks."""
    roc: RocPoints | None
    """Of the audited event."""
    coverage: list[float]
    risk: list[Interval]
    log_loss: Interval | None
    split: BrierDecomposition | None


def discrimination_of(forecasts: Forecasts, overall: GroupTest, seed: int) -> DiscriminationFindings:
    weights, clusters = forecasts.weights, forecasts.clusters
    error, of_errors = overall.error, overall.error_auroc
    baseline_error = rate_interval(
        (forecasts.truth != totals(forecasts.truth, weights).argmax()) * 1.0, weights, clusters
    )
    of_classes = overall.auroc if forecasts.event == "class" else _class_auroc(forecasts)
    sample = replace(forecasts, distribution=None).sampled_keeping_mistakes(_MOST_RANKED, seed)
    ranking = Ranking(sample.right, sample.confidence)
    aurc, augrc = (
        _not_below_zero(bootstrap(area, sample.weights, sample.clusters, draws=_DRAWS)) if error.estimate > 0 else None
        for area in (ranking.aurc, ranking.augrc)
    )
    coverage, risk = _risks(sample, ranking)
    beats_guessing = forecasts.distribution is None and error.high < baseline_error.estimate
    return DiscriminationFindings(
        status=_status(of_errors if forecasts.distribution is None else of_classes, beats_guessing),
        error=error,
        baseline_error=baseline_error,
        auroc=of_classes,
        error_auroc=of_errors,
        mistakes_caught=_caught(forecasts),
        aurc=aurc,
        augrc=augrc,
        n_sampled=sample.n_items,
        roc=_roc(forecasts),
        coverage=coverage,
        risk=risk,
        log_loss=_not_below_zero(mean_interval(log_losses(*forecasts.labelled()), weights, clusters)),
        split=_split(forecasts, seed),
    )


def _not_below_zero(figure: Interval | None) -> Interval | None:
    return None if figure is None else figure.model_copy(update={"low": max(figure.low, 0.0)})


def _status(area: Interval | None, beats_guessing: bool) -> DiscriminationStatus:
    """Where only the confidence can be ranked, answers that beat a guess are of use even if it is not."""
    if area is None:
        return "undefined"
    if area.low > 0.5 + 1e-9:
        return "weak" if area.estimate < 0.7 else "fair" if area.estimate < 0.85 or area.low < 0.7 else "strong"
    if beats_guessing:
        return "weak"
    return "backwards" if area.high < 0.48 else "useless" if area.high < 0.56 else "unproven"


def _class_auroc(forecasts: Forecasts) -> Interval | None:
    if (probs := forecasts.distribution) is None:
        return None
    classes = commonest(totals(forecasts.truth, forecasts.weights)).tolist()
    return auroc_interval(
        (((forecasts.truth == k) * 1.0, probs[:, k]) for k in classes), forecasts.weights, forecasts.clusters
    )


def _caught(forecasts: Forecasts) -> Interval | None:
    """A run of ties on the edge is reviewed in part."""
    wrong = np.flatnonzero(forecasts.right < 1)
    if not len(wrong):
        return None
    run = np.unique(forecasts.confidence, return_inverse=True)[1]
    mass = totals(run, forecasts.weights / forecasts.weights.sum())
    reviewed = (1 + (LEAST_CONFIDENT - np.cumsum(mass)) / mass).clip(0, 1)[run]
    return rate_interval(reviewed[wrong], (forecasts.weights * (1 - forecasts.right))[wrong], forecasts.clusters[wrong])


def _risks(sample: Forecasts, ranking: Ranking) -> tuple[list[float], list[Interval]]:
    curve = ranking.risk_coverage(sample.weights)
    points = np.unique(curve.coverage.searchsorted(np.arange(1, 21) / 20 - 1e-9))
    kept = (sample.confidence >= threshold for threshold in curve.threshold[points])
    return curve.coverage[points].tolist(), [
        rate_interval(1 - sample.right[rows], sample.weights[rows], sample.clusters[rows]) for rows in kept
    ]


def _roc(forecasts: Forecasts) -> RocPoints | None:
    if (curve := Ranking(forecasts.outcome, forecasts.score).roc(forecasts.weights)) is None:
        return None
    along = curve.false_positive_rate + curve.true_positive_rate
    reached = along.searchsorted(np.linspace(0, 2 - 1e-9, 100))
    points = np.unique([reached, np.maximum(reached - 1, 0)])
    return RocPoints(
        false_positive_rate=curve.false_positive_rate[points].round(5).tolist(),
        true_positive_rate=curve.true_positive_rate[points].round(5).tolist(),
    )


def _split(forecasts: Forecasts, seed: int) -> BrierDecomposition | None:
    sample = forecasts.sampled(_MOST_SPLIT_CELLS // forecasts.labelled(MOST_CLASSES)[1].shape[1], seed)
    labels, probs = sample.labelled(MOST_CLASSES)
    ranked, splits = RankedClasses(labels, probs), dict[float, ScoreSplit]()

    def part(name: str, weights: Floats) -> float:
        """Every part is resampled with the same draws, which their totals tell apart."""
        if (total := float(weights.sum())) not in splits:
            splits[total] = ranked.split(weights)
        return float(getattr(splits[total], name))

    brier, miscalibration, discrimination, uncertainty = (
        _not_below_zero(bootstrap(partial(part, name), sample.weights, sample.clusters, fitted=fitted, draws=_DRAWS))
        for name, fitted in (
            ("score", False),
            ("miscalibration", True),
            ("discrimination", True),
            ("uncertainty", False),
        )
    )
    if brier is None or miscalibration is None or discrimination is None or uncertainty is None:
        return None
    return BrierDecomposition(
        of="classes" if probs is sample.distribution else "answer",
        brier=brier,
        miscalibration=miscalibration,
        discrimination=discrimination,
        uncertainty=uncertainty,
        n_items=sample.n_items,
    )
