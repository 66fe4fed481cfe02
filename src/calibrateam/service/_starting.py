"""What is settled once, before any worker starts."""

import socket

from .._base.errors import InputError, quote
from ..report._operation import starting_notes
from ..store._database import Store
from ..store._policies import Policies
from ..workflows._stores import policy_at
from ._content import check_shown
from ._context import Service
from ._label_studio import Link
from ._settings import Settings


def url_of(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = f"Cannot listen on {quote(host)}, port {port}: {error.strerror}."
        raise InputError(f"{reason} Choose another --port{' or --host' * (host != '127.0.0.1')}.") from None


def prepare(settings: Settings, policy: str | None, host: str, port: int) -> list[str]:
    """Check the options, and make the store with its live policy. Returns what to tell the operator."""
    given = None if policy is None else policy_at(policy)
    check_port(host, port)
    if given is not None:
        settings.pace.check(given)
        settings.bounds.with_guarantee_of(given)
        check_shown(settings.show, [given])
    with Store(settings.store, create=given is not None) as store:
        policies = Policies(store)
        is_live = given is None or policies.start_with(given)
        settings.pace.check(live := policies.in_use()["live"])
        settings.bounds.with_guarantee_of(live)
        check_shown(settings.show, policies.in_use().values())
        settings.bounds.record_in(store)
        notes = starting_notes(live, settings.pace, store.name, url_of(host, port), is_given_live=is_live)
    if settings.label_studio is not None:
        with (service := Service(settings)).store:
            notes += Link(service, settings.label_studio).check()
    return notes
