import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrateam.stats._sampling import chances, draw


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=30), st.integers(1, 35), st.integers(0, 99))
def test_the_count_is_fixed_and_chances_follow_worth(worth, n, seed):
    worth = np.array(worth)
    chance = chances(worth, n)
    assert chance.sum() == pytest.approx(min(n, len(worth)))
    assert draw(chance, seed).sum() == min(n, len(worth))
    ratios = (chance / worth)[chance < 1]
    np.testing.assert_allclose(ratios, ratios.max(initial=0))


def test_each_item_is_drawn_with_its_chance():
    chance = chances(np.array([1.0, 2, 3, 5, 40]), 3)
    np.testing.assert_allclose(np.mean([draw(chance, seed) for seed in range(3000)], axis=0), chance, atol=0.03)
