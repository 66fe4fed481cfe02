"""Fitting boosted trees with LightGBM, which are kept only if they gain out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from .._base.arrays import Floats, Ints
from .._base.errors import InputError
from .._base.stored import LARGEST
from ._forest import Forest, bounded
from ._significance import is_clear_gain
from ._softmax import sigmoid

_LEAF_ROWS = 20
_LEAST_CHANCE = 0.03


@dataclass(frozen=True)
class BoostingSettings:
    """The size of the trees and of the steps. Boosting stops after `patience` rounds with no gain out of fold."""

    learning_rate: float = 0.3
    leaves: int = 6
    max_rounds: int = 150
    patience: int = 5
    feature_share: float = 1.0
    row_share: float = 1.0
    sure_residual: float | None = None
    """With a value, trees learn from a sample that holds every row with such a residual; see `chance_of_fitting`."""
    final_steps: int = 1
    """The forest that is kept takes this many smaller steps for each one that the folds took."""


QUICK = BoostingSettings()


def boost_logit(
    features: Floats,
    categorical: Sequence[bool],
    outcome: Floats,
    offset: Floats,
    weights: Floats,
    folds: Ints,
    *,
    clusters: Ints | None = None,
    boosting: BoostingSettings = QUICK,
    gain_factors: Sequence[float] = (),
) -> tuple[Forest, Floats]:
    """Boost a correction to the logit `offset`; return the forest and the out-of-fold corrections.

    The folds pick the number of rounds. Unless the out-of-fold gain in log loss is clear of its noise,
    the forest is empty and the corrections are 0. `clusters` (codes from 0) makes that check honest when
    rows repeat an item. A bias that all offsets share is corrected too, and so counts as a gain.
    `gain_factors` multiplies the gain of each feature's splits when a tree chooses among them.
    """
    nothing = Forest.empty(features.shape[1]), np.zeros(len(outcome))
    sizes = np.unique(folds[weights > 0], return_counts=True)[1]
    if features.shape[1] == 0 or sizes.sum() - sizes.max(initial=0) < _LEAF_ROWS:
        return nothing
    lightgbm = _load_lightgbm()
    features = bounded(features)
    # LightGBM's bins and sums depend on the order of rows, so they get one that depends on content alone.
    order = sorted_rows([folds, weights, offset], [outcome, *features.T[::-1]])
    order = order[weights[order] > 0]
    weights = weights / weights[order].mean()
    chance = chance_of_fitting(weights * (outcome - sigmoid(offset)), boosting.sure_residual)
    order = order[np.random.default_rng(0).random(len(order)) < chance[order]]
    fitted_weights = weights[order] / chance[order]
    parameters = _parameters(boosting) | {"feature_contri": list(gain_factors) or [1.0] * features.shape[1]}
    data = lightgbm.Dataset(
        features[order],
        outcome[order],
        weight=fitted_weights,
        init_score=offset[order],
        categorical_feature=np.flatnonzero(categorical).tolist(),
        params=parameters,
    ).construct()

    boosters, masses = {}, {}
    for fold in np.unique(folds):
        held = folds[order] == fold
        boosters[fold] = lightgbm.Booster(parameters, data.subset(np.flatnonzero(~held).tolist()))
        if held.any():
            boosters[fold].add_valid(data.subset(np.flatnonzero(held).tolist()), "held")
            masses[fold] = fitted_weights[held].sum()
    rounds, best = 0, fitted_weights @ logit_loss(outcome[order], offset[order])
    for done in range(1, boosting.max_rounds + 1):
        for booster in boosters.values():
            booster.update()
        loss = sum(mass * boosters[fold].eval_valid()[0][2] for fold, mass in masses.items())
        if loss < best:
            rounds, best = done, loss
        if done - rounds >= boosting.patience:
            break
    if rounds == 0:
        return nothing

    corrections = np.zeros(len(outcome))
    for fold, booster in boosters.items():
        rows = folds == fold
        corrections[rows] = forest_of(booster.dump_model(rounds)).predict(features[rows])
    gains = logit_loss(outcome, offset) - logit_loss(outcome, offset + corrections)
    if not is_clear_gain(gains, weights, clusters):
        return nothing
    final = lightgbm.Booster(parameters | {"learning_rate": boosting.learning_rate / boosting.final_steps}, data)
    for _ in range(rounds * boosting.final_steps):
        final.update()
    return forest_of(final.dump_model()), corrections


def sorted_rows(keys: Sequence[Floats | Ints], tie_breaks: Sequence[Floats]) -> Ints:
    """The order of rows by each key and then each tie-break. Only rows that tie in the last key are sorted twice."""
    order = np.lexsort(keys[::-1])
    as_next = keys[-1][order[1:]] == keys[-1][order[:-1]]
    tied = np.append(as_next, False) | np.append(False, as_next)
    order[tied] = order[tied][np.lexsort([key[order[tied]] for key in [*keys, *tie_breaks][::-1]])]
    return order


def chance_of_fitting(residual: Floats, sure_residual: float | None) -> Floats:
    """|residual| / sure_residual, held between `_LEAST_CHANCE` and 1. A row that is drawn weighs 1 / its chance.

    A split rests on sums of residuals, to which the many rows that the offset already gets right add little. Chances
    in proportion to the residuals estimate those sums best for the size of the sample (Ibragimov and Gusev 2019).
    """
    if sure_residual is None:
        return np.ones(len(residual))
    return np.asarray((np.abs(residual) / sure_residual).clip(_LEAST_CHANCE, 1))


def logit_loss(outcome: Floats, logits: Floats) -> Floats:
    """Each row's log loss."""
    return np.asarray(np.logaddexp(0, logits) - outcome * logits)


def forest_of(dump: dict[str, Any]) -> Forest:
    """Convert the result of LightGBM's `Booster.dump_model()`, for a model with one output."""
    parts: dict[str, list[float]] = {name: [] for name in Forest.model_fields if name != "n_features"}
    for tree in dump["tree_info"]:
        parts["n_leaves"].append(_flatten(tree["tree_structure"], 0, parts))
    return Forest.model_validate({"n_features": dump["max_feature_idx"] + 1, **parts})


def _flatten(node: dict[str, Any], start: int, parts: dict[str, list[float]]) -> int:
    """Append a branch whose leaves are numbered from `start`; return the number after its last leaf."""
    if "leaf_value" in node:
        parts["value"].append(node["leaf_value"])
        return start + 1
    stop = _flatten(node["left_child"], start, parts)
    threshold, gap_left = 0.0, False
    if node["decision_type"] == "==":
        levels = [int(level) for level in str(node["threshold"]).split("||")]
        parts["level"] += levels
        parts["level_split"] += [len(parts["feature"])] * len(levels)
    else:
        threshold = min(max(node["threshold"], -LARGEST), LARGEST)
        # Where training saw no gap, LightGBM reads one as zero.
        gap_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
    parts["feature"].append(node["split_feature"])
    parts["threshold"].append(threshold)
    parts["gap_left"].append(int(gap_left))
    parts["left_start"].append(start)
    parts["left_stop"].append(stop)
    return _flatten(node["right_child"], stop, parts)


def _parameters(boosting: BoostingSettings) -> dict[str, Any]:
    return {
        "objective": "cross_entropy",
        "learning_rate": boosting.learning_rate,
        "num_leaves": boosting.leaves,
        "feature_fraction_bynode": boosting.feature_share,
        "bagging_fraction": boosting.row_share,
        "bagging_freq": 1,
        "lambda_l2": 10.0,
        # Where the offset is nearly certain the curvature vanishes, and a full Newton step would overshoot.
        "max_delta_step": 3.0,
        "min_sum_hessian_in_leaf": 1e-9,
        "min_data_in_leaf": _LEAF_ROWS,
        "min_data_per_group": _LEAF_ROWS,
        "feature_pre_filter": False,
        "num_threads": 1,
        "deterministic": True,
        "force_row_wise": True,
        "seed": 0,
        "verbosity": -1,
    }


def _load_lightgbm() -> ModuleType:
    """Only a log with features needs it, so only such a log should fail where it cannot load."""
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            "Learning from features needs LightGBM, which could not load its OpenMP library. Install it: "
            "`apt-get install libgomp1` on Debian and Ubuntu, `dnf install libgomp` on Fedora, "
            f"`brew install libomp` on macOS, the Visual C++ Redistributable on Windows. ({error})"
        ) from error
    return lightgbm
