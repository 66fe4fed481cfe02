"""Items that the model could not score, and features with values that a policy has never seen."""

import warnings

import polars as pl
import pytest

import calibrateam as ct

ITEMS = ct.simulate(100, votes=0, seed=3).drop("truth")
SCORES = [name for name in ITEMS.columns if name.startswith("p_")]


@pytest.mark.parametrize("strategy", ["model", "threshold", "consult"])
@pytest.mark.parametrize(
    "options", [{}, {"budget": 0.02}, {"roster": pl.DataFrame({"reviewer": ["ana"], "capacity": [40]})}], ids=str
)
def test_an_unscored_item_goes_to_review(strategy, options):
    policy, refused = ct.plan(ct.simulate(300), 0.1, strategy=strategy).policy, pl.int_range(100).is_in([7, 50])
    items = ITEMS.with_columns(
        pl.when(~refused).then(pl.col(SCORES)), why_unscored=pl.when(refused).then(pl.lit("refusal"))
    )
    assert policy.apply(items, **options)["action"][[7, 50]].to_list() == ["ask", "ask"]
    assert policy.decide(items.row(7, named=True))["action"] == "ask"


@pytest.mark.parametrize(("renamed", "n_warnings"), [(100, 1), (10, 0)])
def test_a_feature_with_mostly_new_values_is_named(renamed, n_warnings):
    policy = ct.plan(ct.simulate(300), 0.5, features="kind").policy
    items = ITEMS.with_columns(kind=pl.when(pl.int_range(100) < renamed).then(pl.col("kind") + "_v2").otherwise("kind"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        policy.apply(items, 0.5)
    assert sum("'kind'" in str(each.message) and "'text_v2'" in str(each.message) for each in caught) == n_warnings
