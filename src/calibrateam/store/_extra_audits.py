"""Audits on top of those that were drawn as items arrived, and what they add to each item's chance of a truth."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, func, insert, select

from ..policy.cascade._file import CascadeFile
from ..stats._sampling import draw, scale_for
from ._database import ConflictError, Store
from ._items import AUDIT, load_items
from ._policies import Policies
from ._schema import extra_audits, tasks, truths


class ExtraAudit(NamedTuple):
    chance: float
    """That an extra audit has given the item a truth by now, if it was not drawn on arrival."""
    is_drawn: bool


def draw_extra_audits(store: Store, worth: Mapping[str, float], n: int) -> list[str]:
    """Draw up to n of some items, with chances in proportion to their worth, and put them in the auditors' queue.

    Those that were drawn before are not drawn again, but get the chance that they would have had.
    """
    with store.writing() as (connection, state):
        # A cascade's replay needs its audits to share a lot with its explored items.
        plain = {number for number, each in Policies(store).every(connection).items() if type(each) is not CascadeFile}
        named = sorted(load_items(connection, list(worth)).values(), key=lambda item: item.number)
        items = [item for item in named if item.policy in plain and not item.is_erased]
        if named and not any(item.policy in plain for item in named):
            raise ConflictError(
                "A cascade decided these items, and its audits are drawn with its explored items. Get a list from "
                "evaluate --items-to-label instead, and give it back as the log's last table."
            )
        weight, is_free = np.array([worth[item.name] for item in items]), np.array([not i.is_audited for i in items])
        if not is_free.any():
            return []
        number = 1 + (connection.scalar(select(func.max(extra_audits.c.draw))) or 0)
        chance, is_drawn = np.minimum(weight * scale_for(weight[is_free], n), 1), np.zeros(len(items), bool)
        is_drawn[is_free] = draw(chance[is_free], seed=number)
        # They follow the audits that wait now, in a random order, so that any first part of them is a fair sample.
        place = 1 - np.random.default_rng([number, 1]).random(len(items))
        has_truth = np.array([item.truth is not None for item in items])
        early, queued = np.where(is_drawn & has_truth, place, np.array(None)), np.flatnonzero(is_drawn & ~has_truth)
        rows = zip(items, chance.tolist(), is_drawn.tolist(), early.tolist(), strict=True)
        connection.execute(
            insert(extra_audits),
            [{"number": i.number, "draw": number, "chance": p, "is_drawn": d, "place": at} for i, p, d, at in rows],
        )
        if len(queued):
            connection.execute(
                insert(tasks).values(kind=AUDIT, created_at=time.time()),
                [{"number": items[i].number, "priority": -state.n_items - float(place[i])} for i in queued],
            )
    return [items[i].name for i in sorted(queued, key=lambda i: place[i])]


def extra_audits_so_far(connection: Connection) -> dict[int, ExtraAudit]:
    """By item number: chance = sum over draws k of r_k p_k (1 - p_1) ... (1 - p_(k-1)).

    p_k is the item's chance in draw k, and r_k is the share of that draw's queue that has been answered. A truth that
    was there before the draw, such as an appeal, counts only once r_k has reached its place.
    """
    joined = extra_audits.outerjoin(truths, truths.c.number == extra_audits.c.number)
    rows = connection.execute(select(extra_audits, truths.c.label).select_from(joined).order_by("draw")).all()
    answered = defaultdict[int, list[bool]](list)
    for row in rows:
        answered[row.draw] += [row.label is not None] * (row.is_drawn and row.place is None)
    response = {number: float(np.mean(each or [True])) for number, each in answered.items()}
    found, passed_over = dict[int, ExtraAudit](), defaultdict[int, float](lambda: 1.0)
    for row in rows:
        chance, is_drawn = found.get(row.number, (0.0, False))
        chance += response[row.draw] * row.chance * passed_over[row.number]
        counts = row.is_drawn and (row.place is None or row.place <= response[row.draw])
        found[row.number] = ExtraAudit(chance, is_drawn or counts)
        passed_over[row.number] *= 1 - row.chance
    return found
