"""How near `estimate` comes to the truth, how often its intervals hold it, and how much memory it takes.

    python benchmarks/estimation.py coverage [--runs 500] [WORLD ...]
    python benchmarks/estimation.py census census-employment.parquet
    python benchmarks/estimation.py imagenet imagenet16h-all.parquet
    python benchmarks/estimation.py memory FOLDER [--rows 20000000] [--votes]

The census data is from Ding et al. (2021), as scored and packaged by NannyML. ImageNet-16H is from Steyvers, Tejeda,
Kerrigan and Smyth (2022). Everything else is simulated, people included.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import calibrateam as ct

METRICS = ("accuracy", "precision", "recall", "f1", "cost")
LOAN = {"0": {"lend": -18, "refuse": 0}, "1": {"lend": 240, "refuse": 0}}
WORLDS = {}


@dataclass
class Case:
    """A call of `estimate`, and the true classes and final answers that it is after."""

    items: pl.DataFrame
    reference: pl.DataFrame | None
    truth: np.ndarray
    answers: np.ndarray
    options: dict = field(default_factory=dict)
    cost: float | None = None
    column: str = "label_free"

    def realised(self):
        classes = [1] if set(self.truth) <= {0, 1} else np.unique(self.truth)
        said, real = (np.array([values == name for name in classes]) for values in (self.answers, self.truth))
        hits, said, real = (said & real).sum(axis=1), said.sum(axis=1), real.sum(axis=1)
        rates = [np.mean(hits[whole > 0] / whole[whole > 0]) for whole in (said, real, (said + real) / 2)]
        return dict(zip(METRICS, [np.mean(self.truth == self.answers), *rates, self.cost], strict=True))


def world(title):
    def register(make):
        WORLDS[make.__name__] = (title, make)
        return make

    return register


def binary(rng, n, *, signal=2.0, centre=-0.7, sharpness=1.6, hidden=0.0):
    """Scores that are too sure by `sharpness`, and blind to what `hidden` adds to the log odds."""
    odds = rng.normal(centre, signal, n)
    return pl.DataFrame({"score": expit(sharpness * odds), "truth": (rng.random(n) < expit(odds + hidden)) * 1})


def plain(items, reference, **options):
    return Case(items, reference, items["truth"].to_numpy(), (items["score"] > 0.5).to_numpy() * 1, options)


def many(rng, n, k):
    odds = rng.normal(0, 3.5, (n, k)) + np.linspace(-1, 1, k)
    scores = pl.DataFrame(softmax(1.5 * odds, axis=1), [f"p_{c}" for c in range(k)])
    return scores.with_columns(truth=(odds + rng.gumbel(size=odds.shape)).argmax(axis=1)), odds.argmax(axis=1)


@world("Two classes; reference of 1,000")
def overconfident(rng):
    return plain(binary(rng, 2000), binary(rng, 1000))


@world("Reference of 100")
def small_reference(rng):
    return plain(binary(rng, 2000), binary(rng, 100))


@world("100 new items")
def small_chunk(rng):
    return plain(binary(rng, 100), binary(rng, 2000))


@world("No reference; calibrated scores")
def no_reference(rng):
    return plain(binary(rng, 2000, sharpness=1), None)


@world("1% mistakes")
def rare_mistakes(rng):
    return plain(*(binary(rng, n, signal=55, sharpness=0.5) for n in (2000, 1000)))


@world("1% mistakes; 100 new items")
def rare_and_few(rng):
    return plain(*(binary(rng, n, signal=55, sharpness=0.5) for n in (100, 3000)))


@world("Ten classes")
def ten_classes(rng):
    items, answers = many(rng, 2000, 10)
    return Case(items, many(rng, 1000, 10)[0], items["truth"].to_numpy(), answers)


@world("Only prediction and confidence, in tenths")
def top_only(rng):
    def stated(frame, answers):
        confidence = frame.drop("truth").max_horizontal().round(1)
        return frame.select("truth", prediction=answers, confidence=confidence)

    items, answers = many(rng, 2000, 5)
    return Case(stated(items, answers), stated(*many(rng, 1000, 5)), items["truth"].to_numpy(), answers)


@world("Clusters of 20")
def clusters(rng):
    def patients(n):
        patient = np.arange(n) // 20
        shared = {"centre": rng.normal(-0.7, 2, n // 20)[patient], "hidden": rng.normal(0, 1.5, n // 20)[patient]}
        return binary(rng, n, signal=0.7, **shared).with_columns(patient=patient)

    return plain(patients(2000), patients(2000), cluster="patient")


@world("Covariate shift, with features")
def covariate_shift(rng):
    def sites(n, share):
        rural = rng.random(n) < share
        return binary(rng, n, hidden=1.5 * rural).with_columns(rural=rural, age=rng.integers(20, 80, n))

    return plain(sites(2000, 0.7), sites(2000, 0.15), features=["rural", "age"])


@world("Loans, with stakes")
def stakes(rng):
    items, reference = (binary(rng, n, centre=-2).with_columns(amount=rng.lognormal(0, 0.7, n)) for n in (2000, 2000))
    truth, refused = items["truth"].to_numpy(), (items["score"] > 18 / 258).to_numpy()
    cost = np.mean(~refused * np.where(truth, 240, -18) * items["amount"].to_numpy())
    return Case(items, reference, truth, refused * 1, {"costs": LOAN, "stake": "amount"}, cost)


def sampled(rng, frame):
    """Truth mostly where the model was wrong, as after complaints."""
    chance = np.where((frame["score"] > 0.5) != frame["truth"], 0.5, 0.15)
    return frame.with_columns(
        truth=pl.when(pl.Series(rng.random(len(frame)) < chance)).then("truth"), truth_prob=chance
    )


@world("Reference with a biased sample of truth")
def partial_reference(rng):
    return plain(binary(rng, 2000), sampled(rng, binary(rng, 4000)))


@world("P(y given x) changed; some truth arrived")
def changed(rng):
    case = plain(binary(rng, 2000, hidden=1.5), binary(rng, 1000))
    case.items, case.column = sampled(rng, case.items), "estimate"
    return case


@cache
def consulting():
    return ct.plan(ct.simulate(2000, seed=10**6), budget=0.3, strategy="consult").policy


@world("A team, with half its reviews to come")
def team(rng):
    policy, (full, reference) = consulting(), (ct.simulate(2000, seed=int(s)) for s in rng.integers(10**6, size=2))
    action = policy.apply(full.drop("human", "reviewer"))["action"]
    asked = action == "ask"

    def with_votes(which):
        return full.with_columns(pl.when(which).then(pl.col("human", "reviewer")))

    answers = policy.apply(with_votes(asked))["label"].to_numpy()
    items = with_votes(asked & pl.Series(rng.random(len(full)) < 0.5)).drop("truth").with_columns(action)
    return Case(items, reference, full["truth"].to_numpy(), answers, {"policy": policy})


def simulate(name, runs):
    """The share of runs in which each interval held, each kind of warning came, and the mean miss in accuracy.

    For each metric there is also the mean square of the miss in standard errors, which should be near 1.
    """
    rows = []
    for seed in range(runs):
        case = WORLDS[name][1](np.random.default_rng(seed))
        table, real = ct.estimate(case.items, case.reference, **case.options).table, case.realised()
        names = [
            case.column,
            *(("low", "high") if case.column == "estimate" else ("label_free_low", "label_free_high")),
        ]
        figures = {metric: rest for metric, *rest in table.select("metric", *names).rows() if metric in METRICS}
        row = {metric: low <= real[metric] <= high for metric, (_, low, high) in figures.items()}
        for metric, (estimate, low, high) in figures.items():
            row[f"{metric}_z2"] = ((estimate - real[metric]) / max(high - low, 1e-12) * 2 * 1.96) ** 2
        row |= {"miss": abs(figures["accuracy"][0] - real["accuracy"])}
        rows.append(row | {"shift": table["shifted"][0], "contradiction": table["contradicted"][0]})
    return pl.DataFrame(rows).mean().row(0, named=True)


def coverage(options):
    print(
        "| World | Accuracy | Precision | Recall | F1 | Cost | Mean miss | Shift | Contradiction |\n" + "|---" * 9 + "|"
    )
    for name in options.worlds or WORLDS:
        found = simulate(name, options.runs)
        held = [f"{found[metric]:.1%}" if metric in found else "" for metric in METRICS]
        cells = [*held, f"{found['miss']:.4f}", f"{found['shift']:.1%}", f"{found['contradiction']:.1%}"]
        print(f"| {WORLDS[name][0]} | {' | '.join(cells)} |", flush=True)


def census(options):
    log = pl.read_parquet(options.path)
    reference, items = log.filter(period="reference"), log.filter(period="analysis")
    right = ((items["score"] > 0.5) == items["truth"]).to_numpy()
    real = np.array([right[start : start + 5000].mean() for start in range(0, len(right), 5000)])
    features = [name for name in log.columns if name not in ("item", "truth", "year", "score", "period")]
    print("| Estimate | Mean absolute error | Intervals that hold | Chunks with a shift warning |\n" + "|---" * 4 + "|")
    for title, given, names in (
        ("No reference", None, []),
        ("Reference", reference, []),
        ("And features", reference, features),
    ):
        table = ct.estimate(items.drop("truth"), given, 5000, features=names).table.filter(metric="accuracy")
        error, held = np.abs(table["estimate"].to_numpy() - real), (table["low"] <= real) & (table["high"] >= real)
        print(f"| {title} | {error.mean():.5f} | {held.sum()} of {len(real)} | {table['shifted'].sum()} |")


def imagenet(options):
    log = pl.read_parquet(options.path)
    print("| Noise | Realised | Estimate | Interval | Miss | Holds | Shift warning |\n" + "|---" * 7 + "|")
    for noise in (95, 110, 125):
        items = log.filter(noise=noise).unique("item")
        scores = items.select("^p_.*$")
        real = np.mean(np.array(scores.columns)[scores.to_numpy().argmax(axis=1)] == ("p_" + items["truth"]).to_numpy())
        table = ct.estimate(items.drop("truth"), log.filter(noise=80)).table.filter(metric="accuracy")
        found, low, high, shifted = table.select("estimate", "low", "high", "shifted").row(0)
        figures = f"{real:.3f} | {found:.3f} | {low:.3f} to {high:.3f} | {abs(found - real):.3f}"
        print(f"| {noise} | {figures} | {'yes' if low <= real <= high else 'no'} | {'yes' if shifted else 'no'} |")


def memory(options):
    """Run the command in a process of its own, which reports its peak. This needs Linux."""
    step, peak = 1_000_000, "print([line for line in open('/proc/self/status') if 'VmHWM' in line][0], file=sys.stderr)"
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        (folder / "items").mkdir()
        ct.simulate(20_000).write_parquet(folder / "reference.parquet")
        for part, start in enumerate(range(0, options.rows, step)):
            # With --votes, the second half of the rows are second votes on the items of the first.
            first = start % max(options.rows // 2, step) if options.votes else start
            rows = ct.simulate(min(step, options.rows - start), seed=1 + first).drop("truth")
            rows = rows.with_columns(item=pl.format("post-{}", pl.int_range(pl.len()) + first))
            rows.write_parquet(folder / "items" / f"part-{part}.parquet")
        arguments = ["estimate", folder / "items", "--reference", folder / "reference.parquet", "--by", "kind"]
        code = f"import atexit, sys; from calibrateam.cli import main; atexit.register(lambda: {peak}); main()"
        began = time.monotonic()
        command = [sys.executable, "-c", code, *arguments, "--chunk", "100000", "--out", folder / "out"]
        done = subprocess.run(command, check=True, capture_output=True, text=True)
        megabytes = int(done.stderr.split()[-2]) * 1024 / 1e6
        print(f"{options.rows:,} rows: {megabytes:,.0f} MB at the peak, {time.monotonic() - began:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    own = {run: commands.add_parser(run.__name__) for run in (coverage, census, imagenet, memory)}
    for run, command in own.items():
        command.set_defaults(run=run)
    own[coverage].add_argument("worlds", nargs="*", help=f"some of: {', '.join(WORLDS)}")
    own[coverage].add_argument("--runs", type=int, default=500)
    own[census].add_argument("path")
    own[imagenet].add_argument("path")
    own[memory].add_argument("folder", help="where to write the items, which are deleted afterwards")
    own[memory].add_argument("--rows", type=int, default=20_000_000)
    own[memory].add_argument("--votes", action="store_true", help="two rows an item, far apart")
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
