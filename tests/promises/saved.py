"""The policies that each format version saved, with items and what was decided on them.

`python tests/promises/saved.py` adds those that the present version lacks, and its schema. It never replaces one: a
saved policy that no longer gives its decisions is a broken promise.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

from calibrateam.policy._format import policy_schema

sys.path.append(str(Path(__file__).parents[1]))

from cascade_logs import PRICES, make_cascade_log, without
from logs import hide, make_log, with_a_saboteur

import calibrateam as ct
from calibrateam.policy._format import VERSION

FOLDER = Path(__file__).with_name("policies")
P = pl.col("^p_.*$")


def plain(n, seed):
    return make_log(n, seed=seed)


def staffed(n, seed):
    """Two votes an item, by named people of whom one is careless."""
    log, rng = make_log(n, k=7, votes=2, model=2.5, human=2.5, seed=seed), np.random.default_rng(seed)
    who = (2 * rng.integers(2, size=2 * n) + np.arange(2 * n) % 2).astype(str)
    said = np.where((who == "3") & (rng.random(2 * n) < 0.5), "c0", log["human"])
    return log.with_columns(reviewer=np.char.add("simulated-", who), human=said)


def featured(n, seed):
    """People fail on large items, and the model swaps two classes on links."""
    rng = np.random.default_rng(seed)
    log = ct.simulate(n, seed=seed).with_columns(size=rng.normal(size=n).round(2), amount=rng.integers(1, 50, size=n))
    log = log.with_columns(
        human=pl.when(pl.col("size") > 0.5).then(pl.col("human").shift(fill_value="fine")).otherwise("human")
    )
    swapped = pl.when(pl.col("kind") == "link")
    log = log.with_columns(
        p_spam=swapped.then("p_abuse").otherwise("p_spam"), p_abuse=swapped.then("p_spam").otherwise("p_abuse")
    )
    return hide(hide(log, "size", rng.random(n) < 0.1), "kind", rng.random(n) < 0.05)


def stepped(n, seed):
    """One score with few values, which no smooth curve repairs."""
    rng = np.random.default_rng(seed)
    step = rng.integers(6, size=n)
    truth = rng.random(n) < np.array([0.02, 0.5, 0.5, 0.52, 0.55, 0.98])[step]
    return pl.DataFrame({"item": np.arange(n), "score": (step + 2) / 9, "truth": truth.astype(int)})


def top_only(n, seed):
    """A model that takes each class for the next, and states one of a few confidences."""
    log = make_log(n, k=4, seed=seed)
    probs = log.select(P).to_numpy()
    top = np.where(probs.max(axis=1) > 0.9, probs.argmax(axis=1), (probs.argmax(axis=1) + 1) % 4)
    stated = (probs.max(axis=1) * 5).round() / 5
    return log.select("item", "human", "truth", prediction=np.char.add("c", top.astype(str)), confidence=stated)


def two_models(n, seed):
    log, noise = make_log(n, seed=seed), np.random.default_rng(seed).normal(size=(3, n)).round(3)
    return log.with_columns(**{f"b_logit_c{k}": (log["truth"] == f"c{k}") + noise[k] for k in range(3)})


def stating(n, seed):
    """Under other names, with stated confidence and some votes for no class."""
    log = make_log(n, seed=seed)
    sure = (log["human"] == log["truth"]).to_numpy() + np.random.default_rng(seed).normal(size=n).round(1)
    said = pl.when(pl.int_range(n) % 5 == 1).then(pl.lit("unsure")).otherwise("human")
    return log.with_columns(human=said, how_sure=sure).rename(lambda name: name.replace("p_", "prob_"))


def believing(n, seed):
    """Stated probabilities whose runner-up tells, and each reviewer twice on an item."""
    log, rng = make_log(n, k=4, votes=3, human=1, seed=seed), np.random.default_rng(seed)
    classes = np.array([f"c{k}" for k in range(4)])
    is_truth, is_vote = (log[column].to_numpy()[:, None] == classes for column in ("truth", "human"))
    weights = rng.uniform(0.2, 1, is_vote.shape) + is_truth + 3 * is_vote
    beliefs = {f"human_p_{name}": p for name, p in zip(classes, weights.T / weights.sum(axis=1), strict=True)}
    return log.with_columns(**beliefs, reviewer=np.tile(["simulated-0", "simulated-0", "simulated-1"], n))


def escalated(n, seed):
    log = make_log(n, seed=seed)
    return hide(log, "human", log.select(P).max_horizontal() > 0.9)


def versioned(n, seed):
    """The first half was scored by an earlier model."""
    is_old = pl.int_range(n) < n // 2
    return make_log(n, seed=seed).with_columns(
        model_version=pl.when(is_old).then(pl.lit("v1")).otherwise(pl.lit("v2")),
        day=pl.when(is_old).then(pl.lit("2026-01-01")).otherwise(pl.lit("2026-02-01")),
    )


def without_votes(n, seed):
    return make_log(n, k=2, sharpness=1, seed=seed).drop("human")


def rated(n, seed):
    """A decile in the place of scores, and a second model that gives a bare label."""
    log = make_log(n, k=2, votes=2, seed=seed)
    second = log.group_by("item", maintain_order=True).last()["human"]
    log = log.unique("item", keep="first", maintain_order=True)
    return log.select("item", "human", "truth", rating=(10 * pl.col("p_c1")).ceil(), b_prediction=second)


def priced(n, seed):
    """Every form of answer, a column of prices, failures, and three votes an item."""
    log, rng = (
        make_cascade_log(n, k=2, votes=3, small=1.4, large=1.9, human=2.2, seed=seed),
        np.random.default_rng(seed),
    )
    is_c1 = (log["truth"] == "c1").to_numpy()[::3]
    extra = {
        "decile_rating": np.clip(4 + 3 * is_c1 + 2 * rng.normal(size=n), 1, 10).round(),
        "rule_prediction": np.where(is_c1 ^ (rng.random(n) < 0.2), "c1", "c0"),
        "noise_prediction": rng.choice(["c0", "c1"], n),
        "large_failed": rng.random(n) < 0.1,
        "large_cost": rng.uniform(0.01, 0.05, n).round(3),
        "amount": rng.integers(1, 5, n),
    }
    return log.with_columns(**{name: values.repeat(3) for name, values in extra.items()})


def reviewed_once(n, seed):
    return make_cascade_log(n, seed=seed)


def two_priced(n, seed):
    log = make_cascade_log(n, votes=0, seed=seed)
    return log.with_columns(large_rating=(5 * pl.col("large_confidence")).round()).drop("large_confidence")


LOANS = {"c0": {"lend": -18, "refuse": 0}, "c1": {"lend": 60, "refuse": 0}}
HARMS = {"fine": 0, "spam": 1, "abuse": 8, "scam": 20}
POSTS = {name: {"keep": harm, "remove": 2 * (not harm)} for name, harm in HARMS.items()}
KINDS = {
    "model": (plain, 400, {"strategy": "model"}),
    "human": (plain, 400, {"strategy": "human"}),
    "threshold": (plain, 400, {"strategy": "threshold", "budget": 0.3}),
    "delegate": (plain, 400, {"strategy": "delegate", "review_cost": 0.02}),
    "combine": (plain, 400, {"strategy": "combine"}),
    "consult": (staffed, 600, {"strategy": "consult", "budget": 0.3}),
    "abstain": (without_votes, 400, {"costs": LOANS, "review_cost": 2}),
    "features": (featured, 4000, {"budget": 0.3, "features": ["kind", "size"], "stake": "amount", "costs": POSTS}),
    "isotonic": (stepped, 4000, {"budget": 0.3}),
    "top-only": (top_only, 2000, {"strategy": "consult", "budget": 0.3}),
    "two-models": (two_models, 400, {"strategy": "consult", "budget": 0.3, "models": "b", "cluster": "item"}),
    "stated-confidence": (
        stating,
        600,
        {"strategy": "consult", "abstentions": "unsure", "columns": {"p_": "prob_", "human_confidence": "how_sure"}},
    ),
    "stated-beliefs": (believing, 400, {"strategy": "consult", "budget": 0.3}),
    "partly-reviewed": (escalated, 1200, {"strategy": "consult", "budget": 0.3}),
    "unlike-reviewers": (with_a_saboteur, 800, {"strategy": "consult", "budget": 0.3}),
    "versions": (versioned, 400, {"strategy": "consult", "budget": 0.3, "time": "day"}),
    "guarantee": (plain, 2500, {"min_recall": {"c1": 0.93}, "max_error": 0.25}),
    "rated": (rated, 600, {"strategy": "consult", "budget": 0.3, "models": "b"}),
    "cascade": (
        priced,
        1500,
        {
            "prices": {"small": 0.002, "large": "large_cost", "decile": 0.01, "rule": 0.002, "noise": 0.01},
            **{"review_cost": 0.03, "mistake_cost": 2, "stake": "amount", "budget": 0.2},
        },
    ),
    "cascade-agreeing": (two_priced, 600, {"prices": {"small": 1, "large": 20}, "agree_with": "large", "max_spend": 9}),
    "cascade-without-people": (reviewed_once, 600, {"prices": PRICES, "review_cost": 0.9}),
    "cascade-guarantee": (reviewed_once, 1500, {"prices": PRICES, "review_cost": 0.08, "min_recall": {"c1": 0.93}}),
}


def save(kind, folder):
    make, n, options = KINDS[kind]
    policy, items = ct.plan(make(n, 0), **options).policy, make(20, 1).drop("truth")
    if "human" in items.columns:
        items = hide(
            items, "human", (items["item"].rank("dense").to_numpy() % 5 > 1) | (np.arange(len(items)) % 8 == 7)
        )
    runs = [{}, {"budget": 0.2}, {"budget": 0.3, "explore": 0.1}, {"explore": 0.1}]
    runs += [{"max_reviews": 3}] * (policy.strategy in ("consult", "combine"))
    if policy.strategy == "cascade":
        runs, place = [*runs[:2], {"explore": 0.4, "audit": 0.2}], items["item"].rank("dense").to_numpy()
        for period, source in enumerate(options["prices"], 2):
            items = without(items, source, place % period == 0)
    folder.mkdir(parents=True)
    policy.save(folder / "policy.json")
    items.write_csv(folder / "items.csv")
    decided = (policy.apply(folder / "items.csv", **run).with_columns(options=pl.lit(json.dumps(run))) for run in runs)
    table = pl.concat(decided, how="diagonal").drop("^logged_.*$", *policy_inputs(options), strict=False)
    table.with_columns(pl.col(pl.Float64).round_sig_figs(7)).write_csv(folder / "decisions.csv")


def policy_inputs(options):
    return [
        *options.get("features", ()),
        *filter(None, [options.get("stake")]),
        "^b_p.*$",
        *(f"^{name}_(p_.*|prediction|confidence|rating|failed|cost)$" for name in options.get("prices", ())),
    ]


if __name__ == "__main__":
    for kind in KINDS:
        if not (folder := FOLDER / f"format-{VERSION}" / kind).exists():
            save(kind, folder)
    if not (schema := Path(__file__).parents[2] / f"docs/policy-{VERSION}.schema.json").exists():
        dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
        schema.write_text(json.dumps(dialect | policy_schema(), indent=1) + "\n", encoding="utf-8")
