"""A small softmax problem, with its loss written out afresh, for checking the fitters."""

import numpy as np
from scipy.special import log_softmax

RNG = np.random.default_rng(0)
N, K = 300, 4
LOGS = log_softmax(RNG.normal(size=(N, K)) * 2, axis=1)
Y = (LOGS / 2 + RNG.gumbel(size=(N, K))).argmax(axis=1)
WEIGHTS = RNG.exponential(size=N)


def summed_loss(scores, y=Y, weights=WEIGHTS):
    smoothing = 1 / (weights.sum() + 2)
    targets = (1 - smoothing) * np.eye(scores.shape[1])[y] + smoothing / scores.shape[1]
    return -weights @ (targets * log_softmax(scores, axis=1)).sum(axis=1)


def derivative(function, point, step=1e-5):
    return np.array([function(point + h) - function(point - h) for h in step * np.eye(len(point))]) / (2 * step)
