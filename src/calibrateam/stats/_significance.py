"""Tests that several subjects share: of a gain out of fold, and of many hypotheses at once."""

import numpy as np
from scipy import special

from .._base.arrays import Floats, Ints


def is_clear_gain(gains: Floats, weights: Floats, clusters: Ints | None, z: float = 2.33) -> bool:
    """Whether the mean gain exceeds `z` cluster-robust standard errors.

    Folds train on each other, which can double the variance of an out-of-fold gain. The default is the
    one-sided 5% point with that allowance. Few clusters raise the bar, by Student's t, and one never clears it.
    """
    masses = weights if clusters is None else np.bincount(clusters, weights)
    n_effective = 1 / np.square(masses / masses.sum()).sum()
    if n_effective < 1.5:
        return False
    z = special.stdtrit(n_effective - 1, special.ndtr(z)) * np.sqrt(n_effective / (n_effective - 1))
    mean = np.average(gains, weights=weights)
    deviations = weights * (gains - mean) / weights.sum()
    if clusters is not None:
        deviations = np.bincount(clusters, deviations)
    return bool(mean > z * np.linalg.norm(deviations) + 1e-9)


def holm(p_values: Floats) -> Floats:
    """Holm's (1979) adjustment, which bounds the chance of any false alarm under any dependence."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
