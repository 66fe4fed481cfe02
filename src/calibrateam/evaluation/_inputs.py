"""From a review log to what is fitted and scored: its costs, observations, sampling design and counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from .._base.arrays import MISSING, Ints
from .._base.stored import Stored
from ..data import CostsLike, ReviewLog, Wanted, read_costs
from ..policy._budget import ALWAYS, Cutoff
from ..policy._format import RUNGS, PolicyFile
from ..policy._record import PlanningRecord
from ..policy._step import first_priority
from ..policy._strategies import BY_NAME, StrategyName
from ..stats._folds import assign_folds, rank_rows
from ..stats._sampling import subsample
from ..teaming._costs import Costs
from ..teaming._design import Design, Observations, infer_design
from ..teaming._earlier import EarlierVotes
from ..teaming._fitting import INNER_FOLDS, fit_scorer, most_fitted
from ..teaming._strata import Stratum
from ..teaming._team import Team
from ._groupings import Grouping

Measure: TypeAlias = Literal["error", "cost"]


def costs_of(
    source: CostsLike | None, classes: tuple[str, ...], notes: list[str] | None = None
) -> tuple[tuple[str, ...], Costs]:
    """The actions and their costs. Without a source, the actions are the classes and a mistake costs 1."""
    if source is None:
        return classes, Costs(n_classes=len(classes))
    actions, matrix = read_costs(source, classes, [] if notes is None else notes)
    return actions, Costs(n_classes=len(classes), matrix=matrix, names_classes=actions[: len(classes)] == classes)


def observations_of(log: ReviewLog) -> Observations:
    categorical = tuple(feature.levels is not None for feature in log.vocabulary.features)
    n_reviewers = len(log.vocabulary.reviewers)
    current = Observations(
        log.probs, log.truth, log.votes, n_reviewers, _fold_units(log), log.features, categorical, log.other_probs
    )
    judged = [old for old in log.earlier if len(log.votes) and (old.truth[old.votes.item] != MISSING).any()]
    if not judged:
        return current
    earlier = EarlierVotes.joined([_earlier_votes(old, int(log.clusters.max())) for old in judged])
    return replace(current, earlier=earlier[subsample(np.ones(len(earlier.y), bool), most_fitted(len(log.classes)), 0)])


def _earlier_votes(old: ReviewLog, last_shared_cluster: int) -> EarlierVotes:
    """An earlier version's votes that have a truth, under a recalibration of its own."""
    every, known = observations_of(old), old.truth != MISSING
    chance, own = design_of(old, every)[0].truth_prob[known], every[known]
    weights = 1 / np.where(chance > 0, chance, 1)
    weights *= weights.sum() / (weights @ weights)
    folds, votes = assign_folds(own.clusters, INNER_FOLDS, 0), own.votes
    probs = fit_scorer(own.inputs, own.categorical, own.y, weights, folds, own.clusters, 0).held_out
    clusters = np.where(old.clusters <= last_shared_cluster, old.clusters, MISSING)[known]
    at = votes.item
    return EarlierVotes(probs[at], own.y[at], votes.label, votes.reviewer, weights[at], clusters[at])


def _fold_units(log: ReviewLog) -> Ints:
    """The clusters or, without any, the sets of items with the very same scores, which are likely to be copies.

    A score that over 1% of the items share is a coarse scale and no copy. Held out whole, it could not be learned.
    """
    is_shared = any((old.clusters <= log.clusters.max()).any() for old in log.earlier)
    if is_shared or np.bincount(log.clusters).max() > 1:
        return log.clusters
    ties = rank_rows(log.probs @ np.sqrt(np.arange(2, len(log.classes) + 2)), log.probs.max(axis=1))
    coarse = np.bincount(ties)[ties] > len(log) / 100
    return np.unique(np.where(coarse, len(log) + log.clusters, ties), return_inverse=True)[1]


def design_of(
    log: ReviewLog, observations: Observations, by: Sequence[Grouping] = ()
) -> tuple[Design, tuple[Stratum, ...]]:
    n_abstentions, groups = log.ballots.abstentions.counts(len(log)), [each.codes for each in by]
    return infer_design(
        observations, log.stake, log.clusters, n_abstentions, log.review_prob, log.truth_prob, groups=groups
    )


class Counts(Stored):
    n_items: int
    n_clusters: int
    n_votes: int
    n_reviewed: int
    n_truths: int
    n_reviewers: int


def counts_of(log: ReviewLog) -> Counts:
    return Counts(
        n_items=len(log),
        n_clusters=int(log.clusters.max()) + 1,
        n_votes=len(log.votes),
        n_reviewed=int(log.reviewed.sum()),
        n_truths=int((log.truth != MISSING).sum()),
        n_reviewers=len(np.unique(log.votes.reviewer[log.votes.reviewer >= 0])),
    )


@dataclass(frozen=True)
class Request:
    """A log, and the terms on which it is to be planned."""

    log: ReviewLog
    wanted: Wanted
    actions: tuple[str, ...]
    costs: Costs
    budget: float | None
    review_cost: float
    strategy: StrategyName | None
    seed: int
    by: tuple[Grouping, ...] = ()
    volume: float | None = None
    """Items a week."""

    @property
    def measure(self) -> Measure:
        return "error" if self.counts_mistakes else "cost"

    @cached_property
    def counts(self) -> Counts:
        return counts_of(self.log)

    @property
    def counts_mistakes(self) -> bool:
        """Whether the cost of an item is simply whether its answer is wrong."""
        return self.costs.matrix is None and self.wanted.stake is None and self.review_cost == 0

    def policy(
        self, team: Team, strategy: StrategyName, unreviewed: tuple[Stratum, ...] = (), threshold_limit: float = 1
    ) -> PolicyFile:
        """The policy that runs a strategy, with cutoffs that spend the budget on items like the log's."""
        log, wanted = self.log, self.wanted
        draft = PolicyFile(
            strategy=strategy,
            budget=self.budget,
            review_cost=self.review_cost,
            worthwhile=ALWAYS,
            ladder=(ALWAYS,) * (RUNGS + 1),
            unreviewed=unreviewed,
            classes=log.classes,
            actions=self.actions,
            costs=self.costs,
            scores=log.form,
            columns=dict(wanted.columns),
            models=tuple(wanted.models),
            scales=dict(log.vocabulary.scales),
            abstentions=tuple(wanted.abstentions),
            stake=wanted.stake,
            cluster=wanted.cluster,
            features=log.vocabulary.features,
            reviewers=log.vocabulary.reviewers,
            team=team,
            planned_on=PlanningRecord.of(log),
        )
        ranks, budget = np.sort(first_priority(draft, log)), 1 if self.budget is None else self.budget
        ladder = tuple(Cutoff.at_share(ranks, budget * rung / RUNGS) for rung in range(RUNGS + 1))
        worthwhile = BY_NAME[strategy].stopping_cutoff(ranks, self.review_cost, threshold_limit)
        return draft.model_copy(update={"ladder": ladder, "worthwhile": worthwhile})
