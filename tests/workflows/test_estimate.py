import json
import os
import re
import threading
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit, softmax
from sklearn import metrics

import calibrateam as ct
from calibrateam.data.log import _batches

FREE = ["metric", "label_free", "label_free_low", "label_free_high"]
LOAN = {"0": {"lend": -18, "refuse": 0}, "1": {"lend": 240, "refuse": 0}}


def scored(n, seed=0, *, sharpness=2.0, hidden=0.0, signal=1.5):
    rng = np.random.default_rng(seed)
    odds = rng.normal(-0.5, signal, n)
    return pl.DataFrame({"score": expit(sharpness * odds), "truth": (rng.random(n) < expit(odds + hidden)) * 1})


def right(frame):
    return ((frame["score"] > 0.5) == frame["truth"]).mean()


def row(result, metric="accuracy"):
    return result.summary.filter(metric=metric).row(0, named=True)


def holds(figure, value):
    return figure["low"] <= value <= figure["high"]


def warned(result, words):
    return any(words in warning for warning in result.warnings)


def hiding(frame, shown):
    return frame.with_columns(pl.when(pl.Series(shown)).then("truth"))


def posts(n, seed, votes=0):
    return ct.simulate(n, seed=seed, votes=votes).with_columns(pl.format(f"{seed}-{{}}", "item").alias("item"))


def top_of(frame):
    scores = frame.select("^p_.*$")
    return np.array([name[2:] for name in scores.columns])[scores.to_numpy().argmax(axis=1)]


def test_without_a_reference_the_estimate_is_the_mean_loss_under_the_scores():
    score = np.random.default_rng(0).random(500)
    result = ct.estimate(pl.DataFrame({"score": score}))
    hits = score[score > 0.5].sum()
    assert row(result)["estimate"] == pytest.approx(np.maximum(score, 1 - score).mean())
    assert row(result, "precision")["estimate"] == pytest.approx(hits / (score > 0.5).sum())
    assert row(result, "recall")["estimate"] == pytest.approx(hits / score.sum())
    assert result.confusion.filter(truth="1", answer="1")["estimate"].item() == pytest.approx(hits)
    assert warned(result, "assume that the scores are calibrated")
    assert "P(y|x)" in repr(result)
    assert result.table["chunk"].unique().to_list() == [0]


def test_a_reference_removes_overconfidence_and_its_size_shows_in_the_interval():
    items = scored(20_000, 1)
    alone, small, large = (row(ct.estimate(items.drop("truth"), log)) for log in (None, scored(200), scored(5000)))
    assert alone["low"] > right(items) + 0.05
    assert holds(small, right(items))
    assert holds(large, right(items))
    assert small["high"] - small["low"] > 3 * (large["high"] - large["low"]) > 3 * (alone["high"] - alone["low"])


def test_the_answers_are_the_logged_ones_even_where_recalibration_would_flip_them():
    items = scored(3000, 1, hidden=3)
    found = row(ct.estimate(items.drop("truth"), scored(3000, hidden=3)))
    assert holds(found, right(items))
    assert found["high"] < 0.6


@pytest.mark.parametrize("chunk", [2, 20, 100])
@pytest.mark.parametrize("signal", [1.5, 30])
def test_small_chunks_are_covered_even_when_all_their_answers_are_right(chunk, signal):
    result = ct.estimate(scored(400 * chunk, sharpness=1, signal=signal), chunk=chunk)
    table = result.table.filter(metric="accuracy")
    assert table["realised"].is_between(table["label_free_low"], table["label_free_high"]).mean() >= 0.93
    assert not table["contradicted"].any()


def test_chunks_follow_the_rows():
    score = np.repeat([0.9, 0.6, 0.2], [100, 100, 50])
    table = ct.estimate(pl.DataFrame({"item": np.arange(250)[::-1], "score": score}), chunk=100).table
    assert table.columns[:5] == ["chunk", "metric", "estimate", "low", "high"]
    assert table.filter(metric="accuracy").select("chunk", "estimate", "n_items", "name").rows() == [
        (0, 0.9, 100, "rows 1 to 100"),
        (1, 0.6, 100, "rows 101 to 200"),
        (2, 0.8, 50, "rows 201 to 250"),
    ]
    assert table.filter(chunk=2, metric="precision")["estimate"].item() is None


def test_with_every_truth_the_figures_are_scikit_learns_and_the_label_free_ones_do_not_move():
    items, reference = posts(900, 1), posts(600, 2)
    result, blind = (ct.estimate(each, reference, 300, by="kind") for each in (items, items.drop("truth")))
    truth, said = items["truth"].to_numpy(), top_of(items)
    expected = [
        metrics.accuracy_score(truth, said),
        *metrics.precision_recall_fscore_support(truth, said, average="macro")[:3],
    ]
    for name, value in zip(("accuracy", "precision", "recall", "f1"), expected, strict=True):
        assert [row(result, name)[key] for key in ("estimate", "low", "high", "realised")] == pytest.approx([value] * 4)
    assert result.confusion["realised"].to_list() == pytest.approx(metrics.confusion_matrix(truth, said).ravel())
    by_class = result.by_class.filter(metric="recall")["realised"]
    assert by_class.to_list() == pytest.approx(metrics.recall_score(truth, said, average=None))
    image = items["kind"].to_numpy() == "image"
    assert result.groups.filter(group="image", metric="accuracy")["realised"].item() == pytest.approx(
        (truth == said)[image].mean()
    )
    for name in ("table", "summary", "groups", "by_class", "confusion"):
        assert_frame_equal(*(getattr(each, name).select(FREE[1:]) for each in (result, blind)), check_exact=True)
    assert blind.table["estimate"].equals(blind.table["label_free"])
    assert (set(result.table["basis"]), set(blind.table["basis"])) == ({"realised"}, {"label-free"})
    assert result.warnings == []


def test_the_confusion_matrix_agrees_with_the_other_figures():
    items = posts(2000, 1)
    result = ct.estimate(hiding(items, np.arange(2000) % 4 == 0), posts(1500, 2))
    for column in ("estimate", "label_free"):
        counts = result.confusion[column].to_numpy().reshape(4, 4)
        assert np.trace(counts) / 2000 == pytest.approx(row(result)[column])
        recall = result.by_class.filter(metric="recall")[column].to_numpy()
        np.testing.assert_allclose(counts.diagonal() / counts.sum(axis=1), recall, atol=0.003)
    real = metrics.confusion_matrix(items["truth"], top_of(items)).ravel()
    assert ((result.confusion["low"].to_numpy() <= real) & (result.confusion["high"].to_numpy() >= real)).sum() >= 14


def test_costs_and_stakes_give_the_profit_of_the_bayes_action():
    rng = np.random.default_rng(0)
    items = pl.DataFrame({"score": rng.random(400) / 4, "limit": rng.integers(1, 9, 400)})
    result, risk = ct.estimate(items, costs=LOAN, stake="limit"), items["score"].to_numpy()
    total = ((risk < 18 / 258) * (258 * risk - 18) * items["limit"].to_numpy()).sum()
    assert (row(result, "total_cost")["estimate"], row(result, "cost")["estimate"]) == pytest.approx(
        (total, total / 400)
    )
    assert "for a profit of" in result.verdict
    assert set(result.confusion["answer"]) == {"lend", "refuse"}


def test_the_cost_scales_with_stakes_that_the_reference_lacks():
    items, reference = scored(1000, 1).drop("truth"), scored(1000)
    unit, large = (
        row(ct.estimate(items.with_columns(s=s), reference, costs=LOAN, stake="s"), "cost") for s in (1, 500)
    )
    for name in ("estimate", "low", "high"):
        assert large[name] == pytest.approx(500 * unit[name])


def test_some_truth_removes_the_bias_of_a_changed_world_and_contradicts_the_estimate():
    items = scored(6000, 1, hidden=2)
    result = ct.estimate(hiding(items, np.arange(6000) % 10 == 0), scored(3000))
    assert row(result)["label_free_low"] > right(items) + 0.05
    assert holds(row(result), right(items))
    assert (row(result)["basis"], row(result)["realised"], row(result)["contradicted"]) == ("corrected", None, True)
    assert warned(result, "contradicts")
    assert not warned(result, "Shift")


def test_truth_prob_undoes_a_sample_that_favours_mistakes():
    items = scored(8000, 1)
    chance = np.where((items["score"] > 0.5) == items["truth"], 0.05, 0.6)
    sample = hiding(items, np.random.default_rng(5).random(8000) < chance)
    assert warned(ct.estimate(sample, scored(3000)), "not a sample of the items")
    result = ct.estimate(sample.with_columns(truth_prob=chance), scored(3000))
    assert holds(row(result), right(items))
    assert result.warnings == []
    new = scored(4000, 2)
    assert holds(row(ct.estimate(new.drop("truth"), sample.with_columns(truth_prob=chance))), right(new))


def test_truth_only_on_doubtful_items_is_pointed_out():
    items = scored(3000, 1)
    assert warned(
        ct.estimate(hiding(items, (items["score"] - 0.5).abs() < 0.2), scored(1000)), "differ from the others"
    )


def test_a_few_truths_are_compared_but_do_not_correct():
    items = pl.DataFrame({"score": [0.99] * 1000, "truth": [0] * 15 + [None] * 985})
    found = row(ct.estimate(items))
    assert (found["basis"], found["estimate"], found["contradicted"]) == ("label-free", 0.99, True)


def test_truth_that_comes_late_is_not_taken_to_stand_for_later_chunks():
    old, new = scored(3000, 1, hidden=2), scored(3000, 2)
    result = ct.estimate(pl.concat([old, new.drop("truth")], how="diagonal"), scored(3000), 3000)
    assert result.table.filter(metric="accuracy")["basis"].to_list() == ["realised", "label-free"]
    assert holds(row(result), (right(old) + right(new)) / 2)
    assert "unevenly" in result.to_dict()["explanation"]


def sites(n, seed, share):
    rural = np.random.default_rng(seed + 99).random(n) < share
    return scored(n, seed, hidden=2.5 * rural).with_columns(
        site=np.where(rural, "rural", "town"), age=np.arange(n) % 60
    )


def test_features_correct_a_covariate_shift_that_the_scores_do_not_show():
    items, reference = sites(4000, 1, 0.8), sites(3000, 0, 0.15)
    blind, aware = (ct.estimate(items.drop("truth"), reference, features=names) for names in ((), ["site", "age"]))
    assert row(blind)["low"] > right(items) + 0.05
    assert holds(row(aware), right(items))
    assert aware.warnings == []


def test_groups_are_judged_by_their_own_part_of_the_reference():
    items = sites(4000, 1, 0.5)
    groups = ct.estimate(items.drop("truth"), sites(4000, 0, 0.5), by="site").groups.filter(metric="accuracy")
    assert [holds(each, right(items.filter(site=each["group"]))) for each in groups.rows(named=True)] == [True, True]
    assert groups["high"][0] < groups["low"][1]


@pytest.mark.parametrize(("column", "value"), [("age", 95), ("site", "island"), ("site", None)])
def test_items_outside_the_reference_are_named_and_widen_the_interval(column, value):
    items = sites(2000, 1, 0.3).drop("truth")
    items = items.with_columns(pl.when(pl.int_range(2000) >= 1500).then(pl.lit(value)).otherwise(column).alias(column))
    result = ct.estimate(items, sites(1000, 0, 0.3), 1000, features=["site", "age"])
    table = result.table.filter(metric="accuracy")
    assert warned(
        result,
        f"50% of the items lie outside the reference in 1 of 2 chunks (rows 1,001 to 2,000), with values of '{column}'",
    )
    assert table["shifted"].to_list() == [False, True]
    assert (widths := table["high"] - table["low"])[1] > 1.3 * widths[0]


def test_a_shift_in_the_scores_is_flagged_in_its_own_chunk():
    items = pl.concat([scored(1000, 1), scored(1000, 2, signal=0.8), scored(1000, 3)]).drop("truth")
    result = ct.estimate(items, scored(2000), 1000)
    assert result.table.filter(metric="accuracy")["shifted"].to_list() == [False, True, False]
    [warning] = result.warnings
    edge, now, before = map(float, re.search(r"under ([\d.]+)% for (\d+)% of items, against (\d+)%", warning).groups())
    for frame, shown in ((items[1000:2000], now), (scored(2000), before)):
        assert 100 * ((frame["score"] - 0.5).abs() + 0.5 < edge / 100).mean() == pytest.approx(shown, abs=1)
    assert "in doubt more often" in warning


def test_a_shift_towards_one_class_or_surer_scores_says_so():
    items = scored(1000, 1, signal=3).filter((pl.col("score") > 0.5) | (pl.int_range(1000) < 300))
    [warning] = ct.estimate(items.drop("truth"), scored(1000)).warnings
    assert "in doubt less often" in warning
    assert f"says '1' more often (for {(items['score'] > 0.5).mean():.0%} of items" in warning


def test_the_verdict_tells_a_clear_trend_and_not_noise():
    steady = ct.estimate(scored(3000, sharpness=1), chunk=300).verdict
    assert steady.endswith("on 3,000 items.")
    spike = pl.DataFrame({"score": np.repeat([0.9, 0.6, 0.9], 500)})
    assert "peak in rows 501 to 1,000, at 40.0%" in ct.estimate(spike, chunk=500).verdict
    items = pl.DataFrame({"score": [0.9] * 500 + [0.7] * 500, "site": ["a"] * 500 + ["A"] * 500})
    result = ct.estimate(items, chunk=500, by="site")
    assert (
        "rose from 10.0% in rows 1 to 500 to 30.0% in rows 501 to 1,000. The worst group is site = A" in result.verdict
    )
    assert any("differ only in case" in note for note in result.to_dict()["notes"])


def test_precision_and_recall_are_those_of_the_class_that_is_scored_or_named():
    items = (
        scored(300).with_columns(pl.col("truth").replace_strict({1: "fraud", 0: "legit"})).rename({"score": "p_fraud"})
    )
    said = np.where(items["p_fraud"] > 0.5, "fraud", "legit")
    for named, positive in ((None, "fraud"), ("Legit", "legit")):
        result = ct.estimate(items, positive_class=named)
        assert row(result, "recall")["estimate"] == pytest.approx(
            metrics.recall_score(items["truth"], said, pos_label=positive)
        )
        assert f"Recall of '{positive}'" in repr(result)
    assert "Recall, mean of 2 classes" in repr(ct.estimate(items.with_columns(p_legit=1 - pl.col("p_fraud"))))


def test_copies_in_a_cluster_do_not_narrow_the_interval():
    def copied(frame):
        return pl.concat([frame.with_row_index("patient")] * 10)

    items, reference = scored(300, 1).drop("truth"), scored(300)
    once, aware = (
        row(ct.estimate(items, reference)),
        row(ct.estimate(copied(items), copied(reference), cluster="patient")),
    )
    assert aware["high"] - aware["low"] == pytest.approx(once["high"] - once["low"], rel=0.2)


def test_a_reference_that_holds_the_items_is_pointed_out():
    assert warned(ct.estimate(posts(300, 1), posts(300, 1)), "these very items")
    assert ct.estimate(ct.simulate(300, seed=1), ct.simulate(300, seed=2)).warnings == []


def stated(frame):
    return frame.select("truth", prediction=top_of(frame), confidence=frame.select("^p_.*$").max_horizontal().round(1))


def test_a_top_class_and_confidence_give_no_invented_figures():
    items = stated(posts(3000, 1))
    alone = ct.estimate(items.drop("truth"))
    assert row(alone)["estimate"] == pytest.approx(items["confidence"].mean())
    assert alone.summary.drop_nulls("estimate")["metric"].to_list() == ["accuracy", "error", "precision"]
    assert alone.confusion.drop_nulls("estimate").select(pl.col("truth") == pl.col("answer"))["truth"].all()
    assert "Recall" not in repr(alone)
    learned = ct.estimate(items.drop("truth"), stated(posts(3000, 2))).by_class.filter(metric="recall")
    real = metrics.recall_score(items["truth"], items["prediction"], average=None)
    np.testing.assert_allclose(learned["estimate"], real, atol=0.04)


def test_a_predicted_class_that_the_reference_never_saw_is_taken_in():
    items = stated(posts(300, 1)).drop("truth").with_columns(pl.col("prediction").replace("scam", "phishing"))
    result = ct.estimate(items, stated(posts(300, 2)))
    assert result.confusion.filter(answer="phishing")["estimate"].sum() > 0
    assert "The reference never has 'phishing'" in " ".join(result.to_dict()["notes"])


def test_a_thousand_classes():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 6, (1300, 1000))
    log = pl.DataFrame(softmax(2 * odds, axis=1), [f"p_{k}" for k in range(1000)])
    truth = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1)
    result = ct.estimate(log[500:], log.with_columns(truth=truth)[:500])
    assert holds(row(result), (odds.argmax(axis=1) == truth)[500:].mean())
    assert (len(result.confusion), len(result.to_dict()["confusion"])) == (1_000_000, 100)
    assert "rough" in repr(result)


def dated(frame, hours=7):
    return frame.with_columns(when=pl.lit(datetime(2024, 1, 30)) + pl.duration(hours=hours * pl.int_range(pl.len())))


@pytest.mark.parametrize(
    ("period", "first"),
    [
        ("hour", "2024-01-30 00:00"),
        ("day", "2024-01-30"),
        ("week", "week of 2024-01-29"),
        ("month", "2024-01"),
        ("quarter", "2024-Q1"),
        ("year", "2024"),
        (None, "week of 2024-01-29"),
    ],
)
def test_periods(period, first):
    items = dated(scored(300).drop("truth"))
    table = ct.estimate(items, time="when", period=period).table.filter(metric="accuracy")
    every = {"hour": "1h", "day": "1d", "month": "1mo", "quarter": "1q", "year": "1y"}.get(period, "1w")
    means = items.group_by_dynamic("when", every=every).agg(((pl.col("score") - 0.5).abs() + 0.5).mean())
    assert table["estimate"].to_list() == pytest.approx(means["score"].to_list())
    assert (table["name"][0], table["chunk"].is_unique().all()) == (first, True)


def test_gaps_in_time_keep_their_place_and_empty_dates_come_last():
    days = [datetime(2024, 3, 1) + timedelta(days=day) for day in (5, 0, 1)]
    table = ct.estimate(pl.DataFrame({"score": [0.9] * 4, "day": [None, *days]}), time="day").table
    assert table.filter(metric="accuracy").select("chunk", "name").rows() == [
        (0, "2024-03-01"), (1, "2024-03-02"), (5, "2024-03-06"), (6, "no date"),
    ]  # fmt: skip


@pytest.mark.parametrize("ids", [True, False])
def test_row_order_changes_nothing(ids):
    items, reference = dated(hiding(posts(600, 1), np.arange(600) % 3 == 0)), posts(500, 2)
    tables = [each if ids else each.drop("item") for each in (items, reference)]
    shuffled = [each.sample(fraction=1, shuffle=True, seed=1) for each in tables]
    options = {"time": "when", "period": "month", "by": "kind", "features": "kind"}
    assert ct.estimate(*tables, **options).to_dict() == ct.estimate(*shuffled, **options).to_dict()


@pytest.mark.parametrize(("suffix", "shuffle"), [("csv", False), ("parquet", True), ("jsonl", True)])
def test_batches_give_the_answers_of_one_table_wherever_an_items_rows_lie(suffix, shuffle, tmp_path, monkeypatch):
    items = posts(200, 1, votes=3).with_columns(pl.col("^p_.*$").round(2), ward=pl.col("item").str.slice(-2))
    items = hiding(items, np.arange(600) % 7 == 0).sample(fraction=1, shuffle=shuffle, seed=0)
    path, reference = tmp_path / f"items.{suffix}", posts(300, 2)
    getattr(items, f"write_{suffix.replace('jsonl', 'ndjson')}")(path)
    whole = ct.estimate(path, reference, 250, by="kind", cluster="ward")
    monkeypatch.setattr(_batches, "BATCH_ROWS", 71)
    monkeypatch.setattr(_batches, "_HELD_BYTES", 1000)
    batched = ct.estimate(path, reference, 250, by="kind", cluster="ward").to_dict()
    assert batched | {"notes": []} == whole.to_dict() | {"notes": []}
    [rescaled] = (note for note in batched["notes"] if "rescaled" in note)
    assert rescaled.startswith("Of one batch of")
    assert row(whole)["n_items"] == 200


def test_a_conflict_between_far_rows_names_both(tmp_path, monkeypatch):
    monkeypatch.setattr(_batches, "BATCH_ROWS", 10)
    pl.DataFrame({"item": [*range(49), 3], "score": [0.9] * 49 + [0.1]}).write_csv(tmp_path / "items.csv")
    with pytest.raises(ct.InputError, match=r"items.csv', row 51: item '3' .* row 5 of"):
        ct.estimate(tmp_path / "items.csv")


def test_classes_that_only_late_batches_have_are_found(monkeypatch):
    items = stated(posts(1500, 1)).sort("prediction", "truth")
    whole = ct.estimate(items).to_dict()
    monkeypatch.setattr(_batches, "BATCH_ROWS", 100)
    assert ct.estimate(items).to_dict() == whole


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["score\n0.9\n0.3\n"], daemon=True).start()
    assert row(ct.estimate(pipe))["estimate"] == 0.8


def test_a_renaming_need_only_fit_one_table_and_tables_can_be_joined():
    items, reference = posts(300, 1), posts(300, 2)
    plain = ct.estimate(items.drop("truth"), reference).table
    assert_frame_equal(
        ct.estimate(items.drop("truth"), reference.rename({"truth": "ok"}), columns={"truth": "ok"}).table, plain
    )
    joined = ct.estimate([items.drop("truth"), items.select("item", "truth")[:200]], reference)
    assert row(joined)["n_truths"] == 200


@pytest.mark.parametrize("score", [[1.0], [0.0, 1.0] * 40, [0.5] * 30])
@pytest.mark.parametrize("truth", [None, 0, 1])
def test_degenerate_tables_give_ordered_figures(score, truth):
    items = pl.DataFrame({"score": score, "truth": [truth] * len(score)})
    for reference in (None, pl.DataFrame({"score": [1.0] * 12, "truth": [1] * 12})):
        result = ct.estimate(items, reference, 7)
        table = result.table.drop_nulls("estimate")
        assert ((table["low"] >= 0) & (table["low"] <= table["estimate"]) & (table["estimate"] <= table["high"])).all()
        assert table["high"].max() <= 1
        assert json.loads(result.to_json())["verdict"] in " ".join(repr(result).split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chunk": 0}, "chunk is '0'"),
        ({"chunk": 2.5}, "whole number"),
        ({"chunk": 5, "time": "when"}, "only one"),
        ({"period": "day"}, "--time"),
        ({"time": "when", "period": "fortnight"}, "must be one of"),
        ({"time": "kind"}, "is not a date"),
        ({"time": "nothing"}, "no column 'nothing'"),
        ({"by": "nothing"}, "no column 'nothing'"),
        ({"by": "truth"}, "free of labels"),
        ({"cluster": "nothing", "reference": posts(50, 2)}, "no column 'nothing'"),
        ({"stake": "nothing", "reference": posts(50, 2)}, "no column 'nothing'"),
        ({"columns": {"truth": "nothing"}, "reference": posts(50, 2)}, "no column 'nothing'"),
        ({"features": "kind"}, "--reference"),
        ({"features": "when", "reference": posts(50, 2)}, "In the reference: there is no column 'when'"),
        ({"reference": posts(50, 2).drop("truth")}, "no row has a true class"),
        ({"reference": posts(5, 2)}, "only 5 items"),
        ({"reference": posts(5, 2).clear()}, "no rows"),
        ({"reference": scored(50)}, "classes"),
        ({"reference": stated(posts(200, 2))}, "another form"),
        ({"positive_class": "nothing"}, "must be one of"),
        ({"policy": 3}, "must be a Policy"),
        ({"items": posts(5, 1).clear()}, "no rows"),
        ({"items": scored(20_001), "chunk": 1}, "larger --chunk"),
        ({"items": scored(20_001), "by": "score"}, "fewer values"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.estimate(**{"items": dated(posts(50, 1))} | options)


def test_census_employment(shared):
    log = pl.read_parquet(shared / "data/logs/census-employment.parquet")
    items = log.filter(period="analysis")
    table = ct.estimate(items.drop("truth"), log.filter(period="reference"), 5000).table.filter(metric="accuracy")
    real = np.array([right(chunk) for chunk in items.iter_slices(5000)])
    assert np.abs(table["estimate"].to_numpy() - real).mean() <= 0.0051


@pytest.mark.parametrize("noise", [95, 110, 125])
def test_imagenet_intervals_hold_or_come_with_a_warning(shared, noise):
    items, reference = (pl.read_parquet(shared / f"data/logs/imagenet16h-noise{n}.parquet") for n in (noise, 80))
    result, once = ct.estimate(items.drop("truth"), reference), items.unique("item")
    assert holds(row(result), (once["truth"].to_numpy() == top_of(once)).mean()) or warned(result, "Shift")


def test_copies_within_clusters_make_no_news():
    def told(seed):
        items = scored(200, seed, sharpness=1).select("score", "truth", ward=pl.int_range(200))
        copies = items.with_columns(site=pl.int_range(200) % 4)[np.repeat(np.arange(200), 10)]
        return ct.estimate(copies, chunk=250, by="site", cluster="ward").verdict.count(". ") > 0

    assert sum(map(told, range(12))) <= 1
