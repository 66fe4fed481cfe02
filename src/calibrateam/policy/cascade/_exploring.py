"""Exploring and auditing while a cascade runs, so that it leaves a log on which the next one can be planned.

Each item draws one lot from its id. Below `explore` it is put to every source, and below `audit` it needs a truth. A
source's chance is 1 where the cascade asks it of its own accord, and `explore` elsewhere. As the lot is shared, the
chance of having several answers and the truth is the least of their chances, and not the product.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Bools, Floats
from ...data import CascadeLog
from .._budget import draws_from_ids
from ._cascade import PERSON, CascadeStep
from ._deciding import calls_in, own_path, step_within
from ._file import CascadeFile


def lots_of(log: CascadeLog) -> Floats:
    return draws_from_ids(log.log.items.names(np.arange(len(log))), "explore")


@dataclass(frozen=True)
class Explored:
    step: CascadeStep
    chances: Floats
    """(sources, items). An item's are final once it is no longer to be asked about."""
    unasked: Bools
    """The items that came with an answer which neither the cascade nor the lot had asked for."""


def explored(policy: CascadeFile, log: CascadeLog, explore: float) -> Explored:
    """An explored item first follows the cascade's own path, and then goes to the other sources."""
    sources, lucky = policy.cascade.sources, lots_of(log) < explore
    stepped, (own, shown) = step_within(policy, log, None), own_path(policy, log)
    if not sources:
        return Explored(stepped, np.zeros((0, len(log))), np.zeros(len(log), bool))
    logged, places = calls_in(log, sources) > 0, np.arange(len(sources))[:, None]
    left_over = np.where(logged.all(axis=0), MISSING, logged.argmin(axis=0))
    source = np.where(lucky, np.where(own.source == MISSING, left_over, own.source), stepped.source)
    chosen = (shown > 0) | (own.source == places)
    extra = (logged | (source == places)) & ~chosen & ~lucky
    always_run = (logged.all(axis=1) & extra.any(axis=1))[:, None]
    chances = np.where(chosen | extra | always_run, 1, explore)
    return Explored(stepped._replace(source=source), chances, (extra & logged & ~always_run).any(axis=0))


def chance_columns(policy: CascadeFile, chances: Floats) -> list[pl.Series]:
    names = ("review" if source.name == PERSON else source.name for source in policy.cascade.sources)
    return [pl.Series(f"{name}_prob", chance) for name, chance in zip(names, chances, strict=True)]


def audit_columns(log: CascadeLog, audit: float) -> list[pl.Series]:
    return [pl.Series("audit", lots_of(log) < audit), pl.Series("truth_prob", np.full(len(log), audit))]
