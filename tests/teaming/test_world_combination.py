"""Section 3 of the paper: each result on random worlds, without its assumptions, and at its limits."""

import numpy as np
import pytest

from calibrateam import World

seeds = pytest.mark.parametrize("seed", range(20))
ZERO = pytest.approx(0, abs=1e-12)
CLEARLY = 1e-6


def grid(joint):
    """A world from weights indexed by (model's cell, human's cell, label)."""
    model, human = np.indices(joint.shape[:2]).reshape(2, -1)
    return World(joint.reshape(len(model), -1), model=model, human=human)


def independent_features(positive, human_mass=1):
    """Two classes, with P(y = 1) by (model's cell, human's cell) and the two cells drawn independently."""
    positive = np.array(positive)
    return grid(np.stack([(1 - positive) * human_mass, positive * human_mass], axis=2))


def random_joint(seed):
    random = np.random.default_rng(seed)
    return random.gamma(1, size=random.integers(2, 5, 3))


def conditionally_independent_joint(seed):
    random = np.random.default_rng(seed)
    n_model, n_human, n_classes = random.integers(2, 5, 3)
    return random.gamma(1, size=(n_model, 1, n_classes)) * random.gamma(1, size=(1, n_human, n_classes))


def is_injective(world, team):
    values = len(world.reliability(team, np.zeros_like(world.states)).mass)
    return values == (world.model.max() + 1) * world.joint.shape[1]


@seeds
def test_definitions_agree_on_a_predictor_that_is_constant_in_each_cell(seed):
    world = grid(random_joint(seed))
    for generalized in (True, False):
        assert world.calibration_error(world.predict(world.human), world.human, generalized=generalized) == ZERO
    finer = world.predict(world.states)
    assert world.calibration_error(finer, world.human) == ZERO
    assert world.calibration_error(finer, world.human, generalized=False) > CLEARLY


@seeds
def test_prop_3_1(seed):
    world = grid(random_joint(seed))
    for coarsening in (world.model, world.model % 2, world.predict(world.model).max(axis=1)):
        assert world.calibration_error(world.best_combination(), coarsening) == ZERO


def test_prop_3_1_fails_when_two_cells_share_a_prediction():
    world = independent_features([[0.1, 0.9], [0.5, 0.5]])
    np.testing.assert_allclose(world.predict(world.model), 0.5)
    assert world.calibration_error(world.best_combination(), world.model) == pytest.approx(0.08)


@seeds
def test_thm_3_2(seed):
    # Every state has mass on every label, which gives conditions 1 and 2; condition 3 holds almost surely.
    world = grid(random_joint(seed))
    assert is_injective(world, world.best_combination())
    assert world.calibration_error(world.best_combination(), world.human) > CLEARLY


WITHOUT_A_CONDITION = {
    "1: the vote names the cell": World([[3, 0], [0, 2]], model=[0, 0], human=[0, 1]),
    "2: the model separates the cells": World([[4, 1], [1, 2]], model=[0, 1], human=[0, 1]),
    "3: the cells say the same": independent_features([[0.2, 0.2], [0.7, 0.7]]),
}


@pytest.mark.parametrize("dropped", WITHOUT_A_CONDITION)
def test_thm_3_2_fails_without_each_condition(dropped):
    world = WITHOUT_A_CONDITION[dropped]
    assert world.calibration_error(world.best_combination(), world.human) == ZERO


@seeds
def test_thm_3_3(seed):
    world = grid(conditionally_independent_joint(seed))
    assert world.dependence() == ZERO
    np.testing.assert_allclose(world.confusion_combination(), world.best_combination())
    assert world.calibration_error(world.confusion_combination(), world.model) == ZERO


@seeds
def test_thm_3_3_fails_for_features_that_are_only_marginally_independent(seed):
    world = independent_features(np.random.default_rng(seed).random((3, 3)))
    assert world.dependence() > CLEARLY
    assert world.calibration_error(world.confusion_combination(), world.model) > CLEARLY


@seeds
def test_thm_3_3_does_not_extend_to_two_votes(seed):
    world = grid(conditionally_independent_joint(seed))
    assert world.calibration_error(world.confusion_combination(votes=2), world.model) > CLEARLY
    assert world.calibration_error(world.best_combination(votes=2), world.model) == ZERO


@seeds
@pytest.mark.parametrize("joint", [random_joint, conditionally_independent_joint])
def test_prop_3_4(seed, joint):
    world = grid(joint(seed))
    assert is_injective(world, world.confusion_combination())
    assert world.calibration_error(world.confusion_combination(), world.human) > CLEARLY


@pytest.mark.parametrize("dropped", WITHOUT_A_CONDITION)
def test_prop_3_4_fails_without_condition_1_or_3(dropped):
    world = WITHOUT_A_CONDITION[dropped]
    error = world.calibration_error(world.confusion_combination(), world.human)
    # A model that separates the human's cells already holds their evidence, which Eq. 1 counts again.
    assert error > CLEARLY if dropped.startswith("2") else error == ZERO


def distance_from_ideal(world, combination):
    return world.calibration_error(combination(world), world.states, generalized=False)


@seeds
def test_prop_3_5(seed):
    base = grid(random_joint(seed))
    world = World(base.joint, model=base.states, human=base.human)
    assert distance_from_ideal(world, World.confusion_combination) > CLEARLY
    assert distance_from_ideal(world, World.best_combination) == ZERO


def test_prop_3_5_fails_when_the_humans_cells_say_the_same():
    world = World([[4, 1], [1, 4], [3, 2], [2, 3]], model=range(4), human=[0, 0, 1, 1])
    assert distance_from_ideal(world, World.confusion_combination) == ZERO


@pytest.mark.parametrize(
    ("joint", "human"),
    [([[3, 0], [0, 1], [1, 0], [0, 3]], [0, 0, 1, 1]), ([[2, 1, 0], [1, 3, 0], [0, 0, 1]], [0, 0, 1])],
    ids=["no doubt", "doubt only between classes that the human treats alike"],
)
def test_prop_3_5_needs_doubt_that_the_vote_bears_on(joint, human):
    world = World(joint, model=range(len(joint)), human=human)
    assert np.ptp(world.predict(world.human), axis=0).max() > 0.4
    assert distance_from_ideal(world, World.confusion_combination) == ZERO


@seeds
def test_a_finer_model_lowers_the_log_loss_under_conditional_independence(seed):
    fine = grid(conditionally_independent_joint(seed))
    coarse = World(fine.joint, model=fine.model // 2, human=fine.human)
    assert fine.log_loss(fine.confusion_combination()) < coarse.log_loss(coarse.confusion_combination())


def test_a_finer_model_can_raise_the_error_with_marginally_independent_features():
    fine = independent_features([[0, 1], [0.5, 0], [0, 1]], human_mass=[0.8, 0.2])
    coarse = World(fine.joint, model=fine.model > 0, human=fine.human)
    assert coarse.error_rate(coarse.confusion_combination()) == pytest.approx(12 / 45)
    assert fine.error_rate(fine.confusion_combination()) == pytest.approx(14 / 45)


def test_many_votes_restore_calibration_on_the_humans_cells():
    world = independent_features([[0.1, 0.6], [0.3, 0.9]])
    errors = [world.calibration_error(world.best_combination(votes=votes), world.human) for votes in (1, 5, 25, 125)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < CLEARLY


@pytest.mark.parametrize("votes", [1, 125])
def test_many_votes_cannot_tell_apart_cells_that_share_a_prediction(votes):
    world = independent_features([[0.1, 0.5], [0.9, 0.5]])
    assert world.calibration_error(world.best_combination(votes=votes), world.human) == pytest.approx(0.2)
