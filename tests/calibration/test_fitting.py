"""The fitters, against numeric derivatives of likelihoods that are written out afresh here."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from likelihoods import LOGS, WEIGHTS, K, N, Y, derivative, summed_loss
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from calibrateam.calibration import _information
from calibrateam.calibration._multicalibration import _fit_line
from calibrateam.calibration._recalibration import (
    Labelled,
    ScalingLoss,
    fit_inverse_temperature,
    fit_matrix,
    single_logs,
    temperature_derivatives,
)

SINGLES = single_logs(np.exp(LOGS), 1e-30)


def scaling_loss(point):
    scores = LOGS * (point[0] + point[1 : K + 1]) + point[K + 1 : 2 * K + 1]
    if len(point) > 2 * K + 1:
        pattern = (LOGS - LOGS.mean(axis=1, keepdims=True)) / np.sqrt(LOGS.var(axis=1, keepdims=True) + 1)
        scores = scores + pattern @ point[2 * K + 1 :].reshape(K, K)
    return summed_loss(scores)


@pytest.mark.parametrize("at", [0.1, 1, 4])
def test_the_three_derivatives_in_the_inverse_temperature(at):
    h = 2e-3
    a, b, c, d, e = (summed_loss((at + h * step) * LOGS) for step in range(-2, 3))
    numeric = [(d - b) / (2 * h), (d - 2 * c + b) / h**2, (e - 2 * d + 2 * b - a) / (2 * h**3)]
    np.testing.assert_allclose(temperature_derivatives(SINGLES, Y, WEIGHTS, at), numeric, rtol=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([1e-3, 0.1, 1, 10]), st.sampled_from([-1, 0, 1, 100]), st.integers(1, 60))
def test_the_temperature_is_the_optimum_whatever_the_scale(seed, scale, signal, n):
    rng = np.random.default_rng(seed)
    logits, weights = rng.normal(size=(n, 3)), np.ones(n)
    y = (signal * logits + rng.gumbel(size=(n, 3))).argmax(axis=1)
    logs = single_logs(softmax(scale * logits, axis=1), 1e-37)

    def loss(inverse_temperature):
        return (
            summed_loss(inverse_temperature * logs.T.astype(float), y, weights) + (inverse_temperature - 1) ** 2 / 2e4
        )

    best = minimize_scalar(loss, bounds=(1e-6, 1e4), options={"xatol": 1e-9})
    assert loss(fit_inverse_temperature(logs, y, weights)) == pytest.approx(best.fun, abs=1e-5)


@pytest.mark.parametrize("mixed", [False, True])
def test_the_scaling_gradient(mixed):
    point = np.random.default_rng(1).normal(size=2 * K + 1 + mixed * K * K) / 2
    loss, gradient = ScalingLoss(SINGLES, Y, WEIGHTS, mixed=mixed)(point)
    assert loss == pytest.approx(scaling_loss(point), rel=1e-6)
    np.testing.assert_allclose(gradient, derivative(scaling_loss, point), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("mixing_sd", [0, 0.3])
def test_the_scaling_map_is_the_penalised_optimum(mixing_sd):
    data = Labelled(np.exp(LOGS), Y, WEIGHTS)
    sd = np.repeat([100, 0.15 * data.inverse_temperature, 0.7, mixing_sd], [1, K, K, K * K if mixing_sd else 0])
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
