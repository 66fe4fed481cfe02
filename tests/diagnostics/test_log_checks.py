"""Logs with a known fault get the caution for it, and sound ones get none."""

import numpy as np
import polars as pl
import pytest
from clinics import make_clinic
from logs import LOAN, hide, loans, make_log

import calibrateam as ct


def said(plan):
    return " ".join(plan.warnings)


@pytest.fixture(scope="module")
def log():
    return make_log(5000, shared=0.7)


@pytest.fixture(scope="module")
def draws():
    return np.random.default_rng(0).random(5000)


def test_a_truth_made_from_the_votes_is_flagged():
    log = make_log(400, k=2, votes=3)
    assert not ct.plan(log).to_dict()["warnings"]
    assert "votes' own majority" in said(ct.plan(log.with_columns(truth=pl.col("human").mode().first().over("item"))))
    assert "looks copied" in said(ct.plan(make_log(400).with_columns(truth="human")))


def test_repeated_rows_without_ids_are_flagged():
    assert "repeated votes" in said(ct.plan(make_log(200, votes=3).drop("item")))


def test_reviews_prompted_by_mistakes_are_flagged(log, draws):
    wrong = pl.Series([f"c{k}" for k in log.select("^p_.*$").to_numpy().argmax(axis=1)]) != log["truth"]
    assert "prompted by something that is not in the log" in said(
        ct.plan(hide(log, "human", draws > np.where(wrong, 0.8, 0.2)))
    )


def test_chances_that_do_not_add_up_are_flagged(log, draws):
    assert "stand for 2," in said(ct.plan(hide(log, "human", draws > 0.25).with_columns(review_prob=0.5)))


def test_second_votes_that_were_sought_on_dissent_are_flagged():
    log = make_log(1500, votes=3).with_columns(turn=pl.int_range(pl.len()).over("item"))
    top = pl.Series([f"c{k}" for k in log.select("^p_.*$").to_numpy().argmax(axis=1)])
    first = pl.col("turn") == 0
    by_dissent = log.with_columns(top=top).filter(first | (pl.col("human") != pl.col("top")).first().over("item"))
    assert "only each item's first vote" in said(ct.plan(by_dissent))
    with pytest.raises(ct.InputError, match="only each item's first vote"):
        ct.plan(by_dissent, max_error=0.2)
    assert "first vote" not in said(ct.plan(log.filter(first | (pl.max_horizontal("^p_.*$") < 0.95))))


def test_stray_answers_and_wordy_confidences_of_a_language_model():
    log = make_log(300).with_columns(prediction="human", confidence=0.9).drop("^p_.*$")
    stray = log.with_columns(log["prediction"].clone().scatter(7, "I cannot say"))
    assert any("'I cannot say'" in warning and "row 8" in warning for warning in ct.plan(stray).to_dict()["warnings"])
    with pytest.raises(ct.InputError, match="confidences are words: 'high'"):
        ct.plan(log.with_columns(confidence=pl.lit("high")))


def test_truth_for_accepted_applicants_only_is_flagged():
    hopeful = loans(6000, shift=-1.5)
    found = ct.plan(hide(hopeful, "truth", hopeful["p_defaults"] > 0.2), costs=LOAN)
    assert "none has a truth" in found.to_dict()["warnings"][0]


def test_class_names_in_an_unused_column_are_pointed_out():
    log = make_log(300).rename({"human": "second_look"})
    assert "unused 'second_look'. If that is the votes, say so with --columns human=NAME" in said(ct.plan(log))
    assert not ct.plan(log, columns={"human": "second_look"}).warnings


def test_reviewers_who_echo_the_model_are_suspected_where_no_truth_can_tell():
    log = make_log(600, votes=2, model=1, sharpness=1).drop("truth")
    top = pl.Series([f"c{k}" for k in log.select("^p_.*$").to_numpy().argmax(axis=1)])
    assert "far too good" in said(ct.plan(log.with_columns(human=top)))


def test_thin_reviews_are_counted():
    plan = ct.plan(hide(make_log(800), "human", np.arange(800) % 10 > 0).with_columns(review_prob=0.1))
    assert "For 100% of the items, only 80 reviews stand for all" in said(plan)
    assert "Only 80 items have both a review and a truth" in said(plan)


def test_a_truth_of_one_class_alone_is_flagged():
    assert "Every known truth is 'repays'" in said(ct.plan(loans(300).filter(truth="repays")))


def test_a_guarantee_says_what_it_had_to_count_as_wrong():
    rows, clinic = np.arange(1000), make_clinic(1000).drop("patient")
    plan = ct.plan(hide(hide(clinic, "truth", rows < 3), "human", rows >= 993), max_error=0.2)
    assert "3 items have no truth" in said(plan)
    assert "7 items have no review" in said(plan)


def test_a_person_is_assumed_right_only_where_the_certified_rule_asks_one():
    log = make_log(1000).drop("human")
    strict, loose = (ct.plan(log, max_error=bound) for bound in (0.05, 0.5))
    assert said(strict).count("assumed to be right") == 1
    assert not loose.warnings
