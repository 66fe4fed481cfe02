"""The value of a review, against enumerating every vote that could come."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from calibrateam._base.votes import Votes
from calibrateam.teaming._costs import Costs
from calibrateam.teaming._design import Observations
from calibrateam.teaming._fitting import fit_team
from calibrateam.teaming._reviewers import confusion_matrix
from calibrateam.teaming._team import posterior
from calibrateam.teaming._value import (
    abstention_gain,
    delegation_gain,
    fast_values_of_another_vote,
    value_of_information,
)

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
    return fit.team.model_copy(update={"stated_confidence": None})


@pytest.fixture(scope="module")
def prior(fit):
    return fit.prior[np.arange(N)]


def everyone_votes(label, reviewer):
    return Votes(np.arange(N), np.full(N, label), np.full(N, reviewer))


def likelihoods(team, prior, reviewer):
    """(votes, items, classes)."""
    return confusion_matrix(team.accuracy, team.confusion, prior, np.full(N, reviewer)).transpose(2, 0, 1)


def saved(costs, action, after):
    expected = costs.expected(after)
    return expected[np.arange(N), action] - expected.min(axis=1)


@pytest.mark.parametrize("reviewer", [-1, 0, 4, 99])
def test_the_chances_of_the_votes_sum_to_one(team, prior, reviewer):
    np.testing.assert_allclose(likelihoods(team, prior, reviewer).sum(axis=0), 1)


@pytest.mark.parametrize("reviewer", [-1, 0, 4])
@pytest.mark.parametrize("costs", COSTS.values(), ids=COSTS)
def test_the_value_of_a_vote(team, prior, costs, reviewer):
    chance = (likelihoods(team, prior, reviewer) * prior.probs).sum(axis=2)
    afters = [posterior(team, prior, everyone_votes(h, reviewer)) for h in range(K)]
    exact = sum(chance[h] * saved(costs, costs.best(prior.probs), afters[h]) for h in range(K))
    assert exact.max() > 0.01
    who = None if reviewer < 0 else np.full(N, reviewer)
    np.testing.assert_allclose(value_of_information(team, prior, costs, who), exact, atol=1e-10)


@pytest.mark.parametrize("costs", COSTS.values(), ids=COSTS)
def test_the_value_of_a_second_opinion(team, prior, costs):
    first = everyone_votes(1, 2)
    belief = posterior(team, prior, first)
    chance, exact = (likelihoods(team, prior, 3) * belief).sum(axis=2), 0
    for h in range(K):
        both = Votes(np.repeat(np.arange(N), 2), np.tile([1, h], N), np.tile([2, 3], N))
        exact += chance[h] * saved(costs, costs.best(belief), posterior(team, prior, both))
    assert exact.max() > 0.01
    np.testing.assert_allclose(
        fast_values_of_another_vote(team, prior, costs, first, np.array([0, 3]))[1], exact, atol=1e-10
    )


def test_the_value_of_a_vote_with_a_stated_confidence(fit, prior):
    team, stated, costs, exact = fit.team, fit.team.stated_confidence, COSTS["mistakes"], 0
    joint = likelihoods(team, prior, -1) * prior.probs
    for h in range(K):
        right = joint[h, :, h]
        for knot, if_right, if_wrong in zip(stated.knots, stated.if_right, stated.if_wrong, strict=True):
            after = posterior(team, prior, replace(everyone_votes(h, -1), confidence=np.full(N, knot)))
            chance = if_right * right + if_wrong * (joint[h].sum(axis=1) - right)
            exact += chance * saved(costs, costs.best(prior.probs), after)
    assert (np.diff(stated.bonus) > 0).all()
    np.testing.assert_allclose(value_of_information(team, prior, costs), exact, atol=1e-10)


@pytest.mark.parametrize("costs", COSTS.values(), ids=COSTS)
def test_the_gain_from_delegating(team, prior, costs):
    team = team.model_copy(update={"accuracy_calibration": np.array([0.0, 1.0])})
    joint = likelihoods(team, prior, -1) * prior.probs
    human = sum(
        costs.expected(joint[h] / joint[h].sum(axis=1, keepdims=True))[:, costs.answer[h]] * joint[h].sum(axis=1)
        for h in range(K)
    )
    np.testing.assert_allclose(
        delegation_gain(team, prior, costs), costs.expected(prior.probs).min(axis=1) - human, atol=1e-6
    )


@pytest.mark.parametrize("costs", COSTS.values(), ids=COSTS)
def test_the_gain_from_a_perfect_reviewer(prior, costs):
    exact = sum(prior.probs[:, k] * saved(costs, costs.best(prior.probs), np.eye(K)[[k] * N]) for k in range(K))
    np.testing.assert_allclose(abstention_gain(prior, costs), exact, atol=1e-12)


def test_a_repeat_is_no_new_evidence(team, prior):
    once = posterior(team, prior, everyone_votes(2, 1))
    for reviewer in (1, 77):
        thrice = Votes(np.repeat(np.arange(N), 3), np.full(3 * N, 2), np.full(3 * N, reviewer))
        np.testing.assert_allclose(posterior(team, prior, thrice), posterior(team, prior, everyone_votes(2, reviewer)))
    strangers = Votes(np.repeat(np.arange(N), 3), np.full(3 * N, 2), np.tile([1, 77, 78], N))
    assert (posterior(team, prior, strangers)[:, 2] > once[:, 2]).all()
