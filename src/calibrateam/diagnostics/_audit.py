"""Everything that an audit finds in a log."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._base.arrays import MISSING, Bools, Floats
from .._base.progress import stage
from .._base.stored import Stored
from ..data import (
    Feature,
    ReviewLog,
    Wanted,
)
from ..evaluation._groupings import Grouping, feature_grouping, intersections
from ..evaluation._inputs import design_of, observations_of
from ..evaluation.cascade._replay import Paths
from ..evaluation.cascade._saved import Gaps
from ..policy._format import PolicyFile
from ..policy._positive import positive_class
from ..policy._terms import PolicyTerms
from ..policy.cascade._file import CascadeFile
from ..stats._cluster_intervals import rate_interval
from ..stats._intervals import Interval
from ..teaming._design import FEWEST_TRUTHS, Design, Observations
from ._calibration import CalibrationFindings, calibration_of
from ._changes import find_change
from ._discrimination import DiscriminationFindings, discrimination_of
from ._forecasts import Forecasts, final_forecasts, model_forecasts, policy_forecasts
from ._label_checks import check_labels
from ._log_checks import NEGLIGIBLE_SHARE, Caution, SeveralVersions, StrataWithoutTruth, check_table
from ._repair import Repair, repair_of
from ._team import deployed_team, diagnose, fitted_team, is_diagnosable
from ._trials import TeamFinding


@dataclass(frozen=True)
class ReplayedCascade:
    policy: CascadeFile
    paths: Paths
    gaps: Gaps


@dataclass(frozen=True)
class AuditRequest:
    """A log, and what is to be looked at in it."""

    log: ReviewLog
    wanted: Wanted
    policy: PolicyFile | None
    by: list[Grouping]
    hidden: list[Grouping]
    features: tuple[Feature, ...]
    values: Floats | None
    """(items, features)."""
    by_known_before: list[Grouping]
    """The groupings that are neither features nor hidden, and do not come from a review."""
    is_output_of_apply: bool
    seed: int
    cascade: ReplayedCascade | None = None
    """With one, `log` has its last beliefs as scores, and no votes."""

    @property
    def visible(self) -> list[Grouping]:
        """What a rejector could look at: the named columns and the policy's own features."""
        log, columns = self.log, {}
        for features, values in ((log.vocabulary.features, log.features), (self.features, self.values)):
            for feature, column in zip(features, () if values is None else values.T, strict=True):
                columns[feature.name] = feature_grouping(feature, column)
        return [*(columns | {grouping.name: grouping for grouping in self.by_known_before}).values()]

    def repair_inputs(self) -> tuple[Floats | None, tuple[bool, ...]]:
        """The features and groups as one matrix, and which of its columns hold levels."""
        groups = [grouping for grouping in self.by_known_before if len(grouping.labels) > 1]
        columns = [*([] if self.values is None else [self.values]), *(each.codes * 1.0 for each in groups)]
        categorical = [*(each.levels is not None for each in self.features), *(not each.banded for each in groups)]
        return np.column_stack(columns) if columns else None, tuple(categorical)


class BoundCheck(Stored):
    """One bound of a policy's guarantee, beside what the log shows."""

    metric: Literal["error", "recall"]
    positive_class: str | None
    bound: float
    observed: Interval
    status: Literal["kept", "unclear", "broken"]
    """It is "unclear" where the figure is beyond the bound, but its interval is not."""

    @property
    def is_kept_but_unproven(self) -> bool:
        return self.status == "kept" and self.observed.low < self.bound < self.observed.high


@dataclass(frozen=True)
class AuditFindings:
    design: Design
    positive_class: str | None
    review_share: float | None
    """What the policy sends for review. None without a policy."""
    guarantee: list[BoundCheck]
    calibration: CalibrationFindings
    discrimination: DiscriminationFindings
    repair: Repair | None
    team: list[TeamFinding]
    """Empty where too few items have both a vote and a truth."""
    n_usable_votes: int
    """The votes on items with a truth, of which the team's findings may rest on a sample."""
    never_reviewed: float
    """The share of items that had no chance of a review, or 0 where that is negligible."""
    cautions: list[Caution]


def audit_findings(request: AuditRequest) -> AuditFindings:
    log, policy, seed = request.log, request.policy, request.seed
    observations = observations_of(log)
    design = design_of(log, observations, request.by)[0]
    forecasts, asked = (
        (model_forecasts(log, design), None) if policy is None else policy_forecasts(policy, log, design, seed)
    )
    unanswered = 0 if policy is None or policy.guarantee is None or asked is None else _n_unanswered(log, asked)
    terms: PolicyTerms | None = policy
    if cascade := request.cascade:
        terms, forecasts = cascade.policy, final_forecasts(log, cascade.paths.outcomes(), cascade.policy.costs)
    is_unchecked = unanswered or (cascade and cascade.paths.unlogged.any())
    guarantee = [] if terms is None or is_unchecked else list(_check_guarantee(terms, forecasts))
    positive = None
    if forecasts.event == "class":
        positive = 0 if positive_class(log.classes, request.wanted.layout(log.items.table), terms) == 0 else 1
        forecasts = forecasts if positive else forecasts.swapped()

    answers, groupings = terms.actions if terms else log.classes, [*request.by, *intersections(request.by)]
    features = None if request.values is None else (request.features, request.values)
    calibration = calibration_of(forecasts, log.classes, answers, groupings, features, seed)
    with stage("Measuring discrimination"):
        discrimination = discrimination_of(forecasts, calibration.overall, seed)
    with stage("Trying repairs"):
        repair = repair_of(forecasts, observations.clusters, *request.repair_inputs(), request.by, seed)
    team = _team_findings(request, observations, design)
    return AuditFindings(
        design=design,
        positive_class=None if positive is None else log.classes[positive],
        review_share=None if asked is None else float(asked.mean()),
        guarantee=guarantee,
        calibration=calibration,
        discrimination=discrimination,
        repair=repair,
        team=team,
        n_usable_votes=int((log.truth[log.votes.item] != MISSING).sum()),
        never_reviewed=_share(design.review_prob == 0),
        cautions=list(_cautions(request, design, asked, unanswered, bool(team))),
    )


def _team_findings(request: AuditRequest, observations: Observations, design: Design) -> list[TeamFinding]:
    log, policy, seed = request.log, request.policy, request.seed
    if not is_diagnosable(log):
        return []
    held = fitted_team(log, observations, design, seed) if policy is None else deployed_team(policy, log, design)
    if held is None:
        return []
    used = set() if policy is None else {feature.name for feature in policy.features}
    with stage("Diagnosing the team"):
        return diagnose(held, request.visible, request.hidden, used, seed)


# Whether a policy has kept its guarantee.


def _n_unanswered(log: ReviewLog, asked: Bools) -> int:
    """The items that the policy asks about and nobody reviewed, unless logged chances let others stand for them."""
    by_chance = np.zeros(len(log), bool) if log.review_prob is None else (log.review_prob > 0) & (log.review_prob < 1)
    return int((asked & ~log.reviewed & ~(by_chance & log.reviewed.any())).sum())


def _check_guarantee(policy: PolicyTerms, forecasts: Forecasts) -> Iterator[BoundCheck]:
    if policy.guarantee is None:
        return
    promise = policy.guarantee.promise
    if (most := promise.max_error) is not None:
        error = rate_interval(1 - forecasts.right, forecasts.weights, forecasts.clusters)
        status = _status(most - error.estimate, most - error.low)
        yield BoundCheck(metric="error", positive_class=None, bound=most, observed=error, status=status)
    for name, floor in promise.min_recall.items():
        if len(rows := np.flatnonzero(forecasts.truth == policy.classes.index(name))):
            recall = rate_interval(forecasts.right[rows], forecasts.weights[rows], forecasts.clusters[rows])
            status = _status(recall.estimate - floor, recall.high - floor)
            yield BoundCheck(metric="recall", positive_class=name, bound=floor, observed=recall, status=status)


def _status(margin: float, margin_at_best: float) -> Literal["kept", "unclear", "broken"]:
    return "kept" if margin >= -1e-12 else "unclear" if margin_at_best >= 0 else "broken"


# What the audit could not judge.


@dataclass(frozen=True)
class FewTruths(Caution):
    """Too few to estimate each item's chance of a truth."""

    n_truths: int
    n_items: int


@dataclass(frozen=True)
class AskedWithoutVotes(Caution):
    """The policy sends a share of the items for review, and the log has no votes at all."""

    share: float


@dataclass(frozen=True)
class AskedButNeverReviewed(Caution):
    share: float


@dataclass(frozen=True)
class GuaranteeUnchecked(Caution):
    n_unanswered: int
    n_asked: int


@dataclass(frozen=True)
class HiddenUnjudged(Caution):
    pass


@dataclass(frozen=True)
class OutputOfApply(Caution):
    pass


def _share(items: Bools) -> float:
    """Their share, or 0 where it is not worth a remark."""
    return share if (share := float(items.mean())) > NEGLIGIBLE_SHARE else 0.0


def _cautions(
    request: AuditRequest, design: Design, asked: Bools | None, n_unanswered: int, is_diagnosed: bool
) -> Iterator[Caution]:
    log = request.log
    if (n_truths := int((log.truth != MISSING).sum())) < min(FEWEST_TRUTHS, len(log) / 2):
        yield FewTruths(n_truths, len(log))
    elif share := _share(design.truth_prob == 0):
        yield StrataWithoutTruth(share)
    if asked is not None:
        if asked.any() and not len(log.votes):
            yield AskedWithoutVotes(float(asked.mean()))
        elif share := _share(asked & (design.review_prob == 0)):
            yield AskedButNeverReviewed(share)
        if n_unanswered:
            yield GuaranteeUnchecked(n_unanswered, int(asked.sum()))
    if request.hidden and not is_diagnosed:
        yield HiddenUnjudged()
    if request.is_output_of_apply:
        yield OutputOfApply()
    by_version = log.version_column in [each.name for each in request.by]
    if len(log.model_versions) > 1 and not by_version:
        yield SeveralVersions(log.model_versions)
    yield from check_table(log, request.wanted)
    yield from check_labels(log)
    if len(log.model_versions) < 2:
        yield from find_change(log, groups=[each.codes for each in request.by])
