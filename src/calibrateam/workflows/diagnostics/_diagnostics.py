"""Why a team falls short: the questions of "Human-AI Teaming Through the Lens of Calibration", put to a log."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._base.arrays import MISSING, Ints
from ...data import ReviewLog
from ...diagnostics._groupings import Grouping, feature_grouping
from ...diagnostics._judged import judge
from ...evaluation._tallies import HeldOut
from ...evaluation._validation import Validation
from ._merging import double_counting, partitions, temperature_sweep, worth
from ._routing import Delegation, Expected
from ._summary import Diagnosis

FEWEST_CLUSTERS = 50
"""With fewer independent items that have both a vote and a truth, nothing is diagnosed."""

_MOST_VOTES, _MOST_IN_A_PLAN = 60_000, 15_000


@dataclass(frozen=True)
class CrossFit:
    """A log's items, in batches whose teams were not fitted on them."""

    log: ReviewLog
    batches: Sequence[HeldOut]
    items: Ints
    """The log's row behind each item of the batches."""


def is_diagnosable(log: ReviewLog) -> bool:
    usable = (log.truth != MISSING) & (log.votes.counts(len(log)) > 0)
    return len(np.unique(log.clusters[usable])) >= FEWEST_CLUSTERS


def findings_that_matter(log: ReviewLog, validation: Validation, seed: int) -> list[Diagnosis]:
    """The faults that a plan's own held-out batches show. No team is fitted."""
    if not is_diagnosable(log):
        return []
    judged = judge(validation.batches, validation.items, _MOST_IN_A_PLAN, seed)
    values = () if log.features is None else log.features[judged.item].T
    features = [feature_grouping(*pair) for pair in zip(log.vocabulary.features, values, strict=True)]
    used = {feature.name for feature in features}
    delegation = Delegation(judged, np.arange(len(judged)), Expected.of_votes(judged), log.classes, features, [], seed)
    found = [
        worth(judged),
        *partitions(judged, [], used, seed),
        double_counting(judged, log.form),
        delegation.rejector(used, always_in_full=False),
    ]
    return [diagnosis for diagnosis in found if diagnosis.matters]


def diagnose(
    held: CrossFit, visible: list[Grouping], hidden: list[Grouping], used: set[str], seed: int
) -> list[Diagnosis]:
    """Every question that the log can answer. `used` names the columns that the team already takes as features."""
    judged = judge(held.batches, held.items, _MOST_VOTES, seed)
    expected = Expected.of_batches(held.batches, held.items)
    delegation = Delegation(judged, judged.item, expected, held.log.classes, visible, hidden, seed)
    return [
        worth(judged),
        *partitions(judged, [*hidden, *visible], used, seed),
        double_counting(judged, held.log.form, temperature_sweep(judged, seed)),
        delegation.rejector(used),
        *([delegation.hidden(held.log)] if hidden else []),
    ]
