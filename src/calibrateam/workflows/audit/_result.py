"""What `audit` returns."""

import polars as pl

from ...report._audit import document
from ...report._document import Document
from .._result import VerbResult
from ._summary import AuditSummary

_PLAIN = {
    "by": pl.String,
    "group": pl.String,
    "n_items": pl.Int64,
    "n_clusters": pl.Int64,
    "share": pl.Float64,
    "predicted": pl.Float64,
    "observed": pl.Float64,
}
_FIGURES = ("gap", "ece", "error", "auroc", "error_auroc")
_TEST = {
    "pattern": pl.String,
    "p_value": pl.Float64,
    "p_adjusted": pl.Float64,
    "significant": pl.Boolean,
    "matters": pl.Boolean,
}
_BOUNDARY = {
    "item": pl.String,
    "goes_to": pl.String,
    "model_confidence": pl.Float64,
    "human_accuracy": pl.Float64,
    "expected_gain": pl.Float64,
}


class Audit(VerbResult[AuditSummary]):
    """How far the probabilities can be trusted, and why a team falls short. `save` writes audit.json and the report."""

    _json_name = "audit.json"

    def _document(self) -> Document:
        return document(self._summary)

    @property
    def summary(self) -> pl.DataFrame:
        """A row for all items, whose `by` and `group` are null, and then one for each group.

        `n_items` and `n_clusters` are its items with a truth and their clusters, and `share` its part of the whole.
        `predicted` and `observed` are the mean probability and the frequency: of the positive class where there are
        two, else of a right answer. `gap` (observed less predicted), `ece`, `error`, `auroc` (of two classes) and
        `error_auroc` each have their 95% interval in `_low` and `_high`. `pattern`, `p_value`, `p_adjusted` and
        `significant` give the test, and `matters` says that it found a gap large enough to act on.
        """
        calibration = self._summary.calibration
        rows = [calibration.overall, *calibration.groups]
        plain, test = (
            [pl.Series(name, [getattr(row, name) for row in rows], dtype) for name, dtype in part.items()]
            for part in (_PLAIN, _TEST)
        )
        figures = [
            pl.Series(name + suffix, [getattr(getattr(row, name), part, None) for row in rows], pl.Float64)
            for name in _FIGURES
            for suffix, part in (("", "estimate"), ("_low", "low"), ("_high", "high"))
        ]
        return pl.DataFrame([*plain, *figures, *test])

    @property
    def boundary_items(self) -> pl.DataFrame:
        """The items for which collecting the `hidden` columns would pay, best first. It is empty if it would not.

        The columns are `item`, as text; `goes_to`, "model" or "human"; `model_confidence`; `human_accuracy`; and
        `expected_gain`, in mistakes.
        """
        items = [item for each in self._summary.diagnostics if each.boundary for item in each.boundary.items]
        return pl.DataFrame(
            [pl.Series(name, [getattr(item, name) for item in items], t) for name, t in _BOUNDARY.items()]
        )
