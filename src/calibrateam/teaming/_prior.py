"""The belief before anybody votes: each model's scores recalibrated, pooled, and repaired within groups."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from .._base.arrays import Bools, Floats, Ints
from .._base.stored import Stored, Vector, require
from ..calibration._maps import MulticalibrationMap, Recalibration, Scaling, Unchanged, floored_log
from ..stats._softmax import Precision, softmax, softmax_and_normaliser, take

SUREST = 1e-7
LEAST = 1e-30
"""What a recalibrated probability of 0 stands for."""


def log_odds(probs: Floats, precision: Precision = np.float64, out: Floats | None = None) -> Floats:
    """The logit, held between about -16 and 16."""
    rest: Floats = np.subtract(1, probs, out=np.empty_like(probs, precision) if out is None else out)
    odds: Floats = np.divide(probs.astype(precision, copy=False), rest.clip(SUREST, 1, out=rest), out=rest)
    return np.log(odds.clip(SUREST / (1 - SUREST), (1 - SUREST) / SUREST, out=odds), out=odds)


@dataclass(frozen=True)
class Inputs:
    """What is logged about some items before anybody votes."""

    logged: Floats
    """(items, classes): the model's probabilities."""
    features: Floats | None = None
    others: tuple[Floats, ...] = ()
    """Further models' probabilities."""

    def __len__(self) -> int:
        return len(self.logged)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Inputs":
        at = rows if isinstance(rows, slice) else np.arange(len(self))[rows]
        logged, *others = (
            probs[at] if isinstance(at, slice) else take(probs, at) for probs in (self.logged, *self.others)
        )
        return Inputs(logged, None if self.features is None else self.features[at], tuple(others))


class Scorer(Stored):
    """Each model is recalibrated; several are pooled as softmax(sum_j pool_j * log p_j); then groups are repaired."""

    recalibrations: tuple[Recalibration, ...]
    """The model's, and then those of the further models."""
    pool: Vector
    groups: MulticalibrationMap | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.pool) == len(self.recalibrations) > 0, "needs one weight for each model")
        return self

    @classmethod
    def unchanged(cls, n_models: int) -> Self:
        return cls(recalibrations=(Unchanged(),) * n_models, pool=np.full(n_models, 1 / n_models))

    @property
    def is_identity(self) -> bool:
        return self.recalibrations == (Unchanged(),) and self.groups is None

    @property
    def only_scaling(self) -> Scaling | None:
        """The scaling, where that is all there is to do."""
        first, *others = self.recalibrations
        return first if isinstance(first, Scaling) and not others and self.groups is None else None

    def fits(self, n_classes: int) -> bool:
        groups_fit = self.groups is None or self.groups.n_classes == n_classes
        return groups_fit and all(each.fits(n_classes) for each in self.recalibrations)

    def transform(self, inputs: Inputs, precision: Precision = np.float64) -> Floats:
        """Column-major (items, classes) probabilities."""
        models = zip(self.recalibrations, (inputs.logged, *inputs.others), strict=True)
        each = [recalibration.transform(probs, precision) for recalibration, probs in models]
        probs = log_pool(each, self.pool)
        if self.groups is None or inputs.features is None:
            return probs
        return np.asfortranarray(self.groups.transform(probs, inputs.features))


def log_pool(each: list[Floats], pool: Floats) -> Floats:
    """The logarithmic opinion pool, softmax(sum_j pool_j * log p_j) (Genest and Zidek 1986)."""
    if len(each) == 1:
        return each[0]
    return softmax(np.asarray(sum(w * floored_log(probs, LEAST) for w, probs in zip(pool, each, strict=True))))


@dataclass(frozen=True)
class Prior:
    """What is known of some items before a vote. Matrices are (items, classes), column-major."""

    logged: Floats
    """f: the model's probabilities as they were logged."""
    probs: Floats
    """p: the probabilities after recalibration."""
    feature_logit: Floats
    """What each item's features add to the log odds that a person is right."""
    floor: float
    """What a logged probability of 0 stands for."""
    precision: Precision = np.float64
    """That of every score that is worked out from this prior."""
    known_logs: tuple[Floats, ...] = ()
    """`log_logged` and `log_probs`, where the recalibration had them already."""

    @classmethod
    def scaled(cls, logged: Floats, scaling: Scaling, precision: Precision) -> "Prior":
        """The prior under a scaling, which yields both logarithms on its way."""
        log_logged = floored_log(logged, scaling.floor, precision)
        probs, normaliser = softmax_and_normaliser(log_probs := scaling.scores(log_logged))
        log_probs -= np.asarray(normaliser[:, None], log_probs.dtype)
        log_probs.clip(math.log(LEAST), 0, out=log_probs)
        return cls(logged, probs, np.zeros(len(logged)), scaling.floor, precision, (log_logged, log_probs))

    def __len__(self) -> int:
        return len(self.logged)

    def __getitem__(self, rows: Ints | slice) -> "Prior":
        logged, probs, *logs = (
            np.asfortranarray(matrix[rows]) if isinstance(rows, slice) else take(matrix, rows)
            for matrix in (self.logged, self.probs, *self.known_logs)
        )
        return replace(self, logged=logged, probs=probs, feature_logit=self.feature_logit[rows], known_logs=tuple(logs))

    @property
    def n_classes(self) -> int:
        return int(self.logged.shape[1])

    def cast(self, values: Floats) -> Floats:
        return values.astype(self.precision, copy=False)

    @cached_property
    def log_logged(self) -> Floats:
        return self.known_logs[0] if self.known_logs else floored_log(self.logged, self.floor, self.precision)

    @cached_property
    def log_probs(self) -> Floats:
        return self.known_logs[1] if self.known_logs else floored_log(self.probs, LEAST, self.precision)

    @cached_property
    def entropy(self) -> Floats:
        return np.asarray(-np.einsum("nk,nk->n", self.probs, self.log_probs.astype(np.float64, copy=False)))
