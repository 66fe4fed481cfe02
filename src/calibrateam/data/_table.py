"""A table as it was read, which knows where its rows came from and how to point at one of its cells."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.errors import InputError, listing, quote
from ._cells import (
    ORDERS,
    as_text,
    currencies,
    decimal_mark,
    floats_of,
    habits,
    is_plain,
    number_readings,
    orders_ruled_out,
    sure_values,
    time_readings,
    times_from_numbers,
)

Found = TypeVar("Found")


@dataclass(eq=False)
class Origin:
    """One file or frame."""

    name: str
    cells: Callable[[], Iterable[pl.DataFrame]] = tuple
    """All of it, piece by piece, however little a table holds. This may read the file again."""
    separator: str | None = None
    """None unless it is delimited text."""
    unit: str = "row"
    ids: Sequence[str] | None = None
    """Where rows are known by the ids of their items, and not by number."""
    class_names: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """For each column that holds the numbers of classes, the names that the file gives them."""
    _surveys: dict[object, Any] = field(default_factory=dict)

    def survey(self, look: Callable[[pl.Series], set[Found]]) -> dict[str, set[Found]]:
        """What `look` finds in each whole column of text, so that a cell means the same in every batch."""
        if look not in self._surveys:
            found: dict[str, set[Found]] = {}
            for frame in self.cells():
                for column in frame.select(pl.col(pl.String, pl.Categorical, pl.Enum)):
                    found.setdefault(column.name, set()).update(look(column.cast(pl.String)))
            self._surveys[look] = found
        return cast("dict[str, set[Found]]", self._surveys[look])


@dataclass(frozen=True, eq=False)
class Rows:
    """For each row of a table: its origin's index, and the row and line that a person sees there."""

    origins: tuple[Origin, ...]
    spots: Ints
    """(3, rows). All three are MISSING for a row that a join left empty."""

    @classmethod
    def of(cls, origin: Origin, numbers: Ints, lines: Ints | None = None) -> "Rows":
        return cls((origin,), np.stack([np.zeros_like(numbers), numbers, numbers if lines is None else lines]))

    @classmethod
    def stacked(cls, parts: Sequence["Rows"]) -> "Rows":
        origins = {origin: None for part in parts for origin in part.origins}
        places = {origin: index for index, origin in enumerate(origins)}
        spots, start = np.concatenate([part.spots for part in parts], axis=1), 0
        for part in parts if len(origins) > 1 else ():
            stop = start + len(part.which)
            spots[0, start:stop] = np.array([*map(places.get, part.origins), MISSING])[part.which]
            start = stop
        return cls(tuple(origins), spots)

    @property
    def which(self) -> Ints:
        return self.spots[0, :]

    def take(self, rows: Ints | slice) -> "Rows":
        """Some rows, where MISSING stands for none."""
        if isinstance(rows, slice):
            return Rows(self.origins, self.spots[:, rows])
        if not len(self.which):
            return Rows(self.origins, np.full((3, len(rows)), MISSING))
        spots = self.spots.take(rows, axis=1)
        spots[:, rows == MISSING] = MISSING
        return Rows(self.origins, spots)

    def among(self, others: "Rows") -> Bools:
        """Which of these rows are still there, after some were taken from them."""
        mine, theirs = (rows.spots[0] * 2**40 + rows.spots[1] for rows in (self, others))
        return np.isin(mine, theirs)

    def overlaid(self, other: "Rows", where: np.typing.NDArray[np.bool_]) -> "Rows":
        """These rows, but the other's where marked."""
        return Rows.stacked([self, other]).take(np.arange(len(where)) + len(where) * where)

    def describe(self, row: int) -> tuple[str, str] | None:
        """The name of a row's file, and words such as "row 7"."""
        which, number, line = self.spots[:, row]
        if which == MISSING:
            return None
        origin = self.origins[which]
        if origin.ids is not None:
            return origin.name, f"item {quote(origin.ids[int(number) - 1])}"
        return origin.name, f"{origin.unit} {number}" + ("" if line == number else f" (line {line})")


class Notes:
    """What a reader dropped or assumed, added up over all the pieces that it has read."""

    def __init__(self) -> None:
        self._notes: dict[str, tuple[int, str]] = {}

    def add(self, note: str) -> None:
        self._notes.setdefault(note, (0, ""))

    def count(self, what: str, rows: Rows, at: Ints) -> None:
        """Count the rows `at` under a heading, and remember the first."""
        if len(at):
            count, first = self._notes.get(what, (0, ""))
            name, row = rows.describe(int(at[0])) or ("", "")
            self._notes[what] = count + len(at), first or f"{row} of {name}"

    def all(self) -> tuple[str, ...]:
        return tuple(
            f"{what}: {count:,}, {'the first ' if count > 1 else ''}in {first}." if count else what
            for what, (count, first) in self._notes.items()
        )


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

    def class_names(self, column: str) -> pl.Series | None:
        """A column of class numbers by the names that its files give them, if they all do. -1 stands for none."""
        rows, header = self.rows_of(column), self.headers.get(column, column)
        if not all(header in origin.class_names for origin in rows.origins):
            return None
        codes = names = self.text(column)
        for origin, here in self._by_origin(column, codes.is_not_null().to_numpy()):
            own = {"-1": None} | {str(code): name for code, name in enumerate(origin.class_names[header])}
            names = codes.replace(own).zip_with(pl.Series(here), names)
        return names

    def holds_numbers(self, column: str) -> bool:
        """Whether every cell is empty or looks like a number. `numbers` still refuses one that has two readings."""
        values = self.frame[column]
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return True
        if not is_plain(values.dtype) or values.dtype.is_temporal():
            return False
        values = values.cast(pl.String)
        odd = values.filter(sure_values(values).is_null()).drop_nulls()
        tries = (number_readings(as_text(part)) for part in (odd.head(_GLANCE), odd))
        return odd.is_empty() or not any(_unread(cells, ("point", "comma")).any() for cells in tries)

    def numbers(self, column: str) -> Floats:
        """A column as floats, NaN where empty."""
        values = self.frame[column]
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return floats_of(values.cast(pl.Float64))
        text = values if values.dtype == pl.String else self.text(column)
        sure = sure_values(text)
        if sure.null_count() == text.null_count():
            return floats_of(sure)
        rest = (sure.is_null() & text.is_not_null()).arg_true().to_numpy().astype(np.int64)
        numbers = floats_of(sure).copy()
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
            times = times_from_numbers(numbers)
            self._refuse((times.is_null() & numbers.is_not_null()).to_numpy(), text, column, no_date)
            return times.alias(column)
        cells = time_readings(text)
        self._refuse(_unread(cells, ORDERS), text, column, no_date)
        times = cells["dmy"]
        differ = (times.ne_missing(cells["mdy"]) | times.ne_missing(cells["ymd"])).to_numpy()
        for origin, here in self._by_origin(column, differ):
            out = origin.survey(orders_ruled_out).get(self.headers.get(column, column))
            out = orders_ruled_out(text) if out is None else out
            orders = [order for order in ORDERS if order not in out]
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
        cells, header = number_readings(text), self.headers.get(column, column)
        self._refuse(_unread(cells, ("point", "comma")), text, column, "is not a number. Correct the cell.")
        values = floats_of(cells["point"].fill_null(cells["comma"])).copy()
        for mark in ".,":
            for origin, here in self._by_origin(column, cells["mark"].eq_missing(mark).to_numpy()):
                seen = origin.survey(habits)
                own = seen[header] if header in seen else habits(text)
                decimal = decimal_mark(mark, own, list(seen.values()), origin.separator)
                if decimal is None:
                    problem = f"could have a decimal mark or a thousands mark. Write 1{mark}250 as 1250 or as 1.25."
                    self._refuse(here, text, column, problem)
                values[here] = floats_of(cells["point" if decimal == "." else "comma"])[here]
        for origin, here in self._by_origin(column, cells["currency"].is_not_null().to_numpy()):
            if len(signs := currencies(origin.survey(habits).get(header, set()))) > 1:
                self._refuse(here, text, column, f"is among amounts in {listing(signs)}. Give all in one currency.")
        return values


def _unread(cells: pl.DataFrame, readings: Sequence[str]) -> Bools:
    return cells.select(pl.all_horizontal(pl.col(readings).is_null()) & ~pl.col("empty")).to_series().to_numpy()
