from dataclasses import replace

import numpy as np
import pytest
from audit_logs import echo, figure_2b, independent, trials_from, two_sites
from scipy.special import ndtr
from scipy.stats import binom

from calibrateam.calibration._ranking import auroc_interval
from calibrateam.diagnostics._delegation import FinerRules, RejectorView
from calibrateam.diagnostics._merging import PartitionCheck, agreement, vote_worth

pytestmark = pytest.mark.slow


def rarely(events, rate):
    """No more often than a true rate would give in 199 of 200 such tests."""
    return sum(events) <= binom.ppf(0.995, len(events), rate)


@pytest.mark.parametrize(("n_classes", "n", "votes"), [(2, 200, 1), (3, 1000, 4), (40, 200, 1)])
def test_an_independent_expert_is_not_said_to_count_twice(n_classes, n, votes):
    worlds = [independent(n_classes, seed) for seed in range(10)]
    found = [agreement(trials_from(worlds[seed % 10], n, votes=votes, seed=seed)[0]).excess for seed in range(500)]
    assert rarely([each.low > 0 for each in found], 0.025)
    assert rarely([not each.low <= 0 <= each.high for each in found], 0.05)


def test_an_echo_is_found_to_count_twice_and_add_nothing():
    for seed in range(50):
        trials = trials_from(echo(seed=seed), 500, seed=seed)[0]
        assert agreement(trials).excess.low > 0
        assert vote_worth(trials).effect.high < 0.02


def test_a_votes_worth_is_covered():
    world = figure_2b()
    exact = 1 - world.log_loss(world.best_combination()) / world.log_loss(world.predict(world.model))
    found = [vote_worth(trials_from(world, 500, votes=3, seed=seed)[0]).effect for seed in range(500)]
    assert rarely([not each.low <= exact <= each.high for each in found], 0.05)


def test_partitions_raise_few_false_alarms_and_find_figure_2bs_gap():
    world, on_model, at_random, on_human = figure_2b(), [], [], []
    for seed in range(200):
        trials, state = trials_from(world, 600, votes=2, seed=seed)
        check, noise = PartitionCheck(trials, seed), np.random.default_rng(seed + 1000).integers(4, size=(3, 600))
        on_model.append(check.on_model().clear)
        at_random.append(any(gap.clear for gap in check.on_stand_ins(list(noise[:, trials.item]))))
        on_human.append(check.on_stand_ins([world.human[state]])[0].clear)
    assert rarely(on_model, 0.05)
    assert rarely(at_random, 0.05)
    assert np.mean(on_human) > 0.9


def test_regret_and_excess_risk_raise_few_false_alarms_and_are_found():
    (world, site), alarms, found = two_sites(hidden=True), [], []
    for seed in range(150):
        trials, state = trials_from(world, 1500, votes=2, seed=seed)
        noise = np.random.default_rng(seed + 1000).integers(4, size=(3, 1500))[:, trials.item]
        # A rejector that takes the two members for equals everywhere is the easiest to overrule by chance.
        even = replace(
            trials, vote=np.where(trials.item % 2, trials.model_answer, trials.vote), rho=trials.model_confidence
        )
        swap = np.random.default_rng(seed + 2000).random(1500)[trials.item] < 0.5
        even = replace(even, y=np.where(swap, even.vote, even.model_answer))
        null, real = (
            FinerRules(each, RejectorView.of(each.rho, each.model_confidence, list(noise[:2]), [hidden]), seed)
            for each, hidden in ((even, noise[2]), (trials, site[state]))
        )
        alarms.append((null.regret().clear, null.excess_risk().clear, real.regret().clear))
        found.append(real.excess_risk().clear)
    assert all(rarely(each, 0.05) for each in zip(*alarms, strict=True))
    assert np.mean(found) > 0.9


@pytest.mark.parametrize(
    ("n", "rate", "distance", "copies"), [(60, 0.5, 1, 1), (400, 0.03, 2.5, 1), (100, 0.3, 0, 5), (80, 0.3, 3.5, 1)]
)
def test_the_aurocs_interval_covers(n, rate, distance, copies):
    rng, exact, misses = np.random.default_rng(0), ndtr(distance / 2**0.5), []
    for _ in range(600):
        outcome, rows = (rng.random(n) < rate) * 1.0, np.repeat(np.arange(n), copies)
        score = distance * outcome + rng.standard_normal(n)
        if found := auroc_interval([(outcome[rows], score[rows])], np.ones(len(rows)), rows):
            misses.append(not found.low <= exact <= found.high)
    assert rarely(misses, 0.05)
