"""What `apply --audit` buys, on public logs whose hidden votes and truths are known.

python benchmarks/audits.py LOGS_FOLDER widths|needed [RUNS]

Each log is cut to one vote an item. A policy is planned on a pilot of 1,000 items, and the rest are the population
from which every run draws its items. The next plan is made on what the operation leaves, and its intervals are checked
against its own policy's results on the whole population.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import calibrateam as ct

LOGS = ("imagenet16h-all", "cifar10h-resnet110")
BUDGET, EXPLORE, AUDIT, PILOT, ITEMS = 0.15, 0.03, 0.05, 1000, 4000
FIGURES = ("gain_over_model", "gain_over_threshold", "error")


def live_policy_and_population(path):
    log = pl.read_parquet(path).select("item", "^p_.*$", "human", "truth")
    log = log.sample(fraction=1, shuffle=True, seed=0).unique("item", keep="first", maintain_order=True)
    return ct.plan(log[:PILOT], BUDGET).policy, log[PILOT:]


def operate(policy, population, n_items, seed, *, independent):
    """The log that an operation leaves. Both designs spend the same on votes and on truths."""
    rows = population.sample(n_items, with_replacement=True, seed=seed)
    items = rows.drop("human", "truth").with_columns(item=pl.int_range(n_items) + seed * 10**6)
    if independent:
        drawn = np.random.default_rng(seed).permutation(n_items) < round(AUDIT * n_items)
        queue = policy.apply(items, BUDGET, explore=EXPLORE).with_columns(audit=drawn, truth_prob=AUDIT)
    else:
        queue = policy.apply(items, BUDGET, audit=AUDIT)
    return queue.with_columns(
        human=pl.when(pl.col("action") == "ask").then(rows["human"]), truth=pl.when("audit").then(rows["truth"])
    )


def real_figures(policy, population):
    items, truth, scores = population.drop("human", "truth"), population["truth"], population.select("^p_.*$")
    queue = policy.apply(items, BUDGET)
    votes = pl.when(queue["action"] == "ask").then(population["human"])
    error = (policy.apply(items.with_columns(human=votes), 0)["label"] != truth).mean()
    doubtful = scores.to_numpy().max(axis=1).argsort().argsort() < BUDGET * len(items)
    top = np.array([name[2:] for name in scores.columns])[scores.to_numpy().argmax(axis=1)]
    thresholding = (np.where(doubtful, population["human"], top) != truth.to_numpy()).mean()
    return (queue["label"] != truth).mean() - error, thresholding - error, error


def widths(folder, runs=40):
    print("| Log | Audits | Truths with a vote | Figure | Width | Spread | Covers |\n|---|---|--:|---|--:|--:|--:|")
    for name in LOGS:
        live, population = live_policy_and_population(folder / f"{name}.parquet")
        for independent in (True, False):
            found, both = [], []
            for seed in range(runs):
                log = operate(live, population, ITEMS, seed, independent=independent)
                plan = ct.plan(log, BUDGET, strategy="consult")
                stated = [plan.to_dict()["recommended"][figure] for figure in FIGURES]
                pairs = zip(stated, real_figures(plan.policy, population), strict=True)
                found.append([[each[end] - real for end in ("low", "estimate", "high")] for each, real in pairs])
                both.append(len(log.drop_nulls(["human", "truth"])))
            for figure, (low, estimate, high) in zip(FIGURES, 100 * np.transpose(found, (1, 2, 0)), strict=True):
                # The spread is the width that an interval of the same size in every run would need.
                cells = f"{np.mean(high - low):.2f} | {3.92 * np.sqrt(np.mean(estimate**2)):.2f}"
                design, covers = "independent" if independent else "--audit", np.mean((low <= 0) & (high >= 0))
                print(f"| {name} | {design} | {np.mean(both):.0f} | {figure} | {cells} | {covers:.0%} |", flush=True)


def needed(folder, runs=40, first=1500, most=30_000):
    """Where a short log does not prove the gain over the model, collect the audits that it asks for and plan again."""
    live, population = live_policy_and_population(folder / f"{LOGS[0]}.parquet")
    asked, proven = [], []
    for seed in range(runs):
        log = operate(live, population, first, seed, independent=False)
        more = ct.plan(log, BUDGET, strategy="consult").to_dict()["recommended"]["more_audits"]["over_model"]
        if more is not None:
            later = operate(live, population, min(round(more / AUDIT), most), seed + runs, independent=False)
            again = ct.plan(pl.concat([log, later]), BUDGET, strategy="consult").to_dict()["recommended"]
            asked.append(more)
            proven.append(again["gain_over_model"]["low"] > 0)
    print(f"{len(asked)} of {runs} logs asked for more audits, {np.median(asked):.0f} at the median.")
    print(f"With those, {sum(proven)} proved the gain.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ct.RunWarning)
    {"widths": widths, "needed": needed}[sys.argv[2]](Path(sys.argv[1]), *map(int, sys.argv[3:]))
