"""Our CPU time beside each peer's, with 10 classes, on one thread.

pip install -e ".[peers]"
python benchmarks/speed.py
"""

from pathlib import Path

import numpy as np
import polars as pl
from _harness import Race, main, row, simulated_scores, within
from _policies import CLASSES, agrees, planned, same_row, simulated_log

import calibrateam as ct

CIFAR_VOTES = Path(__file__).resolve().parents[2] / "shared/data/logs/cifar10h-votes.parquet"


@row("ECE", peer="torchmetrics")
def ece(n_rows):
    import torch
    from torchmetrics.functional.classification import multiclass_calibration_error

    y, probs = simulated_scores(n_rows)
    tensors = torch.from_numpy(probs), torch.from_numpy(y)
    return Race(
        lambda: ct.metrics.ece(y, probs, binning="width"),
        lambda: float(multiclass_calibration_error(*tensors, num_classes=10)),
        # The peer adds up its bins in single precision.
        agree=within(1e-3),
    )


@row("Smooth ECE", peer="relplot")
def smooth_ece(n_rows):
    import relplot

    y, probs = simulated_scores(n_rows)
    return Race(
        lambda: ct.metrics.smooth_ece(y, probs),
        lambda: relplot.smECE(*relplot.multiclass_logits_to_confidences(probs, y, probs=True)),
        agree=within(1e-3),
    )


@row("Temperature fit", peer="scikit-learn")
def temperature(n_rows):
    # The fit behind CalibratedClassifierCV(method="temperature"), without that wrapper's own work.
    from sklearn.calibration import _TemperatureScaling

    y, probs = simulated_scores(n_rows)
    return Race(
        lambda: ct.TemperatureScaling().fit(probs, y).temperature_,
        lambda: 1 / _TemperatureScaling().fit(probs, y).beta_,
        agree=within(1e-3),
    )


def real_votes():
    table = pl.read_parquet(CIFAR_VOTES).select(pl.col("item", "human", "reviewer").rank("dense").cast(pl.Int64) - 1)
    return [column.to_numpy() for column in table.sort("item")]


def simulated_votes(n_rows):
    """At a million rows, 10,000 items x 50 votes by 2,500 people."""
    rng = np.random.default_rng(0)
    n_items, n_people = n_rows // 100, 50 * max(n_rows // 20_000, 1)
    y, item = rng.integers(10, size=n_items), np.repeat(np.arange(n_items), 50)
    person = (50 * rng.integers(n_people // 50, size=(n_items, 50)) + np.arange(50)).ravel()
    heeds = rng.random(len(item)) < rng.uniform(0.7, 1, n_people)[person] * rng.beta(5, 1, n_items)[item]
    return item, np.where(heeds, y[item], rng.integers(10, size=len(item))), person


@row("EM, 20 rounds", peer="crowd-kit")
def em(n_rows):
    """The votes of CIFAR-10H where the public data sets are at hand; else simulated ones in the same shape."""
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    from calibrateam._base.votes import Votes
    from calibrateam.teaming._em import infer_truth

    votes = Votes(*(real_votes() if CIFAR_VOTES.exists() and n_rows == 1_000_000 else simulated_votes(n_rows)))
    n_items, n_people = votes.item.max() + 1, votes.reviewer.max() + 1
    table = pd.DataFrame({"task": votes.item, "worker": votes.reviewer, "label": votes.label})
    return Race(
        lambda: infer_truth(None, np.full(n_items, -1), votes, n_people, 10, rounds=20).posterior.argmax(axis=1),
        lambda: DawidSkene(n_iter=20, tol=-np.inf).fit_predict(table).sort_index().to_numpy(),
        agree=lambda ours, theirs: (ours == theirs).mean() > 0.99,
    )


def racing_stack(n_rows, *without):
    """The peer is a logistic regression on the log scores and the vote, from the same table to labels and chances.

    It checks no input and gives no priority. It is another model, so our answers are checked by `agrees`.
    """
    from sklearn.linear_model import LogisticRegression

    def design(table):
        logs = np.log(table.select("^p_.*$").to_numpy().clip(1e-15))
        if "human" in without:
            return logs
        return np.hstack([logs, table.select((pl.col("human") == name).alias(name) for name in CLASSES).to_numpy()])

    def stacked():
        probs = stack.predict_proba(design(items))
        return pl.Series(stack.classes_).gather(probs.argmax(axis=1)), probs

    policy, items, log = planned(), simulated_log(n_rows, seed=1).drop("truth", *without), simulated_log(3000, seed=0)
    stack = LogisticRegression(max_iter=1000).fit(design(log), log["truth"])
    some = slice(None, None, max(n_rows // 500, 1))
    return Race(
        lambda: policy.apply(items),
        stacked,
        agree=lambda ours, _: agrees(policy, items[some].to_dicts(), ours[some].to_dicts()),
    )


@row("`policy.apply`, one vote each", peer="scikit-learn's logistic stack")
def apply(n_rows):
    return racing_stack(n_rows, "reviewer")


@row("`policy.apply`, named reviewers", peer="the same")
def apply_named(n_rows):
    return racing_stack(n_rows)


@row("`policy.apply`, no votes", peer="the same, on the scores alone")
def apply_unreviewed(n_rows):
    return racing_stack(n_rows, "reviewer", "human")


def racing_apply(features, *without):
    """With 100 items, a time of 0.010 s is 100 microseconds an item."""
    policy, items = planned(features), simulated_log(100, seed=1).drop("truth", *without)
    rows, frames = items.to_dicts(), list(items.iter_slices(1))

    def agree(ours, theirs):
        return all(map(same_row, ours, (frame.row(0, named=True) for frame in theirs)))

    return Race(lambda: list(map(policy.decide, rows)), lambda: list(map(policy.apply, frames)), agree)


@row("`policy.decide` 100 times, a vote", peer="`apply` on each row")
def decide(_):
    return racing_apply(())


@row("`policy.decide` 100 times, no vote", peer="`apply` on each row")
def decide_unreviewed(_):
    return racing_apply((), "reviewer", "human")


@row("`policy.decide` 100 times, a vote, features", peer="`apply` on each row")
def decide_features(_):
    return racing_apply(("kind", "length"))


@row("`policy.decide` 100 times, no vote, features", peer="`apply` on each row")
def decide_features_unreviewed(_):
    return racing_apply(("kind", "length"), "reviewer", "human")


if __name__ == "__main__":
    main(__doc__)
