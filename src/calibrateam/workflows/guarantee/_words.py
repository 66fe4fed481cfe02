"""A guarantee, or the want of one, in plain words."""

import shlex

from ..._base.errors import quote
from ..._base.words import amount, counted, joined, percent, share
from ...diagnostics._log_checks import PersonAssumedRight
from ...evaluation._inputs import Request
from ...policy._guarantee import Promise
from ...report._cautions import worded
from ...report._figures import brief, in_full
from ...report._notes import terms_notes
from ...stats._intervals import Interval
from ._certification import chances_of
from ._summary import GuaranteeSummary, Shortfall, Showing

_MOST_NAMED = 4
_MANY_ALARMS = 0.5


def exactly(rate: float) -> str:
    """A bound as the user gave it, never rounded."""
    return f"{100 * rate:.10g}%"


def promised(promise: Promise) -> str:
    parts = [] if promise.max_error is None else [f"at most {exactly(promise.max_error)} wrong answers"]
    floors = [f"{exactly(floor)} for {quote(name)}" for name, floor in promise.min_recall.items()]
    return joined(parts + [f"a recall of at least {joined(floors)}"] * bool(floors))


def _seen(rate: Interval | None) -> str:
    return "not known" if rate is None else brief(rate, percent)


def _doing(rule: Showing) -> str:
    if rule.review_share == 0:
        return "The model can decide every item, with no reviews"
    fate = "merge their vote with the model's scores"
    fate = fate if rule.strategy in ("consult", "combine") else "let their answer stand"
    return f"Send {share(rule.review_share)} of items to a person, and {fate}"


def verdict_of(plan: GuaranteeSummary) -> str:
    promise, confidence = promised(plan.guarantee), f"with {exactly(plan.guarantee.confidence)} confidence"
    condition = ", if the person is always right" * (plan.assumes_perfect_reviewers and plan.rule.review_share > 0)
    if (short := plan.shortfall) is None:
        leaning = [quote(name) for name, weight in plan.rule.miss_weights.items() if weight > 1]
        lean = f". In doubt, the policy favours {joined(leaning)}" * bool(leaning)
        if len(alarms := list(plan.rule.false_alarms.values())) == 1 and leaning:
            lean += f", and so gives that answer to {_seen(alarms[0])} of the other items"
        whole = " from the whole team, reviewers' mistakes included" * (plan.rule.review_share > 0 and not condition)
        return f"Certified, {confidence}{condition}: {promise}{whole}. {_doing(plan.rule)}{lean}."
    within = "" if plan.budget in (None, 1) else f" within a budget of {share(plan.budget or 0)}"
    refusal = f"Not certified: this log cannot show {promise}{within}, {confidence}."
    if short.attainable is None or short.attainable_rule is None:
        return f"{refusal} Nor can it show any weaker bound."
    asked = short.attainable_rule.review_share
    reviews = f"by reviewing {share(asked)} of items" if asked else "with no reviews"
    price = f", at about {_seen(short.attainable_rule.error)} wrong answers" * (plan.guarantee.max_error is None)
    condition = ", if the person is always right" * (plan.assumes_perfect_reviewers and bool(asked))
    return f"{refusal} It can certify {promised(short.attainable)}, {reviews}{price}{condition}."


def _figures(rule: Showing) -> str:
    parts = [f"{in_full(rule.error, percent)} wrong answers"] if rule.error else []
    recalls = [(name, rate) for name, rate in rule.recall.items() if rate][:_MOST_NAMED]
    return joined(parts + [f"a recall of {in_full(rate, percent)} for {quote(name)}" for name, rate in recalls])


def explanation_of(plan: GuaranteeSummary) -> str:
    items = f"On the {counted(plan.n_certifying, 'item')} kept aside for the test"
    if plan.shortfall is not None:
        short, reviewed = plan.shortfall, share(plan.rule.review_share)
        tried = f"even the most cautious rule gave no proof: it reviewed {reviewed}, and had {_figures(plan.rule)}"
        tried = f"the most cautious rule within the budget had {_figures(plan.rule)}" if short.budget_needed else tried
        offer = f" For the weaker guarantee, plan again with {_flags(short.attainable)}." if short.attainable else ""
        return f"{items}, {tried}. {_remedies(plan, short)} No policy was made.{offer}"
    explanation = f"{items}, the policy had {_figures(plan.rule)}."
    if (plain := plan.without_favouring) is None:
        return f"{explanation} The model alone had {_seen(plan.model_alone.error)} wrong answers."
    changes = [f"wrong answers go from {_seen(plain.error)} to {_seen(plan.rule.error)}"]
    for name in [name for name, weight in plan.rule.miss_weights.items() if weight > 1][:_MOST_NAMED]:
        recalls, alarms = (
            " to ".join(_seen(getattr(each, rate)[name]) for each in (plain, plan.rule))
            for rate in ("recall", "false_alarms")
        )
        changes.append(f"for {quote(name)}, recall goes from {recalls} and false alarms from {alarms} of other items")
    if plan.measure == "cost" and plain.cost and plan.rule.cost:
        changes.append(
            f"the cost per item goes from {amount(plain.cost.estimate)} to {amount(plan.rule.cost.estimate)}"
        )
    return f"{explanation} Favouring has a price: with as many reviews, {'; '.join(changes)}."


def _flags(promise: Promise) -> str:
    flags = [f"--min-recall {shlex.quote(f'{name}={exactly(floor)}')}" for name, floor in promise.min_recall.items()]
    return " ".join(flags if promise.max_error is None else [f"--max-error {exactly(promise.max_error)}", *flags])


def _remedies(plan: GuaranteeSummary, short: Shortfall) -> str:
    parts = []
    if short.budget_needed is not None:
        parts.append(f"What you asked for is certified if about {share(short.budget_needed)} of items may be reviewed.")
    if short.n_without_truth:
        parts.append(
            f"{counted(short.n_without_truth, 'item')} without a truth had to be counted against every bound. Fill "
            "those in and plan again, which will also show whether more items are needed."
        )
    elif short.missed:
        parts.append(
            "That rule probably breaks a bound, so more labels are unlikely to help: it takes "
            f"{'more reviews, ' * (plan.budget not in (None, 1))}a better model or better reviewers."
        )
    elif short.more_items is not None:
        rare = " Only those of a class with a floor count towards it." * bool(plan.guarantee.min_recall)
        parts.append(f"Roughly {short.more_items:,} more items, labelled like these, would probably be enough.{rare}")
        if any(weight > 1 for weight in plan.rule.miss_weights.values()):
            parts.append("A rule with fewer false alarms would take more.")
    elif short.budget_needed is None:
        parts.append("It is not clear that any rule meets the bounds. Only more labels can tell.")
    return " ".join(parts)


def warnings_of(request: Request, plan: GuaranteeSummary) -> list[str]:
    log, (truth, review) = request.log, chances_of(request.log)
    warnings = worded([PersonAssumedRight()]) * (plan.assumes_perfect_reviewers and plan.rule.review_share > 0)
    for name, alarms in plan.rule.false_alarms.items() if plan.certified else ():
        if alarms and alarms.estimate > _MANY_ALARMS:
            warnings.append(
                f"To meet its floor, the policy answers {percent(alarms.estimate)} of the other items as if they were "
                f"{quote(name)}. More labelled items of that class, more reviews or a lower floor would reduce that."
            )
    if (blind := int((truth == 0).sum())) > 0:
        warnings.append(
            f"{counted(blind, 'item has', 'items have')} no truth. Each was counted as a mistake against every bound, "
            "which makes these figures too poor and the policy more cautious than it need be. Fill them in."
        )
    if (blind := int((review == 0).sum())) > 0:
        remedy = "Log random reviews with apply --explore" + ", which writes review_prob" * (log.review_prob is None)
        warnings.append(
            f"{counted(blind, 'item has', 'items have')} no review and no logged chance of one. Where a rule asks "
            "about such an item, the answer was counted as wrong, which keeps a guarantee valid but may hide a better "
            f"one. {remedy}."
        )
    return warnings + [warning for warning in plan.comparison.warnings if warning not in worded([PersonAssumedRight()])]


def notes_of(request: Request, plan: GuaranteeSummary) -> list[str]:
    log, promise, cluster = request.log, plan.guarantee, request.wanted.cluster
    unit = "item" if cluster is None else quote(cluster)
    test = "exact binomial tests" if plan.test == "binomial" else "betting tests, which hold at any sample size"
    notes = [
        f"The log was split at random by {unit}. {counted(plan.n_fitting, 'item')} fitted the team and put the "
        f"candidate rules in order, safest first. The other {plan.n_certifying:,} tested them in that order, by "
        f"{test}, up to the first failure.",
        f"The confidence means that at most {exactly(round(1 - promise.confidence, 12))} of logs lead to a policy that "
        "breaks a bound. The bounds are on long-run rates, for future items and reviewers like these, and only if the "
        "model was not trained on this log. Trying seeds or options until one passes spends that confidence.",
    ]
    if plan.certified:
        notes += [
            "The saved policy is the very one that was tested. It is certified with one review of every item that it "
            "asks about, and no others. A smaller apply --budget voids the guarantee, and so do --explore and "
            "--max-reviews.",
            f"{_aim(request, plan)} The certifying items chose where to stop, so the policy's own figures on them are "
            "a little hopeful. The bounds allow for that.",
        ]
    if cluster is not None:
        notes.append("The guarantee assumes that clusters are independent, and no larger than those that certified it.")
    for column, chances in (
        ("truth_prob", log.truth_prob),
        ("review_prob", None if plan.assumes_perfect_reviewers else log.review_prob),
    ):
        notes += [f"The guarantee rests on the chances in the column {column}."] * (chances is not None)
    if request.wanted.stake is not None:
        notes.append("The bounds count items, whatever their stake. Reviews still go first where more is at stake.")
    return notes + terms_notes(request)


def _aim(request: Request, plan: GuaranteeSummary) -> str:
    if request.review_cost:
        return "Reviews have a price, so the aim was the least total cost that keeps the bounds."
    if plan.guarantee.max_error is not None and request.costs.matrix is None:
        return "The aim was the least reviewing that keeps the bounds."
    measure = "cost" if plan.measure == "cost" else "wrong answers"
    return (
        "Favouring a class might alone keep the bounds, at a high price in other mistakes. So the aim was the least "
        f"reviewing that keeps them with no more {measure} than the model alone or, failing that, with nearly the "
        "least possible."
    )
