"""evaluate, against running each policy by hand and against logs whose hidden answers are known."""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commandline import run
from logs import deploy, hide, make_log, unreviewed
from polars.testing import assert_frame_equal
from rivals import as_run, audited, favouring_a_class, filled_in, planned, two_models, with_scores

import calibrateam as ct

LOG, BETTER = two_models(3000, edge=0.4, seed=1)
COSTS = {
    "c0": {"keep": 0, "hold": 1, "drop": 3},
    "c1": {"keep": 2, "hold": 0, "drop": 1},
    "c2": {"keep": 9, "hold": 4, "drop": 0},
}


def pair(log, scores=BETTER, **options):
    return ct.evaluate(log, {"live": planned(), "new": planned()}, scores={"new": scores}, **options)


def contrast(result):
    return result.to_dict()["contrasts"][0]


@pytest.mark.parametrize("budget", [None, 0.1, 0.5])
def test_the_figures_are_those_of_running_each_policy_by_hand(budget):
    policies = {"consult": planned(), "threshold": planned(strategy="threshold"), "model": planned(strategy="model")}
    rows = ct.evaluate(LOG, policies, budget).summary
    by_hand = [deploy(policy, LOG, budget) for policy in policies.values()]
    errors = np.array([each["wrong"].mean() for each in by_hand])
    assert rows["policy"].to_list() == list(policies)
    assert rows["error"].to_numpy() == pytest.approx(errors)
    assert rows["review_share"].to_list() == pytest.approx([each["asked"].mean() for each in by_hand])
    assert rows["gain"][1:].to_numpy() == pytest.approx(errors[0] - errors[1:])


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parents[1].glob("promises/policies/format-1/*")), ids=lambda f: f.name
)
def test_every_kind_of_saved_policy_is_replayed_as_it_runs(folder):
    policy, rng = ct.Policy.load(folder / "policy.json"), np.random.default_rng(0)
    items = pl.read_csv(folder / "items.csv").unique("item", keep="first", maintain_order=True)
    labels = {role: rng.choice(policy.classes, len(items)) for role in ("human", "truth")}
    log = items.drop(pl.selectors.starts_with("human", "reviewer")).with_columns(**labels)
    with warnings.catch_warnings(action="ignore", category=ct.RunWarning):
        done = deploy(policy, log)
    row = ct.evaluate(log, folder / "policy.json").summary.row(0, named=True)
    assert row["review_share"] == pytest.approx(done["asked"].mean())
    if done["label"].is_in(policy.classes).all():
        assert row["error"] == pytest.approx(done["wrong"].mean())


def test_costs_stakes_and_the_price_of_a_review_are_those_of_the_first_policy():
    log = LOG.with_columns(amount=1.0 + pl.int_range(len(LOG)) % 5)
    priced = ct.plan(log[:600], 0.2, costs=COSTS, stake="amount", review_cost=0.3).policy
    rows = ct.evaluate(log[600:], {"priced": priced, "plain": planned()}).summary
    called_for = {"c0": "keep", "c1": "hold", "c2": "drop"}
    for row, policy in zip(rows.iter_rows(named=True), (priced, planned()), strict=True):
        done = deploy(policy, log[600:])
        cost = np.array([COSTS[y][called_for.get(a, a)] for y, a in done.select("truth", "label").iter_rows()])
        assert row["cost"] == pytest.approx((cost * log["amount"].to_numpy()[600:]).mean() + 0.3 * done["asked"].mean())
    with pytest.raises(ct.InputError, match=r"'priced' answers .* put it first"):
        ct.evaluate(log, {"plain": planned(), "priced": priced})


def test_each_vote_is_one_trial_and_an_abstention_leaves_the_models_answer():
    log = make_log(400, votes=3, seed=5).with_columns(
        human=pl.when(pl.int_range(1200) % 7 == 0).then(pl.lit("unsure")).otherwise("human")
    )
    trials = [log[turn::3] for turn in range(3)]
    asked = (planned().apply(unreviewed(trials[0]))["action"] == "ask").to_numpy()
    answers = [
        planned().apply(hide(each, "human", ~asked | (each["human"] == "unsure").to_numpy()), 0) for each in trials
    ]
    by_hand = np.mean([(each["label"] != trials[0]["truth"]).mean() for each in answers])
    assert ct.evaluate(log, planned(), abstentions="unsure").summary["error"][0] == pytest.approx(by_hand)


def test_a_policy_runs_on_its_own_models_scores():
    result = pair(LOG, BETTER.reverse())
    assert result.summary["error"][1] == pytest.approx(deploy(planned(), with_scores(LOG, BETTER))["wrong"].mean())
    assert (result.decision, result.recommended) == ("switch", "new")
    assert result.verdict.startswith("Switch to 'new'. It makes ")
    backwards = pair(with_scores(LOG, BETTER), unreviewed(LOG))
    assert (backwards.decision, backwards.recommended) == ("keep", "live")
    assert backwards.summary["gain"][1] == pytest.approx(-result.summary["gain"][1])


def test_policies_with_their_own_columns_share_one_table_even_without_ids():
    names = {f"p_c{k}": f"v2_c{k}" for k in (2, 0, 1)}
    past = with_scores(*two_models(500, edge=0.4, seed=2)).rename(names).select(*names.values(), "human", "truth")
    new = ct.plan(past, 0.2, columns={"p_": "v2_"}).policy
    both = LOG.join(BETTER.rename(names), "item").drop("item")
    rows = ct.evaluate(both, {"live": planned(), "new": new}).summary
    by_hand = [deploy(policy, both)["wrong"].to_numpy() for policy in (planned(), new)]
    assert rows["error"].to_list() == pytest.approx([each.mean() for each in by_hand])
    differences = by_hand[0] * 1.0 - by_hand[1]
    width = 2 * 1.96 * differences.std() / np.sqrt(len(both))
    assert rows["gain_high"][1] - rows["gain_low"][1] == pytest.approx(width, rel=0.02)


def test_a_policy_that_runs_on_scores_unlike_its_plans_is_named():
    cautions = pair(LOG, favouring_a_class(BETTER)).warnings
    assert any(each.startswith("For 'new': ") and "plan" in each for each in cautions)
    assert not any(each.startswith("For 'live'") for each in cautions)


def test_votes_that_a_policy_did_not_ask_for_do_not_help_it():
    asked = planned().apply(unreviewed(LOG))["action"] == "ask"
    spoiled = LOG.with_columns(human=pl.when(asked).then("human").otherwise(pl.lit("c0")))
    assert_frame_equal(ct.evaluate(spoiled, planned()).summary, ct.evaluate(LOG, planned()).summary)


def test_a_policy_gains_nothing_over_itself_whatever_the_log_lacks():
    result = ct.evaluate(audited(as_run(planned(), LOG, 0.03), 0.05, 0), {"a": planned(), "b": planned()})
    assert result.summary.row(1, named=True) | {"gain": 0, "gain_low": 0, "gain_high": 0} == result.summary.row(
        1, named=True
    )
    assert result.verdict == "Keep 'a'. 'b' does exactly the same on every item."


def test_the_order_of_rows_changes_nothing():
    log = audited(as_run(planned(), LOG, 0.05), 0.3, 0)
    assert_frame_equal(pair(log.sample(fraction=1, shuffle=True, seed=0)).summary, pair(log).summary)


def test_asking_where_nobody_reviewed_gives_bounds():
    asked = (planned().apply(unreviewed(LOG))["action"] == "ask").to_numpy()
    result = ct.evaluate(hide(LOG, "human", ~asked), {"live": planned(), "all": planned(1, "combine")})
    live, everything = result.summary.iter_rows(named=True)
    assert live["error"] == pytest.approx(deploy(planned(), LOG)["wrong"].mean())
    assert everything["error"] is None
    assert everything["error_low"] < deploy(planned(1, "combine"), LOG)["wrong"].mean() < everything["error_high"]
    assert result.decision == "undecided"
    assert "Labels alone cannot settle it" in result.verdict
    assert any("reviews were counted as free" in each for each in result.warnings)


def test_copies_in_a_cluster_add_no_certainty():
    log, other = two_models(3000, seed=3, cluster_size=10)
    plain, clustered = (contrast(pair(log, other, cluster=name))["gain"] for name in (None, "source"))
    assert clustered["high"] - clustered["low"] > 1.8 * (plain["high"] - plain["low"])


def test_a_few_clusters_are_refused():
    with pytest.raises(ct.InputError, match="only 3 clusters"):
        pair(LOG, cluster="truth")


def test_nothing_is_decided_without_truths():
    result = pair(LOG.drop("truth"))
    assert (result.decision, contrast(result)["assumed"]) == ("undecided", True)
    assert "--items-to-label" in result.verdict


def test_truths_that_are_no_sample_decide_nothing():
    appealed = deploy(planned(strategy="model"), LOG)["wrong"].to_numpy()
    result = pair(hide(LOG, "truth", ~appealed))
    assert result.decision == "undecided"
    assert result.warnings[0].startswith("These truths cannot show how a policy does")
    assert (result.items_to_label(20).drop_nulls()["truth_prob"] == 1).all()


def test_without_votes_a_person_is_assumed_right():
    log = LOG.drop("human")
    policy = ct.plan(log[:500], 0.2).policy
    result, done = ct.evaluate(log[500:], policy), policy.apply(log[500:])
    assert result.summary["error"][0] == pytest.approx(
        ((done["label"] != log["truth"][500:]) & (done["action"] == "auto")).mean()
    )
    assert any("assumed to be right" in each for each in result.warnings)


def test_the_labels_that_the_verdict_asks_for_settle_it():
    unlabelled = LOG.drop("truth")
    result = pair(unlabelled)
    n = contrast(result)["need"]["labels"]
    listed = result.items_to_label(n)
    differ = deploy(planned(), LOG)["label"] != deploy(planned(), with_scores(LOG, BETTER))["label"]
    assert listed.columns == ["item", "truth_prob", "truth"]
    assert len(listed) == listed["truth"].null_count() == n < len(LOG) / 10
    assert listed["item"].is_in(LOG["item"].filter(differ).implode()).mean() > 0.8
    assert pair([unlabelled, filled_in(listed, LOG)]).decision == "switch"


def test_a_list_after_an_audit_gives_each_item_its_chance_in_either_draw():
    log = audited(LOG, 0.04, 0)
    listed = pair(log).items_to_label(60)
    assert (listed["truth"].null_count(), listed["truth"].count()) == (60, log["truth"].count())
    differ = deploy(planned(), LOG)["label"] != deploy(planned(), with_scores(LOG, BETTER))["label"]
    disputed = listed["item"].is_in(LOG["item"].filter(differ).implode())
    assert listed.filter(~disputed)["truth_prob"].to_numpy() == pytest.approx(0.04)
    assert (1 / listed.filter(disputed)["truth_prob"]).sum() == pytest.approx(differ.sum(), rel=0.15)
    assert any("replaces the earlier chances" in note for note in pair([log, filled_in(listed, LOG)]).notes)


def test_the_votes_that_a_verdict_asks_for_give_the_whole_logs_figures():
    log, whole = as_run(planned(), LOG, 0.01), pair(LOG).summary
    asked = planned().apply(unreviewed(with_scores(LOG, BETTER)))["action"] == "ask"
    lacking = pair(log).to_dict()["policies"][1]["n_unreviewed"]
    assert lacking == (asked & log["human"].is_null()).sum()
    either = log["human"].is_not_null() | asked | (planned().apply(unreviewed(LOG))["action"] == "ask")
    made_up = log.with_columns(human=pl.when(either).then(LOG["human"]))
    assert_frame_equal(pair(made_up, columns={"review_prob": ""}).summary, whole)
    with_old_chances = pair(made_up)
    assert_frame_equal(with_old_chances.summary, whole)
    assert sum("review_prob" in warning for warning in with_old_chances.warnings) == 1
    assert not any("set aside" in warning for warning in pair(log).warnings)


def test_a_policy_cannot_win_on_the_log_that_it_was_planned_on():
    fitted = ct.plan(with_scores(LOG, BETTER)[:1000], 0.2).policy
    policies = {"live": planned(strategy="model"), "new": fitted}
    own = ct.evaluate(LOG[:1000], policies, 0.2, scores={"new": BETTER})
    assert own.warnings[0].startswith("'new' was planned on this very log")
    assert own.decision == "undecided"
    assert contrast(own)["gain"]["low"] > 0

    mixed, fresh = (ct.evaluate(log, policies, scores={"new": BETTER}) for log in (LOG, LOG[1000:]))
    assert mixed.warnings[0].startswith("'new' was planned on part of this log")
    assert mixed.decision == "switch"
    assert contrast(mixed)["gain"] == pytest.approx(contrast(fresh)["gain"], abs=5e-4)
    assert not any("planned on" in each for each in fresh.warnings)


def test_a_gain_keeps_its_size_where_half_of_the_disagreements_were_fitted_on():
    log, better = two_models(6000, edge=0.6, seed=5)
    differs = log.select("^p_.*$").to_numpy().argmax(axis=1) != better.select("^p_.*$").to_numpy().argmax(axis=1)
    chance = np.where(differs, 0.5, 0.03)
    earlier = hide(log, "truth", np.random.default_rng(0).random(len(log)) >= chance).with_columns(truth_prob=chance)
    policies = {
        "live": planned(strategy="model"),
        "new": ct.plan(with_scores(earlier, better), strategy="model").policy,
    }
    first = ct.evaluate(earlier, policies, scores={"new": better})
    listed = filled_in(first.items_to_label(int(differs.sum())), log)
    found = contrast(ct.evaluate([earlier, listed], policies, scores={"new": better}))
    errors = [
        deploy(policies[name], each)["wrong"].mean()
        for name, each in (("live", log), ("new", with_scores(log, better)))
    ]
    assert not found["flatters"]
    assert found["gain"]["estimate"] == pytest.approx(errors[0] - errors[1], rel=0.2)


@pytest.mark.parametrize(
    ("policies", "options", "message"),
    [
        ({}, {}, "one policy or more"),
        ({"a": None}, {}, "one policy or more"),
        ({"a": 3}, {}, "must be a Policy"),
        (None, {"budget": 20}, "write 20% as 0.2"),
        (None, {"scores": {"old": BETTER}}, "scores for 'old', but the policies are named 'live', 'new'"),
        (None, {"scores": BETTER}, "scores must map"),
        (None, {"scores": {"new": BETTER[5:]}}, "no scores for 5 items"),
        (None, {"scores": {"new": BETTER.drop("item")}}, "no item column"),
        (None, {"scores": {"new": BETTER.select("item")}}, "For the policy 'new': .* scores are missing"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(policies, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.evaluate(LOG, {"live": planned(), "new": planned()} if policies is None else policies, **options)


def test_the_command_is_a_release_gate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_csv("log.csv")
    LOG.drop("truth").write_csv("unlabelled.csv")
    BETTER.write_csv("better.csv")
    for folder in ("old", "next"):
        planned().save(f"{folder}/policy.json")
    both = ("--policy", "old/policy.json", "--policy", "next/policy.json")

    passed = run("evaluate", "log.csv", *both, "--scores", "next=better.csv", "--json", "--out", "out")
    assert (passed.status, json.loads(passed.out)["recommended"]) == (0, "next")
    assert json.loads((tmp_path / "out/evaluate.json").read_text()) == json.loads(passed.out)
    assert run("evaluate", "log.csv", *both).status == 1
    assert run("evaluate", "log.csv", "--policy", "only=old/policy.json").status == 0
    assert run("evaluate", "log.csv", *both, "--scores", "better.csv").status == 2

    listing = ("--items-to-label", 30, "--keep", "source", "--out", "out")
    assert run("evaluate", "unlabelled.csv", *both, "--scores", "next=better.csv", *listing).status == 1
    assert pl.read_csv("out/items-to-label.csv").shape == (30, 4)


def test_a_policys_name_stays_text_on_the_page():
    name = "<script>alert(1)</script>"
    page = ct.evaluate(LOG, {"live": planned(), name: planned(strategy="model")}).to_html()
    assert name not in page
    assert "&lt;script&gt;alert(1)" in page
