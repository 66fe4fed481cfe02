"""The engine against enumeration in exact fractions, sampling and published figures."""

from collections import Counter
from fractions import Fraction
from functools import cache
from itertools import product
from math import log, prod

import numpy as np
import pytest
from scipy.special import expit

from calibrateam import InputError, World


class BruteForce:
    """A world as a list of (state, label, ordered votes, chance), with no arrays and no rounding."""

    def __init__(self, seed, votes):
        random = np.random.default_rng(seed)
        self.classes = range(2 + seed % 2)
        # Small whole weights make zeros, ties and cells with equal predictions common.
        weights = random.integers(0, 3, (6, len(self.classes)))
        weights[weights.sum(axis=1) == 0, 0] = 1
        self.features = random.integers(0, 4, 6)
        self.model, self.human = random.integers(0, 3, 4)[self.features], random.integers(0, 3, 6)
        self.world = World(weights, model=self.model, human=self.human, features=self.features)
        self.rows = []
        for state, label in np.argwhere(weights):
            cell = weights[self.human == self.human[state]]
            for cast in product(self.classes, repeat=votes):
                chance = Fraction(int(weights[state, label]), int(weights.sum()))
                chance *= prod(Fraction(int(cell[:, vote].sum()), int(cell.sum())) for vote in cast)
                if chance:
                    self.rows.append((state, label, cast, chance))

    def given(self, evidence):
        """The function (state, votes) -> P(y | evidence(state, votes))."""
        sums = Counter()
        for state, label, cast, chance in self.rows:
            sums[evidence(state, cast), label] += chance

        @cache
        def posterior(state, cast):
            masses = [sums[evidence(state, cast), label] for label in self.classes]
            return tuple(mass / sum(masses) for mass in masses)

        return posterior

    def mean(self, value, where=lambda state, label: True):
        rows = [row for row in self.rows if where(*row[:2])]
        return sum(row[3] * value(*row[:3]) for row in rows) / sum(row[3] for row in rows)

    def distance(self, first, second):
        return self.mean(lambda s, _, h: sum(map(abs, np.subtract(first(s, h), second(s, h)))) / 2)


@pytest.mark.parametrize("votes", [0, 1, 3])
@pytest.mark.parametrize("seed", range(8))
def test_combinations_and_their_scores_equal_brute_force(seed, votes):
    brute = BruteForce(seed, votes)
    world = brute.world
    model = brute.given(lambda s, h: brute.model[s])
    best = brute.given(lambda s, h: (model(s, h), h))

    @cache
    def likelihood(label, vote):
        return brute.mean(lambda s, y, h: h[0] == vote, lambda s, y: y == label)

    @cache
    def posterior(state, cast):
        scores = [p and p * prod(likelihood(y, h) for h in cast) for y, p in enumerate(model(state, cast))]
        return tuple(score / sum(scores) for score in scores)

    def check(exact, computed):
        tallies = world.tallies(votes=votes).tolist()
        for state, _, cast, _ in brute.rows:
            tally = tallies.index([cast.count(label) for label in brute.classes])
            assert computed[state, tally] == pytest.approx(exact(state, cast))
        generalized = brute.distance(exact, brute.given(lambda s, h: (exact(s, h), brute.human[s])))
        plain = brute.distance(exact, brute.given(lambda s, h: brute.human[s]))
        assert world.calibration_error(computed, brute.human) == pytest.approx(generalized)
        assert world.calibration_error(computed, brute.human, generalized=False) == pytest.approx(plain)
        assert world.log_loss(computed) == pytest.approx(brute.mean(lambda s, y, h: -log(exact(s, h)[y])))
        assert world.error_rate(computed) == pytest.approx(1 - brute.mean(lambda s, y, h: hit(exact(s, h), y)))

    check(best, world.best_combination(votes=votes))
    check(posterior, world.confusion_combination(votes=votes))


def hit(prediction, label):
    return Fraction(prediction[label] == max(prediction), prediction.count(max(prediction)))


@pytest.mark.parametrize("seed", range(16))
def test_delegation_equals_brute_force(seed):
    brute = BruteForce(seed, 1)
    world, features = brute.world, brute.features
    model, bayes = brute.given(lambda s, h: brute.model[s]), brute.given(lambda s, h: features[s])
    right = [brute.mean(lambda s, y, h: h[0] == y, lambda s, y, x=x: features[s] == x) for x in features]
    assert world.human_accuracy(features) == pytest.approx(right)
    assert world.oracle().tolist() == [right[s] > max(bayes(s, ())) for s in range(6)]
    assert world.rule().tolist() == [right[s] > max(model(s, ())) for s in range(6)]
    defer = np.random.default_rng(seed).random(6) < 0.5
    claimed = brute.mean(lambda s, y, h: h[0] == y if defer[s] else max(model(s, h)))
    realised = brute.mean(lambda s, y, h: h[0] == y if defer[s] else hit(model(s, h), y))
    assert world.risk(defer) == pytest.approx(1 - claimed)
    assert world.delegation_error(defer) == pytest.approx(1 - realised)


@pytest.mark.parametrize("seed", range(8))
def test_dependence_is_the_conditional_mutual_information(seed):
    brute = BruteForce(seed, 0)

    def share(state, label, *partitions):
        return brute.mean(lambda s, *_: all(p[s] == p[state] for p in partitions), lambda s, y: y == label)

    def surprise(s, y, _):
        return log(share(s, y, brute.model, brute.human) / share(s, y, brute.model) / share(s, y, brute.human))

    assert brute.world.dependence() == pytest.approx(brute.mean(surprise))


def test_samples_follow_the_exact_distribution():
    world, n_items = BruteForce(1, 0).world, 100_000
    state, truth, votes = world.sample(n_items, votes=2)
    counts = (votes[:, :, None] == np.arange(3)).sum(axis=1)
    tally = (counts[:, None] == world.tallies(votes=2)).all(axis=2).argmax(axis=1)
    exact = world.outcomes(votes=2)
    seen = np.zeros_like(exact)
    np.add.at(seen, (state, tally, truth), 1 / n_items)
    assert (np.abs(seen - exact) <= 4.5 * np.sqrt(exact / n_items)).all()
    np.testing.assert_array_equal(world.sample(n_items, votes=2).votes, votes)
    assert (world.sample(n_items, seed=1).state != state).any()


@pytest.mark.parametrize(("copying", "ece"), [(0.55, 0.0895), (0.0, 0.1438)])
def test_figure_2(copying, ece):
    x, z = np.divmod(np.arange(16), 4)
    mass = copying * (x == z) + (1 - copying) / 4
    positive = expit(-2 + 0.6 * x + 0.6 * z + x * z / 6)
    world = World(mass[:, None] * np.c_[1 - positive, positive], model=x, human=z)
    team = world.best_combination()
    assert world.calibration_error(team, world.model) < 1e-12
    assert world.calibration_error(team, world.human) == pytest.approx(ece, abs=5e-5)
    assert np.bincount(world.reliability(team, world.human).cell).tolist() == [8] * 4
    if copying == 0:
        assert world.dependence() == pytest.approx(0.0143, abs=5e-5)
        assert world.calibration_error(world.confusion_combination(), x) == pytest.approx(0.0120, abs=5e-5)


def summary(world):
    team = world.confusion_combination(votes=2)
    errors = [world.calibration_error(g, world.human) for g in (team, world.best_combination())]
    return [*errors, world.log_loss(team), world.dependence(), world.risk(world.rule()), world.excess_risk()]


@pytest.mark.parametrize("seed", range(6))
def test_order_names_scale_and_impossible_states_and_classes_change_nothing(seed):
    world = BruteForce(seed, 0).world
    order = np.random.default_rng(seed).permutation(7)
    names = {
        name: np.array([f"cell {cell}" for cell in [*getattr(world, name), "empty"]])[order]
        for name in ("model", "human", "features")
    }
    padded = World(1e308 * np.pad(world.joint, (0, 1))[order], **names)
    assert summary(padded) == pytest.approx(summary(world))


def test_rounding_does_not_split_a_level_set():
    world = World([[0.1 + 0.2, 0.7], [0.9, 2.1], [1, 1]], model=[0, 1, 2], human=[0, 1, 2])
    team = world.best_combination()
    np.testing.assert_array_equal(team[0], team[1])
    assert len(world.reliability(world.predict(world.model), [0, 0, 0]).mass) == 2


def test_stacked_columns_join_partitions():
    world = World([[1, 3], [1, 1], [3, 1]], model=[0, 0, 1], human=[0, 1, 1])
    np.testing.assert_allclose(world.predict(np.c_[world.model, world.human])[:, 0], [0.25, 0.5, 0.75])


def test_thousands_of_votes_neither_underflow_nor_overflow():
    world = World([[4, 1], [1, 4]], model=[0, 0], human=[0, 1])
    assert world.outcomes(votes=3000).sum() == pytest.approx(1)
    assert world.error_rate(world.confusion_combination(votes=3000)) == pytest.approx(0.2)


def two_states(**changes):
    return World(**{"joint": [[4, 1], [1, 4]], "model": [0, 0], "human": [0, 1], "features": [0, 0]} | changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: two_states(joint=[1, 2]), "joint has shape"),
        (lambda: two_states(joint=[[1, -1], [1, 1]]), "zero or more"),
        (lambda: two_states(human=[0, 1, 2]), "each of the 2 states"),
        (lambda: two_states(human=[[0], [1, 2]]), "different lengths"),
        (lambda: two_states(human=[0, np.nan]), r"human\[1\] is NaN"),
        (lambda: two_states(model=[0, 1]), "model tells apart"),
        (lambda: two_states(rejector=[0, 1]), "rejector tells apart"),
        (lambda: two_states().regret([True, False]), "defer tells apart"),
        (lambda: two_states().risk([0.5, 1]), "True or False"),
        (lambda: two_states().log_loss([0.5, 0.5]), "prediction has shape"),
        (lambda: two_states().log_loss([[0.5, 0.5], [1, 1]]), r"prediction\[1\]"),
        (lambda: two_states().best_combination(votes=1.5), "whole number"),
        (lambda: two_states().best_combination(votes=10**8), "fewer votes"),
        (lambda: two_states().sample(-1), "n_items"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
