from dataclasses import replace

import numpy as np
import pytest
from audit_logs import echo, figure_2b, independent, near, trials_from, two_sites

from calibrateam import World
from calibrateam.diagnostics._merging import (
    TEMPERATURES,
    PartitionCheck,
    agreement,
    answer_agreement,
    temperature_sweep,
    vote_worth,
)


def exact_excess(world):
    probs = world.predict(world.model)
    return np.einsum("shy,sh->", world.outcomes(), probs) - np.einsum(
        "sy,yh,sh->", world.joint, world.confusion(), probs
    )


@pytest.mark.parametrize("world", [figure_2b(), independent(), echo()])
def test_a_votes_worth_is_the_exact_share_of_log_loss(world):
    exact = 1 - world.log_loss(world.best_combination()) / world.log_loss(world.predict(world.model))
    assert vote_worth(trials_from(world, 40_000)[0]).effect.estimate == pytest.approx(exact, abs=0.008)


@pytest.mark.parametrize("world", [independent(), echo()])
def test_shared_mistakes_are_those_beyond_independence(world):
    answer = world.predict(world.model).argmax(axis=1)
    wrong, states = answer[:, None] != np.arange(3), np.arange(len(answer))
    both = (world.outcomes()[states, answer] * wrong).sum()
    if_independent = (world.joint * wrong * world.confusion()[:, answer].T).sum()
    found = answer_agreement(trials_from(world, 20_000)[0], only_wrong=True)
    assert found.observed == pytest.approx(both, abs=0.01)
    assert near(found.excess, both - if_independent)


def test_the_gaps_are_those_of_figure_2b():
    world = figure_2b()
    trials, state = trials_from(world, 40_000)
    check = PartitionCheck(trials, 0)
    on_human, at_random = check.on_stand_ins([world.human[state], np.arange(len(state)) % 5])
    assert on_human.clear
    assert near(on_human.size, world.calibration_error(world.best_combination(), world.human))
    for gap in (at_random, check.on_model()):
        assert not gap.clear
        assert gap.size.low == 0 < gap.size.high


def test_a_fault_that_all_cells_share_is_not_blamed_on_a_stand_in():
    trials, _ = trials_from(independent(), 20_000)
    check = PartitionCheck(replace(trials, confidence=trials.confidence * 0.85), 0)
    [gap] = check.on_stand_ins([np.arange(len(trials)) % 5])
    assert check.on_model().clear
    assert near(check.on_model().size, 0.15 * trials.confidence.mean())
    assert not gap.clear


@pytest.mark.parametrize("world", [figure_2b(), independent(), echo(), two_sites(hidden=False)[0]])
def test_excess_agreement_is_exact(world):
    assert near(agreement(trials_from(world, 20_000, votes=2)[0]).excess, exact_excess(world))


def test_excess_agreement_is_not_shrunk_by_small_classes():
    k = 100
    world = World(np.eye(k) * k + 1, model=np.arange(k), human=np.arange(k))
    found = np.mean([agreement(trials_from(world, 500, seed=seed)[0]).excess.estimate for seed in range(12)])
    assert found == pytest.approx(exact_excess(world), rel=0.05)


@pytest.mark.parametrize(("world", "softer"), [(independent(), False), (echo(), True)])
def test_the_sweep_follows_eq_1(world, softer):
    found, model = temperature_sweep(trials_from(world, 30_000)[0], 0), world.predict(world.model)
    exact = []
    for temperature, alone in zip(TEMPERATURES, found.model, strict=True):
        soft = model ** (1 / temperature) / (model ** (1 / temperature)).sum(axis=1, keepdims=True)
        product = soft[:, None, :] * world.confusion().T
        exact.append(world.log_loss(product / product.sum(axis=2, keepdims=True)))
        assert alone.estimate == pytest.approx(world.log_loss(soft), rel=0.03)
    assert [each.estimate for each in found.team] == pytest.approx(exact, rel=0.03)
    assert found.model_best == 1
    assert found.team_best == pytest.approx(TEMPERATURES[np.argmin(exact)], rel=0.1)
    assert (found.team_best > 1) == (found.cost.low > 0) == softer
