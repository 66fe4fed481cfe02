"""What holds decisions back: scores that do not mean what they say, or scores that cannot tell items apart."""

from typing import Any

import numpy as np

from ..._base.arrays import Floats
from ...policy._rules import cost_matrix
from ._fitting import Solo
from ._ledger import Ledger
from ._summary import Bottleneck, Rung

_SLIGHT = 0.1
"""Calibration is no bottleneck where it accounts for less than this share of the cost that could be avoided."""


def rungs_of(raw: Floats, solo: Solo, ledger: Ledger) -> list[Rung]:
    """From no model to a perfect one. Recalibrating is kept apart from adding features, which also discriminates."""
    checked, scorer = not ledger.assumed.all(), solo.team.scorer
    stages = {"logged": raw} | ({"recalibrated": solo.recalibrated} if checked else {})
    if scorer.groups is not None or len(scorer.pool) > 1 or not np.array_equal(solo.probs, solo.recalibrated):
        stages["enriched"] = solo.probs

    blind = np.empty(len(raw), np.int64)
    for fold in np.unique(solo.folds):
        others = solo.folds != fold if checked else slice(None)
        blind[solo.folds == fold] = ledger.action_costs[others].sum(axis=0).argmin()
    costs: dict[Any, Floats] = {"none": ledger.taking(blind).cost}
    promised = {}
    for name, probs in stages.items():
        action = ledger.costs.best(probs)
        costs[name], promised[name] = ledger.taking(action).cost, ledger.taking(action, probs).cost
    costs["perfect"] = ledger.foresight()
    matrix = cost_matrix(ledger.costs)
    possible = {"none": matrix[:, np.unique(blind)], "perfect": matrix.min(axis=1)}
    return [
        Rung(
            knowledge=name,
            cost=ledger.cost(cost, possible.get(name)),
            saving=None if before is None else ledger.saving(cost, before),
            estimated=float(promised[name].mean()) if name in promised else None,
            optimism=ledger.saving(promised[name], cost) if name in promised and checked else None,
        )
        for (name, cost), before in zip(costs.items(), [None, *costs.values()], strict=False)
    ]


def bottleneck_of(rungs: list[Rung]) -> Bottleneck:
    savings = {rung.knowledge: rung.saving for rung in rungs}
    repair, rest = savings.get("recalibrated"), savings["perfect"]
    if repair is None or rest is None:
        return "unknown"
    if repair.low > 0 and repair.estimate >= _SLIGHT * (repair.estimate + rest.estimate):
        return "calibration" if repair.low > rest.high else "both"
    return "discrimination" if repair.high < rest.low else "unclear"
