"""Whether a plan without votes blames calibration or discrimination."""

import numpy as np
import polars as pl
import pytest
from logs import LOAN, hide, loans

import calibrateam as ct


def ablation(plan):
    return {step["knowledge"]: step for step in plan.to_dict()["rungs"]}


@pytest.mark.parametrize(
    ("n", "options", "bottleneck"),
    [
        (6000, {"shift": -1.5}, "both"),
        (6000, {"shift": -5, "separation": 3}, "calibration"),
        (6000, {"separation": 1.2}, "discrimination"),
        (30, {"shift": -1}, "unclear"),
    ],
)
def test_the_bottleneck_is_named(n, options, bottleneck):
    assert ct.plan(loans(n, **options), costs=LOAN).to_dict()["bottleneck"] == bottleneck


def test_truths_that_were_sampled_unevenly_are_weighted():
    log = loans(30_000, shift=-1.5)
    chance = np.where(log["p_defaults"] < 0.1, 0.5, 0.05)
    some = hide(log, "truth", np.random.default_rng(1).random(len(log)) > chance).with_columns(truth_prob=chance)
    whole, part = (ct.plan(each, costs=LOAN) for each in (log, some))
    for name in ("logged", "perfect"):
        assert (
            ablation(part)[name]["cost"]["low"]
            < ablation(whole)[name]["cost"]["estimate"]
            < ablation(part)[name]["cost"]["high"]
        )
    assert part.to_dict()["sweeps"][0]["auroc"]["estimate"] == pytest.approx(0.921, abs=0.015)


def test_features_repair_groups_and_are_not_credited_to_calibration():
    parts = [
        loans(3000, shift=shift, seed=seed).with_columns(branch=pl.lit(f"b{seed}"))
        for seed, shift in enumerate((-2, 2))
    ]
    steps = ablation(ct.plan(pl.concat(parts), costs=LOAN, features="branch"))
    assert steps["enriched"]["saving"]["low"] > 0
    assert steps["enriched"]["cost"]["estimate"] == pytest.approx(-4, abs=0.7)
