"""What plan promises, over many simulated logs. CALIBRATEAM_ALL_RUNS makes it 200; `-s` prints the figures."""

import os

import numpy as np
import pytest
from logs import as_production_leaves_it, deploy, make_log
from scipy.stats import binom

import calibrateam as ct

pytestmark = pytest.mark.slow
RUNS = 200 if os.environ.get("CALIBRATEAM_ALL_RUNS") else 60
TOO_MANY = binom.isf(0.01, RUNS, 0.05)


def setting(run):
    """Logs differ in size, classes, calibration and budget."""
    return (
        {"k": (2, 2, 4)[run % 3], "sharpness": (0.6, 1, 2, 1.5)[run % 4]},
        (200, 400, 800, 300, 1200)[run % 5],
        (0.2, None)[run // 2 % 2],
    )


def test_a_useless_human_is_rarely_said_to_help():
    claims = 0
    for run in range(RUNS):
        world, n, budget = setting(run)
        # Half of them echo the model, and half guess blindly.
        useless = {"human": None} if run % 2 else {"human": 0, "shared": 0}
        plan = ct.plan(make_log(n, seed=run, **world, **useless), budget)
        claims += plan.to_dict()["recommended"]["finding"] in ("beats_both", "beats_model")
    print(f"a gain was claimed in {claims} of {RUNS}")
    assert claims <= TOO_MANY


def intervals_beside_the_truth(plan, fresh, budget):
    """The saved policy's error, the model's, and the gain: each as the plan has it, and as it is on fresh items."""
    team, model = (deploy(plan.policy, fresh, each)["wrong"].mean() for each in (budget, 0))
    found = plan.to_dict()["recommended"]
    alone = next(row["error"] for row in found["strategies"] if row["strategy"] == "model")
    return [(found["error"], team), (alone, model), (found["gain_over_model"], model - team)]


def check_coverage(name, pairs):
    """With 360 intervals, ones that cover 90% fail this 19 times in 20."""
    misses = sum(not figure["low"] <= real <= figure["high"] for figure, real in pairs)
    print(f"{name}: covered {len(pairs) - misses} of {len(pairs)}")
    assert misses <= binom.isf(0.02, len(pairs), 0.05)


def test_intervals_cover_what_the_deployed_policy_does():
    pairs = []
    for run in range(2 * RUNS):
        world, n, budget = setting(run)
        plan = ct.plan(make_log(n, votes=1 if run < RUNS else 6, seed=run, **world), budget)
        pairs += intervals_beside_the_truth(plan, make_log(30_000, seed=10**6 + run, **world), None)
    check_coverage("full logs", pairs)


def test_intervals_on_partial_logs_cover_and_are_not_too_wide():
    """The simulated human shares noise with the model and sees a trap of their own, which no fitted term describes."""
    worlds, runs = [{"k": 2, "shared": 0.7}, {"k": 4, "sharpness": 0.6, "human": 2.5}], []
    fresh = [make_log(30_000, seed=10**6, **world) for world in worlds]
    for run in range(2 * RUNS):
        log = as_production_leaves_it(make_log(1200, seed=run, **worlds[run % 2]), run, audit=0.1)
        runs.append(intervals_beside_the_truth(ct.plan(log, 0.15), fresh[run % 2], 0.15))
    widths = np.array([[figure["high"] - figure["low"] for figure, _ in run] for run in runs]).reshape(-1, 2, 3)
    errors = np.array([[figure["estimate"] - real for figure, real in run] for run in runs]).reshape(-1, 2, 3)
    ratio = np.mean(widths.mean(axis=0) / (2 * 1.96 * np.sqrt(np.mean(errors**2, axis=0))))
    print(f"partial logs: {ratio:.2f} times the width needed")
    check_coverage("partial logs", [pair for run in runs for pair in run])
    assert ratio < 1.3
