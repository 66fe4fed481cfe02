"""The rules that a guarantee may end on, and the order in which to test them. No certifying item is seen here.

A rule is a strategy, a lean and a share of items to review. Its risks are forecast on the items that fitted the team.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from ..policy._budget import Cutoff, order_of_review, places
from ..policy._guarantee import leaned
from ..policy._sources import Belief, Person
from ..policy._strategies import BY_NAME, StrategyName
from ..stats._sampling import subsample
from ..teaming._costs import Costs
from ..teaming._design import Observations, infer_design
from ..teaming._fitting import fit_to_log
from ._inputs import Request
from ._rates import RateLayout, RateLoss, weight_of
from ._replay import HeldOut
from ._sequence import Aim, RiskForecasts, margins

_SHARES = np.unique([*np.arange(20) / 2000, *np.arange(201) / 200])
MOST_ALARMS = 0.9
"""A rule that gives a class to more than this share of the other items meets its floor, and is of no use."""

_LEAN_STEP = 1.12
_MOST_LEANS = 100
_LIKELY = 2
"""The margin, in standard errors, at which a test will probably pass."""
_SURE = 12
_MOST_CELLS = 100_000
_FEWEST_TRIED = 3000


class Rule(NamedTuple):
    strategy: StrategyName
    lean: tuple[int, ...]
    """In steps: against all mistakes, and then against each floor's misses."""
    share: float

    @property
    def weights(self) -> list[float]:
        return [_LEAN_STEP**steps for steps in self.lean]


@dataclass(frozen=True)
class RuleTable:
    """Rules, and what is expected of them under some bounds."""

    rules: list[Rule]
    forecasts: RiskForecasts
    aim: Aim

    def sequence(self) -> list[Rule]:
        return [self.rules[at] for at in self.forecasts.sequence(self.aim)]

    def safest(self, budget: float) -> Rule:
        shares = self.forecasts.share
        return self.rules[self.forecasts.safest(shares <= max(budget, shares.min()))]

    def as_safe_as(self, rule: Rule, share: float) -> Rule | None:
        """Of the rules that review that share, the cheapest that is as safe as the given one; or else the safest."""
        found = self.forecasts
        if not (among := np.isclose(found.share, share)).any():
            return None
        safe = np.flatnonzero(among & (found.margin >= found.margin[self.rules.index(rule)]))
        return self.rules[safe[found.cost[safe].argmin()] if len(safe) else found.safest(among)]


class Candidates:
    """Fits a team on the `fitting` items of a log, and proposes rules for it."""

    def __init__(
        self, request: Request, observations: Observations, layout: RateLayout, fitting: Bools, chances: Floats
    ) -> None:
        """`chances` holds, for every item, that of having a truth and that of having a review."""
        log, self._request, self.layout, own = request.log, request, layout, observations[fitting]
        abstentions, stake = log.ballots.abstentions.counts(len(log))[fitting], log.stake[fitting]
        logged = (None if given is None else given[fitting] for given in (log.review_prob, log.truth_prob))
        design, unreviewed = infer_design(own, stake, own.clusters, abstentions, *logged)
        self.has_votes, known = len(log.votes) > 0, own.y != MISSING
        self.unreviewed = unreviewed if self.has_votes else ()
        reviewable = design.reviewable | (not self.has_votes)
        tried = subsample(np.ones(len(own), bool), max(_FEWEST_TRIED, _MOST_CELLS // len(log.classes)), request.seed)
        fit = fit_to_log(own, design, known | self.has_votes, tried, request.seed)
        self.team, self.recalibration = fit.team, fit.recalibration_method
        self._ranked = Belief.before_votes(own[tried].prior_under(fit.team)), stake[tried], reviewable[tried]

        self._parts: list[RateLoss] = []
        review_prob, sure = chances[1, fitting], np.ones(len(own))
        design = replace(design, review_prob=review_prob, truth_prob=sure, reviewable=reviewable)
        for fold in np.unique(fit.folds):
            items = np.zeros(len(own), bool)
            items[tried] = fit.folds == fold
            team, prior, votes = fit.fold_teams[fold], fit.prior[np.flatnonzero(items[tried])], own.votes.on(items)
            belief = _blended(team.after_votes(prior, votes), own.y[items])
            held = HeldOut(team, prior, own.y[items], votes, design[items], assumes_right=not self.has_votes)
            self._parts.append(RateLoss(layout, held, belief))
        self._review_weight = np.concatenate([weight_of(part.held.design.review_prob) for part in self._parts])
        self._draws = np.random.default_rng(request.seed).random(int(tried.sum()))
        # Both the forecast and the test are noisy.
        self._n_units = 1 / (1 / tried.sum() + 1 / (~fitting).sum())
        self._known_share = float(known.mean())
        self._rates: dict[tuple[StrategyName, tuple[int, ...]], tuple[Floats, Floats]] = {}
        self._sorted: dict[tuple[StrategyName, tuple[int, ...]], Floats] = {}

    def costs(self, rule: Rule) -> Costs:
        return leaned(self.layout.costs, self.layout.floors, rule.weights)

    def cutoff(self, rule: Rule) -> Cutoff:
        """The priority above which the rule asks."""
        if rule[:2] not in self._sorted:
            (belief, stake, reviewable), strategy = self._ranked, BY_NAME[rule.strategy]
            priority = strategy.priority(Person(self.team), belief, self.costs(rule), stake, reviewable)
            self._sorted[rule[:2]] = np.sort(priority)
        return Cutoff.at_share(self._sorted[rule[:2]], rule.share)

    def table(self, bounds: list[float]) -> RuleTable:
        """Consulting is best where its probabilities are right, so delegating must be clearly better to be chosen."""
        if self._request.strategy or not self.has_votes:
            return self._table(self._request.strategy or "abstain", bounds)
        consult = self._table("consult", bounds)
        if self._leanable(bounds).any():
            return consult
        delegate = self._table("delegate", bounds)
        ours, theirs = (
            t.forecasts.share[t.forecasts.margin >= _LIKELY].min(initial=np.inf) for t in (consult, delegate)
        )
        return delegate if theirs < 0.75 * ours - 0.01 else consult

    def _leanable(self, bounds: list[float]) -> Bools:
        """Where every mistake costs 1, the rule makes as few as it can already."""
        return np.array([bounds[0] < 1 and self.layout.costs.matrix is not None, *[True] * len(self.layout.floors)])

    def _forecast(self, strategy: StrategyName, lean: tuple[int, ...]) -> tuple[Floats, Floats]:
        """(rates, shares): each rate, and how many items a test of it will be worth."""
        if (strategy, lean) not in self._rates:
            arms = [part.arm(strategy, self.costs(Rule(strategy, lean, 0))) for part in self._parts]
            order = order_of_review(np.concatenate([arm.priority for arm in arms]), self._draws)
            n_asked = [places(share, len(order)) for share in _SHARES]

            def sums(name: str) -> Floats:
                no, yes = (np.hstack([getattr(getattr(a, arm), name) for a in arms]) for arm in ("unaided", "reviewed"))
                steps = np.column_stack([no.sum(axis=1), (yes - no)[:, order]])
                return np.asarray(steps.cumsum(axis=1)[:, n_asked])

            mass = np.maximum(sums("mass"), 1e-9)
            heaviest = np.maximum.accumulate(np.append(1, self._review_weight[order]))[n_asked]
            worth = self._n_units * self._known_share * mass / len(order) / heaviest
            self._rates[strategy, lean] = sums("loss") / mass, worth
        return self._rates[strategy, lean]

    def _table(self, strategy: StrategyName, bounds: list[float]) -> RuleTable:
        """Lean further and further, each time against the mistakes whose bound is in most danger."""
        layout, leanable, lean = self.layout, self._leanable(bounds), np.zeros(len(bounds), np.int64)
        fixed_share = BY_NAME[strategy].fixed_share
        allowed = _SHARES >= 0 if fixed_share is None else np.equal(_SHARES, fixed_share)
        rules: list[Rule] = []
        columns = []
        for _ in range(_MOST_LEANS):
            steps = tuple(lean.tolist())
            rates, worth = self._forecast(strategy, steps)
            margin = margins(rates[layout.bounded], np.array(bounds)[:, None], worth[layout.bounded])
            useful = allowed & ((rates[layout.alarms] <= MOST_ALARMS).all(axis=0) | (not rules))
            if not useful.any():
                break
            rules += [Rule(strategy, steps, share) for share in _SHARES[useful].tolist()]
            columns.append(np.array([_SHARES, rates[-1], margin.min(axis=0)])[:, useful])
            pressing = margin[leanable][:, allowed]
            if not leanable.any() or pressing[:, 0].min() > _SURE:
                break
            at = pressing[:, np.minimum(pressing.min(axis=0), _LIKELY).argmax()]
            lean[leanable] += at <= at.min() + 0.5
        forecasts = RiskForecasts(*np.hstack(columns))
        return RuleTable(rules, forecasts, self._aim(bounds, unaided_cost=float(forecasts.cost[0])))

    def _aim(self, bounds: list[float], unaided_cost: float) -> Aim:
        budget = 1 if self._request.budget is None else self._request.budget
        return Aim(
            # A cutoff is set on some items and must keep to the budget on others.
            most_reviews=max(budget - 2 * np.sqrt(budget * (1 - budget) / self._n_units), 0),
            review_cost=self._request.review_cost,
            allowance=np.inf if bounds[0] < 1 and self.layout.costs.matrix is None else unaided_cost,
        )


def _blended(posterior: Floats, y: Ints) -> Floats:
    """Halfway between the team's belief, which still ranks rules that made no mistake, and the truth, which is fair."""
    return np.where(y[:, None] == MISSING, posterior, (posterior + (y[:, None] == np.arange(posterior.shape[1]))) / 2)


def without_lean(rule: Rule) -> Rule:
    return rule._replace(lean=(0,) * len(rule.lean))
