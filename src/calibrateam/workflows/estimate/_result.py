"""What `estimate` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ..._base.arrays import Floats
from ...report._document import Document
from ...report._estimate import document
from .._result import VerbResult
from ._summary import EstimateSummary, Figure, Slice

_FIGURE: dict[str, Any] = dict.fromkeys(Figure.model_fields, pl.Float64)
_ABOUT: dict[str, Any] = {"basis": pl.String, **dict.fromkeys(("n_items", "n_truths", "n_reviewed"), pl.Int64)}
_ABOUT |= {"n_to_ask": pl.Float64, "contradicted": pl.Boolean}


class Estimate(VerbResult[EstimateSummary]):
    """How the model or the team is doing on new items.

    Every frame has these columns. A figure that is not defined, or cannot be told, is null.

    - `estimate`, `low`, `high`: the best that is known, with a 95% interval for the real value on these items.
    - `label_free`, `label_free_low`, `label_free_high`: the same, as if no new item had a truth.
    - `realised`: the real value, where every item has a truth and a final answer.

    `summary`, `table` and `groups` also have the counts `n_items`, `n_truths`, `n_reviewed` and `n_to_ask`; `basis`,
    which says whether the estimate is "label-free", "corrected" by some truth, or "realised"; and `contradicted`,
    which says whether that truth is at odds with the label-free figures.
    """

    _json_name = "estimate.json"

    def __init__(self, _summary: EstimateSummary, _cells: Floats | None) -> None:
        super().__init__(_summary)
        self._cells = _cells

    def _document(self) -> Document:
        return document(self._summary)

    @property
    def table(self) -> pl.DataFrame:
        """A row for each `chunk`, numbered from 0, and `metric`. Without chunking there is one chunk.

        `name` gives the chunk's rows or period, and `shifted` says whether its items are unlike the reference.
        """
        return _frame(self._summary.chunks, {"chunk": pl.Int64}, {"shifted": pl.Boolean, "name": pl.String})

    @property
    def summary(self) -> pl.DataFrame:
        """A row for each `metric`, over all items."""
        return _frame([self._summary.overall], {}, {})

    @property
    def groups(self) -> pl.DataFrame:
        """A row for each column `by`, `group` in it, and `metric`."""
        return _frame(self._summary.groups, {"by": pl.String, "group": pl.String}, {})

    @property
    def by_class(self) -> pl.DataFrame:
        """A row for each `class` and `metric`: precision, recall and F1, over all items."""
        rows = [
            (name, metric, *vars(figure).values())
            for name, metrics in self._summary.by_class.items()
            for metric, figure in metrics.items()
        ]
        return pl.DataFrame(rows, {"class": pl.String, "metric": pl.String, **_FIGURE}, orient="row")

    @property
    def confusion(self) -> pl.DataFrame:
        """A row for each `truth` and `answer`, with the number of items. It is empty beyond 1,200,000 cells."""
        cells = np.zeros((0, 1, len(_FIGURE))) if self._cells is None else self._cells
        truth, answer = np.divmod(np.arange(cells[..., 0].size), cells.shape[1])
        columns = [
            pl.Series("truth", self._summary.classes).gather(truth),
            pl.Series("answer", self._summary.actions).gather(answer),
            *(pl.Series(name, cells[..., at].ravel(), nan_to_null=True) for at, name in enumerate(_FIGURE)),
        ]
        return pl.DataFrame(columns)


def with_warnings(result: Estimate, first: Sequence[str]) -> Estimate:
    summary = result._summary
    return Estimate(summary.model_copy(update={"warnings": [*first, *summary.warnings]}), result._cells)


def _frame(slices: Sequence[Slice], first: dict[str, Any], last: dict[str, Any]) -> pl.DataFrame:
    last = _ABOUT | last
    rows = [
        (*(getattr(each, name) for name in first), metric, *vars(figure).values(), *(getattr(each, n) for n in last))
        for each in slices
        for metric, figure in each.metrics.items()
    ]
    return pl.DataFrame(rows, first | {"metric": pl.String} | _FIGURE | last, orient="row")
