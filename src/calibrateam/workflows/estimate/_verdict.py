"""An estimate in a few sentences."""

import math
from collections.abc import Iterator, Mapping, Sequence

from scipy.special import ndtri

from ..._base.errors import quote
from ..._base.text import visible
from ..._base.words import amount, counted, percent, share
from ...report._figures import in_full
from ...stats._intervals import Interval
from ._chunks import NO_DATE
from ._reference import Reference
from ._summary import Chunk, Figure, Group, Slice
from ._tally import Estimator
from ._warnings import is_over_budget

_FALSE_NEWS = 0.02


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


def _noise(each: Slice) -> float:
    """How far luck moves the error from one such set of items to the next.

    A label-free interval is mostly the reference's uncertainty, which all chunks share, so it is not counted.
    """
    error, n = _error(each), each.n_effective + 4
    rate = (error.estimate * each.n_effective + 2) / n
    return max(math.sqrt(rate * (1 - rate) / n), (error.high - error.low) / 4 * (each.basis == "corrected"))


def _lead(one: Slice, other: Slice) -> float:
    """By how many standard errors the one is wrong more often."""
    return (_error(one).estimate - _error(other).estimate) / math.hypot(_noise(one), _noise(other))


def _news(overall: Slice, chunks: Sequence[Chunk], groups: Sequence[Group]) -> Iterator[str]:
    """A clear change from the first chunk to the last, and the chunk and the group that are clearly worst."""
    dated, told = [chunk for chunk in chunks if chunk.name != NO_DATE], overall
    first, last = dated[0], dated[-1]
    if abs(lead := _lead(last, first)) > -ndtri(_FALSE_NEWS / 2):
        told = last if lead > 0 else first
        yield (
            f"Wrong answers {'rose' if lead > 0 else 'fell'} from {percent(_error(first).estimate)} in {first.spoken} "
            f"to {percent(_error(last).estimate)} in {last.spoken}."
        )
    for slices, above, words in ((chunks, told, "Wrong answers peak in"), (groups, overall, "The worst group is")):
        least = -ndtri(_FALSE_NEWS / max(len(slices), 1))
        clear = (each for each in slices if _lead(each, overall) > least)
        worst = max(clear, key=lambda each: _error(each).estimate, default=above)
        if _lead(worst, above) > 2:
            yield f"{words} {worst.spoken}, at {in_full(_error(worst), percent)}."


def explanation(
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
