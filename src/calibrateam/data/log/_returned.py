"""Reading what a user's function returned for a batch of items, as the answers of one source."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Floats, Ints
from ..._base.errors import InputError, listing, quote
from .._labels import Names, found_among
from .._table import Table
from ..formats._frames import from_objects
from ._answers import AnswerForm, Answers, ModelAnswers, read_cascade_log
from ._log import Wanted
from ._reading import read_table

_ROLES = ("prediction", "confidence", "confidence_percent", "rating", "score", "failed", "cost")


@dataclass(frozen=True)
class Returned:
    """An answer or a failure for every item of the batch."""

    model: ModelAnswers
    cost: Floats
    """What the function says that each call cost; NaN where it does not."""
    strays: list[str]
    """The labels that are no class, and so are failures."""


def read_returned(
    returned: Any, name: str, form: AnswerForm | None, n: int, classes: tuple[str, ...], abstentions: Sequence[str]
) -> Returned:
    """`form` is the one that the policy was planned on; None for a source that it does not know."""
    what, entries = f"the result of the function for {quote(name)}", _entries(returned)
    if entries is None or len(entries) != n:
        given = type(returned).__name__ if entries is None else f"{len(entries):,} entries"
        raise InputError(
            f"The function for {quote(name)} was given {n:,} items, and returned {given}. Return a list with an entry "
            "for each item, in their order, and None where it failed."
        )
    rows = [_cells(entry, form, what) for entry in entries]
    if form == "rating":
        rows = [{"prediction": None, "rating": row.pop("confidence", None)} | row for row in rows]
    roles = dict.fromkeys(role for row in rows for role in row)
    frame = {f"{name}_{role}": from_objects([row.get(role) for row in rows]) for role in roles}
    table, strays = Table(pl.DataFrame({"item": np.arange(n), **frame}), what), list[str]()
    if (column := f"{name}_prediction") in frame:
        text = table.text(column)
        is_stray = text.is_not_null() & pl.Series(found_among(text, Names([*classes, *abstentions])) == MISSING)
        strays, table = text.filter(is_stray).to_list(), table.with_columns({column: text.set(is_stray, None)}, column)
    form = form or (None if roles.keys() - {"failed", "cost"} else "label")
    wanted, cost = Wanted(models=[name], abstentions=abstentions), f"{name}_cost"
    read = read_cascade_log(table, wanted, [cost], classes, {name: form} if form else {}, deciding=True)
    model = read.models[name]
    silent = np.setdiff1d(np.arange(n), model.answers.item)
    answers = model.answers.joined(failures(silent, len(classes)))
    return Returned(ModelAnswers(model.form, answers, None), read.prices[cost], strays)


def failures(items: Ints, n_classes: int) -> Answers:
    n = len(items)
    return Answers(items, np.full(n, MISSING), np.full(n, np.nan), np.full((n, n_classes), 1 / n_classes))


def _entries(returned: Any) -> list[Any] | None:
    if hasattr(returned, "columns"):
        return read_table(returned, "the answers").frame.to_dicts()
    if isinstance(returned, str | bytes | Mapping) or not isinstance(returned, Iterable):
        return None
    return list(returned)


def _cells(entry: Any, form: AnswerForm | None, what: str) -> dict[str, Any]:
    if entry is None or isinstance(entry, BaseException):
        return {}
    if isinstance(entry, tuple) and len(entry) == 2:
        entry = {"prediction": entry[0], "confidence": entry[1]}
    elif isinstance(entry, str | int | float | np.generic):
        is_number = not isinstance(entry, str)
        role = (
            "rating" if form == "class_rating" else "score" if form == "probabilities" and is_number else "prediction"
        )
        entry = {role: entry}
    elif isinstance(entry, np.ndarray) or (isinstance(entry, list) and all(isinstance(x, float) for x in entry)):
        raise InputError(
            f"In {what}, an entry is a row of numbers, which does not say whose they are. Name them, as in "
            "{'p_spam': 0.9, 'p_ham': 0.1}."
        )
    elif not isinstance(entry, Mapping) or not all(map(_is_role, entry)):
        if isinstance(entry, Mapping) and any(map(_is_role, entry)) and "score" not in entry:
            raise InputError(
                f"In {what}, an entry has the keys {listing([key for key in entry if not _is_role(key)])}. It may have "
                f"only {', '.join(_ROLES)}, p_<class> and logit_<class>."
            )
        return {"output": entry}
    return {role: value.item() if isinstance(value, np.generic) else value for role, value in entry.items()}


def _is_role(key: object) -> bool:
    return isinstance(key, str) and (key in _ROLES or key.startswith(("p_", "logit_")))
