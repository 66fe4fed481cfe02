"""Reading a roster: who can review, how much, and at what cost."""

import re
from dataclasses import dataclass

import numpy as np

from ..._base.arrays import Floats, Ints
from ..._base.errors import listing, quote
from .._labels import spelling
from .._layout import Layout, find_column
from .._table import Table
from ..formats._grid import TOTAL
from ._reading import TableLike, read_table

_SHAPE = "Give a row for each person, with the columns reviewer, capacity and, if they differ in price, cost."
_LIKE_COST = re.compile(r"cost|price|wage|\b(?:fee|pay)\b|^(?:hourly.)?rate$", re.IGNORECASE)
_UNLIMITED = 10**12


@dataclass(frozen=True)
class Roster:
    """People in the order of their names."""

    names: tuple[str, ...]
    capacity: Ints
    cost: Floats


def read_roster(source: TableLike, usual_cost: float, reviewer_column: str | None = None) -> Roster:
    """Without a cost column, every review costs `usual_cost`."""
    table = read_table(source, "the roster")
    who = Layout(table, {}, (), ()).one("reviewer") or find_column(table, reviewer_column or "name")
    capacity_column, cost_column = find_column(table, "capacity"), find_column(table, "cost")
    if who is None or capacity_column is None or not len(table):
        raise table.error(f"this is not a roster. {_SHAPE} The columns are {listing(table.columns, 30)}.")
    for column in table.columns if cost_column is None else ():
        if _LIKE_COST.search(column) and table.text(column).str.contains(r"^\D{0,4}\d").any():
            raise table.error("if this is the cost of one review, name it cost; if not, drop it.", column)
    names, capacity = _names(table, who), _capacities(table, capacity_column)
    if (bad := ~((capacity >= 0) & (capacity == np.round(capacity)))).any():
        problem = f"{quote(names[bad.argmax()])} needs a capacity: a whole number of items, 0 or more."
        raise table.error(problem, capacity_column, int(bad.argmax()))
    cost = np.full(len(names), usual_cost) if cost_column is None else table.numbers(cost_column)
    if (bad := ~((cost >= 0) & (cost <= 1e30))).any():
        problem = (
            f"{quote(names[bad.argmax()])} needs the cost of one review: 0 or more, in the unit of the plan's costs."
        )
        raise table.error(problem, cost_column, int(bad.argmax()))
    order = sorted(range(len(names)), key=names.__getitem__)
    return Roster(
        tuple(names[row] for row in order), np.minimum(capacity, _UNLIMITED).astype(np.int64)[order], cost[order]
    )


def _names(table: Table, column: str) -> list[str]:
    names, seen = table.text(column).to_list(), set()
    for row, name in enumerate(names):
        if name is None or spelling(name) in seen:
            raise table.error(f"the name is empty or has a row already. {_SHAPE}", column, row)
        if TOTAL.fullmatch(name) and "total" in name.casefold():
            raise table.error(f"{quote(name)} is no person. Delete the row.", column, row)
        seen.add(spelling(name))
    return names


def _capacities(table: Table, column: str) -> Floats:
    """NaN for a percentage. Between commas, a count of 1,200 is no 1.2."""
    text = table.text(column)
    if all(origin.separator == "," for origin in table.rows.origins):
        counts = text.str.replace(r"^([1-9][0-9]{0,2}),([0-9]{3})$", "${1}${2}")
        table = table.with_columns({column: counts}, column)
    return np.where(text.str.ends_with("%").fill_null(False).to_numpy(), np.nan, table.numbers(column))
