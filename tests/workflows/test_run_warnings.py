import json
import warnings

import numpy as np
import polars as pl
import pytest
from commandline import run
from logs import hide, make_log, unreviewed

import calibrateam as ct

pytestmark = pytest.mark.filterwarnings("error::calibrateam.RunWarning")


def stating(n, seed):
    log = make_log(n, seed=seed)
    noise = np.random.default_rng(seed).integers(30, size=n)
    return log.with_columns(human_confidence=50 + 20 * (log["human"] == log["truth"]).to_numpy() + noise)


@pytest.fixture(scope="module")
def policy():
    return ct.plan(stating(400, 0), 0.2, strategy="consult").policy


def test_a_voided_guarantee_is_warned_of_at_the_callers_line(tmp_path):
    certified, items = ct.plan(make_log(1500, human=3), max_error=0.09), unreviewed(make_log(400, seed=1))
    policy = certified.policy
    assert certified.certified is True
    assert policy.guarantee == {"max_error": 0.09, "min_recall": {}, "confidence": 0.95}
    policy.apply(items)
    for call in (lambda: policy.apply(items, 0.01), lambda: policy.apply_to_file(items, tmp_path / "out.csv", 0.01)):
        with pytest.warns(ct.RunWarning, match="guarantee does not hold") as caught:
            call()
        assert caught[0].filename == __file__


def test_votes_under_an_unknown_name_are_not_passed_over_in_silence(policy):
    items = make_log(50, seed=1).rename({"human": "decision"})
    with pytest.warns(ct.RunWarning, match=r"unused 'decision'. .*'human=decision'"):
        policy.apply(items, 0)
    with pytest.warns(ct.RunWarning, match="unused 'decision'"):
        policy.decide(items.row(0, named=True))


def test_a_second_pass_that_spends_the_budget_again_is_warned_of(policy):
    items = hide(make_log(100, seed=1), "human", np.arange(100) >= 20)
    policy.apply(items, 0)
    with pytest.warns(ct.RunWarning, match="with the 20 made already, 30% of the items"):
        policy.apply(items, 0.1)


def test_a_truth_or_the_models_own_answer_is_not_taken_for_votes(policy):
    items = make_log(50, seed=1).drop("human")
    top = pl.Series(policy.classes).gather(items.select("^p_.*$").to_numpy().argmax(axis=1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        policy.apply(items.with_columns(guess=top, prediction=top.shuffle(0), colour=pl.lit("red")), 0)
    assert not caught


def test_a_plan_names_the_columns_that_may_be_what_it_lacks():
    found = ct.plan(make_log(100).rename({"human": "said", "truth": "checked"}))
    assert "unused 'said', 'checked'. If that is the truth or the votes" in found.warnings[0]
    assert (found.certified, found.policy.guarantee, found.policy.budget) == (None, None, None)


def test_stated_confidence_on_another_scale_is_warned_of(policy):
    items = stating(100, 1)
    policy.apply(items)
    with pytest.warns(ct.RunWarning, match="same scale"):
        policy.apply(items.with_columns(pl.col("human_confidence") / 100))


def test_the_command_says_how_it_read_the_items(policy, tmp_path):
    items = make_log(30, seed=1)
    policy.save(saved := tmp_path / "policy.json")
    unreviewed(items).rename({"item": "task"}).write_csv(scores := tmp_path / "scores.csv")
    items.select(task=pl.col("item").shift(1, fill_value="stray"), human="human").write_csv(votes := tmp_path / "v.csv")
    arguments = ("apply", saved, scores, votes, "--out", tmp_path / "out.csv")
    notes = json.loads(run(*arguments, "--json").out)["notes"]
    assert any("joined on 'task'" in note for note in notes)
    assert any("v.csv" in note and "1 " in note for note in notes)
    assert all(note in run(*arguments).out for note in notes)
