"""Running a cascade: apply, decide, run, exploring and auditing."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cascade_logs import PRICES, make_cascade_log, run_by_apply, without
from polars.testing import assert_frame_equal

import calibrateam as ct
from calibrateam.workflows import _cascade

SAVED = Path(__file__).parents[1] / "promises/policies/format-2"
REVIEW = 0.08
DECISION = ["item", "action", "label", "confidence", "p_c0", "p_c1", "p_c2", "source"]


@cache
def policy():
    return ct.plan(make_cascade_log(1200), prices=PRICES, review_cost=REVIEW).policy


def functions(log, calls=None):
    """They look the answers up in a complete log."""

    def looking_up(name, answers):
        def function(batch):
            if calls is not None:
                calls.append((name, len(batch)))
            return answers(batch.select("item").join(log, "item", maintain_order="left"))

        return function

    return {
        "small": looking_up("small", lambda rows: rows.select(pl.col("^small_.*$").name.map(lambda name: name[6:]))),
        "large": looking_up("large", lambda rows: rows.select("large_prediction", "large_confidence").rows()),
        "human": looking_up("human", lambda rows: rows["human"]),
    }


@pytest.mark.parametrize("kind", ["cascade", "cascade-agreeing"])
def test_decide_gives_the_rows_of_apply_and_mostly_without_a_table(kind, monkeypatch):
    saved, items = ct.Policy.load(SAVED / kind / "policy.json"), pl.read_csv(SAVED / kind / "items.csv")
    items, slow, as_table = items.unique("item", maintain_order=True), [], _cascade._decided_as_table
    monkeypatch.setattr(_cascade, "_decided_as_table", lambda *given: slow.append(1) or as_table(*given))
    for item, expected in zip(items.to_dicts(), saved.apply(items).to_dicts(), strict=True):
        assert saved.decide(item) == pytest.approx(expected)
        assert saved.decide({key: value for key, value in item.items() if value is not None}) == pytest.approx(expected)
    assert len(slow) < len(items) / 2


@pytest.mark.parametrize(
    "wrong",
    [{"large_prediction": "c9"}, {"large_confidence": 1.5}, {"large_failed": "perhaps"}, {"small_p_c0": 0.9}],
)
def test_decide_refuses_what_apply_does_even_after_a_good_item(wrong):
    item = make_cascade_log(1).drop("truth").row(0, named=True) | {"large_failed": False}
    item |= {"small_p_c0": 0.3, "small_p_c1": 0.3, "small_p_c2": 0.4}
    policy().decide(item)
    with pytest.raises(ct.InputError, match=next(iter(wrong))):
        policy().decide(item | wrong)


def test_run_buys_what_rounds_of_apply_do_in_few_batches():
    log, calls = make_cascade_log(600, seed=1), []
    ran, (decided, asked) = policy().run(log.select("item"), functions(log, calls)), run_by_apply(policy(), log)
    assert_frame_equal(ran.select(DECISION), decided.select(DECISION))
    prices = PRICES | {"human": REVIEW}
    np.testing.assert_allclose(ran["spend"], sum(asked[name] * price for name, price in prices.items()))
    assert {name: sum(n for each, n in calls if each == name) for name in asked} == {
        name: count.sum() for name, count in asked.items()
    }
    assert [name for name, _ in calls][:3] == ["small", "large", "human"]
    assert len(calls) <= 4
    assert_frame_equal(policy().apply(ran).select(DECISION), ran.select(DECISION))


def test_without_a_function_for_people_their_items_wait_and_nothing_is_bought_twice():
    log, calls = make_cascade_log(400, seed=2), []
    models = {name: each for name, each in functions(log).items() if name != "human"}
    first = policy().run(log.select("item"), models)
    assert set(first.filter(action="ask")["source"]) == {"human"}
    second = policy().run(first, functions(log, calls))
    assert calls[0] == ("human", (first["action"] == "ask").sum())
    assert "small" not in dict(calls)
    assert_frame_equal(second.select(DECISION), policy().run(log.select("item"), functions(log)).select(DECISION))


def test_run_keeps_each_opinion_and_the_answers_of_a_model_without_a_prefix():
    pilot = make_cascade_log(600, votes=3, large=1, human=2).rename(lambda name: name.removeprefix("small_"))
    saved, log = ct.plan(pilot, prices={"large": 1}, review_cost=0.01).policy, make_cascade_log(200, seed=7)
    votes = np.random.default_rng(0).choice(["c0", "c1", "c2"], 1000).tolist()
    sources = {"model": functions(log)["small"], "human": lambda batch: [votes.pop() for _ in range(len(batch))]}
    ran = saved.run(log.select("item"), sources)
    assert ran["human_1"].count() > ran["human_2"].count() > 0
    assert ran["spend"].sum() == pytest.approx(0.01 * (1000 - len(votes)))
    assert_frame_equal(saved.apply(ran).select(DECISION), ran.select(DECISION))


def test_a_source_that_fails_is_passed_over():
    log = make_cascade_log(300, seed=3)
    expected, _ = run_by_apply(policy(), log.with_columns(large_confidence=0.0))

    def broken(batch):
        raise TimeoutError("no reply")

    def muddled(batch):
        return [[None, ValueError(), ("I cannot say", 0.9), {"failed": True}][n % 4] for n in range(len(batch))]

    for large, caution in ((broken, "TimeoutError.*whole batch"), (muddled, "no class, such as 'I cannot say'")):
        with pytest.warns(ct.RunWarning, match=caution):
            ran = policy().run(log.select("item"), functions(log) | {"large": large})
        assert_frame_equal(ran.select(DECISION), expected.select(DECISION))
        assert ran["large_failed"].drop_nulls().all()
        assert ran["large_failed"].count() > 20


def test_a_function_or_a_log_may_hold_the_output_of_a_pipeline_or_an_llm():
    log = make_cascade_log(60, seed=4)
    ranked = [[{"label": c, "score": row[f"small_p_{c}"]} for c in ("c2", "c0", "c1")] for row in log.to_dicts()]
    expected = policy().run(log.select("item"), functions(log))
    assert_frame_equal(policy().run(log.select("item"), functions(log) | {"small": lambda batch: ranked}), expected)
    nested = log.select("item", small_output=pl.Series([*ranked[:-1], None]))
    assert_frame_equal(policy().apply(nested)[:-1], policy().apply(log.select("item", "^small_.*$"))[:-1])
    assert policy().apply(nested)["source"][-1] == "small"

    top = [{"token": name, "logprob": math.log(p)} for name, p in (("c1", 0.7), ("c0", 0.2), ("c2", 0.1))]
    reply = {"choices": [{"logprobs": {"content": [top[0] | {"top_logprobs": top}]}, "finish_reason": "stop"}]}
    ran = policy().run(log.select("item"), functions(log) | {"large": lambda batch: [reply] * len(batch)})
    assert set(ran["large_prediction"].drop_nulls()) == {"c1"}
    np.testing.assert_allclose(ran["large_confidence"].drop_nulls(), 0.7)


@pytest.mark.parametrize(
    ("small", "message"),
    [
        (None, "must map each model's name to a function"),
        (lambda batch: ["c0"], "was given 5 items, and returned 1 entries"),
        (lambda batch: None, "returned NoneType"),
        (lambda batch: np.full((5, 3), 1 / 3), "does not say whose they are"),
        (lambda batch: ["c0"] * 5, "another form than the policy was planned on"),
        (lambda batch: [{"prediction": "c0", "sure": 1}] * 5, "has the keys 'sure'"),
    ],
)
def test_a_wrong_function_is_refused(small, message):
    log = make_cascade_log(5)
    with pytest.raises(ct.InputError, match=message):
        policy().run(log.select("item"), functions(log) | {"small": small})
    with pytest.raises(ct.InputError, match="asks 'large'"):
        policy().run(log.select("item"), {"small": len, "lrage": len})


def test_the_logged_chances_are_those_with_which_each_source_was_asked():
    log = make_cascade_log(3000, seed=5)
    _, own = run_by_apply(policy(), log)
    ran = policy().run(
        log.select("item"), functions(log) | {"new": lambda batch: ["c0"] * len(batch)}, explore=0.2, audit=0.1
    )
    lucky = ran["new_prediction"].is_not_null().to_numpy()
    assert lucky.mean() == pytest.approx(0.2, abs=0.025)
    for name, answer, chance in (("large", "large_prediction", "large_prob"), ("human", "human", "review_prob")):
        np.testing.assert_array_equal(ran[chance], np.where(own[name], 1, 0.2))
        np.testing.assert_array_equal(ran[answer].is_not_null(), lucky | (own[name] > 0))
    assert ran["audit"].mean() == pytest.approx(0.1, abs=0.02)
    assert lucky[ran["audit"]].all()

    by_rounds, _ = run_by_apply(policy(), log, explore=0.2, audit=0.1)
    shared = [name for name in by_rounds.columns if name != "wrong"]
    assert_frame_equal(by_rounds.select(shared), ran.select(shared))


def test_a_running_cascade_leaves_a_log_whose_plan_tells_the_truth_about_each_source():
    log = make_cascade_log(5000, seed=6)
    ran = policy().run(log.select("item"), functions(log), audit=0.2)
    plan = ct.plan([ran, log.filter(ran["audit"]).select("item", "truth")], prices=PRICES, review_cost=REVIEW)
    alone = {row["source"]: row for row in plan.summary.filter(strategy="alone").to_dicts()}
    assert set(alone) == {"small", "large", "human"}, "the cascade's own p_ columns are no source"
    for name, column in (("large", "large_prediction"), ("human", "human")):
        assert alone[name]["error_low"] < (log[column] != log["truth"]).mean() < alone[name]["error_high"]
        assert alone[name]["spend"] == pytest.approx((PRICES | {"human": REVIEW})[name])
    assert not any("had to be estimated" in text for text in plan.warnings)


def test_answers_that_nobody_asked_for_and_a_budget_spoil_the_chances():
    log = make_cascade_log(200, votes=0).drop("truth")
    assert set(policy().apply(log, explore=0.1)["large_prob"]) == {1}
    with pytest.warns(ct.RunWarning, match="neither the cascade nor its exploring asked for"):
        policy().apply(without(log, "large", np.arange(200) % 2 == 0), explore=0.1)
    with pytest.raises(ct.InputError, match="under a run's budget"):
        policy().apply(log, 0.1, audit=0.1)
    with pytest.raises(ct.InputError, match="audited items are among the explored ones"):
        policy().apply(log, explore=0.05, audit=0.1)


def test_a_file_is_written_with_the_count_for_each_source(tmp_path):
    items = make_cascade_log(300).select("item", "^small_.*$")
    counts = policy().apply_to_file(items, tmp_path / "ask.csv", audit=0.1, only="ask")
    written = pl.read_csv(tmp_path / "ask.csv")
    assert counts["ask_large"] == (written["source"] == "large").sum() > 0
    assert counts["ask"] == len(written) == counts["ask_large"] + counts["ask_human"]
    assert counts["audit"] == written["audit"].sum()
