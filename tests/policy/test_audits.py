import json

import numpy as np
import polars as pl
import pytest
from commandline import run
from logs import LOAN, deploy, hide, loans, make_log, unreviewed
from polars.testing import assert_frame_equal

import calibrateam as ct
from calibrateam.policy._audits import regret_deviation
from calibrateam.teaming._costs import Costs

ROSTER = pl.DataFrame({"reviewer": ["ann", "bo"], "capacity": [30, 30]})


@pytest.fixture(scope="module")
def policy():
    return ct.plan(make_log(800), 0.15, strategy="consult").policy


@pytest.fixture(scope="module")
def items():
    return unreviewed(make_log(2000, seed=1))


@pytest.mark.parametrize("explore", [None, 0.03])
def test_a_budget_and_the_audits_are_spent_exactly_and_no_chance_is_tiny(policy, items, explore):
    queue = policy.apply(items, 0.15, audit=0.05, explore=explore)
    asked = queue["action"] == "ask"
    assert (asked.sum(), queue["audit"].sum()) == (300, 100)
    assert queue["truth_prob"].min() > 0.05 / 20
    assert queue["review_prob"].min() > 0.001 + (explore or 0) / 2
    # Independent audits would give 15 of them a vote.
    assert (asked & queue["audit"]).sum() > 45


@pytest.mark.filterwarnings("ignore::calibrateam.RunWarning")
@pytest.mark.parametrize("terms", [{}, {"budget": 0.15, "explore": 0.04}, {"budget": 0}, {"roster": ROSTER}], ids=str)
def test_the_written_chances_are_the_real_ones(policy, items, terms):
    """Over fresh ids, the inverse chances of what was drawn add up to the items that they stand for."""
    sums, some = [], items[:400]
    for turn in range(60):
        queue = policy.apply(some.with_columns(pl.col("item") + f"/{turn}"), audit=0.2, **terms)
        truth = (queue["audit"] / queue["truth_prob"]).to_numpy()
        review = ((queue["action"] == "ask") / queue["review_prob"]).fill_nan(1).to_numpy()
        doubtful = queue["confidence"].to_numpy() < 0.97
        sums.append(
            [weight[rows].mean() for weight in (truth, review, truth * review) for rows in (doubtful, ~doubtful)]
        )
    errors = np.std(sums, axis=0) / np.sqrt(len(sums))
    assert (np.abs(np.mean(sums, axis=0) - 1) <= 3.5 * errors).all()
    assert errors[:2].max() < 0.07


def test_without_a_budget_the_shares_hold_on_average_even_for_one_item(policy, items):
    queue = policy.apply(items, audit=0.05)
    assert queue["truth_prob"].mean() == pytest.approx(0.05)
    assert queue["review_prob"].mean() == pytest.approx((policy.apply(items)["action"] == "ask").mean(), abs=0.01)
    assert policy.apply(items[:1], audit=0.05)["truth_prob"].item() == pytest.approx(0.05)


def test_the_draw_depends_on_neither_the_order_nor_what_votes_say(policy):
    log = hide(make_log(500, seed=2).drop("truth"), "human", np.arange(500) % 3 > 0)
    other = log.with_columns(pl.col("human").replace({"c0": "c1", "c1": "c2", "c2": "c0"})).reverse()
    first, second = (policy.apply(each, 0, audit=0.1).select("item", "audit", "truth_prob") for each in (log, other))
    assert_frame_equal(first, second.reverse())


@pytest.mark.parametrize("share", [0, 1])
def test_none_or_all_are_audited(policy, items, share):
    queue = policy.apply(items, 0.15, audit=share)
    assert set(queue["truth_prob"]) == set(queue["audit"]) == {share}
    assert policy.apply(items.clear(), 0.15, audit=share).columns == queue.columns


def test_a_roster_takes_the_random_reviews_too(policy, items):
    queue = policy.apply(items, audit=0.05, roster=ROSTER)
    assert (queue["reviewer"].is_not_null() == (queue["action"] == "ask")).all()
    assert queue.filter(action="ask")["review_prob"].lt(1).any()
    assert (queue["reviewer"].count(), queue["audit"].sum()) == (60, 100)


def test_audits_leave_a_guarantee_and_its_reviews_alone():
    policy, items = ct.plan(loans(600), max_error=0.1).policy, loans(300, seed=1)
    assert policy.apply(items, audit=0.1)["action"].equals(policy.apply(items)["action"])


def test_what_an_audited_run_leaves_is_a_log_for_every_verb(policy):
    full = make_log(3000, seed=3)
    queue = policy.apply(unreviewed(full), 0.15, audit=0.1)
    votes, truths = full.filter(queue["action"] == "ask"), full.filter(queue["audit"])
    log = [queue, votes.select("item", "human"), truths.select("item", "truth")]
    real = deploy(policy, full, 0.15)["wrong"].mean()
    stated = ct.plan(log, 0.15, strategy="consult").to_dict()["recommended"]["error"]
    assert stated["low"] < real < stated["high"]
    # The audited items are the doubtful ones, on which the model errs far more often.
    wrong, audited = queue["label"] != full["truth"], ct.audit(log).summary.row(0, named=True)
    assert audited["error_low"] < wrong.mean() < audited["error_high"] < wrong.filter(queue["audit"]).mean()


def test_a_second_draw_is_refused_and_the_first_can_be_carried(policy, items):
    queue = policy.apply(items, 0.15, audit=0.05)
    with pytest.raises(ct.InputError, match="drawn among these items already"):
        policy.apply(queue, 0, audit=0.05)
    draw = ["audit", "truth_prob", "review_prob"]
    assert_frame_equal(policy.apply(queue, 0, keep=draw).select(draw), queue.select(draw))


def test_the_deviation_is_that_of_a_loan_s_regret():
    costs = Costs(
        n_classes=2, matrix=np.array([list(row.values()) for row in LOAN.values()], float), names_classes=False
    )
    # The first is lent to, and loses 240 with the chance 0.02. The second is refused, and forgoes 18 with 0.5.
    found = regret_deviation(np.array([[0.98, 0.02], [0.5, 0.5]]), costs)
    assert found == pytest.approx([240 * np.sqrt(0.02 * 0.98), 9])


def test_kept_columns_keep_their_types_and_give_way_on_a_clash(policy, items):
    own = items[:50].with_columns(
        time=pl.date(2024, 1, 2), tags=pl.lit(["a"]), action=pl.lit("x"), kept_action=1, Priority=2, model_version=7
    )
    queue = policy.apply(own, keep=["time", "tags", "action", "kept_action", "Priority", "p_c0", "item"])
    names = {"action": "kept_kept_action", "Priority": "kept_Priority", "p_c0": "kept_p_c0"}
    expected = own.select("time", "tags", "action", "kept_action", "Priority", "p_c0", "model_version").rename(names)
    assert_frame_equal(queue, policy.apply(items[:50]).hstack(expected))
    assert policy.apply(own).columns[-1] == "model_version"
    with pytest.raises(ct.InputError, match="no column 'txet', which was named to be kept"):
        policy.apply(own, keep="txet")


def test_a_kept_column_may_come_from_any_table_but_an_item_s_rows_must_agree(policy):
    log = make_log(3, votes=2).drop("truth").with_columns(note=pl.Series([None, "a", "b", "b", None, None]))
    texts = pl.DataFrame({"item": log["item"].unique().sort(descending=True), "text": ["z", "y", "x"]})
    queue = policy.apply([log, texts], keep=["note", "text"])
    assert queue.select("note", "text").rows() == [("a", "x"), ("b", "y"), (None, "z")]
    with pytest.raises(ct.InputError, match="must agree"):
        policy.apply(log.with_columns(note=pl.int_range(6)), keep="note")


def test_the_list_to_label_carries_columns():
    log = unreviewed(make_log(60)).with_columns(text="about " + pl.col("item"), model_version=pl.lit("v2"))
    listed = ct.plan(log.reverse()).items_to_label(10, keep="text")
    assert listed.columns == ["item", "truth_prob", "truth", "text", "model_version"]
    assert (listed["text"] == "about " + listed["item"]).all()


def test_the_command_writes_the_asked_or_the_audited_alone(policy, items, tmp_path):
    policy.save(tmp_path / "policy.json")
    (own := items.with_columns(text="about " + pl.col("item"))).write_parquet(tmp_path / "items.parquet")
    start = "apply", tmp_path / "policy.json", tmp_path / "items.parquet", "--out", tmp_path / "out.parquet"
    whole, asked = policy.apply(own, 0.15, audit=0.05, keep="text"), pl.col("action") == "ask"
    for only, rows in {"ask": asked, "audit": pl.col("audit"), "ask,audit": asked | pl.col("audit")}.items():
        done = run(*start, "--budget", "15%", "--audit", "5%", "--keep", "text", "--only", only, "--json")
        assert json.loads(done.out).items() >= {"items": 2000, "ask": 300, "audit": 100}.items()
        assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), whole.filter(rows))
    assert "Add --audit" in run(*start, "--only", "audit").err
    assert "must be ask, audit or both" in run(*start, "--only", "auto").err
