"""What a review is expected to save, before it is asked for.

`value_of_information` and `delegation_gain` read as their formulas do. The functions that begin with `fast_` are their
kernels, which need no (items, classes, classes) array.
"""

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.votes import Votes
from ..stats._softmax import cells, softmax, times
from ._costs import Costs
from ._prior import Prior
from ._reviewers import FactoredConfusion, confusion_matrix, identity
from ._team import Team

FRONT_RUNNERS = 6
"""A vote is taken to be able to switch the answer to its own class, or to one of this many actions."""
TIED = 1e-12
"""A relative saving this small is rounding error."""
_CERTAIN = 400.0
"""Log odds beyond these change no digit. Held to them, a weight is above 0 and can be multiplied by any cost."""


def abstention_gain(prior: Prior, costs: Costs) -> Floats:
    """min_a sum_k p[k] cost[k, a] - sum_k p[k] min_a cost[k, a]: what someone always right saves (Chow 1970)."""
    unavoidable = 0 if costs.matrix is None else prior.probs @ costs.matrix.min(axis=1)
    return np.asarray(costs.expected(prior.probs).min(axis=1) - unavoidable)


def delegation_gain(team: Team, prior: Prior, costs: Costs, reviewer: Ints | None = None) -> Floats:
    """The model's expected cost, less that of letting a vote stand.

        min_a sum_k p[k] cost[k, a] - rho E[cost | the vote is right] - (1 - rho) E[cost | the vote is wrong]

    Where every mistake costs 1 this is rho - max p, which is Eq. 4 of "Human-AI Teaming Through the Lens of
    Calibration".
    """
    rho = team.rho(prior, reviewer)
    if costs.matrix is None:
        return np.asarray(rho - prior.probs.max(axis=1))
    joint = prior.probs[:, :, None] * confusion_matrix(team.accuracy, team.confusion, prior, reviewer)
    is_right, cost_of_vote = identity(team.n_classes), costs.matrix[:, costs.answer]
    if_right, if_wrong = (
        (chance * cost_of_vote).sum(axis=(1, 2)) / chance.sum(axis=(1, 2))
        for chance in (joint * is_right, joint * (1 - is_right))
    )
    return np.asarray(costs.expected(prior.probs).min(axis=1) - rho * if_right - (1 - rho) * if_wrong)


def value_of_information(team: Team, prior: Prior, costs: Costs, reviewer: Ints | None = None) -> Floats:
    """What a first vote is expected to save once it is combined with the scores (Howard 1966).

        sum_h P(h) * (risk(q_h, present action) - min_a risk(q_h, a))

    P(h) = sum_k p[k] C[k, h] is the chance of the vote h, q_h is the `posterior` after it, and
    risk(q, a) = sum_k q[k] cost[k, a]. The minimum runs over the vote's own class and the `FRONT_RUNNERS`, which is
    every action where there are six or fewer. Where reviewers state a confidence, the sum runs over its levels too.
    """
    confusion = confusion_matrix(team.accuracy, team.confusion, prior, reviewer)
    joint, is_vote, stated = prior.probs[:, :, None] * confusion, identity(team.n_classes), team.stated_confidence
    evidence = team.weight.likelihood * np.log(confusion) + team.vote_bonus(reviewer)[:, None, None] * is_vote
    prior_scores, present = team.prior_scores(prior)[:, :, None], costs.best(prior.probs)
    allowed = _allowed_actions(team, prior, costs, reviewer)

    def expected_saving(chance: Floats, scores: Floats) -> Floats:
        """Both are (items, truth, vote)."""
        q = np.exp(scores - scores.max(axis=1, keepdims=True))
        q /= q.sum(axis=1, keepdims=True)
        # (items, action, vote). Where every mistake costs 1 the risk is 1 - q, whose 1 cancels in the saving.
        risk = -q if costs.matrix is None else costs.matrix.T @ q
        unchanged = risk[np.arange(len(risk)), present]
        saving = unchanged - risk.min(axis=1, where=allowed, initial=np.inf)
        saving *= saving > TIED * np.abs(unchanged)
        return np.asarray(np.einsum("nkh,nh->n", chance, saving))

    if stated is None:
        return expected_saving(joint, prior_scores + evidence)
    levels = (
        expected_saving(
            joint * np.where(is_vote, if_right, if_wrong),
            prior_scores + stated.vote_weight * evidence + bonus * is_vote,
        )
        for if_right, if_wrong, bonus in zip(stated.if_right, stated.if_wrong, stated.bonus, strict=True)
    )
    return np.asarray(sum(levels))


def _allowed_actions(team: Team, prior: Prior, costs: Costs, reviewer: Ints | None) -> Bools | bool:
    """(items, action, vote): the vote's own class, and the actions that are best if the vote is wrong."""
    if costs.n_actions <= FRONT_RUNNERS:
        return True
    wrong = FactoredConfusion.of(team.accuracy, team.confusion, prior, reviewer).wrong
    power = team.weight.likelihood * (team.stated_confidence.vote_weight if team.stated_confidence else 1)
    leading = front_runners(costs, softmax(team.prior_scores(prior) + power * np.log(wrong)))
    actions = np.arange(costs.n_actions)
    return np.asarray((leading[:, :, None] == actions).any(axis=1)[:, :, None] | (actions[:, None] == costs.answer))


def front_runners(costs: Costs, weights: Floats) -> Ints:
    """For each item, the actions that cost least under some weights of the classes."""
    standing = -weights if costs.matrix is None else costs.expected(weights)
    return np.asarray(standing.argpartition(min(FRONT_RUNNERS, costs.n_actions) - 1, axis=1)[:, :FRONT_RUNNERS])


def _row_sums(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("nk,nk->n", left, right))


def fast_delegation_gain(team: Team, prior: Prior, costs: Costs, reviewer: Ints | None = None) -> Floats:
    """The kernel of `delegation_gain`."""
    if costs.matrix is None:
        return delegation_gain(team, prior, costs, reviewer)
    factors = FactoredConfusion.of(team.accuracy, team.confusion, prior, reviewer)
    rho, cost_of_vote = team.rho(prior, reviewer), costs.matrix[:, costs.answer]
    right, wrong = prior.probs * factors.right, prior.probs * factors.wrong
    if_right = right @ cost_of_vote.diagonal() / right.sum(axis=1)
    if_wrong = _row_sums(times(wrong, factors.pair_weight * cost_of_vote), factors.appeal)
    if_wrong /= _row_sums(times(wrong, factors.pair_weight), factors.appeal)
    return np.asarray(costs.expected(prior.probs).min(axis=1) - rho * if_right - (1 - rho) * if_wrong)


def fast_value_of_information(team: Team, prior: Prior, costs: Costs, reviewer: Ints | None = None) -> Floats:
    """The kernel of `value_of_information`."""
    return _fast_values(team, prior, costs, prior.probs, team.prior_scores(prior), 1, [reviewer]).ravel()


def fast_values_of_information(team: Team, prior: Prior, costs: Costs, reviewers: Ints) -> Floats:
    """(reviewers, items): the same for each of some reviewers, on every item."""
    return _fast_values(team, prior, costs, prior.probs, team.prior_scores(prior), 1, _singly(reviewers))


def fast_values_of_another_vote(team: Team, prior: Prior, costs: Costs, votes: Votes, reviewers: Ints) -> Floats:
    """The same on items that have votes already: p gives way to the `posterior` after those."""
    evidence, n_opinions = team.pooled_scores(prior, votes)
    prior_scores, gains = team.prior_scores(prior), np.empty((len(reviewers), len(prior)))
    belief = softmax(prior_scores + evidence * team.discount(n_opinions)[:, None])
    for count in np.unique(n_opinions.round()):
        rows, discount = np.flatnonzero(n_opinions.round() == count), float(team.discount(count + 1))
        scores = prior_scores[rows] + discount * evidence[rows]
        gains[:, rows] = _fast_values(team, prior[rows], costs, belief[rows], scores, discount, _singly(reviewers))
    return gains


def _singly(reviewers: Ints) -> list[Ints | None]:
    return [None if code == MISSING else np.array([code]) for code in reviewers.tolist()]


def _fast_values(
    team: Team, prior: Prior, costs: Costs, belief: Floats, scores: Floats, discount: float, asked: list[Ints | None]
) -> Floats:
    """For each of those `asked`, the value of a vote whose evidence, times `discount`, will be added to `scores`.

    The time goes in passes over memory. So what does not depend on the reviewer is worked out once, and each array is
    overwritten as soon as it is spent.
    """
    accuracy, confusion, stated = team.accuracy, team.confusion, team.stated_confidence
    weight = discount * (stated.vote_weight if stated else 1)
    power = team.weight.likelihood * weight
    pair_weight, log_scale = confusion.pair_weight_to(power)
    present, shared = costs.best(belief), (accuracy.item_logit(prior), confusion.item_log_appeal(prior))
    values = np.zeros((len(asked), len(belief)))
    for turn, (value, reviewer) in enumerate(zip(values, asked, strict=True), 1):
        odds, appeal = shared if turn == len(asked) else map(np.copy, shared)
        np.exp(accuracy.add_reviewer(odds, reviewer), out=odds)
        np.exp(confusion.add_reviewer(appeal, reviewer), out=appeal)
        # C[k, h] / appeal[h] is confusion.pair_weight[k, h] / total[k] where k != h, and else ratio[h] / total[h].
        total = times(appeal, confusion.pair_weight.T)
        ratio = np.multiply(odds, total, out=odds)
        total += ratio
        ratio /= appeal

        # Times appeal[h], these are the chances that the vote is h and right, and that it is h and wrong.
        right = belief / total
        wrong = times(right, confusion.pair_weight)
        right *= ratio

        # After the vote h, a class k != h has the weight other[k] * pair_weight[k, h], and class h has own[h].
        other, own = np.log(total, out=total), np.log(ratio, out=ratio)
        other *= -power
        other += scores
        other -= other.max(axis=1, keepdims=True)
        own *= power
        own += other
        own += weight * team.vote_bonus(reviewer)[:, None] - log_scale
        np.exp(other, out=other)
        np.exp(own.clip(-_CERTAIN, _CERTAIN, out=own), out=own)

        if stated is None:
            right += wrong
            right *= appeal
            del wrong
            value += _row_sums(right, _savings(costs, present, other, own, pair_weight))
            continue
        for if_right, if_wrong, bonus in zip(stated.if_right, stated.if_wrong, stated.bonus, strict=True):
            saving = _savings(costs, present, other, own * np.exp(discount * bonus), pair_weight)
            value += _row_sums((if_right * right + if_wrong * wrong) * appeal, saving)
    return values


def _savings(costs: Costs, present: Ints, other: Floats, own: Floats, pair_weight: Floats) -> Floats:
    """(items, votes): what changing from the present action to the best would save, after each vote.

    An action's cost is summed over the weights, up to a term that no action changes. `own` is overwritten.
    """
    total = times(other, pair_weight)
    total += own
    if costs.matrix is None:
        at = cells(present)
        unchanged = pair_weight.T.take(present, axis=1).T
        unchanged *= other.T.take(at)[:, None]
        unchanged.ravel("F")[at] = own.T.take(at)
        saving = np.maximum(unchanged, own, out=np.asfortranarray(own))
        third, item = _contenders(costs, at, other, saving)
        # (votes, contenders)
        weights = pair_weight.T.take(third, axis=1) * other[item, third]
        places = len(own) * np.arange(costs.n_classes)[:, None] + item
        np.maximum.at(saving.ravel("F"), places.ravel(), weights.ravel())
        saving -= unchanged
    elif costs.n_actions <= FRONT_RUNNERS:
        # (actions, votes, items)
        risk = (costs.matrix.T[:, None] * pair_weight.T) @ other.T
        risk += costs.matrix.T[:, :, None] * own.T
        unchanged = np.take_along_axis(risk, present[None, None], axis=0)[0].T
        saving = unchanged - risk.min(axis=0).T
        np.abs(unchanged, out=unchanged)
    else:
        # The arrays below are (votes, actions, items), with the present action first.
        actions = np.concatenate([present[None], front_runners(costs, other).T])
        cost, cost_of_vote = costs.matrix.take(actions, axis=1), costs.matrix[:, costs.answer]
        risk = (pair_weight.T @ (other.T[:, None] * cost).reshape(len(cost), -1)).reshape(cost.shape)
        cost *= own.T[:, None]
        risk += cost
        believed = times(other, pair_weight * cost_of_vote) + own * cost_of_vote.diagonal()
        saving = risk[:, 0].T - np.minimum(believed, risk.min(axis=1).T)
        unchanged = np.abs(risk[:, 0].T)
    saving *= saving > np.multiply(TIED, unchanged, out=unchanged)
    saving /= total
    return np.asarray(saving)


def _contenders(costs: Costs, present_cells: Ints, other: Floats, to_beat: Floats) -> tuple[Ints, Ints]:
    """The pairs of a class and an item where a vote for another class might switch the answer to that one.

    Such a class k has the weight other[k] * pair_weight[k, h], and no pair weight is above 1. Where few classes pass
    that bound, they are all among the `FRONT_RUNNERS`.
    """
    might_win = other > to_beat.min(axis=1, keepdims=True)
    might_win.ravel("F")[present_cells] = False
    third, item = np.divmod(np.flatnonzero(might_win.T), len(other))
    if len(crowded := np.flatnonzero(np.bincount(item) >= FRONT_RUNNERS)):
        leading = crowded[:, None], front_runners(costs, other[crowded])
        kept, might_win[crowded] = might_win[leading], False
        might_win[leading] = kept
        third, item = np.divmod(np.flatnonzero(might_win.T), len(other))
    return third, item
