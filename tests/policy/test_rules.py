from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import calibrateam as ct

LOAN = [[-18, 0], [240, 0]]


def test_the_loan_threshold_needs_no_data():
    assert ct.cost_threshold(LOAN) == 18 / 258
    assert ct.cost_threshold(np.fliplr(LOAN)) == 18 / 258
    assert ct.cost_threshold(np.add(LOAN, [[5], [-7]]) * 3) == pytest.approx(18 / 258)
    assert ct.bayes_action([18 / 258 - 1e-9, 18 / 258 + 1e-9], LOAN).tolist() == [0, 1]


@pytest.mark.parametrize(("k", "n_actions"), [(2, 2), (2, 5), (4, 2), (3, 3)])
def test_the_bayes_action_beats_every_other(k, n_actions):
    rng = np.random.default_rng(k + n_actions)
    probs, costs = rng.dirichlet(np.ones(k), 100), rng.normal(size=(k, n_actions))
    expected = [[sum(p[y] * costs[y, a] for y in range(k)) for a in range(n_actions)] for p in probs]
    assert ct.bayes_action(probs, costs).tolist() == [row.index(min(row)) for row in expected]
    assert ct.bayes_action(probs).tolist() == probs.argmax(axis=1).tolist()


@given(
    st.lists(st.tuples(st.integers(0, 1), st.integers(-3, 3), st.integers(1, 9)), min_size=1, max_size=25),
    st.tuples(st.integers(-9, 9), st.integers(1, 30), st.integers(-9, 9), st.integers(1, 30)),
    st.booleans(),
)
def test_the_best_threshold_is_that_of_brute_force(rows, prices, swapped):
    costs = [[prices[0], prices[0] + prices[1]], [prices[2] + prices[3], prices[2]]]
    y, score, stake = np.array(rows).T

    def total(t):
        return sum(Fraction(w * costs[label][int(s > t)]) for label, s, w in rows)

    best = max([-np.inf, *score], key=lambda t: (-total(t), t))
    given_costs = np.fliplr(costs) if swapped else costs
    assert ct.best_threshold(y, score, given_costs, stake=stake) == best
    assert ct.best_threshold(y[::-1], score[::-1], given_costs, stake=stake[::-1] / 7) == best
    assert ((np.exp(score) > ct.best_threshold(y, np.exp(score), given_costs, stake=stake)) == (score > best)).all()


def test_abstention_is_the_bayes_action_with_a_column_for_the_person():
    rng = np.random.default_rng(0)
    probs, costs = rng.dirichlet(np.ones(3), 500), np.array([[0, 1, 2, 0.4], [3, -1, 1, 0.4], [1, 1, 0.1, 0.4]])
    with_person = np.column_stack([costs, costs.min(axis=1) + 0.6])
    asked = ct.bayes_abstention(probs, costs, review_cost=0.6)
    assert 0.1 < asked.mean() < 0.9
    assert (asked == (ct.bayes_action(probs, with_person) == 4)).all()
    assert (ct.bayes_abstention(probs, review_cost=0.4) == (probs.max(axis=1) < 0.6)).all()


def test_abstention_keeps_to_its_budget_with_ties_together():
    probs = [0.5, 0.3, 0.7, 0.1, 1.0]
    assert ct.bayes_abstention(probs, budget=0.4).tolist() == [True, False, False, False, False]
    assert ct.bayes_abstention(probs, budget=0.6).tolist() == [True, True, True, False, False]
    assert ct.bayes_abstention(probs, budget=1).tolist() == [True, True, True, True, False]
    assert ct.bayes_abstention(probs, review_cost=0.3).tolist() == [True, False, False, False, False]
    assert ct.bayes_abstention(probs, budget=0.2, stake=[1, 1, 1, 9, 9]).tolist() == [False, False, False, True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ct.cost_threshold([[0, 1], [0, 1]]), "no threshold"),
        (lambda: ct.cost_threshold([[0, 1, 2], [2, 1, 0]]), "shape"),
        (lambda: ct.bayes_action([0.2], [[0, 1]] * 3), "each of the 2 classes"),
        (lambda: ct.bayes_action([0.2], [[0, np.inf], [1, 0]]), "infinite"),
        (lambda: ct.bayes_action([2.0], LOAN), "outside"),
        (lambda: ct.best_threshold([], []), "at least one row"),
        (lambda: ct.best_threshold([0, 2], [1, 2]), "no class"),
        (lambda: ct.best_threshold([0, 1], [1, 2], stake=[1, -1]), "stake"),
        (lambda: ct.bayes_abstention([0.2], budget=20), "share"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ct.InputError, match=message):
        call()
