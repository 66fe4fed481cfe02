"""plan and apply on public logs."""

import polars as pl
import pytest
from commandline import run

import calibrateam as ct


def test_delegation_follows_the_noise_level(shared):
    log = pl.read_parquet(shared / "data/logs/imagenet16h-all.parquet")
    plan = ct.plan(log, features="noise", cluster="image", strategy="delegate")
    items = log.unique("item", maintain_order=True).drop("human", "reviewer")
    asked = dict(
        items.group_by("noise")
        .agg(pl.col("item").is_in(plan.policy.apply(items).filter(action="ask")["item"].implode()).mean())
        .rows()
    )
    gain = plan.to_dict()["recommended"]["gain_over_threshold"]
    print(asked, gain)
    assert asked[80] > asked[125]
    assert gain["low"] > 0


def test_a_real_log_needs_no_option(shared, tmp_path):
    log = shared / "data/logs/imagenet16h-noise110.parquet"
    assert run("plan", log, "--budget", 0.2, "--out", tmp_path).status == 0
    assert run("apply", tmp_path / "policy.json", log, "--out", tmp_path / "decisions.csv").status == 0
    assert pl.read_csv(tmp_path / "decisions.csv")["action"].to_list() == ["reviewed"] * 1200


def test_assisted_people_do_worse_than_the_score_in_the_card_game(shared):
    plan = ct.plan(shared / "data/logs/card-game.parquet")
    assistance = plan.to_dict()["assistance"]
    assert 1 - assistance["error"]["estimate"] == pytest.approx(0.690, abs=5e-4)
    assert 1 - assistance["rivals"][0]["error"]["estimate"] == pytest.approx(0.731, abs=5e-4)
    assert "do worse than its score alone" in plan.to_dict()["explanation"]
