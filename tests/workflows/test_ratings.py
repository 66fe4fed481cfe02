"""A bare label, or a rating on any rising scale, in a plain plan and its policy."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from logs import make_log
from polars.testing import assert_frame_equal

import calibrateam as ct

RISK = np.array([0.02, 0.03, 0.05, 0.1, 0.15, 0.25, 0.35, 0.6, 0.8, 0.9])


def deciles(n, seed):
    """The simulated reviewers are right nine times in ten."""
    rng = np.random.default_rng(seed)
    decile = rng.integers(10, size=n)
    truth = rng.random(n) < RISK[decile]
    said = truth ^ (rng.random(n) < 0.1)
    names = np.array(["repaid", "defaulted"])
    return pl.DataFrame(
        {
            "item": [f"{seed}-{i}" for i in range(n)],
            "decile": decile + 1,
            "human": names[said * 1],
            "truth": names[truth * 1],
        }
    )


def labelled(n, seed, *, rated):
    log = make_log(n, human=3, seed=seed)
    probs = log.select("^p_.*$").to_numpy()
    log = log.select("item", "human", "truth", prediction=np.char.add("c", probs.argmax(axis=1).astype(str)))
    return log.with_columns(rating=np.ceil(probs.max(axis=1) * 7)) if rated else log


@cache
def decile_plan():
    return ct.plan(deciles(3000, 0), 0.3, columns={"rating": "decile"})


def test_deciles_become_the_real_risks_and_the_doubtful_ones_are_reviewed():
    plan = decile_plan()
    decided = plan.policy.apply(pl.DataFrame({"item": range(10), "decile": range(1, 11)}))
    np.testing.assert_allclose(decided["p_defaulted"], RISK, atol=0.09)
    assert decided["priority"].arg_max() in (6, 7)
    assert decided["action"][0] == "auto"
    assert any("rises with the class 'defaulted'" in note for note in plan.notes)


def test_only_the_order_of_a_scale_counts():
    log = deciles(3000, 0)
    for scale in (pl.col("decile") ** 3 - 500, 850 - 50 * pl.col("decile")):
        other = ct.plan(log.with_columns(rating=scale).drop("decile"), 0.3)
        assert_frame_equal(other.summary, decile_plan().summary)


@pytest.mark.parametrize("form", ["label", "rating", "deciles"])
def test_a_policy_decides_saves_explores_and_is_planned_again(form, tmp_path):
    def made(n, seed):
        return (
            deciles(n, seed).rename({"decile": "rating"})
            if form == "deciles"
            else labelled(n, seed, rated=form == "rating")
        )

    log, new = made(500, 0), made(400, 1).with_columns(item=pl.format("new-{}", "item"))
    ct.plan(log, 0.3, strategy="consult").policy.save(tmp_path / "policy.json")
    policy, items = ct.Policy.load(tmp_path / "policy.json"), new.drop("human", "truth")
    decided = policy.apply(items)
    assert [policy.decide(item) for item in items.to_dicts()] == [pytest.approx(row) for row in decided.to_dicts()]
    assert 0.2 < (decided["action"] == "ask").mean() < 0.4

    explored = policy.apply(items, explore=0.1)
    week = explored.hstack(new.select("truth")).with_columns(human=pl.when(action="ask").then(new["human"]))
    again = ct.plan([log, week], incumbent=policy, strategy="consult")
    assert again.to_dict()["counts"]["n_items"] == 900
    assert ct.plan(week, 0.3).policy.apply(items).height == 400
    assert ct.estimate(items, policy=policy).summary.height
    with pytest.raises(ct.InputError, match="not on probabilities"):
        policy.apply(items.select("item", score=0.5))


def test_a_bare_label_gets_the_confidence_that_it_has_earned_and_a_rating_adds_to_that():
    bare, rated = (labelled(2000, 0, rated=rated) for rated in (False, True))
    plans = [ct.plan(log, 0.2) for log in (bare, rated)]
    confidence = plans[0].policy.apply(bare.select("item", "prediction"))["confidence"]
    assert confidence.mean() == pytest.approx((bare["prediction"] == bare["truth"]).mean(), abs=0.01)
    assert any("bare label" in note for note in plans[0].notes)
    without, with_rating = (plan.summary.filter("recommended")["error"].item() for plan in plans)
    assert with_rating < without


def test_a_further_model_may_give_a_bare_label():
    log = make_log(800).with_columns(b_prediction=labelled(800, 0, rated=False)["human"]).drop("human")
    policy, item = ct.plan(log, models="b").policy, {"p_c0": 0.4, "p_c1": 0.4, "p_c2": 0.2}
    assert [policy.decide(item | {"b_prediction": name})["label"] for name in ("c0", "c1")] == ["c0", "c1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.when(pl.int_range(200) != 6).then("rating").alias("rating"), "column 'rating', row 7.*rating is empty"),
        (pl.format("c{}", pl.int_range(200) % 3).alias("truth"), "a rating alone can describe two classes"),
        (pl.lit("so-so").alias("rating"), "'so-so' is no rating"),
        (pl.lit(np.inf).alias("rating"), "a rating must be a finite number"),
        (pl.lit(None, pl.String).alias("prediction"), "prediction is empty. Fill it in, or drop the row"),
    ],
)
def test_a_bad_rating_is_refused(change, message):
    with pytest.raises(ct.InputError, match=message):
        ct.plan(deciles(200, 0).rename({"decile": "rating"}).drop("human").with_columns(change))


def test_ratings_are_not_audited_as_if_they_were_probabilities():
    with pytest.raises(ct.InputError, match="Only plan, and its policy, can also read"):
        ct.audit(deciles(200, 0), columns={"rating": "decile"})
