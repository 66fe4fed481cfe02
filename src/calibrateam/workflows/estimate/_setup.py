"""The first step of an estimate: settling the classes, costs and calibration that all batches share."""

from dataclasses import dataclass, replace

from ..._base.errors import InputError, listing, quote
from ..._base.progress import steps
from ...data import (
    BatchReader,
    CostsLike,
    LogLike,
    Names,
    ReviewLog,
    Table,
    Wanted,
    check_renames,
    find_column,
    in_natural_order,
    labels_seen,
    load_table,
    need_column,
    read_log,
    with_every_label,
)
from ...evaluation._inputs import costs_of
from ...policy._format import PolicyFile
from ...policy._positive import positive_class
from ..policy._decide import is_bare_output, read_for, wanted_by
from ..policy._option import with_its_cluster
from ._chunks import Chunking
from ._grid import MAX_FEATURES
from ._reference import Reference, learn
from ._tally import Estimator


@dataclass(frozen=True)
class EstimateRequest:
    """The checked options."""

    wanted: Wanted
    chunking: Chunking
    policy: PolicyFile | None
    costs: CostsLike | None
    seed: int
    positive_class: str | None = None

    @property
    def features(self) -> list[str]:
        """Those that the reference is reweighted by: the named ones and the policy's."""
        own = () if self.policy is None else (feature.name for feature in self.policy.features)
        return list(dict.fromkeys([*self.wanted.features, *own]))[:MAX_FEATURES]

    def check(self, reference: LogLike | None) -> None:
        check_renames(self.wanted.columns, () if self.policy is None else self.policy.models)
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
        merged = wanted_by(self.policy, replace(wanted, others=(*wanted.others, *wanted.features)))
        return replace(merged, lenient={*merged.lenient, *wanted.lenient})


def prepare(
    request: EstimateRequest, source: BatchReader, reference: LogLike | None
) -> tuple[Estimator, Reference | None, list[str]]:
    """Settle all that the batches share. Also return what was assumed on the way."""
    head, policy, notes = source.head, request.policy, list[str]()
    if not len(head):
        raise head.error("there are no rows. Give a table with a row for each item.")
    table, log = None, None
    if reference is not None:
        table = load_table(reference, "the reference", request.reading(_lenient(request.wanted)))
    wanted = with_its_cluster(request.wanted, policy, [head] if table is None else [head, table], notes)
    request = replace(request, wanted=wanted)
    if table is not None:
        log = _read_reference(request, table, source, notes)
        # A renaming or a cluster need only fit one of the two tables.
        fitting = {role for role, name in wanted.columns.items() if _has(table, role, name)}
        wanted = replace(wanted, lenient=fitting)
        if wanted.cluster and find_column(table, wanted.cluster) and not find_column(head, wanted.cluster):
            notes.append(f"The items have no column {quote(wanted.cluster)}, so they count as independent.")
            wanted = replace(wanted, cluster=None)
    wanted = _fitted_to(request.reading(wanted), head)
    _check_named(head, request, wanted)

    if policy is not None:
        vocabulary = (log or read_for(policy, head, wanted, deciding=True)).vocabulary
        costs = policy.costs if policy.guarantee is None else policy.guarantee.stated_costs
        estimator = Estimator(wanted, vocabulary, policy.scores, policy.actions, costs, request.chunking, policy)
    else:
        first = log or read_log(head if _names_classes(head, wanted) else with_every_label(source, wanted), wanted)
        actions, costs = costs_of(request.costs, first.classes, notes)
        if first.form == "top" and log is None and not costs.names_classes:
            raise head.error("a prediction and its confidence say too little for these costs. Give --reference LOG.")
        estimator = Estimator(wanted, first.vocabulary, first.form, actions, costs, request.chunking)
    estimator = replace(estimator, cluster=wanted.cluster, positive=_positive(request, estimator, head))
    estimator.read(head)
    if log is None:
        return estimator, None, notes
    [(estimator, learned)] = (learn(estimator, log, request.features, request.seed) for _ in steps("Calibrating", [0]))
    return estimator, learned, notes


def _positive(request: EstimateRequest, estimator: Estimator, head: Table) -> int | None:
    classes, name = estimator.vocabulary.classes, request.positive_class
    if name is None:
        return positive_class(classes, estimator.wanted.layout(head), request.policy)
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


def _read_reference(request: EstimateRequest, table: Table, source: BatchReader, notes: list[str]) -> ReviewLog:
    wanted = request.reading(_lenient(request.wanted))
    wanted, policy = _fitted_to(wanted, table), request.policy
    if not len(table):
        raise table.error("there are no rows. Give a log with true classes.")
    if wanted.cluster and not find_column(table, wanted.cluster):
        notes.append(f"The reference has no column {quote(wanted.cluster)}, so its items count as independent.")
        wanted = replace(wanted, cluster=None)
    if wanted.stake and not find_column(table, wanted.stake) and (policy is None or policy.stake is None):
        notes.append(f"The reference has no column {quote(wanted.stake)}, so its items have equal stakes.")
        wanted = replace(wanted, stake=None)
    if absent := [name for name in request.chunking.by if not find_column(table, name)]:
        notes.append(
            f"The reference has no column {listing(absent)}, so those groups are assumed to be calibrated alike."
        )
    if policy is not None:
        return read_for(policy, table, wanted, deciding=False)
    log = read_log(table, wanted)
    if log.form != "top":
        return log
    # Here the classes are only the labels that were seen, and the new items may have more.
    theirs = _fitted_to(_lenient(request.wanted), source.head)
    sample, known = with_every_label(source, theirs), Names(log.classes)
    labels = labels_seen(sample, filter(None, map(theirs.layout(sample).one, ("prediction", "truth"))))
    if not (new := [label for label in labels if known.find(label) is None]):
        return log
    notes.append(f"The reference never has {listing(new)}; check that these are classes, not typos.")
    return read_log(table, wanted, replace(log.vocabulary, classes=in_natural_order([*log.classes, *new])))
