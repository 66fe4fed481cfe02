"""Whom a plan fails, and what it comes to in a week: its policy beside the model alone and thresholding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..._base.arrays import Floats, Ints
from ...evaluation._answers import Answers, Truths, answers_of
from ...evaluation._candidates import Rule
from ...evaluation._certification import Certification
from ...evaluation._inputs import Request
from ...evaluation._recommendation import CostCurve, Performance
from ...evaluation._replay import HeldOut, Replay
from ...evaluation._subgroups import Breakdown, Subgroups, subgroups_of
from ...evaluation._validation import Validation
from ...evaluation._without_votes import Solo
from ...evaluation._workload import Week, reviews_to_match, week_of
from ...policy._budget import Queue
from ...policy._strategies import BY_NAME, StrategyName


def team_subgroups(request: Request, validation: Validation, strategy: StrategyName, budget: float) -> Subgroups:
    """Each fold is answered by the team that was fitted without it.

    Both steps work on copies of the folds, so that the posteriors which one caches are freed when it ends.
    """
    policies = _held_out_answers(request, validation, strategy, budget)
    return _subgroups(request, policies, [replace(held) for held in validation.held_out], validation.items)


def _held_out_answers(
    request: Request, validation: Validation, strategy: StrategyName, budget: float
) -> dict[str, Answers]:
    comparison, folds = validation.comparison, [replace(held) for held in validation.held_out]
    ours = validation.deployed(strategy, budget)
    shares = np.bincount(comparison.batch, ours.reviewed) / np.bincount(comparison.batch)
    losses = {
        "team": (strategy, ours),
        "model": ("model", validation.deployed("model", budget)),
        "threshold": ("threshold", comparison.spending("threshold", shares[comparison.batch])),
    }
    policies = {}
    for name, (run, loss) in losses.items():
        asked = np.split(loss.reviewed, np.cumsum(list(map(len, folds)))[:-1])
        parts = [
            answers_of(Replay(held, BY_NAME[run], request.costs), some) for held, some in zip(folds, asked, strict=True)
        ]
        policies[name] = replace(Answers.joined(parts), wrong=loss.wrong)
    return policies


def solo_subgroups(request: Request, solo: Solo, strategy: StrategyName, review_share: float) -> Subgroups:
    def answers(name: StrategyName) -> Answers:
        run = Replay(solo.held, BY_NAME[name], request.costs)
        asked: Floats = np.zeros(len(solo.held))
        if review_share and name != "model":
            queue, budget = Queue(run.priority, solo.folds), 1 if request.budget is None else request.budget
            asked = run.strategy.chance_of_review(queue, budget, request.review_cost, review_share)
        return answers_of(run, asked)

    policies = {"team": answers(strategy), "model": answers("model"), "threshold": answers("threshold")}
    return _subgroups(request, policies, [solo.held], np.arange(len(solo.held)))


def guarantee_subgroups(certification: Certification, rule: Rule) -> Subgroups:
    """On the certifying items. A class with a floor is served as was asked, and so is not called badly served."""
    request, held = certification.request, certification.certifying.held
    asked, threshold = certification.certifying.tried(rule)[0], Replay(held, BY_NAME["threshold"], request.costs)
    as_many = Queue(threshold.priority, np.zeros(len(held), np.int64)).asked(asked.mean())
    policies = {
        "team": answers_of(Replay(held, BY_NAME[rule.strategy], certification.candidates.costs(rule)), asked),
        "model": answers_of(Replay(held, BY_NAME["model"], request.costs), np.zeros(len(held))),
        "threshold": answers_of(threshold, as_many),
    }
    found = _subgroups(request, policies, [held], np.flatnonzero(~certification.fitting))
    floors = {request.log.classes[k] for k in certification.candidates.layout.floors}
    return found.model_copy(update={"weak_classes": [each for each in found.weak_classes if each.label not in floors]})


def _subgroups(request: Request, policies: Mapping[str, Answers], folds: Sequence[HeldOut], items: Ints) -> Subgroups:
    breakdown = Breakdown.of(request.log, request.wanted, request.actions, request.costs, request.by)
    return subgroups_of(policies, Truths.of(folds, request.costs), breakdown, items, baseline="model", judged=["team"])


def week_beside_thresholding(
    request: Request, ours: Performance, strategies: Sequence[Performance], curves: list[CostCurve]
) -> Week | None:
    rivals = {str(row.strategy): row for row in strategies if row.strategy in ("model", "threshold")}
    if (
        week := week_of(request.volume, {"team": ours, **rivals}, request.measure)
    ) is None or ours.strategy == "threshold":
        return week
    return week.model_copy(
        update={"thresholding_needs": reviews_to_match(week.items, ours, curves, request.review_cost)}
    )
