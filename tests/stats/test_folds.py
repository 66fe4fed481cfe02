import numpy as np

from calibrateam.stats._folds import assign_folds


def test_folds_keep_clusters_whole_and_ignore_row_order():
    rng = np.random.default_rng(0)
    clusters, order = rng.integers(60, size=500), rng.permutation(500)
    folds = assign_folds(clusters, 5, seed=3)
    assert all(len(set(folds[clusters == c])) == 1 for c in range(60))
    assert (assign_folds(clusters[order], 5, seed=3) == folds[order]).all()
    assert np.ptp(np.bincount(folds)) < 15
