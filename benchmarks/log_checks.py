"""How often the checks of a log speak up: on sound logs, on faulty ones, and on real ones.

python benchmarks/log_checks.py [LOGS_FOLDER]
"""

import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import calibrateam as ct
from calibrateam._base.remarks import collecting
from calibrateam.data import Wanted, load_table, read_log
from calibrateam.diagnostics._changes import find_change
from calibrateam.diagnostics._label_checks import check_labels
from calibrateam.diagnostics._truth_selection import selected_truth

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from evidence import answer, audited, is_wrong, memorised, rank, relabelled, world
from logs import hide, unreviewed

RUNS, N = 120, 4000
PRIORS = [(0.5, 0.5), (0.9, 0.1), (0.5, 0.3, 0.2), (0.1,) * 10]
SWAP = {"c0": "c1", "c1": "c0"}
CLUSTERS = ("image", "study", "exam", "lesion", "abstract")


def findings(frame, cluster=None):
    wanted = Wanted(cluster=cluster)
    log = read_log(load_table(frame, "the log", wanted), wanted)
    found = [selection[0]] if (selection := selected_truth(log)) else [*check_labels(log), *find_change(log)]
    return [type(each).__name__ for each in found]


def varied(seed, **options):
    """The worlds differ in their classes and calibration, and every other one has votes only on escalations."""
    settings = {"prior": PRIORS[seed % 4], "sharpness": (0.5, 1, 2)[seed % 3], "bias": (0, 0, 0, 1.5, -1.5)[seed % 5]}
    log = world(N, seed, **settings | options)
    return hide(log, "human", rank(log) > 0.2) if seed // 4 % 2 else log


def disputed(log):
    return (log["human"] != answer(log)).fill_null(False).to_numpy()


def replaced(seed, **old):
    return pl.concat([varied(seed, **old)[: N // 2], varied(seed + 120)[: N // 2]])


SOUND = {
    "every truth": lambda log, seed: log,
    "a random 5%": lambda log, seed: audited(log, 0.05, seed),
    "a random 5%, a class of 0.2% scored as if common": lambda _, seed: audited(
        varied(seed, prior=(0.998, 0.002), sharpness=1, bias=5), 0.05, seed
    ),
    "the least confident 15%": lambda log, seed: audited(log, rank(log) < 0.15),
    "drawn by doubt, no truth_prob": lambda log, seed: audited(log, 0.02 + 0.2 * (1 - rank(log)) ** 3, seed),
    "mostly mistakes, with truth_prob": lambda log, seed: audited(
        log, np.where(is_wrong(log), 0.8, 0.02), seed, logged=True
    ),
    "mostly one class, with truth_prob": lambda log, seed: audited(
        log, np.where(log["truth"] == "c1", 1, 0.02), seed, logged=True
    ),
}
FAULTY = {
    "only one class": lambda log, seed: audited(log, 0.5 * (log["truth"] == "c1").to_numpy(), seed),
    "only mistakes": lambda log, seed: audited(log, 0.5 * is_wrong(log), seed),
    "appeals, half of them upheld": lambda log, seed: audited(
        log, 0.5 * np.where(wrong := is_wrong(log), 1, wrong.mean() / (1 - wrong.mean())), seed
    ),
    "only disagreements": lambda log, seed: audited(log, disputed(log)),
    "votes swapped, a random 10%": lambda log, seed: audited(relabelled(log, "human", SWAP), 0.1, seed),
    "one reviewer guesses wrong": lambda log, seed: log.with_columns(
        human=pl.when(pl.col("reviewer") == "r0", pl.col("human").is_not_null())
        .then(pl.when(truth="c0").then(pl.lit("c1")).otherwise(pl.lit("c0")))
        .otherwise("human")
    ),
    "trained on the votes, a random 10%": lambda log, seed: audited(
        memorised(hide(log, "human", rank(log) > 0.2), "human"), 0.1, seed
    ),
    "trained on the truths": lambda log, seed: memorised(log, "truth"),
    "a biased model replaced midway": lambda _, seed: replaced(seed, bias=5),
    "the same, a random 10%": lambda _, seed: audited(replaced(seed, bias=5), 0.1, seed),
}


def simulated():
    for name, make in (SOUND | FAULTY).items():
        found = [findings(make(varied(seed), seed)) for seed in range(RUNS)]
        kinds = dict(Counter(kind for each in found for kind in each))
        print(f"{name:50} {sum(map(bool, found)):3} of {RUNS}  {kinds}", flush=True)


def batches():
    policy = ct.plan(world(1000).drop("human", "reviewer")).policy
    for name, options in {"the same model": {}, "twice as sharp": {"sharpness": 2}}.items():
        for n in (20, 100, 500, 5000):
            warned = 0
            for seed in range(1, RUNS + 1):
                with collecting() as remarks:
                    policy.apply(unreviewed(world(n, seed, **options)))
                warned += any("unlike the plan's" in text for text in remarks.warnings)
            print(f"apply, {name}, {n} items: {warned} of {RUNS}", flush=True)


def real(folder):
    for path in sorted(Path(folder).glob("*.parquet")):
        log = pl.read_parquet(path)
        if "truth" not in log.columns:
            continue
        if not log.select("^(p_.*|score|prediction)$").width:
            found = (re.fullmatch(r"(.+?_)(p_.+|score|prediction)", column) for column in log.columns)
            if not (stem := next((each[1] for each in found if each), None)):
                continue
            log = log.rename({c: c.removeprefix(stem) for c in log.columns if c.startswith(stem)})
        log = log.drop_nulls([column for column in ("prediction", "confidence") if column in log.columns])
        cluster = next((name for name in CLUSTERS if name in log.columns), None)
        ids, masked = log["item"].rank("dense").to_numpy(), Counter()
        for seed in range(10):
            hidden = np.random.default_rng(seed).random(ids.max() + 1)[ids] > 0.1
            masked.update(findings(hide(log, "truth", hidden), cluster))
        print(f"{path.stem:24} whole: {findings(log, cluster)}  ten random tenths: {dict(masked)}", flush=True)


if __name__ == "__main__":
    simulated()
    batches()
    for folder in sys.argv[1:]:
        real(folder)
