"""Finite worlds, in which every quantity of "Human-AI Teaming Through the Lens of Calibration" is exact."""

from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, rel_entr, xlogy

from .._base.arrays import Bools, Floats, Ints, as_array, as_codes, as_floats, check_length
from .._base.errors import InputError
from .._base.options import as_whole

_TOLERANCE = 1e-12
"""Probabilities this close are one value, so that rounding neither splits a level set nor breaks a tie."""

_MOST_OUTCOMES = 20_000_000
"""The largest table of (state, tally, label) that is enumerated."""


class WorldReliability(NamedTuple):
    """The points of a reliability diagram: one for each predicted value within each cell."""

    cell: Ints
    mass: Floats
    predicted: Floats
    observed: Floats


class WorldSample(NamedTuple):
    """Simulated items: `state` (n,), `truth` (n,) and `votes` (n, votes), all as indices."""

    state: Ints
    truth: Ints
    votes: Ints


class World:
    """A finite world of S states and K classes, with a calibrated model and a calibrated simulated human.

    Each member predicts P(y | its cell), and the human draws each vote from that prediction. Numbers of
    equations and results are those of "Human-AI Teaming Through the Lens of Calibration".

    A *partition* is (S,) cell names, or (S, m) rows: states with equal rows share a cell, so stacked
    columns join partitions and a prediction stands for its level sets. A *prediction* is (S, K), or
    (S, T, K) if it depends on which of the T `tallies` the votes form.

    Args:
        joint: (S, K) weights in proportion to P(state, y).
        model: The model's partition.
        human: The human's partition.
        features: The partition x that the system can observe. What varies within its cells is the hidden
            z, which only the human may use. By default nothing is hidden.
        rejector: The rejector's partition; by default `features`.

    The arguments are kept as read-only attributes, `joint` scaled to sum to 1 and the partitions as cell
    numbers. `states` is the finest partition and `mass` is P(state).

    >>> world = World([[9, 1], [5, 5], [4, 6], [1, 9]], model=[0, 0, 1, 1], human=[0, 1, 0, 1])
    >>> world.predict(world.model)[:, 1]
    array([0.3 , 0.3 , 0.75, 0.75])
    >>> team = world.best_combination()
    >>> [round(world.calibration_error(team, cells), 4) for cells in (world.model, world.human)]
    [0.0, 0.1535]
    """

    def __init__(
        self,
        joint: ArrayLike,
        *,
        model: ArrayLike,
        human: ArrayLike,
        features: ArrayLike | None = None,
        rejector: ArrayLike | None = None,
    ) -> None:
        weights = as_floats(joint, "joint")
        if weights.ndim != 2 or len(weights) == 0 or weights.shape[1] < 2:
            raise InputError(f"joint has shape {weights.shape}. Give (states, classes), two classes or more.")
        if weights.min() < 0 or weights.max() == 0:
            raise InputError("joint must be zero or more everywhere, and above zero somewhere.")
        weights = weights / weights.max()
        self.joint: Floats = weights / weights.sum()
        self.mass: Floats = self.joint.sum(axis=1)
        self.states: Ints = np.arange(len(weights), dtype=np.int64)
        self.model = self._cells(model, "model")
        self.human = self._cells(human, "human")
        self.features = self.states if features is None else self._cells(features, "features")
        self.rejector = self.features if rejector is None else self._cells(rejector, "rejector")
        self._require_observable(self.model, "model")
        self._require_observable(self.rejector, "rejector")
        for array in vars(self).values():
            array.flags.writeable = False

    def __repr__(self) -> str:
        names = ("features", "model", "human", "rejector")
        cells = ", ".join(f"{name} {getattr(self, name).max() + 1}" for name in names)
        return f"<World of {len(self.joint)} states and {self.joint.shape[1]} classes; cells: {cells}>"

    def predict(self, partition: ArrayLike) -> Floats:
        """P(y | cell), (S, K): the predictor calibrated on a partition. A cell of no mass gets P(y)."""
        cells = self._cells(partition)
        return _normalize(_cell_sums(self.joint, cells)[cells], self.joint.sum(axis=0))

    def tallies(self, *, votes: int = 1) -> Ints:
        """Every way that the votes can fall, (T, K) counts. With one vote, tally k is a vote for class k."""
        votes, n_classes = as_whole(votes, "votes"), self.joint.shape[1]
        if self.joint.size * _count_tallies(votes, n_classes) > _MOST_OUTCOMES:
            raise InputError(
                f"{votes:,} votes in this world make more than {_MOST_OUTCOMES:,} outcomes to enumerate. "
                "Use fewer votes, states or classes, or draw a sample."
            )
        return _list_tallies(votes, n_classes)

    def outcomes(self, *, votes: int = 1) -> Floats:
        """P(state, tally, y), (S, T, K). The votes are independent draws from the human's prediction."""
        chances = np.exp(_log_tally_chances(self.predict(self.human), self.tallies(votes=votes)))
        return chances[:, :, None] * self.joint[:, None, :]

    def sample(self, n_items: int, *, votes: int = 1, seed: int = 0) -> WorldSample:
        """Draw independent items. Index a prediction by `state` for its value on each."""
        n_items, votes = as_whole(n_items, "n_items"), as_whole(votes, "votes")
        random = np.random.default_rng(as_whole(seed, "seed"))
        drawn = random.choice(self.joint.size, n_items, p=self.joint.ravel())
        state, truth = np.divmod(drawn, self.joint.shape[1])
        edges = self.predict(self.human).cumsum(axis=1)[state, None, :-1]
        return WorldSample(state, truth, (random.random((n_items, votes, 1)) >= edges).sum(axis=2))

    def confusion(self) -> Floats:
        """C[y, h] = P(vote h | class y), (K, K). A class that never occurs gets an even row."""
        n_classes = self.joint.shape[1]
        return _normalize(self.joint.T @ self.predict(self.human), np.full(n_classes, 1 / n_classes))

    def dependence(self) -> float:
        """I(model's cell; human's cell | y) in nats. Theorem 3.3 assumes that it is 0."""
        pairs = _join(self.model, self.human)
        first = np.unique(pairs, return_index=True)[1]
        with_model = _cell_sums(self.joint, self.model)[self.model[first]]
        given_class = _normalize(_cell_sums(self.joint, self.human).T, np.zeros(1)).T[self.human[first]]
        return max(0.0, float(rel_entr(_cell_sums(self.joint, pairs), with_model * given_class).sum()))

    def best_combination(self, *, votes: int = 1) -> Floats:
        """g* = P(y | tally, f(x)), (S, T, K). It sees the model's output, not the model's cell.

        A tally that cannot occur leaves f(x) as it is.
        """
        model = self.predict(self.model)
        levels = self._cells(model)
        return _normalize(_cell_sums(self.outcomes(votes=votes), levels)[levels], model[:, None])

    def confusion_combination(self, *, votes: int = 1) -> Floats:
        """Eq. 1's posterior, in proportion to f_y(x) C[y, h] with one factor of C a vote: (S, T, K)."""
        model = self.predict(self.model)[:, None]
        scores = xlogy(1, model) + _log_tally_chances(self.confusion(), self.tallies(votes=votes)).T
        largest = scores.max(axis=2, keepdims=True)
        return _normalize(np.exp(scores - np.where(np.isfinite(largest), largest, 0)), model)

    def reliability(self, prediction: ArrayLike, partition: ArrayLike) -> WorldReliability:
        """For each pair of predicted value g and cell that can occur: its mass, g and P(y | g, cell)."""
        predicted, masses, state = self._events(prediction)
        cells = self._cells(partition)[state]
        points = _join(cells, _as_cells(predicted, len(predicted), "prediction"))
        first = np.unique(points, return_index=True)[1]
        sums = _cell_sums(masses, points)
        mass = sums.sum(axis=1)
        return WorldReliability(cells[first], mass, predicted[first], sums / mass[:, None])

    def calibration_error(self, prediction: ArrayLike, partition: ArrayLike, *, generalized: bool = True) -> float:
        """The mean total variation distance from g to P(y | g, cell): 0 exactly when Def. 2.2 holds.

        With two classes this is the ECE of P(y = 1), with a bin for each value of g in each cell.
        `generalized=False` measures the distance to P(y | cell), which is 0 exactly when Def. 2.1 holds.
        """
        if generalized:
            _, mass, predicted, observed = self.reliability(prediction, partition)
        else:
            predicted, masses, state = self._events(prediction)
            mass, observed = masses.sum(axis=1), self.predict(partition)[state]
        return float(mass @ np.abs(predicted - observed).sum(axis=1) / 2)

    def error_rate(self, prediction: ArrayLike) -> float:
        """The chance that the most probable class is wrong. Ties are drawn evenly."""
        predicted, masses, _ = self._events(prediction)
        return float((masses * (1 - answer_chances(predicted))).sum())

    def log_loss(self, prediction: ArrayLike) -> float:
        """E[-log g_y] in nats."""
        predicted, masses, _ = self._events(prediction)
        return float(-xlogy(masses, predicted).sum())

    def human_accuracy(self, partition: ArrayLike) -> Floats:
        """P(h = y | cell), (S,): the score rho calibrated on a partition. A cell of no mass gets P(h = y)."""
        cells = self._cells(partition)
        right = (self.joint * self.predict(self.human)).sum(axis=1)
        masses = np.column_stack([right, self.mass - right])
        return _normalize(_cell_sums(masses, cells)[cells], masses.sum(axis=0))[:, 0]

    def oracle(self) -> Bools:
        """Eq. 2, (S,): defer where P(h = y | x) > max P(y | x). Its classifier is Bayes's, not the model."""
        confidence: Floats = self.predict(self.features).max(axis=1)
        return self.human_accuracy(self.features) - confidence > _TOLERANCE

    def rule(self, partition: ArrayLike | None = None, *, sees_model: bool = True) -> Bools:
        """Eq. 4, (S,): defer where rho > max f(x), with rho calibrated on a partition, by default `rejector`.

        With `sees_model`, f(x) refines that partition. `rule(features)` minimises Eq. 3, and
        `rule(states)` is the oracle that also sees the hidden features.
        """
        cells = self.rejector if partition is None else self._cells(partition)
        if sees_model:
            cells = _join(cells, self._cells(self.predict(self.model)))
        return self._margin(cells) > _TOLERANCE

    def risk(self, defer: ArrayLike) -> float:
        """Eqs. 3 and 5: E[(1 - r)(1 - max f(x)) + r (1 - P(h = y | state))], for (S,) decisions r.

        This takes the model's confidence for its accuracy; `delegation_error` does not.
        """
        return self._delegated(defer, self.predict(self.model).max(axis=1))

    def delegation_error(self, defer: ArrayLike) -> float:
        """The chance of a wrong answer when the human answers where `defer` holds and the model elsewhere."""
        answers = answer_chances(self.predict(self.model))
        return self._delegated(defer, (answers * self.predict(self.states)).sum(axis=1))

    def regret(self, defer: ArrayLike) -> float:
        """Eq. 7: E[|P(h = y | x) - max f(x)| 1{r != r*}], for decisions r that depend on x alone."""
        decisions = self._decisions(defer)
        self._require_observable(decisions.astype(np.int64), "defer")
        margin = self._margin(self.features)
        return float(self.mass @ (np.abs(margin) * (decisions != (margin > _TOLERANCE))))

    def excess_risk(self) -> float:
        """What hidden features cost the best rejector (Cor. 4.2): Eq. 5 at r*(x) less Eq. 5 at r*(x, z)."""
        return max(0.0, self.risk(self.rule(self.features)) - self.risk(self.rule(self.states)))

    def _margin(self, cells: Ints) -> Floats:
        return np.asarray(self.human_accuracy(cells) - self.predict(self.model).max(axis=1))

    def _delegated(self, defer: ArrayLike, model_accuracy: Floats) -> float:
        accuracy = np.where(self._decisions(defer), self.human_accuracy(self.states), model_accuracy)
        return float(self.mass @ (1 - accuracy))

    def _cells(self, partition: ArrayLike, name: str = "partition") -> Ints:
        return _as_cells(partition, len(self.joint), name)

    def _require_observable(self, cells: Ints, name: str) -> None:
        if not _refines(self.features, cells):
            raise InputError(
                f"{name} tells apart states that have the same features, which only the human can do. "
                f"Make {name} coarser or features finer."
            )

    def _decisions(self, defer: ArrayLike) -> Bools:
        decisions = as_floats(defer, "defer")
        check_length(decisions, len(self.joint), "defer")
        if not np.isin(decisions, (0, 1)).all():
            raise InputError("defer must be True or False in every state. Compare a score with a threshold.")
        return decisions.astype(bool)

    def _events(self, prediction: ArrayLike) -> tuple[Floats, Floats, Ints]:
        """For each (state, tally) that can occur: the prediction, the mass of each class and the state."""
        given = as_floats(prediction, "prediction")
        n_states, n_classes = self.joint.shape
        predicted = given[:, None] if given.ndim == 2 else given
        votes = 0
        while predicted.ndim == 3 and _count_tallies(votes, n_classes) < predicted.shape[1]:
            votes += 1
        if predicted.shape != (n_states, _count_tallies(votes, n_classes), n_classes):
            raise InputError(
                f"prediction has shape {given.shape}. Give ({n_states}, {n_classes}), "
                f"or ({n_states}, T, {n_classes}) with a row for each of the T tallies of the votes."
            )
        bad = ((predicted < 0).any(axis=2) | (np.abs(predicted.sum(axis=2) - 1) > 1e-6)).any(axis=1)
        if bad.any():
            raise InputError(f"prediction[{bad.argmax()}] must be probabilities that sum to 1. Scale it.")
        masses = self.outcomes(votes=votes)
        possible = masses.sum(axis=2) > 0
        return predicted[possible], masses[possible], np.nonzero(possible)[0]


def _as_cells(partition: ArrayLike, n_states: int, name: str) -> Ints:
    """Number the cells of a partition from 0. States share a cell when their values, or rows, are equal."""
    raw = as_array(partition, name)
    if raw.ndim not in (1, 2) or len(raw) != n_states or raw.size == 0:
        raise InputError(
            f"{name} has shape {raw.shape}. Give one cell name, or one row of them, for each of the {n_states} states."
        )
    columns = raw.reshape(n_states, -1).T
    if raw.dtype.kind == "f":
        return _join(*(_levels(as_floats(column, name)) for column in columns))
    return _join(*(as_codes(column, n_states, name)[1] for column in columns))


def _levels(values: Floats) -> Ints:
    # Cut at gaps: rounding to a grid would part two equal values that straddle a grid line.
    order = np.argsort(values)
    levels = np.zeros(len(values), np.int64)
    levels[order[1:]] = np.cumsum(np.diff(values[order]) > _TOLERANCE)
    return levels


def _join(*partitions: Ints) -> Ints:
    """The coarsest partition that refines all of these."""
    cells = np.zeros(len(partitions[0]), np.int64)
    for partition in partitions:
        cells = np.unique(cells * (partition.max() + 1) + partition, return_inverse=True)[1]
    return cells


def _refines(fine: Ints, coarse: Ints) -> bool:
    """Whether every cell of `fine` lies within one cell of `coarse`."""
    return bool(_join(fine, coarse).max() == fine.max())


def _cell_sums(values: Floats, cells: Ints) -> Floats:
    """Add up the rows of each cell."""
    sums = np.zeros((cells.max() + 1, *values.shape[1:]))
    np.add.at(sums, cells, values)
    return sums


def _normalize(masses: Floats, fallback: Floats) -> Floats:
    """Scale the last axis to sum to 1. An event that never happens gets the fallback."""
    totals = masses.sum(axis=-1, keepdims=True)
    result = np.broadcast_to(fallback, masses.shape).copy()
    np.divide(masses, totals, out=result, where=totals > 0)
    return result


def answer_chances(prediction: Floats) -> Floats:
    """The chance of answering each class: the most probable one, with ties drawn evenly."""
    best = prediction >= prediction.max(axis=-1, keepdims=True) - _TOLERANCE
    return np.asarray(best / best.sum(axis=-1, keepdims=True))


def _count_tallies(votes: int, n_classes: int) -> int:
    """In how many ways the votes can fall among the classes."""
    return comb(votes + n_classes - 1, n_classes - 1)


def _list_tallies(votes: int, n_classes: int) -> Ints:
    """Every way that the votes can fall, as counts per class; those with most for class 0 come first."""
    slots = votes + n_classes - 1
    dividers = np.array(list(combinations(range(slots), n_classes - 1)), np.int64)[::-1]
    return np.diff(dividers, axis=1, prepend=-1, append=slots) - 1


def _log_tally_chances(chances: Floats, tallies: Ints) -> Floats:
    """The multinomial log probability of each tally under each row of chances: (rows, tallies)."""
    orders = gammaln(tallies.sum(axis=1) + 1) - gammaln(tallies + 1).sum(axis=1)
    return np.asarray(orders + xlogy(tallies, chances[:, None]).sum(axis=2))
