"""A plan is for the latest version of the model, and apply notices another."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from evidence import is_wrong, relabelled, world
from logs import unreviewed

import calibrateam as ct
from calibrateam._base.remarks import collecting
from calibrateam.data import Wanted, load_table, read_current
from calibrateam.data.log import _batches
from calibrateam.evaluation._inputs import observations_of


def version(log, name, month):
    return log.with_columns(model_version=pl.lit(name), day=date(2026, month, 1))


@pytest.fixture(scope="module")
def old():
    """Only here is there a reviewer who is little better than a guess."""
    weak = world(500, 3, bias=6, accuracy=0.4).with_columns(reviewer=pl.lit("weak"))
    return version(pl.concat([world(1500, 1, bias=6), weak]), "z-old", 1)


@pytest.fixture(scope="module")
def new():
    return version(world(500, 2), "new", 2)


@pytest.fixture(scope="module")
def plan(old, new):
    return ct.plan(pl.concat([new, old]), 0.2, time="day")


def warnings_of(run):
    with collecting() as remarks:
        run()
    return " ".join(remarks.warnings)


def test_the_scores_and_figures_are_the_current_versions(plan):
    fresh = world(4000, 4)
    assert plan.to_dict()["counts"]["n_items"] == 500
    assert "version 'new'" in " ".join(plan.notes)
    assert (plan.policy.apply(unreviewed(fresh))["label"] != fresh["truth"]).mean() < is_wrong(fresh).mean() + 0.01


def test_old_votes_still_teach_about_the_reviewers(plan):
    item = {"p_c0": 0.7, "p_c1": 0.2, "p_c2": 0.1, "human": "c1"}
    weak, usual = (plan.policy.decide(item | {"reviewer": name})["p_c1"] for name in ("weak", "r1"))
    assert weak < 0.5 < usual


def test_old_votes_leave_with_their_clusters(old, new):
    wanted = Wanted(cluster="author")
    both = pl.concat([new, old]).with_columns(author=pl.int_range(pl.len()) % 50)
    observations = observations_of(read_current(load_table(both, "the log", wanted), wanted, "day"))
    kept = observations[observations.clusters < 10]
    assert (len(observations.earlier.y), len(kept.earlier.y)) == (2000, 400)
    assert (kept.earlier.folds(kept.clusters, kept.clusters % 4) == kept.earlier.clusters % 4).all()


def test_an_item_that_two_versions_scored_counts_once(new):
    rescored = version(world(500, 2, bias=6), "old", 1)
    log = read_current(load_table(pl.concat([rescored, new]), "the log", Wanted()), Wanted(), "day")
    assert (len(log), len(log.votes), log.earlier) == (500, 500, ())


def test_without_times_numbered_versions_go_by_number_and_others_get_a_caution(old, new):
    both = pl.concat([old.head(200), new.head(200)])
    assert any("several versions" in text and "--time" in text for text in ct.plan(both).warnings)
    numbered = load_table(relabelled(both, "model_version", {"z-old": "v9", "new": "v10"}), "the log", Wanted())
    log = read_current(numbered, Wanted(), None)
    assert log.model_versions == ("v10",)
    assert "taken to be so for its number" in log.notes[0]


def test_it_asks_where_the_current_version_cannot_be_told(old, new):
    both = pl.concat([old, new])
    with pytest.raises(ct.InputError, match="ran over the same times"):
        ct.plan(both.with_columns(day=date(2026, 1, 1)), time="day")
    with pytest.raises(ct.InputError, match="latest items have no version"):
        ct.plan(
            pl.concat([old, version(world(9, 5), "mid", 1), relabelled(new, "model_version", {"new": ""})]), time="day"
        )
    assert "several versions" in " ".join(ct.audit(both.drop("human")).warnings)


def test_decide_warns_when_the_model_is_swapped_midway(plan, new):
    item = new.drop("human", "reviewer", "truth").row(0, named=True)
    with collecting() as remarks:
        plan.policy.decide(item)
        assert not remarks.warnings
        plan.policy.decide(item | {"model_version": "newer"})
    assert "'newer'" in remarks.warnings[0]


def test_apply_warns_of_another_version_and_carries_it_into_the_next_log(plan, old, new):
    assert "version 'z-old'" in warnings_of(lambda: plan.policy.apply(unreviewed(old)[:5]))
    assert not warnings_of(lambda: plan.policy.apply(unreviewed(new), 0.2))
    assert set(plan.policy.apply(unreviewed(new), explore=0.05)["model_version"]) == {"new"}


def test_apply_warns_of_other_scores_but_not_of_small_or_reviewed_batches(plan):
    def warns(items):
        return "unlike the plan's" in warnings_of(lambda: plan.policy.apply(items, 0.2))

    assert warns(unreviewed(world(1000, 5, sharpness=3)))
    assert warns(unreviewed(world(1000, 5, prior=(0.05, 0.1, 0.85))))
    assert not any(warns(unreviewed(world(n, n))) for n in (1, 10, 100, 150, 3000))
    log = world(2000, 5)
    assert not warns(log.filter(log.select("^p_.*$").to_numpy().max(axis=1) < 0.8))


@pytest.mark.parametrize("sharpness", [1, 3])
def test_a_stream_is_judged_whole_however_it_is_sorted(plan, monkeypatch, tmp_path, sharpness):
    monkeypatch.setattr(_batches, "BATCH_ROWS", 300)
    items = unreviewed(world(1500, 6, sharpness=sharpness))
    items[np.argsort(items["p_c0"].to_numpy())].write_csv(tmp_path / "items.csv")
    streamed = warnings_of(lambda: plan.policy.apply_to_file(tmp_path / "items.csv", tmp_path / "out.csv", 0.2))
    assert streamed == warnings_of(lambda: plan.policy.apply(items, 0.2))
    assert ("unlike the plan's" in streamed) == (sharpness == 3)
