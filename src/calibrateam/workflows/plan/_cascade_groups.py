"""Whom a planned cascade fails, beside the best single source and the threshold chain."""

from collections.abc import Sequence

import numpy as np

from ...evaluation._groupings import groupings_by
from ...evaluation._subgroups import Breakdown, Subgroups, subgroups_of
from ...evaluation.cascade._final_answers import HeldOutRuns, final_answers, truths_of, with_only_its_items
from ...evaluation.cascade._validation import CascadeRequest
from ...report.cascade._plan import CascadeSummary


def cascade_subgroups(
    request: CascadeRequest, summary: CascadeSummary, held: HeldOutRuns, by: Sequence[str]
) -> Subgroups:
    """On the items that were held out. A class with a floor is served as was asked, and so is not called weak."""
    log, costs = request.log, request.costs
    best = [source.name for source in request.trials.sources].index(summary.best_alone.source or "")
    keys = {"cascade": ("cascade", 0), "alone": ("alone", best), "chain": ("chain", 0)}
    items = np.unique(np.concatenate([part.paths.trials.item for part in held["cascade", 0]]))
    runs = {name: with_only_its_items(held[key], items) for name, key in keys.items() if key in held}
    policies = {name: final_answers(parts, costs, len(items)) for name, parts in runs.items()}
    truths = truths_of(runs["cascade"], log.truth[items], np.unique(log.clusters[items], return_inverse=True)[1])
    breakdown = Breakdown.of(log, request.wanted, request.actions, costs, groupings_by(log, request.wanted, by))
    found = subgroups_of(policies, truths, breakdown, items, baseline="alone", judged=["cascade"])
    floors = summary.guarantee.min_recall if summary.guarantee else {}
    return found.model_copy(update={"weak_classes": [each for each in found.weak_classes if each.label not in floors]})
