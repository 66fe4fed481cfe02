"""Cells of any type as text, and nested ones back from it."""

import json
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

SPACE = (
    " \t\n\r\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff\u200b\u200e\u200f\u2060"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
)
"""What is trimmed from both ends of a cell or a header: whatever cannot be seen there."""

EMPTY_WORDS = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n"]
"""How programs write a missing number or time. Among labels these are words like any other."""


def clean(cell: str | None) -> str:
    """One cell as `as_text` would have it, but "" where empty."""
    return unicodedata.normalize("NFC", (cell or "").strip(SPACE))


def is_plain(dtype: pl.DataType) -> bool:
    """Whether a cell of this type is one number, word or time."""
    return not (dtype.is_nested() or dtype in (pl.Object, pl.Binary))


def as_text(values: pl.Series) -> pl.Series:
    """Plain cells as trimmed text, null where empty. An accent reads alike however it was composed."""
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if values.dtype == pl.Duration:
        return values.dt.to_string("iso")
    text = values.cast(pl.String)
    if values.dtype.is_numeric():
        return text
    is_ascii = text.str.len_bytes().equals(text.str.len_chars())
    text = text.str.strip_chars() if is_ascii else text.str.strip_chars(SPACE).str.normalize("NFC")
    return text.replace("", None) if text.str.len_bytes().min() == 0 else text


def as_cell(value: object) -> str | None:
    """A Python value as the text of a cell."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if value is None or (isinstance(value, float | np.floating) and value != value):
        return None
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, trim="-")
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Mapping | list | tuple | np.ndarray):
        return json.dumps(value, default=_plain, skipkeys=True)
    return as_cell(str(value))


def _plain(value: Any) -> object:
    for method in ("tolist", "model_dump"):
        if hasattr(value, method):
            return getattr(value, method)()
    return dict(value) if isinstance(value, Mapping) else str(value)


def nested(cell: Any) -> Any:
    """The value of a cell that may hold JSON text; None if that text is no JSON."""
    try:
        return json.loads(cell) if isinstance(cell, str) else cell
    except (ValueError, RecursionError):
        return None
