"""Combiners in scikit-learn's manner: from the model's probabilities and a vote to better probabilities.

Classes are column indices of `probs`. In `human`, -1, None or NaN means that nobody voted.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted

from .._base.arrays import MISSING, Floats, Ints
from .._base.errors import InputError
from .._base.options import as_number, as_whole
from .._base.votes import Votes
from ..calibration._maps import floored_log, zero_floor
from ..stats._bins import MOST_BINS
from ..stats._folds import rank_rows
from ..stats._softmax import blocks, pick, softmax
from ._arguments import as_observations, as_pairs, as_reviewers, as_triples
from ._fitting import fit_team


class JointCombiner(BaseEstimator):  # type: ignore[misc]
    """The default combiner. Its weights are fitted together, so shared evidence does not count twice.

    After a vote h, class k scores

        a * log p_k + a0 * log f_k + b * log C[k, h] + c * [k = h] + d * skill(reviewer) * [k = h]

    and a softmax gives the probabilities. f is the model's probability and p its recalibration, chosen out of
    sample. C[k, h] = P(vote = h | truth = k) depends on how hard the model finds the item, on the answers that
    tempt the model and on the reviewer, with every effect shrunk. p, C and skill are cross-fitted before the
    weights are. With little data the weights stay near a = b = 1 and the rest 0, which is Bayes' rule.

    Args:
        seed: Deals the folds.

    Attributes:
        skill_: By each reviewer's name, as text, the shrunken log odds of being right, relative to the others.

    >>> probs, y = [[0.6, 0.4]] * 100, [0, 0, 0, 1, 1] * 20
    >>> JointCombiner().fit(probs, human=y, y=y).predict([[0.6, 0.4]] * 3, human=[0, 1, -1])
    array([0, 1, 0])
    """

    def __init__(self, *, seed: int = 0) -> None:
        self.seed = seed

    def fit(
        self,
        probs: ArrayLike,
        human: ArrayLike,
        y: ArrayLike,
        *,
        reviewer: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
    ) -> Self:
        """Learn from (n, classes) probabilities, (n,) votes and (n,) true classes.

        `reviewer` names who voted. Where items have several votes, give the item ids as `clusters`.
        """
        triples = as_triples(probs, human, y)
        reviewers = as_reviewers(reviewer, len(triples[0]))
        self._team = fit_team(as_observations(triples, reviewers, clusters), as_whole(self.seed, "seed")).team
        self.classes_ = np.arange(self._team.n_classes)
        self.skill_ = dict(zip(reviewers[0], self._team.accuracy.skill.tolist(), strict=True))
        return self

    def predict_proba(self, probs: ArrayLike, human: ArrayLike, *, reviewer: ArrayLike | None = None) -> Floats:
        """(n, classes) probabilities. A reviewer who was not seen in the fit counts as a typical one."""
        check_is_fitted(self, "classes_")
        matrix, labels = as_pairs(probs, human, len(self.classes_))
        who = as_reviewers(reviewer, len(labels), list(self.skill_))[1]
        votes = Votes(np.arange(len(labels)), labels, who)[labels != MISSING]
        parts = (
            self._team.after_votes(self._team.prior(matrix[at], None), votes.on(at)) for at in blocks(*matrix.shape)
        )
        return np.concatenate(list(parts))

    def predict(self, probs: ArrayLike, human: ArrayLike, *, reviewer: ArrayLike | None = None) -> Ints:
        """The most probable class."""
        return np.asarray(self.predict_proba(probs, human, reviewer=reviewer).argmax(axis=1))


class _PlainCombiner(BaseEstimator):  # type: ignore[misc]
    def fit(self, probs: ArrayLike, human: ArrayLike, y: ArrayLike) -> Self:
        """Learn from (n, classes) probabilities, (n,) votes and (n,) true classes."""
        matrix, labels, truth = as_triples(probs, human, y)
        order = np.argsort(rank_rows(matrix, labels, truth))
        self._fit(matrix[order], labels[order], truth[order])
        self.classes_ = np.arange(matrix.shape[1])
        return self

    def predict_proba(self, probs: ArrayLike, human: ArrayLike) -> Floats:
        """(n, classes) probabilities."""
        check_is_fitted(self, "classes_")
        return self._combine(*as_pairs(probs, human, len(self.classes_)))

    def predict(self, probs: ArrayLike, human: ArrayLike) -> Ints:
        """The most probable class."""
        return np.asarray(self.predict_proba(probs, human).argmax(axis=1))

    def _fit(self, probs: Floats, human: Ints, y: Ints) -> None:
        raise NotImplementedError

    def _combine(self, probs: Floats, human: Ints) -> Floats:
        raise NotImplementedError


class ConfusionCombiner(_PlainCombiner):
    """Bayes' rule with the human's confusion matrix: P(k | h, f) ~ C[k, h] * f_k ** (1 / T).

    This is Eq. 1 of "Human-AI Teaming Through the Lens of Calibration" and, with a fitted temperature, the
    P+L method of Kerrigan et al. (2021). It assumes that human and model err independently given the truth;
    where they do not, it is overconfident. A vote that the fit and the scores rule out changes nothing.

    Args:
        smoothing: Added to every count of C. With 0, a confusion that was never seen has probability 0.
        temperature: T, or None to fit it on the model's own summed log loss with log T ~ Normal(0.5, 0.5^2).

    Attributes:
        confusion_: (truth, vote), with rows that sum to 1.
        temperature_: The T in use.

    >>> combiner = ConfusionCombiner(smoothing=0, temperature=1)
    >>> _ = combiner.fit([0.5] * 8, human=[0, 0, 0, 1, 0, 1, 1, 1], y=[0, 0, 0, 0, 1, 1, 1, 1])
    >>> combiner.predict_proba([[0.6, 0.4]], human=[1]).round(3)
    array([[0.333, 0.667]])
    """

    def __init__(self, *, smoothing: float = 1.0, temperature: float | None = None) -> None:
        self.smoothing = smoothing
        self.temperature = temperature

    def _fit(self, probs: Floats, human: Ints, y: Ints) -> None:
        k, voted = probs.shape[1], human != MISSING
        seen = np.bincount(y[voted] * k + human[voted], minlength=k * k).reshape(k, k)
        counts = seen + as_number(self.smoothing, "smoothing", 0)
        counts[counts.sum(axis=1) == 0] = 1
        self.confusion_ = counts / counts.sum(axis=1, keepdims=True)
        if self.temperature is not None:
            self.temperature_, self._floor = as_number(self.temperature, "temperature", 1e-6), 0.0
            return
        self._floor = zero_floor(probs)
        logs = floored_log(probs, self._floor)

        def loss(log_temperature: float) -> float:
            right = np.maximum(pick(softmax(logs / np.exp(log_temperature)), y), 1e-300)
            return float(-np.log(right).sum() + 2 * (log_temperature - 0.5) ** 2)

        self.temperature_ = float(np.exp(minimize_scalar(loss, bounds=(-7, 7), method="bounded").x))

    def _combine(self, probs: Floats, human: Ints) -> Floats:
        with np.errstate(divide="ignore"):
            prior = softmax(floored_log(probs, self._floor) / self.temperature_)
        joint = prior * np.where(human[:, None] == MISSING, 1, self.confusion_.T[human])
        total = joint.sum(axis=1, keepdims=True)
        return np.asarray(np.divide(joint, total, out=prior, where=total > 0))


class BucketCombiner(_PlainCombiner):
    """Model-based combination by counting: g(f, h) is the share of each class among rows in one bucket.

    With `bins=None`, a bucket is one vote and one exact row of probabilities, which is the paper's estimate
    of g* (section 3.1) and suits scores with few values. Otherwise it is one vote, one top class and one of
    `bins` equally full ranges of confidence. An empty bucket returns the model's probabilities.

    Args:
        bins: Ranges of confidence, or None.
        smoothing: How many imaginary rows, spread like the model's probabilities, join each bucket.

    >>> combiner = BucketCombiner(bins=None, smoothing=0).fit([0.5] * 4, human=[1, 1, 1, 1], y=[0, 1, 1, 1])
    >>> combiner.predict_proba([0.5], human=[1])
    array([[0.25, 0.75]])
    """

    def __init__(self, *, bins: int | None = 10, smoothing: float = 1.0) -> None:
        self.bins = bins
        self.smoothing = smoothing

    def _keys(self, probs: Floats, human: Ints) -> Floats:
        if self._edges is None:
            return np.column_stack([human, probs.round(12)])
        return np.column_stack([human, probs.argmax(axis=1), self._edges.searchsorted(_confidence(probs))])

    def _fit(self, probs: Floats, human: Ints, y: Ints) -> None:
        as_number(self.smoothing, "smoothing", 0)
        self._edges = None
        if self.bins is not None:
            levels = np.linspace(0, 1, as_whole(self.bins, "bins", 1, MOST_BINS) + 1)[1:-1]
            self._edges = np.unique(np.quantile(_confidence(probs), levels, method="inverted_cdf"))
        self._buckets, bucket = np.unique(self._keys(probs, human), axis=0, return_inverse=True)
        self._counts = np.zeros((len(self._buckets), probs.shape[1]))
        np.add.at(self._counts, (bucket.ravel(), y), 1)

    def _combine(self, probs: Floats, human: Ints) -> Floats:
        n_known = len(self._buckets)
        codes = rank_rows(np.vstack([self._buckets, self._keys(probs, human)]))
        bucket = np.full(codes.max() + 1, MISSING)
        bucket[codes[:n_known]] = np.arange(n_known)
        found = bucket[codes[n_known:]]
        counts = np.where(found[:, None] == MISSING, probs, self._counts[found] + self.smoothing * probs)
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def _confidence(probs: Floats) -> Floats:
    """Rounded, so that making rows sum to 1 does not part equal scores."""
    return np.asarray(probs.max(axis=1).round(12))


class ClassifierCombiner(_PlainCombiner):
    """Model-based combination by any classifier: g(f, h) learns from [log f, one-hot h] (section 2.2.2).

    Args:
        classifier: A scikit-learn classifier with `predict_proba`. By default, logistic regression.

    Attributes:
        classifier_: The fitted copy. It gives a class that was absent from the fit probability 0.

    >>> probs, y = [[0.6, 0.4]] * 100, [0, 0, 0, 1, 1] * 20
    >>> ClassifierCombiner().fit(probs, human=y, y=y).predict([[0.6, 0.4]] * 2, human=[0, 1])
    array([0, 1])
    """

    def __init__(self, *, classifier: Any = None) -> None:
        self.classifier = classifier

    def _inputs(self, probs: Floats, human: Ints) -> Floats:
        return np.column_stack([floored_log(probs, self._floor), human[:, None] == np.arange(probs.shape[1])])

    def _fit(self, probs: Floats, human: Ints, y: Ints) -> None:
        classifier = LogisticRegression(max_iter=5000) if self.classifier is None else self.classifier
        if isinstance(classifier, type) or not hasattr(classifier, "get_params"):
            raise InputError("classifier must be an instance of a scikit-learn classifier: LogisticRegression(), say.")
        if not hasattr(classifier, "predict_proba"):
            raise InputError("classifier has no predict_proba. Wrap it in scikit-learn's CalibratedClassifierCV.")
        self._floor = zero_floor(probs)
        self.classifier_ = (clone(classifier) if y.min() < y.max() else DummyClassifier()).fit(
            self._inputs(probs, human), y
        )

    def _combine(self, probs: Floats, human: Ints) -> Floats:
        combined = np.zeros(probs.shape)
        combined[:, self.classifier_.classes_] = self.classifier_.predict_proba(self._inputs(probs, human))
        return combined
