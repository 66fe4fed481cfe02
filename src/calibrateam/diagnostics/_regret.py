"""What a rejector loses by being too coarse, and by not seeing what the human sees.

Eq. 4 of "Human-AI Teaming Through the Lens of Calibration" hands an item over where rho exceeds the model's
confidence. Only items on which exactly one member is right can tell who is better, and there the odds that it is the
person start at rho (1 - confidence) : confidence (1 - rho). Finer rules are learned as shifts of those log odds, on
other folds than they are scored on. So each figure is what a finer rule really gains, and a floor under the loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.special import ndtri

from .._base.arrays import Bools, Floats, Ints
from ..stats._bins import rows_by_code, totals
from ..stats._intervals import Interval
from ..stats._significance import is_clear_gain
from ..stats._softmax import blocks
from ..teaming._view import log_odds
from ._judged import FOLDS, Judged, at_least_zero
from ._shifts import Columns, Cut, Learner, Shifts, bands, held_out

_MOST_PAIRED = 5
_MOST_CELLS = 5_000
_MOST_SWITCHES = 8
_DONORS = 64
_ERRORS = 2.33


@dataclass(frozen=True)
class Routing:
    """What a rejector knows of some items, and what it might have known."""

    rho: Floats
    confidence: Floats
    columns: Columns
    """The first holds bands of the margin; the last `n_hidden` are seen only by the person."""
    n_hidden: int

    @classmethod
    def of(cls, rho: Floats, confidence: Floats, visible: Sequence[Ints], hidden: Sequence[Ints]) -> "Routing":
        margins = bands(log_odds(rho) - log_odds(confidence), 6)
        return cls(rho, confidence, Columns.of(margins, *visible, *hidden), len(hidden))

    def __getitem__(self, rows: Ints) -> "Routing":
        return Routing(self.rho[rows], self.confidence[rows], self.columns[rows], self.n_hidden)

    @property
    def margin(self) -> Floats:
        """Above 0, the person is taken to be better."""
        return log_odds(self.rho) - log_odds(self.confidence)

    @property
    def n_visible(self) -> int:
        return len(self.columns.sizes) - self.n_hidden


@dataclass(frozen=True)
class Loss:
    size: Interval
    clear: bool


@dataclass(frozen=True)
class Switch:
    """The votes in one cell on which a rule that was learned elsewhere overrules the rejector, and rightly."""

    cut: Cut
    rows: Ints
    to_human: bool
    gain: Interval
    """As a share of all items."""


class RejectorCheck:
    """With `by_confidence`, the model is scored by its confidence, as in Eqs. 3, 5 and 7, and not by its answers."""

    def __init__(self, judged: Judged, routing: Routing, seed: int, *, by_confidence: bool = False) -> None:
        self._judged, self._routing, self._folds = judged, routing, judged.folds(seed)
        model = judged.model_confidence if by_confidence else judged.model_answer == judged.y
        self._lead: Floats = (judged.vote == judged.y) * 1.0 - model
        self._finer: list[Shifts] = []
        self._informed: list[Shifts] = []
        wins, stakes, margin = (self._lead > 0) * 1.0, judged.weights * np.abs(self._lead), routing.margin
        for fold in range(FOLDS):
            rows = np.flatnonzero(self._folds != fold)
            self._learn(Learner(wins, margin, stakes, judged.clusters, routing.columns, rows))
        self._defers: Bools = margin > 0
        self._finer_defers, self._informed_defers = (
            margin + held_out(learned, routing.columns, self._folds) > 0 for learned in (self._finer, self._informed)
        )

    def _learn(self, learner: Learner) -> None:
        columns, n_visible = self._routing.columns, self._routing.n_visible
        visible: list[Cut] = [(column,) for column in range(n_visible)]
        hidden: list[Cut] = [(column,) for column in range(n_visible, len(columns.sizes))]

        def joined(pairs: Sequence[tuple[Cut, Cut]]) -> list[Cut]:
            cuts = (tuple(sorted(one + other)) for one, other in pairs)
            return [cut for cut in cuts if columns.n_cells(cut) <= _MOST_CELLS]

        leading = learner.ranked(visible)[:_MOST_PAIRED]
        finer = informed = learner.refine(visible + joined(list(combinations(leading, 2))))
        self._finer.append(finer)
        if hidden:
            telling = learner.ranked(hidden, finer)[:_MOST_PAIRED]
            informed = learner.refine(hidden + joined([*product(telling, leading), *combinations(telling, 2)]), finer)
        self._informed.append(informed)

    def regret(self) -> Loss:
        """What the rejector loses against one that tells the visible columns apart (Thm 4.1, Eq. 7)."""
        return self._loss(self._gains(self._defers, self._finer_defers))

    def excess_risk(self, within: Bools | bool = True) -> Loss:
        """What that finer one loses against one that also sees the hidden columns (Cor. 4.2), on some votes."""
        return self._loss(self._gains(self._finer_defers, self._informed_defers) * within)

    def visible_switches(self) -> list[Switch]:
        return self._switches(self._defers, self._finer_defers, self._finer)

    def hidden_switches(self) -> list[Switch]:
        further = [
            Shifts(more.steps[len(less.steps) :]) for less, more in zip(self._finer, self._informed, strict=True)
        ]
        return self._switches(self._finer_defers, self._informed_defers, further)

    def _gains(self, before: Bools, after: Bools) -> Floats:
        return np.asarray((after * 1.0 - before) * self._lead)

    def _loss(self, gains: Floats) -> Loss:
        size = at_least_zero(self._judged.effect(gains))
        return Loss(size, size.low > 0 and self._judged.is_clear(gains, _ERRORS))

    def _switches(self, before: Bools, after: Bools, learned: list[Shifts]) -> list[Switch]:
        """The cells are those of the cut that most folds learned first. Bonferroni's rule allows for their number."""
        firsts, changed = [each.steps[0][0] for each in learned if each.steps], np.flatnonzero(before != after)
        if not len(changed):
            return []
        cut, judged, gains = max(firsts, key=firsts.count), self._judged, self._gains(before, after)
        cells = np.unique(2 * self._routing.columns.cells(cut)[changed] + after[changed], return_inverse=True)[1]
        errors, sums = (
            max(_ERRORS, float(ndtri(1 - 0.025 / (cells.max() + 1)))),
            totals(cells, (gains * judged.weights)[changed]),
        )
        members, found = rows_by_code(cells), list[Switch]()
        for rows in (changed[members[cell]] for cell in np.argsort(-sums.round(9), kind="stable")[:_MOST_SWITCHES]):
            own = np.zeros(len(gains))
            own[rows] = gains[rows]
            gain = judged.effect(own)
            if gain.low > 0 and is_clear_gain(gains[rows], judged.weights[rows], judged.clusters[rows], errors):
                found.append(Switch(cut, rows, bool(after[rows[0]]), gain))
        return found

    def worth_of_looking(self, items: Routing, folds: Ints, seed: int) -> tuple[Floats, Bools]:
        """The mistakes that seeing each item's hidden columns is expected to save, and whether it is deferred now.

        An item's own hidden values are not used. It borrows in turn those of random judged items in its band of the
        margin. `folds` says which fold's rules may be used on each item.
        """
        judged, own, rng = self._judged, self._routing, np.random.default_rng(seed)
        worth, defers = np.zeros(len(folds)), np.zeros(len(folds), bool)
        scale = judged.mean(np.abs(self._lead)) / max(judged.mean(_decisive(own)), 1e-12)
        for band, members in enumerate(rows_by_code(items.columns.codes[0])):
            chances = judged.weights * np.where(own.columns.codes[0] == band, 1, 1e-9)
            donors = rng.choice(len(judged), (1, _DONORS), p=chances / chances.sum())
            borrowed = [column[donors] for column in own.columns.codes[own.n_visible :]]
            for fold, in_fold in enumerate(rows_by_code(folds[members])):
                for block in blocks(len(in_fold), _DONORS):
                    rows = members[in_fold[block]]
                    saved, defers[rows] = self._if_seen(items[rows], borrowed, fold)
                    worth[rows] = scale * saved
        return worth, defers

    def _if_seen(self, items: Routing, borrowed: list[Ints], fold: int) -> tuple[Floats, Bools]:
        seen = [column[:, None] for column in items.columns.codes[: items.n_visible]]
        columns, shape = Columns([*seen, *borrowed], items.columns.sizes), (len(items.rho), _DONORS)
        margins = np.broadcast_to(items.margin[:, None], shape).copy()
        for cut, table in self._informed[fold].steps:
            margins += table[columns.cells(cut)]
        leads = np.tanh(margins / 2) * _decisive(items)[:, None]
        saved = leads.clip(min=0).mean(axis=1) - leads.mean(axis=1).clip(min=0)
        return saved, items.margin + self._finer[fold].at(items.columns) > 0


def _decisive(routing: Routing) -> Floats:
    """The chance that exactly one member is right, were they independent."""
    return routing.rho * (1 - routing.confidence) + routing.confidence * (1 - routing.rho)
