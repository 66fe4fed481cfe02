"""Strata of items, told apart by what a rule for choosing items could have looked at."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from .._base.arrays import Bools, Floats
from .._base.stored import Stored

UNCERTAINTY, TOP_CLASS, STAKE, FIRST_FEATURE = range(4)
"""The columns of the traits."""


def traits_of(logged: Floats, stake: Floats, features: Floats | None) -> Floats:
    """What a rule for choosing items could have looked at: 1 - confidence, the top class, the stake, the features."""
    return np.column_stack(
        [1 - logged.max(axis=1), logged.argmax(axis=1), stake, *([] if features is None else [features])]
    )


def trait_values(traits: Floats, column: int, level: int | None) -> Floats:
    """A trait or, for a level of it, 1 where an item has that level; rounded as the tree rounds it."""
    values = traits[:, column] if level is None else traits[:, column] == level
    return values.astype(np.float32).astype(np.float64)


class TraitBound(Stored):
    """One side of a cut through one trait."""

    column: int = Field(ge=0)
    level: int | None = Field(ge=0, le=10**6)
    cut: float
    above: bool
    gaps: bool
    """Whether items without a value lie on this side."""

    def holds(self, traits: Floats) -> Bools:
        values = trait_values(traits, self.column, self.level)
        return np.where(np.isnan(values), self.gaps, (values > self.cut) == self.above)


class Stratum(Stored):
    """The items that lie within all the bounds."""

    bounds: tuple[TraitBound, ...] = Field(alias="limits")

    def holds(self, traits: Floats) -> Bools:
        inside = np.ones(len(traits), bool)
        for bound in self.bounds:
            inside &= bound.holds(traits)
        return inside


def outside_strata(strata: Sequence[Stratum], traits: Floats) -> Bools:
    """Whether each item is in none of the strata."""
    return np.asarray(~np.any([np.zeros(len(traits), bool), *(stratum.holds(traits) for stratum in strata)], axis=0))
