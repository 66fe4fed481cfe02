"""Fitting a team, so that each stage learns from what the earlier ones say about rows they did not see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from .._base.arrays import Bools, Floats, Ints
from .._base.votes import Votes
from ..calibration._maps import zero_floor
from ..stats._boosting import boost_logit
from ..stats._fitting import fit_logistic, fit_softmax
from ..stats._folds import assign_folds
from ..stats._forest import Forest
from ..stats._softmax import pick, softmax_and_normaliser
from ._candour import fit_candour
from ._hits import HitModel, fit_hits
from ._misses import fit_misses
from ._scoring import Inputs, fit_scorer
from ._team import LARGEST_WEIGHT, Team, hit_chance, log_likelihood, with_confidence
from ._view import Prior, log_odds

INNER_FOLDS = 4

_BAYES_RULE = np.array([1.0, 0, 1, 0, 0])
_WEIGHT_SD = np.array([0.2, 0.1, 0.4, 0.5, 0.3])
_OVERLAP_GUESS = 0.5


@dataclass(frozen=True)
class Observations:
    """Items with the votes on them. `fit_team` needs the truth of every one."""

    raw: Floats
    y: Ints
    votes: Votes
    n_reviewers: int
    clusters: Ints
    """Items that share a code never part across folds."""
    features: Floats | None = None
    categorical: tuple[bool, ...] = ()
    others: tuple[Floats, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, items: Bools) -> "Observations":
        inputs, votes = self.inputs[items], self.votes.on(items)
        return replace(self, **vars(inputs), y=self.y[items], votes=votes, clusters=self.clusters[items])

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.raw, self.features, self.others)

    def seen_by(self, team: Team) -> Prior:
        return team.view(self.raw, self.features, self.others)


@dataclass(frozen=True)
class Fit:
    """A team, with the cross-fitted pieces that let it be tried on its own history."""

    team: Team
    recalibration_method: str
    view: Prior
    """Every item, as seen by pieces fitted on the other folds."""
    folds: Ints
    fold_teams: list[Team]
    """For each fold, the team whose model of the reviewers did not see that fold."""

    def updated(self, learned: dict[str, Any]) -> "Fit":
        team, *fold_teams = (each.model_copy(update=learned) for each in (self.team, *self.fold_teams))
        return replace(self, team=team, fold_teams=fold_teams)

    def held_out(self, votes: Votes) -> Iterator[tuple[Team, Ints, Prior]]:
        """For each fold: its team, which of the votes are its own, and a view with a row for each of those."""
        for fold, team in enumerate(self.fold_teams):
            rows = np.flatnonzero(self.folds[votes.item] == fold)
            yield team, rows, self.view[votes.item[rows]]


def fit_team(observations: Observations, seed: int, weights: Floats | None = None) -> Fit:
    """Fit the recalibration, then the model of the reviewers, then the weights that merge the two.

    `weights` say how many items each item stands for.
    """
    folds = assign_folds(observations.clusters, INNER_FOLDS, seed)
    y, votes, weights = observations.y, observations.votes, np.ones(len(observations)) if weights is None else weights
    scored = fit_scorer(observations.inputs, observations.categorical, y, weights, folds, observations.clusters, seed)
    view = Prior(np.asfortranarray(observations.raw), scored.held_out, np.zeros(len(y)), zero_floor(observations.raw))

    held_out = [np.flatnonzero(folds[votes.item] == fold) for fold in range(folds.max() + 1)]
    every = np.arange(len(votes))
    subsets = [every, *(np.setdiff1d(every, rows, assume_unique=True) for rows in held_out)]
    hits, *fold_hits = fit_hits(view, y, votes, weights[votes.item], observations.n_reviewers, subsets)
    misses, *fold_misses = fit_misses(view, y, votes, weights[votes.item], observations.n_reviewers, subsets)
    ease, view = _fit_ease(observations, weights, view, folds, list(zip(fold_hits, held_out, strict=True)))

    team = Team(
        n_classes=view.n_classes,
        floor=view.floor,
        scorer=scored.scorer,
        ease=ease,
        hits=hits,
        misses=misses,
        weights=_BAYES_RULE,
        overlap=_OVERLAP_GUESS,
        rho_scaling=np.array([0.0, 1.0]),
    )
    teams = [team.model_copy(update={"hits": h, "misses": m}) for h, m in zip(fold_hits, fold_misses, strict=True)]
    fit = Fit(team, scored.method, view, folds, teams)
    for stage in (_fit_weights, _fit_candour, _fit_overlap) if len(votes) else ():
        fit = fit.updated(stage(fit, y, votes, weights))
    return fit


def _fit_ease(
    observations: Observations, weights: Floats, view: Prior, folds: Ints, held_out: list[tuple[HitModel, Ints]]
) -> tuple[Forest | None, Prior]:
    """Boost what the features add to the log odds of a right vote; None where they add nothing."""
    votes = observations.votes
    if observations.features is None or not len(votes):
        return None, view
    truth, offset = observations.y[votes.item], np.empty(len(votes))
    for hits, rows in held_out:
        offset[rows] = pick(hits.log_odds(view[votes.item[rows]], votes.reviewer[rows]), truth[rows])
    features = with_confidence(observations.features, view.probs)
    forest, corrections = boost_logit(
        features[votes.item],
        [*observations.categorical, False],
        (votes.label == truth) * 1.0,
        offset,
        weights[votes.item],
        folds[votes.item],
        clusters=np.unique(observations.clusters[votes.item], return_inverse=True)[1],
    )
    if not forest.n_trees:
        return None, view
    ease = forest.predict(features)
    ease[votes.item] = corrections
    return forest, replace(view, ease=ease)


def _fit_weights(fit: Fit, y: Ints, votes: Votes, weights: Floats) -> dict[str, Any]:
    """Fit all the weights together, which is what stops shared evidence from counting twice."""
    view, truth, shares = fit.view[votes.item], y[votes.item], votes.shares() * weights[votes.item]
    evidence, named = np.empty_like(view.probs), np.zeros_like(view.probs)
    skill, chance = np.empty(len(votes)), np.empty(len(votes))
    named[np.arange(len(votes)), votes.label] = 1
    for team, rows, seen in fit.held_out(votes):
        evidence[rows] = log_likelihood(team.hits, team.misses, seen, votes.label[rows], votes.reviewer[rows])
        skill[rows], chance[rows] = team.hits.skill_of(votes.reviewer[rows]), hit_chance(team.hits, seen)
    terms = [view.logs, view.raw_logs, evidence, named, named * skill[:, None]]
    fitted = fit_softmax(terms, truth, shares, _BAYES_RULE, _WEIGHT_SD)
    right = (votes.label == truth).astype(np.int64)
    rho_scaling = fit_logistic([np.ones(len(votes)), log_odds(chance)], right, shares, [0, 1], 0.2)
    return {"weights": np.clip(fitted, -LARGEST_WEIGHT, LARGEST_WEIGHT), "rho_scaling": rho_scaling}


def _fit_candour(fit: Fit, y: Ints, votes: Votes, weights: Floats) -> dict[str, Any]:
    if votes.confidence is None:
        return {}
    scores = np.empty((len(votes), fit.view.n_classes))
    for team, rows, seen in fit.held_out(votes):
        scores[rows] = team.vote_scores(seen, votes[rows])
    prior = fit.team.prior_scores(fit.view[votes.item])
    return {"candour": fit_candour(prior, scores, votes, y[votes.item], votes.shares() * weights[votes.item])}


def _fit_overlap(fit: Fit, y: Ints, votes: Votes, weights: Floats) -> dict[str, Any]:
    """How much a second vote repeats the first, from the items that have several."""
    several = votes.counts(len(y)) > 1
    parts = []
    for fold, team in enumerate(fit.fold_teams):
        items = several & (fit.folds == fold)
        view = fit.view[np.flatnonzero(items)]
        parts.append((team.prior_scores(view), *team.pooled_scores(view, votes.on(items)), y[items], weights[items]))
    prior, evidence, n_opinions, truth, mass = (np.concatenate(part) for part in zip(*parts, strict=True))

    def loss(log_overlap: float) -> float:
        scores = prior + evidence / (1 + np.exp(log_overlap) * (n_opinions[:, None] - 1))
        misfit = mass @ (softmax_and_normaliser(scores)[1] - pick(scores, truth))
        return float(misfit + (log_overlap - np.log(_OVERLAP_GUESS)) ** 2 / 2)

    found = minimize_scalar(loss, bounds=(np.log(0.01), 0), method="bounded", options={"xatol": 0.01})
    return {"overlap": float(np.exp(found.x))}
