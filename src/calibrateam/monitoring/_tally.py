"""Cutting new items into chunks and groups, and summing up each batch of them on its own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import polars as pl

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.errors import InputError, listing, quote
from .._base.options import as_name, as_whole
from ..data import Hashes, ReviewLog, ScoreForm, among, hashed, need_column
from ..diagnostics._truth_selection import TruthTally
from ..policy._budget import draws_from_ids
from ..policy._decisions import chance_as_planned
from ..policy._format import PolicyFile
from ..policy._step import first_priority, n_reviews, without_reviews
from ..policy.cascade._file import CascadeFile
from ..policy.cascade._outcome import CascadeOutcome
from ..teaming._costs import Costs
from ..teaming._prior import Inputs, Scorer
from ._forecasts import ItemForecasts, Pending, of_model, of_team
from ._outcomes import NewItems, OutcomeSums, add_rows, item_blocks
from ._prevalence import PrevalenceTally, TruthSampling
from ._shift import CellGrid

GroupKey: TypeAlias = tuple[str | None, int | str | None]
"""None and a chunk's number or starting time; or a column and one of its values."""

PERIODS = {
    "hour": ("1h", 1 / 24),
    "day": ("1d", 1),
    "week": ("1w", 7),
    "month": ("1mo", 30.4),
    "quarter": ("1q", 91.3),
    "year": ("1y", 365.25),
}
NO_TIME = np.iinfo(np.int64).max
"""The number of the chunk of items without a date."""

TO_ASK, REVIEWED, REVIEWS, SAME_ID, SAME_ITEM, UNCHOSEN, PASSED_OVER = range(7)
"""Beside the sums: items to ask about and reviewed; reviews; items that the reference has too, by their id, and by
their confidence as well; and those that were reviewed though the policy's stored cutoff does not ask about them, and
the reverse."""
UNREVIEWED_TRUTHS, STOOD_FOR, WITH_REVIEW_PROB = range(7, 10)
"""Truths of items without a review; the sum of 1 / truth_prob over all truths; and items with a review_prob."""
SPENT, WAITING = range(10, 12)
"""What a cascade paid, and the items for which it asks for an answer that is not there."""
CONFIDENCE, SQUARED_CONFIDENCE, REVIEWED_CONFIDENCE = range(12, 15)
"""The sums of the logged confidence, of its square, and of that of the reviewed items."""
WEIGHTED_REVIEWED = 15
"""The weights of the truths of reviewed items, less the part that stands for unreviewed ones."""
DISPUTED, DISPUTED_TRUTHS = range(16, 18)
"""Items with a vote against the model's top class, and those of them that have a truth."""
COUNTS = range(18)

MAX_GROUPS = 20_000
MAX_CONFUSION_CELLS = 1_200_000

_MOST_CELLS = 30_000_000
_ENOUGH_PERIODS = 60


@dataclass(frozen=True)
class Chunking:
    """So many `rows` to a chunk, or a `period` of the column `time`, or neither; and the columns to group `by`."""

    rows: int | None = None
    time: str | None = None
    period: str | None = None
    by: tuple[str, ...] = ()

    @classmethod
    def checked(cls, chunk: int | None, time: str | None, period: str | None, by: tuple[str, ...]) -> Self:
        if chunk is not None and time is not None:
            raise InputError("chunk and time are two ways of cutting the items into chunks. Give only one.")
        if period is not None and (not isinstance(period, str) or period not in PERIODS):
            raise InputError(f"period is {quote(period)}, but must be one of {listing(PERIODS)}.")
        if period is not None and time is None:
            raise InputError("period needs a column of dates. Name it with --time COLUMN.")
        return cls(None if chunk is None else as_whole(chunk, "chunk", 1, 10**18), as_name(time, "time"), period, by)

    def groupings(self, log: ReviewLog, places: Ints) -> tuple[list[GroupKey], list[Ints]]:
        """The chunks and groups that a batch has; and each item's index among them, as a chunk and by each column."""
        numbers, codes = np.unique(self._chunks(log, places), return_inverse=True)
        keys: list[GroupKey] = [(None, number) for number in numbers.tolist()]
        groupings = [codes]
        for name in self.by:
            levels, codes = log.items.levels(need_column(log.items.table, name, "was named to group by"))
            present, codes = np.unique(codes, return_inverse=True)
            groupings.append(len(keys) + codes)
            keys += [(name, levels[code] if code >= 0 else None) for code in present]
        return keys, groupings

    def _chunks(self, log: ReviewLog, places: Ints) -> Ints:
        """An item with several rows goes with its first row, or its earliest time."""
        items = log.items
        if self.time is None:
            return places[items.first_row] // self.rows if self.rows else np.zeros(len(log), np.int64)
        times = items.table.times(need_column(items.table, self.time, "was named as the time"))
        starts = times.dt.truncate(PERIODS[self.period or "day"][0]).cast(pl.Int64).fill_null(NO_TIME)
        earliest = np.full(len(log), NO_TIME)
        np.minimum.at(earliest, items.of_row, starts.to_numpy())
        return earliest

    def positions(self, numbers: list[int]) -> list[int]:
        """How many chunks after the first each lies, counting those without items. The one without a date is last."""
        length = 1 if self.time is None else 86_400e6 * PERIODS[self.period or "day"][1]
        dated = [round((number - numbers[0]) / length) for number in numbers if number != NO_TIME]
        return dated + [max(dated, default=-1) + 1] * (len(numbers) - len(dated))


def fitting_period(first: datetime, last: datetime, *, has_clock: bool) -> str:
    """The shortest period of which there are not too many."""
    days = (last - first) / timedelta(days=1)
    fits = (name for name, (_, length) in PERIODS.items() if days < _ENOUGH_PERIODS * length)
    return next((name for name in fits if name != "hour" or (has_clock and days < 2)), "year")


@dataclass(frozen=True)
class BatchNotes:
    """What the reader said of one batch."""

    first_row: int
    n_rows: int
    notes: tuple[str, ...]


@dataclass
class Tally:
    """All that is kept of some items. Tallies merge in any order."""

    groups: dict[GroupKey, Floats] = field(default_factory=dict)
    """For each chunk and group, the numbers that `Monitor.unpacked` explains."""
    confusion: OutcomeSums | None = None
    batches: list[BatchNotes] = field(default_factory=list)
    truths: TruthTally | None = None
    """For telling whether the truths are a sample. None where the items have no such column."""
    prevalence: dict[GroupKey, Floats] = field(default_factory=dict)
    """The numbers that `PrevalenceTally.unpacked` explains. Empty where the items have no column of truths."""
    versions: set[str] = field(default_factory=set)
    """Of the model, as the items name them."""

    @classmethod
    def merged(cls, tallies: "Iterable[Tally]") -> Self:
        whole = cls()
        for tally in tallies:
            for key, numbers in tally.groups.items():
                whole.groups[key] = whole.groups.get(key, 0) + numbers
                check_room(len(whole.groups), len(numbers))
            for key, numbers in tally.prevalence.items():
                whole.prevalence[key] = whole.prevalence.get(key, 0) + numbers
            if whole.confusion is None or tally.confusion is None:
                whole.confusion = whole.confusion or tally.confusion
            else:
                whole.confusion = OutcomeSums(*map(np.add, whole.confusion.arrays(), tally.confusion.arrays()))
            whole.batches += tally.batches
            whole.versions |= tally.versions
            whole.truths = (
                whole.truths + tally.truths if whole.truths and tally.truths else whole.truths or tally.truths
            )
        return whole


def check_room(n_groups: int, width: int) -> None:
    if n_groups > (most := min(MAX_GROUPS, _MOST_CELLS // max(width, 1))):
        raise InputError(
            f"There are more than {most:,} chunks and groups, which is the limit for these classes and features. "
            "Choose a larger --chunk or --period, or group --by a column with fewer values."
        )


@dataclass(frozen=True)
class GroupSums:
    """A row for each group."""

    outcomes: OutcomeSums
    counts: Floats
    cells: Floats
    stakes: Floats
    """The items in each cell of the grid, and their stake."""


@dataclass(frozen=True)
class Monitor:
    """What was settled before the first batch. It is small, and can be pickled and sent to other processes."""

    classes: tuple[str, ...]
    actions: tuple[str, ...]
    form: ScoreForm
    costs: Costs
    """Those that judge the answers. A policy may decide by others."""
    chunking: Chunking
    policy: PolicyFile | None
    stake: str | None
    cluster: str | None
    positive: int | None
    """The class whose precision, recall and F1 are given. None for their means over the classes."""
    prevalence: PrevalenceTally | None
    """None where the items have no column of truths."""
    pending: Pending = "planned"
    scorer: Scorer | None = None
    """The model's recalibration. None with a policy, which has its own, and without a reference."""
    grid: CellGrid | None = None
    reference_ids: tuple[Hashes, Floats] | None = None
    """The sorted ids of the reference's items, and their confidences."""
    cascade: CascadeFile | None = None
    """With one, there is no `policy`: the logs are its outcomes, and are judged as a model's are."""
    version_column: str | None = None
    """The one in which the items name the version of the model."""

    @property
    def terms(self) -> PolicyFile | CascadeFile | None:
        return self.policy or self.cascade

    @property
    def deciding_costs(self) -> Costs:
        """Those by which an answer follows from the scores as logged."""
        return self.costs if self.cascade is None else self.cascade.costs

    @property
    def review_cost(self) -> float:
        return 0 if self.policy is None else self.policy.review_cost

    @property
    def has_costs(self) -> bool:
        """Whether an item's cost is more than whether its answer is wrong."""
        is_priced = self.review_cost != 0 or self.cascade is not None
        return self.stake is not None or is_priced or self.costs.matrix is not None

    @property
    def knows_mistakes(self) -> bool:
        """Whether anything says which class an item has when the model's top class is wrong."""
        return self.form != "top" or self.policy is not None or self.grid is not None

    @cached_property
    def _widths(self) -> list[int]:
        sums = OutcomeSums.for_classes(0, len(self.classes), clustered=self.cluster is not None)
        n_cells = 0 if self.grid is None else self.grid.size
        return [*(each.shape[1] for each in sums.arrays()), len(COUNTS), n_cells, n_cells]

    @property
    def width(self) -> int:
        """How many numbers are kept of a group."""
        return sum(self._widths)

    def unpacked(self, packed: Floats) -> GroupSums:
        """Views of a matrix with a row of a tally's numbers for each group."""
        *outcomes, counts, cells, stakes = np.split(packed, np.cumsum(self._widths)[:-1], axis=1)
        return GroupSums(OutcomeSums(*outcomes), counts, cells, stakes)

    def tally(self, log: ReviewLog, places: Ints) -> Tally:
        """Sum up a batch that holds whole items. `places` are those of its rows in the whole table."""
        keys, groupings = self.chunking.groupings(log, places)
        check_room(len(keys), self.width)
        packed, k = np.zeros((len(keys), self.width), order="F"), len(self.classes)
        sums = self.unpacked(packed)
        confusion = OutcomeSums.zeros(len(self.actions), k, k) if len(self.actions) * k <= MAX_CONFUSION_CELLS else None
        sampling = TruthSampling() if self.prevalence is None else self.prevalence.sampling
        chances, draws, counts = sampling.chances(log), self._cluster_draws(log), self._counts(log)
        weights = inverse_odds(log.truth != MISSING, chances)
        unreviewed_share = sampling.unreviewed_share(log) if sampling.only_reviewed else np.zeros(len(log))
        counts[:, WEIGHTED_REVIEWED] = weights * log.reviewed * (1 - unreviewed_share)
        unaided = None
        if self.policy is not None and sampling.only_reviewed:
            unaided = of_team(self.policy, without_reviews(log), "none")
        placed = None if self.grid is None else self.grid.placed(log)
        shares = np.zeros((len(keys), 0 if self.prevalence is None else self.prevalence.width))
        for block in self._forecasts(log):
            at, groups = block.rows, [each[block.rows] for each in groupings]
            new = NewItems(
                block.forecast,
                log.stake[at],
                log.truth[at],
                weights[at],
                cluster_draws=None if draws is None else draws[at],
                out_of_reach=None if chances is None else chances[at] == 0,
                if_unreviewed=None if unaided is None else (next(unaided).forecast, unreviewed_share[at]),
            )
            sums.outcomes.add(new, self.costs, groups)
            if confusion is not None:
                confusion.add_confusion(new)
            if self.prevalence is not None:
                probs, chance = block.forecast.probs, None if chances is None else chances[at]
                x = self.prevalence.predictions(log, at, probs)
                self.prevalence.add(shares, groups, x, probs, new.truth, chance, new.cluster_draws)
            counts[at, TO_ASK] = block.asked
            counts[at, PASSED_OVER] *= 1 - block.asked
            if self.grid is not None and placed is not None:
                for asked in (False, True) if block.asked.any() else (False,):
                    cells = self.grid.cells(block, placed, asked=asked)
                    share = block.asked if asked else 1 - block.asked
                    for group in groups:
                        _count(sums.cells, group, cells, share)
                        _count(sums.stakes, group, cells, share * new.stake)
        for group in groupings:
            add_rows(sums.counts, group, counts)
        batch = BatchNotes(int(places.min()), len(places), log.notes)
        prevalence = {} if self.prevalence is None else dict(zip(keys, shares, strict=True))
        by_key = dict(zip(keys, packed, strict=True))
        return Tally(by_key, confusion, [batch], prevalence=prevalence, versions=set(log.model_versions))

    def _forecasts(self, log: ReviewLog) -> Iterator[ItemForecasts]:
        if self.policy is not None:
            yield from of_team(self.policy, log, self.pending)
            return
        for rows in item_blocks(*log.probs.shape):
            inputs = Inputs(log.probs, log.features)[rows]
            yield of_model(
                rows, log, inputs.logged if self.scorer is None else self.scorer.transform(inputs), self.deciding_costs
            )

    def _cluster_draws(self, log: ReviewLog) -> Floats | None:
        if self.cluster is None:
            return None
        names = log.items.levels(need_column(log.items.table, self.cluster, "was named as the cluster"))[0]
        return draws_from_ids(names, "cluster")[log.clusters]

    def _counts(self, log: ReviewLog) -> Floats:
        counts = np.zeros((len(log), len(COUNTS)), order="F")
        counts[:, REVIEWED], counts[:, WITH_REVIEW_PROB] = log.reviewed, log.review_prob is not None
        counts[:, UNREVIEWED_TRUTHS] = (known := log.truth != MISSING) & ~log.reviewed
        counts[:, CONFIDENCE] = confidence = log.probs.max(axis=1)
        counts[:, SQUARED_CONFIDENCE], counts[:, REVIEWED_CONFIDENCE] = confidence**2, confidence * log.reviewed
        votes = log.votes
        counts[votes.item[votes.label != log.probs[votes.item].argmax(axis=1)], DISPUTED] = 1
        counts[:, DISPUTED_TRUTHS] = counts[:, DISPUTED] * known
        if self.policy is not None:
            counts[:, REVIEWS] = n_reviews(log)
        if self.policy is not None and self.pending != "planned":
            chance = chance_as_planned(self.policy, first_priority(self.policy, log))
            at_random = log.review_prob is not None and log.review_prob < 1
            counts[:, UNCHOSEN] = log.reviewed & (chance == 0) & np.logical_not(at_random)
            counts[:, PASSED_OVER] = ~log.reviewed & (chance == 1)
        if isinstance(log, CascadeOutcome):
            counts[:, SPENT], counts[:, WAITING] = log.spend, log.waiting
        if log.truth_prob is not None:
            counts[:, STOOD_FOR] = known / np.where(known, log.truth_prob, 1)
        if self.reference_ids is not None and log.items.column is not None:
            ids, confidences = self.reference_ids
            same, place = among(hashed(log.items.names(np.arange(len(log)))), ids)
            counts[:, SAME_ID] = same
            counts[:, SAME_ITEM] = same & (np.abs(confidences[place] - confidence) < 1e-6)
        return counts


def inverse_odds(known: Bools, chances: Floats | None) -> Floats:
    """(1 - p) / p for an item whose truth arrived with chance p. Where none is known, all have the same weight."""
    return known.astype(np.float64) if chances is None else 1 / np.where(known, chances, 1) - 1


def _count(totals: Floats, groups: Ints, cells: Ints, weights: Floats) -> None:
    present = slice(int(groups.min()), int(groups.max()) + 1)
    shape = totals[present].shape
    flat = (groups - present.start)[:, None] * shape[1] + cells
    totals[present] += np.bincount(flat.ravel(), weights.repeat(cells.shape[1]), shape[0] * shape[1]).reshape(shape)
