"""How near a cascade comes to the optimum, whether its promises hold, and how it does on public logs.

python benchmarks/cascades.py worlds|intervals|guarantees [RUNS]  # simulated logs
python benchmarks/cascades.py chains|matching|bargain LOGS_FOLDER  # public logs; bargain needs that package
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import polars as pl

import calibrateam as ct
from calibrateam.evaluation.cascade._validation import validate

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cascade_logs import run_by_apply
from cascade_populations import KINDS, cascade_of, certified, fitted, intervals_hold, request_of
from cascade_worlds import WORLDS

IMAGE_LOGS = {
    "ImageNet-16H": ("imagenet16h-googlenet", "imagenet16h-all"),
    "CIFAR-10H": ("cifar10h-weak", "cifar10h-resnet110"),
}
DEAREST = (0.01, 0.03, 0.1, 0.3)
"""The price of the dearest source, where a mistake costs 1."""


def worlds(runs=5):
    """Exact mistakes plus spending, over those of the optimum."""
    print("| World | One step ahead | 200 items | 1,500 items | 10,000 items |\n|---|--:|--:|--:|--:|")
    for name, world in WORLDS.items():
        costs = [world.optimum(look_ahead=False)]
        for n in (200, 1500, 10_000):
            policies = (fitted(world.sample(n, seed), **world.terms) for seed in range(int(runs)))
            costs.append(np.mean([world.exactly(policy)["cost"] for policy in policies]))
        print(f"| {name} |", " | ".join(f"{cost / world.optimum():.3f}" for cost in costs), "|", flush=True)


def intervals(runs=40):
    print("| Log | Runs | Error covered | Spend covered | Their sum covered |\n|---|--:|--:|--:|--:|")
    for at, kind in enumerate(KINDS, 1):
        covered = [intervals_hold(kind, (300, 1000, 2000)[run % 3], 1000 * at + run) for run in range(int(runs))]
        print(f"| {kind} | {runs} |", " | ".join(map(str, np.sum(covered, axis=0))), "|", flush=True)


def guarantees(runs=40):
    print("| Log | Bound | Runs | Certified | Broken | Median spend |\n|---|---|--:|--:|--:|--:|")
    settings = [
        *((kind, {"max_error": 0.05}, int(runs)) for kind in KINDS),
        (KINDS[0], {"min_recall": 0.96}, int(runs) // 2),
    ]
    for at, (kind, bound, n_runs) in enumerate(settings, 1):
        found = [real for run in range(n_runs) if (real := certified(kind, 2000, 1000 * at + run, **bound))]
        broken, spend = sum(real["broken"] for real in found), np.median([real["spend"] for real in found])
        print(f"| {kind} | {bound} | {n_runs} | {len(found)} | {broken} | {spend:.3f} |", flush=True)


def language_models(folder):
    """The log, and each model's mean price in dollars."""
    log = pl.read_parquet(Path(folder) / "mmlu-llms.parquet")
    prices = {c.removesuffix("_cost"): log[c].mean() for c in log.columns if c.endswith("_cost")}
    failed = {f"{name}_failed": pl.col(f"{name}_prediction").is_null() for name in prices}
    return log.select("item", "truth", "^.*_(prediction|confidence)$", **failed), prices


def image_models(folder, name):
    """Two models and one of each item's votes, with made-up prices."""
    weak, strong = (pl.read_parquet(Path(folder) / f"{file}.parquet") for file in IMAGE_LOGS[name])
    weak = weak.select("item", pl.col("^(googlenet_)?p_.*$").name.replace("^(googlenet_)?p_", "weak_p_"))
    strong = strong.sample(fraction=1, shuffle=True, seed=0).unique("item", keep="first")
    clusters = {"cluster": "image"} if "image" in strong else {}
    strong = strong.select("item", "truth", "human", pl.col("^p_.*$").name.prefix("strong_"), **clusters)
    return strong.join(weak, "item"), {"weak": 0.02, "strong": 0.2, "human": 1}


def chains(folder):
    """Mistakes plus spending over those of the best threshold chain, as `plan` validates both."""
    logs = {"MMLU": language_models(folder)} | {name: image_models(folder, name) for name in IMAGE_LOGS}
    print("| Log |", " | ".join(map(str, DEAREST)), f"| Summed |\n|---|{'--:|' * (len(DEAREST) + 1)}")
    summed = []
    for name, (log, prices) in logs.items():
        costs = []
        for dearest in DEAREST:
            request = request_of(log, {each: dearest * price / max(prices.values()) for each, price in prices.items()})
            found = validate(request, cascade_of(request), n_points=0)[0]
            costs.append((found.recommended.cost.estimate, found.chain.cost.estimate))
        ratios = [ours / chain for ours, chain in (*costs, np.sum(costs, axis=0))]
        summed.append(ratios[-1])
        print(f"| {name} |", " | ".join(f"{ratio:.3f}" for ratio in ratios), "|", flush=True)
    print(f"| Geometric mean |{' |' * len(DEAREST)} {geometric_mean(summed):.3f} |")


def matching(folder):
    """Error against spend, as `plan` validates it: the mean over three splits into folds."""
    log, prices = language_models(folder)
    best = min(prices, key=lambda name: log[f"{name}_prediction"].ne_missing(log["truth"]).mean())
    print(f"{best} alone is wrong on {log[f'{best}_prediction'].ne_missing(log['truth']).mean():.1%}.")
    print("| Limit, over its price | Spend | Cascade's error | Chain's error |\n|--:|--:|--:|--:|")
    for limit in (0.2, 0.25, 0.3, 0.35, 0.5, 1):
        request = request_of(log, prices, max_spend=limit * prices[best])
        cascade = cascade_of(request)
        found = [validate(replace(request, seed=seed), cascade, n_points=0)[0] for seed in range(3)]
        figures = [(f.recommended.spend, f.recommended.error, f.chain.error) for f in found]
        spend, error, chain = np.mean([[each.estimate for each in row] for row in figures], axis=0)
        print(f"| {limit} | {spend / prices[best]:.2f} | {error:.1%} | {chain:.1%} |", flush=True)


def bargain(folder, runs=5):
    """GPT-4o-mini and GPT-4o. BARGAIN (Zeighami et al. 2025) labels a batch, and pays for the answers that it samples.

    Ours without truths does the same: it buys GPT-4o's answers on a random part, and plans on those.
    """
    from BARGAIN import BARGAIN_A, Oracle, Proxy

    log, prices = language_models(folder)
    small, large = "small", "large"
    prices = {small: prices["gpt_4o_mini"] / prices["gpt_4o"], large: 1}
    log = log.select("item", "truth", "^gpt_4o_.*(prediction|confidence)$")
    log = log.rename(lambda column: column.replace("gpt_4o_mini", small).replace("gpt_4o", large))
    truth, cheap, sure, dear = (
        log[c].to_numpy() for c in ("truth", f"{small}_prediction", f"{small}_confidence", f"{large}_prediction")
    )

    class Small(Proxy):
        def proxy_func(self, row):
            return cheap[row], sure[row]

    class Large(Oracle):
        def oracle_func(self, row, proposed):
            return proposed == dear[row], dear[row]

    def theirs(target, seed):
        oracle = Large(verbose=False, max_workers=1)
        method = BARGAIN_A(Small(verbose=False, max_workers=1), oracle, target, delta=0.05, verbose=False, seed=seed)
        labels = np.array(method.process(np.arange(len(log))))
        return labels, prices[small] + oracle.get_number_preds() / len(log)

    def run(policy, items):
        decided, calls = run_by_apply(policy, items, prices)
        return decided["label"].to_numpy(), sum(calls[name].sum() * prices[name] for name in prices) / len(log)

    def ours_without_truths(target, seed):
        bought, labels = np.random.default_rng(seed).permutation(len(log)) < 500, dear.copy()
        # What was bought agrees for certain, so the rest may differ more often.
        bound = (1 - target) / (1 - bought.mean())
        plan = ct.plan(log.filter(bought).drop("truth"), prices=prices, agree_with=large, max_error=bound, seed=seed)
        if not plan.certified:
            return labels, 1 + bought.mean() * prices[small]
        labels[~bought], spend = run(plan.policy, log.filter(~bought))
        return labels, spend + bought.mean() * sum(prices.values())

    def ours_with_truths(limit, seed):
        fold, labels, spend = np.random.default_rng(seed).permutation(len(log)) % 5, dear.copy(), 0
        for k in range(5):
            labels[fold == k], more = run(
                fitted(log.filter(fold != k), prices=prices, max_spend=limit), log.filter(fold == k)
            )
            spend += more
        return labels, spend

    print("| Method | Setting | Accuracy | Agreement with GPT-4o | Spend, over GPT-4o's |\n|---|--:|--:|--:|--:|")
    print(f"| GPT-4o alone | | {np.mean(dear == truth):.1%} | 100% | 1 |")
    for name, method, settings in (
        ("BARGAIN", theirs, (0.9, 0.95, 0.98)),
        ("Ours, without truths", ours_without_truths, (0.9, 0.95, 0.98)),
        ("Ours, with truths", ours_with_truths, (0.3, 0.4, 0.5, 0.635)),
    ):
        for setting in settings:
            found = [method(setting, seed) for seed in range(int(runs))]
            right, agrees, spend = np.mean(
                [(np.mean(a == truth), np.mean(a == dear), paid) for a, paid in found], axis=0
            )
            print(f"| {name} | {setting} | {right:.1%} | {agrees:.1%} | {spend:.3f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ct.RunWarning)
    {each.__name__: each for each in (worlds, intervals, guarantees, chains, matching, bargain)}[sys.argv[1]](
        *sys.argv[2:]
    )
