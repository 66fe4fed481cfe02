"""The door of a guarantee: its options, and whether a log can bear one."""

from collections.abc import Mapping
from itertools import combinations_with_replacement
from numbers import Real
from typing import Any

import numpy as np

from ..._base.arrays import MISSING
from ..._base.errors import InputError, listing, quote
from ..._base.options import as_level
from ..._base.words import percent
from ...data import Names, missing_role
from ...evaluation._certification import FITTING_SHARE, places_of
from ...evaluation._inputs import Request
from ...evaluation._validation import OUTER_FOLDS
from ...evaluation.cascade._certification import as_logged
from ...evaluation.cascade._validation import CascadeRequest
from ...policy._guarantee import Promise
from ...policy.cascade._cascade import PERSON
from ...teaming._design import second_votes_follow_dissent

USUAL_CONFIDENCE = 0.95

_FINEST = 1e-9
_IMPLAUSIBLE = 5


def _as_rate(value: object, name: str, perfect: int) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and _FINEST <= float(value) <= 1 - _FINEST:
        return float(value)
    hint = "No sample can prove perfection." if value == perfect else "Write 5% as 0.05, and 95% as 0.95."
    raise InputError(f"{name} is {quote(value)}, but must be a number above 0 and below 1. {hint}")


def as_promise(max_error: float | None, min_recall: Mapping[Any, float] | None, confidence: float) -> Promise | None:
    """None where no bound is asked for. The classes are still as the user spelled them."""
    if min_recall is not None and not isinstance(min_recall, Mapping):
        raise InputError('min_recall must map classes to floors, as in {"melanoma": 0.95}.')
    level = as_level(confidence, "confidence")
    if level < 0.5:
        raise InputError(f"confidence is {level:g}, but must be 0.5 or more. For a 5% risk of failing, write 0.95.")
    floors = {str(k): _as_rate(floor, f"min_recall for {quote(k)}", 1) for k, floor in (min_recall or {}).items()}
    if max_error is None and not floors:
        if level != USUAL_CONFIDENCE:
            raise InputError("confidence is that of a guarantee, so it needs max_error or min_recall. Add one of them.")
        return None
    bound = None if max_error is None else _as_rate(max_error, "max_error", 0)
    return Promise(max_error=bound, min_recall=floors, confidence=level)


def promise_for(request: Request | CascadeRequest, promise: Promise) -> Promise:
    """Check that the log can test the promise, and spell and order its classes as the log does."""
    log, floors = request.log, dict[int, float]()
    for name, floor in promise.min_recall.items():
        k = Names(log.classes).find(name)
        if k is None or k in floors:
            problem = "twice" if k in floors else f"but the classes are {listing(log.classes, 20)}"
            raise InputError(f"min_recall names {quote(name)}, {problem}. Give each class that needs a floor once.")
        floors[k] = floor
    _check_truths(request, max(bound for bound in promise.bounds if bound < 1))
    for k in floors:
        if not (log.truth == k).any():
            raise log.items.table.error(
                f"no item's truth is {quote(log.classes[k])}, so its recall cannot be measured. Add such items."
            )
    if isinstance(request, Request):
        _check_chances(request)
    else:
        _check_cascade_chances(request)
    return promise.model_copy(update={"min_recall": {log.classes[k]: floors[k] for k in sorted(floors)}})


def _check_truths(request: Request | CascadeRequest, loosest: float) -> None:
    log, table = request.log, request.log.items.table
    known = log.truth != MISSING
    if not known.any():
        raise missing_role(log, "truth", "a true class, without which nothing can be guaranteed")
    if log.truth_prob is None and 1 - known.mean() >= loosest:
        raise table.error(
            f"{percent(1 - known.mean())} of the items have no truth, and the log does not say how the others were "
            "chosen, so nothing can be guaranteed. Add a column truth_prob with each item's chance of getting a truth. "
            "If they were drawn purely at random, you can instead leave out the items without one."
        )
    fitting = places_of(log, request.seed)[1]
    if min(len(np.unique(log.clusters[known & part])) for part in (fitting, ~fitting)) < OUTER_FOLDS:
        units, n = "items" if request.wanted.cluster is None else "clusters", len(np.unique(log.clusters[known]))
        raise table.error(
            f"only {n} {units} have a truth, too few to fit a policy on {FITTING_SHARE:.0%} and test it on the rest. "
            f"Even with no mistake at all, this takes about {3 / loosest / (1 - FITTING_SHARE):,.0f}. Collect more.",
            request.wanted.cluster,
        )


def _check_cascade_chances(request: CascadeRequest) -> None:
    """Refuse the chances of the sources and the truth where what happened belies one, or the way two go together."""
    log, sources = request.log, request.trials.sources
    trials = as_logged(request)
    columns = [*("review_prob" if each.name == PERSON else f"{each.name}_prob" for each in sources), "truth_prob"]
    for pair in sorted(combinations_with_replacement(range(len(columns)), 2), key=lambda pair: pair[0] != pair[1]):
        asked, with_truth = tuple(int(s in pair) for s in range(len(sources))), len(sources) in pair
        chance, happened = trials.chance(asked, with_truth=with_truth), trials.weight(asked, with_truth=with_truth) > 0
        surplus = np.bincount(log.clusters[trials.item], trials.share * (happened - chance))
        if abs(surplus.sum()) > _IMPLAUSIBLE * np.linalg.norm(surplus):
            first, second = (columns[s] for s in pair)
            beside = f" and those in {second}" * (first != second)
            raise log.items.table.error(
                f"by these chances{beside}, {trials.share @ chance:,.0f} items would be chosen, but "
                f"{trials.share @ happened:,.0f} were. A guarantee needs the real chances, drawn separately or all by "
                "one lot, and a row for every item, chosen or not. Correct the log.",
                first,
            )


def _check_chances(request: Request) -> None:
    """A guarantee rests on the logged chances, so refuse those that what happened belies."""
    log = request.log
    for column, chances, happened, verb in (
        ("truth_prob", log.truth_prob, log.truth != MISSING, "have a truth"),
        ("review_prob", log.review_prob if len(log.votes) else None, log.reviewed, "were reviewed"),
    ):
        if chances is not None:
            surplus = np.bincount(log.clusters, (happened - chances) * (chances < 1))
            if abs(surplus.sum()) > _IMPLAUSIBLE * np.linalg.norm(surplus):
                raise log.items.table.error(
                    f"by these chances {chances.sum():,.0f} items would be chosen, but {happened.sum():,} {verb}. "
                    "A guarantee needs the real chances, and a row for every item, chosen or not. Correct the log.",
                    column,
                )
    if len(log.votes) and log.truth_prob is not None and log.review_prob is not None:
        surplus = np.bincount(
            log.clusters, ((log.truth != MISSING) - log.truth_prob) * (log.reviewed - log.review_prob)
        )
        if abs(surplus.sum()) > _IMPLAUSIBLE * np.linalg.norm(surplus):
            raise log.items.table.error(
                "whether an item has a truth depends on whether it was reviewed, more than these chances say. A "
                "guarantee needs the two to be drawn separately. If one draw gave both, with the same chance for "
                "every item, keep only the drawn rows and drop both columns.",
                "truth_prob",
            )
    if second_votes_follow_dissent(log.probs, log.votes, log.clusters):
        raise log.items.table.error(
            "items have more votes where people disagree with the model, so second opinions seem to have been sought "
            "because of the first, which would flatter the team. For a guarantee, keep only each item's first vote."
        )
