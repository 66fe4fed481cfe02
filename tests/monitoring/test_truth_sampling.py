"""An estimate from a few truths, however they were drawn, against the figures of the same items with every truth."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import calibrateam as ct


def operation(n, seed, *, overconfidence=1.0, accuracy=0.85):
    rng = np.random.default_rng(seed)
    odds = rng.normal(-0.5, 2.5, n)
    truth = rng.random(n) < expit(odds / overconfidence)
    vote = truth ^ (rng.random(n) > accuracy)
    return pl.DataFrame({"score": expit(odds), "truth": truth * 1, "human": vote * 1}), rng


@cache
def policy():
    return ct.plan(operation(1500, 0)[0].with_columns(model_version=pl.lit("v1")), 0.2, strategy="delegate").policy


def showing(items, **shown):
    return items.with_columns(pl.when(pl.Series(rows)).then(column) for column, rows in shown.items())


def is_unsure(items):
    return np.abs(items["score"].to_numpy() - 0.5) < 0.2


def error(result):
    return result.summary.filter(metric="error").row(0, named=True)


def warned(result, words):
    return any(words in warning for warning in result.warnings)


@pytest.mark.parametrize("judges_team", [False, True])
@pytest.mark.parametrize("logged", ["review_prob", "both chances", "their product", "random reviews"])
def test_truths_that_were_drawn_from_the_reviews_stand_for_the_unreviewed_items_too(logged, judges_team):
    items, rng = operation(60_000, 1, overconfidence=2.5)
    review_prob = np.full(len(items), 0.2) if logged == "random reviews" else np.where(is_unsure(items), 1, 0.1)
    reviewed = rng.random(len(items)) < review_prob
    chances = {
        "review_prob": {"review_prob": review_prob},
        "both chances": {"review_prob": review_prob, "truth_prob": 0.5},
        "their product": {"truth_prob": 0.5 * review_prob},
        "random reviews": {},
    }[logged]
    whole = showing(items, human=reviewed)
    sample = showing(whole, truth=reviewed & (rng.random(len(items)) < 0.5)).with_columns(**chances)
    real, found = (ct.estimate(each, policy=policy() if judges_team else None) for each in (whole, sample))

    for table in ("summary", "confusion", "by_class"):
        figures, truth = getattr(found, table), getattr(real, table)["realised"]
        assert ((figures["estimate"] - truth).abs() <= 0.8 * (figures["high"] - figures["low"]) + 1e-9).all()
    assert error(found)["high"] - error(found)["low"] < 0.04
    assert not warned(found, "differ from the others")


def test_poor_reviews_are_not_charged_to_the_items_that_had_no_chance_of_one():
    items, rng = operation(20_000, 2, accuracy=0.5)
    whole = showing(items, human=is_unsure(items))
    sample = showing(whole, truth=is_unsure(items) & (rng.random(len(items)) < 0.3))
    found = ct.estimate(sample, policy=policy())
    assert error(found)["estimate"] == pytest.approx(error(ct.estimate(whole, policy=policy()))["realised"], abs=0.015)
    assert warned(found, f"{(~is_unsure(items)).sum():,} items that had no chance")


def test_truths_that_lean_to_reviews_or_to_a_group_get_a_caution_unless_their_chances_are_logged():
    items, rng = operation(6000, 3)
    favoured = rng.random(len(items)) < 0.5
    chance = np.where(favoured, 0.3, 0.03)
    sample = showing(items, truth=rng.random(len(items)) < chance, human=favoured).with_columns(site=favoured)
    for log, is_cautioned in ((sample, True), (sample.with_columns(truth_prob=chance), False)):
        assert warned(ct.estimate(log, by="site"), "groups of 'site' have a truth much more often") == is_cautioned
        assert warned(ct.estimate(log, policy=policy()), "or in their reviews") == is_cautioned


def test_truths_that_lean_to_disputes_get_a_caution_unless_their_chances_are_logged():
    items, rng = operation(6000, 5)
    reviewed, lots = rng.random(len(items)) < 0.3, rng.random(len(items))
    chance = np.where(items["human"] != (items["score"] > 0.5), 0.6, 0.3)
    leaning, even = (showing(items, human=reviewed, truth=reviewed & (lots < each)) for each in (chance, 0.4))
    assert warned(ct.estimate(leaning), "or in their reviews")
    assert not warned(ct.estimate(leaning.with_columns(truth_prob=chance, review_prob=0.3)), "or in their reviews")
    assert not warned(ct.estimate(even), "or in their reviews")


def test_versions_of_the_model_that_are_mixed_or_new_get_a_caution():
    reference = operation(300, 4)[0].with_columns(model_version=pl.lit("v1"))
    old = reference.drop("truth", "human")
    new = old.with_columns(model_version=pl.lit("v2"))
    assert warned(ct.estimate(pl.concat([old, new])), "several versions of the model, 'v1', 'v2'")
    assert warned(ct.estimate(new, reference), "'v2' of the model, but the reference only by 'v1'")
    assert warned(ct.estimate(new, policy=policy()), "'v2' of the model, but the plan's log only by 'v1'")
    assert not warned(ct.estimate(pl.concat([old, new]), by="model_version"), "version")
    assert not warned(ct.estimate(old, reference, policy=policy()), "version")
    renewed = reference.with_columns(model_version=pl.lit("v2"))
    assert not warned(ct.estimate(new, renewed, policy=policy()), "version")
