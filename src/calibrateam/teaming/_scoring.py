"""From what is logged about an item to calibrated probabilities: recalibrate, pool the models, repair groups."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from .._base.arrays import Bools, Floats, Ints
from .._base.stored import Stored, Vector, require
from ..calibration._maps import MulticalibrationMap, Recalibration, Scaling, Unchanged, floored_log
from ..calibration._multicalibration import fit_multicalibration
from ..calibration._recalibration import Labelled, choose_recalibration
from ..stats._fitting import fit_softmax
from ..stats._softmax import Precision, softmax, take
from ._view import LEAST

_POOL_SD = 0.5


@dataclass(frozen=True)
class Inputs:
    """What is logged about some items before anybody votes."""

    raw: Floats
    """(items, classes): the model's probabilities."""
    features: Floats | None = None
    others: tuple[Floats, ...] = ()
    """Further models' probabilities."""

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Inputs":
        at = rows if isinstance(rows, slice) else np.arange(len(self))[rows]
        raw, *others = (probs[at] if isinstance(at, slice) else take(probs, at) for probs in (self.raw, *self.others))
        return Inputs(raw, None if self.features is None else self.features[at], tuple(others))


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
        models = zip(self.recalibrations, (inputs.raw, *inputs.others), strict=True)
        each = [recalibration.transform(probs, precision) for recalibration, probs in models]
        probs = _pooled(each, self.pool)
        if self.groups is None or inputs.features is None:
            return probs
        return np.asfortranarray(self.groups.transform(probs, inputs.features))


def _pooled(each: list[Floats], pool: Floats) -> Floats:
    if len(each) == 1:
        return each[0]
    return softmax(np.asarray(sum(w * floored_log(probs, LEAST) for w, probs in zip(pool, each, strict=True))))


@dataclass(frozen=True)
class ScorerFit:
    scorer: Scorer
    method: str
    """The name of the first model's recalibration."""
    held_out: Floats
    """Each item's probabilities, from maps that were fitted on the other folds."""


def fit_scorer(
    inputs: Inputs, categorical: tuple[bool, ...], y: Ints, weights: Floats, folds: Ints, clusters: Ints, seed: int
) -> ScorerFit:
    """Fit each stage on what the stage before says about rows that it did not see."""
    models = (Labelled(np.asfortranarray(probs), y, weights) for probs in (inputs.raw, *inputs.others))
    choices = [choose_recalibration(model, folds, clusters) for model in models]
    each, pool, groups = [choice.held_out for choice in choices], np.full(len(choices), 1 / len(choices)), None
    if len(each) > 1:
        pool = fit_softmax([floored_log(probs, LEAST) for probs in each], y, weights, pool, _POOL_SD)
    held_out = _pooled(each, pool)
    if inputs.features is not None and folds.max() > 0:
        codes = np.unique(clusters, return_inverse=True)[1]
        repair, repaired = fit_multicalibration(
            held_out, y, inputs.features, categorical, weights, codes, int(folds.max()) + 1, seed
        )
        if repair.forest.n_trees:
            groups, held_out = repair, np.asfortranarray(repaired)
    scorer = Scorer(recalibrations=tuple(choice.recalibration for choice in choices), pool=pool, groups=groups)
    return ScorerFit(scorer, choices[0].method, held_out)
