"""Delegation: Eqs. 2 to 4 of "Human-AI Teaming Through the Lens of Calibration"."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._base.arrays import Bools, Floats, as_probabilities, as_weights, check_length
from .._base.errors import InputError
from .._base.options import as_number, as_whole
from ..calibration._inputs import FeatureReader, as_columns
from ._arguments import as_observations, as_reviewers, as_triples
from ._fitting import fit_team
from ._prior import Prior

_TIE = 1e-12


def _chances(values: ArrayLike, n_rows: int, name: str) -> Floats:
    chances = as_probabilities(values, name)
    check_length(chances, n_rows, name)
    return chances


def bayes_deferral(probs: ArrayLike, human_accuracy: ArrayLike, *, review_cost: float = 0.0) -> Bools:
    """Eq. 2: defer where P(h = y | x) - review_cost > max_y P(y | x). A tie does not defer.

    Args:
        probs: (n, classes) true or calibrated class probabilities.
        human_accuracy: (n,) the probability that the human is right on each item.
        review_cost: What a review costs, where a mistake costs 1.

    >>> bayes_deferral([[0.9, 0.1], [0.6, 0.4]], human_accuracy=[0.8, 0.8])
    array([False,  True])
    """
    matrix = as_columns(probs)
    rho = _chances(human_accuracy, len(matrix), "human_accuracy")
    return np.asarray(rho - as_number(review_cost, "review_cost", 0) - matrix.max(axis=1) > _TIE)


def delegation_risk(
    probs: ArrayLike, human_accuracy: ArrayLike, defer: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Eq. 3: the mean of (1 - r) * (1 - max f) + r * (1 - P(h = y | x)).

    It is the team's error rate only if `probs` is calibrated within the items that are kept.

    Args:
        probs: (n, classes) calibrated class probabilities f.
        human_accuracy: (n,) the probability that the human is right on each item.
        defer: (n,) r: whether each item goes to the human, or the chance that it does.
        sample_weight: (n,) each item's weight in the mean.

    >>> round(delegation_risk([[0.9, 0.1], [0.6, 0.4]], [0.8, 0.8], defer=[False, True]), 3)
    0.15
    """
    matrix = as_columns(probs)
    rho, share = _chances(human_accuracy, len(matrix), "human_accuracy"), _chances(defer, len(matrix), "defer")
    risks = (1 - share) * (1 - matrix.max(axis=1)) + share * (1 - rho)
    return float(np.average(risks, weights=as_weights(sample_weight, len(matrix))))


class Rejector(BaseEstimator):  # type: ignore[misc]
    """Eq. 4: defer where rho(x, f(x)) - review_cost exceeds the recalibrated max f(x).

    rho, the probability that the human is right, always sees the model's probabilities. Boosted trees add what
    the features say beyond them, if that helps out of fold. rho is then calibrated on held-out rows.

    Args:
        review_cost: What a review costs, where a mistake costs 1.
        seed: Deals the folds.

    >>> probs = [[0.99, 0.01]] * 100 + [[0.6, 0.4]] * 100
    >>> y = [0] * 100 + [0, 0, 0, 1, 1] * 20
    >>> human = [1 - label if row % 7 == 0 else label for row, label in enumerate(y)]
    >>> Rejector().fit(probs, human, y).predict([[0.99, 0.01], [0.6, 0.4]])
    array([False,  True])
    """

    def __init__(self, *, review_cost: float = 0.0, seed: int = 0) -> None:
        self.review_cost = review_cost
        self.seed = seed

    def fit(
        self,
        probs: ArrayLike,
        human: ArrayLike,
        y: ArrayLike,
        *,
        features: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
    ) -> Self:
        """Learn from (n, classes) probabilities, (n,) votes (-1 for none) and (n,) true classes.

        `features` is a matrix or a data frame; text columns are categories, and gaps are allowed. Where items
        have several votes, give the item ids as `clusters`.
        """
        as_number(self.review_cost, "review_cost", 0)
        triples = as_triples(probs, human, y)
        n_rows, n_classes = triples[0].shape
        reader, matrix = (None, None) if features is None else FeatureReader.learn(features, n_rows)
        categorical = () if reader is None else reader.categorical
        observations = as_observations(triples, as_reviewers(None, n_rows), clusters, matrix, categorical)
        self._team = fit_team(observations, as_whole(self.seed, "seed")).team
        self._reader, self.classes_ = reader, np.arange(n_classes)
        return self

    def _view(self, probs: ArrayLike, features: ArrayLike | None) -> Prior:
        check_is_fitted(self, "classes_")
        matrix = as_columns(probs, n_classes=len(self.classes_))
        if features is None and self._reader is None:
            return self._team.prior(matrix, None)
        if features is None or self._reader is None:
            raise InputError("Give features when predicting if, and only if, they were given to fit.")
        return self._team.prior(matrix, self._reader.read(features, len(matrix)))

    def predict_human_accuracy(self, probs: ArrayLike, *, features: ArrayLike | None = None) -> Floats:
        """(n,) rho: the probability that the human is right."""
        view = self._view(probs, features)
        return self._team.rho(view)

    def predict_proba(self, probs: ArrayLike, *, features: ArrayLike | None = None) -> Floats:
        """(n, classes) the recalibrated probabilities that rho is compared with, and that answer if it loses."""
        return self._view(probs, features).probs

    def predict(self, probs: ArrayLike, *, features: ArrayLike | None = None) -> Bools:
        """(n,) whether to defer to the human."""
        view = self._view(probs, features)
        return bayes_deferral(view.probs, self._team.rho(view), review_cost=self.review_cost)
