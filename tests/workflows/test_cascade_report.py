"""What the plan of a cascade says and shows, and how its prices and sources may be written."""

import json
from functools import cache

import numpy as np
import polars as pl
import pytest
from cascade_logs import PRICES, make_cascade_log, run_by_apply, without
from typer.testing import CliRunner

import calibrateam as ct
from calibrateam._base.money import read_money
from calibrateam.cli._app import app
from calibrateam.report._charts import figure_of
from calibrateam.report.cascade._charts import flow_chart
from calibrateam.report.cascade._plan import part_of_price


def pilot(n, seed=0):
    log = make_cascade_log(n, seed=seed)
    noise = np.random.default_rng(seed + 9).choice(["c0", "c1", "c2"], n)
    return log.with_columns(**{"<b>noise_prediction": noise}, side=pl.int_range(n) % 2)


@cache
def planned():
    prices = {"small": "$2/1k", "large": "0.04usd", "<b>noise": 0.01}
    return ct.plan(pilot(1200), prices=prices, review_cost=0.08, by="side", volume=10_000)


def test_the_verdict_gives_the_price_beside_that_of_the_best_source():
    plan = planned()
    own, best = plan.summary.row(0, named=True), plan.summary.filter(strategy="alone").sort("error").row(0, named=True)
    assert 0.1 < own["spend"] / best["spend"] < 0.7
    assert f" one person, for {part_of_price(own['spend'] / best['spend'])}: " in plan.verdict
    assert f"{own['error']:.1%}" in plan.verdict
    assert f"for ${1000 * own['spend']:.1f} per 1,000 items" in plan.verdict
    assert "It never asks '<b>noise': beside the others, it adds too little" in str(plan).replace("\n", " ")
    assert "At 10,000 items a week" in plan.to_dict()["explanation"]
    assert {use["name"]: use["price"] for use in plan.to_dict()["sources"]}["small"] == 0.002


def test_the_page_has_both_pictures_and_keeps_names_as_text():
    page = planned().to_html()
    for part in ("Wrong answers against spend", "How the items flow", "threshold chain", "How each class fares"):
        assert part in page
    assert "<b>noise" not in page
    assert "&lt;b&gt;noise" in page


def test_the_bars_of_the_flow_add_up_to_the_calls():
    summary = planned()._summary
    axes, calls = figure_of(flow_chart(summary)).axes[0], {use.name: use.calls for use in summary.sources if use.times}
    named = {bar.get_label(): bar.patches[0].get_facecolor() for bar in axes.containers}
    for name, expected in {"answered": 1, **{f"ask {name}": count for name, count in calls.items()}}.items():
        drawn = sum(bar.get_height() for bar in axes.patches if bar.get_facecolor() == named[name])
        assert drawn == pytest.approx(expected, abs=0.01)


def test_the_rates_of_classes_and_groups_add_up_and_hold_on_new_items():
    plan, new = planned(), make_cascade_log(6000, seed=1)
    rates, decided = plan.groups.filter(policy="cascade"), run_by_apply(plan.policy, new)[0]
    sides = rates.filter(metric="error", by="side")
    assert np.average(sides["estimate"], weights=sides["count"]) == pytest.approx(plan.summary["error"][0])
    for row in rates.filter(pl.col("by").is_null(), metric="recall").to_dicts():
        assert row["low"] < 1 - decided.filter(new["truth"] == row["class"])["wrong"].mean() < row["high"]
    assert set(plan.groups["policy"]) == {"cascade", "chain", "alone"}


def test_the_rates_of_classes_allow_for_a_source_that_saw_part_of_the_log():
    log = make_cascade_log(3000, votes=0, small=1.2, large=3)
    chance = np.where(log.select("^small_.*$").max_horizontal() < 0.7, 0.9, 0.3)
    part = without(log, "large", np.random.default_rng(5).random(3000) > chance).with_columns(large_prob=chance)
    whole, partly = (
        ct.plan(each, prices=PRICES).groups.filter(policy="alone", metric="recall") for each in (log, part)
    )
    assert ((partly["low"] < whole["estimate"]) & (whole["estimate"] < partly["high"])).all()


@pytest.mark.parametrize(
    ("options", "opening"),
    [
        ({"max_error": 0.08}, "Certified, with 95% confidence: at most 8% wrong answers, for a spend of"),
        ({"max_error": 0.001}, "Not certified: this log"),
        ({"agree_with": "large", "max_spend": "10/1k"}, "The cascade agrees with 'large' on"),
        ({"mistake_cost": 1e-6}, "No source is worth its price."),
        ({"mistake_cost": 0.02}, "No cascade is needed: ask only 'small'."),
    ],
)
def test_each_kind_of_outcome_has_its_own_verdict_and_a_page(options, opening):
    plan = ct.plan(make_cascade_log(800, votes=0), prices=PRICES, **options)
    assert plan.verdict.startswith(opening)
    assert "nan" not in str(plan).split()
    assert "How the items flow" in plan.to_html()


@pytest.mark.parametrize(
    ("text", "expected"),
    [("€3/1000", (0.003, "€")), ("1e-3", (0.001, "")), ("2 GBP per k", (0.002, "£")), ("2/0", None), ("cost", None)],
)
def test_money_is_read_as_people_write_it(text, expected):
    assert read_money(text) == expected


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        ({"smal": 0.1, "large": 1}, "'smal' has a price but no answers. Did you mean 'small'?"),
        ({"small": "bash.002"}, "In a shell, \\$ needs single quotes"),
        ({"small": "0,002"}, "Write that of one call"),
        ({"small": "$1", "large": "2eur"}, "one currency"),
        ({"small": "-1"}, "price of 'small' is '-1.0', but must be a number, 0 or more"),
        ({"small": "dollars"}, "no column 'dollars', which was named as a price"),
    ],
)
def test_a_bad_name_or_price_is_refused(prices, message):
    with pytest.raises(ct.InputError, match=message):
        ct.plan(make_cascade_log(50), prices=prices)


def test_models_without_a_price_and_people_without_one_are_pointed_out():
    with pytest.raises(ct.InputError, match="To plan a cascade of the models 'small', 'large', give each one's price"):
        ct.plan(make_cascade_log(200))
    plan = ct.plan(make_cascade_log(200), prices={"small": 0.002})
    assert any("The answers of 'large' were not used" in text for text in plan.notes)
    assert any("People were taken to be free" in text for text in plan.warnings)


def test_the_command_line_takes_money_and_columns_of_prices(tmp_path):
    make_cascade_log(300).with_columns(large_cost=0.04).write_csv(log := tmp_path / "log.csv")
    words = [
        "plan",
        str(log),
        "--prices",
        "small=2usd/1k,large",
        "--review-cost",
        "8/100",
        "--max-spend",
        "20/1k",
        "--json",
    ]
    found = json.loads(CliRunner().invoke(app, words).stdout)
    assert {use["name"]: use["price"] for use in found["sources"]} == pytest.approx(PRICES | {"human": 0.08})
    assert (found["max_spend"], found["currency"]) == (0.02, "$")


def test_a_mistake_that_was_priced_at_one_is_not_called_assumed():
    log = make_cascade_log(60, votes=0)
    notes = [str(ct.plan(log, prices=PRICES, **given).notes) for given in ({}, {"mistake_cost": 1})]
    assert ["A mistake was taken to cost 1" in each for each in notes] == [True, False]


@pytest.mark.parametrize("share_started", [1, 0])
def test_rates_by_class_stay_sharp_where_no_source_saw_every_item(share_started):
    """An item that is not explored goes to one of two models, or to none. Of 600 truths, some 200 are of each class."""
    n, rng = 3000, np.random.default_rng(0)
    log, lucky, start = make_cascade_log(n, votes=0), rng.random(n) < 0.2, rng.random(n)
    for name, certain in (("small", start < share_started / 2), ("large", start > 1 - share_started / 2)):
        log = without(log, name, ~(certain | lucky)).with_columns(**{f"{name}_prob": np.where(certain, 1, 0.2)})
    groups = ct.plan(without(log, "truth", ~lucky).with_columns(truth_prob=0.2), prices=PRICES).groups
    rates = groups.filter(pl.col("metric").is_in(["precision", "recall"]), policy="cascade")
    assert len(rates) == 6
    assert (rates["high"] - rates["low"]).max() < 0.15
