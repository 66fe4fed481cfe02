"""An estimate in a few sentences."""

import math
from collections.abc import Iterator, Mapping, Sequence

from .._base.errors import quote
from .._base.intervals import Interval
from .._base.text import visible
from .._base.words import amount, counted, in_full, percent, share
from ._estimate_chunks import NO_DATE
from ._estimate_reference import Reference
from ._estimate_summary import Chunk, Figure, Group, Slice
from ._estimate_tally import Estimator
from ._estimate_warnings import is_over_budget


def verdict(estimator: Estimator, overall: Slice, chunks: Sequence[Chunk], groups: Sequence[Group]) -> str:
    policy, metrics = estimator.policy, overall.metrics
    gives = "gave" if overall.basis == "realised" else "is estimated to give"
    text = (
        f"The {'model' if policy is None else 'team'} {gives} {in_full(_error(overall), percent, ' wrong answers')} "
        f"on {counted(overall.n_items, 'item')}"
    )
    if cost := metrics["cost"].best if "cost" in metrics else None:
        words, figure = ("for a profit", -cost) if cost.estimate < 0 else ("at a cost", cost)
        text += f", {words} of {in_full(figure, amount)} per item"
    if policy is not None:
        text += f", with {share(metrics['review_share'].estimate or 0)} reviewed"
        if is_over_budget(overall, policy.budget):
            text += f" on a budget of {share(policy.budget or 0)}"
    return visible(" ".join([f"{text}.", *_news(overall, chunks, groups)]))


def _error(each: Slice) -> Interval:
    error = each.metrics["error"].best
    assert error is not None
    return error


def _range(each: Slice) -> tuple[float, float]:
    """Where the error of more such items would lie. A realised figure has no interval, but is still partly luck."""
    error, n = _error(each), each.n_items + 4
    centre = (error.estimate * each.n_items + 2) / n
    luck = 2 * math.sqrt(centre * (1 - centre) / n)
    return min(error.low, centre - luck), max(error.high, centre + luck)


def _news(overall: Slice, chunks: Sequence[Chunk], groups: Sequence[Group]) -> Iterator[str]:
    """A clear change from the first chunk to the last, and the chunk and the group that are clearly worst."""
    dated, told = [chunk for chunk in chunks if chunk.name != NO_DATE], overall
    first, last = dated[0], dated[-1]
    if (rose := _range(last)[0] > _range(first)[1]) or _range(last)[1] < _range(first)[0]:
        told = last if rose else first
        yield (
            f"Wrong answers {'rose' if rose else 'fell'} from {percent(_error(first).estimate)} ({first.name}) to "
            f"{percent(_error(last).estimate)} ({last.name})."
        )
    for slices, above, words in ((chunks, told, "Wrong answers peak in"), (groups, overall, "The worst group is")):
        worst = max(slices, key=lambda each: _range(each)[0], default=overall)
        if _range(worst)[0] > _range(overall)[1] and _error(worst).estimate > _range(above)[1]:
            yield f"{words} {worst.name}, at {in_full(_error(worst), percent)}."


def support(
    estimator: Estimator,
    reference: Reference | None,
    overall: Slice,
    by_class: Mapping[str, Mapping[str, Figure]],
    *,
    uneven: bool,
) -> str:
    return " ".join([*_guaranteed(estimator, by_class), _grounds(reference, overall, uneven=uneven)])


def _guaranteed(estimator: Estimator, by_class: Mapping[str, Mapping[str, Figure]]) -> Iterator[str]:
    if estimator.policy is None or estimator.policy.guarantee is None:
        return
    promise = estimator.policy.guarantee.promise
    if promise.max_error is not None:
        yield f"The policy guarantees at most {percent(promise.max_error)} wrong answers."
    for name, floor in promise.min_recall.items():
        if recall := by_class[name]["recall"].best:
            yield f"The recall of {quote(name)} is {in_full(recall, percent)}, against a guaranteed {percent(floor)}."


def _grounds(reference: Reference | None, overall: Slice, *, uneven: bool) -> str:
    grounds = (
        "the scores alone" if reference is None else f"{counted(reference.n_truths, 'true label')} in the reference"
    )
    free = overall.metrics["error"].unaided
    if overall.basis == "label-free" or free is None:
        return (
            f"This rests on {grounds}, and on no truth of these items. Without new labels, it cannot see the model "
            "being wrong in new ways."
        )
    if overall.basis == "realised":
        used = "Every item has its truth, so this is what happened."
    elif uneven:
        used = (
            f"Truth has arrived for {counted(overall.n_truths, 'item')}, but unevenly over the chunks. So it corrects "
            "only its own chunk, and in the overall figures the other items count as their scores suggest."
        )
    else:
        used = f"The truth of {counted(overall.n_truths, 'item')} was used to remove the estimate's bias."
    return f"{used} The label-free estimate, from {grounds}, is {in_full(free, percent, ' wrong answers')}."
