"""Simulated logs of several models and people, for the tests of cascades."""

import numpy as np
import polars as pl
from logs import hide
from scipy.special import softmax

PRICES = {"small": 0.002, "large": 0.04}


def make_cascade_log(n, *, k=3, votes=1, small=2.0, large=2.7, human=2.8, seed=0):
    """Two models and simulated people see the class through Gaussian noise, of which they share a part.

    The small model gives probabilities, and the large one a prediction with a confidence. Both are too sure.
    """
    rng = np.random.default_rng(seed)
    y, common, names = rng.integers(k, size=n), rng.standard_normal((n, k)), np.array([f"c{j}" for j in range(k)])

    def seen(skill, rows, shared):
        return (
            skill * np.eye(k)[y[rows]]
            + shared * common[rows]
            + (1 - shared**2) ** 0.5 * rng.standard_normal((len(rows), k))
        )

    weak, strong = (softmax(1.5 * skill * seen(skill, np.arange(n), 0.6), axis=1) for skill in (small, large))
    item = np.repeat(np.arange(n), max(votes, 1))
    log = pl.DataFrame(
        {
            "item": [f"{seed}-{i:06}" for i in item],
            **{f"small_p_{name}": weak[item, j] for j, name in enumerate(names)},
            "large_prediction": names[strong.argmax(axis=1)][item],
            "large_confidence": strong.max(axis=1)[item],
            "truth": names[y][item],
        }
    )
    return log.with_columns(human=names[seen(human, item, 0.3).argmax(axis=1)]) if votes else log


def without(log, source, hidden):
    """Empty a source's answers in some rows."""
    for column in log.columns:
        if column == source or (column.startswith(f"{source}_") and not column.endswith(("_prob", "_cost"))):
            log = hide(log, column, hidden)
    return log


def run_by_apply(policy, log, sources=("small", "large", "human"), **options):
    """Ask round by round, as in production. Return the last decisions with `wrong`, and each source's calls."""
    turn = log.select(pl.int_range(pl.len()).over("item")).to_series().to_numpy()
    item, truth = np.cumsum(turn == 0) - 1, log.filter(turn == 0)["truth"]
    calls = {name: np.zeros(len(truth), int) for name in sources}
    while True:
        shown = log.drop("truth")
        for name in sources:
            shown = without(shown, name, calls[name][item] <= turn)
        decided = policy.apply(shown, **options)
        if (decided["action"] != "ask").all():
            return decided.with_columns(wrong=decided["label"] != truth), calls
        for name in sources:
            calls[name] += decided["source"].eq_missing(name).to_numpy()
        assert max(map(np.max, calls.values())) <= 3
