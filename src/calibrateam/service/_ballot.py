"""The answers that a reviewer can give, and the key for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import NamedTuple, Self

from .._base.words import amount
from ..data import CONFIDENCE_WORDS
from ..policy._format import PolicyFile
from ..policy._strategies import BY_NAME
from ..store._policies import AnyPolicy

_CLASS_KEYS, _ABSTENTION_KEYS, _CONFIDENCE_KEYS = "1234567890qwertyuiop", "adfg", "zxcvb"
"""Rows of a keyboard. The key for a skip is s."""


class Choice(NamedTuple):
    value: str
    label: str
    key: str
    """Empty where there is none."""


@dataclass(frozen=True)
class Ballot:
    classes: list[Choice]
    abstentions: list[Choice]
    confidences: list[Choice]
    """Empty unless the policy weighs a vote by how sure its giver is."""

    @classmethod
    def of(cls, policy: AnyPolicy, order: Sequence[str], *, is_audit: bool) -> Self:
        """`order` is that of the classes. It must depend on nothing that is known of the item."""
        classes = _choices(order, order, _class_keys(order))
        if is_audit:
            return cls(classes, [], [])
        levels = _confidence_levels(policy)
        return cls(
            classes,
            _choices(policy.abstentions, policy.abstentions, _ABSTENTION_KEYS),
            _choices([*map(repr, levels)], _confidence_labels(levels), _CONFIDENCE_KEYS),
        )

    @property
    def is_searched(self) -> bool:
        """Whether there are more classes than keys."""
        return len(self.classes) > len(_CLASS_KEYS)


def _choices(values: Sequence[str], labels: Sequence[str], keys: Sequence[str]) -> list[Choice]:
    return list(map(Choice, values, labels, chain(keys, repeat(""))))


def _class_keys(classes: Sequence[str]) -> list[str]:
    """A class that is named by a digit has that digit, so that pressing 1 never votes for 0."""
    if len(classes) > len(_CLASS_KEYS):
        return []
    own = {name for name in classes if len(name) == 1 and name in "0123456789"}
    free = (key for key in _CLASS_KEYS if key not in own)
    return [name if name in own else next(free) for name in classes]


def _confidence_levels(policy: AnyPolicy) -> list[float]:
    """Confidences that were stated in the plan's log, from low to high. So the page asks on that log's own scale."""
    if not isinstance(policy, PolicyFile) or BY_NAME[policy.strategy].vote_stands:
        return []
    return [] if (model := policy.team.stated_confidence) is None else model.knots.tolist()


def _confidence_labels(levels: Sequence[float]) -> list[str]:
    words = {level: word for word, level in reversed(CONFIDENCE_WORDS.items())}
    if all(level in words for level in levels):
        return [words[level] for level in levels]
    labels = [f"{level:g}" if level.is_integer() else amount(level, 2) for level in levels]
    return [f"{labels[0]}, least", *labels[1:-1], f"{labels[-1]}, most"]
