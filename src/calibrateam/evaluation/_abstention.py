"""Comparing the strategies on a log without votes, where a person who is asked is taken to be right."""

from dataclasses import dataclass

from ..policy._budget import Queue
from ..policy._strategies import BY_NAME, StrategyName
from ..stats._intervals import ZERO, Interval
from ._inputs import Request
from ._losses import Losses
from ._recommendation import CostCurve, Performance
from ._replay import Replay
from ._validation import SHARES
from ._without_votes import AnswerScores, Solo

WITHOUT_VOTES: tuple[StrategyName, ...] = ("model", "threshold", "abstain")
"""The strategies that can be deployed without knowing how reviewers do."""

_RANKED: tuple[StrategyName, ...] = ("threshold", "abstain")


@dataclass(frozen=True)
class AbstentionComparison:
    """The strategies, on items that their recalibration had not seen."""

    strategies: list[Performance]
    recommended: Performance
    curves: list[CostCurve]
    """Empty where no item may be handed over."""
    review_share: float
    """The share of items that abstaining hands over. Thresholding is given as many."""


def may_ask(request: Request) -> bool:
    """Whether items may be handed to a person: that takes a budget, a price, or a strategy made for it."""
    named = request.strategy is not None and BY_NAME[request.strategy].assumes_right
    return named or bool(request.review_cost if request.budget is None else request.budget)


def compare_without_votes(request: Request, solo: Solo, scores: AnswerScores) -> AbstentionComparison:
    asks, budget = may_ask(request), 1 if request.budget is None else request.budget
    arms = {name: scores.arm(Replay(solo.held, BY_NAME[name], request.costs), request.review_cost) for name in _RANKED}
    queues = {name: Queue(arm.priority, solo.folds) for name, arm in arms.items()}
    asked = BY_NAME["abstain"].chance_of_review(queues["abstain"], budget * asks, request.review_cost, 1)

    def spending(name: StrategyName, share: float) -> Losses:
        return arms[name].unaided.mixed(arms[name].reviewed, queues[name].asked(share))

    def level(losses: Losses) -> Interval:
        return scores.error(losses.wrong) if request.counts_mistakes else scores.cost(losses.cost)

    def performance(name: StrategyName, losses: Losses) -> Performance:
        # A person who answers every item is right by assumption, so there is no doubt about their error.
        flawless = BY_NAME[name].fixed_share == 1
        return Performance(
            strategy=name,
            within_budget=BY_NAME[name].within_budget(budget),
            review_share=float(losses.reviewed.mean()),
            error=ZERO if flawless else scores.error(losses.wrong),
            cost=ZERO if flawless and request.counts_mistakes else level(losses),
            gain_over_threshold=scores.saving(losses.cost, threshold.cost),
        )

    review_share, model, person = float(asked.mean()), arms["abstain"].unaided, arms["abstain"].reviewed
    threshold = spending("threshold", review_share)
    by_strategy: dict[StrategyName, Losses] = {"model": model, "threshold": threshold}
    curves = []
    if asks:
        by_strategy = {"model": model, "human": person, "threshold": threshold, "abstain": model.mixed(person, asked)}
        curves = [
            CostCurve(strategy=name, shares=list(SHARES), cost=[level(spending(name, share)) for share in SHARES])
            for name in _RANKED
        ]
    rows = {name: performance(name, losses) for name, losses in by_strategy.items()}
    recommended = rows[request.strategy or ("abstain" if asks else "model")]
    return AbstentionComparison(list(rows.values()), recommended, curves, review_share)
