"""Fitting a cascade's beliefs: first what each source says alone, then joint weights for each set of sources."""

from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ..._base.arrays import MISSING, Floats, Ints
from ...data import Answers
from ...stats._bins import totals
from ...stats._fitting import fit_many, fit_softmax
from ...stats._softmax import pick, softmax, softmax_and_normaliser, take
from ._cascade import AnswerModel, State, answer_terms, centred_logs, pooled
from ._trials import Trials

_KNOTS = 5
_MOST_TRIALS = 40_000
_TRUTHS_TO_TRUST = 5000
_MOST_CONFUSED = 100
"""With more classes than this, no table of confusions is kept, and no matrix scaling."""
_SCALING_SD = 0.08
_SHAPES = 2.0 ** np.arange(0, 13)


def knots_of(values: Floats, n_knots: int) -> Floats:
    """Rising quantiles, from near the least value to near the largest."""
    values = values[~np.isnan(values)]
    if not len(values):
        return values
    knots = np.quantile(values, np.linspace(0.01, 0.99, n_knots))
    return np.asarray(knots[np.append(True, np.diff(knots) > 1e-6 * np.abs(knots).max())])


def shrunken_log_ratio(observed: Floats, expected: Floats) -> Floats:
    """log((O + a) / (E + a)), with the a under which the counts are likeliest (Clayton and Kaldor 1987).

    The counts are taken as Poisson, with means E times ratios that have a gamma distribution of mean 1 and shape a.
    """

    def log_likelihood(a: float) -> float:
        return float((gammaln(observed + a) - gammaln(a) + a * np.log(a) - (observed + a) * np.log(expected + a)).sum())

    shape = max(_SHAPES, key=log_likelihood)
    return np.asarray(np.log((observed + shape) / (expected + shape)))


def fit_scaling(probs: Floats, scores: Floats, y: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Matrix scaling (Guo et al. 2017) on top of some scores, with a ridge penalty: the matrix, and its bias."""
    k, logs = probs.shape[1], centred_logs(probs)
    centre, spread = logs.mean(axis=0), float(logs.std()) or 1.0
    standard, truth = (logs - centre) / spread, y[:, None] == np.arange(k)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        moved = scores + standard @ point.reshape(k, k)
        fitted, normaliser = softmax_and_normaliser(moved)
        return float(weights @ (normaliser - pick(moved, y))), ((standard.T * weights) @ (fitted - truth)).ravel()

    start, curvature = np.zeros(k * k), np.full(k * k, 0.1 * weights.sum() / k)
    scaling = fit_many(loss_and_gradient, start, curvature, start, np.full(k * k, _SCALING_SD)).reshape(k, k) / spread
    return scaling, -centre @ scaling


def fit_answer_model(answers: Answers, y: Ints, weights: Floats, log_prior: Floats) -> AnswerModel:
    """The weights by penalised likelihood. The bias, confusions and scaling then each take up what is left."""
    k, knots = len(log_prior), knots_of(answers.strength, _KNOTS)
    terms, n_ramps = answer_terms(answers, knots, k), max(len(knots) - 1, 0)
    if answers.probs is None:
        mean, sd = [1.0, *[0.5] * n_ramps, 1.0], [3.0, *[1.0] * n_ramps, 0.3]
    else:
        mean, sd = [0.0, *[0.0] * n_ramps, 0.7, 0.0], [0.5, *[0.3] * n_ramps, 0.5, 0.5]
    terms.append(np.tile(log_prior[:, None], len(y)).T)
    fitted = fit_softmax(terms, y, weights, mean, sd) if len(y) else np.array(mean)
    scores = np.asarray(sum(weight * term for weight, term in zip(fitted, terms, strict=True)))
    bias, confusion = shrunken_log_ratio(totals(y, weights, k), weights @ softmax(scores)), None
    scaling, shift = None, np.zeros(k)
    if k <= _MOST_CONFUSED:
        observed = totals(answers.label * k + y, weights, k * k).reshape(k, k)
        confusion = shrunken_log_ratio(observed, (terms[0].T * weights) @ softmax(scores + bias))
        if answers.probs is not None and k > 2 and len(y):
            scaling, shift = fit_scaling(answers.probs, scores + bias + confusion[answers.label], y, weights)
    bias += shift + (fitted[-1] - 1) * log_prior
    return AnswerModel(knots=knots, weights=fitted[:-1], bias=bias, confusion=confusion, scaling=scaling)


class Beliefs:
    """The belief on some trials in any state. Each state's weights are fitted when they are first needed."""

    def __init__(self, trials: Trials) -> None:
        trials = trials.thinned(_MOST_TRIALS)
        self.trials, self._pools = trials, dict[State, Floats]()
        rows, weights = self._taught(self.alone(0, 0))
        counts = np.bincount(trials.y[rows], weights, trials.n_classes) + 1
        self.log_prior: Floats = np.log(counts / counts.sum())
        self.answer_models = [self._answer_model(s) for s in range(len(trials.sources))]
        self._evidence = [self._mean_evidence(trials, s) for s in range(len(trials.sources))]

    def alone(self, source: int, count: int = 1) -> State:
        return tuple(count * (s == source) for s in range(len(self.trials.sources)))

    def evidence(self, state: State) -> list[Floats]:
        """(trials, classes) for each source that has answered."""
        return [means[count - 1] for means, count in zip(self._evidence, state, strict=True) if count]

    def pool(self, state: State) -> Floats:
        """The joint weights. They are drawn towards those of sources that share a part of their evidence."""
        if state not in self._pools:
            counts, (rows, weights) = np.array([count for count in state if count]), self._taught(state)
            mean = counts * float(max(counts.sum(), 1)) ** -0.5
            if counts.sum() > 1 and len(rows):
                terms = [take(each, rows) for each in self.evidence(state)]
                terms.append(np.tile(self.log_prior[:, None], len(rows)).T)
                sd = [*0.25 * np.sqrt(counts), 1e-4]
                mean = fit_softmax(terms, self.trials.y[rows], weights, [*mean, 1], sd)[:-1]
            self._pools[state] = mean
        return self._pools[state]

    def probs(self, state: State) -> Floats:
        return pooled(self.log_prior, self.pool(state), self.evidence(state), len(self.trials))

    def probs_on(self, others: Trials, state: State) -> Floats:
        """The same on trials that nothing was fitted on."""
        evidence = [self._mean_evidence(others, s)[count - 1] for s, count in enumerate(state) if count]
        return pooled(self.log_prior, self.pool(state), evidence, len(others))

    def after_all(self, trials: Trials) -> Floats:
        """The belief after all the answers that the log has on each of some trials."""
        return self._after(trials, trials.n_logged)

    def after_certain(self, trials: Trials) -> Floats:
        """The belief after those that were certain to be logged, which may therefore stand in for a missing truth."""
        return self._after(trials, np.minimum(trials.n_logged, trials.n_certain))

    def _after(self, trials: Trials, n_answers: Ints) -> Floats:
        probs = np.empty((len(trials), trials.n_classes), order="F")
        states, place = np.unique(n_answers, axis=1, return_inverse=True)
        for index, state in enumerate(states.T):
            rows = np.flatnonzero(place == index)
            probs[rows] = self.probs_on(trials[rows], tuple(state.tolist()))
        return probs

    @cached_property
    def targets(self) -> Floats:
        """(trials, classes): stand-ins for the truths, whose losses vary far less than those of the truths do.

        They are the belief after all that the log has on a trial, moved towards the truth by the share n / (n + n_0),
        so that what the beliefs get wrong fades as the number n of truths grows.
        """
        trials, probs = self.trials, self.after_all(self.trials)
        known = trials.y != MISSING
        n = float(trials.share @ known)
        pull = n / (n + _TRUTHS_TO_TRUST) * known
        return np.asarray(probs + pull[:, None] * ((trials.y[:, None] == np.arange(trials.n_classes)) - probs))

    def _taught(self, state: State) -> tuple[Ints, Floats]:
        """The trials that have those answers and a truth, with weights that add up to their number of items."""
        trials = self.trials
        weights = trials.weight(state, with_truth=True) * trials.answered(state) * (trials.y != MISSING)
        rows = np.flatnonzero(weights)
        weights = weights[rows] * trials.share[rows]
        return rows, weights * trials.share[rows].sum() / (weights.sum() or 1)

    def _answer_model(self, source: int) -> AnswerModel:
        trials, (rows, weights) = self.trials, self._taught(self.alone(source))
        answers = trials.answers[source][trials.turns[source][0, rows]]
        return fit_answer_model(answers, trials.y[rows], weights, self.log_prior)

    def _mean_evidence(self, trials: Trials, source: int) -> list[Floats]:
        """That of the source's first answer, of its first two, and so on."""
        sums = trials.summed_evidence(source, self.answer_models[source])[1:]
        return [np.asfortranarray(total / count) for count, total in enumerate(sums, 1)]
