"""Certifying a cascade: one part of the log fits it and orders the rules, and the other tests them in that order."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from typing import Literal, NamedTuple

import numpy as np

from ..._base.arrays import MISSING, Floats, Ints
from ..._base.progress import steps
from ...policy._guarantee import Guarantee, Promise, leaned
from ...policy.cascade._beliefs import Beliefs
from ...policy.cascade._cascade import PERSON, Cascade, State
from ...policy.cascade._file import CascadeFile
from ...policy.cascade._routing import Multipliers, Router
from ...policy.cascade._trials import Trials
from ...stats._bins import totals
from ...stats._intervals import Interval
from ...teaming._costs import Costs
from .._candidates import MOST_ALARMS
from .._certification import places_of
from .._rates import RateLayout, Ratio
from .._risk_tests import Units
from .._rule_rates import nearest_promise, share_of, shortage_of
from .._sequence import Aim, RiskForecasts, margins
from ._aims import Tuner, price_weights
from ._design import trials_of
from ._final_answers import HeldOutRuns
from ._replay import Paths, replay_cascade
from ._validation import (
    CascadeFindings,
    CascadeProof,
    CascadeRates,
    CascadeRequest,
    CascadeShortfall,
    Round,
    findings_of,
)

_WEIGHTS = 49
_COARSE = 4
"""Sources are selected anew at every so many weights and leans. A lean is tried with one weight in so many."""
_LEAN_STEP = 1.25
_MOST_LEANS = 32
_LIKELY = 2
"""The margin, in standard errors, at which a test will probably pass."""
_SURE = 6
_HALVINGS = 6
_MOST_CELLS = 60_000
_FEWEST_TRIED = 3000


class Rule(NamedTuple):
    lean: tuple[int, ...]
    """In steps: against all mistakes, and then against each floor's misses."""
    rung: int
    """Its place among the rising weights on prices."""

    @property
    def miss_weights(self) -> list[float]:
        return [_LEAN_STEP**n_steps for n_steps in self.lean]


class _Forecast(NamedTuple):
    rates: Floats
    """As a `RateLayout` orders them."""
    n_units: Floats
    """How many items a test of each rate will be worth."""
    spend: float


@dataclass(frozen=True)
class _Tested:
    """Each certifying unit's part in the rates of one rule, and the most that it could have been."""

    ratio: Ratio
    most: Floats
    is_binary: bool
    spend: float
    review_share: float

    def units(self, rate: int) -> Units:
        return Units(self.ratio.loss[rate], self.ratio.mass[rate], float(self.most[rate]) or 1, self.is_binary)

    def passes(self, promise: Promise) -> bool:
        """A rule that breaks any one bound must slip through that bound's test, so several need no correction."""
        bounds, chance = enumerate(promise.bounds), 1 - promise.confidence
        return all(self.units(rate).shows_below(bound, chance) for rate, bound in bounds if bound < 1)


@dataclass(frozen=True)
class Attempt:
    """How far the tests of a promise got."""

    safest: Rule
    passed: list[Rule]
    rule: Rule | None
    """The last that passed within the limits."""


def rates_in(paths: Paths, layout: RateLayout, truth: Floats) -> Ratio:
    """(rates, trials), before weighting. `truth` is (trials, classes), and all 0 where it is not known.

    A trial without a truth, or one that asked for an answer which had no chance of being logged, counts as wrong.
    """
    costs, action, floors, unknown = layout.costs, paths.action[-1], list(layout.floors), ~truth.any(axis=1)
    is_right = (action[:, None] == costs.answer) & ~paths.unlogged[:, None]
    missed, others = truth * ~is_right, truth.sum(axis=1) - truth.T[floors]
    cost = paths.trials.stake * np.take_along_axis(costs.expected(truth), action[:, None], 1)[:, 0]
    alarms, ones = others * (action == costs.answer[floors][:, None]), np.ones(len(action))
    loss = np.vstack([missed.sum(axis=1) + unknown, missed.T[floors] + unknown, alarms, cost])
    return Ratio(loss, np.vstack([ones, truth.T[floors] + unknown, others, ones]))


def as_logged(request: CascadeRequest) -> Trials:
    """The trials with only those chances that the log states."""
    trials = trials_of(request.answers, request.trials.sources, request.seed, estimating=False)[0]
    return replace(trials, stake=request.trials.stake, truth=trials.truth.failing_without_chance())


class CertifyingSet:
    """Tries cascades on trials that they were not fitted on. `place` gives each item's cluster, in a random order."""

    def __init__(self, trials: Trials, place: Ints, layout: RateLayout) -> None:
        self._trials, self._layout, self._share = trials, layout, trials.share / trials.share.sum()
        self._units = np.unique(place[trials.item], return_inverse=True)[1]

    def test(self, cascade: Cascade, costs: Costs) -> _Tested:
        trials, (paths, ratio) = self._trials, self._replayed(cascade, costs)
        heaviest = 1 / trials.chance(paths.n_asked)
        may_count = [np.ones(len(trials)), *(np.isin(trials.y, (k, MISSING)) for k in self._layout.floors)]
        loss, mass, most = (
            np.array([totals(self._units, row) for row in each])
            for each in (*ratio, trials.share * heaviest * np.array(may_count))
        )
        is_binary = bool(self._units.max() + 1 == len(trials) and np.ptp(heaviest) == 0)
        spend, reviewed = float(self._share @ paths.spend), float(self._share @ paths.reviewed)
        return _Tested(Ratio(loss, mass), most.max(axis=1), is_binary, spend, reviewed)

    def rates(self, cascade: Cascade, costs: Costs, miss_weights: dict[str, float]) -> CascadeRates:
        trials, (paths, ratio) = self._trials, self._replayed(cascade, costs)
        _, first, item = np.unique(trials.item, return_index=True, return_inverse=True)

        def rate(at: int, *, flipped: bool = False) -> Interval | None:
            loss, mass = (totals(item, part[at]) for part in ratio)
            return share_of(loss, mass, self._units[first], flipped=flipped)

        return CascadeRates(
            miss_weights=miss_weights,
            spend=float(self._share @ paths.spend),
            review_share=min(float(self._share @ paths.reviewed), 1),
            error=rate(0),
            recall={name: rate(at, flipped=True) for at, name in enumerate(miss_weights, 1)},
            false_alarms={name: rate(at) for at, name in enumerate(miss_weights, 1 + len(miss_weights))},
            n_taken_as_wrong=float(trials.share @ (paths.unlogged | ((trials.y == MISSING) & trials.truth.present))),
        )

    def _replayed(self, cascade: Cascade, costs: Costs) -> tuple[Paths, Ratio]:
        """A trial weighs the inverse of the chance that the log has its truth and all the answers that it asks for."""
        trials, paths = self._trials, replay_cascade(cascade, costs, self._trials)
        loss, mass = rates_in(paths, self._layout, (trials.y[:, None] == np.arange(trials.n_classes)) * 1.0)
        weight = trials.share * paths.weight_with_truth[-1]
        return paths, Ratio(weight * loss, weight * mass)


class CascadeCertification:
    """A rule is a lean and a weight on prices. Its risks are forecast on the items that fitted it."""

    def __init__(self, request: CascadeRequest, floors: list[int]) -> None:
        self.request, self._layout, aim = request, RateLayout(request.costs, floors), request.aim
        place, self.fitting = places_of(request.log, request.seed)
        self.beliefs = Beliefs(request.trials.of_items(self.fitting))
        logged = as_logged(request)
        self._tried = logged.of_items(self.fitting).thinned(max(_FEWEST_TRIED, _MOST_CELLS // logged.n_classes))
        self.certifying = CertifyingSet(logged.of_items(~self.fitting), place, self._layout)
        self._weights = price_weights(self.beliefs.trials, request.costs, _WEIGHTS).tolist()
        # Both the forecast and the test are noisy.
        self._n_units = 1 / (1 / self._tried.share.sum() + 1 / (~self.fitting).sum())
        self._budget = max(aim.budget - 2 * np.sqrt(aim.budget * (1 - aim.budget) / self._n_units), 0)
        # Halfway between the belief, which still ranks rules that made no mistake, and the truth, which is fair.
        belief, truth = self.beliefs.after_all(self._tried), self._tried.y[:, None] == np.arange(logged.n_classes)
        self._likely_truth = np.where(truth.any(axis=1, keepdims=True), (belief + truth) / 2, belief)
        self._cascades, self._forecasts = dict[Rule, Cascade](), dict[Rule, _Forecast]()
        self._selected, self.tested = dict[Rule, State](), cache(self._test)

    def costs(self, rule: Rule) -> Costs:
        return leaned(self._layout.costs, self._layout.floors, rule.miss_weights)

    def cascade(self, rule: Rule) -> Cascade:
        return self._cascades[rule]

    def sequence(self, promise: Promise) -> list[Rule]:
        """The order of the tests, from the safest rule to the most sparing. No certifying item is seen for it."""
        rules, forecasts = self._table(promise.bounds)
        return [rules[at] for at in forecasts.sequence(self._aim(promise))]

    def attempt(self, promise: Promise) -> Attempt:
        tried = steps("Certifying", self.sequence(promise))
        passed = list(takewhile(lambda rule: self.tested(rule).passes(promise), tried))
        rules, forecasts = self._table(promise.bounds)
        safest = forecasts.safest(forecasts.share <= max(self._aim(promise).most_reviews, forecasts.share.min()))
        return Attempt(rules[safest], passed, next(filter(self._is_within, reversed(passed)), None))

    def policy(self, rule: Rule, promise: Promise) -> CascadeFile:
        """The very cascade that was tested. Nothing is fitted again."""
        guarantee = Guarantee(promise=promise, stated_costs=self.request.costs)
        draft = replace(self.request, costs=self.costs(rule)).policy(self.cascade(rule))
        return draft.model_copy(update={"guarantee": guarantee})

    def findings(self, attempt: Attempt, promise: Promise) -> tuple[CascadeFindings, HeldOutRuns]:
        """Of the certified rule or else the safest, beside baselines that were fitted and scored on the same items."""
        rule, request = attempt.rule or attempt.safest, self.request
        test: Literal["binomial", "betting"] = "binomial" if self.tested(rule).is_binary else "betting"
        proof = CascadeProof(
            n_fitting=int(self.fitting.sum()),
            n_certifying=int((~self.fitting).sum()),
            test=test,
            rates=self._rates(rule, promise),
            shortfall=None if attempt.rule else self._shortfall(attempt, promise),
        )
        as_dear = replace(request.aim, price_weight=0, max_spend=self._forecasts[rule].spend * (1 + 1e-9))
        only = Round(self.beliefs, ~self.fitting, self.cascade(rule), self.costs(rule), as_dear)
        found, held = findings_of(request, [only], only.cascade, only.costs)
        return found.model_copy(update={"proof": proof}), held

    def _is_within(self, rule: Rule) -> bool:
        tested, aim = self.tested(rule), self.request.aim
        return tested.spend <= aim.max_spend and tested.review_share <= aim.budget + 1e-9

    def _aim(self, promise: Promise) -> Aim:
        """Floors alone could be kept for nothing by false alarms, so mistakes are held to the best model's."""
        aim, is_bounded = self.request.aim, promise.max_error is not None and self._layout.costs.matrix is None
        allowance = np.inf if is_bounded else self._best_model_alone()
        return Aim(aim.max_spend * (1 - 2 / np.sqrt(self._n_units + 4)), aim.price_weight, allowance)

    def _best_model_alone(self) -> float:
        """The forecast cost of its mistakes."""
        trials, costs, beliefs, found = self._tried, self._layout.costs, self.beliefs, []
        for s, source in enumerate(trials.sources):
            weight = trials.share * trials.weight(beliefs.alone(s))
            if source.name != PERSON and weight.any():
                action = costs.best(beliefs.probs_on(trials, beliefs.alone(s)))
                cost = np.take_along_axis(costs.expected(self._likely_truth), action[:, None], 1)[:, 0]
                found.append(float(np.average(trials.stake * cost, weights=weight)))
        return min(found, default=0.0)

    def _table(self, bounds: list[float]) -> tuple[list[Rule], RiskForecasts]:
        """Lean further and further, each time against the mistakes whose bound is in most danger."""
        layout, lean, rules, columns = self._layout, np.zeros(len(bounds), np.int64), list[Rule](), []
        leanable = np.array([bounds[0] < 1 and layout.costs.matrix is not None, *[True] * len(layout.floors)])
        for _ in range(_MOST_LEANS):
            rungs = range(int(lean.max()) % _COARSE, _WEIGHTS, _COARSE if lean.any() else 1)
            row = [Rule(tuple(lean.tolist()), rung) for rung in rungs]
            rates, n_units, spend = map(np.transpose, zip(*self._forecast(row), strict=True))
            margin = margins(rates[layout.bounded], np.array(bounds)[:, None], n_units[layout.bounded])
            useful = np.asarray((rates[layout.alarms] <= MOST_ALARMS).all(axis=0) | (not rules))
            if not useful.any():
                break
            rules += [rule for rule, is_useful in zip(row, useful, strict=True) if is_useful]
            columns.append(np.array([spend, rates[-1], margin.min(axis=0)])[:, useful])
            pressing = margin[leanable][:, useful]
            if not leanable.any() or pressing.min() > _SURE:
                break
            at = pressing[:, np.minimum(pressing.min(axis=0), _LIKELY).argmax()]
            lean[leanable] += at <= at.min() + 0.5
        return rules, RiskForecasts(*np.hstack(columns))

    def _forecast(self, row: list[Rule]) -> list[_Forecast]:
        """For rules of one lean, which are fitted here."""
        costs = self.costs(row[0])
        tuner = cache(lambda: Tuner(Router(self.beliefs, costs), _HALVINGS))
        for rule in (each for each in row if each not in self._forecasts):
            near = Rule(tuple(n_steps // _COARSE for n_steps in rule.lean), rule.rung // _COARSE)
            weight, router = self._weights[rule.rung], tuner().router
            if near not in self._selected:
                self._selected[near] = router.select(Multipliers(weight))
            times = self._selected[near]
            multipliers = tuner().within_budget(times, Multipliers(weight), self._budget)
            self._cascades[rule] = router.fit(multipliers, times)
            paths = replay_cascade(self._cascades[rule], costs, self._tried)
            ratio, share = (
                rates_in(paths, self._layout, self._likely_truth),
                self._tried.share / self._tried.share.sum(),
            )
            loss, mass = (part @ (share * paths.weight[-1]) for part in ratio)
            chance = self._tried.chance(paths.n_asked)
            n_units = self._n_units * mass * chance.min()
            self._forecasts[rule] = _Forecast(loss / np.maximum(mass, 1e-9), n_units, float(share @ paths.spend))
        return [self._forecasts[rule] for rule in row]

    def _test(self, rule: Rule) -> _Tested:
        return self.certifying.test(self.cascade(rule), self.costs(rule))

    def _rates(self, rule: Rule, promise: Promise) -> CascadeRates:
        miss_weights = dict(zip(promise.min_recall, rule.miss_weights[1:], strict=True))
        return self.certifying.rates(self.cascade(rule), self.costs(rule), miss_weights)

    def _shortfall(self, failed: Attempt, promise: Promise) -> CascadeShortfall:
        evidence = [self.tested(failed.safest).units(rate) for rate in range(len(promise.bounds))]
        attainable = nearest_promise(promise, lambda looser: self.attempt(looser).rule is not None)
        instead = attainable and self.attempt(attainable).rule
        cheapest = min(failed.passed, key=lambda rule: self.tested(rule).spend, default=None)
        return CascadeShortfall(
            **shortage_of(evidence, promise, len(self.request.log))._asdict(),
            beyond_limits=self._rates(cheapest, promise) if cheapest else None,
            attainable=attainable,
            attainable_rates=self._rates(instead, promise) if instead else None,
        )
