"""Nested cross-validation of the whole procedure: fitting a team, and choosing how to use it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.progress import steps
from ..policy._strategies import Strategy
from ..stats._folds import assign_folds
from ..teaming._learning import Fit, Observations
from ..teaming._sampling import Design
from ..teaming._teaching import teach, thinned
from ..teaming._team import Team
from ..teaming._view import Prior
from ._selection import Selection, select
from ._tallies import HeldOut, Prices, Tally
from ._trials import Trials

OUTER_FOLDS = 5
_MOST_TRIED = 50_000
"""A strategy is chosen on no more items than this. It is scored on all."""


@dataclass(frozen=True)
class Task:
    """What a team is to be fitted to and judged by."""

    observations: Observations
    """Its clusters, which make the folds, may be coarser than those of `about`, which make the intervals."""
    design: Design
    prices: Prices
    budgets: list[float]
    forced: Strategy | None
    seed: int

    def batch(self, team: Team, view: Prior, items: Bools) -> HeldOut:
        return HeldOut(team, view, self.observations.y[items], self.observations.votes.on(items), self.design[items])


@dataclass(frozen=True)
class Validation:
    """Each fold, as decided by a team and a selection that were made without it."""

    batches: list[HeldOut]
    items: Ints
    """The row of the history behind each item of the batches."""
    trials: Trials
    selections: list[Selection]

    @cached_property
    def _threshold_limits(self) -> Floats:
        return np.array([selection.threshold_limit for selection in self.selections])[self.trials.batch]

    def deployed(self, strategy: Strategy, budget: float) -> Tally:
        return self.trials.deployed(strategy, budget, self._threshold_limits)

    def choices(self, budget: float) -> list[Strategy]:
        return [selection.strategies[budget] for selection in self.selections]

    def chosen(self, budget: float) -> Tally:
        """The result of following each fold's own selection."""
        choices = self.choices(budget)
        tally = self.deployed(choices[0], budget)
        for other in sorted(set(choices) - {choices[0]}):
            follows = np.array([choice == other for choice in choices], np.float64)[self.trials.batch]
            tally = tally.mixed(self.deployed(other, budget), follows)
        return tally


@dataclass(frozen=True)
class Rehearsal:
    """A team, and the trials of its cross-fitted pieces from which its strategy was chosen."""

    fit: Fit
    selection: Selection
    trials: Trials
    items: Ints
    """The row of the history behind each item of the trials."""

    def deployed(self, strategy: Strategy, budget: float, items: Ints) -> Tally | None:
        """The result on the given rows of the history; None unless those are the ones that were tried."""
        if len(items) != len(self.items):
            return None
        return self.trials.deployed(strategy, budget, self.selection.threshold_limit)[self._places[items]]

    @cached_property
    def _places(self) -> Ints:
        return np.argsort(self.items)


def fit_and_select(task: Task, train: Bools) -> Rehearsal:
    """Fit a team on some items, and choose its strategy by trying its cross-fitted pieces on them."""
    tried = thinned(train, _MOST_TRIED, task.seed)
    fit, batches, rows = teach(task.observations, task.design, train, tried, task.seed), [], []
    for fold, team in enumerate(fit.fold_teams):
        items = np.zeros(len(train), bool)
        items[tried] = fit.folds == fold
        if items.any():
            batches.append(task.batch(team, fit.view[np.flatnonzero(items[tried])], items))
            rows.append(np.flatnonzero(items))
    trials = Trials(batches, task.prices)
    return Rehearsal(fit, select(trials, task.budgets, task.forced), trials, np.concatenate(rows))


def validate(task: Task) -> Validation:
    """Run the whole procedure without each fold in turn, and try the result on that fold."""
    folds = outer_folds(task.observations, task.seed)
    batches, selections, rows = [], [], []
    for fold in steps("Cross-validating", np.unique(folds).tolist()):
        rehearsal = fit_and_select(task, folds != fold)
        team = rehearsal.fit.team
        batches.append(task.batch(team, task.observations[folds == fold].seen_by(team), folds == fold))
        selections.append(rehearsal.selection)
        rows.append(np.flatnonzero(folds == fold))
    return Validation(batches, np.concatenate(rows), Trials(batches, task.prices), selections)


def outer_folds(observations: Observations, seed: int) -> Ints:
    """Deal the clusters with votes, with a truth, with both and with neither apart, so each fold has its share."""
    clusters, folds, dealt = observations.clusters, np.empty(len(observations), np.int64), 0
    marks = (observations.votes.counts(len(observations)) > 0, observations.y != MISSING)
    has_votes, has_truth = (np.bincount(clusters, mark)[clusters] > 0 for mark in marks)
    kinds = 2 * has_votes + has_truth
    for kind in np.unique(kinds):
        folds[kinds == kind] = (assign_folds(clusters[kinds == kind], OUTER_FOLDS, seed + 1) + dealt) % OUTER_FOLDS
        dealt += len(np.unique(clusters[kinds == kind]))
    return folds
