"""The figures of an audit, as they appear in audit.json."""

from typing import Literal, TypeAlias

from ..._base.stored import Stored
from ...evaluation._inputs import Counts
from ...policy._strategies import Strategy
from ...report._summary import VerbSummary
from ...stats._intervals import Interval
from ..diagnostics._summary import Diagnosis

Trust: TypeAlias = Literal["calibrated", "nearly", "partly", "miscalibrated", "unclear"]
Power: TypeAlias = Literal["useless", "backwards", "unproven", "weak", "fair", "strong", "undefined"]
Stage: TypeAlias = Literal["logged", "recalibrated", "multicalibrated"]


class Tested(Stored):
    """A test of calibration on some items. Its interval is not corrected for the number of tests; `p_adjusted` is."""

    name: str
    """Words such as "all items", "sex = female" or "class 'spam'"."""
    by: str | None
    group: str | None
    n_items: int
    n_clusters: int
    share: float
    predicted: float
    observed: float
    gap: Interval
    """observed - predicted."""
    pattern: str
    p_value: float
    p_adjusted: float
    significant: bool
    matters: bool
    """Significant, and large enough to act on."""

    @property
    def is_class(self) -> bool:
        """Whether one class's probability was tested, on all items. A user's column may be called "class" too."""
        return self.by == "class" and not isinstance(self, Group)


class Group(Tested):
    ece: Interval | None
    error: Interval
    auroc: Interval | None
    """Of the classes, where there are two."""
    error_auroc: Interval | None


class Generalized(Stored):
    """Generalized calibration: the log loss, in nats, that knowing the group removes from recalibrated scores."""

    gain: Interval
    baseline_loss: float
    p_adjusted: float
    significant: bool
    n_items: int


class GroupingResult(Stored):
    by: str
    groups: list[Group]
    generalized: Generalized | None


class Diagram(Stored):
    predicted: list[float]
    observed: list[Interval]
    counts: list[int]


class Calibration(Stored):
    status: Trust
    overall: Group
    by_mass: Diagram
    by_width: Diagram
    marginal: Interval | None
    confidence: Interval | None
    classwise: Interval | None
    smooth: Interval | None
    n_sampled: int
    """The items behind `smooth` and `by_class` and, with more than two classes, `classwise`."""
    by_class: list[Tested]
    """Each class's probability against the rest or, where only the top one is logged, each answer's confidence."""
    groupings: list[GroupingResult]
    slices: list[Tested] | None
    """Confirmed on items that the search did not see, which alone the figures describe. None without features."""

    @property
    def groups(self) -> list[Group]:
        return [group for grouping in self.groupings for group in grouping.groups]


class Split(Stored):
    """The Brier score is miscalibration - discrimination + uncertainty."""

    of: Literal["classes", "answer"]
    brier: Interval
    miscalibration: Interval
    discrimination: Interval
    uncertainty: Interval
    n_items: int


class Roc(Stored):
    false_positive_rate: list[float]
    true_positive_rate: list[float]


class Discrimination(Stored):
    status: Power
    error: Interval
    baseline_error: Interval
    """That of always answering with the commonest class."""
    auroc: Interval | None
    """Of the classes: with more than two, the mean of each against the rest."""
    error_auroc: Interval | None
    mistakes_caught: Interval | None
    """The share of wrong answers that lie among the least confident fifth."""
    aurc: Interval | None
    augrc: Interval | None
    n_sampled: int
    """The items behind `aurc`, `augrc` and the risks."""
    roc: Roc | None
    """Of the audited event."""
    coverage: list[float]
    risk: list[Interval]
    log_loss: Interval | None
    split: Split | None


class RepairStage(Stored):
    stage: Stage
    log_loss: Interval | None
    ece: Interval | None
    worst_group_gap: Interval | None
    error: Interval | None


class Repair(Stored):
    """Chosen and fitted on some items, and scored on the others."""

    recalibration: str
    """The method, or "none"."""
    multicalibration: bool
    gain: Interval | None
    """The share of the log loss that it removes. None where nothing was chosen."""
    worst_group: str | None
    """The group that was furthest off on the fitted items."""
    stages: list[RepairStage]
    n_fitted: int
    n_scored: int


class Bound(Stored):
    """One bound of a policy's guarantee, beside what the log shows."""

    metric: Literal["error", "recall"]
    positive_class: str | None
    bound: float
    observed: Interval
    status: Literal["kept", "unclear", "broken"]
    """It is "unclear" where the figure is beyond the bound, but its interval is not."""


class AuditSummary(VerbSummary):
    kind: Literal["audit"] = "audit"
    subject: Literal["model", "team"]
    strategy: Strategy | None
    """The policy's. None for the model alone."""
    positive_class: str | None
    """Of two classes, the one whose probability is audited. None where it is the confidence in the answer."""
    source: str
    counts: Counts
    classes: list[str]
    guarantee: list[Bound]
    """Empty without a guaranteed policy, or without all the reviews that it relies on."""
    calibration: Calibration
    discrimination: Discrimination
    repair: Repair | None
    diagnostics: list[Diagnosis]
