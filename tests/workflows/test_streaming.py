import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from commandline import run
from logs import hide, unreviewed
from polars.testing import assert_frame_equal

import calibrateam as ct
from calibrateam._base.progress import listening
from calibrateam.data.log import _batches

TERMS = [
    {},
    {"budget": 0},
    {"budget": 0.137},
    {"budget": 1},
    {"explore": 0.05},
    {"budget": 0.2, "explore": 0.05},
    {"budget": 0.1, "explore": 0.1},
    {"budget": 1, "explore": 0.9},
    {"budget": 0.3, "explore": 0, "max_reviews": 3},
    {"audit": 0.1, "keep": "p_spam"},
    {"budget": 0.2, "explore": 0.03, "audit": 0.1},
]


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(_batches, "BATCH_ROWS", 130)


@pytest.fixture(scope="module")
def policy():
    return ct.plan(ct.simulate(1000, votes=2), 0.2, features="kind", strategy="consult").policy


def shuffled_votes():
    """A third of the items have two votes, in rows that lie anywhere."""
    log = ct.simulate(300, votes=2, seed=1).drop("truth")
    return hide(log, "human", np.arange(600) // 2 % 3 > 0).sample(fraction=1, shuffle=True, seed=0)


def tied():
    return unreviewed(ct.simulate(6, seed=2)).sample(500, with_replacement=True, seed=0).drop("item")


ITEMS = {
    "apart": shuffled_votes,
    "adjacent": lambda: shuffled_votes().sort("item"),
    "tied": lambda: tied().with_columns(item=pl.int_range(500).reverse() * 7),
    "no ids": tied,
}


@pytest.mark.parametrize("terms", TERMS, ids=str)
@pytest.mark.parametrize("kind", ITEMS)
def test_the_file_is_the_table_that_apply_returns(policy, tmp_path, kind, terms):
    items = ITEMS[kind]()
    items.write_parquet(tmp_path / "items.parquet")
    counts = policy.apply_to_file(tmp_path / "items.parquet", tmp_path / "out.parquet", **terms)
    expected = policy.apply(items, **terms)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), expected, rel_tol=1e-12, abs_tol=1e-14)
    actions = expected["action"].to_list()
    assert counts.pop("audit", None) == (expected["audit"].sum() if "audit" in terms else None)
    assert counts == {"items": len(expected)} | {name: actions.count(name) for name in ("auto", "ask", "reviewed")}


def test_a_budget_is_exact_where_it_cuts_through_ties_and_progress_is_told(policy, tmp_path):
    stages = set()
    with listening(lambda stage, *_: stages.add(stage)):
        counts = policy.apply_to_file(tied(), tmp_path / "out.csv", 0.05)
    assert counts["ask"] == 25
    assert {"Deciding", "Settling ties", "Writing"} <= stages


def test_a_category_that_looks_like_a_number_in_one_batch_stays_text(policy, tmp_path):
    items = unreviewed(ct.simulate(300)).with_columns(kind=pl.Series(["007"] * 200 + ["text"] * 100))
    policy.apply_to_file(items, tmp_path / "out.parquet", explore=0.1)
    assert pl.read_parquet(tmp_path / "out.parquet")["kind"].equals(items["kind"])


def test_joined_files_and_a_roster_give_what_apply_gives(policy, tmp_path):
    log = shuffled_votes()
    tables = [unreviewed(log).unique(maintain_order=True), log.select("item", "reviewer", "human").drop_nulls()]
    for roster in (None, pl.DataFrame({"reviewer": ["simulated-01", "new"], "capacity": [9, 5]})):
        policy.apply_to_file(tables, tmp_path / "out.parquet", 0.1, roster=roster)
        assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), policy.apply(tables, 0.1, roster=roster))


def test_the_command_streams_csv_and_a_late_fault_leaves_the_old_output(policy, tmp_path):
    items, out = shuffled_votes().sort("item"), tmp_path / "out.csv"
    policy.save(tmp_path / "policy.json")
    items.write_csv(tmp_path / "items.csv")
    command = ("apply", tmp_path / "policy.json", tmp_path / "items.csv", "--budget", "10%")
    assert json.loads(run(*command, "--out", out, "--json").out)["ask"] == 30
    assert_frame_equal(pl.read_csv(out), policy.apply(items, 0.1))
    assert run(*command).out == (before := out.read_text())

    hide(items, "p_spam", np.arange(600) == 590).write_csv(tmp_path / "items.csv")
    failed = run(*command, "--out", out)
    assert failed.status == 2
    assert "row 592" in failed.err
    assert run(*command).out == ""
    assert out.read_text() == before
    assert {path.name for path in tmp_path.iterdir()} == {"policy.json", "items.csv", "out.csv"}


def test_rows_of_one_item_that_disagree_are_refused_however_far_apart(policy, tmp_path):
    items = unreviewed(ct.simulate(400))
    items[399, "item"] = items[0, "item"]
    with pytest.raises(ct.InputError, match=r"row 400.*another in row 1 "):
        policy.apply_to_file(items, tmp_path / "out.csv")


def test_an_input_is_not_overwritten(policy, tmp_path):
    tied().write_csv(path := tmp_path / "items.csv")
    with pytest.raises(ct.InputError, match="overwrite an input"):
        policy.apply_to_file(path, path)


def test_the_core_does_not_import_dask_and_the_option_names_the_extra():
    code = (
        "import sys; sys.modules['dask'] = sys.modules['distributed'] = None\n"
        "import calibrateam as ct, calibrateam.workflows._streaming; from calibrateam.cli import main\n"
        "ct.estimate(ct.simulate(100)); main(['estimate', 'items', '--dask', ''])"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "calibrateam[dask]" in result.stderr
