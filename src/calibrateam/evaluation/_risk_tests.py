"""Finite-sample tests that a rate of mistakes lies below a bound."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr, ndtri

from .._base.arrays import Floats

_ROUNDS = 200
_BOLDEST = 0.9
"""The largest share of its wealth that the bettor may lose on one unit."""
_AIM = 1.1
"""Aiming a little past the goal makes the wealth cross it, and not only approach it."""
_PRIOR_UNITS = 50


@dataclass(frozen=True)
class Units:
    """Independent units, in random order, with 0 <= loss <= mass <= most. Their rate is E[loss] / E[mass].

    A unit is a cluster, its mass the weight of its items that count, and its loss the weight of those that went wrong.
    """

    loss: Floats
    mass: Floats
    most: float
    binary: bool = False
    """Whether, by design and not by luck, each mass is 0 or `most` and each loss 0 or its mass."""

    @property
    def rate(self) -> float:
        """The observed rate; 1 where nothing was observed."""
        return min(float(self.loss.sum() / self.mass.sum()), 1) if self.mass.any() else 1.0

    def shows_below(self, bound: float, chance: float) -> bool:
        """Whether the rate is shown to be below the bound. Where it is not, this is true with at most `chance`."""
        counted = self.mass > 0
        if self.binary:
            return binomial_p(int(np.count_nonzero(self.loss)), int(counted.sum()), bound) <= chance
        loss, mass = self.loss[counted] / self.most, self.mass[counted] / self.most
        return len(mass) > 0 and _wins(loss, mass, bound, chance)

    def shows_above(self, bound: float, chance: float) -> bool:
        return replace(self, loss=np.maximum(self.mass - self.loss, 0)).shows_below(1 - bound, chance)

    def units_needed(self, bound: float, chance: float, power: float = 0.8) -> float:
        """Roughly how many units like these would show the bound with that power; infinite if they break it."""
        if not self.mass.any() or self.rate >= bound:
            return math.inf
        loss, mass, gap = self.loss / self.most, self.mass / self.most, bound - self.rate
        flawless = math.log(1 / chance) / float(np.log1p(mass * bound / (1 - bound)).mean())
        if not loss.any():
            return flawless
        spread = float((loss - self.rate * mass).std())
        at_bound = spread * math.sqrt(bound * (1 - bound) / (self.rate * (1 - self.rate)))
        return max(flawless, float((ndtri(1 - chance) * at_bound + ndtri(power) * spread) / (gap * mass.mean())) ** 2)


def binomial_p(n_wrong: int, n: int, bound: float) -> float:
    """The exact p-value against a rate of `bound` or more.

    >>> round(binomial_p(0, 59, 0.05), 4)
    0.0485
    """
    return float(bdtr(n_wrong, n, bound)) if n else 1.0


def _wins(loss: Floats, mass: Floats, bound: float, chance: float) -> bool:
    """Bet, unit by unit, that the loss stays under bound * mass (Waudby-Smith and Ramdas 2024). Masses are at most 1.

    If the rate is at or above the bound, no bets that look only at earlier units can multiply the wealth by 1 / chance
    with more than that chance (Ville's inequality). So the bets decide only the power. These are the ones that would
    end on the goal most often if the gains were normal, which makes the test about as strong as an exact one.
    """
    gains, n = (bound * mass - loss) / (1 - bound), len(loss)
    squares, sizes = np.cumsum(np.append(0, gains**2)), np.cumsum(np.append(1, mass**2))
    goal, log_wealth, step = -math.log(chance), 0.0, -(-n // _ROUNDS)
    for start in range(0, n, step):
        guess = bound / (1 - bound) * sizes[start] / (start + 1)
        variance = (_PRIOR_UNITS * guess + squares[start]) / (_PRIOR_UNITS + start)
        progress = math.exp(log_wealth - goal) / _AIM
        if progress < 1e-12:
            return False
        slope = math.exp(-(ndtri(progress) ** 2) / 2) / math.sqrt(2 * math.pi * variance * (n - start))
        path = np.log1p(min(slope / progress, _BOLDEST) * gains[start : start + step]).cumsum()
        if log_wealth + path.max() >= goal:
            return True
        log_wealth += float(path[-1])
    return False
