"""Keeping a Label Studio project in step with the reviews that the store asks for.

Every step compares what the two hold now, so any may be repeated or cut short. A webhook only says which task to look
at. Rounds find the same without it, a little later.
"""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, ValidationError

from .._base.errors import InputError, quote
from ..data import studio_votes
from ..store._policies import AnyPolicy
from ..store._queue import Task
from ..store._studio import Annotation, Found, Ledger
from ._content import Content
from ._context import Service
from ._label_studio_api import DownError, Project, RefusedError, Studio, StudioTask
from ._settings import StudioSettings

WEBHOOK = "/v1/label-studio/webhook"
_BATCH = 100
_MOST_BATCHES = 10
"""Sent in one round, so that a long backlog keeps no vote waiting."""
_MOST_NUDGES = 10_000

_log = logging.getLogger("calibrateam")
_warn_once = lru_cache(1000)(_log.warning)


class _Annotation(BaseModel):
    task: int = Field(gt=0, lt=2**63)


class _Event(BaseModel):
    annotation: _Annotation


class Link:
    """One worker's."""

    def __init__(self, service: Service, settings: StudioSettings) -> None:
        self._service, self._settings = service, settings
        self._studio, self._ledger = Studio(settings.project, settings.token), Ledger(service.desk)
        self._columns = list(dict.fromkeys(["text", "image", *service.settings.show]))
        self._credential = f"Bearer {self._ledger.signed('webhook')}"
        self._nudges, self._wake, self._is_stopping = deque[int](maxlen=_MOST_NUDGES), threading.Event(), False
        self._has_registered, self._problem = False, ""
        self._seen: dict[int, str] = {}
        """When each task of the last listing had changed."""
        self._checkpoint: tuple[float, datetime] | None = None
        """The latest change in some listing, and when that listing ended."""

    def check(self) -> list[str]:
        """Refuse a project that does not fit. Returns what to tell the operator."""
        notes = [f"Reviews go to Label Studio, at {self._studio.url}. Audits stay on this service's page."]
        try:
            self._studio.project().check(self._service.policies.in_use()["live"], self._columns)
            return notes + self._register()
        except DownError as error:
            return [*notes, f"Caution: {error} The service keeps trying."]
        finally:
            self._studio.close()

    @contextmanager
    def running(self) -> Iterator[None]:
        self._ledger.connect(self._studio.url)
        (thread := threading.Thread(target=self._work, name="Label Studio", daemon=True)).start()
        try:
            yield
        finally:
            self._is_stopping = True
            self._wake.set()
            thread.join()
            self._studio.close()

    async def webhook(self, request: Request) -> None:
        """Label Studio keeps its annotator waiting for the answer, so the task is read afterwards."""
        given = request.headers.get("authorization", "").encode(errors="backslashreplace")
        if not secrets.compare_digest(given, self._credential.encode()):
            raise HTTPException(401, "This route is for the webhook that the service registered in Label Studio.")
        try:
            self._nudges.append(_Event.model_validate_json(await request.body()).annotation.task)
        except ValidationError:
            raise InputError("The body names no annotation's task. Send only the events of annotations.") from None
        self._wake.set()

    def _work(self) -> None:
        while not self._is_stopping:
            self._wake.wait(self._settings.interval / 2)
            self._wake.clear()
            self._try(self._follow_nudges)
            self._try(self._round_if_due)

    def _try(self, step: Callable[[], None]) -> None:
        """A problem is logged when it begins, and whatever it held up is done in a later round."""
        try:
            step()
        except Exception as error:
            if not self._is_stopping and self._problem != (problem := f"{error} The service keeps trying."):
                _log.warning(problem, exc_info=not isinstance(error, InputError))
                self._problem = problem

    def _follow_nudges(self) -> None:
        if nudged := {self._nudges.popleft() for _ in range(len(self._nudges))}:
            self._settle(self._studio.project(), sorted(nudged))

    def _round_if_due(self) -> None:
        if not self._is_stopping and self._ledger.take_turn(self._settings.interval):
            self.round()
            if self._problem:
                _log.warning("Label Studio is in step again.")
                self._problem = ""

    def round(self) -> None:
        """Read what has changed, look at some open tasks, and send what is new."""
        began, project, settings = time.time(), self._studio.project(), self._settings
        self._read_changes(project, began)
        self._ledger.give_up_claims(began - 2 * settings.lag)
        for _ in range(_MOST_BATCHES):
            due = self._ledger.to_check(began - settings.recheck, _BATCH)
            numbers = self._settle(project, list(due.values()))
            if gone := [task for number, task in due.items() if numbers.get(task) != number]:
                self._ledger.record((), (), gone)
            if len(due) < _BATCH:
                break
        project.check(self._service.policies.in_use()["live"], self._columns)
        if not self._has_registered:
            self._register()
        for _ in range(_MOST_BATCHES):
            if self._is_stopping or not (claimed := self._ledger.claim(_BATCH)):
                break
            self._send(claimed)

    def _register(self) -> list[str]:
        notes = []
        try:
            self._studio.register(self._settings.service.rstrip("/") + WEBHOOK, self._credential)
        except RefusedError as error:
            notes.append(
                f"Note: There is no webhook to {self._settings.service}, so votes are fetched every "
                f"{self._settings.interval:g} seconds instead. {error}"
            )
        self._has_registered = True
        return notes

    def _read_changes(self, project: Project, began: float) -> None:
        """A change may appear some time after its stamp. So a stamp counts as read once a later listing is done."""
        listed = list(self._studio.changed(self._ledger.read_until()))
        self._settle(project, [each.id for each in listed if each.mark and self._seen.get(each.id) != each.updated_at])
        self._seen = {each.id: each.updated_at for each in listed}
        if self._checkpoint and began - self._checkpoint[0] >= self._settings.lag:
            self._ledger.note_read(f"{self._checkpoint[1].astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}")
            self._checkpoint = None
        elif listed and not self._checkpoint:
            self._checkpoint = time.time(), max(datetime.fromisoformat(each.updated_at) for each in listed)

    def _settle(self, project: Project, ids: Sequence[int]) -> dict[int, int]:
        """Take some tasks' votes, and then open, close or delete each. Returns the item's number by task."""
        question, numbers = project.question(self._service.policies.in_use()["live"]), dict[int, int]()
        for start in range(0, len(ids), _BATCH):
            if self._is_stopping:
                raise DownError("The service is stopping.")
            tasks = {task.id: task for task in self._studio.tasks(ids[start : start + _BATCH]) if task.mark}
            standings, faults = self._ledger.take([self._found(task, question) for task in tasks.values()])
            for fault in faults:
                _warn_once(fault)
            opened, closed, gone = list[int](), list[int](), list[int]()
            for key, standing in standings.items():
                task, numbers[key] = tasks[key], standing.number
                n_answers = sum(not each.get("was_cancelled") for each in task.annotations)
                if standing.wants_vote:
                    # Label Studio offers a task until `overlap` places are taken, and never twice to one person.
                    n_taken = n_answers if project.skip_queue == "REQUEUE_FOR_OTHERS" else len(task.annotations)
                    if task.is_labeled or task.overlap != n_taken + 1:
                        self._studio.edit(key, overlap=n_taken + 1, is_labeled=False)
                    opened.append(key)
                elif standing.must_go or not n_answers:
                    self._studio.delete(key)
                    gone.append(key)
                else:
                    if not task.is_labeled:
                        self._studio.edit(key, overlap=1, is_labeled=True)
                    closed.append(key)
            self._ledger.record(opened, closed, gone)
        return numbers

    def _found(self, task: StudioTask, question: str) -> Found:
        annotations = []
        for vote, label in studio_votes(task.annotations, question):
            if vote.is_assisted:
                _warn_once(
                    f"Annotation {vote.id} of task {task.id} began from a prediction, so it is no vote. Disconnect "
                    "the project's model in Label Studio, and delete its predictions."
                )
            else:
                annotations.append(Annotation(vote.id, self._studio.name_of(vote.reviewer), label))
        return Found(task.id, task.mark, sorted(annotations))

    def _send(self, tasks: Sequence[Task]) -> None:
        """Where a batch is refused, its halves are tried in turn."""
        with self._service.store.reading() as connection:
            policies = self._service.policies.every(connection).values()
        try:
            self._studio.add([(self._ledger.mark(t.number, t.item), self._data_of(t, policies)) for t in tasks])
        except RefusedError as error:
            if error.status not in (400, 413):
                raise
            if len(tasks) > 1:
                self._send(tasks[: len(tasks) // 2])
                self._send(tasks[len(tasks) // 2 :])
            else:
                _warn_once(f"Item {quote(tasks[0].item)} is left to this service's page. {error}")
                self._ledger.refused(tasks[0].number)

    def _data_of(self, task: Task, policies: Collection[AnyPolicy]) -> dict[str, str]:
        """What our own page would show. Label Studio needs every column in every task, and cannot store a NUL."""
        content = Content.of(task, self._service.settings.show, policies)
        cells = {key.casefold(): cell for key, cell in content.others.items()}
        cells |= {key: cell for key, cell in (("text", content.text), ("image", content.image)) if cell}
        data = {name: cells.get(name.casefold(), "") for name in self._columns}
        if not any(data.values()):
            data["text"] = task.item
        return {name: cell.replace("\0", "\ufffd") for name, cell in data.items()}
