"""Reading a log in which several named models were each asked about some of the items, and may have failed."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ..._base.errors import InputError, listing, quote
from ..._base.votes import Votes
from ...stats._softmax import sigmoid
from .._labels import Names, in_natural_order, labels_seen, read_labels, spelling
from .._layout import QUESTION, WHY_UNSCORED, Layout, find_column, need_column
from .._table import Table
from ..importers._operation import is_recorded
from ..importers._outputs import expand_scores
from ._ballots import Ballots, VoteColumns, without_abstentions
from ._items import Items
from ._log import ReviewLog, Vocabulary, Wanted, read_chances, read_log
from ._ratings import read_ratings
from ._scores import Scores, check_count, levelled, named_models, read_confidences, read_scores

AnswerForm: TypeAlias = Literal["probabilities", "confidence", "rating", "class_rating", "label"]
"""Probabilities; a class with a confidence or a rating; a rating of one of two classes; or a class alone."""

UNNAMED = "model"
"""The name of the model whose columns have no prefix."""

_MEANINGS: dict[AnswerForm, str] = {
    "probabilities": "a probability for each class, in {0}p_<class>",
    "confidence": "{0}prediction and {0}confidence",
    "rating": "{0}prediction and {0}rating",
    "class_rating": "{0}rating alone",
    "label": "{0}prediction",
}
_SUREST = 1e-9
_VOTED_AT = "voted_at"
_DECIDED = ("action", "label", "priority", "source", "confidence", "spend", "audit")


def log_odds(chance: Floats) -> Floats:
    return np.asarray(np.log(chance + _SUREST) - np.log(1 - chance + _SUREST))


@dataclass(frozen=True)
class Answers:
    """One entry for each time that a source was asked, sorted by item."""

    item: Ints
    label: Ints
    """The class that it favours; MISSING where it failed."""
    strength: Floats
    """How sure it was, on a rising scale of its own; NaN where it did not say."""
    probs: Floats | None = None

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, which: Ints | Bools) -> "Answers":
        probs = None if self.probs is None else self.probs[which]
        return Answers(self.item[which], self.label[which], self.strength[which], probs)

    @property
    def turn(self) -> Ints:
        """How many answers about the same item came before each."""
        return np.arange(len(self)) - self.item.searchsorted(self.item)

    def first(self, counts: Ints) -> "Answers":
        """So many of each item's."""
        return self[self.turn < counts[self.item]]

    def joined(self, more: "Answers") -> "Answers":
        probs = None if self.probs is None or more.probs is None else np.vstack([self.probs, more.probs])
        item, label, strength = (np.append(getattr(self, n), getattr(more, n)) for n in ("item", "label", "strength"))
        return Answers(item, label, strength, probs)[np.argsort(item, kind="stable")]


@dataclass(frozen=True)
class ModelAnswers:
    """What a log has of one model."""

    form: AnswerForm
    answers: Answers
    chance: Floats | None
    """Each item's logged chance of being put to the model."""

    def as_columns(self, name: str, classes: Sequence[str], n_items: int) -> list[pl.Series]:
        """With a cell for each item, such that reading them gives these answers again."""
        answers, form = self.answers, self.form
        said, cells = answers[answers.label != MISSING], dict[str, pl.Series]()
        if said.probs is not None:
            cells = {f"p_{each}": pl.Series(said.probs[:, k]) for k, each in enumerate(classes)}
        elif form != "class_rating":
            cells = {"prediction": pl.Series(classes).gather(said.label)}
        if form == "confidence":
            stated = (sigmoid(said.strength) * (1 + 2 * _SUREST) - _SUREST).round(13)
            cells["confidence"] = pl.Series(stated, nan_to_null=True)
        elif form in ("rating", "class_rating"):
            cells["rating"] = pl.Series(said.strength, nan_to_null=True)
        columns = [on_items(values, said.item, n_items).alias(f"{name}_{role}") for role, values in cells.items()]
        return [*columns, on_items(pl.Series(f"{name}_failed", answers.label == MISSING), answers.item, n_items)]


def on_items(values: pl.Series, items: Ints, n_items: int) -> pl.Series:
    """Each value at its item's place, and empty cells at the others."""
    place = np.full(n_items, len(values))
    place[items] = np.arange(len(values))
    return values.extend_constant(None, 1).gather(place)


@dataclass(frozen=True)
class CascadeLog:
    log: ReviewLog
    """Everything but the models' answers. Its `probs` are even."""
    models: dict[str, ModelAnswers]
    prices: dict[str, Floats]
    """By the name of a column of prices: each item's, NaN where empty."""
    reviews: Answers
    """The votes and, as failures, the abstentions. An item's are in the order in which they were likeliest given."""
    order_is_guessed: Bools
    """The items whose reviews differ, and of which the log does not say which came first."""
    was_decided: Bools
    """The items that come from the output of a cascade, or from a store."""

    def __len__(self) -> int:
        return len(self.log)

    def with_reviews(self, reviews: Answers) -> Self:
        """With these in the place of its own. Who gave them is not kept."""
        confidence = None if np.isnan(reviews.strength).all() else reviews.strength
        every, said = (
            Votes(reviews.item, reviews.label, np.full(len(reviews), MISSING), confidence),
            reviews.label != MISSING,
        )
        ballots = replace(self.log.ballots, votes=every[said], abstentions=every[~said])
        return replace(self, log=replace(self.log, ballots=ballots), reviews=reviews)

    def with_answers(self, name: str, answers: Answers) -> Self:
        """With these in the place of a model's own."""
        return replace(self, models=self.models | {name: replace(self.models[name], answers=answers)})

    def scored_by(self, names: Sequence[str]) -> ReviewLog:
        """The log with scores: on each item the answer of the first of these models that gave one, or else even."""
        probs = self.log.probs.copy(order="F")
        for answers in (self.models[name].answers for name in reversed(names)):
            said = answers[answers.label != MISSING]
            sure = sigmoid(np.nan_to_num(said.strength, nan=2))
            probs[said.item] = levelled(said.label, sure, probs.shape[1]) if said.probs is None else said.probs
        return replace(self.log, probs=probs)


@dataclass(frozen=True)
class ModelColumns:
    """Where a table keeps one model's answers."""

    name: str
    stem: str
    by_class: dict[str, str] = field(default_factory=dict)
    score: str | None = None
    prediction: str | None = None
    confidence: str | None = None
    out_of: int = 1
    rating: str | None = None
    failed: str | None = None
    chance: str | None = None

    @classmethod
    def find(cls, layout: Layout, name: str) -> Self:
        """The name "model" stands for the columns without a prefix, unless some have that one or `apply` wrote them."""
        found = cls._with_stem(layout, name, f"{name}_")
        if name == UNNAMED and found.form is None and not _decision_columns(layout.table):
            return replace(cls._with_stem(layout, name, ""), failed=found.failed, chance=found.chance)
        return found

    @classmethod
    def _with_stem(cls, layout: Layout, name: str, stem: str) -> Self:
        failed, chance = (layout.one(stem + role) if stem else None for role in ("failed", "prob"))
        found = cls(name, stem, failed=failed, chance=chance)
        if by_class := layout.family(stem + "p_") or layout.family(stem + "logit_"):
            return replace(found, by_class=by_class)
        if score := layout.one(stem + "score"):
            return replace(found, score=score)
        found = replace(found, prediction=layout.one(stem + "prediction"))
        for role, out_of in (("confidence", 1), ("confidence_percent", 100)):
            if found.prediction and (column := layout.one(stem + role)):
                return replace(found, confidence=column, out_of=out_of)
        return replace(found, rating=layout.one(stem + "rating") if stem else None)

    @property
    def form(self) -> AnswerForm | None:
        if self.by_class or self.score:
            return "probabilities"
        if self.prediction:
            return "confidence" if self.confidence else "rating" if self.rating else "label"
        return "class_rating" if self.rating else None

    @property
    def columns(self) -> list[str]:
        single = (self.score, self.prediction, self.confidence, self.rating, self.failed, self.chance)
        return [*self.by_class.values(), *filter(None, single)]

    def read(self, items: Items, wanted: Wanted, classes: Sequence[str], notes: list[str]) -> Answers:
        """Empty cells mean that the model was not asked, unless something says that it failed."""
        table, n, k = items.table, len(items), len(classes)
        label, strength, probs = np.full(n, MISSING), np.full(n, np.nan), None
        failed = np.zeros(n, bool) if self.failed is None else _flags(items, self.failed)
        if self.form == "probabilities":
            probs = self._probabilities(items, wanted, classes, notes)
            label, strength = (
                np.where(np.isnan(probs[:, 0]), MISSING, probs.argmax(axis=1)),
                log_odds(probs.max(axis=1)),
            )
        if self.prediction:
            words = Names([*classes, *wanted.abstentions])
            hint = f". Where the model gave no usable answer, leave it empty and put true in {self.name}_failed."
            said = items.value(
                read_labels(table, self.prediction, words, notes, classes=classes, hint=hint), self.prediction
            )
            label, failed = np.where(said < k, said, MISSING), failed | (said >= k)
        if self.confidence:
            rows, stated = np.flatnonzero(~np.isnan(table.numbers(self.confidence))), np.full(len(table), np.nan)
            stated[rows] = read_confidences(table.take(rows), self.confidence, self.out_of)
            stated = items.value(stated, self.confidence)
            strength, failed = log_odds(stated), failed | (stated == 0)
        if self.rating:
            strength = items.value(read_ratings(table, self.rating), self.rating)
            label = label if self.prediction else np.where(np.isnan(strength), MISSING, 1)
        failed |= (label == MISSING) & ~np.isnan(strength)
        every = Answers(np.arange(n), np.where(failed, MISSING, label), strength, probs)
        asked = every[failed | (label != MISSING)]
        return asked if asked.probs is None else replace(asked, probs=np.nan_to_num(asked.probs, nan=1 / k))

    def _probabilities(self, items: Items, wanted: Wanted, classes: Sequence[str], notes: list[str]) -> Floats:
        """(items, classes), NaN where all of the model's cells are empty."""
        table, columns = items.table, [*self.by_class.values(), *filter(None, [self.score])]
        rows = np.flatnonzero(np.any([~np.isnan(table.numbers(column)) for column in columns], axis=0))
        probs = np.full((len(table), len(classes)), np.nan)
        filled = table if len(rows) == len(table) else table.take(rows)
        probs[rows] = read_scores(wanted.layout(filled), self.stem, list, classes, notes).probs
        return np.column_stack([items.value(each, columns[0]) for each in probs.T])


def _decision_columns(table: Table) -> list[str]:
    """Those that a cascade's `apply` or `run` wrote, if the table is its output."""
    if not all(name in table.columns for name in _DECIDED[:4]):
        return []
    return [column for column in table.columns if column in _DECIDED or column.startswith("p_")]


def _flags(items: Items, column: str) -> Bools:
    words, codes = items.levels(column)
    for code, word in enumerate(words):
        if spelling(word) not in ("0", "1"):
            problem = f"{quote(word)} is neither true nor false. Put true where the model failed."
            raise items.error(problem, column, int((codes == code).argmax()))
    return np.array([*(spelling(word) == "1" for word in words), False])[codes]


def has_unnamed_model(table: Table, wanted: Wanted) -> bool:
    """Whether the table has scores in columns without a prefix."""
    return ModelColumns.find(wanted.layout(table), UNNAMED).form in ("probabilities", "confidence")


def read_cascade_log(
    table: Table,
    wanted: Wanted,
    price_columns: Sequence[str],
    classes: tuple[str, ...] | None = None,
    forms: Mapping[str, AnswerForm] | None = None,
    *,
    deciding: bool = False,
) -> CascadeLog:
    """Read the models that `wanted` names, and the rest of the table as a review log.

    A policy gives the `classes` and `forms` that it was planned with, and a model may then have no columns yet.
    For `deciding`, the items keep their order and the truth is left unread.
    """
    table = table.without([WHY_UNSCORED]) if WHY_UNSCORED in table.columns else table
    for name in wanted.models:
        table = _with_output_spread(table, wanted, name, classes)
    layout, notes, forms_were_planned = wanted.layout(table), list[str](), forms is not None
    models = [ModelColumns.find(layout, name) for name in wanted.models]
    forms = {model.name: (forms or {}).get(model.name) or _form_of(layout, model, wanted) for model in models}
    classes = classes or _classes(layout, models, wanted, notes)
    for model in models:
        if model.form == "class_rating" and len(classes) != 2:
            problem = f"a rating alone can describe two classes, but there are {len(classes)}."
            raise table.error(f"{problem} Add the class that it rates, in {model.stem}prediction.", model.rating)
    priced = {
        name: find_column(table, name) if forms_were_planned else need_column(table, name, "was named as a price")
        for name in price_columns
    }
    outputs = [layout.one(f"{name}_output") for name in wanted.models]
    stems, voted_at = tuple(f"{name}_" for name in wanted.models), find_column(table, _VOTED_AT)
    rest = replace(
        wanted,
        columns={role: column for role, column in wanted.columns.items() if not role.startswith(stems)},
        others=[
            *wanted.others,
            *(c for model in models for c in model.columns),
            *filter(None, [*priced.values(), *outputs, voted_at, *_decision_columns(table)]),
        ],
        models=(),
    )
    even = Scores(classes, np.full((len(table), len(classes)), 1 / len(classes), order="F"), "distribution", [], "p_")
    log = read_log(
        table, rest, Vocabulary(classes, (), ()), in_input_order=deciding, with_truth=not deciding, scores=even
    )
    read = {}
    for model in models:
        answers, form = model.read(log.items, wanted, classes, notes), forms[model.name]
        if form != model.form:
            if not can_stand_for(model.form, form) and (answers.label != MISSING).any():
                raise table.error(
                    f"the answers of the model {quote(model.name)} have another form than the policy was planned on. "
                    f"Give {_MEANINGS[form].format(model.stem)}."
                )
            answers = replace(answers, probs=log.probs[answers.item] if form == "probabilities" else None)
        chance = None if deciding else read_chances(log.items, model.chance, answers.item, "has the model's answer")
        read[model.name] = ModelAnswers(form, answers, chance)
    if not forms_were_planned and (unpriced := named_models(table.without(set(table.columns) - set(log.unused)))):
        notes.append(f"The answers of {listing(unpriced)} were not used. To offer a model, give it a price.")
    prices = {name: _prices(log.items, column) for name, column in priced.items()}
    reviews, is_guessed = _in_order(*_timed_reviews(log, rest, voted_at), read, len(log))
    log = replace(log, notes=tuple(dict.fromkeys([*log.notes, *notes])))
    return CascadeLog(log, read, prices, reviews, is_guessed, _was_decided(log.items))


def _was_decided(items: Items) -> Bools:
    decided, table = np.zeros(len(items), bool), items.table
    if is_recorded(table) or _decision_columns(table):
        decided[items.of_row[table.frame["action"].is_not_null().to_numpy()]] = True
    return decided


def _reviews_in(ballots: Ballots) -> Answers:
    """In no order."""
    votes, abstentions = ballots.votes, ballots.abstentions
    item, label = np.append(votes.item, abstentions.item), np.append(votes.label, abstentions.label)
    strength = np.full(len(item), np.nan)
    if votes.confidence is not None:
        strength[: len(votes)] = votes.confidence
    return Answers(item, label, strength)


def _timed_reviews(log: ReviewLog, wanted: Wanted, voted_at: str | None) -> tuple[Answers, Floats]:
    """Each review with the number of its column, as in human_2, or with its time; infinity where it has neither."""
    table, reviews = log.items.table, _reviews_in(log.ballots)
    layout = wanted.layout(table)
    columns = VoteColumns.find(layout)
    numbers = {column: float(n) for n, column in layout.family("human_", numbered=True).items()}
    if len(reviews) == log.reviewed.sum() or not (numbers or (voted_at and columns.labels)):
        return reviews, np.full(len(reviews), np.inf)
    at = (
        table.times(voted_at).cast(pl.Float64).fill_null(np.inf).to_numpy() if voted_at else np.full(len(table), np.inf)
    )
    parts = []
    for column, who in columns.labels:
        ballots, _ = replace(columns, labels=[(column, who)]).read(
            table, Names(log.classes), wanted.abstentions, None, []
        )
        by_row = _reviews_in(ballots)
        time = np.full(len(by_row), numbers[column]) if column in numbers else at[by_row.item]
        parts.append((log.items.of_row[by_row.item], by_row.label, by_row.strength, time))
    item, label, strength, time = map(np.concatenate, zip(*parts, strict=True))
    return Answers(item, label, strength), time


def _in_order(
    reviews: Answers, time: Floats, models: Mapping[str, ModelAnswers], n_items: int
) -> tuple[Answers, Bools]:
    """By item and time; and the items for which that leaves the order of different reviews open.

    There, the reviews with which fewer of the item's answers agree go first, since dissent is what calls for another.
    """
    naming = [reviews, *(model.answers for model in models.values() if model.form != "class_rating")]
    said = np.concatenate([each.label * n_items + each.item for each in naming])
    _, place, counts = np.unique(said, return_inverse=True, return_counts=True)
    support = counts[place[: len(reviews)]] * (reviews.label != MISSING)
    order = np.lexsort((reviews.strength, reviews.label, support, time, reviews.item))
    reviews, time, is_guessed = reviews[order], time[order], np.zeros(n_items, bool)
    is_open = (
        (np.diff(reviews.item) == 0) & (np.diff(reviews.label) != 0) & ((time[1:] == time[:-1]) | np.isinf(time[1:]))
    )
    is_guessed[reviews.item[1:][is_open]] = True
    return reviews, is_guessed


def agreeing_with(read: CascadeLog, name: str, notes: list[str]) -> CascadeLog:
    """With a model's answers in the place of the truth."""
    if not isinstance(name, str) or name not in read.models or read.models[name].form == "class_rating":
        naming = [each for each, model in read.models.items() if model.form != "class_rating"]
        raise InputError(f"agree_with is {quote(name)}, but must be a model that names a class: {listing(naming)}.")
    model, truth = read.models[name], np.full(len(read), MISSING)
    truth[model.answers.item] = model.answers.label
    unread = " The log's own truth was not used." * bool((read.log.truth != MISSING).any())
    notes.append(f"The answers of {quote(name)} stand for the truth, so an error is a disagreement with it.{unread}")
    chance = model.chance
    if chance is not None or len(model.answers) == len(read):
        # Where it failed there is nothing to agree with.
        chance = np.ones(len(read)) if chance is None else chance.copy()
        chance[model.answers.item[model.answers.label == MISSING]] = 0
    return replace(read, log=replace(read.log, truth=truth, truth_prob=chance))


def can_stand_for(given: AnswerForm | None, planned: AnswerForm) -> bool:
    """Whether answers of one form say all that those of another do."""
    says_more = planned == "label" and given != "class_rating"
    return given == planned or says_more or (given, planned) == ("probabilities", "confidence")


def _with_output_spread(table: Table, wanted: Wanted, name: str, classes: Sequence[str] | None) -> Table:
    """A column <name>_output holds what a Hugging Face pipeline or an LLM's API returned."""
    layout = wanted.layout(table)
    column, plain = layout.one(f"{name}_output"), ModelColumns.find(layout, name)
    if column is None or (plain.stem and plain.form):
        return table
    cells = table.frame[column]
    rows = np.flatnonzero((cells if cells.dtype.is_nested() else table.text(column)).is_not_null().to_numpy())
    if not len(rows):
        return table
    given = [*filter(None, [layout.one("truth")]), *VoteColumns.find(layout).label_columns]
    labels = classes or without_abstentions(labels_seen(table, given), wanted.abstentions)
    own = replace(table.take(rows).without(set(table.columns) - {column}), notes=())
    if (spread := expand_scores(own, labels, wanted.columns.get(QUESTION), is_new=classes is None)) is own:
        raise own.error(
            "this is neither the output of a Hugging Face classifier nor a reply with log-probabilities. Give one of "
            f"those, or the class itself as {name}_prediction.",
            column,
            0,
        )
    made = {f"{name}_{each}": on_items(spread.frame[each], rows, len(table)) for each in spread.columns}
    if (why := made.pop(f"{name}_{WHY_UNSCORED}", None)) is not None:
        flagged = layout.one(f"{name}_failed")
        earlier = pl.Series(_flags(Items.of(table, None), flagged)) if flagged else False
        made[flagged or f"{name}_failed"] = why.is_not_null() | earlier
    return replace(table.with_columns(made, column), notes=(*table.notes, *spread.notes))


def _form_of(layout: Layout, model: ModelColumns, wanted: Wanted) -> AnswerForm:
    if model.form:
        return model.form
    table, stem = layout.table, f"{model.name}_"
    if unpriced := [name for name in named_models(table) if name not in wanted.models]:
        likely = difflib.get_close_matches(model.name, unpriced, 1)
        raise table.error(
            f"the model {quote(model.name)} has a price but no answers. "
            + (f"Did you mean {quote(likely[0])}? " if likely else "")
            + f"Name each model as its columns begin; there are also answers of {listing(unpriced)}."
        )
    raise table.error(
        f"the model {quote(model.name)} has a price but no answers. Give a column {stem}p_<class> for each class, or "
        f"{stem}prediction with or without {stem}confidence or {stem}rating. If they have other names, say so, as in "
        f"--columns {stem}prediction=NAME. The columns are {listing(table.columns, 30)}."
    )


def _classes(layout: Layout, models: Sequence[ModelColumns], wanted: Wanted, notes: list[str]) -> tuple[str, ...]:
    """Those of a model that scores each class, or else every label that the truth, a model or a person uses."""
    table = layout.table
    given = [*filter(None, [layout.one("truth")]), *VoteColumns.find(layout).label_columns]
    predicted = [model.prediction for model in models if model.prediction]
    scored = max((list(model.by_class) for model in models), key=len)
    if len(scored) < 2:
        labels = without_abstentions(labels_seen(table, [*given, *predicted]), wanted.abstentions)
        scored += [label for label in labels if Names(scored).find(label) is None]
        known = Names(labels_seen(table, given[:1]))
        if known.names and (strays := [label for label in scored if known.find(label) is None]):
            notes.append(
                f"Column {quote(given[0])} never has {listing(strays)}; check that these are classes, not typos or "
                "answers that --abstentions should declare."
            )
    check_count(table, len(scored))
    if len(scored) < 2:
        raise table.error(f"the labels are {listing(scored) or 'all empty'}. A log needs two classes or more.")
    return in_natural_order(scored)


def _prices(items: Items, column: str | None) -> Floats:
    if column is None:
        return np.full(len(items), np.nan)
    prices = items.numbers(column)
    if (bad := (prices < 0) | (prices > 1e30)).any():
        raise items.error("a price must be a number, zero or more. Correct the cell.", column, int(bad.argmax()))
    return prices
