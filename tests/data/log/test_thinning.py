import numpy as np
import polars as pl
import pytest
from logs import hide
from polars.testing import assert_frame_equal

import calibrateam as ct
from calibrateam.data import Wanted, load_table, read_log
from calibrateam.data.log import _joining, _thinning


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(_thinning, "MOST_ROWS", 1000)
    monkeypatch.setattr(_joining, "BATCH_ROWS", 700)


def sample(source, **wanted):
    return load_table(source, "the log", Wanted(**wanted), sample=True)


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=0)


def test_a_log_at_the_limit_is_used_whole(tmp_path):
    (log := ct.simulate(1000)).write_parquet(tmp_path / "log.parquet")
    table = sample(tmp_path / "log.parquet")
    assert_frame_equal(table.frame, log)
    assert not table.notes


def test_whole_items_are_drawn_and_the_same_ones_in_any_order_and_format(tmp_path):
    log = ct.simulate(1500, votes=3)
    shuffled(log).write_csv(tmp_path / "log.csv")
    joined = [log.drop("reviewer", "human").unique(), log.select("item", "reviewer", "human")]
    counts = [sample(each).frame["item"].value_counts().sort("item") for each in (log, tmp_path / "log.csv", joined)]
    assert counts[0]["count"].to_list() == [3] * 333
    assert counts[0].equals(counts[1])
    assert counts[0].equals(counts[2])


def test_whole_clusters_are_drawn_unless_they_are_few():
    log = ct.simulate(4000).with_columns(patient=pl.int_range(4000) % 1000, site=pl.int_range(4000) % 3)
    table = sample(log, cluster="patient")
    assert table.frame["patient"].value_counts()["count"].to_list() == [4] * 250
    assert "by cluster" in table.notes[0]
    assert sample(log, cluster="site").frame.equals(sample(log).frame)


def test_equal_rows_without_ids_are_drawn_one_by_one():
    log = pl.DataFrame({"score": [0.9] * 6000 + [0.2] * 2000, "truth": [1, 1, 1, 0] * 2000})
    drawn = sample(log).frame
    assert len(drawn) == 1000
    assert (drawn["score"] == 0.9).mean() == pytest.approx(0.75, abs=0.05)
    assert drawn.sort(pl.all()).equals(sample(shuffled(log)).frame.sort(pl.all()))


@pytest.mark.parametrize(("column", "chance"), [("truth", "truth_prob"), ("human", "review_prob")])
def test_rare_truths_and_reviews_are_kept_without_bias(monkeypatch, column, chance):
    monkeypatch.setattr(_thinning, "MOST_ROWS", 5000)
    monkeypatch.setattr(_joining, "BATCH_ROWS", 30_000)
    rng, n = np.random.default_rng(0), 100_000
    score = rng.random(n)
    chances = np.where(score < 0.03, 0.6, np.where(score < 0.5, 0.03, 0.004))
    log = pl.DataFrame({"item": np.arange(n), "score": score, column: (rng.random(n) < score) * 1, chance: chances})
    table = sample(hide(log, column, rng.random(n) >= chances))
    drawn, seen = table.frame, table.frame.drop_nulls(column)
    assert "favoured" in table.notes[0]
    assert len(drawn) == pytest.approx(5000, rel=0.06)
    assert len(seen) > 1200  # A plain sample would have about 170.
    assert drawn["score"].mean() == pytest.approx(0.5, abs=0.015)
    assert (1 / seen[chance]).sum() / len(drawn) == pytest.approx(1, abs=0.12)
    assert np.average(seen[column], weights=1 / seen[chance]) == pytest.approx(0.5, abs=0.06)


def test_a_fault_in_a_sample_of_joined_tables_names_its_own_row():
    log = ct.simulate(3000)
    bad = sample(log).frame["item"][-1]
    votes = log.select("item", human=pl.when(pl.col("item") == bad).then(pl.lit("?!")).otherwise("human")).reverse()
    with pytest.raises(ct.InputError, match=rf"table 2 .* row {votes['item'].index_of(bad) + 1}:"):
        read_log(sample([log.drop("human"), votes]), Wanted())


@pytest.mark.parametrize("door", [ct.plan, ct.audit])
def test_the_doors_say_that_they_sampled(door):
    notes = door(ct.simulate(2500, votes=0)).to_dict()["notes"]
    assert any("2,500 rows, so a random sample of 1,000" in note for note in notes)
