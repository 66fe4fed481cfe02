import json

import polars as pl
import pytest
from commandline import run

import calibrateam as ct


@pytest.fixture
def items(tmp_path):
    """Chunks of 100 are expected to be right on 90% and on 70%."""
    pl.DataFrame({"score": [0.9] * 100 + [0.3] * 100}).write_csv(tmp_path / "items.csv")
    return tmp_path / "items.csv"


def test_it_prints_the_verdict_and_writes_both_files(tmp_path):
    new, log = tmp_path / "new.csv", tmp_path / "log.parquet"
    ct.simulate(300, seed=1).drop("truth").write_csv(new)
    ct.simulate(300).write_parquet(log)
    done = run("estimate", new, "--reference", log, "--by", "kind", "--chunk", 100, "--out", tmp_path / "out")
    saved = json.loads((tmp_path / "out/estimate.json").read_text())
    assert done.status == 0
    assert saved == ct.estimate(new, log, 100, by="kind").to_dict()
    assert saved["verdict"] in " ".join(done.out.split())
    assert "Wrong answers by kind" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--fail-below 0.75", 0),
        ("--fail-below 0.75 --chunk 100", 1),
        ("--fail-below 70% --chunk 100", 0),
        ("--fail-above 0.25 --chunk 100", 1),
        ("--fail-above 0.35 --fail-below recall=0.7", 0),
        ("--fail-above 0.35 --fail-below recall=0.8", 1),
        ("--fail-above precision=0.8 --chunk 100", 1),
        ("--fail-below 75", 2),
        ("--fail-below nan", 2),
        ("--fail-below luck=0.5", 2),
        ("--fail-above cost=3", 2),
        ("--fail-above review_share=0.1", 2),
    ],
)
def test_exit_status(items, options, status):
    done = run("estimate", items, *options.split())
    assert done.status == status
    assert done.err.partition(":")[0] == ["", "Failed", "Error"][status]


def test_a_failure_still_saves_and_keeps_the_json_clean(items, tmp_path):
    (tmp_path / "job.toml").write_text("[estimate]\nchunk = 100\nfail-below = {accuracy = 0.8}\n")
    done = run("estimate", items, "--config", tmp_path / "job.toml", "--json", "--out", tmp_path / "out")
    assert done.status == 1
    assert json.loads(done.out) == json.loads((tmp_path / "out/estimate.json").read_text())
    assert done.err.strip() == "Failed: accuracy is below 80.0% in 1 of 2 chunks, and reaches 70.0% (rows 101 to 200)."
    assert json.loads(done.out)["warnings"][0] == done.err.strip()


@pytest.mark.parametrize("options", [["--by", "nothing"], ["--fail-above", "cost=3"]])
def test_bad_input_writes_nothing(items, tmp_path, options):
    done = run("estimate", items, *options, "--out", tmp_path / "out")
    assert (done.status, done.out, (tmp_path / "out").exists()) == (2, "", False)
