"""estimate: how the model or the team is doing on items whose truth is not known yet."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from .._base.arrays import Floats
from .._base.errors import InputError
from .._base.files import PathLike
from .._base.forks import require_tables
from .._base.options import as_name, as_names, as_share, as_whole
from .._base.progress import stage
from ..data import BatchReader, CostsLike, DaskReader, LogLike, Wanted, check_shared, has_mixed_columns
from ..diagnostics._truth_selection import TruthIgnored
from ..monitoring._findings import MetricEstimate, Prevalences, conclude
from ..monitoring._reference import fit_reference
from ..monitoring._tally import Chunking
from ..policy._step import without_reviews
from ..report._cautions import worded
from ..report._document import Document
from ..report.estimate._layout import document
from ..report.estimate._sentences import EstimateWriter
from ..report.estimate._summary import EstimateSummary, NamedEstimate
from ._estimate_reading import EstimateRequest, prepare, tally_batches
from ._evidence import checked_reference
from ._policy import Policy, as_any_policy
from ._result import VerbResult
from ._stores import opened

if TYPE_CHECKING:
    from distributed import Client

WIDTH = 0.02

_FIGURE: dict[str, Any] = dict.fromkeys(MetricEstimate.model_fields, pl.Float64)
_ABOUT: dict[str, Any] = {"basis": pl.String, **dict.fromkeys(("n_items", "n_truths", "n_reviewed"), pl.Int64)}
_ABOUT |= {"n_to_ask": pl.Float64, "contradicted": pl.Boolean}


class Estimate(VerbResult[EstimateSummary]):
    """How the model or the team is doing on new items.

    Every frame has these columns. A figure that is not defined, or cannot be told, is null.

    - `estimate`, `low`, `high`: the best that is known, with a 95% interval for the real value on these items.
    - `label_free`, `label_free_low`, `label_free_high`: the same, as if no new item had a truth.
    - `realised`: the real value, where every item has a truth and a final answer.

    `summary`, `table` and `groups` also have the counts `n_items`, `n_truths`, `n_reviewed` and `n_to_ask`; `basis`,
    which says whether the estimate is "label-free", "corrected" by some truth, or "realised"; and `contradicted`,
    which says whether that truth is at odds with the label-free figures.
    """

    _json_name = "estimate.json"

    def __init__(self, _summary: EstimateSummary, _cells: Floats | None, _shares: Prevalences) -> None:
        super().__init__(_summary)
        self._cells, self._shares = _cells, _shares

    def _document(self) -> Document:
        return document(self._summary)

    @property
    def table(self) -> pl.DataFrame:
        """A row for each `chunk`, numbered from 0, and `metric`. Without chunking there is one chunk.

        `name` gives the chunk's rows or period, and `shifted` says whether its items are unlike the reference.
        """
        return _frame(self._summary.chunks, {"chunk": pl.Int64}, {"shifted": pl.Boolean, "name": pl.String})

    @property
    def summary(self) -> pl.DataFrame:
        """A row for each `metric`, over all items."""
        return _frame([self._summary.overall], {}, {})

    @property
    def groups(self) -> pl.DataFrame:
        """A row for each column `by`, `group` in it, and `metric`."""
        return _frame(self._summary.groups, {"by": pl.String, "group": pl.String}, {})

    @property
    def by_class(self) -> pl.DataFrame:
        """A row for each `class` and `metric`: precision, recall, F1 and prevalence, over all items."""
        bases = {"prevalence": self._summary.prevalence.overall.basis}
        rows = [
            (name, metric, *vars(figure).values(), bases.get(metric, self._summary.overall.basis))
            for name, metrics in self._summary.by_class.items()
            for metric, figure in metrics.items()
        ]
        return pl.DataFrame(
            rows, {"class": pl.String, "metric": pl.String, **_FIGURE, "basis": pl.String}, orient="row"
        )

    @property
    def prevalence(self) -> pl.DataFrame:
        """Each `class`'s share of all items, then of each `chunk`, then of each `group` in a column `by`.

        Where `basis` is "label-free", the shares rest on calibration. `truths_needed` says how many truths in all,
        drawn at random, would give an interval of the wanted width.
        """
        about, classes, figures = self._summary.prevalence, self._summary.classes, self._shares.figures
        schema: dict[str, Any] = {"name": pl.String, "chunk": pl.Int64, "by": pl.String, "group": pl.String}
        last = {name: _ABOUT[name] for name in ("basis", "n_items", "n_truths")}
        rows = [[getattr(each, n) for n in schema | last] for each in (about.overall, *about.chunks, *about.groups)]
        place, k = np.divmod(np.arange(len(rows) * len(classes)), len(classes))
        places = pl.DataFrame(rows, schema | last, orient="row")[place]
        return places.select(
            *schema,
            pl.Series("class", classes).gather(k),
            *(pl.Series(name, figures[..., at].ravel(), nan_to_null=True) for at, name in enumerate(_FIGURE)),
            *last,
            pl.Series("truths_needed", self._shares.truths_needed.ravel(), nan_to_null=True).cast(pl.Int64),
        )

    @property
    def confusion(self) -> pl.DataFrame:
        """A row for each `truth` and `answer`, with the number of items. It is empty beyond 1,200,000 cells."""
        cells = np.zeros((0, 1, len(_FIGURE))) if self._cells is None else self._cells
        truth, answer = np.divmod(np.arange(cells[..., 0].size), cells.shape[1])
        columns = [
            pl.Series("truth", self._summary.classes).gather(truth),
            pl.Series("answer", self._summary.actions).gather(answer),
            *(pl.Series(name, cells[..., at].ravel(), nan_to_null=True) for at, name in enumerate(_FIGURE)),
        ]
        return pl.DataFrame(columns)


def with_warnings(result: Estimate, first: Sequence[str]) -> Estimate:
    summary = result._summary
    return Estimate(summary.model_copy(update={"warnings": [*first, *summary.warnings]}), result._cells, result._shares)


def _frame(slices: Sequence[NamedEstimate], first: dict[str, Any], last: dict[str, Any]) -> pl.DataFrame:
    last = _ABOUT | last
    rows = [
        (*(getattr(each, name) for name in first), metric, *vars(figure).values(), *(getattr(each, n) for n in last))
        for each in slices
        for metric, figure in each.metrics.items()
    ]
    return pl.DataFrame(rows, first | {"metric": pl.String} | _FIGURE | last, orient="row")


def estimate(
    items: LogLike,
    reference: LogLike | None = None,
    chunk: int | None = None,
    *,
    time: str | None = None,
    period: str | None = None,
    by: str | Sequence[str] = (),
    features: str | Sequence[str] = (),
    positive_class: str | None = None,
    width: float = WIDTH,
    policy: Policy | PathLike | None = None,
    costs: CostsLike | None = None,
    stake: str | None = None,
    cluster: str | None = None,
    abstentions: str | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
    client: "Client | None" = None,
) -> Estimate:
    """Estimate accuracy, precision, recall, F1, cost, the confusion matrix and each class's prevalence on new items.

    Calibrated probabilities say how often each class is the true one, so a loss averaged over them estimates the
    real loss. That cannot see a change in P(y | x). Truth that has arrived can, and is used where there is some.

    Args:
        items: The new items: a path, which is read in batches; a data frame; or a list, to be joined on the item.
        reference: A log with true classes, to calibrate on. Without it the scores are taken to be calibrated.
        chunk: Also estimate each run of so many rows, in input order.
        time: A column of dates. Also estimate each period.
        period: "hour", "day", "week", "month", "quarter" or "year". By default, one that suits the dates.
        by: Columns whose groups are estimated too.
        features: Columns in which the new items may differ from the reference, which is reweighted to match.
            A policy adds its own.
        positive_class: The class whose precision, recall and F1 are given. By default it is the one with a guaranteed
            recall or, of two, the one called 1, true, yes or positive, or the only one with a score column.
            Failing those, the figures are means over the classes.
        width: The wanted width of an interval for a class's prevalence, from end to end. The result says how many
            truths that takes.
        policy: A policy or its file. Judge the team with the reviews that were made, and not the model alone.
            Where none has been made yet, those that the policy asks for are foreseen. A cascade is judged by
            the answers that it asked for and has, and adds the metrics `spend` and `waiting_share`.
        costs: What each answer costs under each true class, as in `plan`. A policy brings its own.
        stake: A column that multiplies each item's costs.
        cluster: A column, such as the patient, whose items depend on each other. By default, the policy's.
        abstentions: Votes that mean that the reviewer gave no answer.
        columns: Which column plays a role, as in `plan`. It applies to both tables.
        seed: The random seed.
        client: A Dask client, whose workers then read and sum up the files of `items`.

    Raises:
        InputError: A table or an option cannot be used. The message says where and why.

    >>> import polars as pl
    >>> result = estimate(pl.DataFrame({"score": [0.9, 0.2, 0.7, 0.4] * 50}), chunk=100)
    >>> result.table.filter(metric="accuracy")["estimate"].to_list()
    [0.75, 0.75]
    """
    require_tables()
    chunking = Chunking.checked(chunk, time, period, as_names(by, "by"))
    wanted = Wanted(
        columns={} if columns is None else columns,
        features=as_names(features, "features"),
        cluster=as_name(cluster, "cluster"),
        stake=as_name(stake, "stake"),
        others=(*chunking.by, *filter(None, [chunking.time])),
        abstentions=as_names(abstentions, "abstentions"),
    )
    request = EstimateRequest(wanted, chunking, as_any_policy(policy), costs, as_whole(seed, "seed"), positive_class)
    request.check(reference)
    items, reference = opened(items), None if reference is None else opened(reference)
    if not (width := as_share(width, "width")):
        raise InputError("width is 0, which takes the truth of every item. Give a share such as 0.02.")
    check_shared(client, items)
    if client is None and isinstance(items, str | os.PathLike) and has_mixed_columns(items):
        items = [items]  # A list is read whole, which lets its parts be stacked.
    with threadpool_limits(1):
        batches, notes, fitted = BatchReader(items, request.joining), list[str](), None
        monitor, read, log = prepare(request, batches, reference, notes)
        cautions = (
            []
            if log is None
            else checked_reference(without_reviews(log) if monitor.cascade else log, request.chunking.by)
        )
        if log is not None:
            with stage("Calibrating"):
                monitor, fitted = fit_reference(monitor, log, request.features, request.seed)
        remote = None if client is None else DaskReader(client, items, batches)
        monitor, tally = tally_batches(monitor, read, batches, remote, notes)
        if not tally.groups:
            raise InputError(min(tally.batches, key=lambda batch: batch.first_row).notes[0])
        if tally.truths and (selection := tally.truths.selection(monitor.classes)):
            read, cautions = replace(read, ignores_truth=True), [*worded([TruthIgnored(selection)]), *cautions]
            tally = tally_batches(monitor, read, batches, remote, [])[1]
        found = conclude(monitor, fitted, tally, width)
        if monitor.prevalence is not None and found.sampling != monitor.prevalence.sampling:
            # That only reviewed items have a truth shows only once all are counted, and changes every weight.
            monitor = replace(monitor, prevalence=replace(monitor.prevalence, sampling=found.sampling))
            found = conclude(monitor, fitted, tally_batches(monitor, read, batches, remote, [])[1], width)
    summary = EstimateWriter(found, monitor, fitted, tally.batches).summary(batches.head.name, notes)
    return with_warnings(Estimate(summary, found.confusion, found.prevalence), cautions)
