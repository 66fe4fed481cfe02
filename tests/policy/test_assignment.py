import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from calibrateam import InputError
from calibrateam._base.arrays import MISSING
from calibrateam.policy import _matching
from calibrateam.policy._assignment import assign_blocks
from calibrateam.policy._budget import ask_at_most

KINDS = ["unrelated", "skill", "specialists", "alike", "rounded", "stakes", "nearly alike"]


def assign(gain, eligible, capacity, limit, draws):
    return assign_blocks([(gain, eligible, draws.take)], capacity, limit)


def gains_of(kind, n_items, n_people, rng):
    value, skill = rng.beta(0.5, 2, (n_items, 1)), rng.uniform(0.5, 1, n_people)
    specialists = value * rng.uniform(0.2, 1, (5, n_people))[rng.integers(5, size=n_items)] - 0.02
    return {
        "unrelated": rng.normal(size=(n_items, n_people)),
        "skill": value * skill - rng.uniform(0, 0.05, n_people),
        "specialists": specialists,
        "alike": np.tile(value - 0.05, n_people),
        "rounded": (value * skill).round(1),
        "stakes": specialists * rng.lognormal(0, 3, (n_items, 1)),
        "nearly alike": value * (1 + 1e-7 * skill),
    }[kind]


def total(people, gain, eligible, capacity, limit):
    """The gain of an assignment, which must keep every rule."""
    items = np.flatnonzero(people != MISSING)
    assert eligible[items, people[items]].all()
    assert (gain[items, people[items]] > 0).all()
    assert (np.bincount(people[items], minlength=len(capacity)) <= capacity).all()
    assert limit is None or len(items) <= limit
    return gain[items, people[items]].sum()


def brute_force(gain, eligible, capacity, limit):
    n_items, n_people = gain.shape
    ways = np.array(list(itertools.product(range(n_people + 1), repeat=n_items)))
    loads = (ways[:, :, None] == np.arange(n_people)).sum(axis=1)
    allowed = (loads <= capacity).all(axis=1) & (loads.sum(axis=1) <= (n_items if limit is None else limit))
    worth = np.column_stack([np.where(eligible, gain, -np.inf), np.zeros(n_items)])
    return worth[np.arange(n_items), ways[allowed]].sum(axis=1).max()


def hungarian(gain, eligible, capacity, limit):
    """A column for each place. Places beyond the limit are taken by imaginary items that outbid all others."""
    places = np.repeat(np.where(eligible, gain, 0).clip(0), capacity, axis=1)
    spare = 0 if limit is None else max(capacity.sum() - limit, 0)
    table = np.vstack([places, np.full((spare, capacity.sum()), 2 * places.max())])
    rows, columns = linear_sum_assignment(table, maximize=True)
    return table[rows, columns][rows < len(gain)].sum()


def test_equals_brute_force():
    rng = np.random.default_rng(0)
    for case in range(200):
        n_items, n_people = rng.integers(1, 7), rng.integers(1, 4)
        gain = gains_of(KINDS[case % len(KINDS)], n_items, n_people, rng)
        limit = None if case % 3 == 0 else int(rng.integers(5))
        problem = gain, rng.random(gain.shape) < 0.8, rng.integers(4, size=n_people), limit
        found = total(assign(*problem, rng.random(n_items)), *problem)
        assert found == pytest.approx(brute_force(*problem), rel=1e-10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("limit", [None, 250])
@pytest.mark.parametrize("prices", ["estimated", "useless"])
def test_equals_the_hungarian_method_where_the_solver_sees_few_pairs(kind, limit, prices, monkeypatch):
    monkeypatch.setattr(_matching, "_FEW_PAIRS", 100)
    if prices == "useless":
        monkeypatch.setattr(_matching, "_estimate_prices", lambda *_: (np.zeros(12), 1.0))
    rng = np.random.default_rng(1)
    gain = gains_of(kind, 900, 12, rng)
    problem = gain, rng.random(gain.shape) < 0.9, rng.multinomial(400, rng.dirichlet(np.ones(12))), limit
    assert total(assign(*problem, rng.random(900)), *problem) == pytest.approx(hungarian(*problem), rel=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_row_order_blocks_and_scale_change_nothing(kind):
    rng = np.random.default_rng(2)
    gain, draws, capacity = gains_of(kind, 3000, 12, rng), rng.random(3000), np.arange(12) * 7
    eligible = rng.random(gain.shape) < 0.9
    people = assign(gain, eligible, capacity, 400, draws)
    assert (people != MISSING).sum() == 400
    order = rng.permutation(3000)
    blocks = (
        (gain[rows], eligible[rows], draws[rows].take) for rows in np.split(order, [0, 1, *range(100, 3000, 170)])
    )
    assert (assign_blocks(blocks, capacity, 400) == people[order]).all()
    for scale in (1e-9, 1e9):
        problem = gain, eligible, capacity, 400
        scaled = assign(gain * scale, *problem[1:], draws)
        assert total(scaled, *problem) == pytest.approx(total(people, *problem), rel=1e-10)


def test_one_person_gets_what_a_plain_budget_would_ask():
    rng = np.random.default_rng(3)
    gain, draws = rng.integers(-1, 3, (200, 1)) * 1.0, rng.random(200)
    people = assign(gain, np.ones((200, 1), bool), np.array([70]), None, draws)
    assert ((people == 0) == ask_at_most(gain[:, 0], gain[:, 0] > 0, 70, draws.take)).all()


def test_a_tiny_gain_beside_a_huge_one_is_still_taken():
    gain = np.array([[1e9, 1e9], [1e-9, 0]])
    assert assign(gain, np.ones((2, 2), bool), np.array([1, 1]), None, np.array([0.1, 0.2])).tolist() == [1, 0]


def test_beats_dealing_the_same_items_at_random_to_simulated_specialists():
    rng = np.random.default_rng(4)
    gain = gains_of("specialists", 2000, 10, rng)
    people = assign(gain, np.ones(gain.shape, bool), np.full(10, 30), None, rng.random(2000))
    items = np.flatnonzero(people != MISSING)
    assert gain[items, people[items]].sum() > 1.2 * gain[items, rng.permutation(people[items])].sum()


def test_blocks_are_not_held():
    rng = np.random.default_rng(5)
    blocks = ((rng.random((1000, 40)), np.ones((1000, 40), bool), rng.random(1000).take) for _ in range(200))
    tracemalloc.start()
    people = assign_blocks(blocks, np.full(40, 5), None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (people != MISSING).sum() == 200
    assert peak < 200_000 * 40 * 8 / 5


def test_nothing_to_do_and_boundless_room():
    gain, eligible, draws = np.array([[1.0, 2.0]] * 3), np.ones((3, 2), bool), np.arange(3) / 3
    boundless = np.full(2, np.iinfo(np.int64).max)
    assert assign(gain, eligible, boundless, None, draws).tolist() == [1, 1, 1]
    assert assign(gain, eligible, boundless, 0, draws).tolist() == [MISSING] * 3
    assert assign(gain * np.nan, ~eligible, boundless, None, draws).tolist() == [MISSING] * 3
    assert assign(gain[:, :0], eligible[:, :0], boundless[:0], None, draws).tolist() == [MISSING] * 3
    assert assign_blocks([], boundless, None).tolist() == []


def test_bad_input():
    gain, eligible, capacity, draws = np.ones((3, 2)), np.ones((3, 2), bool), np.array([1, 1]), np.arange(3) / 3
    with pytest.raises(InputError, match="below 0"):
        assign(gain, eligible, -capacity, None, draws)
    with pytest.raises(InputError, match="below 0"):
        assign(gain, eligible, capacity, -1, draws)
    with pytest.raises(InputError, match="each item and person"):
        assign(gain, eligible, capacity[:1], None, draws)
    with pytest.raises(InputError, match="item 3 is NaN"):
        assign_blocks([(gain, eligible, draws.take), (gain * np.inf, eligible, draws.take)], capacity, None)
