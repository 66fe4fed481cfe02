"""The diagnoses of handing an item to whichever member is better."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._base.arrays import Bools, Floats, Ints
from ..._base.errors import quote
from ..._base.words import counted, joined, percent, points, share
from ...data import ReviewLog
from ...diagnostics._groupings import REST, Grouping, number_grouping
from ...diagnostics._judged import FOLDS, Judged
from ...diagnostics._partitions import common_answers
from ...diagnostics._regret import Loss, RejectorCheck, Routing, Switch
from ...evaluation._tallies import HeldOut
from ...report._figures import in_full
from ...stats._intervals import Interval, Sample
from ...stats._softmax import blocks
from ._summary import Boundary, BoundaryItem, Diagnosis, Reversal

MOST_LISTED = 10_000
_WORTH_LISTING = 0.9
"""The list holds the items with this share of all that the hidden columns are expected to gain."""
_NEGLIGIBLE = 0.02
"""As a share of the rejector's mistakes."""


@dataclass(frozen=True)
class Expected:
    """What the team expects of each item before anybody votes."""

    rho: Floats
    confidence: Floats
    answer: Ints

    @classmethod
    def of_votes(cls, judged: Judged) -> "Expected":
        return cls(judged.rho, judged.model_confidence, judged.model_answer)

    @classmethod
    def of_batches(cls, batches: Sequence[HeldOut], items: Ints) -> "Expected":
        """In the order of the log, all of whose items the batches hold."""
        views = ((batch.team, batch.view[rows]) for batch in batches for rows in blocks(*batch.view.probs.shape))
        parts = [(team.rho(view), view.probs.max(axis=1), view.probs.argmax(axis=1)) for team, view in views]
        order = np.argsort(items)
        rho, confidence, answer = (np.concatenate(part)[order] for part in zip(*parts, strict=True))
        return cls(rho, confidence, answer)


class Delegation:
    """Checks Eq. 4's rule. `expected` and the groupings have the same rows, and `rows` gives each vote's."""

    def __init__(
        self,
        judged: Judged,
        rows: Ints,
        expected: Expected,
        classes: Sequence[str],
        visible: Sequence[Grouping],
        hidden: Sequence[Grouping],
        seed: int,
    ) -> None:
        self._judged, self._rows, self._seed, self._hidden = judged, rows, seed, hidden
        own = [
            number_grouping("the model's confidence", expected.confidence, 5, percent),
            _answers(expected.answer, classes),
        ]
        self._named, self._groupings = visible, [*own, *visible, *hidden]
        seen, unseen = ([each.codes for each in part] for part in ([*own, *visible], hidden))
        self._routing = Routing.of(expected.rho, expected.confidence, seen, unseen)
        self._check = RejectorCheck(judged, self._routing[rows], seed)
        answers = np.where(judged.rho > judged.model_confidence, judged.vote, judged.model_answer)
        self._least = _NEGLIGIBLE * judged.mean(answers != judged.y)

    @cached_property
    def _by_confidence(self) -> RejectorCheck:
        return RejectorCheck(self._judged, self._routing[self._rows], self._seed, by_confidence=True)

    def _matters(self, loss: Loss) -> bool:
        return loss.clear and loss.size.estimate >= self._least

    def rejector(self, used: set[str], *, always_in_full: bool = True) -> Diagnosis:
        loss = self._check.regret()
        matters = self._matters(loss)
        switches = self._check.visible_switches() if matters else []
        reversals = [self._reversal(switch) for switch in switches]
        unused = [each for each in self._named if each.name not in used]
        blamed = [
            each for each in unused if any(self._groupings[at - 1] is each for s in switches for at in s.cut if at)
        ]
        if not matters:
            advice = "Nothing needs doing, unless another column, known before a review, may tell who is better."
        elif blamed or unused:
            advice = f"Give {_names(blamed or unused)} to plan with --features, so that it can route by who is better."
        else:
            advice = "Plan again on more, or more recent, votes, and collect them with apply --explore."
        looked_at = joined(["the model's scores", *([_names(self._named)] if self._named else [])])
        finding = (
            f"Against the rule that hands each item to whoever seems better, a finer one that looks at {looked_at} "
            f"avoids {in_full(loss.size, points, ' points')} of wrong answers, on items that it was not learned from."
        )
        return Diagnosis(
            topic="rejector",
            question="Does each item go to whoever is better at it?",
            answer="No: a finer rule does better" if matters else "No fault found",
            matters=matters,
            measure="Avoidable wrong answers",
            effect=loss.size,
            n_items=self._judged.n_items,
            n_votes=len(self._judged),
            finding=finding,
            advice=advice,
            effect_by_confidence=self._by_confidence.regret().size if matters or always_in_full else None,
            reversals=reversals,
        )

    def hidden(self, log: ReviewLog) -> Diagnosis:
        """The rows must be those of the whole log."""
        loss, names = self._check.excess_risk(), _names(self._hidden)
        matters = self._matters(loss)
        boundary = self._boundary(log) if matters else None
        finding = (
            f"A rule that could see {names} when it chooses who decides would avoid a further "
            f"{in_full(loss.size, points, ' points')} of wrong answers."
        )
        advice = f"There is no sign that collecting {names} would improve the routing."
        if boundary is not None:
            finding += (
                f" Seeing it for only the {counted(boundary.n_items, 'item')} ({share(boundary.share)}) near the "
                f"point where the better member changes would avoid {in_full(boundary.gain, points, ' points')}."
            )
            advice = f"Collect {names} before routing, at least for the listed items, or merge votes instead."
        return Diagnosis(
            topic="hidden",
            question="Does it cost anything that only the person sees some columns?",
            answer="Yes: it misroutes" if matters else "No fault found",
            matters=matters,
            measure="Avoidable wrong answers",
            effect=loss.size,
            n_items=self._judged.n_items,
            n_votes=len(self._judged),
            finding=finding,
            advice=advice,
            effect_by_confidence=self._by_confidence.excess_risk().size,
            reversals=[self._reversal(switch) for switch in self._check.hidden_switches()] if matters else [],
            boundary=boundary,
        )

    def _reversal(self, switch: Switch) -> Reversal:
        judged, rows = self._judged, switch.rows
        sample, weights, first = Sample(judged.clusters[rows]), judged.weights[rows], self._rows[rows[0]]

        def error(answers: Ints) -> Interval:
            return sample.weighted_mean((answers != judged.y)[rows] * 1.0, weights, 0, 1).clipped(0, 1)

        parts = [each.condition(each.codes[first]) for each in (self._groupings[at - 1] for at in switch.cut if at)]
        if 0 in switch.cut:
            leads = (judged.rho - judged.model_confidence)[rows]
            ends = dict.fromkeys(points(float(end)) for end in (leads.min(), leads.max()))
            parts.append(f"the person's expected lead is {' to '.join(ends)} points")
        return Reversal(
            cell=" and ".join(parts),
            stronger="human" if switch.to_human else "model",
            n_items=len(np.unique(judged.item[rows])),
            n_votes=len(rows),
            model_error=error(judged.model_answer),
            human_error=error(judged.vote),
            regret=switch.gain,
        )

    def _boundary(self, log: ReviewLog) -> Boundary:
        fold_of = np.arange(log.clusters.max() + 1) % FOLDS
        fold_of[log.clusters[self._rows]] = self._judged.folds(self._seed)
        worth, defers = self._check.worth_of_looking(self._routing, fold_of[log.clusters], self._seed)
        worth = worth.round(9)
        order = np.argsort(-worth, kind="stable")
        last = np.cumsum(worth[order]).searchsorted(_WORTH_LISTING * worth.sum())
        listed: Bools = (worth >= worth[order[last]]) & (worth > 0)
        shown = order[: min(int(listed.sum()), MOST_LISTED)]
        items = [
            BoundaryItem(
                item=name,
                goes_to="human" if defers[at] else "model",
                model_confidence=self._routing.confidence[at],
                human_accuracy=self._routing.rho[at],
                expected_gain=worth[at],
            )
            for name, at in zip(log.items.names(shown), shown, strict=True)
        ]
        gain = self._check.excess_risk(listed[self._rows]).size
        return Boundary(n_items=int(listed.sum()), share=float(listed.mean()), gain=gain, items=items)


def _answers(answer: Ints, classes: Sequence[str]) -> Grouping:
    codes = common_answers(answer)
    labels = [REST] * (int(codes.max()) + 1)
    for k, first in zip(*np.unique(answer, return_index=True), strict=True):
        if (answer[codes == codes[first]] == k).all():
            labels[codes[first]] = classes[k]
    return Grouping("the model's answer", labels, codes)


def _names(groupings: Sequence[Grouping]) -> str:
    names = [quote(each.name) for each in groupings]
    return joined(names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more columns"])
