"""What every route needs: the open store, and the check of the operator's token."""

import secrets

from fastapi.requests import HTTPConnection

from .._base.errors import InputError
from ..monitoring._operation import Status
from ..store._database import ConflictError, NotFoundError, Store, UnavailableError
from ..store._desk import Desk
from ..store._status import status_of
from ._settings import Settings
from ._writer import Writer


class Service:
    """One worker's."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.store = settings, Store(settings.store)
        self.desk = Desk(self.store, settings.pace)
        self.policies, self.writer = self.desk.policies, Writer(self.desk)

    def is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="backslashreplace"), self.settings.token.encode())

    def status(self) -> Status:
        return status_of(self.store, self.policies, self.settings.bounds)


def service_of(request: HTTPConnection) -> Service:
    service: Service = request.app.state.service
    return service


def status_code_of(error: InputError) -> int:
    return {NotFoundError: 404, ConflictError: 409, UnavailableError: 503}.get(type(error), 422)
