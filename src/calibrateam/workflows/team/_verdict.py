"""A plan in plain words."""

from ..._base.errors import quote
from ..._base.words import amount, counted, percent, points, share
from ...evaluation._inputs import Counts, Measure, Request
from ...evaluation._validation import Validation
from ...report._figures import brief, in_full
from ...report._notes import RECALIBRATIONS, features_note, pooling_note
from ...stats._intervals import IntervalOrBounds
from ...teaming._learning import Fit
from ...teaming._teaching import most_fitted
from ..plan._summary import Curve, Recommendation
from ._assistance import Assistance

_ADVICE = {
    "model": "Let the model decide every item, with its scores recalibrated, and review none.",
    "human": "Send every item to a person, and let their answer stand.",
    "threshold": "Threshold: send the {share} of items on which the model is least confident to a person, and let "
    "their answer stand.",
    "delegate": "Delegate: send the {share} of items on which a person should do better than the model to a person, "
    "and let their answer stand.",
    "combine": "Combine: have a person review every item, and merge their vote with the model's scores.",
    "consult": "Consult: have a person review the {share} of items where a vote helps most, and merge it with the "
    "model's scores.",
}
_BASELINE = "if you simply review the least confident (thresholding)"


def advice(choice: Recommendation) -> str:
    return _ADVICE[choice.strategy].format(share=share(choice.review_share))


def level(figure: IntervalOrBounds, measure: Measure) -> str:
    if measure == "error":
        return in_full(figure, percent, " wrong answers")
    return "a cost per item of " + in_full(figure, amount)


def saving(gain: IntervalOrBounds, measure: Measure) -> str:
    return in_full(gain, points, " points") if measure == "error" else in_full(gain, amount)


def verdict(choice: Recommendation, measure: Measure) -> str:
    """What to do, what to expect, and how that compares with thresholding."""
    show, gain = percent if measure == "error" else amount, choice.gain_over_threshold
    theirs = brief(next(row.cost for row in choice.strategies if row.strategy == "threshold"), show)
    if _needs_no_reviews_to_win(choice):
        against = (
            f", against {brief(choice.strategies[0].cost, show)} for the model alone once it is recalibrated. Its "
            f"logged scores mislead so much that thresholding them comes to {theirs}: the gain over that is "
            f"{saving(gain, measure)}"
        )
    elif gain.low == gain.high == 0:
        against = "" if choice.strategy == "threshold" else f", the same as {_BASELINE}"
    elif gain.low > 0 or gain.high < 0:
        change = f"a gain of {saving(gain, measure)}" if gain.low > 0 else f"a loss of {saving(-gain, measure)}"
        against = f", against {theirs} {_BASELINE}: {change}"
    else:
        against = f", against {theirs} {_BASELINE}, a difference too small for this log to prove"
    return f"{advice(choice)} Expect {level(choice.cost, measure)}{against}."


def _needs_no_reviews_to_win(choice: Recommendation) -> bool:
    """Logged scores can be so far off that thresholding loses to the model alone, and is no fair rival."""
    alone = choice.strategies[0].gain_over_threshold
    return choice.strategy != "model" and alone.low > 0 and choice.gain_over_threshold.low > 0


def finding(choice: Recommendation, measure: Measure, counts: Counts) -> str:
    """Whether the team really beats its best member."""
    show = percent if measure == "error" else amount
    model, human = (brief(row.cost, show) for row in choice.strategies[:2])
    over_model, over_human = saving(choice.gain_over_model, measure), saving(choice.gain_over_human, measure)
    better = "better still" if choice.gain_over_human.high < 0 else "not clearly worse"
    return {
        "beats_both": f"The team beats both of its members: the model alone ({model}) by {over_model}, and the "
        f"reviewers alone ({human}) by {over_human}.",
        "beats_model": f"The team beats the model alone ({model}) by {over_model}. Reviewers who saw every "
        f"item would do {better} ({human}).",
        "not_proven": f"It is not proven that this team beats the model alone ({model}): its gain, {over_model}, may "
        "be nothing. More reviewed items with a known truth would settle it.",
        "reviewers_add_nothing": f"The reviewers add nothing here that is worth having: no team was found to beat the "
        f"model alone ({model}). Alone, they come to {human}.",
        "too_little_data": "There is not enough data to tell whether reviews help: "
        f"{counted(counts.n_reviewed, 'reviewed item')} showed no team that clearly beats the model alone "
        f"({model}). Alone, the reviewers come to {human}.",
        "model_adds_nothing": f"No team was found to beat the reviewers alone ({human}); the model alone comes to "
        f"{model}.",
        "budget_too_small": f"Reviews do help here, but this budget allows too few to show a gain over the model "
        f"alone ({model}). Alone, the reviewers come to {human}. See what a larger budget buys.",
        "worse_than_model": f"This team does worse than the model alone ({model}): its gain is {over_model}.",
        "member_chosen": f"This strategy was asked for, not chosen on merit. Alone, the model comes to {model} and "
        f"the reviewers to {human}; the table shows what a team would do.",
        "no_reviews": f"The budget allows no reviews. Alone, the model comes to {model} and the reviewers to {human}.",
        "assumed": f"On those assumptions the model alone comes to {model} and the reviewers alone to {human}. Only "
        "true labels can prove that the team beats them.",
    }[choice.finding]


def assisted(assistance: Assistance | None, measure: Measure) -> str:
    """How people who see the model do, beside the model's own answer."""
    if assistance is None:
        return ""
    logged, show = assistance.rivals[0], percent if measure == "error" else amount
    how = "worse than" if logged.gain.low > 0 else "better than" if logged.gain.high < 0 else "about as well as"
    return (
        f"People who answer after seeing the model ({brief(assistance.cost, show)}) do {how} its score alone "
        f"({brief(logged.cost, show)})."
    )


def early_gain(choice: Recommendation, curves: list[Curve]) -> str:
    """A hint, where far fewer reviews would bring nearly the same gain."""
    curve = next((curve for curve in curves if curve.strategy == choice.strategy), None)
    if curve is None or choice.finding not in ("beats_both", "beats_model") or choice.gain_over_model.estimate is None:
        return ""
    start = curve.cost[0].estimate
    for at, cost in zip(curve.shares, curve.cost, strict=True):
        if (
            start is not None
            and cost.estimate is not None
            and start - cost.estimate >= 0.9 * choice.gain_over_model.estimate
        ):
            return f"Reviewing only {share(at)} of items brings about nine tenths of that gain." * (
                0 < at < 0.6 * choice.review_share
            )
    return ""


def method_notes(request: Request, fit: Fit, validation: Validation, choice: Recommendation) -> list[str]:
    log, team, n_folds = request.log, fit.team, len(validation.batches)
    logged = validation.trials.error(validation.trials.arms["threshold"].unaided)
    unit = "item" if request.wanted.cluster is None else quote(request.wanted.cluster)
    notes = [
        f"Every figure is out of sample: the log was split {n_folds} ways by {unit}, and each part was decided by a "
        "team fitted and chosen on the others. Ranges are 95% intervals. They hold for future items and reviewers "
        "like these.",
        f"The model's scores were {RECALIBRATIONS[fit.recalibration_method]}. Only thresholding uses them as logged. "
        f"As logged, the model alone gives {in_full(logged, percent, ' wrong answers')}.",
    ]
    if choice.agreeing_folds < n_folds:
        notes.append(
            f"Only {choice.agreeing_folds} of the {n_folds} parts chose this strategy. The headline figures include "
            "the other choices, so they differ a little from its row in the table."
        )
    if len(log.votes) > log.reviewed.sum():
        notes.append("Each vote was one trial of a team with one reviewer, and every item weighs the same.")
    if len(log.ballots.abstentions):
        notes.append(
            f"{counted(len(log.ballots.abstentions), 'review')} ended in an abstention. Each counts as a review that "
            "leaves the model's answer standing."
        )
    if request.wanted.features:
        uses = ["repair the model's calibration within groups"] * (team.scorer.groups is not None)
        uses += ["predict where reviewers are right"] * (team.ease is not None)
        notes.append(features_note(uses))
    if request.wanted.models:
        notes.append(pooling_note(request, team.scorer.pool))
    if team.candour is not None:
        notes.append(
            "The reviewers' stated confidence is used as evidence, at the worth that the log showed it to have."
        )
    if len(log) > most_fitted(len(log.classes)):
        notes.append(f"Teams were fitted on random samples of about {most_fitted(len(log.classes)):,} items.")
    return notes
