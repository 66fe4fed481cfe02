"""Where the model and the reviewers are each stronger, and how far the probabilities can be trusted."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import stdtrit

from .._base.arrays import MISSING, Floats, Ints
from .._base.stored import Stored
from .._base.words import percent
from ..calibration._ece import ece_interval, reliability_of
from ..calibration._inputs import top_label
from ..calibration._ranking import auroc_interval
from ..calibration._scores import log_losses
from ..data import Feature, ReviewLog, ScoreForm
from ..evaluation._groupings import Grouping, feature_grouping, number_grouping
from ..evaluation._replay import HeldOut
from ..evaluation._validation import Validation
from ..stats._bins import assign_bins, rows_by_code
from ..stats._cluster_intervals import mean_interval
from ..stats._intervals import ClusterSample, Interval, observed_weight
from ..stats._sampling import subsample
from ..stats._softmax import blocks

Stage: TypeAlias = Literal["logged", "recalibrated", "team"]
Axis: TypeAlias = Literal["confidence", "answer", "top_class"] | Feature
"""What items are grouped by: something of the model's, or a feature."""

_MOST_GROUPS = 20
_MOST_CODES = 10
_MOST_ROWS = 20_000
"""From each fold. Resampling more would only narrow intervals that are too narrow to see."""
_FEWEST_ROWS = 20


class GroupErrors(Stored):
    """The two members on one kind of item."""

    group: str
    n_items: int
    n_reviewed: int
    model_error: Interval
    human_error: Interval
    stronger: Literal["model", "human", "unclear"]


class ErrorBreakdown(Stored):
    by: Axis
    groups: list[GroupErrors]
    n_left_out: int
    """Smaller groups that are not listed."""


def strengths(log: ReviewLog, validation: Validation) -> list[ErrorBreakdown]:
    """Compare the two on the items for which both can be judged, by things that are known before a review."""
    comparison = validation.comparison
    model, human = comparison.arms["model"].unaided.wrong, comparison.arms["human"].reviewed.wrong
    judged = np.flatnonzero(comparison.design.review_prob > 0)
    reviewed = log.reviewed[validation.items]
    groupings = list(_groupings(log, validation, judged))
    n_tests = sum(min(len(each.labels), _MOST_GROUPS) for _, each in groupings)

    def compare(name: str, at: Ints) -> GroupErrors:
        sample, lead = ClusterSample(comparison.design.clusters[at]), human[at] - model[at]
        weights = 1 / np.where(comparison.design.truth_prob[at] > 0, comparison.design.truth_prob[at], 1)
        by_model, by_human = [observed_weight(w) for w in (weights, weights / comparison.design.review_prob[at])]
        # A verdict is corrected for the number of groups; the intervals beside it are not.
        interval, freedom = sample.difference(lead, 1, weight=by_human), max(sample.n_clusters - 1, 1)
        stretch = stdtrit(freedom, 1 - 0.025 / n_tests) / stdtrit(freedom, 0.975)
        clear = abs(interval.low + interval.high) > stretch * (interval.high - interval.low)
        return GroupErrors(
            group=name,
            n_items=len(at),
            n_reviewed=int(reviewed[at].sum()),
            model_error=sample.mean(model[at], 0, 1, weight=by_model).clipped(0, 1),
            human_error=sample.mean(human[at], 0, 1, weight=by_human).clipped(0, 1),
            stronger="unclear" if not clear else "model" if interval.estimate > 0 else "human",
        )

    breakdowns = []
    for axis, grouping in groupings:
        members = rows_by_code(grouping.codes, len(grouping.labels))
        filled = [index for index in np.argsort([-len(at) for at in members], kind="stable") if len(members[index])]
        groups = [compare(grouping.labels[index], judged[members[index]]) for index in sorted(filled[:_MOST_GROUPS])]
        breakdowns.append(ErrorBreakdown(by=axis, groups=groups, n_left_out=len(filled) - len(groups)))
    return breakdowns


def _groupings(log: ReviewLog, validation: Validation, judged: Ints) -> Iterator[tuple[Axis, Grouping]]:
    rows, costs = validation.items[judged], validation.comparison.prices.costs
    yield "confidence", number_grouping("confidence", log.probs.max(axis=1)[rows], _MOST_CODES, percent)
    if costs.names_classes and costs.n_actions == costs.n_classes:
        answers = np.concatenate([costs.best(batch.prior.probs) for batch in validation.held_out])
        yield "answer", Grouping("answer", log.classes, answers[judged])
    else:
        yield "top_class", Grouping("top_class", log.classes, log.probs.argmax(axis=1)[rows])
    for feature, values in zip(log.vocabulary.features, () if log.features is None else log.features.T, strict=True):
        yield feature, feature_grouping(feature, values[rows], _MOST_CODES)


class StageCalibration(Stored):
    """How often the top class is right, by bin of confidence."""

    stage: Stage
    confidence: list[float]
    accuracy: list[Interval]
    counts: list[int]
    ece: Interval | None
    log_loss: Interval | None
    error_auroc: Interval | None
    """The chance that a right answer is more confident than a wrong one."""


def calibration_by_stage(batches: list[HeldOut], form: ScoreForm, seed: int) -> list[StageCalibration]:
    """Judge each stage on the held-out items that have a truth, weighted by their chance of having one."""
    parts: dict[Stage, list[Floats]] = {"logged": [], "recalibrated": [], "team": []}
    for batch in batches:
        design, known = batch.design, batch.y != MISSING
        items = np.flatnonzero(subsample(known, _MOST_ROWS, seed))
        for stage, probs in zip(parts, (batch.prior.logged, batch.prior.probs), strict=False):
            parts[stage].append(
                _forecasts(probs[items], batch.y[items], 1 / design.truth_prob[items], design.clusters[items])
            )
        used = subsample(known[batch.votes.item], _MOST_ROWS, seed)
        votes, shares = batch.votes[used], batch.votes.shares()[used]
        for rows in blocks(len(votes), batch.prior.n_classes):
            items = votes.item[rows]
            weights = shares[rows] / (design.truth_prob[items] * design.review_prob[items])
            after = batch.team.after_vote(batch.prior[items], votes[rows])
            parts["team"].append(_forecasts(after, batch.y[items], weights, design.clusters[items]))
    joined = {stage: np.hstack(rows) for stage, rows in parts.items() if rows}
    judged = [_calibration(stage, *rows) for stage, rows in joined.items() if rows.shape[1] >= _FEWEST_ROWS]
    # A top class and its confidence give no probability to a truth that is another class.
    return [e.model_copy(update={"log_loss": None}) if e.stage == "logged" and form == "top" else e for e in judged]


def _forecasts(probs: Floats, y: Ints, weights: Floats, clusters: Ints) -> Floats:
    if not len(y):
        return np.zeros((5, 0))
    return np.array([*top_label(y, probs), log_losses(y, probs), weights, clusters])


def _calibration(stage: Stage, *columns: Floats) -> StageCalibration:
    right, confidence, losses, weights, cluster_ids = columns
    clusters = np.unique(cluster_ids, return_inverse=True)[1]
    bins = int(np.clip((clusters.max() + 1) // 30, 3, 15))
    diagram = reliability_of(right, confidence, weights, clusters, bins)
    bands = zip(diagram.observed, diagram.low, diagram.high, strict=True)
    return StageCalibration(
        stage=stage,
        confidence=diagram.predicted.tolist(),
        accuracy=[Interval(estimate=observed, low=low, high=high) for observed, low, high in bands],
        counts=diagram.count.tolist(),
        ece=ece_interval(right, confidence, weights, clusters, assign_bins(confidence, weights, bins)),
        log_loss=mean_interval(losses, weights, clusters),
        error_auroc=auroc_interval([(right, confidence)], weights, clusters),
    )
