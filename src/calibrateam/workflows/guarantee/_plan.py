"""Planning for a guarantee: certify the least reviewing that keeps a promise, or say what stands in the way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._base.arrays import Floats, Ints
from ...evaluation._inputs import Request
from ...policy._format import PolicyFile
from ...policy._guarantee import Promise
from ...stats._intervals import Interval, Sample
from ..plan._summary import Outcome
from ..solo._plan import plan_solo
from ..team._plan import plan_team
from ._candidates import Rule, without_lean
from ._certification import Certification
from ._shortfall import rounded_up, shortfall_of
from ._summary import GuaranteeSummary, Showing
from ._words import explanation_of, notes_of, verdict_of, warnings_of

_SHARES_SHOWN = (0, 0.01, 0.02, 0.035, 0.05, 0.075, *np.arange(2, 10) / 20, *np.arange(5, 11) / 10)


def plan_guarantee(request: Request, promise: Promise) -> tuple[GuaranteeSummary, PolicyFile]:
    """Where nothing is certified, the policy is the ordinary plan's, and not to be deployed."""
    log = request.log
    certification = Certification(request, [log.classes.index(name) for name in promise.min_recall])
    attempt, scores = certification.attempt(promise), _Scores(certification, list(promise.min_recall))
    rule = attempt.rule or attempt.table.safest(certification.budget)
    shown, plain = scores.showing(rule), without_lean(rule)

    budget = request.budget
    if attempt.rule:
        budget = shown.review_share and min(rounded_up(shown.review_share), certification.budget)
    plainly = replace(request, budget=budget, strategy=None)
    comparison, ordinary = plan_team(plainly) if len(log.votes) else plan_solo(plainly)
    certified = scores.outcome(rule, shown) if attempt.rule else None

    others = (attempt.table.as_safe_as(rule, share) for share in _SHARES_SHOWN)
    summary = GuaranteeSummary(
        **request.basics,
        verdict="",
        explanation="",
        warnings=[],
        certified=attempt.rule is not None,
        guarantee=promise,
        assumes_perfect_reviewers=not len(log.votes),
        recommended=certified,
        strategies=_with(comparison.strategies, certified) if certified else comparison.strategies,
        reviewers=comparison.reviewers,
        n_fitting=int(certification.fitting.sum()),
        n_certifying=int((~certification.fitting).sum()),
        test="binomial" if certification.examination.is_binary else "betting",
        rule=shown,
        without_favouring=None if plain == rule else scores.showing(plain),
        model_alone=scores.showing(plain._replace(strategy="model", share=0)),
        shortfall=None if attempt.rule else shortfall_of(certification, attempt, scores.showing),
        by_share=[scores.showing(other) for other in others if other],
        comparison=comparison,
        notes=[],
    )
    words = {"verdict": verdict_of(summary), "explanation": explanation_of(summary)}
    summary = summary.model_copy(
        update=words | {"warnings": warnings_of(request, summary), "notes": notes_of(request, summary)}
    )
    return summary, certification.policy(rule, promise) if certified else ordinary


def _with(outcomes: Sequence[Outcome], certified: Outcome) -> list[Outcome]:
    """The ordinary rows, with the certified policy in its strategy's place."""
    return list(({row.strategy: row for row in outcomes} | {certified.strategy: certified}).values())


def _rate(loss: Floats, mass: Floats, clusters: Ints, lowest: float = 0, highest: float = 1) -> Interval | None:
    if not (counted := mass > 0).any():
        return None
    return Sample(clusters[counted]).weighted_mean(loss[counted] / mass[counted], mass[counted], lowest, highest)


def _share(rate: Interval | None, *, flipped: bool = False) -> Interval | None:
    if rate is None:
        return None
    ends = [1 - rate.estimate, 1 - rate.high, 1 - rate.low] if flipped else [rate.estimate, rate.low, rate.high]
    estimate, low, high = np.clip(ends, 0, 1)
    return Interval(estimate=estimate, low=low, high=high)


class _Scores:
    """Figures for rules, from the certifying items."""

    def __init__(self, certification: Certification, names: list[str]) -> None:
        self._examination, self._request, self._names = certification.examination, certification.request, names
        stake = float(self._examination.witnesses.stake.mean())
        self._lowest, self._highest = (stake * cost for cost in self._request.costs.extremes())

    def showing(self, rule: Rule) -> Showing:
        (asked, account), units, n = self._examination.tried(rule), self._examination.units, len(self._names)
        error, *rates = (_rate(loss, mass, units) for loss, mass in zip(account.loss[:-1], account.mass, strict=False))
        reviews = self._request.review_cost * float(asked.mean())
        spent = account.loss[-1] + self._request.review_cost * asked * account.mass[-1]
        cost = _rate(spent, account.mass[-1], units, self._lowest + reviews, self._highest + reviews)
        return Showing(
            strategy=rule.strategy,
            miss_weights=dict(zip(self._names, rule.weights[1:], strict=True)),
            review_share=float(asked.mean()),
            error=_share(error),
            recall={name: _share(rate, flipped=True) for name, rate in zip(self._names, rates[:n], strict=True)},
            false_alarms={name: _share(rate) for name, rate in zip(self._names, rates[n:], strict=True)},
            cost=_share(error) if self._request.counts_mistakes else cost,
        )

    def outcome(self, rule: Rule, shown: Showing) -> Outcome:
        """The rule as a row of the summary, beside thresholding with as many reviews."""
        ours, theirs = (self._costs(each) for each in (rule, without_lean(rule)._replace(strategy="threshold")))
        gain = Sample(self._examination.units).difference(theirs - ours, self._highest - self._lowest)
        nothing = Interval(estimate=0, low=0, high=0)
        return Outcome(
            strategy=rule.strategy,
            within_budget=True,
            review_share=shown.review_share,
            error=shown.error or nothing,
            cost=shown.cost or nothing,
            gain_over_threshold=nothing if np.array_equal(ours, theirs) else gain,
        )

    def _costs(self, rule: Rule) -> Floats:
        asked, account = self._examination.tried(rule)
        return np.asarray(account.loss[-1] + self._request.review_cost * asked)
