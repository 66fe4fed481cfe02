"""plan with prices, and the policy that it gives."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from cascade_logs import PRICES, make_cascade_log, run_by_apply
from polars.testing import assert_frame_equal

import calibrateam as ct

REVIEW = 0.08


@cache
def planned():
    return ct.plan(make_cascade_log(1500, votes=3), prices=PRICES, review_cost=REVIEW)


def spend_of(calls, prices=PRICES | {"human": REVIEW}):
    return sum(calls[name].mean() * price for name, price in prices.items())


def test_the_figures_of_a_plan_hold_on_new_items_and_beat_each_source():
    decided, calls = run_by_apply(planned().policy, make_cascade_log(8000, votes=3, seed=1))
    own, *others = planned().summary.to_dicts()
    assert own["error_low"] < decided["wrong"].mean() < own["error_high"]
    assert own["spend_low"] < spend_of(calls) < own["spend_high"]
    assert all(other["extra_cost_low" if other["source"] else "extra_cost_high"] > 0 for other in others)
    assert calls["small"].all()
    assert 0 < calls["human"].mean() < calls["large"].mean() < 0.8
    assert set(decided["action"]) == {"auto", "reviewed"}


def test_a_saved_cascade_decides_the_same(tmp_path):
    planned().save(tmp_path)
    loaded, items = ct.Policy.load(tmp_path / "policy.json"), make_cascade_log(50, seed=2).select("item", "^small_.*$")
    assert loaded == planned().policy
    assert loaded.strategy == "cascade"
    assert_frame_equal(loaded.apply(items), planned().policy.apply(items))


def test_row_order_changes_nothing():
    log = make_cascade_log(300, votes=2)
    plans = [ct.plan(each, prices=PRICES, review_cost=REVIEW) for each in (log, log.reverse())]
    assert plans[0].policy == plans[1].policy
    assert plans[0].to_dict() == plans[1].to_dict()


@pytest.mark.parametrize(
    "failure",
    [
        {"large_failed": True},
        {"large_prediction": "c0", "large_confidence": 0.0},
        {"large_prediction": None, "large_confidence": 0.7},
    ],
)
def test_a_source_that_failed_is_passed_over_and_one_not_yet_asked_is_not(failure):
    policy, item = planned().policy, {"item": "a", "small_p_c0": 0.3, "small_p_c1": 0.45, "small_p_c2": 0.25}
    waiting, failed = policy.decide(item | {"large_prediction": None}), policy.decide(item | failure)
    assert policy.decide({"item": "a"})["source"] == "small"
    assert (waiting["source"], failed["source"]) == ("large", "human")
    assert failed["p_c0"] == waiting["p_c0"]


def test_a_copy_of_a_source_and_a_source_of_noise_are_dropped():
    log = make_cascade_log(1000, votes=0)
    noise = np.random.default_rng(7).choice(["c0", "c1", "c2"], len(log))
    log = log.with_columns(
        copy_prediction="large_prediction", copy_confidence="large_confidence", noise_prediction=noise
    )
    plan = ct.plan(log, prices=PRICES | {"copy": 0.041, "noise": 0.001})
    assert [use["name"] for use in plan.to_dict()["sources"] if use["times"]] == ["large", "small"]
    assert any("'copy' and 'noise'" in note for note in plan.notes)


def test_a_budget_of_a_run_caps_the_items_that_people_see():
    log = make_cascade_log(1000, votes=3, seed=3)
    free, capped = (run_by_apply(planned().policy, log, budget=budget)[1]["human"] > 0 for budget in (None, 0.02))
    assert free.sum() > capped.sum() == 20


def test_a_cascade_is_planned_for_the_latest_version():
    late = pl.int_range(pl.len()) >= 200
    log = make_cascade_log(500).with_columns(
        model_version=pl.when(late).then(pl.lit("ash")).otherwise(pl.lit("oak")),
        day=pl.when(late).then(pl.lit("2024-02-01")).otherwise(pl.lit("2024-01-01")),
    )
    plan = ct.plan(log, prices=PRICES, time="day")
    assert plan.summary.equals(ct.plan(log[200:], prices=PRICES).summary)
    assert any("200 rows of 'oak' were set aside" in note for note in plan.notes)
    assert any("several versions" in warning for warning in ct.plan(log, prices=PRICES).warnings)
