"""Where a promise cannot be certified: the nearest one that can, and what more data would do."""

import math
from collections.abc import Callable

from ...evaluation._rule_rates import RuleRates, Shortfall
from ...policy._guarantee import Promise
from ._candidates import Rule
from ._certification import Attempt, Certification, chances_of

_LOOSEST = 0.9
_HALVINGS = 9
_DOUBT = 0.1


def rounded_up(value: float, digits: int = 2) -> float:
    step = 10.0 ** (math.floor(math.log10(value)) + 1 - digits)
    return float(f"{math.ceil(value / step - 1e-9) * step:.{digits}g}")


def shortfall_of(certification: Certification, failed: Attempt, showing: Callable[[Rule], RuleRates]) -> Shortfall:
    examination, promise = certification.examination, failed.promise
    safest = failed.table.safest(certification.budget)
    names = ["error", *map("recall of {}".format, promise.min_recall)]
    growth, missed = 1.0, []
    for gauge, bound in enumerate(promise.bounds):
        if not examination.shows(safest, gauge, bound, promise.confidence):
            units = examination.evidence(safest, gauge)
            if units.shows_above(bound, _DOUBT):
                missed.append(names[gauge])
            growth = max(growth, 1.1, units.units_needed(bound, 1 - promise.confidence) / len(units.mass))
    n_items, nearest = len(certification.request.log), _nearest(certification, promise)
    needed = min(map(examination.share, failed.passed), default=0)
    instead = nearest and nearest.rule
    return Shortfall(
        budget_needed=min(rounded_up(needed), 1) if needed else None,
        attainable=nearest and nearest.promise,
        attainable_rule=showing(instead) if instead else None,
        more_items=round(rounded_up((growth - 1) * n_items)) if 1 < growth < math.inf else None,
        missed=missed,
        n_without_truth=int((chances_of(certification.request.log)[0] == 0).sum()),
    )


def _nearest(certification: Certification, promise: Promise) -> Attempt | None:
    """Loosen all bounds alike until the promise is certified, then take back each that need not be loosened.

    Every step runs the whole procedure, so planning again with the result does certify it.
    """
    asked = promise.bounds

    def attempt(bounds: list[float]) -> Attempt | None:
        floors = {name: round(1 - bound, 12) for name, bound in zip(promise.min_recall, bounds[1:], strict=True)}
        looser = promise.model_copy(update={"max_error": promise.max_error and bounds[0], "min_recall": floors})
        found = certification.attempt(looser)
        return found if found.rule else None

    def loosened(log_factor: float) -> list[float]:
        return [max(bound, min(rounded_up(bound * math.exp(log_factor)), _LOOSEST)) for bound in asked]

    low, high = 0.0, math.log(_LOOSEST / min(asked))
    if high <= 0 or not (best := attempt(loosened(high))):
        return None
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if found := attempt(loosened(middle)):
            best, high = found, middle
        else:
            low = middle
    for gauge in range(len(asked)):
        bounds = best.promise.bounds
        if bounds[gauge] != asked[gauge]:
            best = attempt([*bounds[:gauge], asked[gauge], *bounds[gauge + 1 :]]) or best
    return best
