import json

import numpy as np
import polars as pl
import pytest
from logs import hide, make_log
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import calibrateam as ct

LOAN = {"repays": {"lend": -18, "refuse": 0}, "defaults": {"lend": 240, "refuse": 0}}


def loans(n, *, shift=0.0, separation=2.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.35
    p = expit(logit(0.35) + separation**2 * (y - 0.5) + separation * rng.standard_normal(n) + shift)
    return pl.DataFrame({"p_defaults": p, "p_repays": 1 - p, "truth": np.where(y, "defaults", "repays")})


def profit(policy, log):
    lent = policy.apply(log)["label"] == "lend"
    return (lent * log["truth"].replace_strict({"repays": 18, "defaults": -240})).mean()


def rungs(plan):
    return {rung["knowledge"]: rung for rung in plan.to_dict()["rungs"]}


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


def test_the_logged_sweep_is_plain_arithmetic(plan, hopeful):
    logged = plan.to_dict()["sweeps"][0]
    p, bad = hopeful["p_defaults"].to_numpy(), (hopeful["truth"] == "defaults").to_numpy()
    for at, t in enumerate(logged["thresholds"]):
        assert logged["estimated"][at] == pytest.approx(np.mean((p <= t) * (240 * p - 18 * (1 - p))), abs=1e-9)
        assert logged["realised"][at]["estimate"] == pytest.approx(
            np.mean((p <= t) * np.where(bad, 240, -18)), abs=1e-9
        )
        assert logged["at_thresholds"]["true_positive_rate"][at] == pytest.approx((p > t)[bad].mean())
        assert logged["at_thresholds"]["false_positive_rate"][at] == pytest.approx((p > t)[~bad].mean())
    assert logged["auroc"]["estimate"] == pytest.approx(roc_auc_score(bad, p))
    assert logged["best_threshold"] == pytest.approx(ct.best_threshold(bad, p, [[-18, 0], [240, 0]]))
    assert logged["best"]["estimate"] > min(logged["curve"]["cost"])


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


@pytest.mark.parametrize("n_known", [0, 10])
def test_without_truth_calibration_is_assumed_and_said(hopeful, n_known):
    found = ct.plan(hide(hopeful, "truth", np.arange(len(hopeful)) >= n_known), costs=LOAN)
    p = hopeful["p_defaults"].to_numpy()
    assert ((found.policy.apply(hopeful)["label"] == "refuse").to_numpy() == (p > 18 / 258)).all()
    assert found.summary["cost"][0] == pytest.approx(np.minimum(240 * p - 18 * (1 - p), 0).mean())
    assert "If the scores are calibrated" in found.verdict
    assert "assumed to be calibrated" in found.to_dict()["warnings"][0]
    assert found.to_dict()["sweeps"][0]["realised"] is None


def test_truths_that_were_sampled_unevenly_are_weighted():
    log = loans(30_000, shift=-1.5)
    chance = np.where(log["p_defaults"] < 0.1, 0.5, 0.05)
    some = hide(log, "truth", np.random.default_rng(1).random(len(log)) > chance).with_columns(truth_prob=chance)
    whole, part = (ct.plan(each, costs=LOAN) for each in (log, some))
    for name in ("logged", "perfect"):
        assert (
            rungs(part)[name]["cost"]["low"]
            < rungs(whole)[name]["cost"]["estimate"]
            < rungs(part)[name]["cost"]["high"]
        )
    assert part.to_dict()["sweeps"][0]["auroc"]["estimate"] == pytest.approx(0.921, abs=0.015)


def test_truth_for_accepted_applicants_only_is_flagged(hopeful):
    found = ct.plan(hide(hopeful, "truth", hopeful["p_defaults"] > 0.2), costs=LOAN)
    assert "none has a truth" in found.to_dict()["warnings"][0]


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


def test_features_repair_groups_and_are_not_credited_to_calibration():
    parts = [
        loans(3000, shift=shift, seed=seed).with_columns(branch=pl.lit(f"b{seed}"))
        for seed, shift in enumerate((-2, 2))
    ]
    steps = rungs(ct.plan(pl.concat(parts), costs=LOAN, features="branch"))
    assert steps["enriched"]["saving"]["low"] > 0
    assert steps["enriched"]["cost"]["estimate"] == pytest.approx(-4, abs=0.7)


def test_several_actions_share_out_the_probabilities(hopeful):
    costs = {
        "repays": LOAN["repays"] | {"secure": -9, "folly": 1},
        "defaults": LOAN["defaults"] | {"secure": 30, "folly": 300},
    }
    spans = {use["action"]: use["span"] for use in ct.plan(hopeful, costs=costs).to_dict()["actions"]}
    assert spans.pop("folly") is None
    assert np.allclose([spans[a] for a in ("lend", "secure", "refuse")], [[0, 9 / 219], [9 / 219, 9 / 39], [9 / 39, 1]])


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
