"""A team's commonest sums for one item.

On one row, the cost of NumPy lies in the number of calls. The formulas are those of `Team` and `_value`, arranged
into few calls on vectors; whatever is rarer goes to those.
"""

import numpy as np
from scipy.special import expit, logit

from .._base.arrays import Floats
from .._base.votes import Votes
from ..policy._budget import settle
from ..policy._strategies import VOTE_STANDS, Strategy, priority
from ._costs import Costs
from ._effects import LARGEST_EFFECT
from ._team import Team
from ._value import RIVALS, TIED
from ._view import LEAST, SUREST, Prior

_MOST_CLASSES = 50
"""With more, a table of every truth against every vote is slower than the general way."""


class Lone:
    """Takes views of one row. Nothing in it changes once it is made."""

    def __init__(self, team: Team, costs: Costs) -> None:
        self._team, self._costs, k = team, costs, team.n_classes
        common, self._weights = team.hits.common.tolist(), team.weights.tolist()
        self._by_entropy, self._by_sureness = common[4:]
        self._floors = np.repeat([LEAST, team.floor], k)
        self._mix = np.zeros((3, 5))
        self._mix[0, :2], self._mix[1, :2], self._mix[2, 2:] = team.weights[:2], team.misses.lure, common[1:4]
        self._offsets = np.array([np.zeros(k), team.misses.popularity, common[0] + team.hits.level])
        self._dense = k <= _MOST_CLASSES and team.candour is None
        if self._dense:
            self._by_action = -np.eye(k) if costs.matrix is None else costs.matrix.T.copy()
            self._believed = costs.answer * k + np.arange(k)

    def _forecast(self, view: Prior, reviewer: int = -1) -> tuple[Floats, Floats, Floats]:
        """`Team.prior_scores`, `MissModel.log_appeal` and `HitModel.log_odds`."""
        hits, misses, probs = self._team.hits, self._team.misses, view.probs[0]
        both, k = np.concatenate((probs, view.raw[0])), len(probs)
        held = np.minimum(np.maximum(np.concatenate((both, 1 - both)), SUREST), 1 - SUREST)
        logs, odds = np.log(np.maximum(both, self._floors)), np.log(held[: 2 * k] / held[2 * k :])
        own = odds[:k]
        sums = self._mix.dot(np.concatenate((logs, own, np.maximum(own, 0.0), odds[k:])).reshape(5, k)) + self._offsets
        prior, appeal, right = sums[0], sums[1], sums[2]
        by_item = self._by_sureness * _top(own) - self._by_entropy * probs.dot(logs[:k]) + view.ease[0]
        shift, scale = hits.by_reviewer[:, reviewer].tolist()
        right = (right + hits.slope * own) * scale + (by_item * scale + shift)
        if reviewer >= 0:
            who = np.array([reviewer])
            right += hits.speciality.rows(who)[0]
            if len(misses.leaning.cells):
                appeal += misses.leaning.rows(who)[0]
        appeal = np.maximum(appeal - _top(appeal), -LARGEST_EFFECT)
        return prior, appeal, np.minimum(np.maximum(right, -LARGEST_EFFECT), LARGEST_EFFECT)

    def after_vote(self, view: Prior, vote: Votes) -> Floats:
        """As `Team.after_vote`."""
        team, label, reviewer = self._team, vote.label.item(), vote.reviewer.item()
        (prior, appeal, right), (power, bonus, by_skill) = self._forecast(view, reviewer), self._weights[2:]
        odds = np.exp(right)
        scores = team.misses.log_confusion[:, label] - np.log((odds + 1) * team.misses.kernel.dot(np.exp(appeal)))
        scores += appeal[label]
        scores[label] = -np.log1p(1 / odds[label])
        scores *= power
        scores[label] += bonus + by_skill * team.hits.skill[reviewer] if reviewer >= 0 else bonus
        if team.candour is not None:
            scores = team.candour.rescored(scores[None], vote)[0]
        scores += prior
        weights: Floats = np.exp(scores - _top(scores))
        return (weights / sum(weights.tolist()))[None]

    def priority(self, strategy: Strategy, view: Prior, stake: float) -> float:
        """As `priority`."""
        team, probs = self._team, view.probs[0]
        if strategy in ("human", "delegate") and self._costs.matrix is None:
            chance = min(max(probs.dot(expit(self._forecast(view)[2])), SUREST), 1 - SUREST)
            gain = expit(team.rho_scaling[0] + team.rho_scaling[1] * logit(chance)) - _top(probs)
        elif strategy not in VOTE_STANDS and self._dense:
            gain = self._consultation_gain(view)
        else:
            return float(priority(strategy, team, view, self._costs, np.array([stake]))[0])
        return float(settle(gain * team.answer_rate * stake))

    def _consultation_gain(self, view: Prior) -> np.float64:
        (prior, appeal, right), (power, bonus, _) = self._forecast(view), self._weights[2:]
        kernel, diagonal = self._team.misses.kernel, slice(None, None, len(prior) + 1)
        odds, appeal = np.exp(right), np.exp(appeal)
        total = odds + 1
        miss = np.reciprocal(total * kernel.dot(appeal))
        # The tables are (truth, vote), and `risk` is (action, vote).
        chances = kernel * miss[:, None].dot(appeal[None])
        chances.ravel()[diagonal] = odds / total
        scores = np.log(chances) * power + prior[:, None]
        scores.ravel()[diagonal] += bonus
        weights = np.exp(scores - np.maximum.reduce(scores))
        risk = self._by_action.dot(weights)
        rivals = risk
        if len(risk) > RIVALS:
            other = prior + power * np.log(miss)
            standing = self._by_action.dot(np.exp(other - _top(other)))
            rivals = risk.take(standing.argpartition(RIVALS - 1)[:RIVALS], axis=0)
        unchanged = risk[self._costs.best(view.probs).item()]
        saving = unchanged - np.minimum(np.minimum.reduce(rivals), risk.take(self._believed))
        saving[saving <= TIED * np.abs(unchanged)] = 0
        value: np.float64 = view.probs[0].dot(chances).dot(saving / np.add.reduce(weights))
        return value


def _top(values: Floats) -> float:
    return values.item(values.argmax())
