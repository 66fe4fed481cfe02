import numpy as np
import pytest
from scipy import stats

from calibrateam.stats._significance import holm, is_clear_gain


def test_holm_on_a_worked_example():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.5])), [0.09, 0.04, 0.09, 0.5])


@pytest.mark.parametrize("copies", [1, 5])
def test_a_clear_gain_is_a_one_sided_t_test_of_the_clusters(copies):
    samples = np.random.default_rng(0).normal(0.7, size=(100, 12))
    item = np.arange(12).repeat(copies)
    clear = [is_clear_gain(gains[item], np.ones(len(item)), item, z=2) for gains in samples]
    assert clear == list(stats.ttest_1samp(samples, 0, axis=1, alternative="greater").pvalue < stats.norm.sf(2))
