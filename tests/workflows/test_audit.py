import json
import re

import numpy as np
import polars as pl
import pytest
from audit_logs import diagnoses, scored
from logs import deploy, hide, make_log
from polars.testing import assert_frame_equal
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import calibrateam as ct
from calibrateam.diagnostics import _calibration, _discrimination


def figures(audit, part):
    return audit.to_dict()[part]


def arrays(log):
    probs = log.select("^p_.*$").to_numpy()
    return log["truth"].str.slice(1).cast(int).to_numpy(), probs


@pytest.fixture(scope="module")
def shifted():
    log = scored(6000, shift=0.8).with_columns(half=pl.col("item") % 2)
    return log, ct.audit(log, by=["group", "half"])


def test_the_table_agrees_with_independent_answers(shifted):
    log, audit = shifted
    assert audit.summary["by"].to_list() == [None, *["group"] * 4, *["half"] * 2, *["group & half"] * 8]
    for name, rows in ((None, log), ("g0", log.filter(group="g0")), ("g2 & 1", log.filter(group="g2", half=1))):
        row, y, p = (
            audit.summary.filter(pl.col("group").eq_missing(name)).row(0, named=True),
            rows["truth"],
            rows["score"],
        )
        assert (row["n_items"], row["share"]) == (len(rows), pytest.approx(len(rows) / len(log)))
        assert row["gap"] == pytest.approx(y.mean() - p.mean())
        assert row["ece"] == pytest.approx(ct.metrics.ece(y, p))
        assert row["auroc"] == pytest.approx(roc_auc_score(y, p))
        assert row["error_auroc"] == pytest.approx(roc_auc_score((p > 0.5) == y, (p - 0.5).abs()))
        assert row["error"] == pytest.approx(((p > 0.5) != y).mean())
    found = figures(audit, "discrimination")
    assert found["log_loss"]["estimate"] == pytest.approx(log_loss(log["truth"], log["score"]))
    assert found["split"]["brier"]["estimate"] == pytest.approx(brier_score_loss(log["truth"], log["score"]))


def test_the_group_that_is_off_is_named_and_repaired(shifted):
    _, audit = shifted
    assert audit.summary.filter("matters")["group"].drop_nulls().str.contains("g[123]").not_().all()
    assert "where group = g0" in audit.verdict
    assert not re.search("AUROC|log loss|scaling", audit.verdict + figures(audit, "explanation"))
    informative = [each["generalized"]["significant"] for each in figures(audit, "calibration")["groupings"]]
    assert informative == [True, False, True]
    repair = figures(audit, "repair")
    assert repair["multicalibration"]
    assert repair["gain"]["low"] > 0
    assert (repair["worst_group"], repair["n_fitted"], repair["n_scored"]) == ("group = g0", 4000, 2000)
    assert abs(repair["stages"][-1]["worst_group_gap"]["estimate"]) < repair["stages"][0]["worst_group_gap"]["low"]


def test_calibrated_scores_are_trusted_and_left_alone(shifted):
    audit = ct.audit(scored(4000), by="group", features="size")
    assert "can be trusted" in audit.verdict
    assert (figures(audit, "calibration")["slices"], figures(audit, "diagnostics")) == ([], [])
    assert (figures(audit, "repair")["recalibration"], figures(audit, "repair")["gain"]) == ("none", None)
    assert audit.summary.schema == shifted[1].summary.schema
    assert audit.boundary_items.is_empty()


def test_many_classes_agree_with_the_metrics():
    log = make_log(1500, k=4, sharpness=1).drop("human")
    audit, (y, probs) = ct.audit(log), arrays(log)
    for kind in ("marginal", "confidence", "classwise"):
        assert figures(audit, "calibration")[kind]["estimate"] == pytest.approx(
            ct.metrics.calibration_error(y, probs, kind)
        )
    found = figures(audit, "discrimination")
    assert found["auroc"]["estimate"] == pytest.approx(roc_auc_score(y, probs, multi_class="ovr"))
    for name in ("error_auroc", "aurc", "augrc"):
        assert found[name]["estimate"] == pytest.approx(getattr(ct.metrics, name)(y, probs))
    wrong = (probs.argmax(axis=1) != y)[np.argsort(probs.max(axis=1))]
    assert found["mistakes_caught"]["estimate"] == pytest.approx(wrong[:300].sum() / wrong.sum())


@pytest.mark.parametrize("rates", [[0.7, 0.3], [0.5, 0.3, 0.2], [0.25] * 4])
def test_a_constant_at_the_base_rate_is_calibrated_and_useless(rates):
    truth = np.random.default_rng(0).choice(len(rates), 2000, p=rates)
    audit = ct.audit(pl.DataFrame({"truth": truth}).with_columns(**{f"p_{k}": rate for k, rate in enumerate(rates)}))
    assert "calibrated and useless" in audit.verdict
    assert figures(audit, "discrimination")["mistakes_caught"]["estimate"] == pytest.approx(0.2)


def test_other_verdicts():
    log = scored(1000)
    assert "backwards" in ct.audit(log.with_columns(score=1 - pl.col("score"))).verdict
    assert "not enough data" in ct.audit(log.head(40)).verdict
    assert "too high for '1'" in ct.audit(log.with_columns(score=pl.col("score").sqrt())).verdict


def test_verdicts_claim_no_more_than_was_shown():
    rare = pl.DataFrame({"score": [0.01] * 200, "truth": [0] * 198 + [1] * 2})
    assert figures(ct.audit(rare), "calibration")["status"] == "unclear"
    log = scored(2000).with_columns(site=pl.when(pl.col("item") < 20).then(pl.lit("few")).otherwise(pl.lit("many")))
    audit = ct.audit(log, by="site")
    assert "1 of 2 had too few items to tell: where site = few" in audit.verdict
    assert "too few items" in repr(audit)


def test_the_class_that_is_scored_is_the_one_audited(shifted):
    log, whole = shifted
    named = log.with_columns(pl.col("truth").replace_strict({1: "fraud", 0: "legit"})).rename({"score": "p_fraud"})
    audit = ct.audit(named)
    assert figures(audit, "positive_class") == "fraud"
    for column in ("predicted", "observed", "auroc", "error_auroc"):
        assert audit.summary[column].item() == pytest.approx(whole.summary[column][0])


def test_a_planted_slice_is_found():
    log, rng = scored(20_000), np.random.default_rng(1)
    log = log.with_columns(score=pl.col("score").clip(0.15, 0.85))
    chance = (log["score"] + 0.1 * (log["size"] > 0.95)).to_numpy()
    audit = ct.audit(log.with_columns(truth=(rng.random(len(log)) < chance) * 1), features=["size", "group"])
    [found] = figures(audit, "calibration")["slices"]
    assert found["group"].startswith("size > 0.9")
    assert found["gap"]["low"] < 0.1 < found["gap"]["high"]
    assert found["group"] in audit.verdict


def test_only_the_stated_confidence_is_audited_where_nothing_else_is_logged():
    log = make_log(1000, k=3)
    y, probs = arrays(log)
    stated, answer = (probs.max(axis=1) ** 4).round(3), probs.argmax(axis=1)
    audit = ct.audit(
        log.select("item", "truth", "human", prediction=pl.Series([f"c{k}" for k in answer]), confidence=stated)
    )
    calibration, discrimination = figures(audit, "calibration"), figures(audit, "discrimination")
    assert stated.min() < 1 / 3
    assert calibration["overall"]["predicted"] == pytest.approx(stated.mean())
    assert calibration["confidence"]["estimate"] == pytest.approx(ct.metrics.ece(answer == y, stated))
    assert calibration["marginal"] is calibration["classwise"] is discrimination["auroc"] is None
    assert discrimination["log_loss"]["estimate"] == pytest.approx(log_loss(answer == y, stated))
    assert {row["by"] for row in calibration["by_class"]} == {"answer"}
    assert "of votes name the model's answer" in diagnoses(audit)["double_counting"]["finding"]


@pytest.mark.parametrize("logged", [True, False])
def test_truths_that_were_sampled_unevenly_are_weighted(logged):
    log = scored(8000)
    chance = np.where((log["score"] - 0.5).abs() < 0.2, 0.9, 0.15)
    partial = hide(log, "truth", np.random.default_rng(1).random(len(log)) > chance)
    audit = ct.audit(partial.with_columns(truth_prob=chance) if logged else partial)
    row, known = audit.summary.row(0, named=True), partial.drop_nulls()
    assert row["error_low"] < ((log["score"] > 0.5) != log["truth"]).mean() < row["error_high"]
    assert row["error_high"] < ((known["score"] > 0.5) != known["truth"]).mean()
    assert row["n_items"] == len(known)


def test_items_that_never_get_a_truth_are_reported():
    log = scored(2000)
    [warning] = figures(ct.audit(hide(log, "truth", log["score"] < 0.5)), "warnings")
    assert f"{(log['score'] < 0.5).mean():.0%} of the log never have a truth" in warning


def test_copies_within_a_cluster_do_not_narrow_the_intervals():
    log = scored(500).rename({"item": "patient"})
    once, copied = (ct.audit(each, cluster="patient").summary for each in (log, pl.concat([log] * 8)))
    for name in ("gap", "error", "auroc"):
        widths = [(table[f"{name}_high"] - table[f"{name}_low"]).item() for table in (once, copied)]
        assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_samples_are_declared_and_stay_near_the_whole(monkeypatch, shifted):
    log, whole = shifted
    monkeypatch.setattr(_calibration, "_MOST_ROWS", 2000)
    monkeypatch.setattr(_discrimination, "_MOST_RANKED", 2000)
    audit = ct.audit(log)
    assert any("2,000 items for the smooth gap" in note for note in figures(audit, "notes"))
    assert_frame_equal(audit.summary, whole.summary.head(1), check_exact=False, abs_tol=1e-4)
    for name in ("aurc", "augrc"):
        figure = figures(audit, "discrimination")[name]
        assert figure["low"] < figures(whole, "discrimination")[name]["estimate"] < figure["high"]


def test_hundreds_of_classes():
    log = make_log(600, k=150, model=3.5, sharpness=1).drop("human")
    audit, (y, probs) = ct.audit(log), arrays(log)
    found = figures(audit, "calibration")
    assert found["marginal"]["estimate"] == pytest.approx(ct.metrics.calibration_error(y, probs, "marginal"))
    assert len(found["by_class"]) == 20
    assert figures(audit, "discrimination")["split"]["of"] == "answer"


def test_numbers_become_codes_or_ranges_and_gaps_a_group():
    log = scored(900).with_columns(code=pl.col("item") % 3 * 0.5)
    log = hide(hide(log, "size", log["item"] < 100), "code", log["item"] < 30)
    assert ct.audit(log, by="code").summary["group"].to_list() == [None, "0", "0.5", "1", "(empty)"]
    assert ct.audit(log.with_columns(late=pl.col("item") > 99), by="late").summary["group"][1:].to_list() == [
        "false",
        "true",
    ]
    assert ct.audit(log, by="size").summary["n_items"].to_list() == [900, *[160] * 5, 100]


@pytest.mark.parametrize(
    "log",
    [
        pl.DataFrame({"score": [0.3], "truth": [1]}),
        pl.DataFrame({"score": [0.0, 1.0] * 60, "truth": [0, 1] * 60, "human": [0, 1] * 60}),
        pl.DataFrame({"score": [0.0, 1.0] * 60, "truth": [1, 0] * 60, "human": [0, 0] * 60}),
        pl.DataFrame(
            {"p_a": np.linspace(0, 1, 90), "p_b": np.linspace(1, 0, 90), "p_c": 0, "truth": "a", "human": "b"}
        ),
        pl.DataFrame({"prediction": [*"abc"] * 30, "confidence": 1.0, "truth": [*"abc"] * 30, "human": [*"abb"] * 30}),
    ],
)
def test_degenerate_logs_give_finite_reports(log):
    log = log.with_columns(one=pl.lit("x"), own=pl.int_range(pl.len()), blank=pl.lit(None, pl.Float64))
    audit = ct.audit(log, by="one", features="own", hidden="blank")
    assert json.loads(audit.to_json())["counts"]["n_items"] == len(log)
    assert ct.audit(log, cluster="one").summary["n_clusters"].item() == 1
    assert not re.search(r"\b(nan|inf)\b", audit.to_html())


def test_row_order_changes_nothing():
    log = ct.simulate(500, votes=3).with_columns(
        pl.col("^p_.*$").round(2), odd=pl.col("item").str.tail(1).cast(int) % 2
    )
    first, second = (
        ct.audit(each, by="odd", hidden="kind") for each in (log, log.sample(fraction=1, shuffle=True, seed=1))
    )
    assert first.to_json() == second.to_json()


@pytest.fixture(scope="module")
def policies():
    return {name: ct.plan(make_log(1000), 0.3, strategy=name).policy for name in ("delegate", "consult")}


@pytest.mark.parametrize("strategy", ["delegate", "consult"])
def test_a_policy_is_audited_as_it_would_be_deployed(policies, strategy):
    log = make_log(2000, seed=1)
    final = deploy(policies[strategy], log)
    seen = hide(log, "human", ~final["asked"])
    for each in (log, seen.with_columns(review_prob=final["asked"] * 1.0) if strategy == "delegate" else seen):
        audit = ct.audit(each, policy=policies[strategy])
        assert audit.summary["error"].item() == pytest.approx(final["wrong"].mean())
        assert audit.summary["predicted"].item() == pytest.approx(final["confidence"].mean())
        assert audit.verdict.startswith("The team's")


def test_each_vote_is_one_trial_of_a_policy_and_an_abstention_leaves_the_models_answer(policies):
    log = make_log(800, votes=2, seed=1)
    first, second = log.gather_every(2), log.gather_every(2, 1)
    errors = [
        deploy(policies["consult"], each)["wrong"].mean()
        for each in (first, second, hide(second, "human", [True] * 800))
    ]
    assert ct.audit(log, policy=policies["consult"]).summary["error"].item() == pytest.approx(np.mean(errors[:2]))
    shy = pl.concat([first, second.with_columns(human=pl.lit("skip"))])
    assert ct.audit(shy, policy=policies["consult"], abstentions="skip").summary["error"].item() == pytest.approx(
        np.mean(errors[::2])
    )


def test_a_policy_says_what_it_could_not_judge(policies):
    log = make_log(1000, seed=1)
    assert "before any review" in figures(ct.audit(log.drop("human"), policy=policies["consult"]), "warnings")[0]
    doubtful = log.select(pl.max_horizontal("^p_.*$") < 0.8).to_series()
    assert (
        "could not be judged"
        in figures(ct.audit(hide(log, "human", doubtful), policy=policies["consult"]), "warnings")[0]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "nothing"}, "no column 'nothing', which was given to --by"),
        ({"by": "truth"}, "this is the truth"),
        ({"by": "reviewer"}, "describes a vote"),
        ({"hidden": "human"}, "comes from the review"),
        ({"hidden": "kind", "features": "kind"}, "both a feature and hidden"),
        ({"by": 3}, "by must be the name of a column"),
        ({"policy": "no-such.json"}, "Cannot read the policy"),
        ({"columns": {"truth": ""}}, "no row has a true class"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.audit(ct.simulate(50, votes=2), **options)


def test_real_skin_lesion_scores(shared):
    path = shared / "data/logs/ham10000.parquet"
    table = ct.audit(path, cluster="lesion").summary
    assert table.select("n_items", "n_clusters", "pattern", "matters").row(0) == (10_015, 7_470, "too high", True)
