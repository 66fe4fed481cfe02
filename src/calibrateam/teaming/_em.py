"""Learning from votes with little or no truth: EM, with the model as one source of evidence.

The method is that of Dawid and Skene (1979), with hierarchical priors on the reviewers:

    P(truth = k | scores, votes) ~ P(k | scores) * product over votes of P(vote | k, reviewer) ** (easiness * discount)

`ScoreModel` is the first factor and `VoteModel` the second. The discount allows for errors that voters share. The
sparse tables at the end of the module are the kernel of `VoteModel`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, ndtri

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.votes import Votes
from ..calibration._maps import floored_log, zero_floor
from ..stats._fitting import fit_many, label_smoothing
from ..stats._softmax import pick, softmax, softmax_and_normaliser, take
from ._team import opinion_shares

MOST_ROUNDS = 40
"""What still moves after so many rounds is barely identified, and further rounds would fit it to noise."""

_TOLERANCE = 1e-5
_WARM_UP_ROUNDS = 5
_FIRST_STEPS = 15
"""The scores are fitted in full before reviewers are judged by them, or useless ones would discredit everybody."""
_VISIBLE_SHARE = 0.5
_CORRECTION_SDS = np.array([0.25, 0.1, 0.15, 0.15])
"""Of changes to the weight of both terms, of the model beside a vote, of any votes, and of several votes."""
_BIAS_SD = 0.25

# The score model: its priors, and the limits of its steps.
_LOG_SCALE_SD = 0.25
_SHIFT_SD = 0.5
_CLASS_SHARE_SD = 2.0
_MODEST_MARGIN = 2.0
_LONGEST_STEP = 0.7
_NO_GAIN = 0.1

# The vote model's priors. An SD is in log odds; a count is the amount of data that weighs as much as the prior.
_TYPICAL_ACCURACY = 0.8
_TYPICAL_SD = 0.5
_ABILITY_SD = 0.5
_ABILITY_SD_COUNT = 4.0
_EASINESS_SLOPE = 0.2
_EASINESS_SLOPE_SD = 0.03
_CLASS_EFFECT_SD = 0.4
_REVIEWER_CLASS_SD = 0.4
_MISSES_COUNT = 20.0
_OWN_MISSES_COUNT = 60.0
_CORRELATION = 0.3
_CORRELATION_COUNT = 1.0

_LEAST_CORRELATION = 0.002
_LARGEST_LOG_ODDS = 12.0

_BLOCK_CELLS = 1 << 19
_RECOUNT_TOLERANCE = 1e-10
"""An item is counted afresh once its posterior has moved this far from what was counted."""


@dataclass(frozen=True)
class Consensus:
    """What the scores, the votes and the known labels together say about every item's class."""

    posterior: Floats
    """(items, classes). One-hot where the truth is known."""
    inverse_temperature: float
    shift: Floats
    """Before any vote, class k scores inverse_temperature * log f_k + shift_k."""
    confusion: Floats
    """P(vote | truth), (truth, vote), over all reviewers."""
    accuracy: Floats
    """Each reviewer's shrunken hit rate. One without votes gets a typical reviewer's."""
    easiness_slope: float
    """Above 0 where people do better on the items that the model is surer of."""
    correlation: float
    """Between voters on one item: m of them count as m / (1 + correlation * (m - 1)) independent ones."""
    rounds: int
    converged: bool


def infer_truth(
    raw: Floats | None, y: Ints, votes: Votes, n_reviewers: int, n_classes: int, *, rounds: int | None = None
) -> Consensus:
    """Infer each item's class from the scores `raw`, if any, the votes, and `y`, which is MISSING where unknown.

    EM fits a `ScoreModel` and a `VoteModel`, for exactly `rounds` rounds or else until the posterior settles,
    `MOST_ROUNDS` at most. Known labels take part, and then correct the weight of each term. They may have been
    chosen by looking at scores and votes, but not at the truth. Memory grows as items x classes + classes^2 + votes.

    An error that the model and the people make together looks like a right answer. So without labels the
    posterior is too sure, and implied error rates too low, to the degree that they share evidence. With one
    vote an item, useless scores also look the same as useless reviewers; the reviewers are then believed.
    """
    n = len(y)
    logs = np.zeros((n, n_classes), order="F") if raw is None else _relative_logs(raw)
    # An item with neither a vote nor a label teaches nothing.
    informative = (y != MISSING) | (votes.counts(n) > 0)
    rows = np.flatnonzero(informative)
    margin = np.zeros(len(rows)) if raw is None else _margins(raw)[rows]
    scores = ScoreModel(take(logs, rows), margin)
    reviewers = VoteModel(
        votes if len(rows) == n else votes.on(informative), _margin_z_scores(margin), n_reviewers, n_classes
    )
    truth = y[rows]
    known = truth != MISSING
    labels = np.zeros((int(known.sum()), n_classes))
    labels[np.arange(len(labels)), truth[known]] = 1

    def likelihood(correlation: float) -> Floats:
        chances: Floats = relative * reviewers.discount(correlation)
        np.exp(chances, out=chances)
        chances[known] = labels
        return chances

    posterior = _first_guess(scores.probs, reviewers, known, labels, scored=raw is not None)
    done, converged, several = 0, False, (reviewers.n_voters > 1).any()
    while done < (MOST_ROUNDS if rounds is None else max(rounds, 1)) and not (converged and rounds is None):
        evidence = reviewers.update(posterior)
        relative = evidence - evidence.max(axis=1, keepdims=True)
        # Errors of a poor first guess would pass for correlation, so discounting is phased in.
        correlation = reviewers.correlation * min(done / _WARM_UP_ROUNDS, 1)
        # Discounted votes are no true likelihood. Weak ones let the scores sharpen and the correlation grow,
        # which weakens them further, until none is believed. So those two learn from votes discounted half as much.
        half_discounted = likelihood(correlation / 2)
        scores.update(half_discounted, steps=1 if done else _FIRST_STEPS)
        if several:
            reviewers.fit_correlation(scores.posterior(half_discounted))
        previous, posterior = posterior, scores.posterior(likelihood(correlation) if several else half_discounted)
        done += 1
        converged = done > _WARM_UP_ROUNDS and bool(np.abs(posterior - previous).sum() <= _TOLERANCE * (~known).sum())

    # An error that most voters share passes for the truth, so part of their correlation cannot be seen.
    correlation = min(reviewers.correlation / _VISIBLE_SHARE, 1)
    logs *= scores.inverse_temperature
    logs += scores.shift
    from_votes, n_voters = np.zeros_like(logs), np.zeros(n)
    from_votes[rows], n_voters[rows] = evidence * reviewers.discount(correlation), reviewers.n_voters
    return Consensus(
        posterior=_recalibrated_posterior(logs, from_votes, n_voters, y),
        inverse_temperature=scores.inverse_temperature,
        shift=scores.shift,
        confusion=reviewers.confusion,
        accuracy=reviewers.accuracy[:-1],
        easiness_slope=reviewers.easiness_slope,
        correlation=correlation,
        rounds=done,
        converged=converged,
    )


def _first_guess(probs: Floats, reviewers: "VoteModel", known: Bools, labels: Floats, *, scored: bool) -> Floats:
    """The votes, with the scores as one more; but the scores alone if the votes are plainly no better than chance.

    Votes alone cannot tell good reviewers from their mirror image, and EM keeps to the side that it starts on.
    """
    shares = reviewers.counts / np.maximum(reviewers.n_voters, 1)[:, None]
    with_labels = _agreement(shares[known], labels)
    if abs(with_labels) > 2:
        trusted = with_labels > 0
    else:
        trusted = not scored or (
            _agreement(shares, probs) > -4 and not _look_random(reviewers.counts, reviewers.n_voters)
        )
    guess = np.asfortranarray(probs + reviewers.counts * trusted)
    guess /= guess.sum(axis=1, keepdims=True)
    guess[known] = labels
    return guess


def _agreement(first: Floats, second: Floats) -> float:
    """By how many standard errors two sets of class probabilities agree more than chance would have it."""
    if not len(first):
        return 0.0
    products = np.einsum("nk,nk->n", first - first.mean(axis=0), second - second.mean(axis=0))
    return float(products.sum() / np.sqrt(products @ products + 1e-12))


def _look_random(counts: Floats, n_voters: Floats) -> bool:
    """Whether there are enough pairs of votes to say that they agree no more than chance would have it."""
    several = n_voters > 1
    if not several.any():
        return False
    counts, n_voters = counts[several], n_voters[several]
    alike = np.einsum("nk,nk->n", counts, counts - 1) / (n_voters * (n_voters - 1))
    chance = np.square((counts / n_voters[:, None]).mean(axis=0)).sum()
    excess, error = alike.mean() - chance, np.sqrt(alike.var() * len(alike) + 1) / len(alike)
    return bool(excess < 3 * error < 0.05)


def _recalibrated_posterior(model: Floats, from_votes: Floats, n_voters: Floats, y: Ints) -> Floats:
    """Merge the two terms, with the weights and class biases that predict the known labels best.

    In EM, many unlabelled items outweigh a few labels even where its assumptions fail. This fit assumes
    nothing of how votes arise, and it conditions on all that the choice of labels may depend on.
    """
    (n, k), known = model.shape, np.flatnonzero(y != MISSING)
    # How each correction moves the weight of the model and of the votes, item by item.
    voted, several = np.minimum(n_voters, 1), 1 - 1 / np.maximum(n_voters, 1)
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
    smoothing = label_smoothing(np.ones(n))
    posterior *= 1 - smoothing
    posterior += smoothing / k
    posterior[known] = 0
    posterior[known, y[known]] = 1
    return posterior


def _margins(raw: Floats) -> Floats:
    """The log ratio of each row's two highest probabilities."""
    top = floored_log(np.partition(raw, -2, axis=1)[:, -2:], zero_floor(raw))
    return top[:, 1] - top[:, 0]


def _margin_z_scores(margin: Floats) -> Floats:
    """Each margin's rank as a normal score, in steps of a half. It is the same at any temperature.

    The surest sixth of the items share the top step, since people's errors level off on easy items.
    """
    # Only a log that lacks truths should wait for this import.
    from scipy.stats import rankdata

    return np.asarray(np.clip(np.round(2 * ndtri((rankdata(margin) - 0.5) / len(margin))) / 2, -2, 1))


def _relative_logs(raw: Floats) -> Floats:
    """Column-major log probabilities, with 0 for each row's highest."""
    logs = floored_log(raw, zero_floor(raw))
    logs -= logs.max(axis=1, keepdims=True)
    return logs


class ScoreModel:
    """P(truth = k | scores) ~ exp(inverse_temperature * log f_k + shift_k), fitted a step at a time.

    Each step climbs the likelihood of the evidence with the truth summed out. A plain EM step would crawl
    wherever the evidence says little, since it takes its own guesses for data. The likelihood changes
    every round, so a round takes one step and not a whole run of an optimiser.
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
    def inverse_temperature(self) -> float:
        return float(np.exp(self._point[-1]))

    @property
    def shift(self) -> Floats:
        return self._point[:-1]

    def _probs_at(self, point: Floats) -> Floats:
        scores = np.exp(point[-1]) * self._logs
        scores += point[:-1]
        # Without a floor, an item whose scores and votes rule out each other's classes would get 0 / 0.
        return np.asarray(np.maximum(softmax(scores), 1e-100, out=scores))

    def posterior(self, likelihood: Floats) -> Floats:
        """The posterior, given P(evidence | truth = k) up to a factor in each row."""
        posterior = self.probs * likelihood
        posterior /= posterior.sum(axis=1, keepdims=True)
        return posterior

    def _penalty(self, point: Floats) -> tuple[float, Floats, Floats]:
        """Minus the log prior, with its gradient and a bound on its curvature.

        Scores may be useless, so the tail towards an inverse temperature of 0 is long. But sharp scores make any
        chance pattern in the votes look like a finding, so going beyond both the logged and a modest margin takes
        strong evidence.
        """
        shift, log_scale = point[:-1], point[-1]
        distance, excess = np.hypot(1, log_scale), max(log_scale - self._ceiling, 0) / _LOG_SCALE_SD
        value = distance + (self._shift_precision * shift @ shift + excess**2) / 2
        gradient = np.append(self._shift_precision * shift, log_scale / distance + excess / _LOG_SCALE_SD)
        curvature = 1 / distance + (excess > 0) / _LOG_SCALE_SD**2
        return float(value), gradient, np.append(np.full(len(shift), self._shift_precision), curvature)

    def update(self, likelihood: Floats, steps: int) -> None:
        """Climb for so many steps, or until they gain next to nothing."""
        for _ in range(steps):
            if self._step(likelihood) < _NO_GAIN:
                break

    def _step(self, likelihood: Floats) -> float:
        penalty, prior_gradient, prior_curvature = self._penalty(self._point)
        totals = np.einsum("nk,nk->n", self.probs, likelihood)
        change = likelihood / totals[:, None]
        change -= 1
        change *= self.probs
        by_scale = self.inverse_temperature * np.einsum("nk,nk->n", change, self._logs)
        gradient = np.append(change.sum(axis=0), by_scale.sum()) - prior_gradient
        # Squared scores stand in for the curvature; doubled for the shifts, which all move at once.
        curvature = np.append(2 * np.einsum("nk,nk->k", change, change), by_scale @ by_scale) + prior_curvature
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
    prior_count = 1 / (sd**2 * expected * (1 - expected))
    return np.asarray((hits + prior_count * expected) / (tries + prior_count))


def _repeated(misses: Floats) -> Floats:
    """Counts, but 0 up to 1, so that an item's own vote is never the proof that such votes are common."""
    excess = misses - 1
    excess *= 2
    return np.clip(excess, 0, misses, out=misses)


class VoteModel:
    """P(vote | truth, reviewer, item), fitted a step at a time. Unnamed votes share one last reviewer.

    A reviewer's log odds of being right, above those of a guess, are their `ability` times the item's easiness,
    exp(easiness_slope * margin_z), where `margin_z` says how sure the model is. Classes move those odds for everyone,
    and one confusion matrix says where wrong votes go. A named reviewer departs from both only as far as
    their own votes demand. Those departures are made for a block of reviewers at a time and never kept.
    """

    def __init__(self, votes: Votes, margin_z: Floats, n_reviewers: int, n_classes: int) -> None:
        n, k = len(margin_z), n_classes
        shares = _vote_shares(votes, n, n_reviewers)
        reviewer = np.where(votes.reviewer < 0, n_reviewers, votes.reviewer)
        place = votes.label * n + votes.item
        self.counts = np.asarray(np.bincount(place, shares, n * k), np.float64).reshape(n, k, order="F")
        """(items, classes) votes, where one person's votes on an item add up to 1."""
        self.n_voters = self.counts.sum(axis=1).round(9)
        is_dense = np.count_nonzero(self.counts) > n * k / 20
        self._answers = self.counts.T if is_dense else sparse.csr_array(self.counts.T)
        self._margin_z = margin_z

        # Ability and easiness are fitted on cells: one reviewer's votes on the items of one `margin_z`.
        levels, level = np.unique(margin_z, return_inverse=True)
        cells, cell = _distinct(reviewer * len(levels) + level[votes.item], (n_reviewers + 1) * len(levels))
        self._cell_reviewer, self._cell_margin_z = cells // len(levels), levels[cells % len(levels)]
        self._tries = np.bincount(cell, shares, len(cells))
        self._cells = _sparse_table(shares, cell, place, (len(cells), n * k))
        self._by_answer = self._cells.T
        # What an item's pairs of votes weigh in the correlation: once, and once for each other vote.
        weight = np.where(self.n_voters > 1, 1 / np.maximum(self.n_voters, 1) ** 2, 0)
        self._pair_weights = np.array([weight, weight * (self.n_voters - 1)])
        self._pair_weights_by_cell = np.array([self._by_cell(np.tile(each, k)) for each in self._pair_weights])
        self.n_votes = np.bincount(self._cell_reviewer, self._tries, n_reviewers + 1)
        self._blocks = list(_reviewer_blocks(Votes(votes.item, votes.label, reviewer), shares, n, n_reviewers + 1, k))

        self._chance_logit = -np.log(k - 1)
        self._mean_ability = float(logit(_TYPICAL_ACCURACY) - self._chance_logit)
        self._ability_sd = _ABILITY_SD
        self.ability = np.full(n_reviewers + 1, self._mean_ability)
        self.accuracy = np.full(n_reviewers + 1, _TYPICAL_ACCURACY)
        # With few classes, easiness and the temperature can stand in for each other, so less is presumed.
        self.easiness_slope = self._usual_slope = _EASINESS_SLOPE * (1 - 1 / k) if len(levels) > 1 else 0.0
        self.correlation = _CORRELATION
        self._class_hits, self._class_effect, self._misses = np.zeros(k), np.zeros(k), np.zeros((k, k))

    @property
    def confusion(self) -> Floats:
        """(truth, vote), over all reviewers and items."""
        return np.asarray(np.diag(self._class_hits) + (1 - self._class_hits)[:, None] * self._misses)

    def discount(self, correlation: float) -> Floats:
        """A column of what each item's voters are worth, beside independent ones."""
        return np.asarray(1 / (1 + correlation * np.maximum(self.n_voters[:, None] - 1, 0)))

    def update(self, posterior: Floats) -> Floats:
        """Refit to a column-major posterior. Returns each item's log P(vote | truth = k), summed over voters."""
        hits = self._by_cell(posterior.ravel("F"))
        self._fit_abilities(hits)
        self._fit_confusion(posterior)

        log_misses = np.log(self._misses.T + np.eye(len(self._misses)), order="C")
        # Many blocks would each make their own row-major copy.
        by_block = posterior if len(self._blocks) == 1 else np.ascontiguousarray(posterior)
        total = np.zeros(posterior.shape)
        for block in self._blocks:
            total += block.votes.T @ self._log_likelihoods(block, by_block, log_misses)
        return np.multiply(total, np.exp(self.easiness_slope * self._margin_z)[:, None], order="F")

    def _by_cell(self, values: Floats) -> Floats:
        """Sum a flat, column-major (items, classes) table over each cell's votes."""
        # SciPy returns a scalar where there is one cell.
        return np.asarray(self._cells @ values).reshape(-1)

    def _hit_rates(self) -> tuple[Floats, Floats]:
        easiness = np.exp(self.easiness_slope * self._cell_margin_z)
        odds = self._chance_logit + easiness * self.ability[self._cell_reviewer]
        return expit(np.clip(odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)), easiness

    def _fit_abilities(self, hits: Floats) -> None:
        """A Newton step in the abilities with their mean and spread, then one in the slope of easiness."""
        size, voted = len(self.ability), self.n_votes > 0
        chance, easiness = self._hit_rates()
        score = np.bincount(self._cell_reviewer, easiness * (hits - self._tries * chance), size)
        # Taking the larger variance keeps a step from overshooting where the hit rate lies nearer a half.
        seen = hits / self._tries
        variance = np.maximum(chance * (1 - chance), (chance + seen) * (2 - chance - seen) / 4)
        information = np.bincount(self._cell_reviewer, easiness**2 * self._tries * variance, size)
        score = score + information * self.ability
        damping = 1 / (1 + information * self._ability_sd**2)
        prior = (logit(_TYPICAL_ACCURACY) - self._chance_logit) / _TYPICAL_SD**2
        self._mean_ability = float((damping @ score + prior) / (damping @ information + _TYPICAL_SD**-2))
        deviation = (score - information * self._mean_ability) * damping * self._ability_sd**2
        self.ability = self._mean_ability + deviation
        determined = (1 - damping)[voted].sum()
        self._ability_sd = np.sqrt(
            (deviation @ deviation + _ABILITY_SD_COUNT * _ABILITY_SD**2) / (determined + _ABILITY_SD_COUNT)
        )

        chance, easiness = self._hit_rates()
        if self._usual_slope:
            slope = easiness * self.ability[self._cell_reviewer] * self._cell_margin_z
            gradient = (
                slope @ (hits - self._tries * chance)
                - (self.easiness_slope - self._usual_slope) / _EASINESS_SLOPE_SD**2
            )
            curvature = slope**2 @ (self._tries * chance * (1 - chance)) + _EASINESS_SLOPE_SD**-2
            self.easiness_slope += float(np.clip(gradient / curvature, -0.1, 0.1))
        expected = np.bincount(self._cell_reviewer, self._tries * chance, size) / np.where(voted, self.n_votes, 1)
        self.accuracy = np.where(voted, expected, expit(self._chance_logit + self._mean_ability))

    def fit_correlation(self, posterior: Floats) -> None:
        """The correlation between two people being right on one item, beyond ability, easiness and class."""
        n, chance = self.n_voters, self._hit_rates()[0]
        by_answer = (self._by_answer @ chance).reshape(posterior.shape, order="F")
        expected = by_answer.sum(axis=1)
        weight, others = self._pair_weights
        squares, others_squares = self._pair_weights_by_cell @ chance**2
        surplus = self.counts - expected[:, None]
        by_class = (others @ (posterior * surplus)) ** 2 / ((others * n) @ posterior + 1)
        # The sum over ordered pairs of votes of the product of their surprises, for each possible truth.
        products = np.einsum("nk,nk->n", posterior, surplus**2 - self.counts + 2 * by_answer)
        covariance, variance = weight @ products - squares - by_class.sum(), others @ expected - others_squares
        found = (covariance + _CORRELATION_COUNT * _CORRELATION) / (variance + _CORRELATION_COUNT)
        self.correlation = float(np.clip(found, _LEAST_CORRELATION, 1))

    def _fit_confusion(self, posterior: Floats) -> None:
        table = (self._answers @ (posterior * self.discount(self.correlation))).T
        hits, tries = table.diagonal().copy(), table.sum(axis=1)
        overall = (hits.sum() + 2 * _TYPICAL_ACCURACY) / (tries.sum() + 2)
        self._class_hits = _shrunk(hits, tries, overall, _CLASS_EFFECT_SD)
        self._class_effect = logit(self._class_hits) - logit(overall)
        np.fill_diagonal(table, 0)
        popular = (table.sum(axis=0) + _MISSES_COUNT / 4) * (1 - np.eye(len(table)))
        misses = _repeated(table) + popular * (_MISSES_COUNT / popular.sum(axis=1, keepdims=True))
        self._misses = np.divide(misses, misses.sum(axis=1, keepdims=True), order="C")

    def _log_likelihoods(self, block: "_ReviewerBlock", posterior: Floats, log_misses: Floats) -> Floats:
        """log P(the row's answer | truth = k, the row's reviewer), on an item of middling easiness."""
        table, k = block.count(posterior), len(self._class_effect)
        table[block.reviewers[block.owner] == len(self.ability) - 1] = 0
        tries = block.by_owner @ table
        hits = np.zeros(tries.shape)
        hits.ravel()[block.own] = table.take(block.right)
        usual = logit(self.accuracy[block.reviewers, None])
        rate = _shrunk(hits, tries, 1 / (1 + np.exp(-usual) * np.exp(-self._class_effect)), _REVIEWER_CLASS_SD)
        odds = rate / (1 - rate) * np.exp(self._chance_logit + self.ability[block.reviewers, None] - usual)

        # Few mistakes are habits, and the logarithm of any other is that of everyone's plus that of the reviewer's.
        is_habit = table.ravel() > 1 + 1e-9
        is_habit[block.right] = False
        habits = np.flatnonzero(is_habit)
        row, repeats = habits // k, _repeated(table.take(habits)) / _OWN_MISSES_COUNT
        truth = habits - row * k
        n_repeats = np.bincount(block.owner.take(row) * k + truth, repeats, odds.size).reshape(odds.shape)
        logs = log_misses.take(block.label, axis=0)
        logs.ravel()[habits] = np.log(self._misses.take(truth * k + block.label.take(row)) + repeats)
        logs -= np.log((1 + odds) * (1 + n_repeats)).take(block.owner, axis=0)
        logs.ravel()[block.right] = -np.log(1 + 1 / odds.take(block.own))
        return np.asarray(logs)


def _distinct(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """The distinct codes, rising, and each code's place among them, without sorting."""
    seen = np.zeros(size, bool)
    seen[codes] = True
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int64) - 1).take(codes)


def _sparse_table(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.coo_array:
    """A sparse matrix with the narrowest indices that will do, which multiplies faster."""
    narrow = np.int32 if max(*shape, len(values)) < 2**31 else np.int64
    return sparse.coo_array((values, (rows.astype(narrow), columns.astype(narrow))), shape=shape)


def _vote_shares(votes: Votes, n_items: int, n_reviewers: int) -> Floats:
    """`opinion_shares`, which sorts, so it is given only the items on which somebody voted twice."""
    shares = np.ones(len(votes))
    pairs = _sparse_table(shares, votes.reviewer + 1, votes.item, (n_reviewers + 1, n_items)).tocsr()
    named = slice(pairs.indptr[1], None)
    twice = np.zeros(n_items, bool)
    twice[pairs.indices[named][pairs.data[named] > 1]] = True
    if twice.any():
        some = twice[votes.item]
        shares[some] = opinion_shares(votes[some])
    return shares


class _ReviewerBlock:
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
            moved = np.flatnonzero(np.abs(posterior - counted).max(axis=1) > _RECOUNT_TOLERANCE)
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


def _reviewer_blocks(
    votes: Votes, shares: Floats, n_items: int, n_reviewers: int, n_classes: int
) -> Iterator[_ReviewerBlock]:
    """Blocks of whole reviewers, whose (rows, classes) tables are each about as large as the posterior.

    Only a lone block remembers its table, since many together would hold reviewers x classes^2 numbers.
    """
    rows, row = _distinct(votes.reviewer * n_classes + votes.label, n_reviewers * n_classes)
    matrix = _sparse_table(shares, row, votes.item, (len(rows), n_items)).tocsr()
    reviewer, label = np.divmod(rows, n_classes)
    starts = np.unique(reviewer.searchsorted(reviewer[:: max(n_items, _BLOCK_CELLS // n_classes)]))
    alone = len(starts) == 1
    for at in map(slice, starts, [*starts[1:], len(rows)]):
        yield _ReviewerBlock(matrix if alone else matrix[at], reviewer[at], label[at], n_classes, remembers=alone)
