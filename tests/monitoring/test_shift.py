import numpy as np
import pytest

from calibrateam.monitoring._shift import Bins, differs, share_outside


@pytest.mark.parametrize("n", [15, 200, 5000])
def test_the_shift_test_keeps_its_level_and_finds_a_shift(n):
    rng, shares = np.random.default_rng(n), np.array([0.01, 0.09, 0.2, 0.3, 0.4])

    def alarms(new):
        draws = ((rng.multinomial(n, new)[None], rng.multinomial(500, shares)) for _ in range(600))
        return np.mean([differs(a * 1.0, np.array([n * 1.0]), b * 1.0, 500, 0.02, ordered=True)[0] for a, b in draws])

    assert alarms(shares) < 0.03
    assert alarms(shares[::-1]) > 0.9


def test_a_tiny_shift_in_huge_samples_is_no_alarm():
    counts, before = np.array([[51e6, 49e6]]), np.array([50e6, 50e6])
    assert not differs(counts, np.array([1e8]), before, 1e8, 0.01, ordered=True)[0]


def test_values_beyond_the_reference_get_a_cell_of_their_own():
    bins = Bins.of_numbers(np.arange(100.0), 4)
    assert bins.cells(np.array([-1, 0, 30, 99, 100, np.nan])).tolist() == [5, 0, 1, 3, 5, 4]
    counts, before = np.array([[20, 20, 20, 20, 0, 20], [25, 25, 25, 22, 0, 3.0]]), np.array([25, 25, 25, 25, 0, 0.0])
    assert share_outside(counts, np.array([100.0, 100]), before, 100, 0, 0.01).tolist() == [0.2, 0]
