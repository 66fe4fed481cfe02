"""Every reviewer here is simulated."""

import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit, logsumexp, softmax

from calibrateam._base.arrays import MISSING
from calibrateam._base.votes import Votes
from calibrateam.teaming import _em
from calibrateam.teaming._em import ScoreModel, VoteModel, infer_truth


@dataclass(frozen=True)
class SimulatedCrowd:
    raw: np.ndarray
    y: np.ndarray
    votes: Votes
    n_reviewers: int
    best: np.ndarray | None = None
    """The posterior under the true parameters."""

    def infer(self, known=False, scores=True, **options):
        labels = np.where(known, self.y, MISSING)
        raw = self.raw if scores else None
        return infer_truth(raw, labels, self.votes, self.n_reviewers, self.raw.shape[1], **options)

    def loss(self, posterior, rows=slice(None)):
        return -np.log(posterior[np.arange(len(self.y)), self.y][rows]).mean()

    def error(self, posterior):
        return (posterior.argmax(axis=1) != self.y).mean()


def coins(accuracies, k):
    return np.array([a * np.eye(k) + (1 - a) / (k - 1) * (1 - np.eye(k)) for a in accuracies])


def independent(confusions, n_items, n_votes, signal=1.5, sharpen=1, shares=None, seed=0):
    """Reviewers and a model whose errors are independent. The model does not know the class shares."""
    rng = np.random.default_rng(seed)
    n_reviewers, k, _ = confusions.shape
    shares = np.full(k, 1 / k) if shares is None else np.array(shares)
    y = rng.choice(k, n_items, p=shares)
    logits = signal * (rng.normal(size=(n_items, k)) + signal * np.eye(k)[y])
    item = np.repeat(np.arange(n_items), n_votes)
    reviewer = rng.random((n_items, n_reviewers)).argsort(axis=1)[:, :n_votes].ravel()
    label = (confusions[reviewer, y[item]].cumsum(axis=1)[:, :-1] < rng.random((len(item), 1))).sum(axis=1)
    evidence = np.log(confusions[reviewer, :, label] + 1e-300).reshape(n_items, n_votes, k).sum(axis=1)
    best = softmax(logits + np.log(shares) + evidence, axis=1)
    return SimulatedCrowd(softmax(sharpen * logits, axis=1), y, Votes(item, label, reviewer), n_reviewers, best)


def correlated(k, n_items, n_votes, signal, with_model, with_others, seed=0):
    """Unnamed reviewers who share parts of their noise with the model and with each other."""
    rng = np.random.default_rng(seed)
    y, item = rng.integers(k, size=n_items), np.repeat(np.arange(n_items), n_votes)
    first, second, third = rng.normal(size=(3, n_items, k))
    common = signal * np.eye(k)[y] + with_model**0.5 * first
    own = (1 - with_model - with_others) ** 0.5 * rng.normal(size=(len(item), k))
    label = ((common + with_others**0.5 * second)[item] + own).argmax(axis=1)
    raw = softmax(signal * (common + (1 - with_model) ** 0.5 * third), axis=1)
    return SimulatedCrowd(raw, y, Votes(item, label, np.full(len(item), MISSING)), 0)


CROWD = np.linspace(0.7, 0.95, 12)
WORLDS = {
    "one vote": lambda: independent(coins(CROWD, 6), 4000, 1),
    "one vote, two classes": lambda: independent(coins(CROWD, 2), 4000, 1),
    "three votes": lambda: independent(coins(CROWD, 4), 3000, 3),
    "overconfident": lambda: independent(coins(CROWD, 4), 3000, 1, sharpen=10),
    "underconfident": lambda: independent(coins(CROWD, 4), 3000, 1, sharpen=0.05),
    "overconfident, two classes": lambda: independent(coins(CROWD, 2), 4000, 1, sharpen=10),
    "underconfident, two classes": lambda: independent(coins(CROWD, 2), 4000, 1, sharpen=0.05),
    "most reviewers useless": lambda: independent(coins([0.25] * 9 + [0.9] * 3, 4), 3000, 4),
    "some adversaries": lambda: independent(coins([0.1] * 4 + [0.85] * 6, 2), 3000, 1),
    "most adversaries": lambda: independent(coins([0.1] * 7 + [0.85] * 3, 2), 3000, 3),
    "all adversaries": lambda: independent(coins([0.15] * 5, 2), 3000, 2),
    "rare class": lambda: independent(coins(CROWD, 2), 5000, 2, shares=[0.98, 0.02]),
    "absent class": lambda: independent(coins(CROWD, 4), 3000, 2, shares=[0.9, 0.09, 0.01, 1e-9]),
    "one-sided reviewers": lambda: independent(np.array([[[0.98, 0.02], [0.4, 0.6]]] * 6), 3000, 3),
}


@pytest.mark.parametrize("name", WORLDS)
def test_without_truth_it_comes_near_the_true_posterior(name):
    world = WORLDS[name]()
    posterior = world.infer().posterior
    assert world.loss(posterior) < 1.15 * world.loss(world.best) + 0.005
    assert 1 - posterior.max(axis=1).mean() == pytest.approx(world.error(posterior), rel=0.3, abs=0.005)


def test_useless_reviewers_are_found_out_and_the_scores_kept():
    world = independent(coins([0.25] * 8, 4), 3000, 4)
    found = world.infer()
    assert found.accuracy == pytest.approx(0.25, abs=0.03)
    assert world.error(found.posterior) < world.error(world.raw) + 0.02
    assert world.loss(found.posterior) < 1.3 * world.loss(world.raw)


def test_recovers_the_pieces():
    world = independent(coins(CROWD, 4), 6000, 3, sharpen=3, shares=[0.4, 0.3, 0.2, 0.1])
    found = world.infer()
    assert found.converged
    assert found.inverse_temperature == pytest.approx(1 / 3, rel=0.08)
    assert found.shift - found.shift[3] == pytest.approx(np.log([4, 3, 2, 1]), abs=0.15)
    assert found.accuracy == pytest.approx(CROWD, abs=0.03)
    assert found.confusion == pytest.approx(coins([CROWD.mean()], 4)[0], abs=0.025)
    assert found.correlation < 0.05
    assert abs(found.easiness_slope) < 0.06


@pytest.mark.parametrize(("k", "n_votes", "skill"), [(4, 3, 1), (2, 2, 1), (4, 10, 0.55)])
def test_confident_but_useless_scores_are_ignored(k, n_votes, skill):
    world = independent(coins(skill * CROWD, k), 2000, n_votes, signal=0)
    noise = softmax(np.random.default_rng(1).normal(scale=20, size=(2000, k)), axis=1)
    assert world.loss(replace(world, raw=noise).infer().posterior) < 1.15 * world.loss(world.best)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("scores", [True, False])
def test_single_votes_stand_where_nothing_can_check_them(k, scores):
    world = independent(coins(CROWD, k), 2000, 1, signal=0)
    noise = softmax(np.random.default_rng(1).normal(scale=20, size=(2000, k)), axis=1)
    posterior = replace(world, raw=noise).infer(scores=scores).posterior
    assert (posterior.argmax(axis=1) == world.votes.label).mean() > 0.98
    assert 0.5 < posterior.max(axis=1).mean() < 0.9


def dawid_skene(votes, n_items, n_reviewers, k):
    answers = np.zeros((n_items, n_reviewers, k))
    np.add.at(answers, (votes.item, votes.reviewer, votes.label), 1)
    posterior = answers.sum(axis=1) / answers.sum(axis=(1, 2))[:, None]
    for _ in range(50):
        confusions = np.einsum("ik,irh->rkh", posterior, answers) + 0.1
        confusions /= confusions.sum(axis=2, keepdims=True)
        posterior = softmax(np.log(posterior.mean(axis=0)) + np.einsum("irh,rkh->ik", answers, np.log(confusions)), 1)
    return posterior


def test_agrees_with_dense_dawid_skene_on_reviewers_with_habits_of_their_own():
    confusions = coins([0.8] * 8, 4)
    confusions[0] = np.eye(4)[[0, 0, 0, 0]]
    confusions[1] = confusions[1][[1, 0, 2, 3]]
    confusions[2] = confusions[2][[0, 1, 2, 2]]
    world = independent(confusions, 6000, 4, signal=0)
    ours, theirs = world.infer(scores=False).posterior, dawid_skene(world.votes, 6000, 8, 4)
    assert (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean() > 0.97
    assert world.loss(ours) < 1.05 * world.loss(theirs)


def test_beats_dense_dawid_skene_where_each_reviewer_votes_little():
    world = independent(coins(np.resize(CROWD, 120), 5), 400, 3, signal=0)
    ours, theirs = world.infer(scores=False).posterior, dawid_skene(world.votes, 400, 120, 5)
    assert world.loss(ours) < 0.7 * world.loss(theirs)


@pytest.mark.parametrize("block_cells", [1, 1 << 19])
def test_vote_evidence_equals_a_loop_over_dense_confusions(block_cells, monkeypatch):
    monkeypatch.setattr(_em, "_BLOCK_CELLS", block_cells)
    rng = np.random.default_rng(0)
    n, k, n_reviewers = 30, 3, 25
    votes = Votes(np.sort(rng.integers(n, size=2000)), rng.integers(k, size=2000), rng.integers(-1, 24, size=2000))
    margin_z, posterior = rng.integers(-2, 2, n) / 2, rng.dirichlet(np.ones(k), n)
    term = VoteModel(votes, margin_z, n_reviewers, k)
    evidence = term.update(np.asfortranarray(posterior))

    def shrunk(hits, tries, mean):
        prior_count = 1 / (0.4**2 * mean * (1 - mean))
        return (hits + prior_count * mean) / (tries + prior_count)

    def repeated(counts):
        return np.minimum(counts, 2 * (counts - 1)).clip(0)

    ballots = list(zip(votes.item, votes.reviewer, votes.label, strict=True))
    shares = [1 if r < 0 else 1 / ((votes.item == i) & (votes.reviewer == r)).sum() for i, r, _ in ballots]
    n_voters = np.bincount(votes.item, shares)
    own, shared = np.zeros((n_reviewers + 1, k, k)), np.zeros((k, k))
    for (i, r, h), share in zip(ballots, shares, strict=True):
        own[r, :, h] += share * posterior[i] * (r >= 0)
        shared[:, h] += share * posterior[i] / (1 + term.correlation * (n_voters[i] - 1))
    overall = (np.trace(shared) + 1.6) / (shared.sum() + 2)
    level = logit(shrunk(np.diag(shared), shared.sum(axis=1), overall)) - logit(overall)
    confusions = np.zeros_like(own)
    for r, c in np.ndindex(n_reviewers + 1, k):
        usual, wrong = logit(term.accuracy[r]), np.arange(k) != c
        departure = logit(shrunk(own[r, c, c], own[r, c].sum(), expit(usual + level[c]))) - usual
        hit = expit(term.ability[r] - np.log(k - 1) + departure)
        popular = (shared.sum(axis=0) - np.diag(shared) + 5)[wrong]
        common = repeated(shared[c, wrong]) + 20 * popular / popular.sum()
        misses = repeated(own[r, c, wrong]) + 60 * common / common.sum()
        confusions[r, c, c], confusions[r, c, wrong] = hit, (1 - hit) * misses / misses.sum()
    expected = np.zeros((n, k))
    for (i, r, h), share in zip(ballots, shares, strict=True):
        expected[i] += share * np.exp(term.easiness_slope * margin_z[i]) * np.log(confusions[r, :, h])
    assert evidence == pytest.approx(expected, rel=1e-9)


def test_counts_kept_between_rounds_equal_fresh_ones():
    rng = np.random.default_rng(0)
    votes = Votes(np.sort(rng.integers(60, size=500)), rng.integers(3, size=500), rng.integers(8, size=500))
    (block,) = _em._reviewer_blocks(votes, np.ones(500), 60, 8, 3)
    posterior = rng.dirichlet(np.ones(3), 60)
    for n_moved in (0, 5, 0, 50, 1):
        posterior[rng.permutation(60)[:n_moved]] = rng.dirichlet(np.ones(3), n_moved)
        expected = np.zeros((8, 3, 3))
        np.add.at(expected, (votes.reviewer, votes.label), posterior[votes.item])
        np.testing.assert_allclose(block.count(posterior), expected.reshape(-1, 3), atol=1e-12)


def test_the_score_term_ends_where_a_general_optimiser_does():
    world = independent(coins([0.8], 3), 500, 1, sharpen=3, shares=[0.7, 0.2, 0.1])
    logs, likelihood = np.log(world.raw), coins([0.8], 3)[0].T[world.votes.label]
    term = ScoreModel(logs, np.zeros(500))
    for _ in range(200):
        term.update(likelihood, steps=1)

    def loss(point):
        scores = np.exp(point[3]) * logs + point[:3]
        misfit = (logsumexp(scores, axis=1) - logsumexp(scores, axis=1, b=likelihood)).sum()
        return misfit + ((point[:3] / 0.5) ** 2).sum() / 2 + np.hypot(1, point[3])

    assert np.append(term.shift, np.log(term.inverse_temperature)) == pytest.approx(
        minimize(loss, np.zeros(4)).x, abs=5e-3
    )


@pytest.mark.parametrize(("k", "signal"), [(2, 1.2), (5, 1.5)])
def test_hundreds_of_correlated_votes_give_no_false_certainty(k, signal):
    world = correlated(k, 600, 300, signal, 0.1, 0.3)
    found = world.infer()
    wrong = found.posterior.argmax(axis=1) != world.y
    assert wrong.sum() >= 20
    assert (found.posterior[wrong].max(axis=1) > 0.99).mean() < 0.1
    assert 1 - found.posterior.max(axis=1).mean() > wrong.mean() / 2


def test_many_weak_correlated_votes_do_not_hand_the_answer_to_the_scores():
    world = correlated(5, 500, 200, 0.8, 0.05, 0.05)
    found = world.infer()
    assert world.error(found.posterior) < world.error(world.raw) / 2
    assert found.inverse_temperature < 1.5


def test_a_repeat_is_not_new_evidence():
    world = WORLDS["three votes"]()
    repeats = np.random.default_rng(0).integers(1, 4, len(world.votes))
    repeated = replace(world, votes=world.votes[np.repeat(np.arange(len(repeats)), repeats)])
    assert repeated.infer().posterior == pytest.approx(world.infer().posterior, abs=1e-7)


def test_the_order_of_items_votes_and_reviewers_changes_nothing():
    rng = np.random.default_rng(0)
    world = independent(coins(CROWD, 3), 800, 3)
    world = replace(world, raw=world.raw.round(1), votes=world.votes[rng.random(2400) < 0.6])
    known, order, votes = rng.random(800) < 0.1, rng.permutation(800), world.votes
    moved = Votes(order.argsort()[votes.item], votes.label, rng.permutation(12)[votes.reviewer])
    moved = moved[np.lexsort((rng.random(len(votes)), moved.item))]
    shuffled = SimulatedCrowd(world.raw[order], world.y[order], moved, 12)
    assert shuffled.infer(known[order]).posterior == pytest.approx(world.infer(known).posterior[order], abs=1e-7)


@pytest.mark.parametrize("chosen", ["at random", "mostly where model and vote differ"])
def test_labels_correct_what_shared_evidence_hides(chosen):
    world = correlated(2, 8000, 1, 1.0, 0.8, 0)
    differ = world.raw.argmax(axis=1) != world.votes.label
    chance = 0.1 if chosen == "at random" else np.where(differ, 0.4, 0.04)
    known = np.random.default_rng(1).random(8000) < chance
    blind, taught = world.infer().posterior, world.infer(known).posterior
    assert (taught[known] == np.eye(2)[world.y[known]]).all()
    assert 1 - blind.max(axis=1).mean() < 0.6 * world.error(blind)
    assert world.loss(taught, ~known) < 1.02 * world.loss(world.raw, ~known)
    implied = 1 - taught[np.arange(8000), world.votes.label].mean()
    assert implied == pytest.approx((world.votes.label != world.y).mean(), abs=0.04)


def test_a_few_labels_unmask_a_majority_of_adversaries_without_scores():
    world = independent(coins([0.1] * 7 + [0.85] * 3, 2), 2000, 3, signal=0)
    assert world.error(world.infer(scores=False).posterior) > 0.9
    assert world.error(world.infer(np.arange(2000) < 40, scores=False).posterior) < 0.05


def test_items_without_votes_get_the_recalibrated_scores_and_teach_nothing():
    world = WORLDS["overconfident"]()
    voted = world.votes[world.votes.item < 2000]
    found = replace(world, votes=voted).infer()
    assert found.inverse_temperature == pytest.approx(
        SimulatedCrowd(world.raw[:2000], world.y[:2000], voted, 12).infer().inverse_temperature, 0.02
    )
    recalibrated = softmax(found.inverse_temperature * np.log(world.raw) + found.shift, axis=1)
    assert found.posterior[2000:] == pytest.approx(recalibrated[2000:], abs=1e-3)


@pytest.mark.parametrize("k", [2, 5])
def test_twenty_rows_beat_either_member(k):
    worlds = [independent(coins(CROWD, k), 20, 1, seed=seed) for seed in range(25)]
    found = [(world, world.infer().posterior) for world in worlds]
    assert np.mean([w.loss(posterior) for w, posterior in found]) < 0.85 * np.mean([w.loss(w.raw) for w in worlds])
    assert np.mean([w.error(posterior) for w, posterior in found]) < 1 - CROWD.mean()


def test_degenerate_logs_give_probabilities():
    rng = np.random.default_rng(0)
    for _ in range(100):
        n, k, n_reviewers = rng.choice([1, 2, 20]), rng.choice([2, 3, 30]), rng.choice([0, 1, 5])
        n_votes = rng.choice([0, 1, 30, 3000])
        raw = [None, np.eye(k)[rng.integers(k, size=n)], np.full((n, k), 1 / k), rng.dirichlet(np.full(k, 0.02), n)]
        y = np.where(rng.random(n) < rng.choice([0, 0.5, 1]), rng.integers(k, size=n), MISSING)
        labels = rng.integers(rng.choice([1, k]), size=n_votes)
        votes = Votes(np.sort(rng.integers(n, size=n_votes)), labels, rng.integers(-1, n_reviewers, size=n_votes))
        found = infer_truth(raw[rng.integers(4)], y, votes, n_reviewers, k)
        assert found.posterior.sum(axis=1) == pytest.approx(np.ones(n))
        assert (found.posterior[y == MISSING] > 0).all()
        assert found.confusion.sum(axis=1) == pytest.approx(np.ones(k))
        assert ((found.accuracy > 0) & (found.accuracy < 1)).all()


def test_a_thousand_classes_and_ten_thousand_reviewers():
    rng = np.random.default_rng(0)
    n, k = 1000, 1000
    y, item = rng.integers(k, size=n), np.repeat(np.arange(n), 10)
    label = np.where(rng.random(len(item)) < 0.6, y[item], rng.integers(k, size=len(item)))
    raw = softmax(3 * (rng.normal(size=(n, k)) + 3 * np.eye(k)[y]), axis=1)
    world = SimulatedCrowd(raw, y, Votes(item, label, rng.integers(10_000, size=len(item))), 10_000)
    tracemalloc.start()
    found = world.infer(np.arange(n) < 100, rounds=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.rounds == 2
    assert world.error(found.posterior) < 0.01
    # One table of reviewers x classes^2 would be 10,000 times the scores, and one of votes x classes^2 more still.
    assert peak < 40 * raw.nbytes
