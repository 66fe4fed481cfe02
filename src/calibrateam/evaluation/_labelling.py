"""Choosing the items whose truth is most worth having."""

import numpy as np

from .._base.arrays import Floats, Ints
from ..stats._sampling import chances, draw

_EVEN_SHARE = 0.4
"""Of the labels, spread evenly. A mistake that the model and the people share looks certain, and only these find it."""


def draw_for_labelling(confidence: Floats, stake: Floats, n: int, seed: int) -> tuple[Ints, Floats]:
    """Draw n items, and return their places and their chances.

    The chances follow Neyman's allocation, stake * sqrt(confidence * (1 - confidence)), which is the standard
    deviation of an item's loss. A part of them is spread evenly.
    """
    deviation = stake * np.sqrt(confidence * (1 - confidence).clip(0)) + 1e-300
    chance = chances(_EVEN_SHARE + (1 - _EVEN_SHARE) * deviation * len(stake) / deviation.sum(), n)
    drawn = np.flatnonzero(draw(chance, seed))
    return drawn, chance[drawn]
