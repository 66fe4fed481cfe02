"""What an audit read, assumed and could not judge."""

import numpy as np

from ..._base.arrays import MISSING, Bools
from ..._base.errors import listing, quote
from ..._base.words import counted, joined, share
from ...diagnostics._groupings import MOST_CODES, MOST_GROUPS, MOST_INTERSECTIONS, REST
from ...diagnostics._log_checks import check_table
from ...report._cautions import worded
from ...report._notes import coverage_notes
from ...report._summary import lookalike_notes
from ...teaming._sampling import FEWEST_TRUTHS, Design
from ..diagnostics._diagnostics import FEWEST_CLUSTERS
from ..policy._decide import is_bare_output
from ._calibration import MOST_CLASSES
from ._guarantee import n_unanswered
from ._request import AuditRequest
from ._summary import AuditSummary
from ._team import N_TEAMS


def warnings_of(request: AuditRequest, design: Design, audit: AuditSummary, asked: Bools | None) -> list[str]:
    log, warnings = request.log, []
    n_known, unjudged = int((log.truth != MISSING).sum()), design.truth_prob == 0
    if n_known < min(FEWEST_TRUTHS, len(log) / 2):
        warnings.append(
            f"Only {n_known} of the {len(log):,} items have a truth. The figures describe those alone, and hold for "
            "the rest only if they were picked at random."
        )
    elif unjudged.mean() > 0.002:
        warnings.append(
            f"Kinds of item that make up {share(unjudged.mean())} of the log never have a truth, so they could not be "
            "judged and the figures describe only the rest. Establish the truth of a random sample to cover them."
        )
    if asked is not None and asked.any() and not len(log.votes):
        warnings.append(
            f"The policy would send {share(asked.mean())} of the items for review, but the log has no votes. These are "
            "its probabilities before any review."
        )
    elif asked is not None and (blind := (asked & (design.review_prob == 0)).mean()) > 0.002:
        warnings.append(
            f"The policy would send for review kinds of item that nobody in this log reviewed. They make up "
            f"{share(blind)} of it and could not be judged. They may be hard, and the team worse than shown."
        )
    if request.policy and request.policy.guarantee and asked is not None and (n := n_unanswered(log, asked)):
        warnings.append(
            f"The guarantee was not checked: it holds only if every item that the policy asks about is reviewed, and "
            f"{n:,} of those {int(asked.sum()):,} were not. The figures are for a team that reviews them all."
        )
    if request.hidden and not audit.diagnostics:
        warnings.append(
            "What the hidden columns cost could not be judged: that takes items with both a vote and a truth."
        )
    if request.policy is None and is_bare_output(log.items.table, request.wanted):
        warnings.append(
            "This looks like the output of apply, so the probabilities audited as the model's are the team's."
        )
    return warnings + worded(check_table(log, request.wanted))


def notes_of(request: AuditRequest, design: Design, audit: AuditSummary, asked: Bools | None) -> list[str]:
    log = request.log
    event = (
        f"the probability of {quote(audit.positive_class)}" if audit.positive_class else "the confidence in the answer"
    )
    unit = "item" if request.wanted.cluster is None else quote(request.wanted.cluster)
    return [
        f"The {len(log.classes):,} classes are {listing(log.classes, 20)}. Diagrams and group tests are of {event}.",
        *log.notes,
        *_policy_notes(request, asked),
        *coverage_notes(log, request.wanted, design),
        f"Ranges are 95% intervals, by {unit}. The tests of calibration are corrected together, so calibrated "
        "probabilities fail any of them in at most about 5% of logs. Nothing here holds if the model was "
        "trained on these items.",
        *_group_notes(request, audit),
        *_size_notes(request, audit),
        *_team_notes(request, design, audit),
    ]


def _policy_notes(request: AuditRequest, asked: Bools | None) -> list[str]:
    if request.policy is None or asked is None:
        return []
    return [
        f"The policy ({request.policy.strategy}) was replayed on each item alone and sends {share(asked.mean())} for "
        "review. A vote counts only where it would have been asked for, and each is one trial. On the log that the "
        "policy was planned on, the figures would flatter it.",
        *["The policy decides by costs, so it accepts more wrong answers of the cheap kinds to avoid dear ones."]
        * (request.policy.costs.matrix is not None),
    ]


def _group_notes(request: AuditRequest, audit: AuditSummary) -> list[str]:
    named = [*request.by, *request.hidden]
    notes = [note for each in request.by for note in lookalike_notes(each.name, each.labels)]
    if banded := [quote(each.name) for each in named if each.banded]:
        notes.append(
            f"With over {MOST_CODES} different numbers, {joined(list(dict.fromkeys(banded)))} went into ranges."
        )
    if any(group.group == REST for group in audit.calibration.groups):
        notes.append(f"{REST} pools tiny intersections, and the groups beyond a column's {MOST_GROUPS} largest.")
    if len(request.by) * (len(request.by) - 1) // 2 >= MOST_INTERSECTIONS:
        notes.append(f"Only the first {MOST_INTERSECTIONS} pairs of columns were intersected.")
    return notes


def _size_notes(request: AuditRequest, audit: AuditSummary) -> list[str]:
    notes, found, n_items = [], audit.calibration, audit.calibration.overall.n_items
    if request.log.form == "top":
        notes.append(
            "Without a probability for every class, marginal and class-wise calibration and the classes' AUROC could "
            "not be judged. Scores and repairs are of the confidence."
        )
    elif len(audit.classes) > MOST_CLASSES:
        notes.append(
            f"The class-wise gap and the AUROC are averages over the {MOST_CLASSES} commonest classes. The split of "
            "the Brier score and generalized calibration are of the confidence."
        )
    split = audit.discrimination.split
    sizes = {
        "the smooth gap" + " and the classes" * (len(audit.classes) > 2): found.n_sampled,
        "generalized calibration": min(
            (g.generalized.n_items for g in found.groupings if g.generalized), default=n_items
        ),
        "risk against coverage": audit.discrimination.n_sampled,
        "the split of the Brier score": split.n_items if split else n_items,
    }
    if sampled := [f"{count:,} items for {what}" for what, count in sizes.items() if count < n_items]:
        notes.append(f"Random samples were used: {joined(sampled)}.")
    return notes


def _team_notes(request: AuditRequest, design: Design, audit: AuditSummary) -> list[str]:
    log = request.log
    if not len(log.votes):
        return ["The log has no votes, so there is no team to diagnose."]
    if not audit.diagnostics:
        return [
            f"The team was not diagnosed: that takes {FEWEST_CLUSTERS} independent items with both a vote and a truth."
        ]
    n_votes, n_usable = audit.diagnostics[0].n_votes, int((log.truth[log.votes.item] != MISSING).sum())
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
    if (unseen := float(np.mean(design.review_prob == 0))) > 0.002:
        notes.append(
            f"They say nothing of the kinds of item that nobody reviewed, which are {share(unseen)} of the log."
        )
    if not any(each.topic == "human_partition" for each in audit.diagnostics):
        notes.append(
            "Whether the confidence holds whatever the person saw could not be judged. That takes a stand-in: "
            "a column named with --hidden or --by, a stated confidence, or several votes on an item."
        )
    return notes
