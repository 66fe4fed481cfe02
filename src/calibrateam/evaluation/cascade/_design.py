"""From a log to the trials of a cascade: which answers it has, and what their chances were."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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

    chances, parts, coverage = _Chances(log, estimating), [], []
    for source, count in zip(sources, counts, strict=True):
        logged = review.review_prob if source.name == PERSON else log.models[source.name].chance
        chance, covered = chances.of(source.name, count > 0, logged)
        later = _later_turns(count, source.times, in_turn | (chance == 0) | (not estimating))
        parts.append([chances.sampled(count > 0, chance, item), *(turn[item] for turn in later)])
        coverage.append(covered)
    chance, covered = chances.of(None, review.truth != MISSING, review.truth_prob)
    truth = chances.sampled(review.truth != MISSING, chance, item)
    prices = prices_of(log, sources)
    trials = Trials(
        sources=tuple(sources),
        answers=tuple(answers),
        turns=tuple(_turns(a, s.times, item, first, in_turn, rng) for a, s in zip(answers, sources, strict=True)),
        sampled=tuple(tuple(map(Sampled.failing_without_chance, turns)) for turns in parts),
        item=item,
        share=1 / n_orders[item],
        y=review.truth[item],
        truth=truth,
        stake=review.stake[item],
        prices=np.where(np.isnan(prices), np.array([source.price for source in sources])[:, None], prices)[:, item],
        n_classes=len(review.classes),
    )
    return trials, [*coverage, covered]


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


class _Chances:
    """Takes the chances that were logged, estimates the others, and finds which things were drawn by one lot."""

    def __init__(self, log: CascadeLog, estimating: bool) -> None:
        self._log, self._estimating, self._drawn = log, estimating, list[Sampled]()

    def of(self, name: str | None, present: Bools, logged: Floats | None) -> tuple[Floats, Coverage]:
        """What was certain to be there and is not gets the chance 0."""
        is_estimated = self._estimating and logged is None and bool(present.any() and not present.all())
        chance = self._estimated(present) if is_estimated else present * 1.0 if logged is None else logged
        chance = np.where(chance == 1, present, chance)
        return np.asarray(chance, np.float64), Coverage(
            name, float(present.mean()), is_estimated, int((chance == 0).sum())
        )

    def sampled(self, present: Bools, chance: Floats, item: Ints) -> Sampled:
        """It shares the draw of an earlier thing if the items that have both are about as many as that would give.

        The counts are expected among the items that have the earlier one, since a truth's chance may depend on that.
        """
        draw = len(self._drawn)
        for other in self._drawn:
            both = int((present & other.present).sum())
            own, earlier = chance[other.present], other.chance[other.present]
            one_lot, two_lots = np.minimum(own / np.maximum(earlier, 1e-9), 1).sum(), own.sum()
            if abs(both - one_lot) < abs(both - two_lots) and one_lot - two_lots > 1:
                draw = other.draw
                break
        self._drawn.append(Sampled(present, chance, draw))
        return self._drawn[-1][item]

    def _estimated(self, present: Bools) -> Floats:
        log, first = self._log, as_first_scored(self._log)
        sure = [m.answers.strength for m in log.models.values() if len(m.answers) == len(log) and m.form != "label"]
        traits = traits_of(first.probs, first.stake, np.column_stack(sure) if sure else None)
        return rates_by_stratum(traits, [False] * len(sure), present, first.clusters).chance
