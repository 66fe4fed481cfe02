"""How each recalibration is fitted, on checked arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from .._base.arrays import Floats, Ints
from ..stats._fitting import fit_many, fit_softmax
from ..stats._softmax import take
from ._bins import totals
from ._maps import Isotonic, Scaling, floored_log, zero_floor
from ._scaling import FLAT, ScalingLoss, Singles, fit_sharpness, single_logs

_BIAS_SD = 0.7
_SCALE_SD = 0.15


@dataclass(frozen=True)
class Labelled:
    """Probabilities with their true classes and weights, and what several methods derive from them."""

    probs: Floats
    y: Ints
    weights: Floats

    def __getitem__(self, rows: Ints) -> "Labelled":
        return Labelled(take(self.probs, rows), self.y[rows], self.weights[rows])

    @property
    def n_classes(self) -> int:
        return int(self.probs.shape[1])

    @cached_property
    def floor(self) -> float:
        return zero_floor(self.probs)

    @cached_property
    def logs(self) -> Floats:
        return floored_log(self.probs, self.floor)

    @cached_property
    def single_logs(self) -> Singles:
        return single_logs(self.probs, self.floor)

    @cached_property
    def sharpness(self) -> float:
        """The inverse of the best temperature. It stays positive, so the top class never changes."""
        return fit_sharpness(self.single_logs, self.y, self.weights)


def fit_temperature(data: Labelled) -> Scaling:
    return Scaling(floor=data.floor, scale=np.full(data.n_classes, data.sharpness), bias=np.zeros(data.n_classes))


def fit_platt(data: Labelled) -> Scaling:
    shift = np.broadcast_to([0.0, 1.0], data.logs.shape)
    slope, bias = fit_softmax([data.logs, shift], data.y, data.weights, [1, 0], FLAT)
    return Scaling(floor=data.floor, scale=np.full(2, slope), bias=np.array([0, bias]))


def fit_beta(data: Labelled) -> Scaling:
    """Beta calibration. A negative shape would make the map fall, so it is set to 0 and the rest refitted."""
    shift = np.broadcast_to([0.0, 1.0], data.logs.shape)
    free, scale = [0, 1], np.zeros(2)
    while True:
        terms = [*(data.logs * np.eye(2)[k] for k in free), shift]
        *shapes, bias = fit_softmax(terms, data.y, data.weights, [1] * len(free) + [0], FLAT)
        if min(shapes, default=0) >= 0:
            scale[free] = shapes
            return Scaling(floor=data.floor, scale=scale, bias=np.array([0, bias]))
        del free[int(np.argmin(shapes))]


def fit_isotonic(data: Labelled) -> Isotonic:
    """Isotonic regression, with each step shrunk to its centre and the steps joined by straight lines.

    Half an imaginary row of the opposite outcome at each end keeps the curve off 0 and 1.
    """
    moment, hits, mass = _runs(data if data.weights.all() else data[np.flatnonzero(data.weights)])
    steps = isotonic_regression(hits / mass, weights=mass).blocks[:-1]
    moment, hits, mass = (np.add.reduceat(values, steps) for values in (moment, hits, mass))
    padded = mass.copy()
    padded[0] += 0.5
    padded[-1] += 0.5
    hits[0] += 0.5
    curve = isotonic_regression(hits / padded, weights=padded)
    starts = curve.blocks[:-1]
    knots, first = np.unique(np.add.reduceat(moment, starts) / np.add.reduceat(mass, starts), return_index=True)
    return Isotonic(knots=knots, values=np.clip(curve.x[starts][first], 1e-15, 1 - 1e-15))


def _runs(data: Labelled) -> tuple[Floats, Floats, Floats]:
    """The weighted sum of scores, of hits and of rows, in rising runs that each start at a score with a hit.

    A rising curve would pool the misses that follow a hit with it anyway, so most scores only need sorting.
    """
    binary = data.n_classes == 2
    scores = np.round(data.probs[:, 1] if binary else data.probs.ravel(order="F"), 15)
    rows = np.flatnonzero(data.y == 1) if binary else np.arange(len(data.y))
    levels, level = np.unique(scores[rows if binary else data.y * len(rows) + rows], return_inverse=True)
    hits = totals(level, data.weights[rows])
    if data.weights.min() == data.weights.max():
        scores.sort()
        weights = np.broadcast_to(data.weights[0], scores.shape)
    else:
        order = np.argsort(scores)
        scores, weights = scores[order], data.weights[order % len(data.y)]
    starts = scores.searchsorted(levels)
    if not len(starts) or starts[0] > 0:
        starts, hits = np.append(0, starts), np.append(0.0, hits)
    return np.add.reduceat(scores * weights, starts), hits, np.add.reduceat(weights, starts)


def fit_matrix(data: Labelled, mixing_sd: float, start: Scaling | None = None) -> Scaling:
    """Vector scaling, plus a mixing matrix with prior standard deviation `mixing_sd` where that is not 0.

    Each class's scale is shrunk towards the common one, and its bias towards 0.
    """
    k = data.n_classes
    start = fit_temperature(data) if start is None else start
    loss = ScalingLoss(data.single_logs, data.y, data.weights, mixed=mixing_sd > 0)
    n_mixing = k * k if mixing_sd else 0
    common = start.scale.mean()
    mixing = np.zeros(n_mixing) if start.mixing is None else start.mixing.ravel()
    point = np.concatenate([[common], start.scale - common, start.bias, mixing])
    sd = np.repeat([FLAT, _SCALE_SD * data.sharpness, _BIAS_SD, mixing_sd], [1, k, k, n_mixing])
    point = fit_many(loss, point, loss.curvature(point), np.zeros(len(point)), sd)
    return Scaling(
        floor=data.floor,
        scale=point[0] + point[1 : k + 1],
        bias=point[k + 1 : 2 * k + 1],
        mixing=point[2 * k + 1 :].reshape(k, k) if mixing_sd else None,
    )
