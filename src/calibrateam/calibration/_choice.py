"""Choosing a recalibration out of sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._base.arrays import Floats, Ints
from ..stats._intervals import Sample
from ..stats._softmax import take
from ._bins import totals
from ._intervals import effective_count
from ._maps import Recalibration, Scaling, Unchanged
from ._methods import Labelled, fit_beta, fit_isotonic, fit_matrix, fit_platt, fit_temperature
from ._scores import log_losses

MAX_MIXED_CLASSES = 100
"""With more classes than this, the choice leaves out the methods whose cost grows fastest with them."""

_MIXING_SDS = (0.06, 0.15, 0.3, 0.6, 1.5)
_ENOUGH_CLUSTERS = 30_000


@dataclass(frozen=True)
class Choice:
    """The chosen recalibration, fitted on all rows, and the cross-validation behind it."""

    method: str
    recalibration: Recalibration
    held_out: Floats
    """Each row's probabilities from the chosen method fitted on the other folds."""
    log_loss: dict[str, float]
    """Each method's log loss on the folds that judged. The winner's is optimistic, as it was chosen by it."""


@dataclass(frozen=True)
class _Trial:
    fit: Callable[[Labelled], Recalibration]
    maps: list[Recalibration]
    losses: Floats
    """Weighted, so that the plain mean is the weighted mean."""


class _CrossValidation:
    """Every fold judges the methods, unless the first few already hold plenty of clusters."""

    def __init__(self, data: Labelled, folds: Ints, clusters: Ints) -> None:
        self._data, self._folds, self._names = data, folds, np.unique(folds)
        self._tests: list[Ints] = []
        n_clusters = 0.0
        for fold in self._names:
            if n_clusters < _ENOUGH_CLUSTERS:
                self._tests.append(np.flatnonzero(folds == fold))
                if (weights := data.weights[self._tests[-1]]).any():
                    codes = np.unique(clusters[self._tests[-1]], return_inverse=True)[1]
                    n_clusters += effective_count(totals(codes, weights))
        self._trains = [self._without(fold) for fold in self._names[: len(self._tests)]]
        self.judges = np.concatenate(self._tests)

    def _without(self, fold: int) -> Labelled:
        return self._data[np.flatnonzero(self._folds != fold)]

    def run(self, fit: Callable[[Labelled], Recalibration], maps: list[Recalibration] | None = None) -> _Trial:
        maps = maps or [fit(train) for train in self._trains]
        losses = [
            log_losses(self._data.y[rows], fitted.transform(take(self._data.probs, rows)))
            for rows, fitted in zip(self._tests, maps, strict=True)
        ]
        weights = self._data.weights[self.judges]
        return _Trial(fit, maps, np.concatenate(losses) * weights / weights.mean())

    def run_matrix(self, mixing_sd: float, after: _Trial | None = None) -> _Trial:
        """Each fold starts from its own earlier fit, so it owes nothing to the rows that judge it."""
        starts = [each for each in after.maps if isinstance(each, Scaling)] if after else [None] * len(self._trains)
        maps = [fit_matrix(train, mixing_sd, start) for train, start in zip(self._trains, starts, strict=True)]
        return self.run(partial(fit_matrix, mixing_sd=mixing_sd, start=maps[0]), [*maps])

    def loosen(self, vector: _Trial) -> _Trial:
        """Matrix scaling with an ever looser prior, for as long as that helps."""
        best = self.run_matrix(_MIXING_SDS[0], vector)
        for sd in _MIXING_SDS[1:] if best.losses.mean() < vector.losses.mean() else ():
            trial = self.run_matrix(sd, best)
            if trial.losses.mean() >= best.losses.mean():
                break
            best = trial
        return best

    def predict(self, trial: _Trial) -> Floats:
        """Every row's probabilities, from a fit to the other folds."""
        held_out = np.empty(self._data.probs.shape, order="F")
        for at, fold in enumerate(self._names):
            fitted = trial.maps[at] if at < len(trial.maps) else trial.fit(self._without(fold))
            rows = np.flatnonzero(self._folds == fold)
            held_out[rows] = fitted.transform(take(self._data.probs, rows))
        return held_out


def choose_matrix(data: Labelled, folds: Ints, clusters: Ints) -> Recalibration:
    """Matrix scaling, with the strength of its prior chosen by cross-validation."""
    if len(np.unique(folds)) < 2:
        return fit_matrix(data, _MIXING_SDS[0])
    validation = _CrossValidation(data, folds, clusters)
    return validation.loosen(validation.run_matrix(0)).fit(data)


def choose_recalibration(data: Labelled, folds: Ints, clusters: Ints) -> Choice:
    """Try every method from the simplest up; one takes over only if it wins by a standard error.

    The order of rows reaches the last digits of single precision, so give them in one that depends on content.
    """
    if len(np.unique(folds[data.weights > 0])) < 2:
        return Choice("none", Unchanged(), np.asfortranarray(data.probs), {})
    validation = _CrossValidation(data, folds, clusters)
    trials = {"none": validation.run(lambda _: Unchanged()), "temperature": validation.run(fit_temperature)}
    if data.n_classes == 2:
        trials |= {"platt": validation.run(fit_platt), "beta": validation.run(fit_beta)}
    else:
        trials["vector"] = validation.run_matrix(0)
    if data.n_classes <= MAX_MIXED_CLASSES:
        if data.n_classes > 2:
            trials["matrix"] = validation.loosen(trials["vector"])
        trials["isotonic"] = validation.run(fit_isotonic)

    sample, method = Sample(clusters[validation.judges]), "none"
    for name, trial in trials.items():
        gains = trials[method].losses - trial.losses
        if gains.mean() > sample.standard_error(gains) + 1e-9:
            method = name
    chosen = trials[method]
    log_loss = {name: float(trial.losses.mean()) for name, trial in trials.items()}
    return Choice(method, chosen.fit(data), validation.predict(chosen), log_loss)
