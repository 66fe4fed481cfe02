"""Planning on a log without votes: recalibrate, take the cheapest action, and perhaps abstain."""

from ...diagnostics._bottleneck import ablation, bottleneck_of
from ...diagnostics._log_checks import check_log_without_votes
from ...diagnostics._thresholds import action_shares, decision_threshold, threshold_sweeps, watched_class
from ...evaluation._abstention import compare_without_votes
from ...evaluation._inputs import Request, design_of, observations_of
from ...evaluation._policies import Contender, cross_validated_without_votes
from ...evaluation._replay import Replay
from ...evaluation._without_votes import AnswerScores, fit_solo
from ...policy._format import PolicyFile
from ...policy._strategies import BY_NAME
from ...report.plan._summary import restated
from ...report.plan._without_votes import SummaryWithoutVotes
from ._subgroups import solo_subgroups, week_beside_thresholding


def plan_without_votes(request: Request) -> tuple[SummaryWithoutVotes, PolicyFile, Contender]:
    log, costs, observations = request.log, request.costs, observations_of(request.log)
    design, _ = design_of(log, observations, request.by)
    solo = fit_solo(observations, design, request.seed)
    scores = AnswerScores(costs, solo.probs, log.truth, solo.truth_prob, log.stake, log.clusters)

    found = compare_without_votes(request, solo, scores)
    strategy = found.recommended.strategy
    steps, threshold, watched = ablation(log.probs, solo, scores), decision_threshold(costs), watched_class(costs)
    sweeps, planned_step = threshold_sweeps(request, solo, scores, found.review_share)
    summary = SummaryWithoutVotes(
        **restated(request),
        has_gains=costs.extremes()[0] < 0,
        assumed=bool(scores.assumed.all()),
        recalibration=solo.method,
        recommended=found.recommended,
        strategies=found.strategies,
        watched_class=log.classes[watched] if len(log.classes) == 2 else None,
        threshold=threshold,
        flagged_action=None if threshold is None else request.actions[costs.answer[watched]],
        actions=action_shares(request, Replay(solo.held, BY_NAME[strategy], costs).unaided),
        bottleneck=bottleneck_of(steps),
        rungs=steps,
        sweeps=sweeps,
        planned_step=planned_step,
        curves=found.curves,
    )
    summary = summary.in_words(request, solo, check_log_without_votes(request, solo.truth_prob))
    summary = summary.with_subgroups(
        solo_subgroups(request, solo, strategy, found.review_share),
        week_beside_thresholding(request, found.recommended, found.strategies, found.curves),
    )
    policy = request.policy(solo.team, strategy, (), found.review_share)
    return summary, policy, cross_validated_without_votes(request, strategy, solo, found.review_share)
