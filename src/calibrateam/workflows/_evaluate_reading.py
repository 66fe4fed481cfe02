"""Reading the policies that are to be compared, and one log in the way of each."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl

from .._base.errors import InputError, listing, quote
from .._base.files import PathLike
from .._base.words import counted
from ..data import (
    LogLike,
    ReviewLog,
    Table,
    TableLike,
    Wanted,
    is_score_role,
    load_table,
    read_table,
    usable_items,
    with_other_scores,
)
from ..evaluation._validation import OUTER_FOLDS
from ..policy._format import PolicyFile
from ..policy._reading import read_for, wanted_by
from ..policy.cascade._file import CascadeFile
from ._policy import Policy, as_any_policy, with_its_cluster

Policies: TypeAlias = Mapping[str, Policy | PathLike] | Sequence[Policy | PathLike] | Policy | PathLike


def names_of(policies: Sequence[object]) -> list[str]:
    """The shortest names that tell files apart: their own, their folders' or their whole paths."""
    paths = [
        Path(each) if isinstance(each, str | os.PathLike) else Path(f"policy {n}") for n, each in enumerate(policies, 1)
    ]
    for names in ([path.stem for path in paths], [path.parent.name or path.stem for path in paths], map(str, paths)):
        if len(distinct := list(dict.fromkeys(names))) == len(paths):
            return distinct
    raise InputError("One policy file was given twice. Give different policies, or a name for each.")


def named_policies(policies: Policies) -> dict[str, PolicyFile | CascadeFile]:
    if not isinstance(policies, Mapping):
        listed = list(policies) if isinstance(policies, list | tuple) else [policies]
        policies = dict(zip(names_of(listed), listed, strict=True))  # type: ignore[arg-type]
    files = {name: file for name, policy in policies.items() if (file := as_any_policy(policy)) is not None}
    if not files or len(files) < len(policies) or not all(isinstance(name, str) and name.strip() for name in files):
        raise InputError('policies must give one policy or more, each under a name, as in {"live": a, "new": b}.')
    (first, classes), *others = ((name, file.classes) for name, file in files.items())
    for name, own in others:
        if set(own) != set(classes):
            raise InputError(
                f"The policy {quote(name)} knows the classes {listing(own)}, and {quote(first)} knows "
                f"{listing(classes)}. Only policies for the same classes can be compared."
            )
    return files


def read_for_all(
    source: LogLike,
    policies: dict[str, PolicyFile],
    scores: Mapping[str, TableLike] | None,
    wanted: Wanted,
    notes: list[str],
) -> tuple[ReviewLog, dict[str, ReviewLog]]:
    """The log that all are scored on, which has the first policy's scores; and the log as each policy reads it.

    All hold the same rows. A policy's own has its own stake, which is the one that it ranks items by.
    """
    first_name, first = next(iter(policies.items()))
    words = [*wanted.abstentions, *(word for each in policies.values() for word in each.abstentions)]
    wanted = replace(wanted, abstentions=tuple(dict.fromkeys(words)))
    needed = [name for each in policies.values() for name in _columns_of(each)]
    reading = replace(wanted, cluster=wanted.cluster or first.cluster, others=(*wanted.others, *needed))
    table = load_table(source, "the log", wanted_by(first, reading), sample=True)
    for name in [name for name in policies if name not in _checked(scores, policies)]:
        table = usable_items(table, wanted_by(policies[name], wanted))
    if not len(table):
        raise table.error("there are no rows. Give a log with a row for each vote.")
    wanted = with_its_cluster(replace(reading, cluster=wanted.cluster), first, [table], notes)
    tables = dict.fromkeys(policies, table)
    for name, own in _checked(scores, policies).items():
        other = read_table(own, f"the scores for {quote(name)}")
        tables[name] = with_other_scores(table, wanted_by(first, wanted), other, wanted_by(policies[name], Wanted()))
        notes.append(f"{quote(name)} ran on the scores in {other.name}.")

    def read_each() -> dict[str, ReviewLog]:
        return {name: _read(name, policies[name], own, wanted, own is not table) for name, own in tables.items()}

    logs = read_each()
    ids = [pl.DataFrame({"item": log.items.names(np.arange(len(log)))}) for log in logs.values()]
    if (column := logs[first_name].items.column) and not all(each.equals(ids[0]) for each in ids):
        scored = pl.concat(ids).group_by("item").len().filter(pl.col("len") == len(ids))["item"]
        rows = np.flatnonzero(table.text(column).is_in(scored.implode()).to_numpy())
        notes.append(f"Only the {counted(len(scored), 'item')} that every policy has scores for were compared.")
        table, whole = table.take(rows), table
        tables = {name: table if own is whole else own.take(rows) for name, own in tables.items()}
        logs = read_each()
    shared = read_for(first, tables[first_name], _for(wanted, tables[first_name] is not table), deciding=False)
    check_comparable(shared, wanted)
    return shared, logs


def check_comparable(shared: ReviewLog, wanted: Wanted) -> None:
    table = shared.items.table
    if not shared.stake.any():
        raise table.error("every stake is 0, so nothing is at stake. Name another column.", wanted.stake)
    if wanted.cluster is not None and (n_clusters := int(shared.clusters.max()) + 1) < OUTER_FOLDS:
        raise table.error(
            f"there {'is' if n_clusters == 1 else 'are'} only {counted(n_clusters, 'cluster')}, and no interval can "
            f"be trusted with fewer than {OUTER_FOLDS}. Collect more, or name a finer cluster.",
            wanted.cluster,
        )


def _columns_of(policy: PolicyFile) -> list[str]:
    return [*(feature.name for feature in policy.features), *filter(None, [policy.stake])]


def _checked(scores: Mapping[str, TableLike] | None, policies: Mapping[str, PolicyFile]) -> Mapping[str, TableLike]:
    if scores is not None and not isinstance(scores, Mapping):
        raise InputError('scores must map a policy\'s name to a table, as in {"new": "new-scores.csv"}.')
    if strays := [name for name in scores or () if name not in policies]:
        raise InputError(f"There are scores for {listing(strays)}, but the policies are named {listing(policies)}.")
    return scores or {}


def _for(wanted: Wanted, has_own_scores: bool) -> Wanted:
    """The renamings of scores are about the log's, and do not hold for a table that takes their place."""
    kept = {role: name for role, name in wanted.columns.items() if not (has_own_scores and is_score_role(role))}
    return replace(wanted, columns=kept)


def _read(name: str, policy: PolicyFile, table: Table, wanted: Wanted, has_own_scores: bool) -> ReviewLog:
    try:
        return read_for(policy, table, replace(_for(wanted, has_own_scores), stake=None), deciding=False)
    except InputError as error:
        raise InputError(f"For the policy {quote(name)}: {error}") from None
