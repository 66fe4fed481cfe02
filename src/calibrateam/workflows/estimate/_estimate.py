"""estimate: how the model or the team is doing on items whose truth is not known yet.

The work has three steps: `prepare` fits an Estimator once, `Estimator.tally` sums up each batch on its own, and
`finish` concludes from the merged tallies.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from ..._base.files import PathLike
from ..._base.options import as_name, as_names, as_whole
from ..._base.progress import steps
from ...data import BatchReader, CostsLike, DaskReader, LogLike, Wanted, check_shared, find_column, survey, whole_items
from ..policy._option import as_policy
from ..policy._policy import Policy
from ._chunks import Chunking, fitting_period
from ._finish import finish
from ._result import Estimate
from ._setup import EstimateRequest, prepare
from ._tally import Estimator, Tally, check_room

if TYPE_CHECKING:
    from distributed import Client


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
    policy: Policy | PathLike | None = None,
    costs: CostsLike | None = None,
    stake: str | None = None,
    cluster: str | None = None,
    abstentions: str | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
    client: "Client | None" = None,
) -> Estimate:
    """Estimate accuracy, precision, recall, F1, cost and the confusion matrix on items without their truth.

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
        policy: A policy or its file. Judge the team that it runs, and not the model alone.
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
    chunking = Chunking.checked(chunk, time, period, as_names(by, "by"))
    wanted = Wanted(
        columns={} if columns is None else columns,
        features=as_names(features, "features"),
        cluster=as_name(cluster, "cluster"),
        stake=as_name(stake, "stake"),
        others=(*chunking.by, *filter(None, [chunking.time])),
        abstentions=as_names(abstentions, "abstentions"),
    )
    request = EstimateRequest(wanted, chunking, as_policy(policy), costs, as_whole(seed, "seed"), positive_class)
    request.check(reference)
    check_shared(client, items)
    with threadpool_limits(1):
        source = BatchReader(items, request.reading(wanted))
        estimator, learned, notes = prepare(request, source, reference)
        source.make_room(estimator.costs.n_classes)
        estimator, tally, read = _tallied(
            estimator, source, None if client is None else DaskReader(client, items, source)
        )
        return finish(estimator, learned, tally, source.head.name, [*notes, *read])


def _merged(tallies: Iterable[Tally]) -> Tally:
    return reduce(Tally.merge, tallies, Tally())


def _tallied(
    estimator: Estimator, source: BatchReader, remote: DaskReader | None
) -> tuple[Estimator, Tally, tuple[str, ...]]:
    """The estimator with its period settled, the tally of all batches, and the reader's notes."""
    head, chunking = source.head, estimator.chunking
    time = None if chunking.time is None else find_column(head, chunking.time)
    item = estimator.wanted.layout(head).one("item")
    found = survey(source, item, time) if remote is None else remote.survey(item, time)
    check_room(-(-found.n_rows // (chunking.rows or found.n_rows)), estimator.width)
    if time is not None and found.times is None:
        raise head.error("every date is empty. Name another column.", time)
    if found.times is not None and chunking.period is None:
        period = fitting_period(*found.times, has_clock=found.has_clock)
        estimator = replace(estimator, chunking=replace(chunking, period=period))
    if remote is not None:
        return estimator, remote.merged(found, estimator.tally, _merged), found.notes
    tally, progress = Tally(), steps("Estimating", range(found.n_batches + found.n_split_rows // source.rows + 1))
    for batch, places in whole_items(source, found):
        next(progress, None)
        tally.merge(estimator.tally(batch, places))
    return estimator, tally, found.notes
