"""Planning on a log with votes: compare the six strategies, and fit the best."""

import numpy as np

from ..._base.progress import steps
from ...diagnostics._log_checks import check_team_log
from ...diagnostics._team import findings_that_matter
from ...evaluation._inputs import Request, design_of, observations_of
from ...evaluation._selection import SHARES
from ...evaluation._tallies import Prices
from ...evaluation._validation import Task, fit_and_select, validate
from ...policy._format import PolicyFile
from ...report._cautions import worded
from ...report._diagnostics import diagnoses_of
from ...report._notes import coverage_notes, terms_notes
from ..plan._summary import TeamSummary
from ._assistance import assistance_of
from ._outcomes import curves, recommendations
from ._reviewers import reviewers_of
from ._stages import stages
from ._stated import stated_of
from ._strengths import strengths
from ._verdict import assisted, early_gain, finding, method_notes, verdict


def plan_team(request: Request) -> tuple[TeamSummary, PolicyFile]:
    log, observations, budget = (
        request.log,
        observations_of(request.log),
        1 if request.budget is None else request.budget,
    )
    design, unreached = design_of(log, observations)
    prices, budgets = Prices(request.costs, request.review_cost), sorted({*SHARES, budget})
    task = Task(observations, design, prices, budgets, request.strategy, request.seed)
    validation = validate(task)
    [final] = (fit_and_select(task, np.ones(len(log), bool)) for _ in steps("Fitting the policy", [0]))
    fit = final.fit

    measure = request.measure
    by_budget = recommendations(validation, final, request.strategy, measure)
    traced, counts = curves(validation.trials), request.counts
    choice = by_budget[budgets.index(budget)]
    assistance = assistance_of(log, validation, budget)
    summary = TeamSummary(
        **request.basics,
        verdict=verdict(choice, measure),
        explanation=" ".join(
            filter(None, [finding(choice, measure, counts), early_gain(choice, traced), assisted(assistance, measure)])
        ),
        warnings=worded(check_team_log(request, validation, unreached)),
        recommended=choice,
        strategies=choice.strategies,
        recalibration=fit.recalibration_method,
        by_budget=by_budget,
        curves=traced,
        strengths=strengths(log, validation),
        reliability=stages(validation.batches, log.form, request.seed),
        diagnostics=diagnoses_of(findings_that_matter(log, validation, request.seed)),
        reviewers=reviewers_of(log, validation.batches),
        stated_confidence=stated_of(log.classes, validation.batches, request.seed),
        assistance=assistance,
        notes=[
            *terms_notes(request),
            *coverage_notes(log, request.wanted, design),
            *method_notes(request, fit, validation, choice),
        ],
    )
    return summary, request.policy(fit.team, choice.strategy, unreached, final.selection.threshold_limit)
