"""A cascade's own work on some items, as the log of one model whose scores are its last beliefs."""

from dataclasses import dataclass, replace

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats
from ...data import CascadeLog, ReviewLog
from ._deciding import calls_in, own_path, spend_on
from ._file import CascadeFile


@dataclass(frozen=True, kw_only=True)
class CascadeOutcome(ReviewLog):
    """Its votes are only those that the cascade asked for, and its stakes are in the unit of the prices."""

    spend: Floats
    waiting: Bools
    """The items about which it asks for an answer that the log lacks."""


def outcome_of(policy: CascadeFile, log: CascadeLog) -> CascadeOutcome:
    """Answers that it did not ask for are left out, so that explored items count like the others."""
    (stepped, shown), cascade, reviews = own_path(policy, log), policy.cascade, log.reviews
    calls = np.minimum(calls_in(log, cascade.sources), np.array(cascade.times, np.int64)[:, None]) * shown
    seen = log.with_reviews(reviews[(cascade.is_person @ shown)[reviews.item]]).log
    final = replace(seen, probs=stepped.probs, stake=policy.mistake_cost * seen.stake)
    return CascadeOutcome(**vars(final), spend=spend_on(log, cascade.sources, calls), waiting=stepped.source != MISSING)
