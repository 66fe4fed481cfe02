"""Deciding is light, and safe after a fork."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import calibrateam as ct

TESTS = Path(__file__).parents[1]


def run(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True, timeout=300).stdout


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.json"
    ct.plan(ct.simulate(400), 0.2, strategy="consult").policy.save(path)
    return path


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
@pytest.mark.parametrize("parent", ["only loads", "decides", "uses polars"])
def test_a_forked_worker_decides_as_its_parent_does(saved, parent):
    answers = json.loads(run(TESTS / "policy_in_a_fork.py", saved, parent))
    child, expected = answers["child"], answers["parent"]
    assert child["decided"] == expected["decided"]
    assert [row["action"] for row in child["decided"][1:3]] == ["reviewed", "reviewed"]
    assert "p_fine" in child["decided"][-1]
    assert child["applied"] == expected["applied"] if parent == "only loads" else "spawn" in child["applied"]


def test_no_saved_policy_imports_what_only_fitting_or_drawing_needs():
    program = """
import sys
from pathlib import Path
from calibrateam.cli import main

for folder in Path(sys.argv[1]).glob("*/*"):
    sys.argv = ["calibrateam", "apply", str(folder / "policy.json"), str(folder / "items.csv"), "--out", "-"]
    try:
        main()
    except SystemExit as end:
        assert not end.code
print(*{name.partition(".")[0] for name in sys.modules})
"""
    *decisions, imported = run("-c", program, TESTS / "promises/policies").splitlines()
    assert len(decisions) > 300
    assert {"sklearn", "lightgbm", "matplotlib", "scipy"}.isdisjoint(imported.split())
