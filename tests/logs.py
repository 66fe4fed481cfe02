"""Simulated logs whose truth is known, for the tests of plan and apply."""

import numpy as np
import polars as pl
from scipy.special import expit, logit, softmax

LOAN = {"repays": {"lend": -18, "refuse": 0}, "defaults": {"lend": 240, "refuse": 0}}


def make_log(n, *, k=3, votes=1, model=1.8, human=1.8, shared=0.3, sharpness=1.5, seed=0, names=None):
    """Model and simulated human each see the class through Gaussian noise, of which they share a part.

    `human=None` is a human who guesses by drawing from the model's own probabilities, and so adds nothing.
    Rows of one item share the noise that misleads all of its reviewers.
    """
    rng = np.random.default_rng(seed)
    names = np.array(names or [f"c{j}" for j in range(k)])
    y = rng.integers(k, size=n)
    noise, trap = rng.standard_normal((2, n, k))
    probs = softmax(sharpness * model * (model * np.eye(k)[y] + noise), axis=1)
    item = np.repeat(np.arange(n), votes)
    if human is None:
        said = (np.log(probs[item] + 1e-300) + rng.gumbel(size=(len(item), k))).argmax(axis=1)
    else:
        own = np.sqrt(1 - shared**2) * (0.7 * trap[item] + 0.71 * rng.standard_normal((len(item), k)))
        said = (human * np.eye(k)[y[item]] + shared * noise[item] + own).argmax(axis=1)
    return pl.DataFrame(
        {
            "item": pl.Series(item).cast(pl.String).str.zfill(7) + f"-{seed}",
            **{f"p_{name}": probs[item, j] for j, name in enumerate(names)},
            "human": pl.Series(names).gather(said),
            "truth": pl.Series(names).gather(y[item]),
        }
    )


def unreviewed(log):
    return log.drop("human", "reviewer", "truth", strict=False)


def hide(log, column, hidden):
    """Empty a column in some rows."""
    return log.with_columns(pl.when(~pl.Series(np.asarray(hidden))).then(pl.col(column)).alias(column))


def deploy(policy, log, budget=None):
    """Run a policy as in production, on a log with one vote an item: ask, collect those votes, decide."""
    asked = (policy.apply(unreviewed(log), budget)["action"] == "ask").to_numpy()
    final = policy.apply(hide(log.drop("truth"), "human", ~asked), budget=0)
    return final.with_columns(truth=log["truth"], asked=asked, wrong=final["label"] != log["truth"])


def specialists(n, seed):
    """Simulated reviewers: "ex<k>" is right 97% of the time where the class is k or k + 1, else 55%."""
    log, rng = make_log(n, k=4, seed=seed), np.random.default_rng(seed + 100)
    truth = log["truth"].str.slice(1).cast(int).to_numpy()
    votes = {}
    for k in (0, 2):
        right = rng.random(n) < np.where(truth // 2 == k // 2, 0.97, 0.55)
        votes[f"ex{k}"] = [f"c{j}" for j in np.where(right, truth, (truth + rng.integers(1, 4, n)) % 4)]
    return pl.concat([log.with_columns(human=pl.Series(said), reviewer=pl.lit(name)) for name, said in votes.items()])


def loans(n, *, shift=0.0, separation=2.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.35
    p = expit(logit(0.35) + separation**2 * (y - 0.5) + separation * rng.standard_normal(n) + shift)
    return pl.DataFrame({"p_defaults": p, "p_repays": 1 - p, "truth": np.where(y, "defaults", "repays")})


def with_a_saboteur(n, seed=0):
    """Three simulated reviewers who are right nine times in ten, and "r0", who is always wrong."""
    log, rng = make_log(n, k=2, seed=seed), np.random.default_rng(seed + 100)
    who = rng.integers(4, size=n)
    right = (who > 0) & (rng.random(n) < 0.9)
    said = np.where(right == (log["truth"] == "c1").to_numpy(), "c1", "c0")
    return log.with_columns(human=said, reviewer=np.char.add("r", who.astype(str)))


def as_production_leaves_it(log, seed, audit=0.05):
    """Votes on the least confident 15% and a random few of the rest, and truths on an independent share."""
    rng, sure = np.random.default_rng(seed), log.select("^p_.*$").max_horizontal().to_numpy()
    chance = np.where(sure < np.quantile(sure, 0.15), 1, 0.035)
    log = hide(hide(log, "human", rng.random(len(log)) >= chance), "truth", rng.random(len(log)) >= audit)
    return log.with_columns(review_prob=chance, truth_prob=audit)
