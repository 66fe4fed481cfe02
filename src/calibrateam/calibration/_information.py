"""Generalized calibration: does a group say anything about the label that the prediction does not?"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, sparse, special

from .._base.arrays import Floats, Ints
from .._base.options import as_level
from ..stats._cluster_intervals import effective_count, mean_interval
from ..stats._folds import assign_folds
from ._inputs import GroupsLike, as_classes, as_groups, as_seeded_clusters, as_shares
from ._scores import log_losses

_FOLDS = 5
_BLOCKS = 250
_FLIPS = 1999
_MOST_CELLS = 1_000_000
_FEWEST_CLUSTERS = 2_000
_EPSILON = 1e-6


@dataclass(frozen=True)
class GroupInformation:
    """What knowing the group adds to a recalibrated prediction.

    Attributes:
        gain, low, high: The fall in held-out log loss, in nats a row, and its interval, each at least 0.
            They describe what these rows can teach, so all are 0 when no fold finds any effect.
        baseline_loss: The log loss of the recalibrated prediction, for scale.
        p_value: For the hypothesis that the group adds nothing. It is never below 0.0005. The test is
            more sensitive than the interval: an effect can be real and too small to learn from these rows.
        significant: Whether p_value is at most 1 - level.
        count: Rows used.
    """

    gain: float
    low: float
    high: float
    baseline_loss: float
    p_value: float
    significant: bool
    count: int


def generalized_calibration(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    groups: GroupsLike,
    *,
    sample_weight: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    level: float = 0.95,
) -> GroupInformation:
    """Test P(y | prediction, group) = P(y | prediction), the second half of the teaming paper's Def. 2.2.

    The prediction is first recalibrated without the groups, by a spline in each class's logit, so that
    miscalibration which all groups share does not count. Each group then gets a shrunken bias for every
    class and a temperature. The effect is their cross-validated gain in log loss. The test is their score
    statistic, against random sign flips of whole clusters. Beyond a million probabilities, a seeded
    sample of clusters is used.

    Args:
        y_true: (n,) class indices.
        y_prob: (n, classes) probabilities, or (n,) for class 1 of two.
        groups: A column, a table of columns to intersect, or a function of `y_prob` that returns either.
        sample_weight: (n,) weights. Only their ratios matter.
        clusters: (n,) ids. Rows that share one may depend on each other.
        level: Confidence level of the interval, and 1 less the chance of a false alarm.

    >>> y = ([1] * 8 + [0] * 2) * 10 + ([1] * 2 + [0] * 8) * 10
    >>> generalized_calibration(y, [0.5] * 200, ["a"] * 100 + ["b"] * 100).significant
    True
    >>> generalized_calibration(y, [0.9] * 200, ["a", "b"] * 100).significant
    False
    """
    level = as_level(level)
    labels, probs = as_classes(y_true, y_prob)
    codes = as_groups(groups, y_prob, len(labels))[1]
    weights = as_shares(sample_weight, len(labels))
    units = as_seeded_clusters(clusters, labels, probs, codes, weights)
    return group_information(labels, probs, codes, weights, units, level)


def group_information(
    labels: Ints, probs: Floats, groups: Ints, weights: Floats, clusters: Ints, level: float = 0.95
) -> GroupInformation:
    """`generalized_calibration`, unchecked."""
    rows = np.flatnonzero(weights > 0)
    n_parts = min(-(-len(rows) * probs.shape[1] // _MOST_CELLS), len(np.unique(clusters[rows])) // _FEWEST_CLUSTERS)
    if n_parts > 1:
        rows = rows[assign_folds(clusters[rows], n_parts, seed=1) == 0]
    rows = rows[np.argsort(clusters[rows], kind="stable")]
    labels, probs, clusters = labels[rows], probs[rows], clusters[rows]
    groups = np.unique(groups[rows], return_inverse=True)[1]
    weights = weights[rows] * (effective_count(weights[rows]) / weights[rows].sum())
    n_rows, n_classes = probs.shape

    logs = np.log(probs.clip(min=_EPSILON))
    design, ridge = _spline_design(probs)
    baseline = _predict(design, _fit(design, logs, labels, weights, ridge), logs)
    logs = np.log(baseline.clip(min=1e-300))

    design = _group_design(groups, logs - (baseline * logs).sum(axis=1, keepdims=True))
    residual = weights[:, None] * ((labels[:, None] == np.arange(n_classes)) - baseline)
    blocks = assign_folds(clusters, _BLOCKS, seed=0)
    by_block = _sum_by(blocks, residual) @ design
    curvatures = _sum_by(blocks, weights[:, None] * baseline * (1 - baseline)) @ design.power(2)

    informed = baseline.copy()
    for fold in range(_FOLDS):
        held, training = blocks % _FOLDS == fold, np.flatnonzero(np.arange(_BLOCKS) % _FOLDS != fold)
        strength = _ridge_from_moments(by_block[training], curvatures[training].sum(axis=0))
        if held.any() and np.isfinite(strength):
            effects = _fit(design, logs, labels, weights * ~held, np.full(design.shape[1], strength))
            informed[held] = _predict(design, effects, logs)[held]
    losses = log_losses(labels, baseline)
    gain = mean_interval(losses - log_losses(labels, informed), weights, clusters, level)
    baseline_loss = float(np.average(losses, weights=weights))
    p_value = _sign_flip_p(by_block, curvatures.sum(axis=0)) if groups.max() > 0 else 1.0
    return GroupInformation(
        gain=max(0.0, gain.estimate) if gain else 0.0,
        low=max(0.0, gain.low) if gain else 0.0,
        high=max(0.0, gain.high) if gain else baseline_loss,
        baseline_loss=baseline_loss,
        p_value=p_value,
        significant=p_value <= 1 - level,
        count=n_rows,
    )


def _design(columns: list[Ints], values: list[Floats], width: int) -> sparse.csr_array:
    """A matrix with one row for each (row, class) pair, and one entry in it from each of the columns."""
    shape = values[0].shape
    indices = np.stack([np.broadcast_to(column, shape).ravel() for column in columns], axis=1).ravel()
    data = np.stack([value.ravel() for value in values], axis=1).ravel()
    return sparse.csr_array((data, indices, np.arange(0, len(data) + 1, len(columns))), (values[0].size, width))


def _spline_design(probs: Floats) -> tuple[sparse.csr_array, Floats]:
    """A broken line in the logit that all classes share, and a bias and a shrunken line for each."""
    n_rows, n_classes = probs.shape
    logits = special.logit(probs.clip(_EPSILON, 1 - _EPSILON))
    # Knots follow both the mass of the scores and their range, for most of many classes' scores are tiny.
    n_knots = int(np.clip(n_rows ** (1 / 3) / 2, 3, 20))
    knots = np.append(np.quantile(logits, np.linspace(0, 1, n_knots)), np.linspace(-4, 4, n_knots))
    knots = np.unique(knots.round(3))
    place = np.interp(logits, knots, np.arange(len(knots)))
    left = np.minimum(place.astype(np.int64), len(knots) - 2)
    right_share = place - left
    classes = np.arange(n_classes)
    shared, own = n_classes + left, n_classes + len(knots) * (1 + classes) + left
    ridge = np.repeat([0.01, 0.5], [n_classes + len(knots), n_classes * len(knots)])
    columns = [classes, shared, shared + 1, own, own + 1]
    return _design(columns, [np.ones_like(probs), *[1 - right_share, right_share] * 2], len(ridge)), ridge


def _group_design(groups: Ints, centred_logs: Floats) -> sparse.csr_array:
    n_classes = centred_logs.shape[1]
    first = groups[:, None] * (n_classes + 1)
    columns = [first + np.arange(n_classes), first + n_classes]
    return _design(columns, [np.ones_like(centred_logs), centred_logs / 2], first.max() + n_classes + 1)


def _sum_by(blocks: Ints, values: Floats) -> sparse.csr_array:
    """The matrix that sums a design's rows by block, each multiplied by its value."""
    return _design([blocks[:, None]], [values], _BLOCKS).T.tocsr()


def _predict(design: sparse.csr_array, effects: Floats, offset: Floats) -> Floats:
    return np.asarray(special.softmax(offset + (design @ effects).reshape(offset.shape), axis=1))


def _fit(design: sparse.csr_array, offset: Floats, labels: Ints, weights: Floats, ridge: Floats) -> Floats:
    """Ridge-penalised multinomial regression."""
    truth = np.arange(len(labels)), labels
    scale = 1 / np.sqrt(design.power(2).T @ (weights[:, None] * (np.exp(offset) + 0.01)).ravel() + ridge)

    def objective(scaled: Floats) -> tuple[float, Floats]:
        effects = scale * scaled
        errors = _predict(design, effects, offset)
        loss = ridge @ effects**2 / 2 - weights @ np.log(errors[truth].clip(min=1e-300))
        errors[truth] -= 1
        return loss, scale * (design.T @ (weights[:, None] * errors).ravel() + ridge * effects)

    options = {"maxiter": 200, "ftol": 1e-8, "gtol": 1e-2}
    return np.asarray(scale * optimize.minimize(objective, 0 * scale, jac=True, method="L-BFGS-B", options=options).x)


def _ridge_from_moments(by_block: sparse.csr_array, curvature: Floats) -> float:
    """Empirical Bayes: the noise in the scores over the spread of true effects. Infinite if there is none."""
    noise = by_block.power(2).sum()
    signal = np.square(by_block.sum(axis=0)).sum() - noise
    if signal <= 0 or curvature.sum() == 0:
        return np.inf
    return max(float(noise / curvature.sum() * (curvature @ curvature) / signal), 0.1)


def _sign_flip_p(by_block: sparse.csr_array, curvature: Floats) -> float:
    # The added 1 keeps a class that was hardly expected in a group from dominating.
    gram = (by_block.multiply(1 / (curvature + 1)) @ by_block.T).toarray()
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_FLIPS, _BLOCKS))
    flipped = ((signs @ gram) * signs).sum(axis=1)
    return float((1 + (flipped >= gram.sum() * (1 - 1e-9)).sum()) / (_FLIPS + 1))
