"""From probabilities, or from labels, and costs to decisions.

`costs[y][a]` is what action a costs when the true class is y. A gain is a negative cost.
"""

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Bools, Floats, Ints, as_floats, as_labels, as_weights
from .._base.errors import InputError
from .._base.options import as_number, as_share
from ..calibration._inputs import as_columns
from ..teaming._costs import Costs
from ._budget import places, settle


def _as_costs(costs: ArrayLike | None, n_classes: int, n_actions: int | None = None) -> Costs:
    if costs is None:
        return Costs(n_classes=n_classes)
    matrix = as_floats(costs, "costs")
    if matrix.ndim != 2 or len(matrix) != n_classes or matrix.shape[1] < 2 or n_actions not in (None, matrix.shape[1]):
        raise InputError(
            f"costs has shape {matrix.shape}. Give a row for each of the {n_classes} classes, and a column for each of "
            f"{n_actions or 'two or more'} actions."
        )
    if np.abs(matrix).max() > 1e30:
        raise InputError("costs holds a number beyond 1e30. Use a larger unit.")
    return Costs(n_classes=n_classes, matrix=matrix, names_classes=False)


def break_even(costs: Costs) -> float | None:
    """The probability of class 1 at which two actions tie. None unless each is best for one of two classes."""
    if costs.n_classes != 2 or costs.n_actions != 2:
        return None
    if costs.matrix is None:
        return 0.5
    if_0, if_1 = costs.matrix[:, 1] - costs.matrix[:, 0]
    return float(if_0 / (if_0 - if_1)) if np.sign(if_0) * np.sign(if_1) < 0 else None


def _as_two_way(costs: ArrayLike | None) -> tuple[Costs, float]:
    checked = _as_costs(costs, 2, 2)
    if (threshold := break_even(checked)) is None:
        raise InputError(
            "In costs, one action is at least as good under both classes, so there is no threshold: always take it. "
            "Check that the rows are classes and the columns actions."
        )
    return checked, threshold


def bayes_action(probs: ArrayLike, costs: ArrayLike | None = None) -> Ints:
    """The action of least expected cost, argmin_a sum_y probs[y] * `costs[y][a]`; the first, where several tie.

    It needs no labels, and no rule that sees only `probs` does better, provided that they are calibrated.

    Args:
        probs: (n, classes) calibrated probabilities, or (n,) for class 1 of two.
        costs: (classes, actions). By default the actions are the classes and every mistake costs 1.

    Returns:
        (n,) the index of each row's action.

    >>> lend_or_refuse = [[-18, 0], [240, 0]]  # rows: repays, defaults
    >>> bayes_action([0.05, 0.10], lend_or_refuse)
    array([0, 1])
    """
    matrix = as_columns(probs)
    return _as_costs(costs, matrix.shape[1]).best(matrix)


def cost_threshold(costs: ArrayLike) -> float:
    """The calibrated probability of class 1 above which to take the action that suits class 1. It needs no data.

    With r_y the extra cost of the wrong action under class y, it is r_0 / (r_0 + r_1) (Elkan 2001).

    Args:
        costs: (2, 2): a row for each class and a column for each action.

    >>> cost_threshold([[-18, 0], [240, 0]]) == 18 / 258
    True
    """
    return _as_two_way(costs)[1]


def cheapest_cut(score: Floats, extra: Floats) -> float:
    """The highest t that minimises the sum of `extra` over the rows with score > t: a score, or minus infinity."""
    order = np.lexsort((extra, -score))
    score, sums = score[order], np.cumsum(np.append(0, extra[order]))
    stops = np.flatnonzero(np.append(True, np.append(score[1:] != score[:-1], True)))
    as_good = sums[stops] <= sums[stops].min() + 1e-12 * np.abs(extra).sum()
    return float(np.append(score, -np.inf)[stops[as_good.argmax()]])


def best_threshold(
    y_true: ArrayLike, y_score: ArrayLike, costs: ArrayLike | None = None, *, stake: ArrayLike | None = None
) -> float:
    """The t for which "take the action that suits class 1 where y_score > t" costs least on these rows, exactly.

    The score need not be calibrated: any rising function of it gives the same decisions. Tied scores stay together.
    The cost on the rows that chose t is optimistic, so judge t on others.

    Args:
        y_true: (n,) zeros and ones.
        y_score: (n,) any numbers that rise with the chance of class 1.
        costs: (2, 2): a row for each class and a column for each action. By default every mistake costs 1.
        stake: (n,) multiplies each row's costs.

    Returns:
        One of the scores, or minus infinity where that action is best for all. Of several best, the highest.

    >>> best_threshold([0, 0, 1, 0, 1], [-3, -1, 0, 2, 5], [[-18, 0], [240, 0]])
    -1.0
    """
    values = as_floats(y_score, "y_score")
    if values.ndim != 1 or not len(values):
        raise InputError(f"y_score has shape {values.shape}. Give one number for each row, and at least one row.")
    labels, (checked, _) = as_labels(y_true, len(values), 2, "y_true"), _as_two_way(costs)
    below, above = (checked.of(labels, np.full(len(labels), action)) for action in checked.answer)
    return cheapest_cut(values + 0.0, as_weights(stake, len(values), "stake") * (above - below))


def bayes_abstention(
    probs: ArrayLike,
    costs: ArrayLike | None = None,
    *,
    review_cost: float = 0.0,
    budget: float | None = None,
    stake: ArrayLike | None = None,
) -> Bools:
    """Whether to hand each row to a person who is assumed to be right (Chow 1970).

    That pays where the Bayes action's expected cost, less that of acting on the true class, exceeds the review's.
    Where every mistake costs 1, that is where 1 - max(probs) > review_cost. For people who err, see `bayes_deferral`.

    Args:
        probs: (n, classes) calibrated probabilities, or (n,) for class 1 of two.
        costs: (classes, actions). By default the actions are the classes and every mistake costs 1.
        review_cost: What a review costs, in the unit of `costs`. A tie does not abstain.
        budget: The largest share of rows to hand over, those that gain most. Tied rows go together or not at all.
        stake: (n,) multiplies each row's costs, but not the review's.

    >>> bayes_abstention([0.05, 0.4, 0.7], review_cost=0.2)
    array([False,  True,  True])
    """
    matrix = as_columns(probs)
    checked = _as_costs(costs, matrix.shape[1])
    regrets = checked.expected(matrix) if checked.matrix is None else matrix @ regret_matrix(checked)
    gain = settle(regrets.min(axis=1) * as_weights(stake, len(matrix), "stake"))
    level = float(settle(np.array(as_number(review_cost, "review_cost", 0))))
    if budget is not None and (n_places := places(as_share(budget, "budget"), len(gain))) < len(gain):
        level = max(level, -float(np.partition(-gain, n_places)[n_places]))
    return gain > level


def cost_matrix(costs: Costs) -> Floats:
    """(classes, actions), also where every mistake costs 1."""
    return 1 - np.eye(costs.n_classes) if costs.matrix is None else costs.matrix


def regret_matrix(costs: Costs) -> Floats:
    """(classes, actions): how much more each action costs than the best one for the class."""
    matrix = cost_matrix(costs)
    return np.asarray(matrix - matrix.min(axis=1, keepdims=True))
