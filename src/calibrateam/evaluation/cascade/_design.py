"""From a log to the trials of a cascade: which answers it has, and what their chances were."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ...data import Answers, CascadeLog, ReviewLog
from ...policy.cascade._cascade import MOST_OPINIONS, PERSON, Source
from ...policy.cascade._deciding import answers_of, prices_of
from ...policy.cascade._trials import Sampled, Trials
from ...teaming._design import FEWEST_TRUTHS, rates_by_stratum, second_votes_follow_dissent
from ...teaming._strata import traits_of

_MOST_ORDERS = 6
_ENOUGH_TRIALS = 20_000
_NEARLY_ALL = 0.9


def as_first_scored(log: CascadeLog) -> ReviewLog:
    """The log with the scores of the first model that was asked about every item, if there is one."""
    return log.scored_by([name for name, model in log.models.items() if len(model.answers) == len(log)][:1])


def asked_in_turn(log: CascadeLog) -> Bools:
    """The items on which each further opinion was sought, or not, because of the earlier ones.

    Their votes are no fair sample of a first vote, and count only in their order. They are those that a policy decided
    and, where the items with more votes have more dissent, the others too.
    """
    counts, decided, votes = np.bincount(log.reviews.item, minlength=len(log)), log.was_decided, log.log.votes
    if counts.max() < 2:
        return np.zeros(len(log), bool)
    scores, of_others = log.scored_by(list(log.models)).probs, votes[~decided[votes.item]]
    has_varied = len(np.unique(counts[decided & (counts > 0)])) > 1
    return np.where(decided, has_varied, second_votes_follow_dissent(scores, of_others, log.log.clusters))


def in_guessed_order(log: CascadeLog) -> Bools:
    """The items on which the order of the votes matters, and is not in the log."""
    return asked_in_turn(log) & log.order_is_guessed


def opinions_shown(log: CascadeLog, *, for_guarantee: bool) -> int:
    """How many people's opinions on one item the log can vouch for.

    No log gives the chance of a later opinion, so a guarantee needs nearly every reviewed item to have it.
    """
    counts = np.bincount(log.reviews.item, minlength=len(log))[log.log.truth != MISSING]
    enough = max(_NEARLY_ALL * (counts > 0).sum() * for_guarantee, FEWEST_TRUTHS)
    return int(counts.any()) + sum(int((counts > turn).sum() >= enough) for turn in range(1, MOST_OPINIONS))


@dataclass(frozen=True)
class Coverage:
    """How much of one source's answers, or of the truth, a log has."""

    name: str | None
    """None for the truth."""
    share: float
    is_estimated: bool
    """Whether the chances had to be estimated, on the assumption that they depended only on what is logged."""
    n_without_chance: int


def trials_of(
    log: CascadeLog, sources: Sequence[Source], seed: int, *, estimating: bool = True
) -> tuple[Trials, list[Coverage]]:
    """Each item's votes are shuffled, and each of up to a few trials starts at another of them.

    Votes that were `asked_in_turn` keep their order, and one that was not sought had no chance of being logged.
    Unless `estimating`, whatever is missing without a logged chance had none.
    """
    n, rng, review = len(log), np.random.default_rng([seed, 2]), log.log
    answers = [answers_of(log, source.name) for source in sources]
    counts = [np.bincount(each.item, minlength=n) for each in answers]
    n_orders = np.max([np.ones(n, np.int64), *counts], axis=0).clip(max=np.clip(_ENOUGH_TRIALS // n, 1, _MOST_ORDERS))
    in_turn = asked_in_turn(log)
    n_orders[in_turn] = 1
    item = np.repeat(np.arange(n), n_orders)
    first = np.arange(len(item)) - (np.cumsum(n_orders) - n_orders)[item]

    logged = [review.review_prob if each.name == PERSON else log.models[each.name].chance for each in sources]
    names: list[str | None] = [*(source.name for source in sources), None]
    present = [*(count > 0 for count in counts), review.truth != MISSING]
    things = zip(names, present, [*logged, review.truth_prob], strict=True)
    chances, coverage = zip(*(_chance_of(log, *thing, estimating=estimating) for thing in things), strict=True)
    *firsts, truth = by_draws(present, chances)
    parts = [
        [one, *_later_turns(count, source.times, in_turn | (one.chance == 0) | (not estimating))]
        for one, count, source in zip(firsts, counts, sources, strict=True)
    ]
    prices = prices_of(log, sources)
    trials = Trials(
        sources=tuple(sources),
        answers=tuple(answers),
        turns=tuple(_turns(a, s.times, item, first, in_turn, rng) for a, s in zip(answers, sources, strict=True)),
        sampled=tuple(tuple(turn[item].failing_without_chance() for turn in turns) for turns in parts),
        item=item,
        share=1 / n_orders[item],
        y=review.truth[item],
        truth=truth[item],
        stake=review.stake[item],
        prices=np.where(np.isnan(prices), np.array([source.price for source in sources])[:, None], prices)[:, item],
        n_classes=len(review.classes),
    )
    return trials, list(coverage)


def _later_turns(count: Ints, times: int, is_fixed: Bools) -> Iterator[Sampled]:
    """An item's having a second opinion given a first, and a third given a second. Each is a draw of its own.

    Its chance is the share of such items that have it or, where nothing was left to chance, 0 or 1.
    """
    for turn in range(1, times):
        present, at_random = count > turn, (count >= turn) & ~is_fixed
        share = (present & at_random).sum() / max(at_random.sum(), 1)
        yield Sampled(present, np.where(is_fixed, present, share), draw=-turn)


def _turns(answers: Answers, times: int, item: Ints, first: Ints, in_turn: Bools, rng: np.random.Generator) -> Ints:
    counts = np.bincount(answers.item, minlength=item[-1] + 1)
    shuffled = np.append(np.lexsort((rng.random(len(answers)) * ~in_turn[answers.item], answers.item)), MISSING)
    start, count, turn = (np.cumsum(counts) - counts)[item], counts[item], np.arange(times)[:, None]
    return np.asarray(shuffled[np.where(turn < count, start + (first + turn) % np.maximum(count, 1), MISSING)])


def _chance_of(
    log: CascadeLog, name: str | None, present: Bools, logged: Floats | None, *, estimating: bool
) -> tuple[Floats, Coverage]:
    """As logged, or else as estimated. What was certain to be there and is not gets the chance 0."""
    is_estimated = estimating and logged is None and bool(present.any() and not present.all())
    chance = _estimated_chance(log, present) if is_estimated else present * 1.0 if logged is None else logged
    chance = np.asarray(np.where(chance == 1, present, chance), np.float64)
    return chance, Coverage(name, float(present.mean()), is_estimated, int((chance == 0).sum()))


def _estimated_chance(log: CascadeLog, present: Bools) -> Floats:
    first = as_first_scored(log)
    sure = [m.answers.strength for m in log.models.values() if len(m.answers) == len(log) and m.form != "label"]
    traits = traits_of(first.probs, first.stake, np.column_stack(sure) if sure else None)
    return rates_by_stratum(traits, [False] * len(sure), present, first.clusters).chance


def by_draws(present: Sequence[Bools], chances: Sequence[Floats]) -> list[Sampled]:
    """Find which things were drawn by one lot. Each joins the draw of the first earlier thing with which it shares one.

    Two sources of which every item is sure to get one cannot show that they share a lot. A thing that shares both
    their lots, as the truth may, does show it.
    """

    def is_one_lot(earlier: int, later: int) -> bool | None:
        """Whether the items that have both are nearer in number to what one lot gives than two; None if those agree.

        The counts are expected among the items that have the earlier one, since a truth's chance may depend on that.
        """
        rows = present[earlier]
        both, own, other = int(present[later][rows].sum()), chances[later][rows], chances[earlier][rows]
        one_lot, two_lots = np.minimum(own / np.maximum(other, 1e-9), 1).sum(), own.sum()
        return bool(abs(both - one_lot) < abs(both - two_lots)) if one_lot - two_lots > 1 else None

    draw = np.arange(len(present))
    for later in range(len(present)):
        for earlier in (each for each in range(later) if is_one_lot(each, later)):
            ours, theirs = (np.flatnonzero(draw[:later] == draw[each]).tolist() for each in (later, earlier))
            if all(is_one_lot(*sorted(pair)) is None for pair in product(ours, theirs)):
                draw[draw == draw[later]] = draw[earlier]
    return list(map(Sampled, present, chances, draw.tolist()))
