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


@pytest.mark.parametrize("votes", [1, 6])
def test_the_interval_covers_the_deployed_policys_error(votes):
    sides = []
    for run in range(RUNS):
        world, n, budget = setting(run)
        plan = ct.plan(make_log(n, votes=votes, seed=run, **world), budget)
        real = deploy(plan.policy, make_log(30_000, seed=10**6 + run, **world))["wrong"].mean()
        error = plan.to_dict()["recommended"]["error"]
        sides.append((real < error["low"], real > error["high"]))
    below, above = np.sum(sides, axis=0)
    print(f"{votes} vote(s): covered {RUNS - below - above} of {RUNS}; the real error was below {below}, above {above}")
    assert below + above <= TOO_MANY


def test_intervals_on_partial_logs_cover_and_are_not_too_wide():
    """The simulated human shares noise with the model and sees a trap of their own, which no fitted term describes.

    Each log gives three intervals. Covering 90% would fail this more often than not, and nearly always in all runs.
    """
    misses, widths, errors = [], {}, {}
    for run in range(RUNS * 5 // 6):
        world = {"k": 2, "shared": 0.7} if run % 2 else {"k": 4, "sharpness": 0.6, "human": 2.5}
        log = as_production_leaves_it(make_log(1500, seed=run, **world), run, audit=0.1)
        plan, fresh = ct.plan(log, 0.15), make_log(20_000, seed=10**6 + run % 2, **world)
        team, model = (deploy(plan.policy, fresh, budget)["wrong"].mean() for budget in (0.15, 0))
        found = plan.to_dict()["recommended"]
        alone = next(row["error"] for row in found["strategies"] if row["strategy"] == "model")
        for name, (figure, real) in enumerate(
            [(found["error"], team), (alone, model), (found["gain_over_model"], model - team)]
        ):
            misses.append(not figure["low"] <= real <= figure["high"])
            widths.setdefault((name, run % 2), []).append(figure["high"] - figure["low"])
            errors.setdefault((name, run % 2), []).append(figure["estimate"] - real)
    ratio = np.mean([np.mean(widths[key]) / (2 * 1.96 * np.sqrt(np.mean(np.square(errors[key])))) for key in widths])
    print(f"partial logs: covered {len(misses) - sum(misses)} of {len(misses)}, at {ratio:.2f} times the width needed")
    assert sum(misses) <= binom.isf(0.02, len(misses), 0.05)
    assert ratio < 1.3
