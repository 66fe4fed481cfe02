"""Reading for an estimate: the reference whole, and the new items in batches that share its classes and costs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._base.arrays import Ints
from .._base.errors import InputError, listing, quote
from .._base.progress import steps
from ..data import (
    BatchReader,
    CostsLike,
    DaskReader,
    Feature,
    Layout,
    LogLike,
    Names,
    NothingScoredError,
    ReviewLog,
    ScoreForm,
    Table,
    Vocabulary,
    VoteColumns,
    Wanted,
    check_renames,
    find_column,
    in_natural_order,
    is_bare_output,
    labels_seen,
    learn_features,
    load_table,
    need_column,
    read_features,
    read_log,
    survey,
    whole_items,
    with_every_label,
)
from ..diagnostics._truth_selection import TruthTally, without_truth
from ..evaluation._inputs import costs_of
from ..monitoring._forecasts import ACTION
from ..monitoring._prevalence import PrevalenceTally, TruthSampling
from ..monitoring._shift import MAX_FEATURES
from ..monitoring._tally import BatchNotes, Chunking, Monitor, Tally, check_room, fitting_period
from ..policy._format import PolicyFile
from ..policy._positive import positive_class
from ..policy._reading import read_for, wanted_by
from ..policy.cascade._deciding import read_for_cascade, wanted_by_cascade
from ..policy.cascade._file import CascadeFile
from ..policy.cascade._outcome import outcome_of
from ..report.estimate._sentences import READING_NOTES
from ._policy import with_its_cluster


@dataclass(frozen=True)
class EstimateRequest:
    """The checked options."""

    wanted: Wanted
    chunking: Chunking
    policy: PolicyFile | CascadeFile | None
    costs: CostsLike | None
    seed: int
    positive_class: str | None = None

    @property
    def features(self) -> list[str]:
        """Those that the reference is reweighted by: the named ones and the policy's."""
        own = (feature.name for feature in self.policy.features) if isinstance(self.policy, PolicyFile) else ()
        return list(dict.fromkeys([*self.wanted.features, *own]))[:MAX_FEATURES]

    @property
    def joining(self) -> Wanted:
        """What the tables of the items are joined for. With a policy, one may hold only the actions of `apply`."""
        wanted = self.reading(self.wanted)
        return wanted if self.policy is None else replace(wanted, others=(*wanted.others, ACTION))

    def check(self, reference: LogLike | None) -> None:
        check_renames(self.wanted.columns, self.reading(Wanted()).models)
        if self.policy is not None and self.costs is not None:
            raise InputError("A policy brings the costs that it was planned with. Leave out --costs, or plan again.")
        if self.wanted.features and reference is None:
            raise InputError("features serve to reweight a reference. Give --reference LOG, or leave them out.")
        if len(self.wanted.features) > MAX_FEATURES:
            raise InputError(f"There are {len(self.wanted.features):,} features. Name at most {MAX_FEATURES}.")

    def reading(self, wanted: Wanted) -> Wanted:
        """With a policy's own wishes. Only its features are read as such, so any others are only named."""
        if self.policy is None:
            return wanted
        if isinstance(self.policy, CascadeFile):
            merged = wanted_by_cascade(self.policy, wanted)
        else:
            merged = wanted_by(self.policy, replace(wanted, others=(*wanted.others, *wanted.features)))
        return replace(merged, lenient={*merged.lenient, *wanted.lenient})


@dataclass(frozen=True)
class ItemReader:
    """Reads every batch of the new items with the same classes, and their scores in the same form."""

    wanted: Wanted
    vocabulary: Vocabulary
    form: ScoreForm
    policy: PolicyFile | CascadeFile | None
    ignores_truth: bool = False

    def __call__(self, table: Table) -> ReviewLog:
        log = self._read(table)
        return without_truth(log, np.ones(len(log), bool)) if self.ignores_truth else log

    def _read(self, table: Table) -> ReviewLog:
        if self.policy is not None:
            return _read_for(self.policy, table, self.wanted, self.vocabulary.features)
        log = read_log(table, self.wanted, self.vocabulary, in_input_order=True)
        if log.form != self.form:
            needed = "prediction and confidence" if self.form == "top" else "a probability for each class"
            raise table.error(f"the scores have another form than in the reference. Give {needed} in both.")
        return log


def _read_for(
    policy: PolicyFile | CascadeFile, table: Table, wanted: Wanted, features: tuple[Feature, ...] | None = None
) -> ReviewLog:
    """A cascade's outcome is a model's log, with the `features` that were learned from the reference, if any."""
    if isinstance(policy, PolicyFile):
        return read_for(policy, table, wanted, deciding=False)
    named = replace(wanted, features=(), others=(*wanted.others, *wanted.features))
    log, notes = outcome_of(policy, read_for_cascade(policy, table, named, deciding=False)), list[str]()
    features = learn_features(log.items, wanted.features, notes) if features is None else features
    vocabulary, values = replace(log.vocabulary, features=features), read_features(log.items, features)
    return replace(log, vocabulary=vocabulary, features=values, notes=(*log.notes, *notes))


def prepare(
    request: EstimateRequest, batches: BatchReader, reference: LogLike | None, notes: list[str]
) -> tuple[Monitor, ItemReader, ReviewLog | None]:
    """Settle all that the batches share, and read the reference. What is assumed on the way goes into `notes`."""
    head, policy = batches.head, request.policy
    if not len(head):
        raise head.error("there are no rows. Give a table with a row for each item.")
    table, log = None, None
    if reference is not None:
        table = load_table(reference, "the reference", request.reading(_lenient(request.wanted)))
    wanted = with_its_cluster(request.wanted, policy, [head] if table is None else [head, table], notes)
    request = replace(request, wanted=wanted)
    if table is not None:
        log = _read_reference(request, table, batches, notes)
        # A renaming or a cluster need only fit one of the two tables.
        fitting = {role for role, name in wanted.columns.items() if _has(table, role, name)}
        wanted = replace(wanted, lenient=fitting)
        if wanted.cluster and find_column(table, wanted.cluster) and not find_column(head, wanted.cluster):
            notes.append(READING_NOTES["items lack cluster"].format(quote(wanted.cluster)))
            wanted = replace(wanted, cluster=None)
    wanted = _fitted_to(request.reading(wanted), head)
    _check_named(head, request, wanted)
    if is_listed := isinstance(policy, PolicyFile) and _lists_reviews(head):
        wanted = replace(wanted, others=(*wanted.others, ACTION))

    if policy is not None:
        first = log or (
            read_for(policy, head, wanted, deciding=True)
            if isinstance(policy, PolicyFile)
            else _read_for(policy, head, wanted)
        )
        actions, costs = policy.actions, policy.stated_costs
    else:
        first = log or read_log(head if _names_classes(head, wanted) else with_every_label(batches, wanted), wanted)
        actions, costs = costs_of(request.costs, first.classes, notes)
        if first.form == "top" and log is None and not costs.names_classes:
            raise head.error("a prediction and its confidence say too little for these costs. Give --reference LOG.")
    positive = _positive(request, first.classes, wanted.layout(head))
    read = ItemReader(wanted, first.vocabulary, first.form, policy)
    with suppress(NothingScoredError):
        read(head)
    chunking, stake, cluster = request.chunking, wanted.stake, wanted.cluster
    layout, shares = wanted.layout(head), None
    if layout.one("truth") is not None:
        shares = PrevalenceTally(len(first.classes), _has_vote_columns(layout), cluster is not None, TruthSampling())
    team, cascade = (None, policy) if isinstance(policy, CascadeFile) else (policy, None)
    monitor = Monitor(first.classes, actions, first.form, costs, chunking, team, stake, cluster, positive, shares)
    monitor = replace(monitor, cascade=cascade, version_column=layout.one("model_version"))
    batches.make_room(len(monitor.classes))
    if is_listed:
        monitor = replace(monitor, pending="listed")
    elif team is not None and _has_reviews(batches, read):
        monitor = replace(monitor, pending="none")
    return monitor, read, log


def _lists_reviews(table: Table) -> bool:
    """Whether the table has the actions that `apply` gave, and not another column of that name."""
    column = find_column(table, ACTION)
    return column is not None and table.text(column)[0] in ("auto", "ask", "reviewed")


def _has_vote_columns(layout: Layout) -> bool:
    columns = VoteColumns.find(layout)
    return bool(columns.labels or columns.counts or columns.stated.beliefs)


def _has_reviews(batches: BatchReader, read: ItemReader) -> bool:
    """Reads only as far as the first review."""
    if _has_vote_columns(read.wanted.layout(batches.head)):
        for batch in batches:
            with suppress(NothingScoredError):
                if read(batch).reviewed.any():
                    return True
    return False


def tally_batches(
    monitor: Monitor, read: ItemReader, batches: BatchReader, remote: DaskReader | None, notes: list[str]
) -> tuple[Monitor, Tally]:
    """The monitor with its period settled by a first pass, and the tally of all the items from a second."""
    head, chunking = batches.head, monitor.chunking
    time = None if chunking.time is None else find_column(head, chunking.time)
    item = read.wanted.layout(head).one("item")
    found = survey(batches, item, time) if remote is None else remote.survey(item, time)
    notes += found.notes
    check_room(-(-found.n_rows // (chunking.rows or found.n_rows)), monitor.width)
    if time is not None and found.times is None:
        raise head.error("every date is empty. Name another column.", time)
    if found.times is not None and chunking.period is None:
        period = fitting_period(*found.times, has_clock=found.has_clock)
        monitor = replace(monitor, chunking=replace(chunking, period=period))
    work = partial(_tally_batch, monitor, read)
    if remote is not None:
        return monitor, remote.merged(found, work, Tally.merged)

    def tallies() -> Iterator[Tally]:
        progress = steps("Estimating", range(found.n_batches + found.n_split_rows // batches.rows + 1))
        for batch, places in whole_items(batches, found):
            next(progress, None)
            yield work(batch, places)

    return monitor, Tally.merged(tallies())


def _tally_batch(monitor: Monitor, read: ItemReader, table: Table, places: Ints) -> Tally:
    try:
        log = read(replace(table, notes=()))
    except NothingScoredError as error:
        return Tally(batches=[BatchNotes(int(places.min()), len(places), (str(error),))])
    truths = TruthTally.of(log) if _lenient(read.wanted).layout(table).one("truth") else None
    if len(log.items.table) == len(table):
        return replace(monitor.tally(log, places), truths=truths)
    tally = monitor.tally(log, places[table.rows.among(log.items.table.rows)])
    return replace(tally, batches=[BatchNotes(int(places.min()), len(places), log.notes)], truths=truths)


def _positive(request: EstimateRequest, classes: tuple[str, ...], layout: Layout) -> int | None:
    if (name := request.positive_class) is None:
        return positive_class(classes, layout, request.policy)
    if (found := Names(classes).find(str(name))) is None:
        raise InputError(f"The positive class is {quote(name)}, but must be one of {listing(classes)}.")
    return found


def _lenient(wanted: Wanted) -> Wanted:
    return replace(wanted, lenient=wanted.columns.keys())


def _has(table: Table, role: str, name: str) -> bool:
    try:
        Wanted({role: name}, models=[role.partition("_")[0]]).layout(table)
    except InputError:
        return False
    return True


def _fitted_to(wanted: Wanted, table: Table) -> Wanted:
    """Without the renamings that may be passed over, and whose columns the table lacks."""
    kept = {
        role: name for role, name in wanted.columns.items() if role not in wanted.lenient or _has(table, role, name)
    }
    return replace(wanted, columns=kept, lenient=())


def _names_classes(table: Table, wanted: Wanted) -> bool:
    """Whether the headers alone say which classes there are."""
    layout = wanted.layout(table)
    return any(len(layout.family(prefix)) > 1 for prefix in ("p_", "logit_"))


def _check_named(table: Table, request: EstimateRequest, wanted: Wanted) -> None:
    if request.policy is None and is_bare_output(table, wanted):
        raise table.error(
            "this looks like the output of apply, whose p_ columns are the team's and not the model's. Give the "
            "original items with their votes, and the policy with --policy."
        )
    truth = replace(wanted, features=(), others=()).layout(table).one("truth")
    for names, why in ((request.chunking.by, "to group by"), (request.wanted.features, "as a feature")):
        for name in names:
            if need_column(table, name, f"was named {why}") == truth:
                raise table.error(f"the truth cannot be named {why}: no figure would be free of labels.", truth)
    if request.chunking.time is not None:
        need_column(table, request.chunking.time, "was named as the time")


def _read_reference(request: EstimateRequest, table: Table, batches: BatchReader, notes: list[str]) -> ReviewLog:
    wanted = request.reading(_lenient(request.wanted))
    wanted, policy = _fitted_to(wanted, table), request.policy
    if not len(table):
        raise table.error("there are no rows. Give a log with true classes.")
    if wanted.cluster and not find_column(table, wanted.cluster):
        notes.append(READING_NOTES["reference lacks cluster"].format(quote(wanted.cluster)))
        wanted = replace(wanted, cluster=None)
    if wanted.stake and not find_column(table, wanted.stake) and (policy is None or policy.stake is None):
        notes.append(READING_NOTES["reference lacks stake"].format(quote(wanted.stake)))
        wanted = replace(wanted, stake=None)
    if absent := [name for name in request.chunking.by if not find_column(table, name)]:
        notes.append(READING_NOTES["reference lacks groups"].format(listing(absent)))
    if policy is not None:
        return _read_for(policy, table, wanted)
    log = read_log(table, wanted)
    if log.form != "top":
        return log
    # Here the classes are only the labels that were seen, and the new items may have more.
    theirs = _fitted_to(_lenient(request.wanted), batches.head)
    sample, known = with_every_label(batches, theirs), Names(log.classes)
    labels = labels_seen(sample, filter(None, map(theirs.layout(sample).one, ("prediction", "truth"))))
    if not (new := [label for label in labels if known.find(label) is None]):
        return log
    notes.append(READING_NOTES["reference lacks classes"].format(listing(new)))
    return read_log(table, wanted, replace(log.vocabulary, classes=in_natural_order([*log.classes, *new])))
