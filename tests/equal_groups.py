"""Simulated logs whose groups are alike, in the ways in which a real log may be awkward."""

from functools import cache

import numpy as np
import polars as pl
from logs import hide, make_log

import calibrateam as ct

KINDS = (
    "plain",
    "small groups",
    "several votes",
    "groups of clusters",
    "clusters across groups",
    "partial",
    "audited",
    "ten classes",
)


def n_classes(kind):
    return 10 if kind == "ten classes" else 2


@cache
def policy_for(k):
    return ct.plan(make_log(2000, k=k, human=2.2, seed=10**6), 0.2, strategy="consult").policy


def equal_groups(kind, seed, n=1200):
    """A log with the column `side`, and the options that it needs."""
    rng = np.random.default_rng([seed, 7])
    log = make_log(n, k=n_classes(kind), human=2.2, votes=3 if kind == "several votes" else 1, seed=seed)
    side = rng.choice(5, n, p=[0.01, 0.02, 0.07, 0.2, 0.7]) if kind == "small groups" else rng.integers(2, size=n)
    if "clusters" in kind:
        # Authors write from 1 to 20 copies of one item.
        author = np.repeat(np.arange(n), rng.integers(1, 21, n))[:n]
        log = log[author].with_columns(item=log["item"], author=author)
        return log.with_columns(side=side[author] if kind == "groups of clusters" else side), {"cluster": "author"}
    log = log.with_columns(side=np.repeat(side, len(log) // n))
    if kind in ("partial", "audited"):
        # One group, and doubtful items, are looked at far more often.
        doubtful = (log.select(pl.max_horizontal("^p_.*$")).to_series() < 0.9).to_numpy()
        chance, lots = np.where(side, 0.2, 0.5) * np.where(doubtful, 2, 0.6), rng.random((2, n))
        log = hide(log, "human", lots[0] > chance).with_columns(review_prob=chance, truth_prob=chance)
        log = hide(log, "truth", lots[int(kind == "partial")] > chance)
    return log, {}


def claims_a_gap(result):
    return any(gap["gap"]["low"] > 0 for gap in result.to_dict()["subgroups"]["gaps"])
