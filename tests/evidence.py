"""Simulated logs that are sound, and the same with one fault, for the checks of a log and their error rates."""

import numpy as np
import polars as pl
from logs import hide
from scipy.special import softmax


def world(n, seed=0, *, prior=(0.5, 0.3, 0.2), skill=2.0, sharpness=1.0, bias=0.0, accuracy=0.88):
    """A model that is calibrated at sharpness 1 and bias 0, and five simulated reviewers of whom one sees each item."""
    rng, k = np.random.default_rng(seed), len(prior)
    y, names = rng.choice(k, n, p=prior), pl.Series([f"c{j}" for j in range(k)])
    logits = skill * (skill * np.eye(k)[y] + rng.standard_normal((n, k))) + np.log(prior)
    probs = softmax(sharpness * logits + bias * np.eye(k)[-1], axis=1)
    vote = np.where(rng.random(n) < accuracy, y, (y + rng.integers(1, k, n)) % k)
    return pl.DataFrame(
        {
            "item": [f"s{seed}-{row}" for row in range(n)],
            **{f"p_c{j}": probs[:, j] for j in range(k)},
            "reviewer": [f"r{who}" for who in rng.integers(5, size=n)],
            "human": names.gather(vote),
            "truth": names.gather(y),
        }
    )


def confidence(log):
    return log.select("^p_.*$").to_numpy().max(axis=1)


def answer(log):
    scores = log.select("^p_.*$")
    return pl.Series([column[2:] for column in scores.columns]).gather(scores.to_numpy().argmax(axis=1))


def is_wrong(log):
    return (answer(log) != log["truth"]).to_numpy()


def rank(log):
    return np.argsort(np.argsort(confidence(log), kind="stable")) / len(log)


def audited(log, chance, seed=0, *, logged=False):
    """With a truth for each item by its chance."""
    chance = np.broadcast_to(np.asarray(chance, float), len(log))
    log = hide(log, "truth", np.random.default_rng([seed, 1]).random(len(log)) >= chance)
    return log.with_columns(truth_prob=chance.copy()) if logged else log


def relabelled(log, column, names, where=True):
    return log.with_columns(pl.when(where).then(pl.col(column).replace(names)).otherwise(column).alias(column))


def memorised(log, column):
    """With scores that lean towards a column's labels, as after training on them."""
    scores = log.select("^p_.*$")
    named = np.column_stack([(log[column] == name[2:]).fill_null(False) for name in scores.columns])
    leaning = np.where(named.any(axis=1, keepdims=True), 0.4 * scores.to_numpy() + 0.6 * named, scores.to_numpy())
    return log.with_columns(pl.DataFrame(leaning, scores.columns))
