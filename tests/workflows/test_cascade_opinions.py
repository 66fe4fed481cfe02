"""Judging and planning on a log whose further opinions were sought because of the earlier ones."""

from collections import Counter
from functools import cache

import numpy as np
import polars as pl
import pytest
from cascade_logs import PRICES, make_cascade_log, run_by_apply, without
from cascade_populations import cascade_of, fitted, request_of
from operations import desk_at

import calibrateam as ct

ALL_PRICES = PRICES | {"human": 0.02}
GUESSED = "does not say which vote came first"


def full_log(n, seed):
    log = make_cascade_log(n, votes=3, human=2, seed=seed)
    return log.with_columns(voted_at=1_700_000_000 + pl.int_range(pl.len()).over("item"))


@cache
def policies():
    pilot = full_log(1000, 0).drop("voted_at")
    return {"live": fitted(pilot, prices=ALL_PRICES), "one opinion": fitted(pilot[::3], prices=ALL_PRICES)}


@cache
def week():
    return full_log(2000, 1)


@cache
def real(name):
    decided, calls = run_by_apply(policies()[name], week())
    return decided["wrong"].mean(), sum(calls[source].mean() * price for source, price in ALL_PRICES.items())


@cache
def running_log():
    """The live cascade's output, the votes that it asked for, and the truths. Every item was explored and audited."""
    decided, calls = run_by_apply(policies()["live"], week(), audit=1.0)
    assert (calls["human"] == 3).sum() > 50
    votes = week().filter(np.arange(len(week())) % 3 < calls["human"].repeat(3)).select("item", "human", "voted_at")
    return decided.drop("wrong"), votes.sample(fraction=1, shuffle=True, seed=0), week()[::3].select("item", "truth")


def figures(evaluation):
    return {name: (error, spend) for name, error, spend in evaluation.summary.select("policy", "error", "spend").rows()}


def in_columns(votes):
    numbered = votes.with_columns(turn=pl.format("human_{}", pl.col("voted_at").rank("ordinal").over("item")))
    return numbered.pivot("turn", index="item", values="human")


@pytest.mark.parametrize("form", [lambda votes: votes, in_columns], ids=["times", "numbered columns"])
def test_votes_in_their_order_give_the_figures_that_running_each_policy_gives(form):
    decided, votes, truths = running_log()
    found = ct.evaluate([decided, form(votes), truths], policies())
    assert figures(found) == {name: pytest.approx(real(name)) for name in policies()}
    assert GUESSED not in str(found.warnings)
    estimated = ct.estimate([decided, form(votes)], policy=policies()["live"]).summary
    assert estimated.filter(metric="spend")["estimate"].item() == pytest.approx(real("live")[1])


def test_votes_without_an_order_flatter_no_rival_and_give_no_guarantee():
    decided, votes, truths = running_log()
    log = [decided, votes.drop("voted_at"), truths]
    found = ct.evaluate(log, policies())
    assert figures(found)["live"] == pytest.approx(real("live"), rel=0.15)
    assert figures(found)["one opinion"][0] >= real("one opinion")[0]
    assert GUESSED in str(found.warnings)
    with pytest.raises(ct.InputError, match=f"{GUESSED}.*voted_at"):
        ct.plan(log, prices=ALL_PRICES, max_error=0.1)


def test_the_next_plan_goes_on_asking_for_further_opinions():
    request = request_of(list(running_log()), ALL_PRICES)
    assert cascade_of(request).sources[-1].times > 1


def test_second_opinions_after_dissent_are_noticed_in_any_log():
    log = full_log(3000, 2)
    dissents = (pl.col("human") != pl.col("large_prediction")).first().over("item")
    trials = request_of(log.filter(pl.col("item").is_first_distinct() | dissents), ALL_PRICES).trials
    first_is_wrong = (log[::3]["human"] != log[::3]["truth"]).mean()
    assert np.average(trials.labels[-1][0] != trials.y, weights=trials.share) == pytest.approx(first_is_wrong)


def test_a_random_second_opinion_is_a_draw_apart_from_the_lot_that_explores():
    n, rng = 4000, np.random.default_rng(0)
    lucky, again, hard = (rng.random((3, n)) < [[0.3], [0.5], [0.5]]).repeat(3, axis=1)
    log, turn = make_cascade_log(n, votes=3), np.arange(3 * n) % 3
    log = without(without(log, "large", ~lucky), "human", ~(lucky | hard))
    log = log.with_columns(large_prob=0.3, review_prob=np.where(hard, 1, 0.3)).filter(turn <= again)
    trials = request_of(log, ALL_PRICES).trials
    assert np.average(trials.weight((1, 1, 2)), weights=trials.share) == pytest.approx(1, abs=0.1)


def test_a_store_gives_the_order_of_its_votes(tmp_path):
    log, live, store = full_log(400, 3).drop("voted_at"), policies()["live"], tmp_path / "desk.db"
    rows, n_votes = log.rows_by_key("item", named=True), Counter()

    def answer(item, source):
        if source != "human":
            return {"item": item} | {key: value for key, value in rows[item][0].items() if key.startswith(source)}
        n_votes[item] += 1
        return {"item": item, "human": rows[item][n_votes[item] - 1]["human"], "reviewer": f"r{-n_votes[item] % 3}"}

    with desk_at(store, live, explore=0, audit=1) as desk:
        decided = desk.send("items", [{"item": item} for item in sorted(rows)])
        while asked := [answer(each["item"], each["source"]) for each in decided if each["action"] == "ask"]:
            decided = desk.send("items", asked)
        desk.send("truths", log[::3].select("item", "truth").to_dicts())
    found, (ran, calls) = ct.evaluate(store, {"live": live}), run_by_apply(live, log)
    spend = sum(calls[source].mean() * price for source, price in ALL_PRICES.items())
    assert figures(found)["live"] == pytest.approx((ran["wrong"].mean(), spend))
    assert "sought because" not in str(found.warnings)


def test_a_run_takes_round_after_round_of_votes_and_stacks_with_the_pilot():
    log, live = full_log(400, 3), policies()["live"]
    sources = {name: lambda items: [] for name in PRICES}
    decided, turn = live.run(log[::3].drop("human", "truth", "voted_at"), sources, audit=0.2), np.arange(len(log)) % 3
    n_votes = np.zeros(len(decided), int)
    while (asks := (decided["action"] == "ask").to_numpy()).any():
        n_votes += asks
        decided = live.run(
            [decided, log.filter(turn < n_votes.repeat(3)).select("item", "human", "voted_at")], sources, audit=0.2
        )
    assert decided["human_3"].count() == (n_votes == 3).sum() > 0
    pilot = full_log(100, 0).drop("voted_at")
    assert len(request_of([pilot, decided], ALL_PRICES).answers.reviews) == len(pilot) + n_votes.sum()
