"""Proper scores, and their split into calibration and discrimination."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from .._base.arrays import Floats, Ints
from .._base.errors import InputError, quote
from ..stats._bins import totals
from ._inputs import as_classes, as_shares

Rule: TypeAlias = Literal["brier", "log_loss"]

_SMALLEST = float(np.finfo(np.float64).eps)


def log_loss(y_true: ArrayLike, y_prob: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Mean of -log p(true class), in nats. A probability of 0 counts as 2.2e-16, which costs 36.

    Args:
        y_true: (n,) class indices.
        y_prob: (n, classes) probabilities, or (n,) for class 1 of two.
        sample_weight: (n,) weights.

    >>> round(log_loss([0, 1], [0.5, 0.5]), 4)
    0.6931
    """
    labels, probs = as_classes(y_true, y_prob)
    return float(np.average(log_losses(labels, _rescaled(probs)), weights=as_shares(sample_weight, len(labels))))


def brier(y_true: ArrayLike, y_prob: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Brier score (1950): the mean of sum_k (p_k - [y = k])^2; for two classes, of (p_1 - y)^2.

    Args:
        y_true: (n,) class indices.
        y_prob: (n, classes) probabilities, or (n,) for class 1 of two.
        sample_weight: (n,) weights.

    >>> brier([0, 1], [0.5, 0.5])
    0.25
    """
    labels, probs = as_classes(y_true, y_prob)
    return float(np.average(brier_losses(labels, _rescaled(probs)), weights=as_shares(sample_weight, len(labels))))


def _rescaled(probs: Floats) -> Floats:
    """Make rows that were rounded sum to 1. The others keep their exact values, and so their ties."""
    sums = probs.sum(axis=1, keepdims=True)
    return probs / np.where(np.abs(sums - 1) > 1e-12, sums, 1.0)


def log_losses(labels: Ints, probs: Floats) -> Floats:
    """Each row's log loss."""
    return np.asarray(0.0 - np.log(np.maximum(probs[np.arange(len(labels)), labels], _SMALLEST)))


def brier_losses(labels: Ints, probs: Floats) -> Floats:
    """Each row's Brier score."""
    errors = probs.copy()
    errors[np.arange(len(labels)), labels] -= 1
    return np.asarray(np.einsum("ik,ik->i", errors, errors) / (2 if probs.shape[1] == 2 else 1))


@dataclass(frozen=True)
class ScoreSplit:
    """score = miscalibration - discrimination + uncertainty. No part is negative.

    Attributes:
        score: The mean loss.
        miscalibration: What isotonic recalibration on these rows takes off it.
        discrimination: How far the recalibrated loss is below that of always predicting the base rates.
        uncertainty: The loss of always predicting the base rates.
    """

    score: float
    miscalibration: float
    discrimination: float
    uncertainty: float


def score_split(
    y_true: ArrayLike, y_prob: ArrayLike, *, rule: Rule = "brier", sample_weight: ArrayLike | None = None
) -> ScoreSplit:
    """Split a score by isotonic regression (Dimitriadis, Gneiting and Jordan 2021).

    With more than two classes, each class's probability is recalibrated against the rest and the parts
    are summed over classes, so miscalibration means class-wise miscalibration. The log loss is written
    as sum_k (p_k - y_k - y_k log p_k) for this. Miscalibration and discrimination are fitted on the rows
    that they describe, so noise raises both by the same amount.

    Args:
        y_true: (n,) class indices.
        y_prob: (n, classes) probabilities, or (n,) for class 1 of two.
        rule: "brier" or "log_loss".
        sample_weight: (n,) weights.

    >>> score_split([0, 1], [0.5, 0.5])
    ScoreSplit(score=0.25, miscalibration=0.0, discrimination=0.0, uncertainty=0.25)
    """
    if rule not in ("brier", "log_loss"):
        raise InputError(f"rule is {quote(rule)}. Choose 'brier' or 'log_loss'.")
    labels, probs = as_classes(y_true, y_prob)
    return RankedClasses(labels, _rescaled(probs)).split(as_shares(sample_weight, len(labels)), rule)


class RankedClasses:
    """Every class's probabilities, sorted once so that each new set of weights is cheap. Unchecked."""

    def __init__(self, labels: Ints, probs: Floats) -> None:
        self._labels = labels
        self._binary = probs.shape[1] == 2
        classes = [1] if self._binary else range(probs.shape[1])
        self._runs = {k: np.unique(probs[:, k], return_inverse=True)[1] for k in classes}
        self._losses = {"brier": brier_losses(labels, probs), "log_loss": log_losses(labels, probs)}

    def split(self, weights: Floats, rule: Rule = "brier") -> ScoreSplit:
        """`score_split` under these weights."""
        shares = weights / weights.sum()
        recalibrated = uncertainty = 0.0
        for k, run in self._runs.items():
            mass, hits = totals(run, shares), totals(run, shares * (self._labels == k))
            mass, hits = mass[mass > 0], hits[mass > 0]
            fitted = isotonic_regression(hits / mass, weights=mass).x
            recalibrated += float(mass @ self._entropy(fitted, rule))
            uncertainty += float(self._entropy(np.array([hits.sum() / mass.sum()]), rule)[0])
        score = float(shares @ self._losses[rule])
        return ScoreSplit(score, max(0.0, score - recalibrated), max(0.0, uncertainty - recalibrated), uncertainty)

    def _entropy(self, rate: Floats, rule: Rule) -> Floats:
        """One class's expected loss where its forecast is its frequency."""
        rate = rate.clip(0, 1)
        if rule == "brier":
            return rate * (1 - rate)
        sides = np.array([rate, 1 - rate] if self._binary else [rate])
        return np.asarray(-(sides * np.log(np.maximum(sides, _SMALLEST))).sum(axis=0))
