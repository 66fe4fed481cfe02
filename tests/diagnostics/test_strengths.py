"""Where a plan finds each member stronger, and how it judges the probabilities."""

import numpy as np
import polars as pl
import pytest
from audit_logs import scored
from logs import make_log
from sklearn.metrics import log_loss, roc_auc_score

import calibrateam as ct


def test_strengths_are_grouped_by_the_answer_that_is_judged():
    """Missing a 1 costs so much that nearly every answer is 1, whichever class is on top."""
    log = scored(400).with_columns(human="truth")
    plan = ct.plan(log, costs={"0": {"0": 0, "1": 1}, "1": {"0": 30, "1": 0}}).to_dict()
    [by_answer] = (each["groups"] for each in plan["strengths"] if each["by"] == "the model's answer")
    assert by_answer[-1]["group"] == "1"
    assert by_answer[-1]["n_items"] == pytest.approx((log["score"] > 1 / 31).sum(), abs=15)


def test_a_feature_is_not_mistaken_for_the_models_own_groups():
    log = make_log(400).with_columns(top_class=np.where(np.arange(400) % 2, "odd", "even"))
    strengths = ct.plan(log, features="top_class").to_dict()["strengths"]
    assert [each["by"] for each in strengths] == ["the model's confidence", "the model's answer", "top_class"]
    for group in strengths[-1]["groups"]:
        rows = log.filter(top_class=group["group"])
        assert group["human_error"]["estimate"] == pytest.approx((rows["human"] != rows["truth"]).mean())


def test_the_logged_scores_are_judged_as_scikit_learn_does():
    log = make_log(400, sharpness=1)
    probs, truth = log.select("^p_.*$").to_numpy(), log["truth"].str.slice(1).cast(int).to_numpy()
    logged = ct.plan(log).to_dict()["reliability"][0]
    assert logged["log_loss"]["estimate"] == pytest.approx(log_loss(truth, probs))
    assert logged["error_auroc"]["estimate"] == pytest.approx(roc_auc_score(probs.argmax(1) == truth, probs.max(1)))


def test_a_top_class_alone_is_given_no_log_loss_as_logged():
    log = make_log(300, k=4)
    probs = log.select("^p_.*$").to_numpy()
    top = log.select(
        "human", "truth", prediction=pl.Series([f"c{k}" for k in probs.argmax(1)]), confidence=probs.max(1)
    )
    stages = ct.plan(top).to_dict()["reliability"]
    assert [stage["log_loss"] is None for stage in stages] == [True, False, False]
