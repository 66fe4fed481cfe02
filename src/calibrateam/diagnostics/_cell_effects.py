"""Learning in which cells a forecast's log odds are off, so that other rows can confirm it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from .._base.arrays import Floats, Ints
from ..stats._bins import totals

Interaction: TypeAlias = tuple[int, ...]
"""A term of the model: the factors whose intersections are its cells."""

_PRIOR_SDS = np.array([0.05, 0.15, 0.4, 1.0, 2.0])[:, None]
_MOST_STEPS = 8
_LARGEST_STEP = 2.0
_LEAST_EVIDENCE = 1.5


@dataclass(frozen=True)
class Factors:
    """Ways of sorting the same rows, each as codes from 0 and below its size."""

    codes: Sequence[Ints]
    sizes: Sequence[int]

    @classmethod
    def of(cls, *codes: Ints) -> "Factors":
        return cls(codes, [int(factor.max()) + 1 for factor in codes])

    def __getitem__(self, rows: Ints) -> "Factors":
        return Factors([factor[rows] for factor in self.codes], self.sizes)

    def cells(self, term: Interaction) -> Ints:
        cells = self.codes[term[0]]
        for factor in term[1:]:
            cells = cells * self.sizes[factor] + self.codes[factor]
        return cells

    def n_cells(self, term: Interaction) -> int:
        return int(np.prod([self.sizes[factor] for factor in term], dtype=np.float64))


@dataclass(frozen=True)
class CellEffects:
    """A sum of tables, each with an entry for every cell of a term."""

    steps: tuple[tuple[Interaction, Floats], ...] = ()

    def at(self, factors: Factors) -> Floats:
        return sum((table[factors.cells(term)] for term, table in self.steps), np.zeros(len(factors.codes[0])))


class CellEffectLearner:
    """Corrects the log odds `offset` of an outcome, a term at a time.

    Each step takes the term whose cells have the most marginal likelihood under normally distributed effects, and adds
    their posterior means (empirical Bayes). Noise is measured by cluster. After the first step, one is taken only
    where the evidence outweighs the number of terms.
    """

    def __init__(
        self, outcome: Floats, offset: Floats, weights: Floats, clusters: Ints, factors: Factors, rows: Ints
    ) -> None:
        rows = rows[weights[rows] > 0]
        self._outcome, self._offset, self._weights = outcome[rows], offset[rows], weights[rows]
        self._clusters, self._factors = clusters[rows], factors[rows]

    def refine(self, terms: Sequence[Interaction], start: CellEffects | None = None) -> CellEffects:
        start = start or CellEffects()
        if not len(self._outcome):
            return start
        steps, logits = list(start.steps), self._offset + start.at(self._factors)
        cells = [self._factors.cells(term) for term in terms]
        for step in range(_MOST_STEPS):
            derivatives = self._score_and_information(logits)
            tries = [
                _posterior_effects(each, *derivatives, self._factors.n_cells(term))
                for term, each in zip(terms, cells, strict=True)
            ]
            best = int(np.argmax([round(evidence, 6) for evidence, _ in tries]))
            if step and tries[best][0] < _LEAST_EVIDENCE + np.log(len(terms)):
                break
            steps.append((terms[best], tries[best][1]))
            logits = logits + tries[best][1][cells[best]]
        return CellEffects(tuple(steps))

    def ranked(self, terms: Sequence[Interaction], start: CellEffects | None = None) -> list[Interaction]:
        """The terms, from the most telling to the least."""
        if not len(self._outcome):
            return list(terms)
        derivatives = self._score_and_information(self._offset + (start or CellEffects()).at(self._factors))
        return sorted(
            terms,
            key=lambda term: (
                -round(_posterior_effects(self._factors.cells(term), *derivatives, self._factors.n_cells(term))[0], 6)
            ),
        )

    def _score_and_information(self, logits: Floats) -> tuple[Floats, Floats]:
        """Each row's score and information, in units of independent rows."""
        chance = expit(logits)
        scores, information = self._weights * (self._outcome - chance), self._weights * chance * (1 - chance) + 1e-12
        noise = max(np.square(totals(self._clusters, scores)).sum(), self._weights @ information) / information.sum()
        return scores / noise, information / noise


def _posterior_effects(cells: Ints, scores: Floats, information: Floats, n_cells: int) -> tuple[float, Floats]:
    """The log Bayes factor for the cells having effects, and those effects, under the prior that is best supported.

    With a cell's score U and information I, a prior N(0, s²) and the log likelihood taken as quadratic, the effect is
    b = U / (I + 1/s²) and the log Bayes factor is the sum over cells of b U - b² (I + 1/s²) / 2 - log(1 + s² I) / 2.
    """
    score, information = totals(cells, scores, n_cells), totals(cells, information, n_cells)
    seen, table = np.flatnonzero(information), np.zeros(n_cells)
    precision = _PRIOR_SDS**-2 + information[seen]
    effects = (score[seen] / precision).clip(-_LARGEST_STEP, _LARGEST_STEP)
    evidence = (effects * (score[seen] - effects * precision / 2) - np.log(precision * _PRIOR_SDS**2) / 2).sum(axis=1)
    table[seen] = effects[evidence.argmax()]
    return float(evidence.max()), table


def out_of_fold(by_fold: Sequence[CellEffects], factors: Factors, folds: Ints) -> Floats:
    """Each row's correction to the log odds, by what was learned without its fold."""
    shifts = np.zeros(len(folds))
    for fold, learned in enumerate(by_fold):
        rows = np.flatnonzero(folds == fold)
        shifts[rows] = learned.at(factors[rows])
    return shifts
