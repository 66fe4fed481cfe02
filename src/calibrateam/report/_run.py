"""What someone who runs a policy is told about the run."""

from typing import Literal

from .._base.arrays import Ints
from .._base.errors import listing, quote
from .._base.remarks import note, warn
from .._base.words import amount, percent, share
from ..data import ReviewLog
from ..policy._decisions import BudgetSpentTwice, GuaranteeVoid, OverPlannedShare, RosterUnused, RunFinding
from ..policy._format import PolicyFile
from ..policy._reading import (
    AnswersShifted,
    ConfidenceOffScale,
    ConfidenceShifted,
    InputFinding,
    OtherVersion,
    UnknownValues,
    UnreadVotes,
    check_items,
    check_scores,
    count_scores,
    score_marks,
)

_STALE_POLICY = (
    "Its recalibration, cutoffs and any guarantee may not hold. Log some reviews and audited truths, and plan again."
)
_IF_CHANGED = f"If the model or the items have changed, the policy is out of date. {_STALE_POLICY}"


def run_caution(finding: InputFinding | RunFinding) -> str:
    match finding:
        case UnreadVotes(columns):
            return (
                f"No votes were read, but there are class names in the unused {listing(columns)}. If those are votes, "
                f"say so with --columns {quote(f'human={columns[0]}', 200)}."
            )
        case ConfidenceOffScale(low, high):
            return (
                f"The stated confidences lay between {low:.3g} and {high:.3g} in the plan's log, but most of "
                "these do not. Give them on the same scale, or leave them out."
            )
        case UnknownValues(feature, part, examples, known):
            return (
                f"For {share(part)} of the items, the feature {quote(feature)} has a value that the policy has never "
                f"seen, such as {listing(examples)}, and which it treats as missing. It knows {listing(known, 6)}. "
                "Spell the values as the plan's log did, or plan again on a log that has the new ones."
            )
        case OtherVersion(version, planned):
            return (
                f"Some items were scored by version {quote(version)} of the model, but the policy was planned for "
                f"{quote(planned)}. {_STALE_POLICY}"
            )
        case ConfidenceShifted(threshold, part, planned):
            return (
                f"The scores are unlike the plan's: the model's confidence is under {percent(threshold)} for "
                f"{share(part)} of these items, against {share(planned)} of the plan's. {_IF_CHANGED}"
            )
        case AnswersShifted(name, part, planned):
            return (
                f"The scores are unlike the plan's: the model says {quote(name)} for {share(part)} of these items, "
                f"against {share(planned)} of the plan's. {_IF_CHANGED}"
            )
        case GuaranteeVoid(budget_used_up, options):
            reasons = ["the budget is used up, so items that it would ask about may have been passed over"]
            reasons = reasons * budget_used_up + [f"it was not certified with {flag}" for flag in options]
            return f"The policy's guarantee does not hold for this run: {'; '.join(reasons)}."
        case RosterUnused(worst_mistake, has_stake):
            return (
                "Nobody was asked: no one on the roster has both capacity and a cost below what a review would save. "
                f"Costs are in the plan's unit, in which the worst mistake costs {amount(worst_mistake)}"
                f"{' times the stake' * has_stake}."
            )
        case BudgetSpentTwice(n_reviewed, part):
            return (
                f"The budget counts only new reviews, so with the {n_reviewed:,} made already, {share(part)} of the "
                "items would be reviewed. For final answers, use --budget 0."
            )
        case OverPlannedShare(part, planned, has_roster):
            why = (
                "The roster's capacity takes the place of the plan's cutoff"
                if has_roster
                else "These items are more doubtful than the log's"
            )
            return (
                f"{share(part)} of the items are to be asked about, against {share(planned)} planned. {why}; "
                f"--budget {planned:g} caps the share."
            )


def remark_on_scores(policy: PolicyFile, counts: Ints) -> None:
    """`counts` are of all the items, since one batch of a sorted table is unlike any log."""
    warn(map(run_caution, check_scores(policy, counts)))


def remark_on(policy: PolicyFile, log: ReviewLog, *, batch: Literal["only", "first", "later"] = "only") -> None:
    """Say how some items were read, and warn where that may not be as they were meant."""
    if batch != "later":
        note(log.notes if batch == "only" else [f"In the first batch: {text}" for text in log.notes])
    if batch == "only":
        remark_on_scores(policy, count_scores(policy, score_marks(log)))
    findings = check_items(policy, log)
    warn(run_caution(each) for each in findings if batch != "later" or not isinstance(each, UnknownValues))
