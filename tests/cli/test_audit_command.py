import json

import pytest
from audit_logs import scored
from commandline import run
from logs import make_log

import calibrateam as ct


@pytest.fixture
def log(tmp_path):
    scored(600, shift=2).rename({"truth": "checked"}).write_csv(tmp_path / "log.csv")
    return tmp_path / "log.csv"


def test_it_prints_the_verdict_and_writes_both_files(log, tmp_path):
    done = run("audit", log, "--by", "group", "--columns", "truth=checked", "--out", tmp_path / "out")
    saved = json.loads((tmp_path / "out/audit.json").read_text())
    assert done.status == 0
    assert saved == ct.audit(log, by="group", columns={"truth": "checked"}).to_dict()
    assert saved["verdict"] in " ".join(done.out.split())
    assert "group = g0" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_json_and_config(log, tmp_path):
    (tmp_path / "options.toml").write_text('budget = 0.2\n[audit]\nby = ["group"]\ncolumns = {truth = "checked"}\n')
    printed = json.loads(run("audit", log, "--config", tmp_path / "options.toml", "--json").out)
    assert [each["by"] for each in printed["calibration"]["groupings"]] == ["group"]


def test_a_saved_policy(tmp_path):
    ct.plan(make_log(200), 0.2).policy.save(tmp_path / "policy.json")
    make_log(200, seed=1).write_parquet(tmp_path / "log.parquet")
    done = run("audit", tmp_path / "log.parquet", "--policy", tmp_path / "policy.json", "--json")
    assert json.loads(done.out)["subject"] == "team"


def test_bad_input_writes_nothing(log, tmp_path):
    done = run("audit", log, "--out", tmp_path / "out")
    assert (done.status, done.out) == (2, "")
    assert "--columns truth=NAME" in done.err
    assert not (tmp_path / "out").exists()
