"""Learning from votes with little or no truth: EM, with the model as one source of evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, ndtri
from scipy.stats import rankdata

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.votes import Votes
from ..calibration._maps import floored_log, zero_floor
from ..stats._fitting import doubt, fit_many
from ..stats._softmax import pick, softmax, softmax_and_normaliser, take
from ._team import opinion_shares

MOST_ROUNDS = 40
"""What still moves after so many rounds is barely identified, and further rounds would fit it to noise."""

_SETTLED = 1e-5
_WARM_UP_ROUNDS = 5
_FIRST_STEPS = 15
"""The scores are fitted in full before reviewers are judged by them, or useless ones would discredit everybody."""
_SEEN_OVERLAP = 0.5
_CORRECTION_SDS = np.array([0.25, 0.1, 0.15, 0.15])
"""Of changes to the weight of both terms, of the model beside a vote, of any votes, and of several votes."""
_BIAS_SD = 0.25

_SHARPENING_SD = 0.25
_SHIFT_SD = 0.5
_CLASS_SHARE_SD = 2.0
_MODEST_MARGIN = 2.0
_LONGEST_STEP = 0.7
_NO_GAIN = 0.1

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

_BLOCK_CELLS = 1 << 19
_STILL = 1e-10
"""An item is counted afresh once its posterior has moved this far from what was counted."""


@dataclass(frozen=True)
class Consensus:
    """What the scores, the votes and the known labels together say about every item's class."""

    posterior: Floats
    """(items, classes). One-hot where the truth is known."""
    sharpness: float
    shift: Floats
    """Before any vote, class k scores sharpness * log f_k + shift_k."""
    confusion: Floats
    """P(vote | truth), (truth, vote), over all reviewers."""
    accuracy: Floats
    """Each reviewer's shrunken hit rate. One without votes gets a typical reviewer's."""
    ease_slope: float
    """Above 0 where people do better on the items that the model is surer of."""
    overlap: float
    """m opinions on one item count as m / (1 + overlap * (m - 1)) independent ones."""
    rounds: int
    converged: bool


def infer_truth(
    raw: Floats | None, y: Ints, votes: Votes, n_reviewers: int, n_classes: int, *, rounds: int | None = None
) -> Consensus:
    """Infer each item's class from the scores `raw`, if any, the votes, and `y`, which is MISSING where unknown.

    EM fits a `ScoreTerm` and a `VoteTerm`, for exactly `rounds` rounds or else until the posterior settles,
    `MOST_ROUNDS` at most. Known labels take part, and then correct the weight of each term. They may have been
    chosen by looking at scores and votes, but not at the truth. Memory grows as items x classes + classes^2 + votes.

    An error that the model and the people make together looks like a right answer. So without labels the
    posterior is too sure, and implied error rates too low, to the degree that they share evidence. With one
    vote an item, useless scores also look the same as useless reviewers; the reviewers are then believed.
    """
    n = len(y)
    logs = np.zeros((n, n_classes), order="F") if raw is None else relative_logs(raw)
    # An item with neither a vote nor a label teaches nothing.
    telling = (y != MISSING) | (votes.counts(n) > 0)
    rows = np.flatnonzero(telling)
    margin = np.zeros(len(rows)) if raw is None else margins(raw)[rows]
    scores = ScoreTerm(take(logs, rows), margin)
    people = VoteTerm(votes if len(rows) == n else votes.on(telling), standing(margin), n_reviewers, n_classes)
    truth = y[rows]
    known = truth != MISSING
    labels = np.zeros((int(known.sum()), n_classes))
    labels[np.arange(len(labels)), truth[known]] = 1

    def likelihood(overlap: float) -> Floats:
        chances: Floats = relative * people.discount(overlap)
        np.exp(chances, out=chances)
        chances[known] = labels
        return chances

    posterior = _first_guess(scores.probs, people, known, labels, scored=raw is not None)
    done, settled, several = 0, False, (people.opinions > 1).any()
    while done < (MOST_ROUNDS if rounds is None else max(rounds, 1)) and not (settled and rounds is None):
        evidence = people.learn(posterior)
        relative = evidence - evidence.max(axis=1, keepdims=True)
        # Errors of a poor first guess would pass for overlap, so discounting is phased in.
        overlap = people.overlap * min(done / _WARM_UP_ROUNDS, 1)
        # Discounted votes are no true likelihood. Weak ones let the scores sharpen and the overlap grow, which
        # weakens them further, until none is believed. So those two learn from votes discounted half as much.
        bolder = likelihood(overlap / 2)
        scores.learn(bolder, steps=1 if done else _FIRST_STEPS)
        if several:
            people.learn_overlap(scores.given(bolder))
        previous, posterior = posterior, scores.given(likelihood(overlap) if several else bolder)
        done += 1
        settled = done > _WARM_UP_ROUNDS and bool(np.abs(posterior - previous).sum() <= _SETTLED * (~known).sum())

    # An error that most voters share passes for the truth, so part of their overlap cannot be seen.
    overlap = min(people.overlap / _SEEN_OVERLAP, 1)
    logs *= scores.sharpness
    logs += scores.shift
    from_votes, opinions = np.zeros_like(logs), np.zeros(n)
    from_votes[rows], opinions[rows] = evidence * people.discount(overlap), people.opinions
    return Consensus(
        posterior=_conclude(logs, from_votes, opinions, y),
        sharpness=scores.sharpness,
        shift=scores.shift,
        confusion=people.confusion,
        accuracy=people.accuracy[:-1],
        ease_slope=people.ease_slope,
        overlap=overlap,
        rounds=done,
        converged=settled,
    )


def _first_guess(probs: Floats, people: "VoteTerm", known: Bools, labels: Floats, *, scored: bool) -> Floats:
    """The votes, with the scores as one more; but the scores alone if the votes are plainly no better than chance.

    Votes alone cannot tell good reviewers from their mirror image, and EM keeps to the side that it starts on.
    """
    shares = people.counts / np.maximum(people.opinions, 1)[:, None]
    with_labels = _agreement(shares[known], labels)
    if abs(with_labels) > 2:
        trusted = with_labels > 0
    else:
        trusted = not scored or (_agreement(shares, probs) > -4 and not _look_random(people.counts, people.opinions))
    guess = np.asfortranarray(probs + people.counts * trusted)
    guess /= guess.sum(axis=1, keepdims=True)
    guess[known] = labels
    return guess


def _agreement(first: Floats, second: Floats) -> float:
    """By how many standard errors two sets of class probabilities agree more than chance would have it."""
    if not len(first):
        return 0.0
    products = np.einsum("nk,nk->n", first - first.mean(axis=0), second - second.mean(axis=0))
    return float(products.sum() / np.sqrt(products @ products + 1e-12))


def _look_random(counts: Floats, opinions: Floats) -> bool:
    """Whether there are enough pairs of votes to say that they agree no more than chance would have it."""
    several = opinions > 1
    if not several.any():
        return False
    counts, opinions = counts[several], opinions[several]
    alike = np.einsum("nk,nk->n", counts, counts - 1) / (opinions * (opinions - 1))
    chance = np.square((counts / opinions[:, None]).mean(axis=0)).sum()
    excess, error = alike.mean() - chance, np.sqrt(alike.var() * len(alike) + 1) / len(alike)
    return bool(excess < 3 * error < 0.05)


def _conclude(model: Floats, from_votes: Floats, opinions: Floats, y: Ints) -> Floats:
    """Merge the two terms, with the weights and class biases that predict the known labels best.

    In EM, many unlabelled items outweigh a few labels even where its assumptions fail. This fit assumes
    nothing of how votes arise, and it conditions on all that the choice of labels may depend on.
    """
    (n, k), known = model.shape, np.flatnonzero(y != MISSING)
    # How each correction moves the weight of the model and of the votes, item by item.
    voted, several = np.minimum(opinions, 1), 1 - 1 / np.maximum(opinions, 1)
    on_model = np.column_stack([np.ones(n), voted, np.zeros(n), np.zeros(n)])
    on_votes = np.column_stack([voted, np.zeros(n), voted, several])

    def scores_at(point: Floats, first: Floats, second: Floats, rows: Ints | slice) -> Floats:
        scores: Floats = first * (1 + on_model[rows] @ point[k:])[:, None]
        scores += second * (1 + on_votes[rows] @ point[k:])[:, None]
        scores += point[:k]
        return scores

    point = np.zeros(k + len(_CORRECTION_SDS))
    if 0 < len(known) < n:
        first, second, truth = take(model, known), take(from_votes, known), y[known]

        def loss_and_gradient(at: Floats) -> tuple[float, Floats]:
            scores = scores_at(at, first, second, known)
            errors, normaliser = softmax_and_normaliser(scores)
            errors[np.arange(len(known)), truth] -= 1
            by_weight = np.einsum("nk,nk->n", errors, first) @ on_model[known]
            by_weight += np.einsum("nk,nk->n", errors, second) @ on_votes[known]
            return float((normaliser - pick(scores, truth)).sum()), np.append(errors.sum(axis=0), by_weight)

        sds = np.append(np.full(k, _BIAS_SD), _CORRECTION_SDS)
        curvature = len(known) * np.append(np.full(k, 0.1 / k), np.full(len(_CORRECTION_SDS), 0.2))
        point = fit_many(loss_and_gradient, point, curvature, point, sds)

    posterior = softmax(scores_at(point, model, from_votes, slice(None)))
    spread = doubt(np.ones(n))
    posterior *= 1 - spread
    posterior += spread / k
    posterior[known] = 0
    posterior[known, y[known]] = 1
    return posterior


def margins(raw: Floats) -> Floats:
    """The log ratio of each row's two highest probabilities."""
    top = floored_log(np.partition(raw, -2, axis=1)[:, -2:], zero_floor(raw))
    return top[:, 1] - top[:, 0]


def standing(margin: Floats) -> Floats:
    """Each margin's rank as a normal score, in steps of a half. It is the same at any temperature.

    The surest sixth of the items share the top step, since people's errors level off on easy items.
    """
    return np.asarray(np.clip(np.round(2 * ndtri((rankdata(margin) - 0.5) / len(margin))) / 2, -2, 1))


def relative_logs(raw: Floats) -> Floats:
    """Column-major log probabilities, with 0 for each row's highest."""
    logs = floored_log(raw, zero_floor(raw))
    logs -= logs.max(axis=1, keepdims=True)
    return logs


class ScoreTerm:
    """P(truth = k | scores) ~ exp(sharpness * log f_k + shift_k), fitted a step at a time.

    Each step climbs the likelihood of the evidence with the truth summed out. A plain EM step would crawl
    wherever the evidence says little, since it takes its own guesses for data.
    """

    def __init__(self, logs: Floats, margin: Floats) -> None:
        self._logs = logs
        self._shift_precision = (_SHIFT_SD if logs.any() else _CLASS_SHARE_SD) ** -2
        modest = np.log(_MODEST_MARGIN / max(float(np.median(margin)) if len(margin) else 0, 1e-6))
        self._ceiling = max(modest, 0)
        # Where scores are extreme the likelihood is flat, so start from modest ones.
        self._point = np.append(np.zeros(logs.shape[1]), min(modest, 0))
        self.probs = self._probs_at(self._point)

    @property
    def sharpness(self) -> float:
        return float(np.exp(self._point[-1]))

    @property
    def shift(self) -> Floats:
        return self._point[:-1]

    def _probs_at(self, point: Floats) -> Floats:
        scores = np.exp(point[-1]) * self._logs
        scores += point[:-1]
        # Without a floor, an item whose scores and votes rule out each other's classes would get 0 / 0.
        return np.asarray(np.maximum(softmax(scores), 1e-100, out=scores))

    def given(self, likelihood: Floats) -> Floats:
        """The posterior, given P(evidence | truth = k) up to a factor in each row."""
        posterior = self.probs * likelihood
        posterior /= posterior.sum(axis=1, keepdims=True)
        return posterior

    def _penalty(self, point: Floats) -> tuple[float, Floats, Floats]:
        """Minus the log prior, with its gradient and a bound on its curvature.

        Scores may be useless, so the tail towards a sharpness of 0 is long. But sharp scores make any chance pattern
        in the votes look like a finding, so going beyond both the logged and a modest margin takes strong evidence.
        """
        shift, log_sharpness = point[:-1], point[-1]
        distance, excess = np.hypot(1, log_sharpness), max(log_sharpness - self._ceiling, 0) / _SHARPENING_SD
        value = distance + (self._shift_precision * shift @ shift + excess**2) / 2
        gradient = np.append(self._shift_precision * shift, log_sharpness / distance + excess / _SHARPENING_SD)
        bend = 1 / distance + (excess > 0) / _SHARPENING_SD**2
        return float(value), gradient, np.append(np.full(len(shift), self._shift_precision), bend)

    def learn(self, likelihood: Floats, steps: int) -> None:
        """Climb for so many steps, or until they gain next to nothing."""
        for _ in range(steps):
            if self._step(likelihood) < _NO_GAIN:
                break

    def _step(self, likelihood: Floats) -> float:
        penalty, pull, stiffness = self._penalty(self._point)
        totals = np.einsum("nk,nk->n", self.probs, likelihood)
        change = likelihood / totals[:, None]
        change -= 1
        change *= self.probs
        sharper = self.sharpness * np.einsum("nk,nk->n", change, self._logs)
        gradient = np.append(change.sum(axis=0), sharper.sum()) - pull
        # Squared scores stand in for the curvature; doubled for the shifts, which all move at once.
        curvature = np.append(2 * np.einsum("nk,nk->k", change, change), sharper @ sharper) + stiffness
        step = gradient / curvature
        step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
        while gradient @ step > 1e-7:
            point = self._point + step
            probs = self._probs_at(point)
            gain = np.log(np.einsum("nk,nk->n", probs, likelihood) / totals).sum() + penalty - self._penalty(point)[0]
            if gain > gradient @ step / 4:
                self._point, self.probs = point, probs
                return float(gain)
            step /= 2
        return 0.0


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

    def _log_likelihoods(self, block: "Block", posterior: Floats, log_misses: Floats) -> Floats:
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


def distinct(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """The distinct codes, rising, and each code's place among them, without sorting."""
    seen = np.zeros(size, bool)
    seen[codes] = True
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int64) - 1).take(codes)


def summing(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.coo_array:
    """A sparse matrix with the narrowest indices that will do, which multiplies faster."""
    narrow = np.int32 if max(*shape, len(values)) < 2**31 else np.int64
    return sparse.coo_array((values, (rows.astype(narrow), columns.astype(narrow))), shape=shape)


def shares_of(votes: Votes, n_items: int, n_reviewers: int) -> Floats:
    """`opinion_shares`, which sorts, so it is given only the items on which somebody voted twice."""
    shares = np.ones(len(votes))
    pairs = summing(shares, votes.reviewer + 1, votes.item, (n_reviewers + 1, n_items)).tocsr()
    named = slice(pairs.indptr[1], None)
    twice = np.zeros(n_items, bool)
    twice[pairs.indices[named][pairs.data[named] > 1]] = True
    if twice.any():
        some = twice[votes.item]
        shares[some] = opinion_shares(votes[some])
    return shares


class Block:
    """Some reviewers' votes, with a row for each answer that one of them ever gave.

    Attributes:
        votes: (rows, items).
        reviewers: Their codes, rising.
        owner, label: Each row's place in `reviewers`, and its answer.
        by_owner: (reviewers, rows).
        right, own: Where each row's answer is the truth, in a flat (rows, classes) or (reviewers, classes) table.
    """

    def __init__(self, votes: sparse.csr_array, reviewer: Ints, label: Ints, k: int, *, remembers: bool) -> None:
        self.votes, self.label, self._remembers = votes, label, remembers
        self.reviewers, self.owner = np.unique(reviewer, return_inverse=True)
        self.by_owner = sparse.csr_array((np.ones(len(label)), (self.owner, np.arange(len(label)))))
        self.right, self.own = np.arange(len(label)) * k + label, self.owner * k + label
        self._counted: tuple[Floats, Floats] | None = None

    def count(self, posterior: Floats) -> Floats:
        """(rows, classes): how often each answer was given under each truth.

        Most items settle within a few rounds of EM. A block that remembers adds only the changes of the others.
        """
        if self._counted is not None:
            counted, table = self._counted
            moved = np.flatnonzero(np.abs(posterior - counted).max(axis=1) > _STILL)
            if 3 * len(moved) < len(posterior):
                table += self._by_item[moved].T @ (posterior[moved] - counted[moved])
                counted[moved] = posterior[moved]
                return table
        table = np.asarray(self.votes @ posterior)
        self._counted = (posterior.copy("K"), table) if self._remembers else None
        return table

    @cached_property
    def _by_item(self) -> sparse.csr_array:
        return self.votes.T.tocsr()


def cut(votes: Votes, shares: Floats, n_items: int, n_reviewers: int, n_classes: int) -> Iterator[Block]:
    """Blocks of whole reviewers, whose (rows, classes) tables are each about as large as the posterior.

    Only a lone block remembers its table, since many together would hold reviewers x classes^2 numbers.
    """
    rows, row = distinct(votes.reviewer * n_classes + votes.label, n_reviewers * n_classes)
    matrix = summing(shares, row, votes.item, (len(rows), n_items)).tocsr()
    reviewer, label = np.divmod(rows, n_classes)
    starts = np.unique(reviewer.searchsorted(reviewer[:: max(n_items, _BLOCK_CELLS // n_classes)]))
    alone = len(starts) == 1
    for at in map(slice, starts, [*starts[1:], len(rows)]):
        yield Block(matrix if alone else matrix[at], reviewer[at], label[at], n_classes, remembers=alone)
