"""Each tuned kernel, against the plain function that reads like its formula."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import softmax

from calibrateam._base.votes import Votes
from calibrateam.teaming import _reviewers, _value
from calibrateam.teaming._costs import Costs
from calibrateam.teaming._design import Observations
from calibrateam.teaming._fitting import fit_team
from calibrateam.teaming._one_item import OneItem
from calibrateam.teaming._reviewers import EffectTable, FactoredConfusion, confusion_matrix, vote_log_likelihood
from calibrateam.teaming._team import posterior
from calibrateam.teaming._value import (
    delegation_gain,
    fast_delegation_gain,
    fast_value_of_information,
    fast_values_of_information,
    value_of_information,
)

N = 80
each_team = pytest.mark.parametrize(("k", "stated"), [(2, False), (4, True), (7, False), (15, False), (15, True)])
each_reviewer = pytest.mark.parametrize("reviewer", [None, np.arange(N) % 7 - 1], ids=["anyone", "named"])
each_costs = pytest.mark.parametrize("kind", ["mistakes", "matrix", "actions"])


@cache
def fitted(k, stated):
    rng = np.random.default_rng(k)
    y, item = rng.integers(k, size=500), np.repeat(np.arange(500), 2)
    who = rng.integers(5, size=len(item))
    logged = softmax(1.5 * (1.5 * np.eye(k)[y] + rng.standard_normal((500, k))), axis=1)
    seen = (1 + who / 2)[:, None] * np.eye(k)[y[item]] + rng.standard_normal((len(item), k)) + logged[item]
    votes = Votes(item, seen.argmax(axis=1), who, softmax(seen, axis=1).max(axis=1) if stated else None)
    fit = fit_team(Observations(logged, y, votes, 5, np.arange(500)), seed=0)
    assert (fit.team.stated_confidence is not None) == stated
    return fit.team, fit.prior[np.arange(N)], votes.on(slice(0, N))


def costs_of(kind, k):
    rng = np.random.default_rng(1)
    if kind == "actions":
        return Costs(n_classes=k, matrix=rng.uniform(-2, 9, (k, 9)), names_classes=False)
    return Costs(n_classes=k, matrix=rng.uniform(1, 9, (k, k)) * (1 - np.eye(k)) if kind == "matrix" else None)


@each_team
@each_reviewer
def test_the_reviewer_model(k, stated, reviewer):
    team, prior, _ = fitted(k, stated)
    parts = team.accuracy, team.confusion, prior
    plain, vote = confusion_matrix(*parts, reviewer), np.arange(N) % k
    np.testing.assert_allclose(vote_log_likelihood(*parts, vote, reviewer), np.log(plain[np.arange(N), :, vote]))
    right, wrong = FactoredConfusion.of(*parts, reviewer).vote_chances(prior.probs)
    np.testing.assert_allclose(right, prior.probs * plain.diagonal(axis1=1, axis2=2))
    np.testing.assert_allclose(right + wrong, np.einsum("nk,nkh->nh", prior.probs, plain))


@each_team
@pytest.mark.parametrize("step", [1, 2], ids=["two votes", "one vote"])
def test_the_combiner(k, stated, step):
    team, prior, votes = fitted(k, stated)
    plain = posterior(team, prior, votes[::step])
    np.testing.assert_allclose(team.after_votes(prior, votes[::step]), plain, atol=1e-12)
    np.testing.assert_allclose(team.after_votes(replace(prior, precision=np.float32), votes[::step]), plain, atol=1e-5)


@each_team
@each_reviewer
@each_costs
def test_the_value_of_a_review(k, stated, reviewer, kind):
    team, prior, _ = fitted(k, stated)
    given = team, prior, costs_of(kind, k), reviewer
    assert value_of_information(*given).max() > 0.01
    np.testing.assert_allclose(fast_value_of_information(*given), value_of_information(*given), atol=1e-12)
    np.testing.assert_allclose(fast_delegation_gain(*given), delegation_gain(*given), atol=1e-12)


@each_team
@each_costs
def test_the_value_for_several_reviewers_at_once(k, stated, kind):
    team, prior, _ = fitted(k, stated)
    costs, reviewers = costs_of(kind, k), np.array([4, -1, 0, 99, 4])
    plain = [value_of_information(team, prior, costs, np.full(N, reviewer)) for reviewer in reviewers]
    assert not np.allclose(plain[0], plain[2])
    np.testing.assert_allclose(fast_values_of_information(team, prior, costs, reviewers), plain, atol=1e-12)
    assert fast_values_of_information(team, prior[:0], costs, reviewers).shape == (5, 0)


@each_team
@each_costs
@pytest.mark.parametrize("weights", [(5, 5, 5, 5, 5), (5, -5, 5, -5, 5), (1, 0, -5, 0, 0), (0, 0, 0, 0, 0)], ids=str)
def test_the_value_on_certain_scores_under_the_largest_weights(k, stated, kind, weights):
    team = fitted(k, stated)[0].model_copy(update={"weights": np.array(weights, np.float64)})
    logged = softmax(np.geomspace(1, 300, N)[:, None] * np.random.default_rng(2).standard_normal((N, k)), axis=1)
    given = team, team.prior(logged, None), costs_of(kind, k)
    np.testing.assert_allclose(fast_value_of_information(*given), value_of_information(*given), atol=1e-11)


@each_team
def test_the_bound_on_third_classes_skips_items_and_changes_no_digit(k, stated, monkeypatch):
    team, prior, _ = fitted(k, stated)
    given, bound, found = (team, prior, costs_of("mistakes", k)), _value._contenders, []
    monkeypatch.setattr(_value, "_contenders", lambda *parts: found.append(bound(*parts)) or found[-1])
    bounded = fast_value_of_information(*given)
    assert len(set(found[0][1])) < N
    monkeypatch.setattr(_value, "_contenders", lambda costs, at, other, to_beat: bound(costs, at, other, 0 * to_beat))
    assert (fast_value_of_information(*given) == bounded).all()


def test_where_many_classes_are_close_only_the_front_runners_count(monkeypatch):
    team = fitted(15, False)[0].model_copy(update={"weights": np.array([0, 1, 0.5, -5, 0])})
    logged = softmax(0.05 * np.random.default_rng(3).standard_normal((N, 15)), axis=1)
    given = team, team.prior(logged, None), costs_of("mistakes", 15)
    limited = fast_value_of_information(*given)
    np.testing.assert_allclose(limited, value_of_information(*given), atol=1e-12)
    monkeypatch.setattr(_value, "FRONT_RUNNERS", 15)
    assert (fast_value_of_information(*given) > limited + 1e-6).any()


@each_costs
def test_the_front_runners_hold_nearly_all_of_the_value(kind, monkeypatch):
    team, prior, _ = fitted(15, False)
    limited = value_of_information(team, prior, costs_of(kind, 15))
    monkeypatch.setattr(_value, "FRONT_RUNNERS", 15)
    exact = value_of_information(team, prior, costs_of(kind, 15))
    assert (limited <= exact + 1e-12).all()
    assert limited.sum() > 0.95 * exact.sum()


def test_a_table_too_large_to_spread_out_gives_the_same_rows(monkeypatch):
    table, rows = EffectTable.of((4, 3), np.array([0, 5, 11]), np.array([1.0, -2, 3])), np.array([3, -1, 0, 1, 2])
    expected = [[0, 0, 3], [0, 0, 0], [1, 0, 0], [0, 0, -2], [0, 0, 0]]
    assert table.rows(rows).tolist() == expected
    monkeypatch.setattr(_reviewers, "_MOST_DENSE_CELLS", 0)
    assert table.rows(rows).tolist() == expected


@each_team
@each_costs
def test_the_kernels_for_one_item(k, stated, kind):
    team, priors, votes = fitted(k, stated)
    kernels, costs = OneItem(team), costs_of(kind, k)
    for row in range(0, N, 4):
        prior, vote = priors[row : row + 1], votes.on(slice(row, row + 1))[:1]
        for each in (vote, replace(vote, reviewer=np.array([-1]))):
            np.testing.assert_allclose(kernels.posterior(prior, each), posterior(team, prior, each), atol=1e-12)
        assert kernels.rho(prior) == pytest.approx(team.rho(prior).item(), abs=1e-12)
        if not stated:
            plain = value_of_information(team, prior, costs).item()
            assert kernels.value_of_information(prior, costs) == pytest.approx(plain, abs=1e-12)
