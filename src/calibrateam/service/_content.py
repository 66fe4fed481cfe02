"""What a reviewer sees of an item. A vote that has seen the model's answer is no independent evidence."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from .._base.errors import InputError, listing
from ..data import BOOKKEEPING, LOGGED, WHY_UNSCORED, as_cell, output_columns, records_table, role_of
from ..policy._keeping import model_columns
from ..policy.cascade._file import CascadeFile
from ..store._policies import AnyPolicy
from ..store._queue import Task

_ALWAYS = ("text", "image")
_IMAGE = re.compile(r"data:image/|https?://", re.IGNORECASE)
_DECIDED = {"label", "labels", "scores", "logprobs", "action", "priority", "audit", WHY_UNSCORED, *BOOKKEEPING}


def _telling(names: Sequence[str], policies: Iterable[AnyPolicy]) -> list[str]:
    """The columns that would give away scores, an answer or why an item is asked about, by their names."""
    found = {name for name in names if role_of(name) not in (None, "item", "model_version", "capacity", "cost")}
    found |= {name for name in names if name.casefold() in _DECIDED or name.casefold().startswith(LOGGED)}
    for policy in policies:
        if isinstance(policy, CascadeFile):
            models = (*(source.name for source in policy.cascade.sources), *policy.dropped)
        else:
            models = policy.models
        renames = {role: name for role, name in policy.columns.items() if role not in ("item", "model_version")}
        found |= model_columns(names, renames, models)
        # The scores of a model that no policy uses tell as much.
        ends = ("_prediction", *(f"_{form}_{name}".casefold() for form in ("p", "logit") for name in policy.classes))
        found |= {name for name in names if name.casefold().endswith(ends)}
    return [name for name in names if name in found]


def check_shown(show: Sequence[str], policies: Iterable[AnyPolicy]) -> None:
    if telling := _telling(list(dict.fromkeys(show)), policies):
        raise InputError(
            f"--show names {listing(telling)}, which would tell reviewers the scores or an answer. Their votes would "
            "then be no independent evidence. Leave that out or, if it is part of the item, send it under another name."
        )


@dataclass(frozen=True)
class Content:
    text: str | None
    image: str | None
    """An address that the browser loads. The server never does."""
    others: dict[str, str]

    @classmethod
    def of(cls, task: Task, show: Sequence[str], policies: Iterable[AnyPolicy]) -> Self:
        """A policy that came after the start may read scores from a shown column, so each item is checked again.

        An id may name the class, as a file's often does. It is shown only on request, or where there is nothing else.
        """
        fields, names = {"item": task.item, **task.fields}, [name.casefold() for name in (*_ALWAYS, *show)]
        keys = [key for name in dict.fromkeys(names) for key in fields if key.casefold() == name]
        cells = {key: cell for key in keys if (cell := as_cell(fields[key]))}
        # A post that imitates a model's reply must not escape its review.
        added = {key: cell for key, cell in cells.items() if key.casefold() not in _ALWAYS}
        hidden = [*_telling(keys, policies), *output_columns(records_table([added], "the item"))]
        others = {key: cell for key, cell in cells.items() if key not in hidden} or {"item": task.item}
        text = next((others.pop(key) for key in list(others) if key.casefold() == "text"), None)
        images = [key for key, cell in others.items() if key.casefold() == "image" and _IMAGE.match(cell)]
        return cls(text, others.pop(images[0]) if images else None, others)
