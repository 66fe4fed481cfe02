"""Do the model and the human count the same evidence twice?

Eq. 1 of "Human-AI Teaming Through the Lens of Calibration" multiplies the model's probabilities by the human's
confusion matrix. That is right if the two are independent given the truth (Thm 3.3), and overconfident if not
(Prop. 3.5).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._base.arrays import Floats, Ints
from ..calibration._maps import floored_log, zero_floor
from ..stats._bins import cell_cluster_pairs, totals
from ..stats._intervals import Interval
from ..stats._softmax import blocks, pick
from ._judged import FOLDS, Judged

TEMPERATURES = 2 ** (np.array([-12, -8, -6, -4, -2, -1, 0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20]) / 8)


@dataclass(frozen=True)
class Agreement:
    """The mean probability that the model gives to the class that the person voted for."""

    observed: float
    excess: Interval
    """Over what it would be if the two were independent given the truth."""


def agreement(judged: Judged) -> Agreement:
    """The excess is E sum_k cov([vote = k], f_k | truth), which is 0 under independence.

    Class means are taken from these same rows, which shrinks a class's covariance by the sum of its clusters'
    squared shares, and the apparent noise too. Both are undone, so that many small classes do no harm.
    """
    truth = np.unique(judged.y, return_inverse=True)[1]
    rows, shares = np.arange(len(judged)), judged.weights / totals(truth, judged.weights)[truth]
    to_mean = sparse.csr_array((shares, (truth, rows)))
    votes = sparse.csr_array((np.ones(len(rows)), (rows, judged.vote)), shape=judged.probs.shape)
    mean_probs, confusion, products = to_mean @ judged.probs, (to_mean @ votes).toarray(), np.empty(len(rows))
    for at in blocks(*judged.probs.shape):
        centred = judged.probs[at] - mean_probs[truth[at]]
        products[at] = pick(centred, judged.vote[at]) - np.einsum("nk,nk->n", centred, confusion[truth[at]])

    part, class_of_part = cell_cluster_pairs(truth, judged.clusters)
    kept = (1 - totals(class_of_part, totals(part, shares) ** 2))[truth]
    undo = np.where(kept > 1e-6, 1 / np.maximum(kept, 1e-6), 0)
    products *= undo
    mean = judged.mean(products)
    widened = (products - mean) * np.sqrt(np.maximum(undo, 1))
    excess = judged.effect(mean + widened - judged.mean(widened), 0.5)
    return Agreement(judged.mean(pick(judged.probs, judged.vote)), excess)


def on_answers(judged: Judged, *, only_wrong: bool = False) -> Agreement:
    """How often the vote is the model's answer or, with `only_wrong`, is that and a mistake."""
    answers = np.arange(judged.probs.shape[1]) == judged.model_answer[:, None]
    if only_wrong:
        answers &= (judged.model_answer != judged.y)[:, None]
    return agreement(replace(judged, probs=answers.astype(np.float64)))


@dataclass(frozen=True)
class Sweep:
    """Log losses at each of the TEMPERATURES, of the model alone and of Eq. 1."""

    model: list[Interval]
    team: list[Interval]
    model_best: float
    team_best: float
    cost: Interval
    """What Eq. 1 loses at the model's best temperature against its own, with both chosen on other folds."""


def sweep(judged: Judged, seed: int) -> Sweep:
    folds, floor = judged.folds(seed), zero_floor(judged.probs)
    losses = np.empty((2, len(TEMPERATURES), len(judged)))
    for fold in range(FOLDS):
        confusion, held = _Confusion(judged, np.flatnonzero(folds != fold)), np.flatnonzero(folds == fold)
        for block in blocks(len(held), judged.probs.shape[1]):
            rows = held[block]
            losses[:, :, rows] = _losses(
                floored_log(judged.probs[rows], floor), confusion.of(judged.vote[rows]), judged.y[rows]
            )
    cost = np.zeros(len(judged))
    for fold in range(FOLDS):
        for_model, for_team = _best(losses, judged.weights * (folds != fold))
        cost[folds == fold] = (losses[1, for_model] - losses[1, for_team])[folds == fold]
    model, team = ([judged.effect(row, 0) for row in member] for member in losses)
    model_best, team_best = TEMPERATURES[_best(losses, judged.weights)].tolist()
    return Sweep(model, team, model_best, team_best, judged.effect(cost, 0))


def _best(losses: Floats, weights: Floats) -> Ints:
    """Where the temperature makes no difference, it is 1."""
    return np.asarray((losses @ weights / weights.sum() + 1e-9 * np.abs(np.log(TEMPERATURES))).argmin(axis=1))


def _losses(logs: Floats, likelihood: Floats, y: Ints) -> Floats:
    logs -= logs.max(axis=1, keepdims=True)
    own, evidence = pick(logs, y), np.log(pick(likelihood, y))
    losses = np.empty((2, len(TEMPERATURES), len(y)))
    for index, temperature in enumerate(TEMPERATURES):
        mass = np.exp(logs / temperature)
        losses[0, index] = np.log(mass.sum(axis=1)) - own / temperature
        losses[1, index] = np.log(np.einsum("nk,nk->n", mass, likelihood)) - own / temperature - evidence
    return losses


class _Confusion:
    """P(vote | truth), where each class has as many imaginary votes as there are classes, at the overall accuracy."""

    def __init__(self, judged: Judged, rows: Ints) -> None:
        k, vote, y, weights = judged.probs.shape[1], judged.vote[rows], judged.y[rows], judged.weights[rows]
        weights = weights * weights.sum() / (weights @ weights)
        self._counts = sparse.csr_array((weights, (vote, y)), shape=(k, k))
        self._sizes = totals(y, weights, k) + k
        accuracy = (weights @ (vote == y) + 1) / (weights.sum() + 2)
        self._right, self._wrong = k * accuracy, k * (1 - accuracy) / (k - 1)

    def of(self, vote: Ints) -> Floats:
        """(votes, classes)."""
        counts = self._counts[vote].toarray() + self._wrong
        counts[np.arange(len(vote)), vote] += self._right - self._wrong
        return np.asfortranarray(counts / self._sizes)
