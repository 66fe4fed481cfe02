import runpy
from pathlib import Path

import pytest


def test_two_real_models_are_planned_and_run_as_a_cascade(tmp_path, capsys):
    pytest.importorskip("transformers")
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "cascade.py"))
    try:
        new, plan, decided = example["main"](tmp_path)
    except OSError as error:
        pytest.skip(f"the models cannot be fetched: {error}")

    alone = {row["source"]: row for row in plan.summary.filter(strategy="alone").to_dicts()}
    own = plan.summary.row(0, named=True)
    assert all(0.02 < alone[name]["error"] < 0.35 for name in ("distilbert", "flan"))
    assert own["error"] < min(alone["distilbert"]["error"], alone["flan"]["error"])
    assert own["spend"] < alone["human"]["spend"] * 0.6

    assert decided["item"].equals(new["item"])
    assert set(decided["source"].drop_nulls()) == {"human"}
    settled = decided["action"] == "auto"
    assert 0.4 < settled.mean() < 1
    assert (decided["label"] != new["truth"]).filter(settled).mean() < alone["distilbert"]["error"]
    assert (tmp_path / "policy.json").exists()
    assert "simulated reviewers and made-up prices" in capsys.readouterr().out
