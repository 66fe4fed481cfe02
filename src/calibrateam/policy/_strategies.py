"""The six ways to team a model with a person: whom each would ask first, and whose answer stands."""

from typing import Literal, TypeAlias

import numpy as np

from .._base.arrays import Floats, Ints
from .._base.votes import Votes
from ..stats._softmax import blocks
from ..teaming._costs import Costs
from ..teaming._team import Team, opinion_shares
from ..teaming._value import abstention_gain, consultation_gain, delegation_gain
from ..teaming._view import Prior
from ._budget import settle

Strategy: TypeAlias = Literal["model", "human", "threshold", "delegate", "combine", "consult", "abstain"]
"""A log without votes cannot tell how people do, so "abstain" delegates to a person who is taken to be right."""

STRATEGIES: tuple[Strategy, ...] = ("model", "human", "threshold", "delegate", "combine", "consult")

MEMBERS: tuple[Strategy, ...] = ("model", "human")
ASKS_ALWAYS: tuple[Strategy, ...] = ("human", "combine")
ASKS_SOMETIMES: tuple[Strategy, ...] = ("threshold", "delegate", "consult")
GAIN_RANKED: tuple[Strategy, ...] = ("delegate", "consult", "abstain")
VOTE_STANDS: tuple[Strategy, ...] = ("human", "threshold", "delegate", "abstain")


def unit_gain(strategy: Strategy, team: Team, view: Prior, costs: Costs, reviewer: Ints | None = None) -> Floats:
    """What a first review, by the given reviewers or by anyone, is expected to save at a stake of 1."""
    if strategy == "abstain":
        return abstention_gain(view, costs)
    gain = delegation_gain if strategy in VOTE_STANDS else consultation_gain
    parts = list(blocks(len(view), view.n_classes))
    if len(parts) == 1:
        return gain(team, view, costs, reviewer) * team.answer_rate
    gains = np.empty(len(view))
    for rows in parts:
        gains[rows] = gain(team, view[rows], costs, None if reviewer is None else reviewer[rows])
    return gains * team.answer_rate


def priority(strategy: Strategy, team: Team, view: Prior, costs: Costs, stake: Floats) -> Floats:
    """The expected gain from reviewing each item. Thresholding knows only the model's logged doubt."""
    if strategy == "threshold":
        return settle(1 - view.raw.max(axis=1))
    return settle(unit_gain(strategy, team, view, costs) * stake)


def unaided_action(strategy: Strategy, view: Prior, costs: Costs) -> Ints:
    """The answer where nobody has voted. Thresholding takes the scores as they were logged."""
    return costs.best(view.raw if strategy == "threshold" else view.probs)


def plurality(votes: Votes, posterior: Floats) -> Ints:
    """Each item's most voted class; among equals, the most probable."""
    if len(votes) == len(posterior) and (votes.item == np.arange(len(votes))).all():
        return votes.label
    tally = np.zeros(posterior.shape)
    np.add.at(tally, (votes.item, votes.label), opinion_shares(votes))
    return np.asarray(np.where(tally >= tally.max(axis=1, keepdims=True) - 1e-9, posterior, -1).argmax(axis=1))
