"""Passing over the files of a table on a Dask cluster, through the caller's client: Dask is not imported here.

A task only reads and returns, so one that runs twice does no harm. Everything is the result of a task, never
scattered, so that the scheduler can make again whatever a dead worker held.
"""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import getitem
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
import polars as pl

from ..._base.arrays import Ints
from ..._base.errors import InputError
from ..._base.progress import steps
from .._table import Table
from ..formats._formats import with_partition
from ..formats._sources import File, find_files
from ..formats._stacking import aligned, stacked
from ._batches import BatchReader, Hashes, Survey, among, hashed, survey
from ._joining import LogLike
from ._reading import read_batches

if TYPE_CHECKING:
    from distributed import Client

_T = TypeVar("_T")
_Placed: TypeAlias = tuple[Table, Ints]
"""Rows, and their places in the whole table."""
_Future: TypeAlias = Any
_Stack: TypeAlias = Callable[[Iterable[pl.DataFrame]], pl.DataFrame]

_BATCHES_A_HEAP = 5
_PROBE = "the same id"


def check_shared(client: "Client | None", items: LogLike) -> None:
    """Refuse items that workers could not open for themselves."""
    if client is None:
        return
    if not callable(getattr(client, "submit", None)):
        raise InputError(f"client must be a Dask Client, not {type(client).__name__}. Give Client(address).")
    is_path = isinstance(items, str | os.PathLike) and items != "-" and not os.fspath(items).startswith("/dev/fd/")
    if not is_path or any(file.copy_in or file.sheet for file in find_files(items)):  # type: ignore[arg-type]
        raise InputError(
            "On a cluster the items must be one folder or pattern of files that every worker can read. Save them, "
            "with any votes, as Parquet files, or run without Dask."
        )


class _Partition(BatchReader):
    """One of the files, in batches that have the columns of the first."""

    def __init__(self, file: File, source: BatchReader) -> None:
        self._file = replace(file, path=Path(file.path).absolute())
        self.head, self.rows = Table(source.head.frame.clear(), source.head.name), source.rows

    def __iter__(self) -> Iterator[Table]:
        batches = (with_partition(batch, self._file) for batch in read_batches(self._file.path, "", self.rows))
        return (list(aligned([self.head, batch]))[1] for batch in batches)


@dataclass(frozen=True)
class _Job:
    """What to do with each batch of whole items, and how to merge the results."""

    work: Callable[[Table, Ints], Any]
    merge: Callable[[Iterable[Any]], Any]
    item: str | None
    split: Hashes
    n_heaps: int


class DaskReader:
    """A task for each file. The rows of an item that several batches share are brought together in further tasks."""

    def __init__(self, client: "Client", items: LogLike, source: BatchReader) -> None:
        assert isinstance(items, str | os.PathLike)
        files = find_files(items)
        self._submit: Callable[..., _Future] = partial(client.submit, pure=False)
        self._files = [self._sent(_Partition(file, source)) for file in files]
        self._rows, self._notes = source.rows, source.head.notes[: len(files) > 1]
        self._spans: list[tuple[int, int]] = []

    def survey(self, item: str | None, time: str | None) -> Survey:
        """What `survey` would find. It comes before any other pass."""
        looks = [self._submit(_look, file, item, time) for file in self._files]
        each, runs, probes = zip(*_results("Reading", looks), strict=True)
        if set(probes) != {_probe()}:
            raise InputError("The workers have another version of polars. Install the same packages everywhere.")
        hashes = np.concatenate(runs)
        hashes.sort()
        again = hashes[1:][hashes[1:] == hashes[:-1]]
        self._spans = list(pairwise(np.cumsum([0, *(one.n_rows for one in each)]).tolist()))
        n_rows, split, ends = self._spans[-1][1], np.unique(again), [end for one in each for end in one.times or ()]
        return Survey(
            n_rows=n_rows,
            n_batches=sum(one.n_batches for one in each),
            item=item,
            split=split,
            n_split_rows=(len(split) + len(again)) * n_rows // max(len(hashes), 1),
            times=(min(ends), max(ends)) if ends else None,
            has_clock=any(one.has_clock for one in each),
            notes=tuple(dict.fromkeys([*self._notes, *(note for one in each for note in one.notes)])),
        )

    def merged(self, found: Survey, work: Callable[[Table, Ints], _T], merge: Callable[[Iterable[_T]], _T]) -> _T:
        """The merged results of the work on all batches of whole items. They are merged in a fixed order."""
        return merge(_results("Estimating", [task for tasks in self._started(found, work, merge) for task in tasks]))

    def parts(
        self, found: Survey, work: Callable[[Table, Ints], pl.DataFrame], merge: _Stack, place: str
    ) -> "RemoteParts":
        """A frame for each file, with the work on the items that begin in it, as their column `place` says."""
        files, heaps = self._started(found, work, merge)
        parts = [
            self._submit(_together, merge, own, *(self._submit(_within, heap, place, *span) for heap in heaps))
            if heaps
            else own
            for own, span in zip(files, self._spans, strict=True)
        ]
        return RemoteParts(self._submit, parts)

    def _started(
        self, found: Survey, work: Callable[[Table, Ints], _T], merge: Callable[[Iterable[_T]], _T]
    ) -> tuple[list[_Future], list[_Future]]:
        """A result for each file, and for each heap of the items whose rows lie apart."""
        n_heaps = -(-found.n_split_rows // (self._rows * _BATCHES_A_HEAP))
        job = self._sent(_Job(work, merge, found.item, found.split, n_heaps))
        read = [self._submit(_on_file, job, file, *span) for file, span in zip(self._files, self._spans, strict=True)]
        heaps = [
            self._submit(_on_heap, job, *(self._submit(getitem, one, 1 + heap) for one in read))
            for heap in range(n_heaps)
        ]
        return [self._submit(getitem, one, 0) for one in read], heaps

    def _sent(self, value: object) -> _Future:
        """As bytes, which Dask passes on without looking inside."""
        return self._submit(pickle.loads, pickle.dumps(value))


@dataclass(frozen=True)
class RemoteParts:
    """Frames that stay on the workers."""

    submit: Callable[..., _Future]
    parts: list[_Future]

    def each(self, stage: str, work: Callable[[pl.DataFrame], _T], columns: Sequence[str] = ()) -> Iterator[_T]:
        tasks = [self.submit(partial(_unless_empty, work), part) for part in self.parts]
        return (result for results in _results(stage, tasks) for result in results)


def _results(stage: str, tasks: list[_Future]) -> Iterator[Any]:
    """One at a time, in order. Each task is let go once its result has come."""
    for _ in steps(stage, range(len(tasks))):
        yield tasks.pop(0).result()


def _probe() -> int:
    return int(hashed(pl.Series([_PROBE]))[0])


def _look(file: _Partition, item: str | None, time: str | None) -> tuple[Survey, Hashes, int]:
    runs = [hashed(batch.text(item).unique()) for batch in file] if item else []
    return survey(file, None, time), np.concatenate([np.zeros(0, np.uint64), *runs]), _probe()


def _on_file(job: _Job, file: _Partition, start: int, stop: int) -> list[Any]:
    """The result for the items that are whole, and then the other rows, heap by heap."""
    heaps: list[list[_Placed]] = [[] for _ in range(job.n_heaps)]

    def results() -> Iterator[Any]:
        at = start
        for batch in file:
            rows, at = at + np.arange(len(batch)), at + len(batch)
            if job.item is not None and heaps:
                hashes = hashed(batch.text(job.item))
                waits, heap = among(hashes, job.split)[0], (hashes % np.uint64(len(heaps))).astype(np.int64)
                for number in np.unique(heap[waits]):
                    some = np.flatnonzero(waits & (heap == number))
                    heaps[number].append((batch.take(some), rows[some]))
                batch, rows = batch.take(np.flatnonzero(~waits)), rows[~waits]
            if len(batch):
                yield job.work(batch, rows)
        if at != stop:
            raise file.head.error("the rows changed while they were being read. Run again on a copy.")

    return [job.merge(results()), *heaps]


def _on_heap(job: _Job, *heaps: list[_Placed]) -> Any:
    if not (pieces := [piece for heap in heaps for piece in heap]):
        return job.merge([])
    tables, rows = zip(*pieces, strict=True)
    return job.merge([job.work(stacked(tables), np.concatenate(rows))])


def _within(frame: pl.DataFrame, place: str, start: int, stop: int) -> pl.DataFrame:
    return frame.filter(frame[place].is_between(start, stop, "left")) if len(frame) else frame


def _together(merge: _Stack, *frames: pl.DataFrame) -> pl.DataFrame:
    return merge(frames)


def _unless_empty(work: Callable[[pl.DataFrame], _T], part: pl.DataFrame) -> list[_T]:
    return [work(part)] if len(part) else []
