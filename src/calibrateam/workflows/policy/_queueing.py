"""Spending one budget exactly over items that are decided a part at a time.

Each part is first decided with nobody asked. A few passes over the parts then find the `Bars` that the whole table
sets, by which every part can be finished alone.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
import polars as pl

from ..._base.arrays import Bools, Floats, Ints
from ..._base.stored import LARGEST
from ...data import Table, Wanted, stacked
from ...policy._budget import Cutoff, draws_from_ids, places
from ...policy._format import PolicyFile
from ._decide import answer, read_for
from ._routing import Routes, Terms, draws_of, random_places, route, tabulate, worth_asking
from ._run_warnings import remark_on

_T = TypeVar("_T")

# Working columns, under names that no header has.
PLACE, _WORTHWHILE, _LUCK = "\x1fplace", "\x1fworthwhile", "\x1fluck"
_QUEUE = ("item", "action", "priority", PLACE, _WORTHWHILE, _LUCK)


class Parts(Protocol):
    """Drafts, kept outside this process's memory."""

    def each(self, stage: str, work: Callable[[pl.DataFrame], _T], columns: Sequence[str] = ()) -> Iterator[_T]:
        """The work's result for every part, in input order. If `columns` are named, it needs no others."""


def draft(policy: PolicyFile, wanted: Wanted, terms: Terms, table: Table, rows: Ints) -> pl.DataFrame:
    """Decide a batch of whole items, but for the budget. `rows` are its rows' places in the whole table."""
    log = read_for(policy, table, wanted, deciding=True)
    notes = log.notes if 0 in rows[:1] else ()
    remark_on(policy, log, [f"In the first batch: {text}" for text in notes])
    if log.items.column is None:
        log = replace(log, items=replace(log.items, ids=pl.Series("item", rows)))
    answers, working = answer(policy, log, terms.max_reviews), [pl.Series(PLACE, rows[log.items.first_row])]
    if terms.budget is None:
        routes = route(policy, log, answers, terms)
    else:
        routes = Routes(nobody := np.zeros(len(log), bool), 0, nobody)
        working.append(pl.Series(_WORTHWHILE, worth_asking(policy, answers, draws_of(log))))
        if terms.explore:
            working.append(pl.Series(_LUCK, draws_of(log, "explore")(np.arange(len(log)))))
    return tabulate(policy, log, answers, routes, terms).hstack(working)


def in_order(drafts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Drafts as one, in input order. Without any rows it may have no columns."""
    tables = [Table(frame, "the items") for frame in drafts]
    frame = stacked(tables).frame if tables else pl.DataFrame()
    return frame if frame.is_empty() or frame[PLACE].is_sorted() else frame.sort(PLACE)


@dataclass(frozen=True)
class Bars:
    """What an item must pass to be asked about."""

    merit: Cutoff
    luck: float = 0
    random_chance: float = 0

    def on_merit(self, part: pl.DataFrame) -> Bools:
        priority = np.where(part[_WORTHWHILE].to_numpy(), part["priority"].to_numpy(), -np.inf)
        return self.merit.asks(priority, partial(_draws, part))


def find_bars(parts: Parts, terms: Terms) -> Bars | None:
    """The bars that choose the very items that `route` would choose of the whole table. None without a budget."""
    if terms.budget is None:
        return None
    sizes = list(parts.each("Counting", len, [PLACE]))
    n_items = sum(sizes)
    n_places = places(terms.budget, n_items)
    n_random = min(n_places, random_places(terms.explore or 0, n_items))

    def first_left_out(stage: str, values: Callable[[pl.DataFrame], Floats], n: int) -> tuple[float, int, int]:
        return _ranked(parts.each(stage, values, _QUEUE), n, n_items)

    level, n_above, _ = first_left_out("Ranking", _negated_priorities, n_places - n_random)
    merit = Cutoff(priority=max(-level, -LARGEST), tie_share=0)
    if math.isfinite(level) and (left := n_places - n_random - n_above):
        tie_share = first_left_out("Settling ties", partial(_tied_draws, -level), left)[0]
        merit = Cutoff(priority=-level, tie_share=tie_share)
    if not n_random:
        return Bars(merit)
    luck, n_lucky, n_rest = first_left_out("Drawing at random", partial(_luck_of_rest, Bars(merit)), n_random)
    return Bars(merit, luck, n_lucky / max(n_rest, 1))


def _ranked(parts: Iterable[Floats], n: int, most: int) -> tuple[float, int, int]:
    """The value that follows the n least, or infinity; how many are below it; and how many there are."""
    values, count = np.empty(most), 0
    for part in parts:
        values[count : count + len(part)] = part
        count += len(part)
    if count <= n:
        return math.inf, count, count
    values[:count].partition(n)
    return float(values[n]), int((values[:n] < values[n]).sum()), count


def _negated_priorities(part: pl.DataFrame) -> Floats:
    return np.asarray(-part["priority"].filter(part[_WORTHWHILE]).to_numpy())


def _draws(part: pl.DataFrame, rows: Ints) -> Floats:
    return draws_from_ids(Table(part.select("item")[rows], "the items").text("item"))


def _tied_draws(level: float, part: pl.DataFrame) -> Floats:
    return _draws(part, np.flatnonzero(part[_WORTHWHILE].to_numpy() & (part["priority"].to_numpy() == level)))


def _luck_of_rest(bars: Bars, part: pl.DataFrame) -> Floats:
    return np.asarray(part[_LUCK].to_numpy()[~bars.on_merit(part) & (part["action"] != "reviewed").to_numpy()])


def finished(bars: Bars | None, part: pl.DataFrame) -> pl.DataFrame:
    """A part of the table that `apply` returns."""
    if bars is not None:
        asked = on_merit = bars.on_merit(part)
        fresh = (part["action"] != "reviewed").to_numpy()
        if bars.luck:
            asked = on_merit | (fresh & (part[_LUCK].to_numpy() < bars.luck))
        part = part.with_columns(action=pl.when(pl.Series(asked)).then(pl.lit("ask")).otherwise("action"))
        if "review_prob" in part.columns:
            chances = np.where(fresh, np.where(on_merit, 1, bars.random_chance), part["review_prob"].to_numpy())
            part = part.with_columns(review_prob=pl.Series(chances))
    return part.drop(PLACE, _WORTHWHILE, _LUCK, strict=False)
