"""What a cell holds: text, a nested value, or a number or time in any of the ways that people write them."""

import json
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from .._base.arrays import Floats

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


def floats_of(values: pl.Series) -> Floats:
    return np.asarray(values.to_numpy(), np.float64)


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


_CURRENCY = "[$€£¥₹]"
_POINT_OPEN = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_COMMA_OPEN = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"
_GROUPED = r"[1-9][0-9]{0,2}(?:G[0-9]{3})+"
_INDIAN = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"


def _pattern(decimal: str, *groupings: str) -> str:
    whole = "|".join(["[0-9]+", _GROUPED.replace("G", "[ '\u2019]"), *groupings])
    return rf"^[+-]?(?:(?:{whole})(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:e[+-]?[0-9]+)?$"


_WITH_POINT = _pattern(r"\.", _GROUPED.replace("G", ","), _INDIAN)
_WITH_COMMA = _pattern(",", _GROUPED.replace("G", r"\."))


def number_readings(text: pl.Series) -> pl.DataFrame:
    """Each cell's value if the decimal mark is a `point` and if it is a `comma`, null where it cannot be.

    Also whether it is `empty`, its `currency` sign, and its `mark` if that could be of either kind.

    >>> number_readings(pl.Series(["87%", "0,5", "1,234"])).select("point", "comma").rows()
    [(0.87, 0.87), (None, 0.5), (1234.0, 1.234)]
    """
    if text.str.contains(_POINT_OPEN).all(ignore_nulls=False):  # Logits rounded to three places are common.
        point = text.cast(pl.Float64)
        known = {"empty": pl.lit(False), "currency": pl.lit(None, pl.String), "mark": pl.lit(".")}
        return pl.DataFrame({"point": point, "comma": (1000 * point).round()}).with_columns(**known)
    cell, body = pl.col("cell"), pl.col("body")
    # A superscript would otherwise become a digit: 10² is not 102.
    plain = pl.col("cell").str.replace_all(r"\p{No}", "?").str.normalize("NFKC").str.replace_all("\u2212", "-")
    bare = (
        cell.str.replace(rf"^([+-]?){_CURRENCY} ?|^(.*?) ?(?:{_CURRENCY}|%)$", "${1}${2}")
        .str.replace(rf"^\({_CURRENCY}?([0-9][^()]*)\)$", "-${1}")
        .replace({"true": "1", "false": "0"})
    )

    def value(pattern: str, digits: pl.Expr) -> pl.Expr:
        # Shifting the exponent gives exactly the float that 0.87 gives, which dividing by 100 may not.
        shifted = (digits + "e-2").cast(pl.Float64, strict=False).fill_null(digits.cast(pl.Float64, strict=False) / 100)
        number = pl.when(cell.str.ends_with("%")).then(shifted).otherwise(digits.cast(pl.Float64, strict=False))
        return pl.when(body.str.contains(pattern) | body.str.contains("^[+-]?(?:inf|infinity|nan)$")).then(number)

    distinct = (
        pl.DataFrame({"text": text.unique()})
        .with_columns(cell="text")
        .with_columns(plain.str.strip_chars().str.to_lowercase())
        .with_columns(body=bare)
        .select(
            "text",
            point=value(_WITH_POINT, body.str.replace_all("[, '\u2019]", "")),
            comma=value(_WITH_COMMA, body.str.replace_all("[. '\u2019]", "").str.replace(",", ".", literal=True)),
            empty=cell.is_null() | cell.is_in(EMPTY_WORDS),
            currency=cell.str.extract(_CURRENCY, 0),
            mark=pl.when(body.str.contains(_POINT_OPEN))
            .then(pl.lit("."))
            .when(body.str.contains(_COMMA_OPEN))
            .then(pl.lit(",")),
        )
    )
    cells = pl.DataFrame({"text": text}).join(distinct, on="text", how="left", maintain_order="left", nulls_equal=True)
    return cells.drop("text")


def sure_values(text: pl.Series) -> pl.Series:
    """Quickly, the cells that are bare numbers with one reading, such as 0.5 and 0,5; null for the rest."""
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() > text.null_count():
        text = text.str.replace(",", ".", literal=True)
        values = text.cast(pl.Float64, strict=False)
    size = values.abs()
    if not (size >= 1).any():
        return values
    near = ((size >= 1) & (size < 1000) & (text.str.len_bytes().is_between(5, 8))).arg_true()
    open_ = near.filter(text.gather(near).str.contains(_POINT_OPEN))
    return values.scatter(open_, None) if len(open_) else values


def habits(text: pl.Series) -> set[str]:
    """The decimal marks that cells use beyond doubt, their currency signs, and "words" if any is no number."""
    sure = sure_values(text).is_not_null()
    found = {mark for mark in ".," if (sure & text.str.contains(mark, literal=True)).any()}
    rest = text.filter(~sure).drop_nulls()
    rest = rest.filter(~rest.str.contains(f"{_POINT_OPEN}|{_COMMA_OPEN}"))
    if rest.is_empty():
        return found
    wordy = rest.str.contains(r"[\p{L}--[eE]]")
    if not rest.filter(wordy).str.strip_chars().str.to_lowercase().is_in(EMPTY_WORDS).all():
        found.add("words")
    rest = rest.filter(~wordy)
    if rest.is_empty():
        return found
    cells = number_readings(rest.unique())
    point, comma = cells["point"].is_not_null(), cells["comma"].is_not_null()
    signs = {".": point & ~comma, ",": comma & ~point, "words": ~(point | comma | cells["empty"])}
    return found | {sign for sign, seen in signs.items() if seen.any()} | set(cells["currency"].drop_nulls().unique())


def currencies(found: set[str]) -> list[str]:
    return sorted(found - {".", ",", "words"})


def decimal_mark(mark: str, column: set[str], columns: list[set[str]], separator: str | None) -> str | None:
    """The decimal mark under which to read a cell such as 1,250 or 1.250, or None where nothing settles it.

    The `habits` of the cell's own column decide, and failing that those of the file's other columns of numbers.
    """
    marks = column & {".", ","}
    if mark == "." and separator is None and "," in marks:
        return None  # Among cells of text, this one may have been a true number in a workbook or JSON.
    if not marks:
        if mark == "." and separator in (None, ","):
            return "."
        marks = {sign for other in columns if "words" not in other for sign in other & {".", ","}}
    if not marks and mark == "." and separator != ";":
        return "."
    return marks.pop() if len(marks) == 1 else None


ORDERS = ("dmy", "mdy", "ymd")
"""The ways to read a date in figures that does not start with a whole year."""

_MONTHS = ["january", "february", "march", "april", "may", "june"]
_MONTHS += ["july", "august", "september", "october", "november", "december"]
_MONTH_NUMBERS = {"sept": 9} | {name[:size]: index + 1 for index, name in enumerate(_MONTHS) for size in (3, None)}
_ZONE_HOURS = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_PLAIN_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,6})?$"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
_CLOCK = (
    r"^(?<date>.+?)(?:t|_|,? +(?:at )?)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)? ?(?:(?<half>[ap])\.?m\.?)? ?(?<zone>[a-z]{1,4})? ?"
    r"(?:(?<sign>[+-])(?<hours>[0-9]{1,2}):?(?<minutes>[0-9]{2})?)?(?: utc| \([a-z ]+\)|\[[a-z_/]+\])?"
    r"(?<year> [0-9]{4})?$"
)
_COMPACT_CLOCK = r"^([0-9]{8})[t_ -]?([0-9]{2})([0-9]{2})([0-9]{2})(z|[+-][0-9]{4})?$"
_NAMED = (
    r"^(?<y>[0-9]{4}) ?[-/.年년] ?(?<m>[0-9]{1,2}|[a-z]{3,9}) ?[-/.月월] ?(?<d>[0-9]{1,2})[日일.]?$",
    r"^(?<y>[0-9]{4})(?<m>[0-9]{2})(?<d>[0-9]{2})$",
    r"^(?<d>[0-9]{1,2})(?:st|nd|rd|th|\.)?[-/ ]?(?<m>[a-z]{3,9})\.?,?[-/ ]?(?<y>[0-9]{4}|[0-9]{2})$",
    r"^(?<m>[a-z]{3,9})\.?[-/ ]+(?<d>[0-9]{1,2})(?:st|nd|rd|th)?,?[-/ ]+(?<y>[0-9]{4}|[0-9]{2})$",
    r"^(?<y>[0-9]{4})[-/](?<m>[0-9]{2})(?<d>)$",
    r"^(?<m>[a-z]{3,9}|[0-9]{1,2})[-/ ](?<y>[0-9]{4})(?<d>)$",
)
_FIGURES = r"^(?<a>[0-9]{1,2})[-/.] ?(?<b>[0-9]{1,2})[-/.] ?(?<c>[0-9]{4}|[0-9]{2})$"
_DASHED_PAIRS = "^[0-9]{2}-[0-9]{2}-[0-9]{2}$"


def _whole(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int64, strict=False)


def _day(y: pl.Expr, m: pl.Expr, d: pl.Expr) -> pl.Expr:
    year = pl.when(y.str.len_bytes() == 4).then(_whole(y)).otherwise((_whole(y) + 31) % 100 + 1969)
    month = _whole(m).fill_null(m.replace_strict(_MONTH_NUMBERS, default=None, return_dtype=pl.Int64))
    iso = pl.concat_str(year, month, d.replace("", "1"), separator="-")
    return iso.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us"))


def time_readings(text: pl.Series) -> pl.DataFrame:
    """Each cell's time under each of the ORDERS, null where it cannot be, and whether it is `empty`.

    A time with a zone is moved to UTC.
    """
    if text.str.contains(_PLAIN_ISO).all():
        times = text.str.replace("T", " ").str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        return pl.DataFrame(dict.fromkeys(ORDERS, times) | {"empty": text.is_null()})
    cell, col = pl.col("cell"), pl.col
    tidy = cell.str.normalize("NFKC").str.strip_chars().str.to_lowercase().str.replace(_WEEKDAY, "")
    parts = (
        pl.DataFrame({"cell": text})
        .with_columns(tidy.str.replace(_COMPACT_CLOCK, "${1} ${2}:${3}:${4}${5}"))
        .with_columns(clock=cell.str.extract_groups(_CLOCK))
        .unnest("clock")
        .with_columns(date=col("date").fill_null(cell) + col("year").fill_null(""))
    )
    hour, minute, second = (_whole(col(name)).fill_null(0) for name in ("hour", "minute", "second"))
    valid = (minute < 60) & (second <= 60) & (hour <= pl.when(col("half").is_null()).then(23).otherwise(12))
    hour = pl.when(col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (col("half") == "p"))
    offset = (60 * _whole(col("hours")) + _whole(col("minutes")).fill_null(0)) * _whole(col("sign") + "1")
    zone = 60 * col("zone").fill_null("z").replace_strict(_ZONE_HOURS, default=None, return_dtype=pl.Int64)
    micro = _whole(col("fraction").str.slice(0, 6).str.pad_end(6, "0")).fill_null(0)
    micro += 1_000_000 * (60 * (60 * hour + minute - offset.fill_null(zone)) + second)
    parts = parts.select("date", clock=pl.when(valid).then(micro), empty=cell.is_null() | cell.is_in(EMPTY_WORDS))

    days = parts.select(col("date").unique())
    named = [col("date").str.extract_groups(pattern).struct for pattern in _NAMED]
    sure = pl.coalesce(_day(*(groups.field(name) for name in "ymd")) for groups in named)
    a, b, c = (col("date").str.extract_groups(_FIGURES).struct.field(name) for name in "abc")
    days = days.with_columns(
        dmy=sure.fill_null(_day(c, b, a)),
        mdy=sure.fill_null(_day(c, a, b)),
        ymd=sure.fill_null(pl.when(col("date").str.contains(_DASHED_PAIRS)).then(_day(a, b, c))),
    )
    joined = parts.join(days, on="date", how="left", maintain_order="left")
    return joined.select(*(col(order) + col("clock").cast(pl.Duration("us")) for order in ORDERS), "empty")


def orders_ruled_out(text: pl.Series) -> set[str]:
    """The ORDERS under which some date would be no date."""
    figures = text.filter(text.str.contains(r"(?:^|\s)\d{1,2}[-/.] ?\d{1,2}[-/.]")).unique()
    cells = time_readings(figures).filter(pl.any_horizontal(pl.col(ORDERS).is_not_null()))
    return {order for order in ORDERS if cells[order].null_count()}


def times_from_numbers(values: pl.Series) -> pl.Series:
    """Times that are written as numbers; null for a number that is none.

    The ranges of spreadsheet days, of figures such as 20240131 and of Unix times in any unit do not overlap.
    """
    x = pl.col("x")
    micro = pl.coalesce(
        pl.when(x.is_between(20_000, 80_000)).then(((x - 25_569) * 86_400_000).round() * 1000),
        *(pl.when(x.is_between(1e8 * n, 1e10 * n)).then((x * 1e6 / n).round()) for n in (1, 1e3, 1e6, 1e9)),
    )
    figures = pl.when((x == x.round()) & (x.is_between(19e6, 22e6) | x.is_between(19e12, 22e12))).then(_whole(x))
    frame = pl.DataFrame({"x": values}).select(unix=_whole(micro).cast(pl.Datetime("us")), figures=figures)
    return frame["unix"].fill_null(time_readings(frame["figures"].cast(pl.String))["dmy"])
