"""What holds decisions back: scores that do not mean what they say, or scores that cannot tell items apart."""

from typing import Any, Literal, TypeAlias

import numpy as np

from .._base.arrays import Floats
from .._base.stored import Stored
from ..evaluation._without_votes import AnswerScores, Solo
from ..policy._rules import cost_matrix
from ..stats._intervals import Interval

Bottleneck: TypeAlias = Literal["calibration", "discrimination", "both", "unclear", "unknown"]

_SLIGHT = 0.1
"""Calibration is no bottleneck where it accounts for less than this share of the cost that could be avoided."""


class AblationStep(Stored):
    """The cost without any review, where actions follow some knowledge of the items."""

    knowledge: Literal["none", "logged", "recalibrated", "enriched", "perfect"]
    """"enriched" adds the features and any further models to the recalibrated scores."""
    cost: Interval
    saving: Interval | None
    """Over the step before, in pairs on the same items."""
    estimated: float | None
    """The cost that these probabilities expect, without any truth."""
    optimism: Interval | None
    """The cost less the estimate."""


def ablation(logged: Floats, solo: Solo, scores: AnswerScores) -> list[AblationStep]:
    """From no model to a perfect one. Recalibrating is kept apart from adding features, which also discriminates."""
    checked, scorer = not scores.assumed.all(), solo.team.scorer
    stages = {"logged": logged} | ({"recalibrated": solo.recalibrated} if checked else {})
    if scorer.groups is not None or len(scorer.pool) > 1 or not np.array_equal(solo.probs, solo.recalibrated):
        stages["enriched"] = solo.probs

    blind = np.empty(len(logged), np.int64)
    for fold in np.unique(solo.folds):
        others = solo.folds != fold if checked else slice(None)
        blind[solo.folds == fold] = scores.action_costs[others].sum(axis=0).argmin()
    costs: dict[Any, Floats] = {"none": scores.taking(blind).cost}
    promised = {}
    for name, probs in stages.items():
        action = scores.costs.best(probs)
        costs[name], promised[name] = scores.taking(action).cost, scores.taking(action, probs).cost
    costs["perfect"] = scores.foresight()
    matrix = cost_matrix(scores.costs)
    possible = {"none": matrix[:, np.unique(blind)], "perfect": matrix.min(axis=1)}
    return [
        AblationStep(
            knowledge=name,
            cost=scores.cost(cost, possible.get(name)),
            saving=None if before is None else scores.saving(cost, before),
            estimated=float(promised[name].mean()) if name in promised else None,
            optimism=scores.saving(promised[name], cost) if name in promised and checked else None,
        )
        for (name, cost), before in zip(costs.items(), [None, *costs.values()], strict=False)
    ]


def bottleneck_of(steps: list[AblationStep]) -> Bottleneck:
    savings = {step.knowledge: step.saving for step in steps}
    repair, rest = savings.get("recalibrated"), savings["perfect"]
    if repair is None or rest is None:
        return "unknown"
    if repair.low > 0 and repair.estimate >= _SLIGHT * (repair.estimate + rest.estimate):
        return "calibration" if repair.low > rest.high else "both"
    return "discrimination" if repair.high < rest.low else "unclear"
