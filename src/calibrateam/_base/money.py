"""Sums of money as people write them, and as reports show them."""

import re
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Self

from .words import amount

_SIGNS = {"usd": "$", "eur": "€", "gbp": "£"}
_WRITTEN = re.compile(
    r"(?P<sign>[$€£]?)\s*(?P<sum>-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?P<code>usd|eur|gbp)?"
    r"(?:\s*(?:/|per)\s*(?P<count>[1-9]\d*)?\s*(?P<unit>[km])?(?<![/r\s]))?",
    re.IGNORECASE,
)


def read_money(text: str) -> tuple[float, str] | None:
    """The sum for one call, and the sign of its currency. None where the text is something else.

    >>> read_money("$0.02"), read_money("2.5usd/1k"), read_money("15 per 1M"), read_money("3/200"), read_money("3/")
    ((0.02, '$'), (0.0025, '$'), (1.5e-05, ''), (0.015, ''), None)
    """
    if (match := _WRITTEN.fullmatch(text.strip())) is None:
        return None
    calls = int(match["count"] or 1) * {"": 1, "k": 10**3, "m": 10**6}[(match["unit"] or "").lower()]
    return float(match["sum"]) / calls, match["sign"] or _SIGNS.get((match["code"] or "").lower(), "")


@dataclass(frozen=True)
class Money:
    """Shows sums for one item as those for so many, so that small prices can be read."""

    sign: str
    per: int

    @classmethod
    def fitting(cls, typical: float, sign: str) -> Self:
        return cls(
            sign, 1 if typical >= (0.1 if sign else 0.001) or typical <= 0 else 1000 if typical >= 1e-5 else 10**6
        )

    def __call__(self, for_one: float) -> str:
        return "-" * (for_one < 0) + self.sign + amount(abs(for_one) * self.per)

    @property
    def unit(self) -> str:
        return "per item" if self.per == 1 else f"per {self.per:,} items"

    def in_full(self, for_one: float) -> str:
        """
        >>> Money.fitting(0.00047, "$").in_full(0.00047)
        '$0.470 per 1,000 items'
        """
        return f"{self(for_one)} {self.unit}"

    def spent(self, for_one: float) -> str:
        """Without a currency, a bare number would not read as money."""
        return "a spend of " * (not self.sign) + self.in_full(for_one)

    def as_option(self, for_one: float) -> str:
        """Rounded up to two digits, so that a limit still allows the sum.

        >>> Money("", 1000).as_option(0.000204), Money("", 1).as_option(0.2)
        ('0.21/1k', '0.2')
        """
        rounded = Context(prec=2, rounding=ROUND_CEILING).create_decimal(f"{for_one * self.per:.9g}")
        return f"{float(rounded):.10g}" + {1: "", 1000: "/1k", 10**6: "/1M"}[self.per]
