"""Every verb takes a store, and batch users keep one without a server."""

import json
import math

import polars as pl
import pytest
from commandline import run
from operations import answer_all, desk_at, planned, posts

import calibrateam as ct
from calibrateam.data import read_table
from calibrateam.workflows._stores import opened


def test_every_verb_reads_a_store_as_it_reads_its_export(address, tmp_path):
    items, known = posts(1500)
    with desk_at(address, audit=0.15) as desk:
        desk.policies.shadow(planned(0.2, seed=2)._file)
        answer_all(desk.send, desk.send("items", items), known)
    assert run("export", address, "--out", file := tmp_path / "log.csv").status == 0
    assert ct.plan(address, 0.2).policy == ct.plan(file, 0.2).policy
    assert ct.audit(address).verdict == ct.audit(file).verdict
    assert ct.estimate(address, policy=address).verdict == ct.estimate(file, policy=planned()).verdict
    assert ct.evaluate(address).summary.equals(
        ct.evaluate(file, {"live": planned(), "shadow": planned(0.2, 2)}).summary
    )
    assert run("estimate", address, "--policy", address).status == 0
    assert "'shadow'" in run("evaluate", address).out
    assert "Only a store brings its own" in run("evaluate", file).err


def test_a_batch_user_runs_the_loop_with_files(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planned().save("policy.json")
    items, known = posts(1000)
    pl.DataFrame(items).with_columns(text=pl.lit("=1+1")).write_csv("items.csv", separator=";", decimal_comma=True)
    done = run(
        "apply", "policy.json", "items.csv", "--store", address, "--keep", "text", "--out", "queue.csv", "--json"
    )
    counts = json.loads(done.out)
    assert 190 <= counts["ask"] <= 200
    assert 5 < counts["audit"] < 40
    queue, answers = pl.read_csv("queue.csv"), pl.DataFrame(list(known.values()))
    queue.with_columns(human=pl.when(pl.col("action") == "ask").then(answers["human"])).write_csv("voted.csv")
    answers.filter(queue["audit"]).select(id="item", verdict="truth").write_csv("truths.csv")
    for _ in range(2):
        assert f"{counts['ask']} reviewed" in run("apply", address, "voted.csv", "--store", address).err
        assert run("apply", address, "truths.csv", "--store", address, "--columns", "item=id,truth=verdict").status == 0
        assert run("apply", "policy.json", "items.csv", "--store", address).status == 0
    assert (
        "; 0 to audit"
        in run("apply", address, "items.csv", "--store", address, "--only", "audit", "--out", "left.csv").out
    )
    assert pl.read_csv("left.csv").is_empty()
    log = ct.export(address)
    assert (len(log), log["human"].count(), log["truth"].count()) == (1000, counts["ask"], counts["audit"])
    assert log["p_spam"].to_list() == pytest.approx([item["p_spam"] for item in items])

    pl.DataFrame(items[:3]).with_columns(p_fine=pl.Series([0.1, 7, 0.1])).write_csv("bad.csv")
    assert "'bad.csv', column 'p_fine', row 3" in run("apply", "policy.json", "bad.csv", "--store", address).err
    assert "takes no roster" in run("apply", "policy.json", "items.csv", "--store", address, "--roster", "x").err


def test_a_refused_batch_changes_no_policy(tmp_path):
    items, shadow = pl.DataFrame(posts(5)[0]), planned(0.2, seed=2)
    with desk_at(store := tmp_path / "desk.db") as desk:
        desk.send("items", items.to_dicts())
        desk.policies.shadow(shadow._file)
        before = desk.status().model_dump(exclude={"reviews", "audits"})
        with pytest.raises(ct.InputError, match="nothing was recorded"):
            shadow.apply(items.with_columns(kind=pl.lit("other")), store=store)
        assert desk.status().model_dump(exclude={"reviews", "audits"}) == before


def test_a_store_is_never_overwritten_by_its_own_output(tmp_path):
    planned().apply(pl.DataFrame(posts(5)[0]), store=(store := tmp_path / "desk.csv"))
    assert "would overwrite an input" in run("export", store, "--out", store).err


def test_a_new_model_is_told_from_the_old_by_the_times_of_arrival(tmp_path):
    with desk_at(store := tmp_path / "desk.db", audit=0.2) as desk:
        for seed, version in ((1, "z-old"), (2, "a-new")):
            items, known = posts(600, seed)
            answer_all(desk.send, desk.send("items", [item | {"model_version": version} for item in items]), known)
    assert any("current model is version 'a-new'" in note for note in ct.plan(store, 0.2).notes)


def chances_as_read(store):
    return read_table(opened(store), "the log")


def test_the_chances_follow_what_came_back(tmp_path):
    items, known = posts(4000)
    with desk_at(store := tmp_path / "desk.db", explore=0.1, audit=0.2) as desk:
        decided = desk.send("items", items)
        answer_all(desk.send, decided[::2], known)
        appeals = [known[each["item"]] for each in decided if not each["audit"] and each["label"] == "scam"][:100]
        desk.send("truths", appeals)
        read = chances_as_read(store)
        assert ct.export(store)["truth"].count() == read.frame["truth"].count() + 100
        assert any("Set aside 100 truths" in note for note in read.notes)
        for column, chance in (("human", "review_prob"), ("truth", "truth_prob")):
            assert (1 / read.frame.drop_nulls(column)[chance]).sum() == pytest.approx(4000, rel=0.15)
        desk.send("truths", list(known.values()))
    read = chances_as_read(store)
    assert read.frame["truth"].count() == 4000
    assert "truth_prob" not in read.columns


def test_votes_and_truths_in_several_files_are_all_recorded(tmp_path):
    (items, known), (later, _) = posts(300), posts(20, seed=2)
    answers, store = pl.DataFrame(list(known.values())), tmp_path / "desk.db"
    queue = planned().apply(pl.DataFrame(items), audit=0.3, store=store)
    votes = answers.filter(queue["action"] == "ask").select("item", "human", "reviewer")
    truths = answers.filter(queue["audit"]).select("item", gold_answer="truth")
    decided = planned().apply([votes[10:], truths], store=store, columns={"truth": "gold_answer"})
    assert set(decided["item"]) == {*votes[10:]["item"], *truths["item"]}
    with pytest.raises(ct.InputError, match="no column 'misspelt'"):
        planned().apply([votes, votes], store=store, columns={"truth": "misspelt"})
    planned().apply([pl.DataFrame(later), votes[:10]], store=store)
    log = ct.export(store)
    assert (len(log), log["human"].count(), log["truth"].count()) == (320, len(votes), len(truths))


def two_weeks(store, change):
    """The second week's items come in other columns."""
    with desk_at(store, audit=0.5) as desk:
        for seed, sent in ((1, dict), (2, change)):
            items, known = posts(200, seed)
            answer_all(desk.send, desk.send("items", [*map(sent, items)]), known)
    return store


def as_logits(item):
    return {key.replace("p_", "logit_"): math.log(value) if key[:2] == "p_" else value for key, value in item.items()}


def in_capitals(item):
    return {key.replace("p_", "P_"): value for key, value in item.items()}


@pytest.mark.parametrize("change", [as_logits, in_capitals])
def test_scores_that_came_in_several_forms_are_read_as_one(tmp_path, change):
    mixed, plain = two_weeks(tmp_path / "mixed.db", change), two_weeks(tmp_path / "plain.db", dict)
    ct.export(mixed).write_csv(file := tmp_path / "log.csv")
    expected = ct.evaluate(plain).summary["error"][0]
    for log in (mixed, file):
        found = ct.evaluate(log, planned())
        assert found.summary["error"][0] == pytest.approx(expected, abs=1e-4)
        assert not any("Left out" in note or "policy_number" in note for note in found.notes)


def test_items_that_lack_what_a_later_plan_needs_are_left_out_with_a_note(tmp_path):
    def with_more(item):
        return item | {"amount": 2, "user": item["item"][:-1]} | {f"new_{k}": item[k] for k in item if k[:2] == "p_"}

    store = two_weeks(tmp_path / "desk.db", with_more)
    for options in ({"stake": "amount"}, {"cluster": "user"}, {"columns": {"p_": "new_p_"}}):
        plan = ct.plan(store, incumbent=store, **options)
        assert plan.to_dict()["counts"]["n_items"] == 200
        assert any("Left out 200 items" in note for note in plan.notes)
    assert any("Left out 200 items" in note for note in ct.evaluate(store, [planned(), plan.challenger]).notes)
    with pytest.raises(ct.InputError, match=r"column 'amount', item '2-post-.*is not a date"):
        ct.plan(store, time="amount")


def test_a_successor_that_is_not_proven_can_run_in_shadow(tmp_path):
    store = two_weeks(tmp_path / "desk.db", dict)
    run("plan", store, "--incumbent", store, "--out", tmp_path)
    assert ct.Policy.load(tmp_path / "policy.json") == planned()
    assert "challenger.json" in run("store", "shadow", store, tmp_path / "policy.json").err
    assert run("store", "shadow", store, tmp_path / "challenger.json").status == 0
    assert ct.evaluate(store).summary["policy"].to_list() == ["live", "shadow"]


def test_the_live_policy_is_judged_on_its_own_scores_beside_a_new_models():
    log = ct.simulate(600, seed=3)
    scores = [name for name in log.columns if name.startswith("p_")]
    both = log.with_columns(log[name].reverse().alias(f"new_{name}") for name in scores)
    plan = ct.plan(both, incumbent=planned(), columns={"p_": "new_p_"})
    live = plan.summary.filter(strategy="incumbent")["error"][0]
    assert live == pytest.approx(ct.evaluate(log, planned(), 0.2).summary["error"][0])
    assert any("with its own model" in note for note in plan.notes)
    with pytest.raises(ct.InputError, match="another model's"):
        ct.plan([both[:300], log[300:]], columns={"p_": "new_p_"})


def test_confidence_may_come_in_words_from_one_client_and_in_numbers_from_another(tmp_path):
    (items, known), plans = posts(200), []
    for name, high in (("mixed.db", "High"), ("plain.db", 0.7)):
        with desk_at(store := tmp_path / name, audit=1) as desk:
            decided = desk.send("items", [item | {"policy_number": "AB-1"} for item in items[:5]] + items[5:])
            for half, stated in ((decided[::2], high), (decided[1::2], 0.85)):
                answer_all(desk.send, half, {key: row | {"human_confidence": stated} for key, row in known.items()})
        plans.append(ct.plan(store, 0.2).policy)
    assert plans[0] == plans[1]


def test_a_cost_without_gains_has_no_interval_below_zero(tmp_path):
    with desk_at(store := tmp_path / "desk.db") as desk:
        answer_all(desk.send, desk.send("items", posts(300)[0]), posts(300)[1])
    costs = {name: {"keep": 20 * (name == "scam"), "remove": int(name == "fine")} for name in planned().classes}
    assert ct.estimate(store, costs=costs).table.filter(metric="cost")["low"].to_list() == [0]


def test_a_batch_that_is_refused_leaves_the_live_policy(tmp_path):
    planned().apply(items := pl.DataFrame(posts(5)[0]), store=(store := tmp_path / "desk.db"))
    with pytest.raises(ct.InputError, match="nothing was recorded"):
        planned(0.2, seed=2).apply(items.with_columns(kind=pl.lit("video")), store=store)
    assert ct.Policy.load(store) == planned()
