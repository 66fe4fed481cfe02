"""The list of items to label."""

import numpy as np
import polars as pl
import pytest
from logs import make_log

import calibrateam as ct


def test_chances_follow_the_deviation_of_the_loss_beside_an_even_share():
    """Without votes or truths the confidence is the logged one, so Neyman's allocation can be done by hand."""
    log = make_log(500).drop("human", "truth").with_columns(amount=np.random.default_rng(0).uniform(1, 3, 500))
    listed = ct.plan(log, stake="amount").items_to_label(40)
    confidence = pl.max_horizontal("^p_.*$")
    deviation = pl.col("amount") * (confidence * (1 - confidence)).sqrt()
    by_hand = listed.join(log.select("item", chance=40 * (0.4 / 500 + 0.6 * deviation / deviation.sum())), on="item")
    assert len(by_hand) == 40
    assert by_hand["truth_prob"].to_list() == pytest.approx(by_hand["chance"].to_list(), rel=1e-4)


def test_a_list_needs_ids():
    with pytest.raises(ct.InputError, match="no item column"):
        ct.plan(make_log(50).drop("item", "human", "truth")).items_to_label(5)
