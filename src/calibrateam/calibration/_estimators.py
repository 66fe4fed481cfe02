"""Recalibrators in scikit-learn's manner."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._base.arrays import Floats, Ints, as_labels, as_weights
from .._base.errors import InputError
from .._base.options import as_whole
from ..stats._cluster_intervals import effective_count
from ..stats._folds import assign_folds, rank_rows
from ._inputs import FeatureReader, as_clusters, as_columns, as_seeded_clusters, as_shares
from ._maps import Recalibration
from ._multicalibration import fit_multicalibration
from ._recalibration import (
    Labelled,
    choose_matrix,
    choose_recalibration,
    fit_beta,
    fit_isotonic,
    fit_matrix,
    fit_platt,
    fit_temperature,
)

_FOLDS = 5
_MOST_COUNT = 1e9


class _Recalibrator(BaseEstimator):  # type: ignore[misc]
    def fit(
        self,
        probs: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
    ) -> Self:
        """Learn the recalibration.

        Args:
            probs: (n, classes) probabilities, or (n,) probabilities of class 1.
            y: (n,) true classes, as column indices.
            sample_weight: (n,) how many rows each row stands for. Small weights, such as shares that sum
                to 1, count by their ratios alone.
            clusters: (n,) rows that share a value stay in one fold wherever the method cross-validates.
        """
        matrix = as_columns(probs)
        n_rows, n_classes = matrix.shape
        data = Labelled(matrix, as_labels(y, n_rows, n_classes, "y"), _as_counts(sample_weight, n_rows))
        units = None if clusters is None else as_clusters(clusters, n_rows)
        if not data.weights.all():
            used = np.flatnonzero(data.weights)
            data, units = data[used], None if units is None else units[used]
        self._map = self._fit(data, units)
        self.classes_ = np.arange(n_classes)
        return self

    def _fit(self, data: Labelled, clusters: Ints | None) -> Recalibration:
        raise NotImplementedError

    def predict_proba(self, probs: ArrayLike) -> Floats:
        """Recalibrated probabilities, always (n, classes)."""
        check_is_fitted(self, "classes_")
        return self._map.transform(as_columns(probs, n_classes=len(self.classes_)))

    def predict(self, probs: ArrayLike) -> Ints:
        """The most probable class after recalibration."""
        return np.asarray(self.predict_proba(probs).argmax(axis=1))


def _as_counts(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Weights as numbers of rows. Those that add up to fewer rows than they are worth are scaled up to that."""
    weights = as_weights(sample_weight, n_rows)
    if sample_weight is None:
        return weights
    largest = float(weights.max())
    shares = weights / largest
    total = float(shares.sum())
    return shares * max(effective_count(shares) / total, min(largest, _MOST_COUNT / total))


def _content(data: Labelled) -> Ints:
    """A key to sort the rows by, so that the order they came in cannot reach even the rounding of a fit."""
    return rank_rows(data.probs, data.y, data.weights)


def _folded(data: Labelled, clusters: Ints | None, seed: int) -> tuple[Labelled, Ints, Ints]:
    """Sort the rows and deal them into folds: (rows, folds, clusters)."""
    units = as_seeded_clusters(clusters, data.probs, data.y, data.weights)
    order = np.argsort(units) if clusters is None else np.lexsort((_content(data), units))
    return data[order], assign_folds(units[order], _FOLDS, as_whole(seed, "seed")), units[order]


def _two_classes(data: Labelled, method: str) -> Labelled:
    if data.n_classes != 2:
        raise InputError(f"{method} is for two classes, and probs has {data.n_classes}. Use VectorScaling.")
    return data


class TemperatureScaling(_Recalibrator):
    """softmax(log p / T), with one temperature T (Guo et al. 2017). The top class never changes.

    Attributes:
        temperature_: Above 1, the scores were too confident.

    >>> probs, y = [[0.99, 0.01]] * 400, [0, 0, 0, 1] * 100
    >>> TemperatureScaling().fit(probs, y).predict_proba([[0.99, 0.01]]).round(2)
    array([[0.75, 0.25]])
    """

    def _fit(self, data: Labelled, clusters: Ints | None) -> Recalibration:
        self.temperature_ = 1 / data.inverse_temperature
        return fit_temperature(data)


class PlattScaling(_Recalibrator):
    """sigmoid(a * logit p + b), for two classes (Platt 1999). It repairs a shift that no temperature can.

    >>> probs, y = [0.5] * 200 + [0.9] * 200, [0, 0, 0, 1] * 50 + [0, 1] * 100
    >>> PlattScaling().fit(probs, y).predict_proba([0.5, 0.9])[:, 1].round(2)
    array([0.25, 0.5 ])
    """

    def _fit(self, data: Labelled, clusters: Ints | None) -> Recalibration:
        return fit_platt(_two_classes(data, "PlattScaling"))


class BetaCalibration(_Recalibrator):
    """sigmoid(a * log p - b * log(1 - p) + c) with a, b >= 0, for two classes (Kull et al. 2017).

    >>> probs, y = [0.5] * 200 + [0.9] * 200, [0, 0, 0, 1] * 50 + [0, 1] * 100
    >>> BetaCalibration().fit(probs, y).predict_proba([0.5, 0.9])[:, 1].round(2)
    array([0.25, 0.5 ])
    """

    def _fit(self, data: Labelled, clusters: Ints | None) -> Recalibration:
        return fit_beta(_two_classes(data, "BetaCalibration"))


class IsotonicCalibration(_Recalibrator):
    """The best rising curve from score to frequency, joined through the centres of its steps.

    With more than two classes, one curve serves them all and each row is renormalised, so the top class
    never changes. The result is never exactly 0 or 1.

    >>> probs, y = [0.5] * 200 + [0.9] * 200, [0, 0, 0, 1] * 50 + [0, 1] * 100
    >>> IsotonicCalibration().fit(probs, y).predict_proba([0.5, 0.9])[:, 1].round(2)
    array([0.25, 0.5 ])
    """

    def _fit(self, data: Labelled, clusters: Ints | None) -> Recalibration:
        return fit_isotonic(data)


class VectorScaling(_Recalibrator):
    """softmax(a_k * log p_k + b_k), with each a_k shrunk towards a common value and each b_k towards 0.

    >>> probs, y = [[0.5, 0.3, 0.2]] * 1000, [0, 1, 1, 1, 2] * 200
    >>> VectorScaling().fit(probs, y).predict([[0.5, 0.3, 0.2]])
    array([1])
    """

    def _fit(self, data: Labelled, clusters: Ints | None) -> Recalibration:
        return fit_matrix(data[np.argsort(_content(data))], 0)


class MatrixScaling(_Recalibrator):
    """Vector scaling plus z @ W, so that one class's score can speak for another.

    z is the row's log probabilities, centred and divided by their spread. W is shrunk towards 0, with a
    strength chosen by cross-validation.

    Args:
        seed: Deals the folds.

    >>> probs, y = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]] * 50, [1, 2, 0] * 50
    >>> MatrixScaling().fit(probs, y).predict(probs[:3])
    array([1, 2, 0])
    """

    def __init__(self, *, seed: int = 0) -> None:
        self.seed = seed

    def _fit(self, data: Labelled, clusters: Ints | None) -> Recalibration:
        return choose_matrix(*_folded(data, clusters, self.seed))


class AutoCalibration(_Recalibrator):
    """The recalibration with the best cross-validated log loss, which may be none.

    Methods are tried from the simplest up, and one takes over only where it wins by a standard error.

    Args:
        seed: Deals the folds.

    Attributes:
        method_: "none", "temperature", "platt", "beta", "vector", "matrix" or "isotonic".

    >>> AutoCalibration().fit([0.25] * 400, [0, 0, 0, 1] * 100).method_
    'none'
    """

    def __init__(self, *, seed: int = 0) -> None:
        self.seed = seed

    def _fit(self, data: Labelled, clusters: Ints | None) -> Recalibration:
        choice = choose_recalibration(*_folded(data, clusters, self.seed))
        self.method_ = choice.method
        return choice.recalibration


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
