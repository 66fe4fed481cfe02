"""One number for one thing, and refusals that blame the right cause."""

import polars as pl
import pytest
from logs import LOAN, loans, make_log

import calibrateam as ct
from calibrateam.diagnostics._changes import LogChanges
from calibrateam.evaluation import _validation
from calibrateam.report._cautions import worded

FIGURES = ("review_share", "error", "cost", "gain_over_threshold")


@pytest.mark.parametrize("final", ["threshold", "model", "consult"])
def test_the_headline_is_its_row_even_where_the_folds_chose_otherwise(monkeypatch, final):
    choices = iter(["consult", "threshold", "model", "consult", "delegate", final])
    select = _validation.select
    monkeypatch.setattr(_validation, "select", lambda trial, budgets, _: select(trial, budgets, next(choices)))
    found = ct.plan(make_log(600), 0.2).to_dict()
    for choice in found["by_budget"]:
        row = next(row for row in choice["strategies"] if row["strategy"] == choice["strategy"])
        assert [choice[name] for name in FIGURES] == [row[name] for name in FIGURES]
    choice, nested = found["recommended"], found["recommended"]["cost_as_folds_chose"]
    assert choice["strategy"] == final
    assert nested["estimate"] != choice["cost"]["estimate"]
    assert choice["cost"]["low"] <= nested["low"] < nested["high"] <= choice["cost"]["high"]
    assert any(f"own choice instead gives {nested['estimate']:.1%}" in note for note in found["notes"])
    assert ("thresholding" in found["verdict"]) == (final != "threshold")
    if final != "consult":
        assert choice[f"gain_over_{final}"] == {"estimate": 0, "low": 0, "high": 0}
        cheapest = min(
            (row for row in choice["strategies"] if row["within_budget"]), key=lambda r: r["cost"]["estimate"]
        )
        assert f"In the table, {cheapest['strategy']} comes to" in found["explanation"]


def test_an_unproven_gain_says_how_many_audits_it_needs():
    found = ct.plan(make_log(100, human=2), 0.2, strategy="consult").to_dict()
    assert found["recommended"]["finding"] == "not_proven"
    assert f"about {found['recommended']['more_audits']['over_model']:,} more audits" in found["explanation"]


def test_a_tiny_log_is_blamed_for_a_failed_guarantee_and_not_its_perfect_reviewers():
    found = ct.plan(make_log(24, k=2, model=0.5).with_columns(human="truth"), max_error=0.05).to_dict()
    # 59 flawless items show 5% at 95%, and 17 of these 24 are kept for the test.
    assert found["shortfall"]["fewest_items"] == pytest.approx(59 * 24 / 17, abs=1.5)
    assert "is too small to show" in found["verdict"]
    assert "The log is too small" in found["explanation"]
    assert "better reviewers" not in found["explanation"]


def test_a_missed_floor_is_named_in_the_json():
    log = make_log(1000, k=2, model=0.3, human=0.3)
    found = ct.plan(log, min_recall={"c0": 0.9, "c1": 0.9}).to_dict()
    assert set() < set(found["shortfall"]["missed"]) <= {"recall of c0", "recall of c1"}


@pytest.mark.parametrize("budget", [None, 0.1])
def test_the_page_without_votes_says_that_none_is_reviewed_only_where_that_is_so(budget):
    document = ct.plan(loans(300), budget, costs=LOAN)._document()
    text = next(each for each in document.sections if each.title.startswith("Calibration")).blocks[0].text
    assert ("none is reviewed" in text, "a person decide 10% of items" in text) == (not budget, bool(budget))


def test_a_rate_of_100_percent_among_confident_people_has_an_interval():
    log = make_log(600, k=2, human=5).with_columns(human_confidence=pl.int_range(600) % 2)
    rates = [cell["observed"] for cell in ct.plan(log).to_dict()["stated_confidence"]["cells"] if cell["observed"]]
    assert any(rate["estimate"] in (0, 1) for rate in rates)
    assert all(rate["low"] < rate["high"] for rate in rates)


def test_a_rate_that_stood_still_is_not_said_to_have_changed_beyond_its_scores():
    level, moved = worded(LogChanges("time", "2026-01-13", 0.7, "class", "no", 0.762, after) for after in (0.758, 0.5))
    assert "76.2% to 75.8%, where the scores foretell a clear change" in level
    assert "76.2% to 50.0%, and the scores do not explain it" in moved
