"""What a plan says of its reviewers: their accuracy, their stated confidence, and their reliance on the model."""

import numpy as np
import polars as pl
import pytest
from logs import hide, make_log, specialists
from scipy.special import expit

import calibrateam as ct
from calibrateam.teaming._skills import skills


def test_the_table_of_reviewers_finds_skill_and_blind_spots():
    staffed = ct.plan(specialists(2500, 0))
    table = ct.plan(ct.simulate(2500, votes=2)).reviewers
    assert np.corrcoef(table["reviewer"].str.slice(-2).cast(int), table["accuracy"])[0, 1] > 0.9
    assert table["accuracy"].std() < table["observed_accuracy"].std()
    spots = {each["reviewer"]: {c["truth"] for c in each["confusions"]} for each in staffed.to_dict()["reviewers"]}
    assert spots["ex0"] <= {"c2", "c3"}
    assert spots["ex2"] <= {"c0", "c1"}
    assert "Takes &#39;c" in staffed.to_html()
    assert ct.plan(make_log(50)).reviewers.is_empty()


def test_skill_intervals_cover_and_allow_for_hard_items():
    rng = np.random.default_rng(0)
    effect, who = rng.normal(0, 0.6, 400), np.repeat(np.arange(400), rng.integers(3, 80, 400))
    odds = rng.normal(1.5, 0.7, len(who)) - 1.5 * (who % 2)
    hit = (rng.random(len(who)) < expit(odds + effect[who])) * 1.0
    low, middle, high = skills(who, hit, odds, np.ones(len(who)), 400).T
    real = expit(odds + effect[:, None]).mean(axis=1)
    assert 0.92 < ((low < real) & (real < high)).mean() < 0.98
    assert middle[::2].mean() == pytest.approx(middle[1::2].mean(), abs=0.025)


def with_confidence(n, seed):
    """A simulated human who knows their own evidence, and overstates it."""
    log = make_log(n, k=2, seed=seed, sharpness=1)
    evidence = 2.4 * (1.2 * np.where(log["truth"] == "c1", 1, -1) + np.random.default_rng(seed + 50).standard_normal(n))
    best = expit(np.log(log["p_c1"] / log["p_c0"]).to_numpy() + evidence)
    return log.with_columns(human=pl.Series(np.where(evidence > 0, "c1", "c0")), human_p_c1=expit(1.5 * evidence)), best


def test_stated_confidence_is_recalibrated_and_used():
    (log, _), (future, best) = with_confidence(4000, 0), with_confidence(10_000, 1)
    plan = ct.plan(log)
    stated, bare = (
        np.abs(plan.policy.apply(each)["p_c1"].to_numpy() - best).mean() for each in (future, future.drop("human_p_c1"))
    )
    assert stated < 0.4 * bare
    figures = plan.to_dict()["stated_confidence"]
    assert figures["log_loss_gain"]["low"] > 0
    assert figures["gap_after"]["estimate"] < figures["gap_before"]["low"] / 3
    assert figures["misalignment"]["low"] == 0


def test_a_score_that_is_not_aligned_with_peoples_confidence():
    rng = np.random.default_rng(0)
    sure, high = rng.random((2, 6000)) < 0.5
    rate = np.where(high, np.where(sure, 0.55, 0.85), np.where(sure, 0.8, 0.4))
    log = pl.DataFrame(
        {
            "score": np.where(high, 0.7, 0.6),
            "human": 1,
            "human_confidence": sure + 1,
            "truth": (rng.random(6000) < rate) * 1,
        }
    )
    found = ct.plan(log).to_dict()["stated_confidence"]["misalignment"]
    assert 0.2 < found["low"] < 0.3 < found["high"]


@pytest.mark.parametrize(("k", "against", "towards"), [(2, "Says c0", "Says c1"), (3, "Disagrees", "Agrees")])
def test_views_run_from_firmly_against_to_firmly_for(k, against, towards):
    log = make_log(600, k=k).with_columns(human_confidence=np.where(np.arange(600) % 2, 0.9, 0.6))
    cells = pl.DataFrame(ct.plan(log).to_dict()["stated_confidence"]["cells"])
    counts = dict(cells.group_by("person", maintain_order=True).agg(pl.sum("n_votes")).rows())
    event = "c1" if k == 2 else pl.Series([f"c{j}" for j in log.select("^p_.*$").to_numpy().argmax(axis=1)])
    agrees, sure = log["human"] == event, log["human_confidence"] > 0.7
    assert list(counts.items()) == [
        (f"{against}, confidence 0.90 or more", (~agrees & sure).sum()),
        (f"{against}, confidence below 0.90", (~agrees & ~sure).sum()),
        (f"{towards}, confidence below 0.90", (agrees & ~sure).sum()),
        (f"{towards}, confidence 0.90 or more", (agrees & sure).sum()),
    ]


def test_assistance_is_compared_and_reliance_measured():
    log = make_log(3000)
    advice = pl.Series([f"c{k}" for k in log.select("^p_.*$").to_numpy().argmax(axis=1)])
    log = log.with_columns(
        assisted=advice.zip_with(pl.Series(np.random.default_rng(0).random(3000) < 0.3), log["human"])
    )
    plan = ct.plan(log)
    assert plan.summary.row(-1, named=True)["error"] == pytest.approx((log["assisted"] != log["truth"]).mean())
    figures = plan.to_dict()["assistance"]
    assert figures["over_reliance"]["rate"]["low"] < 0.3 < figures["over_reliance"]["rate"]["high"]
    assert figures["under_reliance"]["rate"]["low"] < 0.7 < figures["under_reliance"]["rate"]["high"]
    assert plan.policy == ct.plan(log.drop("assisted")).policy
    assert "not independent evidence" in ct.plan(log.drop("human")).to_dict()["warnings"][0]


def test_assistance_on_part_of_a_log_counts_only_what_was_seen():
    log, rows = make_log(1500, votes=1).with_columns(assisted="truth"), np.arange(1500)
    plan = ct.plan(hide(hide(log, "human", rows % 5 > 0), "assisted", rows % 5 > 0))
    rivals = {rival["name"]: rival["error"]["estimate"] for rival in plan.to_dict()["assistance"]["rivals"]}
    assert rivals.keys() == {"logged", "human", "combine"}
    assert rivals["human"] == pytest.approx((log["human"] != log["truth"])[::5].mean())

    split = ct.plan(hide(hide(log, "human", rows % 2 == 0), "assisted", rows % 2 == 1))
    assert [rival["name"] for rival in split.to_dict()["assistance"]["rivals"]] == ["logged"]
    assert not split.to_dict()["warnings"]
    assert "seen the model" in split.to_html()


def test_reliance_is_weighted_by_the_chance_of_a_truth():
    """The model is always wrong, and people give way to it only on the half of the items that is checked in full."""
    rows = np.arange(400)
    checked = rows % 2 == 0
    log = pl.DataFrame({"score": 0.6 + rows / 2000, "truth": 0, "human": 0, "assisted": checked * 1})
    log = hide(log, "truth", ~checked & (rows % 8 != 1)).with_columns(truth_prob=np.where(checked, 1, 0.25))
    assert ct.plan(log).to_dict()["assistance"]["over_reliance"]["rate"]["estimate"] == pytest.approx(0.5)
