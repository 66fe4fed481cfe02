"""What someone who runs a policy should know about the run."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..._base.errors import listing, quote
from ..._base.remarks import note, warn
from ..._base.words import amount, share
from ...data import ReviewLog, unread_labels
from ...policy._budget import places
from ...policy._format import PolicyFile
from ._routing import Terms

_FEWEST_STATED = 20


def remark_on(policy: PolicyFile, log: ReviewLog, notes: Iterable[str] | None = None) -> None:
    """Say how some items were read, and warn where that may not be as they were meant."""
    note(log.notes if notes is None else notes)
    if not log.reviewed.any() and (columns := unread_labels(log)):
        warn(
            [
                f"No votes were read, but there are class names in the unused {listing(columns)}. If those are votes, "
                f"say so with --columns {quote(f'human={columns[0]}', 200)}."
            ]
        )
    if (candour := policy.team.candour) is not None and log.votes.confidence is not None:
        stated, (low, high) = log.votes.confidence[~np.isnan(log.votes.confidence)], candour.knots[[0, -1]]
        if len(stated) >= _FEWEST_STATED and ((stated < low) | (stated > high)).mean() > 0.8:
            warn(
                [
                    f"The stated confidences lay between {low:.3g} and {high:.3g} in the plan's log, but most of "
                    "these do not. Give them on the same scale, or leave them out."
                ]
            )


def run_warnings(policy: PolicyFile, counts: Mapping[str, int], terms: Terms, *, has_roster: bool) -> list[str]:
    """`counts` has the number of items and of each action."""
    n, asked, warnings = counts["items"], counts["ask"], []
    # A budget of 0 on a batch that has its votes is how the answers are collected.
    capped = terms.budget is not None and asked == places(terms.budget, n) and (asked or not counts["reviewed"])
    breaks = {
        "the budget is used up, so items that it would ask about may have been passed over": capped
        and policy.strategy != "model",
        "it was not certified with --explore": terms.explore,
        "it was not certified with --max-reviews": terms.max_reviews > 1,
        "it was not certified with --roster": has_roster,
    }
    if policy.guarantee is not None and counts["auto"] and (reasons := [why for why, holds in breaks.items() if holds]):
        warnings.append(f"The policy's guarantee does not hold for this run: {'; '.join(reasons)}.")
    if has_roster and not asked and counts["auto"] and terms.budget != 0 and policy.strategy != "model":
        least, most = policy.costs.extremes()
        warnings.append(
            "Nobody was asked: no one on the roster has both capacity and a cost below what a review would save. Costs "
            f"are in the plan's unit, in which the worst mistake costs {amount(most - least)}"
            f"{' times the stake' * (policy.stake is not None)}."
        )
    if terms.budget and terms.max_reviews == 1 and asked and asked + counts["reviewed"] > places(terms.budget, n):
        warnings.append(
            f"The budget counts only new reviews, so with the {counts['reviewed']:,} made already, "
            f"{share((asked + counts['reviewed']) / n)} of the items would be reviewed. For final answers, use "
            "--budget 0."
        )
    planned = policy.budget
    if terms.budget is None and planned and asked > max(1.2 * planned * n, planned * n + 3 * (planned * n) ** 0.5):
        why = (
            "The roster's capacity takes the place of the plan's cutoff"
            if has_roster
            else "These items are more doubtful than the log's"
        )
        warnings.append(
            f"{share(asked / n)} of the items are to be asked about, against {share(planned)} planned. {why}; "
            f"--budget {planned:g} caps the share."
        )
    return warnings
