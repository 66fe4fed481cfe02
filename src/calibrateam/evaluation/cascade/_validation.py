"""Cross-validating a cascade beside its baselines. All choices are made anew in each fold."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats
from ..._base.progress import steps
from ..._base.stored import Stored
from ...data import AnswerForm, CascadeLog, ReviewLog, Wanted
from ...policy._guarantee import Promise
from ...policy._record import PlanningRecord
from ...policy.cascade._beliefs import Beliefs
from ...policy.cascade._cascade import PERSON, Cascade
from ...policy.cascade._file import CascadeFile
from ...policy.cascade._routing import Router
from ...policy.cascade._trials import Trials
from ...stats._bins import totals
from ...stats._folds import assign_folds
from ...stats._intervals import ZERO, ClusterSample, Interval, imputation_variance, stake_variance
from ...teaming._costs import Costs
from .._validation import OUTER_FOLDS
from ._aims import CascadeAim, fit_for, price_weights
from ._chains import Chain, Chains
from ._design import Coverage
from ._final_answers import HeldOutRuns, Replayed, guess_by_item
from ._replay import CascadeLosses, Paths, replay_cascade

_FRONTIER_POINTS = 8

Kind: TypeAlias = Literal["cascade", "chain", "alone"]


@dataclass(frozen=True)
class CascadeRequest:
    """A log, and the terms on which a cascade is to be planned on it."""

    answers: CascadeLog
    wanted: Wanted
    trials: Trials
    """Their stakes include what a mistake costs."""
    coverage: list[Coverage]
    actions: tuple[str, ...]
    costs: Costs
    mistake_cost: float
    mistakes_are_priced: bool
    """Whether their cost was given, and not assumed."""
    aim: CascadeAim
    agree_with: str | None
    review_price: float | str
    seed: int

    @property
    def log(self) -> ReviewLog:
        return self.answers.log

    def policy(self, cascade: Cascade) -> CascadeFile:
        wanted, aim, kept = self.wanted, self.aim, [source.name for source in cascade.sources]
        stems = tuple(f"{name}_" for name in wanted.models)

        def is_needed(role: str) -> bool:
            owner = max((stem for stem in stems if role.startswith(stem)), key=len, default=None)
            return owner is None or owner[:-1] in kept

        return CascadeFile(
            strategy="cascade",
            budget=None if aim.budget == 1 else aim.budget,
            classes=self.log.classes,
            actions=self.actions,
            costs=self.costs,
            columns={role: column for role, column in wanted.columns.items() if is_needed(role)},
            abstentions=tuple(wanted.abstentions),
            stake=wanted.stake,
            cluster=wanted.cluster,
            planned_on=PlanningRecord.of(self.answers.scored_by([name for name in kept if name != PERSON])),
            stated_mistake_cost=self.mistake_cost if self.mistakes_are_priced else None,
            max_spend=None if aim.max_spend == np.inf else aim.max_spend,
            agree_with=self.agree_with,
            dropped=tuple(source.name for source in self.trials.sources if source.name not in kept),
            review_price=self.review_price,
            cascade=cascade,
        )


class CascadePerformance(Stored):
    """How one way of deciding did on items that it was not fitted on. All figures are means for one item."""

    kind: Kind
    source: str | None = None
    """The one that is asked alone."""
    error: Interval
    mistakes: Interval
    """Their cost."""
    spend: Interval
    cost: Interval
    """Of mistakes plus spending."""
    review_share: float
    extra_error: Interval
    """Its error less the planned cascade's, paired by item."""
    extra_cost: Interval


class FrontierPoint(Stored):
    """What planning with prices that weigh so much gives."""

    price_weight: float
    error: Interval
    mistakes: Interval
    spend: float
    review_share: float


class Flow(Stored):
    """The share of all items that go from one source to the next, or to their answer, after so many were asked."""

    step: int
    source: str | None
    """None at the start."""
    to: str | None
    """None for the answer."""
    share: float


class SourceUse(Stored):
    """A source's part in the saved cascade, on the items of the log."""

    name: str
    form: AnswerForm
    price: float
    times: int
    """How often it may be asked about one item; 0 where it was dropped."""
    folds_kept: int | None
    """Null under a guarantee, which has no folds."""
    calls: float
    """For one item."""
    spend: float
    logged_share: float
    failed_share: float


class CascadeRates(Stored):
    """How one cascade did on the certifying items. A rate is null where none of them counts towards it."""

    miss_weights: dict[str, float]
    """For each class with a floor: how many times its usual cost a miss is taken to have."""
    spend: float
    review_share: float
    error: Interval | None
    recall: dict[str, Interval | None]
    false_alarms: dict[str, Interval | None]
    """The share of the other items that are answered as if they were of the class."""
    n_taken_as_wrong: float
    """The items that lack their truth, or an answer that was asked for, and have no logged chance of it."""


class CascadeShortfall(Stored):
    """What could be done instead, where nothing is certified."""

    beyond_limits: CascadeRates | None
    """The cheapest cascade that passed the test, where only `max_spend` or the budget stands in the way."""
    attainable: Promise | None
    """The nearest promise that this log does certify."""
    attainable_rates: CascadeRates | None
    more_items: int | None
    """Roughly how many more, labelled like the log's, would give four chances in five; null if none might."""
    fewest_items: int | None
    """About how many the promise takes even without one mistake; null where the log has that many."""
    missed: list[str | None]
    """The bounds that even the safest cascade probably broke: each a floor's class, or null for that on errors."""


class CascadeProof(Stored):
    """The test of a guarantee."""

    n_fitting: int
    n_certifying: int
    test: Literal["binomial", "betting"]
    rates: CascadeRates
    """Of the certified cascade or, where there is none, of the safest within the limits."""
    shortfall: CascadeShortfall | None


class CascadeFindings(Stored):
    """Under a guarantee, everything was fitted on the fitting items and scored on the certifying ones."""

    recommended: CascadePerformance
    chain: CascadePerformance | None
    """None where no chain keeps the limits. Under a guarantee, it is the best that spends no more than the cascade."""
    chain_sources: list[str]
    """Those of the chain that most folds chose."""
    alone: list[CascadePerformance]
    frontier: list[FrontierPoint]
    chain_frontier: list[FrontierPoint]
    sources: list[SourceUse]
    flow: list[Flow]
    n_unlogged: float
    """The held-out items for which the cascade asked for an answer that had no chance of being logged."""
    proof: CascadeProof | None = None
    """Null where no guarantee was asked for."""

    @property
    def best_alone(self) -> CascadePerformance:
        return min(self.alone, key=lambda each: (each.mistakes.estimate, each.spend.estimate))


@dataclass(frozen=True)
class Run:
    """Each item's losses under one way of deciding, with what their intervals need."""

    losses: CascadeLosses
    chance: Floats
    """That of the log having all that the item's trials could ask for, and its truth."""

    @classmethod
    def of(cls, paths: Paths, costs: Costs, guess: Floats, n_items: int) -> "Run":
        trials = paths.trials
        chance = totals(trials.item, trials.share * trials.chance(paths.n_asked), n_items)
        return cls(paths.losses(costs, guess, n_items), chance)

    @classmethod
    def added(cls, parts: "list[Run]") -> "Run":
        return cls(CascadeLosses.added([part.losses for part in parts]), np.sum([p.chance for p in parts], axis=0))


def shift_variance(held_out: Floats, saved: Floats) -> float:
    """(sum of held-out losses - sum of the saved cascade's)^2: an allowance for its differing from the folds' cascades.

    Cascades that are about as good can trade mistakes for spending very differently, which sampling noise cannot show.
    """
    return float((held_out - saved).sum() ** 2)


class Scorer:
    """Intervals for the means of runs over some items."""

    def __init__(self, request: CascadeRequest, planned: Run, saved: CascadeLosses, items: Bools) -> None:
        """`saved` are the losses of the cascade that is saved, and `planned` those of the ones that stood in for it."""
        log, self._items, self._planned = request.log, items, planned
        self._sample, self._stake = ClusterSample(log.clusters[items]), request.mistake_cost * log.stake[items]
        self._extremes = request.costs.extremes()
        held = planned.losses
        pairs = ((each.wrong, each.mistakes, each.spend, each.priced().cost) for each in (held, saved))
        self._shifts = [shift_variance(ours[items], its[items]) for ours, its in zip(*pairs, strict=True)]

    def performance(self, run: Run, kind: Kind, source: str | None = None) -> CascadePerformance:
        own, base, sample, items = run.losses, self._planned.losses, self._sample, self._items
        spend, cost, (lowest, highest) = own.spend[items], own.priced().cost[items], self._range
        unseen = max(self._unseen(run), self._unseen(self._planned))
        error_shift, mistakes_shift, spend_shift, cost_shift = self._shifts
        is_planned = run is self._planned
        extra_cost = cost - base.priced().cost[items]
        return CascadePerformance(
            kind=kind,
            source=source,
            error=self._error(run, is_planned * error_shift),
            mistakes=self._cost(own.mistakes[items], run, shift=is_planned * mistakes_shift),
            spend=sample.mean(spend, float(spend.min()), float(spend.max()), is_planned * spend_shift),
            cost=self._cost(cost, run, float(spend.mean()), is_planned * cost_shift),
            review_share=float(np.clip(own.reviewed[items].mean(), 0, 1)),
            extra_error=ZERO
            if is_planned
            else sample.difference((own.wrong - base.wrong)[items], 1, unseen + error_shift),
            extra_cost=ZERO
            if is_planned
            else sample.difference(extra_cost, highest - lowest, self._in_costs(unseen) + cost_shift),
        )

    def point(self, run: Run, price_weight: float) -> FrontierPoint:
        losses, items = run.losses, self._items
        return FrontierPoint(
            price_weight=price_weight,
            error=self._error(run),
            mistakes=self._cost(losses.mistakes[items], run),
            spend=float(losses.spend[items].mean()),
            review_share=float(np.clip(losses.reviewed[items].mean(), 0, 1)),
        )

    @property
    def _range(self) -> tuple[float, float]:
        return self._extremes[0] * self._stake.mean(), self._extremes[1] * self._stake.mean()

    def _error(self, run: Run, shift: float = 0) -> Interval:
        return self._sample.mean(run.losses.wrong[self._items], 0, 1, self._unseen(run) + shift).clipped(0, 1)

    def _cost(self, values: Floats, run: Run, spend: float = 0, shift: float = 0) -> Interval:
        lowest, highest = self._range
        return self._sample.mean(values, lowest + spend, highest + spend, self._in_costs(self._unseen(run)) + shift)

    def _unseen(self, run: Run) -> float:
        """The variance, in mistakes, of what the sample cannot show."""
        chance, wrong = run.chance[self._items], run.losses.wrong[self._items]
        weighted = float(np.mean(1 / chance[chance > 0]) - 1) ** 2 if chance.any() else 0.0
        return weighted + imputation_variance(wrong[chance == 0])

    def _in_costs(self, variance: float) -> float:
        return float(np.ptp(self._extremes) ** 2 * (variance * self._stake.mean() ** 2 + stake_variance(self._stake)))


@dataclass(frozen=True)
class Round:
    """What was fitted without some items, to be scored on them."""

    beliefs: Beliefs
    held_out: Bools
    cascade: Cascade
    costs: Costs
    """Those that the cascade decides by."""
    chain_aim: CascadeAim


def cross_validated(request: CascadeRequest) -> Iterable[Round]:
    folds = assign_folds(request.log.clusters, OUTER_FOLDS, request.seed)
    for fold in steps("Testing out of sample", range(OUTER_FOLDS)):
        beliefs = Beliefs(request.trials.of_items(folds != fold))
        cascade = fit_for(Router(beliefs, request.costs), request.aim)
        yield Round(beliefs, folds == fold, cascade, request.costs, request.aim)


def validate(
    request: CascadeRequest, saved: Cascade, n_points: int = _FRONTIER_POINTS
) -> tuple[CascadeFindings, HeldOutRuns]:
    """Plan on all folds but one, and replay that one. The frontiers have `n_points`."""
    return findings_of(request, cross_validated(request), saved, request.costs, n_points)


def findings_of(
    request: CascadeRequest,
    rounds: Iterable[Round],
    saved: Cascade,
    saved_costs: Costs,
    n_points: int = _FRONTIER_POINTS,
) -> tuple[CascadeFindings, HeldOutRuns]:
    """`saved` gives only the flow of items, the sources' parts and a widening of the intervals."""
    trials, costs, n = request.trials, request.costs, len(request.log)
    weights, names = price_weights(trials, costs, n_points).tolist(), [s.name for s in trials.sources]
    aims = [CascadeAim(weight, budget=request.aim.budget) for weight in weights]
    runs, kept, chosen, n_unlogged = dict[tuple[str, int], list[Run]](), Counter[str](), list[Chain](), 0.0
    scored, held = np.zeros(n, bool), HeldOutRuns()
    for each in rounds:
        beliefs, test = each.beliefs, trials.of_items(each.held_out)
        router, chains = Router(beliefs, costs), Chains(beliefs, costs)
        found = [chains.best(aim.price_weight, aim.max_spend, aim.budget) for aim in (each.chain_aim, *aims)]
        baselines = {("chain", at): chain for at, chain in enumerate(found) if chain}
        baselines |= {("alone", s): Chain((s,)) for s in range(len(names))}
        paths = {("cascade", at): replay_cascade(fit_for(router, aim), costs, test) for at, aim in enumerate(aims, 1)}
        paths["cascade", 0] = replay_cascade(each.cascade, each.costs, test)
        paths |= zip(baselines, chains.replays(list(baselines.values()), test), strict=True)
        guess = beliefs.after_certain(test)
        for key, path in paths.items():
            runs.setdefault(key, []).append(Run.of(path, costs, guess, n))
            if key[0] == "alone" or not key[1]:
                held.setdefault(key, []).append(Replayed(path, guess))
        kept.update(source.name for source in each.cascade.sources)
        chosen += filter(None, found[:1])
        n_unlogged += float(test.share @ paths["cascade", 0].unlogged)
        scored |= each.held_out

    n_rounds = len(runs["cascade", 0])
    whole = {key: Run.added(parts) for key, parts in runs.items() if len(parts) == n_rounds}
    planned, on_log = whole["cascade", 0], replay_cascade(saved, saved_costs, trials)
    scorer = Scorer(
        request, planned, on_log.losses(costs, guess_by_item(held["cascade", 0], n)[trials.item], n), scored
    )

    def frontier(kind: Kind) -> list[FrontierPoint]:
        return [scorer.point(whole[kind, at], weight) for at, weight in enumerate(weights, 1) if (kind, at) in whole]

    usual = Counter(chain.sources for chain in chosen).most_common(1)
    findings = CascadeFindings(
        recommended=scorer.performance(planned, "cascade"),
        chain=scorer.performance(whole["chain", 0], "chain") if ("chain", 0) in whole else None,
        chain_sources=[names[s] for sources, _ in usual for s in sources],
        alone=[scorer.performance(whole["alone", s], "alone", name) for s, name in enumerate(names)],
        frontier=frontier("cascade"),
        chain_frontier=frontier("chain"),
        sources=source_uses(on_log, saved, kept if n_rounds > 1 else None, n),
        flow=flow_of(on_log),
        n_unlogged=n_unlogged,
    )
    return findings, {key: parts for key, parts in held.items() if key in whole}


def source_uses(paths: Paths, cascade: Cascade, folds_kept: Counter[str] | None, n_items: int) -> list[SourceUse]:
    trials, times, uses = paths.trials, {source.name: source.times for source in cascade.sources}, []
    for s, (source, answers) in enumerate(zip(trials.sources, trials.answers, strict=True)):
        calls = (paths.weight * (paths.source == s)).sum(axis=0) * trials.share / trials.share.sum()
        use = SourceUse(
            name=source.name,
            form=source.form,
            price=source.price,
            times=times.get(source.name, 0),
            folds_kept=None if folds_kept is None else folds_kept[source.name],
            calls=float(calls.sum()),
            spend=float(calls @ trials.prices[s]),
            logged_share=len(np.unique(answers.item)) / n_items,
            failed_share=float((answers.label == MISSING).sum() / max(len(answers), 1)),
        )
        uses.append(use)
    return uses


def flow_of(paths: Paths) -> list[Flow]:
    trials, flows = paths.trials, []
    names: list[str | None] = [*(source.name for source in trials.sources), None]
    before, going = np.full(len(trials), MISSING), np.ones(len(trials), bool)
    for step, (source, weight) in enumerate(zip(paths.source, paths.weight, strict=True)):
        shares = going * weight * trials.share / trials.share.sum()
        for start, end in np.unique(np.array([before, source])[:, shares > 0], axis=1).T:
            share = float(shares[(before == start) & (source == end)].sum())
            flows.append(Flow(step=step, source=names[start], to=names[end], share=share))
        before, going = source, source != MISSING
    return flows
