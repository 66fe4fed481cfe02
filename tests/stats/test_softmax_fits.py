"""Penalised fits, against numeric derivatives and a general optimiser."""

import numpy as np
import pytest
from likelihoods import LOGS, WEIGHTS, K, N, Y, derivative, summed_loss
from scipy.optimize import minimize

from calibrateam.stats import _fitting

TERMS = [LOGS, np.random.default_rng(1).normal(size=(N, K)), np.broadcast_to(np.arange(K) * 1.0, (N, K))]


def test_the_softmax_gradient_and_hessian():
    def expand(at):
        return _fitting._loss_derivatives(TERMS, Y, WEIGHTS, at, _fitting.label_smoothing(WEIGHTS))

    def loss(at):
        return summed_loss(np.tensordot(at, TERMS, 1))

    point = np.array([0.7, -0.3, 0.2])
    assert expand(point)[0] == pytest.approx(loss(point))
    np.testing.assert_allclose(expand(point)[1], derivative(loss, point), rtol=1e-6)
    np.testing.assert_allclose(expand(point)[2], derivative(lambda at: expand(at)[1], point), rtol=1e-6)


@pytest.mark.parametrize("warm_up_rows", [20, 20_000])
@pytest.mark.parametrize("mean", [[1, 0, 0], [30, -30, 5]])
def test_newton_finds_the_penalised_optimum_from_near_or_far(mean, warm_up_rows, monkeypatch):
    monkeypatch.setattr(_fitting, "_WARM_UP_ROWS", warm_up_rows)
    sd = np.array([1, 2, 0.5])
    best = minimize(lambda at: summed_loss(np.tensordot(at, TERMS, 1)) + (((at - mean) / sd) ** 2).sum() / 2, [0] * 3)
    np.testing.assert_allclose(_fitting.fit_softmax(TERMS, Y, WEIGHTS, mean, sd), best.x, atol=1e-4)


def test_the_logistic_fit_is_a_stationary_point():
    terms, event = [np.ones(N), LOGS[:, 0]], (Y == 0) * 1

    def loss(at):
        return summed_loss(np.column_stack([np.zeros(N), at @ terms]), event) + at @ at / 8

    np.testing.assert_allclose(derivative(loss, _fitting.fit_logistic(terms, event, WEIGHTS, [0, 0], 2)), 0, atol=1e-3)


def test_many_parameters_reach_the_ridge_solution():
    design, target, mean, sd = TERMS[1], LOGS[:, 0], np.ones(K), np.full(K, 0.1)

    def loss(at):
        return ((design @ at - target) ** 2).sum() / 2, design.T @ (design @ at - target)

    exact = np.linalg.solve(design.T @ design + np.diag(sd**-2), design.T @ target + mean / sd**2)
    np.testing.assert_allclose(_fitting.fit_many(loss, np.zeros(K), np.full(K, N), mean, sd), exact, atol=2e-3)
