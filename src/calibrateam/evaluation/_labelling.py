"""Which items' truth is most worth having, and how many more truths a proof would take."""

import math

import numpy as np
from scipy.special import ndtri

from .._base.arrays import Floats, Ints
from ..stats._intervals import LEVEL, IntervalOrBounds
from ..stats._sampling import chances, draw

_EVEN_SHARE = 0.4
"""Of the labels, spread evenly. A mistake that the model and the people share looks certain, and only these find it."""
_POWER = 0.8
_GROWTH = np.geomspace(1.1, 100, 200)
"""The multiples of a log that are considered. A gain that needs more cannot be told from none."""


def draw_for_labelling(confidence: Floats, stake: Floats, n: int, seed: int) -> tuple[Ints, Floats]:
    """Draw n items, and return their places and their chances.

    The chances follow Neyman's allocation, stake * sqrt(confidence * (1 - confidence)), which is the standard
    deviation of an item's loss. A part of them is spread evenly.
    """
    deviation = stake * np.sqrt(confidence * (1 - confidence).clip(0)) + 1e-300
    chance = chances(_EVEN_SHARE + (1 - _EVEN_SHARE) * deviation * len(stake) / deviation.sum(), n)
    drawn = np.flatnonzero(draw(chance, seed))
    return drawn, chance[drawn]


def audits_to_prove(gain: IntervalOrBounds, standard_error: float, n_truths: int) -> int | None:
    """About how many more truths, in a log that grows as it has, give four chances in five of proving a gain.

    It takes the gain to be as estimated, and finds the least growth f at which

        gain - z_power * se / sqrt(f) > z * sqrt(se^2 / f + allowance / f^2)

    se is the paired standard error. The allowance is what the interval adds for a few mistakes that the sample missed,
    whose number does not grow with it. None where the gain is proven, or where the estimate is none to speak of.
    """
    if gain.estimate is None or gain.low > 0 or not n_truths:
        return None
    z = ndtri(0.5 + LEVEL / 2)
    allowance = max(((gain.estimate - gain.low) / z) ** 2 - standard_error**2, 0)
    unlucky = gain.estimate - ndtri(_POWER) * standard_error / np.sqrt(_GROWTH)
    enough = _GROWTH[unlucky > z * np.sqrt(standard_error**2 / _GROWTH + allowance / _GROWTH**2)]
    return math.ceil(rounded_up((enough[0] - 1) * n_truths)) if len(enough) else None


def rounded_up(value: float, digits: int = 2) -> float:
    step = 10.0 ** (math.floor(math.log10(value)) + 1 - digits)
    return float(f"{math.ceil(value / step - 1e-9) * step:.{digits}g}")
