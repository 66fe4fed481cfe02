"""A search for the worst-calibrated slices, confirmed on clusters that it did not see."""

from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .._base.arrays import Bools, Floats
from ..stats._folds import assign_folds
from ._beam import BeamSearch, row_statistics
from ._bins import totals
from ._conditions import Column, Condition, meet
from ._events import as_event, as_seeded_clusters, as_shares
from ._intervals import effective_count
from ._significance import LOGIT_REACH, EventRows, GroupCalibration, adjust
from ._tails import null_logits

_MOST_ROWS = 200_000

_Conditions: TypeAlias = tuple[Condition, ...]


class _Tested(NamedTuple):
    conditions: _Conditions
    result: GroupCalibration


@dataclass(frozen=True)
class Slice:
    """The rows that meet a few conditions on the features.

    Attributes:
        description: The conditions in words. It holds the features' names and levels as they are, unescaped.
        held_out: The slice's calibration on the clusters that the search did not see.
    """

    description: str
    held_out: GroupCalibration
    _conditions: InitVar[_Conditions]
    _read: InitVar[Callable[[ArrayLike], Floats]]

    def __post_init__(self, _conditions: _Conditions, _read: Callable[[ArrayLike], Floats]) -> None:
        # Kept out of the fields, so that `dataclasses.asdict` gives plain data.
        vars(self)["_rule"] = _conditions, _read

    def holds(self, features: ArrayLike) -> Bools:
        """Which rows are in the slice, given features like those that were searched."""
        conditions, read = vars(self)["_rule"]
        return meet(conditions, read(features))


@dataclass(frozen=True)
class SliceSearch:
    """What a search found.

    Attributes:
        confirmed: The slices that stayed significant on held-out clusters, in the order they were found.
        unconfirmed: The candidates that did not. They are no evidence of anything.
    """

    confirmed: tuple[Slice, ...]
    unconfirmed: tuple[Slice, ...]


def search_slices(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    matrix: Floats,
    *,
    names: Sequence[str],
    levels: Sequence[Sequence[str] | None],
    read: Callable[[ArrayLike], Floats] = np.asarray,
    max_slices: int = 5,
    max_conditions: int = 3,
    min_rows: int = 30,
    sample_weight: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> SliceSearch:
    """`metrics.worst_slices` on features that `read` has turned into numbers, with NaN for a gap.

    `levels` holds each feature's categories, in the order of their codes, or None if it is numeric.
    """
    outcome, score = as_event(y_true, y_prob)
    weights = as_shares(sample_weight, len(score))
    units = as_seeded_clusters(clusters, outcome, score, weights, np.nan_to_num(matrix, nan=np.inf))

    rows = np.flatnonzero(weights > 0)
    rows = rows[np.lexsort((outcome[rows], score[rows], weights[rows], units[rows]))]
    # A very large log lends the search a smaller part, which leaves more to confirm with.
    n_folds = max(5, 3 * len(rows) // _MOST_ROWS)
    folds = assign_folds(units[rows], n_folds, seed)
    ranked: list[tuple[int, _Tested]] = []
    for searching in (folds < 3, folds >= n_folds - 3):
        seen, held = rows[searching], rows[~searching]
        if len(seen) and len(held):
            columns = [Column(at, matrix[seen, at], name, levels[at]) for at, name in enumerate(names)]
            statistics = row_statistics(outcome[seen], score[seen], weights[seen], units[seen])
            candidates = BeamSearch(matrix[seen], columns, statistics, min_rows).run(max_slices, max_conditions)
            sample = EventRows(outcome[held], score[held], weights[held], units[held])
            ranked += enumerate(_confirm(candidates, matrix[held], sample, level))
    ranked.sort(key=lambda pair: (not pair[1].result.significant, pair[0], pair[1].result.p_value))
    kept = _distinct([each for _, each in ranked], matrix[rows])[:max_slices]
    slices = [Slice(str(result.group), result, conditions, read) for conditions, result in kept]
    return SliceSearch(
        confirmed=tuple(each for each in slices if each.held_out.significant),
        unconfirmed=tuple(each for each in slices if not each.held_out.significant),
    )


"""The name under which the audit imports it."""


def _confirm(candidates: list[_Conditions], features: Floats, sample: EventRows, level: float) -> list[_Tested]:
    results, left = {}, np.ones(len(features), bool)
    for conditions in candidates:
        inside = meet(conditions, features)
        if inside.any():
            words = " and ".join(condition.text for condition in conditions)
            result = sample.measure(np.flatnonzero(inside), "slice", words, level)
            # Where the scores are miscalibrated everywhere, any slice at all would pass that test alone.
            p_value = max(result.p_value, _contrast_p(sample, inside & left, ~inside & left))
            results[conditions] = replace(result, p_value=p_value)
        left &= ~inside
    return list(map(_Tested, results, adjust(list(results.values()), level, families=2)))


def _contrast_p(sample: EventRows, inside: Bools, outside: Bools) -> float:
    """P-value for a gap or a slope that goes further, in its own direction, inside than outside."""
    if not (inside.any() and outside.any()):
        return 1.0
    (own, own_errors), (other, other_errors) = (_gap_and_slope(sample, rows) for rows in (inside, outside))
    errors = np.array([np.linalg.norm(totals(sample.clusters, each)) for each in own_errors - other_errors])
    z_scores = np.sign(own) * (own - other) / np.maximum(errors, 1e-9)
    count = min(effective_count(totals(sample.clusters, sample.weights * rows)) for rows in (inside, outside))
    # A slope rests on the rows with extreme logits, so its variance has about a third of the degrees of freedom.
    tails = special.stdtr(np.maximum([count - 2, count / 3], 1), -z_scores * np.sqrt(max(1 - 2 / count, 0)))
    return min(1.0, 2 * float(tails.min()))


def _gap_and_slope(sample: EventRows, rows: Bools) -> tuple[Floats, Floats]:
    """The least-squares line of some rows' residuals on their logits, and each row's part in its errors."""
    shares = sample.weights * rows / (sample.weights @ rows)
    logits = null_logits(sample.score).clip(-LOGIT_REACH, LOGIT_REACH)
    logits -= shares @ logits
    loads = shares * np.array([np.ones(len(logits)), logits / (shares @ logits**2 + 1e-3)])
    residual = sample.outcome - sample.score
    line = loads @ residual
    return line, loads * (residual - line[0] - line[1] * logits)


def _distinct(slices: list[_Tested], features: Floats) -> list[_Tested]:
    """Drop each slice that overlaps an earlier one in at least half of the smaller."""
    kept: list[tuple[_Tested, Bools]] = []
    for found in slices:
        inside = meet(found.conditions, features)
        if all(2 * (inside & other).sum() < min(inside.sum(), other.sum()) for _, other in kept):
            kept.append((found, inside))
    return [found for found, _ in kept]
