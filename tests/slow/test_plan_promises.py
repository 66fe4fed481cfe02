"""What plan promises, over many simulated logs. CALIBRATEAM_ALL_RUNS makes three times the runs; `-s` prints them."""

import os
from functools import cache

import numpy as np
import pytest
from logs import as_production_leaves_it, deploy, make_log
from scipy.stats import binom

import calibrateam as ct
from calibrateam.workflows.plan import _team

pytestmark = pytest.mark.slow
RUNS = 360 if os.environ.get("CALIBRATEAM_ALL_RUNS") else 120


@pytest.fixture(autouse=True)
def only_the_planned_budget(monkeypatch):
    """The rest of the report takes half of a small plan's time, and has no bearing on these figures."""
    monkeypatch.setattr(_team, "SHARES", ())
    for part in ("cost_curves", "findings_that_matter", "calibration_by_stage", "strengths"):
        monkeypatch.setattr(_team, part, lambda *_: [])


@cache
def fresh_items(**world):
    return make_log(30_000, seed=10**6, **world)


def setting(run):
    """Logs differ in size, classes, calibration and budget."""
    return (
        {"k": (2, 2, 4)[run % 3], "sharpness": (0.6, 1, 2, 1.5)[run % 4]},
        (200, 400, 800, 300, 1200)[run % 5],
        (0.2, None)[run // 2 % 2],
    )


def test_a_useless_human_is_rarely_said_to_help():
    """A gain is claimed by one end of a 95% interval, so by luck in 2.5% of logs."""
    claims, runs = 0, RUNS // 3
    for run in range(runs):
        world, n, budget = setting(run)
        # Half of them echo the model, and half guess blindly.
        useless = {"human": None} if run % 2 else {"human": 0, "shared": 0}
        plan = ct.plan(make_log(n, seed=run, **world, **useless), budget)
        claims += plan.to_dict()["recommended"]["finding"] in ("beats_both", "beats_model")
    print(f"a gain was claimed in {claims} of {runs}")
    assert claims <= binom.isf(0.02, runs, 0.025)


def misses_of(plan, fresh, budget):
    """For the saved policy's error, the model's and the gain: the plan's low, estimate and high, less the real one."""
    team, model = (deploy(plan.policy, fresh, each)["wrong"].mean() for each in (budget, 0))
    found = plan.to_dict()["recommended"]
    alone = next(row["error"] for row in found["strategies"] if row["strategy"] == "model")
    pairs = [(found["error"], team), (alone, model), (found["gain_over_model"], model - team)]
    return [[figure[end] - real for end in ("low", "estimate", "high")] for figure, real in pairs]


def check_coverage(name, runs):
    """With 360 intervals, three to a log, ones that cover 90% fail this about nine times in ten."""
    low, _, high = np.reshape(runs, (-1, 3)).T
    n_missed = np.count_nonzero((low > 0) | (high < 0))
    print(f"{name}: covered {len(low) - n_missed} of {len(low)}")
    assert n_missed <= binom.isf(0.02, len(low), 0.05)


def test_intervals_cover_what_the_deployed_policy_does():
    runs = []
    for run in range(RUNS):
        world, n, budget = setting(run)
        plan = ct.plan(make_log(n, votes=1 if run < RUNS / 2 else 6, seed=run, **world), budget)
        runs.append(misses_of(plan, fresh_items(**world), None))
    check_coverage("full logs", runs)


def test_intervals_on_partial_logs_cover_and_are_not_too_wide():
    """The simulated human shares noise with the model and sees a trap of their own, which no fitted term describes."""
    worlds, runs = [{"k": 2, "shared": 0.7}, {"k": 4, "sharpness": 0.6, "human": 2.5}], []
    for run in range(RUNS):
        world = worlds[run % 2]
        log = as_production_leaves_it(make_log(1200, seed=run, **world), RUNS + run, audit=0.1)
        runs.append(misses_of(ct.plan(log, 0.15), fresh_items(**world), 0.15))
    low, estimate, high = np.moveaxis(np.reshape(runs, (-1, len(worlds), 3, 3)), -1, 0)
    ratios = (high - low).mean(axis=0) / (2 * 1.96 * np.sqrt((estimate**2).mean(axis=0)))
    print(f"partial logs: {ratios.mean():.2f} times the width needed; by figure, {ratios.mean(axis=0).round(2)}")
    check_coverage("partial logs", runs)
    assert ratios.mean() < 1.3
