"""People who answer after seeing the model, beside the other ways of teaming."""

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats
from ..._base.stored import Stored
from ...data import ReviewLog
from ...evaluation._tallies import Tally
from ...evaluation._validation import Validation
from ...stats._intervals import Interval, Sample


class Rival(Stored):
    """Another way to decide the same items, and what it saves over the assisted person."""

    name: str
    """The model as "logged", the "human" alone, "combine", or the "recommended" team."""
    n_items: int
    error: Interval
    cost: Interval
    gain: Interval


class Reliance(Stored):
    rate: Interval
    n_votes: int


class Assistance(Stored):
    n_items: int
    error: Interval
    cost: Interval
    gain_over_threshold: Interval | None
    rivals: list[Rival]
    over_reliance: Reliance | None
    """How often a person who was right gave way to a model that was wrong."""
    under_reliance: Reliance | None
    """How often a person who was wrong did not follow a model that was right."""


def assistance_of(log: ReviewLog, validation: Validation, budget: float) -> Assistance | None:
    """Compare, in pairs, on the items that have an assisted label and a truth. Only what was seen is counted."""
    assisted, trials, design = log.ballots.assisted, validation.trials, validation.trials.design
    judged = (assisted.counts(len(log)) > 0)[validation.items] & (log.truth != MISSING)[validation.items]
    if len(np.unique(design.clusters[judged])) < 2:
        return None
    costs, parts = trials.prices.costs, []
    for number, batch in enumerate(validation.batches):
        labels = assisted.on(np.isin(np.arange(len(log)), validation.items[trials.batch == number]))
        answers = [(labels, costs.answer[labels.label]), (batch.votes, costs.answer[batch.votes.label])]
        by_people = [
            [votes.mean(each, len(batch)) for each in batch.real_losses(costs, votes.item, action)]
            for votes, action in (*answers, (batch.votes, batch.merged(costs)[0]))
        ]
        parts.append(
            np.array([*by_people, batch.real_losses(costs, np.arange(len(batch)), costs.best(batch.view.raw))])
        )
    own, human, combine, logged = (
        Tally(np.full(len(wrong), asked), wrong, design.stake * cost + asked * trials.prices.review)
        for (wrong, cost), asked in zip(np.concatenate(parts, axis=2), (1.0, 1.0, 1.0, 0.0), strict=True)
    )
    least, most = np.multiply(costs.extremes(), design.stake.mean())

    def rival(name: str, tally: Tally, rows: Bools) -> Rival:
        sample, weights = Sample(design.clusters[rows]), 1 / design.truth_prob[rows]
        return Rival(
            name=name,
            n_items=int(rows.sum()),
            error=sample.weighted_mean(tally.wrong[rows], weights, 0, 1).clipped(0, 1),
            cost=sample.weighted_mean(tally.cost[rows], weights, least, most),
            gain=sample.weighted_difference((own.cost - tally.cost)[rows], weights, most - least),
        )

    same, rivals, over_threshold = rival("assisted", own, judged), [rival("logged", logged, judged)], None
    voted = judged & (log.votes.counts(len(log)) > 0)[validation.items]
    if len(np.unique(design.clusters[voted])) > 1:
        rivals += [rival("human", human, voted)] * (not log.ballots.only_assisted) + [rival("combine", combine, voted)]
    # The strategies' tallies are plain observations only where no review or truth had to be made up for.
    if (design.review_prob * design.truth_prob)[judged].min() == 1:
        rivals.append(rival("recommended", validation.chosen(budget), judged))
        over_threshold = -rival("threshold", validation.deployed("threshold", budget), judged).gain
    return Assistance(
        n_items=same.n_items,
        error=same.error,
        cost=same.cost,
        gain_over_threshold=over_threshold,
        rivals=rivals,
        **_reliance(log, design.truth_prob[np.argsort(validation.items)]),
    )


def _reliance(log: ReviewLog, truth_prob: Floats) -> dict[str, Reliance | None]:
    after, before = log.ballots.assisted, log.ballots.unassisted
    truth, advice = log.truth[after.item], log.probs.argmax(axis=1)[after.item]
    split, followed = (truth != MISSING) & (before != MISSING) & (before != advice), (after.label == advice) * 1.0

    def rate(values: Floats, rows: Bools) -> Reliance | None:
        if not rows.any():
            return None
        items = after.item[rows]
        found = Sample(log.clusters[items]).weighted_mean(values[rows], 1 / truth_prob[items], 0, 1)
        return Reliance(rate=found.clipped(0, 1), n_votes=len(items))

    return {
        "over_reliance": rate(followed, split & (before == truth)),
        "under_reliance": rate(1 - followed, split & (advice == truth)),
    }
