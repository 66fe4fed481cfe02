import json

import numpy as np
import polars as pl
import pytest
from clinics import escalated, make_clinic, request_of
from commandline import run
from logs import deploy, hide, make_log
from scipy import stats

import calibrateam as ct
from calibrateam.evaluation._certification import Certification, places_of
from calibrateam.policy._guarantee import Promise


@pytest.fixture(scope="module")
def clinic():
    log = make_clinic(4000).drop("patient")
    return log.with_columns(pl.col("item").cast(pl.String).str.zfill(4))


@pytest.fixture(scope="module")
def future():
    return make_clinic(40_000, seed=1).drop("patient")


@pytest.fixture(scope="module")
def certifying(clinic):
    return ~places_of(request_of(clinic).log, 0)[1]


@pytest.fixture(scope="module")
def floor(clinic):
    return ct.plan(clinic, min_recall={"ILL": 0.9})


def certify(log, max_error=None, min_recall=None, confidence=0.95, **options):
    """Without the ordinary comparison, which takes most of the time."""
    promise = Promise(max_error=max_error, min_recall=min_recall or {}, confidence=confidence)
    request = request_of(log, **options)
    certification = Certification(request, [request.log.classes.index(name) for name in promise.min_recall])
    attempt = certification.attempt(promise)
    return certification, attempt, attempt.rule and ct.Policy(certification.policy(attempt.rule, promise))


def test_the_saved_policy_is_the_one_that_was_tested(floor, clinic, certifying, tmp_path):
    floor.save(tmp_path)
    done = deploy(ct.Policy.load(tmp_path / "policy.json"), clinic.filter(certifying))
    ill, found = done.filter(truth="ill"), floor.to_dict()
    assert (found["certified"], found["test"], found["n_certifying"]) == (True, "binomial", len(done))
    assert found["rule"]["error"]["estimate"] == pytest.approx(done["wrong"].mean())
    assert found["rule"]["recall"]["ill"]["estimate"] == pytest.approx(1 - ill["wrong"].mean())
    assert found["rule"]["false_alarms"]["ill"]["estimate"] == pytest.approx(
        done.filter(truth="healthy")["wrong"].mean()
    )
    assert floor.summary.filter("recommended")["review_share"].item() == pytest.approx(done["asked"].mean(), abs=0.005)
    assert stats.binomtest(ill["wrong"].sum(), len(ill), 0.1, alternative="less").pvalue <= 0.05
    assert json.loads((tmp_path / "policy.json").read_text())["guarantee"]["promise"]["min_recall"] == {"ill": 0.9}


def test_a_floor_is_met_usefully_and_its_price_is_stated(floor, future):
    done = deploy(floor.policy, future)
    assert done.filter(truth="ill")["wrong"].mean() < 0.1
    assert done.filter(truth="healthy")["wrong"].mean() < 0.15
    assert done["asked"].mean() < 0.6
    assert "favours 'ill'" in floor.verdict
    assert "false alarms from" in floor.to_dict()["explanation"]
    assert "A smaller apply --budget voids the guarantee" in " ".join(floor.to_dict()["notes"])


def test_the_certifying_items_shape_neither_the_team_nor_the_order(clinic, certifying):
    other = make_clinic(4000, reader=0.5, prevalence=0.5, seed=5).drop("patient").with_columns(clinic["item"])
    mixed = pl.concat([clinic.filter(~certifying), other.filter(certifying)])
    (ours, first, _), (theirs, second, _) = (certify(log, 0.12, {"ill": 0.85}) for log in (clinic, mixed))
    assert ours.candidates.team == theirs.candidates.team
    assert (rules := first.table.sequence()) == second.table.sequence()
    assert [ours.candidates.cutoff(rule) for rule in rules] == [theirs.candidates.cutoff(rule) for rule in rules]
    assert first.rule is not None
    assert second.rule is None


def test_tighter_terms_take_more_reviews(clinic):
    def share(*terms, **options):
        return certify(clinic, *terms, **options)[1].rule.share

    assert 0 == share(0.15) < share(0.075) < share(0.07) < share(0.07, confidence=0.995)


def test_the_reviewers_mistakes_count(clinic):
    assert certify(clinic, 0.02)[1].rule is None
    assert certify(clinic.with_columns(human="truth"), 0.02)[1].rule is not None


def test_fewer_reviews_cost_false_alarms_and_not_the_floor(clinic, future):
    alarms = []
    for budget in (0, 0.15, 1):
        done = deploy(certify(clinic, min_recall={"ill": 0.9}, budget=budget)[2], future)
        assert done["asked"].mean() <= budget
        assert done.filter(truth="ill")["wrong"].mean() < 0.1
        alarms.append(done.filter(truth="healthy")["wrong"].mean())
    assert 0.5 > alarms[0] > alarms[1] > alarms[2]


def test_floors_that_pull_both_ways(clinic, future):
    done = deploy(certify(clinic, min_recall={"healthy": 0.9, "ill": 0.85})[2], future)
    assert done.filter(truth="ill")["wrong"].mean() < 0.15
    assert done.filter(truth="healthy")["wrong"].mean() < 0.1


def test_calling_everything_positive_is_no_answer(clinic):
    useless = clinic.with_columns(pl.col("truth").shuffle(0))
    assert certify(useless, min_recall={"ill": 0.97})[1].rule is None


def test_thresholds_above_99_percent_are_reached():
    log = make_log(8000, sharpness=1).drop("human")
    found = ct.plan(log, max_error=0.001)
    done = found.policy.apply(log)
    assert done.filter(action="auto")["confidence"].min() > 0.99
    assert (done["action"] == "auto").mean() > 0.05
    assert "if the person is always right" in found.verdict


def test_a_refusal_has_no_policy_and_its_offer_is_good(clinic, tmp_path):
    found = ct.plan(clinic, max_error=0.01)
    short = found.to_dict()["shortfall"]
    assert found.verdict.startswith("Not certified")
    assert (short["missed"], short["more_items"]) == (["error"], None)
    assert not found.summary["recommended"].any()
    assert found.certified is False
    assert f"plan again with --max-error {100 * short['attainable']['max_error']:g}%" in found.to_dict()["explanation"]
    assert "The weaker guarantee" in repr(found)
    with pytest.raises(ct.InputError, match="There is no policy"):
        found.policy  # noqa: B018
    assert [path.name for path in found.save(tmp_path)] == ["plan.json", "report.html"]
    assert certify(clinic, short["attainable"]["max_error"])[1].rule is not None
    assert certify(clinic, short["attainable"]["max_error"] - 0.003)[1].rule is None


def test_a_refusal_names_the_budget_or_the_labels_that_it_lacks(clinic):
    short = ct.plan(clinic, 0.005, max_error=0.07).to_dict()["shortfall"]
    assert certify(clinic, 0.07, budget=short["budget_needed"])[1].rule is not None
    flawless = clinic.head(200).with_columns(human="truth").drop("human")
    more = ct.plan(flawless, max_error=0.01).to_dict()["shortfall"]["more_items"]
    assert more == pytest.approx(299 / 0.7 - 200, rel=0.06)


def test_a_refusal_blames_missing_truths_before_the_model(clinic):
    found = ct.plan(hide(clinic.head(1000), "truth", np.arange(1000) < 8), min_recall={"ill": 0.99}).to_dict()
    assert "8 items without a truth" in found["explanation"]
    assert "better model" not in found["explanation"]


def test_a_few_items_do_not_prove_that_labels_are_useless(clinic):
    found = ct.plan(clinic.head(60), max_error=0.02).to_dict()
    assert found["rule"]["error"]["estimate"] > 0.02
    assert found["shortfall"]["missed"] == []
    assert "Only more labels can tell" in found["explanation"]


def test_votes_on_one_item_and_copies_in_a_cluster_are_not_new_evidence():
    few = make_clinic(60, reader=9).drop("patient")
    copies = pl.concat([few] * 30).with_columns(patient="item", item=pl.int_range(pl.len()))
    assert certify(copies, 0.03)[1].rule is not None
    assert certify(copies, 0.03, cluster="patient")[1].rule is None
    assert certify(pl.concat([few] * 30), 0.03)[1].rule is None


def test_logged_chances_remove_the_bias_of_a_partial_log(future):
    certification, attempt, policy = certify(escalated(future, 0), 0.065)
    evidence = certification.certifying.evidence(attempt.rule, 0)
    assert not evidence.binary
    assert evidence.rate == pytest.approx(deploy(policy, future)["wrong"].mean(), abs=0.004)


def test_what_is_missing_without_a_chance_counts_as_wrong(clinic, certifying):
    gaps = hide(hide(clinic, "truth", np.arange(4000) % 100 == 0), "human", np.arange(4000) % 20 == 1)
    certification, attempt, policy = certify(gaps, 0.085)
    done = deploy(policy, gaps.filter(certifying))
    worst = done["wrong"].fill_null(True) | (done["asked"] & gaps.filter(certifying)["human"].is_null())
    assert done["asked"].any()
    assert certification.certifying.evidence(attempt.rule, 0).rate == pytest.approx(worst.mean())
    assert certify(gaps.with_columns(review_prob=1, truth_prob=1), 0.085)[0].certifying.evidence(
        attempt.rule, 0
    ).rate == pytest.approx(worst.mean(), abs=0.002)


def test_abstentions_stakes_and_costs_are_replayed_as_apply_does(clinic, certifying):
    log = clinic.with_columns(
        human=pl.when(pl.int_range(pl.len()) % 7 == 0).then(pl.lit("pass")).otherwise("human"),
        age=pl.int_range(pl.len()) % 50 + 20,
    )
    costs = {"healthy": {"home": 0, "refer": 1}, "ill": {"home": 30, "refer": 1}}
    found = ct.plan(log, costs=costs, stake="age", features="age", abstentions="pass", max_error=0.12)
    done, rule = deploy(found.policy, log.filter(certifying)), found.to_dict()["rule"]
    referred, ill = done["label"] == "refer", done["truth"] == "ill"
    assert rule["error"]["estimate"] == pytest.approx((referred != ill).mean())
    spent = log.filter(certifying)["age"].to_numpy() * np.where(referred, 1, 30 * ill.to_numpy())
    assert rule["cost"]["estimate"] == pytest.approx(spent.mean())


@pytest.mark.parametrize("strategy", ["model", "human", "threshold", "combine"])
def test_a_chosen_strategy_is_certified_as_it_is_deployed(clinic, strategy):
    log = clinic.head(1000)
    found = ct.plan(log, max_error=0.14, strategy=strategy)
    done = deploy(found.policy, log.filter(~places_of(request_of(log).log, 0)[1]))
    assert found.policy.strategy == strategy
    assert found.to_dict()["rule"]["error"]["estimate"] == pytest.approx(done["wrong"].mean())


def test_row_order_changes_nothing():
    log = make_log(700).drop("item").with_columns(pl.col("^p_.*$").round(2))
    first, second = (certify(each, 0.17)[2] for each in (log, log.reverse()))
    assert first is not None
    assert first == second


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"max_error": 0}, "prove perfection"),
        (None, {"max_error": 5}, "Write 5% as 0.05"),
        (None, {"max_error": float("nan")}, "above 0"),
        (None, {"min_recall": {"ill": 1}}, "prove perfection"),
        (None, {"min_recall": 0.9}, "must map"),
        (None, {"min_recall": {"sick": 0.9}}, "the classes are 'healthy', 'ill'"),
        (None, {"min_recall": {"ill": 0.9, "Ill": 0.8}}, "twice"),
        (None, {"max_error": 0.1, "confidence": 0.05}, "0.5 or more"),
        (None, {"confidence": 0.99}, "needs max_error"),
        (lambda log: log.drop("truth"), {"max_error": 0.1}, "true class"),
        (lambda log: log.head(9), {"max_error": 0.1}, "too few"),
        (lambda log: log.filter(truth="healthy"), {"min_recall": {"ill": 0.9}}, "no item's truth is 'ill'"),
        (lambda log: hide(log, "truth", log["p_ill"] < 0.1), {"max_error": 0.1}, "truth_prob"),
        (lambda log: log.with_columns(review_prob=0.5), {"max_error": 0.1}, "real chances"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused(clinic, change, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.plan(change(clinic) if change else clinic, **options)


def test_the_command_exits_with_1_and_flags_an_older_policy(clinic, tmp_path):
    clinic.head(800).drop("human").write_csv(log := tmp_path / "log.csv")
    good = run("plan", log, "--min-recall", "ill=80%", "--max-error", "20%", "--confidence", "90%", "--out", tmp_path)
    assert good.status == 0
    assert "Certified, with 90% confidence" in good.out
    before = (tmp_path / "policy.json").read_text()
    bad = run("plan", log, "--max-error", "0.01", "--budget", "0", "--out", tmp_path, "--json")
    assert (bad.status, json.loads(bad.out)["certified"]) == (1, False)
    assert "from an earlier run" in bad.err
    assert (tmp_path / "policy.json").read_text() == before
    for flags in (["ill"], ["ill=most"], ["ill=0.9", "--min-recall", "ill=0.8"]):
        assert run("plan", log, "--min-recall", *flags).status == 2


def test_an_audit_checks_a_guarantee_only_where_its_reviews_were_made(floor, future):
    log = future.head(1500)
    asked = (floor.policy.apply(log.drop("human", "truth"))["action"] == "ask").to_numpy()
    whole, cut = (
        ct.audit(hide(log, "human", ~seen), policy=floor.policy) for seen in (asked, asked & (np.arange(1500) < 500))
    )
    [bound] = whole.to_dict()["guarantee"]
    assert bound["observed"]["estimate"] == pytest.approx(
        1 - deploy(floor.policy, log).filter(truth="ill")["wrong"].mean()
    )
    assert "floor of 90.0% on the recall of 'ill'" in whole.verdict
    assert cut.to_dict()["guarantee"] == []
    assert any(f"{asked[500:].sum():,} of those {asked.sum():,} were not" in warning for warning in cut.warnings)
