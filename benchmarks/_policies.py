"""A policy to time, and its answers worked out plainly from the numbers in its file."""

import json
from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit, logit, softmax

import calibrateam as ct

CLASSES = ["bird", "car", "cat", "deer", "dog", "frog", "horse", "plane", "ship", "truck"]


def simulated_log(n_rows, seed):
    """An overconfident model and 50 simulated reviewers. Images are hard for the one, and long items for the others."""
    rng, k = np.random.default_rng(seed), len(CLASSES)
    truth, who, kind, length = (rng.integers(n, size=n_rows) for n in (k, 50, 2, 500))
    signal, noise = np.eye(k)[truth], rng.standard_normal((n_rows, k))
    probs = softmax(3.5 * (signal * (3.2 - 1.5 * kind)[:, None] + noise), axis=1)
    seen = signal * (3 + who / 50 - length / 250)[:, None] + 0.3 * noise + rng.standard_normal((n_rows, k))
    return pl.DataFrame(
        {
            "item": "post-" + pl.Series(rng.permutation(n_rows)).cast(pl.String).str.zfill(8),
            **{f"p_{name}": column for name, column in zip(CLASSES, probs.T, strict=True)},
            "kind": pl.Series(["text", "image"]).gather(kind),
            "length": length,
            "reviewer": pl.Series([f"simulated-{n}" for n in range(50)]).gather(who),
            "human": pl.Series(CLASSES).gather(seen.argmax(axis=1)),
            "truth": pl.Series(CLASSES).gather(truth),
        }
    )


@cache
def planned(features=()):
    return ct.plan(simulated_log(3000, seed=0), 0.2, strategy="consult", features=features).policy


def same_row(ours, theirs):
    """`apply` merges votes in single precision."""
    tolerance = 1e-5 if ours["action"] == "reviewed" else 1e-9
    return all(abs(ours[key] - x) < tolerance if isinstance(x, float) else ours[key] == x for key, x in theirs.items())


def agrees(policy, items, decided):
    stored = json.loads(policy.to_json())
    return all(same_row(ours, plainly(stored, item)) for item, ours in zip(items, decided, strict=True))


def plainly(stored, item):
    """One item under a consulting policy without features, from the whole table of P(vote | truth)."""
    team, same = stored["team"], np.eye(len(CLASSES), dtype=bool)
    hits, misses, (a, a0, b, c, d) = team["hits"], team["misses"], team["weights"]
    raw = np.array([item[f"p_{name}"] for name in CLASSES])
    probs = _recalibrated(team["scorer"]["recalibrations"][0], raw)
    logs, raw_logs = np.log(np.maximum(probs, 1e-30)), np.log(np.maximum(raw, team["floor"]))
    odds, raw_odds = logit(np.clip([probs, raw], 1e-7, 1 - 1e-7))
    terms = [1, odds, np.maximum(odds, 0), raw_odds, -probs @ logs, odds.max()]
    right = sum(w * term for w, term in zip(hits["common"], terms, strict=True)) + hits["level"] + odds * hits["slope"]
    appeal = misses["lure"][0] * logs + misses["lure"][1] * raw_logs + misses["popularity"]
    if "reviewer" in item:
        who = stored["reviewers"].index(item["reviewer"])
        right += hits["skill"][who] + _dense(hits["speciality"])[who]
        appeal += _dense(misses["leaning"])[who]
        c += d * hits["skill"][who]
    else:
        right = hits["anyone"][0] + hits["anyone"][1] * right
    if_wrong = softmax(np.where(same, -np.inf, appeal + _dense(misses["confusion"])), axis=1)
    chances = np.where(same, expit(right)[:, None], expit(-right)[:, None] * if_wrong)
    after = softmax((a * logs + a0 * raw_logs)[:, None] + b * np.log(chances) + c * same, axis=0)

    gain = 0.0
    if "human" in item:
        probs = after[:, CLASSES.index(item["human"])]
    else:
        gain = probs @ chances @ (after.max(axis=0) - after[probs.argmax()])
    by_class = {f"p_{name}": p for name, p in zip(CLASSES, probs, strict=True)}
    best = {"label": CLASSES[probs.argmax()], "confidence": probs.max()}
    return {"item": item["item"], **best, **by_class, "priority": gain}


def _recalibrated(scaling, raw):
    logs = np.log(np.maximum(raw, scaling["floor"]))
    mixed = 0 if scaling["mixing"] is None else (logs - logs.mean()) / np.sqrt(logs.var() + 1) @ scaling["mixing"]
    return softmax(logs * scaling["scale"] + scaling["bias"] + mixed)


def _dense(table):
    dense = np.zeros((table["n_rows"], table["n_columns"]))
    dense.flat[table["cells"]] = table["values"]
    return dense
