"""Smooth ECE: a calibration error with no bins to choose."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, optimize

from .._base.arrays import Floats
from ..stats._softmax import blocks
from ._bins import totals
from ._events import as_event, as_shares, event_blocks

_GRID = 8192
_NARROWEST = 1e-3


def smooth_ece(y_true: ArrayLike, y_prob: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Smooth ECE (Blasiok and Nakkiran 2024): the integral over t of |mean of K(t, score) * residual|.

    K is a Gaussian kernel reflected at 0 and 1. Its width is the one that equals the resulting error,
    and at least 0.001.

    Args:
        y_true: (n,) class indices.
        y_prob: (n,) probabilities of class 1, or (n, classes), which means top-label confidence.
        sample_weight: (n,) weights.

    >>> round(smooth_ece([1, 0, 0, 0], [0.75] * 4), 6)
    0.5
    """
    if sample_weight is None:
        sums, n_rows = np.zeros(_GRID), 0
        for outcome, score in event_blocks(y_true, y_prob):
            sums += _on_grid(outcome - score, score)
            n_rows += len(score)
        return _error_at_own_width(fft.dct(sums / n_rows))
    outcome, score = as_event(y_true, y_prob)
    return smooth_ece_of(outcome, score, as_shares(sample_weight, len(score)))


def smooth_ece_of(outcome: Floats, score: Floats, weights: Floats) -> float:
    """`smooth_ece` for an event, unchecked."""
    return _error_at_own_width(residual_spectrum(outcome, score, weights))


def _error_at_own_width(spectrum: Floats) -> float:
    def error(width: float) -> float:
        return float(np.abs(smoothed_gaps(spectrum, width)).sum())

    if error(_NARROWEST) <= _NARROWEST:
        return error(_NARROWEST)
    return error(optimize.brentq(lambda width: error(width) - width, _NARROWEST, 1.01, xtol=1e-9))


def residual_spectrum(outcome: Floats, score: Floats, weights: Floats) -> Floats:
    """Cosine transform of the residuals on a fine grid. The rows are read once, whatever the width."""
    sums = np.zeros(_GRID)
    for rows in blocks(len(score), 2):
        sums += _on_grid(weights[rows] * (outcome[rows] - score[rows]), score[rows])
    return np.asarray(fft.dct(sums / weights.sum()))


def _on_grid(residual: Floats, score: Floats) -> Floats:
    return totals((score * np.nextafter(_GRID, 0)).astype(np.int64), residual, _GRID)


def smoothed_gaps(spectrum: Floats, width: float) -> Floats:
    """The signed parts of the error at a kernel width. Cosines are the reflected kernel's eigenfunctions."""
    exponent = 0.5 * (np.pi * max(width, _NARROWEST) * np.arange(_GRID)) ** 2
    return np.asarray(fft.idct(spectrum * np.exp(-np.minimum(exponent, 100))))
