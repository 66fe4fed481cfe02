import numpy as np

from calibrateam._base.votes import Votes
from calibrateam.diagnostics._trials import _support, few_each


def test_other_votes_leave_out_the_reviewers_own():
    votes = Votes(np.array([0, 0, 0, 0, 1, 2, 2]), np.array([1, 1, 1, 0, 1, 0, 1]), np.array([5, 5, 6, 7, 5, -1, -1]))
    support = _support(votes, np.ones(7, int), votes, 2)
    np.testing.assert_allclose(support, [1 / 2, 1 / 2, 2 / 3, 1, np.nan, 1, 0])


def test_thinning_votes_keeps_every_item():
    item = np.repeat(np.arange(100), [1, 50] * 50)
    kept = few_each(Votes(item, item * 0, item * 0), 300, 0)
    assert np.bincount(item[kept]).tolist() == [1, 5] * 50
