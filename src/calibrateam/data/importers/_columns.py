"""What the importers share: reading a nested cell, and writing the columns of a log."""

import ast
import re
import warnings
from collections.abc import Sequence
from typing import Any

import polars as pl

from ..._base.arrays import Floats, Ints
from .._cells import nested
from ..formats import _limits


def parsed(cell: Any) -> Any:
    """A nested cell, JSON text, or the Python notation that pandas puts in a CSV file."""
    value = nested(cell)
    if value is not None or not isinstance(cell, str) or len(cell) > _limits.MB:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(re.sub(r"np\.float\d+\(|(?<=\})\s+(?=\{)", _as_literal, cell.strip()))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def _as_literal(numpy_notation: re.Match[str]) -> str:
    return "(" if numpy_notation[0].endswith("(") else ","


def distribution_columns(classes: Sequence[str], probs: Floats) -> dict[str, pl.Series]:
    return {f"p_{name}": pl.Series(probs[:, index], nan_to_null=True) for index, name in enumerate(classes)}


def top_columns(classes: Sequence[str], top: Ints, confidence: Floats) -> dict[str, pl.Series]:
    predictions = pl.Series(list(classes), dtype=pl.String).gather(top)
    return {"prediction": predictions, "confidence": pl.Series(confidence, nan_to_null=True)}
