"""Truths that are no sample are recognised by every verb, and samples never are."""

import numpy as np
import polars as pl
import pytest
from evidence import answer, audited, is_wrong, rank, world

import calibrateam as ct
from calibrateam.data.log import _batches

NO_SAMPLE = "not a sample of the items"


@pytest.fixture(scope="module")
def log():
    return world(1500, prior=(0.85, 0.15), skill=1.6)


def selected(log, kind):
    chosen = {"class": log["truth"] == "c1", "mistakes": is_wrong(log), "disagreements": log["human"] != answer(log)}
    return audited(log, np.asarray(chosen[kind]))


@pytest.mark.parametrize(
    ("kind", "reason"),
    [("class", "none of them says 'c0'"), ("mistakes", "as with appeals"), ("disagreements", "vote went against")],
)
def test_whatever_would_rest_on_such_truths_is_refused(log, kind, reason):
    chosen = selected(log, kind)
    for verb in (ct.audit, lambda log: ct.estimate(log.drop("truth"), log), lambda log: ct.plan(log, max_error=0.2)):
        with pytest.raises(ct.InputError, match=f"{NO_SAMPLE}.*{reason}.*drawn at random"):
            verb(chosen)


@pytest.mark.parametrize("kind", ["class", "mistakes"])
def test_a_plan_keeps_the_logged_scores(log, kind):
    plan = ct.plan(selected(log, kind).drop("human", "reviewer"))
    assert NO_SAMPLE in plan.warnings[0]
    assert plan.policy.apply(log.select("item", "^p_.*$"))["p_c1"].to_numpy() == pytest.approx(log["p_c1"], abs=1e-6)


def test_a_plan_with_votes_is_no_worse_than_the_model(log):
    plan, fresh = ct.plan(selected(log, "class"), 0.2), world(4000, 1, prior=(0.85, 0.15), skill=1.6)
    assert NO_SAMPLE in plan.warnings[0]
    assert (plan.policy.apply(fresh, budget=0)["label"] != fresh["truth"]).mean() < is_wrong(fresh).mean()


def test_settled_disagreements_still_teach_a_plan(log):
    plan = ct.plan(selected(log, "disagreements"), 0.2)
    assert "vote went against" in plan.warnings[0]
    assert plan.to_dict()["counts"]["n_truths"] == (log["human"] != answer(log)).sum()


def test_an_estimate_goes_without_them_however_it_is_batched(log, monkeypatch, tmp_path):
    monkeypatch.setattr(_batches, "BATCH_ROWS", 200)
    selected(log, "class").sort("truth").write_csv(tmp_path / "items.csv")
    found = ct.estimate(tmp_path / "items.csv")
    assert NO_SAMPLE in found.warnings[0]
    assert found.summary.filter(metric="error")["estimate"][0] == pytest.approx(is_wrong(log).mean(), abs=0.02)


def test_a_pilot_does_not_hide_the_appeals_that_follow_it(log):
    pilot, appeals = world(1500, 1, prior=(0.85, 0.15), skill=1.6), selected(log, "mistakes")
    plan = ct.plan([each.drop("human", "reviewer") for each in (pilot, appeals)])
    assert NO_SAMPLE in plan.warnings[0]
    assert plan.to_dict()["counts"]["n_truths"] == len(pilot)


def test_samples_pass_however_odd_the_model_or_the_chances(log):
    rare, bold = world(3000, prior=(0.999, 0.001), bias=7), world(3000, sharpness=4, skill=1.2)
    for sample in (
        audited(rare, 0.05),
        audited(bold, 0.1),
        audited(bold, rank(bold) < 0.2),
        audited(log, np.where(is_wrong(log), 1, 0.03), logged=True),
        audited(log, np.where(log["truth"] == "c1", 1, 0.02), logged=True),
    ):
        assert NO_SAMPLE not in " ".join(ct.estimate(sample).warnings)


def test_chances_that_do_not_explain_the_choice_are_no_excuse(log):
    assert NO_SAMPLE in ct.estimate(selected(log, "class").with_columns(truth_prob=pl.lit(0.15))).warnings[0]
