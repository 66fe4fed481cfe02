"""Multicalibration: calibrate within every group that trees over the features can describe."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator
from scipy import optimize, special
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._base.arrays import Bools, Floats, Ints, as_labels
from .._base.options import as_whole
from .._base.stored import Stored, require
from ..stats._folds import assign_folds
from ..stats._forest import Forest
from ..stats._trees import Effort, boost_logit, is_clear_gain, logit_loss
from ._bins import totals
from ._events import as_columns, as_seeded_clusters, as_shares
from ._features import FeatureReader
from ._scores import log_losses

# Sampling rows lets trees find a group whose errors cancel exactly over the classes.
_EFFORT = Effort(learning_rate=0.1, leaves=16, max_rounds=600, patience=15, feature_share=0.5, row_share=0.8)
_SUREST = 1e-7
_LOGIT_LIMIT = 30.0
_LEADING = 16
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class _Events:
    """The probabilities as yes-or-no forecasts, one for each (row, class), so that classes share evidence.

    Two classes need only one. Of many classes a row keeps its leading few, ties together, and the others
    form one more event, whose class is `n_classes`.
    """

    probs: Floats
    rows: Ints
    classes: Ints
    logits: Floats

    @classmethod
    def of(cls, probs: Floats) -> Self:
        n_rows, n_classes = probs.shape
        if n_classes == 2:
            rows, classes, score = np.arange(n_rows), np.ones(n_rows, np.int64), probs[:, 1]
        else:
            kept = _leading(probs)
            rows, classes = np.nonzero(np.column_stack([kept, ~kept.all(axis=1)]))
            score = np.column_stack([probs, probs.sum(axis=1, where=~kept)])[rows, classes]
        return cls(probs, rows, classes, special.logit(score.clip(_SUREST, 1 - _SUREST)))

    def inputs(self, features: Floats) -> Floats:
        """What the trees see: the features, the logit and the class."""
        # Rounding keeps the last bit of a logarithm, which varies among machines, from choosing a branch.
        return np.column_stack([features[self.rows], self.logits.round(9), self.classes])

    def outcomes(self, labels: Ints) -> Floats:
        own = _leading(self.probs)[np.arange(len(labels)), labels]
        return np.asarray(np.where(own, labels, self.probs.shape[1])[self.rows] == self.classes, np.float64)

    def probabilities(self, logits: Floats) -> Floats:
        """Turn new logits of the events back into rows that sum to 1."""
        logits = logits.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT)
        n_rows, n_classes = self.probs.shape
        if n_classes == 2:
            return np.asarray(special.expit(np.column_stack([-logits, logits])))
        table = np.zeros((n_rows, n_classes + 1))
        table[self.rows, self.classes] = special.expit(logits)
        table /= totals(self.rows, table[self.rows, self.classes], n_rows)[:, None]
        if n_classes <= _LEADING:
            return table[:, :-1]
        others = np.where(_leading(self.probs), 0, self.probs + 1e-12)
        return np.asarray(table[:, :-1] + table[:, -1:] * others / others.sum(axis=1, keepdims=True))


def _leading(probs: Floats) -> Bools:
    if probs.shape[1] <= _LEADING:
        return np.ones(probs.shape, bool)
    return np.asarray(probs > np.partition(probs, -_LEADING, axis=1)[:, [-_LEADING]])


class MulticalibrationMap(Stored):
    """A class gets the logit slope * logit + shift + forest(features, logit, class); rows then sum to 1."""

    kind: Literal["multicalibration"] = "multicalibration"
    n_classes: int = Field(ge=2)
    slope: float = Field(ge=0, le=100)
    shift: float = Field(ge=-100, le=100)
    forest: Forest

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.forest.n_features >= 2, "the forest must take the logit and the class")
        return self

    @property
    def n_features(self) -> int:
        return self.forest.n_features - 2

    @property
    def is_identity(self) -> bool:
        """Whether the fit found nothing to repair."""
        return self.slope == 1 and self.shift == 0 and self.forest.n_trees == 0

    def transform(self, probs: Floats, features: Floats) -> Floats:
        """Map (n, classes) probabilities, given (n, features) with NaN for gaps and unseen levels."""
        if self.is_identity:
            return probs
        result = np.empty(probs.shape)
        for start in range(0, len(probs), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            events = _Events.of(probs[rows])
            correction = self.forest.predict(events.inputs(features[rows]))
            result[rows] = events.probabilities(self.slope * events.logits + self.shift + correction)
        return result


def fit_multicalibration(
    probs: Floats,
    labels: Ints,
    features: Floats,
    categorical: Sequence[bool],
    weights: Floats,
    clusters: Ints,
    n_folds: int = 5,
    seed: int = 0,
) -> tuple[MulticalibrationMap, Floats]:
    """Fit on unchecked arrays; return the map and probabilities whose trees did not see their own row."""
    events = _Events.of(probs)
    outcome, event_weights = events.outcomes(labels), weights[events.rows]
    slope, shift, best = 1.0, 0.0, probs

    def gains(logits: Floats) -> Floats:
        return log_losses(labels, best) - log_losses(labels, events.probabilities(logits))

    line = _fit_line(events.logits, outcome, event_weights / weights.mean())
    # Two numbers fitted in sample gain about one nat by chance, which this margin covers.
    if is_clear_gain(gains(line[0] * events.logits + line[1]), weights, clusters, errors=1.5):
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
        effort=_EFFORT,
        # What a group gives one class it takes from another, which shows only after a split on the class.
        favour=[1.0] * (features.shape[1] + 1) + [10.0],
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


class Multicalibration(BaseEstimator):  # type: ignore[misc]
    """Repair probabilities within groups of the features, for any number of classes.

    After a shift and a scale of the logit, boosted trees over the features, the logit and the class look
    for groups whose residuals are not zero, and correct them (Hebert-Johnson et al. 2018; the use of
    gradient boosting follows MCGrad, Tax et al. 2025). Cross-validation by cluster decides when to stop.
    A step without a clear gain is left out, so multicalibrated scores usually come back unchanged.

    Args:
        seed: Deals the folds.

    >>> group = ["a"] * 200 + ["b"] * 200
    >>> y = [1, 1, 1, 1, 0] * 40 + [0, 0, 0, 0, 1] * 40
    >>> fitted = Multicalibration().fit([0.5] * 400, y, group)
    >>> fitted.predict_proba([0.5, 0.5], ["a", "b"]).round(1)
    array([[0.2, 0.8],
           [0.8, 0.2]])
    """

    def __init__(self, *, seed: int = 0) -> None:
        self.seed = seed

    def fit(
        self,
        probs: ArrayLike,
        y: ArrayLike,
        features: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
    ) -> Self:
        """Learn the repair.

        Args:
            probs: (n, classes) probabilities, or (n,) for class 1 of two.
            y: (n,) class indices.
            features: A data frame or an (n, features) matrix. Text columns are categories, and gaps are allowed.
            sample_weight: (n,) weights. Only their ratios matter.
            clusters: (n,) ids. Rows that share one stay in one fold.
        """
        seed = as_whole(self.seed, "seed")
        matrix = as_columns(probs)
        labels = as_labels(y, len(matrix), matrix.shape[1], "y")
        reader, table = FeatureReader.learn(features, len(matrix))
        weights = as_shares(sample_weight, len(matrix))
        units = as_seeded_clusters(clusters, labels, matrix, weights, np.nan_to_num(table, nan=np.inf))
        self._map, _ = fit_multicalibration(matrix, labels, table, reader.categorical, weights, units, seed=seed)
        self._reader, self.classes_ = reader, np.arange(matrix.shape[1])
        return self

    def predict_proba(self, probs: ArrayLike, features: ArrayLike) -> Floats:
        """Return (n, classes) repaired probabilities. A level that the fit did not see counts as a gap."""
        check_is_fitted(self, "classes_")
        matrix = as_columns(probs, n_classes=len(self.classes_))
        return self._map.transform(matrix, self._reader.read(features, len(matrix)))

    def predict(self, probs: ArrayLike, features: ArrayLike) -> Ints:
        """Return the index of the most probable class after the repair."""
        return np.asarray(self.predict_proba(probs, features).argmax(axis=1))
