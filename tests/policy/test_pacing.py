"""The budget holds, and the chances are true, for items that keep arriving."""

import numpy as np
import polars as pl
import pytest
from operations import planned

import calibrateam as ct
from calibrateam.data import Wanted, read_table
from calibrateam.policy._budget import AuditClaims, Claims
from calibrateam.policy._decisions import RunOptions, claims_in_run
from calibrateam.policy._pacing import ALLOWANCE, Credit, Lots, Pace, Pacer
from calibrateam.policy._reading import read_for
from calibrateam.policy._step import step


def claims_on(policy, items):
    log = read_for(policy, read_table(items, "the items"), Wanted(), deciding=True)
    return claims_in_run(policy, log, step(policy, log).priority, RunOptions(audit=0.02))


def paced(policy, claims, order, size, rng=None, **pace):
    """The lots of items that arrive in that order, `size` at a time. With `rng`, their luck is drawn anew."""
    luck, audit_luck = (claims.luck, claims.audit.luck) if rng is None else rng.random((2, len(claims.luck)))
    pacer, credit, parts = Pacer(policy, Pace(**pace)), Credit(0), []
    for rows in np.split(order, range(size, len(order), size)):
        audit = AuditClaims(*(each[rows] for each in claims.audit))._replace(luck=audit_luck[rows])
        own = claims.priority[rows], claims.worthwhile[rows], claims.reviewed[rows]
        part = Claims(*own, lambda some, rows=rows: claims.draws(rows[some]), luck[rows], audit)
        parts.append(pacer.draw(part, np.zeros(len(rows), bool), credit))
    return Lots(*map(np.concatenate, zip(*parts, strict=True)))


@pytest.fixture(scope="module")
def stream():
    policy = planned()._file
    return policy, claims_on(policy, ct.simulate(6000, votes=0, seed=3))


@pytest.mark.parametrize("size", [1, 7, 300, 6000])
@pytest.mark.parametrize("traffic", ["steady", "harder", "easier", "ever harder"])
def test_the_budget_holds_at_every_moment(stream, size, traffic):
    policy, claims = stream
    is_hard = claims.priority > np.quantile(claims.priority, 0.7)
    key = {"steady": is_hard * 0, "harder": is_hard, "easier": ~is_hard, "ever harder": claims.priority}[traffic]
    lots = paced(policy, claims, np.argsort(key, kind="stable"), size)
    ahead = np.cumsum((lots.on_merit | lots.lucky) - 0.2)[size - 1 :: size]
    assert ahead.max() <= ALLOWANCE + 3
    assert (ahead - np.minimum.accumulate(ahead)).max() <= 2 * ALLOWANCE + 3
    assert lots.random_chance.min() > 0
    assert lots.truth_prob.min() >= lots.truth_floor.max() > 0


@pytest.mark.parametrize("size", [1, 40])
def test_steady_traffic_is_served_nearly_as_well_as_one_ranked_batch(stream, size):
    policy, claims = stream
    lots = paced(policy, claims, np.arange(6000), size, explore=0, audit=0)
    assert claims.priority[lots.on_merit].sum() > 0.97 * np.sort(claims.priority)[-1200:].sum()


def test_weighting_by_the_chances_is_unbiased_even_while_the_budget_binds(stream):
    policy, claims = stream
    order, rng, totals = np.argsort(claims.priority[:900] > 0.01, kind="stable"), np.random.default_rng(0), []
    for _ in range(60):
        lots = paced(policy, claims, order, 60, rng, budget=0.2, explore=0.08, audit=0.1)
        by_review = (lots.on_merit | lots.lucky) / np.where(lots.on_merit, 1, lots.random_chance)
        weights = np.array([by_review, lots.audit / lots.truth_prob, by_review * lots.audit / lots.truth_prob])
        totals.append([*weights.mean(axis=1), *(weights @ claims.priority[order] / claims.priority[order].sum())])
    assert (np.abs(np.mean(totals, axis=0) - 1) < 3.5 * np.std(totals, axis=0) / np.sqrt(60)).all()


def test_the_shares_of_audits_and_random_reviews_are_those_asked_for(stream):
    policy, claims = stream
    lots = paced(policy, claims, np.arange(6000), 10, explore=0.03, audit=0.05)
    assert lots.truth_prob.mean() == pytest.approx(0.05, rel=0.1)
    assert lots.random_chance[~lots.on_merit].mean() == pytest.approx(0.03 + 0.4 * 0.05, rel=0.1)


def test_a_certified_policy_gets_every_review_that_it_asks_for():
    policy, items = ct.plan(ct.simulate(3000), max_error=0.09).policy, ct.simulate(2000, votes=0, seed=3)
    needed = policy.apply(items).select(pl.col("action") == "ask").to_series().to_numpy()
    order = np.argsort(~needed, kind="stable")
    lots = paced(policy._file, claims_on(policy._file, items), order, 5, budget=0.01, explore=0.05)
    assert needed.any()
    assert (lots.on_merit == needed[order]).all()
    assert (lots.lucky & ~lots.on_merit).any()
