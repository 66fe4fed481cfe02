"""Whether a policy should replace another: the paired evidence, and the labels that would complete it.

Two policies mostly give the same answer, and there no truth can tell them apart. The evidence, and the labels worth
buying, lie in their disagreements.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import ndtri

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.stored import Stored
from ..data import arrivals
from ..policy._strategies import StrategyName
from ..stats._intervals import LEVEL, ClusterSample, IntervalOrBounds
from ..stats._sampling import chances, draw
from ..teaming._costs import Costs
from ..teaming._design import Design
from ._comparison import LossSample
from ._losses import Prices
from ._policies import Scored, Standard, false_matches

Decision: TypeAlias = Literal["switch", "keep", "undecided"]

NEGLIGIBLE_GAIN = 0.02
"""As a share of the first policy's avoidable cost."""
FEWEST_LABELS = 10
"""Nothing is decided on fewer labelled disagreements, unless they are all that there are."""
_FALSE_SWITCHES = 0.05
_Z = float(ndtri(0.5 + LEVEL / 2))
_POWER = 0.8
_FEW_VOTES = 0.1
"""Up to this share of the reviews that the policies ask for may be missing, and not be worth making up."""
_DISTRUST = 0.1
"""The share of a belief that is spread evenly over the classes, so that no disagreement looks settled unlabelled."""
_EVEN_SHARE = 0.1
"""Of a list, spread over all items where no earlier sample covers them. It keeps each policy's own figures unbiased."""


class PolicyPerformance(Stored):
    """How a policy does on the whole log."""

    policy: str
    strategy: StrategyName | Literal["cascade"]
    review_share: float
    spend: float | None = None
    """On the sources of one item, which `cost` includes. Null unless a cascade is among the policies."""
    error: IntervalOrBounds
    cost: IntervalOrBounds
    n_fitted: int | None
    """How many of the log's truths it was fitted on; null for a policy that keeps no record."""
    n_unreviewed: int
    """How many items it asks about that have no review in the log."""


class Need(Stored):
    """What would give four chances in five of a decision, if the gain is of the size that now seems likely."""

    labels: int | None
    """Further truths, spent on the disagreements. Null where the log gives only bounds, which no label can close."""
    items: int
    """Further items, where labelling every disagreement in the log would not do."""
    votes: int
    """Reviews of the items that either policy asks about, where the lack of those is what stands in the way."""


class Contrast(Stored):
    """A policy against the first. A gain is what it saves, an item, in pairs on the same items."""

    policy: str
    decision: Decision
    gain: IntervalOrBounds
    error_gain: IntervalOrBounds
    n_items: int
    """Those that the gains are taken on: all, or those that neither policy was fitted on."""
    flatters: list[str]
    """The policies that were fitted on some of those items."""
    n_disagreements: int
    n_labelled: int
    """Of the disagreements."""
    assumed: bool
    """Whether some disagreements had no chance of a truth, so that the gain rests on the policies' own beliefs."""
    need: Need | None
    """Null once it is decided."""


class Succession(Stored):
    """The live policy, against the one that a plan would put in its place."""

    incumbent: PolicyPerformance
    challenger: PolicyPerformance
    contrast: Contrast

    @property
    def replaces(self) -> bool:
        return self.contrast.decision == "switch"


def performance(policy: Scored, standard: Standard) -> PolicyPerformance:
    sample, contender, losses = LossSample(standard.design, standard.prices), policy.contender, policy.losses
    return PolicyPerformance(
        policy=contender.name,
        strategy=contender.strategy,
        review_share=float(losses.reviewed.mean()),
        spend=policy.spend,
        error=sample.error(losses),
        cost=sample.cost(losses),
        n_fitted=None if contender.fitted is None else int(contender.fitted.sum()),
        n_unreviewed=round(float(losses.reviewed @ ~standard.log.reviewed)),
    )


@dataclass(frozen=True)
class Pair:
    """The first policy and a challenger, on the items of one log."""

    standard: Standard
    first: Scored
    challenger: Scored

    @cached_property
    def known(self) -> Bools:
        return np.asarray(self.standard.log.truth != MISSING)

    @cached_property
    def _unlike(self) -> Floats:
        """2 where the answers differ outright, and more where a review stands for several."""
        return np.asarray(abs(self.first.answers - self.challenger.answers).sum(axis=1))

    @cached_property
    def disagree(self) -> Bools:
        """The items on which the gain depends on the truth."""
        return np.asarray((self._unlike > 1e-9) & (self.standard.design.stake > 0))

    @cached_property
    def _may_disagree(self) -> Bools:
        """Those, and the items on which it would depend on a vote that the log lacks."""
        asked, design = (
            np.maximum(self.first.losses.reviewed, self.challenger.losses.reviewed) > 0,
            self.standard.design,
        )
        return np.asarray(self.disagree | (asked & (design.review_prob < 1) & ~self.standard.log.reviewed))

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance, over its unknown truth, of the part of each item's gain that depends on it."""
        standard, rows, matrix = self.standard, np.flatnonzero(self.disagree), self.standard.prices.costs.matrix
        unlike = (self.first.answers - self.challenger.answers)[rows].toarray()
        by_truth = (unlike.sum(axis=1, keepdims=True) - unlike if matrix is None else unlike @ matrix.T).T
        by_truth = by_truth * standard.design.stake[rows]
        belief = (1 - _DISTRUST) * standard.belief[rows].T + _DISTRUST / len(by_truth)
        mean, variance = np.zeros((2, len(self.known)))
        mean[rows] = (belief * by_truth).sum(axis=0)
        variance[rows] = (belief * (by_truth - mean[rows]) ** 2).sum(axis=0)
        return mean, variance

    @cached_property
    def design(self) -> Design:
        """The design as it bears on the gain, to which a truth that is missing where the two agree adds no doubt.

        A list of items to label gives no chances for those not drawn, so the disagreements' own rate stands for them.
        """
        design, known, disagree = self.standard.design, self.known, self.disagree
        if design.jointly_sampled.any():
            return design
        rate = max(int((known & disagree).sum()), 1) / max(int(disagree.sum()), 1)
        chance = np.where(known | (design.truth_prob == 0), design.truth_prob, rate)
        return replace(design, truth_prob=np.where(disagree, chance, np.where(self._may_disagree, rate, 1)))

    @cached_property
    def fitted(self) -> Bools:
        """The items whose truth either policy was fitted on."""
        each = (self.first.contender.fitted, self.challenger.contender.fitted)
        return np.asarray(np.any([np.zeros(len(self.known)), *(rows for rows in each if rows is not None)], axis=0))

    @cached_property
    def later(self) -> Bools | None:
        """The items that a store received after the fitted ones. None where it received none of those.

        The last few fitted items are passed over, since a policy takes some others for its own.
        """
        received = arrivals(self.standard.log.items)
        times = np.sort(received[self.fitted & ~np.isnan(received)])[: -false_matches(int(self.known.sum()))]
        return (received > times[-1]) & ~self.fitted if len(times) else None

    def unseen(self, seed: int) -> Ints:
        """A fair sample of items that neither policy was fitted on: those that came `later`, where that is known.

        Otherwise the fitted items are left out, with the unlabelled ones that they stand for. A truth drawn with the
        chance p stands for 1 / p - 1 of those, and leaving out that share at random keeps the logged chances right.
        Where the fitted truths were a sample, it may have favoured the disagreements. The same share of the other items
        then stays as of those, so that the gain keeps its size.
        """
        if self.later is not None:
            return np.flatnonzero(self.later)
        known, disagree, fitted, truth_prob = self.known, self.disagree, self.fitted, self.standard.design.truth_prob
        stands_for = 1 / truth_prob[known & disagree] - 1
        share = stands_for @ ~fitted[known & disagree] / stands_for.sum() if stands_for.any() else 1
        chance, spare = np.where(known, ~fitted, float(share)), ~known & ~disagree
        if disagree.any() and spare.any() and (truth_prob[fitted] < 1).any():
            wanted = chance[disagree].mean() * (~disagree).sum() - chance[known & ~disagree].sum()
            chance[spare] = np.clip(wanted / spare.sum(), 0, 1)
        return np.flatnonzero(np.where(known, ~fitted, draw(chance, seed, disagree)))

    def lacks_reviews(self, rows: Ints) -> bool:
        """Whether some items have clearly fewer reviews than their chances add up to, as when a backlog lies there."""
        log = self.standard.log
        if log.review_prob is None or not len(log.votes):
            return False
        chance = log.review_prob[rows]
        shortfall = chance.sum() - log.reviewed[rows].sum()
        return bool(shortfall > _FEW_VOTES * chance.sum() + 3 * math.sqrt(chance @ (1 - chance)))

    def contrast(self, rows: Ints, n_challengers: int) -> Contrast:
        """The evidence on some items, taken at face value."""
        design, prices = self.design[rows], self.standard.prices
        ours, theirs = self.challenger.losses[rows], self.first.losses[rows]
        gain = LossSample(design, prices).gain(ours, theirs)
        mistakes = LossSample(replace(design, stake=np.ones(len(rows))), Prices(Costs(n_classes=2), 0))
        n_disagreements, n_labelled = int(self.disagree[rows].sum()), int((self.disagree & self.known)[rows].sum())
        assumed = bool((design.truth_prob == 0).sum() > 0.02 * n_disagreements)
        decision: Decision = "undecided"
        if not assumed and n_labelled >= min(FEWEST_LABELS, n_disagreements):
            is_proven = _corrected_low(gain, n_challengers) > 0
            decision = "switch" if is_proven else "keep" if gain.high <= self._negligible else "undecided"
        contenders = self.first.contender, self.challenger.contender
        return Contrast(
            policy=self.challenger.contender.name,
            decision=decision,
            gain=gain,
            error_gain=mistakes.gain(replace(ours, cost=ours.wrong), replace(theirs, cost=theirs.wrong)),
            n_items=len(rows),
            flatters=[each.name for each in contenders if each.fitted is not None and each.fitted[rows].any()],
            n_disagreements=n_disagreements,
            n_labelled=n_labelled,
            assumed=assumed,
            need=None,
        )

    @cached_property
    def _negligible(self) -> float:
        standard, matrix = self.standard, self.standard.prices.costs.matrix
        least = 0 if matrix is None else standard.design.stake * (standard.belief @ matrix.min(axis=1))
        return NEGLIGIBLE_GAIN * max(float((self.first.losses.cost - least).mean()), 0)

    def need(self, found: Contrast) -> Need:
        """The fewest labels that bring the gain's standard error down to distance / (z_level + z_power)."""
        (_, variance), n, standard = self.moments, len(self.known), self.standard
        asked = np.maximum(self.first.losses.reviewed, self.challenger.losses.reviewed)
        votes = 0 if standard.assumes_right else round(float(asked @ ~standard.log.reviewed))
        if found.gain.estimate is None:
            return Need(labels=None, items=0, votes=votes)
        allowed = (self._distance(found) / (_Z + float(ndtri(_POWER)))) ** 2
        n_unlabelled = int((self.disagree & ~self.known).sum())
        if n_unlabelled:
            items = self._variance_if(np.ones(n)) * n / allowed - found.n_items
        else:
            # Where the items were fitted on, they show only how many fresh ones it would take.
            items = found.n_items * max(_variance_of(found.gain) / allowed - (not found.flatters), 0.1)
        if items > 0 and votes > _FEW_VOTES * asked.sum():
            # With those votes, L labels by Neyman's allocation give the variance (mean standard deviation)^2 / L.
            labels = max(float(np.sqrt(variance).mean()) ** 2 * self._design_effect / allowed, FEWEST_LABELS)
            items = labels / max(float(self._unlike.mean()) / 2, 1 / n) - n
            return Need(labels=_roughly(labels), items=_roughly(max(items, 0)), votes=votes)
        if items > 0:
            labels = n_unlabelled + max(items * float(self.disagree.mean()), 1)
            return Need(labels=_roughly(labels), items=_roughly(items), votes=0)
        earlier = _earlier_chances(self.standard)

        def is_enough(labels: int) -> bool:
            later = _chances(variance, self.known, labels, earlier)
            return self._variance_if(_combined(earlier, self.known, later)) <= allowed

        fewest = FEWEST_LABELS + bisect_left(range(FEWEST_LABELS, 2 * n_unlabelled), True, key=is_enough)
        return Need(labels=min(_roughly(fewest), int((~self.known).sum())), items=0, votes=0)

    def _distance(self, found: Contrast) -> float:
        """How far the real gain is likely to lie from the value that it must clear: 0, or else a negligible gain.

        It is the root mean square under a normal posterior. The prior has the mean that the beliefs expect, and a
        third of the items' mean standard deviation. A noisy estimate, taken as it is, would promise too much.
        """
        (mean, variance), gain = self.moments, found.gain
        assert gain.estimate is not None
        prior_variance = float(np.sqrt(variance).mean() / 3) ** 2
        reviews = self.standard.prices.review * (self.first.losses.reviewed - self.challenger.losses.reviewed)
        expected = float(mean.mean() + reviews.mean())
        trust = 0 if found.assumed else prior_variance / (prior_variance + _variance_of(gain)) if prior_variance else 1
        likely = expected + trust * (gain.estimate - expected)
        return math.hypot(max(likely, self._negligible - likely, 1e-12), math.sqrt((1 - trust) * prior_variance))

    def _variance_if(self, truth_prob: Floats) -> float:
        """The gain's variance if the disagreements' truths were drawn with these chances p.

        It is that of the interval on the items' expected gains m, plus sum_i v_i / p_i / n^2, for the `moments` m, v.
        """
        (mean, variance), n = self.moments, len(truth_prob)
        typical = float(truth_prob[self.disagree].mean()) if self.disagree.any() else 1
        chance = np.where(self.disagree, truth_prob, np.where(self._may_disagree, typical, 1))
        first = replace(self.first.losses, wrong=self.disagree / 2)
        challenger = replace(self.challenger.losses, wrong=np.zeros(n))
        sample = LossSample(replace(self.design, truth_prob=chance), self.standard.prices)
        expected = sample.gain(replace(challenger, cost=np.zeros(n)), replace(first, cost=mean))
        return _variance_of(expected) + self._design_effect * float(variance @ (1 / chance)) / n**2

    @cached_property
    def _design_effect(self) -> float:
        """By how much clusters multiply the gain's variance."""
        gains = self.first.losses.cost - self.challenger.losses.cost
        error = ClusterSample(self.standard.design.clusters).standard_error(gains)
        return max(1.0, error**2 * len(gains) / float(gains.var())) if gains.var() > 0 else 1.0


def judged(pair: Pair, n_challengers: int, seed: int) -> Contrast:
    """The decision between two policies, either of which may have been fitted on some of the log.

    A policy looks too good on the items that it was fitted on. The rest are a fair test, and come first. The whole log
    can still decide against the only policy that it flatters, unless the fair test says the opposite.
    """
    n, (first, challenger) = len(pair.known), (pair.first.contender, pair.challenger.contender)
    found = whole = pair.contrast(np.arange(n), n_challengers)
    flattered: dict[Decision, str] = {"switch": challenger.name, "keep": first.name}
    if flattered.get(whole.decision) in whole.flatters and whole.n_disagreements:
        found = whole.model_copy(update={"decision": "undecided"})
    if whole.flatters:
        rows = pair.unseen(seed)
        if pair.known[rows].sum() >= FEWEST_LABELS and not pair.lacks_reviews(rows):
            fair = pair.contrast(rows, n_challengers)
            found = fair if fair.decision != "undecided" or found.decision == "undecided" else found
    return found.model_copy(update={"need": pair.need(found)}) if found.decision == "undecided" else found


def succession(pair: Pair, seed: int) -> Succession:
    incumbent, challenger = (performance(each, pair.standard) for each in (pair.first, pair.challenger))
    return Succession(incumbent=incumbent, challenger=challenger, contrast=judged(pair, 1, seed))


def _variance_of(found: IntervalOrBounds) -> float:
    return ((found.high - found.low) / (2 * _Z)) ** 2


def _corrected_low(gain: IntervalOrBounds, n_challengers: int) -> float:
    """The lower end, moved out by Bonferroni's rule once the challengers' one-sided errors add up to too much."""
    if gain.estimate is None:
        return gain.low
    stretch = max(1.0, float(ndtri(1 - _FALSE_SWITCHES / n_challengers)) / _Z)
    return gain.estimate - stretch * (gain.estimate - gain.low)


def _roughly(count: float) -> int:
    """Rounded up to two significant digits.

    >>> _roughly(1234.5), _roughly(7.2), _roughly(0)
    (1300, 8, 0)
    """
    count = min(count, 1e9)
    unit = 10 ** max(len(str(int(count))) - 2, 0)
    return int(math.ceil(count / unit) * unit)


def draw_disagreements(pairs: Sequence[Pair], n: int, seed: int) -> tuple[Ints, Floats]:
    """Draw n items to label. Return them and the items that have a truth, each with its chance in either draw.

    The chances follow Neyman's allocation: the standard deviation of an item's gain over its unknown truth.
    """
    standard, known = pairs[0].standard, pairs[0].known
    earlier = _earlier_chances(standard)
    variance = np.sum([pair.moments[1] for pair in pairs], axis=0)
    chance = _chances(variance, known, n, earlier)
    listed = known.copy()
    listed[~known] = draw(chance[~known], seed, variance[~known] > 0)
    return np.flatnonzero(listed), _combined(earlier, known, chance)[listed]


def _earlier_chances(standard: Standard) -> Floats:
    """Each item's chance of the truth that the log has or lacks; 0 throughout where that is not known for every item.

    It is not for the items that an earlier list passed over, unless all were drawn alike. The earlier truths then
    count as certain, and a new draw stands for the other items only, which is unbiased too.
    """
    chance, known = standard.design.truth_prob, standard.log.truth != MISSING
    if standard.design.jointly_sampled.any():
        return np.zeros(len(chance))
    drawn, passed_over = (np.unique(chance[rows].round(9)) for rows in (known & (chance < 1), ~known))
    is_known = len(drawn) > 0 and (len(passed_over) > len(drawn) or np.isin(drawn, passed_over).all())
    return chance if standard.log.truth_prob is None or is_known else np.zeros(len(chance))


def _chances(variance: Floats, known: Bools, n: int, earlier: Floats) -> Floats:
    """Chances that add up to n over the items without a truth. The others get those that they would have had."""
    deviation, even_share = np.sqrt(variance), 0 if earlier.all() else _EVEN_SHARE
    worth = (1 - even_share) * deviation / (deviation.mean() or 1) + max(even_share, 1e-9)
    if known.all():
        return np.ones(len(known))
    drawn = chances(worth[~known], n)
    return np.asarray(np.minimum(worth * (drawn / worth[~known]).max(), 1) if drawn.min() < 1 else np.ones(len(known)))


def _combined(earlier: Floats, known: Bools, later: Floats) -> Floats:
    """The chance of being taken in either of two independent draws. A truth without an earlier chance is certain."""
    return np.where(known & (earlier == 0), 1, 1 - (1 - earlier) * (1 - later))
