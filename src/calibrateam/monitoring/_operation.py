"""How a running operation is doing, as typed findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.stored import Stored
from ..stats._intervals import ClusterSample, Interval
from ..teaming._costs import Costs
from ._sequences import log_evidence, lower_bound

FALSE_ALARMS = 0.05
"""The chance that any alarm ever sounds, over the life of a policy that keeps its bounds."""


@dataclass(frozen=True)
class Audits:
    """The items of one policy that were drawn for an audit, in the order of arrival."""

    action: Ints
    """The team's final answer; MISSING while it has none."""
    truth: Ints
    chance: Floats
    floor: Floats


class Backlog(Stored):
    n_waiting: int
    n_held: int
    """Of those, the ones that somebody is working on."""
    oldest_seconds: float | None


class ClassRecall(Stored):
    name: str
    n_audited: int
    recall: Interval | None


class Alarm(Stored):
    """A bound on the error or, with `of_class`, a floor under that class's recall."""

    of_class: str | None
    bound: float
    is_broken: bool
    proven: float
    """At some time the error was above this, or the recall below it."""


class PolicyStatus(Stored):
    """One policy's totals, over all the items that it has decided."""

    number: int
    strategy: str
    is_certified: bool
    replaced: int | None
    """The policy to which a rollback from this one returns."""
    n_items: int
    n_reviews: int
    reviews_allowed: float
    spend: float
    max_spend: float | None
    """For each item, where a cascade was planned within one."""
    n_answered: int
    estimated_error: float | None
    """From the team's own probabilities, so it rests on their calibration."""
    n_shadowed: int
    n_shadow_differs: int
    n_shadow_asks: int
    n_shadow_refused: int


class ReviewerStatus(Stored):
    name: str
    has_key: bool
    is_auditor: bool
    n_votes: int
    n_truths: int
    n_skips: int
    n_checked: int
    """Their votes on items that have a truth."""
    accuracy: Interval | None
    """On those, which are harder than most."""


class PolicyChange(Stored):
    kind: str
    policy: int
    at: float


class AuditStatus(Stored):
    n_drawn: int
    n_done: int
    error: Interval | None
    recall: list[ClassRecall]
    alarms: list[Alarm]


class Status(Stored):
    n_items: int
    live: int
    shadow: int | None
    model_version: str | None
    """That of the latest item."""
    planned_version: str | None
    """The one that the live policy was planned for."""
    reviews: Backlog
    audits: Backlog
    audited: AuditStatus
    """Of the live policy's items."""
    policies: list[PolicyStatus]
    reviewers: list[ReviewerStatus]
    changes: list[PolicyChange]


def weighted_share(hits: Bools, weights: Floats) -> Interval | None:
    if len(hits) < 2:
        return None
    return ClusterSample(np.arange(len(hits))).weighted_mean(hits.astype(np.float64), weights, 0, 1).clipped(0, 1)


def audit_status(
    audits: Audits, classes: Sequence[str], costs: Costs, max_error: float | None, min_recall: Mapping[str, float]
) -> AuditStatus:
    """The intervals hold for one look. The alarms hold for any number."""
    done = (audits.action != MISSING) & (audits.truth != MISSING)
    wrong, weights = done & (costs.answer[audits.truth] != audits.action), 1 / audits.chance
    recall = []
    for k, name in enumerate(classes):
        own = done & (audits.truth == k)
        recall.append(
            ClassRecall(name=name, n_audited=int(own.sum()), recall=weighted_share(~wrong[own], weights[own]))
        )
    alpha, alarms = FALSE_ALARMS / max(len(min_recall) + (max_error is not None), 1), []

    def watch(of_class: str | None, bound: float, among: Bools) -> Alarm:
        sample, rate = (wrong[among], (audits.floor * weights)[among]), bound if of_class is None else 1 - bound
        is_broken, least = log_evidence(*sample, rate) >= -np.log(alpha), lower_bound(*sample, alpha)
        return Alarm(
            of_class=of_class, bound=bound, is_broken=is_broken, proven=least if of_class is None else 1 - least
        )

    if max_error is not None:
        alarms.append(watch(None, max_error, np.ones(len(done), bool)))
    for name, floor in min_recall.items():
        k = classes.index(name)
        # An audit without a truth counts as a hit, unless the answer already rules that out.
        may_be_hit = (audits.truth == MISSING) & np.isin(audits.action, [MISSING, costs.answer[k]])
        alarms.append(watch(name, floor, (audits.truth == k) | may_be_hit))
    error = weighted_share(wrong[done], weights[done])
    return AuditStatus(n_drawn=len(done), n_done=int(done.sum()), error=error, recall=recall, alarms=alarms)
