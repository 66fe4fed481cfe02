"""How good each reviewer is, by empirical Bayes, allowing for the difficulty of the items that they got."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, betaln, expit, logsumexp

from .._base.arrays import Floats, Ints
from ..stats._intervals import LEVEL

_EFFECTS = np.linspace(-5, 5, 201)
_MEANS = np.linspace(-0.6, 0.6, 13)
_SDS = np.geomspace(0.05, 2.5, 18)
_STRENGTHS = np.geomspace(2, 2000, 13)
_TAILS = np.array([(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2])
_BANDS = 40


def skills(reviewer: Ints, hit: Floats, odds: Floats, weights: Floats, n_reviewers: int) -> Floats:
    """(reviewers, 3): the low end, median and high end of each one's accuracy on the common mix of items.

    A vote is right with log odds `odds`, which anyone would have on that item, plus the reviewer's effect. Effects
    are normal, with a mean and spread that are learned from all reviewers and averaged over, not fixed at their best.
    """
    edges = np.unique(np.quantile(odds, np.linspace(0, 1, _BANDS + 1)[1:-1]))
    band = np.unique(edges.searchsorted(odds), return_inverse=True)[1]
    mass, n_bands = np.bincount(band, weights), band.max() + 1
    shifted = (np.bincount(band, weights * odds) / mass)[:, None] + _EFFECTS
    hits, misses = (
        np.bincount(reviewer * n_bands + band, weights * each, n_reviewers * n_bands).reshape(-1, n_bands)
        for each in (hit, 1 - hit)
    )
    logs = -hits @ np.logaddexp(0, -shifted) - misses @ np.logaddexp(0, shifted)
    likelihood = np.exp(logs - logs.max(axis=1, keepdims=True)) + 1e-200

    priors = (
        np.exp(-(((_EFFECTS - _MEANS[:, None, None]) / _SDS[:, None]) ** 2) / 2).reshape(-1, len(_EFFECTS)) + 1e-100
    )
    priors /= priors.sum(axis=1, keepdims=True)
    evidence = likelihood @ priors.T
    # A prior that is flat in the spread, on a grid that is even in its logarithm.
    support = np.log(evidence).sum(axis=0) + np.tile(np.log(_SDS), len(_MEANS))
    posterior = likelihood * ((np.exp(support - logsumexp(support)) / evidence) @ priors)
    below = (np.cumsum(posterior, axis=1) - posterior / 2) / posterior.sum(axis=1, keepdims=True)
    accuracy = mass @ expit(shifted) / mass.sum()
    return np.array([np.interp(_TAILS, row, accuracy) for row in below])


@dataclass(frozen=True)
class Confusions:
    """One entry for each (reviewer, truth, wrong vote) that occurred."""

    reviewer: Ints
    truth: Ints
    vote: Ints
    count: Floats
    out_of: Floats
    """The reviewer's votes on items of that true class."""
    usual: Floats
    """The same confusion's rate among all reviewers."""
    rate: Floats
    """(entries, 3): its low end, median and high end for this reviewer, shrunk towards the usual rate."""


def confusions(reviewer: Ints, truth: Ints, vote: Ints, weights: Floats, n_classes: int) -> Confusions:
    """Beta-binomial shrinkage, whose strength is learned from how much reviewers' error rates vary within a class."""
    k, wrong = n_classes, vote != truth
    pairs, pair = np.unique(reviewer * k + truth, return_inverse=True)
    seen, missed = np.bincount(pair, weights), np.bincount(pair, weights * wrong)
    by_class = np.bincount(truth, weights, k)
    error = ((np.bincount(truth, weights * wrong, k) + 0.5) / (by_class + 1))[pairs % k]
    fits = [
        (betaln(s * error + missed, s * (1 - error) + seen - missed) - betaln(s * error, s * (1 - error))).sum()
        for s in _STRENGTHS
    ]
    strength = _STRENGTHS[int(np.argmax(fits))]

    cells, cell = np.unique((pair * k + vote)[wrong], return_inverse=True)
    count, out_of = np.bincount(cell, weights[wrong]).astype(np.float64), seen[cells // k]
    who, true_class = np.divmod(pairs[cells // k], k)
    mix_up = np.unique(true_class * k + cells % k, return_inverse=True)[1]
    usual = np.bincount(mix_up, count)[mix_up] / (by_class[true_class] + 1)
    # However alike reviewers are, the usual rate is itself known only from so many votes.
    prior = 1 / (1 / strength + 1 / by_class[true_class])
    rate = betaincinv((prior * usual + count)[:, None], (prior * (1 - usual) + out_of - count)[:, None], _TAILS)
    return Confusions(who, true_class, cells % k, count, out_of, usual, rate)
