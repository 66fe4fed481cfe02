"""The log of a running operation, as a store or its export gives it.

It records what was drawn, and with what chance. What came back may differ: some reviews are still waiting, and some
truths arrive unasked. The chances are brought into line with that here, so that every verb can weight by them.
"""

from collections import defaultdict

import numpy as np
import polars as pl

from ..._base.arrays import Bools
from ..._base.words import counted, share
from .._cells import is_plain
from .._layout import plain_header
from .._table import Notes, Table

RECEIVED_AT = "received_at"
POLICY_NUMBER = "policy_number"
WAITING_FOR = "waiting_for"
DRAWN = {"human": "drawn_for_review", "truth": "drawn_for_audit"}
EXTRA_CHANCE, EXTRA_DRAWN = "extra_truth_prob", "drawn_for_extra_audit"
BOOKKEEPING = (
    *(*DRAWN.values(), EXTRA_CHANCE, EXTRA_DRAWN, WAITING_FOR),
    *("team_answer", "answered_at", "voted_at", "audited_at", "auditor"),
)
"""The columns that are the store's own. No verb reads them, unless they are `RECORDED`."""
RECORDED = frozenset({"action", POLICY_NUMBER, RECEIVED_AT, "voted_at"})
"""Those that stay, and that are no news to the user when a verb has no use for them."""

_CHANCE = {"human": "review_prob", "truth": "truth_prob"}
_NOUN = {"human": "vote", "truth": "truth"}


def is_operation(table: Table) -> bool:
    return {"item", WAITING_FOR, *DRAWN, *DRAWN.values(), *_CHANCE.values()} <= set(table.columns)


def is_recorded(table: Table) -> bool:
    """Whether the table, or a part of it, has been through `from_operation`."""
    return {"item", *RECORDED} <= set(table.columns)


def from_operation(table: Table, notes: Notes) -> Table:
    table = _spelt_alike(table)
    if (midway := (table.text(WAITING_FOR) != "human").fill_null(False).to_numpy()).any():
        notes.add(f"Left out {counted(int(midway.sum()), 'row')} whose item still waits for a model's answer.")
        table = table.take(np.flatnonzero(~midway))
    first = table.text("item").is_first_distinct().to_numpy()
    for role in DRAWN:
        table = _as_answered(table, role, first, notes)
    return table.without(set(BOOKKEEPING) - RECORDED)


def _spelt_alike(table: Table) -> Table:
    """A column that some requests called p_spam and others P_SPAM is one column."""
    spellings = defaultdict[str, list[str]](list)
    for column in table.columns:
        spellings[plain_header(column)].append(column)
    for first, *others in spellings.values():
        cells = [pl.col(column) for column in (first, *others)]
        if not others or not all(is_plain(table.frame[column].dtype) for column in (first, *others)):
            continue
        if not table.frame.select((pl.sum_horizontal(cell.is_not_null() for cell in cells) > 1).any()).item():
            table = table.with_columns({first: table.frame.select(pl.coalesce(cells)).to_series()}, first)
            table = table.without(others)
    return table


def _as_answered(table: Table, role: str, first: Bools, notes: Notes) -> Table:
    """chance = p r + (1 - p) x, for the draw's chance p and the share r of such draws that were answered.

    x is the chance of a truth from a store's extra audits.

    Answers that came unasked have no known chance. If they are about as common as those that were asked for, the draw
    was not followed, and all chances are left to be estimated. Otherwise only the drawn answers are a sample.
    """
    column, noun = _CHANCE[role], _NOUN[role]
    chance, given = table.numbers(column), table.text(role).is_not_null().to_numpy()
    drawn, extra, is_extra = _flags(table, DRAWN[role]), np.zeros(len(table)), np.zeros(len(table), bool)
    if role == "truth" and {EXTRA_CHANCE, EXTRA_DRAWN} <= set(table.columns):
        extra, is_extra = np.nan_to_num(table.numbers(EXTRA_CHANCE)), _flags(table, EXTRA_DRAWN)
    if n_waiting := int((is_extra & ~given & first).sum()):
        notes.add(f"The store still waits for {counted(n_waiting, 'extra audit')}. Finish those before you draw more.")
    if not given.any():
        return table

    def answered(among: Bools, otherwise: float) -> float:
        return float(given[among & first].mean()) if (among & first).any() else otherwise

    of_certain = answered(drawn & (chance == 1), 1)
    of_lots, unasked = answered(drawn & (chance < 1), of_certain), given & ~drawn & ~is_extra
    if unasked.any() and answered(~drawn & ~is_extra, 0) >= max(of_lots, answered(is_extra, 0)) / 2:
        notes.add(f"The {noun}s did not follow the draw, so {column} was set aside and the chances were estimated.")
        return table.without([column])
    if unasked.any():
        notes.add(
            f"Set aside {counted(int(unasked.sum()), noun)} that nobody had asked for, since only the drawn ones are a "
            "fair sample."
            + " If they answer a list from --items-to-label, give that list as the log's last table."
            * (role == "truth")
        )
        kept = table.frame.select(pl.when(pl.Series(~unasked)).then(role)).to_series()
        table = table.with_columns({role: kept}, role)
    if (answered_share := answered(drawn | is_extra, 1)) < 1:
        notes.add(
            f"{share(1 - answered_share)} of the items that were drawn for a {noun} have none yet. They were taken to "
            f"be like those that have, and {column} was lowered to match."
        )
    elif not extra.any():
        return table
    as_answered = np.minimum(chance * np.where(chance == 1, of_certain, of_lots) + (1 - chance) * extra, 1)
    return table.with_columns({column: pl.Series(as_answered)}, column)


def _flags(table: Table, column: str) -> Bools:
    return table.text(column).str.to_lowercase().is_in(["true", "1"]).fill_null(False).to_numpy()
