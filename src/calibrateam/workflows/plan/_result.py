"""What `plan` returns."""

from collections.abc import Callable
from typing import Any

import polars as pl

from ..._base.errors import InputError
from ..._base.options import as_whole
from ...evaluation._inputs import Request
from ...policy._format import PolicyFile
from ...report import _guarantee, _solo, _team
from ...report._document import Document
from .._result import VerbResult
from ..policy._policy import Policy
from ._items_to_label import items_to_label
from ._summary import PlanSummary

_LAYOUTS: dict[str, Callable[[Any], Document]] = {
    "team": _team.document,
    "solo": _solo.document,
    "guarantee": _guarantee.document,
}
_FIGURES = ("error", "cost", "gain_over_threshold")


class Plan(VerbResult[PlanSummary]):
    """The comparison of strategies, and the policy that runs the best. `save` writes policy.json too."""

    _json_name = "plan.json"

    def __init__(self, _request: Request, _summary: PlanSummary, _policy: PolicyFile) -> None:
        super().__init__(_summary)
        self._request, self._policy_file, self._policy = _request, _policy, Policy(_policy)

    @property
    def certified(self) -> bool | None:
        """Whether the guarantee could be given; None where none was asked for."""
        return self._summary.certified

    @property
    def policy(self) -> Policy:
        """The rule to deploy: fitted on the whole log or, under a guarantee, the very one that was certified.

        Raises:
            InputError: The guarantee could not be given, so there is no policy.
        """
        if self.certified is False:
            raise InputError(f"There is no policy. {self.verdict}")
        return self._policy

    @property
    def summary(self) -> pl.DataFrame:
        """A row for each strategy, at the planned budget.

        The columns are `strategy`, `recommended`, `within_budget`, `review_share`, and `error`, `cost` and
        `gain_over_threshold`, each with its 95% interval in `_low` and `_high`. Where the log gives only bounds,
        the figure itself is null. A log with assisted labels adds the row "assisted".
        """
        rows, choice = [dict(outcome) for outcome in self._summary.strategies], self._summary.recommended
        if helped := self._summary.assistance:
            affordable = all(row["within_budget"] for row in rows)
            rows.append(dict(helped) | {"strategy": "assisted", "within_budget": affordable, "review_share": 1.0})
        columns = [
            pl.Series("strategy", [row["strategy"] for row in rows]),
            pl.Series("recommended", [row["strategy"] == (choice and choice.strategy) for row in rows]),
            pl.Series("within_budget", [row["within_budget"] for row in rows]),
            pl.Series("review_share", [row["review_share"] for row in rows], pl.Float64),
        ]
        for name in _FIGURES:
            for suffix, part in (("", "estimate"), ("_low", "low"), ("_high", "high")):
                columns.append(pl.Series(name + suffix, [getattr(row[name], part, None) for row in rows], pl.Float64))
        return pl.DataFrame(columns)

    @property
    def reviewers(self) -> pl.DataFrame:
        """A row for each named reviewer, best first; none where the log does not name two.

        The columns are `reviewer`, `n_votes`, `observed_accuracy`, and `accuracy` with `accuracy_low` and
        `accuracy_high`, which is shrunken and allows for how hard each one's items were.
        """
        rows = [
            (each.reviewer, each.n_votes, each.observed_accuracy, *dict(each.accuracy).values())
            for each in self._summary.reviewers
        ]
        figures = dict.fromkeys(("observed_accuracy", "accuracy", "accuracy_low", "accuracy_high"), pl.Float64)
        return pl.DataFrame(rows, {"reviewer": pl.String, "n_votes": pl.Int64, **figures}, orient="row")

    def items_to_label(self, n: int) -> pl.DataFrame:
        """The next `n` items whose truth is most worth having: `item`, `truth_prob` and an empty `truth`.

        They are drawn at random, the doubtful ones more often, so that the next plan stays unbiased. Fill in
        `truth` for all of them, and give the table to `plan` beside the log.
        """
        return items_to_label(self._policy_file, self._request.log, as_whole(n, "n", 1), self._request.seed)

    def _document(self) -> Document:
        return _LAYOUTS[self._summary.kind](self._summary)

    def _files(self) -> dict[str, str]:
        return ({} if self.certified is False else {"policy.json": self._policy.to_json()}) | super()._files()


def with_warning(plan: Plan, warning: str) -> Plan:
    summary = plan._summary.model_copy(update={"warnings": [warning, *plan.warnings]})
    return Plan(plan._request, summary, plan._policy_file)
