"""Comparing the strategies on a log without votes, where a person who is asked is taken to be right."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._base.arrays import Floats
from ..policy._budget import Queue, settle
from ..policy._strategies import BY_NAME, StrategyName
from ..stats._intervals import ZERO, Interval
from ..teaming._costs import Costs
from ..teaming._prior import Prior
from ..teaming._value import abstention_gain
from ._inputs import Request
from ._losses import Arm, Losses
from ._recommendation import CostCurve, Performance
from ._replay import Replay
from ._validation import SHARES
from ._without_votes import AnswerScores, Solo

WITHOUT_VOTES: tuple[StrategyName, ...] = ("model", "threshold", "abstain")
"""The strategies that can be deployed without knowing how reviewers do."""


def review_gain(probs: Floats, costs: Costs, stake: Floats) -> Floats:
    """What handing each item to such a person is expected to save."""
    return settle(abstention_gain(Prior(probs, probs, np.zeros(len(probs)), 0), costs) * stake)


@dataclass(frozen=True)
class AbstentionTrials:
    """The strategies, on items that their recalibration had not seen."""

    request: Request
    solo: Solo
    scores: AnswerScores

    @property
    def may_ask(self) -> bool:
        request = self.request
        return bool(request.review_cost if request.budget is None else request.budget) or request.strategy == "abstain"

    @cached_property
    def _arms(self) -> dict[StrategyName, tuple[Arm, Queue]]:
        request, names = self.request, tuple[StrategyName, ...](("threshold", "abstain"))
        arms = (
            self.scores.arm(Replay(self.solo.held, BY_NAME[name], request.costs), request.review_cost) for name in names
        )
        return {name: (arm, Queue(arm.priority, self.solo.folds)) for name, arm in zip(names, arms, strict=True)}

    @cached_property
    def asked(self) -> Floats:
        """The chance that each item is handed over."""
        budget = (1 if self.request.budget is None else self.request.budget) * self.may_ask
        return BY_NAME["abstain"].chance_of_review(self._arms["abstain"][1], budget, self.request.review_cost, 1)

    def _spending(self, strategy: StrategyName, share: float) -> Losses:
        arm, queue = self._arms[strategy]
        return arm.unaided.mixed(arm.reviewed, queue.asked(share))

    def _level(self, losses: Losses) -> Interval:
        return self.scores.error(losses.wrong) if self.request.counts_mistakes else self.scores.cost(losses.cost)

    def outcomes(self) -> list[Performance]:
        """Thresholding is given as many reviews as abstaining takes."""
        arm, threshold = self._arms["abstain"][0], self._spending("threshold", float(self.asked.mean()))
        model, person = arm.unaided, arm.reviewed
        by_strategy: dict[StrategyName, Losses] = {"model": model, "threshold": threshold}
        if self.may_ask:
            abstain = model.mixed(person, self.asked)
            by_strategy = {"model": model, "human": person, "threshold": threshold, "abstain": abstain}
        return [
            Performance(
                strategy=strategy,
                within_budget=strategy != "human" or self.request.budget in (None, 1),
                review_share=float(losses.reviewed.mean()),
                error=ZERO if strategy == "human" else self.scores.error(losses.wrong),
                cost=ZERO if strategy == "human" and self.request.counts_mistakes else self._level(losses),
                gain_over_threshold=self.scores.saving(losses.cost, threshold.cost),
            )
            for strategy, losses in by_strategy.items()
        ]

    def curves(self) -> list[CostCurve]:
        return [
            CostCurve(strategy=name, shares=list(SHARES), cost=[self._level(self._spending(name, at)) for at in SHARES])
            for name in self._arms
        ]
