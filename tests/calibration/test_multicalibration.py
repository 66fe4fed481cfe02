import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.special import softmax
from sklearn.base import clone

from calibrateam import InputError, Multicalibration
from calibrateam.calibration._maps import MulticalibrationMap
from calibrateam.metrics import ece, log_loss
from calibrateam.stats._forest import Forest


def simulate(n, n_classes, effect=1.0, seed=0):
    """The model is overconfident at one site, and misses class 1 where a number is high or absent."""
    rng = np.random.default_rng(seed)
    features = np.column_stack([rng.integers(0, 4, n), rng.normal(size=n)])
    features[rng.random(n) < 0.1, 1] = np.nan
    logits = rng.normal(size=(n, n_classes)) * 2
    true = logits * np.where(features[:, :1] == 2, 1 - 0.7 * effect, 1)
    true[:, 1] += 1.5 * effect * ~(features[:, 1] < 0.5)
    y = (true + rng.gumbel(size=true.shape)).argmax(axis=1)
    return softmax(logits, axis=1), y, features, softmax(true, axis=1)


@pytest.mark.parametrize("n_classes", [2, 4, 20])
def test_group_errors_are_repaired_on_new_rows(n_classes):
    fitted = Multicalibration().fit(*simulate(3000, n_classes)[:3])
    probs, y, features, true = simulate(10_000, n_classes, seed=1)
    repaired = fitted.predict_proba(probs, features)
    np.testing.assert_allclose(repaired.sum(axis=1), 1)
    assert log_loss(y, repaired) - log_loss(y, true) < 0.4 * (log_loss(y, probs) - log_loss(y, true))
    site = features[:, 0] == 2
    assert ece(y[site], repaired[site]) < 0.4 * ece(y[site], probs[site])
    loaded = MulticalibrationMap.model_validate_json(fitted._map.model_dump_json())
    np.testing.assert_allclose(loaded.transform(probs[:5], features[:5]), repaired[:5])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_multicalibrated_scores_are_left_alone_even_with_repeated_votes(n_classes):
    probs, y, features, _ = (np.repeat(part, 5, axis=0) for part in simulate(600, n_classes, effect=0))
    fitted = Multicalibration().fit(probs, y, features, clusters=np.arange(3000) // 5)
    assert fitted._map.is_identity
    np.testing.assert_allclose(fitted.predict_proba(probs, features), probs)


def test_group_errors_that_cancel_over_the_classes_are_found():
    group = np.arange(900) // 300
    y = np.where(np.arange(900) % 2, group, np.arange(900) % 3)
    fitted = Multicalibration().fit(np.full((900, 3), 1 / 3), y, np.array(list("abc"))[group])
    repaired = fitted.predict_proba(np.full((3, 3), 1 / 3), list("abc"))
    np.testing.assert_allclose(repaired, 1 / 6 + np.eye(3) / 2, atol=0.05)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_row_order_changes_nothing(n_classes):
    probs, y, features, _ = simulate(1500, n_classes)
    score, order = (
        probs[:, 1].round(1) if n_classes == 2 else probs.round(2),
        np.random.default_rng(0).permutation(1500),
    )
    model = Multicalibration()
    shuffled = clone(model).fit(score[order], y[order], features[order])
    assert shuffled._map.forest.n_trees > 0
    assert model.fit(score, y, features)._map == shuffled._map


def test_weights_decide_the_frequencies():
    y, group = np.arange(1000) % 2, np.arange(1000) // 500
    fitted = Multicalibration().fit([0.5] * 1000, y, group, sample_weight=np.where(y == group, 3, 1))
    np.testing.assert_allclose(fitted.predict_proba([0.5, 0.5], [0, 1])[:, 1], [0.25, 0.75], atol=0.04)


def test_certain_scores_are_softened_and_an_unseen_level_counts_as_a_gap():
    rng = np.random.default_rng(0)
    score, group = rng.integers(0, 2, 3000), rng.integers(0, 2, 3000)
    y = np.where(rng.random(3000) < np.where(group == 1, 0.3, 0.05), 1 - score, score)
    fitted = Multicalibration().fit(score.astype(np.float16), y, np.array(list("ab"))[group])
    repaired = fitted.predict_proba([1, 1, 0, 1, 1], ["a", "b", "b", "new", np.nan])[:, 1]
    np.testing.assert_allclose(repaired[:3], [0.95, 0.7, 0.3], atol=0.04)
    assert repaired[3] == repaired[4]


@pytest.mark.parametrize("n", [1, 3, 300])
def test_separable_rows_and_an_absent_class_keep_every_class_possible(n):
    y = np.arange(n) % 2
    fitted = Multicalibration().fit(np.full((n, 3), 1 / 3), y, y)
    repaired = fitted.predict_proba(np.full((2, 3), 1 / 3), [0, 1])
    assert (repaired > 0).all()
    assert (repaired.diagonal() > 0.9).all() if n == 300 else np.allclose(repaired, 1 / 3)


@pytest.mark.parametrize("n_classes", [2, 3, 20])
@pytest.mark.parametrize("value", [-1e100, 1e100])
def test_the_most_extreme_loadable_map_still_gives_probabilities(n_classes, value):
    forest = Forest.empty(3).model_dump() | {"n_leaves": [1], "value": [value]}
    extreme = MulticalibrationMap(n_classes=n_classes, slope=100, shift=-100, forest=forest)
    probs = np.vstack([np.eye(n_classes), np.full(n_classes, 1 / n_classes)])
    np.testing.assert_allclose(extreme.transform(probs, np.full((len(probs), 1), np.nan)).sum(axis=1), 1)


@pytest.mark.parametrize("damage", [{"slope": np.nan}, {"n_classes": 1}, {"forest": Forest.empty(1)}])
def test_a_damaged_map_is_refused(damage):
    with pytest.raises(ValidationError):
        MulticalibrationMap(**{"n_classes": 2, "slope": 1, "shift": 0, "forest": Forest.empty(2)} | damage)


def test_one_cluster_is_no_evidence():
    score, y = np.full(200, 0.5), np.arange(200) % 10 > 0
    assert not Multicalibration().fit(score, y, score)._map.is_identity
    assert Multicalibration().fit(score, y, score, clusters=np.zeros(200))._map.is_identity


def test_a_matrix_must_have_the_columns_of_the_fit():
    with pytest.raises(InputError, match="2 columns, but the fit saw 1"):
        Multicalibration().fit([0.2, 0.7], [0, 1], [0.5, 1]).predict_proba([0.5], [[0, 1]])


def test_the_fitted_maps_load_without_the_libraries_that_fit_them():
    code = "import sys, calibrateam.calibration._maps, calibrateam.calibration._inputs; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"scipy", "sklearn", "lightgbm", "matplotlib"}.isdisjoint(loaded)
