"""A simulated review log, for trying things out."""

import numpy as np
import polars as pl

from .._base.forks import require_tables
from .._base.options import as_whole
from ..stats._softmax import softmax

_CLASSES = np.array(["fine", "spam", "abuse", "scam"])
_SHARES = np.array([0.55, 0.2, 0.13, 0.12])
_KINDS = np.array(["text", "image", "link"])
_MODEL_SIGNAL = np.array([2.7, 1.5, 3.2])
_HUMAN_SIGNAL = np.array([2.4, 3.3, 1.2])
_N_REVIEWERS = 12


def simulate(n_items: int = 4000, *, votes: int = 1, seed: int = 0) -> pl.DataFrame:
    """A simulated moderation log: no real posts, model or people are behind it.

    The model is overconfident, and weak on images; the twelve simulated reviewers differ in skill, are weak on
    links, and share some of the model's noise. Every seed draws new items for the same model and reviewers.

    Args:
        n_items: How many posts.
        votes: How many reviewers see each, from 0 to 12.
        seed: Draws the items and votes.

    Returns:
        A row for each vote: `item`, `kind`, `p_<class>`, `reviewer`, `human` and `truth`.

    >>> simulate(100, votes=2).shape
    (200, 9)
    """
    require_tables()
    n, k, n_votes = as_whole(n_items, "n_items", 1), len(_CLASSES), as_whole(votes, "votes", 0, _N_REVIEWERS)
    rng = np.random.default_rng(as_whole(seed, "seed"))
    truth, kind = rng.choice(k, n, p=_SHARES), rng.choice(3, n, p=[0.6, 0.25, 0.15])
    signal, noise, clarity = np.eye(k)[truth], rng.standard_normal((n, k)), rng.lognormal(0, 0.2, n)
    logits = 3.6 * (signal * (_MODEL_SIGNAL[kind] * clarity)[:, None] + noise) + np.log(_SHARES)
    scores = {f"p_{name}": column for name, column in zip(_CLASSES, softmax(logits).T, strict=True)}
    ids = pl.select(pl.format("post-{}", pl.int_range(1, n + 1).cast(pl.String).str.zfill(len(str(n))))).to_series()
    items = pl.DataFrame({"item": ids, "kind": pl.Series(_KINDS).gather(kind), **scores})
    answer = pl.Series("truth", _CLASSES).gather(truth)
    if not n_votes:
        return items.with_columns(answer)

    item = np.repeat(np.arange(n), n_votes)
    who = rng.random((n, _N_REVIEWERS)).argsort(axis=1)[:, :n_votes].ravel()
    strength = (_HUMAN_SIGNAL[kind] * clarity)[item] * np.linspace(0.65, 1.3, _N_REVIEWERS)[who]
    seen = signal[item] * strength[:, None] + 0.3 * noise[item] + 0.95 * rng.standard_normal((len(item), k))
    reviewers = pl.Series("reviewer", [f"simulated-{number + 1:02}" for number in range(_N_REVIEWERS)])
    human = pl.Series("human", _CLASSES).gather((seen + 0.4 * np.log(_SHARES)).argmax(axis=1))
    return items[item].with_columns(reviewers.gather(who), human, answer.gather(item))
