"""The application, and running it."""

import gc
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from .._base.errors import InputError, quote
from ._api import router
from ._context import Service, service_of, status_code_of
from ._label_studio import WEBHOOK, Link
from ._pages import create_pages
from ._settings import MOST_BYTES, VARIABLE, Settings


def create_app(settings: Settings) -> FastAPI:
    service = Service(settings)
    link = service.settings.label_studio and Link(service, service.settings.label_studio)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with service.store, link.running() if link else nullcontext():
            yield

    # The usual pages of documentation would run scripts from elsewhere, beside the operator's session.
    app = FastAPI(title="calibrateam", version=version("calibrateam"), lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.service = service
    app.include_router(router)
    if link:
        app.post(WEBHOOK, status_code=204, include_in_schema=False)(link.webhook)
    app.get("/health")(health)
    # Unlike a mount at the root, this leaves a wrong method on one of the routes above to be refused as such.
    app.router.default = create_pages(service)
    app.exception_handler(InputError)(_refused)
    app.exception_handler(RequestValidationError)(_invalid)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BYTES)
    return app


def health(request: Request) -> dict[str, str]:
    """Whether the service can reach its store. It needs no token, and answers 503 where it cannot."""
    with service_of(request).store.reading():
        return {"status": "ok"}


async def _refused(request: Request, error: InputError) -> JSONResponse:
    is_open = request.url.path == "/health"
    return JSONResponse({"detail": "The store cannot be reached." if is_open else str(error)}, status_code_of(error))


async def _invalid(_: Request, error: RequestValidationError) -> JSONResponse:
    first = error.errors()[0]
    return JSONResponse({"detail": f"{quote(first['loc'][-1])} cannot be used: {first['msg']}."}, 422)


def worker_app() -> FastAPI:
    """The application of a process that does nothing else."""
    app = create_app(Settings.model_validate_json(os.environ[VARIABLE]))
    # A batch makes many objects at once, and the collector would go through all that is imported again and again.
    gc.freeze()
    gc.set_threshold(50_000)
    return app


def run(settings: Settings, host: str, port: int, workers: int) -> None:
    """Serve until stopped."""
    os.environ[VARIABLE] = settings.model_dump_json()
    uvicorn.run(
        f"{__name__}:worker_app",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        access_log=False,
        log_level="warning",
    )
