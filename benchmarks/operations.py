"""Partial logs, little truth and second opinions, on public logs whose hidden answers are known.

python benchmarks/operations.py LOGS_FOLDER masking|truth|asking [RUNS]
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import polars as pl

import calibrateam as ct

STRATEGIES = ("human", "threshold", "delegate", "combine", "consult")


def blank(log, columns, kept_items):
    return log.with_columns(pl.when(pl.col("item").is_in(kept_items.implode())).then(pl.col(columns)))


def errors(plan):
    return {row["strategy"]: row for row in plan.summary.iter_rows(named=True)}


def masking(folder, runs=40):
    """Hide the votes on the 75% most confident images, but for a random 5% of them."""
    log = pl.read_parquet(folder / "imagenet16h-noise110.parquet")
    items = log.group_by("item").agg(confidence=pl.max_horizontal("^p_.*$").first()).sort("item")
    doubtful = (items["confidence"] < items["confidence"].quantile(0.25)).to_numpy()
    full, rows = errors(ct.plan(log, 0.2)), []
    for run in range(runs):
        kept = items["item"].filter(doubtful | (np.random.default_rng(run).random(len(items)) < 0.05))
        ours = errors(ct.plan(blank(log, ["human", "reviewer"], kept), 0.2))
        reviewed = log.filter(pl.col("item").is_in(kept.implode()))
        naive = reviewed.group_by("item").agg(wrong=(pl.col("human") != pl.col("truth")).mean())["wrong"].mean()
        # Planning on the reviewed rows alone is slow to repeat, and its bias is plain after a few runs.
        dropped = errors(ct.plan(reviewed, 0.2)) if run < 10 else {"human": {"error": naive}}
        for name in STRATEGIES:
            real, row = full[name]["error"], ours[name]
            shown = (row["error"], dropped.get(name, {}).get("error"))
            rows.append(
                (
                    name,
                    real,
                    row["error_low"] <= real <= row["error_high"],
                    row["error_high"] - row["error_low"],
                    *(x and x - real for x in shown),
                )
            )
    table = pl.DataFrame(rows, ["strategy", "full_log", "covered", "width", "our_bias", "naive_bias"], orient="row")
    print(table.group_by("strategy", maintain_order=True).mean())
    print("With no random share:")
    print(
        ct.plan(blank(log, ["human", "reviewer"], items["item"].filter(doubtful)), 0.2).summary.select(
            "strategy", "^error.*$"
        )
    )


def truth(folder, runs=1):
    """The held-out error after one vote, for teams planned with few true labels or none."""
    log = pl.read_parquet(folder / "imagenet16h-noise80.parquet")
    fold = np.array([zlib.crc32(item.encode()) % 6 for item in log["item"]])
    for n_labels in (0, 10, 100, 1000):
        wrong, stated = [], []
        for run, part in np.ndindex(runs, 6):
            train, test = log.filter(fold != part), log.filter(fold == part).with_columns(item=pl.int_range(pl.len()))
            labelled = train["item"].unique().sort().shuffle(seed=run).head(n_labels)
            plan = ct.plan(blank(train, ["truth"], labelled))
            wrong.append((plan.policy.apply(test)["label"] != test["truth"]).to_numpy())
            stated.append(errors(plan)["combine"]["error"])
        print(
            f"{n_labels:5} labels: error {np.concatenate(wrong).mean():.2%}; the plans said {np.mean(stated):.2%}",
            flush=True,
        )


def asking(folder, runs=3):
    """Ask for up to five opinions while they pay, beside always taking the majority of three."""
    scores = pl.read_parquet(folder / "cifar10h-resnet110.parquet").drop("human")
    votes = pl.read_parquet(folder / "cifar10h-votes.parquet").sort("item", "reviewer", "human")
    half, results = scores["item"].map_elements(lambda item: zlib.crc32(item.encode()) % 2, pl.Int64), []
    for part in (0, 1):
        train, test = scores.filter(half == part), scores.filter(half != part)
        policy = ct.plan([train, votes], review_cost=0.005, strategy="consult").policy
        for run in range(runs):
            queue = votes.join(test, on="item", how="semi", maintain_order="left").sample(
                fraction=1, shuffle=True, seed=run
            )
            queue = queue.with_columns(turn=pl.int_range(pl.len()).over("item")).filter(pl.col("turn") < 5)
            heard = queue.clear()
            while True:
                decided = policy.apply([test, heard], max_reviews=5)
                asked = decided.filter(action="ask").select("item")
                if asked.is_empty():
                    break
                waiting = queue.join(heard, on=["item", "turn"], how="anti").join(asked, on="item")
                heard = pl.concat([heard, waiting.filter(pl.col("turn") == pl.col("turn").min().over("item"))])
            tally = queue.filter(pl.col("turn") < 3).group_by("item", "human").agg(pl.len(), pl.col("turn").min())
            majority = (
                tally.sort("len", "turn", descending=[True, False]).unique("item", keep="first").join(test, on="item")
            )
            wrong = (decided["label"] != test["truth"]).mean(), (majority["human"] != majority["truth"]).mean()
            results.append((len(heard) / len(test), *wrong))
    print("{:.3f} votes an item: error {:.2%}; majority of three: {:.2%}".format(*np.mean(results, axis=0)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (masking, truth, asking)}
    if len(sys.argv) < 3 or sys.argv[2] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[2]](Path(sys.argv[1]), *map(int, sys.argv[3:]))
