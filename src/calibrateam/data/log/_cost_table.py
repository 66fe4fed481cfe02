"""Reading a cost matrix."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Floats
from ..._base.errors import InputError, listing, quote
from .._labels import Names, read_labels
from .._layout import Layout
from .._table import Table
from ..formats._grid import TOTAL
from ._reading import TableLike, read_table

CostsLike: TypeAlias = TableLike | Mapping[str, Mapping[str, float]]

_SHAPE = "Give a column truth with a row for each class, and a column of costs for each answer."
_AMOUNT = r"^\D{0,4}\d[\d.,' ]*\D{0,12}$"
"""Looser than a number, so that a column of costs such as 5 EUR is refused, and not taken for remarks."""
_COUNTER = re.compile(r"index|level_0|id|row|no\.|nr\.?|#", re.IGNORECASE)


def read_costs(source: CostsLike, classes: Sequence[str], notes: list[str]) -> tuple[tuple[str, ...], Floats]:
    """The actions, and the (classes, actions) matrix of their costs.

    Where every class is an action, those come first and in the classes' order. What was left out or assumed is added
    to `notes`.
    """
    table = _from_mapping(source) if isinstance(source, Mapping) else read_table(source, "the costs")
    truth_column = Layout(table, {}, (), ()).one("truth")
    if truth_column is None:
        raise table.error(f"there is no column truth, so rows and columns could be read either way round. {_SHAPE}")
    known = Names(classes)
    truth = read_labels(table, truth_column, known, [])
    for row, index in enumerate(truth):
        if index == MISSING or index in truth[:row]:
            raise table.error(f"the class is empty or has a row already. {_SHAPE}", truth_column, row)
    if absent := [name for index, name in enumerate(classes) if index not in truth]:
        raise table.error(f"there is no row for {listing(absent)}. {_SHAPE}", truth_column)

    remarks = list(table.notes)
    actions = _actions(table.without([truth_column]), known, remarks)
    never = [name for name in classes if name not in actions]
    if 0 < len(never) < len(classes):
        remarks.append(f"No column is named {listing(never)}, so the only answers are {listing(actions)}.")
    notes += [f"In the costs: {remark}" for remark in remarks]
    first = [] if never else list(classes)
    order = (*first, *sorted(set(actions) - set(first)))
    matrix = np.empty((len(classes), len(order)))
    for place, action in enumerate(order):
        costs = table.numbers(actions[action])
        bad = ~(np.abs(costs) <= 1e30)
        if bad.any():
            problem = "the cost is empty or infinite. Write 0 for no cost, and a gain as a negative cost."
            raise table.error(problem, actions[action], int(bad.argmax()))
        matrix[truth, place] = costs
    if (matrix == matrix[:, :1]).all():
        raise table.error("every answer costs the same, so there is nothing to decide. Correct the costs.")
    return order, matrix


def _actions(table: Table, classes: Names, notes: list[str]) -> dict[str, str]:
    """The column of each action."""
    actions: dict[str, str] = {}
    for column in table.columns:
        index = classes.find(column)
        if index is None and (why := _why_no_action(table, column)):
            notes.append(f"Column {quote(column)} {why}, and was left out.")
            continue
        action = column if index is None else classes.names[index]
        if action in actions:
            raise table.error(f"{quote(action)} has a column already. Drop one of them.", column)
        actions[action] = column
    if len(actions) < 2:
        raise table.error(f"there must be two answers or more to choose between. {_SHAPE}")
    return actions


def _why_no_action(table: Table, column: str) -> str | None:
    text = table.text(column)
    if not text.count() or not (table.holds_numbers(column) or text.str.contains(_AMOUNT).any()):
        return "holds no costs"
    if TOTAL.fullmatch(column):
        return "is a total"
    if _COUNTER.fullmatch(column) and set(text) in ({str(n + start) for n in range(len(text))} for start in (0, 1)):
        return "numbers the rows"
    return None


def _from_mapping(costs: Mapping[str, Mapping[str, float]]) -> Table:
    if not costs or not all(isinstance(row, Mapping) for row in costs.values()):
        raise InputError("costs must be a table, or a mapping of the form {true class: {answer: cost}}.")
    rows = [{"truth": str(y)} | {str(a): str(cost) for a, cost in row.items()} for y, row in costs.items()]
    return Table(pl.DataFrame(rows, infer_schema_length=None), "the costs")
