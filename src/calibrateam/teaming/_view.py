"""What is known about items before anybody votes."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log

import numpy as np

from .._base.arrays import Floats, Ints
from ..calibration._maps import Scaling, floored_log
from ..stats._softmax import Precision, softmax_and_normaliser, take

SUREST = 1e-7
LEAST = 1e-30
"""What a recalibrated probability of 0 stands for."""


def log_odds(probs: Floats, precision: Precision = np.float64) -> Floats:
    """The logit, held between about -16 and 16."""
    rest: Floats = np.subtract(1, probs, out=np.empty_like(probs, precision))
    odds: Floats = probs.astype(precision)
    odds.clip(SUREST, 1 - SUREST, out=odds)
    odds /= rest.clip(SUREST, 1 - SUREST, out=rest)
    return np.log(odds, out=odds)


@dataclass(frozen=True)
class Prior:
    """The model's word on some items, as column-major (items, classes) matrices."""

    raw: Floats
    """Probabilities as logged."""
    probs: Floats
    """Probabilities after recalibration."""
    ease: Floats
    """What each item's features add to the log odds that a person is right."""
    floor: float
    """What a logged probability of 0 stands for."""
    precision: Precision = np.float64
    """That of every score that is worked out from this view."""
    known_logs: tuple[Floats, ...] = ()
    """`raw_logs` and `logs`, where the recalibration had them already."""

    @classmethod
    def scaled(cls, raw: Floats, scaling: Scaling, precision: Precision) -> "Prior":
        """The view under a scaling, which yields both logarithms on its way."""
        raw_logs = floored_log(raw, scaling.floor, precision)
        probs, normaliser = softmax_and_normaliser(logs := scaling.scores(raw_logs))
        logs -= np.asarray(normaliser[:, None], logs.dtype)
        logs.clip(log(LEAST), 0, out=logs)
        return cls(raw, probs, np.zeros(len(raw)), scaling.floor, precision, (raw_logs, logs))

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, rows: Ints | slice) -> "Prior":
        raw, probs, *logs = (
            np.asfortranarray(matrix[rows]) if isinstance(rows, slice) else take(matrix, rows)
            for matrix in (self.raw, self.probs, *self.known_logs)
        )
        return replace(self, raw=raw, probs=probs, ease=self.ease[rows], known_logs=tuple(logs))

    @property
    def n_classes(self) -> int:
        return int(self.raw.shape[1])

    def cast(self, values: Floats) -> Floats:
        return values.astype(self.precision, copy=False)

    @cached_property
    def raw_logs(self) -> Floats:
        return self.known_logs[0] if self.known_logs else floored_log(self.raw, self.floor, self.precision)

    @cached_property
    def logs(self) -> Floats:
        return self.known_logs[1] if self.known_logs else floored_log(self.probs, LEAST, self.precision)

    @cached_property
    def sureness(self) -> Floats:
        return log_odds(self.probs.max(axis=1))

    @cached_property
    def entropy(self) -> Floats:
        return np.asarray(-np.einsum("nk,nk->n", self.probs, self.logs.astype(np.float64, copy=False)))
