"""Reading human votes (one a row, several columns of them, or counts by class) and how sure their givers were."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Floats, Ints, sum_tolerance
from ..._base.errors import InputError, listing, quote
from ..._base.votes import Votes
from ...stats._softmax import pick
from .._labels import MAY_BE_EMPTY, Names, encode, exactly, means_unknown, read_labels, spelling
from .._layout import Layout
from .._table import Table
from ._items import Items, is_rising

CONFIDENCE_WORDS = {"very low": 0.1, "low": 0.3, "medium": 0.5, "moderate": 0.5, "high": 0.7, "very high": 0.9}
_AMONG_WORDS = CONFIDENCE_WORDS | {str(level): level for level in CONFIDENCE_WORDS.values()}
"""A word's own number may stand beside the words, since the reviewers' page records that."""


@dataclass(frozen=True)
class StatedColumns:
    """Where a table keeps a stated confidence, or a stated probability of each class."""

    confidence: str | None
    beliefs: dict[str, str]

    @classmethod
    def find(cls, layout: Layout) -> Self:
        beliefs = layout.family("human_p_")
        return cls(None if beliefs else layout.one("human_confidence"), beliefs)

    def __bool__(self) -> bool:
        return bool(self.confidence or self.beliefs)

    def read_beliefs(self, table: Table, classes: Names) -> Floats | None:
        """(rows, classes), NaN where nothing was stated. Of two classes, one may go without a column."""
        if not self.beliefs:
            return None
        k, columns = len(classes.names), list(self.beliefs.values())
        places = [classes.find(name) for name in self.beliefs]
        if None in places or len(set(places)) != len(places) or (len(places) < k and k > 2):
            raise table.error(
                f"the stated probabilities {listing(columns)} do not match the classes, which are "
                f"{listing(classes.names)}. Give one column human_p_<class> for each."
            )
        beliefs = np.full((len(table), k), np.nan)
        for place, column in zip(places, columns, strict=True):
            beliefs[:, place] = values = table.numbers(column)
            if (bad := (values < 0) | (values > 1)).any():
                problem = f"{values[bad][0]:g} is not a probability, which lies between 0 and 1. Correct the cell."
                raise table.error(problem, column, int(bad.argmax()))
        if len(places) == 1:
            beliefs[:, 1 - (places[0] or 0)] = 1 - beliefs[:, places[0]]
        bad = ~np.isnan(beliefs).all(axis=1) & ~(np.abs(beliefs.sum(axis=1) - 1) <= sum_tolerance(k))
        if bad.any():
            problem = f"the stated probabilities {listing(columns)} do not sum to 1. Correct them, or leave all empty."
            raise table.error(problem, row=int(bad.argmax()))
        return beliefs

    def read_confidence(
        self, table: Table, labels: Ints, beliefs: Floats | None, noun: str = "confidence"
    ) -> Floats | None:
        """Each row's confidence in its own label, NaN where nothing was stated."""
        if beliefs is not None:
            return np.round(pick(beliefs, labels), 12)
        if self.confidence is None:
            return None
        if table.holds_numbers(self.confidence):
            return np.clip(table.numbers(self.confidence), -1e30, 1e30)
        text = table.text(self.confidence)
        levels = {word: level_of(word) for word in text.drop_nulls().unique(maintain_order=True)}
        for word in (word for word, level in levels.items() if level is None and not means_unknown(word)):
            words = listing(CONFIDENCE_WORDS)
            problem = f"{quote(word)} is no {noun}. Give only numbers, or only the words {words}."
            raise table.error(problem, self.confidence, int((text == word).arg_true()[0]))
        return np.array([levels.get(word) for word in text], np.float64)


def level_of(word: str) -> float | None:
    """The confidence that a word such as "high" stands for."""
    return _AMONG_WORDS.get(spelling(word))


def favourites(beliefs: Floats) -> Ints:
    """The class that each row of stated probabilities favours; MISSING where there is none, or a tie."""
    alone = (beliefs == beliefs.max(axis=1, keepdims=True)).sum(axis=1) == 1
    return np.where(alone, np.nan_to_num(beliefs).argmax(axis=1), MISSING)


MAX_VOTES_IN_A_CELL = 100_000
MAX_COUNTED_VOTES = 200_000_000

_ABSTAIN_HINT = " If it means that the reviewer gave no answer, declare it with --abstentions."


@dataclass(frozen=True)
class Ballots:
    """Everything that people said, with rows of the table or items as `item`."""

    votes: Votes
    abstentions: Votes
    """Reviews that ended without an answer. Their label is MISSING."""
    assisted: Votes
    """Labels given after seeing the model."""
    unassisted: Ints
    """Beside each of those, the same row's label before seeing it, or MISSING."""
    only_assisted: bool
    """Whether the assisted labels had to serve as the votes too."""

    def by_item(self, items: Items) -> "Ballots":
        """Numbered by item, and in an order that does not depend on that of the rows."""

        def numbered(votes: Votes) -> Votes:
            return votes if items.are_rows else replace(votes, item=items.of_row[votes.item])

        def order(votes: Votes, *more: Ints) -> Ints | slice:
            if is_rising(votes.item):
                return slice(None)
            beliefs = () if votes.beliefs is None else votes.beliefs.T
            confidence = () if votes.confidence is None else [votes.confidence]
            return np.lexsort((*more, *beliefs, *confidence, votes.label, votes.reviewer, votes.item))

        votes, abstentions = (each[order(each)] for each in map(numbered, (self.votes, self.abstentions)))
        rows = order(assisted := numbered(self.assisted), self.unassisted)
        return Ballots(votes, abstentions, assisted[rows], self.unassisted[rows], self.only_assisted)


@dataclass(frozen=True)
class VoteColumns:
    """Where a table keeps its votes."""

    labels: list[tuple[str, str | None]]
    """Each column of labels, with the column that names who gave them."""
    counts: dict[str, str]
    stated: StatedColumns
    assisted: str | None
    reviewer: str | None

    @classmethod
    def find(cls, layout: Layout) -> Self:
        human, wide, counts = layout.one("human"), layout.family("human_", numbered=True), layout.family("votes_")
        forms = [form for form in ([human] if human else [], wide.values(), counts.values()) if form]
        if human and wide and not _share_a_row(layout.table, human, list(wide.values())):
            forms.pop(0)  # Files of both forms were stacked.
        if len(forms) > 1:
            raise layout.table.error(
                f"there are votes in {listing(forms[0], 3)} and in {listing(forms[1], 3)}, which may be the same "
                "ones twice. Leave one form out, with --columns human= or --columns human_= or --columns votes_=."
            )
        stated = StatedColumns(None, {}) if wide or counts else StatedColumns.find(layout)
        assisted = layout.one("assisted")
        reviewer = layout.one("reviewer") if human or stated.beliefs or assisted else None
        reviewers = layout.family("reviewer_", numbered=True) if wide else {}
        labels = [*([(human, reviewer)] if human else []), *((column, reviewers.get(n)) for n, column in wide.items())]
        return cls(labels, counts, stated, assisted, reviewer)

    @property
    def label_columns(self) -> list[str]:
        return [*(column for column, _ in self.labels), *filter(None, [self.assisted])]

    def read(
        self,
        table: Table,
        classes: Names,
        abstentions: Sequence[str],
        reviewers: Sequence[str] | None,
        notes: list[str],
    ) -> tuple[Ballots, tuple[str, ...]]:
        """The ballots by row, and the reviewers' names. Known `reviewers` fix the codes."""
        k = len(classes.names)
        for word in abstentions:
            if classes.find(word) is not None:
                raise InputError(f"{quote(word)} was declared an abstention, but is a class. It cannot be both.")
        answers = Names([*classes.names, *abstentions])

        def read(column: str) -> Ints:
            return read_labels(table, column, answers, notes, classes=classes.names, hint=MAY_BE_EMPTY + _ABSTAIN_HINT)

        beliefs = self.stated.read_beliefs(table, classes)
        columns = [(read(column), who) for column, who in self.labels]
        if beliefs is not None and not columns:
            notes.append("There is no human column, so each vote is the class with the highest stated probability.")
            columns = [(favourites(beliefs), self.reviewer)]
        unaided = bool(columns or self.counts)
        if self.assisted and not unaided:
            columns = [(read(self.assisted), self.reviewer)]
        parts = [(*_filled(labels), who) for labels, who in columns]
        parts += [(rows, np.full(len(rows), label), None) for label, rows in self._counted(table, answers, classes)]
        after = read(self.assisted) if self.assisted else np.zeros(0, np.int64)
        helped = np.flatnonzero((after != MISSING) & (after < k))
        parts.append((helped, after[helped], self.reviewer))

        who, names = _reviewers(table, [(rows, column) for rows, _, column in parts], reviewers)
        if reviewers is None and (alike := _alike(names)):
            notes.append(f"The reviewers {listing(alike)} were counted as different people. Spell each name one way.")
        every = Votes(_chained([p[0] for p in parts]), _chained([p[1] for p in parts]), who)
        cast, assisted = every[: len(every) - len(helped)], every[len(every) - len(helped) :]
        abstained = cast[cast.label >= k]
        votes = cast[cast.label < k] if len(abstained) else cast
        before = np.full(len(helped), MISSING)
        if len(columns) == 1 and (len(helped) or self.stated):
            own = np.where(columns[0][0] < k, columns[0][0], MISSING)
            before, confidence = own[helped] if unaided else before, self.stated.read_confidence(table, own, beliefs)
            votes, assisted = _stating(votes, confidence, beliefs), _stating(assisted, confidence, beliefs)
        abstained = replace(abstained, label=np.full(len(abstained), MISSING))
        return Ballots(votes, abstained, assisted, before, bool(len(assisted)) and not unaided), names

    def _counted(self, table: Table, answers: Names, classes: Names) -> list[tuple[int, Ints]]:
        """For each column of counts: its label, and each row as often as it counts."""
        counted, total = [], 0
        for name, column in self.counts.items():
            label, counts = answers.find(name), _counts(table, column)
            if label is None:
                problem = f"this counts votes for none of the classes, which are {listing(classes.names)}."
                raise table.error(f"{problem} Rename or drop the column.{_ABSTAIN_HINT}", column)
            if (total := total + int(counts.sum())) > MAX_COUNTED_VOTES:
                raise table.error(f"the counts add up to over {MAX_COUNTED_VOTES:,} votes. Give fewer items.", column)
            counted.append((label, np.repeat(np.arange(len(table)), counts)))
        return counted


def _share_a_row(table: Table, column: str, others: list[str]) -> bool:
    return any((table.text(column).is_not_null() & table.text(other).is_not_null()).any() for other in others)


def without_abstentions(labels: list[str], abstentions: Sequence[str]) -> list[str]:
    declared = set(map(spelling, abstentions))
    return [label for label in labels if spelling(label) not in declared]


def _chained(arrays: list[Ints]) -> Ints:
    filled = [array for array in arrays if len(array)]
    return filled[0] if len(filled) == 1 else np.concatenate(arrays)


def _filled(labels: Ints) -> tuple[Ints, Ints]:
    rows = np.flatnonzero(labels != MISSING)
    return rows, labels if len(rows) == len(labels) else labels[rows]


def _stating(votes: Votes, confidence: Floats | None, beliefs: Floats | None) -> Votes:
    confidence, beliefs = (None if values is None else values[votes.item] for values in (confidence, beliefs))
    return replace(votes, confidence=confidence, beliefs=beliefs)


def _reviewers(
    table: Table, parts: list[tuple[Ints, str | None]], reviewers: Sequence[str] | None
) -> tuple[Ints, tuple[str, ...]]:
    parts = [part for part in parts if len(part[0])]
    if not any(column for _, column in parts):
        return np.full(sum(len(rows) for rows, _ in parts), MISSING), tuple(reviewers or ())
    if reviewers is not None:
        planned = Names(reviewers)
        found = [exactly(table.frame[column], planned) if column else None for _, column in parts]
        exact = [codes[rows] for codes, (rows, _) in zip(found, parts, strict=True) if codes is not None]
        if len(exact) == len(parts):
            return np.concatenate(exact), planned.names
    nobody = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    who = pl.concat([(table.text(column) if column else nobody).gather(rows) for rows, column in parts])
    seen = who.drop_nulls().unique().sort().to_list()
    known = Names(seen if reviewers is None else reviewers)
    strangers = [name for name in seen if known.find(name) is None]
    everyone = Names([*known.names, *strangers]) if strangers else known
    codes = {name: code for name in seen if (code := known.find(name)) is not None}
    return encode(who, codes | {name: len(known.names) + i for i, name in enumerate(strangers)}), everyone.names


def _alike(names: Sequence[str]) -> list[str]:
    spellings = Counter(map(spelling, names))
    return sorted((name for name in names if spellings[spelling(name)] > 1), key=spelling)


def _counts(table: Table, column: str) -> Ints:
    counts = np.nan_to_num(table.numbers(column), nan=0, posinf=-1, neginf=-1)
    bad = (counts < 0) | (counts > MAX_VOTES_IN_A_CELL) | (counts != np.round(counts))
    if bad.any():
        problem = f"this is not a count of votes. Give a whole number from 0 to {MAX_VOTES_IN_A_CELL:,}, not a share."
        raise table.error(problem, column, int(bad.argmax()))
    return counts.astype(np.int64)
