"""Planning for a guarantee: certify the least reviewing that keeps a promise, or say what stands in the way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...diagnostics._log_checks import check_guarantee
from ...evaluation._candidates import without_lean
from ...evaluation._certification import Certification, chances_of
from ...evaluation._inputs import Request
from ...evaluation._labelling import rounded_up
from ...evaluation._recommendation import Performance
from ...evaluation._rule_rates import RuleScorer, shortfall_of
from ...evaluation._workload import week_of
from ...policy._format import PolicyFile
from ...policy._guarantee import Promise
from ...report.plan._guarantee import GuaranteeSummary
from ...report.plan._summary import restated
from ._subgroups import guarantee_subgroups
from ._team import plan_team
from ._without_votes import plan_without_votes

_SHARES_SHOWN = (0, 0.01, 0.02, 0.035, 0.05, 0.075, *np.arange(2, 10) / 20, *np.arange(5, 11) / 10)


def plan_guarantee(request: Request, promise: Promise) -> tuple[GuaranteeSummary, PolicyFile]:
    """Where nothing is certified, the policy is the ordinary plan's, and not to be deployed."""
    log = request.log
    certification = Certification(request, [log.classes.index(name) for name in promise.min_recall])
    attempt, scores = certification.attempt(promise), RuleScorer(certification, list(promise.min_recall))
    rule = attempt.rule or attempt.table.safest(certification.budget)
    shown, plain = scores.rates(rule), without_lean(rule)

    budget = request.budget
    if attempt.rule:
        budget = shown.review_share and min(rounded_up(shown.review_share), certification.budget)
    plainly = replace(request, budget=budget, strategy=None, by=(), volume=None)
    comparison, ordinary, _ = plan_team(plainly) if len(log.votes) else plan_without_votes(plainly)
    certified = scores.performance(rule, shown) if attempt.rule else None

    others = (attempt.table.as_safe_as(rule, share) for share in _SHARES_SHOWN)
    summary = GuaranteeSummary(
        **restated(request),
        certified=attempt.rule is not None,
        guarantee=promise,
        assumes_perfect_reviewers=not len(log.votes),
        recommended=certified,
        strategies=_with(comparison.strategies, certified) if certified else comparison.strategies,
        reviewers=comparison.reviewers,
        n_fitting=int(certification.fitting.sum()),
        n_certifying=int((~certification.fitting).sum()),
        test="binomial" if certification.certifying.is_binary else "betting",
        rule=shown,
        without_favouring=None if plain == rule else scores.rates(plain),
        model_alone=scores.rates(plain._replace(strategy="model", share=0)),
        shortfall=None if attempt.rule else shortfall_of(certification, attempt, scores.rates),
        by_share=[scores.rates(other) for other in others if other],
        comparison=comparison,
    )
    summary = summary.in_words(request, check_guarantee(log, shown, chances_of(log), certified=summary.certified))
    week = week_of(request.volume, {"team": shown, "model": summary.model_alone}, request.measure)
    summary = summary.with_subgroups(guarantee_subgroups(certification, rule), week)
    return summary, certification.policy(rule, promise) if certified else ordinary


def _with(outcomes: Sequence[Performance], certified: Performance) -> list[Performance]:
    """The ordinary rows, with the certified policy in its strategy's place."""
    return list(({row.strategy: row for row in outcomes} | {certified.strategy: certified}).values())
