"""What holds for every estimator."""

import copy
import inspect
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

import calibrateam as ct
from calibrateam import InputError

PUBLIC = [getattr(ct, name) for name in ct.__all__]
ESTIMATORS = [each for each in PUBLIC if inspect.isclass(each) and issubclass(each, BaseEstimator)]
LEARNED = {
    "AutoCalibration": ["method_"],
    "ClassifierCombiner": ["classifier_"],
    "ConfusionCombiner": ["confusion_", "temperature_"],
    "JointCombiner": ["skill_"],
    "TemperatureScaling": ["temperature_"],
}
TWO_CLASSES_ONLY = (ct.PlattScaling, ct.BetaCalibration)


def simulate(n_classes, n=240):
    """Every argument that some estimator takes. Scores are rounded, so many are tied."""
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(n, n_classes)) * 1.5
    features = np.column_stack([rng.integers(0, 2, n), rng.normal(size=n)])
    y = (logits + 2 * features[:, :1] * (np.arange(n_classes) == 1) + rng.gumbel(size=logits.shape)).argmax(axis=1)
    human = np.where(rng.random(n) < 0.95 - 0.7 * features[:, 0], y, rng.integers(0, n_classes, n))
    return {
        "probs": softmax(2 * logits, axis=1).round(2),
        "y": y,
        "human": np.where(np.arange(n) % 10 == 9, -1, human),
        "features": features,
        "reviewer": rng.integers(0, 4, n),
        "sample_weight": rng.integers(0, 4, n) * 1.0,
        "clusters": rng.integers(0, n // 2, n),
    }


def call(method, data):
    return method(**{name: data[name] for name in inspect.signature(method).parameters if name in data})


def answer(kind, data):
    return outputs(call(kind().fit, data), data)


def outputs(fitted, data):
    methods = [getattr(fitted, name) for name in ("predict_proba", "predict_human_accuracy") if hasattr(fitted, name)]
    return np.column_stack([call(method, data) for method in methods])


def rows_of(data, rows):
    return {name: values[rows] for name, values in data.items()}


@dataclass
class Case:
    kind: type
    data: dict
    fitted: BaseEstimator
    expected: np.ndarray


@pytest.fixture(
    scope="module",
    params=[(kind, k) for kind in ESTIMATORS for k in ([2] if kind in TWO_CLASSES_ONLY else [2, 9])],
    ids=lambda param: f"{param[0].__name__}-{param[1]}",
)
def case(request):
    kind, n_classes = request.param
    data = simulate(n_classes)
    for values in data.values():
        # So any write to an input fails, in every test.
        values.flags.writeable = False
    fitted = call(kind().fit, data)
    return Case(kind, data, fitted, outputs(fitted, data))


def test_the_suite_finds_every_estimator():
    assert len(ESTIMATORS) == 13


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_constructor_only_stores_its_settings(kind):
    settings = {name: object() for name in inspect.signature(kind).parameters}
    estimator = kind(**settings)
    assert vars(estimator) == estimator.get_params() == settings
    assert vars(kind().set_params(**settings)) == settings
    assert "random_state" not in settings
    assert all(each.kind is each.KEYWORD_ONLY for each in inspect.signature(kind).parameters.values())


def test_fit_returns_self_and_adds_only_learned_state(case):
    estimator, data = case.kind(), copy.deepcopy(case.data)
    settings = estimator.get_params()
    assert call(estimator.fit, data) is estimator
    assert estimator.get_params() == settings
    public = {name for name in vars(estimator).keys() - settings.keys() if not name.startswith("_")}
    assert public == {"classes_", *LEARNED.get(case.kind.__name__, ())}
    np.testing.assert_array_equal(estimator.classes_, np.arange(data["probs"].shape[1]))
    np.testing.assert_equal(data, case.data)
    # Nor does it keep a view of an input, or hand one back.
    assert not np.shares_memory(call(estimator.predict_proba, data), data["probs"])
    for values in data.values():
        values[...] = 0
    np.testing.assert_array_equal(outputs(estimator, case.data), case.expected)


def test_a_clone_is_unfitted_and_a_pickle_is_whole(case):
    assert vars(clone(case.fitted)) == case.fitted.get_params()
    np.testing.assert_array_equal(outputs(pickle.loads(pickle.dumps(case.fitted)), case.data), case.expected)


def test_a_second_fit_forgets_the_first(case):
    estimator = call(case.kind().fit, simulate(2, n=30))
    outputs(estimator, simulate(2, n=30))
    np.testing.assert_array_equal(outputs(call(estimator.fit, case.data), case.data), case.expected)


def test_rows_sum_to_one_and_predict_follows_them(case):
    probs = call(case.fitted.predict_proba, case.data)
    assert probs.shape == case.data["probs"].shape
    assert probs.dtype == np.float64
    assert probs.min() >= 0
    np.testing.assert_allclose(probs.sum(axis=1), 1, atol=1e-12)
    defers = case.kind is ct.Rejector
    expected = case.expected[:, -1] > probs.max(axis=1) if defers else probs.argmax(axis=1)
    np.testing.assert_array_equal(call(case.fitted.predict, case.data), expected)


def test_a_row_is_answered_alone_as_in_a_batch(case):
    for row in (0, 9):
        np.testing.assert_allclose(outputs(case.fitted, rows_of(case.data, [row]))[0], case.expected[row], atol=1e-12)


@pytest.mark.parametrize("optional", [True, False])
def test_row_order_changes_nothing(case, optional):
    data = {name: values for name, values in case.data.items() if optional or name not in ("clusters", "sample_weight")}
    order = np.random.default_rng(1).permutation(len(data["y"]))
    expected = case.expected if optional else answer(case.kind, data)
    np.testing.assert_allclose(answer(case.kind, rows_of(data, order)), expected[order], rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "convert",
    [
        lambda values: values.tolist(),
        lambda values: (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=np.arange(len(values))[::-1]),
        lambda values: pl.Series(values) if values.ndim == 1 else pl.DataFrame(values, orient="row"),
        np.asfortranarray,
    ],
    ids=["lists", "pandas", "polars", "column-major"],
)
def test_every_container_gives_the_same_answer(case, convert):
    data = {name: convert(values) for name, values in case.data.items()}
    np.testing.assert_allclose(answer(case.kind, data), case.expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_vector_is_the_probability_of_class_one(kind):
    data = simulate(2)
    score = data["probs"][:, 1]
    expected = answer(kind, data | {"probs": np.column_stack([1 - score, score])})
    np.testing.assert_allclose(answer(kind, data | {"probs": score}), expected, atol=1e-10)


AWKWARD = {
    "zeros and ones": lambda data, k: data | {"probs": np.eye(k)[data["probs"].argmax(axis=1)]},
    "tiny": lambda data, k: data | {"probs": np.eye(k)[data["probs"].argmax(axis=1)].clip(min=1e-320)},
    "constant": lambda data, k: data | {"probs": np.full(data["probs"].shape, 1 / k)},
    "float16": lambda data, k: data | {name: data[name].astype(np.float16) for name in ("probs", "features")},
    "float32": lambda data, k: data | {name: data[name].astype(np.float32) for name in ("probs", "features")},
    "separable": lambda data, k: data | dict.fromkeys(("y", "human"), data["probs"].argmax(axis=1)),
    "always wrong": lambda data, k: data | {"y": data["probs"].argmin(axis=1), "human": data["probs"].argmax(axis=1)},
    "one class": lambda data, k: data | {"y": data["y"] * 0},
    "one class in a group": lambda data, k: data | {"y": np.where(data["features"][:, 0] == 1, 1, data["y"])},
    "absent class": lambda data, k: data | {"y": data["y"].clip(max=k - 2)},
    "one cluster": lambda data, k: data | {"clusters": data["clusters"] * 0},
    "one row": lambda data, k: rows_of(data, [0]) | {"sample_weight": np.ones(1)},
    "two rows": lambda data, k: rows_of(data, [0, 1]) | {"sample_weight": np.ones(2)},
    "huge weights": lambda data, k: data | {"sample_weight": data["sample_weight"] * 1e300},
    "tiny weights": lambda data, k: data | {"sample_weight": data["sample_weight"] * 1e-300},
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_input_gives_probabilities_on_any_rows(case, name):
    ordinary, k = rows_of(case.data, slice(80)), len(case.fitted.classes_)
    data = AWKWARD[name](ordinary, k)
    for fitted, rows in [(call(case.kind().fit, data), ordinary), (case.fitted, data)]:
        result = outputs(fitted, rows)
        assert ((result >= 0) & (result <= 1)).all()
        np.testing.assert_allclose(result[:, :k].sum(axis=1), 1)


def spoiled(values, value):
    values = values.astype(float)
    values[3] = value
    return values


BAD = [
    ("probs", lambda probs: spoiled(probs, np.nan), r"probs\[3\] is NaN"),
    ("probs", lambda probs: spoiled(probs, np.inf), r"probs\[3\] is NaN or infinite"),
    ("probs", lambda probs: spoiled(probs, -0.5), r"probs\[3\] is outside"),
    ("probs", lambda probs: spoiled(probs, 0), r"probs\[3\] sums to 0"),
    ("probs", lambda probs: probs[:0], "probs has shape"),
    ("probs", lambda probs: probs[:, :1], "probs has shape"),
    ("probs", lambda probs: probs[None], "probs has shape"),
    ("probs", lambda probs: [["a", "b"]] * len(probs), "probs must hold only numbers"),
    ("probs", lambda probs: [*probs[1:].tolist(), [1]], "probs must hold only numbers"),
    ("y", lambda y: y[1:], "y has shape"),
    ("y", lambda y: spoiled(y, 0.5), r"y\[3\] is 0.5"),
    ("y", lambda y: spoiled(y, -1), r"y\[3\] is -1"),
    ("y", lambda y: spoiled(y, np.nan), r"y\[3\] is NaN"),
    ("y", lambda y: y.astype(str), "y holds text"),
    ("human", lambda human: human[1:], "human has shape"),
    ("human", lambda human: spoiled(human, 99), r"human\[3\] is 99"),
    ("human", lambda human: [*human[1:], [0, 1]], "human has rows of different lengths"),
    ("features", lambda features: features[1:], "features has"),
    ("features", lambda features: features[None], "features has shape"),
    ("features", lambda features: [*features[1:].tolist(), [1]], "features (has rows|must hold)"),
    ("reviewer", lambda reviewer: reviewer[1:], "reviewer has shape"),
    ("sample_weight", lambda weights: -weights, "sample_weight must be"),
    ("sample_weight", lambda weights: 0 * weights, "sample_weight must be"),
    ("clusters", lambda clusters: clusters[1:], "clusters has shape"),
    ("clusters", lambda clusters: spoiled(clusters, np.nan), r"clusters\[3\] is empty"),
]


def test_bad_input_is_named_and_leaves_the_fit_as_it_was(case):
    estimator = copy.deepcopy(case.fitted)
    for name, spoil, message in BAD:
        for method in (estimator.fit, estimator.predict_proba, estimator.predict):
            if name in inspect.signature(method).parameters:
                with pytest.raises(InputError, match=message):
                    call(method, case.data | {name: spoil(case.data[name])})
    with pytest.raises(InputError, match="3 classes, but the fit saw"):
        call(estimator.predict_proba, simulate(3))
    np.testing.assert_array_equal(outputs(estimator, case.data), case.expected)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_nothing_predicts_before_a_fit_has_succeeded(kind):
    data, estimators = simulate(2, n=30), [kind()]
    for name in kind().get_params():
        estimators.append(kind(**{name: "nonsense"}))
        with pytest.raises(InputError, match=name):
            call(estimators[-1].fit, data)
    for estimator in estimators:
        for method in (estimator.predict_proba, estimator.predict):
            with pytest.raises(NotFittedError):
                call(method, data)
