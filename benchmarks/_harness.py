"""Time our code beside a peer in one run, and check that the answers agree.

A row of the table is one function:

    @row("Sorting", peer="the built-in", floor=1, goal=3)
    def sorting(n_rows):
        values = np.random.default_rng(0).random(n_rows)  # What happens here is not timed.
        return Race(lambda: np.sort(values), lambda: sorted(values), agree=within(0))
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

_ROWS = {}


@dataclass(frozen=True)
class Race:
    """Two calls without arguments, and `agree(our result, their result)`, which says whether ours is right."""

    ours: Callable
    theirs: Callable
    agree: Callable


def within(tolerance):
    """An `agree` for numbers or arrays."""
    return lambda ours, theirs: np.allclose(ours, theirs, rtol=0, atol=tolerance)


def row(work, *, peer, floor=None, goal=None):
    """Add a row. `floor` and `goal` are the peer's time over ours, so "within 4x" is 1 / 4.

    A row without them is only measured.
    """

    def register(prepare):
        _ROWS[prepare.__name__] = (work, peer, floor, goal, prepare)
        return prepare

    return register


def simulated_scores(n_rows, n_classes=10, seed=0):
    """True classes, and the probabilities of a model that is too confident by a temperature of 1.5."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(scale=3, size=(n_rows, n_classes))
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), softmax(1.5 * logits, axis=1)


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def times(ratio):
    return f"{ratio:.3g}x" if ratio >= 1 else f"1/{1 / ratio:.3g}"


def main(description):
    """Print the table. Exit 1 if an answer differs or a floor is missed."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(_ROWS)}")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=7, help="the best of so many turns is shown")
    options = parser.parse_args()
    if unknown := set(options.names) - set(_ROWS):
        parser.error(f"there is no row named {', '.join(sorted(unknown))}")
    print("| Work | Peer | Peer, s | Ours, s | Speed-up | Floor | Goal | Verdict |\n" + "|---" * 8 + "|")
    failed = False
    for name in options.names or _ROWS:
        work, peer, floor, goal, prepare = _ROWS[name]
        race = prepare(options.rows)
        agreed = race.agree(race.ours(), race.theirs())
        # Taking turns exposes both to the same noise, and noise only ever adds time.
        turns = [(seconds(race.ours), seconds(race.theirs)) for _ in range(options.repeats)]
        ours, theirs = np.min(turns, axis=0)
        ratio = theirs / ours
        missed, targets, verdict = False, "- | -", "measured"
        if floor is not None:
            missed, targets = ratio < floor, f"{times(floor)} | {times(goal)}"
            verdict = "BELOW THE FLOOR" if missed else "goal met" if ratio >= goal else "floor met"
        figures = f"{theirs:.4f} | {ours:.4f} | {times(ratio)} | {targets}"
        print(f"| {work} | {peer} | {figures} | {verdict if agreed else 'ANSWERS DIFFER'} |", flush=True)
        failed |= not agreed or missed
    sys.exit(int(failed))
