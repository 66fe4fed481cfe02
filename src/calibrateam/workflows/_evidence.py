"""What every verb checks of a log before it learns from the truths: whether they are a sample, and of one thing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._base.arrays import MISSING
from ..data import ReviewLog
from ..diagnostics._changes import are_alike, find_change
from ..diagnostics._label_checks import check_labels
from ..diagnostics._log_checks import Caution, SeveralVersions
from ..diagnostics._truth_selection import (
    OnlyDisagreements,
    in_complete_files,
    selected_truth,
    without_misleading_truth,
)
from ..report._cautions import refusal, worded
from ..report._notes import pilot_note

_WORTH_POOLING = 0.5


def refuse_selected_truth(log: ReviewLog, consequence: str) -> None:
    if found := selected_truth(log):
        raise log.items.table.error(refusal(found[0], consequence))


def checked_reference(log: ReviewLog, by: Sequence[str]) -> list[str]:
    """The cautions about the reference of an estimate."""
    refuse_selected_truth(log, "this cannot serve as a reference")
    is_mixed = len(log.model_versions) > 1 and log.version_column not in by
    cautions = [*[SeveralVersions(log.model_versions)] * is_mixed, *check_labels(log)]
    return [f"In the reference: {text}" for text in worded(cautions)]


def comparable_evidence(log: ReviewLog) -> tuple[ReviewLog, list[str]]:
    """The log to compare policies on. Truths that are no sample stand for their own items only, and decide nothing."""
    if not (found := selected_truth(log)):
        return log, []
    selection, among = found
    chances = np.where(among, log.truth != MISSING, 1 if log.truth_prob is None else log.truth_prob)
    return replace(log, truth_prob=chances), [refusal(selection, "These truths cannot show how a policy does")]


def usable_evidence(log: ReviewLog, time: str | None, *, for_guarantee: bool) -> tuple[ReviewLog, list[str]]:
    """The log to plan on, without the truths that would mislead; and the cautions that come before all others."""
    if for_guarantee:
        refuse_selected_truth(log, "nothing can be guaranteed")
    log, cautions = without_misleading_truth(log)
    log = replace(log, earlier=tuple(old for old in log.earlier if not selected_truth(old)))
    if any(isinstance(each, OnlyDisagreements) for each in cautions):
        # On disputes alone, the model and the reviewers seem to take each class for another.
        return log, worded(cautions)
    is_mixed = len(log.model_versions) > 1 and log.version_column not in [f.name for f in log.vocabulary.features]
    changes: list[Caution] = [*[SeveralVersions(log.model_versions)] * is_mixed, *find_change(log, time)]
    return log if for_guarantee or changes else with_pilot_pooled(log), worded(
        [*cautions, *check_labels(log), *changes]
    )


def with_pilot_pooled(log: ReviewLog) -> ReviewLog:
    """Let a pilot's truths stand for the audited files too, where the two look alike.

    Under their own chances, a few audited truths would outweigh a whole pilot, and adding them would widen every
    interval. So the two parts' corrections count by their numbers of truths, and not of items: the balance heuristic
    (Veach and Guibas 1995). Dividing a part's chances by its weight does that, and keeps their ratios.
    """
    pilot, chances = in_complete_files(log), log.truth_prob
    if chances is None or pilot.all() or not pilot.any() or (chances[pilot] < 1).any() or not chances.all():
        return log
    audit_weight = max(chances[~pilot].mean() / chances.mean(), chances[~pilot].max())
    if audit_weight > _WORTH_POOLING or not are_alike(log, pilot):
        return log
    pilot_weight = (len(log) - audit_weight * np.count_nonzero(~pilot)) / np.count_nonzero(pilot)
    pooled = chances / np.where(pilot, pilot_weight, audit_weight)
    return replace(log, truth_prob=pooled, notes=(*log.notes, pilot_note(int(pilot.sum()), pilot_weight)))
