"""Group commit: requests that arrive while a transaction is being written share the next one."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from ..store._database import UnavailableError
from ..store._desk import Desk
from ..store._entries import Kind, Record
from ._settings import MOST_ROWS


class _Request(NamedTuple):
    kind: Kind
    rows: list[Record]
    answer: "asyncio.Future[list[Record]]"


class Writer:
    """A request is answered only once it is on disk, and a bad one fails alone."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._waiting = desk, deque[_Request]()
        self._task: asyncio.Task[None] | None = None

    async def take(self, kind: Kind, rows: list[Record]) -> list[Record]:
        self._waiting.append(request := _Request(kind, rows, asyncio.get_running_loop().create_future()))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await request.answer

    async def _drain(self) -> None:
        while self._waiting:
            group = [self._waiting.popleft()]
            room = MOST_ROWS - len(group[0].rows)
            while self._waiting and (room := room - len(self._waiting[0].rows)) >= 0:
                group.append(self._waiting.popleft())
            for request, result in zip(group, await asyncio.to_thread(self._written, group), strict=True):
                if request.answer.cancelled():
                    continue
                if isinstance(result, Exception):
                    request.answer.set_exception(result)
                else:
                    request.answer.set_result(result)

    def _written(self, group: Sequence[_Request]) -> list[list[Record] | Exception]:
        """Where a group fails, its halves are tried in turn."""
        try:
            decisions = iter(self._desk.take((request.kind, request.rows) for request in group))
        except Exception as error:
            if len(group) == 1 or isinstance(error, UnavailableError):
                return [error] * len(group)
            return [*self._written(group[: len(group) // 2]), *self._written(group[len(group) // 2 :])]
        return [[next(decisions) for _ in request.rows] for request in group]
