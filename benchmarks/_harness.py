"""Time our code beside a peer in one run, and check that the answers agree.

A row of the table is one function:

    @row("Sorting", peer="the built-in")
    def sorting(n_rows):
        values = np.random.default_rng(0).random(n_rows)  # What happens here is not timed.
        return Race(lambda: np.sort(values), lambda: sorted(values), agree=within(0))
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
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


def row(work, *, peer):
    """Add a row to the table."""

    def register(prepare):
        _ROWS[prepare.__name__] = (work, peer, prepare)
        return prepare

    return register


def simulated_scores(n_rows, n_classes=10, seed=0):
    """True classes, and the probabilities of a model that is too confident by a temperature of 1.5."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(scale=3, size=(n_rows, n_classes))
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), softmax(1.5 * logits, axis=1)


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def spread(values):
    """The median, and in brackets the least and the most."""
    least, median, most = (f"{value:.{2 if value < 1 else 3}g}" for value in np.quantile(values, [0, 0.5, 1]))
    return median if len(values) == 1 else f"{median} ({least} to {most})"


def main(description):
    """Print the table. Exit 1 if an answer differs."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(_ROWS)}")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5, help="how many turns each side takes")
    options = parser.parse_args()
    if unknown := set(options.names) - set(_ROWS):
        parser.error(f"there is no row named {', '.join(sorted(unknown))}")
    if not ONE_THREAD.items() <= os.environ.items():
        # The libraries have read these already, so start again.
        os.execve(sys.executable, sys.orig_argv, os.environ | ONE_THREAD)
    print("| Work | Peer | Peer, CPU s | Ours, CPU s | Peer / ours |\n" + "|---" * 5 + "|")
    differing = []
    for name in options.names or _ROWS:
        work, peer, prepare = _ROWS[name]
        race = prepare(options.rows)
        if not race.agree(race.ours(), race.theirs()):
            differing.append(name)
        # Taking turns exposes both to the same noise.
        ours, theirs = np.array([(seconds(race.ours), seconds(race.theirs)) for _ in range(options.repeats)]).T
        print(f"| {work} | {peer} | {spread(theirs)} | {spread(ours)} | {spread(theirs / ours)} |", flush=True)
    if differing:
        sys.exit(f"The answers differ in: {', '.join(differing)}")
