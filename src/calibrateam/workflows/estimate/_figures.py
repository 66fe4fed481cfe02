"""From the sums of some groups to their figures, and to the signs that those should not be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from ..._base.arrays import Bools, Floats
from ...monitoring import _metrics
from ...monitoring._cells import FALSE_ALARMS, differs, outside
from ...monitoring._metrics import RATIOS, Figures
from ...monitoring._outlook import RIGHT, n_outcomes, products
from ...monitoring._reweighting import Lesson, swing
from ...monitoring._sums import Sums
from ...monitoring._totals import Totals, corrected, filled_in, label_free
from ...teaming._sampling import FEWEST_TRUTHS
from ._reference import Reference
from ._tally import REVIEWED, REVIEWS, TO_ASK, Estimator, Unpacked

_FEWEST_ALIKE = 100


def has_costs(estimator: Estimator) -> bool:
    """Whether an item's cost is more than whether its answer is wrong."""
    policy = estimator.policy
    staked = estimator.wanted.stake is not None or (policy is not None and bool(policy.stake or policy.review_cost))
    return staked or estimator.costs.matrix is not None


def knows_mistakes(estimator: Estimator) -> bool:
    """Whether anything says which class an item has when the model's top class is wrong."""
    return estimator.form != "top" or estimator.policy is not None or estimator.grid is not None


def is_uneven(chunks: Sequence[Sums], whole: Sums) -> bool:
    """Whether the items with a truth, weighted, lie in other chunks than the items that they would stand for."""
    odds = np.array([each.odds[0, 0] for each in chunks])
    others = np.array([each.items[0, 0] - each.truths[0, 0] for each in chunks])
    if len(chunks) == 1 or not odds.any() or not others.any():
        return False
    size, known_size = (each[0] for each in whole.cluster_sizes())
    sizes = odds.sum() ** 2 / whole.odds_squared[0] / known_size
    return bool(differs(odds[None], sizes, others, others.sum() / size[0], FALSE_ALARMS, ordered=True)[0])


@dataclass(frozen=True)
class Findings:
    """What is known of some groups. Each array has an entry for each."""

    estimator: Estimator
    reference: Reference | None
    parts: Unpacked
    uneven: bool = False
    """Whether these span chunks of which some have much more truth than others, as when truth comes late."""

    @property
    def items(self) -> Floats:
        return self.parts.sums.items[:, 0]

    @property
    def truths(self) -> Floats:
        return self.parts.sums.truths[:, 0]

    @cached_property
    def is_corrected(self) -> Bools:
        """Too few truths would only add noise, and those that were sure to arrive say nothing of other items."""
        telling = (self.parts.sums.odds[:, 0] > 0) | (self.truths == self.items) | self.uneven
        return np.asarray(telling & (self.truths >= np.minimum(FEWEST_TRUTHS, self.items / 2)))

    @cached_property
    def is_realised(self) -> Bools:
        return np.asarray((self.truths == self.items) & (self.parts.counts[:, TO_ASK] == 0))

    @cached_property
    def free(self) -> dict[str, Figures]:
        """The label-free figures. Those of single classes are under the metric's name and "_by_class"."""
        return self._without_guesses(self._figures(self._expected))

    @cached_property
    def informed(self) -> dict[str, Figures]:
        """The figures with the truth that has arrived, however little."""
        if self.uneven:
            return self._without_guesses(self._figures(filled_in(self.parts.sums, self._expected)))
        noise, known_noise = map(products, self._dependence)
        return self._figures(corrected(self.parts.sums, noise, known_noise, self._lesson.spread))

    def confusion(self, cells: Sums) -> tuple[Figures, Figures]:
        """For a single group: each cell's share of the items, label-free and informed, as (actions, classes)."""
        sums, (n_actions, k) = self.parts.sums, cells.means.shape
        flat = Sums(*(each.reshape(1, -1) for each in cells.arrays()))
        names = ("items", "truths", "odds", "odds_squared", "stake")
        flat = replace(flat, **{name: getattr(sums, name) for name in names})
        bias, doubt = np.zeros((2, 1, n_actions * k))
        if self.reference is not None:
            bias, doubt = (each.reshape(1, -1) for each in self.reference.evidence.confusion(self._counts[0][0]))
        noise, known_noise = (each[:, -1:] ** 2 for each in self._dependence)
        expected = label_free(flat, noise, bias, doubt, self._lesson.grain)
        free = _metrics.shares(expected)
        informed = _metrics.shares(
            filled_in(flat, expected) if self.uneven else corrected(flat, noise, known_noise, doubt)
        )
        if not knows_mistakes(self.estimator):
            own = self.estimator.costs.answer == np.arange(n_actions)[:, None]
            free = replace(free, value=np.where(own.ravel(), free.value, np.nan))
            informed = replace(informed, value=np.where(own.ravel() | (not self.uneven), informed.value, np.nan))
        free, informed = (Figures(f.value.reshape(-1, k), f.variance.reshape(-1, k)) for f in (free, informed))
        return free, informed

    def contradicted(self, n_tests: int) -> dict[str, Bools]:
        """For each metric: whether truth and label-free figure lie further apart than chance explains."""
        names = ["accuracy", *["cost"] * has_costs(self.estimator)]
        names += ["precision", "recall"] * (self.estimator.positive is not None)
        limit = -ndtri(FALSE_ALARMS / 2 / len(names) / n_tests)
        return {name: (self.truths > 0) & self.informed[name].differs(self.free[name], limit) for name in names}

    def shifted(self, n_tests: int) -> tuple[Bools, Bools]:
        """Whether the confidences, and the top classes, are spread otherwise than in the reference."""
        grid, reference = self.estimator.grid, self.reference
        if grid is None or reference is None:
            return np.zeros(len(self.items), bool), np.zeros(len(self.items), bool)
        level = FALSE_ALARMS / 2 / n_tests
        confidence, top = (
            differs(
                self.parts.cells[:, run],
                self.effective_items,
                reference.usual[run],
                reference.usual_size,
                level,
                ordered=rises,
            )
            for run, rises in zip(grid.runs[-2:], (True, False), strict=True)
        )
        return confidence, top

    def strange(self, n_tests: int) -> Floats:
        """(groups, features): the share of items beyond the reference, where that is notable."""
        grid, reference = self.estimator.grid, self.reference
        if grid is None or reference is None or not grid.n_features:
            return np.zeros((len(self.items), 0))
        level = FALSE_ALARMS / n_tests / grid.n_features
        shares = [
            outside(
                self.parts.cells[:, run], self.effective_items, reference.usual[run], reference.usual_size, rare, level
            )
            for run, rare in zip(grid.feature_runs, reference.rare, strict=True)
        ]
        return np.column_stack(shares)

    @property
    def thin(self) -> Bools:
        """Whether only a corner of the reference resembles the items, though they are many enough to tell."""
        most = 0 if self.reference is None else min(_FEWEST_ALIKE, self.reference.n_truths / 10)
        return np.asarray(self._lesson.size < np.minimum(most, self.effective_items / 10))

    @property
    def lopsided(self) -> Bools:
        """Whether the items with a truth, weighted, are clearly easier or harder than the others."""
        sums, others = self.parts.sums, self.items - self.truths
        odds, due = np.maximum(sums.odds[:, 0], 1e-300), sums.means[:, RIGHT] / self.items
        if_even = sums.odds_right[:, 0] / odds
        rest = (sums.means[:, RIGHT] - sums.known_right[:, 0]) / np.maximum(others, 1)
        spread = np.maximum(due * (1 - due) - sums.spread[:, RIGHT] / self.items, 0) * self._cluster_sizes[1][:, 0]
        error = np.sqrt(spread * (sums.odds_squared[:, 0] / odds / odds + 1 / np.maximum(others, 1)))
        return np.asarray(
            self.is_corrected
            & (others > 0)
            & (not self.uneven)
            & (np.abs(if_even - rest) > np.maximum(4 * error, 0.02))
        )

    @cached_property
    def _expected(self) -> Totals:
        lesson, noise = self._lesson, products(self._dependence[0] * self._noise)
        return label_free(self.parts.sums, noise, lesson.bias, lesson.spread, lesson.grain)

    def _without_guesses(self, figures: dict[str, Figures]) -> dict[str, Figures]:
        unknown = ("recall", "f1") + ("cost", "total_cost") * (self.estimator.costs.matrix is not None)
        guessed = [] if knows_mistakes(self.estimator) else [name for name in figures if name.startswith(unknown)]
        return figures | {name: replace(figures[name], value=figures[name].value * np.nan) for name in guessed}

    @cached_property
    def _cluster_sizes(self) -> tuple[Floats, Floats]:
        return self.parts.sums.cluster_sizes()

    @property
    def effective_items(self) -> Floats:
        """How many independent items each group is worth at the least, if those of a cluster were all alike."""
        return np.asarray(self.items / self._cluster_sizes[0][:, 0])

    @cached_property
    def _dependence(self) -> list[Floats]:
        """What clusters multiply each outcome's standard deviation by: among all items, and those with a truth."""
        correlation = None if self.reference is None else self.reference.evidence.correlation
        if correlation is None:
            correlation = np.ones(n_outcomes(self.estimator.costs.n_classes))
        return [np.sqrt(1 + correlation * (size - 1)) for size in self._cluster_sizes]

    @property
    def _noise(self) -> Floats | float:
        return 1.0 if self.reference is None else self.reference.evidence.noise

    @property
    def _counts(self) -> tuple[Floats, Floats]:
        used = slice(0 if self.estimator.grid is None else self.estimator.grid.runs[-3].stop)
        return self.parts.cells[:, used], self.parts.stakes[:, used]

    @cached_property
    def _lesson(self) -> Lesson:
        if self.reference is not None:
            return self.reference.evidence.lesson(*self._counts)
        sums = self.parts.sums
        return Lesson(0 * sums.means, 0 * sums.spread, np.zeros((len(sums.items), 2)), self.items)

    def _figures(self, totals: Totals) -> dict[str, Figures]:
        estimator, counts, positive = self.estimator, self.parts.counts, self.estimator.positive
        right = _metrics.accuracy(totals)
        figures = {"accuracy": right, "error": replace(right, value=1 - right.value)}
        for name in RATIOS:
            each, mean = _metrics.ratio(totals, name)
            figures[name] = mean if positive is None else Figures(each.value[:, positive], each.variance[:, positive])
            figures[f"{name}_by_class"] = each
        if has_costs(estimator):
            price = 0 if estimator.policy is None else estimator.policy.review_cost
            cost = _metrics.cost(totals, swing(estimator.costs), price * (counts[:, REVIEWS] + counts[:, TO_ASK]))
            total = replace(cost, value=cost.value * self.items, variance=cost.variance * self.items**2)
            figures |= {"cost": cost, "total_cost": total}
        if estimator.policy is not None:
            figures["review_share"] = Figures((counts[:, REVIEWED] + counts[:, TO_ASK]) / self.items, 0 * self.items)
        return figures
