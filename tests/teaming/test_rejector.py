import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax

from calibrateam import InputError, Rejector, World, bayes_deferral, delegation_risk
from calibrateam.metrics import ece


def random_world(seed):
    """The human sees what is hidden, and so is better in some states."""
    x = np.arange(18) // 3
    joint = np.random.default_rng(seed).dirichlet([0.15] * 3, 18)
    return World(joint, model=x // 2, human=np.arange(18), features=x, rejector=x)


@pytest.mark.parametrize("seed", range(5))
def test_equations_2_and_3_agree_with_enumeration(seed):
    world = random_world(seed)
    rho, model = world.human_accuracy(world.features), world.predict(world.model)
    np.testing.assert_array_equal(bayes_deferral(world.predict(world.features), rho), world.oracle())
    rules = [np.array(rule)[world.features] for rule in itertools.product([False, True], repeat=6)]
    risks = [delegation_risk(model, rho, rule, sample_weight=world.mass) for rule in rules]
    np.testing.assert_allclose(risks, [world.risk(rule) for rule in rules])
    for cost in (0, 0.2, 0.4):
        best = rules[np.argmin([risk + cost * world.mass @ rule for risk, rule in zip(risks, rules, strict=True)])]
        np.testing.assert_array_equal(bayes_deferral(model, rho, review_cost=cost), best)


def test_a_tie_does_not_defer_and_a_chance_of_deferring_mixes_the_risks():
    assert bayes_deferral([0.7, 0.7], [0.8, 0.81], review_cost=0.1).tolist() == [False, True]
    assert delegation_risk([0.6], [0.9], [0.25]) == pytest.approx(0.75 * 0.4 + 0.25 * 0.1)


def simulate(n, accuracy, seed=0):
    """A calibrated model, and a simulated human who is right with the chance `accuracy(confidence, x)`."""
    rng = np.random.default_rng(seed)
    logits, x = rng.normal(size=(n, 3)) * 2, rng.random(n)
    probs, y = softmax(logits, axis=1), (logits + rng.gumbel(size=(n, 3))).argmax(axis=1)
    rho = accuracy(probs.max(axis=1), x)
    return probs, np.where(rng.random(n) < rho, y, (y + rng.integers(1, 3, n)) % 3), y, x, rho


def test_rho_is_calibrated_and_follows_the_models_confidence():
    def accuracy(confidence, x):
        return expit(4 * confidence - 1.5)

    fitted = Rejector().fit(*simulate(5000, accuracy)[:3])
    probs, human, y, _, true = simulate(20_000, accuracy, seed=1)
    rho = fitted.predict_human_accuracy(probs)
    assert ece(human == y, rho) < 0.02
    # The fit sees the item's entropy, not its confidence, so it cannot follow this curve exactly.
    assert np.corrcoef(rho, true)[0, 1] > 0.9


def by_feature(confidence, x):
    return np.where(x > 0.6, 0.4, 0.95)


def site(x):
    return np.array(["north", "east", "south", "west", "far west"])[(x * 5).astype(int)]


FEATURES = {
    "numeric": lambda x: x,
    "with noise": lambda x: np.column_stack([np.sin(1e4 * x), x]),
    "text": site,
    "gaps that tell": lambda x: np.where(x > 0.6, np.nan, 1),
    "mixed lists": lambda x: [["a" if value < 0.6 else np.nan, None if value < 0.1 else 1.5] for value in x],
    "polars": lambda x: pl.DataFrame({"site": site(x), "age": [None if value < 0.1 else 3 for value in x]}),
    "pandas": lambda x: pd.DataFrame({"site": pd.Categorical(site(x)), "late": x > 0.9}),
    "pandas series": lambda x: pd.Series(site(x), dtype="string").where(x <= 0.6),
}


@pytest.mark.parametrize("form", FEATURES)
def test_a_feature_that_decides_who_is_better_is_used(form):
    probs, human, y, x, _ = simulate(2500, by_feature)
    fitted = Rejector().fit(probs, human, y, features=FEATURES[form](x))
    probs, human, y, x, true = simulate(4000, by_feature, seed=1)
    assert np.abs(fitted.predict_human_accuracy(probs, features=FEATURES[form](x)) - true).mean() < 0.04
    defer = fitted.predict(probs, features=FEATURES[form](x))
    best, blind = (bayes_deferral(probs, rho) for rho in (true, np.full(4000, true.mean())))
    ours, least, without = (delegation_risk(probs, true, rule) for rule in (defer, best, blind))
    assert ours - least < 0.1 * (without - least)


def test_a_useless_feature_changes_nothing():
    probs, human, y, x, _ = simulate(1500, lambda confidence, x: 0.8 + 0 * x)
    with_feature = Rejector().fit(probs, human, y, features=x).predict_human_accuracy(probs, features=x)
    np.testing.assert_allclose(with_feature, Rejector().fit(probs, human, y).predict_human_accuracy(probs), atol=0.02)


def test_columns_go_by_name_and_a_new_level_counts_as_a_gap():
    probs, human, y, x, _ = simulate(1500, by_feature)
    frame = pl.DataFrame({"site": site(x), "wave": np.sin(1e4 * x)})
    fitted = Rejector().fit(probs, human, y, features=frame)
    expected = fitted.predict_human_accuracy(probs, features=frame)
    np.testing.assert_array_equal(fitted.predict_human_accuracy(probs, features=frame.select("wave", "site")), expected)
    new, gap = (frame.with_columns(site=pl.lit(value, pl.String)) for value in ("new", None))
    np.testing.assert_array_equal(
        fitted.predict_human_accuracy(probs, features=new), fitted.predict_human_accuracy(probs, features=gap)
    )


def test_an_overconfident_model_is_recalibrated_before_the_comparison_and_cost_counts():
    probs, human, y, _, true = simulate(4000, lambda confidence, x: 0.85 + 0 * x)
    sharp = softmax(3 * np.log(probs), axis=1)
    for cost in (0, 0.2):
        defer = Rejector(review_cost=cost).fit(sharp, human, y).predict(sharp)
        assert (defer == bayes_deferral(probs, true, review_cost=cost)).mean() > 0.93


def test_bad_use_is_named():
    probs, human, y, x, rho = simulate(50, by_feature)
    plain, informed = Rejector().fit(probs, human, y), Rejector().fit(probs, human, y, features=x)
    for call, message in [
        (lambda: plain.predict(probs, features=x), "if, and only if"),
        (lambda: informed.predict(probs), "if, and only if"),
        (lambda: informed.predict(probs, features=np.column_stack([x, x])), "2 columns, but the fit saw 1"),
        (lambda: informed.predict(probs, features=site(x)), "not a number"),
        (lambda: Rejector().fit(probs, human, y, features=np.empty((50, 0))), "features has shape"),
        (lambda: bayes_deferral(probs, rho[1:]), "human_accuracy has shape"),
        (lambda: bayes_deferral(probs, 100 * rho), r"human_accuracy\[0\] is outside"),
        (lambda: bayes_deferral(probs, rho, review_cost=-1), "review_cost"),
        (lambda: delegation_risk(probs, rho, [2] * 50), r"defer\[0\] is outside"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
