"""Fitting a team to a log as it is: perhaps very long, perhaps with few true labels."""

from dataclasses import replace

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from ..stats._folds import assign_folds
from ._em import infer_truth
from ._learning import INNER_FOLDS, Fit, Observations, fit_team
from ._sampling import Design

_MOST_CELLS = 800_000
_ALWAYS_FITTED = 10_000
_IMPUTED_TIMES_KNOWN = 200_000
"""Inferred labels carry EM's assumptions, so the more true ones there are, the fewer are added: 2,000 to 100."""


def most_fitted(n_classes: int) -> int:
    """The most items that a team is fitted on. More would take longer and change little."""
    return max(_ALWAYS_FITTED, _MOST_CELLS // n_classes)


def thinned(items: Bools, most: int, seed: int) -> Bools:
    """A random few of the items, where there are more than `most`."""
    if items.sum() <= most:
        return items
    kept = np.zeros(len(items), bool)
    kept[np.random.default_rng(seed).choice(np.flatnonzero(items), most, replace=False)] = True
    return kept


def teach(observations: Observations, design: Design, pool: Bools, tried: Bools, seed: int) -> Fit:
    """Fit a team on the items of the pool. The fit's view and folds are those of the `tried` ones among them."""
    taught, y, weights = _lessons(observations, design, pool, seed)
    fit = fit_team(replace(observations, y=y)[taught], seed, weights[taught])
    abstained = design.n_abstentions[pool].sum()
    if abstained:
        fit = fit.updated({"answer_rate": float(1 - abstained / (abstained + pool[observations.votes.item].sum()))})
    return fit if (taught == tried).all() else _extended(fit, observations, taught, tried, seed)


def _lessons(observations: Observations, design: Design, pool: Bools, seed: int) -> tuple[Bools, Ints, Floats]:
    """Which items to fit on, with their labels and weights."""
    known, most = pool & (observations.y != MISSING), most_fitted(observations.raw.shape[1])
    # Items with votes are kept first. Who was reviewed says nothing about a class that the scores do not.
    voted = observations.votes.counts(len(observations)) > 0
    labelled = thinned(known & voted, most, seed)
    labelled = labelled | thinned(known & ~voted, max(most - int(labelled.sum()), most // 2), seed)
    weights = 1 / np.where(labelled, design.truth_prob, 1)
    if labelled.any():
        weights[labelled] *= weights[labelled].sum() / (weights[labelled] ** 2).sum()

    unknown = pool & ~known & voted
    if not unknown.any():
        return labelled, observations.y, weights
    sampled = unknown & (design.truth_prob > 0)
    filling = thinned(sampled, min(most, _IMPUTED_TIMES_KNOWN // max(int(known.sum()), 1)), seed)
    # Items that are filled in no longer need the labelled ones to stand for them.
    weights += (1 - weights) * filling.sum() / max(sampled.sum(), 1)
    filling = filling | thinned(unknown & ~sampled, most, seed)
    return (
        labelled | filling,
        np.where(filling, _drawn(observations, thinned(pool, most, seed) | filling, seed), observations.y),
        weights,
    )


def _drawn(observations: Observations, items: Bools, seed: int) -> Ints:
    """A label for each of the items, drawn from what EM believes. The likeliest one would teach false certainty."""
    some, labels = observations[items], observations.y.copy()
    scores = np.asarray(np.mean([some.raw, *some.others], axis=0))
    posterior = infer_truth(scores, some.y, some.votes, some.n_reviewers, scores.shape[1]).posterior
    below = np.cumsum(posterior, axis=1)[:, :-1] < np.random.default_rng(seed).random((len(some), 1))
    labels[items] = below.sum(axis=1)
    return labels


def _extended(fit: Fit, observations: Observations, taught: Bools, tried: Bools, seed: int) -> Fit:
    """Cover items that the fit never saw. Each joins the fold of its cluster, where that has one."""
    view, both = observations[tried].seen_by(fit.team), np.flatnonzero(tried[taught])
    probs = view.probs.copy(order="F")
    probs[taught[tried]], view.ease[taught[tried]] = fit.view.probs[both], fit.view.ease[both]
    fold_of = np.zeros(observations.clusters.max() + 1, np.int64)
    fold_of[observations.clusters[tried]] = assign_folds(
        observations.clusters[tried], min(INNER_FOLDS, len(fit.fold_teams)), seed
    )
    fold_of[observations.clusters[taught]] = fit.folds
    return replace(fit, view=replace(view, probs=probs), folds=fold_of[observations.clusters[tried]])
