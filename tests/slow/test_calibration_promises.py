"""Error rates over many simulated logs. Run with `-m slow -s` to see the measured rates.

A third of each test's runs are made, unless CALIBRATEAM_ALL_RUNS is set.
"""

import os

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import binom

from calibrateam import AutoCalibration, Multicalibration, metrics
from calibrateam.calibration._ece import ece_interval
from calibrateam.calibration._scores import RankedClasses
from calibrateam.stats._bins import assign_bins
from calibrateam.stats._cluster_intervals import bootstrap

pytestmark = pytest.mark.slow

THINNING = 1 if os.environ.get("CALIBRATEAM_ALL_RUNS") else 3


def count(title, happens, runs):
    runs //= THINNING
    total = sum(bool(happens(np.random.default_rng(seed))) for seed in range(runs))
    print(f"\n{title}: {total} of {runs}")
    return total


def assert_rare(title, happens, runs):
    """Fail if the count is too high for a rate of 5%."""
    assert count(title, happens, runs) <= binom.ppf(0.95, runs // THINNING, 0.05)


def independent(rng):
    score = rng.random(2000)
    return rng.random(2000) < score, score, {"groups": rng.integers(0, 50, 2000)}


def repeated(rng):
    score = rng.random(1000)
    item = np.repeat(np.arange(1000), rng.integers(1, 8, 1000))
    return (rng.random(1000) < score)[item], score[item], {"groups": item % 50, "clusters": item}


def tied(rng):
    score = rng.choice([0.5, 0.8, 0.9, 0.99], 2000)
    return rng.random(2000) < score, score, {"groups": rng.integers(0, 50, 2000)}


def repeated_and_tied(rng):
    votes = rng.integers(1, 8, 1000)
    score = rng.choice([0.5, 0.8, 0.9, 0.99], 1000)
    item = np.repeat(np.arange(1000), votes)
    return (rng.random(1000) < score)[item], score[item], {"groups": item % 50, "clusters": item}


def dependent_weighted_and_extreme(rng):
    """Groups of very unequal size; half the rows of a cluster share their luck."""
    cluster = rng.integers(0, 500, 2000)
    group = rng.choice(50, 500, p=softmax(np.linspace(0, 3, 50)))[cluster]
    score = expit(rng.normal(4, 2, 500)[cluster] + rng.normal(size=2000))
    luck = np.where(rng.random(2000) < 0.5, rng.random(500)[cluster], rng.random(2000))
    return (
        luck < score,
        score,
        {"groups": group, "clusters": cluster, "sample_weight": rng.lognormal(size=2000)},
    )


@pytest.mark.parametrize("simulate", [independent, repeated, tied, repeated_and_tied, dependent_weighted_and_extreme])
def test_fifty_calibrated_groups_rarely_raise_an_alarm(simulate):
    missed = []

    def alarm(rng):
        y, score, options = simulate(rng)
        result = metrics.calibration_test(y, score, **options)
        missed.extend(not row.low <= 0 <= row.high for row in result.by_group)
        return result.significant

    assert_rare(f"False alarms, {simulate.__name__}", alarm, 500)
    print(f"Gap intervals that miss: {np.mean(missed):.3f}")
    assert np.mean(missed) < 0.055


def slice_search(rng, where, n=20_000):
    features = np.column_stack([rng.random((n, 4)), rng.integers(0, 20, n), rng.integers(0, 4, n)])
    score, planted = rng.uniform(0.05, 0.85, n), where(features)
    frame = pd.DataFrame(features).astype({4: "category", 5: "category"})
    search = metrics.worst_slices(rng.random(n) < score + 0.1 * planted, score, frame)
    return [found.holds(frame) for found in search.confirmed], planted


@pytest.mark.parametrize(
    ("name", "where", "least"),
    [
        ("a level", lambda x: x[:, 4] == 7, 26),
        ("a tail", lambda x: x[:, 0] > 0.95, 26),
        ("an intersection", lambda x: (x[:, 0] > 0.8) & (x[:, 5] == 1), 21),
    ],
)
def test_ten_points_in_a_twentieth_of_the_rows_are_found(name, where, least):
    def found(rng):
        slices, planted = slice_search(rng, where)
        return any((rows & planted).sum() > 0.5 * (rows | planted).sum() for rows in slices)

    assert count(f"Found in {name}", found, 30) >= least // THINNING


def test_calibrated_scores_rarely_yield_a_slice():
    assert_rare("False slices", lambda rng: slice_search(rng, lambda x: 0, n=2000)[0], 40)


def test_scores_that_are_equally_wrong_everywhere_rarely_yield_a_slice():
    def blamed(rng):
        logits = rng.normal(size=4000)
        y = rng.random(4000) < expit(logits + 0.5)
        return metrics.worst_slices(y, expit(2 * logits), rng.random((4000, 3))).confirmed

    assert_rare("Slices blamed for a shared error", blamed, 60)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_an_uninformative_group_is_rarely_significant(n_classes):
    def alarm(rng):
        logits = rng.normal(size=(300, n_classes)) * 2
        y = (0.5 * logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        group = 3 * (logits[:, 0] + rng.normal(size=300) > 0) + rng.integers(0, 3, 300)
        item = np.repeat(np.arange(300), rng.integers(1, 4, 300))
        return metrics.generalized_calibration(
            y[item], softmax(logits, axis=1)[item], group[item], clusters=item
        ).significant

    assert_rare(f"False information, {n_classes} classes", alarm, 100)


@pytest.mark.parametrize("error", [0, 0.03, 0.1])
def test_intervals_of_upward_biased_measures_cover(error):
    score, weights, rows = np.linspace(0.05, 0.85, 600), np.ones(600), np.arange(600)
    cells = assign_bins(score, weights, 15)

    def ece_missed(rng):
        interval = ece_interval((rng.random(600) < score + error) * 1.0, score, weights, rows, cells)
        return not interval.low <= error <= interval.high

    def split_missed(rng):
        ranked = RankedClasses((rng.random(600) < score + error) * 1, np.column_stack([1 - score, score]))
        interval = bootstrap(lambda drawn: ranked.split(drawn).miscalibration, weights, rows, fitted=True)
        return not interval.low <= error**2 <= interval.high

    assert_rare(f"ECE interval misses at {error}", ece_missed, 100)
    assert_rare(f"Miscalibration interval misses at {error}", split_missed, 50)


def test_multicalibrated_scores_are_rarely_touched():
    def touched(rng):
        score = rng.random(1000)
        fitted = Multicalibration().fit(score, rng.random(1000) < score, rng.normal(size=(1000, 3)))
        return not fitted._map.is_identity

    assert_rare("Needless repairs", touched, 60)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_calibrated_scores_are_rarely_recalibrated(n_classes):
    def touched(rng):
        logits = rng.normal(size=(1000, n_classes)) * 2
        y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        return AutoCalibration().fit(softmax(logits, axis=1), y).method_ != "none"

    assert_rare(f"Needless recalibrations, {n_classes} classes", touched, 100)
