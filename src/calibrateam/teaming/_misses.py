"""Which wrong answer a person gives, when they are wrong."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator
from scipy import sparse

from .._base.arrays import Floats, Ints
from .._base.stored import Stored, Weights, require
from .._base.votes import Votes
from ..stats._fitting import fit_many
from ..stats._softmax import pick, softmax_and_normaliser
from ._effects import LARGEST_EFFECT, EffectTable, cells_to_fit, known_to
from ._view import Prior

_LURE_SD = 0.5
_POPULARITY_SD = 0.5
_LEANING_SD = 0.5


class MissModel(Stored):
    """P(vote = h | truth = k, vote wrong) ~ appeal(h) * exp(confusion[k, h]), over the classes h other than k.

    An answer's log appeal is `lure` times the model's (recalibrated, logged) log probability of it, since
    what misleads the model misleads people, plus its `popularity` and the reviewer's `leaning` towards it.
    """

    lure: Weights
    popularity: Weights
    confusion: EffectTable
    leaning: EffectTable

    @model_validator(mode="after")
    def _check(self) -> Self:
        k = len(self.popularity)
        require(len(self.lure) == 2, "has the wrong number of weights")
        require(self.confusion.shape == (k, k) and self.leaning.n_columns == k, "a table has the wrong shape")
        return self

    @cached_property
    def log_confusion(self) -> Floats:
        """(truth, vote)."""
        return self.confusion.rows(np.arange(len(self.popularity)))

    @cached_property
    def kernel(self) -> Floats:
        """exp(confusion), with 0 where the vote is right."""
        return np.asarray(np.exp(self.log_confusion) * (1 - np.eye(len(self.popularity))))

    def kernel_to(self, power: float) -> Floats:
        """The kernel raised to a power. The latest is kept, as every block of items asks for the same."""
        kernel = self._powers.get(power)
        if kernel is None:
            kernel = np.exp(np.clip(power * self.log_confusion, -300, 300)) * (self.kernel > 0)
            self._powers.clear()
            self._powers[power] = kernel
        return kernel

    @cached_property
    def _powers(self) -> dict[float, Floats]:
        return {}

    def log_appeal(self, view: Prior, reviewer: Ints | None = None) -> Floats:
        """(items, classes), with 0 for each item's most appealing answer."""
        by_logs, by_raw_logs = self.lure.tolist()
        appeal: Floats = by_logs * view.logs
        appeal += by_raw_logs * view.raw_logs
        appeal += view.cast(self.popularity)
        if reviewer is not None and len(self.leaning.cells):
            appeal += view.cast(self.leaning.rows(known_to(self.leaning.n_rows, reviewer)))
        appeal -= appeal.max(axis=1, keepdims=True)
        return appeal.clip(-LARGEST_EFFECT, 0, out=appeal)


class _Lookup:
    """Adds rows of a table of effects to the scores, and gathers the gradient of its fitted cells."""

    def __init__(self, rows: Ints, shape: tuple[int, int], seen: Ints) -> None:
        self.shape, self.cells = shape, cells_to_fit(shape, seen)
        # For each fitted cell, the places in the flattened scores that it is added to.
        per_row = sparse.csr_array((np.ones(len(self.cells)), (self.cells // shape[1], np.arange(len(self.cells)))),
                                   shape=(shape[0] + 1, len(self.cells)))  # fmt: skip
        reach = per_row[rows].tocoo()
        self._cell = reach.col.astype(np.int64)
        self._place = (self.cells % shape[1])[self._cell] * len(rows) + reach.row

    def add(self, flat_scores: Floats, values: Floats) -> None:
        flat_scores[self._place] += values[self._cell]

    def gather(self, flat: Floats) -> Floats:
        return np.bincount(self._cell, flat[self._place], len(self.cells)).astype(np.float64)


def fit_misses(
    view: Prior, y: Ints, votes: Votes, weights: Floats, n_reviewers: int, subsets: list[Ints]
) -> list[MissModel]:
    """Fit a model on the wrong votes in each subset of the votes."""
    k = view.n_classes
    # With two classes there is only one way to be wrong.
    wrong = np.flatnonzero(votes.label != y[votes.item]) if k > 2 else np.arange(0)
    subsets = [np.intersect1d(wrong, rows, assume_unique=True) for rows in subsets]
    return [_fit(view, y, votes[rows], weights[rows], n_reviewers) for rows in subsets]


def _fit(all_items: Prior, y: Ints, votes: Votes, weights: Floats, n_reviewers: int) -> MissModel:
    view, truth, k, n = all_items[votes.item], y[votes.item], all_items.n_classes, len(votes)
    named = votes.reviewer >= 0
    mixed_up = np.concatenate([truth * k + votes.label, votes.label * k + truth])
    confusion = _Lookup(truth, (k, k), mixed_up)
    leaning = _Lookup(votes.reviewer, (n_reviewers if n else 0, k), (votes.reviewer * k + votes.label)[named])
    mirror = confusion.cells.searchsorted(confusion.cells % k * k + confusion.cells // k)
    sizes = [2, k, len(mirror), len(leaning.cells)]
    lures = [logs - pick(logs, votes.label)[:, None] for logs in (view.logs, view.raw_logs)]

    def shared(values: Floats) -> Floats:
        """People who take k for h also take h for k, so mirrored cells have a prior correlation of 0.6."""
        return np.asarray(0.95 * values + 0.32 * values[mirror])

    def errors_at(point: Floats) -> tuple[float, Floats]:
        lure, popularity, confusions, leanings = np.split(point, np.cumsum(sizes)[:-1])
        scores = np.asfortranarray(lure[0] * lures[0] + lure[1] * lures[1] + popularity)
        confusion.add(scores.ravel("F"), shared(confusions))
        leaning.add(scores.ravel("F"), leanings)
        scores[np.arange(n), truth] = -np.inf
        probs, normaliser = softmax_and_normaliser(scores)
        return float(weights @ (normaliser - pick(scores, votes.label))), probs * weights[:, None]

    def gather(values: Floats, power: int = 1) -> Floats:
        flat = values.ravel("F")
        by_lure = [np.einsum("nk,nk->", values, lure**power) for lure in lures]
        return np.concatenate([by_lure, values.sum(axis=0), shared(confusion.gather(flat)), leaning.gather(flat)])

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        loss, errors = errors_at(point)
        errors[np.arange(n), votes.label] -= weights
        return loss, gather(errors)

    point = np.zeros(sum(sizes))
    if n:
        # One confusable class among k can be k times as likely as the rest, so the prior widens with log k.
        sd = np.repeat([_LURE_SD, _POPULARITY_SD, max(0.7, np.log(k) / 3), _LEANING_SD], sizes)
        curvature = gather(errors_at(point)[1], 2) * np.repeat([0.1, 1], [2, len(point) - 2])
        point = fit_many(loss_and_gradient, point, curvature, point, sd)
    lure, popularity, confusions, leanings = np.split(point, np.cumsum(sizes)[:-1])
    return MissModel(
        lure=lure,
        popularity=popularity,
        confusion=EffectTable.of((k, k), confusion.cells, shared(confusions)),
        leaning=EffectTable.of((n_reviewers, k), leaning.cells, leanings),
    )
