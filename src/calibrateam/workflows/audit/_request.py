"""Reading what an audit was asked to look at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._base.arrays import MISSING, Floats
from ..._base.errors import quote
from ...data import (
    Feature,
    LogLike,
    ReviewLog,
    Wanted,
    learn_features,
    load_table,
    missing_role,
    need_column,
    read_features,
    read_log,
    refuse_bare_label,
)
from ...diagnostics._groupings import Grouping, column_grouping, feature_grouping
from ...policy._format import PolicyFile
from ..policy._decide import read_for, wanted_by
from ..policy._option import with_its_cluster

_FROM_A_REVIEW = ("human", "assisted", "human_confidence", "reviewer")


@dataclass(frozen=True)
class AuditRequest:
    log: ReviewLog
    wanted: Wanted
    policy: PolicyFile | None
    by: list[Grouping]
    hidden: list[Grouping]
    features: tuple[Feature, ...]
    values: Floats | None
    """(items, features)."""
    by_known_before: list[Grouping]
    """The groupings that are neither features nor hidden, and do not come from a review."""
    seed: int

    @property
    def visible(self) -> list[Grouping]:
        """What a rejector could look at: the named columns and the policy's own features."""
        log, columns = self.log, {}
        for features, values in ((log.vocabulary.features, log.features), (self.features, self.values)):
            for feature, column in zip(features, () if values is None else values.T, strict=True):
                columns[feature.name] = feature_grouping(feature, column)
        return [*(columns | {grouping.name: grouping for grouping in self.by_known_before}).values()]

    def repair_inputs(self) -> tuple[Floats | None, tuple[bool, ...]]:
        """The features and groups as one matrix, and which of its columns hold levels."""
        groups = [grouping for grouping in self.by_known_before if len(grouping.labels) > 1]
        columns = [*([] if self.values is None else [self.values]), *(each.codes * 1.0 for each in groups)]
        categorical = [*(each.levels is not None for each in self.features), *(not each.banded for each in groups)]
        return np.column_stack(columns) if columns else None, tuple(categorical)


def read_request(
    source: LogLike, wanted: Wanted, by: Sequence[str], hidden: Sequence[str], policy: PolicyFile | None, seed: int
) -> AuditRequest:
    """`wanted` holds the audit's own features. A policy's are read beside them."""
    named = wanted.features
    wanted = replace(wanted, others=(*by, *hidden, *(named if policy else ())))
    table = load_table(source, "the log", wanted if policy is None else wanted_by(policy, wanted), sample=True)
    notes: list[str] = []
    wanted = with_its_cluster(wanted, policy, [table], notes)
    log = read_log(table, wanted) if policy is None else read_for(policy, table, wanted, deciding=False)
    wanted, table = wanted if policy is None else wanted_by(policy, wanted), log.items.table
    refuse_bare_label(log, wanted)
    if not len(log):
        raise table.error("there are no rows. Give a log with the model's scores and the truth.")
    if (log.truth == MISSING).all():
        raise missing_role(log, "truth", "a true class")

    by, hidden, named = (
        list(dict.fromkeys(need_column(table, name, f"was given to {option}") for name in names))
        for names, option in ((by, "--by"), (hidden, "--hidden"), (named, "--features"))
    )
    layout = wanted.layout(table)
    roles = {column: role for role in ("truth", *_FROM_A_REVIEW) if (column := layout.one(role))}
    _check_columns(log, roles, by, hidden, named)
    features = log.vocabulary.features if policy is None else learn_features(log.items, named, notes)
    groupings = [column_grouping(log.items, column) for column in by]
    return AuditRequest(
        log=replace(log, notes=(*log.notes, *notes)),
        wanted=wanted,
        policy=policy,
        by=groupings,
        hidden=[column_grouping(log.items, column) for column in hidden],
        features=features,
        values=log.features if policy is None else read_features(log.items, features),
        by_known_before=[each for each in groupings if each.name not in (*roles, *hidden, *named)],
        seed=seed,
    )


def _check_columns(
    log: ReviewLog, roles: dict[str, str], by: list[str], hidden: list[str], features: list[str]
) -> None:
    table, seen = log.items.table, {*features, *(feature.name for feature in log.vocabulary.features)}
    for column in (*by, *hidden, *features):
        role = roles.get(column)
        if role == "truth":
            raise table.error(
                "this is the truth, and no probability can be calibrated within groups made from it. Leave it out: "
                "the audit already tests each class.",
                column,
            )
        if role in ("human", "assisted", "human_confidence") and column in (*hidden, *features):
            raise table.error("this comes from the review, so no routing could see it first. Leave it out.", column)
        if role is not None and len(log.votes) > log.reviewed.sum():
            raise table.error(
                "this describes a vote, and some items have several, so it cannot sort items into groups. Name a "
                "column that describes the item.",
                column,
            )
        if column in hidden and column in seen:
            raise table.error(f"{quote(column)} cannot be both a feature and hidden. Name it as only one.", column)
