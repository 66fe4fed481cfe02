"""Planning from the live policy."""

import json

import polars as pl
import pytest
from commandline import run
from logs import deploy, loans, make_log
from rivals import as_run, audited, favouring_a_class

import calibrateam as ct

PILOT, LATER = make_log(800, seed=1), make_log(1500, seed=2)


@pytest.fixture(scope="module")
def live():
    return ct.plan(PILOT, 0.2).policy


def test_the_live_policy_stays_where_nothing_has_changed(live):
    plan = ct.plan(LATER, incumbent=live)
    assert plan.policy == live
    assert plan.verdict.startswith("Keep the live policy")
    row = plan.summary.filter("recommended").row(0, named=True)
    assert (row["strategy"], row["error"]) == ("incumbent", pytest.approx(deploy(live, LATER, 0.2)["wrong"].mean()))


def test_it_is_replaced_where_the_scores_have_shifted(live):
    plan, fresh = ct.plan(favouring_a_class(LATER), incumbent=live), favouring_a_class(make_log(5000, seed=3))
    assert plan.verdict.startswith("Replace the live policy")
    assert plan.policy == ct.plan(favouring_a_class(LATER), 0.2).policy
    assert deploy(plan.policy, fresh)["wrong"].mean() < deploy(live, fresh)["wrong"].mean()
    found = plan.to_dict()
    assert found["incumbent"]["challenger"]["error"]["estimate"] == pytest.approx(
        found["recommended"]["error"]["estimate"]
    )


def test_the_items_that_it_was_fitted_on_are_left_out_of_the_comparison(live):
    found = ct.plan(pl.concat([PILOT, LATER]), incumbent=live).to_dict()["incumbent"]
    assert found["incumbent"]["n_fitted"] == pytest.approx(len(PILOT), abs=5)
    assert found["contrast"]["n_items"] == pytest.approx(len(LATER), abs=5)
    assert found["contrast"]["flatters"] == []


def test_a_pilot_that_is_stacked_with_audits_keeps_its_own_chances(live):
    plan = ct.plan([PILOT, audited(LATER, 0.1, 0)], incumbent=live)
    assert plan.to_dict()["incumbent"]["contrast"]["n_items"] == pytest.approx(len(LATER), abs=5)
    listed = plan.items_to_label(10)
    assert (listed.join(PILOT, "item")["truth_prob"] == 1).all()


def test_on_its_own_log_it_stays_unless_beaten_even_there(live):
    assert ct.plan(PILOT, incumbent=live).policy == live
    blind = ct.plan(log := make_log(800, model=1, human=4, seed=4), 0.5, strategy="model").policy
    plan = ct.plan(log, incumbent=blind)
    assert plan.policy != blind
    assert plan.to_dict()["incumbent"]["contrast"]["flatters"] == ["live"]


def test_thin_evidence_keeps_it_and_lists_the_disagreements(live):
    plan = ct.plan(log := audited(LATER, 0.05, 0), incumbent=live)
    assert plan.policy == live
    assert "more label" in plan.verdict
    listed = plan.items_to_label(20)
    assert (listed["truth"].null_count(), listed["truth"].count()) == (20, log["truth"].count())


def test_where_both_do_the_same_a_thin_log_gives_both_the_same_loss(live):
    pair = ct.plan(audited(as_run(live, LATER, 0.02), 0.1, 0), incumbent=live)._pair
    first, challenger = pair.first.losses, pair.challenger.losses
    alike = ~pair.disagree & (first.reviewed == challenger.reviewed)
    assert (first.reviewed[alike] > 0).sum() > 100
    assert first.cost[alike] == pytest.approx(challenger.cost[alike])


def test_its_options_are_the_defaults():
    costs = {"c0": {"pass": 0, "stop": 1}, "c1": {"pass": 2, "stop": 0}, "c2": {"pass": 5, "stop": 0}}
    first, second = (
        log.rename({"truth": "verdict"}).with_columns(amount=pl.int_range(500) % 4 + 1, who=pl.int_range(500) // 2)
        for log in (PILOT[:500], LATER[:500])
    )
    options = {"costs": costs, "review_cost": 0.1, "stake": "amount", "cluster": "who", "columns": {"truth": "verdict"}}
    live = ct.plan(first, 0.3, **options).policy
    replanned, plain = ct.plan(second, incumbent=live).to_dict(), ct.plan(second, 0.3, **options).to_dict()
    assert replanned["strategies"] == plain["strategies"]


def test_both_are_compared_at_a_new_budget(live):
    plan = ct.plan(LATER, 0.1, incumbent=live)
    assert plan.to_dict()["incumbent"]["incumbent"]["review_share"] == pytest.approx(0.1)
    assert "run it with --budget 0.1" in plan.verdict


def test_a_log_without_votes_replaces_a_stale_recalibration():
    live = ct.plan(loans(1000)).policy
    assert ct.plan(loans(1000, seed=1), incumbent=live).policy == live
    assert ct.plan(loans(1000, shift=3, seed=1), incumbent=live).policy != live


def test_a_log_that_it_cannot_run_on_is_refused(live):
    with pytest.raises(ct.InputError, match=r"plan without --incumbent\. .*'p_c3'"):
        ct.plan(make_log(100, k=4), incumbent=live)


def test_a_guarantee_is_certified_afresh():
    live = ct.plan(loans(1500), max_error=0.25).policy
    plan = ct.plan(loans(1500, seed=1), incumbent=live)
    assert plan.certified
    assert plan.policy.guarantee == live.guarantee
    assert any("certified afresh" in note for note in plan.notes)


def test_the_command_saves_the_live_policy_again_even_one_without_a_record(live, tmp_path):
    fields = json.loads(live.to_json()) | {"version": 1}
    del fields["planned_on"]
    (tmp_path / "old.json").write_text(json.dumps(fields))
    LATER[:600].write_csv(tmp_path / "log.csv")
    done = run("plan", tmp_path / "log.csv", "--incumbent", tmp_path / "old.json", "--out", tmp_path, "--json")
    assert done.status == 0
    assert any("not recorded" in note for note in json.loads(done.out)["notes"])
    assert ct.Policy.load(tmp_path / "policy.json") == ct.Policy.load(tmp_path / "old.json")
    assert "The live policy and a new one" in (tmp_path / "report.html").read_text(encoding="utf-8")
