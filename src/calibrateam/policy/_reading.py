"""Reading items the way a policy's own log was read, and finding what looks amiss in them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from .._base.arrays import MISSING
from .._base.errors import listing
from ..data import ReviewLog, Table, Vocabulary, VoteColumns, Wanted, find_column, own_stem, read_log, unread_labels
from ._format import PolicyFile
from ._strategies import BY_NAME

_FEWEST_TO_JUDGE = 20


def wanted_by(policy: PolicyFile, wanted: Wanted) -> Wanted:
    """What the policy's own log was read with, and the caller's wishes on top."""
    return replace(
        wanted,
        columns=policy.columns | dict(wanted.columns),
        features=[feature.name for feature in policy.features],
        stake=wanted.stake or policy.stake,
        models=policy.models,
        abstentions=tuple(dict.fromkeys([*policy.abstentions, *wanted.abstentions])),
        lenient=policy.columns.keys() - wanted.columns.keys(),
    )


def read_for(policy: PolicyFile, table: Table, wanted: Wanted, *, deciding: bool) -> ReviewLog:
    """Read a table the way the policy's own log was read. For `deciding`, keep its order and leave its truth."""
    wanted, known = wanted_by(policy, wanted), Vocabulary(policy.classes, policy.reviewers, policy.features)
    if is_bare_output(table, wanted) and not policy.team.scorer.is_identity:
        raise table.error(
            "this looks like the output of apply, whose p_ columns are already recalibrated and would be so twice. "
            "Add the votes to the original items instead, or drop the column priority if these are the model's scores."
        )
    log = read_log(table, wanted, known, in_input_order=deciding, with_truth=not deciding)
    if log.form != policy.scores and not (len(log) and log.unscored.all()):
        planned = ["prediction", "confidence"] if policy.scores == "top" else [f"p_{c}" for c in policy.classes]
        raise table.error(
            f"the scores have another form than the policy was planned on. Give the columns {listing(planned)}."
        )
    if policy.guarantee is not None:
        _check_certified_columns(policy, table, wanted)
    return log


def _check_certified_columns(policy: PolicyFile, table: Table, wanted: Wanted) -> None:
    """A guarantee is for votes that are merged with all that the log said of them."""
    found = VoteColumns.find(wanted.layout(table))
    if BY_NAME[policy.strategy].vote_stands or not (found.labels or found.counts):
        return
    lacking = ["reviewer"] * (len(policy.reviewers) > 1 and not any(who for _, who in found.labels))
    lacking += ["human_confidence"] * (policy.team.stated_confidence is not None and not found.stated)
    if lacking:
        raise table.error(
            f"this policy's guarantee holds for votes that come with {listing(lacking)}, as those of its log did. "
            "Add that beside the votes, or plan again on a log without it."
        )


def is_bare_output(table: Table, wanted: Wanted) -> bool:
    """Whether the table's only scores are the ones that `apply` wrote."""
    if not all(find_column(table, name) for name in ("action", "label", "confidence", "priority")):
        return False
    layout = wanted.layout(table)
    return not own_stem(layout) and all(f"p_{name}" == column for name, column in layout.family("p_").items())


@dataclass(frozen=True)
class UnreadVotes:
    """No votes were read, but some unused columns hold class names."""

    columns: list[str]


@dataclass(frozen=True)
class ConfidenceOffScale:
    """Most stated confidences lie outside the range of those in the plan's log."""

    low: float
    high: float


@dataclass(frozen=True)
class UnknownValues:
    """Most items have a value of a categorical feature that the policy has never seen."""

    feature: str
    share: float
    examples: list[str]
    known: tuple[str, ...]


InputFinding: TypeAlias = UnreadVotes | ConfidenceOffScale | UnknownValues


def check_items(policy: PolicyFile, log: ReviewLog) -> Iterator[InputFinding]:
    """Where items may not have been read as they were meant."""
    if not log.reviewed.any() and (columns := unread_labels(log)):
        yield UnreadVotes(list(columns))
    if (model := policy.team.stated_confidence) is not None and log.votes.confidence is not None:
        stated, (low, high) = log.votes.confidence[~np.isnan(log.votes.confidence)], model.knots[[0, -1]]
        if len(stated) >= _FEWEST_TO_JUDGE and ((stated < low) | (stated > high)).mean() > 0.8:
            yield ConfidenceOffScale(low, high)
    yield from unknown_values(policy, log)


def unknown_values(policy: PolicyFile, log: ReviewLog) -> Iterator[UnknownValues]:
    """The categorical features of which most values are new to the policy, which treats those as missing."""
    for place, feature in enumerate(policy.features):
        if feature.levels is None or log.features is None or len(log) < _FEWEST_TO_JUDGE:
            continue
        unread = np.isnan(log.features[:, place])
        if not unread.any():
            continue
        levels, codes = log.items.levels(find_column(log.items.table, feature.name) or feature.name)
        unknown = codes[unread & (codes != MISSING)]
        if 2 * len(unknown) > max(int((codes != MISSING).sum()), len(log) / 10):
            commonest = np.argsort(-np.bincount(unknown), kind="stable")[: min(3, len(np.unique(unknown)))]
            yield UnknownValues(feature.name, len(unknown) / len(log), [levels[at] for at in commonest], feature.levels)
