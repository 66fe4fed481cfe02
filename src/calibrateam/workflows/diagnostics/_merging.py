"""The diagnoses of merging a vote with the model's probabilities."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ..._base.arrays import Ints
from ..._base.errors import quote
from ..._base.words import joined, percent, points
from ...data import ScoreForm
from ...diagnostics._double_counting import TEMPERATURES, agreement, on_answers, sweep
from ...diagnostics._groupings import Grouping
from ...diagnostics._judged import Judged
from ...diagnostics._partitions import PartitionCheck, vote_worth
from ...diagnostics._shifts import bands
from ...report._figures import in_full
from ._summary import Diagnosis, StandIn, TemperatureSweep

_NEGLIGIBLE = 0.02
"""As a share of the model's log loss, or of the disagreement between model and person."""
_FEWEST_STATED = 50


def worth(judged: Judged) -> Diagnosis:
    effect = vote_worth(judged)
    before, after = (percent(judged.mean(answer != judged.y)) for answer in (judged.model_answer, judged.answer))
    if effect.high < -_NEGLIGIBLE:
        answer = "No: merging it does harm"
        advice = "These reviewers are not like those that the team was fitted on, so run plan again on recent votes."
    elif effect.high < _NEGLIGIBLE:
        answer = "No: next to nothing"
        advice = "Stop paying for these reviews, or show reviewers evidence that the model lacks, and not its answer."
    elif effect.low > 0:
        answer, advice = "Yes", "Keep asking people, and merge their votes with the scores."
    else:
        answer, advice = "Not enough data to tell", "Collect more items that have both a vote and a truth."
    return Diagnosis(
        topic="vote_worth",
        question="Does a vote add anything to the model?",
        answer=answer,
        matters=effect.high < _NEGLIGIBLE,
        measure="Uncertainty removed",
        effect=effect,
        n_items=judged.n_items,
        n_votes=len(judged),
        finding=f"Merging one vote takes wrong answers from {before} to {after}. It removes "
        f"{in_full(effect, percent)} of the recalibrated model's uncertainty, measured as log loss.",
        advice=advice,
    )


def partitions(judged: Judged, columns: Sequence[Grouping], used: set[str], seed: int) -> list[Diagnosis]:
    """On the model's partition and, where anything can stand in for it, on the person's."""
    check, least = PartitionCheck(judged, seed), min(0.01, 0.1 * judged.mean(judged.answer != judged.y))
    gap = check.on_model()
    matters = gap.clear and gap.size.estimate >= least
    on_model = Diagnosis(
        topic="model_partition",
        question="Does the confidence after a vote hold, however sure the model was?",
        answer="No: it is off" if matters else "No fault found",
        matters=matters,
        measure="Calibration gap",
        effect=gap.size,
        n_items=judged.n_items,
        n_votes=len(judged),
        finding="Among items that the model scores alike, the gap that could be confirmed between the team's "
        f"confidence after a vote and its accuracy is {in_full(gap.size, points, ' points')}.",
        advice="Do not take the team's confidence at face value until it is planned on more, or newer, truths."
        if matters
        else "Nothing needs doing: the team's confidence holds whether the model was sure or in doubt.",
    )
    candidates = _stand_ins(judged, columns)
    gaps = check.on_stand_ins([cells for _, _, cells in candidates])
    stand_ins = [
        StandIn(name=name, kind=kind, gap=gap.size, matters=gap.clear and gap.size.estimate >= least)
        for (name, kind, _), gap in zip(candidates, gaps, strict=True)
    ]
    return [on_model, *([_on_human(judged, stand_ins, used)] if stand_ins else [])]


def _stand_ins(
    judged: Judged, columns: Sequence[Grouping]
) -> list[tuple[str, Literal["column", "stated_confidence", "other_votes"], Ints]]:
    found: list[tuple[str, Literal["column", "stated_confidence", "other_votes"], Ints]] = []
    if (~np.isnan(judged.support)).sum() >= _FEWEST_STATED:
        # Cut at fixed shares, since most votes agree and equal counts would lump all dissent together.
        cells = np.where(np.isnan(judged.support), 5, np.digitize(judged.support, [0.25, 0.5, 0.75, 1]))
        found.append(("the item's other votes", "other_votes", cells))
    if (~np.isnan(judged.stated)).sum() >= _FEWEST_STATED:
        found.append(("the reviewer's stated confidence", "stated_confidence", bands(judged.stated, 5)))
    found += [(column.name, "column", column.codes[judged.item]) for column in columns]
    return [each for each in found if np.ptp(each[2]) > 0]


def _on_human(judged: Judged, stand_ins: list[StandIn], used: set[str]) -> Diagnosis:
    def spoken(stand_in: StandIn) -> str:
        return quote(stand_in.name) if stand_in.kind == "column" else stand_in.name

    worst = max(stand_ins, key=lambda stand_in: (stand_in.matters, stand_in.gap.estimate))
    advice = {
        "other_votes": "A second opinion adds to the first, so take one where it may change the answer "
        "(apply --max-reviews 2).",
        "stated_confidence": "Plan again on more votes that state a confidence, so that the merge can use it.",
        "column": f"Plan again on more, or more recent, truths, since the team misjudges {spoken(worst)}."
        if worst.name in used
        else f"Make sure that {spoken(worst)} is logged before the review, and give it to plan with --features.",
    }[worst.kind]
    names = [spoken(stand_in) for stand_in in stand_ins]
    names[4:] = [f"{len(names) - 4} more columns"] if len(names) > 5 else names[4:]
    return Diagnosis(
        topic="human_partition",
        question="Does the confidence after a vote hold, whatever the person saw?",
        answer="No: it is off" if worst.matters else "No fault found",
        matters=worst.matters,
        measure="Calibration gap",
        effect=worst.gap,
        n_items=judged.n_items,
        n_votes=len(judged),
        finding=f"What a person sees is not logged, so {joined(names)} stood in for it, and can show only a part. "
        f"Among items alike in {spoken(worst)}, the team's confidence is off by {in_full(worst.gap, points, ' points')}"
        + ("." if worst.matters else ", which is too little to blame on what the person saw."),
        advice=advice if worst.matters else "Nothing needs doing, though better stand-ins might still show a gap.",
        stand_ins=stand_ins,
    )


def double_counting(judged: Judged, form: ScoreForm, swept: TemperatureSweep | None = None) -> Diagnosis:
    """Where only the model's top class is logged, agreement is with that alone."""
    found, shared = on_answers(judged) if form == "top" else agreement(judged), on_answers(judged, only_wrong=True)
    expected = found.observed - found.excess.estimate
    matters = found.excess.low > 0 and found.excess.estimate >= _NEGLIGIBLE * (1 - expected)
    measured = f"The model gives the class that a person votes for {percent(found.observed)} on average"
    if form == "top":
        measured = f"{percent(found.observed)} of votes name the model's answer"
    return Diagnosis(
        topic="double_counting",
        question="Are the model and the reviewers misled by the same things?",
        answer="Yes, and plan allows for it" if matters else "No sign of it",
        matters=matters,
        measure="Excess agreement",
        effect=found.excess,
        n_items=judged.n_items,
        n_votes=len(judged),
        finding=f"They give the same wrong answer on {percent(shared.observed)} of items, where two independent checks "
        f"would on {percent(max(shared.observed - shared.excess.estimate, 0))}: a difference of "
        f"{in_full(shared.excess, points, ' points')}. {measured}, against {percent(expected)} if independent.",
        advice="This is usual, and needs no action with a policy from plan, which learns from the log how much a vote "
        "adds. In a rule of your own, do not count their agreement as two independent checks."
        if matters
        else "Nothing needs doing.",
        shared_mistakes=shared.excess,
        sweep=swept,
    )


def temperature_sweep(judged: Judged, seed: int) -> TemperatureSweep:
    return TemperatureSweep(temperatures=TEMPERATURES.tolist(), **vars(sweep(judged, seed)))
