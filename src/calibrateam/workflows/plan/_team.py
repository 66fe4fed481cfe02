"""Planning on a log with votes: compare the six strategies, and fit the best."""

import numpy as np

from ..._base.progress import stage
from ...diagnostics._log_checks import check_team_log
from ...diagnostics._people import assistance_of, reviewer_accuracies, stated_confidence
from ...diagnostics._strengths import calibration_by_stage, strengths
from ...diagnostics._team import findings_that_matter
from ...evaluation._inputs import Request, design_of, observations_of
from ...evaluation._losses import Prices
from ...evaluation._policies import Contender, cross_validated
from ...evaluation._recommendation import cost_curves, recalibrated_threshold, recommendations
from ...evaluation._validation import SHARES, PlanTask, fit_and_select, validate
from ...policy._format import PolicyFile
from ...report._diagnostics import diagnoses_of
from ...report.plan._summary import restated
from ...report.plan._team import TeamSummary
from ._subgroups import team_subgroups, week_beside_thresholding


def plan_team(request: Request) -> tuple[TeamSummary, PolicyFile, Contender]:
    """The summary, the policy, and how such a policy did on items that it had not seen."""
    log, seed, budget = request.log, request.seed, 1 if request.budget is None else request.budget
    observations, budgets = observations_of(log), sorted({*SHARES, budget})
    design, unreviewed = design_of(log, observations, request.by)
    task = PlanTask(observations, design, Prices(request.costs, request.review_cost), budgets, request.strategy, seed)
    validation = validate(task)
    with stage("Fitting the policy"):
        final = fit_and_select(task, np.ones(len(log), bool))

    by_budget = recommendations(validation, final, request.strategy, request.measure)
    choice, comparison = by_budget[budgets.index(budget)], validation.comparison
    summary = TeamSummary(
        **restated(request),
        recommended=choice,
        strategies=choice.strategies,
        recalibration=final.fit.recalibration_method,
        recalibrated_threshold=recalibrated_threshold(validation, choice, request.measure),
        by_budget=by_budget,
        curves=cost_curves(comparison),
        strengths=strengths(log, validation),
        reliability=calibration_by_stage(validation.held_out, log.form, seed),
        diagnostics=diagnoses_of(findings_that_matter(log, validation, seed)),
        reviewers=reviewer_accuracies(log, validation.held_out),
        stated_confidence=stated_confidence(log.classes, validation.held_out, seed),
        assistance=assistance_of(log, validation, budget),
    )
    cautions = check_team_log(request, validation, unreviewed)
    logged_error = comparison.error(comparison.arms["threshold"].unaided)
    summary = summary.in_words(request, design, final.fit, len(validation.held_out), logged_error, cautions)
    summary = summary.with_subgroups(
        team_subgroups(request, validation, choice.strategy, budget),
        week_beside_thresholding(request, choice, choice.strategies, summary.curves),
    )
    policy = request.policy(final.fit.team, choice.strategy, unreviewed, final.selection.threshold_limit)
    return summary, policy, cross_validated(request, choice.strategy, validation)
