"""Learning from votes with little or no truth, on real logs whose truth is hidden and then scored.

    pip install crowd-kit cleanlab
    python benchmarks/consensus.py FOLDER

FOLDER holds the logs as Parquet files: ImageNet-16H (Steyvers, Tejeda, Kerrigan and Smyth 2022) and CIFAR-10H
(Peterson et al. 2019, with model scores from Kerrigan et al. 2021). Errors are in percent.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

from calibrateam._base.arrays import MISSING
from calibrateam._base.votes import Votes
from calibrateam.stats._softmax import pick
from calibrateam.teaming._design import Observations
from calibrateam.teaming._em import infer_truth
from calibrateam.teaming._fitting import fit_team

LOGS = [*(f"imagenet16h-noise{noise}" for noise in (80, 95, 110, 125)), "cifar10h-resnet110", "cifar10h-weak"]
N_FOLDS = 6


def read(folder, name, votes_name=None):
    log, ballots = (pl.read_parquet(folder / f"{each}.parquet").sort("item") for each in (name, votes_name or name))
    items = log.unique("item", maintain_order=True)
    classes = {column[2:]: code for code, column in enumerate(c for c in log.columns if c.startswith("p_"))}
    raw = items.select(f"p_{label}" for label in classes).to_numpy()

    def codes(column):
        return ballots[column].rank("dense").cast(pl.Int64).to_numpy() - 1

    reviewer = codes("reviewer") if "reviewer" in ballots.columns else np.full(len(ballots), MISSING)
    votes = Votes(codes("item"), ballots["human"].replace_strict(classes).to_numpy(), reviewer)
    y = items["truth"].replace_strict(classes).to_numpy()
    return Observations(raw / raw.sum(axis=1, keepdims=True), y, votes, reviewer.max() + 1, np.arange(len(y)))


def infer(log, known, scores=True, **options):
    raw, y = log.logged if scores else None, np.where(known, log.y, MISSING)
    return infer_truth(raw, y, log.votes, log.n_reviewers, log.logged.shape[1], **options).posterior


def error_and_loss(probs, y):
    return 100 * (probs.argmax(axis=1) != y).mean(), -np.log(pick(probs, y).clip(1e-15)).mean()


def one_fold(log, test, n_labels, rng):
    """Scores on the test items, whose truth is never shown: of the posterior, then of a team that sees one vote."""
    known = np.isin(np.arange(len(log)), rng.permutation(np.flatnonzero(~test))[:n_labels])
    held, train = log[test], log[~test]
    posterior, top, votes = infer(log, known)[test], held.logged.argmax(axis=1), held.votes
    implied = [posterior.max(axis=1), pick(posterior, top), posterior[votes.item, votes.label]]

    # The team learns from other items alone, with a label drawn from the posterior for each.
    drawn = (infer(train, known[~test]).cumsum(axis=1)[:, :-1] < rng.random((len(train), 1))).sum(axis=1)
    team = fit_team(Observations(train.logged, drawn, train.votes, train.n_reviewers, train.clusters), seed=0).team
    alone = Votes(np.arange(len(votes)), votes.label, votes.reviewer)
    merged = team.after_votes(team.prior(held.logged[votes.item], None), alone)
    return [
        *error_and_loss(posterior, held.y),
        *(100 * (1 - chances.mean()) for chances in implied),
        *error_and_loss(merged, held.y[votes.item]),
    ]


def label_curve(folder):
    print("| Log | Labels | Error | Log loss | Implied error | Model, implied | Human, implied | Team | Log loss |")
    print("|---" * 9 + "|")
    for name in LOGS:
        log = read(folder, name)
        folds = np.random.default_rng(0).permutation(len(log)) % N_FOLDS
        model, human = error_and_loss(log.logged, log.y)[0], 100 * (log.votes.label != log.y[log.votes.item]).mean()
        print(f"| {name} | real | | | | {model:.1f} | {human:.1f} | | |")
        for n_labels in (0, 10, 100, 1000):
            rows = [one_fold(log, folds == fold, n_labels, np.random.default_rng(fold)) for fold in range(N_FOLDS)]
            figures = "{:.2f} | {:.3f} | {:.1f} | {:.1f} | {:.1f} | {:.2f} | {:.3f}".format(*np.mean(rows, axis=0))
            print(f"| {name} | {n_labels} | {figures} |", flush=True)


def beside_peers(folder):
    import pandas as pd
    from cleanlab.multiannotator import get_label_quality_multiannotator
    from crowdkit.aggregation import DawidSkene

    log = read(folder, "cifar10h-resnet110", "cifar10h-votes")
    table = pd.DataFrame({"task": log.votes.item, "worker": log.votes.reviewer, "label": log.votes.label})
    wide = table.drop_duplicates(["task", "worker"]).pivot(index="task", columns="worker", values="label")

    def in_full(probs):
        return probs.argmax(axis=1), probs.max(axis=1), f"{error_and_loss(probs, log.y)[1]:.3f}"

    def dawid_skene():
        return in_full(
            DawidSkene(n_iter=20, tol=-np.inf).fit_predict_proba(table).sort_index().sort_index(axis=1).values
        )

    def crowdlab():
        extras = {"return_detailed_quality": False, "return_annotator_stats": False, "verbose": False}
        found = get_label_quality_multiannotator(wide, log.logged, **extras)["label_quality"]
        return found["consensus_label"].to_numpy(), found["consensus_quality_score"].to_numpy(), ""

    methods = {
        "Dawid-Skene, 20 rounds": dawid_skene,
        "Ours, 20 rounds, no scores": lambda: in_full(infer(log, False, scores=False, rounds=20)),
        "CROWDLAB, ResNet-110": crowdlab,
        "Ours, ResNet-110": lambda: in_full(infer(log, False)),
    }
    print("| All votes, no truth | Error | Implied error | Log loss | Brier, top label | Same as the first | CPU, s |")
    print("|---" * 7 + "|")
    first = None
    for name, method in methods.items():
        start = time.process_time()
        labels, confidence, loss = method()
        seconds, right, first = time.process_time() - start, labels == log.y, labels if first is None else first
        figures = f"{100 * (1 - right.mean()):.2f} | {100 * (1 - confidence.mean()):.2f} | {loss}"
        brier, same = np.mean((confidence - right) ** 2), (labels == first).mean()
        print(f"| {name} | {figures} | {brier:.4f} | {same:.2%} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    parts = {"labels": label_curve, "peers": beside_peers}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for part in [options.only] if options.only else parts:
        parts[part](options.folder)
        print()
