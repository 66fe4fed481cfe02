"""What the operator of a running service or store is told."""

from .._base.words import share
from ..policy._format import PolicyFile
from ..policy._pacing import Pace
from ..policy.cascade._file import CascadeFile


def starting_notes(
    live: PolicyFile | CascadeFile, pace: Pace, store: str, url: str, *, is_given_live: bool
) -> list[str]:
    budget = pace.limit(live)
    if live.guarantee is not None:
        reviews = "The policy is certified, so it gets every review that it asks for, whatever the budget."
    else:
        reviews = "Reviews have no budget." if budget == 1 else f"Up to {share(budget)} of the items are reviewed."
    notes = [
        f"Serving on {url}, with the store {store}. Reviewers and the operator sign in at that address.",
        f"{reviews} About {share(pace.random_share(live))} are reviewed at random, and {share(pace.audit_share)} are "
        "drawn for an audit.",
    ]
    if not is_given_live:
        notes.append(
            "Note: The store has this policy already, but another is live, and stays so. To change that, use "
            "calibrateam store promote."
        )
    return notes
