"""Two simulated models on the same items, and policies for them, for the tests of evaluate and of replanning."""

from functools import cache

import numpy as np
import polars as pl
from logs import hide, unreviewed
from scipy.special import softmax

import calibrateam as ct

CLASSES = np.array(["c0", "c1", "c2"])


def two_models(n, *, edge=0.0, seed=0, cluster_size=1):
    """A log with one model's scores, and a table of another's, which is better by `edge` and otherwise its mirror.

    Items of one cluster are near copies.
    """
    rng = np.random.default_rng(seed)
    cluster = np.arange(n) // cluster_size
    y = rng.integers(3, size=n)[cluster]
    common, first, second, person = rng.standard_normal((4, n, 3))[:, cluster] + rng.normal(0, 0.1, (4, n, 3))
    ids = pl.Series("item", [f"{seed}-{item:06}" for item in range(n)])

    def scores(signal, own):
        probs = softmax(2.5 * (signal * np.eye(3)[y] + 0.9 * common + 0.44 * own), axis=1)
        return pl.DataFrame({f"p_{name}": probs[:, k] for k, name in enumerate(CLASSES)}).with_columns(ids)

    vote = (2 * np.eye(3)[y] + 0.3 * common + person).argmax(axis=1)
    log = scores(1.8, first).with_columns(human=CLASSES[vote], truth=CLASSES[y], source=cluster)
    return log, scores(1.8 + edge, second)


def with_scores(log, scores):
    return log.update(scores, on="item")


@cache
def planned(budget=0.2, strategy=None):
    """A policy that suits either model."""
    return ct.plan(two_models(1500, seed=999)[0].drop("source"), budget, strategy=strategy).policy


def audited(log, share, seed):
    """With a truth for a random share of the items."""
    return hide(log, "truth", np.random.default_rng(seed).random(len(log)) >= share).with_columns(truth_prob=share)


def as_run(policy, log, explore):
    """With only the votes that a policy asked for, some of them at random."""
    queue = policy.apply(unreviewed(log), explore=explore)
    return hide(log, "human", queue["action"] != "ask").with_columns(queue["review_prob"])


def filled_in(listed, log):
    return listed.drop("truth").join(log.select("item", "truth"), "item", maintain_order="left")
