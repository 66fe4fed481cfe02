import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import accuracy_score, confusion_matrix, log_loss

from calibrateam.experiments._sweep import (
    METRICS,
    SweepScores,
    VotedItems,
    draw,
    equation_1,
    model_alone,
    sweep,
    tempered,
)
from calibrateam.experiments._sweep_report import beaten_claim


def items(n, shared, seed=0):
    """A calibrated model, and a human who has the same evidence or evidence of their own."""
    random = np.random.default_rng(seed)
    truth = np.arange(n) % 3
    model, human = np.exp(1.5 * (1.5 * np.eye(3)[truth] + random.normal(size=(2, n, 3))))
    return VotedItems(model / model.sum(axis=1, keepdims=True), model if shared else human, truth)


def mass_binned_ece(truth, probs):
    gaps = ((probs.argmax(axis=1) == truth) - probs.max(axis=1))[np.argsort(probs.max(axis=1))]
    return np.abs(gaps.reshape(15, -1).mean(axis=1)).mean()


def test_the_sweep_agrees_with_scikit_learn():
    runs, temperatures = items(500, shared=True).runs(2, seed=0), np.array([0.5, 1, 3])
    (found,) = sweep("", runs, [equation_1(0.5)], temperatures)
    for row, run in enumerate(runs):
        counts = confusion_matrix(run.calibration.truth, run.calibration.votes) + 0.5
        for column, temperature in enumerate(temperatures):
            model = run.test.probs ** (1 / temperature)
            team = model * (counts / counts.sum(axis=1, keepdims=True))[:, run.test.votes].T
            model, team = (each / each.sum(axis=1, keepdims=True) for each in (model, team))
            truth = run.test.truth
            expected = [accuracy_score(truth, team.argmax(axis=1)), mass_binned_ece(truth, team), log_loss(truth, team)]
            assert [found.scores[metric][row, column] for metric in METRICS] == pytest.approx(expected)
            assert found.model_ece[row, column] == pytest.approx(mass_binned_ece(truth, model))


@pytest.mark.parametrize("shared", [True, False])
def test_only_shared_evidence_moves_the_optimum_off_the_calibrated_model(shared):
    team, alone = sweep("", items(9000, shared).runs(4, seed=0), [equation_1(), model_alone], 1.3 ** np.arange(-2.0, 4))
    assert alone.optima()["log_loss"].temperature == 1
    assert team.optima()["log_loss"].beaten is shared


def test_splits_are_stratified_disjoint_and_seeded():
    voted = items(300, shared=True)
    first, second = voted.runs(2, seed=0)
    assert np.bincount(first.test.truth).tolist() == [30, 30, 30]
    assert sorted([*first.test.probs[:, 0], *first.calibration.probs[:, 0]]) == sorted(voted.probs[:, 0])
    assert set(first.test.probs[:, 0]) != set(second.test.probs[:, 0])
    assert np.array_equal(voted.runs(1, seed=0)[0].test.votes, first.test.votes)
    assert not np.array_equal(voted.runs(1, seed=1)[0].test.votes, first.test.votes)
    assert len(voted.runs(1, seed=0, most=50)[0].calibration.truth) == 50


def test_a_human_temperature_of_two_draws_by_the_roots_of_the_counts():
    votes = draw(tempered(np.tile([0.0, 9, 0, 1, 0], (20_000, 1)), 2), np.random.default_rng(0))
    assert set(votes) == {1, 3}
    assert (votes == 1).mean() == pytest.approx(3 / 4, abs=0.01)


def test_votes_are_counted_alike_from_rows_and_from_columns():
    wide = pl.DataFrame({"item": ["b", "a"], "truth": ["y", "x"], "p_y": [0.7, 0.2], "p_x": [0.3, 0.8]})
    long = wide[[0, 1, 0, 0]].with_columns(human=pl.Series(["y", "x", "x", "y"]))
    for voted in map(VotedItems.of, (long, wide.with_columns(votes_x=pl.Series([1, 1]), votes_y=pl.Series([2, 0])))):
        assert voted.counts.tolist() == [[0, 1], [2, 1]]
        assert voted.probs.tolist() == [[0.2, 0.8], [0.7, 0.3]]
        assert voted.truth.tolist() == [1, 0]


def optimum_of(losses):
    """The middle temperature is the best calibrated."""
    losses = np.array(losses, float)
    scores = {"accuracy": -losses, "ece": losses, "log_loss": losses}
    optima = SweepScores(np.array([0.5, 1, 2]), np.tile([0.2, 0.1, 0.3], (len(losses), 1)), scores).optima()
    assert optima["accuracy"].model_copy(update={"value": -optima["accuracy"].value}) == optima["ece"]
    return optima["ece"]


def test_the_gain_has_a_paired_t_interval():
    best = optimum_of([[9, 5, 4], [9, 7, 5.8], [9, 3, 1.9]])
    interval = stats.ttest_rel([5, 7, 3], [4, 5.8, 1.9]).confidence_interval()
    assert (best.gain - best.margin, best.gain + best.margin) == pytest.approx(tuple(interval))
    assert (best.temperature, best.model_ece, best.better_calibrated) == pytest.approx((2, 0.3, 2))


def test_a_run_does_not_score_the_temperature_that_it_chose():
    assert optimum_of([[1, 5, 6], [6, 5, 0]]).gain == -1


@pytest.mark.parametrize(
    ("losses", "beaten"),
    [
        ([[9, 5, 4], [9, 5, 4.01]], True),
        ([[9, 5, 6], [9, 5, 6]], False),
        ([[5, 5, 5], [5, 5, 5]], False),
        ([[9, 5, 1], [9, 5, 6]], None),
        ([[9, 5, 1]], None),
        ([[9, 5, 6]], None),
        ([[9, 5, 4], [9, 5, 7]], None),
    ],
)
def test_a_claim_stays_open_unless_the_runs_settle_it(losses, beaten):
    for said in (True, False):
        claim = beaten_claim("Team", "ece", optimum_of(losses), said, "", "")
        assert claim.agrees is (None if beaten is None else beaten == said)
