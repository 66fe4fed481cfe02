"""Cutting new items into chunks and groups."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self, TypeAlias

import numpy as np
import polars as pl

from ..._base.arrays import Ints
from ..._base.errors import InputError, listing, quote
from ..._base.options import as_name, as_whole
from ...data import ReviewLog, need_column

Key: TypeAlias = tuple[str | None, int | str | None]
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
NO_DATE = "no date"
"""The number and the name of the chunk of items without a date."""

_EPOCH = datetime(1970, 1, 1)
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

    @property
    def unit(self) -> str:
        """What a chunk is called."""
        return self.period or "chunk"

    def groupings(self, log: ReviewLog, places: Ints) -> tuple[list[Key], list[Ints]]:
        """The chunks and groups that a batch has; and each item's index among them, as a chunk and by each column."""
        numbers, codes = np.unique(self._chunks(log, places), return_inverse=True)
        keys: list[Key] = [(None, number) for number in numbers.tolist()]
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

    def name(self, number: int, n_rows: int) -> str:
        if self.time is None:
            size = self.rows or n_rows
            return f"rows {number * size + 1:,} to {min((number + 1) * size, n_rows):,}"
        if number == NO_TIME:
            return NO_DATE
        start = _EPOCH + timedelta(microseconds=number)
        day = start.date().isoformat()
        names = {"hour": f"{day} {start.hour:02}:00", "week": f"week of {day}", "month": day[:7], "year": day[:4]}
        return (names | {"quarter": f"{day[:4]}-Q{(start.month + 2) // 3}"}).get(self.period or "", day)

    def position(self, number: int, first: int) -> float | None:
        """How many chunks after the first this one lies, counting those without items."""
        if self.time is None:
            return number - first
        return None if number == NO_TIME else round((number - first) / 86_400e6 / PERIODS[self.period or "day"][1])


def fitting_period(first: datetime, last: datetime, *, has_clock: bool) -> str:
    """The shortest period of which there are not too many."""
    days = (last - first) / timedelta(days=1)
    fits = (name for name, (_, length) in PERIODS.items() if days < _ENOUGH_PERIODS * length)
    return next((name for name in fits if name != "hour" or (has_clock and days < 2)), "year")
