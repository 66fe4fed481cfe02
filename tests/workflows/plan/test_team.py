import json

import numpy as np
import polars as pl
import pytest
from logs import deploy, make_log, unreviewed

import calibrateam as ct

STRATEGIES = ["model", "human", "threshold", "delegate", "combine", "consult"]


def row(plan, strategy):
    return plan.summary.row(by_predicate=pl.col("strategy") == strategy, named=True)


@pytest.fixture(scope="module")
def log():
    return make_log(2500)


@pytest.fixture(scope="module")
def plan(log):
    return ct.plan(log, 0.2)


@pytest.fixture(scope="module")
def future():
    return make_log(60_000, seed=1)


def test_a_complementary_human_is_consulted(plan):
    assert plan.summary["strategy"].to_list() == STRATEGIES
    assert plan.summary.filter("recommended")["strategy"].to_list() == [plan.policy.strategy] == ["consult"]
    assert plan.summary.filter(~pl.col("within_budget"))["strategy"].to_list() == ["human", "combine"]
    assert plan.to_dict()["recommended"]["finding"] == "beats_both"
    assert plan.verdict.startswith("Consult: have a person review the 20% of items")


def test_the_plain_figures_are_those_of_a_count(plan, log):
    assert row(plan, "human")["error"] == pytest.approx((log["human"] != log["truth"]).mean())
    probs, truth = log.select("^p_.*$").to_numpy(), log["truth"].str.slice(1).cast(int).to_numpy()
    doubtful = probs.max(axis=1) < np.quantile(probs.max(axis=1), 0.2)
    wrong = np.where(doubtful, log["human"] != log["truth"], probs.argmax(axis=1) != truth)
    curve = plan.to_dict()["curves"][0]
    assert curve["cost"][0]["estimate"] == pytest.approx((probs.argmax(axis=1) != truth).mean())
    assert curve["cost"][curve["shares"].index(0.2)]["estimate"] == pytest.approx(wrong.mean(), abs=0.004)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_does_in_production_what_the_plan_said(log, future, strategy):
    plan = ct.plan(log, None if strategy in ("human", "combine") else 0.2, strategy=strategy)
    promised, result = row(plan, strategy), deploy(plan.policy, future)
    assert plan.policy.strategy == strategy
    assert promised["error_low"] < result["wrong"].mean() < promised["error_high"]
    assert result["asked"].mean() == pytest.approx(promised["review_share"], abs=0.03)


def test_the_team_comes_close_to_the_best_possible():
    """With no shared noise and three classes, Bayes' rule on the true confusion matrix is the best."""
    log, future = (make_log(n, shared=0, sharpness=1, seed=seed) for n, seed in ((3000, 2), (50_000, 3)))
    probs, said = future.select("^p_.*$").to_numpy(), future["human"].str.slice(1).cast(int).to_numpy()
    truth = future["truth"].str.slice(1).cast(int).to_numpy()
    right = (said == truth).mean()
    best = (probs * np.where(np.eye(3)[said] == 1, right, (1 - right) / 2)).argmax(axis=1)
    ours = ct.plan(log).policy.apply(future)["label"] != future["truth"]
    assert ours.mean() < 1.03 * (best != truth).mean()


def test_a_useless_human_is_called_so():
    plan = ct.plan(make_log(4000, human=None, sharpness=1))
    assert plan.policy.strategy == "model"
    assert plan.to_dict()["recommended"]["finding"] == "reviewers_add_nothing"
    assert "add nothing" in repr(plan)


def test_a_useless_model_leaves_the_human_unbeaten():
    plan = ct.plan(make_log(1500, model=0.01, human=3))
    assert plan.to_dict()["recommended"]["finding"] in ("beats_model", "model_adds_nothing")


@pytest.mark.parametrize("n", [5, 8, 20])
def test_a_tiny_log_gives_a_policy_and_no_claim(n, future):
    plan = ct.plan(make_log(n, seed=n))
    assert plan.to_dict()["recommended"]["finding"] in ("too_little_data", "not_proven")
    assert "<svg" in plan.to_html()
    decided = plan.policy.apply(future.head(3000))
    assert np.isfinite(decided.select("^p_.*$").to_numpy()).all()
    assert (decided["label"] != future["truth"].head(3000)).mean() < 0.2


@pytest.mark.parametrize("with_ids", [True, False])
def test_row_order_changes_nothing(with_ids):
    log = ct.simulate(400, votes=2).with_columns(
        pl.col("^p_.*$").round(2), amount=pl.col("item").str.slice(-1).cast(int)
    )
    log = log if with_ids else log.drop("item")
    one, other = (
        ct.plan(each, 0.3, features="kind", stake="amount")
        for each in (log, log.sample(fraction=1, shuffle=True, seed=1))
    )
    assert one.to_json() == other.to_json()
    assert one.policy == other.policy


def test_column_order_and_the_kind_of_frame_change_nothing():
    pandas = pytest.importorskip("pandas")
    log = make_log(300)
    assert (
        ct.plan(pandas.DataFrame(log.select(log.columns[::-1]).to_dict(as_series=False))).policy == ct.plan(log).policy
    )


def test_the_seed_deals_the_folds():
    log = make_log(300)
    assert ct.plan(log, seed=1).to_json() == ct.plan(log, seed=1).to_json() != ct.plan(log, seed=2).to_json()


def test_copied_votes_do_not_narrow_the_intervals():
    log = make_log(600)
    once, sixfold = row(ct.plan(log), "human"), row(ct.plan(pl.concat([log] * 6)), "human")
    assert sixfold["error_high"] - sixfold["error_low"] == pytest.approx(once["error_high"] - once["error_low"])


def test_clusters_widen_the_intervals():
    log = make_log(150).with_row_index("patient")
    copies = pl.concat([log.with_columns(pl.col("item") + str(copy)) for copy in range(8)])
    naive, honest = (row(ct.plan(copies, cluster=cluster), "human") for cluster in (None, "patient"))
    assert honest["error_high"] - honest["error_low"] > 2.4 * (naive["error_high"] - naive["error_low"])


def test_dearer_reviews_are_fewer(log):
    shares = [
        ct.plan(log, review_cost=cost).summary.filter("recommended")["review_share"][0] for cost in (0.01, 0.1, 2)
    ]
    assert shares[0] > shares[1] > shares[2] == 0


def test_a_gain_that_needs_no_reviewer_is_told_apart():
    costs = {"c0": {"c0": 0, "c1": 1}, "c1": {"c0": 20, "c1": 0}}
    timid, calibrated = (ct.plan(make_log(1500, k=2, sharpness=s), 0.1, costs=costs) for s in (0.15, 1))
    alone = timid.summary.filter(strategy="model")["cost"].item()
    assert f"against {alone:.3f} for the model alone once it is recalibrated" in timid.verdict
    assert "recalibrated" not in calibrated.verdict


def test_costs_and_stakes_are_met_in_production():
    costs = {"c0": {"pass": -1, "block": 0}, "c1": {"pass": 12, "block": 0}}
    log, future = (
        make_log(n, k=2, seed=seed).with_columns(amount=np.random.default_rng(seed).uniform(1, 20, n))
        for n, seed in ((3000, 4), (50_000, 5))
    )
    plan = ct.plan(log, costs=costs, stake="amount", review_cost=2)
    result = deploy(plan.policy, future)
    price = np.array([costs[truth][label] for truth, label in result.select("truth", "label").rows()])
    promised = row(plan, plan.policy.strategy)
    assert (
        promised["cost_low"]
        < (price * future["amount"].to_numpy() + 2 * result["asked"].to_numpy()).mean()
        < promised["cost_high"]
    )
    assert future.filter(result["asked"])["amount"].mean() > future["amount"].mean() + 1
    assert "a cost per item of" in plan.verdict


def test_features_show_who_is_better_where():
    log, future = ct.simulate(3000), ct.simulate(20_000, seed=1)
    plain, informed = (ct.plan(log, strategy="delegate", features=features) for features in ((), "kind"))
    result = deploy(informed.policy, future).with_columns(future["kind"])
    asked = dict(result.group_by("kind").agg(pl.col("asked").mean()).rows())
    assert asked["image"] > 0.5 > 0.1 > asked["link"]
    assert result["wrong"].mean() < 0.85 * deploy(plain.policy, future)["wrong"].mean()
    by_kind = {group["group"]: group["stronger"] for group in informed.to_dict()["strengths"][-1]["groups"]}
    assert (by_kind["image"], by_kind["link"]) == ("human", "model")


def test_a_thousand_classes():
    log, future = (make_log(n, k=1000, model=4, human=4, sharpness=1, seed=n) for n in (300, 600))
    policy = ct.plan(log).policy
    errors = [(policy.apply(items)["label"] != future["truth"]).mean() for items in (future, unreviewed(future))]
    assert errors[0] < 0.6 * errors[1]


def test_only_a_prediction_and_a_few_stated_confidences():
    def coarse(log):
        probs = log.select("^p_.*$").to_numpy()
        stated = np.array([0.7, 0.9, 0.95, 1.0])[np.searchsorted([0.7, 0.9, 0.99], probs.max(axis=1))]
        return log.drop("^p_.*$").with_columns(
            prediction=pl.Series([f"c{j}" for j in probs.argmax(axis=1)]), confidence=stated
        )

    plan = ct.plan(coarse(make_log(2500)), 0.05)
    result, promised = deploy(plan.policy, coarse(make_log(30_000, seed=1))), row(plan, plan.policy.strategy)
    assert result["asked"].mean() == pytest.approx(0.05, abs=0.015)
    assert promised["error_low"] < result["wrong"].mean() < promised["error_high"]


def test_every_way_of_showing_a_plan(plan, tmp_path):
    assert {path.name for path in plan.save(tmp_path)} == {"policy.json", "plan.json", "report.html"}
    assert json.loads((tmp_path / "plan.json").read_text()) == plan.to_dict()
    assert ct.Policy.load(tmp_path / "policy.json") == plan.policy
    assert "consult (recommended)" in repr(plan)
    assert plan._repr_html_().startswith("<iframe")
    lines = {line.get_label(): line for line in plan.plot().axes[0].lines}
    assert lines["Consult"].get_ydata()[-1] == pytest.approx(row(plan, "combine")["error"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 20}, "write 20% as 0.2"),
        ({"budget": float("nan")}, "budget is 'nan'"),
        ({"review_cost": -1}, "0 or more"),
        ({"strategy": "best"}, "must be one of 'model'"),
        ({"strategy": "combine", "budget": 0.5}, "choose consult"),
        ({"features": "size"}, "no column 'size'"),
        ({"features": "truth"}, "known before anybody reviews"),
        ({"cluster": "truth"}, "only 3 clusters"),
        ({"stake": "human"}, "column 'human', row 1.*not a number"),
        ({"columns": {"gold": "truth"}}, "'gold' is not a role"),
        ({"seed": -1}, "seed"),
        ({"models": "weak"}, "weak_p_<class>"),
        ({"abstentions": "c0"}, "is a class"),
        ({"costs": {"c0": {"a": 1, "b": 0}}}, "no row for 'c1', 'c2'"),
    ],
)
def test_bad_options_are_named(log, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.plan(log, **options)


def test_a_log_with_no_rows(log):
    with pytest.raises(ct.InputError, match="no rows"):
        ct.plan(log.clear())


@pytest.mark.parametrize(
    ("options", "human", "finding"),
    [
        ({"budget": 0.001}, 3.5, "budget_too_small"),
        ({"strategy": "model"}, 3.5, "member_chosen"),
        ({"strategy": "human"}, 0.2, "member_chosen"),
        ({"strategy": "combine", "review_cost": 0.5}, 0.2, "worse_than_model"),
    ],
)
def test_a_finding_never_contradicts_its_figures(options, human, finding):
    assert (
        ct.plan(make_log(300, model=1, human=human, seed=11), **options).to_dict()["recommended"]["finding"] == finding
    )


def test_a_few_large_stakes_widen_the_interval_and_are_flagged():
    log = make_log(400)
    # The one large stake lies on an item that the reviewer got right, which says little about the next.
    plan = ct.plan(
        log.with_columns(amount=np.where(np.arange(400) == (log["human"] == log["truth"]).arg_max(), 400, 1)),
        stake="amount",
    )
    assert row(plan, "human")["cost_high"] > 2 * row(plan, "human")["error"] * 1.5
    assert "large stakes" in plan.to_dict()["warnings"][0]


def test_a_lone_item_at_a_tied_cutoff_needs_an_id():
    log = (
        make_log(600, k=2, human=3)
        .with_columns(score=pl.when(pl.col("p_c1") > 0.5).then(0.8).otherwise(0.3))
        .drop("^p_.*$")
    )
    policy = ct.plan(log, 0.2, strategy="threshold", columns={"p_c1": "score"}).policy
    asked = [policy.decide({"item": number, "score": 0.3})["action"] == "ask" for number in range(500)]
    assert np.mean(asked) == pytest.approx(0.4, abs=0.08)
    for _ in range(2):
        with pytest.raises(ct.InputError, match="distinct id"):
            policy.decide({"score": 0.3})
