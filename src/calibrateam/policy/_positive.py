"""The class that a user cares about."""

from collections.abc import Sequence

from ..data import Layout, Names, spelling
from ._terms import PolicyTerms


def positive_class(classes: Sequence[str], layout: Layout, policy: PolicyTerms | None) -> int | None:
    """The first with a guaranteed recall; or, of two, the one called 1, true, yes or positive, or the one scored."""
    if policy is not None and policy.guarantee is not None and policy.guarantee.promise.min_recall:
        return Names(classes).find(next(iter(policy.guarantee.promise.min_recall)))
    if len(classes) != 2:
        return None
    named = [k for k, name in enumerate(classes) if spelling(name) in ("1", "positive")]
    scored = [*layout.family("p_"), *layout.family("logit_")]
    return named[0] if named else Names(classes).find(scored[0]) if len(scored) == 1 else None
