"""Filling in the pages' templates."""

from functools import partial
from typing import Any

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from .._base.text import shortened, visible
from ._sessions import csrf_token, is_operator

_LONGEST_NOTICE = 200
"""A notice travels in the session's cookie, which browsers drop when it is large."""

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "assets"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
    # Text that must reach the browser unchanged, such as a form's value, goes through the filter `e` first.
    finalize=lambda value: visible(value) if type(value) is str else value,
)


def page(request: Request, name: str, status_code: int = 200, **values: Any) -> HTMLResponse:
    usual = {
        "name": name,
        "csrf": partial(csrf_token, request),
        "is_reviewer": "reviewer" in request.session,
        "is_operator": is_operator(request),
        "notice": request.session.pop("notice", None),
        "problem": None,
    }
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html.jinja").render(usual | values), status_code)


def see(request: Request, address: str, notice: str | None = None) -> RedirectResponse:
    """Go on to a page, so that reloading it sends no form again. All addresses are relative, for a proxy's sake."""
    if notice is not None:
        request.session["notice"] = shortened(notice, _LONGEST_NOTICE)
    return RedirectResponse(address, 303)
