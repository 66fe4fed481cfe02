"""Telling whether a log's reviews and truths were drawn by one lot."""

import numpy as np
import pytest

from calibrateam.evaluation.cascade._design import _Chances


@pytest.mark.parametrize("design", ["one lot", "two lots", "audits lean to reviews"])
def test_the_draws_are_told_apart(design):
    rng, n = np.random.default_rng(0), 20_000
    (lot, other_lot), review_prob = rng.random((2, n)), np.where(rng.random(n) < 0.15, 1, 0.04)
    reviewed, truth_prob = lot < review_prob, np.full(n, 0.05)
    if design == "audits lean to reviews":
        truth_prob = np.where(reviewed & (review_prob < 1), 0.6, 0.03)
    has_truth, chances = (lot if design == "one lot" else other_lot) < truth_prob, _Chances(None, False)
    first, second = (
        chances.sampled(*each, np.arange(n)) for each in ((reviewed, review_prob), (has_truth, truth_prob))
    )
    assert (first.draw == second.draw) == (design == "one lot")
