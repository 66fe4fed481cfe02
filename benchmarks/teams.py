"""How good a plan's team is on public logs, beside baselines that are fitted in the same run.

python benchmarks/teams.py LOGS_FOLDER whole|thin [LOG ...]
"""

import sys
import warnings
import zlib
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GroupKFold

import calibrateam as ct

CLUSTERS = {"imagenet16h-all": "image", "chexpert": "study", "ecg": "exam", "brainbench": "abstract"}
IMAGE_LOGS = (*(f"imagenet16h-noise{level}" for level in (80, 95, 110, 125)), "cifar10h-resnet110", "cifar10h-weak")
OTHER_LOGS = ("chexpert", "ecg", "brainbench")
THIN_LOGS = ("imagenet16h-all", "cifar10h-resnet110", "chexpert", "ecg")
BRAINBENCH_MODEL = "llama2_7b_chat"
"""The first of that log's fifteen models."""
VOTE = ("human", "reviewer", "human_confidence")
FEW_REVIEWERS = 10
VOTE_SCALE = 2
"""Scores and votes share one penalty. At a scale of 1 it holds the vote back, and the stack's log loss is higher."""
FLOOR = 1e-15


def read(folder, name):
    """A log with one model, no features, and a column `cluster`."""
    log = pl.read_parquet(folder / f"{name}.parquet").rename(lambda column: column.removeprefix(f"{BRAINBENCH_MODEL}_"))
    votes = [column for column in VOTE if column in log]
    return log.select("item", "truth", *votes, "^p_.*$", cluster=CLUSTERS.get(name, "item"))


def scores(rows):
    return rows.select("^p_.*$").to_numpy()


def classes(rows):
    return [column.removeprefix("p_") for column in rows.select("^p_.*$").columns]


def coded(rows, column):
    return rows[column].cast(pl.Enum(classes(rows))).to_physical().to_numpy().astype(int)


def with_votes(rows, shown):
    return rows.with_columns(pl.when(pl.Series(shown)).then(pl.col(column)) for column in VOTE if column in rows)


def least_confident(probs, share):
    asked = np.zeros(len(probs), bool)
    asked[np.argsort(probs.max(axis=1), kind="stable")[: int(share * len(probs))]] = True
    return asked


def thresholded(probs, reviewed, budget):
    """The model's answers, with `reviewed` in place of the least confident."""
    return np.where(least_confident(probs, budget), reviewed, probs.argmax(axis=1))


# The baselines. Each is fitted on `train`, and gives class probabilities for `test`.


def log_scores(rows):
    return np.log(np.maximum(scores(rows), FLOOR))


def centred_log_scores(rows):
    logs = log_scores(rows)
    return logs - logs.mean(axis=1, keepdims=True)


def one_hot_vote(rows):
    return np.eye(len(classes(rows)))[coded(rows, "human")]


def tuned_logistic(inputs, train, test):
    """Logistic regression whose penalty has the least log loss in folds of whole clusters."""
    folds = list(GroupKFold(3).split(train, groups=train["cluster"]))
    model = LogisticRegressionCV(
        Cs=np.logspace(-2, 1, 7),
        l1_ratios=(0,),
        cv=folds,
        scoring="neg_log_loss",
        max_iter=300,
        use_legacy_attributes=False,
    )
    return model.fit(inputs(train), coded(train, "truth")).predict_proba(inputs(test))


def recalibrated(train, test):
    spread = centred_log_scores(train).std()
    return tuned_logistic(lambda rows: centred_log_scores(rows) / spread, train, test)


def tuned_stack(train, test):
    """On the scores and the vote. It also sees a stated confidence, and who voted where the reviewers are few."""
    spread = centred_log_scores(train).std()
    reviewers = train["reviewer"].unique().sort() if "reviewer" in train else []

    def inputs(rows):
        weights = [np.ones(len(rows))]
        if "human_confidence" in rows:
            weights.append(rows["human_confidence"].to_numpy())
        if len(reviewers) <= FEW_REVIEWERS:
            weights += [(rows["reviewer"] == reviewer).to_numpy() for reviewer in reviewers]
        vote = VOTE_SCALE * one_hot_vote(rows)
        return np.column_stack([centred_log_scores(rows) / spread, *(weight[:, None] * vote for weight in weights)])

    return tuned_logistic(inputs, train, test)


def published_product(train, test):
    """P+L of Kerrigan et al. (2021): tempered scores times a confusion matrix, each at the mode of its posterior.

    The priors are theirs: log T ~ Normal(0.5, 0.5^2), and a Dirichlet whose mode is an accuracy of 75%.
    """
    truth, logs, n_classes = coded(train, "truth"), log_scores(train), len(classes(train))

    def loss(log_temperature):
        right = log_softmax(logs / np.exp(log_temperature), axis=1)[np.arange(len(truth)), truth]
        return -right.sum() + 2 * (log_temperature - 0.5) ** 2

    temperature = np.exp(minimize_scalar(loss, bounds=(-5, 5)).x)
    counts = np.where(np.eye(n_classes), 0.3 * (n_classes - 1), 0.1)
    np.add.at(counts, (truth, coded(train, "human")), 1)
    confusion = counts / counts.sum(axis=1, keepdims=True)
    return softmax(log_scores(test) / temperature + np.log(confusion.T[coded(test, "human")]), axis=1)


def published_logistic(train, test):
    """Their logistic regression on the scores and the vote, at scikit-learn's default penalty."""
    seen, new = (np.column_stack([scores(rows), one_hot_vote(rows)]) for rows in (train, test))
    return LogisticRegression(max_iter=1000).fit(seen, coded(train, "truth")).predict_proba(new)


# Ours.


def planned(train, budget):
    return ct.plan(train, budget, cluster=None if train["cluster"].equals(train["item"]) else "cluster")


def best_share(plan):
    """The share of reviews at which thresholding the plan's own recalibrated scores did best on its log."""
    return plan.to_dict()["recalibrated_threshold"]["review_share"]


def deployed(policy, test, budget):
    """The answers under a budget, and the probabilities before and after a vote. Each row is an item of its own."""
    items = test.drop("truth").with_columns(item=pl.int_range(pl.len()))
    first = policy.apply(with_votes(items, np.zeros(len(items), bool)), budget=budget)
    asked = (first["action"] == "ask").to_numpy()
    assert asked.sum() <= np.ceil(budget * len(items))
    answers = policy.apply(with_votes(items, asked), budget=0)["label"]
    columns = test.select("^p_.*$").columns
    before, after = (decisions.select(columns).to_numpy() for decisions in (first, policy.apply(items, budget=0)))
    return coded(test.with_columns(answers), "label"), before, after


# Whole logs.


def trials(train, test, budget):
    """For each measure and method, the loss on each test vote."""
    truth, vote = coded(test, "truth"), coded(test, "human")
    plan = planned(train, budget)
    ours, our_scores, merged = deployed(plan.policy, test, budget)
    model, stack = recalibrated(train, test), tuned_stack(train, test)
    at_budget = {
        "Thresholding": thresholded(scores(test), vote, budget),
        "Recalibrated thresholding": thresholded(model, vote, budget),
        "Recalibrated model": model.argmax(axis=1),
        "Tuned stack": thresholded(model, stack.argmax(axis=1), budget),
        "Thresholding on our scores": thresholded(our_scores, vote, best_share(plan)),
        "Ours": ours,
    }
    always = {
        "P+L": published_product(train, test),
        "Logistic": published_logistic(train, test),
        "Tuned stack": stack,
        "Ours": merged,
    }
    return {
        f"Error at a {budget:.0%} budget, %": {name: 100.0 * (each != truth) for name, each in at_budget.items()},
        "Error when always asking, %": {name: 100.0 * (p.argmax(axis=1) != truth) for name, p in always.items()},
        "Log loss when always asking": {
            name: -np.log(np.maximum(p[np.arange(len(truth)), truth], FLOOR)) for name, p in always.items()
        },
    }


def ratio_to_best(losses):
    """Ours over the baseline of least loss, with a 95% interval from resampling whole clusters."""
    sums = losses.group_by("cluster").sum().sort("cluster").drop("cluster")
    best = min(sums.drop("Ours"), key=pl.Series.sum)
    draws = np.random.default_rng(0).integers(len(sums), size=(1000, len(sums)))
    low, high = np.quantile(sums["Ours"].to_numpy()[draws].sum(1) / best.to_numpy()[draws].sum(1), [0.025, 0.975])
    return f"{sums['Ours'].sum() / best.sum():.2f} ({low:.2f} to {high:.2f})"


def geometric_mean(ratios):
    return float(np.exp(np.log(np.asarray(ratios)).mean()))


def whole(folder, names=(*IMAGE_LOGS, *OTHER_LOGS), budget=0.2):
    """Five folds by cluster. Everything is fitted on four, and each vote of the fifth is one trial."""
    tables = {}
    for name in names:
        log = read(folder, name)
        fold = np.array([zlib.crc32(cluster.encode()) % 5 for cluster in log["cluster"]])
        parts = [(log.filter(fold != k), log.filter(fold == k)) for k in range(5)]
        results = [trials(train, test, budget) for train, test in parts]
        clusters = pl.concat(test["cluster"] for _, test in parts)
        for measure in results[0]:
            losses = pl.concat(pl.DataFrame(result[measure]) for result in results)
            row = {"Log": name, **losses.mean().row(0, named=True)}
            row["Ours over the best"] = ratio_to_best(losses.with_columns(clusters))
            tables.setdefault(measure, []).append(row)
            print(measure, row, file=sys.stderr, flush=True)
    for measure, rows in tables.items():
        table = pl.DataFrame(rows)
        print(measure, table, sep="\n")
        for group in (IMAGE_LOGS, OTHER_LOGS):
            means = table.filter(pl.col("Log").is_in(group)).select(pl.col(pl.Float64))
            if len(means):
                rivals = means.drop("Ours").with_columns(best=pl.min_horizontal(pl.all()))
                ratios = (f"{rival.name} {geometric_mean(means['Ours'] / rival):.3f}" for rival in rivals)
                print(f"Ours over each, as a geometric mean of {', '.join(group)}:", "; ".join(ratios))


# Thin logs.


def thinned(rows, rng, budget, explored=0.03, audited=0.05):
    """What an operation would log: votes on the least confident and a random few, and truths on an independent few."""
    review_prob = np.where(least_confident(scores(rows), budget), 1, explored / (1 - budget))
    has_truth, has_vote = rng.random(len(rows)) < audited, rng.random(len(rows)) < review_prob
    truth = pl.when(pl.Series(has_truth)).then("truth")
    return with_votes(rows, has_vote).with_columns(truth, review_prob=review_prob, truth_prob=audited)


def thin_trial(log, seed, budget):
    """The errors on half of a log's clusters, with one vote an item, of plans that were made on the other half."""
    rng = np.random.default_rng(seed)
    rows = log[rng.permutation(len(log))].unique("item", keep="first", maintain_order=True)
    clusters = rows["cluster"].unique(maintain_order=True)
    earlier = rows["cluster"].is_in(clusters.head(len(clusters) // 2).implode())
    train, test = rows.filter(earlier), rows.filter(~earlier)
    ours, recalibrated_scores, _ = deployed(planned(thinned(train, rng, budget), budget).policy, test, budget)
    answers = {
        "Thresholding": thresholded(scores(test), coded(test, "human"), budget),
        "Thresholding on the thin plan's scores": thresholded(recalibrated_scores, coded(test, "human"), budget),
        "Thin plan": ours,
        "Whole plan": deployed(planned(train, budget).policy, test, budget)[0],
    }
    return {name: 100 * np.mean(each != coded(test, "truth")) for name, each in answers.items()}


def thin(folder, names=THIN_LOGS, budget=0.15, draws=8):
    trials = pl.DataFrame(
        {"Log": name, **thin_trial(read(folder, name), seed, budget)} for name in names for seed in range(draws)
    )
    worst = (pl.col("Thin plan") / pl.col("Thresholding")).max().alias("Thin plan's worst draw, over thresholding")
    print(trials.group_by("Log", maintain_order=True).agg(pl.all().mean(), worst))
    for rival in trials.select("^Thresholding.*$"):
        print(f"Thin plan over {rival.name}, as a geometric mean: {geometric_mean(trials['Thin plan'] / rival):.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ct.RunWarning)
    part = {"whole": whole, "thin": thin}[sys.argv[2]]
    with pl.Config(tbl_formatting="MARKDOWN", tbl_cols=-1, fmt_str_lengths=50, tbl_width_chars=200, float_precision=3):
        part(Path(sys.argv[1]), *([sys.argv[3:]] if sys.argv[3:] else []))
