"""Learning from votes with little or no truth: EM, with the model as one source of evidence."""

from dataclasses import dataclass

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.votes import Votes
from ..stats._fitting import doubt, fit_many
from ..stats._softmax import pick, softmax, softmax_and_normaliser, take
from ._consensus_scores import ScoreTerm, margins, relative_logs, standing
from ._consensus_votes import VoteTerm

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


def _first_guess(probs: Floats, people: VoteTerm, known: Bools, labels: Floats, *, scored: bool) -> Floats:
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
