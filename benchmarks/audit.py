"""How often `audit` raises each alarm on simulated logs whose faults are known.

python benchmarks/audit.py [RUNS]
"""

import sys
from collections import Counter

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import calibrateam as ct


def team_log(rng, n=2000, *, shared=0.0, echo=False, site_effect=0.0):
    """A calibrated model and a simulated human see one of three classes through noise, which they may share."""
    y, site, noise = rng.integers(3, size=n), rng.integers(2, size=n), rng.standard_normal((n, 3))
    probs = softmax(1.6 * (1.6 * np.eye(3)[y] + noise), axis=1)
    strength = 1.6 + site_effect * (2 * site - 1)
    seen = strength[:, None] * np.eye(3)[y] + shared * noise
    seen += np.sqrt(1 - shared**2) * rng.standard_normal(seen.shape)
    said = (np.log(probs) + rng.gumbel(size=seen.shape) if echo else seen).argmax(axis=1)
    scores = {f"p_{k}": probs[:, k] for k in range(3)}
    return pl.DataFrame({"item": np.arange(n), **scores, "human": said, "truth": y, "site": site})


def disputes_checked(rng):
    """The truth is established for every dispute and for a fifth of the rest, and the log does not say so."""
    log = team_log(rng, 4000)
    disputed = log["human"].to_numpy() != log.select("^p_.*$").to_numpy().argmax(axis=1)
    return log.with_columns(truth=pl.when(pl.Series(disputed | (rng.random(len(log)) < 0.2))).then("truth"))


def grouped(rng, n=1000):
    """Calibrated, tied scores in 50 groups. Each patient has three rows with one score and one truth."""
    score = expit(rng.normal(0, 1.5, n)).round(1)
    columns = {"patient": np.arange(n), "score": score, "truth": (rng.random(n) < score) * 1}
    return pl.concat([pl.DataFrame(columns | {"group": rng.integers(50, size=n)})] * 3)


def planted(rng, n=20_000):
    """The scores are 10 points too low in a twentieth of the rows."""
    score, size = rng.uniform(0.05, 0.85, n), rng.random(n)
    truth = rng.random(n) < score + 0.1 * (size > 0.95)
    return pl.DataFrame({"score": score, "truth": truth * 1, "size": size, "other": rng.random(n)})


CASES = {
    "Independent expert, useless hidden column": (team_log, {"hidden": "site"}),
    "The same, truth checked mostly in disputes": (disputes_checked, {"by": "site"}),
    "Expert drawn from the model's scores": (lambda rng: team_log(rng, echo=True), {}),
    "Noise correlated at 0.3": (lambda rng: team_log(rng, shared=0.3), {}),
    "A named column sets the expert's skill": (lambda rng: team_log(rng, site_effect=1.2), {"by": "site"}),
    "A hidden column sets it": (lambda rng: team_log(rng, site_effect=1.2), {"hidden": "site"}),
    "Calibrated in 50 groups": (grouped, {"by": "group", "cluster": "patient"}),
    "10 points off in a 5% slice": (planted, {"features": ["size", "other"]}),
}


def alarms(audit):
    found = audit.to_dict()
    yield from ["any calibration test"] * (found["calibration"]["status"] not in ("calibrated", "unclear"))
    yield from ["slice"] * bool(found["calibration"]["slices"])
    yield from (each["topic"] for each in found["diagnostics"] if each["matters"])


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    for name, (make, options) in CASES.items():
        audits = (ct.audit(make(np.random.default_rng(seed)), **options) for seed in range(runs))
        counts = Counter(alarm for audit in audits for alarm in alarms(audit))
        print(
            f"{name}, of {runs}: {', '.join(f'{alarm} {n}' for alarm, n in counts.most_common()) or 'none'}", flush=True
        )
