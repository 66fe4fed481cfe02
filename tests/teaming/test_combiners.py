import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from calibrateam import BucketCombiner, ClassifierCombiner, ConfusionCombiner, InputError, JointCombiner, World
from calibrateam.metrics import ece, log_loss

ALL = [JointCombiner, ConfusionCombiner, BucketCombiner, ClassifierCombiner]


def draw(probs, rng):
    return (np.log(probs) + rng.gumbel(size=probs.shape)).argmax(axis=1)


def simulate(n, n_classes, accuracies=(0.8,), seed=0):
    """An overconfident model, and simulated reviewers who err at random: (probs, human, y, reviewer, posterior)."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(n, n_classes)) * np.sqrt(2 * np.log(n_classes))
    y, reviewer = draw(softmax(logits, axis=1), rng), rng.integers(0, len(accuracies), n)
    right = np.array(accuracies)[reviewer]
    human = np.where(rng.random(n) < right, y, (y + rng.integers(1, n_classes, n)) % n_classes)
    likelihood = np.where(
        human[:, None] == np.arange(n_classes), right[:, None], (1 - right[:, None]) / (n_classes - 1)
    )
    return softmax(1.5 * logits, axis=1), human, y, reviewer, softmax(logits + np.log(likelihood), axis=1)


def divergence(true, probs):
    return (true * np.log(true / probs)).sum(axis=1).mean()


@pytest.fixture(scope="module")
def census():
    """A world, and a log in which every (state, vote, class) has exactly its share of the rows."""
    joint = [[4, 1, 0], [1, 1, 3], [1, 3, 1], [2, 2, 1], [1, 1, 3], [3, 0, 2]]
    world = World(joint, model=[0, 0, 1, 1, 2, 2], human=[0, 1, 0, 1, 1, 0])
    counts = world.outcomes() * 30 * 15
    np.testing.assert_allclose(counts, counts.round())
    state, human, y = np.repeat(np.indices(counts.shape).reshape(3, -1), counts.round().astype(int).ravel(), axis=1)
    return world, state, (world.predict(world.model)[state], human, y)


def test_equation_1_by_hand():
    # Class 0 draws votes 0, 0, 0, 1 and class 1 draws 1, 1. One is added to each count.
    fitted = ConfusionCombiner(temperature=2).fit([0.5] * 7, [0, 0, 0, 1, 1, 1, -1], [0, 0, 0, 0, 1, 1, 1])
    np.testing.assert_allclose(fitted.confusion_, [[4 / 6, 2 / 6], [1 / 4, 3 / 4]])
    # The temperature turns odds of 9 to 1 into 3 to 1.
    combined = fitted.predict_proba([[0.9, 0.1]] * 3, [0, 1, -1])
    np.testing.assert_allclose(combined[:, 0] / combined[:, 1], [3 * (4 / 6) / (1 / 4), 3 * (2 / 6) / (3 / 4), 3])


def test_equation_1_agrees_with_enumeration(census):
    world, state, (probs, human, y) = census
    fitted = ConfusionCombiner(smoothing=0, temperature=1).fit(probs, human, y)
    np.testing.assert_allclose(fitted.confusion_, world.confusion())
    np.testing.assert_allclose(fitted.predict_proba(probs, human), world.confusion_combination()[state, human])


def test_exact_buckets_are_the_best_combination(census):
    world, state, (probs, human, y) = census
    combined = BucketCombiner(bins=None, smoothing=0).fit(probs, human, y).predict_proba(probs, human)
    np.testing.assert_allclose(combined, world.best_combination()[state, human])


def test_a_vote_that_is_ruled_out_changes_nothing():
    fitted = ConfusionCombiner(smoothing=0, temperature=1).fit([0.5] * 2, [0, 1], [0, 1])
    np.testing.assert_array_equal(fitted.predict_proba([[1, 0]], [1]), [[1, 0]])


@pytest.mark.parametrize("n", [5, 3000])
def test_the_temperature_weighs_its_prior_against_the_summed_loss(n):
    probs, human, y, *_ = simulate(n, 4)
    probs = softmax(np.log(probs) / 3, axis=1)

    def loss(log_t):
        return -log_softmax(np.log(probs) / np.exp(log_t), axis=1)[np.arange(n), y].sum() + (log_t - 0.5) ** 2 / 0.5

    temperature = ConfusionCombiner().fit(probs, human, y).temperature_
    assert temperature == pytest.approx(np.exp(minimize_scalar(loss).x), rel=1e-4)
    assert (abs(temperature - 0.5) < 0.05) == (n == 3000)


def test_buckets_agree_with_a_group_by():
    probs, human, y, *_ = simulate(1000, 3)
    frame = pd.DataFrame({"vote": human, "top": probs.argmax(axis=1), "range": pd.qcut(probs.max(axis=1), 4)})
    groups = pd.get_dummies(y, dtype=float).groupby([frame[name] for name in frame], observed=True)
    expected = (groups.transform("sum") + 2 * probs) / (groups.transform("count") + 2)
    combined = BucketCombiner(bins=4, smoothing=2).fit(probs, human, y).predict_proba(probs, human)
    np.testing.assert_allclose(combined, expected)


def test_an_empty_bucket_returns_the_model():
    fitted = BucketCombiner(smoothing=0).fit([0.9] * 4, [1] * 4, [0, 1, 1, 1])
    np.testing.assert_allclose(fitted.predict_proba([0.9, 0.9, 0.2], [1, 0, 1])[:, 1], [0.75, 0.9, 0.2])


def test_equal_confidences_share_a_bucket_whatever_their_rows_sum_to():
    probs = [[0.7, 0.2, 0.1], [0.7, 0.15, 0.15]]
    combined = BucketCombiner(bins=2, smoothing=0).fit(probs, [0, 0], [0, 1]).predict_proba(probs, [0, 0])
    np.testing.assert_allclose(combined, [[0.5, 0.5, 0]] * 2)


def test_the_classifier_sees_log_scores_and_the_vote():
    probs, human, y, *_ = simulate(500, 3)
    inputs = np.column_stack([np.log(probs), np.eye(3)[human]])
    classifier = LogisticRegression(C=0.1, tol=1e-10, max_iter=1000)
    combined = ClassifierCombiner(classifier=classifier).fit(probs, human, y).predict_proba(probs, human)
    assert not hasattr(classifier, "classes_")
    np.testing.assert_allclose(combined, classifier.fit(inputs, y).predict_proba(inputs), atol=1e-5)


def test_a_class_that_the_classifier_never_saw_keeps_its_column():
    fitted = ClassifierCombiner(classifier=DecisionTreeClassifier()).fit(np.full((2, 3), 1 / 3), [0, 2], [0, 2])
    np.testing.assert_array_equal(fitted.predict_proba(np.full((2, 3), 1 / 3), [0, 2]), np.eye(3)[[0, 2]])


@pytest.mark.parametrize(
    ("classifier", "message"), [(LinearSVC(), "no predict_proba"), (LogisticRegression, "instance")]
)
def test_an_unfit_classifier_is_named(classifier, message):
    with pytest.raises(InputError, match=message):
        ClassifierCombiner(classifier=classifier).fit([0.2, 0.7], [0, 1], [0, 1])


@pytest.mark.parametrize("kind", ALL)
def test_gaps_mean_no_vote_and_some_vote_is_needed(kind):
    probs, human, y, *_ = simulate(60, 3)
    human[::3] = -1
    expected = kind().fit(probs, human, y).predict_proba(probs, human)
    gappy = [None if vote < 0 else int(vote) for vote in human]
    for votes in (gappy, pl.Series(gappy), pd.Series(gappy, dtype="Int64"), np.array(gappy, float)):
        np.testing.assert_array_equal(kind().fit(probs, votes, y).predict_proba(probs, votes), expected)
    with pytest.raises(InputError, match="no vote"):
        kind().fit(probs, [None] * 60, y)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_joint_combiner_nears_the_true_posterior(n_classes):
    fitted = JointCombiner().fit(*simulate(4000, n_classes)[:3])
    probs, human, _, _, posterior = simulate(4000, n_classes, seed=1)
    assert divergence(posterior, fitted.predict_proba(probs, human)) < 0.006
    alone = fitted.predict_proba(probs, np.full(4000, -1))
    assert divergence(softmax(np.log(probs) / 1.5, axis=1), alone) < 0.003


def test_a_vote_drawn_from_the_models_own_scores_is_not_counted_twice():
    def echo(seed):
        rng = np.random.default_rng(seed)
        probs = softmax(rng.normal(size=(4000, 4)) * 2, axis=1)
        return probs, draw(probs, rng), draw(probs, rng)

    probs, human, _ = echo(1)
    assert divergence(probs, JointCombiner().fit(*echo(0)).predict_proba(probs, human)) < 0.005
    assert divergence(probs, ConfusionCombiner().fit(*echo(0)).predict_proba(probs, human)) > 0.05


def test_skill_is_learned_and_an_unseen_reviewer_is_typical():
    accuracies = expit(np.linspace(-1, 3.5, 8))
    probs, human, y, reviewer, _ = simulate(4000, 4, accuracies)
    fitted = JointCombiner().fit(probs, human, y, reviewer=reviewer)
    assert np.corrcoef([fitted.skill_[str(who)] for who in range(8)], np.arange(8))[0, 1] > 0.97
    probs, human, y, reviewer, posterior = simulate(8000, 4, accuracies, seed=1)
    named, unnamed = fitted.predict_proba(probs, human, reviewer=reviewer), fitted.predict_proba(probs, human)
    assert divergence(posterior, named) < 0.15 * divergence(posterior, unnamed)
    assert ece(y, unnamed) < 0.03
    for strangers in (["new"] * 8000, [None] * 8000):
        np.testing.assert_array_equal(fitted.predict_proba(probs, human, reviewer=strangers), unnamed)
    np.testing.assert_array_equal(fitted.predict_proba(probs, human, reviewer=reviewer * 1.0), named)


def test_copies_of_a_vote_on_one_item_do_not_breed_confidence():
    probs, human, y, reviewer, _ = (np.repeat(part, 10, axis=0) for part in simulate(150, 5))
    fitted = JointCombiner().fit(probs, human, y, reviewer=reviewer, clusters=np.arange(1500) // 10)
    probs, human, _, reviewer, posterior = simulate(3000, 5, seed=1)
    assert divergence(posterior, fitted.predict_proba(probs, human, reviewer=reviewer)) < 0.1


def test_twenty_rows_are_enough_to_beat_the_model():
    probs, human, y, _, posterior = simulate(3000, 10, seed=99)
    losses = [
        log_loss(y, JointCombiner().fit(*simulate(20, 10, seed=s)[:3]).predict_proba(probs, human)) for s in range(8)
    ]
    assert max(losses) < 0.75 * log_loss(y, probs)
    assert np.mean(losses) < 1.25 * log_loss(y, posterior)


def test_a_thousand_classes_with_about_one_row_each():
    fitted = JointCombiner().fit(*simulate(800, 1000)[:3])
    probs, human, y, _, posterior = simulate(800, 1000, seed=1)
    assert log_loss(y, fitted.predict_proba(probs, human)) < 1.1 * log_loss(y, posterior)
