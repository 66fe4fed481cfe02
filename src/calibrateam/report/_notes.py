"""The notes that several results share: what was read, what was done and what was assumed."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from .._base.arrays import MISSING, Bools, Floats
from .._base.errors import listing, quote
from .._base.words import amount, counted, joined
from ..data import ReviewLog, Wanted
from ..evaluation._inputs import Counts, Request
from ..teaming._design import Design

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


def coverage_notes(log: ReviewLog, wanted: Wanted, design: Design) -> list[str]:
    """How missing reviews and truths were made up for."""
    notes = []
    if len(log.votes) and not log.reviewed.all():
        notes.append(_corrected(log, wanted, log.reviewed, "review_prob"))
    if (design.truth_prob[log.truth == MISSING] > 0).any():
        notes.append(truth_note(log, wanted))
    return notes


def truth_note(log: ReviewLog, wanted: Wanted) -> str:
    return _corrected(log, wanted, log.truth != MISSING, "truth_prob")


def _corrected(log: ReviewLog, wanted: Wanted, has: Bools, column: Literal["review_prob", "truth_prob"]) -> str:
    of_truth = column == "truth_prob"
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


def pilot_note(n_items: int, weight: float) -> str:
    return (
        f"The {n_items:,} items of the files that have every truth look like the others, and were taken to be so. Each "
        f"of their truths stands for {amount(weight, 2)} items, and the audited truths for fewer than truth_prob says."
    )


def recalibration_note(method: str) -> str:
    exception = " Only thresholding uses them as logged." * (method != "none")
    return f"The model's scores were {RECALIBRATIONS[method]}.{exception}"


def features_note(uses: list[str]) -> str:
    if uses:
        return f"The features help to {joined(uses)}."
    return "The features were not shown to help. The policy still reads them; plan without them to drop that need."


def pooling_note(request: Request, pool: Floats) -> str:
    names = ["the main model", *map(quote, request.wanted.models)]
    weights = [f"{amount(weight, 2)} for {name}" for name, weight in zip(names, pool, strict=True)]
    return f"The models were pooled with weights {joined(weights)}. The row for the model alone is that pool."


def subtitle(source: str, counts: Counts, n_classes: int) -> str:
    facts = [counted(counts.n_items, "item"), counted(n_classes, "class", "classes")]
    facts += [counted(counts.n_clusters, "cluster")] * (counts.n_clusters < counts.n_items)
    facts += [counted(counts.n_votes, "vote")] * (counts.n_votes > 0)
    facts += [counted(counts.n_reviewers, "reviewer")] * (counts.n_reviewers > 0)
    facts += [counted(counts.n_truths, "true label")] * (counts.n_truths < counts.n_items)
    return f"From {source}: {', '.join(facts)}."


def lookalike_notes(column: str, labels: Sequence[str]) -> list[str]:
    """Groups are taken as they are spelled, though classes are not."""
    counts = Counter(label.strip().casefold() for label in labels)
    alike = [label for label in labels if counts[label.strip().casefold()] > 1]
    note = f"In {quote(column)}, {listing(alike, 6)} are separate groups, though some differ only in case or spaces."
    return [note] if alike else []
