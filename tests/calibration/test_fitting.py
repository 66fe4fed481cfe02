"""The fitters, against numeric derivatives of likelihoods that are written out afresh here."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from calibrateam.calibration import _information
from calibrateam.calibration._multicalibration import _fit_line
from calibrateam.calibration._recalibration import (
    Labelled,
    ScalingLoss,
    fit_matrix,
    fit_sharpness,
    sharpness_derivatives,
    single_logs,
)
from calibrateam.stats import _fitting

RNG = np.random.default_rng(0)
N, K = 300, 4
LOGS = log_softmax(RNG.normal(size=(N, K)) * 2, axis=1)
Y = (LOGS / 2 + RNG.gumbel(size=(N, K))).argmax(axis=1)
WEIGHTS = RNG.exponential(size=N)
TERMS = [LOGS, RNG.normal(size=(N, K)), np.broadcast_to(np.arange(K) * 1.0, (N, K))]
SINGLES = single_logs(np.exp(LOGS), 1e-30)


def summed_loss(scores, y=Y, weights=WEIGHTS):
    spread = 1 / (weights.sum() + 2)
    targets = (1 - spread) * np.eye(scores.shape[1])[y] + spread / scores.shape[1]
    return -weights @ (targets * log_softmax(scores, axis=1)).sum(axis=1)


def derivative(function, point, step=1e-5):
    return np.array([function(point + h) - function(point - h) for h in step * np.eye(len(point))]) / (2 * step)


def scaling_loss(point):
    scores = LOGS * (point[0] + point[1 : K + 1]) + point[K + 1 : 2 * K + 1]
    if len(point) > 2 * K + 1:
        pattern = (LOGS - LOGS.mean(axis=1, keepdims=True)) / np.sqrt(LOGS.var(axis=1, keepdims=True) + 1)
        scores = scores + pattern @ point[2 * K + 1 :].reshape(K, K)
    return summed_loss(scores)


def test_the_softmax_gradient_and_hessian():
    def expand(at):
        return _fitting._expand(TERMS, Y, WEIGHTS, at, _fitting.doubt(WEIGHTS))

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


@pytest.mark.parametrize("at", [0.1, 1, 4])
def test_the_three_derivatives_in_the_sharpness(at):
    h = 2e-3
    a, b, c, d, e = (summed_loss((at + h * step) * LOGS) for step in range(-2, 3))
    numeric = [(d - b) / (2 * h), (d - 2 * c + b) / h**2, (e - 2 * d + 2 * b - a) / (2 * h**3)]
    np.testing.assert_allclose(sharpness_derivatives(SINGLES, Y, WEIGHTS, at), numeric, rtol=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([1e-3, 0.1, 1, 10]), st.sampled_from([-1, 0, 1, 100]), st.integers(1, 60))
def test_the_sharpness_is_the_optimum_whatever_the_scale(seed, scale, signal, n):
    rng = np.random.default_rng(seed)
    logits, weights = rng.normal(size=(n, 3)), np.ones(n)
    y = (signal * logits + rng.gumbel(size=(n, 3))).argmax(axis=1)
    logs = single_logs(softmax(scale * logits, axis=1), 1e-37)

    def loss(sharpness):
        return summed_loss(sharpness * logs.T.astype(float), y, weights) + (sharpness - 1) ** 2 / 2e4

    best = minimize_scalar(loss, bounds=(1e-6, 1e4), options={"xatol": 1e-9})
    assert loss(fit_sharpness(logs, y, weights)) == pytest.approx(best.fun, abs=1e-5)


@pytest.mark.parametrize("mixed", [False, True])
def test_the_scaling_gradient(mixed):
    point = np.random.default_rng(1).normal(size=2 * K + 1 + mixed * K * K) / 2
    loss, gradient = ScalingLoss(SINGLES, Y, WEIGHTS, mixed=mixed)(point)
    assert loss == pytest.approx(scaling_loss(point), rel=1e-6)
    np.testing.assert_allclose(gradient, derivative(scaling_loss, point), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("mixing_sd", [0, 0.3])
def test_the_scaling_map_is_the_penalised_optimum(mixing_sd):
    data = Labelled(np.exp(LOGS), Y, WEIGHTS)
    sd = np.repeat([100, 0.15 * data.sharpness, 0.7, mixing_sd], [1, K, K, K * K if mixing_sd else 0])
    best = minimize(lambda at: scaling_loss(at) + ((at / sd) ** 2).sum() / 2, np.zeros(len(sd)))
    scores = np.log(fit_matrix(data, mixing_sd).transform(data.probs))
    assert summed_loss(scores) == pytest.approx(scaling_loss(best.x), abs=0.05)


def test_the_line_before_multicalibration_is_a_stationary_point():
    logits, outcome = LOGS[:, 0], (Y == 0) * 1.0

    def loss(line):
        scaled = line[0] * logits + line[1]
        return WEIGHTS @ (np.logaddexp(0, scaled) - outcome * scaled) + ((line - [1, 0]) ** 2).sum() / 8

    np.testing.assert_allclose(derivative(loss, np.array(_fit_line(logits, outcome, WEIGHTS))), 0, atol=0.01)


def test_the_group_effects_are_a_stationary_point():
    design = _information._group_design(np.arange(N) % 3, LOGS)
    effects = _information._fit(design, LOGS, Y, WEIGHTS, np.full(design.shape[1], 2.0))

    def loss(at):
        return at @ at - WEIGHTS @ log_softmax(LOGS + (design @ at).reshape(N, K), axis=1)[np.arange(N), Y]

    assert np.abs(derivative(loss, effects)).max() < 0.005 * np.abs(derivative(loss, 0 * effects)).max()
