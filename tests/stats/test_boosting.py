import builtins
import json
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.special import expit

from calibrateam import InputError
from calibrateam.stats._boosting import QUICK, boost_logit, chance_of_fitting, forest_of, logit_loss, sorted_rows
from calibrateam.stats._forest import Forest

CATEGORICAL = [False, False, True]


def simulate(n, effect=1.0, seed=0):
    rng = np.random.default_rng(seed)
    features = np.column_stack([rng.normal(size=n), rng.normal(size=n), rng.integers(0, 12, n)])
    features[:, 1:][rng.random((n, 2)) < 0.1] = np.nan
    shift = effect * (np.sign(features[:, 0]) + np.isnan(features[:, 1]) - (features[:, 2] % 3 == 0))
    offset = rng.normal(size=n)
    return features, (rng.random(n) < expit(offset + shift)) * 1.0, offset, shift


def boost(features, outcome, offset, weights=None, folds=None):
    weights = np.ones(len(outcome)) if weights is None else weights
    folds = np.arange(len(outcome)) % 5 if folds is None else folds
    return boost_logit(features, CATEGORICAL, outcome, offset, weights, folds)


def train(rounds, leaves):
    features, outcome, _, _ = simulate(3000)
    options = {"objective": "binary", "num_leaves": leaves, "verbosity": -1, "num_threads": 1}
    return lightgbm.train(options, lightgbm.Dataset(features, outcome, categorical_feature=[2]), rounds)


SMALL = forest_of(train(3, 5).dump_model())


def test_predictions_equal_lightgbms_own_after_a_trip_through_json():
    booster = train(70, 32)
    forest = Forest.model_validate_json(forest_of(booster.dump_model()).model_dump_json())
    features = simulate(2500, seed=1)[0]
    features[:200, 0] = forest.threshold[forest.feature == 0][:200]
    features[200:230, 0] = features[230:260, 1] = [np.nan, 1e200, -1e200] * 10
    features[300:330, 2] = [99, -1, np.nan] * 10
    assert len(forest.level) > 0
    np.testing.assert_allclose(forest.predict(features), booster.predict(features, raw_score=True), atol=1e-12)
    assert forest.predict(features[:1]) == forest.predict(features)[0]


def test_rows_are_sorted_as_by_every_key_at_once():
    rng = np.random.default_rng(0)
    keys = [rng.integers(n, size=3000) * 1.0 for n in (4, 2, 400, 2, 3)]
    keys[-1][::7] = np.nan
    assert (sorted_rows(keys[:3], keys[3:]) == np.lexsort(keys[::-1])).all()


def test_a_sample_by_residual_learns_a_shift_in_a_rare_event_as_well_as_all_rows_do():
    features, _, offset, shift = simulate(40_000)
    rng, offset = np.random.default_rng(1), offset - 4.5
    outcome = (rng.random(len(offset)) < expit(offset + shift)) * 1.0
    sampling = replace(QUICK, sure_residual=0.15, final_steps=2)
    assert chance_of_fitting(outcome - expit(offset), sampling.sure_residual).mean() < 0.2

    def fit(boosting, rows):
        given = outcome[rows], offset[rows], np.ones(len(rows)), rows % 4
        return boost_logit(features[rows], CATEGORICAL, *given, boosting=boosting)[0]

    def regret(correction):
        chance = expit(offset + shift)
        return (logit_loss(chance, offset + correction) - logit_loss(chance, offset + shift)).mean()

    rows = np.arange(len(offset))
    whole, sampled = (fit(boosting, rows).predict(features) for boosting in (QUICK, sampling))
    assert regret(sampled) < regret(whole) + 0.01 * regret(0) < 0.1 * regret(0)
    assert (fit(sampling, rng.permutation(rows)).predict(features) == sampled).all()


def test_a_planted_shift_is_learned_and_the_corrections_are_out_of_fold():
    features, outcome, offset, shift = simulate(6000)
    forest, corrections = boost(features, outcome, offset)
    assert np.abs(forest.predict(features) - shift).mean() < 0.2
    assert np.abs(corrections - shift).mean() < 0.25
    in_sample = logit_loss(outcome, offset + forest.predict(features)).mean()
    assert logit_loss(outcome, offset + corrections).mean() > in_sample + 0.002


def test_useless_features_rarely_give_trees():
    fits = [boost(*simulate(1000, effect=0, seed=seed)[:3]) for seed in range(40)]
    empty = [corrections for forest, corrections in fits if forest.n_trees == 0]
    assert len(empty) >= 37
    assert not np.any(empty)
    assert not Forest.empty(3).predict(np.ones((2, 3))).any()


def test_row_order_changes_no_bit():
    features, outcome, offset, _ = simulate(2000)
    rng = np.random.default_rng(1)
    weights, folds, order = rng.exponential(size=2000), np.arange(2000) % 4, rng.permutation(2000)
    forest, corrections = boost(features, outcome, offset, weights, folds)
    shuffled = boost(features[order], outcome[order], offset[order], weights[order], folds[order])
    assert forest.n_trees > 0
    assert forest == shuffled[0]
    np.testing.assert_array_equal(corrections[order], shuffled[1])


def test_fractional_outcomes_and_a_fold_without_weight():
    features, outcome, offset, shift = simulate(2000)
    folds = np.arange(2000) % 4
    outcome = np.where(folds == 0, 1 - outcome, expit(offset + shift))
    _, corrections = boost(features, outcome, offset, (folds > 0) * 1e-9, folds)
    assert np.abs(corrections - shift)[folds == 0].mean() < 0.05


@pytest.mark.parametrize("n", [1, 2, 7, 500])
def test_constant_or_empty_features_give_no_trees(n):
    features = np.tile([1.0, np.nan, np.nan], (n, 1))
    assert boost(features, np.arange(n) % 2 * 1.0, np.zeros(n))[0].n_trees == 0


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_forest_is_refused_or_runs(data):
    stored = json.loads(SMALL.model_dump_json())
    entries = stored[data.draw(st.sampled_from([name for name in stored if name != "n_features"]))]
    at = data.draw(st.integers(0, len(entries) - 1))
    entries[at : at + 1] = data.draw(st.lists(st.integers(-2, 40) | st.integers() | st.floats(), max_size=2))
    try:
        forest = Forest.model_validate(stored)
    except ValidationError:
        return
    assert np.isfinite(forest.predict(simulate(50)[0])).all()


def test_a_missing_openmp_library_says_what_to_install(monkeypatch):
    real = builtins.__import__

    def without_openmp(name, *rest, **options):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return real(name, *rest, **options)

    monkeypatch.setattr(builtins, "__import__", without_openmp)
    with pytest.raises(InputError, match="libgomp1"):
        boost(*simulate(100)[:3])
