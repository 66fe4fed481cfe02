"""Nested cross-validation of the whole procedure: fitting a team, and choosing how to use it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.progress import steps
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
_WORTH_HAVING = 0.05
"""As a share of the model's avoidable cost."""


@dataclass(frozen=True)
class Selection:
    threshold_limit: float
    """The share of reviews at which thresholding does best."""
    strategies: dict[float, StrategyName]
    """By budget."""


def select(comparison: Comparison, budgets: list[float], forced: StrategyName | None) -> Selection:
    """For each budget, the strategy to deploy. A `forced` one is taken wherever it is affordable."""
    extra, queue = comparison.extra_costs["threshold"], comparison.queues["threshold"]
    costs = np.array([queue.asked(share) @ extra for share in SHARES])
    limit = SHARES[int(np.argmax(costs <= costs.min() + 1e-9 * np.abs(costs).max()))]
    return Selection(
        limit,
        {b: forced if forced and BY_NAME[forced].within_budget(b) else _best(comparison, b, limit) for b in budgets},
    )


def _best(comparison: Comparison, budget: float, threshold_limit: float) -> StrategyName:
    """With calibrated probabilities no strategy beats consulting, so another must win by two standard errors.

    The winner must then beat the model alone, which needs no reviewers, by one. Counted mistakes are a blunt test
    on a short log, so consulting also stays where votes clearly sharpen the probabilities, the team expects a gain
    worth having, and the count does not speak against it.
    """

    def costs(strategy: StrategyName) -> Floats:
        return comparison.cautious_costs(strategy, comparison.asked(strategy, budget, threshold_limit))

    rivals: list[StrategyName] = ["delegate", "threshold", "combine", "human"]
    best: StrategyName = "consult"
    least = costs(best)
    for rival in (rival for rival in rivals if BY_NAME[rival].within_budget(budget)):
        if _clear(comparison, least - (cost := costs(rival)), 2):
            best, least = rival, cost
    saving = costs("model") - least
    # A single lucky item saves exactly one standard error.
    if _clear(comparison, saving, 1.001):
        return best
    expected = comparison.asked("consult", budget, 0) * (comparison.arms["consult"].priority - comparison.prices.review)
    worth_having = expected.mean() > _WORTH_HAVING * max(comparison.avoidable(comparison.arms["model"].unaided), 0)
    sharpens = worth_having and _clear(comparison, comparison.log_loss_gain, 1.5)
    return "consult" if sharpens and not _clear(comparison, costs("consult") - costs("model"), 1.001) else "model"


def _clear(comparison: Comparison, saving: Floats, errors: float) -> bool:
    mean = float(saving.mean())
    return mean > 1e-9 * float(np.abs(saving).mean()) and mean > errors * comparison.sample.standard_error(saving)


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
