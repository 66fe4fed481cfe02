import itertools

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from scipy.stats import binom

from calibrateam.calibration._significance import two_sided_p
from calibrateam.metrics import calibration_test, generalized_calibration


@pytest.mark.parametrize(
    ("n", "score", "hits"),
    [
        (1, 0.01, 1),
        (5, 0.5, 5),
        (20, 0.001, 1),
        (20, 0.01, 3),
        (30, 0.99, 27),
        (400, 0.3, 90),
        (300, 0.02, 0),
    ],
)
@pytest.mark.parametrize("copies", [1, 4])
def test_a_constant_score_gets_the_binomial_tail(n, score, hits, copies):
    item = np.repeat(np.arange(n), copies)
    exact = 2 * min(binom.cdf(hits, n, score), binom.sf(hits - 1, n, score))
    result = calibration_test(item < hits, np.full(len(item), score), clusters=item).overall
    assert result.p_value == pytest.approx(exact, rel=0.1)
    assert (result.count, result.n_clusters) == (n * copies, n)


@pytest.mark.parametrize("seed", range(3))
def test_the_tail_holds_its_level_over_every_outcome_of_a_small_weighted_group(seed):
    rng = np.random.default_rng(seed)
    logits, loads = rng.normal(2, 2.5, 9), rng.exponential(size=9) * rng.choice([-1, 1, 1], 9)
    outcomes = np.array(list(itertools.product([0.0, 1.0], repeat=9)))
    chances = expit((2 * outcomes - 1) * logits).prod(axis=1)
    p_values = np.array([two_sided_p(loads, outcome, logits, np.arange(9)) for outcome in outcomes])
    for level in (0.05, 0.01, 0.001):
        assert chances[p_values <= level].sum() <= level
    assert chances[p_values <= 0.05].sum() > 0.005


@pytest.mark.parametrize(
    ("truth", "pattern"),
    [
        (lambda p: expit(0.5 * logit(p)), "too extreme"),
        (lambda p: expit(2 * logit(p)), "too timid"),
        (lambda p: p + 0.1 * np.sin(4 * np.pi * p) * np.sign(p - 0.5), "uneven"),
        (lambda p: 0.85 * p, "too high"),
    ],
)
def test_a_miscalibrated_group_is_singled_out_even_with_no_mean_gap(truth, pattern):
    rng = np.random.default_rng(0)
    score, group = rng.uniform(0.02, 0.98, 15_000).round(2), np.arange(15_000) % 5
    y = rng.random(15_000) < np.where(group == 3, truth(score), score)
    result = calibration_test(y, score, groups=group)
    assert [(row.group, row.pattern) for row in result.by_group if row.significant] == [("3", pattern)]
    row = result.by_group[3]
    assert row.low < np.mean((truth(score) - score)[group == 3]) < row.high
    assert (row.low < 0 < row.high) == (pattern != "too high")


def test_large_clusters_of_independent_rows_keep_their_power():
    rng = np.random.default_rng(0)
    y = rng.random(10_000) < 0.53
    assert calibration_test(y, np.full(10_000, 0.5), clusters=np.arange(10_000) % 100).significant


def test_groupings_share_one_correction_and_weightless_groups_are_left_out():
    y, score = [1] * 8 + [0, 1] * 4, [0.5] * 16
    site, shift = ["a"] * 8 + [None] * 6 + ["z"] * 2, [0, 1] * 8
    groups = {"site": site, "both": np.column_stack([site, shift])}
    result = calibration_test(y, score, groups=groups, sample_weight=[1] * 14 + [0] * 2)
    names = [row.group for row in result.by_group]
    assert names == ["a", None, "a & 0", "a & 1", "(missing) & 0", "(missing) & 1"]
    first = result.by_group[0]
    assert (first.by, first.count, first.share) == ("site", 8, pytest.approx(8 / 14))
    assert first.p_adjusted == pytest.approx(7 * 2 * 0.5**8)


def test_one_cluster_proves_nothing():
    result = calibration_test([1] * 50, [0.5] * 50, clusters=[0] * 50).overall
    assert not result.significant
    assert (result.low, result.high) == (-0.5, 0.5)


def draw(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("kind", ["bias", "temperature"])
def test_the_information_in_a_group_is_its_known_value(kind):
    rng = np.random.default_rng(0)
    logits, group = rng.normal(size=(8000, 3)) * 1.5, rng.integers(0, 2, 8000)
    bias = np.array([0, 0.7, -0.7])
    both = [logits + bias, logits - bias] if kind == "bias" else [logits * 0.5, logits * 1.6]
    both = softmax(np.array(both), axis=2)
    own = both[group, np.arange(8000)]
    information = (own * np.log(own / both.mean(axis=0))).sum(axis=1).mean()
    result = generalized_calibration(draw(np.log(own), rng), softmax(logits, axis=1), group)
    assert result.significant
    assert 0 < result.low < information < result.high


def test_shared_miscalibration_is_not_information_even_if_the_group_follows_the_score():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=5000) * 2
    y, group = rng.random(5000) < expit(0.4 * logits + 0.5), logits + rng.normal(size=5000) > 0
    result = generalized_calibration(y, expit(logits), group)
    assert calibration_test(y, expit(logits), groups=group).significant
    assert not result.significant
    assert result.gain < 0.001
