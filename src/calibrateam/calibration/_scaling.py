"""The likelihoods behind temperature, vector and matrix scaling.

Exponentials take most of a fit's time, and NumPy's are several times quicker in single precision. So the rows
are worked on in single precision, in blocks that fit the cache, and the blocks' results are added in double.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Ints
from ..stats._fitting import doubt
from ..stats._softmax import blocks
from ._maps import profile

Singles: TypeAlias = NDArray[np.float32]

FLAT = 100.0
"""The standard deviation of a prior that only settles what the data leaves open."""

_LEAST_SHARPNESS = 1e-6
_WARM_UP_ROWS = 50_000
_NEGLIGIBLE = -60.0
"""Scores further below a row's top are raised to this, since subnormal numbers are slow."""


def single_logs(probs: Floats, floor: float) -> Singles:
    """(classes, rows) log probabilities."""
    logs: Singles = probs.T.astype(np.float32, order="C")
    np.maximum(logs, floor, out=logs)
    return np.log(logs, out=logs)


def _exp(below_top: Singles) -> Singles:
    raised: Singles = np.maximum(below_top, _NEGLIGIBLE)
    return np.exp(raised, out=raised)


def fit_sharpness(logs: Singles, y: Ints, weights: Floats) -> float:
    """The positive b that makes softmax(b * logs) likeliest, by Halley's method within a bracket."""
    point, tolerance = 1.0, 1e-3
    if len(y) > 4 * _WARM_UP_ROWS:
        # The error left by a step is about its cube, so after a warm-up one pass over the rows is enough.
        some = slice(None, None, len(y) // _WARM_UP_ROWS)
        point, tolerance = fit_sharpness(np.ascontiguousarray(logs[:, some]), y[some], weights[some]), 0.015
    low, high = 0.0, np.inf
    for _ in range(100):
        slope, curvature, skew = sharpness_derivatives(logs, y, weights, point)
        slope, curvature = slope + (point - 1) / FLAT**2, max(curvature, 0) + 1 / FLAT**2
        low, high = (low, point) if slope > 0 else (point, high)
        step = slope / curvature / float(np.clip(1 - slope * skew / (2 * curvature**2), 0.5, 2))
        if abs(step) <= tolerance * point or high <= _LEAST_SHARPNESS or high - low < 1e-6 * point:
            return max(float(np.clip(point - step, low, high)), _LEAST_SHARPNESS)
        point = min(point - step, 10 * point)
        if not low < point < high:
            point = (low * high) ** 0.5 if low else high / 10
    return point


def sharpness_derivatives(logs: Singles, y: Ints, weights: Floats, at: float) -> tuple[float, float, float]:
    """The first three derivatives in b of the summed log loss of softmax(b * logs)."""
    spread, sums = doubt(weights), np.zeros(3)
    for rows in blocks(len(y), len(logs)):
        gaps = logs[:, rows] - logs[:, rows].max(axis=0)
        terms = _exp(float(at) * gaps)
        total = terms.sum(axis=0).astype(np.float64)
        mean, second, third = (np.multiply(terms, gaps, out=terms).sum(axis=0) / total for _ in range(3))
        of_truth = gaps.take(y[rows] * len(total) + np.arange(len(total))).astype(np.float64)
        observed = of_truth + spread * (gaps.sum(axis=0) / len(logs) - of_truth)
        variance = second - mean * mean
        sums += [weights[rows] @ each for each in (mean - observed, variance, third - mean * (2 * variance + second))]
    return float(sums[0]), float(sums[1]), float(sums[2])


@dataclass(frozen=True)
class _Block:
    logs: Singles
    pattern: Singles
    weights: Singles
    targets: Singles


class ScalingLoss:
    """The summed log loss of vector or matrix scaling.

    A point is the common scale, each class's departure from it, each class's bias and, with `mixed`, the
    flattened mixing matrix.
    """

    def __init__(self, logs: Singles, y: Ints, weights: Floats, *, mixed: bool) -> None:
        k, spread = len(logs), doubt(weights)
        self._blocks = []
        for rows in blocks(len(y), k):
            block, mass = np.ascontiguousarray(logs[:, rows]), weights[rows].astype(np.float32)
            targets = np.full(block.shape, spread / k, np.float32)
            targets[y[rows], np.arange(len(mass))] += 1 - spread
            self._blocks.append(_Block(block, profile(block.T).T if mixed else block[:0], mass, targets * mass))

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The loss and its gradient."""
        loss, gradient = 0.0, np.zeros(len(point))
        for block in self._blocks:
            scores = _scores(block, point)
            errors = _exp(scores)
            total = errors.sum(axis=0)
            losses = block.weights * np.log(total) - np.einsum("kn,kn->n", block.targets, scores)
            loss += float(losses.sum(dtype=np.float64))
            errors *= block.weights / total
            errors -= block.targets
            gradient += _gather(errors, block.logs, block.pattern)
        return loss, gradient

    def curvature(self, point: Floats) -> Floats:
        """A guess at the second derivative in each parameter."""
        curvature = np.zeros(len(point))
        for block in self._blocks:
            probs = _exp(_scores(block, point))
            probs /= probs.sum(axis=0)
            curvature += _gather(probs * (1 - probs) * block.weights, block.logs**2, block.pattern**2)
        return curvature


def _scores(block: _Block, point: Floats) -> Singles:
    """Each class's score, less the row's highest."""
    k = len(block.logs)
    scores: Singles = block.logs * (point[0] + point[1 : k + 1, None]).astype(np.float32)
    scores += point[k + 1 : 2 * k + 1, None].astype(np.float32)
    if len(block.pattern):
        scores += point[2 * k + 1 :].reshape(k, k).T.astype(np.float32) @ block.pattern
    scores -= scores.max(axis=0)
    return scores


def _gather(values: Singles, logs: Singles, pattern: Singles) -> Singles:
    by_scale = np.einsum("kn,kn->k", values, logs)
    return np.concatenate([[by_scale.sum()], by_scale, values.sum(axis=1), (pattern @ values.T).ravel()])
