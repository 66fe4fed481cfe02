from dataclasses import replace

import numpy as np
import pytest
from audit_logs import echo, figure_2b, independent, judged_of, two_sites

from calibrateam import World
from calibrateam._base.votes import Votes
from calibrateam.diagnostics._double_counting import TEMPERATURES, agreement, on_answers, sweep
from calibrateam.diagnostics._judged import _support, few_each
from calibrateam.diagnostics._partitions import PartitionCheck, vote_worth
from calibrateam.diagnostics._regret import RejectorCheck, Routing


def near(figure, exact):
    """Within one and a half times the interval's reach, which must itself be short."""
    reach = (figure.high - figure.low) / 2
    return abs(figure.estimate - exact) <= 1.5 * reach and reach < 0.012


def exact_excess(world):
    probs = world.predict(world.model)
    return np.einsum("shy,sh->", world.outcomes(), probs) - np.einsum(
        "sy,yh,sh->", world.joint, world.confusion(), probs
    )


@pytest.mark.parametrize("world", [figure_2b(), independent(), echo()])
def test_a_votes_worth_is_the_exact_share_of_log_loss(world):
    exact = 1 - world.log_loss(world.best_combination()) / world.log_loss(world.predict(world.model))
    assert vote_worth(judged_of(world, 40_000)[0]).estimate == pytest.approx(exact, abs=0.008)


@pytest.mark.parametrize("world", [independent(), echo()])
def test_shared_mistakes_are_those_beyond_independence(world):
    answer = world.predict(world.model).argmax(axis=1)
    wrong, states = answer[:, None] != np.arange(3), np.arange(len(answer))
    both = (world.outcomes()[states, answer] * wrong).sum()
    if_independent = (world.joint * wrong * world.confusion()[:, answer].T).sum()
    found = on_answers(judged_of(world, 20_000)[0], only_wrong=True)
    assert found.observed == pytest.approx(both, abs=0.01)
    assert near(found.excess, both - if_independent)


def test_the_gaps_are_those_of_figure_2b():
    world = figure_2b()
    judged, state = judged_of(world, 40_000)
    check = PartitionCheck(judged, 0)
    on_human, at_random = check.on_stand_ins([world.human[state], np.arange(len(state)) % 5])
    assert on_human.clear
    assert near(on_human.size, world.calibration_error(world.best_combination(), world.human))
    for gap in (at_random, check.on_model()):
        assert not gap.clear
        assert gap.size.low == 0 < gap.size.high


def test_a_fault_that_all_cells_share_is_not_blamed_on_a_stand_in():
    judged, _ = judged_of(independent(), 20_000)
    check = PartitionCheck(replace(judged, confidence=judged.confidence * 0.85), 0)
    [gap] = check.on_stand_ins([np.arange(len(judged)) % 5])
    assert check.on_model().clear
    assert near(check.on_model().size, 0.15 * judged.confidence.mean())
    assert not gap.clear


@pytest.mark.parametrize("world", [figure_2b(), independent(), echo(), two_sites(hidden=False)[0]])
def test_excess_agreement_is_exact(world):
    assert near(agreement(judged_of(world, 20_000, votes=2)[0]).excess, exact_excess(world))


def test_excess_agreement_is_not_shrunk_by_small_classes():
    k = 100
    world = World(np.eye(k) * k + 1, model=np.arange(k), human=np.arange(k))
    found = np.mean([agreement(judged_of(world, 500, seed=seed)[0]).excess.estimate for seed in range(12)])
    assert found == pytest.approx(exact_excess(world), rel=0.05)


@pytest.mark.parametrize(("world", "softer"), [(independent(), False), (echo(), True)])
def test_the_sweep_follows_eq_1(world, softer):
    found, model = sweep(judged_of(world, 30_000)[0], 0), world.predict(world.model)
    exact = []
    for temperature, alone in zip(TEMPERATURES, found.model, strict=True):
        soft = model ** (1 / temperature) / (model ** (1 / temperature)).sum(axis=1, keepdims=True)
        product = soft[:, None, :] * world.confusion().T
        exact.append(world.log_loss(product / product.sum(axis=2, keepdims=True)))
        assert alone.estimate == pytest.approx(world.log_loss(soft), rel=0.03)
    assert [each.estimate for each in found.team] == pytest.approx(exact, rel=0.03)
    assert found.model_best == 1
    assert found.team_best == pytest.approx(TEMPERATURES[np.argmin(exact)], rel=0.1)
    assert (found.team_best > 1) == (found.cost.low > 0) == softer


def check_of(world, visible, hidden, n=40_000, **options):
    judged, state = judged_of(world, n)
    routing = Routing.of(judged.rho, judged.model_confidence, [c[state] for c in visible], [c[state] for c in hidden])
    return RejectorCheck(judged, routing, 0, **options), routing, judged, state


@pytest.mark.parametrize("by_confidence", [False, True])
def test_regret_and_excess_risk_are_exact(by_confidence):
    seen, site = two_sites(hidden=False)
    loss = check_of(seen, [seen.model, site], [], by_confidence=by_confidence)[0].regret()
    assert loss.clear
    assert near(loss.size, seen.regret(seen.rule()))

    unseen, _ = two_sites(hidden=True)
    check = check_of(unseen, [unseen.model], [site], by_confidence=by_confidence)[0]
    assert not check.regret().clear
    assert check.excess_risk().clear
    assert near(check.excess_risk().size, unseen.risk(unseen.rule()) - seen.risk(seen.rule(seen.features)))


@pytest.mark.parametrize(("chances", "by_confidence", "avoided"), [([0.9, 0.5], 0.06, 0), ([0.2, 0.9], 0, 0.04)])
def test_the_papers_excess_risk_is_kept_apart_from_the_mistakes_avoided(chances, by_confidence, avoided):
    world = World(np.c_[1 - np.array(chances), chances], model=[0, 0], human=[0, 1], features=[0, 0])
    assert world.excess_risk() == pytest.approx(by_confidence)
    assert near(check_of(world, [], [world.states], by_confidence=True)[0].excess_risk().size, by_confidence)
    assert near(check_of(world, [], [world.states])[0].excess_risk().size, avoided)


def test_switches_lie_where_the_better_member_changes():
    world, site = two_sites(hidden=False)
    check, _, _, state = check_of(world, [world.model, site, np.arange(12) * 0], [])
    wrong, switches = world.rule() != world.rule(world.features), check.visible_switches()
    assert all(wrong[state[each.rows]].all() for each in switches)
    assert all((world.rule(world.features)[state[each.rows]] == each.to_human).all() for each in switches)
    assert sum(each.gain.estimate for each in switches) == pytest.approx(world.regret(world.rule()), rel=0.15)


def test_the_worth_of_looking_is_exact_and_blind_to_the_items_own_value():
    world, site = two_sites(hidden=True)
    check, routing, judged, state = check_of(world, [world.model], [site])
    worth, defers = check.worth_of_looking(routing, judged.folds(0), 0)
    lead = world.human_accuracy(np.c_[world.model, site]) - world.predict(world.model).max(axis=1)
    for cell in range(3):
        here, shares = world.model == cell, world.mass[world.model == cell] * 3
        exact = shares @ lead[here].clip(min=0) - max(shares @ lead[here], 0)
        by_site = [worth[here[state] & (site[state] == each)].mean() for each in (0, 1)]
        assert by_site == pytest.approx([exact] * 2, abs=0.015)
        assert by_site[0] == pytest.approx(by_site[1], abs=0.001)
    assert (defers == world.rule()[state]).all()


def test_other_votes_leave_out_the_reviewers_own():
    votes = Votes(np.array([0, 0, 0, 0, 1, 2, 2]), np.array([1, 1, 1, 0, 1, 0, 1]), np.array([5, 5, 6, 7, 5, -1, -1]))
    support = _support(votes, np.ones(7, int), votes, 2)
    np.testing.assert_allclose(support, [1 / 2, 1 / 2, 2 / 3, 1, np.nan, 1, 0])


def test_thinning_votes_keeps_every_item():
    item = np.repeat(np.arange(100), [1, 50] * 50)
    kept = few_each(Votes(item, item * 0, item * 0), 300, 0)
    assert np.bincount(item[kept]).tolist() == [1, 5] * 50
