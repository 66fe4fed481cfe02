"""Whether a policy has kept its guarantee on a log."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from ..._base.arrays import Bools
from ...data import ReviewLog
from ...policy._format import PolicyFile
from ...stats._cluster_intervals import rate_interval
from ._forecasts import Forecasts
from ._summary import Bound


def n_unanswered(log: ReviewLog, asked: Bools) -> int:
    """The items that the policy asks about and nobody reviewed, unless logged chances let others stand for them."""
    by_chance = np.zeros(len(log), bool) if log.review_prob is None else (log.review_prob > 0) & (log.review_prob < 1)
    return int((asked & ~log.reviewed & ~(by_chance & log.reviewed.any())).sum())


def bounds_of(policy: PolicyFile, forecasts: Forecasts) -> Iterator[Bound]:
    if policy.guarantee is None:
        return
    promise = policy.guarantee.promise
    if (most := promise.max_error) is not None:
        error = rate_interval(1 - forecasts.right, forecasts.weights, forecasts.clusters)
        status = _status(most - error.estimate, most - error.low)
        yield Bound(metric="error", positive_class=None, bound=most, observed=error, status=status)
    for name, floor in promise.min_recall.items():
        if len(rows := np.flatnonzero(forecasts.truth == policy.classes.index(name))):
            recall = rate_interval(forecasts.right[rows], forecasts.weights[rows], forecasts.clusters[rows])
            status = _status(recall.estimate - floor, recall.high - floor)
            yield Bound(metric="recall", positive_class=name, bound=floor, observed=recall, status=status)


def _status(margin: float, margin_at_best: float) -> Literal["kept", "unclear", "broken"]:
    return "kept" if margin >= -1e-12 else "unclear" if margin_at_best >= 0 else "broken"
