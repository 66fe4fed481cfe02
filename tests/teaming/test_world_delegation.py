"""Section 4 of the paper: each result on random worlds, without its assumptions, and at its limits."""

from itertools import product

import numpy as np
import pytest

from calibrateam import World

seeds = pytest.mark.parametrize("seed", range(20))
ZERO = pytest.approx(0, abs=1e-12)


def random_world(seed, n_hidden):
    """Five values of x, each with `n_hidden` values of z, and random partitions for all three members."""
    random = np.random.default_rng(seed)
    n_states = 5 * n_hidden
    features = np.arange(n_states) // n_hidden
    labels = random.dirichlet(np.full(random.integers(2, 4), 0.3), n_states)
    return World(
        random.uniform(0.2, 1, (n_states, 1)) * labels,
        model=random.integers(0, 2, 5)[features],
        human=random.integers(0, 2 * n_states, n_states),
        features=features,
        rejector=random.integers(0, 4, 5)[features],
    )


def binary(positive, **partitions):
    positive = np.array(positive)
    return World(np.c_[1 - positive, positive], **partitions)


def every_rule(partition):
    return [np.array(choice)[partition] for choice in product([False, True], repeat=partition.max() + 1)]


def cells_settle(defer, *partitions):
    """Whether no cell of the joined partitions holds both a state that defers and one that does not."""
    return len(set(zip(*partitions, defer, strict=True))) == len(set(zip(*partitions, strict=True)))


def has_ties(world):
    margin = world.human_accuracy(world.features) - world.predict(world.model).max(axis=1)
    return np.abs(margin).min() < 1e-9


def check_optimal_exactly_when_cells_settle(n_hidden):
    verdicts = []
    for seed in range(50):
        world = random_world(seed, n_hidden)
        if has_ties(world):
            continue
        best = min(every_rule(world.features), key=world.risk)
        verdicts.append(world.risk(world.rule()) < world.risk(best) + 1e-12)
        assert verdicts[-1] == cells_settle(best, world.rejector, world.model)
    assert min(verdicts.count(True), verdicts.count(False)) >= 5


@seeds
def test_eq_2_never_defers_without_hidden_features(seed):
    assert not random_world(seed, 1).oracle().any()


@seeds
def test_eq_2_has_the_least_error_of_all_rules(seed):
    base = random_world(seed, 2)
    world = World(base.joint, model=base.features, human=base.human, features=base.features)
    least = min(map(world.delegation_error, every_rule(world.features)))
    assert world.delegation_error(world.oracle()) == pytest.approx(least)


def test_eq_2s_product_formula_needs_the_vote_independent_of_the_label_given_x():
    world = binary([0.1, 0.9], model=[0, 0], human=[0, 1], features=[0, 0])
    vote_given_x = world.outcomes().sum(axis=(0, 2))
    assert world.predict(world.features)[0] @ vote_given_x == pytest.approx(0.5)
    assert world.human_accuracy(world.features)[0] == pytest.approx(0.82)
    assert world.oracle().all()


@seeds
def test_eq_3_is_the_error_of_rules_that_see_only_the_models_cell(seed):
    world = random_world(seed, 2)
    for defer in every_rule(world.model):
        assert world.risk(defer) == pytest.approx(world.delegation_error(defer))


def test_eq_3s_minimiser_can_be_worse_than_the_model_alone():
    world = binary([0.9, 0.5], model=[0, 0], human=[0, 1])
    defer = world.rule()
    assert defer.tolist() == [True, False]
    assert world.risk(defer) == pytest.approx(0.24)
    assert world.delegation_error(defer) == pytest.approx(0.34)
    assert world.error_rate(world.predict(world.model)) == pytest.approx(0.30)


@seeds
def test_eq_7_is_the_risk_above_the_least(seed):
    world = random_world(seed, 1 + seed % 2)
    rules = every_rule(world.features)
    risks = np.array([world.risk(defer) for defer in rules])
    assert [world.regret(defer) for defer in rules] == pytest.approx(risks - risks.min())


def test_thm_4_1():
    check_optimal_exactly_when_cells_settle(n_hidden=1)


def test_thm_4_1_fails_with_ties():
    # The human's accuracy in the first state, 0.82, is exactly the model's confidence.
    world = World([[0.1, 0.9], [0, 0.25], [0.17, 0.08]], model=[0, 0, 0], human=[0, 1, 2], rejector=[0, 0, 1])
    assert has_ties(world)
    assert not cells_settle(world.rule(world.features), world.rejector, world.model)
    assert world.regret(world.rule()) == ZERO


def test_thm_4_1s_if_needs_a_rejector_that_sees_the_model():
    # The human is better in every state, so one cell should do; but rho averages to 0.67, below 0.9.
    world = World([[8, 0], [0, 8], [3.6, 0], [0, 0.4], [9, 11], [11, 9]], model=[0, 0, 1, 1, 0, 0], human=range(6))
    one_cell = np.zeros(6, int)
    assert world.rule(world.features).all()
    assert world.regret(world.rule(one_cell)) == ZERO
    assert world.regret(world.rule(one_cell, sees_model=False)) > 0.005


def test_thm_4_1s_only_if_needs_a_rejector_that_sees_the_model():
    world = binary([0.1, 0.9, 0.95], model=[0, 0, 1], human=[0, 1, 2], rejector=[0, 0, 0])
    assert not cells_settle(world.rule(world.features), world.rejector)
    assert world.regret(world.rule(sees_model=False)) == ZERO


def test_cor_4_2():
    check_optimal_exactly_when_cells_settle(n_hidden=3)


def test_cor_4_2_fails_with_ties():
    # The tie is again at 0.82, in the first state; z splits the second value of x.
    joint = [[0.1, 0.9], [0, 0.2], [0, 0.05], [0.17, 0.08]]
    world = World(joint, model=[0] * 4, human=range(4), features=[0, 1, 1, 2], rejector=[0, 0, 0, 1])
    assert has_ties(world)
    assert not cells_settle(world.rule(world.features), world.rejector, world.model)
    assert world.regret(world.rule()) == ZERO


def test_cor_4_2_fails_among_rejectors_that_see_the_hidden_features():
    world = binary([0.9, 0.5], model=[0, 0], human=[0, 1], features=[0, 0])
    assert world.regret(world.rule()) == ZERO
    assert world.risk(world.rule()) - world.risk([True, False]) == pytest.approx(0.06)
    assert world.excess_risk() == pytest.approx(0.06)


def test_the_excess_risk_is_positive_exactly_when_z_crosses_the_threshold():
    verdicts = []
    for seed in range(80):
        world = random_world(seed, 2)
        margin = (world.human_accuracy(world.states) - world.predict(world.model).max(axis=1)).reshape(5, 2)
        verdicts.append(((margin.min(axis=1) < 0) & (margin.max(axis=1) > 0)).any())
        assert (world.excess_risk() > 1e-12) == verdicts[-1]
    assert min(verdicts.count(True), verdicts.count(False)) >= 3


@pytest.mark.parametrize(("positive", "excess", "avoidable"), [([0.9, 0.5], 0.06, 0), ([0.2, 0.9], 0, 0.04)])
def test_the_excess_risk_is_not_the_error_that_seeing_z_avoids(positive, excess, avoidable):
    world = binary(positive, model=[0, 0], human=[0, 1], features=[0, 0])
    blind, seeing = (min(map(world.delegation_error, every_rule(p))) for p in (world.features, world.states))
    assert world.excess_risk() == pytest.approx(excess)
    assert blind - seeing == pytest.approx(avoidable)
