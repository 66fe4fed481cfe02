"""An audit as it appears in audit.json, with what it read, assumed and could not judge."""

from typing import Literal

from ..._base.errors import listing, quote
from ..._base.words import amount, counted, joined, share
from ...diagnostics._audit import (
    AskedButNeverReviewed,
    AskedWithoutVotes,
    AuditFindings,
    AuditRequest,
    BoundCheck,
    FewTruths,
    GuaranteeUnchecked,
    HiddenUnjudged,
    OutputOfApply,
    ReplayedCascade,
)
from ...diagnostics._calibration import MOST_CLASSES, CalibrationFindings
from ...diagnostics._discrimination import DiscriminationFindings
from ...diagnostics._log_checks import Caution, StrataWithoutTruth
from ...diagnostics._merging import HumanPartitionGap
from ...diagnostics._repair import Repair
from ...diagnostics._team import FEWEST_CLUSTERS, N_TEAMS
from ...evaluation._groupings import MOST_CODES, MOST_GROUPS, MOST_INTERSECTIONS, REST
from ...evaluation._inputs import Counts, counts_of
from ...policy._format import PolicyFile
from ...policy._strategies import StrategyName
from .._cautions import worded
from .._diagnostics import Diagnosis, diagnoses_of
from .._notes import coverage_notes, lookalike_notes
from .._summary import VerbSummary
from ..cascade._gaps import gap_cautions
from ._verdict import Subject, explanation, verdict


class AuditSummary(VerbSummary):
    kind: Literal["audit"] = "audit"
    subject: Subject
    strategy: StrategyName | Literal["cascade"] | None
    """The policy's. None for the model alone."""
    positive_class: str | None
    """Of two classes, the one whose probability is audited. None where it is the confidence in the answer."""
    source: str
    counts: Counts
    classes: list[str]
    guarantee: list[BoundCheck]
    """Empty without a guaranteed policy, or without all the reviews that it relies on."""
    calibration: CalibrationFindings
    discrimination: DiscriminationFindings
    repair: Repair | None
    diagnostics: list[Diagnosis]


def summary_of(request: AuditRequest, audit: AuditFindings) -> AuditSummary:
    log, policy, cascade = request.log, request.policy, request.cascade
    subject: Subject = "cascade" if cascade else "model" if policy is None else "team"
    return AuditSummary(
        verdict=verdict(audit, subject),
        explanation=explanation(audit, subject),
        warnings=[*map(_caution, audit.cautions), *(gap_cautions(cascade.gaps, named=False) if cascade else ())],
        notes=_notes(request, audit),
        subject=subject,
        strategy="cascade" if cascade else None if policy is None else policy.strategy,
        positive_class=audit.positive_class,
        source=log.items.table.name,
        counts=counts_of(log),
        classes=list(log.classes),
        guarantee=audit.guarantee,
        calibration=audit.calibration,
        discrimination=audit.discrimination,
        repair=audit.repair,
        diagnostics=diagnoses_of(audit.team),
    )


def _caution(caution: Caution) -> str:
    match caution:
        case FewTruths(n_truths, n_items):
            return (
                f"Only {n_truths} of the {n_items:,} items have a truth. The figures describe those alone, and hold "
                "for the rest only if they were picked at random."
            )
        case StrataWithoutTruth():
            return (
                f"Kinds of item that make up {share(caution.share)} of the log never have a truth, so they could not "
                "be judged and the figures describe only the rest. Establish the truth of a random sample to cover "
                "them."
            )
        case AskedWithoutVotes():
            return (
                f"The policy would send {share(caution.share)} of the items for review, but the log has no votes. "
                "These are its probabilities before any review."
            )
        case AskedButNeverReviewed():
            return (
                "The policy would send for review kinds of item that nobody in this log reviewed. They make up "
                f"{share(caution.share)} of it and could not be judged. They may be hard, and the team worse than "
                "shown."
            )
        case GuaranteeUnchecked(n_unanswered, n_asked):
            return (
                "The guarantee was not checked: it holds only if every item that the policy asks about is reviewed, "
                f"and {n_unanswered:,} of those {n_asked:,} were not. The figures are for a team that reviews them all."
            )
        case HiddenUnjudged():
            return "What the hidden columns cost could not be judged: that takes items with both a vote and a truth."
        case OutputOfApply():
            return "This looks like the output of apply, so the probabilities audited as the model's are the team's."
    return worded([caution])[0]


def _notes(request: AuditRequest, audit: AuditFindings) -> list[str]:
    log = request.log
    event = (
        f"the probability of {quote(audit.positive_class)}" if audit.positive_class else "the confidence in the answer"
    )
    unit = "item" if request.wanted.cluster is None else quote(request.wanted.cluster)
    return [
        f"The {len(log.classes):,} classes are {listing(log.classes, 20)}. Diagrams and group tests are of {event}.",
        *log.notes,
        *_policy_notes(request.policy, audit.review_share),
        *_cascade_notes(request.cascade),
        *coverage_notes(log, request.wanted, audit.design),
        f"Ranges are 95% intervals, by {unit}. The tests of calibration are corrected together, so calibrated "
        "probabilities fail any of them in at most about 5% of logs. Nothing here holds if the model was "
        "trained on these items.",
        *_group_notes(request, audit),
        *_size_notes(request, audit),
        *(() if request.cascade else _team_notes(request, audit)),
    ]


def _cascade_notes(cascade: ReplayedCascade | None) -> list[str]:
    if cascade is None:
        return []
    paths, weights = cascade.paths, cascade.paths.trials.share
    spend, reviewed = (float(each @ weights / weights.sum()) for each in (paths.spend, paths.reviewed))
    return [
        f"The cascade was replayed on each item, and saw only the answers that it asked for. It spends {amount(spend)} "
        f"an item, and sends {share(reviewed)} to people. Its last probabilities were audited; on the log that it was "
        "planned on, the figures would flatter it. To audit one of its models, leave out --policy and name that "
        "model's columns with --columns."
    ]


def _policy_notes(policy: PolicyFile | None, review_share: float | None) -> list[str]:
    if policy is None or review_share is None:
        return []
    return [
        f"The policy ({policy.strategy}) was replayed on each item alone and sends {share(review_share)} for "
        "review. A vote counts only where it would have been asked for, and each is one trial. On the log that the "
        "policy was planned on, the figures would flatter it.",
        *["The policy decides by costs, so it accepts more wrong answers of the cheap kinds to avoid dear ones."]
        * (policy.costs.matrix is not None),
    ]


def _group_notes(request: AuditRequest, audit: AuditFindings) -> list[str]:
    named = [*request.by, *request.hidden]
    notes = [note for each in request.by for note in lookalike_notes(each.name, each.labels)]
    if request.by:
        notes.append(
            "Calibration within groups does not give equal error rates. For those, run plan --by or evaluate --by."
        )
    if banded := [quote(each.name) for each in named if each.banded]:
        notes.append(
            f"With over {MOST_CODES} different numbers, {joined(list(dict.fromkeys(banded)))} went into ranges."
        )
    if any(group.group == REST for group in audit.calibration.groups):
        notes.append(f"{REST} pools tiny intersections, and the groups beyond a column's {MOST_GROUPS} largest.")
    if len(request.by) * (len(request.by) - 1) // 2 >= MOST_INTERSECTIONS:
        notes.append(f"Only the first {MOST_INTERSECTIONS} pairs of columns were intersected.")
    return notes


def _size_notes(request: AuditRequest, audit: AuditFindings) -> list[str]:
    notes, found, n_items = [], audit.calibration, audit.calibration.overall.n_items
    if request.log.form == "top":
        notes.append(
            "Without a probability for every class, marginal and class-wise calibration and the classes' AUROC could "
            "not be judged. Scores and repairs are of the confidence."
        )
    elif len(request.log.classes) > MOST_CLASSES:
        notes.append(
            f"The class-wise gap and the AUROC are averages over the {MOST_CLASSES} commonest classes. The split of "
            "the Brier score and generalized calibration are of the confidence."
        )
    split = audit.discrimination.split
    sizes = {
        "the smooth gap" + " and the classes" * (len(request.log.classes) > 2): found.n_sampled,
        "generalized calibration": min(
            (g.generalized.n_items for g in found.groupings if g.generalized), default=n_items
        ),
        "risk against coverage": audit.discrimination.n_sampled,
        "the split of the Brier score": split.n_items if split else n_items,
    }
    if sampled := [f"{count:,} items for {what}" for what, count in sizes.items() if count < n_items]:
        notes.append(f"Random samples were used: {joined(sampled)}.")
    return notes


def _team_notes(request: AuditRequest, audit: AuditFindings) -> list[str]:
    log = request.log
    if not len(log.votes):
        return ["The log has no votes, so there is no team to diagnose."]
    if not audit.team:
        return [
            f"The team was not diagnosed: that takes {FEWEST_CLUSTERS} independent items with both a vote and a truth."
        ]
    n_votes, n_usable = audit.team[0].n_votes, audit.n_usable_votes
    team = "the policy's own team, as if it asked about every item"
    if request.policy is None:
        team = f"a team that sees only scores and votes, fitted {N_TEAMS} times so that no item judges its own fit"
    notes = [
        f"The diagnostics are of {team}. They rest on {'a random sample of ' * (n_votes < n_usable)}"
        f"{counted(n_votes, 'vote')}, and count every mistake alike."
    ]
    if log.form == "top":
        notes.append(
            "Their log losses rest on the team's own guess at the other classes, which is not the model's word."
        )
    if unreviewed := audit.never_reviewed:
        notes.append(
            f"They say nothing of the kinds of item that nobody reviewed, which are {share(unreviewed)} of the log."
        )
    if not any(isinstance(each, HumanPartitionGap) for each in audit.team):
        notes.append(
            "Whether the confidence holds whatever the person saw could not be judged. That takes a stand-in: "
            "a column named with --hidden or --by, a stated confidence, or several votes on an item."
        )
    return notes
