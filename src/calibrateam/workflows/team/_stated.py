"""What the reviewers' stated confidence adds, and how well the model's score is aligned with it."""

from dataclasses import replace

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ..._base.stored import Stored
from ..._base.words import amount
from ...calibration._ece import ece_interval
from ...calibration._scores import log_losses
from ...evaluation._tallies import HeldOut
from ...stats._bins import assign_bins, assign_cells
from ...stats._cluster_intervals import bootstrap, mean_interval
from ...stats._intervals import Interval
from ...stats._softmax import pick
from ...teaming._teaching import thinned

_MOST_VOTES = 10_000
"""From each fold."""
_FEWEST_VOTES = 100
_FEWEST_IN_CELL = 30
_SCORE_BANDS = 4


class Cell(Stored):
    """The votes of one band of the person's own view, on items in one band of the model's score."""

    person: str
    score: float
    n_votes: int
    observed: Interval | None
    repaired: float
    """The team's mean probability: the score to show someone who holds that view."""


class Stated(Stored):
    """With two classes the event is the second class; with more, that the model's answer is right."""

    n_votes: int
    event: str | None
    error_gain: Interval | None
    log_loss_gain: Interval | None
    """Both compare merging a vote with and without its confidence."""
    cells: list[Cell]
    misalignment: Interval | None
    """The most by which the event is rarer in a cell where both the score and the person favour it more."""
    gap_before: Interval | None
    gap_after: Interval | None
    """The calibration error within bands of the person's view: of the score as logged, and repaired."""


def stated_of(classes: tuple[str, ...], batches: list[HeldOut], seed: int) -> Stated | None:
    """Judge held-out votes that have a confidence and a truth."""
    if batches[0].votes.confidence is None:
        return None
    table = np.hstack([_columns(batch, seed) for batch in batches])
    if table.shape[1] < _FEWEST_VOTES:
        return None
    happened, score, repaired, agrees, confidence, error_gain, log_loss_gain, weights, cluster_ids = table
    clusters = np.unique(cluster_ids, return_inverse=True)[1]
    view, names = _views(agrees > 0, confidence, weights, classes)
    band = np.unique(assign_bins(score, weights, _SCORE_BANDS), return_inverse=True)[1]
    codes, cell, sizes = np.unique(view * _SCORE_BANDS + band, return_inverse=True, return_counts=True)
    cells = []
    for index, code in enumerate(codes):
        rows = cell == index
        observed = (
            mean_interval(happened[rows], weights[rows], clusters[rows]) if sizes[index] >= _FEWEST_IN_CELL else None
        )
        cells.append(
            Cell(
                person=names[code // _SCORE_BANDS],
                score=np.average(score[rows], weights=weights[rows]),
                n_votes=int(sizes[index]),
                observed=observed and observed.clipped(0, 1),
                repaired=np.average(repaired[rows], weights=weights[rows]),
            )
        )

    (by_view, by_band), full = np.divmod(codes, _SCORE_BANDS), sizes >= _FEWEST_IN_CELL
    ordered = (by_view[:, None] <= by_view) & (by_band[:, None] <= by_band) & full[:, None] & full

    def misalignment(drawn: Floats) -> float:
        rates = np.bincount(cell, drawn * happened) / np.bincount(cell, drawn)
        return float((rates[:, None] - rates).max(initial=0, where=ordered))

    gaps = [
        ece_interval(happened, p, weights, clusters, assign_cells(p, weights, view, 5, "mass"))
        for p in (score, repaired)
    ]
    return Stated(
        n_votes=len(weights),
        event=classes[1] if len(classes) == 2 else None,
        error_gain=mean_interval(error_gain, weights, clusters),
        log_loss_gain=mean_interval(log_loss_gain, weights, clusters),
        cells=cells,
        misalignment=bootstrap(misalignment, weights, clusters, fitted=True) if full.sum() > 1 else None,
        gap_before=gaps[0],
        gap_after=gaps[1],
    )


def _columns(batch: HeldOut, seed: int) -> Floats:
    design, every = batch.design, batch.votes
    used = thinned(~np.isnan(np.asarray(every.confidence)) & (batch.y[every.item] != MISSING), _MOST_VOTES, seed)
    votes = every[used]
    view, truth = batch.view[votes.item], batch.y[votes.item]
    event = np.ones(len(votes), np.int64) if view.n_classes == 2 else view.raw.argmax(axis=1)
    with_it, without = (batch.team.after_vote(view, each) for each in (votes, replace(votes, confidence=None)))
    errors = [(probs.argmax(axis=1) != truth) * 1.0 for probs in (without, with_it)]
    losses = [log_losses(truth, probs) for probs in (without, with_it)]
    weights = every.shares()[used] / (design.truth_prob * design.review_prob)[votes.item]
    forecast = [truth == event, pick(view.raw, event), pick(with_it, event), votes.label == event, votes.confidence]
    return np.array([*forecast, errors[0] - errors[1], losses[0] - losses[1], weights, design.clusters[votes.item]])


def _views(agrees: Bools, confidence: Floats, weights: Floats, classes: tuple[str, ...]) -> tuple[Ints, list[str]]:
    """Order the people's views from firmly against the event to firmly for it, in up to four bands."""
    sure = np.unique(assign_bins(confidence, weights, 2), return_inverse=True)[1]
    least = amount(float(confidence[sure == sure.max()].min()), 2)
    levels = (f", confidence below {least}", f", confidence {least} or more") if sure.max() else ("", "")
    against, towards = (f"Says {name}" for name in classes) if len(classes) == 2 else ("Disagrees", "Agrees")
    return np.where(agrees, 2 + sure, 1 - sure), [
        against + levels[1],
        against + levels[0],
        towards + levels[0],
        towards + levels[1],
    ]
