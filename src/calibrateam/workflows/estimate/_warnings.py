"""The reasons to distrust an estimate."""

import math
from collections.abc import Iterator, Sequence

from ..._base.words import amount, counted, joined, percent, share
from ._figures import Findings
from ._prospects import ASKED
from ._shift import Signs, shift_warnings, which
from ._summary import Chunk, Group, Slice
from ._tally import NO_CHANCE, SAME_ID, SAME_ITEM, Estimator

_FEW = 20


def warnings_of(
    whole: Findings,
    overall: Slice,
    chunks: Sequence[Chunk],
    groups: Sequence[Group],
    of_all: Signs,
    by_chunk: Signs,
    n_tests: int,
) -> list[str]:
    return [
        *_contradiction(whole, overall, chunks, groups, n_tests),
        *shift_warnings(whole, chunks, of_all, by_chunk),
        *_overspending(whole.estimator, overall, chunks),
        *_assumptions(whole, overall),
    ]


def is_over_budget(each: Slice, budget: float | None) -> bool:
    """By more than a tenth, and more than chance explains."""
    if budget is None:
        return False
    slack = max(0.1 * budget, 3.5 * math.sqrt(budget * (1 - budget) / each.n_items))
    return (each.n_reviewed + each.n_to_ask) / each.n_items > budget + slack


def _overspending(estimator: Estimator, overall: Slice, chunks: Sequence[Chunk]) -> Iterator[str]:
    budget = None if estimator.policy is None else estimator.policy.budget
    flags = [is_over_budget(chunk, budget) for chunk in chunks]
    if budget is not None and (any(flags) or is_over_budget(overall, budget)):
        over: list[Slice] = [chunk for chunk, flag in zip(chunks, flags, strict=True) if flag] or [overall]
        most = max(each.metrics["review_share"].estimate or 0 for each in over)
        yield (
            f"Reviews exceed the budget of {share(budget)} {which(chunks, flags, estimator.chunking.unit)}, and reach "
            f"{share(most)}."
        ) + " Give apply --budget to cap them, at the price of more wrong answers." * (overall.n_to_ask > 0)


def _contradiction(
    whole: Findings, overall: Slice, chunks: Sequence[Chunk], groups: Sequence[Group], n_tests: int
) -> Iterator[str]:
    places: list[str] = []
    for name, flags in whole.contradicted(n_tests).items():
        if flags[0] and not places:
            show = amount if name == "cost" else percent
            seen, due = (show(float(figures[name].value[0])) for figures in (whole.informed, whole.free))
            places.append(f"overall (the truth puts {name} at {seen}, not {due})")
    for noun, slices in ((whole.estimator.chunking.unit, chunks if len(chunks) > 1 else ()), ("group", groups)):
        if any(flags_ := [each.contradicted for each in slices]):
            places.append(which(slices, flags_, noun))
    if places:
        yield (
            f"The truth that has arrived contradicts the label-free estimate {joined(places)}. The scores are not "
            "calibrated on these items, or the truth did not arrive at random. Trust the label-free figures only "
            "after renewing the reference."
        )
    if whole.lopsided[0]:
        yield (
            "The items that have a truth differ from the others in how sure the model is, so the correction may not "
            "carry over. Log each item's chance of getting a truth in a column truth_prob, or label a random sample."
        )
    if (never := round(whole.parts.counts[0, NO_CHANCE])) and overall.basis == "corrected":
        yield (
            f"For {counted(never, 'item')}, truth_prob is 0. The correction was assumed to hold for them too; give "
            "every item some chance of a truth to be sure."
        )


def _assumptions(whole: Findings, overall: Slice) -> Iterator[str]:
    estimator, reference, counts = whole.estimator, whole.reference, whole.parts.counts[0]
    if reference is None and overall.basis != "realised":
        whose = "the scores" if estimator.policy is None else "the policy's probabilities"
        yield (
            f"There is no reference, so the label-free figures assume that {whose} are calibrated, and their "
            "intervals hold only the noise of the outcomes. Give --reference a log with true classes."
        )
    if estimator.policy is not None and estimator.policy.strategy == "abstain" and overall.n_to_ask:
        checked = ", but for what the reference shows" * bool(reference and reference.by_stage[ASKED])
        yield f"The policy has no model of its reviewers, who are taken to be always right{checked}."
    if reference is not None and estimator.grid is not None and estimator.policy is not None:
        new = whole.parts.cells[0, estimator.grid.runs[0]]
        if ((new >= 0.02 * overall.n_items) & (reference.by_stage < _FEW))[ASKED:].any():
            yield (
                "The reference has too few items with a truth and as many votes as the new items have or will get. "
                "There the policy's own model of the reviewers is relied on, and the intervals are wider."
            )
    if counts[SAME_ITEM] >= max(0.99 * counts[SAME_ID], 0.05 * overall.n_items, 10):
        yield (
            f"The reference holds {round(counts[SAME_ITEM]):,} of these very items with their truth, so the label-free "
            "figures are no fair test. Give a reference of other items."
        )
