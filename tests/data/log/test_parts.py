"""A pilot, weeks, votes and audits stack into one log, in which each file keeps its own chances."""

import numpy as np
import polars as pl
import pytest
from evidence import is_wrong, world
from logs import unreviewed

import calibrateam as ct
from calibrateam.data import Wanted, load_table, read_log


def read(tables, **options):
    wanted = Wanted(**options)
    return read_log(load_table(tables, "the log", wanted), wanted)


def of(log, seed):
    return log.items.ids.str.starts_with(f"s{seed}-").to_numpy()


@pytest.fixture(scope="module")
def pilot():
    return world(600, sharpness=2)


@pytest.fixture(scope="module")
def week(pilot):
    policy = ct.plan(pilot, 0.2).policy

    def tables(seed, audit):
        items = world(1000, seed, sharpness=2)
        queue = policy.apply(unreviewed(items), 0.2, explore=0.05)
        votes = items.filter(queue["action"] == "ask").select("item", "reviewer", "human")
        drawn = items.filter(np.random.default_rng([seed, 2]).random(1000) < audit)
        return queue, votes, drawn.select("item", "truth", truth_prob=audit)

    return tables


def test_each_part_keeps_its_scores_and_chances(pilot, week):
    (q1, v1, a1), (q2, v2, a2) = week(1, 0.05), week(2, 0.2)
    log = read([a2, q1, pilot, v1, a1, q2, v2])
    originals = pl.concat([pilot, world(1000, 1, sharpness=2), world(1000, 2, sharpness=2)]).sort("item")
    assert log.probs == pytest.approx(originals.select("^p_.*$").to_numpy())
    assert len(log.votes) == len(pilot) + len(v1) + len(v2)
    for seed, chance in enumerate([1, 0.05, 0.2]):
        assert log.truth_prob[of(log, seed)] == pytest.approx(chance)
    assert (log.review_prob[of(log, 0)] == 1).all()
    assert log.review_prob[of(log, 2)] == pytest.approx(q2.sort("item")["review_prob"])
    for assumed in ("review_prob was taken as 1", "taken as certain", "that file's other items too"):
        assert assumed in " ".join(log.notes)


def test_patterns_serve_every_verb(pilot, week, tmp_path):
    items = world(1000, 1, sharpness=2)
    for name, table in zip(("w0", "w1", "q1", "v1", "a1"), (pilot, unreviewed(items), *week(1, 0.1)), strict=True):
        table.write_csv(tmp_path / f"{name}.csv")
    files = [tmp_path / name for name in ("[wq][01].csv", "v1.csv", "a1.csv")]
    assert ct.audit(files).to_dict()["counts"]["n_items"] == 1600
    error = ct.estimate(tmp_path / "*.csv").summary.filter(metric="error")
    assert error["low"][0] < np.append(is_wrong(pilot), is_wrong(items)).mean() < error["high"][0]
    assert error["n_items"][0] == 1600


def test_an_audited_week_does_not_drown_a_pilot_that_is_like_it(pilot, week):
    def width(plan):
        row = plan.summary.filter(strategy="model")
        return (row["error_high"] - row["error_low"]).item()

    tables = [pilot.drop("human"), unreviewed(world(1000, 1, sharpness=2)), week(1, 0.05)[2]]
    both = ct.plan(tables)
    assert "look like the others" in " ".join(both.notes)
    assert width(both) < 1.1 * width(ct.plan(tables[0]))
    tables[0] = world(600, bias=6).drop("human")
    assert "look like the others" not in " ".join(ct.plan(tables).notes)


def test_a_week_without_an_audit_is_stood_for_by_the_others(week):
    (q1, v1, a1), (q2, v2, _) = week(1, 0.1), week(2, 0.1)
    log = read([q1, q2, v1, v2, a1])
    assert log.truth_prob == pytest.approx(0.05)
    assert "multiplied by 0.5" in " ".join(log.notes)


def test_reviews_without_chances_have_all_chances_estimated(week):
    (q1, v1, _), (_, v2, _) = week(1, 0.1), week(2, 0.1)
    log = read([q1, unreviewed(world(1000, 2)), v1, v2])
    assert log.review_prob is None
    assert "all were estimated together" in " ".join(log.notes)


def test_a_pilot_with_several_votes_and_other_headers_is_stacked_too(pilot, week):
    twice = pl.concat([pilot, pilot.with_columns(reviewer=pl.lit("r9"))])
    twice = twice.rename({"truth": "gold", **{f"p_c{k}": f"prob_c{k}" for k in range(3)}})
    queue, votes, audit = week(1, 0.1)
    log = read([twice, queue, pl.concat([votes, votes[:5]]), audit], columns={"p_": "prob_"})
    assert (len(log), len(log.votes), (log.truth >= 0).sum()) == (1600, 1205 + len(votes), 600 + len(audit))


def test_parts_that_do_not_fit_are_refused_by_name(pilot, week):
    queue, votes, _ = week(1, 0.1)
    with pytest.raises(ct.InputError, match=r"table 2 of the log.*output of apply"):
        read([pilot, queue.drop("^logged_.*$")])
    with pytest.raises(ct.InputError, match=r"table 2 of the log.*another form"):
        read([pilot, queue.select("item", prediction="label", confidence="confidence")])
    with pytest.raises(ct.InputError, match="table 3 of the log, column 'human', row 1"):
        read([pilot, queue, votes.with_columns(human=pl.lit("c7"))])
