"""Multicalibration beside MCGrad on the census employment log.

    pip install mcgrad
    python benchmarks/multicalibration.py census-employment.parquet

The data is from Ding et al. (2021), as scored and packaged by NannyML. Both methods run at their defaults
on the same rows and features.
"""

import argparse
import itertools
import logging
import time

import numpy as np
import polars as pl
from mcgrad.methods import MCGrad
from sklearn.linear_model import LogisticRegression

import calibrateam as ct

NUMERIC = ["AGEP"]
NOT_FEATURES = ["item", "truth", "year", "score", "period"]
SMALLEST_GROUP = 1000


def ours(train, test, names):
    def features(rows):
        return rows[names].with_columns(pl.exclude(NUMERIC).cast(pl.String).cast(pl.Categorical))

    model = ct.Multicalibration().fit(train["score"], train["truth"], features(train))
    return model.predict_proba(test["score"], features(test))[:, 1]


def mcgrad(train, test, names):
    columns = {
        "categorical_feature_column_names": [name for name in names if name not in NUMERIC],
        "numerical_feature_column_names": NUMERIC,
    }
    model = MCGrad()
    model.fit(train.to_pandas(), "score", "truth", **columns)
    return model.predict(test.to_pandas(), "score", **columns)


def untouched(train, test, names):
    return test["score"].to_numpy()


def groups_of(test, names):
    """The rows of every large enough value of a feature or pair of features. Age goes by decade."""
    table = test.with_columns(pl.col(NUMERIC) // 10).with_row_index("row")
    keys = [*itertools.combinations(names, 1), *itertools.combinations(names, 2)]
    groups = (rows.to_numpy() for key in keys for rows in table.group_by(key).agg("row")["row"])
    return [rows for rows in groups if len(rows) >= SMALLEST_GROUP]


def compare(title, train, test, names):
    y, groups = test["truth"].to_numpy(), groups_of(test, names)
    print(f"\n{title}: {len(train):,} rows to fit, {len(test):,} held out, {len(groups):,} groups")
    print(f"{'':10}{'log loss':>10}{'mean gap':>10}{'worst gap':>11}{'worst smooth ECE':>18}{'CPU seconds':>13}")
    losses = {}
    for method in (untouched, mcgrad, ours):
        start = time.process_time()
        score = method(train, test, names)
        seconds = time.process_time() - start
        losses[method] = -np.log(np.where(y == 1, score, 1 - score).clip(min=1e-15))
        gaps = np.abs([np.mean(y[rows] - score[rows]) for rows in groups])
        smooth = max(ct.metrics.smooth_ece(y[rows], score[rows]) for rows in groups)
        figures = f"{losses[method].mean():10.4f}{gaps.mean():10.4f}{gaps.max():11.4f}{smooth:18.4f}"
        print(f"{method.__name__:10}{figures}{seconds:13.1f}")
    paired = losses[ours] - losses[mcgrad]
    half = 1.96 * paired.std() / np.sqrt(len(paired))
    print(f"Log loss, ours less MCGrad's: {paired.mean():+.4f} +- {half:.4f} (95%)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="the Parquet file")
    logging.disable(logging.WARNING)
    log = pl.read_parquet(parser.parse_args().data)
    names = [name for name in log.columns if name not in NOT_FEATURES]
    reference = log.filter(pl.col("period") == "reference")
    shuffled = reference[np.random.default_rng(0).permutation(len(reference))]
    half = len(shuffled) // 2
    compare("Half of the reference period", shuffled[:half], shuffled[half:], names)
    compare("A small sample", shuffled[:5000], shuffled[half:], names)
    compare("Reference to analysis period", reference, log.filter(pl.col("period") == "analysis"), names)
    # The shipped score has seen every feature and leaves little to repair. This one leaves a lot.
    seen = ["AGEP", "SCHL"]
    weak = LogisticRegression().fit(shuffled[:5000][seen], shuffled[:5000]["truth"])
    shuffled = shuffled.with_columns(score=weak.predict_proba(shuffled[seen])[:, 1])
    compare("A logistic score from age and schooling", shuffled[5000:half], shuffled[half:], names)


if __name__ == "__main__":
    main()
