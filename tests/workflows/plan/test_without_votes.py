import json

import numpy as np
import polars as pl
import pytest
from logs import LOAN, hide, loans, make_log

import calibrateam as ct


def profit(policy, log):
    lent = policy.apply(log)["label"] == "lend"
    return (lent * log["truth"].replace_strict({"repays": 18, "defaults": -240})).mean()


@pytest.fixture(scope="module")
def hopeful():
    return loans(6000, shift=-1.5)


@pytest.fixture(scope="module")
def plan(hopeful):
    return ct.plan(hopeful, costs=LOAN)


def test_recalibrating_earns_what_the_plan_says(plan, tmp_path):
    plan.save(tmp_path)
    earned = profit(ct.Policy.load(tmp_path / "policy.json"), loans(200_000, shift=-1.5, seed=1))
    row = plan.summary.filter("recommended").row(0, named=True)
    assert earned == pytest.approx(4.0, abs=0.25)
    assert row["cost_low"] < -earned < row["cost_high"]
    assert plan.to_dict()["threshold"] == 18 / 258
    assert "'refuse' where the recalibrated probability of 'defaults' is above 0.0698" in plan.verdict
    assert plan.summary.schema == ct.plan(make_log(60)).summary.schema


@pytest.mark.parametrize("n_known", [0, 10])
def test_without_truth_calibration_is_assumed_and_said(hopeful, n_known):
    found = ct.plan(hide(hopeful, "truth", np.arange(len(hopeful)) >= n_known), costs=LOAN)
    p = hopeful["p_defaults"].to_numpy()
    assert ((found.policy.apply(hopeful)["label"] == "refuse").to_numpy() == (p > 18 / 258)).all()
    assert found.summary["cost"][0] == pytest.approx(np.minimum(240 * p - 18 * (1 - p), 0).mean())
    assert "If the scores are calibrated" in found.verdict
    assert "assumed to be calibrated" in found.to_dict()["warnings"][0]
    assert found.to_dict()["sweeps"][0]["realised"] is None


def test_a_review_cost_gives_chows_rule_with_stakes():
    log = make_log(1500).drop("human").with_columns(amount=np.random.default_rng(0).lognormal(size=1500))
    found = ct.plan(log, review_cost=0.2, stake="amount")
    done = found.policy.apply(log)
    chow = ct.bayes_abstention(done.select("^p_.*$").to_numpy(), review_cost=0.2, stake=log["amount"])
    assert found.policy.strategy == "abstain"
    assert ((done["action"] == "ask").to_numpy() == chow).all()
    spent = np.where(chow, 0.2, log["amount"] * (done["label"] != log["truth"])).mean()
    assert found.summary.filter("recommended")["cost"][0] == pytest.approx(spent, rel=0.05)
    assert "always right" in found.verdict


def test_a_budget_is_spent_and_a_vote_then_stands():
    log = make_log(1500)
    found = ct.plan(log.drop("human"), 0.2)
    assert (found.policy.apply(log.drop("human"))["action"] == "ask").mean() == pytest.approx(0.2, abs=0.001)
    assert (found.policy.apply(log)["label"] == log["human"]).all()
    errors = dict(found.summary.select("strategy", "error").rows())
    assert errors["human"] == 0 < errors["abstain"] < 0.6 * errors["model"]
    assert ct.plan(log.drop("human")).policy.strategy == "model"


def test_row_order_changes_nothing(hopeful):
    log = hopeful.head(600).with_columns(pl.col("^p_.*$").round(2))
    first, second = (ct.plan(each, 0.1, costs=LOAN) for each in (log, log.sample(fraction=1, shuffle=True, seed=1)))
    assert first.to_json() == second.to_json()
    assert first.policy == second.policy


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda log: log.head(1), {}),
        (lambda log: log.head(7), {"budget": 0.5}),
        (lambda log: log.with_columns(p_defaults=0.5, p_repays=0.5), {"budget": 0.3}),
        (lambda log: log.with_columns(pl.col("^p_.*$").round()), {"costs": LOAN, "review_cost": 1e9}),
        (lambda log: log.filter(truth="repays"), {"costs": LOAN}),
        (lambda log: log, {"costs": {"repays": {"a": 0, "b": 1}, "defaults": {"a": 0, "b": 5}}}),
        (lambda log: log, {"costs": {"repays": {"a": 0, "b": 1}, "defaults": {"a": 1e20, "b": 0}}}),
        (lambda log: log, {"strategy": "threshold", "budget": 0.1}),
        (lambda log: log.with_columns(pl.col("^p_.*$").name.prefix("b_")).drop("truth"), {"models": "b"}),
        (lambda log: log.with_columns(c=1), {"cluster": "c", "strategy": "abstain"}),
    ],
)
def test_odd_logs_give_a_policy_and_a_report(change, options):
    log = change(loans(200))
    found = ct.plan(log, **options)
    assert len(found.policy.apply(log)) == len(log)
    assert json.loads(found.to_json())["kind"] == "solo"
    assert found.plot().axes
    assert "nan" not in repr(found).split()


def test_strategies_must_suit_the_log():
    with pytest.raises(ct.InputError, match="vote, which the strategy 'consult' needs"):
        ct.plan(loans(50), strategy="consult")
    with pytest.raises(ct.InputError, match="this log has votes"):
        ct.plan(make_log(50), strategy="abstain")
