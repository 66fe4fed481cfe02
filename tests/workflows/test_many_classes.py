import tracemalloc

import numpy as np
import polars as pl
import pytest
from logs import hide, make_log

import calibrateam as ct
from calibrateam.data import MAX_CLASSES
from calibrateam.teaming._costs import Costs
from calibrateam.teaming._prior import Scorer
from calibrateam.teaming._reviewers import AccuracyModel, ConfusionModel, EffectTable

CLASSES, REVIEWERS, ROWS = 1000, 10_000, 300


@pytest.fixture(scope="module")
def large():
    """A small policy, widened with random effects. Fitting one of this size would take too long."""
    file, rng = ct.plan(make_log(200), 0.2, strategy="consult").policy._file, np.random.default_rng(0)

    def effects(n_rows):
        cells = np.unique(rng.integers(n_rows * CLASSES, size=30_000))
        return EffectTable.of((n_rows, CLASSES), cells, rng.normal(0, 0.3, len(cells)))

    by_class, skill = rng.normal(0, 0.1, CLASSES), rng.normal(0, 0.5, REVIEWERS)
    people = {"skill": skill, "speciality": effects(REVIEWERS), "n_votes": np.ones(REVIEWERS)}
    hits = AccuracyModel(
        common=file.team.accuracy.coefficients, level=by_class, slope=by_class, anyone=[0, 1], **people
    )
    misses = ConfusionModel(lure=[0.2, 0], popularity=by_class, confusion=effects(CLASSES), leaning=effects(REVIEWERS))
    parts = {"n_classes": CLASSES, "scorer": Scorer.unchanged(1), "accuracy": hits, "confusion": misses}
    classes = tuple(f"c{k}" for k in range(CLASSES))
    names = {"classes": classes, "actions": classes, "reviewers": tuple(f"r{n}" for n in range(REVIEWERS))}
    return file.model_copy(update={"team": file.team.model_copy(update=parts), **names})


@pytest.mark.parametrize(("strategy", "with_costs"), [("consult", False), ("consult", True), ("delegate", True)])
def test_memory_is_not_in_rows_or_reviewers_times_classes_squared(large, strategy, with_costs):
    costs = Costs(n_classes=CLASSES, matrix=2 - 2 * np.eye(CLASSES) if with_costs else None)
    policy = ct.Policy(large.model_copy(update={"strategy": strategy, "costs": costs}))
    items = make_log(ROWS, k=CLASSES).with_columns(reviewer=pl.Series(large.reviewers[::30][:ROWS]))
    items = hide(items, "human", np.arange(ROWS) % 2 == 0)
    tracemalloc.start()
    try:
        decided = policy.apply(items, max_reviews=2 if strategy == "consult" else 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Rows x classes^2 would be 300 tables of classes x classes, and reviewers x classes alone is 10.
    assert peak < 16 * 8 * CLASSES**2
    for row in (0, 1):
        alone = policy.decide(items.row(row, named=True))
        assert alone["label"] == decided["label"][row]
        assert alone["confidence"] == pytest.approx(decided["confidence"][row])


@pytest.mark.parametrize("work", [ct.plan, ct.audit])
def test_too_many_classes_are_refused_before_any_matrix_is_made(work):
    """The usual cause is a column of ids that was named as the prediction."""
    ids = [f"id {n}" for n in range(2 * MAX_CLASSES)]
    log = pl.DataFrame({"prediction": ids, "confidence": 0.9, "truth": ids})
    tracemalloc.start()
    try:
        with pytest.raises(ct.InputError, match=r"20,000 classes\. At most 10,000"):
            work(log)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_too_many_score_columns_are_refused():
    k = MAX_CLASSES + 1
    with pytest.raises(ct.InputError, match=r"10,001 classes\. At most 10,000"):
        ct.plan(pl.from_numpy(np.full((2, k), 1 / k), [f"p_{n}" for n in range(k)]))
