"""Nested cross-validation of the whole procedure: fitting a team, and choosing how to use it."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.progress import steps
from ..policy._budget import Queue
from ..policy._strategies import BY_NAME, StrategyName
from ..stats._folds import assign_folds
from ..stats._sampling import subsample
from ..teaming._design import Design, Observations
from ..teaming._fitting import Fit, fit_to_log
from ..teaming._prior import Prior
from ..teaming._team import Team
from ._comparison import Comparison
from ._losses import Losses, Prices
from ._replay import HeldOut

OUTER_FOLDS = 5
_MOST_TRIED = 50_000
"""A strategy is chosen on no more items than this. It is scored on all."""
SHARES = tuple(step / 100 for step in (*range(20), *range(20, 40, 2), *range(40, 101, 5)))
"""The budgets that are compared: closely spaced where most are set."""
SLIGHT = 0.15
"""Reviews add nothing, as far as it matters, if they cannot remove this share of the model's avoidable cost."""
_RIVAL_ERRORS = 2.5
"""Four rivals that are no better than consulting then win by luck in about one log of forty."""


@dataclass(frozen=True)
class Selection:
    threshold_limit: float
    """The share of reviews at which thresholding does best."""
    recalibrated_limit: float
    """The same on the recalibrated scores."""
    strategies: dict[float, StrategyName]
    """By budget."""


def select(comparison: Comparison, budgets: list[float], forced: StrategyName | None) -> Selection:
    """For each budget, the strategy to deploy. A `forced` one is taken wherever it is affordable."""
    limit = _best_share(comparison.queues["threshold"], comparison.extra_costs["threshold"])
    worthless = _reviews_are_worthless(comparison)
    return Selection(
        limit,
        _best_share(comparison.recalibrated_queue, comparison.extra_costs["delegate"]),
        {
            b: forced
            if forced and BY_NAME[forced].within_budget(b)
            else _best(comparison, b, limit, worthless=worthless)
            for b in budgets
        },
    )


def _best_share(queue: Queue, extra_costs: Floats) -> float:
    """The least share of reviews at which the cost is least, given what reviewing each item adds to it."""
    costs = np.array([queue.asked(share) @ extra_costs for share in SHARES])
    return float(SHARES[int(np.argmax(costs <= costs.min() + 1e-9 * np.abs(costs).max()))])


def _best(comparison: Comparison, budget: float, threshold_limit: float, *, worthless: bool) -> StrategyName:
    """Consulting stands unless the evidence is against it, since with calibrated probabilities nothing beats it.

    A rival must win by `_RIVAL_ERRORS` standard errors. Reviews are switched off only where they clearly do harm, or
    where they are shown to be `worthless` and do not seem to help at this budget either.
    """

    @cache
    def costs(strategy: StrategyName) -> Floats:
        return comparison.cautious_costs(strategy, comparison.asked(strategy, budget, threshold_limit))

    def ahead(strategy: StrategyName, other: StrategyName, errors: float) -> bool:
        saving = costs(other) - costs(strategy)
        if (mean := float(saving.mean())) <= 0:
            return False
        return mean > 1e-9 * float(np.abs(saving).mean()) and mean > errors * comparison.sample.standard_error(saving)

    def proven(strategy: StrategyName, other: StrategyName, errors: float) -> bool:
        """A few weighted items can pass the plain test by luck. The interval allows for that."""
        pair = (comparison.deployed(name, budget, threshold_limit) for name in (strategy, other))
        return ahead(strategy, other, errors) and comparison.gain(*pair).low > 0

    rivals: list[StrategyName] = ["delegate", "threshold", "combine", "human"]
    best: StrategyName = "consult"
    for rival in rivals:
        if BY_NAME[rival].within_budget(budget) and proven(rival, best, _RIVAL_ERRORS):
            best = rival
    if best == "consult" and not comparison.asked(best, budget, threshold_limit).any():
        return "model"
    # A single lucky item saves exactly one standard error.
    return "model" if proven("model", best, 2) or (worthless and not ahead(best, "model", 1.001)) else best


def _reviews_are_worthless(comparison: Comparison) -> bool:
    """Whether, even with no budget in the way, consulting is shown to save little of the model's avoidable cost."""
    model = comparison.deployed("model", 1, 1)
    return comparison.gain(comparison.deployed("consult", 1, 1), model).high < SLIGHT * comparison.avoidable(model)


@dataclass(frozen=True)
class PlanTask:
    """What a team is to be fitted to and judged by."""

    observations: Observations
    """Its clusters, which make the folds, may be coarser than those of `design`, which make the intervals."""
    design: Design
    prices: Prices
    budgets: list[float]
    forced: StrategyName | None
    seed: int

    def held_out(self, team: Team, prior: Prior, items: Bools) -> HeldOut:
        return HeldOut(team, prior, self.observations.y[items], self.observations.votes.on(items), self.design[items])


@dataclass(frozen=True)
class Validation:
    """Each fold, as decided by a team and a selection that were made without it."""

    held_out: list[HeldOut]
    items: Ints
    """The row of the log behind each held-out item."""
    comparison: Comparison
    selections: list[Selection]

    @cached_property
    def _threshold_limits(self) -> Floats:
        return np.array([selection.threshold_limit for selection in self.selections])[self.comparison.batch]

    def deployed(self, strategy: StrategyName, budget: float) -> Losses:
        return self.comparison.deployed(strategy, budget, self._threshold_limits)

    def recalibrated_threshold(self, budget: float) -> Losses:
        """Like thresholding itself, it stops at the share of reviews that did best on the other folds."""
        limits = np.array([selection.recalibrated_limit for selection in self.selections])[self.comparison.batch]
        return self.comparison.recalibrated_threshold(np.minimum(budget, limits))

    def choices(self, budget: float) -> list[StrategyName]:
        return [selection.strategies[budget] for selection in self.selections]

    def chosen(self, budget: float) -> Losses:
        """The result of following each fold's own selection."""
        choices = self.choices(budget)
        losses = self.deployed(choices[0], budget)
        for other in sorted(set(choices) - {choices[0]}):
            follows = np.array([choice == other for choice in choices], np.float64)[self.comparison.batch]
            losses = losses.mixed(self.deployed(other, budget), follows)
        return losses


@dataclass(frozen=True)
class Selected:
    """A team, and the comparison of its cross-fitted pieces from which its strategy was chosen."""

    fit: Fit
    selection: Selection
    comparison: Comparison
    items: Ints
    """The row of the log behind each item of the comparison."""

    def deployed(self, strategy: StrategyName, budget: float, items: Ints) -> Losses | None:
        """The result on the given rows of the log; None unless those are the ones that were tried."""
        if len(items) != len(self.items):
            return None
        return self.comparison.deployed(strategy, budget, self.selection.threshold_limit)[self._places[items]]

    @cached_property
    def _places(self) -> Ints:
        return np.argsort(self.items)


def fit_and_select(task: PlanTask, train: Bools) -> Selected:
    """Fit a team on some items, and choose its strategy by trying its cross-fitted pieces on them."""
    tried = subsample(train, _MOST_TRIED, task.seed)
    fit, held_out, rows = fit_to_log(task.observations, task.design, train, tried, task.seed), [], []
    for fold, team in enumerate(fit.fold_teams):
        items = np.zeros(len(train), bool)
        items[tried] = fit.folds == fold
        if items.any():
            held_out.append(task.held_out(team, fit.prior[np.flatnonzero(items[tried])], items))
            rows.append(np.flatnonzero(items))
    comparison = Comparison(held_out, task.prices)
    return Selected(fit, select(comparison, task.budgets, task.forced), comparison, np.concatenate(rows))


def validate(task: PlanTask) -> Validation:
    """Run the whole procedure without each fold in turn, and try the result on that fold."""
    folds = outer_folds(task.observations, task.seed)
    held_out, selections, rows = [], [], []
    for fold in steps("Cross-validating", np.unique(folds).tolist()):
        selected = fit_and_select(task, folds != fold)
        team = selected.fit.team
        held_out.append(task.held_out(team, task.observations[folds == fold].prior_under(team), folds == fold))
        selections.append(selected.selection)
        rows.append(np.flatnonzero(folds == fold))
    return Validation(held_out, np.concatenate(rows), Comparison(held_out, task.prices), selections)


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
