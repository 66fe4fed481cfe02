"""Comparing the strategies on a log with votes, at every budget, and what the comparison proves."""

from functools import cache
from typing import Literal, TypeAlias

from .._base.arrays import MISSING
from .._base.progress import steps
from .._base.stored import Stored
from ..policy._strategies import ASKS_SOMETIMES, BY_NAME, MEMBERS, STRATEGIES, StrategyName
from ..stats._intervals import Interval, IntervalOrBounds
from ._comparison import Comparison
from ._inputs import Measure
from ._labelling import audits_to_prove
from ._losses import Losses
from ._validation import SHARES, SLIGHT, Selected, Validation

Conclusion: TypeAlias = Literal[
    "beats_both", "beats_model", "not_proven", "reviewers_add_nothing", "too_little_data", "model_adds_nothing",
    "budget_too_small", "worse_than_model", "member_chosen", "no_reviews", "assumed",
]  # fmt: skip
_ROW_FIGURES = ("error", "cost", "gain_over_threshold")
_FEW_REVIEWS = 20
"""Where the budget allows fewer in the whole log, it is why a gain is not proven."""


class Performance(Stored):
    """How one strategy did. A gain is the cost that it saved, an item, in pairs on the same items."""

    strategy: StrategyName
    within_budget: bool
    review_share: float
    error: IntervalOrBounds
    cost: IntervalOrBounds
    gain_over_threshold: IntervalOrBounds


class MoreAudits(Stored):
    """About how many more truths would prove each gain. Null where it is proven, or none is in sight."""

    over_model: int | None = None
    """Where the model alone is chosen, that of consulting."""
    over_threshold: int | None = None


class CheaperRow(Stored):
    """The strategy within the budget whose estimated cost is least, and its gain over the chosen one."""

    strategy: StrategyName
    gain: Interval


class Recommendation(Performance):
    """The choice at one budget. Its figures are those of its row in `strategies`.

    The estimates are of the strategy that the policy runs. Where folds chose others, the intervals also span the result
    of following each fold's own choice, so that a lucky choice cannot pass for a proven one.
    """

    budget: float
    gain_over_model: IntervalOrBounds
    gain_over_human: IntervalOrBounds
    finding: Conclusion
    agreeing_folds: int
    cost_as_folds_chose: IntervalOrBounds | None
    """That of following each fold's own choice; null where all agree with this one."""
    cheaper: CheaperRow | None
    more_audits: MoreAudits
    strategies: list[Performance]


class RecalibratedThreshold(Stored):
    """Thresholding on the recalibrated scores, at the same budget. It splits the policy's gain over thresholding."""

    review_share: float
    error: IntervalOrBounds
    cost: IntervalOrBounds
    gain_over_threshold: IntervalOrBounds
    """What recalibration brings alone."""
    further_gain: IntervalOrBounds
    """What the policy saves beyond that."""


class CostCurve(Stored):
    """A strategy's cost when it is made to review each share of the items."""

    strategy: StrategyName
    shares: list[float]
    cost: list[IntervalOrBounds]


def recommendations(
    validation: Validation, final: Selected, forced: StrategyName | None, measure: Measure
) -> list[Recommendation]:
    """The comparison and the choice at every budget."""
    comparison, if_alone = validation.comparison, _worth_of_reviews(validation)
    assumed = (comparison.design.truth_prob == 0).mean() > 0.02

    n_truths = sum(int((held.y != MISSING).sum()) for held in validation.held_out)

    def audits_for(gain: IntervalOrBounds, losses: Losses, over: Losses) -> int | None:
        return audits_to_prove(gain, comparison.sample.standard_error(over.cost - losses.cost), n_truths)

    def levels(losses: Losses, refitted: Losses | None) -> tuple[IntervalOrBounds, IntervalOrBounds]:
        error = comparison.error(losses, refitted)
        return error, error if measure == "error" else comparison.cost(losses, refitted)

    @cache
    def fixed(strategy: StrategyName) -> tuple[IntervalOrBounds, IntervalOrBounds]:
        return levels(validation.deployed(strategy, 1), final.deployed(strategy, 1, validation.items))

    def at(budget: float) -> Recommendation:
        by_strategy = {strategy: validation.deployed(strategy, budget) for strategy in STRATEGIES}

        def outcome(name: StrategyName, losses: Losses) -> Performance:
            varies = name in ASKS_SOMETIMES
            error, cost = levels(losses, final.deployed(name, budget, validation.items)) if varies else fixed(name)
            return Performance(
                strategy=name,
                within_budget=BY_NAME[name].within_budget(budget),
                review_share=float(losses.reviewed.mean()),
                error=error,
                cost=cost,
                gain_over_threshold=comparison.gain(losses, by_strategy["threshold"]),
            )

        rows = {name: outcome(name, losses) for name, losses in by_strategy.items()}
        strategy, choices = final.selection.strategies[budget], validation.choices(budget)
        figures = {name: getattr(rows[strategy], name) for name in _ROW_FIGURES}
        figures |= {
            f"gain_over_{member}": comparison.gain(by_strategy[strategy], by_strategy[member]) for member in MEMBERS
        }
        as_folds_chose = None
        if set(choices) != {strategy}:
            losses = validation.chosen(budget)
            rivals: list[StrategyName] = ["threshold", *MEMBERS]
            nested = (*levels(losses, None), *(comparison.gain(losses, by_strategy[rival]) for rival in rivals))
            as_folds_chose = nested[1]
            for name, each in zip(list(figures), nested, strict=True):
                if name != f"gain_over_{strategy}":
                    figures[name] = _spanning(figures[name], each)
            rows[strategy] = rows[strategy].model_copy(update={name: figures[name] for name in _ROW_FIGURES})
        over_model, over_human = figures["gain_over_model"], figures["gain_over_human"]
        finding = _conclusion(budget, strategy, over_model, over_human, if_alone)
        if strategy == forced and strategy in MEMBERS:
            finding = "member_chosen"
        elif finding == "budget_too_small" and budget == 1:
            finding = "too_little_data"
        elif (
            finding == "not_proven" and if_alone == "budget_too_small" and budget * len(validation.items) < _FEW_REVIEWS
        ):
            finding = if_alone
        ours, alone = by_strategy[strategy], by_strategy["model"]
        team = by_strategy["consult"] if finding == "too_little_data" else ours
        more_audits = MoreAudits(
            over_model=audits_for(over_model if team is ours else comparison.gain(team, alone), team, alone),
            over_threshold=audits_for(figures["gain_over_threshold"], ours, by_strategy["threshold"]),
        )
        return Recommendation(
            **dict(rows[strategy]) | figures,
            budget=budget,
            finding="assumed" if assumed else finding,
            agreeing_folds=choices.count(strategy),
            cost_as_folds_chose=as_folds_chose,
            cheaper=_cheaper(comparison, rows, by_strategy, strategy),
            more_audits=MoreAudits() if assumed else more_audits,
            strategies=list(rows.values()),
        )

    return [at(budget) for budget in steps("Comparing budgets", sorted(final.selection.strategies))]


def recalibrated_threshold(
    validation: Validation, choice: Recommendation, measure: Measure
) -> RecalibratedThreshold | None:
    """None where truths are assumed, since a recalibration would then be scored on its own word."""
    if choice.finding == "assumed":
        return None
    comparison, budget = validation.comparison, choice.budget
    losses = validation.recalibrated_threshold(budget)
    error, further_gain = (
        comparison.error(losses),
        comparison.gain(validation.deployed(choice.strategy, budget), losses),
    )
    if choice.cost_as_folds_chose is not None:
        further_gain = _spanning(further_gain, comparison.gain(validation.chosen(budget), losses))
    return RecalibratedThreshold(
        review_share=float(losses.reviewed.mean()),
        error=error,
        cost=error if measure == "error" else comparison.cost(losses),
        gain_over_threshold=comparison.gain(losses, validation.deployed("threshold", budget)),
        further_gain=further_gain,
    )


def _spanning(own: IntervalOrBounds, nested: IntervalOrBounds) -> IntervalOrBounds:
    return own.model_copy(update={"low": min(nested.low, own.low), "high": max(nested.high, own.high)})


def _cheaper(
    comparison: Comparison,
    rows: dict[StrategyName, Performance],
    losses: dict[StrategyName, Losses],
    chosen: StrategyName,
) -> CheaperRow | None:
    costs = {name: cost for name, row in rows.items() if row.within_budget and (cost := row.cost.estimate) is not None}
    best = min(costs, key=costs.__getitem__, default=chosen)
    gain = comparison.gain(losses[best], losses[chosen])
    return CheaperRow(strategy=best, gain=gain) if isinstance(gain, Interval) and gain.estimate > 0 else None


def _conclusion(
    budget: float,
    strategy: StrategyName,
    over_model: IntervalOrBounds,
    over_human: IntervalOrBounds,
    if_alone: Conclusion,
) -> Conclusion:
    """Beating the better member means beating each, so two plain intervals need no correction for being two."""
    if budget == 0:
        return "no_reviews"
    if strategy in MEMBERS:
        return if_alone if BY_NAME[strategy].never_asks else "model_adds_nothing"
    if over_model.low <= 0:
        return "worse_than_model" if over_model.high < 0 else "not_proven"
    return "beats_both" if over_human.low > 0 else "beats_model"


def _worth_of_reviews(validation: Validation) -> Conclusion:
    """Why the model alone may be the choice, judged by what reviews could do with no budget in the way."""
    comparison, model = validation.comparison, validation.deployed("model", 1)
    gains = [comparison.gain(validation.deployed(strategy, 1), model) for strategy in ("consult", "combine")]
    if gains[0].low > 0:
        return "budget_too_small"
    return (
        "reviewers_add_nothing"
        if max(gain.high for gain in gains) < SLIGHT * comparison.avoidable(model)
        else "too_little_data"
    )


def cost_curves(comparison: Comparison) -> list[CostCurve]:
    return [
        CostCurve(
            strategy=name,
            shares=list(SHARES),
            cost=[comparison.cost(comparison.spending(name, share)) for share in SHARES],
        )
        for name in steps("Tracing curves", ASKS_SOMETIMES)
    ]


def sufficient_share(choice: Recommendation, curves: list[CostCurve]) -> float | None:
    """The least share of reviews that brings nine tenths of a proven gain, where that is far less than planned."""
    curve = next((curve for curve in curves if curve.strategy == choice.strategy), None)
    gain, proven = choice.gain_over_model.estimate, choice.finding in ("beats_both", "beats_model")
    if curve is None or gain is None or not proven or (start := curve.cost[0].estimate) is None:
        return None
    for share, cost in zip(curve.shares, curve.cost, strict=True):
        if cost.estimate is not None and start - cost.estimate >= 0.9 * gain:
            return share if 0 < share < 0.6 * choice.review_share else None
    return None
