"""Multicalibration: calibrate within every group that trees over the features can describe."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from .._base.arrays import Floats, Ints
from ..stats._boosting import BoostingSettings, boost_logit, logit_loss
from ..stats._folds import assign_folds
from ..stats._forest import Forest
from ..stats._significance import is_clear_gain
from ._maps import ClassEvents, MulticalibrationMap
from ._scores import log_losses

# Sampling rows lets trees find a group whose errors cancel exactly over the classes.
BOOSTING = BoostingSettings(learning_rate=0.1, leaves=16, max_rounds=600, patience=15, feature_share=0.5, row_share=0.8)
FOR_LONG_LOGS = replace(BOOSTING, learning_rate=0.2, max_rounds=300, patience=10, sure_residual=0.15, final_steps=2)


def fit_multicalibration(
    probs: Floats,
    labels: Ints,
    features: Floats,
    categorical: Sequence[bool],
    weights: Floats,
    clusters: Ints,
    n_folds: int = 5,
    seed: int = 0,
    boosting: BoostingSettings = BOOSTING,
) -> tuple[MulticalibrationMap, Floats]:
    """Fit on unchecked arrays; return the map and probabilities whose trees did not see their own row."""
    events = ClassEvents.of(probs)
    outcome, event_weights = events.outcomes(labels), weights[events.rows]
    slope, shift, best = 1.0, 0.0, probs

    def gains(logits: Floats) -> Floats:
        return log_losses(labels, best) - log_losses(labels, events.probabilities(logits))

    line = _fit_line(events.logits, outcome, event_weights / weights.mean())
    # Two numbers fitted in sample gain about one nat by chance, which this margin covers.
    if is_clear_gain(gains(line[0] * events.logits + line[1]), weights, clusters, z=1.5):
        slope, shift = line
        best = events.probabilities(slope * events.logits + shift)
    offset = slope * events.logits + shift
    forest, corrections = boost_logit(
        events.inputs(features),
        [*categorical, False, True],
        outcome,
        offset,
        event_weights,
        assign_folds(clusters, n_folds, seed)[events.rows],
        clusters=clusters[events.rows],
        boosting=boosting,
        # What a group gives one class it takes from another, which shows only after a split on the class.
        gain_factors=[1.0] * (features.shape[1] + 1) + [10.0],
    )
    # The trees passed their own check on the events. The rescaled rows must be better too.
    if forest.n_trees and weights @ gains(offset + corrections) > 0:
        best = events.probabilities(offset + corrections)
    else:
        forest = Forest.empty(forest.n_features)
    return MulticalibrationMap(n_classes=probs.shape[1], slope=slope, shift=shift, forest=forest), best


def _fit_line(logits: Floats, outcome: Floats, weights: Floats) -> tuple[float, float]:
    """Platt scaling, with a weak pull to the identity that keeps separable data finite."""
    order = np.lexsort((logits, outcome, weights))
    logits, outcome, weights = logits[order], outcome[order], weights[order]

    def objective(line: Floats) -> tuple[float, Floats]:
        scaled, moved = line[0] * logits + line[1], line - [1, 0]
        errors = weights * (special.expit(scaled) - outcome)
        loss = weights @ logit_loss(outcome, scaled) + moved @ moved / 8
        return float(loss), np.array([errors @ logits, errors.sum()]) + moved / 4

    fit = optimize.minimize(objective, [1, 0], jac=True, method="L-BFGS-B", bounds=[(0, 100), (-100, 100)])
    # Rounded so that noise in the last digits cannot reach the trees.
    slope, shift = fit.x.round(6).tolist()
    return slope, shift
