"""Where a log lacks votes or truths: the columns that may hold them, and what to say."""

import re

import polars as pl

from ..._base.arrays import MISSING
from ..._base.errors import listing, quote
from .._labels import Names, found_among
from .._layout import find_column
from ._log import ReviewLog, Wanted

_GLANCE = 200
_OF_A_MODEL = re.compile(r"pred|model", re.IGNORECASE)


def lacking_roles(log: ReviewLog) -> list[str]:
    """Those of "truth" and "human" that no row has."""
    lacking = {"truth": (log.truth == MISSING).all(), "human": not log.reviewed.any()}
    return [role for role, lacks in lacking.items() if lacks]


def unread_labels(log: ReviewLog) -> list[str]:
    """The unused columns of words that hold mostly classes, and not just the model's own answers."""
    table, classes, found = log.items.table, Names(log.classes), []
    for column in log.unused:
        if _OF_A_MODEL.search(column) or table.frame[column].dtype != pl.String:
            continue
        glance = table.frame[column].drop_nulls().head(_GLANCE)
        if not any(classes.find(cell) is not None for cell in glance) or table.holds_numbers(column):
            continue
        text = table.text(column).gather(log.items.first_row)
        known = (labels := found_among(text, classes)) != MISSING
        is_own = len(log) > 1 and known.all() and (labels == log.probs.argmax(axis=1)).all()
        if known.sum() > text.count() / 2 and not is_own:
            found.append(column)
    return found


def refuse_bare_label(log: ReviewLog, wanted: Wanted) -> None:
    """Ask about a column called "label" where it may be the truth or the votes that the log otherwise lacks."""
    table = log.items.table
    column = find_column(table, "label")
    claimed = [*wanted.columns.values(), *(find_column(table, name) for name in wanted.names())]
    roles = [role for role in lacking_roles(log) if role not in wanted.columns]
    if column is None or column in claimed or not roles or find_column(table, "priority"):
        return
    options = " or ".join(f"--columns {role}={column}" for role in (*roles, "prediction"))
    raise table.error(
        f"this could hold the truth, a person's vote or the model's answer. Say which with {options}, "
        f"or leave it out with {' '.join(f'--columns {role}=' for role in roles)}.",
        column,
    )


def missing_role(log: ReviewLog, role: str, meaning: str) -> Exception:
    """The error for a log in which no row has a role that the work needs."""
    table = log.items.table
    hint = ""
    if column := find_column(table, "label"):
        hint = f" The column {quote(column)} could hold the truth or a person's vote, so it was not guessed."
    return table.error(
        f"no row has {meaning}.{hint} Add a column {role}, or name the column that holds it with "
        f"--columns {role}=NAME. The columns are {listing(table.columns, 30)}."
    )
