"""Auditing the disagreements of the live and the shadow policy."""

import numpy as np
import polars as pl
import pytest
import rivals
from cascade_logs import PRICES, make_cascade_log
from commandline import run
from operations import answer_all, desk_at, posts, send_in_shadow

import calibrateam as ct
from calibrateam.data import read_table
from calibrateam.store._extra_audits import draw_extra_audits
from calibrateam.store._people import Person
from calibrateam.store._queue import answer, next_task
from calibrateam.workflows._extra_audits import audit_disagreements
from calibrateam.workflows._stores import opened


def test_the_auditors_settle_what_the_usual_audits_could_not(address, tmp_path):
    with desk_at(address, rivals.planned(), explore=0.05) as desk:
        known = send_in_shadow(desk, 3000, edge=0.4, seed=1)
        assert "store draw-audits STORE" in ct.evaluate(address).verdict
        before, alarm = ct.export(address), desk.status(max_error=0.2).audited
        done = run("store", "draw-audits", address, 60, "--out", tmp_path / "list.csv", "--keep", "p_c0")
        assert "60 items joined the auditors' queue." in done.out
        listed, handed = pl.read_csv(tmp_path / "list.csv"), []
        while task := next_task(desk.store, auditor := Person("simulated-cy", True)):
            handed.append(task.item)
            answer(desk, auditor, task.number, known[task.item]["truth"])
        assert listed.select("item", "kept_p_c0").rows() == [(item, known[item]["p_c0"]) for item in handed]
        assert desk.status(max_error=0.2).audited == alarm
    after = ct.export(address)
    assert after.select("team_answer", "truth_prob").equals(before.select("team_answer", "truth_prob"))
    after.write_csv(file := tmp_path / "log.csv")
    result = ct.evaluate(address)
    assert result.decision == "switch"
    assert not any("Set aside" in note for note in result.notes)
    assert ct.audit(file).verdict == ct.audit(address).verdict


def test_the_chances_of_several_draws_add_up_as_their_truths_come_in(tmp_path):
    items, known = posts(400)
    with desk_at(store := tmp_path / "desk.db", audit=0.2) as desk:
        answer_all(desk.send, decided := desk.send("items", items), known)
        usual, worth = np.array([each["truth_prob"] for each in decided]), dict.fromkeys(list(known)[:200], 1.0)
        n_free = sum(not each["audit"] for each in decided[:200])

        def check(first, second):
            extra = np.where(np.arange(400) < 200, first + (1 - first) * second, 0)
            read = read_table(opened(store), "the log").frame
            assert read["truth_prob"].to_numpy() == pytest.approx(usual + (1 - usual) * extra)

        first = draw_extra_audits(desk.store, worth, 40)
        check(0, 0)
        desk.send("truths", [known[item] for item in first])
        second = draw_extra_audits(desk.store, worth, 20)
        check(40 / n_free, 0)
        desk.send("truths", [known[item] for item in second[:5]])
        check(40 / n_free, 5 / (n_free - 40))
        desk.erase(second[5:6])
        rest = draw_extra_audits(desk.store, worth, 1000)
        assert len({*first, *second, *rest}) == n_free == 60 + len(rest)
        assert desk.status().audits.n_waiting == 14 + len(rest)
        assert draw_extra_audits(desk.store, worth, 1) == []


def test_a_policy_that_was_planned_on_the_store_is_judged_on_the_later_items_alone(tmp_path):
    live = ct.plan(ct.simulate(1000), 0.2, strategy="threshold").policy
    with desk_at(store := tmp_path / "desk.db", live, audit=0.05, explore=0.02) as desk:
        (items, known), (later, more) = posts(1500), posts(1500, seed=2)
        answer_all(desk.send, desk.send("items", [item | {"received_at": "soon"} for item in items]), known)
        desk.policies.shadow(ct.plan(store, 0.2, features="kind").policy._file)
        assert "Only items that came after its plan" in ct.evaluate(store).verdict
        assert "0 items joined" in run("store", "draw-audits", store, 50).out
        answer_all(desk.send, desk.send("items", later), more)
        drawn = audit_disagreements(store, 50)["item"]
        assert len(drawn) > 0
        desk.send("truths", [more[item] for item in drawn])
        policies = {"live": live, "shadow": ct.Policy(desk.policies.in_use()["shadow"])}
    log = ct.export(store)
    assert log["kept_received_at"].count() == 1500
    whole, alone = (ct.evaluate(each, policies).to_dict()["contrasts"][0] for each in (log, log[1500:]))
    assert whole["n_items"] == pytest.approx(1500, abs=2)
    assert whole["gain"] == pytest.approx(alone["gain"], abs=1e-3)


def test_appeals_count_only_as_far_as_the_draw_has_been_answered(tmp_path):
    items, known = posts(400)
    with desk_at(store := tmp_path / "desk.db", audit=0.2) as desk:
        answer_all(desk.send, decided := desk.send("items", items), known)
        free = [each["item"] for each in decided if not each["audit"]]
        desk.send("truths", [known[item] for item in free[:60]])
        queue, counted = draw_extra_audits(desk.store, dict.fromkeys(free[:160], 1.0), 160), []
        for part in ([], queue[:50], queue[50:]):
            desk.send("truths", [known[item] for item in part])
            counted.append(
                read_table(opened(store), "the log").frame.filter(pl.col("item").is_in(free[:60]))["truth"].count()
            )
    assert counted == [0, pytest.approx(30, abs=10), 60]


def test_a_batch_user_answers_the_list_while_the_usual_audits_wait(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log, better = rivals.two_models(3000, edge=0.4, seed=1)
    with desk_at("desk.db", rivals.planned(), explore=0.05) as desk:
        send = desk.send
        monkeypatch.setattr(desk, "send", lambda kind, rows: [] if kind == "truths" else send(kind, rows))
        known = send_in_shadow(desk, 3000, edge=0.4, seed=1)
        n_usual = desk.status().audits.n_waiting
    run("store", "draw-audits", "desk.db", 100, "--out", "list.csv", "--keep", "p_c0")
    assert any("waits for 100 extra audits" in note for note in ct.evaluate("desk.db").notes)
    listed = pl.read_csv("list.csv")
    ct.export("desk.db").select("item", "^p_c.$").write_csv("items.csv")
    again = run("apply", "desk.db", "items.csv", "--store", "desk.db", "--only", "audit", "--out", "again.csv")
    assert f"{n_usual + 100} to audit" in again.out
    appeal = ct.export("desk.db").filter(~pl.col("drawn_for_audit") & ~pl.col("drawn_for_extra_audit"))[:1]
    answered = pl.concat([listed, appeal.select("item")], how="diagonal")
    answered.with_columns(truth=pl.Series([known[item]["truth"] for item in answered["item"]])).write_csv("list.csv")
    assert run("apply", "desk.db", "list.csv", "--store", "desk.db").status == 0
    real = ct.evaluate(log, {"live": rivals.planned(), "new": rivals.planned()}, scores={"new": better}).summary[1]
    found = ct.evaluate("desk.db").summary[1]
    assert found["gain"].item() == pytest.approx(real["gain"].item(), abs=0.025)


def test_later_items_whose_reviews_wait_decide_nothing(tmp_path):
    pilot = ct.simulate(300).with_columns(received_at=pl.lit("week 0"))
    live = ct.plan(pilot, 0.2, strategy="threshold").policy
    with desk_at(store := tmp_path / "desk.db", live, audit=0.1) as desk:
        (items, known), (later, more) = posts(1000), posts(1000, seed=2)
        answer_all(desk.send, desk.send("items", items), known)
        desk.policies.shadow(ct.plan(store, 0.2).policy._file)
        decided = desk.send("items", later)
        desk.send("truths", [more[each["item"]] for each in decided if each["audit"]])
        assert "reviews are done" in ct.evaluate([pilot, store]).verdict
        answer_all(desk.send, decided, more)
    assert ct.evaluate([pilot, store]).to_dict()["contrasts"][0]["n_items"] == pytest.approx(1000, abs=2)


def test_a_draw_that_cannot_be_made_changes_nothing(tmp_path):
    with desk_at(store := tmp_path / "desk.db", rivals.planned()) as desk:
        assert "No policy runs in shadow" in run("store", "draw-audits", store, 10).err
        send_in_shadow(desk, 300, edge=0, seed=1)
        assert "no column 'text'" in run("store", "draw-audits", store, 10, "--out", "-", "--keep", "text").err
        assert "Add --out" in run("store", "draw-audits", store, 10, "--keep", "p_c0").err
        assert desk.status().audits.n_waiting == 0
    log = make_cascade_log(300)
    with desk_at(tmp_path / "cascade.db", ct.plan(log, prices=PRICES).policy) as desk:
        decided = desk.send("items", log.drop("human", "truth").to_dicts())
        with pytest.raises(ct.InputError, match="A cascade decided these items"):
            draw_extra_audits(desk.store, {str(each["item"]): 1 for each in decided}, 10)
