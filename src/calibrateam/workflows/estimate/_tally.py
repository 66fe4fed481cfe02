"""The step of an estimate that each batch takes alone, and the sums that it leaves."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..._base.arrays import MISSING, Floats, Ints
from ..._base.errors import InputError
from ..._base.words import counted
from ...data import Hashes, ReviewLog, ScoreForm, Table, Vocabulary, Wanted, among, hashed, need_column, read_log
from ...monitoring._outlook import add_rows, spans
from ...monitoring._sums import Arrivals, Sums
from ...policy._budget import draws_from_ids
from ...policy._format import PolicyFile
from ...teaming._costs import Costs
from ...teaming._scoring import Inputs, Scorer
from ..policy._decide import n_reviews, read_for
from ._chunks import Chunking, Key
from ._grid import Grid
from ._prospects import Prospect, of_model, of_team

TO_ASK, REVIEWED, REVIEWS, NO_CHANCE, SAME_ID, SAME_ITEM = COUNTS = range(6)
"""Beside the sums: items to ask about and reviewed; reviews; items whose truth could never arrive; and items that
the reference has too, by their id, and by their confidence as well."""

MAX_GROUPS = 20_000
MAX_CONFUSION_CELLS = 1_200_000

_MOST_CELLS = 30_000_000


@dataclass(frozen=True)
class _Batch:
    first_row: int
    n_rows: int
    notes: tuple[str, ...]
    """The reader's."""


@dataclass
class Tally:
    """All that is kept of some items. Tallies merge in any order."""

    groups: dict[Key, Floats] = field(default_factory=dict)
    """For each chunk and group, the numbers that `Estimator.unpacked` explains."""
    confusion: Sums | None = None
    batches: list[_Batch] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return sum(batch.n_rows for batch in self.batches)

    def merge(self, other: "Tally") -> "Tally":
        """Add another to this one, and return this one."""
        for key, numbers in other.groups.items():
            self.groups[key] = self.groups[key] + numbers if key in self.groups else numbers.copy()
        check_room(len(self.groups), len(next(iter(self.groups.values()), ())))
        if self.confusion is None or other.confusion is None:
            self.confusion = self.confusion or other.confusion
        else:
            self.confusion = Sums(*map(np.add, self.confusion.arrays(), other.confusion.arrays()))
        self.batches += other.batches
        return self

    def notes(self) -> list[str]:
        """What was said of every batch. Notes that vary, as those with figures do, are given for one batch."""
        if not self.batches:
            return []
        common = set.intersection(*(set(batch.notes) for batch in self.batches))
        sample = min(self.batches, key=lambda batch: (common.issuperset(batch.notes), batch.first_row))
        part = f"Of one batch of {counted(sample.n_rows, 'row')}, from row {sample.first_row + 1:,}: "
        return [note if note in common else part + note for note in sample.notes]


def check_room(n_groups: int, width: int) -> None:
    if n_groups > (most := min(MAX_GROUPS, _MOST_CELLS // max(width, 1))):
        raise InputError(
            f"There are more than {most:,} chunks and groups, which is the limit for these classes and features. "
            "Choose a larger --chunk or --period, or group --by a column with fewer values."
        )


@dataclass(frozen=True)
class Unpacked:
    """A row for each group."""

    sums: Sums
    counts: Floats
    cells: Floats
    stakes: Floats
    """The items in each cell of the grid, and their stake."""


@dataclass(frozen=True)
class Estimator:
    """What was settled before the first batch. It is small, and can be pickled and sent to other processes."""

    wanted: Wanted
    vocabulary: Vocabulary
    form: ScoreForm
    actions: tuple[str, ...]
    costs: Costs
    """Those that judge the answers. A policy may decide by others."""
    chunking: Chunking
    policy: PolicyFile | None = None
    scorer: Scorer | None = None
    """The model's recalibration. None with a policy, which has its own, and without a reference."""
    grid: Grid | None = None
    seen: tuple[Hashes, Floats] | None = None
    """The sorted ids of the reference's items, and their confidences."""
    cluster: str | None = None
    positive: int | None = None
    """The class whose precision, recall and F1 are given. None for their means over the classes."""

    def read(self, table: Table) -> ReviewLog:
        if self.policy is not None:
            return read_for(self.policy, table, self.wanted, deciding=False)
        log = read_log(table, self.wanted, self.vocabulary, in_input_order=True)
        if log.form != self.form:
            needed = "prediction and confidence" if self.form == "top" else "a probability for each class"
            raise table.error(f"the scores have another form than in the reference. Give {needed} in both.")
        return log

    def tally(self, table: Table, rows: int | Ints) -> Tally:
        """Sum up a batch that holds whole items. `rows` is its offset in the whole table, or each row's place there."""
        if not len(table):
            return Tally()
        log = self.read(replace(table, notes=()))
        places = rows if isinstance(rows, np.ndarray) else rows + np.arange(len(table))
        keys, groupings = self.chunking.groupings(log, places)
        check_room(len(keys), self.width)
        packed, k = np.zeros((len(keys), self.width), order="F"), len(log.classes)
        parts = self.unpacked(packed)
        confusion = Sums.zeros(len(self.actions), k, k) if len(self.actions) * k <= MAX_CONFUSION_CELLS else None
        odds, draws, counts = _odds(log), self._draws(log), self._counts(log)
        placed = None if self.grid is None else self.grid.placed(log)
        for prospect in self._prospects(log):
            at, groups = prospect.rows, [each[prospect.rows] for each in groupings]
            new = Arrivals(
                prospect.outlook, log.stake[at], log.truth[at], odds[at], None if draws is None else draws[at]
            )
            parts.sums.add(new, self.costs, groups)
            if confusion is not None:
                confusion.add_confusion(new)
            counts[at, TO_ASK] = prospect.asked
            if self.grid is not None and placed is not None:
                for asked in (False, True) if prospect.asked.any() else (False,):
                    cells = self.grid.cells(prospect, placed, asked=asked)
                    share = prospect.asked if asked else 1 - prospect.asked
                    for group in groups:
                        _count(parts.cells, group, cells, share)
                        _count(parts.stakes, group, cells, share * new.stake)
        for group in groupings:
            add_rows(parts.counts, group, counts)
        batch = _Batch(int(places.min()), len(table), log.notes)
        return Tally(dict(zip(keys, packed, strict=True)), confusion, [batch])

    @cached_property
    def _pattern(self) -> Sums:
        return Sums.for_classes(0, self.costs.n_classes, clustered=self.cluster is not None)

    @property
    def width(self) -> int:
        """How many numbers are kept of a group."""
        n_cells = 0 if self.grid is None else self.grid.size
        return sum(each.shape[1] for each in self._pattern.arrays()) + len(COUNTS) + 2 * n_cells

    def unpacked(self, packed: Floats) -> Unpacked:
        """Views of a matrix with a row of a tally's numbers for each group."""
        n_cells = 0 if self.grid is None else self.grid.size
        sums, *others = np.split(packed, self.width - np.array([len(COUNTS) + 2 * n_cells, 2 * n_cells, n_cells]), 1)
        return Unpacked(self._pattern.refilled(sums), *others)

    def _prospects(self, log: ReviewLog) -> Iterator[Prospect]:
        if self.policy is not None:
            yield from of_team(self.policy, log)
            return
        for rows in spans(*log.probs.shape):
            inputs = Inputs(log.probs, log.features)[rows]
            yield of_model(rows, log, inputs.raw if self.scorer is None else self.scorer.transform(inputs), self.costs)

    def _draws(self, log: ReviewLog) -> Floats | None:
        if self.cluster is None:
            return None
        names = log.items.levels(need_column(log.items.table, self.cluster, "was named as the cluster"))[0]
        return draws_from_ids(names, "cluster")[log.clusters]

    def _counts(self, log: ReviewLog) -> Floats:
        counts = np.zeros((len(log), len(COUNTS)), order="F")
        counts[:, REVIEWED] = log.reviewed
        if self.policy is not None:
            counts[:, REVIEWS] = n_reviews(log)
        if log.truth_prob is not None:
            counts[:, NO_CHANCE] = log.truth_prob == 0
        if self.seen is not None and log.items.column is not None:
            same, place = among(hashed(log.items.names(np.arange(len(log)))), self.seen[0])
            counts[:, SAME_ID] = same
            counts[:, SAME_ITEM] = same & (np.abs(self.seen[1][place] - log.probs.max(axis=1)) < 1e-6)
        return counts


def _odds(log: ReviewLog) -> Floats:
    """Where no chance was logged, the truth is taken to arrive at random within a chunk."""
    known = log.truth != MISSING
    return known * 1.0 if log.truth_prob is None else 1 / np.where(known, log.truth_prob, 1) - 1


def _count(totals: Floats, groups: Ints, cells: Ints, weights: Floats) -> None:
    present = slice(int(groups.min()), int(groups.max()) + 1)
    shape = totals[present].shape
    flat = (groups - present.start)[:, None] * shape[1] + cells
    totals[present] += np.bincount(flat.ravel(), weights.repeat(cells.shape[1]), shape[0] * shape[1]).reshape(shape)
