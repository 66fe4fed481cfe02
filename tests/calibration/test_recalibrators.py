import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError
from scipy.special import expit, logit, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from calibrateam import (
    AutoCalibration,
    BetaCalibration,
    InputError,
    IsotonicCalibration,
    MatrixScaling,
    PlattScaling,
    TemperatureScaling,
    VectorScaling,
)
from calibrateam.calibration import _recalibration
from calibrateam.calibration._maps import Recalibration
from calibrateam.calibration._recalibration import Labelled
from calibrateam.metrics import log_loss

MANY_CLASSES = [TemperatureScaling, IsotonicCalibration, VectorScaling, MatrixScaling, AutoCalibration]
ALL = [*MANY_CLASSES, PlattScaling, BetaCalibration]


def simulate(n, n_classes, truth=lambda logits: logits, seed=0):
    """Scores, labels, and the labels' true probabilities."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(n, n_classes)) * 2
    true = truth(logits)
    return softmax(logits, axis=1), (true + rng.gumbel(size=true.shape)).argmax(axis=1), softmax(true, axis=1)


def divergence(true, probs):
    return (true * np.log(true / probs)).sum(axis=1).mean()


@pytest.mark.parametrize(("n", "n_classes"), [(5000, 2), (5000, 10), (210_000, 3)])
@pytest.mark.parametrize("temperature", [0.5, 3])
def test_the_temperature_agrees_with_scikit_learn(n, n_classes, temperature):
    pytest.importorskip("sklearn", "1.8")
    from sklearn.calibration import _TemperatureScaling

    probs, y, _ = simulate(n, n_classes, lambda logits: logits / temperature)
    weights = np.random.default_rng(0).integers(1, 4, n) * 1.0
    ours = TemperatureScaling().fit(probs, y, sample_weight=weights).temperature_
    # The imaginary row with a random label accounts for the difference, which fades as 1 / n.
    assert ours == pytest.approx(1 / _TemperatureScaling().fit(probs, y, weights).beta_, rel=20 / n)


def test_the_warm_up_on_a_large_log_does_not_let_row_order_in():
    probs, y, _ = simulate(210_000, 3, lambda logits: logits / 2)
    order = np.argsort(probs[np.arange(len(y)), y])
    expected = TemperatureScaling().fit(probs, y).temperature_
    assert TemperatureScaling().fit(probs[order], y[order]).temperature_ == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "terms"),
    [(PlattScaling, lambda p: logit(p)[:, None]), (BetaCalibration, lambda p: np.log(np.column_stack([p, 1 - p])))],
)
def test_platt_and_beta_are_logistic_regressions(kind, terms):
    probs, y, _ = simulate(5000, 2, lambda logits: logits * 0.6 + [0, 1])
    weights = np.random.default_rng(0).integers(0, 4, 5000)
    inputs = terms(probs[:, 1])
    theirs = LogisticRegression(C=1e9, tol=1e-9).fit(inputs, y, weights).predict_proba(inputs)
    np.testing.assert_allclose(kind().fit(probs, y, sample_weight=weights).predict_proba(probs), theirs, atol=1e-3)


def test_beta_and_temperature_never_reverse_the_scores():
    score = np.linspace(0.01, 0.99, 2000)
    for y in (score < 0.5, np.abs(score - 0.5) > 0.3):
        for kind in (BetaCalibration, TemperatureScaling):
            assert np.diff(kind().fit(score, y).predict_proba(score)[:, 1]).min() >= -1e-15


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_isotonic_knots_lie_on_scikit_learns_curve(n_classes, weighted):
    probs, y, _ = simulate(4000, n_classes, lambda logits: logits / 3)
    weights = np.random.default_rng(0).integers(0, 4, 4000) if weighted else np.ones(4000)
    fitted = IsotonicCalibration().fit(probs, y, sample_weight=weights)._map
    classes = [1] if n_classes == 2 else np.arange(n_classes)
    pooled = probs[:, classes].ravel(), (y[:, None] == classes).ravel(), np.repeat(weights, len(classes))
    theirs = IsotonicRegression().fit(*pooled)
    # Only the ends, which are kept off 0 and 1, differ.
    assert len(fitted.knots) > 15
    np.testing.assert_allclose(fitted.values[2:-2], theirs.predict(fitted.knots[2:-2]))


@pytest.mark.parametrize("kind", [TemperatureScaling, IsotonicCalibration])
def test_the_top_class_never_changes(kind):
    probs, y, _ = simulate(500, 5, lambda logits: logits + np.arange(5))
    np.testing.assert_array_equal(kind().fit(probs, y).predict(probs), probs.argmax(axis=1))


def steps(logits):
    return np.column_stack([0 * logits[:, 0], 2 * np.sign(logits[:, 1] - logits[:, 0])])


@pytest.mark.parametrize(
    ("n_classes", "truth", "method"),
    [
        (2, lambda logits: logits / 2, "temperature"),
        (5, lambda logits: logits * 2, "temperature"),
        (2, lambda logits: logits + np.array([0, 1.5]), "platt"),
        (4, lambda logits: logits + np.array([0, 1.5, -1, 0]), "vector"),
        (4, lambda logits: logits + np.roll(logits, 1, axis=1) / 2, "matrix"),
        (2, steps, "isotonic"),
    ],
)
def test_the_choice_finds_the_simplest_repair(n_classes, truth, method):
    probs, y, _ = simulate(5000, n_classes, truth)
    new, _, true = simulate(5000, n_classes, truth, seed=1)
    fitted = AutoCalibration().fit(probs, y)
    assert fitted.method_ == method
    assert divergence(true, fitted.predict_proba(new)) < 0.1 * divergence(true, new)
    stored = TypeAdapter(Recalibration).validate_json(fitted._map.model_dump_json())
    np.testing.assert_allclose(stored.transform(new), fitted.predict_proba(new))


def test_a_shift_that_no_temperature_undoes_is_repaired():
    rng = np.random.default_rng(0)
    true = expit(rng.normal(size=10_000) * 1.5)
    score, y = expit(logit(true) + 1.5), rng.random(10_000) < true
    assert np.abs(TemperatureScaling().fit(score, y).predict_proba(score)[:, 1] - true).mean() > 0.15
    assert np.abs(AutoCalibration().fit(score, y).predict_proba(score)[:, 1] - true).mean() < 0.01


@pytest.mark.parametrize("n_classes", [2, 5])
def test_calibrated_scores_are_left_alone_even_with_repeated_votes(n_classes):
    def left_alone(seed, clusters):
        probs, y, _ = (np.repeat(part, 8, axis=0) for part in simulate(200, n_classes, seed=seed))
        fitted = AutoCalibration().fit(probs, y, clusters=clusters)
        return fitted.method_ == "none" and np.allclose(fitted.predict_proba(probs), probs)

    assert sum(left_alone(seed, np.arange(1600) // 8) for seed in range(8)) >= 7
    assert sum(left_alone(seed, None) for seed in range(4)) <= 2, "copies pass for evidence unless they are named"


@pytest.mark.parametrize("enough", [100, 30_000])
def test_held_out_probabilities_come_from_the_other_folds(enough, monkeypatch):
    monkeypatch.setattr(_recalibration, "_ENOUGH_CLUSTERS", enough)
    probs, y, _ = simulate(2000, 3, lambda logits: logits / 3)
    folds = np.arange(2000) % 4
    choice = _recalibration.choose_recalibration(Labelled(probs, y, np.ones(2000)), folds, np.arange(2000))
    assert choice.method == "temperature"
    for held in folds == np.arange(4)[:, None]:
        expected = TemperatureScaling().fit(probs[~held], y[~held]).predict_proba(probs[held])
        np.testing.assert_allclose(choice.held_out[held], expected, atol=1e-6)
    judges = folds < (1 if enough == 100 else 4)
    assert choice.log_loss["temperature"] == pytest.approx(log_loss(y[judges], choice.held_out[judges]))


@pytest.mark.parametrize("kind", ALL)
def test_hard_labels_become_their_accuracy(kind):
    score = np.arange(2000) % 2
    y = np.where(np.arange(2000) % 20 < 4, 1 - score, score)
    np.testing.assert_allclose(kind().fit(score, y).predict_proba([0, 1])[:, 1], [0.2, 0.8], atol=0.01)


@pytest.mark.parametrize("kind", ALL)
def test_a_constant_score_becomes_the_base_rate(kind):
    fitted = kind().fit([0.9] * 2000, np.arange(2000) % 10 < 7)
    assert fitted.predict_proba([0.9])[0, 1] == pytest.approx(0.7, abs=0.01)


@pytest.mark.parametrize("kind", ALL)
def test_separable_rows_give_confidence_but_not_certainty(kind):
    score = np.repeat([0.3, 0.7], 200)
    repaired = kind().fit(score, score > 0.5).predict_proba([0.3, 0.7]).diagonal()
    assert ((repaired > 0.98) & (repaired < 0.9999)).all()


@pytest.mark.parametrize("kind", MANY_CLASSES)
def test_a_class_absent_from_training_stays_possible(kind):
    probs, y, _ = simulate(600, 4)
    fitted = kind().fit(probs[y < 3], y[y < 3])
    assert fitted.predict_proba([[0.01, 0.01, 0.01, 0.97]])[0, 3] > 0.05


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_short_floats_give_nearly_the_same_fit(kind, dtype):
    probs, y, _ = simulate(1000, 2, lambda logits: logits / 3)
    expected = kind().fit(probs, y).predict_proba(probs)
    assert np.abs(kind().fit(probs.astype(dtype), y).predict_proba(probs.astype(dtype)) - expected).mean() < 3e-3


@pytest.mark.parametrize(
    "kind", [TemperatureScaling, PlattScaling, BetaCalibration, IsotonicCalibration, VectorScaling]
)
def test_whole_weights_repeat_rows_and_shares_count_by_their_ratios(kind):
    probs, y, _ = simulate(1000, 2, lambda logits: logits / 2 + [0, 0.5])
    weights = np.random.default_rng(0).integers(0, 4, 1000)
    expected = kind().fit(np.repeat(probs, weights, axis=0), np.repeat(y, weights)).predict_proba(probs)
    np.testing.assert_allclose(kind().fit(probs, y, sample_weight=weights).predict_proba(probs), expected, atol=1e-3)
    shares = kind().fit(probs, y, sample_weight=weights / weights.sum()).predict_proba(probs)
    assert np.abs(shares - expected).mean() < 5e-3


@pytest.mark.parametrize("kind", [VectorScaling, MatrixScaling])
def test_shrinkage_keeps_many_parameters_from_harming_few_rows(kind):
    probs, y, _ = simulate(100, 20)
    new, _, true = simulate(3000, 20, seed=1)
    assert divergence(true, kind().fit(probs, y).predict_proba(new)) < 0.15


@pytest.mark.parametrize("kind", [PlattScaling, BetaCalibration])
def test_two_class_methods_refuse_more(kind):
    with pytest.raises(InputError, match="Use VectorScaling"):
        kind().fit(*simulate(10, 3)[:2])


@pytest.mark.parametrize(
    "damaged",
    [
        {"kind": "isotonic", "knots": [0.5, 0.2], "values": [0.1, 0.2]},
        {"kind": "isotonic", "knots": [0.2, 0.5], "values": [0, 0.2]},
        {"kind": "isotonic", "knots": [], "values": []},
        {"kind": "scaling", "floor": 0, "scale": [1, 1], "bias": [0, 0]},
        {"kind": "scaling", "floor": 0.1, "scale": [1, np.nan], "bias": [0, 0]},
    ],
)
def test_a_damaged_map_is_refused(damaged):
    with pytest.raises(ValidationError):
        TypeAdapter(Recalibration).validate_python(damaged)
