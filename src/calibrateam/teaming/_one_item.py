"""The kernels of `posterior`, `value_of_information` and `Team.rho` for a single item.

On one row the cost of NumPy lies in the number of calls, so these arrange the formulas into few calls on vectors.
With the plain functions in their place, `Policy.decide` takes twice as long.
"""

import math

import numpy as np

from .._base.arrays import MISSING, Floats
from .._base.votes import Votes
from ._costs import Costs
from ._prior import LEAST, SUREST, Prior
from ._reviewers import LARGEST_EFFECT
from ._team import Team
from ._value import FRONT_RUNNERS, TIED, front_runners


class OneItem:
    """Takes priors of one row. Nothing in it changes once it is made."""

    def __init__(self, team: Team) -> None:
        self._team, self._weight, k = team, team.weight, team.n_classes
        intercept, *slopes, self._entropy_slope, self._top_slope = team.accuracy.coefficients.tolist()
        self._floors = np.repeat([LEAST, team.floor], k)
        # From log p, log f, logit p, its hinge and logit f, to the three sums of `_linear_parts`.
        self._slopes = np.zeros((3, 5))
        self._slopes[0, :2], self._slopes[1, :2], self._slopes[2, 2:] = (
            team.weights[:2],
            team.confusion.coefficients,
            slopes,
        )
        self._intercepts = np.array([np.zeros(k), team.confusion.class_effect, intercept + team.accuracy.class_effect])

    def _linear_parts(self, prior: Prior, reviewer: int = MISSING) -> tuple[Floats, Floats, Floats]:
        """`Team.prior_scores`, `ConfusionModel.log_appeal` and `AccuracyModel.logit`."""
        accuracy, confusion, probs = self._team.accuracy, self._team.confusion, prior.probs[0]
        both, k = np.concatenate((probs, prior.logged[0])), len(probs)
        held = np.minimum(np.maximum(np.concatenate((both, 1 - both)), SUREST), 1 - SUREST)
        logs, logits = np.log(np.maximum(both, self._floors)), np.log(held[: 2 * k] / held[2 * k :])
        logit_p = logits[:k]
        predictors = np.concatenate((logs, logit_p, np.maximum(logit_p, 0.0), logits[k:])).reshape(5, k)
        sums = self._slopes.dot(predictors) + self._intercepts
        prior_scores, log_appeal, logit = sums[0], sums[1], sums[2]
        difficulty = (
            self._top_slope * _top(logit_p) - self._entropy_slope * probs.dot(logs[:k]) + prior.feature_logit[0]
        )
        shift, scale = accuracy.shift_and_scale[:, reviewer].tolist()
        logit = (logit + accuracy.class_slope * logit_p) * scale + (difficulty * scale + shift)
        if reviewer != MISSING:
            who = np.array([reviewer])
            logit += accuracy.interaction.rows(who)[0]
            if len(confusion.reviewer_effect.cells):
                log_appeal += confusion.reviewer_effect.rows(who)[0]
        log_appeal = np.maximum(log_appeal - _top(log_appeal), -LARGEST_EFFECT)
        return prior_scores, log_appeal, np.minimum(np.maximum(logit, -LARGEST_EFFECT), LARGEST_EFFECT)

    def posterior(self, prior: Prior, vote: Votes) -> Floats:
        """After one vote, by a reviewer who is known to the team or MISSING."""
        team, weight, label, reviewer = self._team, self._weight, vote.label.item(), vote.reviewer.item()
        prior_scores, log_appeal, logit = self._linear_parts(prior, reviewer)
        odds, confusion = np.exp(logit), team.confusion
        scores = confusion.log_pair_weight[:, label] - np.log(
            (odds + 1) * confusion.pair_weight.dot(np.exp(log_appeal))
        )
        scores += log_appeal[label]
        scores[label] = -math.log1p(1 / odds[label])
        scores *= weight.likelihood
        scores[label] += weight.vote + (0 if reviewer == MISSING else weight.skill * team.accuracy.skill[reviewer])
        if team.stated_confidence is not None:
            scores = team.stated_confidence.rescored(scores[None], vote)[0]
        scores += prior_scores
        unscaled: Floats = np.exp(scores - _top(scores))
        return (unscaled / sum(unscaled.tolist()))[None]

    def rho(self, prior: Prior) -> float:
        right = min(max(prior.probs[0].dot(1 / (1 + np.exp(-self._linear_parts(prior)[2]))), SUREST), 1 - SUREST)
        shift, scale = self._team.accuracy_calibration.tolist()
        return (1 + math.tanh((shift + scale * math.log(right / (1 - right))) / 2)) / 2

    def value_of_information(self, prior: Prior, costs: Costs) -> float:
        """For anyone, where reviewers state no confidence."""
        (prior_scores, log_appeal, logit), power = self._linear_parts(prior), self._weight.likelihood
        pair_weight, k = self._team.confusion.pair_weight, len(logit)
        odds, appeal, diagonal = np.exp(logit), np.exp(log_appeal), slice(None, None, k + 1)
        total = odds + 1
        wrong = np.reciprocal(total * pair_weight.dot(appeal))
        # The tables are (truth, vote), and `risk` is (action, vote).
        confusion = pair_weight * wrong[:, None].dot(appeal[None])
        confusion.ravel()[diagonal] = odds / total
        scores = np.log(confusion) * power + prior_scores[:, None]
        scores.ravel()[diagonal] += self._weight.vote
        unscaled = np.exp(scores - np.maximum.reduce(scores))
        risk = -unscaled if costs.matrix is None else costs.matrix.T.dot(unscaled)
        if len(risk) <= FRONT_RUNNERS:
            least = np.minimum.reduce(risk)
        else:
            if_wrong = prior_scores + power * np.log(wrong)
            leading = front_runners(costs, np.exp(if_wrong - _top(if_wrong))[None])[0]
            least = np.minimum(np.minimum.reduce(risk.take(leading, axis=0)), risk[costs.answer, np.arange(k)])
        unchanged = risk[costs.best(prior.probs).item()]
        saving = unchanged - least
        saving[saving <= TIED * np.abs(unchanged)] = 0
        return float(prior.probs[0].dot(confusion).dot(saving / np.add.reduce(unscaled)))


def _top(values: Floats) -> float:
    return values.item(values.argmax())
