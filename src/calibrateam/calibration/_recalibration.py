"""Fitting each recalibration on checked arrays, and choosing among them out of sample.

Exponentials take most of the time of temperature, vector and matrix scaling, and NumPy's are several times quicker
in single precision. So their rows are worked on in single precision, in blocks that fit the cache, and the blocks'
results are added in double.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from .._base.arrays import Bools, Floats, Ints
from ..stats._bins import totals
from ..stats._cluster_intervals import effective_count
from ..stats._fitting import fit_many, fit_softmax, label_smoothing
from ..stats._intervals import ClusterSample
from ..stats._softmax import blocks, softmax, take
from ._maps import Isotonic, Recalibration, Scaling, Unchanged, floored_log, standardised, zero_floor
from ._scores import log_losses

_BIAS_SD = 0.7
_SCALE_SD = 0.15

MAX_MIXED_CLASSES = 100
"""With more classes than this, the choice leaves out the methods whose cost grows fastest with them."""

_MIXING_SDS = (0.06, 0.15, 0.3, 0.6, 1.5)
_ENOUGH_CLUSTERS = 30_000
_TEMPERATURE_SD = 0.5
_SHIFT_SD = 2.0
"""In log odds. It lets a changed base rate through, but not a few rows that happen to share a class."""
_LEAST_SHARE = 0.02
_LOOSER_PRIOR_COSTS = 2.0
"""The summed log loss that each looser prior of matrix scaling must save."""
_IMPUTED_SAY = 0.3
"""An imputed label has no noise and echoes the model that made it, so in a test it counts for this much of a truth."""
_FEWEST_FOR_ISOTONIC = 200
_NEGLIGIBLE_CHANGE = 0.01
"""An unproven recalibration that expects to save less than this share of the log loss is left out."""

Singles: TypeAlias = NDArray[np.float32]

_FLAT_SD = 100.0
"""The standard deviation of a prior that only settles what the data leaves open."""

_LEAST_INVERSE_TEMPERATURE = 1e-6
_WARM_UP_ROWS = 50_000
_NEGLIGIBLE = -60.0
"""Scores further below a row's top are raised to this, since subnormal numbers are slow."""


@dataclass(frozen=True)
class Labelled:
    """Probabilities with their true classes and weights, and what several methods derive from them."""

    probs: Floats
    y: Ints
    weights: Floats
    temperature_sd: float | None = None
    """Of a normal prior on the log of the temperature, about 0. None leaves the temperature to the data alone."""

    def __getitem__(self, rows: Ints) -> "Labelled":
        return Labelled(take(self.probs, rows), self.y[rows], self.weights[rows], self.temperature_sd)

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
    def inverse_temperature(self) -> float:
        """The inverse of the best temperature. It stays positive, so the top class never changes."""
        return fit_inverse_temperature(self.single_logs, self.y, self.weights, self.temperature_sd)


def fit_temperature(data: Labelled) -> Scaling:
    return Scaling(
        floor=data.floor, scale=np.full(data.n_classes, data.inverse_temperature), bias=np.zeros(data.n_classes)
    )


def _binary_prior(data: Labelled, n_slopes: int) -> tuple[list[float], list[float]]:
    """The means and standard deviations of some slopes and a shift. They are flat unless the temperature's is not."""
    if data.temperature_sd is None:
        return [1.0] * n_slopes + [0], [_FLAT_SD] * (n_slopes + 1)
    slope = data.inverse_temperature
    return [slope] * n_slopes + [0], [data.temperature_sd * max(slope, 1)] * n_slopes + [_SHIFT_SD]


def fit_platt(data: Labelled) -> Scaling:
    shift = np.broadcast_to([0.0, 1.0], data.logs.shape)
    slope, bias = fit_softmax([data.logs, shift], data.y, data.weights, *_binary_prior(data, 1))
    return Scaling(floor=data.floor, scale=np.full(2, slope), bias=np.array([0, bias]))


def fit_beta(data: Labelled) -> Scaling:
    """Beta calibration. A negative shape would make the map fall, so it is set to 0 and the rest refitted."""
    shift = np.broadcast_to([0.0, 1.0], data.logs.shape)
    free, scale = [0, 1], np.zeros(2)
    while True:
        terms = [*(data.logs * np.eye(2)[k] for k in free), shift]
        *shapes, bias = fit_softmax(terms, data.y, data.weights, *_binary_prior(data, len(free)))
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
    sd = np.repeat([_FLAT_SD, _SCALE_SD * data.inverse_temperature, _BIAS_SD, mixing_sd], [1, k, k, n_mixing])
    mean = np.zeros(len(point))
    if data.temperature_sd is not None:
        mean[0], sd[0] = data.inverse_temperature, data.temperature_sd * data.inverse_temperature
    point = fit_many(loss, point, loss.curvature(point), mean, sd)
    return Scaling(
        floor=data.floor,
        scale=point[0] + point[1 : k + 1],
        bias=point[k + 1 : 2 * k + 1],
        mixing=point[2 * k + 1 :].reshape(k, k) if mixing_sd else None,
    )


@dataclass(frozen=True)
class ChosenRecalibration:
    """The chosen recalibration, fitted on all rows, and the cross-validation behind it."""

    method: str
    recalibration: Recalibration
    held_out: Floats
    """Each row's probabilities from the chosen method fitted on the other folds."""
    log_loss: dict[str, float]
    """Each method's log loss on the folds that tested it. The winner's is optimistic, as it was chosen by it."""


@dataclass(frozen=True)
class _CrossValidated:
    fit: Callable[[Labelled], Recalibration]
    maps: list[Recalibration]
    losses: Floats
    """Weighted, so that the plain mean is the weighted mean."""


class _CrossValidation:
    """Every fold tests the methods, unless the first few already hold plenty of clusters."""

    def __init__(self, data: Labelled, folds: Ints, clusters: Ints, judging: Floats | None = None) -> None:
        """`judging` weighs the rows as tests, where that differs from their weights in a fit."""
        self._judging = data.weights if judging is None else judging
        self._data, self._folds, self._names = data, folds, np.unique(folds)
        self._tests: list[Ints] = []
        n_clusters = 0.0
        for fold in self._names:
            if n_clusters < _ENOUGH_CLUSTERS:
                self._tests.append(np.flatnonzero(folds == fold))
                if (weights := data.weights[self._tests[-1]]).any():
                    codes = np.unique(clusters[self._tests[-1]], return_inverse=True)[1]
                    n_clusters += effective_count(totals(codes, weights))
        self._trains = [self._without(fold) for fold in self._names[: len(self._tests)]]
        self.test_rows = np.concatenate(self._tests)

    def _without(self, fold: int) -> Labelled:
        return self._data[np.flatnonzero(self._folds != fold)]

    def run(self, fit: Callable[[Labelled], Recalibration], maps: list[Recalibration] | None = None) -> _CrossValidated:
        maps = maps or [fit(train) for train in self._trains]
        losses = [
            log_losses(self._data.y[rows], fitted.transform(take(self._data.probs, rows)))
            for rows, fitted in zip(self._tests, maps, strict=True)
        ]
        weights = self._judging[self.test_rows]
        return _CrossValidated(fit, maps, np.concatenate(losses) * weights / weights.mean())

    def run_matrix(self, mixing_sd: float, after: _CrossValidated | None = None) -> _CrossValidated:
        """Each fold starts from its own earlier fit, so it owes nothing to the rows that test it."""
        starts = [each for each in after.maps if isinstance(each, Scaling)] if after else [None] * len(self._trains)
        maps = [fit_matrix(train, mixing_sd, start) for train, start in zip(self._trains, starts, strict=True)]
        return self.run(partial(fit_matrix, mixing_sd=mixing_sd, start=maps[0]), [*maps])

    def best_matrix(self, vector: _CrossValidated, least_gain: float = 0) -> _CrossValidated:
        """Matrix scaling with an ever looser prior, for as long as that lowers the mean loss by over `least_gain`."""
        best = self.run_matrix(_MIXING_SDS[0], vector)
        for sd in _MIXING_SDS[1:] if best.losses.mean() < vector.losses.mean() else ():
            candidate = self.run_matrix(sd, best)
            if candidate.losses.mean() >= best.losses.mean() - least_gain:
                break
            best = candidate
        return best

    def predict(self, candidate: _CrossValidated) -> Floats:
        """Every row's probabilities, from a fit to the other folds."""
        held_out = np.empty(self._data.probs.shape, order="F")
        for at, fold in enumerate(self._names):
            fitted = candidate.maps[at] if at < len(candidate.maps) else candidate.fit(self._without(fold))
            rows = np.flatnonzero(self._folds == fold)
            held_out[rows] = fitted.transform(take(self._data.probs, rows))
        return held_out


def choose_matrix(data: Labelled, folds: Ints, clusters: Ints) -> Recalibration:
    """Matrix scaling, with the strength of its prior chosen by cross-validation."""
    if len(np.unique(folds)) < 2:
        return fit_matrix(data, _MIXING_SDS[0])
    validation = _CrossValidation(data, folds, clusters)
    return validation.best_matrix(validation.run_matrix(0)).fit(data)


def choose_recalibration(data: Labelled, folds: Ints, clusters: Ints) -> ChosenRecalibration:
    """Try every method from the simplest up; one takes over only if it wins by a standard error.

    The order of rows reaches the last digits of single precision, so give them in one that depends on content.
    """
    if len(np.unique(folds[data.weights > 0])) < 2:
        return ChosenRecalibration("none", Unchanged(), np.asfortranarray(data.probs), {})
    validation = _CrossValidation(data, folds, clusters)
    candidates = {"none": validation.run(lambda _: Unchanged()), "temperature": validation.run(fit_temperature)}
    if data.n_classes == 2:
        candidates |= {"platt": validation.run(fit_platt), "beta": validation.run(fit_beta)}
    else:
        candidates["vector"] = validation.run_matrix(0)
    if data.n_classes <= MAX_MIXED_CLASSES:
        if data.n_classes > 2:
            candidates["matrix"] = validation.best_matrix(candidates["vector"])
        candidates["isotonic"] = validation.run(fit_isotonic)

    sample, method = ClusterSample(clusters[validation.test_rows]), "none"
    for name, candidate in candidates.items():
        gains = candidates[method].losses - candidate.losses
        if gains.mean() > sample.standard_error(gains) + 1e-9:
            method = name
    chosen = candidates[method]
    log_loss = {name: float(candidate.losses.mean()) for name, candidate in candidates.items()}
    return ChosenRecalibration(method, chosen.fit(data), validation.predict(chosen), log_loss)


def blend_recalibrations(
    data: Labelled, folds: Ints, clusters: Ints, imputed: Bools | None = None
) -> ChosenRecalibration:
    """Average the scalings in log odds, each weighted by prior * exp(-its summed held-out log loss).

    This is what a team uses. Thin data cannot tell the methods apart, and then gets the simple ones, whose own priors
    pull them towards the scores as logged. Ample data puts all the weight on the best. Isotonic regression is no
    scaling, and takes over only if it wins by two standard errors. The method is named after the heaviest.
    """
    if len(np.unique(folds[data.weights > 0])) < 2:
        return ChosenRecalibration("none", Unchanged(), np.asfortranarray(data.probs), {})
    data, k = replace(data, temperature_sd=_TEMPERATURE_SD), data.n_classes
    judging = data.weights if imputed is None else data.weights * np.where(imputed, _IMPUTED_SAY, 1)
    validation = _CrossValidation(data, folds, clusters, judging)
    mass = float(judging[validation.test_rows].sum())
    temperature, vector = validation.run(fit_temperature), validation.run_matrix(0)
    candidates = [("temperature", 0.45, temperature), ("vector" if k > 2 else "beta", 0.45, vector)]
    if k == 2:
        candidates += [("platt", 0.07, validation.run(fit_platt)), ("beta", 0.03, validation.run(fit_beta))]
    elif k <= MAX_MIXED_CLASSES:
        candidates.append(("matrix", 0.1, validation.best_matrix(vector, _LOOSER_PRIOR_COSTS / mass)))
    shares = softmax(np.array([[np.log(prior) - mass * each.losses.mean() for _, prior, each in candidates]]))[0]
    kept = np.flatnonzero(shares >= _LEAST_SHARE)
    parts, shares = [candidates[at][2] for at in kept], shares[kept] / shares[kept].sum()

    def averaged(scalings: Iterable[Recalibration]) -> Scaling:
        return Scaling.average(cast("list[Scaling]", list(scalings)), shares)

    by_fold: list[Recalibration] = [averaged(maps) for maps in zip(*(part.maps for part in parts), strict=True)]
    best = validation.run(lambda rows: averaged(part.fit(rows) for part in parts), by_fold)
    method, sample = candidates[kept[shares.argmax()]][0], ClusterSample(clusters[validation.test_rows])

    def clearly_better(one: _CrossValidated, other: _CrossValidated) -> bool:
        gains = other.losses - one.losses
        return bool(gains.mean() > 2 * sample.standard_error(gains) + 1e-9)

    if (
        k <= MAX_MIXED_CLASSES
        and mass >= _FEWEST_FOR_ISOTONIC
        and clearly_better(steps := validation.run(fit_isotonic), best)
    ):
        method, best = "isotonic", steps
    recalibration, logged = best.fit(data), validation.run(lambda _: Unchanged())
    if (
        not clearly_better(best, logged)
        and _divergence(recalibration, data) < _NEGLIGIBLE_CHANGE * logged.losses.mean()
    ):
        return ChosenRecalibration("none", Unchanged(), np.asfortranarray(data.probs), {})
    return ChosenRecalibration(method, recalibration, validation.predict(best), {})


def _divergence(recalibration: Recalibration, data: Labelled) -> float:
    """The log loss that a recalibration expects to save: its mean Kullback-Leibler divergence from the scores."""
    probs = recalibration.transform(data.probs)
    return float(np.average((probs * (floored_log(probs, data.floor) - data.logs)).sum(axis=1), weights=data.weights))


def single_logs(probs: Floats, floor: float) -> Singles:
    """(classes, rows) log probabilities."""
    logs: Singles = probs.T.astype(np.float32, order="C")
    logs.clip(floor, np.inf, out=logs)
    return np.log(logs, out=logs)


def _exp(below_top: Singles) -> Singles:
    raised: Singles = below_top.clip(_NEGLIGIBLE, np.inf)
    return np.exp(raised, out=raised)


def fit_inverse_temperature(logs: Singles, y: Ints, weights: Floats, log_sd: float | None = None) -> float:
    """The positive b that makes softmax(b * logs) likeliest, by Halley's method within a bracket.

    With `log_sd`, log b has a normal prior about 0. SciPy's `brentq` takes 3 to 9 times as long, and its own Halley's
    method keeps no bracket.
    """
    point, tolerance = 1.0, 1e-3
    if len(y) > 4 * _WARM_UP_ROWS:
        # The error left by a step is about its cube, so after a warm-up one pass over the rows is enough.
        some = slice(None, None, len(y) // _WARM_UP_ROWS)
        point, tolerance = fit_inverse_temperature(np.ascontiguousarray(logs[:, some]), y[some], weights[some]), 0.015
    low, high = 0.0, np.inf
    for _ in range(100):
        slope, curvature, third = temperature_derivatives(logs, y, weights, point)
        slope, curvature = slope + (point - 1) / _FLAT_SD**2, max(curvature, 0) + 1 / _FLAT_SD**2
        if log_sd is not None:
            slope, curvature = slope + np.log(point) / point / log_sd**2, curvature + 1 / (point * log_sd) ** 2
        low, high = (low, point) if slope > 0 else (point, high)
        step = slope / curvature / float(np.clip(1 - slope * third / (2 * curvature**2), 0.5, 2))
        if abs(step) <= tolerance * point or high <= _LEAST_INVERSE_TEMPERATURE or high - low < 1e-6 * point:
            return max(float(np.clip(point - step, low, high)), _LEAST_INVERSE_TEMPERATURE)
        point = min(point - step, 10 * point)
        if not low < point < high:
            point = (low * high) ** 0.5 if low else high / 10
    return point


def temperature_derivatives(logs: Singles, y: Ints, weights: Floats, at: float) -> tuple[float, float, float]:
    """The first three derivatives in b of the summed log loss of softmax(b * logs)."""
    smoothing, sums = label_smoothing(weights), np.zeros(3)
    for rows in blocks(len(y), len(logs)):
        gaps = logs[:, rows] - logs[:, rows].max(axis=0)
        terms = _exp(float(at) * gaps)
        total = terms.sum(axis=0).astype(np.float64)
        mean, second, third = (np.multiply(terms, gaps, out=terms).sum(axis=0) / total for _ in range(3))
        of_truth = gaps.take(y[rows] * len(total) + np.arange(len(total))).astype(np.float64)
        observed = of_truth + smoothing * (gaps.sum(axis=0) / len(logs) - of_truth)
        variance = second - mean * mean
        sums += [weights[rows] @ each for each in (mean - observed, variance, third - mean * (2 * variance + second))]
    return float(sums[0]), float(sums[1]), float(sums[2])


@dataclass(frozen=True)
class _ScalingBlock:
    logs: Singles
    standard_logs: Singles
    weights: Singles
    targets: Singles


class ScalingLoss:
    """The summed log loss of vector or matrix scaling.

    A point is the common scale, each class's departure from it, each class's bias and, with `mixed`, the
    flattened mixing matrix.
    """

    def __init__(self, logs: Singles, y: Ints, weights: Floats, *, mixed: bool) -> None:
        k, smoothing = len(logs), label_smoothing(weights)
        self._blocks = []
        for rows in blocks(len(y), k):
            block, mass = np.ascontiguousarray(logs[:, rows]), weights[rows].astype(np.float32)
            targets = np.full(block.shape, smoothing / k, np.float32)
            targets[y[rows], np.arange(len(mass))] += 1 - smoothing
            self._blocks.append(
                _ScalingBlock(block, standardised(block.T).T if mixed else block[:0], mass, targets * mass)
            )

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
            gradient += _by_parameter(errors, block.logs, block.standard_logs)
        return loss, gradient

    def curvature(self, point: Floats) -> Floats:
        """A guess at the second derivative in each parameter."""
        curvature = np.zeros(len(point))
        for block in self._blocks:
            probs = _exp(_scores(block, point))
            probs /= probs.sum(axis=0)
            curvature += _by_parameter(probs * (1 - probs) * block.weights, block.logs**2, block.standard_logs**2)
        return curvature


def _scores(block: _ScalingBlock, point: Floats) -> Singles:
    """Each class's score, less the row's highest."""
    k = len(block.logs)
    scores: Singles = block.logs * (point[0] + point[1 : k + 1, None]).astype(np.float32)
    scores += point[k + 1 : 2 * k + 1, None].astype(np.float32)
    if len(block.standard_logs):
        scores += point[2 * k + 1 :].reshape(k, k).T.astype(np.float32) @ block.standard_logs
    scores -= scores.max(axis=0)
    return scores


def _by_parameter(values: Singles, logs: Singles, standard_logs: Singles) -> Singles:
    by_scale = np.einsum("kn,kn->k", values, logs)
    return np.concatenate([[by_scale.sum()], by_scale, values.sum(axis=1), (standard_logs @ values.T).ravel()])
