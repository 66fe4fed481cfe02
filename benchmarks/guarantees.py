"""How often is a guarantee at 95% broken? Each run draws a new log, fits, certifies, and deploys the saved policy.

python benchmarks/guarantees.py [RUNS]
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from clinics import SCENARIOS


def main(runs: int, word: str) -> None:
    print("| Guarantee | Runs | Certified | Broken | Median share reviewed |\n|---|--:|--:|--:|--:|")
    for name, scenario in SCENARIOS.items():
        if word not in name:
            continue
        outcomes = []
        for seed in range(runs):
            certification = scenario.certification(seed)
            if rule := certification.attempt(scenario.promise).rule:
                outcomes.append(scenario.outcome(certification, rule))
        broken, shares = np.array(outcomes).T
        print(
            f"| {name} | {runs} | {len(outcomes)} | {broken.sum() / runs:.1%} | {np.median(shares):.1%} |", flush=True
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500, sys.argv[2] if len(sys.argv) > 2 else "")
