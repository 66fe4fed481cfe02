"""What a review is expected to save, before it is asked for."""

from dataclasses import dataclass

import numpy as np

from .._base.arrays import Floats, Ints
from .._base.votes import Votes
from ..stats._softmax import cells, softmax, times
from ._costs import Costs
from ._team import Team
from ._view import Prior

RIVALS = 6
"""A vote is taken to be able to switch the answer to its own class, or to one of this many front runners."""

TIED = 1e-12
"""A relative saving this small is rounding error."""


@dataclass(frozen=True)
class VoteForecast:
    """P(vote = h | truth = k): hit[k] where h = k, else miss[k] * kernel[k, h] * appeal[h], for each item."""

    hit: Floats
    miss: Floats
    appeal: Floats
    kernel: Floats

    @classmethod
    def of(cls, team: Team, view: Prior, reviewer: Ints | None) -> "VoteForecast":
        odds, appeal = np.exp(team.hits.log_odds(view, reviewer)), np.exp(team.misses.log_appeal(view, reviewer))
        total, miss = odds + 1, times(appeal, team.misses.kernel.T)
        miss *= total
        odds /= total
        return cls(odds, np.reciprocal(miss, out=miss), appeal, team.misses.kernel)


def _row_sums(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("nk,nk->n", left, right))


def abstention_gain(view: Prior, costs: Costs) -> Floats:
    """What a reviewer who is always right would save (Chow's rule)."""
    unavoidable = 0 if costs.matrix is None else view.probs @ costs.matrix.min(axis=1)
    return np.asarray(costs.expected(view.probs).min(axis=1) - unavoidable)


def delegation_gain(team: Team, view: Prior, costs: Costs, reviewer: Ints | None = None) -> Floats:
    """The model's expected cost less the human's. Where every mistake costs 1, it is rho - max f (Eq. 4)."""
    rho = team.rho(view, reviewer)
    if costs.matrix is None:
        return np.asarray(rho - view.probs.max(axis=1))
    forecast, by_vote = VoteForecast.of(team, view, reviewer), costs.matrix[:, costs.answer]
    right, wrong = view.probs * forecast.hit, view.probs * forecast.miss
    if_right = right @ by_vote.diagonal() / right.sum(axis=1)
    if_wrong = _row_sums(times(wrong, forecast.kernel * by_vote), forecast.appeal)
    if_wrong /= _row_sums(times(wrong, forecast.kernel), forecast.appeal)
    return np.asarray(costs.expected(view.probs).min(axis=1) - rho * if_right - (1 - rho) * if_wrong)


def consultation_gain(team: Team, view: Prior, costs: Costs, reviewer: Ints | None = None) -> Floats:
    """The value of information: over the votes h that may come, P(h) times what acting on h would save."""
    return _value(team, VoteForecast.of(team, view, reviewer), costs, view.probs, team.prior_scores(view), 1, reviewer)


def further_gain(team: Team, view: Prior, costs: Costs, votes: Votes, reviewer: Ints | None = None) -> Floats:
    """The value of one more opinion, on items that all have votes already."""
    evidence, n_opinions = team.pooled_scores(view, votes)
    prior, gains = team.prior_scores(view), np.empty(len(view))
    belief = softmax(prior + evidence * team.discount(n_opinions)[:, None])
    for count in np.unique(n_opinions.round()):
        rows = np.flatnonzero(n_opinions.round() == count)
        discount, who = float(team.discount(count + 1)), None if reviewer is None else reviewer[rows]
        forecast, scores = VoteForecast.of(team, view[rows], who), prior[rows] + discount * evidence[rows]
        gains[rows] = _value(team, forecast, costs, belief[rows], scores, discount, who)
    return gains


def _value(
    team: Team,
    forecast: VoteForecast,
    costs: Costs,
    belief: Floats,
    scores: Floats,
    discount: float,
    reviewer: Ints | None,
) -> Floats:
    """The value of a vote whose scores, times `discount`, will be added to `scores`."""
    right, wrong = belief * forecast.hit, times(belief * forecast.miss, forecast.kernel)
    wrong *= forecast.appeal
    weight = discount * (team.candour.vote_weight if team.candour else 1)
    power = float(team.weights[2] * weight)

    # After vote h, class k != h has weight other[k] * kernel[k, h], and class h has weight own[h]. Keeping
    # the factors apart avoids an (items, classes, classes) array.
    both = np.empty((2, *belief.shape[::-1]))
    other, own = both[0].T, both[1].T
    other[:] = forecast.miss
    np.divide(forecast.hit, forecast.appeal, out=own)
    np.log(both, out=both)
    both *= power
    both += scores.T
    both[1] += weight * team.bonus(reviewer)
    both -= both.max(axis=(0, 1))
    np.exp(both, out=both)
    action, kernel = costs.best(belief), team.misses.kernel_to(power)
    if not (candour := team.candour):
        right += wrong
        return _row_sums(right, _savings(costs, action, other, own, kernel))
    value = np.zeros(len(belief))
    for if_right, if_wrong, extra in zip(candour.if_right, candour.if_wrong, candour.bonus, strict=True):
        saving = _savings(costs, action, other, own * np.exp(discount * extra), kernel)
        value += _row_sums(if_right * right + if_wrong * wrong, saving)
    return value


def _savings(costs: Costs, action: Ints, other: Floats, own: Floats, kernel: Floats) -> Floats:
    """(items, votes): what changing from `action` to the best action would save, after each vote.

    An action's cost is summed over the weights, up to a term that no action changes.
    """
    standing = -other if costs.matrix is None else costs.expected(other)
    rivals = standing.argpartition(min(RIVALS, costs.n_actions) - 1, axis=1)[:, :RIVALS]
    # The arrays below are (votes, actions, items), with the present action first.
    actions = np.concatenate([action[None], rivals.T])
    if costs.matrix is None:
        at = cells(actions)
        right = kernel.T.take(actions, axis=1)
        right *= other.T.take(at)
        saving = np.maximum(right.max(axis=1).T, own)
        unchanged = right[:, 0].copy().T
        unchanged.T.put(at[0], own.T.take(at[0]))
        saving -= unchanged
    else:
        cost, by_vote = costs.matrix.take(actions, axis=1), costs.matrix[:, costs.answer]
        risk = (kernel.T @ (other.T[:, None] * cost).reshape(len(cost), -1)).reshape(cost.shape)
        cost *= own.T[:, None]
        risk += cost
        believed = times(other, kernel * by_vote) + own * by_vote.diagonal()
        saving = risk[:, 0].T - np.minimum(believed, risk.min(axis=1).T)
        unchanged = np.abs(risk[:, 0].T)
    saving *= saving > TIED * unchanged
    total = times(other, kernel)
    total += own
    saving /= np.maximum(total, 1e-300, out=total)
    return np.asarray(saving)
