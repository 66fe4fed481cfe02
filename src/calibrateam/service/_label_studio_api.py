"""One project of a Label Studio, through its HTTP API. No other address is ever called."""

import json
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx2
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from .._base.errors import InputError, listing, quote
from ..data import Names
from ..store._policies import AnyPolicy
from ._settings import STUDIO_TOKEN

MARK = "calibrateam"
"""The key of our mark in a task's `meta`, which annotators are not shown."""
_PROJECT_URL = re.compile(r"(https?://[^/?#@\s]+(?:/[^?#\s]*?)?)/projects/([0-9]{1,18})(?:[/?#].*)?")
_PATIENCE = 30
_PAGE = 1000
_ACTIONS = ["ANNOTATION_CREATED", "ANNOTATION_UPDATED"]


class DownError(InputError):
    """Label Studio cannot be used at present, and may recover by itself."""


class RefusedError(InputError):
    """Label Studio refused a request."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Control(BaseModel):
    type: str
    labels: list[str] = []


class Project(BaseModel):
    label_config: str
    controls: dict[str, _Control] = Field(alias="parsed_label_config")
    skip_queue: str | None = None

    def question(self, policy: AnyPolicy) -> str:
        """The name of the one Choices tag that offers every class."""
        classes = Names(policy.classes)
        choices = {name: control.labels for name, control in self.controls.items() if control.type == "Choices"}
        lacking = {
            name: [each for k, each in enumerate(policy.classes) if k not in set(map(classes.find, labels))]
            for name, labels in choices.items()
        }
        if len(fitting := [name for name in choices if not lacking[name]]) == 1:
            return fitting[0]
        if fitting:
            raise _misfit(f"has several questions with all the classes, {listing(fitting)}. Keep one")
        if not choices:
            raise _misfit(f"has no Choices tag. Add one with a Choice for each of {listing(policy.classes)}")
        nearest = min(choices, key=lambda name: len(lacking[name]))
        raise _misfit(
            f"offers {listing(choices[nearest])} under {quote(nearest)}, and lacks {listing(lacking[nearest])}. Give "
            "each class a Choice with its name as the alias, or else as the value"
        )

    def check(self, policy: AnyPolicy, columns: Collection[str]) -> None:
        """That every choice is a vote, and that all it displays is sent."""
        answers = Names([*policy.classes, *policy.abstentions])
        if extra := [each for each in self.controls[self.question(policy)].labels if answers.find(each) is None]:
            raise _misfit(
                f"offers {listing(extra)}, but the policy knows only {listing(answers.names)}. Remove that choice, "
                "since annotators can skip"
            )
        shown = re.findall(r"""\bvalue\s*=\s*["']\$(\w+)["']""", re.sub("(?s)<!--.*?-->", "", self.label_config))
        if unsent := [name for name in dict.fromkeys(shown) if name not in columns]:
            raise _misfit(
                f"displays {listing(unsent)}, but tasks hold only {listing(columns)}. Name such a column with --show, "
                "or rename it"
            )


def _misfit(problem: str) -> InputError:
    return InputError(f"The Label Studio project {problem}, under Settings > Labeling Interface.")


class Listed(BaseModel):
    id: int
    meta: Any = None
    updated_at: str

    @property
    def mark(self) -> str:
        """Empty on a task that somebody else made."""
        return str(self.meta.get(MARK, "")) if isinstance(self.meta, dict) else ""


class StudioTask(Listed):
    annotations: list[dict[str, Any]]
    overlap: int
    is_labeled: bool


class _Webhook(BaseModel):
    id: int
    headers: dict[str, str]


@dataclass
class _Token(httpx2.Auth):
    """A legacy token is sent as it is. A personal access token is a JWT, and buys others that last for minutes."""

    base: str
    token: str
    access: str = ""
    requires_response_body = True

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, httpx2.Response, None]:
        if self.token.count(".") != 2:
            request.headers["Authorization"] = f"Token {self.token}"
            yield request
            return
        if self.access:
            request.headers["Authorization"] = f"Bearer {self.access}"
            if (yield request).status_code != 401:
                return
        url, body = f"{self.base}/api/token/refresh/", {"refresh": self.token}
        if (bought := (yield httpx2.Request("POST", url, json=body, extensions=request.extensions))).is_success:
            self.access = _read(dict[str, str], bought.content)["access"]
            request.headers["Authorization"] = f"Bearer {self.access}"
            yield request


_adapter = cache(TypeAdapter)


def _read(kind: Any, body: bytes) -> Any:
    try:
        return _adapter(kind).validate_json(body)
    except ValidationError:
        raise InputError("The answer is not Label Studio's. Check the address given to --label-studio.") from None


class _Listing(BaseModel):
    tasks: list[Listed]


class _Tasks(BaseModel):
    tasks: list[StudioTask]


class Studio:
    def __init__(self, url: str, token: str) -> None:
        if not (parts := _PROJECT_URL.fullmatch(url.strip())):
            raise InputError(
                "--label-studio takes a project's address as the browser shows it, such as "
                "http://localhost:8080/projects/3, and without a password."
            )
        if not re.fullmatch("[!-~]+", token):
            raise InputError(f"Put a token from Label Studio's Account & Settings page in the variable {STUDIO_TOKEN}.")
        base, self._project = parts[1], int(parts[2])
        self.url, self._names = f"{base}/projects/{self._project}", dict[str, str]()
        try:
            self._client = httpx2.Client(base_url=f"{base}/api/", auth=_Token(base, token), timeout=_PATIENCE)
        except httpx2.InvalidURL as error:
            raise InputError(f"The address given to --label-studio cannot be used: {quote(error)}.") from None

    def close(self) -> None:
        self._client.close()

    def project(self) -> Project:
        project: Project = _read(Project, self._call("GET", f"projects/{self._project}/"))
        return project

    def changed(self, since: str | None) -> Iterator[Listed]:
        """The tasks that were made, annotated or edited after a time on Label Studio's own clock."""
        later, last = [_above("updated_at", "Datetime", since)] if since else [], 0
        while True:
            filters = {"conjunction": "and", "items": [_above("id", "Number", last), *later]}
            query = {"filters": filters, "ordering": ["tasks:id"]}
            if not (page := _read(_Listing, self._tasks(query, include="id,meta,updated_at")).tasks):
                return
            yield from page
            last = page[-1].id

    def tasks(self, ids: Sequence[int]) -> list[StudioTask]:
        """Those of them that still exist."""
        found: _Tasks = _read(_Tasks, self._tasks({"selectedItems": {"all": False, "included": ids}}, fields="all"))
        return found.tasks

    def add(self, tasks: Sequence[tuple[str, dict[str, str]]]) -> None:
        """Each is a mark and the data."""
        body = [{"data": data, "meta": {MARK: mark}} for mark, data in tasks]
        self._call("POST", f"projects/{self._project}/import", json=body)

    def edit(self, task: int, **fields: object) -> None:
        self._call("PATCH", f"tasks/{task}/", json=fields, excused=(404,))

    def delete(self, task: int) -> None:
        self._call("DELETE", f"tasks/{task}/", excused=(404,))

    def name_of(self, user: str | None) -> str:
        """An annotator's e-mail address, where the token may see it."""
        if user is None or not user.isdecimal():
            return user or ""
        if user not in self._names:
            email = _read(dict[str, Any], self._call("GET", f"users/{user}/", excused=(403, 404))).get("email")
            self._names[user] = email or f"Label Studio user {user}"
        return self._names[user]

    def register(self, url: str, credential: str) -> None:
        """Leave the project with one webhook that has this credential."""
        hook = {"url": url, "headers": {"Authorization": credential}, "actions": _ACTIONS}
        hook_options = {"send_payload": True, "send_for_all_actions": False, "is_active": True}
        listed = _read(list[_Webhook], self._call("GET", "webhooks/", params={"project": self._project}))
        ours = sorted(each.id for each in listed if each.headers == hook["headers"])
        if ours:
            self._call("PATCH", f"webhooks/{ours[0]}/", json=hook | hook_options)
        else:
            self._call("POST", "webhooks/", json=hook | hook_options | {"project": self._project})
        for spare in ours[1:]:
            self._call("DELETE", f"webhooks/{spare}/", excused=(404,))

    def _tasks(self, query: dict[str, Any], **options: str) -> bytes:
        asked = {"project": self._project, "page_size": _PAGE, "resolve_uri": "false", "query": json.dumps(query)}
        return self._call("GET", "tasks/", params=asked | options)

    def _call(self, method: str, path: str, excused: Collection[int] = (), **options: Any) -> bytes:
        try:
            response = self._client.request(method, path, **options)
        except httpx2.RequestError as error:
            raise DownError(f"Label Studio cannot be reached at {self.url}: {quote(error, 200)}.") from None
        if (status := response.status_code) in excused:
            return b"{}"
        if response.is_success:
            return response.content
        if status >= 500 or status in (408, 429):
            raise DownError(f"Label Studio at {self.url} answers with the error {status}.")
        # Its longer accounts of a refusal repeat the items' content, which is not for a log.
        detail = re.search(r'"detail":\s*"([^"]*)"', response.text)
        remedy = {
            401: f" Check the token in {STUDIO_TOKEN}.",
            404: f" Check that {self.url} is a project which the token's owner can open.",
        }.get(status, " Give the address that it redirects to." * response.is_redirect)
        reason = quote(detail[1] if detail else response.reason_phrase, 200)
        raise RefusedError(f"Label Studio answers {status}, {reason}.{remedy}", status)


def _above(field: str, kind: str, value: object) -> dict[str, object]:
    return {"filter": f"filter:tasks:{field}", "operator": "greater", "type": kind, "value": value}
