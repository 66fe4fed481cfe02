"""The pages for people, as an application of their own: the API pays nothing for their sessions and headers."""

from typing import Annotated

from fastapi import APIRouter, FastAPI, Form, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.middleware.sessions import SessionMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .._base.errors import InputError
from ..store._database import UnavailableError
from ..store._people import digest_of, secret_of
from . import _operating, _reviewing
from ._context import Service, status_code_of
from ._rendering import page, see
from ._sessions import VISITOR, SignedOutError, is_operator, sign_in, signed_in_person

SESSION_SECONDS = 7 * 24 * 3600
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data: http: https:; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

router = APIRouter(dependencies=[VISITOR])


def create_pages(service: Service) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.service, app.state.secret = service, (secret := secret_of(service.store))
    for each in (router, _reviewing.router, _operating.router):
        app.include_router(each)
    app.mount("/static", StaticFiles(packages=[(__package__, "assets/static")]))
    app.exception_handler(SignedOutError)(_signed_out)
    for kind in (HTTPException, InputError, RequestValidationError):
        app.exception_handler(kind)(_refused)
    # Browsers share cookies between the ports of a host, so each store has a cookie of its own.
    cookie = f"calibrateam-{digest_of(secret)[:8]}"
    app.add_middleware(SessionMiddleware, secret_key=secret, session_cookie=cookie, max_age=SESSION_SECONDS)
    app.add_middleware(_Guarded)
    return app


class _Guarded:
    """Gives each response the headers that it has not set itself, and keeps a cookie that came by HTTPS to HTTPS."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if scope["scheme"] == "https" and "set-cookie" in headers:
                    headers["set-cookie"] += "; secure"
            await send(message)

        await self._app(scope, receive, guarded)


def _signed_out(request: Request, error: SignedOutError) -> Response:
    if request.method == "GET":
        return see(request, "./", str(error))
    return _sign_in_page(request, 403, f"Nothing was done. {error}")


def _refused(request: Request, error: Exception) -> Response:
    """The store's own messages may name its address or an item's answers, so only the operator gets them."""
    if isinstance(error, HTTPException):
        return page(request, "problem", error.status_code, problem=error.detail)
    problem = "This could not be recorded. Go back, and try again."
    if isinstance(error, UnavailableError):
        problem = "The store cannot be reached at present, so nothing was recorded. Try again in a moment."
    if not isinstance(error, InputError):
        return page(request, "problem", 422, problem=problem)
    return page(request, "problem", status_code_of(error), problem=str(error) if is_operator(request) else problem)


def _sign_in_page(request: Request, status_code: int = 200, problem: str | None = None) -> Response:
    person = signed_in_person(request)
    return page(request, "sign-in", status_code, problem=problem, person=person, is_reviewer=person is not None)


@router.get("/")
def front(request: Request) -> Response:
    return _sign_in_page(request)


@router.post("/sign-in")
def enter(request: Request, key: Annotated[str, Form()] = "") -> Response:
    role = sign_in(request, key.strip())
    if role == "visitor":
        return _sign_in_page(request, 403, "This key is not known, or has been revoked. Ask the operator for one.")
    return see(request, "operation" if role == "operator" else "review")


@router.post("/sign-out")
def leave(request: Request) -> Response:
    request.session.clear()
    return see(request, "./", "You are signed out.")
