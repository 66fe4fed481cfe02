"""How far the probabilities can be trusted: as logged, recalibrated, and after a vote."""

from typing import Literal, TypeAlias

import numpy as np

from ..._base.arrays import MISSING, Floats, Ints
from ...calibration._ece import ece_interval, reliability_of
from ...calibration._inputs import top_label
from ...calibration._ranking import auroc_interval
from ...calibration._scores import log_losses
from ...data import ScoreForm
from ...evaluation._tallies import HeldOut
from ...stats._bins import assign_bins
from ...stats._cluster_intervals import mean_interval
from ...stats._intervals import Interval
from ...stats._softmax import blocks
from ...teaming._teaching import thinned
from ..plan._summary import Reliability

_Stage: TypeAlias = Literal["logged", "recalibrated", "team"]

_MOST_ROWS = 20_000
"""From each fold. Resampling more would only narrow intervals that are too narrow to see."""
_FEWEST_ROWS = 20


def stages(batches: list[HeldOut], form: ScoreForm, seed: int) -> list[Reliability]:
    """Judge each stage on the held-out items that have a truth, weighted by their chance of having one."""
    parts: dict[_Stage, list[Floats]] = {"logged": [], "recalibrated": [], "team": []}
    for batch in batches:
        design, known = batch.design, batch.y != MISSING
        items = np.flatnonzero(thinned(known, _MOST_ROWS, seed))
        for stage, probs in zip(parts, (batch.view.raw, batch.view.probs), strict=False):
            parts[stage].append(
                _rows(probs[items], batch.y[items], 1 / design.truth_prob[items], design.clusters[items])
            )
        used = thinned(known[batch.votes.item], _MOST_ROWS, seed)
        votes, shares = batch.votes[used], batch.votes.shares()[used]
        for rows in blocks(len(votes), batch.view.n_classes):
            items = votes.item[rows]
            weights = shares[rows] / (design.truth_prob[items] * design.review_prob[items])
            after = batch.team.after_vote(batch.view[items], votes[rows])
            parts["team"].append(_rows(after, batch.y[items], weights, design.clusters[items]))
    joined = {stage: np.hstack(rows) for stage, rows in parts.items() if rows}
    judged = [_judged(stage, *rows) for stage, rows in joined.items() if rows.shape[1] >= _FEWEST_ROWS]
    # A top class and its confidence give no probability to a truth that is another class.
    return [e.model_copy(update={"log_loss": None}) if e.stage == "logged" and form == "top" else e for e in judged]


def _rows(probs: Floats, y: Ints, weights: Floats, clusters: Ints) -> Floats:
    if not len(y):
        return np.zeros((5, 0))
    return np.array([*top_label(y, probs), log_losses(y, probs), weights, clusters])


def _judged(stage: _Stage, *columns: Floats) -> Reliability:
    right, confidence, losses, weights, cluster_ids = columns
    clusters = np.unique(cluster_ids, return_inverse=True)[1]
    bins = int(np.clip((clusters.max() + 1) // 30, 3, 15))
    diagram = reliability_of(right, confidence, weights, clusters, bins)
    bands = zip(diagram.observed, diagram.low, diagram.high, strict=True)
    return Reliability(
        stage=stage,
        confidence=diagram.predicted.tolist(),
        accuracy=[Interval(estimate=observed, low=low, high=high) for observed, low, high in bands],
        counts=diagram.count.tolist(),
        ece=ece_interval(right, confidence, weights, clusters, assign_bins(confidence, weights, bins)),
        log_loss=mean_interval(losses, weights, clusters),
        error_auroc=auroc_interval([(right, confidence)], weights, clusters),
    )
