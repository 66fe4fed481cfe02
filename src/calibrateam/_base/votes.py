"""Human votes as parallel arrays."""

from dataclasses import dataclass, replace

import numpy as np

from .arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Votes:
    """One entry a vote, sorted by item."""

    item: Ints
    """The row of the item that was voted on."""
    label: Ints
    reviewer: Ints
    """A code from 0 up, or MISSING."""
    confidence: Floats | None = None
    """How sure the person said they were, on any rising scale; NaN where they did not say."""
    beliefs: Floats | None = None
    """(votes, classes): the probabilities that they stated; NaN where they did not."""

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, which: Ints | Bools | slice) -> "Votes":
        stated = (None if values is None else values[which] for values in (self.confidence, self.beliefs))
        return Votes(self.item[which], self.label[which], self.reviewer[which], *stated)

    def on(self, items: Bools | slice) -> "Votes":
        """The votes on some of the items, with those items numbered afresh from 0."""
        if isinstance(items, slice):
            kept = self[self.item.searchsorted(items.start) : self.item.searchsorted(items.stop)]
            return replace(kept, item=kept.item - items.start)
        kept = self[items[self.item]]
        return replace(kept, item=(np.cumsum(items) - 1)[kept.item])

    def counts(self, n_items: int) -> Ints:
        """How many votes each item has."""
        return np.bincount(self.item, minlength=n_items)

    def shares(self) -> Floats:
        """Weights under which every item's votes add up to 1."""
        return 1 / np.bincount(self.item)[self.item]

    def mean(self, values: Floats | Bools, n_items: int) -> Floats:
        """Average a value per vote within each item; 0 for an item without votes."""
        return np.bincount(self.item, values, n_items) / np.maximum(self.counts(n_items), 1)
