"""Rates by class and group, against policies run by hand, fairlearn, and complete logs."""

import numpy as np
import polars as pl
import pytest
from logs import deploy, hide, make_log
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, precision_score, recall_score

import calibrateam as ct

NAMES = ["c0", "c1", "c2"]
MODERATION = {
    "c0": {"remove": 0, "keep": 6, "limit": 1},
    "c1": {"remove": 0, "keep": 2, "limit": 0.5},
    "c2": {"remove": 3, "keep": 0, "limit": 0.5},
}


def replayed(policy, log, baseline=None, **options):
    policies = {"team": policy} if baseline is None else {"model": baseline, "team": policy}
    return ct.evaluate(log, policies, by="side", **options)._summary.subgroups


def with_groups(log):
    number = log["item"].str.slice(0, 7).cast(int)
    return log.with_columns(side=pl.Series(["east", "north", "west"]).gather(number % 3), author=number // 4)


@pytest.fixture(scope="module")
def policy():
    return ct.plan(make_log(800, human=2.5), 0.3, strategy="consult").policy


@pytest.fixture(scope="module")
def log():
    return with_groups(make_log(1500, human=2.5, seed=1))


def test_the_rates_are_those_of_running_the_policy_by_hand(policy, log):
    found, run = replayed(policy, log), deploy(policy, log)
    truth, answer = run["truth"].to_list(), run["label"].to_list()
    for metric, score in (("recall", recall_score), ("precision", precision_score)):
        ours = [found.rate("team", metric, name).value.estimate for name in NAMES]
        assert ours == pytest.approx(score(truth, answer, average=None))
    counts = np.zeros((3, 3))
    for cell in found.confusion["team"]:
        counts[NAMES.index(cell.truth), NAMES.index(cell.answer)] = cell.count
    assert counts == pytest.approx(confusion_matrix(truth, answer))
    west = run.filter(log["side"] == "west")
    assert found.rate("team", "review_share", None, "side", "west").value.estimate == pytest.approx(
        west["asked"].mean()
    )
    error, exact = (
        found.rate("team", "error", None, "side", "west"),
        binomtest(west["wrong"].sum(), 500).proportion_ci(),
    )
    assert (error.count, error.value.low, error.value.high) == pytest.approx((500, exact.low, exact.high))


@pytest.mark.parametrize("label", NAMES)
def test_the_rates_by_group_agree_with_fairlearn(policy, log, label):
    peer = pytest.importorskip("fairlearn.metrics")
    found, run = replayed(policy, log), deploy(policy, log)
    metrics = {
        "false_positive_rate": peer.false_positive_rate,
        "false_negative_rate": peer.false_negative_rate,
        "recall": peer.true_positive_rate,
        "precision": precision_score,
    }
    truth, answer = ((run[column] == label).to_numpy() * 1 for column in ("truth", "label"))
    frame = peer.MetricFrame(metrics=metrics, y_true=truth, y_pred=answer, sensitive_features=log["side"].to_list())
    for metric in metrics:
        assert found.rate("team", metric, label).value.estimate == pytest.approx(frame.overall[metric])
        for group, theirs in frame.by_group[metric].items():
            assert found.rate("team", metric, label, "side", group).value.estimate == pytest.approx(theirs)


def test_answers_that_are_not_classes_are_scored_by_what_each_class_calls_for(log):
    policy = ct.plan(make_log(800, human=2.5), 0.3, costs=MODERATION, strategy="consult").policy
    found, run = replayed(policy, log), deploy(policy, log)
    removed, due = run["label"] == "remove", run["truth"] != "c2"
    assert found.answers == {"c0": "remove", "c1": "remove", "c2": "keep"}
    assert (run["label"] == "limit").any()
    assert found.rate("team", "recall", "c1").value.estimate == pytest.approx(
        removed.filter(run["truth"] == "c1").mean()
    )
    assert found.rate("team", "precision", "c1").value.estimate == pytest.approx(due.filter(removed).mean())
    assert found.rate("team", "false_positive_rate", "c0").value.estimate == pytest.approx(removed.filter(~due).mean())
    right = (removed & due) | ((run["label"] == "keep") & ~due)
    assert found.rate("team", "error").value.estimate == pytest.approx(1 - right.mean())


def test_an_item_with_several_votes_counts_once(policy):
    log = with_groups(make_log(600, votes=3, human=2.5, seed=2))
    together, apart = replayed(policy, log), [replayed(policy, log.gather_every(3, start)) for start in range(3)]
    rates = [each.rate("team", "recall", "c0", "side", "east") for each in (together, *apart)]
    assert rates[0].value.estimate == pytest.approx(np.mean([rate.value.estimate for rate in rates[1:]]))
    assert rates[0].count == rates[1].count


@pytest.mark.parametrize("missing", ["reviews", "truths", "both", "together"])
def test_a_partial_log_gives_the_complete_ones_rates_on_average(policy, log, missing):
    """Doubtful items are seen four times as often, so that the rates among the seen ones are far off."""
    keys = [("team", metric, "c0", "side", "east") for metric in ("recall", "precision", "false_positive_rate")]
    chance = np.where(log.select(pl.max_horizontal("^p_.*$")).to_series() < 0.8, 0.8, 0.2)
    runs = []
    for seed in range(9):
        lots, partial = np.random.default_rng(seed).random((2, len(log))), log
        if missing != "truths":
            partial = hide(partial, "human", lots[0] > chance).with_columns(review_prob=chance)
        if missing != "reviews":
            partial = hide(partial, "truth", lots[int(missing != "together")] > chance).with_columns(truth_prob=chance)
        found = replayed(policy, partial)
        runs.append([found.rate(*key).value.estimate for key in keys])
        assert sum(cell.count for cell in found.confusion["team"]) == pytest.approx(len(log), rel=0.01)
    complete = replayed(policy, log)
    off = np.mean(runs, axis=0) - [complete.rate(*key).value.estimate for key in keys]
    assert (np.abs(off) < 3 * np.std(runs, axis=0, ddof=1) / 3).all()


def test_an_abstention_leaves_the_unaided_answer(policy, log):
    skipped = (log["author"] % 3 == 0).to_numpy()
    skips = log.with_columns(human=pl.when(pl.Series(skipped)).then(pl.lit("skip")).otherwise("human"))
    found = replayed(policy, skips, abstentions="skip").rate("team", "recall", "c0")
    right = np.where(skipped, deploy(policy, log, budget=0)["label"], deploy(policy, log)["label"]) == "c0"
    assert found.value.estimate == pytest.approx(right[log["truth"] == "c0"].mean())


def test_a_policy_with_its_classes_in_another_order_is_scored_alike(policy, log):
    other = ct.plan(make_log(300).select("item", "p_c2", "p_c0", "p_c1", "truth")).policy
    alone, second = replayed(other, log), replayed(other, log, baseline=policy)
    for name in NAMES:
        assert second.rate("team", "precision", name) == alone.rate("team", "precision", name)


def test_reviews_that_the_log_knows_nothing_of_give_bounds_that_hold(policy, log):
    never = (log["author"] % 2 == 0).to_numpy()
    found = replayed(policy, hide(log, "human", never).with_columns(review_prob=1.0 - never))
    complete = replayed(policy, log)
    for key in [("error", None), *((metric, "c1") for metric in ("recall", "precision", "false_positive_rate"))]:
        bounds = found.rate("team", *key).value
        assert bounds.estimate is None
        assert bounds.low < complete.rate("team", *key).value.estimate < bounds.high
    assert not any(gap.is_proven for gap in found.gaps)


def test_copies_within_a_cluster_do_not_narrow_the_intervals(policy, log):
    copies = pl.concat([log.with_columns(item=pl.col("item") + str(copy), original="item") for copy in range(5)])
    once, five = (
        each.rate("team", "recall", "c0").value
        for each in (replayed(policy, log), replayed(policy, copies, cluster="original"))
    )
    assert five.high - five.low == pytest.approx(once.high - once.low, rel=0.05)


@pytest.mark.parametrize(("model", "human", "finding"), [(0.6, 6, "narrows"), (1.8, 0, "widens")])
def test_a_real_gap_is_found_with_what_the_team_does_to_it(model, human, finding):
    """Simulated reviewers see every item, and their answer stands."""
    policy, alone = ct.plan(make_log(300), strategy="human").policy, ct.plan(make_log(300).drop("human")).policy
    east, west = make_log(1200, human=6, seed=3), make_log(1200, model=model, human=human, seed=4)
    log = pl.concat([east.with_columns(side=pl.lit("east")), west.with_columns(side=pl.lit("west"))])
    gap = next(gap for gap in replayed(policy, log, alone).gaps if (gap.policy, gap.metric) == ("team", "error"))
    assert (gap.higher, gap.finding, gap.is_proven) == ("west", finding, finding == "widens")
    assert gap.change.estimate == pytest.approx(gap.gap.estimate - gap.baseline_gap.estimate)


def test_an_evaluation_speaks_of_each_policys_week_and_groups(policy, log):
    result = ct.evaluate(log, {"live": policy, "new": policy}, 0.1, by="side", volume=3000)
    assert "At 3,000 items a week, 'live' comes to 300 reviews" in result.to_dict()["explanation"]
    errors = result.groups.filter(pl.col("by").is_null(), metric="error")
    assert errors["estimate"].to_list() == pytest.approx(result.summary["error"].to_list())
    assert {gap["finding"] for gap in result.to_dict()["subgroups"]["gaps"]} == {None, "same"}


def test_an_evaluation_has_the_model_alone_and_thresholding_beside_its_policies(policy, log):
    found = ct.evaluate(log, {"team": policy}, 0.2, by="side")._summary.subgroups
    scores, truth = log.select("^p_.*$").to_numpy(), log["truth"].to_numpy()
    doubtful = scores.max(axis=1).argsort().argsort() < 300
    by_hand = {
        "the model alone": policy.apply(log.drop("human", "truth"), budget=0)["label"].to_numpy(),
        "thresholding": np.where(doubtful, log["human"], np.array(NAMES)[scores.argmax(axis=1)]),
    }
    for name, answers in by_hand.items():
        recalls = [found.rate(name, "recall", label).value.estimate for label in NAMES]
        assert recalls == pytest.approx(recall_score(truth, answers, average=None))
    assert found.baseline == "the model alone"
    assert all(gap.finding for gap in found.gaps if gap.metric != "review_share")
    named_alike = ct.evaluate(log, {"thresholding": policy}, 0.2)
    assert named_alike.groups.filter(metric="error")["estimate"].item() == pytest.approx(
        named_alike.summary["error"][0]
    )


def test_both_sides_of_a_gap_are_stated_where_a_class_is_commoner_in_one_group():
    rng, east = np.random.default_rng(0), np.arange(3000) % 2 == 0
    score = rng.beta(np.where(east, 4, 2), 3)
    log = pl.DataFrame({"score": score, "truth": (rng.random(3000) < score) * 1, "east": east})
    said = ct.evaluate(log[1000:], ct.plan(log[:1000]).policy, by="east").to_dict()["explanation"]
    assert "false-positive rate" in said
    assert "false-negative rate" in said
