"""Votes that were cast beside earlier versions of the model. They teach the reviewer model, and nothing else."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.votes import Votes
from ._prior import Prior


@dataclass(frozen=True)
class EarlierVotes:
    """Votes whose truth is known. Every array has a row for each vote."""

    probs: Floats
    """The item's scores, recalibrated as suits its own version of the model."""
    y: Ints
    label: Ints
    reviewer: Ints
    weights: Floats
    clusters: Ints
    """In the codes of the current items' clusters; MISSING for one that they do not have."""

    def __getitem__(self, rows: Bools) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def apart_from(self, clusters: Ints) -> Self:
        return self[~np.isin(self.clusters, clusters)]

    def folds(self, clusters: Ints, folds: Ints) -> Ints:
        """The fold of each vote's cluster among the current items; MISSING where it is in none."""
        fold_of = np.full(max(clusters.max(), self.clusters.max(initial=0)) + 2, MISSING)
        fold_of[clusters] = folds
        return fold_of[self.clusters]

    def after(self, prior: Prior, y: Ints, votes: Votes, weights: Floats) -> tuple[Prior, Ints, Votes, Floats]:
        """The current items and votes, with these following them. `weights` are by vote."""
        logged, probs = (np.asfortranarray(np.vstack([own, self.probs])) for own in (prior.logged, prior.probs))
        every = Votes(
            np.append(votes.item, len(y) + np.arange(len(self.y))),
            np.append(votes.label, self.label),
            np.append(votes.reviewer, self.reviewer),
        )
        both = Prior(logged, probs, np.zeros(len(probs)), prior.floor)
        return both, np.append(y, self.y), every, np.append(weights, self.weights)
