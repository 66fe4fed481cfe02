"""The door of a cascade's prices, which may be written as money."""

import re
from collections.abc import Mapping
from typing import Any

from ..._base.errors import InputError, listing, quote
from ..._base.money import read_money

_MISWRITTEN = re.compile(r"[$€£].*|[\d.,]*([\s/].*|usd.*|eur.*|gbp.*|_cost)?|.*sh\.\d+(/.*)?", re.IGNORECASE)
"""A sum that could not be read, and so is no column's name. A shell puts its own name in the place of $0."""


class Currency:
    """Turns written sums into numbers, and remembers the one currency that they name."""

    def __init__(self) -> None:
        self.sign = ""

    def number(self, value: Any) -> Any:
        """Anything but money in words is returned as it is: a number, or the name of a column."""
        if not isinstance(value, str) or (found := read_money(value)) is None:
            return value
        if len(signs := {self.sign, found[1]} - {""}) > 1:
            raise InputError(f"The prices are in both {listing(sorted(signs))}. Give them all in one currency.")
        self.sign = self.sign or found[1]
        return found[0]

    def prices(self, prices: Mapping[str, float | str] | None) -> Mapping[str, float | str] | None:
        if not isinstance(prices, Mapping):
            return prices
        read = {name: self.number(price) for name, price in prices.items()}
        for name, price in read.items():
            if isinstance(price, str) and _MISWRITTEN.fullmatch(price):
                raise InputError(
                    f"The price of {quote(name)} is {quote(price)}. Write that of one call, as in 0.002 or 0.002usd; "
                    "that of many, as in 2/1k; or the name of a column. In a shell, $ needs single quotes."
                )
        return read
