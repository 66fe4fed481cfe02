"""The model and simulated experts of the HAM10000 experiment: our stand-ins, or the user's own score tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .._base.arrays import MISSING, Floats, Ints
from .._base.errors import InputError, listing, quote
from .._base.words import counted, joined
from ..data import ReviewLog, TableLike, Wanted, find_column, read_log, read_table
from ..stats._folds import assign_folds
from ._sweep import truth_of

EXPERTS = {
    "image": "Image",
    "weaker-image": "Weaker Image",
    "image-and-metadata": "Image and Meta-Data",
    "metadata-only": "Meta-Data Only",
}
WITHOUT_METADATA = "Image and Meta-Data, less the metadata"
_PARTS = {"train": 0, "calibration": 1, "test": 2}
TRAIN, CALIBRATION, TEST = _PARTS.values()


@dataclass(frozen=True)
class HamExperts:
    """One run's predictors, with a row for each image, and each image's part of the split."""

    model: Floats
    experts: dict[str, Floats]
    truth: Ints
    part: Ints


def stand_ins(images: pl.DataFrame, seed: int) -> HamExperts:
    """Split 60/20/20 by lesion, and fit the experts on the first part."""
    images = images.sort("item")
    model, truth = images.select("^p_.*$").to_numpy(), truth_of(images)
    part = np.array([TRAIN, TRAIN, TRAIN, CALIBRATION, TEST])[
        assign_folds(images["lesion"].rank("dense").to_numpy(), 5, seed)
    ]
    metadata = np.column_stack([images["age"].to_numpy(), images.select("sex", "localization").to_dummies().to_numpy()])

    def expert(classifier: Any, *features: Floats) -> Floats:
        inputs, probs = np.column_stack(features), np.zeros(model.shape)
        fitted = make_pipeline(SimpleImputer(), StandardScaler(), classifier)
        fitted.fit(inputs[part == TRAIN], truth[part == TRAIN])
        probs[:, fitted.classes_] = fitted.predict_proba(inputs)
        return probs

    network = MLPClassifier((64,), early_stopping=True, random_state=seed % 2**32)
    experts = {
        EXPERTS["image"]: model,
        EXPERTS["weaker-image"]: expert(network, images.select("^pixel.*$").to_numpy()),
        EXPERTS["image-and-metadata"]: expert(LogisticRegression(max_iter=2000), np.log(model), metadata),
        EXPERTS["metadata-only"]: expert(LogisticRegression(max_iter=2000), metadata),
        WITHOUT_METADATA: expert(LogisticRegression(max_iter=2000), np.log(model)),
    }
    return HamExperts(model, experts, truth, part)


@dataclass(frozen=True)
class OwnScores:
    """A user's tables, lined up by item."""

    model: Floats
    experts: dict[str, Floats]
    truth: Ints
    lesions: Ints
    part: Ints | None
    notes: list[str]

    def cast(self, seed: int) -> HamExperts:
        part = CALIBRATION + assign_folds(self.lesions, 2, seed) if self.part is None else self.part
        return HamExperts(self.model, self.experts, self.truth, part)


def read_own_scores(tables: Mapping[str, TableLike]) -> OwnScores:
    """Each table has `item` and scores. The model's also has `truth`, and may have `lesion` and `split`."""
    roles = ["model", *EXPERTS]
    if unknown := [role for role in tables if role not in roles]:
        raise InputError(f"No score table has the role {listing(unknown)}. Choose from {listing(roles)}.")
    if lacking := [role for role in roles if role not in tables]:
        raise InputError(f"Give all five score tables. Add {joined([f'--scores {role}=FILE' for role in lacking])}.")
    table = read_table(tables["model"], "the model's scores")
    lesion, split = find_column(table, "lesion"), find_column(table, "split")
    log = read_log(table, Wanted(cluster=lesion, others=[split] if split else []))
    part = _parts(log, split) if split else None
    used = np.flatnonzero(np.ones(len(log), bool) if part is None else part != TRAIN)
    if (unlabelled := used[log.truth[used] == MISSING]).size:
        raise table.error("the item has no truth. Give it in a column truth.", None, log.items.first_row[unlabelled[0]])
    if len(np.unique(log.clusters[used])) < 2:
        raise table.error("there is only one lesion, which cannot be split. Give more.")
    notes = [
        f"Your own scores on {counted(len(used), 'held-out image')}, with the model's from {table.name}.",
        "The split is the table's own, so runs differ only in their votes."
        if split
        else "There is no column split, so all images are taken as held out, and each run halves them by lesion.",
        *([] if lesion else ["There is no column lesion, so each image was taken as a lesion of its own."]),
        *(f"In {table.name}: {note}" for note in log.notes),
    ]
    ids = _ids(log).gather(used)
    experts = {name: _expert(tables[role], role, log, ids, notes) for role, name in EXPERTS.items()}
    held_out = None if part is None else part[used]
    return OwnScores(log.probs[used], experts, log.truth[used], log.clusters[used], held_out, notes)


def _ids(log: ReviewLog) -> pl.Series:
    if log.items.column is None:
        raise log.items.table.error("there is no column item, by which the five tables are lined up. Add it.")
    return log.items.names(np.arange(len(log)))


def _parts(log: ReviewLog, column: str) -> Ints:
    names, codes = log.items.levels(column)
    # An empty cell's code, -1, picks the last entry.
    part = np.array([*(_PARTS.get(name.casefold(), MISSING) for name in names), MISSING])[codes]
    if (part == MISSING).any():
        raise log.items.error(f"write {joined(list(_PARTS), 'or')} here.", column, int(part.argmin()))
    for name in ("calibration", "test"):
        if _PARTS[name] not in part:
            raise log.items.table.error(f"no row is in the {name} part. Put some there, or drop the column.", column)
    first = np.unique(log.clusters, return_index=True)[1]
    if (torn := part != part[first][np.unique(log.clusters, return_inverse=True)[1]]).any():
        problem = "this image's lesion is in another part too. Keep each lesion in one part, or drop the column lesion."
        raise log.items.error(problem, column, int(torn.argmax()))
    return part


def _expert(source: TableLike, role: str, model: ReviewLog, ids: pl.Series, notes: list[str]) -> Floats:
    table = read_table(source, f"the scores of {role}")
    log = read_log(table, Wanted(), model.vocabulary, with_truth=False)
    own = _ids(log)
    rows = ids.replace_strict(own, np.arange(len(own)), default=MISSING, return_dtype=pl.Int64).to_numpy()
    if (absent := np.flatnonzero(rows == MISSING)).size:
        raise table.error(
            f"it lacks {counted(len(absent), 'item')} of the model's table, such as {quote(ids[int(absent[0])])}. "
            "Score every calibration and test image in all five tables."
        )
    notes += [f"In {table.name}: {note}" for note in log.notes]
    return np.asarray(log.probs[rows])
