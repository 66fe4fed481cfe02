"""audit: can these probabilities be trusted, for whom, and for what?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl
from threadpoolctl import threadpool_limits

from .._base.arrays import MISSING
from .._base.errors import InputError, quote
from .._base.files import PathLike
from .._base.forks import require_tables
from .._base.options import as_name, as_names, as_whole
from ..data import (
    LogLike,
    ReviewLog,
    Wanted,
    is_bare_output,
    learn_features,
    load_table,
    missing_role,
    need_column,
    read_features,
    read_log,
    refuse_bare_label,
)
from ..diagnostics._audit import AuditRequest, ReplayedCascade, audit_findings
from ..evaluation._groupings import column_grouping
from ..evaluation.cascade._saved import replayed_alone
from ..policy._format import PolicyFile
from ..policy._reading import read_for, wanted_by
from ..policy._step import without_reviews
from ..policy.cascade._file import CascadeFile
from ..policy.cascade._outcome import outcome_of
from ..report._document import Document
from ..report.audit._layout import document
from ..report.audit._summary import AuditSummary, summary_of
from ._cascade_reading import read_to_judge, wanted_by_all
from ._evidence import refuse_selected_truth
from ._policy import Policy, as_any_policy, with_its_cluster
from ._result import VerbResult
from ._stores import opened

_FROM_A_REVIEW = ("human", "assisted", "human_confidence", "reviewer")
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


def audit(
    log: LogLike,
    by: str | Sequence[str] = (),
    *,
    features: str | Sequence[str] = (),
    hidden: str | Sequence[str] = (),
    policy: Policy | PathLike | None = None,
    cluster: str | None = None,
    abstentions: str | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Audit:
    """Check a model's probabilities against the truth and, where the log has votes, find why a team falls short.

    Args:
        log: A path or a data frame with the scores and at least some truths; or a list of them, as in `plan`.
        by: Columns whose groups, and their intersections, are each tested.
        features: Columns, known before a review, to search for badly calibrated slices.
        hidden: Columns that a reviewer sees, and the model and the routing do not.
        policy: A policy, or the path of one. The deployed team or cascade is then audited instead of the model.
        cluster: A column, such as the patient, whose items depend on each other. By default, the policy's.
        abstentions: Votes, such as "unsure", that mean that the reviewer gave no answer.
        columns: Which column plays a role, where its name differs: `{"truth": "gold", "p_": "prob_"}`.
        seed: The random seed.

    Raises:
        InputError: The log or an option cannot be used. The message says where and why.

    >>> import polars as pl
    >>> result = audit(pl.DataFrame({"score": [0.25] * 1000, "truth": [0, 0, 0, 1] * 250}))
    >>> result.verdict.partition(".")[0]
    "The model's probabilities are calibrated and useless"
    """
    require_tables()
    wanted = Wanted(
        columns={} if columns is None else columns,
        features=as_names(features, "features"),
        cluster=as_name(cluster, "cluster"),
        abstentions=as_names(abstentions, "abstentions"),
    )
    log = opened(log)
    by, hidden, seed = as_names(by, "by"), as_names(hidden, "hidden"), as_whole(seed, "seed")
    # The matrices are small, so threads only slow the arithmetic down and vary its last digits.
    with threadpool_limits(1):
        if isinstance(file := as_any_policy(policy), CascadeFile):
            request = _read_cascade(log, wanted, by, hidden, file, seed)
        else:
            request = _read(log, wanted, by, hidden, file, seed)
        return Audit(summary_of(request, audit_findings(request)))


def _read_cascade(
    source: LogLike, wanted: Wanted, by: Sequence[str], hidden: Sequence[str], policy: CascadeFile, seed: int
) -> AuditRequest:
    if hidden:
        raise InputError("hidden asks why one model and its reviewers fall short, so it does not apply to a cascade.")
    wanted, notes = replace(wanted, others=by), list[str]()
    table = load_table(source, "the log", wanted_by_all([policy], wanted), sample=True)
    wanted = with_its_cluster(wanted, policy, [table], notes)
    answers = read_to_judge([policy], table, replace(wanted, features=(), others=(*by, *wanted.features)), notes)
    _check_truths(outcome := outcome_of(policy, answers), wanted)
    paths, gaps = replayed_alone(policy, answers, seed)
    if not paths.weight_with_truth[-1].any():
        raise table.error("no item with a truth has all the answers that the cascade asks for. Add those answers.")
    log, wanted = without_reviews(outcome), replace(wanted_by_all([policy], wanted), features=wanted.features)
    request = _request(log, wanted, by, (), wanted.features, None, notes, seed, learns_features=True)
    return replace(request, is_output_of_apply=False, cascade=ReplayedCascade(policy, paths, gaps))


def _read(
    source: LogLike, wanted: Wanted, by: Sequence[str], hidden: Sequence[str], policy: PolicyFile | None, seed: int
) -> AuditRequest:
    """`wanted` holds the audit's own features. A policy's are read beside them."""
    named = wanted.features
    wanted = replace(wanted, others=(*by, *hidden, *(named if policy else ())))
    table = load_table(source, "the log", wanted if policy is None else wanted_by(policy, wanted), sample=True)
    notes: list[str] = []
    wanted = with_its_cluster(wanted, policy, [table], notes)
    log = read_log(table, wanted) if policy is None else read_for(policy, table, wanted, deciding=False)
    wanted = wanted if policy is None else wanted_by(policy, wanted)
    _check_truths(log, wanted)
    return _request(log, wanted, by, hidden, named, policy, notes, seed, learns_features=policy is not None)


def _check_truths(log: ReviewLog, wanted: Wanted) -> None:
    refuse_bare_label(log, wanted)
    if not len(log):
        raise log.items.table.error("there are no rows. Give a log with the model's scores and the truth.")
    if (log.truth == MISSING).all():
        raise missing_role(log, "truth", "a true class")
    refuse_selected_truth(log, "the probabilities cannot be audited")


def _request(
    log: ReviewLog,
    wanted: Wanted,
    by: Sequence[str],
    hidden: Sequence[str],
    named: Sequence[str],
    policy: PolicyFile | None,
    notes: list[str],
    seed: int,
    *,
    learns_features: bool,
) -> AuditRequest:
    """Unless it `learns_features`, the `named` ones were read with the log."""
    table = log.items.table
    by, hidden, named = (
        list(dict.fromkeys(need_column(table, name, f"was given to {option}") for name in names))
        for names, option in ((by, "--by"), (hidden, "--hidden"), (named, "--features"))
    )
    layout = wanted.layout(table)
    roles = {column: role for role in ("truth", *_FROM_A_REVIEW) if (column := layout.one(role))}
    _check_columns(log, roles, by, hidden, named)
    features = learn_features(log.items, named, notes) if learns_features else log.vocabulary.features
    groupings = [column_grouping(log.items, column) for column in by]
    return AuditRequest(
        log=replace(log, notes=(*log.notes, *notes)),
        wanted=wanted,
        policy=policy,
        by=groupings,
        hidden=[column_grouping(log.items, column) for column in hidden],
        features=features,
        values=read_features(log.items, features) if learns_features else log.features,
        by_known_before=[each for each in groupings if each.name not in (*roles, *hidden, *named)],
        is_output_of_apply=policy is None and is_bare_output(table, wanted),
        seed=seed,
    )


def _check_columns(
    log: ReviewLog, roles: dict[str, str], by: list[str], hidden: list[str], features: list[str]
) -> None:
    table, seen = log.items.table, {*features, *(feature.name for feature in log.vocabulary.features)}
    for column in (*by, *hidden, *features):
        role = roles.get(column)
        if role == "truth":
            raise table.error(
                "this is the truth, and no probability can be calibrated within groups made from it. Leave it out: "
                "the audit already tests each class.",
                column,
            )
        if role in ("human", "assisted", "human_confidence") and column in (*hidden, *features):
            raise table.error("this comes from the review, so no routing could see it first. Leave it out.", column)
        if role is not None and len(log.votes) > log.reviewed.sum():
            raise table.error(
                "this describes a vote, and some items have several, so it cannot sort items into groups. Name a "
                "column that describes the item.",
                column,
            )
        if column in hidden and column in seen:
            raise table.error(f"{quote(column)} cannot be both a feature and hidden. Name it as only one.", column)
