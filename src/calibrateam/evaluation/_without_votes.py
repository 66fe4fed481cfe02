"""A log without votes: fitting the model's recalibration, and scoring it with a person who is taken to be right."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._base.arrays import MISSING, Floats, Ints
from .._base.progress import stage, steps
from ..stats._intervals import ZERO, ClusterSample, Interval, observed_weight, stake_variance
from ..teaming._costs import Costs
from ..teaming._design import FEWEST_TRUTHS, Design, Observations
from ..teaming._fitting import fit_to_log, team_without_evidence
from ..teaming._prior import Prior
from ..teaming._team import Team
from ._losses import Arm, ExpectedLoss, Losses, pseudo_labels
from ._replay import HeldOut, Replay
from ._validation import OUTER_FOLDS, outer_folds


@dataclass(frozen=True)
class Solo:
    """A team that knows nothing of reviewers, and each item's probabilities from a fit that did not see it."""

    held: HeldOut
    method: str
    folds: Ints
    recalibrated: Floats
    """From the model's own scores."""

    @property
    def team(self) -> Team:
        return self.held.team

    @property
    def probs(self) -> Floats:
        """From the features and any further models too."""
        return self.held.prior.probs

    @property
    def truth_prob(self) -> Floats:
        """0 throughout where there are too few truths to use."""
        return self.held.design.truth_prob


def fit_solo(observations: Observations, design: Design, seed: int) -> Solo:
    logged, known, folds = observations.logged, observations.y != MISSING, outer_folds(observations, seed)

    def held_out(team: Team, probs: Floats, truth_prob: Floats) -> HeldOut:
        prior = Prior(logged, probs, np.zeros(len(probs)), team.floor)
        anywhere = replace(design, truth_prob=truth_prob, reviewable=np.ones(len(probs), bool))
        return HeldOut(team, prior, observations.y, observations.votes, anywhere, assumes_right=True)

    if known.sum() < min(FEWEST_TRUTHS, len(known) / 2) or len(np.unique(observations.clusters[known])) < OUTER_FOLDS:
        team = team_without_evidence(observations)
        return Solo(held_out(team, observations.prior_under(team).probs, np.zeros(len(known))), "none", folds, logged)
    recalibrated, probs = np.empty(logged.shape, order="F"), np.empty(logged.shape, order="F")
    for fold in steps("Cross-validating", np.unique(folds).tolist()):
        test, train = folds == fold, known & (folds != fold)
        team = fit_to_log(observations, design, train, train, seed).team
        recalibrated[test] = team.scorer.recalibrations[0].transform(np.asfortranarray(logged[test]))
        probs[test] = observations[test].prior_under(team).probs
    with stage("Fitting the policy"):
        fit = fit_to_log(observations, design, known, known, seed)
    return Solo(held_out(fit.team, probs, design.truth_prob), fit.recalibration_method, folds, recalibrated)


class AnswerScores:
    """The mistakes and costs of any answers on some items, with their intervals.

    They are taken on `pseudo_labels`. Where an item had no chance of a truth, `probs` stand uncorrected.
    """

    def __init__(self, costs: Costs, probs: Floats, y: Ints, truth_prob: Floats, stake: Floats, clusters: Ints) -> None:
        self.costs, self.stake, self.clusters, self.sample = costs, stake, clusters, ClusterSample(clusters)
        self.assumed = truth_prob == 0
        weight = 1 / np.where(self.assumed, 1, truth_prob)
        known = (y != MISSING) & ~self.assumed
        self.weight = weight * (known | self.assumed)
        """How many items each stands for, in a figure that is taken from `belief` alone."""
        self.belief = np.where(known[:, None], y[:, None] == np.arange(costs.n_classes), probs)
        self._loss = ExpectedLoss(costs, pseudo_labels(probs, y, truth_prob))
        self._lowest, self._highest = (float(stake.mean()) * cost for cost in costs.extremes())
        self._row_weight = observed_weight(weight)
        self._stake_variance = stake_variance(stake) * (self._row_weight * float(np.ptp(costs.extremes()))) ** 2

    def arm(self, run: Replay, price: float) -> Arm:
        """A strategy's losses, where each review costs a price."""
        unaided, reviewed = run.unaided_loss(self._loss), run.reviewed_loss(self._loss)
        return Arm(run.priority, Losses.priced(unaided, self.stake), Losses.priced(reviewed, self.stake, price))

    @cached_property
    def action_costs(self) -> Floats:
        """(items, actions), with the stake."""
        return self.costs.expected(self._loss.probs) * self.stake[:, None]

    def taking(self, action: Ints, probs: Floats | None = None) -> Losses:
        """What the actions came to or, given probabilities, what those expect of them."""
        return Losses.priced(self._under(probs).of(np.arange(len(action)), action), self.stake)

    def asking(self, price: float, probs: Floats | None = None) -> Losses:
        """The same for answers that are always right, and cost a price each."""
        return Losses.priced(self._under(probs).if_right(), self.stake, price)

    def _under(self, probs: Floats | None) -> ExpectedLoss:
        return self._loss if probs is None else ExpectedLoss(self.costs, probs)

    def foresight(self) -> Floats:
        """Each item's cost under its cheapest action."""
        least = 0 if self.costs.matrix is None else self._loss.probs @ self.costs.matrix.min(axis=1)
        return self.stake * least

    def error(self, wrong: Floats) -> Interval:
        return self.sample.mean(wrong, 0, 1, weight=self._row_weight).clipped(0, 1)

    def cost(self, cost: Floats, possible: Floats | None = None) -> Interval:
        """The mean cost. `possible` lists what an item can cost at a stake of 1, where that is not every cost."""
        lowest, highest = self._lowest, self._highest
        if not cost.any() and self.costs.matrix is not None and not self.costs.matrix.any(axis=0).all():
            # Every item got an action that costs nothing whatever the truth, such as refusing a loan.
            return ZERO
        if possible is not None:
            lowest, highest = (float(self.stake.mean() * end) for end in (possible.min(), possible.max()))
        return self.sample.mean(cost, lowest, highest, self._stake_variance, self._row_weight)

    def saving(self, cost: Floats, over: Floats) -> Interval:
        """How much less the one costs than the other, in pairs on the same items."""
        size = self._highest - self._lowest
        return (
            ZERO
            if np.array_equal(cost, over)
            else self.sample.difference(over - cost, size, self._stake_variance, self._row_weight)
        )
