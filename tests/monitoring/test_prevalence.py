import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit

import calibrateam as ct
from calibrateam.data.log import _batches
from calibrateam.monitoring import _prevalence


def posts(n, seed=0):
    """Scores that understate class 1, and votes that are 95% right."""
    rng = np.random.default_rng(seed)
    odds = rng.normal(-1, 1.5, n)
    truth = (rng.random(n) < expit(odds + 1)) * 1
    return pl.DataFrame({"score": expit(odds), "truth": truth, "human": truth ^ (rng.random(n) < 0.05)})


def first_truths(log, n):
    return log.with_columns(pl.when(pl.int_range(pl.len()) < n).then("truth"))


def share(items, **options):
    return ct.estimate(items, **options).prevalence.filter(pl.col("class") == "1").row(0, named=True)


def width(found):
    return found["high"] - found["low"]


def test_without_its_penalty_it_is_ppi_pys_estimate(monkeypatch):
    ppi = pytest.importorskip("ppi_py")
    monkeypatch.setattr(_prevalence, "_PRIOR_ITEMS", 0)
    log = posts(20_000).drop("human")
    y, f = log["truth"].to_numpy() * 1.0, log["score"].to_numpy()
    found, tuning = share(first_truths(log, 400)), np.polyfit(f[:400], y[:400], 1)[0] / (1 + 400 / 19_600)
    low, high = (end.item() for end in ppi.ppi_mean_ci(y[:400], f[:400], f[400:], alpha=0.05, lam=tuning))
    assert found["estimate"] == pytest.approx((low + high) / 2, abs=1e-6)
    assert width(found) == pytest.approx(high - low, rel=0.03)


def test_truths_remove_the_bias_of_the_scores_and_votes_narrow_the_interval():
    log = posts(4000)
    real, plain, voted = log["truth"].mean(), *(share(first_truths(x, 300)) for x in (log.drop("human"), log))
    assert plain["label_free_high"] < plain["low"] < real < plain["high"]
    assert voted["low"] < real < voted["high"]
    assert width(voted) < 0.7 * width(plain)


def test_without_truths_it_rests_on_calibration_and_with_all_it_is_counted():
    log = posts(500)
    result, counted = ct.estimate(log.drop("truth")), share(log)
    rows = result.by_class.filter(metric="prevalence")
    assert rows["basis"].to_list() == ["label-free"] * 2
    assert rows["estimate"][1] == pytest.approx(log["score"].mean())
    assert "if the scores are calibrated" in result.to_dict()["explanation"]
    assert [counted[name] for name in ("low", "high", "realised")] == pytest.approx([log["truth"].mean()] * 3)


def test_the_truths_needed_give_about_the_wanted_width():
    log = posts(10_000).drop("human")
    needed = share(first_truths(log, 300), width=0.04)["truths_needed"]
    assert width(share(first_truths(log, needed))) == pytest.approx(0.04, rel=0.1)
    with pytest.raises(ct.InputError, match="width is 0"):
        ct.estimate(log, width=0)


def test_truths_drawn_from_the_reviews_are_weighted_by_both_chances():
    log, rng = posts(6000), np.random.default_rng(1)
    chance = np.where(log["score"] > 0.5, 1, 0.15)
    asked = pl.Series(rng.random(6000) < chance)
    audited = asked & pl.Series(rng.random(6000) < 0.5)
    items = log.with_columns(pl.when(asked).then("human"), pl.when(audited).then("truth"), truth_prob=0.5 * asked)
    found, blind = share(items.with_columns(review_prob=chance)), share(items)
    assert found["low"] < log["truth"].mean() < found["high"] < found["low"] + 0.12
    assert width(blind) > 1 - asked.mean()


def test_copies_in_a_cluster_do_not_narrow_the_interval():
    log = first_truths(posts(1000).drop("human"), 150).with_row_index("author")
    assert width(share(pl.concat([log] * 5), cluster="author")) == pytest.approx(width(share(log)), rel=0.2)


def test_a_group_in_any_batches_gets_the_figures_of_its_own_table(monkeypatch):
    log = first_truths(posts(600), 90).with_columns(site=pl.int_range(600) % 3, author=pl.int_range(600) // 6)
    whole = ct.estimate(log, chunk=300, by="site", cluster="author").prevalence
    alone = share(log.filter(site=1), cluster="author")
    by_site = ct.estimate(log, by="site", cluster="author").prevalence
    found = by_site.filter(pl.col("class") == "1", group="1").row(0, named=True)
    assert (found["estimate"], found["low"]) == pytest.approx((alone["estimate"], alone["low"]))
    assert whole.filter(pl.col("class") == "1").drop_nulls("chunk")["basis"].to_list() == ["corrected", "label-free"]
    monkeypatch.setattr(_batches, "BATCH_ROWS", 83)
    assert_frame_equal(ct.estimate(log, chunk=300, by="site", cluster="author").prevalence, whole)


def test_a_few_truths_that_put_a_share_far_from_the_scores_are_pointed_out():
    """Undecided scores are right half the time whatever the truth, so the error shows nothing."""
    rng = np.random.default_rng(0)

    def warned(share_in_the_west):
        west = np.arange(1000) % 5 == 0
        truth = (rng.random(1000) < np.where(west, share_in_the_west, 0.5)) * 1
        log = pl.DataFrame({"score": rng.uniform(0.45, 0.55, 1000), "truth": truth, "west": west})
        return [each for each in ct.estimate(first_truths(log, 150), by="west").warnings if "put the share" in each]

    [warning] = warned(0.99)
    assert "share of '1'" in warning
    assert "for west = true" in warning.lower()
    assert sum(bool(warned(0.5)) for _ in range(40)) <= 1
