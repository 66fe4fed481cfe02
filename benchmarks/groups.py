"""How often a gap is claimed between equal groups, and how often the rates' intervals hold, on simulated logs.

python benchmarks/groups.py [RUNS [KIND...]]
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import calibrateam as ct

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from equal_groups import KINDS, claims_a_gap, equal_groups, n_classes, policy_for
from logs import make_log

RATES = ("error", "recall", "precision", "false_positive_rate")


@cache
def true_rates(k: int) -> pl.DataFrame:
    overall = ct.evaluate(make_log(300_000, k=k, human=2.2, seed=10**6 + 1), policy_for(k)).groups
    return overall.filter(overall["metric"].is_in(RATES)).select("class", "metric", true="estimate")


def main(runs: int, kinds: list[str]) -> None:
    print("| Log | A gap is claimed | A group's interval holds |\n|---|---|---|")
    for kind in kinds:
        policy, true, claimed, held = policy_for(n_classes(kind)), true_rates(n_classes(kind)), [], []
        for seed in range(runs):
            log, options = equal_groups(kind, seed)
            result = ct.evaluate(log, policy, by="side", **options)
            rates = result.groups.drop_nulls("by").join(true, ["class", "metric"], nulls_equal=True)
            claimed.append(claims_a_gap(result))
            held += rates["true"].is_between(rates["low"], rates["high"]).to_list()
        print(f"| {kind} | {np.mean(claimed):.1%} | {np.mean(held):.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300, sys.argv[2:] or list(KINDS))
