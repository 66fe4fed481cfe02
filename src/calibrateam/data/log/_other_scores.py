"""Putting another model's scores in the place of a log's own."""

import numpy as np

from ..._base.arrays import MISSING
from ..._base.errors import listing
from ..._base.words import counted
from .._layout import WHY_UNSCORED, find_column
from .._table import Table
from ._ballots import VoteColumns
from ._items import Items
from ._joining import matched, side_by_side
from ._log import Wanted
from ._scores import LOGGED

_SINGLE, _FAMILIES = ("score", "prediction", "confidence", "confidence_percent", "rating"), ("p_", "logit_")
_OF_THE_LOG = ("item", "truth", "review_prob", "truth_prob", "human", "reviewer", "human_confidence", "assisted")


def is_score_role(role: str) -> bool:
    return role in _SINGLE or role.startswith(_FAMILIES)


def with_other_scores(log: Table, log_wanted: Wanted, other: Table, other_wanted: Wanted) -> Table:
    """The log's rows, votes and truths, with the scores of another table that has all of its items.

    A further model's scores or a feature is taken from the other table where that has it. Its votes and truths are not.
    """
    keys = []
    for table, wanted in ((log, log_wanted), (other, other_wanted)):
        key = wanted.layout(table).one("item") or find_column(table, log_wanted.columns.get("item", "item"))
        if key is None:
            raise table.error(
                "there is no item column to match the scores on. Add one, or name it with --columns item=NAME. "
                f"The columns are {listing(table.columns, 30)}."
            )
        keys.append(key)
    items = Items.of(other, keys[1])
    item = matched(log, keys[0], items.names(np.arange(len(items))), other, [])
    if len(lost := log.text(keys[0]).filter(item == MISSING).unique().sort()):
        raise other.error(
            f"there are no scores for {counted(len(lost), 'item')} of {log.name}, such as {listing(lost.head(3))}. "
            "Add them, or leave those items out of the log."
        )
    layout = other_wanted.layout(other)
    votes = VoteColumns.find(layout)
    about_the_log = {*map(layout.one, _OF_THE_LOG), *votes.label_columns, *layout.used, keys[1]}
    shared = {find_column(other, name) for name in (log_wanted.cluster, log_wanted.stake) if name}
    other = other.without([column for column in (*about_the_log, *(shared & set(log.columns))) if column])
    own = log.without({*_score_columns(log, log_wanted), *other.columns, WHY_UNSCORED})
    return side_by_side([(own, np.arange(len(log))), (other, items.first_row[item])])


def _score_columns(table: Table, wanted: Wanted) -> list[str]:
    """All that speak of the model, and not only those that would be read."""
    layout, stems = wanted.layout(table), ("", LOGGED)
    single = (layout.one(role) for role in ("model_version", *(stem + role for stem in stems for role in _SINGLE)))
    return [*filter(None, single), *(c for stem in stems for p in _FAMILIES for c in layout.family(stem + p).values())]
