"""The review log: a table, checked once and turned into arrays."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import polars as pl

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ..._base.errors import InputError, listing, quote
from ..._base.votes import Votes
from ...stats._folds import rank_rows
from .._labels import Names, found_among, in_natural_order, labels_seen, read_labels, spelling
from .._layout import CLASSES, QUESTION, Layout, find_column, listed, need_column
from .._table import Table
from ..importers._forms import choose_question
from ..importers._operation import RECORDED
from ..importers._outputs import expand_scores, holds_replies, with_class_names, with_lone_scores
from ._ballots import Ballots, VoteColumns, without_abstentions
from ._items import Feature, Items, learn_features, read_features
from ._ratings import RatingScale, rated_columns, read_rated
from ._scores import ScoreForm, Scores, check_size, has_scores, own_stem, read_scores
from ._unscored import set_aside_unscored

_GLANCE = 200
_OF_A_MODEL = re.compile(r"pred|model", re.IGNORECASE)
_MANY_CLASSES = 20
"""With this many classes, and fewer rows than this for each, some are bound to show only in the votes."""


@dataclass(frozen=True)
class Wanted:
    """The columns that count only because the user named them, and how to read the others."""

    columns: Mapping[str, str] = field(default_factory=dict)
    features: Sequence[str] = ()
    cluster: str | None = None
    stake: str | None = None
    others: Sequence[str] = ()
    """Columns that the caller reads for itself, through the log's `items`."""
    models: Sequence[str] = ()
    """Further models, each of whose score columns begin with its name and an underscore."""
    abstentions: Sequence[str] = ()
    """Votes that mean "no answer"."""
    lenient: Collection[str] = ()
    """Roles whose renaming comes from a policy, and is passed over where its column is absent."""
    rated: bool = False
    """Whether a bare label or a rating may stand for scores, as it may where those are to be recalibrated."""
    by_source: bool = False
    """Whether the `models` are a cascade's, each of which may have answered only some of the items."""

    def names(self) -> list[str]:
        return [name for name in (*self.features, self.cluster, self.stake, *self.others) if name is not None]

    def layout(self, table: Table) -> Layout:
        return Layout(table, self.columns, self.names(), self.lenient, self.models)


@dataclass(frozen=True)
class Vocabulary:
    """What one table taught about reading the next: a policy's items must be read as its log was."""

    classes: tuple[str, ...]
    reviewers: tuple[str, ...]
    """When a table is read with a known vocabulary, its new reviewers follow the known ones."""
    features: tuple[Feature, ...]
    scales: Mapping[str, RatingScale] = field(default_factory=dict)
    """Of the models that give no probabilities, by name. The first model's name is empty."""


@dataclass(frozen=True)
class ReviewLog:
    """Arrays with one entry an item, but for the ballots."""

    items: Items
    vocabulary: Vocabulary
    form: ScoreForm
    probs: Floats
    other_probs: tuple[Floats, ...]
    """The further models' probabilities."""
    unscored: Bools
    """The items to which the model gave no usable reply, and whose `probs` are even. A person must decide them.

    Only a log that is read without its truth has any. From one that is to be judged, they are left out with a note.
    """
    truth: Ints
    """MISSING where not known."""
    ballots: Ballots
    clusters: Ints
    """Without a cluster column, each item is its own."""
    stake: Floats
    features: Floats | None
    review_prob: Floats | None
    truth_prob: Floats | None
    notes: tuple[str, ...]
    unused: tuple[str, ...]
    """The columns that were not read."""
    version_column: str | None = None
    """The one that names the version of the model."""
    rated_columns: Mapping[str, list[str]] = field(default_factory=dict)
    """Those that each model with a scale was read from."""
    earlier: tuple["ReviewLog", ...] = ()
    """The items of each earlier version of the model, where those were set apart. Shared clusters share a code."""

    def __len__(self) -> int:
        return len(self.probs)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.vocabulary.classes

    @property
    def model_versions(self) -> tuple[str, ...]:
        column = self.version_column
        return tuple(self.items.table.text(column).drop_nulls().unique().sort()) if column else ()

    @property
    def votes(self) -> Votes:
        return self.ballots.votes

    @property
    def reviewed(self) -> Bools:
        """Whether anybody has looked at each item, with or without giving an answer."""
        seen = np.zeros(len(self), bool)
        seen[self.votes.item] = seen[self.ballots.abstentions.item] = True
        return seen


def read_log(
    table: Table,
    wanted: Wanted,
    known: Vocabulary | None = None,
    *,
    in_input_order: bool = False,
    with_truth: bool = True,
    scores: Scores | None = None,
) -> ReviewLog:
    """Check a table and read it as a log.

    Unless `in_input_order`, the items are sorted by id, or by content where they have none, so that nothing
    computed from the log can depend on the order of its rows. With `scores`, none are looked for in the table.
    """
    table, are_replies = (table, False) if scores else _with_plain_scores(table, wanted, known)
    notes = list(table.notes)
    table, unscored = set_aside_unscored(
        wanted.layout(table), known.classes if known else None, notes, keep=not with_truth
    )
    layout = wanted.layout(table)
    item_column, truth_column = layout.one("item"), layout.one("truth") if with_truth else None
    vote_columns, ignored_truth = VoteColumns.find(layout), None if with_truth else _truth_column(table, wanted)
    answers = [*filter(None, [truth_column]), *vote_columns.label_columns]

    @cache
    def labels() -> list[str]:
        return _labels(table, answers, wanted)

    scales, read_from = dict(known.scales) if known else {}, dict[str, list[str]]()

    def scores_of(name: str, classes: Sequence[str] | None) -> Scores:
        stem = f"{name}_" if name else own_stem(layout)
        if name in scales or (wanted.rated and not known and rated_columns(wanted.layout(table), stem)):
            rated, scales[name] = read_rated(layout, stem, labels, classes, scales.get(name), notes)
            read_from[name] = rated.columns
            return rated
        return read_scores(layout, stem, labels, classes, notes)

    scores = scores or scores_of("", known.classes if known else None)
    if known is None and (are_replies or scores.kind == "prediction"):
        predicted = {scores.classes[top] for top in np.unique(scores.probs.argmax(axis=1)[~unscored])}
        _refuse_stray_votes(table, predicted, truth_column, vote_columns.label_columns, wanted)
    scores.probs[unscored] = 1 / len(scores.classes)
    others = [scores_of(name, scores.classes).probs for name in wanted.models]
    classes = Names(scores.classes)
    ballots, reviewers = vote_columns.read(
        table, classes, wanted.abstentions, known.reviewers if known else None, notes
    )
    truth = read_labels(table, truth_column, classes, notes) if truth_column else np.full(len(table), MISSING)
    chances = [layout.one(role) if with_truth else None for role in ("review_prob", "truth_prob")]
    stated = [*filter(None, [vote_columns.stated.confidence]), *vote_columns.stated.beliefs.values()]
    for name in wanted.features:
        if find_column(table, name) in answers + stated:
            raise table.error("a feature must be known before anybody reviews the item. Leave this one out.", name)

    items = Items.of(table, item_column)
    if not in_input_order:
        named = [*filter(None, [*(find_column(table, name) for name in wanted.names()), *chances])]
        items = items.reordered(_canonical_order(items, [scores.probs, *others, truth], ballots, named))
    ballots, truth = ballots.by_item(items), items.value(truth, truth_column or "")
    features = known.features if known else learn_features(items, wanted.features, notes)
    version = layout.one("model_version")
    claimed = {*layout.used, *(find_column(table, name) for name in wanted.names())}
    unused = [column for column in table.columns if column not in claimed]
    unused = [column for column in unused if column not in RECORDED] if set(table.columns) >= RECORDED else unused

    return ReviewLog(
        items=items,
        vocabulary=Vocabulary(scores.classes, reviewers, features, scales),
        form=scores.form,
        probs=items.scores(scores.probs),
        other_probs=tuple(map(items.scores, others)),
        unscored=unscored[items.first_row],
        truth=truth,
        ballots=ballots,
        clusters=_clusters(items, wanted.cluster),
        stake=_stake(items, wanted.stake),
        features=read_features(items, features),
        review_prob=read_review_chances(items, chances[0], ballots),
        truth_prob=read_truth_chances(items, chances[1], truth != MISSING),
        notes=(*_layout_notes(layout, unused), *dict.fromkeys(notes)),
        unused=tuple(column for column in unused if column != ignored_truth),
        version_column=version,
        rated_columns=read_from,
    )


def _truth_column(table: Table, wanted: Wanted) -> str | None:
    try:
        return wanted.layout(table).one("truth")
    except InputError:
        return None


def _labels(table: Table, columns: Sequence[str], wanted: Wanted) -> list[str]:
    """The labels in some columns but for the abstentions, and the classes that the user declared."""
    seen = without_abstentions(labels_seen(table, columns), wanted.abstentions)
    known = Names(seen)
    return seen + [name for name in listed(wanted.columns.get(CLASSES, "")) if known.find(name) is None]


def _refuse_stray_votes(table: Table, predicted: set[str], truth: str | None, votes: list[str], wanted: Wanted) -> None:
    """Where the labels define the classes, a typo or an "unsure" among the votes must not become one."""
    classes = {spelling(name): name for name in (*_labels(table, [truth] if truth else [], wanted), *predicted)}
    strays = [label for label in _labels(table, votes, wanted) if spelling(label) not in classes]
    is_second_class = len(classes) == len(strays) == 1
    has_long_tail = len(classes) >= _MANY_CLASSES and len(table) < _MANY_CLASSES * len(classes)
    if not strays or is_second_class or has_long_tail:
        return
    declared = quote(f"{CLASSES}={','.join(strays)}", 200)
    for column in votes:
        if (rows := np.flatnonzero(found_among(text := table.text(column), Names(strays)) != MISSING)).size:
            raise table.error(
                f"the vote {quote(text[int(rows[0])])} is no class that the model predicts or the truth has, which are "
                f"{listing(in_natural_order(classes.values()))}. Correct it, or declare a vote that is no answer with "
                f"--abstentions. If it is a class, say so with --columns {declared}.",
                column,
                int(rows[0]),
            )


def _with_plain_scores(table: Table, wanted: Wanted, known: Vocabulary | None) -> tuple[Table, bool]:
    """Choose among a form's questions, and spread a model's own output over ordinary columns.

    Also whether that output is replies, which were scored over the labels that the table happens to use.
    """
    question = wanted.columns.get(QUESTION)
    table = choose_question(wanted.layout(table), wanted.columns, known.classes if known else None)
    lone = [name for role, name in wanted.columns.items() if role == "score" or role.startswith("p_")]
    table = with_lone_scores(table, [column for name in lone if name and (column := find_column(table, name))])
    layout = wanted.layout(table)
    answers = [*filter(None, [_truth_column(table, wanted)]), *VoteColumns.find(layout).label_columns]
    if any(table.class_names(column) is not None for column in answers):
        scored = [*layout.family("p_"), *labels_seen(table, filter(None, [layout.one("prediction")]))]
        table = with_class_names(table, answers, known.classes if known else scored)
    if has_scores(layout):
        return table, False
    if known:
        return expand_scores(table, known.classes, question), False
    labels, are_replies = _labels(table, answers, wanted), holds_replies(table)
    if are_replies:
        check_size(table, len(labels), next(iter(answers), None))
    return expand_scores(table, labels, question, is_new=True), are_replies


def _canonical_order(items: Items, by_row: list[np.ndarray], ballots: Ballots, named: list[str]) -> Ints:
    table = items.table
    if items.column is not None:
        return np.asarray(table.text(items.column).gather(items.first_row).arg_sort().to_numpy(), np.int64)
    for votes in (ballots.votes, ballots.abstentions, ballots.assisted):
        # Whole numbers add exactly, so each row's votes get the same signature in any order.
        by_row.append(
            np.bincount(votes.item, (votes.label * 7919 + votes.reviewer + 9001) ** 2 % 1_000_003, len(table))
        )
        if votes.confidence is not None:
            by_row.append(np.bincount(votes.item, np.nan_to_num(votes.confidence), len(table)))
    by_row += [table.numbers(c) if table.holds_numbers(c) else items.levels(c)[1] for c in named]
    return np.argsort(rank_rows(*by_row), kind="stable")


def _clusters(items: Items, name: str | None) -> Ints:
    if name is None:
        return np.arange(len(items))
    column = need_column(items.table, name, "was named as the cluster")
    codes = items.levels(column)[1]
    if (codes == MISSING).any():
        problem = "the cluster is empty. Fill it in; an item that stands alone can have its own id here."
        raise items.error(problem, column, int(codes.argmin()))
    return codes


def _stake(items: Items, name: str | None) -> Floats:
    if name is None:
        return np.ones(len(items))
    column = need_column(items.table, name, "is needed as the stake")
    stake = items.numbers(column)
    bad = ~((stake >= 0) & (stake <= 1e30))
    if bad.any():
        raise items.error("a stake must be a number, zero or more. Correct the cell.", column, int(bad.argmax()))
    return stake


def _layout_notes(layout: Layout, unused: list[str]) -> list[str]:
    notes = []
    if renamed := layout.renamed():
        more = f", and {len(renamed) - 8:,} more" if len(renamed) > 8 else ""
        notes.append(f"Columns read under another name: {', '.join(renamed[:8])}{more}.")
    if "item" not in layout.used.values():
        notes.append("There is no item column, so each row was taken as an item of its own.")
    if unused:
        notes.append(f"Columns not used: {listing(unused)}.")
    return notes


def read_chances(items: Items, column: str | None, chosen: Ints, happened: str) -> Floats | None:
    """Each item's logged chance of something that happened to the `chosen`, for whom an empty cell means 1."""
    certain = np.where(np.isin(np.arange(len(items)), chosen), 1, np.nan)
    return None if column is None else _chances(items, column, chosen, happened, certain)


def read_review_chances(items: Items, column: str | None, ballots: Ballots) -> Floats | None:
    if column is None or (len(items) and np.isnan(items.numbers(column)).all()):
        return None
    return _chances(
        items, column, np.concatenate([ballots.votes.item, ballots.abstentions.item]), "was reviewed", np.nan
    )


def read_truth_chances(items: Items, column: str | None, known: Bools) -> Floats | None:
    """A list of items to label gives chances only for those drawn.

    A truth without a chance was there before the draw, so it counts as certain. The other items' chances weigh
    nothing, and only widen intervals, so the draw's overall rate stands in for them.
    """
    if column is None or (empty := np.isnan(items.numbers(column))).all():
        return None
    rate = max(int((known & ~empty).sum()), 1) / max(int((~known | ~empty).sum()), 1)
    return _chances(items, column, np.flatnonzero(known), "has a truth", np.where(known, 1, rate))


def _chances(items: Items, column: str, chosen: Ints, happened: str, if_empty: Floats | float) -> Floats:
    """Each item's chance of being chosen for something. Some were."""
    chances = np.where(np.isnan(logged := items.numbers(column)), if_empty, logged)
    if (bad := ~((chances >= 0) & (chances <= 1))).any():
        problem = "this must be a chance from 0 to 1, for every item. Correct the cell, or drop the column."
        raise items.error(problem, column, int(bad.argmax()))
    if (impossible := chosen[chances[chosen] < 1e-9]).size:
        raise items.error(f"the chance is 0, yet the item {happened}. Correct the cell.", column, int(impossible[0]))
    return chances


def lacking_roles(log: ReviewLog) -> list[str]:
    """Those of "truth" and "human" that no row has."""
    lacking = {"truth": (log.truth == MISSING).all(), "human": not log.reviewed.any()}
    return [role for role, lacks in lacking.items() if lacks]


def unread_labels(log: ReviewLog) -> list[str]:
    """The unused columns of words that hold mostly classes, and not just the model's own answers."""
    table, classes, found = log.items.table, Names(log.classes), []
    for column in log.unused:
        if _OF_A_MODEL.search(column) or table.frame[column].dtype != pl.String:
            continue
        glance = table.frame[column].drop_nulls().head(_GLANCE)
        if not any(classes.find(cell) is not None for cell in glance) or table.holds_numbers(column):
            continue
        text = table.text(column).gather(log.items.first_row)
        known = (labels := found_among(text, classes)) != MISSING
        is_own = len(log) > 1 and known.all() and (labels == log.probs.argmax(axis=1)).all()
        if known.sum() > text.count() / 2 and not is_own:
            found.append(column)
    return found


def refuse_bare_label(log: ReviewLog, wanted: Wanted) -> None:
    """Ask about a column called "label" where it may be the truth or the votes that the log otherwise lacks."""
    table = log.items.table
    column = find_column(table, "label")
    claimed = [*wanted.columns.values(), *(find_column(table, name) for name in wanted.names())]
    roles = [role for role in lacking_roles(log) if role not in wanted.columns]
    if column is None or column in claimed or not roles or find_column(table, "priority"):
        return
    options = " or ".join(f"--columns {role}={column}" for role in (*roles, "prediction"))
    raise table.error(
        f"this could hold the truth, a person's vote or the model's answer. Say which with {options}, "
        f"or leave it out with {' '.join(f'--columns {role}=' for role in roles)}.",
        column,
    )


def missing_role(log: ReviewLog, role: str, meaning: str) -> Exception:
    """The error for a log in which no row has a role that the work needs."""
    table = log.items.table
    hint = ""
    if column := find_column(table, "label"):
        hint = f" The column {quote(column)} could hold the truth or a person's vote, so it was not guessed."
    return table.error(
        f"no row has {meaning}.{hint} Add a column {role}, or name the column that holds it with "
        f"--columns {role}=NAME. The columns are {listing(table.columns, 30)}."
    )
