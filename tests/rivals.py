"""Two simulated models on the same items, and policies for them, for the tests of evaluate and of replanning."""

from functools import cache

import numpy as np
import polars as pl
from logs import hide, make_log, unreviewed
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


KINDS = ("complete", "clustered", "10% audited", "as run, 20% audited", "60 listed", "5% audited, then 60 listed")


def equal_pair(kind, seed):
    """The evaluation of one policy on two equally good models, on a kind of log."""
    full, other = two_models(2000, seed=seed, cluster_size=5 if kind == "clustered" else 1)
    log = {
        "10% audited": lambda: audited(full, 0.1, seed),
        "as run, 20% audited": lambda: audited(as_run(planned(), full, 0.03), 0.2, seed),
        "60 listed": lambda: full.drop("truth"),
        "5% audited, then 60 listed": lambda: audited(full, 0.05, seed),
    }.get(kind, lambda: full)()

    def evaluated(tables):
        options = {"scores": {"new": other}, "cluster": "source", "seed": seed}
        return ct.evaluate(tables, {"live": planned(), "new": planned()}, **options)

    result = evaluated(log)
    return evaluated([log, filled_in(result.items_to_label(60), full)]) if "listed" in kind else result


def favouring_a_class(log, times=300):
    """With the scores of a model that has come to favour one class."""
    tilted = log.with_columns(p_c0=pl.col("p_c0") * times)
    return tilted.with_columns(pl.col("^p_.*$") / pl.sum_horizontal("^p_.*$"))


@cache
def _pilot(seed):
    return (log := make_log(2000, seed=10**5 + seed)), ct.plan(log, 0.2).policy


def replanned(kind, seed):
    """A live policy, a later log, and fresh items like that log's. Only where it is "shifted" is there much to gain."""
    (pilot, live), log, fresh = _pilot(seed % 10), make_log(1000, seed=seed), make_log(20_000, seed=10**6)
    if kind == "shifted":
        return live, favouring_a_class(log, 30), favouring_a_class(fresh, 30)
    return live, {"with the pilot": pl.concat([pilot, log]), "audited": audited(log, 0.15, seed)}.get(kind, log), fresh
