"""Who is signed in. A session holds only a proof of each credential, which is checked on each request."""

import hmac
import secrets
from typing import Annotated, Literal, TypeAlias

from fastapi import Depends, Form, HTTPException, Request

from ..store._people import Person, digest_of, person_with
from ._context import service_of

Role: TypeAlias = Literal["visitor", "reviewer", "operator"]
"""Anybody is a visitor. One browser may be signed in as a reviewer and as the operator at once."""
_Posted: TypeAlias = Annotated[str, Form()]


class SignedOutError(Exception):
    """The page is for a role that this browser does not have, or no longer has."""


def csrf_token(request: Request, role: Role) -> str:
    """What this role's forms must send back. It is new at each sign-in."""
    if (name := f"{role}_csrf") not in request.session:
        request.session[name] = secrets.token_urlsafe(24)
    return str(request.session[name])


def sign_in(request: Request, credential: str) -> Role:
    service, digest = service_of(request), digest_of(credential)
    role: Role
    if service.is_token(credential):
        role, proof = "operator", _proof_of_token(request)
    elif person_with(service.store, digest) is not None:
        role, proof = "reviewer", digest
    else:
        return "visitor"
    request.session[role] = proof
    request.session.pop(f"{role}_csrf", None)
    return role


def signed_in_person(request: Request) -> Person | None:
    digest = request.session.get("reviewer")
    return None if digest is None else person_with(service_of(request).store, digest)


def is_operator(request: Request) -> bool:
    return _same(request.session.get("operator"), _proof_of_token(request))


def _proof_of_token(request: Request) -> str:
    return hmac.new(
        request.app.state.secret.encode(), service_of(request).settings.token.encode(), "sha256"
    ).hexdigest()


def _same(held: str | None, given: str) -> bool:
    return held is not None and secrets.compare_digest(held.encode(), given.encode(errors="backslashreplace"))


def _check_form(request: Request, role: Role, given: str) -> None:
    if request.method == "POST" and not _same(request.session.get(f"{role}_csrf"), given):
        raise HTTPException(
            403, "This form is out of date, or came from another site, so nothing was done. Load the page again."
        )


def _visitor(request: Request, csrf: _Posted = "") -> None:
    _check_form(request, "visitor", csrf)


def _reviewer(request: Request, csrf: _Posted = "") -> Person:
    if (person := signed_in_person(request)) is None:
        raise SignedOutError("Sign in with your reviewer's key. If it has stopped working, ask for a new one.")
    _check_form(request, "reviewer", csrf)
    return person


def _operator(request: Request, csrf: _Posted = "") -> None:
    if not is_operator(request):
        raise SignedOutError("That page is the operator's. Sign in with the service's token.")
    _check_form(request, "operator", csrf)


VISITOR, OPERATOR = Depends(_visitor), Depends(_operator)
Reviewer: TypeAlias = Annotated[Person, Depends(_reviewer)]
