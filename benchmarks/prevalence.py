"""How often the interval for a class's prevalence holds, and how wide it is beside ppi_py's on the same truths.

    python benchmarks/prevalence.py peers FOLDER [--runs 500]
    python benchmarks/prevalence.py coverage [--runs 500] [WORLD ...]

FOLDER holds judges.parquet (Jung, Brahman and Choi 2025) and chexpert.parquet (Irvin et al. 2019; Rajpurkar et al.
2021). The worlds of `coverage` are simulated, people included.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import calibrateam as ct

WORLDS = {}


def audited(rng, log, chance, draws=None):
    """The log with the truth of only some items, each drawn with its chance."""
    chance = np.broadcast_to(chance, len(log))
    drawn = (rng.random(len(log)) if draws is None else draws) < chance
    return log.with_columns(pl.when(pl.Series(drawn)).then("truth"), truth_prob=chance)


def world(title):
    def register(make):
        WORLDS[make.__name__] = (title, make)
        return make

    return register


def posts(rng, n, centre=-1.0, signal=2.0, hidden=1.0):
    """Scores that are too sure, and blind to what `hidden` adds to the log odds; and votes that are 90% right."""
    odds = rng.normal(centre, signal, n)
    truth = (rng.random(n) < expit(odds + hidden)) * 1
    return pl.DataFrame({"score": expit(1.5 * odds), "truth": truth, "human": truth ^ (rng.random(n) < 0.1)})


def doubtful(log):
    return ((log["score"] - 0.5).abs() < 0.3).to_numpy()


def reviewed(log, which):
    return log.with_columns(pl.when(pl.Series(which)).then("human"))


@world("100 truths of 2,000; miscalibrated scores")
def plain(rng):
    log = posts(rng, 2000).drop("human")
    return log, audited(rng, log, 0.05), {}


@world("A group of 200 with about 12 truths, and some votes")
def small(rng):
    log = posts(rng, 200)
    return log, audited(rng, reviewed(log, doubtful(log)), 0.06), {}


@world("A class of 1%; 150 truths")
def rare(rng):
    log = posts(rng, 3000, centre=-7.3)
    return log, audited(rng, reviewed(log, log["score"].to_numpy() > 0.01), 0.05), {}


@world("Sure scores that miss 2% of the items")
def blind_spot(rng):
    said = rng.random(2000) < 0.3
    log = pl.DataFrame({"score": np.where(said, 0.999, 0.001), "truth": (said | (rng.random(2000) < 0.029)) * 1})
    return log, audited(rng, log, 0.05), {}


@world("Reviewed items audited ten times as often")
def unequal(rng):
    log = posts(rng, 3000)
    return log, audited(rng, reviewed(log, doubtful(log)), np.where(doubtful(log), 0.2, 0.02)), {}


@world("Truths drawn from the reviews, of which some are random")
def after_review(rng):
    log = posts(rng, 3000)
    chance = np.where(doubtful(log), 1, 0.1)
    asked = rng.random(len(log)) < chance
    return log, audited(rng, reviewed(log, asked), 0.3 * asked).with_columns(review_prob=chance), {}


@world("About 30 whole clusters of 10 audited")
def clusters(rng):
    author = np.arange(3000) // 10
    log = posts(rng, 3000, hidden=rng.normal(0, 3, 300)[author]).drop("human").with_columns(author=author)
    return log, audited(rng, log, 0.1, rng.random(300)[author]), {"cluster": "author"}


@world("Nine items in ten have a truth; a class of 1%")
def nearly_all(rng):
    log = posts(rng, 500, centre=-7.3).drop("human")
    return log, audited(rng, log, 0.9), {}


def intervals(samples, name, **options):
    """The ends of each sample's interval. A hundred at a time are estimated as the groups of one table."""
    samples, ends = iter(samples), []
    while some := list(islice(samples, 100)):
        table = pl.concat(each.with_columns(run=run) for run, each in enumerate(some))
        shares = ct.estimate(table, by="run", **options).prevalence
        ends += shares.filter(pl.col("class") == name, by="run").select("low", "high").rows()
    return ends


def judged(ends, real):
    """The share of intervals that hold the items' real share, and their mean width."""
    low, high = np.reshape(ends, (-1, 2)).T
    return np.mean((low - 1e-8 <= real) & (real <= high + 1e-8)), np.mean(high - low)


def simulate(name, runs):
    logs, samples, options = zip(*(WORLDS[name][1](np.random.default_rng(seed)) for seed in range(runs)), strict=True)
    return judged(intervals(samples, "1", **options[0]), np.array([log["truth"].mean() for log in logs]))


def coverage(options):
    print("| World | Intervals that hold | Mean width |\n|---|---|---|")
    for name in options.worlds or WORLDS:
        held, width = simulate(name, options.runs)
        print(f"| {WORLDS[name][0]} | {held:.1%} | {width:.3f} |", flush=True)


def chosen_chances(belief, n):
    """For n truths: 40% evenly, and the rest by the standard deviation of each item's class. No truth enters."""
    doubt = np.sqrt(belief * (1 - belief))
    return np.minimum(n / len(belief) * (0.4 + 0.6 * doubt / doubt.mean()), 1)


def compare(title, log, name, n, runs, *, use_votes=False, choose=False):
    """One row: both intervals over many draws of about n truths. ppi_py always gets a plain random sample."""
    from ppi_py import ppi_mean_ci

    y, score = (log["truth"] == name).to_numpy() * 1.0, log[f"p_{name}"].to_numpy()
    votes = (log[f"votes_{name}"] / log.select("^votes_.*$").sum_horizontal()).to_numpy() if use_votes else None
    even, items = np.full(len(y), n / len(y)), log if use_votes else log.drop("^votes_.*$")
    chance = chosen_chances(score if votes is None else 0.02 + 0.96 * votes, n) if choose else even
    draws = [np.random.default_rng(seed).random(len(y)) for seed in range(runs)]
    held, width = judged(intervals((audited(None, items, chance, each) for each in draws), name), y.mean())
    (its_held, its_width), *on_votes = (
        judged([ppi_mean_ci(y[each < even], f[each < even], f[each >= even], alpha=0.05) for each in draws], y.mean())
        for f in [score] + [votes] * use_votes
    )
    cells = [title, f"{n} of {len(y):,}", f"{held:.1%}", f"{its_held:.1%}", f"{width:.3f}", f"{width / its_width:.2f}"]
    print(f"| {' | '.join(cells)} | {''.join(f'{width / each:.2f}' for _, each in on_votes)} |", flush=True)


def peers(options):
    judges, chexpert = (pl.read_parquet(Path(options.folder) / f"{name}.parquet") for name in ("judges", "chexpert"))
    votes = {f"votes_{name}": (pl.col("human") == name).sum() for name in ("no", "yes")}
    chexpert = chexpert.group_by("item", maintain_order=True).agg(pl.first("truth", "p_no", "p_yes"), **votes)
    chexpert, runs = chexpert.drop("item"), options.runs
    print("| Log | Truths | Holds | ppi_py holds | Width | Over ppi_py's | Over ppi_py's on the votes |")
    print("|---" * 7 + "|")
    by_judge = {
        judge: judges.select("truth", p_first=f"{judge}_p_first", p_second=f"{judge}_p_second")
        for judge in ("mistral_7b_instruct", "gpt_3_5_turbo", "gpt_4_turbo")
    }
    for judge, log in by_judge.items():
        compare(f"judges, {judge}", log, "first", 100, runs)
    best = by_judge["gpt_4_turbo"]
    compare("judges, gpt_4_turbo", best, "first", 50, runs)
    compare("judges, gpt_4_turbo, ten copies", pl.concat([best] * 10), "first", 100, runs)
    compare("judges, gpt_4_turbo, chosen audits", best, "first", 100, runs, choose=True)
    compare("chexpert", chexpert, "yes", 100, runs)
    compare("chexpert", chexpert, "yes", 300, runs)
    compare("chexpert, votes", chexpert, "yes", 300, runs, use_votes=True)
    for n in (100, 300):
        compare("chexpert, votes, chosen audits", chexpert, "yes", n, runs, use_votes=True, choose=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    own = {run: commands.add_parser(run.__name__) for run in (peers, coverage)}
    for run, command in own.items():
        command.set_defaults(run=run)
        command.add_argument("--runs", type=int, default=500)
    own[peers].add_argument("folder")
    own[coverage].add_argument("worlds", nargs="*", help=f"some of: {', '.join(WORLDS)}")
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
