"""Votes as evidence about an unknown truth, under a model of the reviewers learned from soft labels."""

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from .._base.arrays import Floats
from .._base.votes import Votes
from ._consensus_tables import Block, cut, distinct, shares_of, summing

# Priors. A spread is in log odds; a worth is the amount of data that weighs as much as the prior.
_TYPICAL_ACCURACY = 0.8
_TYPICAL_SD = 0.5
_SKILL_SD = 0.5
_SKILL_SD_WORTH = 4.0
_EASE_SLOPE = 0.2
_EASE_SLOPE_SD = 0.03
_LEVEL_SD = 0.4
_SPECIALITY_SD = 0.4
_MISSES_WORTH = 20.0
_OWN_MISSES_WORTH = 60.0
_OVERLAP = 0.3
_OVERLAP_WORTH = 1.0

_LEAST_OVERLAP = 0.002
_LARGEST_LOG_ODDS = 12.0


def _shrunk(hits: Floats, tries: Floats, expected: Floats | float, sd: float) -> Floats:
    """A hit rate, under a beta prior with the expected mean and a spread of about `sd` in log odds."""
    worth = 1 / (sd**2 * expected * (1 - expected))
    return np.asarray((hits + worth * expected) / (tries + worth))


def _repeated(misses: Floats) -> Floats:
    """Counts, but 0 up to 1, so that an item's own vote is never the proof that such votes are common."""
    excess = misses - 1
    excess *= 2
    return np.clip(excess, 0, misses, out=misses)


class VoteTerm:
    """P(vote | truth, reviewer, item), fitted a step at a time. Unnamed votes share one last reviewer.

    A reviewer's log odds of being right, above those of a guess, are their `strength` times the item's ease,
    exp(ease_slope * standing), where `standing` says how sure the model is. Classes move those odds for everyone,
    and one confusion matrix says where wrong votes go. A named reviewer departs from both only as far as
    their own votes demand. Those departures are made for a block of reviewers at a time and never kept.
    """

    def __init__(self, votes: Votes, standing: Floats, n_reviewers: int, n_classes: int) -> None:
        n, k = len(standing), n_classes
        shares = shares_of(votes, n, n_reviewers)
        reviewer = np.where(votes.reviewer < 0, n_reviewers, votes.reviewer)
        place = votes.label * n + votes.item
        self.counts = np.asarray(np.bincount(place, shares, n * k), np.float64).reshape(n, k, order="F")
        """(items, classes) opinions."""
        self.opinions = self.counts.sum(axis=1).round(9)
        is_dense = np.count_nonzero(self.counts) > n * k / 20
        self._answers = self.counts.T if is_dense else sparse.csr_array(self.counts.T)
        self._standing = standing

        # Skill and ease are fitted on cells: one reviewer's votes on the items of one standing.
        levels, level = np.unique(standing, return_inverse=True)
        cells, cell = distinct(reviewer * len(levels) + level[votes.item], (n_reviewers + 1) * len(levels))
        self._who, self._where = cells // len(levels), levels[cells % len(levels)]
        self._tries = np.bincount(cell, shares, len(cells))
        self._cells = summing(shares, cell, place, (len(cells), n * k))
        self._by_answer = self._cells.T
        # What an item's pairs of votes weigh in the overlap: once, and once for each other vote.
        weight = np.where(self.opinions > 1, 1 / np.maximum(self.opinions, 1) ** 2, 0)
        self._pair_weights = np.array([weight, weight * (self.opinions - 1)])
        self._pair_weights_by_cell = np.array([self._by_cell(np.tile(each, k)) for each in self._pair_weights])
        self.n_votes = np.bincount(self._who, self._tries, n_reviewers + 1)
        self._blocks = list(cut(Votes(votes.item, votes.label, reviewer), shares, n, n_reviewers + 1, k))

        self._guess = -np.log(k - 1)
        self._typical = float(logit(_TYPICAL_ACCURACY) - self._guess)
        self._skill_sd = _SKILL_SD
        self.strength = np.full(n_reviewers + 1, self._typical)
        self.accuracy = np.full(n_reviewers + 1, _TYPICAL_ACCURACY)
        # With few classes, ease and the sharpness of the scores can stand in for each other, so less is presumed.
        self.ease_slope = self._usual_slope = _EASE_SLOPE * (1 - 1 / k) if len(levels) > 1 else 0.0
        self.overlap = _OVERLAP
        self._class_hits, self._level, self._misses = np.zeros(k), np.zeros(k), np.zeros((k, k))

    @property
    def confusion(self) -> Floats:
        """(truth, vote), over all reviewers and items."""
        return np.asarray(np.diag(self._class_hits) + (1 - self._class_hits)[:, None] * self._misses)

    def discount(self, overlap: float) -> Floats:
        """A column of what each item's opinions are worth, beside independent ones."""
        return np.asarray(1 / (1 + overlap * np.maximum(self.opinions[:, None] - 1, 0)))

    def learn(self, posterior: Floats) -> Floats:
        """Refit to a column-major posterior. Returns each item's log P(vote | truth = k), summed over opinions."""
        hits = self._by_cell(posterior.ravel("F"))
        self._fit_strengths(hits)
        self._fit_confusion(posterior)

        log_misses = np.log(self._misses.T + np.eye(len(self._misses)), order="C")
        # Many blocks would each make their own row-major copy.
        by_block = posterior if len(self._blocks) == 1 else np.ascontiguousarray(posterior)
        total = np.zeros(posterior.shape)
        for block in self._blocks:
            total += block.votes.T @ self._log_likelihoods(block, by_block, log_misses)
        return np.multiply(total, np.exp(self.ease_slope * self._standing)[:, None], order="F")

    def _by_cell(self, values: Floats) -> Floats:
        """Sum a flat, column-major (items, classes) table over each cell's votes."""
        # SciPy returns a scalar where there is one cell.
        return np.asarray(self._cells @ values).reshape(-1)

    def _chances(self) -> tuple[Floats, Floats]:
        ease = np.exp(self.ease_slope * self._where)
        odds = self._guess + ease * self.strength[self._who]
        return expit(np.clip(odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)), ease

    def _fit_strengths(self, hits: Floats) -> None:
        """A Newton step in the strengths with their mean and spread, then one in the slope of ease."""
        size, voted = len(self.strength), self.n_votes > 0
        chance, ease = self._chances()
        score = np.bincount(self._who, ease * (hits - self._tries * chance), size)
        # Taking the larger variance keeps a step from overshooting where the hit rate lies nearer a half.
        seen = hits / self._tries
        variance = np.maximum(chance * (1 - chance), (chance + seen) * (2 - chance - seen) / 4)
        information = np.bincount(self._who, ease**2 * self._tries * variance, size)
        score = score + information * self.strength
        damping = 1 / (1 + information * self._skill_sd**2)
        prior = (logit(_TYPICAL_ACCURACY) - self._guess) / _TYPICAL_SD**2
        self._typical = float((damping @ score + prior) / (damping @ information + _TYPICAL_SD**-2))
        skill = (score - information * self._typical) * damping * self._skill_sd**2
        self.strength = self._typical + skill
        determined = (1 - damping)[voted].sum()
        self._skill_sd = np.sqrt((skill @ skill + _SKILL_SD_WORTH * _SKILL_SD**2) / (determined + _SKILL_SD_WORTH))

        chance, ease = self._chances()
        if self._usual_slope:
            slope = ease * self.strength[self._who] * self._where
            gradient = slope @ (hits - self._tries * chance) - (self.ease_slope - self._usual_slope) / _EASE_SLOPE_SD**2
            curvature = slope**2 @ (self._tries * chance * (1 - chance)) + _EASE_SLOPE_SD**-2
            self.ease_slope += float(np.clip(gradient / curvature, -0.1, 0.1))
        expected = np.bincount(self._who, self._tries * chance, size) / np.where(voted, self.n_votes, 1)
        self.accuracy = np.where(voted, expected, expit(self._guess + self._typical))

    def learn_overlap(self, posterior: Floats) -> None:
        """The correlation between two people being right on one item, beyond skill, ease and class."""
        n, chance = self.opinions, self._chances()[0]
        by_answer = (self._by_answer @ chance).reshape(posterior.shape, order="F")
        expected = by_answer.sum(axis=1)
        weight, others = self._pair_weights
        squares, others_squares = self._pair_weights_by_cell @ chance**2
        surplus = self.counts - expected[:, None]
        by_class = (others @ (posterior * surplus)) ** 2 / ((others * n) @ posterior + 1)
        # The sum over ordered pairs of votes of the product of their surprises, for each possible truth.
        products = np.einsum("nk,nk->n", posterior, surplus**2 - self.counts + 2 * by_answer)
        covariance, variance = weight @ products - squares - by_class.sum(), others @ expected - others_squares
        found = (covariance + _OVERLAP_WORTH * _OVERLAP) / (variance + _OVERLAP_WORTH)
        self.overlap = float(np.clip(found, _LEAST_OVERLAP, 1))

    def _fit_confusion(self, posterior: Floats) -> None:
        table = (self._answers @ (posterior * self.discount(self.overlap))).T
        hits, tries = table.diagonal().copy(), table.sum(axis=1)
        overall = (hits.sum() + 2 * _TYPICAL_ACCURACY) / (tries.sum() + 2)
        self._class_hits = _shrunk(hits, tries, overall, _LEVEL_SD)
        self._level = logit(self._class_hits) - logit(overall)
        np.fill_diagonal(table, 0)
        popular = (table.sum(axis=0) + _MISSES_WORTH / 4) * (1 - np.eye(len(table)))
        misses = _repeated(table) + popular * (_MISSES_WORTH / popular.sum(axis=1, keepdims=True))
        self._misses = np.divide(misses, misses.sum(axis=1, keepdims=True), order="C")

    def _log_likelihoods(self, block: Block, posterior: Floats, log_misses: Floats) -> Floats:
        """log P(the row's answer | truth = k, the row's reviewer), on an item of middling ease."""
        table, k = block.count(posterior), len(self._level)
        table[block.reviewers[block.owner] == len(self.strength) - 1] = 0
        tries = block.by_owner @ table
        hits = np.zeros(tries.shape)
        hits.ravel()[block.own] = table.take(block.right)
        usual = logit(self.accuracy[block.reviewers, None])
        rate = _shrunk(hits, tries, 1 / (1 + np.exp(-usual) * np.exp(-self._level)), _SPECIALITY_SD)
        odds = rate / (1 - rate) * np.exp(self._guess + self.strength[block.reviewers, None] - usual)

        # Few mistakes are habits, and the logarithm of any other is that of everyone's plus that of the reviewer's.
        is_habit = table.ravel() > 1 + 1e-9
        is_habit[block.right] = False
        habits = np.flatnonzero(is_habit)
        row, repeats = habits // k, _repeated(table.take(habits)) / _OWN_MISSES_WORTH
        truth = habits - row * k
        n_repeats = np.bincount(block.owner.take(row) * k + truth, repeats, odds.size).reshape(odds.shape)
        logs = log_misses.take(block.label, axis=0)
        logs.ravel()[habits] = np.log(self._misses.take(truth * k + block.label.take(row)) + repeats)
        logs -= np.log((1 + odds) * (1 + n_repeats)).take(block.owner, axis=0)
        logs.ravel()[block.right] = -np.log(1 + 1 / odds.take(block.own))
        return np.asarray(logs)
