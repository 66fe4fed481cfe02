"""What a plan read, did and assumed."""

from typing import Literal

from ..._base.arrays import MISSING, Bools, Floats
from ..._base.errors import listing, quote
from ..._base.words import amount, counted, joined, percent
from ...evaluation._validation import Validation
from ...report._figures import in_full
from ...teaming._learning import Fit
from ...teaming._sampling import Design
from ...teaming._teaching import most_fitted
from ._summary import Recommendation
from ._task import Request

RECALIBRATIONS = {
    "none": "left as they are, since no recalibration did clearly better",
    "temperature": "recalibrated by temperature scaling",
    "platt": "recalibrated by Platt scaling",
    "beta": "recalibrated by beta calibration",
    "vector": "recalibrated by vector scaling",
    "matrix": "recalibrated by matrix scaling",
    "isotonic": "recalibrated by isotonic regression",
}


def terms_notes(request: Request) -> list[str]:
    """What was read, and what things were taken to cost."""
    log, stake = request.log, request.wanted.stake
    mistakes = "Every wrong answer costs 1" if request.costs.matrix is None else "Answers cost what the cost table says"
    mistakes += "" if stake is None else f", times the item's {quote(stake)}"
    review = f"A review costs {request.review_cost:g}, in the same unit." if request.review_cost else ""
    return [
        f"The {len(log.classes):,} classes are {listing(log.classes, 20)}.",
        *log.notes,
        f"{mistakes}. {review or 'Reviews were counted as free; --review-cost gives them a price.'}",
    ]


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


def coverage_notes(request: Request, design: Design) -> list[str]:
    """How missing reviews and truths were made up for."""
    log, notes = request.log, []
    if len(log.votes) and not log.reviewed.all():
        notes.append(_corrected(request, log.reviewed, "review_prob"))
    if (design.truth_prob[log.truth == MISSING] > 0).any():
        notes.append(truth_note(request))
    return notes


def truth_note(request: Request) -> str:
    return _corrected(request, request.log.truth != MISSING, "truth_prob")


def _corrected(request: Request, has: Bools, column: Literal["review_prob", "truth_prob"]) -> str:
    log, wanted, of_truth = request.log, request.wanted, column == "truth_prob"
    chances = f"the chances in the column {column}"
    if (log.truth_prob if of_truth else log.review_prob) is None:
        seen = {"stake": wanted.stake, "features": wanted.features, "votes": of_truth and len(log.votes)}
        saw = joined(["the scores", *(f"the {name}" for name, there in seen.items() if there)])
        chances = (
            f"chances estimated from the log. That assumes that they were chosen by nothing but {saw}; a column "
            f"{column} would remove the assumption"
        )
    verb = "have a truth" if of_truth else "were reviewed"
    return f"Only {int(has.sum()):,} of the {len(has):,} items {verb}. The figures correct for that, using {chances}."


def features_note(uses: list[str]) -> str:
    if uses:
        return f"The features help to {joined(uses)}."
    return "The features were not shown to help. The policy still reads them; plan without them to drop that need."


def pooling_note(request: Request, pool: Floats) -> str:
    names = ["the main model", *map(quote, request.wanted.models)]
    weights = [f"{amount(weight, 2)} for {name}" for name, weight in zip(names, pool, strict=True)]
    return f"The models were pooled with weights {joined(weights)}. The row for the model alone is that pool."
