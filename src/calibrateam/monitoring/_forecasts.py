"""What may become of items under the model alone, or under a policy whose reviews are partly still to come."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from .._base.arrays import MISSING, Floats, Ints
from .._base.votes import Votes
from ..data import ReviewLog, need_column
from ..policy._decisions import asked_as_planned, chance_as_planned
from ..policy._format import PolicyFile
from ..policy._step import prior_of, step
from ..policy._strategies import BY_NAME, Step
from ..stats._softmax import pick, take
from ..teaming._costs import Costs
from ..teaming._prior import Prior
from ..teaming._reviewers import FactoredConfusion
from ._outcomes import AnswerForecast, item_blocks

UNAIDED, ASKED, ONE_VOTE, SEVERAL_VOTES = STAGES = range(4)

Pending: TypeAlias = Literal["planned", "listed", "none"]
"""Which reviews are still to come: all that the policy's stored cutoff asks for, where reviewing has not begun; those
that the output of `apply` lists; or none, where a log shows its reviews and nothing says that more will follow."""
ACTION = "action"
"""The column in which `apply` lists them."""

_MOST_VOTES = 16
"""Of more classes, the likeliest votes are tried in turn, and one that is drawn stands for the others."""


@dataclass(frozen=True)
class ItemForecasts:
    """A block of a log's items."""

    rows: slice
    forecast: AnswerForecast
    action: Ints
    """The answer so far."""
    confidence: Floats
    """The chance that this is right, according to the log or the policy. It owes nothing to the reference."""
    stage: Ints
    """UNAIDED for an item that may yet be asked about."""
    asked: Floats
    """The chance that it will be."""


def of_model(rows: slice, log: ReviewLog, probs: Floats, costs: Costs) -> ItemForecasts:
    """The stepped follow from the scores as logged. `probs` only judge them."""
    logged = log.probs[rows]
    action = costs.answer[logged.argmax(axis=1)] if log.form == "top" else costs.best(logged)
    stage, confidence = np.full(len(logged), UNAIDED), costs.confidence(logged, action).round(12)
    return ItemForecasts(rows, AnswerForecast.settled(probs, action), action, confidence, stage, np.zeros(len(logged)))


def _chance_of_review(policy: PolicyFile, log: ReviewLog, stepped: Step, pending: Pending) -> Floats:
    """Who will yet be asked about. `apply` settles ties by id, so items without one get their chance instead."""
    if pending == "none":
        return np.zeros(len(log))
    if pending == "listed":
        table = log.items.table
        actions = table.text(need_column(table, ACTION, "says which reviews are to come")).gather(log.items.first_row)
        return np.asarray(actions.eq_missing("ask").to_numpy() & ~log.reviewed, np.float64)
    if log.items.column is not None:
        return asked_as_planned(policy, log, stepped.priority).astype(np.float64)
    return np.asarray(chance_as_planned(policy, stepped.priority) * ~log.reviewed)


def of_team(
    policy: PolicyFile, log: ReviewLog, pending: Pending, lots: Floats | None = None
) -> Iterator[ItemForecasts]:
    """The policy's step on each item, averaged over the votes that may come where it asks for one.

    `lots`, from 0 to 1, turn each chance of a review into a yes or a no.
    """
    stepped, n_votes = step(policy, log), log.votes.counts(len(log))
    asked = _chance_of_review(policy, log, stepped, pending)
    asked = asked if lots is None else (lots < asked).astype(np.float64)
    stage = np.select([n_votes > 1, n_votes > 0], [SEVERAL_VOTES, ONE_VOTE], UNAIDED)
    for rows in item_blocks(len(log), len(log.classes)):
        probs, action = stepped.probs[rows], stepped.action[rows]
        forecast = AnswerForecast.settled(probs, action)
        if len(waiting := np.flatnonzero(asked[rows])):
            answered = asked[rows] * policy.team.answer_rate
            branches = [(forecast.item, action, probs * (1 - answered)[:, None])]
            for final, mass in _after_a_vote(policy, prior_of(policy, log, waiting + rows.start)):
                branches.append((waiting, final, mass * answered[waiting, None]))
            forecast = AnswerForecast.merged(*map(np.concatenate, zip(*branches, strict=True)))
        confidence = policy.costs.confidence(probs, action).round(10)
        yield ItemForecasts(rows, forecast, action, confidence, stage[rows], asked[rows])


def _after_a_vote(policy: PolicyFile, prior: Prior) -> Iterator[tuple[Ints, Floats]]:
    """For each vote that may come: the answer that follows, and the probability of that vote with each class."""
    team, costs, strategy, n = policy.team, policy.costs, BY_NAME[policy.strategy], len(prior)
    if strategy.assumes_right:
        chances = prior.probs
    else:
        chances = np.add(*FactoredConfusion.of(team.accuracy, team.confusion, prior, None).vote_chances(prior.probs))
    for label, chance in _likely_votes(chances / chances.sum(axis=1, keepdims=True), prior.logged):
        votes = Votes(np.arange(n), label, np.full(n, MISSING))
        if strategy.assumes_right:
            after = AnswerForecast.known(label, label, prior.n_classes).mass
        else:
            after = team.after_vote(prior, votes)
        yield strategy.action_after(votes, after, costs), after * chance[:, None]


def _likely_votes(chances: Floats, logged: Floats) -> Iterator[tuple[Ints, Floats]]:
    n, k = chances.shape
    if k <= _MOST_VOTES:
        yield from ((np.full(n, label), chances[:, label]) for label in range(k))
        return
    rest = take(chances, np.arange(n))
    for _ in range(_MOST_VOTES - 1):
        label = rest.round(12).argmax(axis=1)
        yield label, pick(rest, label)
        rest[np.arange(n), label] = 0
    # The late digits of a score are as good as a random number, and the same in any batch or order.
    draw, reached = (logged @ np.sqrt(np.arange(2, k + 2)) * 1e4) % 1, rest.cumsum(axis=1)
    yield (reached < draw[:, None] * reached[:, -1:]).sum(axis=1).clip(max=k - 1), reached[:, -1]
