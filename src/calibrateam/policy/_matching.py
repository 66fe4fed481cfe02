"""An exact matching of many items to people with capacities, by linear programming on the few pairs that matter."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, linprog, minimize

from .._base.arrays import Bools, Floats, Ints

_STEP = 2.0**-20
"""The solver sees gains as multiples of this, up to 1 / _STEP. Their sums are exact, and above its tolerance."""

# These settle only how fast the answer comes.
_FEW_PAIRS = 3000
_CHOICES = 3
_COOLING = 4
_REACH = 10
_MOST_STAGES = 100


def best_matching(item: Ints, person: Ints, gain: Floats, capacity: Ints, limit: int) -> Ints:
    """Which of the pairs to take for the greatest gain: one an item, `capacity` a person and `limit` in all, at most.

    Gains are above 0. Pairs are sorted by item, and items are numbered from 0 without gaps.

    Each item makes a first choice, of a person or of nobody, at estimated prices for a place with each person. The
    solver, whose time grows as the square of its work, sees only the few items that come closest to choosing otherwise.
    Choices that beat their item's best at the solver's own prices are added until none does, which proves it optimal.
    """
    gain = np.maximum(np.round(gain / gain.max() / _STEP**2), 1) * _STEP
    limit = min(limit, int(item[-1]) + 1)
    room = np.append(np.minimum(capacity, limit), limit).astype(np.float64)
    if len(item) <= _FEW_PAIRS:
        return _solve(item, person, gain, room)[0]

    starts = np.flatnonzero(np.diff(item, prepend=-1))
    prices, temperature = _estimate_prices(item, person, gain, room, starts)
    # From here on, each item's first pair is with nobody: a last person, who is free and gains nothing.
    item, person = np.insert(item, starts, item[starts]), np.insert(person, starts, len(capacity))
    gain, starts = np.insert(gain, starts, 0), starts + np.arange(len(starts))
    # Where people are alike, taking an item's equal choices in order would send every item to the first few.
    promise = _behind_best(gain - np.append(prices, 0)[person], item, starts) / temperature
    promise = _behind_best(promise + np.random.default_rng(0).gumbel(size=len(item)), item, starts)
    real, shown = person < len(capacity), promise == 0
    first = np.flatnonzero(shown & real)
    first = first[np.argsort(promise[starts[item[first]]], kind="stable")]
    shown[starts[item[first[_beyond_room(person[first], room)]]]] = True

    wanted, rows = ~shown, first[:0]
    while True:
        new = _leading(np.where(wanted, promise, -np.inf), item, starts)
        shown[new[np.argsort(-promise[new], kind="stable")[: _FEW_PAIRS + len(rows) // 2]]] = True
        is_open = np.bincount(item[shown]) > 1
        shown[starts[is_open]] = True
        rows, settled = (np.flatnonzero(shown & real & kind[item]) for kind in (is_open, ~is_open))
        taken = np.append(np.bincount(person[settled], minlength=len(capacity)), len(settled))
        chosen, prices = _solve(item[rows], person[rows], gain[rows], room - taken)
        profit = gain - np.append(prices, 0)[person]
        wanted = profit > np.maximum.reduceat(np.where(shown, profit, -np.inf), starts)[item] + _STEP / 4
        if not wanted.any():
            best = np.union1d(settled, rows[chosen])
            return np.asarray(best - item[best] - 1)


def _behind_best(values: Floats, item: Ints, starts: Ints) -> Floats:
    """Each pair's value, less the greatest of its item."""
    return np.asarray(values - np.maximum.reduceat(values, starts)[item])


def _beyond_room(person: Ints, room: Floats) -> Bools:
    """Which of some pairs, served in order, come after their person's capacity or after the limit."""
    order, place = np.argsort(person, kind="stable"), np.empty(len(person))
    place[order] = np.arange(len(person)) - person[order].searchsorted(person[order])
    return np.asarray((place >= room[person]) | (np.arange(len(person)) >= room[-1]))


def _best_profit(profit: Floats, starts: Ints) -> Floats:
    """For each item; 0 where it is best left unassigned."""
    return np.asarray(np.maximum(np.maximum.reduceat(profit, starts), 0))


def _leading(promise: Floats, item: Ints, starts: Ints) -> Ints:
    """Each item's few most promising pairs, among those of finite promise. Overwrites `promise`."""
    found = []
    for _ in range(_CHOICES):
        found.append(np.flatnonzero((promise == np.maximum.reduceat(promise, starts)[item]) & (promise > -np.inf)))
        promise[found[-1]] = -np.inf
    return np.concatenate(found)


def _estimate_prices(item: Ints, person: Ints, gain: Floats, room: Floats, starts: Ints) -> tuple[Floats, float]:
    """Prices at which demand about meets the room, if items choose by a softmax; and its last, lowest temperature."""
    prices, temperature = np.zeros(len(room)), float(gain.max()) / _COOLING
    for _ in range(_MOST_STAGES):
        profit = (gain - prices[person] - prices[-1]) / temperature
        best = _best_profit(profit, starts)
        profit -= best[item]
        near = np.flatnonzero(profit > -3 * _REACH)
        items, row = np.unique(item[near], return_inverse=True)
        appeal = sparse.csr_array((np.exp(profit[near]), (row, person[near])), shape=(len(items), len(room) - 1))
        rise = _balance(appeal, np.exp(-best[items]), room, np.maximum(-prices / temperature, -_REACH))
        prices = prices + temperature * rise
        if np.abs(rise).max() < 0.99 * _REACH:
            in_doubt = len(near) - (best > _REACH).sum()
            if in_doubt < _FEW_PAIRS / 10 or temperature < _STEP / _REACH:
                break
            temperature /= _COOLING
    return prices[:-1] + prices[-1], temperature


def _balance(appeal: sparse.csr_array, idle: Floats, room: Floats, lowest: Floats) -> Floats:
    """The rise in prices, in temperatures, that minimises the smoothed dual, whose gradient is the room left over."""
    unit, by_person = (room + 1) ** -0.5, appeal.T

    def dual(steps: Floats) -> tuple[float, Floats]:
        rise = unit * steps
        cheapness = np.exp(-rise[:-1] - rise[-1])
        totals = appeal @ cheapness + idle
        demand = cheapness * (by_person @ (1 / totals))
        return float(np.log(totals).sum() + room @ rise), unit * (room - np.append(demand, demand.sum()))

    bounds, options = Bounds(lowest / unit, _REACH / unit), {"maxiter": 200, "gtol": 1e-3, "ftol": 1e-12}
    found = minimize(dual, np.zeros(len(room)), method="L-BFGS-B", jac=True, bounds=bounds, options=options)
    return np.asarray(unit * found.x)


def _solve(item: Ints, person: Ints, gain: Floats, room: Floats) -> tuple[Ints, Floats]:
    """The best pairs and each person's price, by HiGHS. `room` holds the capacities, then the limit.

    The constraints are those of a flow network, so the simplex method ends on whole numbers.
    """
    n = len(item)
    items, row = np.unique(item, return_inverse=True)
    rows = np.concatenate([person, np.full(n, len(room) - 1), len(room) + row])
    matrix = sparse.csr_array((np.ones(3 * n), (rows, np.tile(np.arange(n), 3))), shape=(len(room) + len(items), n))
    found = linprog(-gain, A_ub=matrix, b_ub=np.append(room, np.ones(len(items))), bounds=(0, 1), method="highs-ds")
    if not found.success:
        raise RuntimeError(f"The assignment solver failed: {found.message}")
    prices = -found.ineqlin.marginals[: len(room)]
    return np.flatnonzero(found.x > 0.5), prices[:-1] + prices[-1]
