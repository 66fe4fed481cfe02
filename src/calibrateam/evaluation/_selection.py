"""Choosing a strategy from trials. Whatever chooses here must be scored on other items."""

from dataclasses import dataclass

import numpy as np

from .._base.arrays import Floats
from ..policy._strategies import ASKS_ALWAYS, Strategy
from ._trials import Trials

SHARES = tuple(step / 100 for step in (*range(20), *range(20, 40, 2), *range(40, 101, 5)))
"""The budgets that are compared: closely spaced where most are set."""

_WORTH_HAVING = 0.05
"""As a share of the model's avoidable cost."""


def within_budget(strategy: Strategy, budget: float) -> bool:
    return budget >= 1 or strategy not in ASKS_ALWAYS


@dataclass(frozen=True)
class Selection:
    threshold_limit: float
    """The share of reviews at which thresholding does best."""
    strategies: dict[float, Strategy]
    """By budget."""


def select(trials: Trials, budgets: list[float], forced: Strategy | None) -> Selection:
    """For each budget, the strategy to deploy. A `forced` one is taken wherever it is affordable."""
    extra, queue = trials.extra_costs["threshold"], trials.queues["threshold"]
    costs = np.array([queue.asked(share) @ extra for share in SHARES])
    limit = SHARES[int(np.argmax(costs <= costs.min() + 1e-9 * np.abs(costs).max()))]
    return Selection(
        limit, {b: forced if forced and within_budget(forced, b) else _best(trials, b, limit) for b in budgets}
    )


def _best(trials: Trials, budget: float, threshold_limit: float) -> Strategy:
    """With calibrated probabilities no strategy beats consulting, so another must win by two standard errors.

    The winner must then beat the model alone, which needs no reviewers, by one. Counted mistakes are a blunt test
    on a short log, so consulting also stays where votes clearly sharpen the probabilities, the team expects a gain
    worth having, and the count does not speak against it.
    """

    def costs(strategy: Strategy) -> Floats:
        return trials.cautious_costs(strategy, trials.asked(strategy, budget, threshold_limit))

    rivals: list[Strategy] = ["delegate", "threshold", "combine", "human"]
    best: Strategy = "consult"
    least = costs(best)
    for rival in (rival for rival in rivals if within_budget(rival, budget)):
        if _clear(trials, least - (cost := costs(rival)), 2):
            best, least = rival, cost
    saving = costs("model") - least
    # A single lucky item saves exactly one standard error.
    if _clear(trials, saving, 1.001):
        return best
    expected = trials.asked("consult", budget, 0) * (trials.arms["consult"].priority - trials.prices.review)
    worth_having = expected.mean() > _WORTH_HAVING * max(trials.avoidable(trials.arms["model"].unaided), 0)
    sharpens = worth_having and _clear(trials, trials.log_loss_gain, 1.5)
    return "consult" if sharpens and not _clear(trials, costs("consult") - costs("model"), 1.001) else "model"


def _clear(trials: Trials, saving: Floats, errors: float) -> bool:
    mean = float(saving.mean())
    return mean > 1e-9 * float(np.abs(saving).mean()) and mean > errors * trials.sample.standard_error(saving)
