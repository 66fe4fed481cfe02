"""What a rejector loses by being too coarse, and by not seeing what the human sees.

Eq. 4 of "Human-AI Teaming Through the Lens of Calibration" hands an item over where rho, the chance that the person
is right, exceeds the model's confidence. Only items on which exactly one member is right can tell who is better, and
there the odds that it is the person start at rho (1 - confidence) : confidence (1 - rho). Finer rules are learned as
corrections to those log odds, on other folds than they are scored on. So each figure is what a finer rule really
gains, and a floor under the loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Literal

import numpy as np
from scipy.special import ndtri

from .._base.arrays import Bools, Floats, Ints
from .._base.stored import Stored
from .._base.words import percent
from ..data import ReviewLog
from ..evaluation._groupings import REST, Grouping, number_grouping
from ..evaluation._replay import HeldOut
from ..stats._bins import bands, rows_by_code, totals
from ..stats._intervals import ClusterSample, Interval
from ..stats._significance import is_clear_gain
from ..stats._softmax import blocks
from ..teaming._prior import log_odds
from ._cell_effects import CellEffectLearner, CellEffects, Factors, Interaction, out_of_fold
from ._merging import common_answers
from ._trials import FOLDS, Effect, TeamFinding, VoteTrials, at_least_zero

_MOST_PAIRED = 5
_MOST_CELLS = 5_000
_MOST_SWITCHES = 8
_DONORS = 64
_MARGIN, _CONFIDENCE, _ANSWER, _FIRST_COLUMN = range(4)
"""The order of the factors by which a finer rule may sort items."""
_ERRORS = 2.33
"""The standard errors by which a gain must exceed 0: one-sided, 1%."""
_NEGLIGIBLE = 0.02
"""As a share of the rejector's mistakes."""
_MOST_LISTED = 10_000
_WORTH_LISTING = 0.9
"""The list holds the items with this share of all that the hidden columns are expected to gain."""


@dataclass(frozen=True)
class Reversal:
    """A cell in which the member that the rule passes over is the better one.

    The first four fields describe the cell. Those that it does not depend on are empty.
    """

    model_confidence: str | None
    model_answer: str | None
    conditions: list[str]
    """On the user's columns."""
    human_lead: tuple[float, float] | None
    """The range of the person's expected accuracy less the model's confidence."""
    stronger: Literal["model", "human"]
    n_items: int
    n_votes: int
    model_error: Interval
    human_error: Interval
    regret: Interval
    """The mistakes that following the better one would avoid, as a share of all items."""


class BoundaryItem(Stored):
    item: str
    goes_to: Literal["model", "human"]
    """Who is taken to be better while the hidden columns are not seen."""
    model_confidence: float
    human_accuracy: float
    expected_gain: float
    """The mistakes that seeing them is expected to avoid on this item."""


class Boundary(Stored):
    """The items on which collecting the hidden columns would pay, best first."""

    n_items: int
    share: float
    gain: Interval
    """What collecting them for just these items avoids, out of sample, as a share of all items."""
    items: list[BoundaryItem]
    """Fewer than `n_items` where those are very many."""


@dataclass(frozen=True)
class DelegationLoss(TeamFinding):
    """The effect is the wrong answers that a rule which also looks at `columns` avoids."""

    columns: list[str]
    effect_by_confidence: Interval | None
    reversals: list[Reversal]


@dataclass(frozen=True)
class RejectorRegret(DelegationLoss):
    """From the columns that are known before a review."""

    missing_features: list[str]
    """The columns that the team does not take as features: those that the reversals lie in, or else all."""


@dataclass(frozen=True)
class HiddenColumnsCost(DelegationLoss):
    """From the columns that only the person sees."""

    boundary: Boundary | None


# Finer rules than the rejector's.


@dataclass(frozen=True)
class RejectorView:
    """What a rejector knows of some items, and what it might have known."""

    rho: Floats
    confidence: Floats
    factors: Factors
    """The first holds bands of the margin; the last `n_hidden` are seen only by the person."""
    n_hidden: int

    @classmethod
    def of(cls, rho: Floats, confidence: Floats, visible: Sequence[Ints], hidden: Sequence[Ints]) -> "RejectorView":
        margins = bands(log_odds(rho) - log_odds(confidence), 6)
        return cls(rho, confidence, Factors.of(margins, *visible, *hidden), len(hidden))

    def __getitem__(self, rows: Ints) -> "RejectorView":
        return RejectorView(self.rho[rows], self.confidence[rows], self.factors[rows], self.n_hidden)

    @property
    def margin(self) -> Floats:
        """Above 0, the person is taken to be better."""
        return log_odds(self.rho) - log_odds(self.confidence)

    @property
    def n_visible(self) -> int:
        return len(self.factors.sizes) - self.n_hidden


@dataclass(frozen=True)
class Switch:
    """The votes in one cell on which a rule that was learned elsewhere overrules the rejector, and rightly."""

    term: Interaction
    rows: Ints
    to_human: bool
    gain: Interval
    """As a share of all items."""


class FinerRules:
    """Learns two rules that are finer than the rejector: one from the visible columns, and one from the hidden too.

    With `by_confidence`, the model is scored by its confidence, as in Eqs. 3, 5 and 7, and not by its answers.
    """

    def __init__(self, trials: VoteTrials, view: RejectorView, seed: int, *, by_confidence: bool = False) -> None:
        self._trials, self._view, self._folds = trials, view, trials.folds(seed)
        model = trials.model_confidence if by_confidence else trials.model_answer == trials.y
        self._lead: Floats = (trials.vote == trials.y) * 1.0 - model
        self._finer: list[CellEffects] = []
        self._informed: list[CellEffects] = []
        wins, stakes, margin = (self._lead > 0) * 1.0, trials.weights * np.abs(self._lead), view.margin
        for fold in range(FOLDS):
            rows = np.flatnonzero(self._folds != fold)
            self._learn(CellEffectLearner(wins, margin, stakes, trials.clusters, view.factors, rows))
        self._defers: Bools = margin > 0
        self._finer_defers, self._informed_defers = (
            margin + out_of_fold(learned, view.factors, self._folds) > 0 for learned in (self._finer, self._informed)
        )

    def _learn(self, learner: CellEffectLearner) -> None:
        factors, n_visible = self._view.factors, self._view.n_visible
        visible: list[Interaction] = [(column,) for column in range(n_visible)]
        hidden: list[Interaction] = [(column,) for column in range(n_visible, len(factors.sizes))]

        def joined(pairs: Sequence[tuple[Interaction, Interaction]]) -> list[Interaction]:
            terms = (tuple(sorted(one + other)) for one, other in pairs)
            return [term for term in terms if factors.n_cells(term) <= _MOST_CELLS]

        leading = learner.ranked(visible)[:_MOST_PAIRED]
        finer = informed = learner.refine(visible + joined(list(combinations(leading, 2))))
        self._finer.append(finer)
        if hidden:
            telling = learner.ranked(hidden, finer)[:_MOST_PAIRED]
            informed = learner.refine(hidden + joined([*product(telling, leading), *combinations(telling, 2)]), finer)
        self._informed.append(informed)

    def regret(self) -> Effect:
        """What the rejector loses against one that tells the visible columns apart (Thm 4.1, Eq. 7)."""
        return self._loss(self._gains(self._defers, self._finer_defers))

    def excess_risk(self, within: Bools | bool = True) -> Effect:
        """What that finer one loses against one that also sees the hidden columns (Cor. 4.2), on some votes."""
        return self._loss(self._gains(self._finer_defers, self._informed_defers) * within)

    def visible_switches(self) -> list[Switch]:
        return self._switches(self._defers, self._finer_defers, self._finer)

    def hidden_switches(self) -> list[Switch]:
        further = [
            CellEffects(more.steps[len(less.steps) :]) for less, more in zip(self._finer, self._informed, strict=True)
        ]
        return self._switches(self._finer_defers, self._informed_defers, further)

    def _gains(self, before: Bools, after: Bools) -> Floats:
        return np.asarray((after * 1.0 - before) * self._lead)

    def _loss(self, gains: Floats) -> Effect:
        size = at_least_zero(self._trials.effect(gains))
        return Effect(size, size.low > 0 and self._trials.is_clear(gains, _ERRORS))

    def _switches(self, before: Bools, after: Bools, learned: list[CellEffects]) -> list[Switch]:
        """The cells are those of the term that most folds learned first. Bonferroni's rule allows for their number."""
        firsts, changed = [each.steps[0][0] for each in learned if each.steps], np.flatnonzero(before != after)
        if not len(changed):
            return []
        term, trials, gains = max(firsts, key=firsts.count), self._trials, self._gains(before, after)
        cells = np.unique(2 * self._view.factors.cells(term)[changed] + after[changed], return_inverse=True)[1]
        errors, sums = (
            max(_ERRORS, float(ndtri(1 - 0.025 / (cells.max() + 1)))),
            totals(cells, (gains * trials.weights)[changed]),
        )
        members, found = rows_by_code(cells), list[Switch]()
        for rows in (changed[members[cell]] for cell in np.argsort(-sums.round(9), kind="stable")[:_MOST_SWITCHES]):
            own = np.zeros(len(gains))
            own[rows] = gains[rows]
            gain = trials.effect(own)
            if gain.low > 0 and is_clear_gain(gains[rows], trials.weights[rows], trials.clusters[rows], errors):
                found.append(Switch(term, rows, bool(after[rows[0]]), gain))
        return found

    def worth_of_looking(self, items: RejectorView, folds: Ints, seed: int) -> tuple[Floats, Bools]:
        """The mistakes that seeing each item's hidden columns is expected to save, and whether it is deferred now.

        An item's own hidden values are not used. It borrows in turn those of random tried items in its band of the
        margin. `folds` says which fold's rules may be used on each item.
        """
        trials, own, rng = self._trials, self._view, np.random.default_rng(seed)
        worth, defers = np.zeros(len(folds)), np.zeros(len(folds), bool)
        scale = trials.mean(np.abs(self._lead)) / max(trials.mean(_decisive(own)), 1e-12)
        for band, members in enumerate(rows_by_code(items.factors.codes[_MARGIN])):
            chances = trials.weights * np.where(own.factors.codes[_MARGIN] == band, 1, 1e-9)
            donors = rng.choice(len(trials), (1, _DONORS), p=chances / chances.sum())
            borrowed = [column[donors] for column in own.factors.codes[own.n_visible :]]
            for fold, in_fold in enumerate(rows_by_code(folds[members])):
                for block in blocks(len(in_fold), _DONORS):
                    rows = members[in_fold[block]]
                    saved, defers[rows] = self._if_seen(items[rows], borrowed, fold)
                    worth[rows] = scale * saved
        return worth, defers

    def _if_seen(self, items: RejectorView, borrowed: list[Ints], fold: int) -> tuple[Floats, Bools]:
        seen = [column[:, None] for column in items.factors.codes[: items.n_visible]]
        factors, shape = Factors([*seen, *borrowed], items.factors.sizes), (len(items.rho), _DONORS)
        margins = np.broadcast_to(items.margin[:, None], shape).copy()
        for term, table in self._informed[fold].steps:
            margins += table[factors.cells(term)]
        leads = np.tanh(margins / 2) * _decisive(items)[:, None]
        saved = leads.clip(min=0).mean(axis=1) - leads.mean(axis=1).clip(min=0)
        return saved, items.margin + self._finer[fold].at(items.factors) > 0


def _decisive(view: RejectorView) -> Floats:
    """The chance that exactly one member is right, were they independent."""
    return view.rho * (1 - view.confidence) + view.confidence * (1 - view.rho)


# The findings, on a log.


@dataclass(frozen=True)
class Expectations:
    """What the team expects of each item before anybody votes."""

    rho: Floats
    confidence: Floats
    answer: Ints

    @classmethod
    def of_votes(cls, trials: VoteTrials) -> "Expectations":
        return cls(trials.rho, trials.model_confidence, trials.model_answer)

    @classmethod
    def of_batches(cls, batches: Sequence[HeldOut], items: Ints) -> "Expectations":
        """In the order of the log, all of whose items the batches hold."""
        views = ((batch.team, batch.prior[rows]) for batch in batches for rows in blocks(*batch.prior.probs.shape))
        parts = [(team.rho(view), view.probs.max(axis=1), view.probs.argmax(axis=1)) for team, view in views]
        order = np.argsort(items)
        rho, confidence, answer = (np.concatenate(part)[order] for part in zip(*parts, strict=True))
        return cls(rho, confidence, answer)


class DelegationCheck:
    """Checks Eq. 4's rule. `expected` and the groupings have the same rows, and `rows` gives each vote's."""

    def __init__(
        self,
        trials: VoteTrials,
        rows: Ints,
        expected: Expectations,
        classes: Sequence[str],
        visible: Sequence[Grouping],
        hidden: Sequence[Grouping],
        seed: int,
    ) -> None:
        self._trials, self._rows, self._seed, self._hidden = trials, rows, seed, hidden
        own = [
            number_grouping("confidence", expected.confidence, 5, percent),
            _answers(expected.answer, classes),
        ]
        self._visible, self._groupings = visible, dict(enumerate([*own, *visible, *hidden], _CONFIDENCE))
        seen, unseen = ([each.codes for each in part] for part in ([*own, *visible], hidden))
        self._view = RejectorView.of(expected.rho, expected.confidence, seen, unseen)
        self._rules = FinerRules(trials, self._view[rows], seed)
        answers = np.where(trials.rho > trials.model_confidence, trials.vote, trials.model_answer)
        self._least = _NEGLIGIBLE * trials.mean(answers != trials.y)

    @cached_property
    def _by_confidence(self) -> FinerRules:
        return FinerRules(self._trials, self._view[self._rows], self._seed, by_confidence=True)

    def regret(self, used: set[str], *, always_in_full: bool = True) -> RejectorRegret:
        """`used` names the team's features. Scoring by confidence takes a second fit, which a plan skips if it can."""
        loss = self._rules.regret()
        matters = loss.reaches(self._least)
        switches = self._rules.visible_switches() if matters else []
        columns = {at: each.name for at, each in enumerate(self._visible, _FIRST_COLUMN)}
        unused = [at for at, name in columns.items() if name not in used]
        blamed = [at for at in unused if any(at in switch.term for switch in switches)]
        return RejectorRegret(
            effect=loss.size,
            matters=matters,
            n_items=self._trials.n_items,
            n_votes=len(self._trials),
            columns=list(columns.values()),
            effect_by_confidence=self._by_confidence.regret().size if matters or always_in_full else None,
            reversals=[self._reversal(switch) for switch in switches],
            missing_features=[columns[at] for at in blamed or unused],
        )

    def hidden_cost(self, log: ReviewLog) -> HiddenColumnsCost:
        """The rows must be those of the whole log."""
        loss = self._rules.excess_risk()
        matters = loss.reaches(self._least)
        return HiddenColumnsCost(
            effect=loss.size,
            matters=matters,
            n_items=self._trials.n_items,
            n_votes=len(self._trials),
            columns=[each.name for each in self._hidden],
            effect_by_confidence=self._by_confidence.excess_risk().size,
            reversals=[self._reversal(switch) for switch in self._rules.hidden_switches()] if matters else [],
            boundary=self._boundary(log) if matters else None,
        )

    def _reversal(self, switch: Switch) -> Reversal:
        trials, rows = self._trials, switch.rows
        sample, weights, first = ClusterSample(trials.clusters[rows]), trials.weights[rows], self._rows[rows[0]]
        leads = (trials.rho - trials.model_confidence)[rows]
        columns = [self._groupings[at] for at in switch.term if at >= _FIRST_COLUMN]

        def error(answers: Ints) -> Interval:
            return sample.weighted_mean((answers != trials.y)[rows] * 1.0, weights, 0, 1).clipped(0, 1)

        def label(at: int) -> str | None:
            return self._groupings[at].labels[self._groupings[at].codes[first]] if at in switch.term else None

        return Reversal(
            model_confidence=label(_CONFIDENCE),
            model_answer=label(_ANSWER),
            conditions=[each.condition(each.codes[first]) for each in columns],
            human_lead=(float(leads.min()), float(leads.max())) if _MARGIN in switch.term else None,
            stronger="human" if switch.to_human else "model",
            n_items=len(np.unique(trials.item[rows])),
            n_votes=len(rows),
            model_error=error(trials.model_answer),
            human_error=error(trials.vote),
            regret=switch.gain,
        )

    def _boundary(self, log: ReviewLog) -> Boundary:
        fold_of = np.arange(log.clusters.max() + 1) % FOLDS
        fold_of[log.clusters[self._rows]] = self._trials.folds(self._seed)
        worth, defers = self._rules.worth_of_looking(self._view, fold_of[log.clusters], self._seed)
        worth = worth.round(9)
        order = np.argsort(-worth, kind="stable")
        last = np.cumsum(worth[order]).searchsorted(_WORTH_LISTING * worth.sum())
        listed: Bools = (worth >= worth[order[last]]) & (worth > 0)
        shown = order[: min(int(listed.sum()), _MOST_LISTED)]
        items = [
            BoundaryItem(
                item=name,
                goes_to="human" if defers[at] else "model",
                model_confidence=self._view.confidence[at],
                human_accuracy=self._view.rho[at],
                expected_gain=worth[at],
            )
            for name, at in zip(log.items.names(shown), shown, strict=True)
        ]
        gain = self._rules.excess_risk(listed[self._rows]).size
        return Boundary(n_items=int(listed.sum()), share=float(listed.mean()), gain=gain, items=items)


def _answers(answer: Ints, classes: Sequence[str]) -> Grouping:
    codes = common_answers(answer)
    labels = [REST] * (int(codes.max()) + 1)
    for k, first in zip(*np.unique(answer, return_index=True), strict=True):
        if (answer[codes == codes[first]] == k).all():
            labels[codes[first]] = classes[k]
    return Grouping("answer", labels, codes)
