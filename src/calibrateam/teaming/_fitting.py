"""Fitting a team in stages, each of which learns from what the earlier ones say about items that they did not see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.votes import Votes
from ..calibration._maps import floored_log, zero_floor
from ..calibration._multicalibration import BOOSTING, FOR_LONG_LOGS, fit_multicalibration
from ..calibration._recalibration import Labelled, blend_recalibrations
from ..stats._boosting import boost_logit
from ..stats._fitting import fit_logistic, fit_softmax
from ..stats._folds import assign_folds
from ..stats._forest import Forest
from ..stats._sampling import subsample
from ..stats._softmax import pick, softmax_and_normaliser
from ._costs import Costs
from ._design import Design, Observations
from ._imputation import fractional_labels, inferred_truths
from ._prior import LEAST, Inputs, Prior, Scorer, log_odds, log_pool
from ._reviewer_fitting import (
    fit_accuracy,
    fit_confusion,
    fit_stated_confidence,
    prior_reviewer_model,
    representative_reviewers,
)
from ._reviewers import AccuracyModel, ConfusionModel, vote_log_likelihood
from ._team import BAYES_RULE, LARGEST_WEIGHT, CombinerWeights, Team, with_confidence
from ._value import fast_value_of_information

INNER_FOLDS = 4
_POOL_SD = 0.5
_WEIGHT_SD = CombinerWeights(recalibrated=0.2, logged=0.1, likelihood=0.4, vote=0.5, skill=0.3)
"""Of the prior on the combiner's weights, whose mean is Bayes' rule."""
_CORRELATION_GUESS = 0.5
_MIX_MATTERS = 1.15
"""Valuing a review over a mix takes three times as long, so it must raise the value by this factor."""
_MOST_VALUED_CELLS = 10_000
_LONG_LOG = 50_000
"""With more items than this, the trees that repair groups are fitted more cheaply."""
_MOST_CELLS = 800_000
_ALWAYS_FITTED = 10_000
_IMPUTED_TIMES_KNOWN = 200_000
"""Imputed labels carry assumptions, so the more truths there are, the fewer are added: 2,000 to 100."""


@dataclass(frozen=True)
class ScorerFit:
    scorer: Scorer
    method: str
    """The name of the first model's recalibration."""
    held_out: Floats
    """Each item's probabilities, from maps that were fitted on the other folds."""


def fit_scorer(
    inputs: Inputs,
    categorical: tuple[bool, ...],
    y: Ints,
    weights: Floats,
    folds: Ints,
    clusters: Ints,
    seed: int,
    imputed: Bools | None = None,
) -> ScorerFit:
    """Fit each stage on what the stage before says about rows that it did not see."""
    models = (Labelled(np.asfortranarray(probs), y, weights) for probs in (inputs.logged, *inputs.others))
    choices = [blend_recalibrations(model, folds, clusters, imputed) for model in models]
    each, pool, groups = [choice.held_out for choice in choices], np.full(len(choices), 1 / len(choices)), None
    if len(each) > 1:
        pool = fit_softmax([floored_log(probs, LEAST) for probs in each], y, weights, pool, _POOL_SD)
    held_out = log_pool(each, pool)
    if inputs.features is not None and folds.max() > 0:
        codes = np.unique(clusters, return_inverse=True)[1]
        boosting = FOR_LONG_LOGS if len(y) > _LONG_LOG else BOOSTING
        repair, repaired = fit_multicalibration(
            held_out, y, inputs.features, categorical, weights, codes, int(folds.max()) + 1, seed, boosting
        )
        if repair.forest.n_trees:
            groups, held_out = repair, np.asfortranarray(repaired)
    scorer = Scorer(recalibrations=tuple(choice.recalibration for choice in choices), pool=pool, groups=groups)
    return ScorerFit(scorer, choices[0].method, held_out)


@dataclass(frozen=True)
class Fit:
    """A team, with the cross-fitted pieces that let it be tried on its own log."""

    team: Team
    recalibration_method: str
    prior: Prior
    """Every item, as seen by pieces fitted on the other folds."""
    folds: Ints
    fold_teams: list[Team]
    """For each fold, the team whose model of the reviewers did not see that fold."""

    def updated(self, learned: dict[str, Any]) -> "Fit":
        team, *fold_teams = (each.model_copy(update=learned) for each in (self.team, *self.fold_teams))
        return replace(self, team=team, fold_teams=fold_teams)

    def held_out(self, votes: Votes) -> Iterator[tuple[Team, Ints, Prior]]:
        """For each fold: its team, which of the votes are its own, and a prior with a row for each of those."""
        for fold, team in enumerate(self.fold_teams):
            rows = np.flatnonzero(self.folds[votes.item] == fold)
            yield team, rows, self.prior[votes.item[rows]]


def fit_team(observations: Observations, seed: int, weights: Floats | None = None, imputed: Bools | None = None) -> Fit:
    """Fit the recalibration, then the model of the reviewers, then the weights that merge the two.

    `weights` say how many items each item stands for, and `imputed` which labels are no real truths.
    """
    folds = assign_folds(observations.clusters, INNER_FOLDS, seed)
    y, votes, weights = observations.y, observations.votes, np.ones(len(observations)) if weights is None else weights
    scored = fit_scorer(
        observations.inputs, observations.categorical, y, weights, folds, observations.clusters, seed, imputed
    )
    prior = Prior(
        np.asfortranarray(observations.logged), scored.held_out, np.zeros(len(y)), zero_floor(observations.logged)
    )

    held_out = [np.flatnonzero(folds[votes.item] == fold) for fold in range(folds.max() + 1)]
    training, vote_folds = (prior, y, votes, weights[votes.item]), folds[votes.item]
    if earlier := observations.earlier:
        training = earlier.after(*training)
        vote_folds = np.append(vote_folds, earlier.folds(observations.clusters, folds))
    subsets = [np.arange(len(vote_folds)), *(np.flatnonzero(vote_folds != fold) for fold in range(len(held_out)))]
    accuracy, *fold_accuracies = fit_accuracy(*training, observations.n_reviewers, subsets)
    confusion, *fold_confusions = fit_confusion(*training, observations.n_reviewers, subsets)
    feature_effect, prior = _fit_feature_effect(
        observations, weights, prior, folds, list(zip(fold_accuracies, held_out, strict=True))
    )

    team = _unfitted_combiner(prior, scored.scorer, accuracy, confusion)
    team = team.model_copy(update={"feature_effect": feature_effect})
    teams = [
        team.model_copy(update={"accuracy": h, "confusion": m})
        for h, m in zip(fold_accuracies, fold_confusions, strict=True)
    ]
    fit = Fit(team, scored.method, prior, folds, teams)
    for stage in (_fit_weights, _fit_stated_confidence, _fit_vote_correlation, _fit_reviewer_mix) if len(votes) else ():
        fit = fit.updated(stage(fit, y, votes, weights))
    return fit


def _unfitted_combiner(prior: Prior, scorer: Scorer, accuracy: AccuracyModel, confusion: ConfusionModel) -> Team:
    """A team that combines by Bayes' rule."""
    return Team(
        n_classes=prior.n_classes,
        floor=prior.floor,
        scorer=scorer,
        accuracy=accuracy,
        confusion=confusion,
        weights=np.array(BAYES_RULE),
        vote_correlation=_CORRELATION_GUESS,
        accuracy_calibration=np.array([0.0, 1.0]),
    )


def team_without_evidence(observations: Observations) -> Team:
    """The team of a log that has neither truths nor votes: the scores as logged, and the prior on reviewers."""
    logged, scorer = observations.logged, Scorer.unchanged(1 + len(observations.others))
    prior = Prior(logged, logged, np.zeros(len(logged)), zero_floor(logged))
    return _unfitted_combiner(prior, scorer, *prior_reviewer_model(prior.n_classes, observations.n_reviewers))


def _fit_feature_effect(
    observations: Observations, weights: Floats, prior: Prior, folds: Ints, held_out: list[tuple[AccuracyModel, Ints]]
) -> tuple[Forest | None, Prior]:
    """Boost what the features add to the log odds of a right vote; None where they add nothing."""
    votes = observations.votes
    if observations.features is None or not len(votes):
        return None, prior
    truth, offset = observations.y[votes.item], np.empty(len(votes))
    for accuracy, rows in held_out:
        offset[rows] = pick(accuracy.logit(prior[votes.item[rows]], votes.reviewer[rows]), truth[rows])
    features = with_confidence(observations.features, prior.probs)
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
        return None, prior
    feature_logit = forest.predict(features)
    feature_logit[votes.item] = corrections
    return forest, replace(prior, feature_logit=feature_logit)


def _fit_weights(fit: Fit, y: Ints, votes: Votes, weights: Floats) -> dict[str, Any]:
    """Fit all the weights together, which is what stops shared evidence from counting twice."""
    prior, truth, shares = fit.prior[votes.item], y[votes.item], votes.shares() * weights[votes.item]
    evidence, named = np.empty_like(prior.probs), np.zeros_like(prior.probs)
    skill, chance = np.empty(len(votes)), np.empty(len(votes))
    named[np.arange(len(votes)), votes.label] = 1
    for team, rows, seen in fit.held_out(votes):
        evidence[rows] = vote_log_likelihood(
            team.accuracy, team.confusion, seen, votes.label[rows], votes.reviewer[rows]
        )
        skill[rows], chance[rows] = team.accuracy.skill_of(votes.reviewer[rows]), team.accuracy.overall(seen)
    terms = [prior.log_probs, prior.log_logged, evidence, named, named * skill[:, None]]
    fitted = fit_softmax(terms, truth, shares, np.array(BAYES_RULE), _WEIGHT_SD)
    right = (votes.label == truth).astype(np.int64)
    accuracy_calibration = fit_logistic([np.ones(len(votes)), log_odds(chance)], right, shares, [0, 1], 0.2)
    return {"weights": np.clip(fitted, -LARGEST_WEIGHT, LARGEST_WEIGHT), "accuracy_calibration": accuracy_calibration}


def _fit_stated_confidence(fit: Fit, y: Ints, votes: Votes, weights: Floats) -> dict[str, Any]:
    if votes.confidence is None:
        return {}
    scores = np.empty((len(votes), fit.prior.n_classes))
    for team, rows, seen in fit.held_out(votes):
        scores[rows] = team.vote_scores(seen, votes[rows])
    prior = fit.team.prior_scores(fit.prior[votes.item])
    return {
        "stated_confidence": fit_stated_confidence(
            prior, scores, votes, y[votes.item], votes.shares() * weights[votes.item]
        )
    }


def _fit_vote_correlation(fit: Fit, y: Ints, votes: Votes, weights: Floats) -> dict[str, Any]:
    """How much a second vote repeats the first, from the items that have several."""
    several = votes.counts(len(y)) > 1
    parts = []
    for fold, team in enumerate(fit.fold_teams):
        items = several & (fit.folds == fold)
        prior = fit.prior[np.flatnonzero(items)]
        parts.append((team.prior_scores(prior), *team.pooled_scores(prior, votes.on(items)), y[items], weights[items]))
    prior_scores, evidence, n_opinions, truth, mass = (np.concatenate(part) for part in zip(*parts, strict=True))

    def loss(log_correlation: float) -> float:
        scores = prior_scores + evidence / (1 + np.exp(log_correlation) * (n_opinions[:, None] - 1))
        misfit = mass @ (softmax_and_normaliser(scores)[1] - pick(scores, truth))
        return float(misfit + (log_correlation - np.log(_CORRELATION_GUESS)) ** 2 / 2)

    found = minimize_scalar(loss, bounds=(np.log(0.01), 0), method="bounded", options={"xatol": 0.01})
    return {"vote_correlation": float(np.exp(found.x))}


def _fit_reviewer_mix(fit: Fit, y: Ints, votes: Votes, weights: Floats) -> dict[str, Any]:
    """Group the reviewers by skill, and keep one of each group if a review is then clearly worth more."""
    team, named = fit.team, votes.reviewer != MISSING
    mass = np.bincount(votes.reviewer[named], (votes.shares() * weights[votes.item])[named], len(team.accuracy.skill))
    if np.count_nonzero(mass) < 2 or named.mean() < 0.5:
        return {}
    mix = representative_reviewers(team.accuracy.skill, mass.astype(np.float64))
    prior = fit.prior[np.flatnonzero(subsample(np.ones(len(y), bool), _MOST_VALUED_CELLS // team.n_classes + 100, 0))]
    value = partial(fast_value_of_information, team, prior, Costs(n_classes=team.n_classes))
    return {"reviewer_mix": mix} if mix.mean(value, len(prior)).sum() > _MIX_MATTERS * value(None).sum() else {}


def most_fitted(n_classes: int) -> int:
    """The most items that a team is fitted on. More would take longer and change little."""
    return max(_ALWAYS_FITTED, _MOST_CELLS // n_classes)


def fit_to_log(observations: Observations, design: Design, pool: Bools, tried: Bools, seed: int) -> Fit:
    """Fit a team on the pool of a log as it is: perhaps very long, perhaps with few truths.

    The fit's prior and folds are those of the `tried` items among them.
    """
    labelled, imputed, weights = _training_set(observations, design, pool, seed)
    fitted = labelled | imputed
    if imputed.any():
        informing = subsample(pool, most_fitted(observations.logged.shape[1]), seed) | imputed
        posterior = inferred_truths(observations[informing])[imputed[informing]]
        fit = _fit_with_imputed(observations[fitted], imputed[fitted], posterior, weights[fitted], seed)
    else:
        fit = fit_team(observations[fitted], seed, weights[fitted])
    abstained = design.n_abstentions[pool].sum()
    if abstained:
        fit = fit.updated({"answer_rate": float(1 - abstained / (abstained + pool[observations.votes.item].sum()))})
    return fit if (fitted == tried).all() else _extended(fit, observations, fitted, tried, seed)


def _training_set(observations: Observations, design: Design, pool: Bools, seed: int) -> tuple[Bools, Bools, Floats]:
    """The items to fit on by their truth, those whose truth is to be imputed, and the weights of both."""
    known, most = pool & (observations.y != MISSING), most_fitted(observations.logged.shape[1])
    # Items with votes are kept first. Who was reviewed says nothing about a class that the scores do not.
    voted = observations.votes.counts(len(observations)) > 0
    labelled = subsample(known & voted, most, seed)
    labelled = labelled | subsample(known & ~voted, max(most - int(labelled.sum()), most // 2), seed)
    weights = 1 / np.where(labelled, design.truth_prob, 1)
    if labelled.any():
        weights[labelled] *= weights[labelled].sum() / (weights[labelled] ** 2).sum()

    unknown = pool & ~known & voted
    if not unknown.any():
        return labelled, unknown, weights
    sampled = unknown & (design.truth_prob > 0)
    imputed = subsample(sampled, min(most, _IMPUTED_TIMES_KNOWN // max(int(known.sum()), 1)), seed)
    # Items that are filled in no longer need the labelled ones to stand for them.
    weights += (1 - weights) * imputed.sum() / max(sampled.sum(), 1)
    return labelled, imputed | subsample(unknown & ~sampled, most, seed), weights


def _fit_with_imputed(observations: Observations, imputed: Bools, posterior: Floats, weights: Floats, seed: int) -> Fit:
    """Repeat each imputed item once for each of its fractional labels. The fit's prior has a row for each item."""
    rows, labels, fractions = fractional_labels(posterior, seed)
    items = np.concatenate([np.flatnonzero(~imputed), np.flatnonzero(imputed)[rows]])
    y, fractions = np.append(observations.y[~imputed], labels), np.append(np.ones((~imputed).sum()), fractions)
    fit = fit_team(replace(observations.repeated(items), y=y), seed, weights[items] * fractions, imputed[items])
    first = np.unique(items, return_index=True)[1]
    return replace(fit, prior=fit.prior[first], folds=fit.folds[first])


def _extended(fit: Fit, observations: Observations, fitted: Bools, tried: Bools, seed: int) -> Fit:
    """Cover items that the fit never saw. Each joins the fold of its cluster, where that has one."""
    prior, both = observations[tried].prior_under(fit.team), np.flatnonzero(tried[fitted])
    probs = prior.probs.copy(order="F")
    probs[fitted[tried]], prior.feature_logit[fitted[tried]] = fit.prior.probs[both], fit.prior.feature_logit[both]
    fold_of = np.zeros(observations.clusters.max() + 1, np.int64)
    fold_of[observations.clusters[tried]] = assign_folds(
        observations.clusters[tried], min(INNER_FOLDS, len(fit.fold_teams)), seed
    )
    fold_of[observations.clusters[fitted]] = fit.folds
    return replace(fit, prior=replace(prior, probs=probs), folds=fold_of[observations.clusters[tried]])
