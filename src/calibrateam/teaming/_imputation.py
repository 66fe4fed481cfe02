"""Labels for the items that have votes but no truth, so that a team can learn from those too."""

import math

import numpy as np

from .._base.arrays import MISSING, Floats, Ints
from ..calibration._maps import floored_log, zero_floor
from ..stats._fitting import fit_many
from ..stats._softmax import pick, softmax, softmax_and_normaliser, take
from ._design import Observations
from ._em import infer_truth
from ._team import opinion_shares

_LOG_INVERSE_TEMPERATURE_SD = 0.4
_BIAS_SDS = (0.2, 0.7, 1.5)
_VOTE_LOG_ODDS, _VOTE_SD = 2.0, 0.7
"""The prior on a vote: that it is right with log odds of about 2, or 88% of the time."""
_LEAST_EXACT = 0.05


def pilot_posterior(logged: Floats, vote_counts: Floats, y: Ints) -> Floats:
    """Each item's class probabilities by the simplest team there is, fitted on the items that have a truth.

        q = softmax(beta * log f + bias + w * [k = h])

    The priors say that the logged scores are about right and that a vote usually stands: log beta and each bias are
    near 0, and w is near 2 + log(classes - 1). The fit is averaged over three spreads of the biases. It conditions on
    scores and votes, so the truths may have been chosen by looking at those.

    `vote_counts` is (items, classes), and holds [k = h] for an item with one vote.
    """
    k, known = logged.shape[1], np.flatnonzero(y != MISSING)
    log_f = floored_log(logged, zero_floor(logged))
    log_f -= log_f.max(axis=1, keepdims=True)
    known_log_f, known_votes, truth = take(log_f, known), take(vote_counts, known), y[known]

    def scores(point: Floats, logs: Floats, votes: Floats) -> Floats:
        log_beta, w, bias = point[0], point[1], point[2:]
        return np.asarray(math.exp(min(log_beta, 10)) * logs + bias + w * votes)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        at = scores(point, known_log_f, known_votes)
        errors, normaliser = softmax_and_normaliser(at)
        errors[np.arange(len(known)), truth] -= 1
        by_beta, by_vote = math.exp(min(point[0], 10)) * (errors * known_log_f).sum(), (errors * known_votes).sum()
        return float((normaliser - pick(at, truth)).sum()), np.append([by_beta, by_vote], errors.sum(axis=0))

    mean, points, log_evidence = np.append([0, _VOTE_LOG_ODDS + math.log(k - 1)], np.zeros(k)), [], []
    curvature = np.append([0.3 * len(known), 0.1 * known_votes.sum()], np.full(k, 0.1 * len(known) / k))
    for bias_sd in _BIAS_SDS:
        sd = np.append([_LOG_INVERSE_TEMPERATURE_SD, _VOTE_SD], np.full(k, bias_sd))
        points.append(point := fit_many(loss_and_gradient, mean, curvature, mean, sd))
        probs = softmax(scores(point, known_log_f, known_votes))
        information = np.diag(probs.sum(axis=0)) - probs.T @ probs
        # Laplace's approximation to the marginal likelihood of this spread of the biases.
        penalty = (((point - mean) / sd) ** 2).sum() + np.linalg.slogdet(np.eye(k) + bias_sd**2 * information)[1]
        log_evidence.append(-loss_and_gradient(point)[0] - penalty / 2)
    return softmax(scores(softmax(np.array([log_evidence]))[0] @ points, log_f, vote_counts))


def inferred_truths(observations: Observations) -> Floats:
    """(items, classes): what the scores and votes say of each item's truth.

    Where people vote on the same item, their agreement shows who is reliable, and EM uses that. A lone vote cannot
    tell a poor model from a poor reviewer, so there the truths and the priors of `pilot_posterior` decide.
    """
    votes, y = observations.votes, observations.y
    logged = np.asarray(np.mean([observations.logged, *observations.others], axis=0), order="F")
    counts = np.zeros(logged.shape, order="F")
    np.add.at(counts, (votes.item, votes.label), opinion_shares(votes))
    n_opinions = counts.sum(axis=1, keepdims=True).round(6)
    by_em = n_opinions > 1
    # Opinions on one item are taken to have a correlation of a half.
    posterior = pilot_posterior(logged, counts * 2 / (1 + np.maximum(n_opinions, 1)), y)
    if not by_em[y == MISSING].any():
        return posterior
    return np.where(
        by_em, infer_truth(logged, y, votes, observations.n_reviewers, logged.shape[1]).posterior, posterior
    )


def fractional_labels(posterior: Floats, seed: int) -> tuple[Ints, Ints, Floats]:
    """Rows, labels and weights under which each item has every class in proportion to its posterior.

    This is fractional imputation. Each likely class is listed, and one that is drawn from the rest stands for those.
    The likeliest class alone would teach false certainty.
    """
    likely = posterior >= _LEAST_EXACT
    rest = np.where(likely, 0, posterior).cumsum(axis=1)
    lots = np.random.default_rng(seed).random((2, len(posterior)))
    drawn = (rest <= lots[0, :, None] * rest[:, -1:]).sum(axis=1).clip(max=posterior.shape[1] - 1)
    weights = np.where(likely, posterior, 0)
    # A rest that is very light gets a row only now and then, and is heavier in proportion.
    kept = np.flatnonzero(lots[1] * _LEAST_EXACT / 5 < rest[:, -1])
    weights[kept, drawn[kept]] += np.maximum(rest[kept, -1], _LEAST_EXACT / 5)
    rows, labels = np.nonzero(weights)
    return rows, labels, weights[rows, labels]
