"""How often a policy is wrongly replaced, and how many labels it takes to tell two policies apart.

python benchmarks/comparison.py equal|incumbent|shadow [RUNS]  # simulated logs
python benchmarks/comparison.py labels LOGS_FOLDER [RUNS]      # public logs whose hidden truths are known
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import calibrateam as ct

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from logs import deploy, hide
from rivals import KINDS, equal_pair, filled_in, planned, replanned, two_models, with_scores


def equal(runs=200):
    """Two models that mirror each other, under one policy, so that the real gain is 0."""
    print("| Log | Switch | The interval covers 0 | Its width over that needed |\n|---|---|---|---|")
    for kind in KINDS:
        rows = pl.concat(equal_pair(kind, run).summary[1:] for run in range(runs))
        covered = ((rows["gain_low"] <= 0) & (rows["gain_high"] >= 0)).sum()
        excess = (rows["gain_high"] - rows["gain_low"]).mean() / (2 * 1.96 * rows["gain"].std())
        print(f"| {kind} | {(rows['decision'] == 'switch').sum()} of {runs} | {covered} | {excess:.2f} |", flush=True)


def incumbent(runs=60):
    """The live policy comes from 2,000 items, and the new one from 1,000 later ones, or from those and its own."""
    print("| Log | Replaced | Error on fresh items: live | Always replanning | With incumbent |\n" + "|---" * 5 + "|")
    for kind in ("unchanged", "with the pilot", "audited", "shifted"):
        rows = []
        for run in range(runs):
            live, log, fresh = replanned(kind, run)
            policy = ct.plan(log, incumbent=live).policy
            # Only every fifth run is deployed, which is enough for a mean.
            tried = (live, ct.plan(log, 0.2).policy, policy) if run % 5 == 0 else ()
            rows.append(
                [policy != live, *([deploy(each, fresh, 0.2)["wrong"].mean() for each in tried] or [np.nan] * 3)]
            )
        errors = " | ".join(f"{error:.2%}" for error in np.nanmean(rows, axis=0)[1:])
        print(f"| {kind} | {sum(row[0] for row in rows)} of {runs} | {errors} |", flush=True)


def shadow(runs=200):
    """A store with a policy in shadow whose model is as good as the live one's, or better. It needs the extra serve."""
    from operations import shadow_trial

    print(
        "| Real gain | Audits | Switch | Mean estimate | The interval covers the gain | Its width |\n"
        + "|---" * 6
        + "|"
    )
    for edge in (0, 0.25):
        log, better = two_models(400_000, edge=edge, seed=10**6)
        errors = [deploy(planned(), each)["wrong"].mean() for each in (log, with_scores(log, better))]
        gain, trials = errors[0] - errors[1] if edge else 0, [shadow_trial(edge, run) for run in range(runs)]
        for audits, rows in zip(
            ("2%", "and 50 extra", "and 100 extra"), map(pl.concat, zip(*trials, strict=True)), strict=True
        ):
            covered = ((rows["gain_low"] <= gain) & (rows["gain_high"] >= gain)).mean()
            figures = (
                (rows["decision"] == "switch").mean(),
                rows["gain"].mean(),
                covered,
                (rows["gain_high"] - rows["gain_low"]).mean(),
            )
            print(f"| {gain:.2%} | {audits} | {' | '.join(f'{each:.2%}' for each in figures)} |", flush=True)


def real_pairs(folder):
    """A log, two policies that were planned on other items, and the second one's scores where it has its own."""
    weak, strong = (pl.read_parquet(folder / f"cifar10h-{name}.parquet").sort("item") for name in ("weak", "resnet110"))
    past = np.random.default_rng(0).random(len(weak)) < 0.2
    policies = {"live": ct.plan(weak.filter(past), 0.2).policy}
    policies["new"] = ct.plan(with_scores(weak, strong.select("item", "^p_.*$")).filter(past), 0.2).policy
    yield "CIFAR-10H: a weak model, then ResNet-110", weak.filter(~past), policies, {"new": strong}
    policies = {name: ct.plan(strong.filter(past), 0.2, strategy=name).policy for name in ("threshold", "consult")}
    yield "CIFAR-10H, ResNet-110: threshold, then consult", strong.filter(~past), policies, None

    votes = pl.read_parquet(folder / "imagenet16h-all.parquet").sample(fraction=1, shuffle=True, seed=0)
    log = votes.unique("item", keep="first").sort("item")
    past = log["image"].rank("dense") % 4 == 0
    policies = {name: ct.plan(log.filter(past), 0.2, strategy=name).policy for name in ("threshold", "consult")}
    yield "ImageNet-16H: threshold, then consult", log.filter(~past), policies, None
    older = pl.read_parquet(folder / "imagenet16h-googlenet.parquet").rename(lambda c: c.removeprefix("googlenet_"))
    before = with_scores(log, older)
    policies = {"live": ct.plan(before.filter(past), 0.2).policy, "new": policies["consult"]}
    yield "ImageNet-16H: GoogLeNet, then VGG-19", before.filter(~past), policies, {"new": log}


def labels(folder, runs=20):
    """The fewest labels, on a grid of steps of 1.41, with which four runs in five reach the whole log's decision."""
    print(
        "| Log and policies | Items | Disagreements | Gain | At random | From the list | Ratio |\n" + "|---" * 7 + "|"
    )
    for name, log, policies, scores in real_pairs(Path(folder)):
        whole, bare = ct.evaluate(log, policies, 0.2, scores=scores), log.drop("truth")

        def at_random(n, run, log=log):
            hidden = np.random.default_rng(run).permutation(len(log)) >= n
            return hide(log, "truth", hidden).with_columns(truth_prob=n / len(log))

        def from_the_list(n, run, log=log, bare=bare, policies=policies, scores=scores):
            return [bare, filled_in(ct.evaluate(bare, policies, 0.2, scores=scores, seed=run).items_to_label(n), log)]

        def fewest(labelled, log=log, whole=whole, policies=policies, scores=scores):
            for n in np.round(10 * 2 ** np.arange(0, np.log2(len(log) / 10), 0.5)).astype(int).tolist():
                misses = 0
                for run in range(runs):
                    misses += ct.evaluate(labelled(n, run), policies, 0.2, scores=scores).decision != whole.decision
                    if misses > runs / 5 or misses > 4 + 0.4 * run:
                        break
                else:
                    return n
            return len(log)

        found = whole.to_dict()["contrasts"][0]
        row = f"| {name} | {len(log):,} | {found['n_disagreements']:,} | {found['gain']['estimate']:.2%} |"
        if whole.decision == "undecided":
            print(row, "not settled by every label | | |", flush=True)
            continue
        random, listed = fewest(at_random), fewest(from_the_list)
        print(row, f"{random:,} | {listed:,} | {listed / random:.2f} |", flush=True)


if __name__ == "__main__":
    task, *arguments = sys.argv[1:]
    tasks = {"equal": equal, "incumbent": incumbent, "shadow": shadow, "labels": labels}
    tasks[task](*(int(a) if a.isdigit() else a for a in arguments))
