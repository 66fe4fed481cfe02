"""A cascade's final answers on a log, in the form that rates by class and group, and comparisons, start from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ..._base.arrays import MISSING, Floats, Ints
from ...stats._bins import totals
from ...teaming._costs import Costs
from .._answers import Answers, Truths
from .._losses import inverse, pseudo_labels
from ._replay import CascadeLosses, Paths


@dataclass(frozen=True)
class Replayed:
    """One way of deciding, on some of a log's items."""

    paths: Paths
    guess: Floats
    """(trials, classes): what stands in for a missing truth."""


HeldOutRuns: TypeAlias = dict[tuple[str, int], list[Replayed]]
"""A part for each fold: of ("cascade", 0), of ("chain", 0), and of ("alone", s) for each source s.

Under a guarantee there is one part, which has only the certifying items.
"""


def losses_of(parts: Sequence[Replayed], costs: Costs, n_items: int) -> CascadeLosses:
    return CascadeLosses.added([part.paths.losses(costs, part.guess, n_items) for part in parts])


def with_only_its_items(parts: Sequence[Replayed], items: Ints) -> list[Replayed]:
    """Numbered by their places among `items`, which rise."""

    def renumbered(paths: Paths) -> Paths:
        return replace(paths, trials=replace(paths.trials, item=items.searchsorted(paths.trials.item)))

    return [Replayed(renumbered(part.paths), part.guess) for part in parts]


def scaled_down(part: Replayed, ratio: Floats) -> Replayed:
    """With the weight of whatever was logged by chance divided by its item's `ratio`."""
    paths, own = part.paths, ratio[part.paths.trials.item]
    weight = np.where(paths.weight == 1, 1, paths.weight / own)
    return replace(part, paths=replace(paths, weight=weight, weight_with_truth=paths.weight_with_truth / own))


def guess_by_item(parts: Sequence[Replayed], n_items: int) -> Floats:
    """(items, classes): the mean over each item's trials."""
    guess = np.zeros((n_items, parts[0].guess.shape[1]), order="F")
    for part in parts:
        np.add.at(guess, part.paths.trials.item, part.paths.trials.share[:, None] * part.guess)
    return guess


def truth_chances(parts: Sequence[Replayed], n_items: int) -> Floats:
    chance = np.zeros(n_items)
    for trials in (part.paths.trials for part in parts):
        chance[trials.item] = trials.truth.chance
    return chance


def truths_of(parts: Sequence[Replayed], truth: Ints, clusters: Ints) -> Truths:
    labels = pseudo_labels(guess_by_item(parts, len(truth)), truth, truth_chances(parts, len(truth)))
    return Truths(np.asfortranarray(labels), clusters)


def answer_weights(parts: Sequence[Replayed], n_items: int, n_actions: int) -> sparse.csr_array:
    """(items, actions): the weight of each answer in the item's loss, which is W_t - W_t+1 after t answers."""
    entries = []
    for paths in (part.paths for part in parts):
        weight = -np.diff(paths.weight, axis=0, append=0) * paths.trials.share
        weight[0] *= paths.source[0] == MISSING  # As in `Paths.losses`, a blind answer counts only where it stands.
        entries.append((weight.ravel(), np.tile(paths.trials.item, len(weight)), paths.action.ravel()))
    weights, items, actions = (np.concatenate(column) for column in zip(*entries, strict=True))
    return sparse.csr_array((weights, (items, actions)), shape=(n_items, n_actions))


def final_answers(parts: Sequence[Replayed], costs: Costs, n_items: int) -> Answers:
    """The answer after all that was certain to be logged, and a weighted correction for each later change of it.

    A later answer may have been logged by the same lot as the truth, so a correction is scored against that truth.
    Where not even the first answer was certain, the start is the right answer, since a blind one only adds noise.
    """
    rows, (stands_for, right) = [], np.zeros((2, n_items))
    for paths in (part.paths for part in parts):
        trials, is_certain, action = paths.trials, paths.weight == 1, paths.action.copy()
        is_blind = ~is_certain[1]
        action[0, is_blind] = costs.answer[trials.y[is_blind]]
        right += totals(trials.item, trials.share * is_blind, n_items)
        last_certain = action[is_certain.cumprod(axis=0).sum(axis=0) - 1, np.arange(len(trials))]
        rows.append((trials.item, last_certain, trials.share * ~is_blind, np.full(len(trials), MISSING)))
        step, trial = np.nonzero(~is_certain[1:] & (np.diff(action, axis=0) != 0))
        weight = (paths.weight_with_truth * trials.share)[step + 1, trial]
        for at, sign in ((step + 1, 1), (step, -1)):
            rows.append((trials.item[trial], action[at, trial], sign * weight, trials.y[trial]))
        stands_for += totals(trials.item, trials.share * inverse(trials.chance(paths.n_asked)), n_items)
    item, action, weight, label = (np.concatenate(column) for column in zip(*rows, strict=True))
    kept, losses = weight != 0, losses_of(parts, costs, n_items)
    return Answers(
        item=item[kept],
        action=action[kept],
        weight=weight[kept],
        label=label[kept],
        asked=losses.reviewed,
        right=right,
        unknown=np.zeros(n_items),
        stands_for=stands_for.clip(1),
        wrong=losses.wrong,
    )
