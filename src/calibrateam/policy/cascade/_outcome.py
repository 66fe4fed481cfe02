"""A cascade's own work on some items, as the log of one model whose scores are its last beliefs."""

from dataclasses import dataclass, replace

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats
from ...data import CascadeLog, ReviewLog
from ._deciding import own_path, spend_on
from ._file import CascadeFile


@dataclass(frozen=True, kw_only=True)
class CascadeOutcome(ReviewLog):
    """Its votes are only those that the cascade asked for, and its stakes are in the unit of the prices."""

    spend: Floats
    waiting: Bools
    """The items about which it asks for an answer that the log lacks."""


def outcome_of(policy: CascadeFile, log: CascadeLog) -> CascadeOutcome:
    """Answers that it did not ask for are left out, so that explored items count like the others."""
    (stepped, shown), cascade = own_path(policy, log), policy.cascade
    calls = np.minimum(shown, np.array(cascade.times, np.int64)[:, None])
    seen = log.with_reviews(log.reviews.first(cascade.is_person @ shown)).log
    final = replace(seen, probs=stepped.probs, stake=policy.mistake_cost * seen.stake)
    return CascadeOutcome(**vars(final), spend=spend_on(log, cascade.sources, calls), waiting=stepped.source != MISSING)
