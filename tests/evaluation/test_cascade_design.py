"""Telling whether a log's reviews and truths were drawn by one lot."""

import numpy as np
import pytest

from calibrateam.evaluation.cascade._design import by_draws


@pytest.mark.parametrize("design", ["one lot", "two lots", "audits lean to reviews"])
def test_the_draws_are_told_apart(design):
    rng, n = np.random.default_rng(0), 20_000
    (lot, other_lot), review_prob = rng.random((2, n)), np.where(rng.random(n) < 0.15, 1, 0.04)
    reviewed, truth_prob = lot < review_prob, np.full(n, 0.05)
    if design == "audits lean to reviews":
        truth_prob = np.where(reviewed & (review_prob < 1), 0.6, 0.03)
    has_truth = (lot if design == "one lot" else other_lot) < truth_prob
    first, second = by_draws([reviewed, has_truth], [review_prob, truth_prob])
    assert (first.draw == second.draw) == (design == "one lot")


def test_the_truths_show_that_two_models_which_are_never_both_left_to_chance_share_a_lot():
    lot, start = np.random.default_rng(0).random((2, 5000))
    chances = [np.where(start < 0.5, 1, 0.2), np.where(start < 0.5, 0.2, 1), np.full(5000, 0.2)]
    assert len({each.draw for each in by_draws([lot < chance for chance in chances], chances)}) == 1
