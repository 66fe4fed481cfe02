"""What evaluate and replanning promise, over many simulated logs. CALIBRATEAM_ALL_RUNS makes it 200 of each."""

import os

import numpy as np
import polars as pl
import pytest
from operations import shadow_trial
from rivals import KINDS, as_run, audited, equal_pair, filled_in, planned, replanned, two_models
from scipy.stats import binom

import calibrateam as ct

pytestmark = pytest.mark.slow
ALL = bool(os.environ.get("CALIBRATEAM_ALL_RUNS"))
POLICIES = ("live", "new")


def test_an_equally_good_policy_is_rarely_said_to_be_better():
    runs = len(KINDS) * (200 if ALL else 25)
    rows = pl.concat(equal_pair(KINDS[run % len(KINDS)], run).summary[1:] for run in range(runs))
    switches, misses = (rows["decision"] == "switch").sum(), ((rows["gain_low"] > 0) | (rows["gain_high"] < 0)).sum()
    print(f"a switch in {switches} of {runs}; the interval missed 0 in {misses}")
    assert switches <= binom.isf(0.01, runs, 0.025)
    assert misses <= binom.isf(0.01, runs, 0.05)


def test_a_live_policy_that_is_as_good_is_rarely_replaced():
    runs, replaced = 200 if ALL else 10, 0
    for run in range(runs):
        # Runs that share a pilot share its plan.
        live, log, _ = replanned(("unchanged", "audited")[run % 2], run * (1 if ALL else 10))
        replaced += ct.plan(log, incumbent=live).policy != live
    print(f"replaced in {replaced} of {runs}")
    assert replaced <= binom.isf(0.01, runs, 0.05)


@pytest.mark.parametrize("kind", ["as run", "a list", "an audit and a list", "two lists"])
def test_a_partial_log_gives_the_whole_logs_figures_on_average(kind):
    runs, errors = 200 if ALL else 15, []
    for run in range(runs):
        log, other = two_models(2000, edge=0.4, seed=run)

        def evaluated(tables, seed=0, other=other):
            return ct.evaluate(tables, dict.fromkeys(POLICIES, planned()), scores={"new": other}, seed=seed)

        tables = [audited(log, 0.04, run) if "audit" in kind else log.drop("truth")]
        for turn in range({"as run": 0, "two lists": 2}.get(kind, 1)):
            tables.append(filled_in(evaluated(tables, 2 * run + turn).items_to_label(80), log))
        partial = audited(as_run(planned(), log, 0.1), 0.4, run) if kind == "as run" else tables
        errors.append(np.subtract(*(evaluated(each).summary.select("error", "gain").row(1) for each in (partial, log))))
    assert (np.abs(np.mean(errors, axis=0)) < 3.5 * np.std(errors, axis=0) / np.sqrt(runs)).all()


def test_extra_audits_prove_no_gain_for_an_equal_policy():
    _, half, whole = map(pl.concat, zip(*(shadow_trial(0, seed, 1500) for seed in range(30)), strict=True))
    for rows in (half, whole):
        assert abs(rows["gain"].mean()) < 3 * rows["gain"].std() / np.sqrt(len(rows))
        assert ((rows["gain_low"] > 0) | (rows["gain_high"] < 0)).sum() <= 4
