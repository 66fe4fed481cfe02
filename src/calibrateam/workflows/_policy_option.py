"""The option `policy` of audit and estimate."""

import os

from .._base.errors import InputError
from .._base.files import PathLike
from ._policy import Policy
from ._policy_format import PolicyFile, read_policy


def as_policy(policy: Policy | PathLike | None) -> PolicyFile | None:
    if isinstance(policy, str | os.PathLike):
        return read_policy(policy)
    if policy is not None and not isinstance(policy, Policy):
        raise InputError(f"policy must be a Policy or the path of one, not {type(policy).__name__}.")
    return None if policy is None else policy._file
