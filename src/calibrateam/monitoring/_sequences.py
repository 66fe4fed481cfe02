"""A confidence sequence for a rate of mistakes, from audits with unequal chances. It holds however often one looks.

Audit i has the weight w_i = floor_i / chance_i, in (0, 1], and x_i is 1 for a mistake. If items are mistaken at a rate
of at most m, then E[w_i (x_i - m)] <= 0, so for every bet c in [0, 1) and every first audit s,

    K_n(c, s) = prod_{i = s..n} (1 + c w_i (x_i - m) / m)

is a non-negative supermartingale (Waudby-Smith and Ramdas 2024). So is its mixture over a few bets, and over s with the
weights 1 / (s (s + 1)), which lets a late break show after a long good run. By Ville's inequality the mixture ever
reaches 1 / alpha with a chance of at most alpha.

An audit that has no truth yet counts as no mistake. That only lowers K, so delays cannot raise a false alarm.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from .._base.arrays import Bools, Floats

_BETS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.55, 0.8])
_LEAST_RATE = 1e-6


def log_evidence(mistaken: Bools, weights: Floats, rate: float) -> float:
    """log max_n K_n: the most evidence that there has ever been against a rate of mistakes of at most `rate`."""
    if not len(weights):
        return 0.0
    log_factors = np.log1p(_BETS[:, None] * (weights * (mistaken - rate) / rate))
    since_first, s = np.cumsum(log_factors, axis=1), np.arange(1, len(weights) + 1)
    before_start = since_first - log_factors
    started = since_first + np.logaddexp.accumulate(-np.log(s * (s + 1.0)) - before_start, axis=1)
    not_started = -np.log(s + 1.0)
    return float(np.logaddexp(logsumexp(started, axis=0) - np.log(len(_BETS)), not_started).max())


def lower_bound(mistaken: Bools, weights: Floats, alpha: float) -> float:
    """The highest rate that the audits rule out: at some time, mistakes were more common than this."""

    def excess(rate: float) -> float:
        return log_evidence(mistaken, weights, rate) + float(np.log(alpha))

    return float(brentq(excess, _LEAST_RATE, 1, xtol=1e-5)) if excess(_LEAST_RATE) > 0 else 0.0
