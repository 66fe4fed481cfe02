"""Plans from little evidence stay near what an operation does today."""

import numpy as np
import polars as pl
import pytest
from logs import as_production_leaves_it, deploy, make_log, unreviewed, with_a_saboteur

import calibrateam as ct
from calibrateam.teaming._imputation import fractional_labels, pilot_posterior


def thresholding_error(log, budget):
    probs = log.select("^p_.*$").to_numpy()
    top, sure = np.char.add("c", probs.argmax(axis=1).astype(str)), probs.max(axis=1)
    return (np.where(sure < np.quantile(sure, budget), log["human"], top) != log["truth"].to_numpy()).mean()


@pytest.mark.parametrize("seed", range(4))
def test_a_thin_log_keeps_reviews_on_and_does_no_harm(seed):
    world = {"k": 2 + seed % 2, "human": 2.6}
    policy = ct.plan(as_production_leaves_it(make_log(1200, seed=seed, **world), seed), 0.15).policy
    fresh = make_log(20_000, seed=99, **world)
    assert policy.strategy == "consult"
    assert deploy(policy, fresh, 0.15)["wrong"].mean() < 1.1 * thresholding_error(fresh, 0.15)


def test_thirty_rows_change_few_of_the_models_answers():
    fresh, changed = unreviewed(make_log(5000, k=4, seed=99)), []
    top = np.char.add("c", fresh.select("^p_.*$").to_numpy().argmax(axis=1).astype(str))
    for seed in range(5):
        policy = ct.plan(make_log(30, k=4, seed=seed), 0.2).policy
        changed.append((policy.apply(fresh)["label"].to_numpy() != top).mean())
    assert max(changed) < 0.1


def test_one_reviewer_who_is_always_wrong_does_not_stop_the_others_being_asked():
    policy, fresh = ct.plan(with_a_saboteur(1500), 0.2).policy, with_a_saboteur(20_000, 1)
    asked = policy.apply(unreviewed(fresh), 0.2)["action"] == "ask"
    final = policy.apply(fresh.drop("truth").with_columns(pl.when(asked).then(pl.col("human", "reviewer"))), 0)
    assert asked.mean() == 0.2
    honest = fresh.filter(pl.col("reviewer") != "r0")
    assert (final["label"] != fresh["truth"]).mean() < thresholding_error(honest, 0.2)


def test_without_truths_the_pilot_is_its_prior_and_with_many_it_is_the_truth():
    rng, n = np.random.default_rng(0), 20_000
    logged, votes = rng.dirichlet(np.ones(3), n), np.eye(3)[rng.integers(3, size=n)]

    def normalised(weights):
        return weights / weights.sum(axis=1, keepdims=True)

    prior, real = normalised(logged * (2 * np.e**2) ** votes), normalised(logged**2 * [1, 3, 1] * np.e**votes)
    np.testing.assert_allclose(pilot_posterior(logged, votes, np.full(n, -1)), prior, atol=1e-5)
    y = (real.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)
    np.testing.assert_allclose(pilot_posterior(logged, votes, y), real, atol=0.03)


def test_fractional_labels_add_up_to_the_posterior():
    posterior = np.tile([0.9, 0.06, 0.03, 0.006, 0.004], (40_000, 1))
    posterior[::2] = [0.995, 0.004, 0.001, 0, 0]
    rows, labels, weights = fractional_labels(posterior, 0)
    np.testing.assert_allclose(np.bincount(labels, weights), posterior.sum(axis=0), rtol=0.06)
    assert len(np.unique(rows)) == 40_000


def test_with_no_truth_a_lone_vote_does_not_overrule_a_confident_model():
    world = {"k": 2, "human": 0.7}
    plan, fresh = ct.plan(make_log(1000, **world).drop("truth")), make_log(10_000, seed=1, **world)
    assert (fresh["human"] != fresh["truth"]).mean() > 0.3
    assert deploy(plan.policy, fresh)["wrong"].mean() < 0.14


def test_one_dear_kind_of_mistake_does_not_blow_up_the_teams_interval():
    """Reviews change few answers, so the team's cost is known nearly as well as the model's."""
    costs = {"c0": {"c0": 0, "c1": 5, "c2": 10}, "c1": {"c0": 1, "c1": 0, "c2": 1}, "c2": {"c0": 2, "c1": 1, "c2": 0}}
    log = as_production_leaves_it(make_log(5000, human=2.5), seed=1)
    summary = ct.plan(log, 0.15, costs=costs).summary
    above = dict(summary.select("strategy", pl.col("cost_high") - pl.col("cost")).iter_rows())
    assert above["consult"] < 1.3 * above["model"]


def test_a_few_truths_of_one_class_do_not_turn_every_answer_into_it():
    scores = [0.83, 0.3, 0.8, 0.88, 0.81, 0.42, 0.73]
    log = pl.DataFrame({"p_spam": scores, "p_ham": 1 - np.array(scores), "human": "spam", "truth": "spam"})
    items = pl.DataFrame({"p_spam": [0.05, 0.09, 0.9], "p_ham": [0.95, 0.91, 0.1]})
    assert ct.plan(log).policy.apply(items, budget=0)["label"].to_list() == ["ham", "ham", "spam"]
