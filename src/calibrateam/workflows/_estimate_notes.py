"""The sentences of an estimate: its verdict, its warnings and what it assumed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from .._base.arrays import Bools, Floats
from .._base.errors import listing, quote
from .._base.words import amount, counted, in_full, joined, percent, share
from ..decisions._outlook import by_class
from ..teaming._sampling import FEWEST_TRUTHS
from ._estimate_figures import Findings, knows_mistakes, positive_class
from ._estimate_prospects import ASKED
from ._estimate_reference import Reference
from ._estimate_summary import Chunk, Group, Slice
from ._estimate_tally import NO_CHANCE, SAME_ID, SAME_ITEM, Estimator, Tally

_FEW = 20


@dataclass(frozen=True)
class Signs:
    """How each of some chunks is unlike the reference."""

    confidence: Bools
    top_class: Bools
    strange: Floats
    """(chunks, features): the share of items outside it."""
    thin: Bools

    @classmethod
    def of(cls, findings: Findings, n_tests: int) -> Self:
        return cls(*findings.shifted(n_tests), findings.strange(n_tests), findings.thin)

    @classmethod
    def joined(cls, parts: "Sequence[Signs]") -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def any(self) -> Bools:
        return self.confidence | self.top_class | self.strange.any(axis=1) | self.thin


def verdict(estimator: Estimator, overall: Slice, chunks: Sequence[Chunk]) -> str:
    who, metrics = "model" if estimator.policy is None else "team", overall.metrics
    right, cost = metrics["accuracy"].best, metrics["cost"].best if "cost" in metrics else None
    assert right is not None
    is_ = "is" if overall.basis == "realised" else "is estimated to be"
    text = f"The {who} {is_} right on {in_full(right, percent)} of {counted(overall.n_items, 'item')}"
    if cost is not None and cost.estimate < 0:
        text += f", for a profit of {in_full(-cost, amount)} an item"
    elif cost is not None:
        text += f", at a cost of {in_full(cost, amount)} an item"
    if "review_share" in metrics:
        text += f", with {share(metrics['review_share'].estimate or 0)} reviewed"
    if len(chunks) > 1:
        worst = min(chunks, key=lambda chunk: chunk.metrics["accuracy"].estimate or 0)
        if (lowest := worst.metrics["accuracy"].best) and lowest.high < right.estimate:
            text += f". Accuracy is lowest for {worst.name}: {in_full(lowest, percent)}"
    return text + "."


def support(reference: Reference | None, overall: Slice, *, uneven: bool) -> str:
    grounds = (
        "the scores alone" if reference is None else f"{counted(reference.n_truths, 'true label')} in the reference"
    )
    free = overall.metrics["accuracy"].unaided
    blind = (
        "Without new labels, a change in what the same inputs mean (in P(y|x), the chance of each class for a given "
        "item) cannot be seen: the estimate stays where it was while the real figure moves."
    )
    if overall.basis == "label-free" or free is None:
        return f"This rests on {grounds}, and on no truth of these items. {blind}"
    if overall.basis == "realised":
        used = "Every item has its truth, so this is what happened."
    elif uneven:
        used = (
            f"Truth has arrived for {counted(overall.n_truths, 'item')}, but unevenly over the chunks. So it corrects "
            "only its own chunk, and in the overall figures the other items count as their scores suggest."
        )
    else:
        used = f"The truth of {counted(overall.n_truths, 'item')} was used to remove the estimate's bias."
    return f"{used} The label-free estimate, from {grounds}, is {in_full(free, percent)}. {blind}"


def _which(slices: Sequence[Slice], flags: Sequence[bool] | Bools, noun: str = "chunk") -> str:
    """Words such as "in 2 of 12 chunks (2024-01 and 2024-02)"."""
    labels = [each.name for each, flag in zip(slices, flags, strict=True) if flag]
    if not labels or (len(slices) == 1 and noun == "chunk"):
        return "overall"
    shown = "; ".join(labels[:4]) + (f"; and {len(labels) - 4:,} more" if len(labels) > 4 else "")
    return f"in {len(labels):,} of {counted(len(slices), noun)} ({shown})"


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
        *_shift(whole, chunks, of_all, by_chunk),
        *_assumptions(whole, overall),
    ]


def _contradiction(
    whole: Findings, overall: Slice, chunks: Sequence[Chunk], groups: Sequence[Group], n_tests: int
) -> Iterator[str]:
    places: list[str] = []
    for name, flags in whole.contradicted(n_tests).items():
        if flags[0] and not places:
            show = amount if name == "cost" else percent
            seen, due = (show(float(figures[name].value[0])) for figures in (whole.informed, whole.free))
            places.append(f"overall (the truth puts {name} at {seen}, not {due})")
    for noun, slices in (("chunk", chunks if len(chunks) > 1 else ()), ("group", groups)):
        if any(flags_ := [each.contradicted for each in slices]):
            places.append(_which(slices, flags_, noun))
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


def _shift(whole: Findings, chunks: Sequence[Chunk], of_all: Signs, by_chunk: Signs) -> Iterator[str]:
    kinds = [
        words
        for words, name in (("confidences", "confidence"), ("top classes", "top_class"))
        if getattr(of_all, name).any() or getattr(by_chunk, name).any()
    ]
    if kinds:
        yield (
            f"Shift: the distribution of the model's {joined(kinds)} differs from the reference's "
            f"{_which(chunks, by_chunk.confidence | by_chunk.top_class)}. The label-free figures allow for that only "
            "if a score still means what it did, so their intervals may miss. Label a random sample to check."
        )
    worst = np.vstack([of_all.strange, by_chunk.strange]).max(axis=0)
    if worst.any() and whole.estimator.grid is not None:
        names = [whole.estimator.grid.columns[at].name for at in np.argsort(-worst, kind="stable") if worst[at]]
        yield (
            f"Shift: up to {share(worst.max())} of the items lie outside the reference "
            f"{_which(chunks, by_chunk.strange.max(axis=1) > 0)}, with values of {listing(names, 4)} that it does not "
            "have. No reweighting can make up for that. Add such items to the reference."
        )
    if of_all.thin.any() or by_chunk.thin.any():
        yield (
            f"Shift: few items of the reference resemble the new ones {_which(chunks, by_chunk.thin)}, so the "
            "estimate rests on little. Add such items to the reference."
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


def notes_of(whole: Findings, overall: Slice, chunks: Sequence[Chunk], tally: Tally) -> Iterator[str]:
    estimator, reference = whole.estimator, whole.reference
    yield _answers(estimator, overall)
    if reference is not None and estimator.grid is not None:
        names = [quote(column.name) for column in estimator.grid.columns]
        methods = [name for name in [reference.recalibration] if name and name != "none"]
        methods += ["multicalibration"] * (estimator.scorer is not None and estimator.scorer.groups is not None)
        how = f"Recalibration: {joined(methods) or 'none was needed'}. " * (estimator.policy is None)
        yield (
            f"{how}The reference was reweighted to match the new items in "
            f"{joined(['confidence', 'answer', *names[:6], *[f'{len(names) - 6} more'] * (len(names) > 6)])}. "
            "Intervals hold the noise of the outcomes and the uncertainty of that correction."
        )
    if (positive := positive_class(estimator)) is not None:
        yield f"Precision, recall and F1 are those of class {quote(estimator.vocabulary.classes[positive])}."
    else:
        hit, _, miss = by_class(whole.parts.sums.means)
        rare = float(np.quantile(hit + miss, 0.1))
        thin = rare / len(chunks) < 10 or (reference is not None and rare / overall.n_items * reference.n_truths < 10)
        yield "Precision, recall and F1 are plain means over the classes that are present." + thin * (
            " Many classes have under ten items in a chunk or in the reference, which makes these means rough."
        )
    if not knows_mistakes(estimator):
        yield "Without a reference, nothing says which class a mistake belongs to, so figures that need it are empty."
    if tally.confusion is None:
        yield "There are too many classes for a confusion matrix."
    if unused := sum(chunk.basis == "label-free" and chunk.n_truths > 0 for chunk in chunks):
        yield (
            f"In {counted(unused, 'chunk')} the truth was only compared with the estimate. A correction needs "
            f"{FEWEST_TRUTHS} truths, or half the items, that could stand for the others."
        )
    if any(each.basis == "corrected" for each in (overall, *chunks)):
        yield "Truth is taken to arrive with the chance in truth_prob or, without that column, at random."
    if overall.n_items < tally.n_rows and len(chunks) > 1:
        first = "first row" if estimator.chunking.time is None else "earliest time"
        yield f"The {tally.n_rows:,} rows hold {counted(overall.n_items, 'item')}. Each is in the chunk of its {first}."
    if estimator.cluster is not None and (reference is None or reference.evidence.correlation is None):
        yield "No reference shows how alike the items of a cluster are, so each cluster counts as one item."


def _answers(estimator: Estimator, overall: Slice) -> str:
    if estimator.policy is not None:
        return (
            f"The policy's strategy is {quote(estimator.policy.strategy)}. Items reviewed so far, whose votes were "
            f"used: {overall.n_reviewed:,}. Items that its stored cutoff will still ask about, whose figures are "
            f"averaged over the votes that may come: {round(overall.n_to_ask):,}."
        )
    by_costs = estimator.costs.matrix is not None and estimator.form != "top"
    rule = "the action that costs least under its scores as logged" if by_costs else "its top class as logged"
    unused = " The votes were not used; give --policy to judge the team." * (overall.n_reviewed > 0)
    return f"The model's answer is {rule}.{unused}"
