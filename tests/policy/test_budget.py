import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrateam.policy._budget import Cutoff, Queue, ask_at_most, draws_from_ids, places

priorities = st.lists(st.integers(0, 5), min_size=1, max_size=40).map(lambda values: np.array(values, float))


@given(priorities, st.integers(0, 45), st.randoms())
def test_a_budget_takes_the_best_items_whatever_their_order(priority, n_places, random):
    ids, eligible = np.arange(len(priority)), priority > 0
    asked = ask_at_most(priority, eligible, n_places, lambda rows: draws_from_ids(ids[rows]))
    assert sorted(priority[asked], reverse=True) == sorted(priority[eligible], reverse=True)[:n_places]
    order = np.array(random.sample(range(len(ids)), len(ids)))
    again = ask_at_most(priority[order], eligible[order], n_places, lambda rows: draws_from_ids(ids[order][rows]))
    assert (again == asked[order]).all()


@given(priorities, st.floats(0, 1))
def test_a_queue_spends_its_share_and_treats_ties_alike(priority, share):
    asked = Queue(priority, np.zeros(len(priority), int)).asked(share)
    assert asked.mean() == pytest.approx(share, abs=1e-6)
    for level in np.unique(priority):
        assert np.ptp(asked[priority == level]) == 0
        assert (asked[priority > level] == 1).all() or not asked[priority == level].any()


@pytest.mark.parametrize("share", [0, 0.05, 0.3, 0.77, 1])
@pytest.mark.parametrize("levels", [1, 3, 10**9])
def test_a_cutoff_asks_its_share_of_new_items_even_among_ties(share, levels):
    old, new = np.random.default_rng(0).integers(levels, size=(2, 20_000)).astype(float)
    assert Cutoff.at_share(np.sort(old), share).asks(new, draws_from_ids).mean() == pytest.approx(share, abs=0.012)


def test_places_survive_rounding():
    assert [places(0.29, 100), places(0.2, 9), places(0, 5), places(1, 5)] == [29, 1, 0, 5]


def test_draws_are_uniform_and_differ_by_purpose():
    ties, explore = draws_from_ids(range(5000)), draws_from_ids(range(5000), "explore")
    assert np.abs(np.sort(ties) - np.linspace(0, 1, 5000)).max() < 0.025
    assert abs(np.corrcoef(ties, explore)[0, 1]) < 0.04
