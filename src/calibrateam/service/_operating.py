"""The operator's page and its forms."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, TypeAlias

from fastapi import APIRouter, Form, Request, Response, UploadFile
from fastapi.responses import HTMLResponse

from .._base.errors import InputError, quote
from ..policy._format import parse_policy
from ..report._operation import Overview
from ..store._entries import as_name
from ..store._people import issue_key, revoke
from ._content import check_shown
from ._context import service_of, status_code_of
from ._rendering import page, see
from ._sessions import OPERATOR

router = APIRouter(dependencies=[OPERATOR])
_Text: TypeAlias = Annotated[str, Form()]
_Number: TypeAlias = Annotated[int, Form(ge=1, lt=2**31)]
_FOR_A_REPORT = "sandbox allow-scripts; form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
"""A report states the rest of its policy itself. The sandbox keeps it away from the session."""


def _operation(request: Request, status_code: int = 200, problem: str | None = None, invited: Any = None) -> Response:
    status = service_of(request).status()
    earlier = next(policy.replaced for policy in status.policies if policy.number == status.live)
    shown = {"overview": Overview.of(status), "status": status, "earlier": earlier, "invited": invited}
    return page(request, "operation", status_code, problem=problem, **shown)


def _form(path: str) -> Callable[[Callable[..., Response]], Any]:
    """A route whose refusal is shown on the operator's page."""

    def register(route: Callable[..., Response]) -> Any:
        @wraps(route)
        def attempt(request: Request, **fields: Any) -> Response:
            try:
                return route(request, **fields)
            except InputError as error:
                return _operation(request, status_code_of(error), str(error))

        return router.post(path)(attempt)

    return register


@router.get("/operation")
def operation(request: Request) -> Response:
    return _operation(request)


@_form("/shadow")
def start_shadow(request: Request, policy: UploadFile) -> Response:
    service, file = service_of(request), parse_policy(policy.file.read(), quote(policy.filename))
    check_shown(service.settings.show, [file])
    service.policies.shadow(file)
    return see(request, "operation", "The policy runs in shadow. It changes no answer until you promote it.")


@_form("/stop-shadow")
def stop_shadow(request: Request) -> Response:
    service_of(request).policies.shadow(None)
    return see(request, "operation", "No policy runs in shadow now.")


@_form("/comparison")
def compare(request: Request) -> Response:
    from ..workflows._evaluate import evaluate

    report = evaluate(service_of(request).settings.store).to_html()
    return HTMLResponse(report, headers={"Content-Security-Policy": _FOR_A_REPORT})


@_form("/promote")
def promote(request: Request, number: _Number) -> Response:
    """The form names the policy that its page showed, whatever has been put in shadow since."""
    service_of(request).policies.promote(number)
    return see(request, "operation", f"Policy {number} is live, and decides all new items.")


@_form("/roll-back")
def roll_back(request: Request, number: _Number) -> Response:
    service_of(request).policies.roll_back(number)
    return see(request, "operation", f"Policy {number} is rolled back, and the one that it replaced is live again.")


@_form("/invite")
def invite(request: Request, name: _Text = "", auditor: Annotated[bool, Form()] = False) -> Response:
    """The key is in this response and nowhere else, so there is no redirect."""
    key = issue_key(service_of(request).store, name, is_auditor=auditor)
    return _operation(request, invited={"name": name.strip(), "key": key})


@_form("/revoke")
def revoke_key(request: Request, name: _Text = "") -> Response:
    revoke(service_of(request).store, name)
    return see(request, "operation", f"The key of {quote(name)} no longer works. Their votes stay.")


@_form("/erase")
def erase(request: Request, item: _Text = "") -> Response:
    service_of(request).desk.erase([as_name(item, "The id")])
    return see(request, "operation", f"The content of {quote(item)} is deleted. Its scores, votes and truth stay.")
