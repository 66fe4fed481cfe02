"""A log as trials of a cascade, with the chance that it holds the answers which a trial asks for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ...data import Answers
from ._cascade import AnswerModel, Source, State


@dataclass(frozen=True)
class Sampled:
    """Something that a log has for only some trials: a source's first, second or third answer, or the truth."""

    present: Bools
    chance: Floats
    draw: int
    """Those with the same number were chosen by one lot, so whatever has the rarer has the others too."""

    def __getitem__(self, rows: Ints) -> "Sampled":
        return Sampled(self.present[rows], self.chance[rows], self.draw)

    def failing_without_chance(self) -> "Sampled":
        """Where it had no chance of being logged, it counts as present, and as of no use."""
        never = self.chance == 0
        return Sampled(self.present | never, np.where(never, 1, self.chance), self.draw)


@dataclass(frozen=True)
class Trials:
    """A trial is an item with its votes in one order. An item's trials share its weight."""

    sources: tuple[Source, ...]
    answers: tuple[Answers, ...]
    """All that each source said in the log."""
    turns: tuple[Ints, ...]
    """For each source, (times, trials): the place among its answers of the one given at each turn, or MISSING."""
    sampled: tuple[tuple[Sampled, ...], ...]
    """For each source and turn. A later turn's chance is that given the earlier ones.

    An answer that had no chance of being logged counts as present, and as failed.
    """
    item: Ints
    share: Floats
    y: Ints
    truth: Sampled
    stake: Floats
    prices: Floats
    """(sources, trials)."""
    n_classes: int

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, rows: Ints) -> "Trials":
        return replace(
            self,
            turns=tuple(each[:, rows] for each in self.turns),
            sampled=tuple(tuple(turn[rows] for turn in each) for each in self.sampled),
            prices=self.prices[:, rows],
            **{name: getattr(self, name)[rows] for name in ("item", "share", "y", "truth", "stake")},
        )

    def of_items(self, items: Bools) -> "Trials":
        return self[np.flatnonzero(items[self.item])]

    def thinned(self, most: int) -> "Trials":
        """A random few, reweighted. Up to half the places go first to trials with a truth."""
        if len(self) <= most:
            return self
        known = self.y != MISSING
        n_known, n_rest = int(known.sum()), int((~known).sum())
        places = min(n_known, max(most // 2, most - n_rest))
        rate, rest = places / max(n_known, 1) or 1, (most - places) / max(n_rest, 1)
        chance = np.where(known, rate, rest)
        rows = np.flatnonzero(np.random.default_rng(0).random(len(self)) < chance)
        return replace(self[rows], share=self.share[rows] * rate / chance[rows])

    @cached_property
    def labels(self) -> tuple[Ints, ...]:
        """For each source, (times, trials): the class named, or MISSING."""
        return tuple(np.append(a.label, MISSING)[turns] for a, turns in zip(self.answers, self.turns, strict=True))

    @property
    def n_logged(self) -> Ints:
        """(sources, trials): how many answers the log has."""
        return np.array([(turns != MISSING).sum(axis=0) for turns in self.turns])

    @property
    def n_certain(self) -> Ints:
        """(sources, trials): how many answers can be asked for without leaving anything to chance."""
        return np.array([np.cumprod([turn.chance == 1 for turn in each], axis=0).sum(axis=0) for each in self.sampled])

    @cached_property
    def always_logged(self) -> State:
        """The least of those for each source."""
        return tuple(self.n_certain.min(axis=1).tolist())

    def chance(self, asked: State | Ints, *, with_truth: bool = True) -> Floats:
        """That of the log having so many answers of each source. Separate draws are independent."""
        by_draw = dict[int, Floats]()
        for part, needed in self._needs(asked, with_truth):
            by_draw[part.draw] = np.minimum(by_draw.get(part.draw, 1.0), np.where(needed, part.chance, 1))
        return np.asarray(np.prod([np.ones(len(self)), *by_draw.values()], axis=0))

    def weight(self, asked: State | Ints, *, with_truth: bool = False) -> Floats:
        """The inverse of that chance where the log has them, and 0 elsewhere."""
        present, chance = np.ones(len(self), bool), self.chance(asked, with_truth=with_truth)
        for part, needed in self._needs(asked, with_truth):
            present &= part.present | np.logical_not(needed)
        return np.divide(1, chance, out=np.zeros(len(self)), where=present & (chance > 0))

    def weights(self, asked: Ints) -> Floats:
        """(2, trials): the weight without the truth, and with it."""
        return np.array([self.weight(asked), self.weight(asked, with_truth=True)])

    def summed_evidence(self, source: int, model: AnswerModel) -> Floats:
        """(times + 1, trials, classes): that of none of the source's answers, of its first, of its first two..."""
        turns = self.turns[source]
        evidence, logged = np.zeros((len(turns) + 1, len(self), self.n_classes)), turns != MISSING
        evidence[1:][logged] = model.evidence(self.answers[source][turns[logged]])
        return np.asarray(evidence.cumsum(axis=0))

    def _needs(self, asked: State | Ints, with_truth: bool) -> list[tuple[Sampled, Bools | bool]]:
        """Each thing that some trials lack, and in which trials it is needed."""
        needs: list[tuple[Sampled, Bools | bool]] = [(self.truth, with_truth)]
        for each, count, certain in zip(self.sampled, asked, self.always_logged, strict=True):
            needs += [(part, count > turn) for turn, part in enumerate(each) if turn >= certain]
        return needs

    def answered(self, state: State) -> Bools:
        """The trials in which none of those answers is lacking or has failed."""
        answered = np.ones(len(self), bool)
        for labels, count in zip(self.labels, state, strict=True):
            if count:
                answered &= (labels[:count] != MISSING).all(axis=0)
        return answered
