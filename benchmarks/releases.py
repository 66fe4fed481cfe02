"""CPU time of this checkout beside an earlier commit, which is taken from git.

    python benchmarks/releases.py
    python benchmarks/releases.py apply-votes decide --commit HEAD~3

Each side has a process of its own, on one thread, and they take turns. Both apply the policy that the earlier commit
planned, and the last column says how many of their answers are the same. For a plan it gives each side's log loss on
fresh items, after one vote.
"""

import argparse
import io
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from _harness import ONE_THREAD, spread

ROOT = Path(__file__).resolve().parents[1]
RELEASE_1_0_0 = "86b4a10"
POLICY = "policy.json"
ANSWERS = ("action", "label", "reviewer")


def enter(source, folder):
    """Start one side. Whatever imports calibrateam must do so after this."""
    sys.path.insert(0, source)
    os.environ["PYTHONPATH"] = source
    os.chdir(folder)
    warnings.simplefilter("ignore")


def write_policy():
    from _policies import planned

    Path(POLICY).write_text(planned().to_json())


def policy_and_items(n_rows, *without):
    from _policies import simulated_log

    import calibrateam as ct

    return ct.Policy.load(POLICY), simulated_log(n_rows, seed=1).drop("truth", *without)


def posts(n_rows, seed):
    """The demo's simulated log of four classes, with two more features beside `kind`, which tell nothing."""
    import calibrateam as ct

    rng = np.random.default_rng(seed)
    language = pl.Series(list("abcdefgh")).gather(rng.integers(8, size=n_rows))
    return ct.simulate(n_rows, seed=seed).with_columns(length=rng.lognormal(4, 1, n_rows), language=language)


def log_loss(plan):
    fresh = posts(100_000, seed=1)
    probs = plan.policy.apply(fresh.drop("truth"))
    return -np.log(sum(probs[f"p_{name}"] * (fresh["truth"] == name) for name in fresh["truth"].unique())).mean()


def planning(n_rows, *features):
    import calibrateam as ct

    ct.plan(posts(200, seed=0), 0.2, features=features)
    return partial(ct.plan, posts(n_rows, seed=0), 0.2, features=features), log_loss


def applying(n_rows, *without, **options):
    policy, items = policy_and_items(n_rows, *without)
    policy.apply(items[:1000], **options)
    return partial(policy.apply, items, **options), lambda decided: decided


def staffing(n_rows):
    """Twelve of the policy's reviewers, who can see a tenth of the items between them."""
    roster = pl.DataFrame({"reviewer": [f"simulated-{4 * n}" for n in range(12)], "capacity": n_rows // 120})
    return applying(n_rows, "human", "reviewer", roster=roster)


def deciding(*without):
    policy, items = policy_and_items(1000, *without)
    rows = items.to_dicts()
    policy.decide(rows[0])
    return lambda: list(map(policy.decide, rows)), pl.DataFrame


def command(*arguments):
    return partial(subprocess.run, [sys.executable, "-m", "calibrateam", *arguments], check=True, capture_output=True)


def plan_command():
    posts(10_000, seed=0).write_csv("log.csv")
    return command("plan", "log.csv", "--budget", "0.2"), lambda _: None


def apply_command():
    policy_and_items(10, "human", "reviewer")[1].write_csv("items.csv")
    run = command("apply", POLICY, "items.csv", "--out", "decided.csv")
    run()
    return run, lambda _: pl.read_csv("decided.csv")


CASES = {
    "plan": ("`plan`, 10,000 rows", 5, partial(planning, 10_000)),
    "plan-command": ("`calibrateam plan`, 10,000 rows", 3, plan_command),
    "plan-features": (
        "`plan`, 200,000 rows, three features",
        1,
        partial(planning, 200_000, "kind", "length", "language"),
    ),
    "apply-votes": ("`apply`, 200,000 items with a vote", 9, partial(applying, 200_000)),
    "apply": ("`apply`, 200,000 items, a budget", 9, partial(applying, 200_000, "human", "reviewer", budget=0.1)),
    "roster": ("`apply`, 200,000 items, a roster of 12", 3, partial(staffing, 200_000)),
    "roster-1m": ("`apply`, 1,000,000 items, a roster of 12", 1, partial(staffing, 1_000_000)),
    "apply-command": ("`calibrateam apply`, 10 rows", 5, apply_command),
    "decide-vote": ("`decide` 1,000 times, with a vote", 9, deciding),
    "decide": ("`decide` 1,000 times, without", 9, partial(deciding, "human", "reviewer")),
}
"""The work, the number of turns, and what prepares a call and a way to read its result. Preparing is not timed."""


@cache
def prepared(name):
    return CASES[name][2]()


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def turn(name, is_last):
    call, read = prepared(name)
    start = cpu_seconds()
    result = call()
    return cpu_seconds() - start, read(result) if is_last else None


def compared(earlier, now):
    if isinstance(now, pl.DataFrame):
        same = np.all([now[name].eq_missing(earlier[name]) for name in ANSWERS if name in now], axis=0)
        return f"{same.sum():,} of {len(same):,} the same"
    return "" if now is None else f"log loss {earlier:.4f}, now {now:.4f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(CASES)}")
    parser.add_argument("--commit", default=RELEASE_1_0_0, help="by default, that of release 1.0.0")
    parser.add_argument("--turns", type=int, help="by default, from 1 to 9 by the length of the work")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no case named {', '.join(sorted(unknown))}")
    os.environ |= ONE_THREAD
    archive = subprocess.check_output(["git", "archive", options.commit, "src"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        sources = f"{folder}/src", str(ROOT / "src")
        subprocess.run([sys.executable, "-m", "compileall", "-q", *sources], check=True)
        sides = [ProcessPoolExecutor(1, get_context("spawn"), enter, (source, folder)) for source in sources]
        sides[0].submit(write_policy).result()
        print("| Work | Turns | Earlier, CPU s | Now, CPU s | Now / earlier | Answers |\n" + "|---" * 6 + "|")
        for name in options.names or CASES:
            work, n_turns = CASES[name][0], options.turns or CASES[name][1]
            turns = [[side.submit(turn, name, n == n_turns - 1).result() for side in sides] for n in range(n_turns)]
            earlier, now = np.array([[seconds for seconds, _ in pair] for pair in turns]).T
            figures = " | ".join(map(spread, (earlier, now, now / earlier)))
            print(f"| {work} | {n_turns} | {figures} | {compared(*(result for _, result in turns[-1]))} |", flush=True)
        for side in sides:
            side.shutdown()


if __name__ == "__main__":
    main()
