"""Measure the CPU time and peak memory of whole commands on long simulated logs.

Each command runs in a process of its own, on one thread, and the figures include starting Python, reading and writing.
Each million rows needs about 400 MB in the folder for temporary files.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from _harness import ONE_THREAD
from scipy.special import softmax

PLANS = {
    "plan-10k": (10_000, 10, 20),
    "plan-100k": (100_000, 10, 20),
    "plan-1m": (1_000_000, 10, 20),
    "plan-1m-features": (1_000_000, 10, 20),
    "plan-wide": (10_000, 1000, 10_000),
}
"""Rows, classes and reviewers."""
FEATURES = ("kind", "length", "hour")
STREAMS = ("apply", "estimate", "plan-sampled")


def simulated_log(n_rows, n_classes, n_reviewers, start=0):
    """An overconfident model, and one vote an item from simulated reviewers who are right 70% to 95% of the time.

    The model is more overconfident on one `kind` of item. The other two features tell nothing.
    """
    rng = np.random.default_rng(start)
    logits = rng.normal(scale=3 if n_classes < 100 else 6, size=(n_rows, n_classes))
    truth, who = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), rng.permutation(n_rows) % n_reviewers
    right = rng.random(n_rows) < np.linspace(0.7, 0.95, n_reviewers)[who]
    human = np.where(right, truth, (truth + rng.integers(1, n_classes, n_rows)) % n_classes)
    kind = rng.integers(3, size=n_rows)
    probs = softmax(np.where(kind == 0, 2, 1.25)[:, None] * logits, axis=1)
    scores = {f"p_{k}": column for k, column in enumerate(probs.T)}
    log = pl.DataFrame({"item": start + np.arange(n_rows), **scores, "reviewer": who, "human": human, "truth": truth})
    log = log.with_columns(kind=kind, length=rng.lognormal(4, 1, n_rows), hour=rng.integers(24, size=n_rows))
    return log.with_columns(item=pl.format("item-{}", "item"))


def write(path, n_rows, n_classes=10, n_reviewers=20, *, drop=()):
    """Write a folder of Parquet files. This runs apart, because a child's peak memory starts at its parent's."""
    path.mkdir()
    for start in range(0, n_rows, 1_000_000):
        log = simulated_log(min(n_rows - start, 1_000_000), n_classes, n_reviewers, start)
        log.drop(drop).write_parquet(path / f"part-{start}.parquet", compression="lz4", row_group_size=100_000)


def made(path, *sizes, **options):
    if not path.exists():
        process = get_context("spawn").Process(target=write, args=(path, *sizes), kwargs=options)
        process.start()
        process.join()
    return path


def measured(*arguments):
    """What a command prints as JSON, its CPU seconds and its peak memory in MB."""
    command = [sys.executable, "-m", "calibrateam", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | ONE_THREAD) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return json.loads(printed), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6


def run(name, folder, n_rows):
    """The rows, classes and reviewers of a case, its seconds and its MB."""
    if name in PLANS or name == "plan-sampled":
        sizes = PLANS.get(name, (n_rows, 10, 20))
        features = ("--features", ",".join(FEATURES)) if name.endswith("features") else ()
        log = made(folder / name, *sizes, drop=() if features else FEATURES)
        return *sizes, *measured("plan", log, "--budget", 0.2, *features)[1:]
    reference = made(folder / "plan-10k", *PLANS["plan-10k"], drop=FEATURES)
    items = made(folder / "items", n_rows, drop=("reviewer", "human", "truth", *FEATURES))
    if name == "estimate":
        return n_rows, 10, 0, *measured("estimate", items, "--reference", reference, "--chunk", 1_000_000)[1:]
    measured("plan", reference, "--budget", 0.2, "--out", folder)
    counts, *cost = measured("apply", folder / "policy.json", items, "--budget", 0.1, "--out", folder / "out.parquet")
    (folder / "out.parquet").unlink()
    if (counts["items"], counts["ask"]) != (n_rows, n_rows // 10):
        sys.exit(f"The budget was not spent exactly: {counts}")
    return n_rows, 10, 0, *cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join([*PLANS, *STREAMS])}")
    parser.add_argument("--rows", type=int, default=20_000_000, help=f"for {', '.join(STREAMS)}")
    options = parser.parse_args()
    if unknown := set(options.names) - {*PLANS, *STREAMS}:
        parser.error(f"there is no case named {', '.join(sorted(unknown))}")
    print("| Case | Rows | Classes | Reviewers | CPU, s | Peak memory, MB |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names or [*PLANS, *STREAMS]:
            rows, classes, reviewers, seconds, memory = run(name, Path(folder), options.rows)
            print(f"| {name} | {rows:,} | {classes:,} | {reviewers:,} | {seconds:.1f} | {memory:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
