"""The option `policy` of audit and estimate."""

import os
from collections.abc import Sequence
from dataclasses import replace

from ..._base.errors import InputError, quote
from ..._base.files import PathLike
from ...data import Table, Wanted, find_column
from ...policy._format import PolicyFile, read_policy
from ._policy import Policy


def as_policy(policy: Policy | PathLike | None) -> PolicyFile | None:
    if isinstance(policy, str | os.PathLike):
        return read_policy(policy)
    if policy is not None and not isinstance(policy, Policy):
        raise InputError(f"policy must be a Policy or the path of one, not {type(policy).__name__}.")
    return None if policy is None else policy._file


def with_its_cluster(wanted: Wanted, policy: PolicyFile | None, tables: Sequence[Table], notes: list[str]) -> Wanted:
    """The cluster that a policy was planned with, unless another was named or no table has it."""
    if policy is None or policy.cluster is None or wanted.cluster is not None:
        return wanted
    if any(find_column(table, policy.cluster) for table in tables):
        return replace(wanted, cluster=policy.cluster)
    notes.append(
        f"The policy was planned with the cluster {quote(policy.cluster)}. Without that column, items count as "
        "independent, and the intervals may be too narrow."
    )
    return wanted
