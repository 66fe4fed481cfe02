import numpy as np
import polars as pl
import pytest
from audit_logs import diagnoses, echo, figure_2b, independent, log_of, two_sites
from logs import hide, make_log

import calibrateam as ct


def faults(audit):
    return {topic for topic, each in diagnoses(audit).items() if each["matters"]}


def holds(figure, exact):
    return figure["low"] <= exact <= figure["high"]


def test_an_expert_who_draws_from_the_models_scores_adds_nothing():
    audit = ct.audit(make_log(3000, human=None))
    assert faults(audit) == {"vote_worth", "double_counting"}
    assert "a vote adds next to nothing" in audit.to_dict()["explanation"]
    assert diagnoses(audit)["double_counting"]["sweep"]["team_best"] > 1.2


def test_an_independent_expert_shows_no_fault():
    audit = ct.audit(make_log(3000, shared=0))
    assert faults(audit) == set()
    assert diagnoses(audit)["vote_worth"]["answer"] == "Yes"
    assert any("whatever the person saw could not be judged" in note for note in audit.to_dict()["notes"])


def test_reviews_aimed_at_doubt_do_not_look_like_double_counting():
    log = make_log(6000, shared=0)
    chance = np.where(log.select(pl.max_horizontal("^p_.*$")).to_series() < 0.9, 1, 0.2)
    log = hide(log, "human", np.random.default_rng(0).random(len(log)) > chance)
    assert faults(ct.audit(log)) == set()


def test_each_stand_in_shows_a_part_of_the_humans_partition():
    world = figure_2b()
    log = log_of(world, 5000, votes=3, z=world.human, noise=np.zeros(16), belief=world.predict(world.human)[:, 1])
    log = log.with_columns(noise=pl.col("item") % 7)
    found = diagnoses(ct.audit(log.drop("belief"), by="noise", hidden="z"))["human_partition"]
    stand_ins = {each["name"]: each for each in found["stand_ins"]}
    assert {name: each["matters"] for name, each in stand_ins.items()} == {
        "the item's other votes": True,
        "z": True,
        "noise": False,
    }
    assert holds(found["effect"], world.calibration_error(world.best_combination(), world.human))
    assert stand_ins["the item's other votes"]["gap"]["high"] < found["effect"]["low"]

    # A team that was planned without stated confidences ignores them; one that is fitted with them does not.
    stated = log.gather_every(3).rename({"belief": "human_p_1"})
    assert "human_partition" in faults(ct.audit(stated, policy=ct.plan(log_of(world, 1000, seed=1)).policy))


def test_a_coarse_rejector_is_shown_where_it_goes_wrong():
    world, site = two_sites(hidden=False)
    found = diagnoses(ct.audit(log_of(world, 6000, site=site), by="site"))["rejector"]
    assert found["matters"]
    assert holds(found["effect"], world.regret(world.rule()))
    assert "'site'" in found["advice"]
    assert found["reversals"]
    assert all(f"site = {int(each['stronger'] == 'human')}" in each["cell"] for each in found["reversals"])


def test_a_policys_own_regret_is_measured():
    world, site = two_sites(hidden=False)
    policy = ct.plan(log_of(world, 1500, site=site, seed=1), features="site", strategy="delegate").policy
    states = pl.DataFrame(world.predict(world.model), ["p_0", "p_1"]).with_columns(site=site)
    exact = world.regret((policy.apply(states)["action"] == "ask").to_numpy())
    found = diagnoses(ct.audit(log_of(world, 10_000, site=site, seed=2), policy=policy))["rejector"]["effect"]
    assert found["estimate"] == pytest.approx(exact, abs=0.002)
    assert found["high"] < world.regret(world.rule()) / 4


def test_hidden_columns_are_priced_and_the_boundary_listed():
    world, site = two_sites(hidden=True)
    log = log_of(world, 6000, site=site)
    audit = ct.audit(hide(log, "truth", log["item"] % 4 == 0), hidden="site")
    found, seen = diagnoses(audit)["hidden"], two_sites(hidden=False)[0]
    assert holds(found["effect"], seen.regret(seen.rule()))
    assert "rejector" not in faults(audit)

    listed = log.join(audit.boundary_items.with_columns(pl.col("item").cast(int)), on="item")
    assert len(listed) == found["boundary"]["n_items"] == len(found["boundary"]["items"])
    assert listed["p_1"].max() < 0.9
    assert (listed["item"] % 4 == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert audit.boundary_items["expected_gain"].is_sorted(descending=True)
    assert found["boundary"]["gain"]["estimate"] > 0.8 * found["effect"]["estimate"]


def test_a_policy_whose_reviewers_have_changed_is_caught():
    policy = ct.plan(make_log(1000, human=3), strategy="combine").policy
    audit = ct.audit(make_log(2000, human=0.3, seed=1), policy=policy)
    assert {"vote_worth", "model_partition", "rejector"} <= faults(audit)
    assert "harm" in diagnoses(audit)["vote_worth"]["answer"]


def test_too_few_votes_are_not_diagnosed():
    log = make_log(300).with_columns(z=1)
    audit = ct.audit(hide(log, "human", np.arange(300) >= 20), hidden="z").to_dict()
    assert audit["diagnostics"] == []
    assert any("hidden columns cost could not be judged" in warning for warning in audit["warnings"])


@pytest.mark.parametrize(
    ("world", "n", "topics"),
    [(echo(), 2000, ["vote_worth", "double_counting"]), (independent(), 2000, []), (echo(), 30, [])],
)
def test_a_plan_gets_only_the_findings_that_matter(world, n, topics):
    plan = ct.plan(log_of(world, n))
    assert list(diagnoses(plan)) == topics
    assert ("How the model and the reviewers work together" in plan.to_html()) == bool(topics)
