"""Comparing the strategies on a log without votes, where a person who is asked is taken to be right."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._base.arrays import Floats
from ..policy._budget import Queue, settle
from ..policy._strategies import Strategy
from ..stats._intervals import Interval
from ..teaming._costs import Costs
from ..teaming._value import abstention_gain
from ..teaming._view import Prior
from ..workflows.solo._fitting import Solo
from ..workflows.solo._ledger import Ledger
from ._comparison import CostCurve, Performance
from ._inputs import Request
from ._selection import SHARES
from ._tallies import Tally

WITHOUT_VOTES: tuple[Strategy, ...] = ("model", "threshold", "abstain")
"""The strategies that can be deployed without knowing how reviewers do."""
_NOTHING = Interval(estimate=0, low=0, high=0)


def review_gain(probs: Floats, costs: Costs, stake: Floats) -> Floats:
    """What handing each item to such a person is expected to save."""
    return settle(abstention_gain(Prior(probs, probs, np.zeros(len(probs)), 0), costs) * stake)


@dataclass(frozen=True)
class AbstentionTrials:
    """The strategies, on items that their recalibration had not seen."""

    request: Request
    solo: Solo
    ledger: Ledger

    @property
    def may_ask(self) -> bool:
        request = self.request
        return bool(request.review_cost if request.budget is None else request.budget) or request.strategy == "abstain"

    @cached_property
    def _gain(self) -> Floats:
        return review_gain(self.solo.probs, self.request.costs, self.ledger.stake)

    @cached_property
    def _arms(self) -> dict[Strategy, tuple[Tally, Queue]]:
        raw, probs, best, folds = self.request.log.probs, self.solo.probs, self.request.costs.best, self.solo.folds
        return {
            "threshold": (self.ledger.taking(best(raw)), Queue(settle(1 - raw.max(axis=1)), folds)),
            "abstain": (self.ledger.taking(best(probs)), Queue(self._gain, folds)),
        }

    @cached_property
    def _person(self) -> Tally:
        return self.ledger.asking(self.request.review_cost)

    @cached_property
    def asked(self) -> Floats:
        """The chance that each item is handed over."""
        budget = 1 if self.request.budget is None else self.request.budget
        pays = self._gain > self.request.review_cost
        return self._arms["abstain"][1].asked(budget * self.may_ask) * pays

    def _spending(self, strategy: Strategy, share: float) -> Tally:
        alone, queue = self._arms[strategy]
        return alone.mixed(self._person, queue.asked(share))

    def _level(self, tally: Tally) -> Interval:
        return self.ledger.error(tally.wrong) if self.request.counts_mistakes else self.ledger.cost(tally.cost)

    def outcomes(self) -> list[Performance]:
        """Thresholding is given as many reviews as abstaining takes."""
        model, threshold = self._arms["abstain"][0], self._spending("threshold", float(self.asked.mean()))
        tallies: dict[Strategy, Tally] = {"model": model, "threshold": threshold}
        if self.may_ask:
            abstain = model.mixed(self._person, self.asked)
            tallies = {"model": model, "human": self._person, "threshold": threshold, "abstain": abstain}
        return [
            Performance(
                strategy=strategy,
                within_budget=strategy != "human" or self.request.budget in (None, 1),
                review_share=float(tally.reviewed.mean()),
                error=_NOTHING if strategy == "human" else self.ledger.error(tally.wrong),
                cost=_NOTHING if strategy == "human" and self.request.counts_mistakes else self._level(tally),
                gain_over_threshold=self.ledger.saving(tally.cost, threshold.cost),
            )
            for strategy, tally in tallies.items()
        ]

    def curves(self) -> list[CostCurve]:
        return [
            CostCurve(strategy=name, shares=list(SHARES), cost=[self._level(self._spending(name, at)) for at in SHARES])
            for name in self._arms
        ]
