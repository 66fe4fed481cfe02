import numpy as np
import pytest
from audit_logs import near, trials_from, two_sites

from calibrateam import World
from calibrateam.diagnostics._delegation import FinerRules, RejectorView


def check_of(world, visible, hidden, n=40_000, **options):
    trials, state = trials_from(world, n)
    routing = RejectorView.of(
        trials.rho, trials.model_confidence, [c[state] for c in visible], [c[state] for c in hidden]
    )
    return FinerRules(trials, routing, 0, **options), routing, trials, state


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
    check, routing, trials, state = check_of(world, [world.model], [site])
    worth, defers = check.worth_of_looking(routing, trials.folds(0), 0)
    lead = world.human_accuracy(np.c_[world.model, site]) - world.predict(world.model).max(axis=1)
    for cell in range(3):
        here, shares = world.model == cell, world.mass[world.model == cell] * 3
        exact = shares @ lead[here].clip(min=0) - max(shares @ lead[here], 0)
        by_site = [worth[here[state] & (site[state] == each)].mean() for each in (0, 1)]
        assert by_site == pytest.approx([exact] * 2, abs=0.015)
        assert by_site[0] == pytest.approx(by_site[1], abs=0.001)
    assert (defers == world.rule()[state]).all()
