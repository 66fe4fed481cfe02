"""The routes for programs. All need the operator's token."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json, to_json

from .._base.errors import InputError, quote
from ..monitoring._operation import Status
from ..policy._format import parse_policy
from ..store._database import NotFoundError
from ..store._entries import LONGEST_NAME, Kind, as_name
from ..store._log import answers_after, decision_on
from ._context import service_of
from ._metrics import metrics_of
from ._settings import MOST_BYTES, MOST_ROWS

_MOST_ANSWERS = 10_000


class _Token(HTTPBearer):
    async def __call__(self, request: HTTPConnection) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not service_of(request).is_token(given.strip()):
            problem = "Send the service's token, in the header Authorization: Bearer TOKEN."
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})


class Problem(BaseModel):
    detail: str = Field(description="What is wrong, with which item, and the remedy.")


class Decision(BaseModel):
    """An item's row of what `apply` returns. It also has `p_<class>` for each class."""

    model_config = ConfigDict(extra="allow")

    item: str | int
    action: Literal["auto", "ask", "reviewed"] = Field(description="The label is final unless this is ask.")
    label: str
    confidence: float
    priority: float
    source: str | None = Field(None, description="In a cascade: the model to call next, or human.")
    review_prob: float | None
    audit: bool = Field(description="Whether the item was drawn to get a truth.")
    truth_prob: float | None


class Answers(BaseModel):
    answers: list[Decision]
    next: int = Field(description="Give this as `after` to get the answers that follow.")


def _problems(*codes: int) -> dict[int | str, dict[str, Any]]:
    meanings = {
        401: "The token is missing or wrong.",
        404: "The store has no such item or policy.",
        409: "The request contradicts what is stored. Nothing changed.",
        413: f"The body has over {MOST_BYTES >> 20} MB or {MOST_ROWS:,} rows.",
        422: "The request cannot be used. Nothing changed.",
        503: "The database cannot be reached. Send the request again later.",
    }
    return {code: {"model": Problem, "description": meanings[code]} for code in codes}


def _body(schema: dict[str, Any], example: object) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema, "example": example}}}}


def _rows_route(example: dict[str, Any], *needed: str) -> dict[str, Any]:
    """The columns depend on the policy, so the rows are described here and checked by the reader of logs."""
    name = {"type": ["string", "integer"], "minLength": 1, "maxLength": LONGEST_NAME}
    label = {"type": ["string", "number", "boolean", "null"]}
    columns = {"item": name, "human": label, "reviewer": name, "truth": label}
    row = {"type": "object", "properties": columns, "required": ["item", *needed]}
    return {
        "response_model": list[Decision],
        "responses": _problems(404, 409, 413, 422),
        "openapi_extra": _body({"type": "array", "items": row, "maxItems": MOST_ROWS}, [example]),
    }


router = APIRouter(dependencies=[Security(_Token(scheme_name="token"))], responses=_problems(401, 503))
_Number = Annotated[int, Path(ge=1, lt=2**31, description="The policy's number, as the status lists it.")]


def _json(value: object) -> Response:
    return Response(to_json(value), media_type="application/json")


async def _taken(request: Request, kind: Kind) -> Response:
    try:
        rows = from_json(await request.body(), allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"The body is not JSON: {quote(error, 200)}. Write an empty value as null.") from None
    if type(rows) is not list or not all(type(row) is dict for row in rows):
        raise InputError('The body must be a list of objects, as in [{"item": "a1", ...}], even for one row.')
    if len(rows) > MOST_ROWS:
        raise HTTPException(413, f"The body has {len(rows):,} rows. Send at most {MOST_ROWS:,} at a time.")
    return _json(await service_of(request).writer.take(kind, rows))


@router.post("/v1/items", **_rows_route({"item": "a1", "p_fine": 0.6, "p_spam": 0.4, "text": "Hello"}))
async def send_items(request: Request) -> Response:
    """Record items, and get a decision for each. In a cascade, send an item again with each answer that it asks for."""
    return await _taken(request, "items")


@router.post("/v1/votes", **_rows_route({"item": "a1", "human": "spam", "reviewer": "ann"}, "human"))
async def send_votes(request: Request) -> Response:
    """Record votes that were cast without seeing the model's answer, and get the new decisions."""
    return await _taken(request, "votes")


@router.post("/v1/truths", **_rows_route({"item": "a1", "truth": "spam"}, "truth"))
async def send_truths(request: Request) -> Response:
    """Record true classes. They change no decision."""
    return await _taken(request, "truths")


@router.delete("/v1/items/{item:path}/content", status_code=204, responses=_problems(404, 422))
def erase_content(request: Request, item: str) -> None:
    """Delete an item's text, image and every other column that no policy reads. Its votes and truth stay."""
    service_of(request).desk.erase([as_name(item, "The id")])


@router.get("/v1/items/{item:path}", response_model=Decision, responses=_problems(404, 422))
def get_decision(request: Request, item: str) -> Response:
    """The present decision on an item."""
    service = service_of(request)
    return _json(decision_on(service.store, service.policies, as_name(item, "The id")))


@router.get("/v1/answers", response_model=Answers, responses=_problems(422))
def get_answers(
    request: Request,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    limit: Annotated[int, Query(ge=1, le=_MOST_ANSWERS)] = 1000,
) -> Response:
    """Final decisions, in the order in which they became so. An item comes again if a late vote changes its own."""
    service = service_of(request)
    answers, last = answers_after(service.store, service.policies, after, limit)
    return _json({"answers": answers, "next": last})


@router.get("/v1/status")
def get_status(request: Request) -> Status:
    """The backlog, the spending, the error, the alarms, the reviewers and the policies."""
    return service_of(request).status()


@router.get("/v1/policies/{role}", responses=_problems(404, 422))
def get_policy(request: Request, role: Literal["live", "shadow"]) -> Response:
    """A policy, as its file."""
    if (policy := service_of(request).policies.in_use().get(role)) is None:
        raise NotFoundError("No policy runs in shadow. Put one there first.")
    return Response(policy.to_json(), media_type="application/json")


@router.put("/v1/policies/shadow", responses=_problems(409, 413, 422), openapi_extra=_body({"type": "object"}, {}))
async def start_shadow(request: Request) -> Status:
    """Run a policy beside the live one, without effect. The body is its `policy.json`."""
    service, body = service_of(request), await request.body()
    await run_in_threadpool(lambda: service.policies.shadow(parse_policy(body, "the body")))
    return await run_in_threadpool(service.status)


@router.delete("/v1/policies/shadow")
def stop_shadow(request: Request) -> Status:
    """Run no policy in shadow."""
    (service := service_of(request)).policies.shadow(None)
    return service.status()


@router.post("/v1/policies/{number}/promote", responses=_problems(404, 422))
def promote(request: Request, number: _Number) -> Status:
    """Let a stored policy decide all new items. Those that have arrived stay with their own."""
    (service := service_of(request)).policies.promote(number)
    return service.status()


@router.post("/v1/policies/{number}/roll-back", responses=_problems(409, 422))
def roll_back(request: Request, number: _Number) -> Status:
    """Return from this policy, which must be the live one, to the one that it replaced."""
    (service := service_of(request)).policies.roll_back(number)
    return service.status()


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics(request: Request) -> Response:
    """The status in the format of Prometheus. It comes from the store, so every worker gives the same."""
    return Response(metrics_of(service_of(request).status()), media_type=CONTENT_TYPE_LATEST)
