"""The arithmetic of finite worlds: partitions, conditional means and tallies of votes."""

from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlogy

from .._base.arrays import Floats, Ints, as_array, as_codes, as_floats
from .._base.errors import InputError

TOLERANCE = 1e-12
"""Probabilities this close are one value, so that rounding neither splits a level set nor breaks a tie."""

MOST_OUTCOMES = 20_000_000
"""The largest table of (state, tally, label) that is enumerated."""


def as_cells(partition: ArrayLike, n_states: int, name: str) -> Ints:
    """Number the cells of a partition from 0. States share a cell when their values, or rows, are equal."""
    raw = as_array(partition, name)
    if raw.ndim not in (1, 2) or len(raw) != n_states or raw.size == 0:
        raise InputError(
            f"{name} has shape {raw.shape}. Give one cell name, or one row of them, for each of the {n_states} states."
        )
    columns = raw.reshape(n_states, -1).T
    if raw.dtype.kind == "f":
        return join(*(_levels(as_floats(column, name)) for column in columns))
    return join(*(as_codes(column, n_states, name)[1] for column in columns))


def _levels(values: Floats) -> Ints:
    # Cut at gaps: rounding to a grid would part two equal values that straddle a grid line.
    order = np.argsort(values)
    levels = np.zeros(len(values), np.int64)
    levels[order[1:]] = np.cumsum(np.diff(values[order]) > TOLERANCE)
    return levels


def join(*partitions: Ints) -> Ints:
    """The coarsest partition that refines all of these."""
    cells = np.zeros(len(partitions[0]), np.int64)
    for partition in partitions:
        cells = np.unique(cells * (partition.max() + 1) + partition, return_inverse=True)[1]
    return cells


def refines(fine: Ints, coarse: Ints) -> bool:
    """Whether every cell of `fine` lies within one cell of `coarse`."""
    return bool(join(fine, coarse).max() == fine.max())


def cell_sums(values: Floats, cells: Ints) -> Floats:
    """Add up the rows of each cell."""
    sums = np.zeros((cells.max() + 1, *values.shape[1:]))
    np.add.at(sums, cells, values)
    return sums


def normalize(masses: Floats, fallback: Floats) -> Floats:
    """Scale the last axis to sum to 1. An event that never happens gets the fallback."""
    totals = masses.sum(axis=-1, keepdims=True)
    result = np.broadcast_to(fallback, masses.shape).copy()
    np.divide(masses, totals, out=result, where=totals > 0)
    return result


def chosen(prediction: Floats) -> Floats:
    """The chance of answering each class: the most probable one, with ties drawn evenly."""
    best = prediction >= prediction.max(axis=-1, keepdims=True) - TOLERANCE
    return np.asarray(best / best.sum(axis=-1, keepdims=True))


def count_tallies(votes: int, n_classes: int) -> int:
    """In how many ways the votes can fall among the classes."""
    return comb(votes + n_classes - 1, n_classes - 1)


def list_tallies(votes: int, n_classes: int) -> Ints:
    """Every way that the votes can fall, as counts per class; those with most for class 0 come first."""
    slots = votes + n_classes - 1
    dividers = np.array(list(combinations(range(slots), n_classes - 1)), np.int64)[::-1]
    return np.diff(dividers, axis=1, prepend=-1, append=slots) - 1


def log_tally_chances(chances: Floats, tallies: Ints) -> Floats:
    """The multinomial log probability of each tally under each row of chances: (rows, tallies)."""
    orders = gammaln(tallies.sum(axis=1) + 1) - gammaln(tallies + 1).sum(axis=1)
    return np.asarray(orders + xlogy(tallies, chances[:, None]).sum(axis=2))
