"""A plan without votes, in plain words."""

import numpy as np

from ..._base.arrays import MISSING
from ..._base.errors import quote
from ..._base.words import amount, joined, share
from ...evaluation._inputs import Request
from ...evaluation._validation import OUTER_FOLDS
from ...report._figures import in_full
from ...report._notes import RECALIBRATIONS, features_note, pooling_note, terms_notes, truth_note
from ...stats._intervals import IntervalOrBounds
from ..team._verdict import level, saving
from ._fitting import Solo
from ._summary import SoloSummary, Unit

_MOST_LISTED = 4


def in_unit(cost: IntervalOrBounds, unit: Unit) -> IntervalOrBounds:
    """A cost as it is shown: with its sign turned, where that is as a profit."""
    if unit != "profit":
        return cost
    middle = None if cost.estimate is None else 0 - cost.estimate
    return cost.model_copy(update={"estimate": middle, "low": 0 - cost.high, "high": 0 - cost.low})


def probability(value: float) -> str:
    """A threshold, with enough digits to tell it from 0 and from 1."""
    edge = min(value, 1 - value)
    return f"{value:.{2 - int(np.floor(np.log10(edge)))}f}".rstrip("0") if edge > 1e-12 else f"{value:g}"


def _level(cost: IntervalOrBounds, unit: Unit) -> str:
    return "a profit per item of " + in_full(in_unit(cost, unit), amount) if unit == "profit" else level(cost, unit)


def _worth(gain: IntervalOrBounds, unit: Unit) -> str:
    return saving(gain, "error") if unit == "error" else saving(gain, "cost") + " per item"


def verdict_of(plan: SoloSummary) -> str:
    choice, rule = plan.recommended, _rule(plan)
    if choice.review_share > 0:
        which = "where that saves most" if choice.strategy == "abstain" else "on which the model is least confident"
        rule = f"Have a person decide the {share(choice.review_share)} of items {which}. On the rest, {rule}"
    ifs = ["the scores are calibrated"] * plan.assumed + ["the person is always right"] * (choice.review_share > 0)
    expect = f"If {joined(ifs)}, expect" if ifs else "Expect"
    return f"{rule[0].upper()}{rule[1:]}. {expect} {_level(choice.cost, plan.unit)}."


def _rule(plan: SoloSummary) -> str:
    logged = plan.recommended.strategy == "threshold" or plan.rungs[-2].knowledge == "logged"
    unchanged = plan.recalibration == "none" and plan.rungs[-2].knowledge != "enriched"
    kind = "logged" if logged or unchanged else "pooled" if plan.assumed else "recalibrated"
    spans = sorted((use.span, quote(use.action)) for use in plan.actions if use.span)
    if len(spans) == 1:
        return f"always choose {spans[0][1]}, which no other answer beats under either class"
    if not 0 < len(spans) <= _MOST_LISTED:
        best = "most probable class" if plan.unit == "error" else "answer of least expected cost"
        return f"choose the {best}, by the {kind} probabilities"
    (start, _), top = spans[-1]
    lower = [f"{name} from {probability(low)} up to that" for (low, _), name in spans[-2:0:-1]]
    first = f"choose {top} where the {kind} probability of {quote(plan.watched_class)} is above {probability(start)}"
    return ", ".join([first, *lower, f"and otherwise {spans[0][1]}"])


def explanation_of(plan: SoloSummary) -> str:
    """Which is the bottleneck, and what repairing each is worth."""
    worth = {rung.knowledge: _worth(rung.saving, plan.unit) for rung in plan.rungs if rung.saving}
    rest = f"a model that told the classes apart perfectly would add {worth['perfect']}"
    if plan.bottleneck == "unknown":
        return f"Without true labels, nothing shows whether the scores mean what they say. If they do, {rest}."
    repair = next(rung.saving for rung in plan.rungs if rung.knowledge == "recalibrated")
    parts = [f"Recalibrating is worth {worth['recalibrated']}"]
    if repair and repair.low == repair.high == 0:
        parts = ["Recalibrating changes no decision"]
    parts += [f"the features and any further models add {worth['enriched']}"] if "enriched" in worth else []
    finding = {
        "calibration": "The limit is calibration: the scores do not mean what they say. Recalibrating repairs that.",
        "discrimination": "The limit is how well the model tells the classes apart, which only a better model or "
        "reviews can change.",
        "both": "Two things hold these decisions back: the scores do not mean what they say, and the model cannot "
        "always tell the classes apart.",
        "unclear": "There is not enough data to tell whether recalibrating or a better model would help more.",
    }[plan.bottleneck]
    text = "; ".join([*parts, rest])
    return f"{finding} {f'Before any review, r{text[1:]}' if plan.curves else text}."


def notes_of(request: Request, solo: Solo, *, may_ask: bool) -> list[str]:
    scorer, known = solo.team.scorer, request.log.truth != MISSING
    notes = terms_notes(request)
    notes.append(
        "The log has no votes, so no team was compared. If a column holds them, name it with --columns human=NAME."
        + " With --budget or --review-cost, the policy would hand some items to a person." * (not may_ask)
    )
    if not solo.truth_prob.any():
        notes += ["The features were not used, since learning from them takes a truth."] * bool(request.wanted.features)
        return notes + ["The models were pooled with equal weights."] * bool(request.wanted.models)
    if not known.all():
        notes.append(truth_note(request.log, request.wanted))
    unit = "item" if request.wanted.cluster is None else quote(request.wanted.cluster)
    notes += [
        f"Every figure is out of sample: the log was split {OUTER_FOLDS} ways by {unit}, and each part was decided by "
        "a recalibration fitted on the others. Ranges are 95% intervals. They hold for future items like these, if "
        "the model itself was not trained on this log.",
        f"The model's scores were {RECALIBRATIONS[solo.method]}. Only thresholding uses them as logged.",
    ]
    if request.wanted.features:
        notes.append(features_note(["repair the model's calibration within groups"] * (scorer.groups is not None)))
    if request.wanted.models:
        notes.append(pooling_note(request, scorer.pool))
    return notes
