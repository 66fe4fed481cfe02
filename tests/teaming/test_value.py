"""The value of a review, against enumerating every vote that could come."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from calibrateam._base.votes import Votes
from calibrateam.teaming._costs import Costs
from calibrateam.teaming._learning import Observations, fit_team
from calibrateam.teaming._team import log_likelihood
from calibrateam.teaming._value import abstention_gain, consultation_gain, delegation_gain, further_gain

K, N = 4, 60
COSTS = {
    "mistakes": Costs(n_classes=K),
    "matrix": Costs(n_classes=K, matrix=np.random.default_rng(1).uniform(1, 9, (K, K)) * (1 - np.eye(K))),
    "actions": Costs(n_classes=K, matrix=[[-3, 0], [8, 0], [1, 2], [20, 1]], names_classes=False),
}


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    y, item = rng.integers(K, size=700), np.repeat(np.arange(700), 2)
    who = rng.integers(5, size=len(item))
    raw = softmax(2 * (1.5 * np.eye(K)[y] + rng.standard_normal((700, K))), axis=1)
    seen = (1 + who / 2)[:, None] * np.eye(K)[y[item]] + rng.standard_normal((len(item), K))
    votes = Votes(item, seen.argmax(axis=1), who, confidence=softmax(seen, axis=1).max(axis=1))
    return fit_team(Observations(raw, y, votes, 5, np.arange(700)), seed=0)


@pytest.fixture(scope="module")
def team(fit):
    return fit.team.model_copy(update={"candour": None})


@pytest.fixture(scope="module")
def view(fit):
    return fit.view[np.arange(N)]


def everyone_votes(label, reviewer):
    return Votes(np.arange(N), np.full(N, label), np.full(N, reviewer))


def likelihoods(team, view, reviewer):
    """(votes, items, classes)."""
    who = np.full(N, reviewer)
    return np.exp([log_likelihood(team.hits, team.misses, view, np.full(N, h), who) for h in range(K)])


def saved(costs, action, after):
    expected = costs.expected(after)
    return expected[np.arange(N), action] - expected.min(axis=1)


@pytest.mark.parametrize("reviewer", [-1, 0, 4, 99])
def test_the_chances_of_the_votes_sum_to_one(team, view, reviewer):
    np.testing.assert_allclose(likelihoods(team, view, reviewer).sum(axis=0), 1)


@pytest.mark.parametrize("reviewer", [-1, 0, 4])
@pytest.mark.parametrize("costs", COSTS.values(), ids=COSTS)
def test_the_value_of_a_vote(team, view, costs, reviewer):
    chance = (likelihoods(team, view, reviewer) * view.probs).sum(axis=2)
    afters = [team.after_vote(view, everyone_votes(h, reviewer)) for h in range(K)]
    exact = sum(chance[h] * saved(costs, costs.best(view.probs), afters[h]) for h in range(K))
    assert exact.max() > 0.01
    who = None if reviewer < 0 else np.full(N, reviewer)
    np.testing.assert_allclose(consultation_gain(team, view, costs, who), exact, atol=1e-10)


@pytest.mark.parametrize("costs", COSTS.values(), ids=COSTS)
def test_the_value_of_a_second_opinion(team, view, costs):
    first = everyone_votes(1, 2)
    belief = team.after_votes(view, first)
    chance, exact = (likelihoods(team, view, 3) * belief).sum(axis=2), 0
    for h in range(K):
        both = Votes(np.repeat(np.arange(N), 2), np.tile([1, h], N), np.tile([2, 3], N))
        exact += chance[h] * saved(costs, costs.best(belief), team.after_votes(view, both))
    assert exact.max() > 0.01
    np.testing.assert_allclose(further_gain(team, view, costs, first, np.full(N, 3)), exact, atol=1e-10)


def test_the_value_of_a_vote_with_a_stated_confidence(fit, view):
    team, candour, costs, exact = fit.team, fit.team.candour, COSTS["mistakes"], 0
    joint = likelihoods(team, view, -1) * view.probs
    for h in range(K):
        right = joint[h, :, h]
        for knot, if_right, if_wrong in zip(candour.knots, candour.if_right, candour.if_wrong, strict=True):
            after = team.after_vote(view, replace(everyone_votes(h, -1), confidence=np.full(N, knot)))
            chance = if_right * right + if_wrong * (joint[h].sum(axis=1) - right)
            exact += chance * saved(costs, costs.best(view.probs), after)
    assert (np.diff(candour.bonus) > 0).all()
    np.testing.assert_allclose(consultation_gain(team, view, costs), exact, atol=1e-10)


@pytest.mark.parametrize("costs", COSTS.values(), ids=COSTS)
def test_the_gain_from_delegating(team, view, costs):
    team = team.model_copy(update={"rho_scaling": np.array([0.0, 1.0])})
    joint = likelihoods(team, view, -1) * view.probs
    human = sum(
        costs.expected(joint[h] / joint[h].sum(axis=1, keepdims=True))[:, costs.answer[h]] * joint[h].sum(axis=1)
        for h in range(K)
    )
    np.testing.assert_allclose(
        delegation_gain(team, view, costs), costs.expected(view.probs).min(axis=1) - human, atol=1e-6
    )


@pytest.mark.parametrize("costs", COSTS.values(), ids=COSTS)
def test_the_gain_from_a_perfect_reviewer(view, costs):
    exact = sum(view.probs[:, k] * saved(costs, costs.best(view.probs), np.eye(K)[[k] * N]) for k in range(K))
    np.testing.assert_allclose(abstention_gain(view, costs), exact, atol=1e-12)


def test_a_repeat_is_no_new_evidence(team, view):
    once = team.after_votes(view, everyone_votes(2, 1))
    for reviewer in (1, 77):
        thrice = Votes(np.repeat(np.arange(N), 3), np.full(3 * N, 2), np.full(3 * N, reviewer))
        np.testing.assert_allclose(team.after_votes(view, thrice), team.after_votes(view, everyone_votes(2, reviewer)))
    strangers = Votes(np.repeat(np.arange(N), 3), np.full(3 * N, 2), np.tile([1, 77, 78], N))
    assert (team.after_votes(view, strangers)[:, 2] > once[:, 2]).all()
