import json

import pandas as pd
import polars as pl

from calibrateam.data import Wanted, load_table, read_log, read_table
from calibrateam.data.importers._outputs import expand_scores


def written(tmp_path, records, name="export.json"):
    text = "\n".join(map(json.dumps, records)) if name.endswith("l") else json.dumps(records, indent=1)
    (tmp_path / name).write_text(text)
    return tmp_path / name


def from_json(tmp_path, records, name="export.json"):
    return read_table(written(tmp_path, records, name), "the log")


def scores_of(cells, labels=(), question=None):
    return expand_scores(read_table(pd.DataFrame({"out": cells}), "the log"), labels, question)


def log_of(source, **columns):
    wanted = Wanted(columns)
    return read_log(load_table(source, "the log", wanted), wanted)


def noted(log):
    return " ".join(log.notes)


def said(log, votes=None):
    """Each vote's item and class."""
    votes, ids = log.votes if votes is None else votes, log.items.names(range(len(log)))
    return sorted((ids[int(item)], log.classes[label]) for item, label in zip(votes.item, votes.label, strict=True))


def truths(log):
    return [log.classes[label] if label >= 0 else None for label in log.truth]


def texts(table, *columns):
    return list(zip(*map(table.text, columns), strict=True))


def as_dataset(path, records, **class_names):
    """Parquet as Hugging Face's datasets writes it, with the names of each ClassLabel column in the metadata."""
    features = {column: {"names": names, "_type": "ClassLabel"} for column, names in class_names.items()}
    pl.DataFrame(records).write_parquet(path, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    return path
