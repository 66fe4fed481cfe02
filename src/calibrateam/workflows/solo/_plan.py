"""Planning on a log without votes: recalibrate, take the cheapest action, and perhaps abstain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._base.arrays import Floats
from ...diagnostics._log_checks import check_log_without_votes
from ...evaluation._inputs import Request, design_of, observations_of
from ...evaluation._selection import SHARES
from ...evaluation._tallies import Tally
from ...policy._budget import Queue, settle
from ...policy._format import PolicyFile
from ...policy._rules import break_even, cost_matrix
from ...policy._strategies import Strategy
from ...report._cautions import worded
from ...stats._intervals import Interval
from ...teaming._costs import Costs
from ...teaming._value import abstention_gain
from ...teaming._view import Prior
from ..plan._summary import Curve, Outcome
from ._bottleneck import bottleneck_of, rungs_of
from ._fitting import Solo, fit_solo
from ._ledger import Ledger
from ._summary import ActionUse, SoloSummary
from ._sweeps import Choice, Sweep, class_sweep, probability_thresholds, sweep
from ._words import explanation_of, notes_of, verdict_of

WITHOUT_VOTES: tuple[Strategy, ...] = ("model", "threshold", "abstain")
"""The strategies that can be deployed without knowing how reviewers do."""

_NOTHING = Interval(estimate=0, low=0, high=0)


def plan_solo(request: Request) -> tuple[SoloSummary, PolicyFile]:
    log, costs, observations = request.log, request.costs, observations_of(request.log)
    design, _ = design_of(log, observations)
    solo = fit_solo(observations, design, request.seed)
    ledger = Ledger(costs, solo.probs, log.truth, solo.truth_prob, log.stake, log.clusters)
    trial = _Trial(request, solo, ledger)
    outcomes, share = trial.outcomes(), float(trial.asked.mean())
    strategy = request.strategy or ("abstain" if trial.may_ask else "model")
    rungs, (sweeps, planned_step) = rungs_of(log.probs, solo, ledger), trial.sweeps()
    threshold, watched = trial.threshold, _watched(costs)
    summary = SoloSummary(
        **request.basics,
        verdict="",
        explanation="",
        warnings=worded(check_log_without_votes(request, solo.truth_prob)),
        has_gains=costs.extremes()[0] < 0,
        assumed=bool(ledger.assumed.all()),
        recalibration=solo.method,
        recommended=next(row for row in outcomes if row.strategy == strategy),
        strategies=outcomes,
        watched_class=log.classes[watched] if len(log.classes) == 2 else None,
        threshold=threshold,
        flagged_action=None if threshold is None else request.actions[costs.answer[watched]],
        actions=_uses(request, log.probs if strategy == "threshold" else solo.probs),
        bottleneck=bottleneck_of(rungs),
        rungs=rungs,
        sweeps=sweeps,
        planned_step=planned_step,
        curves=trial.curves() if trial.may_ask else [],
        notes=notes_of(request, solo, may_ask=trial.may_ask),
    )
    summary = summary.model_copy(update={"verdict": verdict_of(summary), "explanation": explanation_of(summary)})
    return summary, request.policy(solo.team, strategy, (), share)


@dataclass(frozen=True)
class _Trial:
    """The strategies, on items that their recalibration had not seen."""

    request: Request
    solo: Solo
    ledger: Ledger

    @property
    def may_ask(self) -> bool:
        request = self.request
        return bool(request.review_cost if request.budget is None else request.budget) or request.strategy == "abstain"

    @property
    def threshold(self) -> float | None:
        """Of the watched class's probability, where the rule is one threshold."""
        costs = self.request.costs
        if costs.n_classes > 2 or (cost_matrix(costs).argmin(axis=1) != costs.answer).any():
            return None
        return break_even(Costs(n_classes=2, matrix=_watched_last(costs), names_classes=False))

    def _gain(self, probs: Floats) -> Floats:
        view = Prior(probs, probs, np.zeros(len(probs)), 0)
        return settle(abstention_gain(view, self.request.costs) * self.ledger.stake)

    @cached_property
    def _arms(self) -> dict[Strategy, tuple[Tally, Queue]]:
        raw, probs, best, folds = self.request.log.probs, self.solo.probs, self.request.costs.best, self.solo.folds
        return {
            "threshold": (self.ledger.taking(best(raw)), Queue(settle(1 - raw.max(axis=1)), folds)),
            "abstain": (self.ledger.taking(best(probs)), Queue(self._gain(probs), folds)),
        }

    @cached_property
    def _person(self) -> Tally:
        return self.ledger.asking(self.request.review_cost)

    @cached_property
    def asked(self) -> Floats:
        """The chance that each item is handed over."""
        budget = 1 if self.request.budget is None else self.request.budget
        pays = self._gain(self.solo.probs) > self.request.review_cost
        return self._arms["abstain"][1].asked(budget * self.may_ask) * pays

    def _spending(self, strategy: Strategy, share: float) -> Tally:
        alone, queue = self._arms[strategy]
        return alone.mixed(self._person, queue.asked(share))

    def _level(self, tally: Tally) -> Interval:
        return self.ledger.error(tally.wrong) if self.request.counts_mistakes else self.ledger.cost(tally.cost)

    def outcomes(self) -> list[Outcome]:
        """Thresholding is given as many reviews as abstaining takes."""
        model, threshold = self._arms["abstain"][0], self._spending("threshold", float(self.asked.mean()))
        tallies: dict[Strategy, Tally] = {"model": model, "threshold": threshold}
        if self.may_ask:
            abstain = model.mixed(self._person, self.asked)
            tallies = {"model": model, "human": self._person, "threshold": threshold, "abstain": abstain}
        return [
            Outcome(
                strategy=strategy,
                within_budget=strategy != "human" or self.request.budget in (None, 1),
                review_share=float(tally.reviewed.mean()),
                error=_NOTHING if strategy == "human" else self.ledger.error(tally.wrong),
                cost=_NOTHING if strategy == "human" and self.request.counts_mistakes else self._level(tally),
                gain_over_threshold=self.ledger.saving(tally.cost, threshold.cost),
            )
            for strategy, tally in tallies.items()
        ]

    def curves(self) -> list[Curve]:
        return [
            Curve(strategy=name, shares=list(SHARES), cost=[self._level(self._spending(name, at)) for at in SHARES])
            for name in self._arms
        ]

    def sweeps(self) -> tuple[list[Sweep], int]:
        """The logged and the recalibrated scores, and which threshold is the policy's."""
        stages = {"recalibrated": self.solo.probs}
        if not self.ledger.assumed.all() or self.solo.team.scorer.is_identity:
            stages = {"logged": self.request.log.probs} | ({} if self.ledger.assumed.all() else stages)
        if (planned := self.threshold) is not None:
            thresholds = probability_thresholds(planned)
            terms = _watched(self.request.costs), thresholds, self.ledger, self.solo.folds
            return [class_sweep(name, probs, *terms) for name, probs in stages.items()], thresholds.index(planned)
        gain = self._gain(self.solo.probs)
        planned = float(np.quantile(gain, 1 - self.asked.mean()))
        top = max(float(np.quantile(gain, 0.995)), planned)
        steps = [*np.linspace(0, top, 51), *np.quantile(gain, np.linspace(0.05, 0.95, 37))]
        thresholds = sorted({planned, *(float(f"{step:.2g}") for step in steps)})
        return [self._by_doubt(*stage, thresholds) for stage in stages.items()], thresholds.index(planned)

    def _by_doubt(self, name: str, probs: Floats, thresholds: list[float]) -> Sweep:
        ledger, costs, price = self.ledger, self.request.costs, self.request.review_cost
        action = costs.best(probs)
        expected, real = (Choice(ledger.taking(action, p).cost, ledger.asking(price, p).cost) for p in (probs, None))
        wrong = np.clip(1 - costs.confidence(ledger.belief, action), 0, 1)
        return sweep(name, self._gain(probs), thresholds, wrong, expected, real, ledger)


def _watched(costs: Costs) -> int:
    """Of two classes, the one that it costs more to miss; the second, where they are alike."""
    return int(costs.matrix is None or np.ptp(costs.matrix[1]) >= np.ptp(costs.matrix[0]))


def _watched_last(costs: Costs) -> Floats:
    return cost_matrix(costs)[:: 1 if _watched(costs) else -1]


def _uses(request: Request, probs: Floats) -> list[ActionUse]:
    costs = request.costs
    shares = np.bincount(costs.best(probs), minlength=costs.n_actions) / len(probs)
    spans = _spans(costs) if costs.n_classes == 2 else {}
    return [ActionUse(action=name, share=shares[a], span=spans.get(a)) for a, name in enumerate(request.actions)]


def _spans(costs: Costs) -> dict[int, tuple[float, float]]:
    """Each action's expected cost is a line in the watched class's probability. The lowest line wins."""
    start, end = _watched_last(costs)
    slope, spans = end - start, {}
    for action in np.unique(np.column_stack([start, end]), axis=0, return_index=True)[1].tolist():
        rise, lead = slope - slope[action], start[action] - start
        crossing = lead / np.where(rise == 0, 1, rise)
        low, high = float(crossing[rise > 0].max(initial=0)), float(crossing[rise < 0].min(initial=1))
        if low < high and not (lead[rise == 0] > 0).any():
            spans[action] = (low, high)
    return spans
