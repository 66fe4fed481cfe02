"""plan --by and --volume, and the classes of every plan."""

import numpy as np
import polars as pl
import pytest
from logs import LOAN, hide, loans, make_log

import calibrateam as ct

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def log():
    """The class "c0" is rare, and the model is far weaker in one group."""
    sides = {"east": make_log(1500, model=2, seed=1), HOSTILE: make_log(1500, model=0.7, seed=2)}
    log = pl.concat([each.with_columns(side=pl.lit(name)) for name, each in sides.items()])
    return log.filter((pl.col("truth") != "c0") | (pl.int_range(pl.len()) % 6 == 0))


@pytest.fixture(scope="module")
def plan(log):
    return ct.plan(log, 0.2, by="side", volume=10_000)


def overall(plan, policy, metric, label=None):
    rows = plan.groups.filter(pl.col("by").is_null(), pl.col("class").eq_missing(label), policy=policy, metric=metric)
    return rows["estimate"].item()


def assert_adds_up(plan):
    choice = plan.summary.filter("recommended").row(0, named=True)
    assert overall(plan, "team", "error") == pytest.approx(choice["error"])
    for policy in ("team", "threshold"):
        assert overall(plan, policy, "review_share") == pytest.approx(choice["review_share"], abs=0.01)
    groups = plan.groups.filter(policy="team", metric="error", by="side")
    assert np.average(groups["estimate"], weights=groups["count"]) == pytest.approx(choice["error"])


def test_groups_and_classes_add_up_to_the_plans_error(plan):
    assert_adds_up(plan)
    missed = plan.groups.filter(pl.col("by").is_null(), policy="team", metric="false_negative_rate")
    assert np.average(missed["estimate"], weights=missed["count"]) == pytest.approx(overall(plan, "team", "error"))
    assert overall(plan, "model", "error") == pytest.approx(plan.summary.filter(strategy="model")["error"].item())


@pytest.mark.parametrize("kind", ["partial", "without votes", "without truth", "guarantee"])
def test_every_kind_of_plan_has_them(log, kind):
    lots = np.random.default_rng(0).random((2, len(log)))
    given = {
        "partial": hide(hide(log, "human", lots[0] < 0.5), "truth", lots[1] < 0.5),
        "without votes": log.drop("human"),
        "without truth": log.drop("human", "truth"),
        "guarantee": log.drop("human"),
    }[kind]
    plan = ct.plan(given, 0.4, by="side", volume=500, max_error=0.2 if kind == "guarantee" else None)
    assert_adds_up(plan)
    assert "At 500 items a week" in repr(plan).replace("\n", " ")


def test_a_badly_served_class_reaches_the_verdict_and_an_even_log_names_none(plan):
    assert f"only {overall(plan, 'team', 'recall', 'c0'):.0%} (" in plan.verdict
    assert "of 'c0' items get the right answer" in plan.verdict
    assert ct.plan(make_log(1000).drop("human")).to_dict()["subgroups"]["weak_classes"] == []


def test_a_gap_is_stated_and_the_groups_names_stay_text(plan):
    assert f"for '{HOSTILE}' and" in plan.to_dict()["explanation"]
    page = plan.to_html()
    assert HOSTILE not in page
    assert "Calibration within groups does not give equal error rates" in page


def test_by_changes_no_decision(log):
    log = log.drop("human")
    grouped, plain = ct.plan(log, 0.2, by="side"), ct.plan(log, 0.2)
    assert grouped.summary.equals(plain.summary)
    assert grouped.policy.apply(log.drop("side")).equals(plain.policy.apply(log.drop("side")))


def test_a_week_is_the_rates_times_the_volume():
    plan = ct.plan(loans(1500), 0.1, costs=LOAN, review_cost=2, volume=4000)
    choice, week = plan.summary.filter("recommended").row(0, named=True), plan.to_dict()["week"]["policies"][0]
    figures = (week["reviews"], week["mistakes"]["estimate"], week["cost"]["estimate"], week["cost"]["low"])
    assert figures == pytest.approx([4000 * choice[name] for name in ("review_share", "error", "cost", "cost_low")])
    assert "for a profit of" in plan.to_dict()["explanation"]


def test_thresholding_with_the_stated_reviews_makes_as_few_mistakes(log):
    log = log.drop("human")
    ours = ct.plan(log, 0.1, volume=1000)
    needs = ours.to_dict()["week"]["thresholding_needs"]
    theirs = ct.plan(log, needs["estimate"] / 1000, strategy="threshold")
    assert 100 < needs["low"] < needs["estimate"] < needs["high"]
    assert overall(theirs, "team", "error") == pytest.approx(overall(ours, "team", "error"), abs=0.004)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "region"}, "no column 'region', which was given to --by"),
        ({"by": "truth"}, "each class has its own rates"),
        ({"by": "human"}, "comes from a review"),
        ({"volume": 0}, "items a week"),
    ],
)
def test_bad_options_are_refused(log, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.plan(log, **options)
