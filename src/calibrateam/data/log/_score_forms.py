"""What every form of the model's scores is read into, and the checks that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ..._base.arrays import Floats
from .._table import Table

ScoreForm: TypeAlias = Literal["distribution", "top"]
"""A probability for every class, or only the top class and its confidence."""

Labels: TypeAlias = Callable[[], list[str]]
"""Lists the labels that the truth and the votes use, which few forms of scores need."""

Prefix: TypeAlias = Literal["p_", "logit_"]

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Scores:
    classes: tuple[str, ...]
    probs: Floats
    """(rows, classes), column-major."""
    form: ScoreForm
    columns: list[str]
    kind: Prefix | Literal["prediction"]
    """What the columns hold. A prediction is followed by its confidence."""
    places: tuple[int, ...] = ()
    """Otherwise, the class of each."""
    out_of: int = 1
    """The number that stands for a confidence of 100%."""


def check_count(table: Table, n_classes: int, column: str | None = None) -> None:
    if n_classes > MAX_CLASSES:
        raise table.error(
            f"there are {n_classes:,} classes. At most {MAX_CLASSES:,} can be used. Merge the rare ones, and check "
            "that no ids or free text are being read as labels.",
            column,
        )


def read_probabilities(table: Table, column: str) -> Floats:
    values = table.numbers(column)
    if len(values) and not (values.min() >= 0 and values.max() <= 1):
        bad = ~((values >= -1e-9) & (values <= 1 + 1e-6))
        if bad.any():
            row = int(bad.argmax())
            if np.isnan(values[row]):
                raise table.error("the probability is empty or NaN. Fill it in, or drop the row.", column, row)
            raise table.error(
                f"{values[row]:g} is not a probability, which lies between 0 and 1. Divide percentages by 100; "
                "name columns of logits or log probabilities logit_<class>.",
                column,
                row,
            )
        return np.clip(values, 0, 1)
    return values
