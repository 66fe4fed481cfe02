"""Finding the place at which a log changes, as it does where a model was replaced.

Each item gives a residual: what happened, less what happens to items with such scores over the whole log. The test
is the greatest two-sample statistic over all the places at which the log could be cut in two (Page 1955; Andrews
1993). It goes by the time or, without one, by the ids and then by the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from .._base.arrays import MISSING, Bools, Floats, Ints
from ..data import ReviewLog, item_times
from ..stats._bins import assign_bins
from ._log_checks import Caution

Subject: TypeAlias = Literal["model", "class", "reviewers", "confidence"]

_CLEAR = 4.75
"""Standard errors. It is high because the greatest of many statistics is taken."""
_SUGGESTIVE = 3
_LEAST_CHANGE = 0.05
_SHORTEST_SIDE = 0.05
_FEWEST_ON_A_SIDE = 25
_MOST_CLASSES = 5
_BANDS = 10


@dataclass(frozen=True)
class LogChanges(Caution):
    """A rate differs before and after some place, by more than the scores explain."""

    order: Literal["time", "id", "row"]
    place: str
    """The first time, id or row after the change."""
    share_before: float
    subject: Subject
    """The rate is that of the model's mistakes, of a true class, of the reviewers' mistakes, or of low confidence."""
    name: str | None
    """The class."""
    before: float
    after: float


@dataclass(frozen=True)
class _Series:
    """A value from 0 to 1 for some of the items, and the score within whose bands it is compared."""

    subject: Subject
    items: Ints
    values: Floats
    score: Floats
    weights: Floats
    name: str | None = None

    def best_cut(self, position: Ints, clusters: Ints, shortest_side: float = _SHORTEST_SIDE) -> tuple[float, int]:
        """The greatest statistic |mean before - mean after| / its standard error, and the first position after."""
        band = np.unique(assign_bins(self.score, self.weights, _BANDS), return_inverse=True)[1]
        usual = (np.bincount(band, self.weights * self.values) / np.bincount(band, self.weights))[band]
        residuals = self.weights * (self.values - usual)
        variances = self.weights**2 * (np.bincount(band, (self.values - usual) ** 2) / np.bincount(band))[band]
        by_cluster = np.bincount(clusters[self.items], residuals)
        design_effect = max(1, float(by_cluster @ by_cluster) / max(float(residuals @ residuals), 1e-12))
        places, place = np.unique(position[self.items], return_inverse=True)
        terms = (np.ones(len(place)), self.weights, self.weights**2, residuals, variances, residuals**2)
        running = np.array([np.cumsum(np.bincount(place, term)) for term in terms])
        sides = np.array([running[:, :-1], running[:, -1:] - running[:, :-1]])
        count, mass, squares, total, expected, observed = sides.transpose(1, 0, 2)
        change = np.abs(np.subtract(*(total / mass)))
        error = np.sqrt(design_effect * (np.maximum(expected, observed) / mass**2).sum(axis=0)) + 1e-9
        long_enough = (mass**2 / squares >= _FEWEST_ON_A_SIDE) & (count >= shortest_side * len(place))
        allowed = long_enough.all(axis=0) & (change > _LEAST_CHANGE)
        statistic = np.append(0, allowed * change / error)
        return float(statistic.max()), int(places[statistic.argmax()])


def find_change(log: ReviewLog, time: str | None = None, groups: Sequence[Ints] = ()) -> list[Caution]:
    """The clearest change, if there is one. Items that are sorted by one of the `groups` are in no order of time."""
    series = [each for each in _series(log, with_scores=time is not None) if len(each.items) >= 2 * _FEWEST_ON_A_SIDE]
    for order, position in _orders(log, time, groups) if series else ():
        cuts = [each.best_cut(position, log.clusters) for each in series]
        # A change in the model's mistakes is the easiest to act on, so it is the one reported wherever it is clear.
        best = 0 if cuts[0][0] > _CLEAR else int(np.argmax([statistic for statistic, _ in cuts]))
        (statistic, cut), found = cuts[best], series[best]
        if statistic > _CLEAR:
            early, first = position[found.items] < cut, int(np.argmax(position == cut))
            before, after = (float(np.average(found.values[s], weights=found.weights[s])) for s in (early, ~early))
            place, share = _place(log, order, time, first), float((position < cut).mean())
            return [LogChanges(order, place, share, found.subject, found.name, before, after)]
    return []


def are_alike(log: ReviewLog, part: Bools) -> bool:
    """Whether nothing suggests that some items differ from the others by more than their scores explain."""
    series = (each for each in _series(log, with_scores=False) if len(each.items))
    return all(each.best_cut(part * 1, log.clusters, shortest_side=0)[0] < _SUGGESTIVE for each in series)


def _series(log: ReviewLog, *, with_scores: bool) -> Iterator[_Series]:
    """The scores by themselves count only against a real time. Rows are often sorted by something that moves them."""
    votes, confidence, known = log.votes, log.probs.max(axis=1), np.flatnonzero(log.truth != MISSING)
    truth, weights = log.truth[known], np.ones(len(known)) if log.truth_prob is None else 1 / log.truth_prob[known]
    yield _Series("model", known, (log.probs.argmax(axis=1)[known] != truth) * 1.0, confidence[known], weights)
    commonest = np.argsort(-np.bincount(truth), kind="stable")[: 1 if len(log.classes) == 2 else _MOST_CLASSES]
    for k in commonest:
        yield _Series("class", known, (truth == k) * 1.0, log.probs[known, k], weights, log.classes[k])
    voted = votes.counts(len(log))[known] > 0
    both, wrong = known[voted], votes.mean(votes.label != log.truth[votes.item], len(log))
    yield _Series("reviewers", both, wrong[both], log.probs[both, truth[voted]], weights[voted])
    if with_scores:
        low, even = confidence < np.median(confidence), np.ones(len(log))
        yield _Series("confidence", np.arange(len(log)), low * 1.0, even, even)


def _orders(
    log: ReviewLog, time: str | None, groups: Sequence[Ints]
) -> Iterator[tuple[Literal["time", "id", "row"], Ints]]:
    """Each item's position under every order that may be that of time."""
    if time is not None:
        yield "time", item_times(log.items, time)
        return
    rows = log.items.first_row
    if log.items.column is not None:
        by_id = np.asarray(_sortable_ids(log).rank("dense"), np.int64)
        if not _sorts_the_items(log, by_id, groups):
            yield "id", by_id
        if (np.diff(rows[np.argsort(by_id)]) > 0).all():
            return
    if not _sorts_the_items(log, rows, groups):
        yield "row", rows


def _sortable_ids(log: ReviewLog) -> pl.Series:
    """Ids under which item 2 comes before item 10."""
    if log.items.ids.dtype.is_integer():
        return log.items.ids
    ids = log.items.names(np.arange(len(log)))
    if ids.str.len_bytes().n_unique() == 1:
        return ids
    return ids.str.replace_all(r"(\d+)", "0" * 20 + "${1}").str.replace_all(r"0*(\d{20})", "${1}")


def _sorts_the_items(log: ReviewLog, position: Ints, groups: Sequence[Ints]) -> bool:
    """Whether neighbours mostly share their truth, the model's being right, a feature or a group."""
    order = np.argsort(position, kind="stable")
    known = order[log.truth[order] != MISSING]
    columns = [log.truth[known], log.truth[known] == log.probs.argmax(axis=1)[known]]
    columns += [] if log.features is None else list(np.nan_to_num(log.features[order]).T)
    for column in [*columns, *(codes[order] for codes in groups)]:
        if_shuffled = 1 - ((np.unique(column, return_counts=True)[1] / max(len(column), 1)) ** 2).sum()
        if np.count_nonzero(column[1:] != column[:-1]) < 0.25 * if_shuffled * len(column):
            return True
    return False


def _place(log: ReviewLog, order: str, time: str | None, item: int) -> str:
    if time is not None:
        moment = pl.Series(item_times(log.items, time)[[item]]).cast(pl.Datetime("us")).dt.to_string("%F %T")
        return str(moment[0]).removesuffix(" 00:00:00")
    if order == "id":
        return str(log.items.names(np.array([item]))[0])
    return log.items.table.where(int(log.items.first_row[item]))
