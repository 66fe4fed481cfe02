"""The figures of a plan, as they appear in plan.json."""

from typing import Literal, TypeAlias

from pydantic import Field

from ..._base.stored import Stored
from ...evaluation._inputs import Counts, Measure
from ...policy._strategies import Strategy
from ...report._diagnostics import Diagnosis
from ...report._summary import VerbSummary
from ...stats._intervals import Interval, IntervalOrBounds
from ..team._assistance import Assistance
from ..team._reviewers import Reviewer
from ..team._stated import Stated

Finding: TypeAlias = Literal[
    "beats_both", "beats_model", "not_proven", "reviewers_add_nothing", "too_little_data", "model_adds_nothing",
    "budget_too_small", "worse_than_model", "member_chosen", "no_reviews", "assumed",
]  # fmt: skip


class Outcome(Stored):
    """How one strategy did. A gain is the cost that it saved, an item, in pairs on the same items."""

    strategy: Strategy
    within_budget: bool
    review_share: float
    error: IntervalOrBounds
    cost: IntervalOrBounds
    gain_over_threshold: IntervalOrBounds


class Recommendation(Outcome):
    """The choice at one budget. Its figures include the risk of choosing wrongly: each fold chose for itself."""

    budget: float
    gain_over_model: IntervalOrBounds
    gain_over_human: IntervalOrBounds
    finding: Finding
    agreeing_folds: int
    strategies: list[Outcome]


class Curve(Stored):
    """A strategy's cost when it is made to review each share of the items."""

    strategy: Strategy
    shares: list[float]
    cost: list[IntervalOrBounds]


class Strength(Stored):
    """The two members on one kind of item."""

    group: str
    n_items: int
    n_reviewed: int
    model_error: Interval
    human_error: Interval
    stronger: Literal["model", "human", "unclear"]


class Breakdown(Stored):
    by: str
    groups: list[Strength]
    n_left_out: int
    """Smaller groups that are not listed."""


class Reliability(Stored):
    """How often the top class is right, by bin of confidence."""

    stage: Literal["logged", "recalibrated", "team"]
    confidence: list[float]
    accuracy: list[Interval]
    counts: list[int]
    ece: Interval | None
    log_loss: Interval | None
    error_auroc: Interval | None
    """The chance that a right answer is more confident than a wrong one."""


class PlanSummary(VerbSummary):
    """What every plan.json begins with, whatever its kind."""

    certified: bool | None = None
    """Null where no guarantee was asked for."""
    budget: float | None
    review_cost: float
    measure: Measure
    """What was minimised. Without costs, stakes or a review cost, the cost is the error rate."""
    recommended: Outcome | None
    """Null where a guarantee cannot be given."""
    strategies: list[Outcome]
    source: str
    counts: Counts
    classes: list[str]
    reviewers: list[Reviewer] = Field(default_factory=list)
    assistance: Assistance | None = None


class TeamSummary(PlanSummary):
    kind: Literal["team"] = "team"
    recommended: Recommendation
    recalibration: str
    by_budget: list[Recommendation]
    curves: list[Curve]
    strengths: list[Breakdown]
    reliability: list[Reliability]
    diagnostics: list[Diagnosis]
    """Only those that found a fault worth acting on."""
    stated_confidence: Stated | None
