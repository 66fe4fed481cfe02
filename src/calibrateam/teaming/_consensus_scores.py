"""The model's scores as one source of evidence about an unknown truth."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from .._base.arrays import Floats
from ..calibration._maps import floored_log, zero_floor
from ..stats._softmax import softmax

_SHARPENING_SD = 0.25
_SHIFT_SD = 0.5
_CLASS_SHARE_SD = 2.0
_MODEST_MARGIN = 2.0
_LONGEST_STEP = 0.7
_NO_GAIN = 0.1


def margins(raw: Floats) -> Floats:
    """The log ratio of each row's two highest probabilities."""
    top = floored_log(np.partition(raw, -2, axis=1)[:, -2:], zero_floor(raw))
    return top[:, 1] - top[:, 0]


def standing(margin: Floats) -> Floats:
    """Each margin's rank as a normal score, in steps of a half. It is the same at any temperature.

    The surest sixth of the items share the top step, since people's errors level off on easy items.
    """
    return np.asarray(np.clip(np.round(2 * ndtri((rankdata(margin) - 0.5) / len(margin))) / 2, -2, 1))


def relative_logs(raw: Floats) -> Floats:
    """Column-major log probabilities, with 0 for each row's highest."""
    logs = floored_log(raw, zero_floor(raw))
    logs -= logs.max(axis=1, keepdims=True)
    return logs


class ScoreTerm:
    """P(truth = k | scores) ~ exp(sharpness * log f_k + shift_k), fitted a step at a time.

    Each step climbs the likelihood of the evidence with the truth summed out. A plain EM step would crawl
    wherever the evidence says little, since it takes its own guesses for data.
    """

    def __init__(self, logs: Floats, margin: Floats) -> None:
        self._logs = logs
        self._shift_precision = (_SHIFT_SD if logs.any() else _CLASS_SHARE_SD) ** -2
        modest = np.log(_MODEST_MARGIN / max(float(np.median(margin)) if len(margin) else 0, 1e-6))
        self._ceiling = max(modest, 0)
        # Where scores are extreme the likelihood is flat, so start from modest ones.
        self._point = np.append(np.zeros(logs.shape[1]), min(modest, 0))
        self.probs = self._probs_at(self._point)

    @property
    def sharpness(self) -> float:
        return float(np.exp(self._point[-1]))

    @property
    def shift(self) -> Floats:
        return self._point[:-1]

    def _probs_at(self, point: Floats) -> Floats:
        scores = np.exp(point[-1]) * self._logs
        scores += point[:-1]
        # Without a floor, an item whose scores and votes rule out each other's classes would get 0 / 0.
        return np.asarray(np.maximum(softmax(scores), 1e-100, out=scores))

    def given(self, likelihood: Floats) -> Floats:
        """The posterior, given P(evidence | truth = k) up to a factor in each row."""
        posterior = self.probs * likelihood
        posterior /= posterior.sum(axis=1, keepdims=True)
        return posterior

    def _penalty(self, point: Floats) -> tuple[float, Floats, Floats]:
        """Minus the log prior, with its gradient and a bound on its curvature.

        Scores may be useless, so the tail towards a sharpness of 0 is long. But sharp scores make any chance pattern
        in the votes look like a finding, so going beyond both the logged and a modest margin takes strong evidence.
        """
        shift, log_sharpness = point[:-1], point[-1]
        distance, excess = np.hypot(1, log_sharpness), max(log_sharpness - self._ceiling, 0) / _SHARPENING_SD
        value = distance + (self._shift_precision * shift @ shift + excess**2) / 2
        gradient = np.append(self._shift_precision * shift, log_sharpness / distance + excess / _SHARPENING_SD)
        bend = 1 / distance + (excess > 0) / _SHARPENING_SD**2
        return float(value), gradient, np.append(np.full(len(shift), self._shift_precision), bend)

    def learn(self, likelihood: Floats, steps: int) -> None:
        """Climb for so many steps, or until they gain next to nothing."""
        for _ in range(steps):
            if self._step(likelihood) < _NO_GAIN:
                break

    def _step(self, likelihood: Floats) -> float:
        penalty, pull, stiffness = self._penalty(self._point)
        totals = np.einsum("nk,nk->n", self.probs, likelihood)
        change = likelihood / totals[:, None]
        change -= 1
        change *= self.probs
        sharper = self.sharpness * np.einsum("nk,nk->n", change, self._logs)
        gradient = np.append(change.sum(axis=0), sharper.sum()) - pull
        # Squared scores stand in for the curvature; doubled for the shifts, which all move at once.
        curvature = np.append(2 * np.einsum("nk,nk->k", change, change), sharper @ sharper) + stiffness
        step = gradient / curvature
        step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
        while gradient @ step > 1e-7:
            point = self._point + step
            probs = self._probs_at(point)
            gain = np.log(np.einsum("nk,nk->n", probs, likelihood) / totals).sum() + penalty - self._penalty(point)[0]
            if gain > gradient @ step / 4:
                self._point, self.probs = point, probs
                return float(gain)
            step /= 2
        return 0.0
