"""Certifying a policy: one part of the log fits it and orders the rules, and the other tests them in that order."""

from dataclasses import dataclass, replace

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ..._base.progress import steps
from ...data import ReviewLog
from ...evaluation._inputs import Request, observations_of
from ...evaluation._risk_tests import Units
from ...policy._budget import Cutoff
from ...policy._format import PolicyFile
from ...policy._guarantee import Guarantee, Promise
from ...stats._bins import totals
from ...teaming._kinds import outside, traits_of
from ...teaming._learning import Observations
from ._candidates import Candidates, Rule, Table
from ._witnesses import Account, Arms, Gauges, Witnesses, weight_of

FITTING_SHARE = 0.3


def chances_of(log: ReviewLog) -> Floats:
    """(2, items): the chance of a truth and of a review. Where none was logged, it is taken to be 1.

    What was certain to be there and is missing gets the chance 0, and so counts as a mistake.
    """
    there = np.array([log.truth != MISSING, log.reviewed | (not len(log.votes))])
    logged = (log.truth_prob, log.review_prob if len(log.votes) else None)
    chances = np.array([np.ones(len(log)) if given is None else given for given in logged])
    return np.where(chances == 1, there, chances)


def places_of(log: ReviewLog, seed: int) -> tuple[Ints, Bools]:
    """Shuffle the clusters, looking at nothing else. Return each item's place, and whether it is among the first."""
    n_clusters = int(log.clusters.max()) + 1
    place = np.random.default_rng(seed).permutation(n_clusters)[log.clusters]
    return place, place < round(FITTING_SHARE * n_clusters)


class Examination:
    """Tries rules on the certifying items."""

    def __init__(
        self, candidates: Candidates, log: ReviewLog, observations: Observations, items: Bools, place: Ints, seed: int
    ) -> None:
        own, (truth_chance, review_chance) = observations[items], chances_of(log)[:, items]
        stake, abstentions = log.stake[items], log.ballots.abstentions.counts(len(log))[items]
        self.witnesses = Witnesses(
            candidates.gauges,
            candidates.team,
            own.seen_by(candidates.team),
            stake,
            outside(candidates.unreached, traits_of(own.raw, stake, own.features)),
            (own.y[:, None] == np.arange(len(log.classes))) * 1.0,
            truth_chance,
            own.votes if candidates.has_votes else None,
            abstentions,
            review_chance,
        )
        self.units = np.unique(place[items], return_inverse=True)[1]
        self._candidates, self._weights = candidates, (weight_of(truth_chance), weight_of(review_chance))
        unknown = own.y == MISSING
        self._counts = [np.ones(len(own)), *((own.y == k) | unknown for k in candidates.gauges.floors)]
        # Ties are settled by lot. `apply` draws its lots from the ids, which a log need not have.
        self._draws = np.random.default_rng([seed, 1]).random(len(own))
        self.is_binary = bool(
            self.units.max() + 1 == len(own)
            and (own.votes.counts(len(own)) + abstentions).max() <= 1
            and np.ptp(self._weights[0]) == 0
            and (self._weights[1] == 1).all()
        )
        self._latest: tuple[object, Arms] | None = None
        self._shown: dict[tuple[Rule, int, float, float], bool] = {}
        self._shares: dict[Rule, float] = {}

    def tried(self, rule: Rule) -> tuple[Bools, Account]:
        """Which items a rule asks about, and what comes of it."""
        if self._latest is None or self._latest[0] != rule[:2]:
            self._latest = rule[:2], self.witnesses.arms(rule.strategy, self._candidates.costs(rule))
        arms = self._latest[1]
        asked = self._candidates.cutoff(rule).asks(arms.priority, self._draws.__getitem__)
        self._shares[rule] = float(asked.mean())
        return asked, arms.asking(asked)

    def share(self, rule: Rule) -> float:
        return self._shares[rule] if rule in self._shares else float(self.tried(rule)[0].mean())

    def evidence(self, rule: Rule, gauge: int) -> Units:
        asked, account = self.tried(rule)
        heaviest = self._weights[0] * np.where(asked, self._weights[1], 1) * self._counts[gauge]
        loss, mass, most = (totals(self.units, v) for v in (account.loss[gauge], account.mass[gauge], heaviest))
        return Units(loss, mass, float(most.max()) or 1, self.is_binary)

    def shows(self, rule: Rule, gauge: int, bound: float, confidence: float) -> bool:
        key = (rule, gauge, bound, confidence)
        if bound < 1 and key not in self._shown:
            self._shown[key] = self.evidence(rule, gauge).shows_below(bound, 1 - confidence)
        return bound >= 1 or self._shown[key]

    def passes(self, rule: Rule, promise: Promise) -> bool:
        """A rule that breaks any one bound must slip through that bound's test, so several need no correction."""
        return all(self.shows(rule, gauge, bound, promise.confidence) for gauge, bound in enumerate(promise.bounds))


@dataclass(frozen=True)
class Attempt:
    """How far the tests of a promise got."""

    promise: Promise
    table: Table
    passed: list[Rule]
    rule: Rule | None
    """The last that passed within the budget."""


class Certification:
    def __init__(self, request: Request, floors: list[int]) -> None:
        log, self.request = request.log, request
        observations, gauges = replace(observations_of(log), clusters=log.clusters), Gauges(request.costs, floors)
        place, self.fitting = places_of(log, request.seed)
        for _ in steps("Fitting the policy", [0]):
            self.candidates = Candidates(request, observations, gauges, self.fitting, chances_of(log))
            self.examination = Examination(self.candidates, log, observations, ~self.fitting, place, request.seed)
        self.budget = 1 if request.budget is None else request.budget

    def attempt(self, promise: Promise) -> Attempt:
        table, passed = self.candidates.table(promise.bounds), []
        for rule in steps("Certifying", table.sequence()):
            if not self.examination.passes(rule, promise):
                break
            passed.append(rule)
        within = (rule for rule in reversed(passed) if self.examination.share(rule) <= self.budget)
        return Attempt(promise, table, passed, next(within, None))

    def policy(self, rule: Rule, promise: Promise) -> PolicyFile:
        """The very rule that was tested. Nothing is fitted again."""
        candidates = self.candidates
        leaning = replace(self.request, costs=candidates.costs(rule))
        draft = leaning.policy(candidates.team, rule.strategy, candidates.unreached)
        return draft.model_copy(
            update={
                "worthwhile": candidates.cutoff(rule),
                "ladder": (*draft.ladder[:-1], Cutoff.at_share(np.zeros(1), 1)),
                "guarantee": Guarantee(promise=promise, stated_costs=self.request.costs),
            }
        )
