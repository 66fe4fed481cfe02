"""audit, estimate, evaluate and plan --incumbent, given a cascade."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from cascade_logs import PRICES, make_cascade_log, run_by_apply, without
from logs import hide

import calibrateam as ct

REVIEW = 0.08
ALL_PRICES = PRICES | {"human": REVIEW}


@cache
def policy():
    return ct.plan(make_cascade_log(1200), prices=PRICES, review_cost=REVIEW).policy


@cache
def week(n=3000, seed=1):
    """A complete log, and what the cascade does on it when it is shown only what it asks for."""
    log = make_cascade_log(n, seed=seed).with_columns(side=pl.int_range(n) % 2)
    decided, calls = run_by_apply(policy(), log)
    spend = sum(calls[name] * price for name, price in ALL_PRICES.items())
    return log, decided.with_columns(spend=spend, reviewed=calls["human"] > 0, side=log["side"], truth=log["truth"])


@cache
def running_log():
    """What the cascade leaves behind when it explores and audits a quarter of the items."""
    log, _ = week()
    decided, calls = run_by_apply(policy(), log, audit=0.25)
    found = decided.drop("wrong").hstack(log.select("human", "truth", "side"))
    return hide(hide(found, "human", calls["human"] == 0), "truth", ~found["audit"])


def metric(result, name):
    return result.summary.filter(metric=name).row(0, named=True)


def test_an_audit_judges_the_last_probabilities_of_the_answers_that_were_asked_for():
    log, decided = week()
    found = ct.audit(log, by="side", policy=policy())
    whole, *sides = found.summary.to_dicts()
    assert whole["error"] == pytest.approx(decided["wrong"].mean())
    assert whole["predicted"] == pytest.approx(decided["confidence"].mean())
    assert [side["error"] for side in sides] == pytest.approx([decided.filter(side=n)["wrong"].mean() for n in (0, 1)])
    assert found.verdict.startswith("The cascade's probabilities can be trusted")
    assert "cascade" in found.to_html()

    partly = ct.audit(running_log(), policy=policy()).summary.row(0, named=True)
    assert partly["error_low"] < decided["wrong"].mean() < partly["error_high"]


def test_an_audit_finds_that_a_source_has_gone_bad():
    log = make_cascade_log(2000, large=0.5, human=1, seed=2).with_columns(large_confidence=0.999)
    whole = ct.audit(log, policy=policy()).summary.row(0, named=True)
    assert whole["matters"]
    assert whole["gap_high"] < 0


def test_an_estimate_counts_the_spend_and_foretells_the_error():
    log, decided = week()
    reference = make_cascade_log(1500, seed=3)
    for items in (log.drop("truth"), running_log().drop("truth")):
        found = ct.estimate(items, reference, 1000, policy=policy())
        assert metric(found, "spend")["estimate"] == pytest.approx(decided["spend"].mean())
        assert metric(found, "review_share")["estimate"] == pytest.approx(decided["reviewed"].mean())
        assert metric(found, "error")["low"] < decided["wrong"].mean() < metric(found, "error")["high"]
    assert not found.warnings
    assert found.verdict.startswith("The cascade is estimated to give")
    assert "Spend per item" in found.to_html()
    realised = ct.estimate(log, policy=policy())
    assert metric(realised, "cost")["realised"] == pytest.approx((decided["wrong"] + decided["spend"]).mean())
    corrected = metric(ct.estimate(running_log(), policy=policy()), "error")
    assert corrected["basis"] == "corrected"
    assert corrected["low"] < decided["wrong"].mean() < corrected["high"]


def test_an_estimate_says_how_many_items_still_wait():
    items = week()[0].select("item", "^small_.*$")
    waiting = (policy().apply(items)["action"] == "ask").sum()
    assert any(
        f"For {waiting:,} items, the cascade asks" in text for text in ct.estimate(items, policy=policy()).warnings
    )


def test_a_log_without_a_source_is_refused_and_one_with_gaps_gets_a_caution():
    log = week()[0][:600]
    with pytest.raises(ct.InputError, match="no answer of 'large', which a cascade asks"):
        ct.audit(log.drop("^large_.*$"), policy=policy())
    gone = np.arange(600) % 2 == 0
    holed = without(log, "large", gone).with_columns(large_prob=1.0 * ~gone)
    assert any("no chance of being in the log" in text for text in ct.audit(holed, policy=policy()).warnings)


@cache
def other_policy(kind):
    log = make_cascade_log(1200)
    if kind == "thrifty":
        return ct.plan(log, prices=PRICES, review_cost=REVIEW, mistake_cost=0.1).policy
    return ct.plan(
        log.select("item", "human", "truth", "^small_.*$"), review_cost=REVIEW, columns={"p_": "small_p_"}
    ).policy


@cache
def thrifty_week():
    decided, calls = run_by_apply(other_policy("thrifty"), week()[0])
    return decided["wrong"].mean(), sum(calls[name].mean() * price for name, price in ALL_PRICES.items())


def test_evaluate_gives_what_running_each_cascade_does():
    log, decided = week()
    found = ct.evaluate(log, {"live": policy(), "thrifty": other_policy("thrifty")}, by="side", volume=1000)
    live, thrifty = found.summary.to_dicts()
    assert (live["error"], live["spend"]) == pytest.approx((decided["wrong"].mean(), decided["spend"].mean()))
    assert (thrifty["error"], thrifty["spend"]) == pytest.approx(thrifty_week())
    assert thrifty["gain"] == pytest.approx(live["error"] + live["spend"] - sum(thrifty_week()))
    assert found.decision == "keep"
    recall = found.groups.filter(policy="live", metric="recall", group="1", **{"class": "c2"})["estimate"].item()
    assert recall == pytest.approx(1 - decided.filter(side=1, truth="c2")["wrong"].mean())
    assert "Spend per 1,000" in found.to_html()


def test_evaluate_makes_up_for_what_a_running_cascade_did_not_ask():
    _, decided = week()
    found = ct.evaluate(running_log(), {"live": policy(), "thrifty": other_policy("thrifty")})
    live, thrifty = found.summary.to_dicts()
    assert live["spend"] == pytest.approx(decided["spend"].mean())
    assert live["error_low"] < decided["wrong"].mean() < live["error_high"]
    real_gain = (decided["wrong"] + decided["spend"]).mean() - sum(thrifty_week())
    assert thrifty["gain_low"] < real_gain < thrifty["gain_high"] < 0
    recall = found.groups.filter(policy="thrifty", metric="recall")
    assert recall["estimate"].mean() == pytest.approx(1 - thrifty["error"], abs=0.005)


def test_a_plain_policy_pays_for_the_source_whose_columns_it_reads():
    log, plain = week()[0], other_policy("plain")
    found, alone = ct.evaluate(log, {"plain": plain, "cascade": policy()}), ct.evaluate(log, plain).summary
    row = found.summary.row(0, named=True)
    assert row["cost"] == pytest.approx(alone["cost"].item() + PRICES["small"])
    assert row["spend"] == pytest.approx(PRICES["small"] + REVIEW * alone["review_share"].item())
    assert found.decision == "switch"
    partly = ct.evaluate(running_log(), {"plain": plain, "cascade": policy()}).summary
    assert partly["gain_low"][1] < found.summary["gain"][1] < partly["gain_high"][1]
    assert partly["error_low"][0] < row["error"] < partly["error_high"][0]
    with pytest.raises(ct.InputError, match="Leave out the budget"):
        ct.evaluate(log, {"plain": plain, "cascade": policy()}, 0.1)


def test_without_truths_a_cascade_is_judged_by_the_model_that_it_was_to_agree_with():
    pilot, log = (make_cascade_log(600, votes=0, seed=seed).drop("truth") for seed in (0, 1))
    agreeing = ct.plan(pilot, prices=PRICES, agree_with="large", max_spend=0.015).policy
    decided, _ = run_by_apply(agreeing, log.with_columns(truth="large_prediction"), ("small", "large"))
    found = ct.evaluate(log, agreeing)
    assert found.summary["error"].item() == pytest.approx(decided["wrong"].mean())
    assert not found.warnings
    assert any("at the rate at which it trades mistakes for spending" in text for text in found.notes)
    with pytest.raises(ct.InputError, match="asks no source"):
        ct.audit(log, policy=ct.plan(pilot, prices=PRICES, agree_with="large", mistake_cost=1e-6).policy)


def test_a_cascade_cannot_win_on_the_log_that_it_was_planned_on():
    found = ct.evaluate(make_cascade_log(1200), {"plain": other_policy("plain"), "cascade": policy()})
    assert found.decision == "undecided"
    assert any("'cascade' was planned on this very log" in text for text in found.warnings)


def test_a_live_cascade_gives_the_prices_and_stays_until_its_sources_change():
    same = ct.plan(running_log(), incumbent=policy())
    assert same.policy == policy()
    assert same.verdict.startswith("Keep the live policy")
    assert {use["name"]: use["price"] for use in same.to_dict()["sources"]} == ALL_PRICES
    assert same.summary.filter("recommended")["strategy"].item() == "incumbent"

    changed = ct.plan(make_cascade_log(1200, large=0.3, seed=4), incumbent=policy())
    assert changed.verdict.startswith("Replace the live policy")
    assert "'large'" not in repr(changed.policy)
    assert "The live policy and a new one" in changed.to_html()


@pytest.mark.parametrize("large", [2.7, 1.2])
def test_a_pilot_and_an_audited_week_are_pooled_unless_a_source_has_changed(large):
    pilot, log = make_cascade_log(1200), make_cascade_log(3000, large=large, seed=8)
    decided, calls = run_by_apply(policy(), log, audit=0.07)
    votes, truths = (
        log.select("item", "human").filter(calls["human"] > 0),
        log.select("item", "truth").filter(decided["audit"]),
    )
    plan = ct.plan([pilot, decided.drop("wrong"), votes, truths], incumbent=policy())
    assert any("look like the others" in text for text in plan.notes) == (large == 2.7)
    if large == 2.7:
        own, found = plan.summary.row(0, named=True), plan.to_dict()["incumbent"]
        assert own["error_high"] - own["error_low"] < 0.025, "without pooling, it is twice as wide"
        assert own["error_low"] < week()[1]["wrong"].mean() < own["error_high"]
        assert found["contrast"]["gain"]["low"] < 0 < found["contrast"]["gain"]["high"]
        assert found["challenger"]["spend"] == pytest.approx(own["spend"], rel=0.25)


def test_truths_that_are_no_sample_get_a_caution():
    log = make_cascade_log(1200)
    agreed = log.select("^small_.*$").to_numpy().argmax(axis=1) == log["human"].str.slice(1).cast(int).to_numpy()
    plan = ct.plan(hide(log, "truth", agreed), prices={"small": 0.002}, review_cost=REVIEW)
    assert "These truths cannot show how a policy does" in plan.warnings[0]


def test_a_cascade_replaces_a_plain_policy_or_one_beyond_its_limit():
    log = week()[0]
    assert ct.plan(log, incumbent=other_policy("plain"), prices=PRICES).policy.strategy == "cascade"
    tight = ct.plan(log[:600], incumbent=policy(), max_spend=0.004)
    assert tight.policy != policy()
    assert any("beyond the limits of this plan" in text for text in tight.notes)


@pytest.mark.parametrize("mistake_cost", [None, 1])
def test_a_successor_has_the_aim_and_the_review_cost_of_the_live_cascade(mistake_cost, tmp_path):
    log = make_cascade_log(600)
    live = ct.plan(log, prices=PRICES, review_cost=0.3, max_spend=0.4, mistake_cost=mistake_cost).policy
    live.save(tmp_path / "live.json")
    assert ("human" in repr(live)) == (mistake_cost is None)
    assert ct.plan(log, incumbent=tmp_path / "live.json").challenger == live


def test_reviews_cost_what_the_first_cascade_found_too_dear():
    log = make_cascade_log(600)
    policies = {name: ct.plan(log, prices=PRICES, review_cost=cost).policy for name, cost in (("a", 0.9), ("b", 0.001))}
    found = ct.evaluate(week()[0], policies)
    assert found.summary.equals(ct.evaluate(week()[0], policies, review_cost=0.9).summary)
    assert found.decision == "keep"
