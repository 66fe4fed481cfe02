"""Penalised maximum likelihood for softmax models."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from .._base.arrays import Floats, Ints
from ._softmax import blocks, pick, softmax_and_normaliser

_WARM_UP_ROWS = 20_000


def label_smoothing(weights: Floats) -> float:
    """The share of each label that is spread over all classes: one imaginary row with a random label.

    It keeps every fit finite on separable data, whatever the scale of the scores (Laplace's rule of
    succession), and fades as 1/n.
    """
    return 1 / (float(weights.sum()) + 2)


def fit_softmax(
    terms: Sequence[Floats], y: Ints, weights: Floats, prior_mean: ArrayLike, prior_sd: ArrayLike
) -> Floats:
    """Fit w in P(y = k) ~ exp(sum_j w_j * terms[j][:, k]) by Newton's method, for a handful of terms.

    The Gaussian prior is weighed against the summed log loss, so that enough data outweighs it.
    SciPy's `trust-exact` finds the same point in 1.3 to 1.6 times as long, and `Newton-CG` in about twice.
    """
    mean = np.asarray(prior_mean, np.float64)
    precision = np.broadcast_to(np.asarray(prior_sd, np.float64) ** -2, mean.shape)
    point, smoothing = mean, label_smoothing(weights)
    if len(y) > 4 * _WARM_UP_ROWS:
        some = slice(None, None, len(y) // _WARM_UP_ROWS)
        point = fit_softmax([np.asfortranarray(t[some]) for t in terms], y[some], weights[some], mean, prior_sd)

    def objective(at: Floats) -> tuple[float, Floats, Floats]:
        gradient = precision * (at - mean)
        loss, hessian = float(gradient @ (at - mean)) / 2, np.diag(precision)
        for rows in blocks(*terms[0].shape):
            part = _loss_derivatives([t[rows] for t in terms], y[rows], weights[rows], at, smoothing)
            loss, gradient, hessian = loss + part[0], gradient + part[1], hessian + part[2]
        return loss, gradient, hessian

    loss, gradient, hessian = objective(point)
    for _ in range(100):
        step = np.linalg.lstsq(hessian, gradient, rcond=None)[0]
        if gradient @ step < 1e-6 * max(loss, 1):
            return np.asarray(point - step)
        for _ in range(60):
            trial = objective(point - step)
            if trial[0] < loss:
                break
            step = step / 3
        else:
            break
        point, (loss, gradient, hessian) = point - step, trial
    return point


def _loss_derivatives(
    terms: list[Floats], y: Ints, weights: Floats, at: Floats, smoothing: float
) -> tuple[float, Floats, Floats]:
    """The summed log loss with its gradient and Hessian."""
    scores = at[0] * terms[0]
    for weight, term in zip(at[1:], terms[1:], strict=True):
        scores += weight * term
    probs, normaliser = softmax_and_normaliser(scores)
    observed = np.array([weights @ ((1 - smoothing) * pick(t, y) + smoothing * t.mean(axis=1)) for t in terms])
    weighted = [probs * term for term in terms]
    expected = np.array([product.sum(axis=1) for product in weighted])
    hessian = -(expected * weights) @ expected.T
    for i, product in enumerate(weighted):
        for j in range(i + 1):
            hessian[j, i] = hessian[i, j] = hessian[i, j] + weights @ np.einsum("nk,nk->n", product, terms[j])
    return float(weights @ normaliser - at @ observed), expected @ weights - observed, hessian


def fit_logistic(
    terms: Sequence[Floats], event: Ints, weights: Floats, prior_mean: ArrayLike, prior_sd: ArrayLike
) -> Floats:
    """Fit w in logit P(event) = sum_j w_j * terms[j], for a handful of terms."""
    both = [np.array([np.zeros(len(event)), term]).T for term in terms]
    return fit_softmax(both, event, weights, prior_mean, prior_sd)


def fit_many(
    loss_and_gradient: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    curvature: Floats,
    prior_mean: Floats,
    prior_sd: Floats,
) -> Floats:
    """Minimise a summed log loss plus a Gaussian prior, over many parameters, by L-BFGS.

    `curvature` is a guess at the loss's second derivative in each parameter; it only speeds the search.
    """
    precision = prior_sd**-2.0
    unit = (curvature + precision) ** -0.5

    def objective(steps: Floats) -> tuple[float, Floats]:
        point = start + unit * steps
        loss, gradient = loss_and_gradient(point)
        prior_gradient = precision * (point - prior_mean)
        return loss + float(prior_gradient @ (point - prior_mean)) / 2, unit * (gradient + prior_gradient)

    options = {"maxiter": 200, "ftol": 2e-6, "gtol": 1e-2}
    found = minimize(objective, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(start + unit * found.x)
