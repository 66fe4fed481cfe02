"""Reading items the way a policy's own log was read, and finding what looks amiss in them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import polars as pl

from .._base.arrays import MISSING, Ints
from .._base.errors import listing
from ..data import (
    ReviewLog,
    Table,
    Vocabulary,
    VoteColumns,
    Wanted,
    find_column,
    is_bare_output,
    read_log,
    unread_labels,
)
from ..stats._softmax import blocks, first_largest
from ._format import PolicyFile
from ._record import QUANTILES
from ._strategies import BY_NAME

SCORE_MARKS = "\x1fconfidence", "\x1fanswer", "\x1fhas review"
"""Working columns, under names that no header has."""

_FEWEST_TO_JUDGE = 20
_FEWEST_TO_COMPARE = 100
_MOST_VERSIONS = 3
_LEAST_SHIFT = 0.1
_FALSE_ALARMS = 0.001
_TIED = 1e-6


def wanted_by(policy: PolicyFile, wanted: Wanted) -> Wanted:
    """What the policy's own log was read with, and the caller's wishes on top."""
    return replace(
        wanted,
        columns=policy.columns | dict(wanted.columns),
        features=[feature.name for feature in policy.features],
        stake=wanted.stake or policy.stake,
        models=policy.models,
        rated=bool(policy.scales),
        abstentions=tuple(dict.fromkeys([*policy.abstentions, *wanted.abstentions])),
        lenient=policy.columns.keys() - wanted.columns.keys(),
    )


def read_for(policy: PolicyFile, table: Table, wanted: Wanted, *, deciding: bool) -> ReviewLog:
    """Read a table the way the policy's own log was read. For `deciding`, keep its order and leave its truth."""
    wanted, known = (
        wanted_by(policy, wanted),
        Vocabulary(policy.classes, policy.reviewers, policy.features, policy.scales),
    )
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


@dataclass(frozen=True)
class OtherVersion:
    """Some items were scored by another version of the model than the plan's."""

    version: str
    planned: str


@dataclass(frozen=True)
class ConfidenceShifted:
    """The share of items whose confidence is at most `threshold` is far from that in the plan's log."""

    threshold: float
    share: float
    planned: float


@dataclass(frozen=True)
class AnswersShifted:
    """The share of items that the model puts in a class is far from that in the plan's log."""

    name: str
    share: float
    planned: float


InputFinding: TypeAlias = (
    UnreadVotes | ConfidenceOffScale | UnknownValues | OtherVersion | ConfidenceShifted | AnswersShifted
)


def check_items(policy: PolicyFile, log: ReviewLog) -> Iterator[InputFinding]:
    """Where items may not have been read as they were meant."""
    if not log.reviewed.any() and (columns := unread_labels(log)):
        yield UnreadVotes(list(columns))
    if (model := policy.team.stated_confidence) is not None and log.votes.confidence is not None:
        stated, (low, high) = log.votes.confidence[~np.isnan(log.votes.confidence)], model.knots[[0, -1]]
        if len(stated) >= _FEWEST_TO_JUDGE and ((stated < low) | (stated > high)).mean() > 0.8:
            yield ConfidenceOffScale(low, high)
    yield from unknown_values(policy, log)
    if policy.planned_on and (planned := policy.planned_on.model_version):
        yield from [OtherVersion(each, planned) for each in log.model_versions if each != planned][:_MOST_VERSIONS]


def score_marks(log: ReviewLog) -> pl.DataFrame:
    """What `count_scores` needs of each item. The confidence is NaN where there is none."""
    confidence, answer = np.empty(len(log)), np.empty(len(log), np.int64)
    for rows in blocks(*log.probs.shape):
        probs = np.asfortranarray(log.probs[rows])
        confidence[rows], answer[rows] = probs.max(axis=1), first_largest(probs)
    confidence[log.unscored] = np.nan
    return pl.DataFrame(dict(zip(SCORE_MARKS, (confidence, answer, log.reviewed), strict=True)))


def count_scores(policy: PolicyFile, marks: pl.DataFrame) -> Ints:
    """The items and the reviewed ones; those below and at most each of the plan's quantiles; and those of each class.

    The counts of batches add up.
    """
    confidence, answer, reviewed = (marks[name].to_numpy() for name in SCORE_MARKS)
    scored = ~np.isnan(confidence)
    quantiles = policy.planned_on.confidence_quantiles if policy.planned_on else QUANTILES
    below, at_most = np.sort(confidence).searchsorted([quantiles - _TIED, quantiles + _TIED])
    by_class = np.bincount(answer[scored], minlength=len(policy.classes))
    return np.concatenate([[np.count_nonzero(scored), np.count_nonzero(reviewed)], below, at_most, by_class])


def check_scores(policy: PolicyFile, counts: Ints) -> Iterator[ConfidenceShifted | AnswersShifted]:
    """Where a share of the items differs from the plan's by more than chance explains, and by a margin besides.

    Chance is bounded as in Kolmogorov and Smirnov's test of two samples. Items that mostly have a review already are
    taken for the ones that were asked about, which are meant to be unlike the rest.
    """
    (n, n_reviewed), below, at_most, by_class = np.split(counts, np.cumsum([2, len(QUANTILES), len(QUANTILES)]))
    if (record := policy.planned_on) is None or n < _FEWEST_TO_COMPARE or 2 * n_reviewed > n:
        return
    limit = _LEAST_SHIFT + np.sqrt(np.log(2 / _FALSE_ALARMS) / 2 * (1 / n + 1 / max(record.n_items, 1)))
    excess, shortfall = below / n - QUANTILES, QUANTILES - at_most / n
    if (gaps := np.maximum(excess, shortfall)).max() > limit:
        at = int(gaps.argmax())
        share = (below if excess[at] > 0 else at_most)[at] / n
        yield ConfidenceShifted(float(record.confidence_quantiles[at]), float(share), float(QUANTILES[at]))
    elif len(planned := record.top_class_shares) == len(by_class) and np.abs(by_class / n - planned).max() > limit:
        k = int((by_class / n - planned).argmax() if len(planned) == 2 else np.abs(by_class / n - planned).argmax())
        yield AnswersShifted(policy.classes[k], float(by_class[k] / n), float(planned[k]))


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
