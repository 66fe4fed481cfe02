"""The sentences of an estimate: how it was made, and what it assumed."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._base.errors import quote
from ..._base.words import counted, joined
from ...monitoring._outlook import by_class
from ...report._notes import RECALIBRATIONS
from ...report._summary import lookalike_notes
from ...teaming._sampling import FEWEST_TRUTHS
from ._figures import Findings, knows_mistakes
from ._summary import Chunk, Group, Slice
from ._tally import Estimator, Tally


def notes_of(
    whole: Findings, overall: Slice, chunks: Sequence[Chunk], groups: Sequence[Group], tally: Tally
) -> Iterator[str]:
    estimator, reference = whole.estimator, whole.reference
    yield _answers(estimator, overall)
    if reference is not None and estimator.grid is not None:
        names = [quote(column.name) for column in estimator.grid.columns]
        how = "" if reference.recalibration is None else f"The scores were {RECALIBRATIONS[reference.recalibration]}. "
        if estimator.scorer is not None and estimator.scorer.groups is not None:
            how += "They were then corrected within groups of the features. "
        yield (
            f"{how}The reference was reweighted to match the new items in "
            f"{joined(['confidence', 'answer', *names[:6], *[f'{len(names) - 6} more'] * (len(names) > 6)])}. "
            "Intervals hold the noise of the outcomes and the uncertainty of that correction."
        )
    yield "Label-free figures cannot see a change in P(y|x), the chance of each class for a given item."
    if (positive := estimator.positive) is not None:
        yield f"Precision, recall and F1 are those of class {quote(estimator.vocabulary.classes[positive])}."
    else:
        hit, _, miss = by_class(whole.parts.sums.means)
        rare = float(np.quantile(hit + miss, 0.1))
        thin = rare / len(chunks) < 10 or (reference is not None and rare / overall.n_items * reference.n_truths < 10)
        rough = " Many classes have under ten items in a chunk or in the reference, which makes these means rough."
        yield (
            "Precision, recall and F1 are plain means over the classes that are present; --positive-class gives those "
            f"of one.{rough * thin}"
        )
    for by in estimator.chunking.by:
        yield from lookalike_notes(by, [each.group for each in groups if each.by == by])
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
