"""The figures of a plan on a log without votes, as they appear in plan.json."""

from typing import Literal, TypeAlias

from ..._base.stored import Stored
from ...stats._intervals import Interval
from ..plan._summary import Curve, Outcome, PlanSummary
from ._sweeps import Sweep

Bottleneck: TypeAlias = Literal["calibration", "discrimination", "both", "unclear", "unknown"]
Unit: TypeAlias = Literal["error", "cost", "profit"]
"""How costs are shown. Where some are negative, reports speak of profit, which is the cost with its sign turned."""


class Rung(Stored):
    """The cost without any review, where actions follow some knowledge of the items."""

    knowledge: Literal["none", "logged", "recalibrated", "enriched", "perfect"]
    """"enriched" adds the features and any further models to the recalibrated scores."""
    cost: Interval
    saving: Interval | None
    """Over the rung before, in pairs on the same items."""
    estimated: float | None
    """The cost that these probabilities expect, without any truth."""
    optimism: Interval | None
    """The cost less the estimate."""


class ActionUse(Stored):
    """One action, as the policy takes it before any review."""

    action: str
    share: float
    span: tuple[float, float] | None
    """With two classes: the probabilities of the watched class at which it is taken."""


class SoloSummary(PlanSummary):
    kind: Literal["solo"] = "solo"
    recommended: Outcome
    has_gains: bool
    """Whether some cost is negative."""
    assumed: bool
    """Whether the figures rest on the scores being calibrated, for want of truth."""
    recalibration: str
    watched_class: str | None
    """Of two classes, the one that it costs more to miss."""
    threshold: float | None
    """With two actions as well: the probability of that class above which `flagged_action` is taken."""
    flagged_action: str | None
    actions: list[ActionUse]
    bottleneck: Bottleneck
    rungs: list[Rung]
    sweeps: list[Sweep]
    """Along that probability or, without a `threshold`, along the expected gain from a review."""
    planned_step: int
    """Which of the sweeps' thresholds is the policy's."""
    curves: list[Curve]

    @property
    def unit(self) -> Unit:
        return "profit" if self.has_gains else self.measure
