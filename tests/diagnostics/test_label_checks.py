"""Swapped labels, reviewers who are mostly wrong, a model that saw its labels, and a log that changes."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from evidence import audited, memorised, rank, relabelled, world
from logs import hide

import calibrateam as ct
from calibrateam.data import Wanted, load_table, read_log
from calibrateam.workflows._evidence import usable_evidence

SWAP = {"c0": "c1", "c1": "c0"}


def said(log, time=None):
    read = read_log(load_table(log, "the log", Wanted()), Wanted())
    return " ".join(usable_evidence(read, time, for_guarantee=False)[1])


@pytest.fixture(scope="module")
def log():
    return world(2000)


@pytest.mark.parametrize("options", [{}, {"sharpness": 0.3}, {"sharpness": 3, "bias": 2}, {"accuracy": 0.34}])
def test_a_sound_log_gets_no_caution_in_any_order(options):
    log = world(2000, **options)
    for rows in (log, log.sort("truth"), log.sort("p_c0"), audited(log, 0.1)):
        assert not said(rows)


def test_the_source_of_a_swap_is_named(log):
    assert "swapped in the votes: where the truth is 'c0', most votes say 'c1'" in said(relabelled(log, "human", SWAP))
    assert "swapped in the truth:" in said(relabelled(log, "truth", SWAP))
    assert "swapped in the scores:" in said(log.rename({"p_c0": "p_c1", "p_c1": "p_c0"}))
    assert "swapped in the votes or scores:" in said(relabelled(log, "human", SWAP).drop("truth"))
    assert "'c2', most votes say 'c0'" in said(relabelled(log, "human", {"c0": "c1", "c1": "c2", "c2": "c0"}))


def test_a_reviewer_who_is_mostly_wrong_is_named(log):
    wrong = relabelled(log, "human", {"c0": "c1", "c1": "c2", "c2": "c0"}, pl.col("reviewer") == "r3")
    assert "matches the truth hardly ever, or less often than a guess would: 'r3'" in ct.plan(wrong[:500]).warnings[0]
    assert "confident answers hardly ever, or less often than a guess would: 'r3'" in said(wrong.drop("truth"))


def test_a_model_that_was_trained_on_the_log_is_suspected(log):
    assert "trained on these truths" in " ".join(ct.audit(memorised(log, "truth").drop("human")).warnings)
    assert "trained on these votes" in said(audited(memorised(hide(log, "human", rank(log) > 0.3), "human"), 0.2))


@pytest.fixture(scope="module")
def changed(log):
    days = [date(2026, 1, 1) + timedelta(row // 100) for row in range(len(log))]
    return pl.concat([world(2000, bias=6)[:1200], log[1200:]]).with_columns(day=pl.Series(days))


def test_a_change_is_located_by_the_time_the_ids_or_the_rows(changed):
    shuffled = changed.sample(fraction=1, shuffle=True, seed=0)
    assert "changes midway, on 2026-01-13, after 60%" in ct.plan(shuffled.drop("human"), time="day").warnings[0]
    assert "changes midway, at the id 's0-1" in said(shuffled)
    assert said(shuffled) == said(changed)
    assert "changes midway, at row 1" in said(changed.drop("item"))
    assert not said(shuffled.drop("item"))


def test_a_log_that_is_sorted_by_the_groups_of_an_audit_has_no_change(changed):
    log = changed.drop("human").with_columns(ward=pl.int_range(pl.len()) < 1200, bed=pl.int_range(pl.len()) % 2)
    assert [any("midway" in each for each in ct.audit(log, by=by).warnings) for by in ("ward", "bed")] == [False, True]


def test_a_change_in_the_reviewers_is_told_from_one_in_the_model(log):
    tired = pl.concat([log[:1000], world(2000, accuracy=0.65)[1000:]])
    assert "the reviewers' wrong answers go from 1" in said(tired)


def test_whole_clusters_that_differ_are_no_change():
    rng = np.random.default_rng(0)
    log = pl.concat(
        world(100, seed, bias=6 * (rng.random() < 0.5) * (seed > 4)).with_columns(site=seed) for seed in range(12)
    )
    assert "changes midway" not in " ".join(ct.plan(log.drop("human"), cluster="site").warnings)
