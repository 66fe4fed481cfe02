"""Keeping text from running as a spreadsheet formula, in a way that can be undone exactly."""

import polars as pl

_SIGN = "[=+\\-@\uff1d\uff0b\uff0d\uff20]"
_AT_START = rf"""'*(?:[\t\r\n\x00]|[\s"]*{_SIGN})"""
_BREAK = r"[;\t\r\n]"
"""Where a spreadsheet that expects another separator starts a new cell."""
_AFTER_BREAK = rf"""'*[ "]*{_SIGN}"""
_NEGATIVE = r"^-(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def guarded(text: pl.Series) -> pl.Series:
    """With an apostrophe before whatever could start a formula, and one more before those that look guarded.

    >>> guarded(pl.Series(["=1+1", "-5", "'=1+1", "it's"])).to_list()
    ["'=1+1", '-5', "''=1+1", "it's"]
    """
    if not text.str.contains(f"^{_AT_START}|{_BREAK}").any():
        return text
    safe = text.str.replace_all(f"({_BREAK})({_AFTER_BREAK})", "${1}'${2}").str.replace(f"^({_AT_START})", "'${1}")
    return text.zip_with(text.str.contains(_NEGATIVE), safe)


def unguarded(text: pl.Series) -> pl.Series:
    """The text that `guarded` was given."""
    if not text.str.contains("'", literal=True).any():
        return text
    return text.str.replace(f"^'({_AT_START})", "${1}").str.replace_all(f"({_BREAK})'({_AFTER_BREAK})", "${1}${2}")
