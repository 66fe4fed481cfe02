"""The reviewers' page, on which auditors give truths too."""

from typing import Annotated, TypeAlias

from fastapi import APIRouter, Form, HTTPException, Request, Response

from .._base.errors import quote
from ..store._database import ConflictError
from ..store._items import AUDIT
from ..store._queue import Task, answer, handed_task, next_task, skip
from ._ballot import Ballot
from ._content import Content
from ._context import Service, service_of
from ._rendering import page, see
from ._sessions import Reviewer

router = APIRouter()
_Number: TypeAlias = Annotated[int, Form(ge=1, lt=2**63)]


def _ballot(service: Service, task: Task) -> Ballot:
    """The classes keep the order of the store's first policy, so that no promotion moves a key."""
    with service.store.reading() as connection:
        first, own = (service.policies.get(connection, number) for number in (1, task.policy))
    return Ballot.of(own, first.classes, is_audit=task.kind == AUDIT)


@router.get("/review")
def review(request: Request, person: Reviewer) -> Response:
    service = service_of(request)
    if (task := next_task(service.store, person, service.settings.lease)) is None:
        return page(request, "waiting", person=person)
    with service.store.reading() as connection:
        content = Content.of(task, service.settings.show, service.policies.every(connection).values())
    ballot, is_audit = _ballot(service, task), task.kind == AUDIT
    return page(request, "review", person=person, number=task.number, is_audit=is_audit, content=content, ballot=ballot)


@router.post("/answer")
def give_answer(
    request: Request,
    person: Reviewer,
    number: _Number,
    label: Annotated[str, Form()],
    confidence: Annotated[str, Form()] = "",
) -> Response:
    """The form names its item, so sending it twice repeats one answer and never gives another."""
    service = service_of(request)
    ballot = _ballot(service, task := handed_task(service.store, person, number))
    is_class = label in (choice.value for choice in ballot.classes)
    if not is_class and label not in (choice.value for choice in ballot.abstentions):
        raise HTTPException(422, f"{quote(label)} is none of the answers. Go back, and choose one.")
    said = {}
    if ballot.confidences:
        if is_class and confidence not in (choice.value for choice in ballot.confidences):
            raise HTTPException(422, "This vote needs to say how sure you are. Go back, and choose that too.")
        said = {"human_confidence": float(confidence) if is_class else None}
    try:
        answer(service.desk, person, number, label, said)
    except ConflictError:
        return see(request, "review", "That item had been answered already, and the first answer stands.")
    return see(request, "review", f"Your last {'truth' if task.kind == AUDIT else 'vote'} was recorded: {label}.")


@router.post("/skip")
def give_back(request: Request, person: Reviewer, number: _Number) -> Response:
    skip(service_of(request).store, person, number)
    return see(request, "review", "You skipped the last item. It goes to somebody else.")
