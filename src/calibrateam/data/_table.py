"""A table as it was read, which knows how to point at one of its cells."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.errors import InputError, listing, quote
from . import _numbers, _times
from ._cells import as_text, is_plain
from ._origins import Origin, Rows

_GLANCE = 100
"""How many cells to try first when asked what a column holds. Most columns of words fail at once."""


@dataclass(frozen=True, eq=False)
class Table:
    """Columns from a text file stay text until somebody asks for them as numbers or times."""

    frame: pl.DataFrame
    name: str
    """How messages refer to it: a quoted file name, or words such as "the log"."""
    notes: tuple[str, ...] = ()
    """What the reader dropped or assumed."""
    read_at: Rows | None = None
    """Where the rows came from. None: from this very frame, counting from 1."""
    column_rows: Mapping[str, Rows] = field(default_factory=dict)
    """The same for each column that a join brought in."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """What a renamed column is called in its file."""

    def __len__(self) -> int:
        return self.frame.height

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    @cached_property
    def rows(self) -> Rows:
        frames = [self.frame]
        return self.read_at or Rows.of(Origin(self.name, frames.copy), np.arange(1, len(self) + 1))

    def where(self, row: int, column: str | None = None) -> str:
        """Words such as "row 7 of 'votes.csv'"."""
        name, place = self.rows_of(column).describe(row) or self.rows.describe(row) or (self.name, "no row")
        return f"{place} of {name}"

    def error(self, problem: str, column: str | None = None, row: int | None = None) -> InputError:
        """An error that says where the problem is. `row` counts from 0."""
        rows = self.rows_of(column)
        name = rows.origins[0].name if column in self.column_rows and len(rows.origins) == 1 else self.name
        place = [] if column is None else [f"column {quote(self.headers.get(column, column))}"]
        if row is not None:
            name, words = rows.describe(row) or (name, f"which has no row to match {self.where(row)}")
            place.append(words)
        return InputError(f"{', '.join([f'In {name}', *place])}: {problem}")

    def text(self, column: str) -> pl.Series:
        """A column as trimmed text, null where empty. The number 1.0 reads as "1"."""
        values = self.frame[column]
        if not is_plain(values.dtype):
            raise self.error("the cells are not plain values. Give one number or word in each.", column)
        return as_text(values)

    def holds_numbers(self, column: str) -> bool:
        """Whether every cell is empty or looks like a number. `numbers` still refuses one that has two readings."""
        values = self.frame[column]
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return True
        if not is_plain(values.dtype) or values.dtype.is_temporal():
            return False
        values = values.cast(pl.String)
        odd = values.filter(_numbers.sure_values(values).is_null()).drop_nulls()
        tries = (_numbers.readings(as_text(part)) for part in (odd.head(_GLANCE), odd))
        return odd.is_empty() or not any(_unread(cells, ("point", "comma")).any() for cells in tries)

    def numbers(self, column: str) -> Floats:
        """A column as floats, NaN where empty."""
        values = self.frame[column]
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return _floats(values.cast(pl.Float64))
        text = values if values.dtype == pl.String else self.text(column)
        sure = _numbers.sure_values(text)
        if sure.null_count() == text.null_count():
            return _floats(sure)
        rest = (sure.is_null() & text.is_not_null()).arg_true().to_numpy().astype(np.int64)
        numbers = _floats(sure).copy()
        alone = replace(self, frame=text.to_frame(), read_at=self.rows_of(column), column_rows={})
        numbers[rest] = alone.take(rest)._written_numbers(column)
        return numbers

    def times(self, column: str) -> pl.Series:
        """A column as times in microseconds without a zone, null where empty. Those with a zone are moved to UTC."""
        values = self.frame[column]
        if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
            values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if values.dtype in (pl.Date, pl.Datetime):
            return values.cast(pl.Datetime("us"))
        text, no_date = self.text(column), "is not a date. Write it as in 2024-01-31 or 2024-01-31 14:30:00."
        if self.holds_numbers(column):
            numbers = pl.Series(self.numbers(column), nan_to_null=True)
            times = _times.from_numbers(numbers)
            self._refuse((times.is_null() & numbers.is_not_null()).to_numpy(), text, column, no_date)
            return times.alias(column)
        cells = _times.readings(text)
        self._refuse(_unread(cells, _times.ORDERS), text, column, no_date)
        times = cells["dmy"]
        differ = (times.ne_missing(cells["mdy"]) | times.ne_missing(cells["ymd"])).to_numpy()
        for origin, here in self._by_origin(column, differ):
            out = origin.survey(_times.ruled_out).get(self.headers.get(column, column))
            out = _times.ruled_out(text) if out is None else out
            orders = [order for order in _times.ORDERS if order not in out]
            remedy = "Write the dates with the whole year first, as in 2024-01-31."
            if not orders:
                self._refuse(here, text, column, f"is among dates that differ in the order of day and month. {remedy}")
            for other in orders[1:]:
                open_ = here & cells[other].ne_missing(cells[orders[0]]).to_numpy()
                self._refuse(open_, text, column, f"leaves open which figure is the day, as do all the dates. {remedy}")
            times = cells[orders[0]].zip_with(pl.Series(here), times)
        return times.alias(column)

    def take(self, rows: Ints | slice) -> "Table":
        """Some rows, which keep their numbers. MISSING gives an empty row."""
        if isinstance(rows, slice):
            frame = self.frame[rows]
        else:
            rows = np.asarray(rows, np.int64)
            frame = self.frame.select(pl.all().gather(pl.Series(rows).replace(MISSING, None)))
        taken = {places: places.take(rows) for places in {self.rows, *self.column_rows.values()}}
        column_rows = {column: taken[places] for column, places in self.column_rows.items()}
        return replace(self, frame=frame, read_at=taken[self.rows], column_rows=column_rows)

    def renamed(self, names: Mapping[str, str]) -> "Table":
        """With some columns under new names. Messages still give the names that the file has."""
        return replace(
            self,
            frame=self.frame.rename(dict(names)),
            read_at=self.rows,
            column_rows={names.get(column, column): rows for column, rows in self.column_rows.items()},
            headers={names.get(column, column): self.headers.get(column, column) for column in self.columns},
        )

    def without(self, columns: Collection[str]) -> "Table":
        kept = [values for values in self.frame if values.name not in columns]
        return replace(
            self,
            frame=pl.DataFrame(kept),
            read_at=self.rows,
            column_rows={column: rows for column, rows in self.column_rows.items() if column not in columns},
            headers={column: header for column, header in self.headers.items() if column not in columns},
        )

    def with_columns(self, columns: Mapping[str, pl.Series], made_from: str) -> "Table":
        """With columns that were worked out from one of these, at which their messages point."""
        frame = pl.DataFrame({values.name: values for values in self.frame} | dict(columns))
        joined = dict.fromkeys(columns, self.column_rows[made_from]) if made_from in self.column_rows else {}
        headers = {**self.headers, **dict.fromkeys(columns, self.headers.get(made_from, made_from))}
        return replace(
            self, frame=frame, read_at=self.rows, column_rows={**self.column_rows, **joined}, headers=headers
        )

    def rows_of(self, column: str | None) -> Rows:
        """Where the cells of one column came from."""
        return self.column_rows.get(column or "") or self.rows

    def _by_origin(self, column: str, marked: Bools) -> Iterator[tuple[Origin, Bools]]:
        rows = self.rows_of(column)
        for index in np.unique(rows.which[marked]):
            yield rows.origins[index], marked & (rows.which == index)

    def _refuse(self, bad: Bools, text: pl.Series, column: str, problem: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            raise self.error(f"{quote(text[row])} {problem}", column, row)

    def _written_numbers(self, column: str) -> Floats:
        text = self.text(column)
        cells, header = _numbers.readings(text), self.headers.get(column, column)
        self._refuse(_unread(cells, ("point", "comma")), text, column, "is not a number. Correct the cell.")
        values = _floats(cells["point"].fill_null(cells["comma"])).copy()
        for mark in ".,":
            for origin, here in self._by_origin(column, cells["mark"].eq_missing(mark).to_numpy()):
                seen = origin.survey(_numbers.habits)
                own = seen[header] if header in seen else _numbers.habits(text)
                decimal = _numbers.decimal_mark(mark, own, list(seen.values()), origin.separator)
                if decimal is None:
                    problem = f"could have a decimal mark or a thousands mark. Write 1{mark}250 as 1250 or as 1.25."
                    self._refuse(here, text, column, problem)
                values[here] = _floats(cells["point" if decimal == "." else "comma"])[here]
        for origin, here in self._by_origin(column, cells["currency"].is_not_null().to_numpy()):
            if len(signs := _numbers.currencies(origin.survey(_numbers.habits).get(header, set()))) > 1:
                self._refuse(here, text, column, f"is among amounts in {listing(signs)}. Give all in one currency.")
        return values


def _floats(values: pl.Series) -> Floats:
    return np.asarray(values.to_numpy(), np.float64)


def _unread(cells: pl.DataFrame, readings: Sequence[str]) -> Bools:
    return cells.select(pl.all_horizontal(pl.col(readings).is_null()) & ~pl.col("empty")).to_series().to_numpy()
