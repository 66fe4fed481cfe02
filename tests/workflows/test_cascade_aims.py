"""What a cascade finds under each aim, beside answers that are known exactly."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from cascade_logs import PRICES, make_cascade_log, run_by_apply, without
from cascade_populations import TERMS, cascade_of, draw, fitted, long_run, population, request_of
from cascade_worlds import WORLDS
from scipy.special import softmax

import calibrateam as ct
from calibrateam.evaluation.cascade._certification import CascadeCertification
from calibrateam.evaluation.cascade._chains import Chains
from calibrateam.evaluation.cascade._replay import replay_cascade
from calibrateam.policy._guarantee import Promise
from calibrateam.policy.cascade._beliefs import Beliefs
from calibrateam.policy.cascade._routing import Multipliers, Router

SCREENING = WORLDS["a screen that pays only with a test"]


def test_the_optimum_of_a_world_is_the_one_found_by_hand():
    # Test whoever the screen flags, and believe the test.
    flagged = np.array([[0.92 * 0.15, 0.92 * 0.25], [0.08 * 0.85, 0.08 * 0.75]]) * [0.8, 0.2]
    false_alarms, misses = flagged[0] @ [0.005, 0.03], 0.08 - flagged[1] @ [0.995, 0.97]
    assert SCREENING.optimum() == pytest.approx(0.005 + 0.2 * flagged.sum() + false_alarms + 2 * misses)
    assert SCREENING.optimum(look_ahead=False) == pytest.approx(2 * 0.08)


@pytest.mark.parametrize("name", WORLDS)
def test_a_cascade_comes_near_the_optimum_and_beats_looking_one_step_ahead(name):
    world = WORLDS[name]
    cost = world.exactly(fitted(world.sample(3000, seed=0), **world.terms))["cost"]
    assert world.optimum() - 1e-9 <= cost < min(1.07 * world.optimum(), world.optimum(look_ahead=False))


def test_a_third_opinion_is_sought_where_two_differ():
    world = WORLDS["a model and three opinions"]
    policy, item = fitted(world.sample(3000, seed=0), **world.terms), {"item": "a", "small_prediction": "c0"}
    votes = [
        pl.DataFrame([item | {"small_rating": 1, "human": vote} for vote in said])
        for said in (["c1", "c0"], ["c1", "c1"])
    ]
    assert [policy.apply(each)["action"][0] for each in votes] == ["ask", "reviewed"]
    assert policy.apply(votes[0][:1])["source"][0] == "human"


def test_evidence_that_two_sources_share_counts_once():
    log = make_cascade_log(3000, votes=0)
    log = log.with_columns(copy_prediction="large_prediction", copy_confidence="large_confidence")
    beliefs = Beliefs(request_of(log, {"copy": 0, "large": 0, "small": 0}).trials)
    assert beliefs.pool((1, 1, 0)).sum() == pytest.approx(1, abs=0.05)
    assert np.abs(beliefs.probs((1, 1, 1)) - beliefs.probs((0, 1, 1))).max() < 0.05


def totals_on(others, request):
    """Mistakes plus spending on other trials: of the cascade, and of the best threshold chain."""
    chains = Chains(Beliefs(request.trials), request.costs)
    both = replay_cascade(cascade_of(request), request.costs, others), *chains.replays([chains.best(1)], others)
    return [np.mean((paths.action[-1] != others.y) + paths.spend) for paths in both]


@pytest.mark.parametrize(("n", "n_logs", "most"), [(30, 12, 1.1), (1200, 2, 0.97)])
def test_a_cascade_beats_a_chain_on_new_items_and_a_thin_log_does_it_little_harm(n, n_logs, most):
    others = request_of(draw("one vote", 5000, seed=100), **TERMS).trials
    ours, theirs = np.sum(
        [totals_on(others, request_of(draw("one vote", n, s), **TERMS)) for s in range(n_logs)], axis=0
    )
    assert ours < most * theirs


def test_seven_more_models_that_know_nothing_new_do_no_harm_on_1500_items():
    log, rng = make_cascade_log(7500, votes=0), np.random.default_rng(1)
    logs, echoes = np.log(log.select("^small_p_.*$").to_numpy()), {f"echo{j}": 0.002 for j in range(7)}
    for name in echoes:
        noisy = softmax(logs + 3 * rng.standard_normal(logs.shape), axis=1)
        log = log.with_columns(**{f"{name}_p_c{k}": noisy[:, k] for k in range(3)})
    found = []
    for prices in (PRICES, PRICES | echoes):
        request, is_old = request_of(log, prices), np.arange(7500) < 1500
        found.append(
            totals_on(request.trials.of_items(~is_old), replace(request, trials=request.trials.of_items(is_old)))
        )
    assert found[1][0] < 1.02 * found[0][0]


def test_an_item_is_sent_on_by_its_own_price():
    log = make_cascade_log(1500, votes=0).with_columns(fee=np.resize([0.005, 0.6], 1500))
    policy = fitted(log, prices={"small": 0.002, "large": "fee"})
    asked = run_by_apply(policy, log, PRICES)[1]["large"]
    assert asked[::2].mean() > 0.4
    assert asked[1::2].mean() < 0.01


def test_without_votes_no_person_is_asked():
    request = request_of(make_cascade_log(300, votes=0), PRICES | {"human": 0.001})
    assert [source.name for source in cascade_of(request).sources] == ["large", "small"]
    assert any("asks no person" in note for note in request.log.notes)


def test_limits_on_the_spend_and_on_reviews_hold_in_the_long_run_and_are_used():
    log = draw("one vote", 3000, seed=0)
    tight, loose, few = (
        long_run(cascade_of(request := request_of(log, **TERMS, **limit)), request.costs)
        for limit in ({"max_spend": 0.008}, {"max_spend": 0.04}, {"max_spend": 0.04, "budget": 0.02})
    )
    assert [tight["spend"], loose["spend"]] == pytest.approx([0.008, 0.04], rel=0.1)
    assert few["reviewed"] == pytest.approx(0.02, abs=0.007)
    assert few["spend"] < 0.042
    assert loose["error"] < few["error"] < tight["error"]


def test_a_source_to_agree_with_needs_no_truth():
    log, new = (make_cascade_log(2000, votes=0, seed=seed) for seed in (0, 1))
    decided, calls = run_by_apply(fitted(log.drop("truth"), prices=PRICES, agree_with="large"), new, PRICES)
    agrees, asked = (decided["label"] == new["large_prediction"]).to_numpy(), calls["large"] > 0
    assert agrees[asked].mean() > 0.995
    assert agrees.mean() > 0.97
    assert asked.mean() < 0.7


@pytest.mark.parametrize("kind", ["dear sources on a part", "truths on a part"])
def test_the_replay_of_a_partial_log_is_unbiased(kind):
    cascade = cascade_of(request_of(draw("one vote", 1000, seed=0), **TERMS))
    request = request_of(draw(kind, 40_000, seed=1), **TERMS)
    losses = replay_cascade(cascade, request.costs, request.trials).losses(
        request.costs, np.full((40_000, 3), 1 / 3), 40_000
    )
    real = long_run(cascade, request.costs)
    for values, name in ((losses.wrong, "error"), (losses.spend, "spend"), (losses.reviewed, "reviewed")):
        assert values.mean() == pytest.approx(real[name], abs=3 * values.std() / 200)


def test_the_induction_forecasts_the_spend_that_a_replay_finds():
    request = request_of(draw("three votes", 1000, seed=0), **TERMS)
    router, multipliers = Router(Beliefs(request.trials), request.costs), Multipliers(0.3, 0.02)
    paths = replay_cascade(router.fit(multipliers, (1, 1, 3)), request.costs, request.trials)
    outcome = router.outcome((1, 1, 3), multipliers)
    assert outcome.spend.mean() == pytest.approx(paths.spend.mean(), rel=0.02)
    assert outcome.reviewed.mean() == pytest.approx(paths.reviewed.mean(), rel=0.05)


@cache
def guaranteed(max_error):
    return ct.plan(draw("one vote", 2500, seed=3), **TERMS, max_error=max_error)


def test_a_certified_cascade_keeps_its_bound_and_a_looser_bound_costs_less(tmp_path):
    strict, loose = guaranteed(0.04), guaranteed(0.09)
    strict.save(tmp_path)
    policy = ct.Policy.load(tmp_path / "policy.json")
    assert policy.guarantee["max_error"] == 0.04
    assert 0.02 < run_by_apply(policy, population())[0]["wrong"].mean() < 0.04
    proofs = [plan.to_dict()["proof"] for plan in (strict, loose)]
    assert proofs[1]["rates"]["spend"] < 0.5 * proofs[0]["rates"]["spend"]
    assert (proofs[0]["n_fitting"], proofs[0]["n_certifying"], proofs[0]["test"]) == (750, 1750, "binomial")


def test_a_bound_that_cannot_be_shown_gives_no_policy_and_names_one_that_can():
    plan = guaranteed(0.001)
    shortfall = plan.to_dict()["proof"]["shortfall"]
    assert plan.certified is False
    with pytest.raises(ct.InputError):
        _ = plan.policy
    assert shortfall["fewest_items"] > 2500
    assert guaranteed(shortfall["attainable"]["max_error"]).certified


def test_a_limit_that_stands_in_the_way_of_a_guarantee_is_named():
    plan = ct.plan(draw("one vote", 2500, seed=3), **TERMS, max_error=0.04, max_spend=0.005)
    assert plan.certified is False
    assert plan.to_dict()["proof"]["shortfall"]["beyond_limits"]["spend"] > 0.005


def test_a_floor_on_recall_makes_a_cascade_favour_the_class():
    world = WORLDS["three models that err together"]
    plan = ct.plan(world.sample(4000, seed=0), **world.terms, min_recall={"c2": 0.95})
    real = world.exactly(plan.policy)
    assert real["recall"][2] >= 0.95
    assert real["error"] < 0.15
    assert plan.to_dict()["proof"]["rates"]["miss_weights"]["c2"] > 1


@pytest.mark.parametrize("lacking", ["truth", "small"])
def test_under_a_guarantee_what_is_missing_without_a_chance_counts_as_wrong(lacking):
    log = draw("one vote", 2000, seed=0)
    promise, found = Promise(max_error=0.06, min_recall={}, confidence=0.95), []
    for each in (log, without(log, lacking, np.arange(2000) % 10 == 0)):
        certification = CascadeCertification(request_of(each, {"small": 0.002, "human": 5}, for_guarantee=True), [])
        rule = certification.attempt(promise).safest
        found.append(certification.tested(rule).units(0).rate)
    assert found[0] < 0.05 < 0.09 < found[1]


def test_a_guarantee_refuses_chances_that_the_log_belies():
    log = draw("dear sources on a part", 2000, seed=0).with_columns(large_prob=0.9)
    with pytest.raises(ct.InputError, match=r"large_prob.*needs the real chances"):
        ct.plan(log, **TERMS, max_error=0.1)


def test_a_guarantee_covers_only_the_opinions_that_nearly_all_items_have():
    log = draw("three votes", 600, seed=0)
    log = log.filter((pl.int_range(pl.len()).over("item") < 2) | (pl.col("item") % 2 == 0))
    times = [request_of(log, **TERMS, for_guarantee=flag).trials.sources[-1].times for flag in (False, True)]
    assert times == [3, 2]


@pytest.mark.parametrize(("limit", "kept"), [({"budget": 0}, ["large", "small"]), ({"max_spend": 0.001}, [])])
def test_a_source_that_a_limit_leaves_no_work_for_is_dropped(limit, kept):
    cascade = cascade_of(request_of(make_cascade_log(200), **TERMS, **limit))
    assert [source.name for source in cascade.sources] == kept
