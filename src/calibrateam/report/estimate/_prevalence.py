"""How much of each class there is, as it appears in the JSON, in words and on the page."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from ..._base.errors import quote
from ..._base.stored import Stored
from ..._base.words import counted, joined, percent
from ...monitoring._findings import Basis, MetricEstimate, Prevalences
from ...monitoring._prevalence import FEWEST_FOR_PREVALENCE, TruthSampling
from .._figures import in_full

_MOST_LISTED = 20
_MOST_SPOKEN = 3


class ClassShare(MetricEstimate):
    truths_needed: int | None
    """How many truths in all, drawn at random, would give an interval of the wanted width."""


class SlicePrevalence(Stored):
    """Each class's share of all items, of a chunk or of a group."""

    name: str
    chunk: int | None = None
    by: str | None = None
    group: str | None = None
    basis: Basis
    """Shares that are label-free rest on calibration."""
    n_items: int
    n_truths: int
    classes: dict[str, ClassShare]


class PrevalenceSummary(Stored):
    width: float
    """The wanted width of an interval, from end to end."""
    featured: list[str]
    """The classes that chunks and groups list, with the one of most interest first."""
    overall: SlicePrevalence
    chunks: list[SlicePrevalence]
    groups: list[SlicePrevalence]

    @classmethod
    def of(
        cls, found: Prevalences, places: Sequence[dict[str, str | int]], classes: Sequence[str], positive: int | None
    ) -> Self:
        """`places` name and count the slices, beginning with all items.

        Of a few classes the rarest is of most interest, and of many the commonest, unless one is the positive class.
        """
        shares = np.nan_to_num(found.figures[0, :, 0])
        order = np.argsort(shares if len(classes) <= _MOST_SPOKEN else -shares, kind="stable").tolist()
        featured = sorted(order, key=lambda k: k != positive)[:_MOST_LISTED]

        def share(row: int, k: int) -> ClassShare:
            needed = found.truths_needed[row, k]
            figure = MetricEstimate.of(found.figures[row, k])
            return ClassShare(**dict(figure), truths_needed=None if np.isnan(needed) else int(needed))

        overall, *others = (
            SlicePrevalence.model_validate(
                place
                | {"basis": found.basis[row]}
                | {"classes": {classes[k]: share(row, k) for k in (sorted(featured) if row else range(len(classes)))}}
            )
            for row, place in enumerate(places)
        )
        return cls(
            width=found.width,
            featured=[classes[k] for k in featured],
            overall=overall,
            chunks=[each for each in others if each.by is None],
            groups=[each for each in others if each.by is not None],
        )

    @property
    def spoken_classes(self) -> list[str]:
        """Of two classes, one says it all."""
        n_spoken = 1 if len(self.featured) == 2 else _MOST_SPOKEN
        return [name for name in self.featured[:n_spoken] if self.overall.classes[name].best]

    @property
    def margin(self) -> str:
        """Half the wanted width, as in "±1 point"."""
        return f"±{50 * self.width:.4g} point{'s' * (self.width != 0.02)}"

    def in_words(self) -> Iterator[str]:
        overall, names = self.overall, self.spoken_classes
        shares = [
            f"{quote(name)} {'makes up ' * (name == names[0])}{in_full(best, percent)}"
            for name in names
            if (best := overall.classes[name].best)
        ]
        if not shares:
            return
        grounds = {
            "label-free": ", if the scores are calibrated",
            "corrected": f", going by {counted(overall.n_truths, 'true label')}",
            "realised": "",
        }
        yield f"Of all items, {joined(shares)}{grounds[overall.basis]}."
        needed = max(overall.classes[name].truths_needed or 0 for name in names)
        if overall.basis == "label-free":
            yield f"A random sample of about {counted(needed, 'true label')} would measure that to {self.margin}."
        elif needed > overall.n_truths:
            yield f"Narrowing that to {self.margin} takes about {needed:,} true labels in all, drawn at random."


def prevalence_notes(summary: PrevalenceSummary, sampling: TruthSampling, *, has_votes: bool) -> Iterator[str]:
    slices = [summary.overall, *summary.chunks, *summary.groups]
    if not any(each.basis == "corrected" for each in slices):
        return
    sources = "the scores and the votes" if has_votes and not sampling.only_reviewed else "the scores"
    yield (
        f"The shares of the classes come from the true labels, sharpened by {sources}. Their intervals hold whether or "
        "not the scores are calibrated."
    )
    if n_thin := sum(each.basis == "label-free" for each in slices[1:]):
        yield (
            f"In {n_thin:,} of the chunks and groups the shares rest on calibration instead. Each needs "
            f"{FEWEST_FOR_PREVALENCE} truths that could stand for its other items."
        )
