"""Certifying a policy: one part of the log fits it and orders the rules, and the other tests them in that order."""

from dataclasses import dataclass, replace

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.progress import stage, steps
from ..data import ReviewLog
from ..policy._budget import ALWAYS
from ..policy._format import PolicyFile
from ..policy._guarantee import Guarantee, Promise
from ..stats._bins import totals
from ..teaming._design import Design, Observations
from ..teaming._strata import outside_strata, traits_of
from ._candidates import Candidates, Rule, RuleTable
from ._inputs import Request, observations_of
from ._rates import RateLayout, RateLoss, Ratio, RatioArm, weight_of
from ._replay import HeldOut
from ._risk_tests import Units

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


class CertifyingSet:
    """Tries rules on the certifying items."""

    def __init__(
        self, candidates: Candidates, log: ReviewLog, observations: Observations, items: Bools, place: Ints, seed: int
    ) -> None:
        own, (truth_chance, review_chance) = observations[items], chances_of(log)[:, items]
        stake, abstentions = log.stake[items], log.ballots.abstentions.counts(len(log))[items]
        reviewable = outside_strata(candidates.unreviewed, traits_of(own.logged, stake, own.features))
        separately = np.zeros(len(own), bool)
        design = Design(stake, own.clusters, abstentions, review_chance, truth_chance, reviewable, separately)
        team, assumes_right = candidates.team, not candidates.has_votes
        self.held = held = HeldOut(team, own.prior_under(team), own.y, own.votes, design, assumes_right)
        self.stake, self._loss = (
            stake,
            RateLoss(candidates.layout, held, (own.y[:, None] == np.arange(team.n_classes)) * 1.0),
        )
        self.units = np.unique(place[items], return_inverse=True)[1]
        self._candidates, self._weights = candidates, (weight_of(truth_chance), weight_of(review_chance))
        unknown = own.y == MISSING
        self._counts = [np.ones(len(own)), *((own.y == k) | unknown for k in candidates.layout.floors)]
        # Ties are settled by lot. `apply` draws its lots from the ids, which a log need not have.
        self._draws = np.random.default_rng([seed, 1]).random(len(own))
        self.is_binary = bool(
            self.units.max() + 1 == len(own)
            and (own.votes.counts(len(own)) + abstentions).max() <= 1
            and np.ptp(self._weights[0]) == 0
            and (self._weights[1] == 1).all()
        )
        self._latest: tuple[object, RatioArm] | None = None
        self._shown: dict[tuple[Rule, int, float, float], bool] = {}
        self._shares: dict[Rule, float] = {}

    def tried(self, rule: Rule) -> tuple[Bools, Ratio]:
        """Which items a rule asks about, and what comes of it."""
        if self._latest is None or self._latest[0] != rule[:2]:
            self._latest = rule[:2], self._loss.arm(rule.strategy, self._candidates.costs(rule))
        arm = self._latest[1]
        asked = self._candidates.cutoff(rule).asks(arm.priority, self._draws.__getitem__)
        self._shares[rule] = float(asked.mean())
        return asked, arm.asking(asked)

    def share(self, rule: Rule) -> float:
        return self._shares[rule] if rule in self._shares else float(self.tried(rule)[0].mean())

    def evidence(self, rule: Rule, rate: int) -> Units:
        asked, ratio = self.tried(rule)
        heaviest = self._weights[0] * np.where(asked, self._weights[1], 1) * self._counts[rate]
        loss, mass, most = (totals(self.units, v) for v in (ratio.loss[rate], ratio.mass[rate], heaviest))
        return Units(loss, mass, float(most.max()) or 1, self.is_binary)

    def shows(self, rule: Rule, rate: int, bound: float, confidence: float) -> bool:
        key = (rule, rate, bound, confidence)
        if bound < 1 and key not in self._shown:
            self._shown[key] = self.evidence(rule, rate).shows_below(bound, 1 - confidence)
        return bound >= 1 or self._shown[key]

    def passes(self, rule: Rule, promise: Promise) -> bool:
        """A rule that breaks any one bound must slip through that bound's test, so several need no correction."""
        return all(self.shows(rule, rate, bound, promise.confidence) for rate, bound in enumerate(promise.bounds))


@dataclass(frozen=True)
class Attempt:
    """How far the tests of a promise got."""

    promise: Promise
    table: RuleTable
    passed: list[Rule]
    rule: Rule | None
    """The last that passed within the budget."""


class Certification:
    def __init__(self, request: Request, floors: list[int]) -> None:
        log, self.request = request.log, request
        observations, layout = replace(observations_of(log), clusters=log.clusters), RateLayout(request.costs, floors)
        place, self.fitting = places_of(log, request.seed)
        with stage("Fitting the policy"):
            self.candidates = Candidates(request, observations, layout, self.fitting, chances_of(log))
            self.certifying = CertifyingSet(self.candidates, log, observations, ~self.fitting, place, request.seed)
        self.budget = 1 if request.budget is None else request.budget

    def attempt(self, promise: Promise) -> Attempt:
        table, passed = self.candidates.table(promise.bounds), []
        for rule in steps("Certifying", table.sequence()):
            if not self.certifying.passes(rule, promise):
                break
            passed.append(rule)
        within = (rule for rule in reversed(passed) if self.certifying.share(rule) <= self.budget)
        return Attempt(promise, table, passed, next(within, None))

    def policy(self, rule: Rule, promise: Promise) -> PolicyFile:
        """The very rule that was tested. Nothing is fitted again."""
        candidates = self.candidates
        leaning = replace(self.request, costs=candidates.costs(rule))
        draft = leaning.policy(candidates.team, rule.strategy, candidates.unreviewed)
        return draft.model_copy(
            update={
                "worthwhile": candidates.cutoff(rule),
                "ladder": (*draft.ladder[:-1], ALWAYS),
                "guarantee": Guarantee(promise=promise, stated_costs=self.request.costs),
            }
        )
